"""Whole models on onnxruntime, as it is and with a fault planted in what it is sent."""

from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import pytest
from built_models import Builder
from faulty import conv
from onnx import TensorProto, helper, numpy_helper

from convfuzz.corpus.onnx import evaluation
from convfuzz.corpus.onnx.lifting import lift_model
from convfuzz.corpus.onnx.network import Network
from convfuzz.harness.adapter import Circumstances, Variant
from convfuzz.harness.backends.registry import BackendSpec
from convfuzz.harness.execution.backend import suits_a_layer
from convfuzz.harness.model.departures import Examiner
from convfuzz.harness.model.reference import Reference
from convfuzz.harness.model.runner import Runner
from convfuzz.oracles import Valid, judge
from convfuzz.oracles.node_view import NodeView
from convfuzz.strategies.batches import draw_batch
from convfuzz.strategies.catalog import CHAINS


@pytest.fixture(scope="module")
def ort():
    with closing(Runner(BackendSpec("ort-cpu", "ort-cpu").make(), onnx.ModelProto())) as runner:
        yield runner


class Faulty:
    """Multiplies a node's result. A fault that is `fused_with` a tensor is gone once that tensor is an output."""

    def __init__(self, runner, node, factor, fused_with=None):
        self.runner, self.node, self.factor, self.fused_with = runner, node, factor, fused_with

    def run(self, model, feeds, variant):
        if self.fused_with not in [value.name for value in model.graph.output]:
            model = onnx.ModelProto.FromString(model.SerializeToString())
            at = [node.name for node in model.graph.node].index(self.node)
            model.graph.node[at].output[0] = "sound"
            model.graph.node.insert(at + 1, helper.make_node("Mul", ["sound", "factor"], [self.node]))
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(self.factor), "factor"))
        return self.runner.run(model, feeds, variant)


def examine(net, ort, runner=None, optimised=True):
    model = net if isinstance(net, onnx.ModelProto) else onnx.ModelProto.FromString(net.SerializeToString())
    reference = Reference(Network(lift_model(model, Path("net.onnx"), {}, CHAINS, graphs=False), {}))
    witness = Examiner(reference, ort, ort.variants[0])
    run, _ = Examiner(reference, runner or ort, ort.variants[optimised], lambda: witness).examine("ort-cpu")
    return run, reference


