import json
import os
import tracemalloc
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pytest

from convfuzz.corpus.formats.errors import BadInput
from convfuzz.corpus.formats.schema import (
    AnyCase,
    Boolean,
    Closed,
    Integer,
    ListOf,
    Number,
    TupleOf,
    from_plain,
    to_plain,
)
from convfuzz.oracles import Rule
from convfuzz.reports.record import Results


@dataclass(frozen=True)
class Leaf:
    name: str
    weight: Number = 0.0
    status: AnyCase[Literal["new", "known"]] = "new"


@dataclass
class Tree:
    count: Integer = 0
    leaves: dict[str, ListOf[Closed[Leaf]]] = field(default_factory=dict)
    best: Leaf | None = None
    shape: TupleOf[Integer] = ()
    alive: Boolean = False
    age: int = 0
    options: dict[str, Any] = field(default_factory=dict)


def through_json(tree):
    return from_plain(Tree, json.loads(json.dumps(to_plain(tree))))


def test_records_survive_json():
    tree = Tree(3, {"a b": [Leaf("x", 0.5, "known")]}, Leaf("y"), (1, 2), True, 7, {"sizes": [1, None]})
    assert through_json(tree) == tree


def test_a_file_name_that_is_not_utf8_survives_as_a_key_and_as_a_value():
    name = os.fsdecode(b"caf\xe9.py")
    tree = Tree(leaves={name: [Leaf(name)]}, options={name: {name: name}})
    assert through_json(tree) == tree


def test_numpy_scalars_and_enums_are_written_as_their_values():
    tree = Tree(np.int64(3), best=Leaf(Rule.INPUT_RANK, np.float32(0.5)), shape=(True,), alive=np.True_, age=np.int8(2))
    assert through_json(tree) == Tree(3, best=Leaf("input-rank", 0.5), shape=(1,), alive=True, age=2)


def test_defaults_are_filled_in_and_unknown_keys_ignored():
    plain = {"later": 1, "count": 2.0, "best": {"name": "x", "weight": 1, "status": "KNOWN"}}
    assert from_plain(Tree, plain, "") == Tree(2, best=Leaf("x", 1.0, "known"))


@pytest.mark.parametrize(
    ("plain", "message"),
    [
        ([], "expected an object, found a list"),
        ({"count": True}, "count: expected an integer, found true"),
        ({"shape": [1, 2.5]}, "shape[1]: expected an integer, found 2.5"),
        ({"count": "2"}, "count: expected an integer, found '2'"),
        ({"shape": 1}, "shape: expected a list, found 1"),
        ({"alive": 0}, "alive: expected true or false, found 0"),
        ({"best": {"name": "", "weight": "1"}}, "best.weight: expected a finite number, found '1'"),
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


@pytest.mark.parametrize("plain", [{"findings": [{}] * 100_000}, {"backends": dict.fromkeys(map(str, range(100_000)))}])
def test_a_long_run_of_bad_items_is_refused_without_an_error_for_each(plain):
    from_plain(Results, {})
    tracemalloc.start()
    try:
        with pytest.raises(BadInput):
            from_plain(Results, plain)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1 << 20


def test_a_closed_record_takes_keys_in_any_letter_case_and_suggests_the_one_that_was_meant():
    assert from_plain(Closed[Tree], {"COUNT": 1}) == Tree(1)
    with pytest.raises(BadInput, match=r"leaves.a\[0\]: unknown key 'wieght'; did you mean 'weight'\?"):
        from_plain(Tree, {"leaves": {"a": [{"name": "", "wieght": 1}]}})
