import json
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pytest

from convfuzz.corpus.formats.errors import BadInput
from convfuzz.corpus.formats.schema import from_plain, to_plain
from convfuzz.oracles import Rule


@dataclass(frozen=True)
class Leaf:
    name: str
    weight: float = 0.0
    status: Literal["new", "known"] = "new"


@dataclass
class Tree:
    count: int = 0
    leaves: dict[str, list[Leaf]] = field(default_factory=dict)
    best: Leaf | None = None
    shape: tuple[int, ...] = ()
    pair: tuple[str, bool] = ("", False)
    by_seed: dict[int, str] = field(default_factory=dict)


def test_records_survive_json():
    tree = Tree(3, {"a b": [Leaf("x", 0.5, "known")]}, Leaf("y"), (1, 2), ("z", True), {7: "seven"})
    assert from_plain(Tree, json.loads(json.dumps(to_plain(tree))), "") == tree


def test_numpy_scalars_and_enums_become_built_in_types():
    plain = to_plain(Tree(np.int64(3), best=Leaf(Rule.INPUT_RANK, np.float32(0.5)), pair=("", np.True_)))
    found = plain["count"], plain["best"]["name"], plain["best"]["weight"], plain["pair"][1]
    assert found == (3, "input-rank", 0.5, True)
    assert [type(value) for value in found] == [int, str, float, bool]


def test_defaults_are_filled_in_and_unknown_keys_ignored():
    plain = {"later": 1, "count": 2.0, "best": {"name": "x", "weight": 1, "status": "KNOWN"}}
    assert from_plain(Tree, plain, "") == Tree(2, best=Leaf("x", 1.0, "known"))


@pytest.mark.parametrize(
    ("plain", "message"),
    [
        ([], "expected an object, found a list"),
        ({"count": True}, "count: expected an integer, found true"),
        ({"shape": [1, 2.5]}, "shape[1]: expected an integer, found 2.5"),
        ({"pair": ["a"]}, "pair: expected a list of 2, found a list"),
        ({"pair": ["a", 0]}, "pair[1]: expected true or false, found 0"),
        ({"best": {}}, "best: the key 'name' is missing"),
        ({"best": {"name": "", "weight": 1e999}}, "best.weight: expected a finite number, found Infinity"),
        ({"best": {"name": "", "status": "knwon"}}, "best.status: unknown value 'knwon'; did you mean 'known'?"),
        ({"leaves": {"a b": [{"name": None}]}}, "leaves['a b'][0].name: expected a string, found null"),
    ],
)
def test_an_error_names_the_place(plain, message):
    with pytest.raises(BadInput) as raised:
        from_plain(Tree, plain, "tree.json")
    assert str(raised.value) == f"tree.json: {message}"


def test_a_strict_reader_suggests_the_key_that_was_meant():
    assert from_plain(Tree, {"COUNT": 1}, strict=True) == Tree(1)
    with pytest.raises(BadInput, match=r"best: unknown key 'wieght'; did you mean 'weight'\?"):
        from_plain(Tree, {"best": {"name": "", "wieght": 1}}, strict=True)
