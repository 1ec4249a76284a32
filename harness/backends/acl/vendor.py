"""The OpenCL kernels that promise to need no padding, and that ONNX has no operator for."""

from math import prod

from convfuzz.oracles.model import Case, Verdict

from .call import FLOATS, Call, Layout, filled, image_axes, moved, need, plain_axes, signed, sized
from .node import inputs, integer, required


def weights_reshape(case: Case, verdict: Verdict, layout: Layout) -> Call:
    x, bias = required(case), inputs(case, 2)[1]
    need(x.rank == 4, "filters have four dimensions")
    operands, rows = {"x": filled(x, image_axes(4, layout))}, prod(x.shape[1:])
    if bias is not None:
        need(bias.dtype in FLOATS, "a bias is appended to float weights only")
        need(bias.rank == 1, "a TensorShape drops outer dimensions of size 1")
        operands["bias"] = filled(bias, (0,))
        rows += 1
    operands["y"] = sized(x.dtype, (rows, x.shape[0]), plain_axes(2))
    return Call("WeightsReshapeKernel", layout, operands, {"groups": 1})


def convert_fully_connected_weights(case: Case, verdict: Verdict, layout: Layout) -> Call:
    """The rows stand for the elements of an image, so any image with that many will do."""
    x = required(case)
    operands = moved(x, plain_axes(2), x.shape, plain_axes(2))
    rows = x.shape[0]
    need(rows > 1, "a TensorShape drops outer dimensions of size 1")
    width = next((factor for factor in range(2, rows) if rows % factor == 0), 1)
    return Call("ConvertFullyConnectedWeights", layout, operands, {"original": [width, 1, rows // width]})


def batch_to_space(case: Case, verdict: Verdict, layout: Layout) -> Call:
    x, block = required(case), signed(integer(case.nodes[0], "blocksize", 0))
    n, c, h, w = x.shape
    step, axes = max(block, 1), image_axes(4, layout)
    operands = moved(x, axes, (max(n // step**2, 1), c, h * step, w * step), axes)
    return Call("BatchToSpaceLayer", layout, operands, {"block_x": block, "block_y": block})


def elementwise_unary(case: Case, verdict: Verdict, layout: Layout) -> Call:
    """The unary functions share one kernel, and negation takes the most types."""
    x = required(case)
    need(x.dtype in FLOATS, f"there is no unary function in {x.dtype}")
    axes = plain_axes(x.rank)
    return Call("NegLayer", layout, moved(x, axes, x.shape, axes))


TRANSLATORS = {
    "WeightsReshape": weights_reshape,
    "ConvertFullyConnectedWeights": convert_fully_connected_weights,
    "BatchToSpace": batch_to_space,
    "ElementwiseUnary": elementwise_unary,
}
