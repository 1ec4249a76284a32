"""QuantizeLinear: divide by the scale, round half to even, add the zero point, and saturate."""

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.families.quantisation import (
    ONNX_TYPES,
    SLICE_ATTRS,
    TIE_BAND,
    check_slices,
    quantise,
    range_rounding,
    real,
    uncertain,
    zero_point_size,
)
from convfuzz.oracles.model import DTYPES, FLOATS, Array, Rule, Zone
from convfuzz.oracles.numerics import FORMATS, Numbers
from convfuzz.oracles.schema import FLOAT8, Attr, Family, Input, Operator, Output, Types, types_at

_SOURCES: Types = {10: ("float32", "int32"), 19: ("float16", "bfloat16")}
_TARGETS: Types = {
    10: ("uint8", "int8"),
    19: FLOAT8,
    21: ("int16", "uint16", "int4", "uint4"),
    23: ("float4_e2m1fn",),
    25: ("int2", "uint2"),
}


def check(call: Call) -> Plan | None:
    call.result = _target(call)
    x, spread = call.shape("x"), check_slices(call)
    code = call.attrs.get("precision")
    precision = ONNX_TYPES.get(code) if code else call.dtype("scale")
    if precision == "float8_e8m0fnu" and not code:
        precision = "float32"  # Dividing by a power of two rounds nothing.
    call.doubt(precision not in FLOATS, Zone.DIVISION_TYPE)
    if x is None:
        return None
    per_axis = bool(call.shape("scale")) and not call.attrs.get("block_size")
    call.admit(call.opset >= 21 and len(x) == 1 and x != (1,) and per_axis, Zone.VECTOR_PER_AXIS)

    def compute(inputs: Inputs) -> Numbers | None:
        if spread is None or precision is None or uncertain(inputs, but="x"):
            return None
        values, error = real(inputs, "x"), inputs["x"].error
        scale = spread(real(inputs, "scale"))
        zero_point = spread(real(inputs, "zero_point")) if "zero_point" in inputs else np.zeros(())
        # A narrow division may be carried out in float32, as narrow sums are.
        quotients = [_divide(values, scale, dtype) for dtype in dict.fromkeys((precision, "float32"))]
        if call.dtype("x") == "int32":
            quotients.append(values / scale)
        low, high = np.minimum.reduce(quotients), np.maximum.reduce(quotients)
        free = (scale == 0) | ~np.isfinite(scale)
        # Behind another node, the division may be merged into an integer kernel's multiplier.
        if call.arithmetic.loose_ties or call.inputs["x"].data is None:
            relative = max(TIE_BAND, 3 * FORMATS[precision].unit)
            size = np.minimum(np.abs(values / scale), 2.0**32)
            band = relative * (size + zero_point_size(zero_point, call.result)) + range_rounding(call, call.result)
            band = band + (0.0 if error is None else error / np.abs(scale))
            if call.inputs["x"].data is None:
                band = band + call.arithmetic.rescaling
            low, high = low - band, high + band
            free = free | np.isinf(band) | (np.abs(scale) < FORMATS["float32"].normal)
        saturate = bool(call.attrs.get("saturate", 1))
        result = quantise(low, high, zero_point, call.result or "", saturate=saturate).freed(free)
        if not FORMATS[precision].is_narrow:
            return result
        # A narrow sum with a large zero point can swallow the whole quotient.
        return result._replace(loss=lambda: np.abs(result.values - zero_point), groups=x[1] if len(x) > 1 else 1)

    return Plan(x, compute)


def _target(call: Call) -> str | None:
    given, code = call.dtype("zero_point"), call.attrs.get("output_dtype")
    if not code:
        return call.result
    named = ONNX_TYPES.get(code)
    if call.doubt(named is None, Zone.UNKNOWN_TYPE):
        return None
    if call.require(named in types_at(_TARGETS, call.opset), Rule.DTYPE_ALLOWED):
        call.require(given in (named, None), Rule.DTYPE_MATCH)
    return named


def _divide(x: Array, scale: Array, dtype: str) -> Array:
    native = DTYPES[dtype]
    return np.asarray(x.astype(native) / scale.astype(native), np.float64)


QUANTIZE_LINEAR = Operator(
    "QuantizeLinear",
    check,
    family=Family.QUANTISATION,
    opsets=(10, 13, 19, 21, 23, 24, 25, 28),
    takes=(
        Input("x", _SOURCES),
        Input("scale", {10: ("float32",)}, until=18),
        Input("scale", "x", since=19, until=22),
        Input("scale", {**_SOURCES, 24: ("float8_e8m0fnu",)}, since=23),
        Input("zero_point", _TARGETS, optional=True),
    ),
    attrs={
        **SLICE_ATTRS,
        "saturate": Attr(bool, since=19),
        "output_dtype": Attr(int, since=21),
        "precision": Attr(int, since=23),
    },
    gives=Output(like="zero_point", dtype="uint8"),
    quantises=True,
    output_scale="scale",
)
