"""ConvInteger: Conv on bytes less their zero points, summed in int32. Padding holds the input's zero point."""

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.families.convolution import CONV_ATTRS, Convolution, check_forward
from convfuzz.oracles.families.quantisation import BYTES, check_length, real, uncertain
from convfuzz.oracles.model import Array
from convfuzz.oracles.numerics import Numbers
from convfuzz.oracles.schema import Family, Input, Operator, Output


def check(call: Call) -> Plan | None:
    convolution = check_forward(call)
    check_length(call, call.shape("x_zero_point"))
    if w := call.shape("w"):
        check_length(call, call.shape("w_zero_point"), w[0])
    if convolution is None:
        return None

    def compute(inputs: Inputs) -> Numbers | None:
        if uncertain(inputs):
            return None
        sums = accumulate(convolution, inputs)
        return Numbers(sums).freed(np.abs(sums) >= 2**31)

    return Plan(convolution.feature_shape, compute, convolution.cost)


def accumulate(convolution: Convolution, inputs: Inputs) -> Array:
    """The sums in float64, which holds them exactly."""
    x = real(inputs, "x") - real(inputs, "x_zero_point")
    w = real(inputs, "w") - convolution.per_channel(real(inputs, "w_zero_point"))[:, None]
    return convolution.features(x, w)


CONV_INTEGER = Operator(
    "ConvInteger",
    check,
    family=Family.CONVOLUTION,
    opsets=(10,),
    takes=(
        Input("x", BYTES),
        Input("w", BYTES),
        Input("x_zero_point", "x", optional=True),
        Input("w_zero_point", "w", optional=True),
    ),
    attrs=CONV_ATTRS,
    gives=Output(like=None, dtype="int32"),
)
