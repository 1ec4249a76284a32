"""Conv: correlate each group of channels with its filters."""

from convfuzz.oracles.call import Call, Plan
from convfuzz.oracles.families.convolution import CONV_ATTRS, check_forward, float_plan
from convfuzz.oracles.schema import WINDOW_TYPES, Family, Input, Operator


def check(call: Call) -> Plan | None:
    convolution = check_forward(call)
    return float_plan(call, convolution, transposed=False) if convolution else None


CONV = Operator(
    "Conv",
    check,
    family=Family.CONVOLUTION,
    opsets=(7, 11, 22),
    takes=(Input("x", WINDOW_TYPES), Input("w", "x"), Input("bias", "x", optional=True)),
    attrs=CONV_ATTRS,
    differentiable=("x", "w", "bias"),
    linear=True,
)
