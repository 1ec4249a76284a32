"""Layers of the Arm Compute Library that ONNX has no operator for. They have a shape rule and no values."""

from functools import partial
from math import prod

from convfuzz.oracles.call import Call, Plan
from convfuzz.oracles.model import INTEGERS, Rule, Zone
from convfuzz.oracles.schema import Attr, Family, Input, Operator

from .blocks import read_block


def check_weights_reshape(call: Call) -> Plan | None:
    """Filters [M, C, kH, kW] become the columns of a matrix, with the bias as one more row."""
    x, bias = call.shape("x"), call.shape("bias")
    if x is None or call.doubt(len(x) != 4 or 0 in x, Zone.VENDOR_SHAPE):
        return None
    call.require(bias in (None, x[:1]), Rule.BIAS_SHAPE)
    rows = prod(x[1:])
    return Plan((rows + 1 if "bias" in call.inputs else rows, x[0]))


def check_convert_fully_connected_weights(call: Call) -> Plan | None:
    x = call.shape("x")
    if x is None or not call.require(len(x) == 2, Rule.INPUT_RANK):
        return None
    call.doubt(0 in x, Zone.VENDOR_SHAPE)
    return Plan(x)


def check_batch_to_space(call: Call) -> Plan | None:
    if (found := read_block(call)) is None:
        return None
    (n, c, h, w), b = found
    call.doubt(0 in (n, c, h, w), Zone.VENDOR_SHAPE)
    return Plan((n // b**2, c, h * b, w * b)) if call.require(n % b**2 == 0, Rule.BLOCKSIZE_DIVIDES) else None


def check_elementwise_unary(call: Call) -> Plan | None:
    x = call.shape("x")
    return None if x is None or call.doubt(0 in x, Zone.VENDOR_SHAPE) else Plan(x)


_X = Input("x", {7: ("float32", "float16", "bfloat16", "float64", *INTEGERS)})
_layer = partial(Operator, family=Family.OTHER, opsets=(7,), takes=(_X,), domain="acl")

WEIGHTS_RESHAPE = _layer("WeightsReshape", check_weights_reshape, takes=(_X, Input("bias", "x", optional=True)))
CONVERT_FULLY_CONNECTED_WEIGHTS = _layer("ConvertFullyConnectedWeights", check_convert_fully_connected_weights)
BATCH_TO_SPACE = _layer(
    "BatchToSpace",
    check_batch_to_space,
    family=Family.REARRANGE,
    attrs={"blocksize": Attr(int, required=True)},
    block_powers={0: 2},
)
ELEMENTWISE_UNARY = _layer("ElementwiseUnary", check_elementwise_unary, family=Family.ELEMENTWISE)