def deep(layers, *, quantised=False, dtype=np.float32):
    net = Builder(["batch", 4, 8, 8], dtype=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def rounded(x):
        grid = np.float32(1 / 24), np.uint8(128)
        return net.add("DequantizeLinear", net.add("QuantizeLinear", x, *grid), *grid) if quantised else x

    x = rounded("in")
    for layer in range(layers):
        weights = net.kernel(4, 4, 3, 3, dtype=dtype)
        if quantised:
            weights = net.add("DequantizeLinear", net.random.integers(-40, 40, (4, 4, 3, 3), np.int8), np.float32(0.01))
        y = rounded(net.add("Conv", x, weights, pads=[1] * 4, name=f"conv{layer}"))
        x = rounded(net.add("Tanh", net.add("Add", y, x, name=f"add{layer}"), name=f"tanh{layer}"))
    return net


@pytest.mark.parametrize("kind", [{}, {"quantised": True}, {"dtype": np.float16}], ids=["float32", "uint8", "float16"])
def test_rounding_is_no_departure_and_a_fault_is_found_at_its_node(ort, kind):
    model = deep(8, **kind).model()
    run, _ = examine(model, ort)
    assert (run.result, run.output.largest < 0.2) == ("agrees", True)
    factor = kind.get("dtype", np.float32)(1.25 if kind else 1.002)
    run, _ = examine(model, ort, Faulty(ort, "conv5", factor))
    assert (run.result, run.kind, run.nodes) == ("departs", "wrong_value", ["conv5"])
    assert run.departure.largest == pytest.approx((factor - 1) * run.departure.scale, rel=0.05)


def test_a_fault_that_exposure_cures_is_laid_at_the_nodes_that_are_fused(ort):
    run, _ = examine(deep(6).model(), ort, Faulty(ort, "add2", np.float32(1.01), fused_with="conv2"))
    assert (run.result, run.nodes, run.ops) == ("departs", ["conv2", "add2"], ["Conv", "Add"])


def test_a_bias_as_onnxruntimes_quantiser_writes_it_is_judged(ort):
    """Its scale has the shape [1] and its zero point none, which leaves one result or a refusal."""
    net = Builder([1, 1, 4], opset=17)
    bias = net.add("DequantizeLinear", np.int32([3, 5]), np.float32([0.5]), np.int32(0), name="bias")
    net.add("Conv", "in", net.kernel(2, 1, 1), bias)
    model = net.model()
    run, reference = examine(model, ort)
    assert (run.result, reference.trusted) == ("agrees", {})
    assert examine(model, ort, Faulty(ort, "bias", np.float32(2)))[0].result == "departs"


def test_a_tie_that_rounding_settles_is_no_departure(ort):
    """All channels are equal but for rounding, so the backend's indices are not the reference's."""
    net = Builder([1, 1, 16, 16])
    scales = net.random.uniform(1, 2, (8, 1, 1)).astype(np.float32)
    y = net.add("Div", net.add("Conv", "in", scales[..., None], name="conv"), scales)
    net.add("ArgMax", y, axis=1)
    model = net.model()
    run, _ = examine(model, ort, Faulty(ort, "conv", (1 + 2e-7 * np.arange(8).reshape(8, 1, 1)).astype(np.float32)))
    assert (run.result, run.output.largest > 0) == ("agrees", True)
    assert examine(model, ort, Faulty(ort, "conv", scales))[0].nodes == ["conv"]


def test_a_node_without_a_reference_is_taken_on_trust_and_those_behind_it_are_judged(ort):
    net = Builder([1, 2, 4, 4])
    y = net.add("Add", "in", net.add("RandomNormalLike", "in", name="noise"))
    net.add("Conv", net.add("QuickGelu", y, name="own", domain="com.microsoft"), net.kernel(2, 2, 1, 1), name="conv")
    model = net.model()
    model.opset_import.add(domain="com.microsoft", version=1)
    run, reference = examine(model, ort)
    assert (run.result, [reference.network.labels[at] for at in reference.trusted]) == ("agrees", ["noise", "own"])
    assert examine(model, ort, Faulty(ort, "conv", np.float32(1.01)))[0].nodes == ["conv"]


def test_a_defect_of_onnx_reference_is_not_laid_at_the_backend(ort, monkeypatch):
    net = Builder([1, 2, 4, 4], opset=11)
    net.add(
        "Conv", net.add("Softmax", net.add("Conv", "in", net.kernel(2, 2, 1, 1)), name="soft"), net.kernel(2, 2, 1, 1)
    )
    model = net.model()
    assert examine(model, ort)[1].trusted == {}
    assert examine(model, ort, Faulty(ort, "soft", np.float32(2)))[0].nodes == ["soft"]
    monkeypatch.setattr(evaluation, "_OF_ROWS", ())
    run, reference = examine(model, ort)
    assert run.result == "agrees"
    assert "onnx.reference and onnxruntime disagree" in reference.trusted[1]


def test_a_model_that_does_not_load_names_its_node_and_bad_inputs_are_not_the_backends_fault(ort):
    net = Builder([1, 1, 4])
    net.add("Relu", net.add("Mystery", net.add("Conv", "in", net.kernel(1, 1, 1)), name="odd", domain="vendor"))
    model = net.model()
    model.opset_import.add(domain="vendor", version=1)
    run, _ = examine(model, ort)
    assert (run.result, run.nodes, "Mystery" in run.detail) == ("cannot_run", ["odd"], True)

    net = Builder([1, 1, 4])
    far = net.add("Cast", net.add("Mul", "in", np.float32(1000)), to=TensorProto.INT64)
    net.add("Gather", net.add("Conv", "in", net.kernel(1, 1, 1)), far, axis=2)
    run, _ = examine(net.model(), ort)
    assert (run.result, "its inputs may be at fault" in run.detail) == ("inconclusive", True)

    net = Builder([1, 1, 16])
    net.add("Conv", net.add("Log", "in", name="log"), net.kernel(1, 1, 1))
    run, _ = examine(net.model(), ort)
    assert (run.result, "'log' holds NaN" in run.detail) == ("inconclusive", True)


def test_a_branch_reads_the_tensors_around_it(ort):
    net = Builder([1, 1, 4])
    y = net.add("Conv", "in", net.kernel(1, 1, 2), name="conv")
    branches = {
        name: helper.make_graph(
            [helper.make_node(op, [y], [op])], name, [], [helper.make_tensor_value_info(op, 1, None)]
        )
        for name, op in (("then_branch", "Neg"), ("else_branch", "Abs"))
    }
    net.add("If", np.array(True), **branches)
    run, reference = examine(net.model(), ort)
    assert (run.result, reference.trusted, run.output.scale > 0) == ("agrees", {}, True)


def test_the_results_that_the_reference_holds_share_one_memory_cap(monkeypatch):
    monkeypatch.setattr(evaluation, "MAX_MEMORY", 200 << 20)
    net = Builder([1, 1, 4])
    for _ in range(20):
        net.add("ConstantOfShape", [10 << 20])
    net.add("Conv", "in", net.kernel(1, 1, 1))
    reference = Reference(Network(lift_model(net.model(), Path("net.onnx"), {}, CHAINS, graphs=False), {}))
    assert 12 <= len(reference.trusted) < 20
    assert (set(reference.trusted.values()), reference.refused) == (
        {"its reference takes too much time or memory"},
        set(),
    )


def test_the_quick_convolution_is_within_the_oracles_bounds():
    compared = 0
    for case in draw_batch(1, 0, 80, (("Conv",),), "valid"):
        verdict = judge(case)
        right = verdict.outputs[case.outputs[0]]
        if isinstance(verdict, Valid) and all(
            np.abs(each.data.astype(float)).max(initial=0) < 1e4 for each in case.tensors.values()
        ):
            error = np.abs(evaluation.convolved(NodeView(case, 0, verdict.shapes)).astype(float) - right.values)
            assert (error <= (0 if right.bound is None else right.bound)).all()
            compared += 1
    assert compared > 40


def test_a_large_layer_meets_each_circumstance_but_few_of_their_combinations():
    def variant(worker, threads):
        return Variant(f"{worker}+{threads}", worker=worker, circumstances=Circumstances("plain", threads=threads))

    alone = [variant("", 64), variant("AVX2", 1)]
    combined = [variant("AVX2", threads) for threads in range(2, 42)]
    assert all(suits_a_layer(conv(), each) for each in combined)
    large = conv(100_000)
    assert all(suits_a_layer(large, each) for each in alone)
    assert 0 < sum(suits_a_layer(large, each) for each in combined) < 10
