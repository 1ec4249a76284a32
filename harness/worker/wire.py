"""The frames that pass between the harness and a worker.

A frame is two little-endian 64-bit lengths, a JSON header of the first length, and a payload of the second. A header
lists its arrays as `[name, dtype, shape, offset]`; their elements lie in the payload in C order, little-endian, one
byte each for types narrower than that.
"""

from __future__ import annotations

import json
import struct
from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

import numpy as np

LENGTHS = struct.Struct("<QQ")
VALUE_SETS = "value sets: "
"""Begins the name of an array that stacks further values for the array with the rest of that name."""
_ALIGNMENT = 8
_NATIVE = ("bool", "float16", "float32", "float64", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)))
_STORAGE = {name: np.dtype(name) for name in _NATIVE} | {"bfloat16": np.dtype("uint16")}
_BYTE = np.dtype("uint8")
_encode = json.JSONEncoder(separators=(",", ":")).encode


class Typed(NamedTuple):
    """An array and its type's name. Types that NumPy lacks are held as unsigned integers of the same width."""

    dtype: str
    data: np.ndarray[Any, Any]


def storage(dtype: str) -> np.dtype[Any]:
    return _STORAGE.get(dtype, _BYTE)


class Payload:
    """Gathers the arrays of one frame."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []
        self._size = 0

    def add(self, arrays: Mapping[str, Typed]) -> list[Any]:
        listing = []
        for name, (dtype, data) in arrays.items():
            listing.append((name, dtype, data.shape, self._size))
            gap = -data.nbytes % _ALIGNMENT
            self._parts += data.tobytes(), bytes(gap)
            self._size += data.nbytes + gap
        return listing

    def frame(self, header: Mapping[str, Any]) -> bytes:
        text = _encode(header).encode()
        return b"".join((LENGTHS.pack(len(text), self._size), text, *self._parts))


def unpack(listing: list[Any], payload: bytes | bytearray) -> dict[str, Typed]:
    return {
        name: Typed(dtype, np.frombuffer(payload, storage(dtype), prod(shape), offset).reshape(shape))
        for name, dtype, shape, offset in listing
    }
