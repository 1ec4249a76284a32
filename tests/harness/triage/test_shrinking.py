from dataclasses import replace
from math import prod

import numpy as np
import pytest
from faulty import campaign, conv, plant, started

from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.triage.identify.measures import Measures
from convfuzz.harness.triage.probing import Prober
from convfuzz.harness.triage.shrink.cutting import cut_down
from convfuzz.harness.triage.shrink.mutations import mutations_of
from convfuzz.oracles import Case, Invalid, Node, Tensor, Valid, judge
from convfuzz.strategies.batches import draw_batch
from convfuzz.strategies.catalog import CHAINS, VENDOR_CHAINS, chain_of


def simplest(case, fails):
    """Takes simpler cases for as long as one still fails."""
    seen, progressed = {case}, True
    while progressed:
        progressed = False
        for name in mutations_of(case):
            while mutation := mutations_of(case).get(name):
                candidates = (other for value in mutation.simpler for other in mutation.candidates(value))
                simpler = next((other for other in candidates if other not in seen and fails(other)), None)
                if simpler is None:
                    break
                seen.add(simpler)
                case, progressed = simpler, True
    return case


@pytest.mark.parametrize("chain", CHAINS + VENDOR_CHAINS, ids="+".join)
def test_a_failure_of_every_valid_case_shrinks_to_a_few_plain_elements(chain):
    def fails(case):
        verdict = judge(case, values=False)
        return isinstance(verdict, Valid) and chain_of(case) == chain

    for case in draw_batch(3, 0, 1, [chain], "valid"):
        small = simplest(case, fails)
        assert max(map(prod, judge(small, values=False).shapes.values())) <= 8
        assert (small.upstream, small.rerun) == (None, {})
        assert {(tensor.layout, tensor.declared) for tensor in small.tensors.values()} == {("contiguous", "static")}


def test_a_large_case_is_cut_by_whole_blocks_where_it_still_fails(tmp_path):
    judged = JudgedCase(conv(101, batch=5, channels=70, axes=2))
    with started(plant(tmp_path, "if x.shape[-1] % 16 == 5 and x.shape[-2] > 60: y += 1")) as backend:
        *_, last = cut_down(Prober(backend, judged, backend.probe(judged).failures[0]))
    assert last.case.tensors["x"].shape == (3, 38, 101, 37)


def test_a_failure_that_needs_the_upstream_gradients_layout_keeps_it_and_has_a_cure():
    def fails(case):
        return case.upstream is not None and case.upstream.layout == "channels_last" and isinstance(judge(case), Valid)

    small = simplest(next(filter(fails, draw_batch(3, 0, 60, [("Conv",)], "valid"))), fails)
    assert {tensor.layout for tensor in small.tensors.values()} == {"contiguous"}
    measures = Measures(JudgedCase(small))
    assert measures.get("upstream layout") == "channels_last"
    assert list(measures.changed("upstream layout", "contiguous")) == [
        replace(small, upstream=replace(small.upstream, layout="contiguous"))
    ]


@pytest.mark.parametrize(("operands", "kept"), [("xw", "x"), ("w", "w")])
def test_a_layout_that_either_operand_may_have_ends_up_on_the_input(operands, kept):
    def laid_out(case):
        return {name for name, tensor in case.tensors.items() if tensor.layout == "channels_last"}

    case = conv(axes=2)
    case = replace(case, tensors={**case.tensors, "w": replace(case.tensors["w"], layout="channels_last")})
    small = simplest(case, lambda each: laid_out(each) & set(operands) and isinstance(judge(each, values=False), Valid))
    assert laid_out(small) == {kept}


def test_an_invalid_case_shrinks_to_a_small_one_that_breaks_the_same_rule():
    def rules(case):
        verdict = judge(case, values=False)
        return verdict.rules if isinstance(verdict, Invalid) else ()

    cases = [case for case in draw_batch(3, 0, 40, CHAINS, "adversarial") if len(rules(case)) == 1]
    assert len(cases) > 10
    for case in cases:
        broken = rules(case)
        small = simplest(case, lambda other, broken=broken: rules(other) == broken)
        assert all(tensor.data.size <= 16 for tensor in small.tensors.values())


