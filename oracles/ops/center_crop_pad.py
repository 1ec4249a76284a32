"""CenterCropPad: bring axes to given sizes about their centres. An odd element is cropped or added at the end."""

import numpy as np

from convfuzz.oracles.call import Call, Plan
from convfuzz.oracles.model import DTYPES, Rule, Zone
from convfuzz.oracles.schema import CLASSIC_TYPES, Attr, Family, Input, Operator

from .pad import Edges, constant_plan


def check(call: Call) -> Plan | None:
    call.fill = np.zeros((), DTYPES[call.result]) if call.result else None
    x, sizes = call.shape("x"), call.integers("crop_shape")
    if x is None:
        return None
    axes = call.attrs.get("axes", tuple(range(len(x))))
    in_range = call.require(all(-len(x) <= axis < len(x) for axis in axes), Rule.AXIS_RANGE)
    if sizes is None or not call.require(call.shape("crop_shape") == (len(axes),), Rule.TARGET_LENGTH):
        return None
    if not call.require(min(sizes, default=0) >= 0, Rule.OUTPUT_NEGATIVE, Rule.OUTPUT_SHAPE_NONNEGATIVE):
        return None
    if not in_range or call.doubt(not x, Zone.PAD_SCALAR):
        return None
    wanted = {axis % len(x): size for axis, size in zip(axes, sizes, strict=True)}
    if call.doubt(len(wanted) < len(axes), Zone.PAD_REPEATED_AXIS):
        return None
    edges = []
    for axis, size in enumerate(x):
        change = wanted.get(axis, size) - size
        begin = change // 2 if change > 0 else -(-change // 2)
        edges.append(Edges(size, begin, change - begin))
    return constant_plan(call, tuple(edge.padded for edge in edges), edges)


CENTER_CROP_PAD = Operator(
    "CenterCropPad",
    check,
    family=Family.CROP,
    opsets=(18,),
    takes=(Input("x", {18: (*CLASSIC_TYPES, "bfloat16")}), Input("crop_shape", {18: ("int64", "int32")})),
    attrs={"axes": Attr(tuple)},
    moves=True,
    controls=("crop_shape",),
    differentiable=("x",),
    linear=True,
    minor=True,
)
