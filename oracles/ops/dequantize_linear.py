"""DequantizeLinear: subtract the zero point and multiply by the scale."""

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.families.quantisation import (
    ONNX_TYPES,
    SLICE_ATTRS,
    check_slices,
    range_rounding,
    real,
    uncertain,
)
from convfuzz.oracles.model import Convention, Rule, Zone
from convfuzz.oracles.numerics import Numbers, largest, plus, times
from convfuzz.oracles.schema import FLOAT8, Attr, Family, Input, Operator, Output, Types

_RESULTS = ("float32", "float16", "bfloat16")
_SOURCES: Types = {
    10: ("uint8", "int8", "int32"),
    19: FLOAT8,
    21: ("int16", "uint16", "int4", "uint4"),
    23: ("float4_e2m1fn",),
    25: ("int2", "uint2"),
}


def check(call: Call) -> Plan | None:
    code = call.attrs.get("output_dtype")
    call.result = ONNX_TYPES.get(code) if code else call.dtype("scale")
    if call.result is None:
        call.doubt(bool(code), Zone.UNKNOWN_TYPE)
    elif not call.require(call.result in _RESULTS, Rule.DTYPE_ALLOWED):
        call.result = None
    x, spread = call.shape("x"), check_slices(call)
    subtracts = "zero_point" in call.inputs
    if call.dtype("x") == "int32" and any(call.integers("zero_point") or ()):
        options = {Convention.SUBTRACTS_ZERO_POINT: True, Convention.IGNORES_ZERO_POINT: False}
        subtracts = call.choose(Zone.INT32_ZERO_POINT, options)
    if x is None:
        return None

    def compute(inputs: Inputs) -> Numbers | None:
        if spread is None or uncertain(inputs, but="x"):
            return None
        codes, scale = Numbers(real(inputs, "x"), inputs["x"].error), spread(real(inputs, "scale"))
        if call.inputs["x"].data is None and (rounding := range_rounding(call, call.dtype("x"))):
            codes = Numbers(codes.values, np.full(x, rounding) + (0.0 if codes.error is None else codes.error))
        if subtracts:
            zero_point = spread(real(inputs, "zero_point"))
            if call.arithmetic.loose_ties:
                codes = plus(codes, Numbers(-zero_point), call.form)  # Each may be scaled before they are subtracted.
            else:
                codes = Numbers(codes.values - zero_point, codes.error)
        # The difference and the scale may each be rounded to the output's type before their product is.
        rounded = scale.astype(call.result).astype(np.float64) if code else scale
        lost = np.abs(rounded - scale) if (rounded != scale).any() else None
        y = times(codes, Numbers(scale, lost), call.form, roundings=2)
        y = y.freed(np.isfinite(codes.values) & (np.abs(codes.values) > call.form.largest))
        return y._replace(step=largest(np.abs(scale)))

    return Plan(x, compute)


DEQUANTIZE_LINEAR = Operator(
    "DequantizeLinear",
    check,
    family=Family.QUANTISATION,
    opsets=(10, 13, 19, 21, 23, 24, 25, 28),
    takes=(
        Input("x", _SOURCES),
        Input("scale", {10: ("float32",), 19: ("float16", "bfloat16"), 24: ("float8_e8m0fnu",)}),
        Input("zero_point", "x", optional=True),
    ),
    attrs={**SLICE_ATTRS, "output_dtype": Attr(int, since=23)},
    gives=Output(like="scale", dtype="float32"),
)
