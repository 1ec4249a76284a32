"""Concat, Transpose and Slice, which carry data between the layers of a graph."""

import numpy as np

from convfuzz.oracles.call import Call, Plan
from convfuzz.oracles.families.rearrange import rearrange
from convfuzz.oracles.model import Zone
from convfuzz.oracles.numerics import joined
from convfuzz.oracles.schema import CLASSIC_TYPES, FLOAT8, NEWER_TYPES, Attr, Family, Input, Operator, Types

_MOST_PARTS = 8
_NEGATIVE_AXES = 11
_TYPES: Types = {7: CLASSIC_TYPES, 13: ("bfloat16",)}


def _is_an_axis(axis: int, rank: int, opset: int) -> bool:
    return (-rank if opset >= _NEGATIVE_AXES else 0) <= axis < rank


def _check_concat(call: Call) -> Plan | None:
    shapes = [operand.shape for operand in call.inputs.values() if operand.shape is not None]
    if not shapes or len(shapes) < len(call.inputs) or "axis" not in call.attrs:
        return None
    first = shapes[0]
    if call.doubt(not _is_an_axis(call.attrs["axis"], len(first), call.opset), Zone.OPERAND_SHAPE):
        return None
    axis = call.attrs["axis"] % len(first)
    if call.doubt(len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) > 1, Zone.OPERAND_SHAPE):
        return None

    whole = (*first[:axis], sum(shape[axis] for shape in shapes), *first[axis + 1 :])
    return Plan(whole, lambda inputs: joined(list(inputs.values()), axis))


def _check_transpose(call: Call) -> Plan | None:
    x = call.shape("x")
    if x is None:
        return None
    order = call.attrs.get("perm", tuple(reversed(range(len(x)))))
    if call.doubt(not x or sorted(order) != list(range(len(x))), Zone.OPERAND_SHAPE):
        return None
    return rearrange(tuple(x[axis] for axis in order), x, order)


def _check_slice(call: Call) -> Plan | None:
    x, starts, ends = call.shape("x"), call.integers("starts"), call.integers("ends")
    if x is None or starts is None or ends is None:
        return None
    axes = call.integers("axes") if "axes" in call.inputs else tuple(range(len(starts)))
    steps = call.integers("steps") if "steps" in call.inputs else (1,) * len(starts)
    if axes is None or steps is None:
        return None
    are_vectors = all(call.shape(role) == (len(starts),) for role in call.inputs if role != "x")
    in_range = all(_is_an_axis(axis, len(x), call.opset) for axis in axes)
    fits = are_vectors and in_range and all(steps) and 0 < len({axis % len(x) for axis in axes}) == len(axes)
    if call.doubt(not fits, Zone.OPERAND_SHAPE):
        return None
    cuts = [slice(None)] * len(x)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Going backwards, a start before the axis is clamped to its first element. Python would take nothing.
        cuts[axis] = slice(max(start, -x[axis]), end, step)
    shape = tuple(len(range(size)[cut]) for size, cut in zip(x, cuts, strict=True))
    return Plan(shape, lambda inputs: inputs["x"].moved(lambda array: np.asarray(array[tuple(cuts)])))


CONCAT = Operator(
    "Concat",
    _check_concat,
    family=Family.REARRANGE,
    opsets=(7, 11, 13),
    takes=(Input("x", _TYPES), *(Input(f"part_{n}", "x", optional=True) for n in range(2, _MOST_PARTS + 1))),
    attrs={"axis": Attr(int, required=True)},
    follower=True,
    variadic=True,
)
TRANSPOSE = Operator(
    "Transpose",
    _check_transpose,
    family=Family.REARRANGE,
    opsets=(7, 13, 21, 23, 24, 25),
    takes=(Input("x", {**_TYPES, 21: (*FLOAT8, "int4", "uint4"), **NEWER_TYPES}),),
    attrs={"perm": Attr(tuple)},
    follower=True,
    moves=True,
)
SLICE = Operator(
    "Slice",
    _check_slice,
    family=Family.REARRANGE,
    opsets=(10, 11, 13),
    takes=(
        Input("x", _TYPES),
        Input("starts", {10: ("int64", "int32")}),
        Input("ends", "starts"),
        Input("axes", "starts", optional=True),
        Input("steps", "starts", optional=True),
    ),
    controls=("starts", "ends", "axes", "steps"),
    follower=True,
    moves=True,
)
