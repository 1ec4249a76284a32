"""MaxUnpool: each value goes to the place in the whole output that its index names, and the rest is 0."""

from math import prod

import numpy as np

from convfuzz.oracles.call import Call, Plan
from convfuzz.oracles.families.unpooling import check_indices, check_operands, least_output, scatter_plan
from convfuzz.oracles.families.window import read_window
from convfuzz.oracles.model import DTYPES, Rule, Shape, Zone
from convfuzz.oracles.schema import IEEE_FLOATS, Attr, Family, Input, Operator


def check(call: Call) -> Plan | None:
    call.fill = np.zeros((), DTYPES[call.result]) if call.result else None
    x = call.shape("x")
    if x is not None and not call.require(len(x) >= 3, Rule.INPUT_RANK, Rule.ATTR_LENGTH):
        x = None
    window = read_window(call, call.attrs.get("kernel_shape"), (len(x) - 2,) if x else ())
    if x is None:
        return None
    if (window := check_operands(call, x, window)) is None:
        return None
    call.doubt(0 in x[1:], Zone.EMPTY_AXIS)
    shape = _asked(call, x) if "unpooled_shape" in call.inputs else (*x[:2], *least_output(window, x[2:]))
    if shape is None or not call.require(min(shape) >= 0, Rule.OUTPUT_NEGATIVE, Rule.UNPOOL_INDEX_RANGE):
        return None
    call.doubt(shape[:2] != x[:2], Zone.OTHER_PLANES)
    call.doubt(0 in shape[2:], Zone.EMPTY_OUTPUT)
    check_indices(call, prod(shape))
    return scatter_plan(x, shape, lambda inputs: inputs["indices"].values.ravel())


def _asked(call: Call, x: Shape) -> Shape | None:
    sizes = call.integers("unpooled_shape")
    if sizes is None:
        return None
    fits = call.require(call.shape("unpooled_shape") == (len(x),), Rule.TARGET_LENGTH)
    return sizes if fits else None


MAX_UNPOOL = Operator(
    "MaxUnpool",
    check,
    family=Family.MAX_UNPOOL,
    opsets=(9, 11, 22),
    takes=(
        Input("x", {9: IEEE_FLOATS, 22: ("bfloat16",)}),
        Input("indices", {9: ("int64",)}),
        Input("unpooled_shape", "indices", optional=True),
    ),
    attrs={"kernel_shape": Attr(tuple, required=True), "strides": Attr(tuple), "pads": Attr(tuple)},
    moves=True,
    transposed=True,
    controls=("unpooled_shape",),
    differentiable=("x",),
    minor=True,
)