def test_growing_a_valid_case_keeps_its_dependent_sizes_in_step():
    for case in draw_batch(3, 0, 20, [("Conv",), ("ConvTranspose",), ("QLinearConv",)], "valid"):
        for name in "the channels per group", "the output channels per group":
            mutation = mutations_of(case)[name]
            grown = next(mutation.candidates(mutation.others[0]))
            assert grown.tensors["w"].data.size > case.tensors["w"].data.size
            assert isinstance(judge(grown, values=False), Valid)


def quantised_pool(y_zero_point):
    scalars = {"x_scale": np.float32(0.5), "x_zero_point": np.uint8(9), "y_scale": np.float32(0.5)}
    scalars["y_zero_point"] = np.uint8(y_zero_point)
    nodes = (
        Node("DequantizeLinear", ("x", "x_scale", "x_zero_point"), ("real",)),
        Node("AveragePool", ("real",), ("t",), {"kernel_shape": (2,), "pads": (1, 0), "count_include_pad": 1}),
        Node("QuantizeLinear", ("t", "y_scale", "y_zero_point")),
    )
    tensors = {name: Tensor(np.asarray(value), constant=True) for name, value in scalars.items()}
    return Case(nodes, {"x": Tensor(np.full((1, 2, 5), 41, np.uint8)), **tensors}, 19)


def test_a_fault_in_a_quantised_pool_does_not_shrink_into_one_in_requantising(tmp_path):
    fault = """
        graph = state["graph"]
        given = {each.name: onnx.numpy_helper.to_array(each).tolist() for each in graph.initializer}
        if [node.op_type for node in graph.node] == ["DequantizeLinear", "AveragePool", "QuantizeLinear"]:
            first, last = ([*map(given.get, node.input[1:]), 0][:2] for node in graph.node[::2])
            counts_pads = any(each.name == "count_include_pad" and each.i for each in graph.node[1].attribute)
            if first != last or (counts_pads and first[1]):
                y = y ^ np.uint8(64)
    """
    results = campaign(plant(tmp_path, fault), tmp_path / "out", replay=[quantised_pool(9), quantised_pool(20)])
    assert len({replay.cause for replay in results.replays}) == 2
    needs = [{cure.feature for cure in finding.cures} for finding in results.findings]
    assert sorted("QuantizeLinear requantisation" in each for each in needs) == [False, True]


def test_a_failure_that_needs_channels_keeps_them_on_the_last_axis_and_is_cured_there():
    def fails(case):
        is_valid = isinstance(judge(case, values=False), Valid)
        return is_valid and case.ops == ("NhwcFusedConv",) and case.tensors["x"].shape[-1] >= 3

    small = simplest(next(filter(fails, draw_batch(3, 0, 20, [("NhwcFusedConv",)], "valid"))), fails)
    assert (small.tensors["x"].shape, small.tensors["w"].shape) == ((1, 1, 3), (1, 3, 1))
    measures = Measures(JudgedCase(small))
    assert (measures.get("NhwcFusedConv channels"), measures.get("NhwcFusedConv extent")) == (3, 1)
    longer = next(measures.changed("NhwcFusedConv extent", 5))
    assert judge(longer).outputs["y"].shape == (1, 5, 1)
    (plain,) = mutations_of(longer)["ONNX's own operator"].candidates(None)
    assert (plain.ops, plain.tensors["x"].layout) == (("Conv",), "channels_last")
    assert (judge(plain).outputs["y"].values == judge(longer).outputs["y"].values.transpose(0, 2, 1)).all()


@pytest.mark.parametrize("op", ["DeformConv", "CausalConvWithState", "FusedConv", "MaxUnpool"])
def test_offsets_states_addends_and_indices_follow_a_cure_of_the_sizes(op):
    cases = [case for case in draw_batch(3, 0, 12, [(op,)], "valid") if len(case.tensors) > 2 and not case.rerun]
    assert cases
    for case in cases:
        measures = Measures(JudgedCase(case))
        for name, value in ("batch", 4), ("extent", measures.get(f"{op} extent") + 1):
            changed = next(measures.changed(f"{op} {name}", value))
            assert isinstance(judge(changed, values=False), Valid), (name, case)
