"""The request that ONNX workers take: a serialised model, and the inputs of one or two runs.

Its job lists the names of the model's `inputs` and `outputs`, and `rerun` those of the second run's outputs, if there
is one.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from .wire import Typed, storage

MODEL = "model"
FIRST = "1:"
SECOND = "2:"
"""Prefixes of the fed arrays' names. The second run has arrays only for the inputs that change."""

# The number in onnx.proto and the width in bits.
BEYOND_NUMPY = {
    "bfloat16": (16, 16),
    "float8_e4m3fn": (17, 8),
    "float8_e4m3fnuz": (18, 8),
    "float8_e5m2": (19, 8),
    "float8_e5m2fnuz": (20, 8),
    "uint4": (21, 4),
    "int4": (22, 4),
    "float4_e2m1fn": (23, 4),
    "float8_e8m0fnu": (24, 8),
    "uint2": (25, 2),
    "int2": (26, 2),
}
_OUR_NAMES = {
    "float": "float32",
    "double": "float64",
    "float4e2m1": "float4_e2m1fn",
    "float8e8m0": "float8_e8m0fnu",
    **{name.replace("_", ""): name for name in BEYOND_NUMPY},
}


def dtype_named(name: str) -> str:
    """Our name for the element type that onnx.proto calls `name`, in either letter case."""
    return _OUR_NAMES.get(name.lower(), name.lower())


def model_of(arrays: Mapping[str, Typed]) -> bytes:
    return arrays[MODEL].data.tobytes()


def runs_of(job: Mapping[str, Any], arrays: Mapping[str, Typed]) -> Iterator[tuple[dict[str, Typed], Sequence[str]]]:
    """For each run, its inputs in the graph's order and the names under which its outputs go back."""
    feeds = {name: arrays[FIRST + name] for name in job["inputs"]}
    yield feeds, job["outputs"]
    if job.get("rerun"):
        yield {name: arrays.get(SECOND + name, first) for name, first in feeds.items()}, job["rerun"]


def bits_of(dtype: str) -> int:
    return BEYOND_NUMPY[dtype][1] if dtype in BEYOND_NUMPY else storage(dtype).itemsize * 8


def packed(typed: Typed) -> np.ndarray[Any, Any]:
    """As ONNX stores it: the first of several narrow elements lies in a byte's lowest bits."""
    bits = bits_of(typed.dtype)
    if bits >= 8:
        return typed.data
    digits = np.unpackbits(typed.data.reshape(-1, 1), axis=1, count=bits, bitorder="little")
    return np.packbits(digits.reshape(-1), bitorder="little")


def unpacked(raw: bytes, dtype: str, shape: tuple[int, ...]) -> Typed:
    data, bits = np.frombuffer(raw, storage(dtype)), bits_of(dtype)
    if bits < 8:
        digits = np.unpackbits(data, count=prod(shape) * bits, bitorder="little")
        data = np.packbits(digits.reshape(-1, bits), axis=1, bitorder="little")
    return Typed(dtype, data.reshape(shape))
