"""What the quantised operators share: the shapes of scales and zero points, and rounding to a small type."""

from collections.abc import Callable
from math import prod

import numpy as np

from convfuzz.oracles.call import Call, Inputs
from convfuzz.oracles.model import DTYPES, SMALL_FLOATS, SUB_BYTE_INTEGERS, Array, Rule, Shape, Zone, is_float, limits
from convfuzz.oracles.numerics import Numbers
from convfuzz.oracles.schema import Attr, Types

BYTES: Types = {10: ("uint8", "int8")}
SLICE_ATTRS = {"axis": Attr(int, since=13), "block_size": Attr(int, since=21)}

TIE_BAND = 8 * 2.0**-24
"""How far, relative to its size, a value may move when a kernel orders its float32 operations differently."""

ONNX_TYPES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
    16: "bfloat16",
    17: "float8_e4m3fn",
    18: "float8_e4m3fnuz",
    19: "float8_e5m2",
    20: "float8_e5m2fnuz",
    21: "uint4",
    22: "int4",
    23: "float4_e2m1fn",
    24: "float8_e8m0fnu",
    25: "uint2",
    26: "int2",
}
"""The numbers by which attributes name a type."""

Spread = Callable[[Array], Array]


def check_pair(call: Call, scale: Shape | None, zero_point: Shape | None) -> None:
    if scale is None or zero_point is None or scale == zero_point:
        return
    if prod(scale) == prod(zero_point) == 1:
        call.admit(True, Zone.ONE_FOR_SCALAR)
    elif not call.admit(zero_point == () and len(scale) == 1, Zone.SCALAR_ZERO_POINT):
        call.require(False, Rule.QUANT_PAIR_SHAPE, Rule.QUANT_PARAM_LENGTH)


def check_length(call: Call, parameter: Shape | None, slices: int | None = None) -> None:
    """A parameter is a scalar or, if `slices` is given, a vector of that length."""
    if parameter and parameter != (slices,) and not call.admit(prod(parameter) == 1, Zone.ONE_FOR_SCALAR):
        call.faults.append(Rule.QUANT_PARAM_LENGTH)


def check_slices(call: Call) -> Spread | None:
    """Check the granularity of QuantizeLinear or DequantizeLinear. The result broadcasts a parameter over x."""
    x, scale = call.shape("x"), call.shape("scale")
    axis, block = call.attrs.get("axis", 1), call.attrs.get("block_size", 0)
    zero_point = call.shape("zero_point")
    # Official tests give these types a scalar scale and a zero point of shape [1].
    if (scale, zero_point) != ((), (1,)) or call.dtype("zero_point") not in SUB_BYTE_INTEGERS + SMALL_FLOATS:
        check_pair(call, scale, zero_point)
    if x is None or scale is None or call.doubt(block < 0, Zone.BLOCK_SIZE):
        return None
    call.admit(block > 0 and not scale, Zone.BLOCK_SIZE)
    in_range = -len(x) <= axis < len(x)
    if not scale or call.opset < 13 or (not block and not in_range and prod(scale) == 1):
        check_length(call, scale)
        return lambda parameter: parameter.reshape(())
    if not call.require(in_range, Rule.AXIS_RANGE):
        return None
    axis %= len(x)
    if not block:
        check_length(call, scale, x[axis])
        return lambda parameter: parameter.reshape((-1,) + (1,) * (len(x) - axis - 1))
    blocks = (*x[:axis], -(-x[axis] // block), *x[axis + 1 :])
    if scale != blocks and not call.admit(scale == (1,), Zone.ONE_FOR_SCALAR):
        call.require(False, Rule.QUANT_PARAM_LENGTH, Rule.BLOCKSIZE_DIVIDES, Rule.AXIS_RANGE)
    return lambda parameter: parameter.take(np.arange(x[axis]) // block, axis=axis) if parameter.ndim else parameter


def real(inputs: Inputs, role: str) -> Array:
    """An input in float64; 0 if it is omitted. A scale or zero point of one element is a scalar."""
    values = inputs[role].values.astype(np.float64) if role in inputs else np.zeros(())
    return values.reshape(()) if values.size == 1 and role.endswith(("scale", "zero_point")) else values


def uncertain(inputs: Inputs, *, but: str = "") -> bool:
    """Whether an input other than `but` is the inexact result of an earlier node."""
    return any(numbers.error is not None for role, numbers in inputs.items() if role != but)


def quantise(low: Array, high: Array, zero_point: Array, dtype: str, *, saturate: bool = True) -> Numbers:
    """Round, shift and saturate quotients that lie between `low` and `high`. NaN leaves an element free."""
    first, last = (_encode(quotient, zero_point, dtype, saturate) for quotient in (low, high))
    same = (first == last) | (np.isnan(first) & np.isnan(last))
    error = np.where(same, 0.0, (last - first) / 2)
    free = np.isnan(low) | np.isnan(high) | ~np.isfinite(error)
    if dtype.endswith("fnuz"):
        free |= np.isinf(low)  # The opsets' tables disagree on whether infinity saturates in these types.
    error = np.where(free, 0.0, error)
    return Numbers(np.where(free, 0.0, first + error), error if error.any() else None).freed(free)


def _encode(quotient: Array, zero_point: Array, dtype: str, saturate: bool) -> Array:
    lowest, highest = limits(dtype)
    if not is_float(dtype):
        return np.asarray(np.minimum(np.maximum(np.rint(quotient) + zero_point, lowest), highest))
    shifted = np.asarray(quotient + zero_point)
    if saturate or dtype == "float4_e2m1fn":
        shifted = np.clip(shifted, lowest, highest)
    return shifted.astype(np.float32).astype(DTYPES[dtype]).astype(np.float64)


def range_rounding(call: Call, dtype: str | None) -> float:
    """In codes: the error of computing from the ends of an integer type's range, where a backend does that."""
    if not call.arithmetic.by_range or dtype is None or is_float(dtype):
        return 0.0
    least, most = limits(dtype)
    return TIE_BAND * (most - least)


def zero_point_size(zero_point: Array, dtype: str | None) -> Array:
    """Its magnitude in a float32 sum. Integer kernels often work in uint8, and add 128 to an int8 zero point first."""
    return np.asarray(np.maximum(np.abs(zero_point), zero_point + (128 if dtype == "int8" else 0)))
