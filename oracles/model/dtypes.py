"""Element types, under their NumPy names."""

from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

FLOATS = ("float32", "float64", "float16", "bfloat16")
INTEGERS = ("int32", "int64", "int8", "uint8", "int16", "uint16", "uint32", "uint64")
SUB_BYTE_INTEGERS = ("int4", "uint4", "int2", "uint2")
SMALL_FLOATS = ("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu", "float4_e2m1fn")

DTYPES: dict[str, np.dtype[Any]] = {
    name: np.dtype(getattr(ml_dtypes, name, name))
    for name in (*FLOATS, *INTEGERS, "bool", *SUB_BYTE_INTEGERS, *SMALL_FLOATS)
}

# `dtype.name` is computed in Python on every access, and this is asked for on every tensor.
NAMES: dict[np.dtype[Any], str] = {dtype: name for name, dtype in DTYPES.items()}


def is_float(dtype: str) -> bool:
    return "float" in dtype


@cache
def limits(dtype: str) -> tuple[int, int]:
    """The least and greatest integers that a type holds."""
    if dtype == "bool":
        return 0, 1
    if is_float(dtype):
        floats = ml_dtypes.finfo(DTYPES[dtype])  # type: ignore[no-untyped-call]
        return int(float(floats.min)), int(float(floats.max))
    whole = ml_dtypes.iinfo(DTYPES[dtype])  # type: ignore[no-untyped-call]
    return int(whole.min), int(whole.max)
