"""Declarations of support, and that cases are drawn within them."""

import pickle
from itertools import cycle
from random import Random

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, find, given, settings
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from convfuzz.oracles import Invalid, Valid, judge
from convfuzz.strategies import Support, adversarial_cases, layer_cases, mutants, valid_cases
from convfuzz.strategies.batches import draw_batch, draw_layers, draw_mutants
from convfuzz.strategies.catalog import CHAINS, GRAPH, chain_of
from convfuzz.strategies.engine import Aspect, Choices
from convfuzz.strategies.generate import valid_case
from convfuzz.strategies.support import FEATURES, BadDeclaration
from convfuzz.strategies.sweeps import Bounds, sweep_of
from convfuzz.strategies.within import forms_of, held_to

KERNEL = Support(
    dtypes="float32",
    ranks=2,
    symmetric_pads=True,
    finite=True,
    ordinary_sizes=True,
    without=["auto_pad", "dilation", "groups", "gradients", "layouts", "empty", "output_shape"],
)
# No one choice makes a window heavy, so such a case is drawn again.
SPARSE = Support(
    dtypes=["float16", "int8"], ranks=[1, 3], pad_modes="reflect", without=FEATURES.keys() - {"chains", "heavy_windows"}
)


def is_a_plain_conv2d(case):
    """Read from the case itself, so that a mistake in `outside` cannot hide one in a recipe."""
    (node,) = case.nodes
    pads, data = node.attrs.get("pads", (0,) * 4), [tensor.data for tensor in case.tensors.values()]
    return (
        (case.tensors["x"].rank, case.upstream, pads[:2]) == (4, None, pads[2:])
        and all(each.dtype == np.float32 and each.size and np.isfinite(each).all() for each in data)
        and {tensor.layout for tensor in case.tensors.values()} == {"contiguous"}
        and set(node.attrs.get("dilations", (1,))) == {node.attrs.get("group", 1)} == {1}
        and node.attrs.get("auto_pad", "NOTSET") == "NOTSET"
        and max(*pads, *node.attrs.get("strides", ())) < 2**24
    )


def test_batches_mutants_layers_and_sweeps_keep_to_a_declaration_and_still_vary():
    batch = draw_batch(1, 0, 60, [("Conv",)], "valid", [KERNEL])
    plan = sweep_of("Conv", Bounds(size=3), KERNEL & Support(only="valid"))
    drawn = {
        "batch": batch,
        "mutants": [each for at, case in enumerate(batch[:12]) for each in draw_mutants(case, str(at), 3, KERNEL)],
        "layers": draw_layers(1, 0, 8, [("Conv",)], [KERNEL]),
        "sweep": plan.cases(0, plan.total),
    }
    assert list(map(len, drawn.values())) == [60, 36, 8, 2 * 3**4]
    for cases in drawn.values():
        assert all(map(is_a_plain_conv2d, cases))
        for name, plain in ("strides", 1), ("pads", 0):
            assert {max(case.nodes[0].attrs.get(name, (plain,))) > plain for case in cases} == {False, True}
    assert plan.bounds["pad end"] == "as pad begin"


@pytest.mark.parametrize("support", [KERNEL, SPARSE], ids=["kernel", "sparse"])
def test_recipes_keep_to_a_declaration_by_themselves(support):
    """Cases are checked and drawn again, which would hide recipes that ignore the declaration."""
    rng, cases = Random(1), []
    for chain in CHAINS:
        for form in forms_of(support, chain, "valid", None) * 3:
            c = Choices.of(rng)
            c.swarm = frozenset(aspect for aspect in Aspect if c.chance(50))
            cases.append(valid_case(held_to(c, form), chain))
    assert len(set(map(chain_of, cases))) > 35
    assert all(isinstance(judge(case, values=False), Valid) for case in cases)
    assert sum(bool(support.outside(case)) for case in cases) < 0.03 * len(cases)


def test_each_feature_is_told_in_some_cases_and_not_in_others():
    rare = [(op,) for op in ("QLinearAveragePool", "DepthToSpace", "MaxPool", "FusedConv", "TorchLpPool")]
    sources = cycle([(CHAINS, None), (rare, "valid"), ([("Conv",), ("Pad",)], None)])
    cases = (case for at in range(60) for case in draw_batch(1, at, 100, *next(sources)))
    unseen = {Support(without=name): {feature.words, None} for name, feature in FEATURES.items()}
    for case in cases:
        verdict = judge(case, values=False)
        unseen = {each: left for each, due in unseen.items() if (left := due - {each.outside(case, verdict)})}
        if not unseen:
            break
    assert unseen == {}


