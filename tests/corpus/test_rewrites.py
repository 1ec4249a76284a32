from pathlib import Path

import numpy as np
import onnx
import pytest
from built_models import Builder

from convfuzz.corpus.onnx.evaluation import Evaluator
from convfuzz.corpus.onnx.lifting import lift_model
from convfuzz.corpus.onnx.rewrites import Rewriter
from convfuzz.strategies.catalog import CHAINS

SAME = {"kernel_shape": [3, 2], "dilations": [2, 1], "auto_pad": "SAME_LOWER"}


def rewriter_of(net, **sizes):
    return Rewriter(lift_model(net.model(), Path("net.onnx"), sizes, CHAINS, graphs=False).lifter)


def result(model, x):
    held = {"in": x} | {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}
    for node in model.graph.node:
        held |= Evaluator(node, {"": 19})({name: held[name] for name in node.input})
    return held[model.graph.output[0].name]


@pytest.mark.parametrize(
    ("op", "more", "count"),
    [("MaxPool", {}, 2), ("AveragePool", {}, 1), ("AveragePool", {"count_include_pad": 1}, 2), ("Conv", {}, 1),
     ("ConvTranspose", {"strides": [2, 2]}, 1), ("LpPool", {"ceil_mode": 1}, 3)],
)  # fmt: skip
def test_a_rewrite_means_the_same_at_sizes_other_than_the_checked_one(op, more, count):
    net = Builder(["n", 2, "h", "w"])
    net.add(op, "in", *[net.kernel(2, 2, 3, 2)] * op.startswith("Conv"), **SAME, **more)
    rewriter = rewriter_of(net, h=6, w=6)
    rewrites, _ = rewriter.rewrites(0)
    assert len(rewrites) == count
    x = np.random.default_rng(0).standard_normal((2, 2, 9, 7), np.float32)
    for rewrite in rewrites:
        model, origins = rewriter.applied({0: rewrite})
        assert origins == [0] * len(model.graph.node)
        np.testing.assert_array_equal(result(model, x), result(rewriter.applied({})[0], x))


@pytest.mark.parametrize(("shape", "has_one"), [(["n", 2, 6, "w"], True), (["n", 2, "w", 6], False)])
def test_same_with_a_stride_along_a_symbolic_size_has_no_explicit_pads(shape, has_one):
    net = Builder(shape)
    net.add("MaxPool", net.add("Relu", "in", name="relu"), strides=[2, 1], **SAME)
    net.graph.value_info.append(onnx.helper.make_tensor_value_info("relu", 1, [1, 2, 6, 6]))
    rewrites, obstacle = rewriter_of(net, w=6).rewrites(1)
    assert (bool(rewrites), "some sizes only" in obstacle) == (has_one, not has_one)


def test_pads_that_would_change_the_result_are_not_offered():
    net = Builder([1, 1, 4])
    net.add("ConvTranspose", "in", net.kernel(1, 1, 1), strides=[3], auto_pad="SAME_UPPER")
    assert rewriter_of(net).rewrites(0)[0] == []


def test_a_zero_point_and_int64_axes_are_spelled_out():
    net = Builder([1, 1, 4], dtype=onnx.TensorProto.INT8)
    y = net.add("DequantizeLinear", "in", np.float32(0.5))
    net.add("Pad", y, [1, 2], np.float32(0), np.int32([2]))
    rewriter = rewriter_of(net)
    chosen = {index: rewriter.rewrites(index)[0][0] for index in (0, 1)}
    assert [each.text for each in chosen.values()] == ["an explicit zero point of 0", "its axes as int64"]
    assert result(rewriter.applied(chosen)[0], np.int8([[[-2, 0, 2, 4]]])).tolist() == [[[0, -1, 0, 1, 2, 0, 0]]]
