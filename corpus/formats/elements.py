"""A tensor's elements in JSON, bit for bit, and the limits on a tensor's size."""

import base64
import math
import re
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from convfuzz.oracles.model import DTYPES, NAMES, Array, Shape, is_float, limits

from .errors import Mismatch, quoted
from .schema import is_whole

MAX_RANK = 32
"""The most that NumPy 1 holds, which workers may run on."""
MAX_ELEMENTS = 1 << 24
MAX_EXTENT = (1 << 60) - 1
"""For the product of an empty tensor's other sizes. Beyond it NumPy cannot describe the tensor in float64."""
MAX_LISTED = 1 << 14
"""A longer tensor is written in base64: nobody reads it, and numbers take several times the space and time."""

_WORDS = {"nan": math.nan, "inf": math.inf, "+inf": math.inf, "-inf": -math.inf}
_BITS = re.compile(r"0x[0-9a-f]{1,16}")


def check_shape(shape: Sequence[int]) -> None:
    if len(shape) > MAX_RANK:
        raise Mismatch(f"the rank is {len(shape)}, and the limit is {MAX_RANK}")
    if any(size < 0 for size in shape):
        raise Mismatch(f"the shape {list(shape)} has a negative size")
    if math.prod(shape) > MAX_ELEMENTS:
        raise Mismatch(f"the shape {list(shape)} has more elements than the limit of {MAX_ELEMENTS:,}")
    if math.prod(filter(None, shape)) > MAX_EXTENT:
        raise Mismatch(f"the sizes of the empty shape {list(shape)} multiply to more than the limit of 2^60 - 1")


def to_values(data: Array) -> list[Any]:
    """In row-major order. A float that no JSON number or word gives back exactly is written as its bits."""
    flat, dtype = data.reshape(-1), NAMES[data.dtype]
    if not is_float(dtype):
        return list(flat.tolist())
    with np.errstate(all="ignore"):
        single = flat if flat.itemsize >= 4 or dtype == "float16" else flat.astype(np.float32)
        shortest = single.astype(str).astype(np.float64)
        exact = _bits(shortest.astype(flat.dtype)) == _bits(flat)
    values: list[Any] = shortest.tolist()
    for position in np.flatnonzero(~exact | ~np.isfinite(shortest)):
        bits = f"0x{int(_bits(flat)[position]):0{2 * flat.itemsize}x}"
        values[position] = str(values[position]) if exact[position] else bits
    return values


def from_values(values: Any, dtype: str, shape: Shape) -> Array:
    if type(values) is not list:
        raise Mismatch(f"expected a list, found {quoted(values)}")
    if len(values) != math.prod(shape):
        raise Mismatch(f"the shape {list(shape)} takes a flat list of {math.prod(shape)}, and there are {len(values)}")
    flat = _floats(values, dtype) if is_float(dtype) else _integers(values, dtype)
    return flat.reshape(shape)


def to_base64(data: Array) -> str:
    return base64.b64encode(_bits(data).astype(f"<u{data.itemsize}").tobytes()).decode()


def from_base64(text: str, dtype: str, shape: Shape) -> Array:
    try:
        raw = base64.b64decode(text, validate=True)
    except ValueError as error:
        raise Mismatch(f"is not base64: {error}") from None
    width = DTYPES[dtype].itemsize
    needed = math.prod(shape) * width
    if len(raw) != needed:
        raise Mismatch(f"the shape {list(shape)} of {dtype} takes {needed} bytes, and there are {len(raw)}")
    bits = np.frombuffer(raw, f"<u{width}").astype(f"u{width}", copy=False)
    if int(bits.max(initial=0)) >> bit_width(dtype):
        raise Mismatch(f"holds a byte that does not fit {dtype}")
    return bits.view(DTYPES[dtype]).reshape(shape)


def _bits(data: Array) -> Array:
    return data.view(f"u{data.itemsize}")


def bit_width(dtype: str) -> int:
    if dtype == "bool":
        return 1
    info = ml_dtypes.finfo if is_float(dtype) else ml_dtypes.iinfo
    return int(info(DTYPES[dtype]).bits)


def _integers(values: list[Any], dtype: str) -> Array:
    least, most = limits(dtype)
    for position, value in enumerate(values):
        whole = is_whole(value) or (type(value) is bool and dtype == "bool")
        if not whole or not least <= value <= most:
            raise Mismatch(f"{quoted(value)} does not fit {dtype}, which holds integers {least} to {most}", position)
    return np.array(values, np.int64 if least else np.uint64).astype(DTYPES[dtype])


def _floats(values: list[Any], dtype: str) -> Array:
    numbers, patterns = np.ones(len(values)), {}
    for position, value in enumerate(values):
        word = value.lower().replace("infinity", "inf") if type(value) is str else ""
        if type(value) in (int, float) and math.isfinite(value):
            numbers[position] = value
        elif word in _WORDS:
            numbers[position] = _WORDS[word]
        elif _BITS.fullmatch(word) and not int(word, 16) >> bit_width(dtype):
            patterns[position] = int(word, 16)
        else:
            forms = f'a finite number, "nan", "inf", "-inf" or the bits of a {dtype} as "0x..."'
            raise Mismatch(f"expected {forms}, found {quoted(value)}", position)
    with np.errstate(all="ignore"):
        data = numbers.astype(DTYPES[dtype])
        stored = data.astype(np.float64)
        # Some small types saturate instead of overflowing, so a finite result does not prove that the value fitted.
        near = np.isfinite(stored) & (np.abs(numbers) <= np.abs(stored) * 1.25 + 1)
    fits = np.where(np.isfinite(numbers), near, (stored == numbers) | (np.isnan(stored) & np.isnan(numbers)))
    if not fits.all():
        position = int(fits.argmin())
        raise Mismatch(f"{quoted(values[position])} does not fit {dtype}", position)
    for position, pattern in patterns.items():
        _bits(data)[position] = pattern
    return data
