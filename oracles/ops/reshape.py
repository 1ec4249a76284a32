"""Reshape: the same elements under new sizes, where 0 copies a size and -1 takes what is left."""

from math import prod

from convfuzz.oracles.call import Call, Plan
from convfuzz.oracles.families.rearrange import rearrange
from convfuzz.oracles.model import Rule, Zone
from convfuzz.oracles.schema import CLASSIC_TYPES, FLOAT8, INT64, NEWER_TYPES, Attr, Family, Input, Operator, Output


def check(call: Call) -> Plan | None:
    x, sizes = call.shape("x"), call.integers("shape")
    if sizes is None or call.doubt(call.shape("shape") != (len(sizes),), Zone.NOT_A_VECTOR):
        return None
    literal = bool(call.attrs.get("allowzero"))
    copies_past_rank = x is not None and not literal and 0 in sizes[len(x) :]
    readable = [
        call.require(sizes.count(-1) <= 1, Rule.RESHAPE_ONE_INFERRED),
        call.require(not (literal and 0 in sizes and -1 in sizes), Rule.RESHAPE_ALLOWZERO),
        call.require(min(sizes, default=0) >= -1 and not copies_past_rank, Rule.RESHAPE_DIM_VALUE),
    ]
    if x is None or not all(readable):
        return None
    shape = [x[axis] if size == 0 and not literal else size for axis, size in enumerate(sizes)]
    stated = abs(prod(shape))
    if -1 in shape:
        if call.doubt(stated == 0, Zone.RESHAPE_AMBIGUOUS):
            return None
        shape[shape.index(-1)] = prod(x) // stated
    if not call.require(prod(shape) == prod(x), Rule.RESHAPE_COUNT):
        call.entail(stated >= 2**63, Rule.SIZE_OVERFLOW)
        return None
    return rearrange(tuple(shape))


RESHAPE = Operator(
    "Reshape",
    check,
    family=Family.REARRANGE,
    opsets=(7, 13, 14, 19, 21, 23, 24, 25),
    takes=(
        Input("x", {7: CLASSIC_TYPES, 13: ("bfloat16",), 19: FLOAT8, 21: ("int4", "uint4"), **NEWER_TYPES}),
        Input("shape", INT64),
    ),
    attrs={"allowzero": Attr(bool, since=14)},
    moves=True,
    reshapes=True,
    gives=Output(sizes="shape"),
    controls=("shape",),
    differentiable=("x",),
    linear=True,
)