def test_chains_and_graphs_are_made_of_the_declared_operators():
    support = Support(ops=["Conv", "Relu", "MaxPool", "Add"])
    cases = draw_batch(1, 0, 40, CHAINS, "valid", [support])
    assert set(map(chain_of, cases)) == {("Conv",), ("MaxPool",), ("Conv", "Add"), ("Conv", "Relu"), GRAPH}
    assert {op for case in cases for op in case.ops} == support.ops


def test_an_operator_may_be_supported_in_several_forms():
    support = Support(per_op={"Conv": [{"ranks": 1, "without": "bias"}, {"ranks": 2}]})
    cases = draw_batch(1, 0, 40, [("Conv",)], "valid", [support])
    assert {(case.tensors["x"].rank, "bias" in case.tensors) for case in cases} == {(3, False), (4, False), (4, True)}


def test_invalid_cases_break_only_the_listed_rules():
    support = Support(rules=["stride-positive", "input-rank"], ranks=2)
    verdicts = [judge(case) for case in draw_batch(1, 0, 40, [("Conv",)], "adversarial", [support])]
    assert {rule for each in verdicts if isinstance(each, Invalid) for rule in each.rules} == support.rules


def test_a_declaration_is_a_value():
    one = Support(ops="conv", dtypes=[np.float32, "FLOAT16"], per_op={"Conv": {"ranks": [1, 2]}})
    both = one & Support(dtypes="float16", finite=True, per_op={"conv": {"ranks": range(2, 4)}})
    assert both == Support(ops=["Conv"], dtypes="float16", finite=True, per_op={"Conv": [{"ranks": 2}]})
    assert {both} == {pickle.loads(pickle.dumps(both)), Support.from_plain(both.to_plain())}
    nothing = one & Support(dtypes="int8")
    assert Support.restored(nothing.to_plain()) == nothing
    assert not draw_batch(1, 0, 5, [("Conv",)], None, [nothing])


def test_an_assumption_yields_only_where_something_else_is_stated():
    stated = Support(ops=["Conv", "Pad"], finite=False, per_op={"Pad": {"dtypes": "int8"}})
    support = stated.or_else(Support(dtypes="float32", finite=True))
    cases = draw_batch(1, 0, 20, [("Conv",), ("Pad",)], "valid", [support])
    assert {(*case.ops, case.tensors["x"].dtype) for case in cases} == {("Conv", "float32"), ("Pad", "int8")}
    assert support.finite is False


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"dtype": "float32"}, "unknown key 'dtype'; did you mean 'dtypes'"),
        ({"dtypes": "flaot32"}, "dtypes: unknown type 'flaot32'; did you mean 'float32'"),
        ({"dtypes": []}, "dtypes: the list is empty"),
        ({"ranks": [2, True]}, "ranks: expected a number of spatial axes from 0 to 4, found True"),
        ({"finite": "yes"}, "finite: expected true or false"),
        ({"per_op": {"Conv": {"without": "dilatoin"}}}, "per_op: Conv: without: unknown feature 'dilatoin'"),
        (["float32"], "expected a table"),
    ],
)
def test_a_bad_declaration_names_its_cause(declared, message):
    with pytest.raises(BadDeclaration, match=message):
        Support.from_plain(declared)


@settings(max_examples=8, database=None, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(st.data())
def test_the_public_strategies_take_bounds(data):
    bounds = KERNEL.to_plain()
    case = data.draw(valid_cases("Conv", **bounds))
    assert is_a_plain_conv2d(case)
    assert is_a_plain_conv2d(data.draw(mutants(case, support=KERNEL)))
    assert is_a_plain_conv2d(data.draw(layer_cases("Conv", support=bounds)))
    bad = data.draw(adversarial_cases("Conv", rule="bias-shape", dtypes="float16", ranks=1))
    assert (bad.tensors["x"].dtype, bad.tensors["x"].rank, judge(bad).rules) == ("float16", 3, ("bias-shape",))


def test_a_case_shrinks_within_its_bounds():
    quick = settings(phases=[Phase.generate, Phase.shrink], database=None)
    smallest = find(valid_cases("MaxPool", dtypes="bfloat16", ranks=3), lambda case: True, settings=quick)
    assert (smallest.tensors["x"].dtype, smallest.tensors["x"].shape) == ("bfloat16", (1,) * 5)


def test_bounds_that_leave_no_case_are_refused_at_once():
    with pytest.raises(InvalidArgument, match=r"No valid case of Conv keeps to dtypes=\['int8'\]\.$"):
        valid_cases("Conv", "Pad", dtypes="int8", ranks=2)
    with pytest.raises(InvalidArgument, match="unknown key 'rank'"):
        layer_cases(rank=2)
