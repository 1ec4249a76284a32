"""Plain values for tensors. A tensor that holds a pattern keeps it through changes of shape and type."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from convfuzz.oracles.model import DTYPES, Array, Shape, Tensor, is_float, limits

PATTERNS = ("zero", "counting", "negative", "mixed", "fractional", "high", "all nan", "all -inf", "nan", "inf")

_COUNTED = 16
# Products of uint8 and int8 beyond this saturate on x86 without VNNI, which the runtimes document.
_INT8_FACTOR = 64


def patterns_for(role: str, dtype: str) -> list[str]:
    """The patterns that make sense for an input, simplest first."""
    if role.endswith(("scale", "variance")):
        return ["counting", "fractional"]
    if role in ("samples", "indices"):
        return ["zero"] * (role == "samples")
    names = ["zero", "counting"] if role.endswith(("zero_point", "value")) else ["counting"]
    if is_float(dtype) or dtype.startswith("int"):
        names += "negative", "mixed"
    if is_float(dtype):
        return [*names, "fractional", "high", "all nan", "all -inf", "nan", "inf"]
    if dtype == "int8" and role in ("x", "w", "x_zero_point"):
        return names
    return [*names, "high"]


def filled(tensor: Tensor, pattern: str) -> Tensor:
    return replace(tensor, data=_values(pattern, tensor.data.size, tensor.dtype).reshape(tensor.shape))


def pattern_of(tensor: Tensor) -> str | None:
    held = tensor.data.ravel()
    if not held.size:
        return "counting"
    for name in PATTERNS:
        # The start rules out most patterns without building them in full.
        parts = held[: 2 * _COUNTED], held
        if all(_values(name, part.size, tensor.dtype).tobytes() == part.tobytes() for part in parts):
            return name
    return None


def resized(tensor: Tensor, shape: Shape, *, keep_end: bool = False) -> Tensor:
    """Values that follow no pattern are cut, or repeated, along each axis."""
    if shape == tensor.shape:
        return tensor
    data = tensor.data
    if pattern := pattern_of(tensor):
        return filled(replace(tensor, data=np.empty(shape, data.dtype)), pattern)
    if len(shape) != data.ndim:
        return replace(tensor, data=np.resize(data, shape))
    for axis, (size, wanted) in enumerate(zip(tensor.shape, shape, strict=True)):
        if size != wanted:
            start = size - wanted if keep_end else 0
            data = data.take(start + np.arange(wanted), axis, mode="wrap")
    return replace(tensor, data=data)


def retyped(tensor: Tensor, dtype: str) -> Tensor:
    if pattern := pattern_of(tensor):
        return filled(replace(tensor, data=np.empty(tensor.shape, DTYPES[dtype])), pattern)
    with np.errstate(all="ignore"):
        data = tensor.data.astype(np.float64)
        if dtype == "int8":
            data = data.clip(-_INT8_FACTOR, _INT8_FACTOR)
        return replace(tensor, data=_cast(data, dtype))


def _cast(values: Array, dtype: str) -> Array:
    if "int" in dtype:
        low, high = limits(dtype)
        values = np.nan_to_num(values).clip(max(low, -(2**62)), min(high, 2**62)).astype(np.int64)
    return values.astype(DTYPES[dtype])


@lru_cache(maxsize=256)
def _values(pattern: str, count: int, dtype: str) -> Array:
    index = np.arange(count, dtype=np.int64)
    # Beyond a few elements counting would overflow narrow types, and a short period would hide wrong strides.
    counting = index + 1 if count <= _COUNTED else (index * index * 40_503 + index * 2_654_435_761 >> 7) % 7 + 1
    if pattern == "high" and "int" in dtype:
        top = limits(dtype)[1]
        return (np.uint64(top) - ((counting - 1) % min(top, _COUNTED)).astype(np.uint64)).astype(DTYPES[dtype])
    values = counting.astype(np.float64)
    if pattern in ("nan", "inf"):
        values[:1] = float(pattern)
    elif pattern.startswith("all "):
        values[:] = float(pattern.removeprefix("all "))
    elif pattern == "mixed":
        values[::2] *= -1
    else:
        values *= {"zero": 0, "counting": 1, "negative": -1, "fractional": 0.37, "high": 2051}[pattern]
    with np.errstate(all="ignore"):
        return _cast(values, dtype)
