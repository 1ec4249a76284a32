"""QLinearConv: ConvInteger and a bias, quantised again. No rounding is stated, so a tie may go either way."""

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.families.convolution import CONV_ATTRS, check_forward
from convfuzz.oracles.families.quantisation import (
    BYTES,
    TIE_BAND,
    check_length,
    check_pair,
    quantise,
    real,
    uncertain,
    zero_point_size,
)
from convfuzz.oracles.numerics import FORMATS, Numbers
from convfuzz.oracles.schema import Family, Input, Operator, Output, Types

from .conv_integer import accumulate


def check(call: Call) -> Plan | None:
    conv = check_forward(call)
    for tensor in "xwy":
        scale, zero_point = call.shape(f"{tensor}_scale"), call.shape(f"{tensor}_zero_point")
        if tensor != "w":
            check_length(call, scale)
        elif w := call.shape("w"):
            check_length(call, scale, w[0])
        check_pair(call, scale, zero_point)
    if conv is None:
        return None

    def compute(inputs: Inputs) -> Numbers | None:
        if uncertain(inputs):
            return None
        sums = accumulate(conv, inputs) + conv.per_channel(real(inputs, "bias"))
        x_scale, y_scale, zero_point = real(inputs, "x_scale"), real(inputs, "y_scale"), real(inputs, "y_zero_point")
        w_scale = conv.per_channel(real(inputs, "w_scale"))
        multiplier = x_scale * w_scale / y_scale
        quotient = sums * multiplier
        band = TIE_BAND * (np.abs(quotient) + zero_point_size(zero_point, call.result))
        if call.arithmetic.loose_ties:
            band += np.minimum(np.abs(multiplier), 0.25)  # Fixed point rounds once before it shifts, and once after.
        # Kernels combine the scales in float32, in any order.
        sizes = np.abs(np.broadcast_arrays(x_scale, w_scale, y_scale, x_scale * w_scale, multiplier))
        ordinary = ((sizes >= FORMATS["float32"].normal) & (sizes <= FORMATS["float32"].largest)).all(axis=0)
        y = quantise(quotient - band, quotient + band, zero_point, call.result or "")
        return y.freed(~ordinary | (np.abs(sums) >= 2**31))

    return Plan(conv.feature_shape, compute, conv.cost)


_SCALE: Types = {10: ("float32",)}

QLINEAR_CONV = Operator(
    "QLinearConv",
    check,
    family=Family.CONVOLUTION,
    opsets=(10,),
    takes=(
        Input("x", BYTES),
        Input("x_scale", _SCALE),
        Input("x_zero_point", "x"),
        Input("w", BYTES),
        Input("w_scale", _SCALE),
        Input("w_zero_point", "w"),
        Input("y_scale", _SCALE),
        Input("y_zero_point", BYTES),
        Input("bias", {10: ("int32",)}, optional=True),
    ),
    attrs=CONV_ATTRS,
    gives=Output(like="y_zero_point"),
    output_scale="y_scale",
)
