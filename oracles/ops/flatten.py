"""Flatten: a matrix whose rows are the axes before `axis`."""

from math import prod

from convfuzz.oracles.call import Call, Plan
from convfuzz.oracles.families.rearrange import rearrange
from convfuzz.oracles.model import INTEGERS, Rule
from convfuzz.oracles.schema import FLOAT8, IEEE_FLOATS, NEWER_TYPES, Attr, Family, Input, Operator, Output


def check(call: Call) -> Plan | None:
    x, axis = call.shape("x"), call.attrs.get("axis", 1)
    if x is None or not call.require((-len(x) if call.opset >= 11 else 0) <= axis <= len(x), Rule.AXIS_RANGE):
        return None
    return rearrange((prod(x[:axis]), prod(x[axis:])))


_TYPES = {7: IEEE_FLOATS, 9: (*INTEGERS, "bool"), 13: ("bfloat16",), 21: (*FLOAT8, "int4", "uint4"), **NEWER_TYPES}

FLATTEN = Operator(
    "Flatten",
    check,
    family=Family.REARRANGE,
    opsets=(7, 9, 11, 13, 21, 23, 24, 25),
    takes=(Input("x", _TYPES),),
    attrs={"axis": Attr(int)},
    moves=True,
    reshapes=True,
    gives=Output(rank=2),
    differentiable=("x",),
    linear=True,
)
