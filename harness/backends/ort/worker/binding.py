"""Runs an ONNX Runtime session on buffers of our own, which may be fenced, or of types that NumPy lacks."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from convfuzz.harness.worker.guard import fenced, fully_written, poisoned, require_unchanged
from convfuzz.harness.worker.onnx_job import BEYOND_NUMPY, bits_of, dtype_named, packed, unpacked
from convfuzz.harness.worker.ort_errors import meaning
from convfuzz.harness.worker.runtime import MAX_OUTPUT_BYTES, Rejected, Reply, Unsupported
from convfuzz.harness.worker.wire import Typed, storage

Array = np.ndarray[Any, Any]


def run_bound(session: Any, feeds: Mapping[str, Typed], names: Sequence[str], at_end: bool | None = None) -> Reply:
    """Run once. With `at_end`, inputs lie against a fence, and a second run writes into fenced and poisoned outputs."""
    before = {name: packed(typed) for name, typed in feeds.items()}
    inputs = {name: data.copy() if at_end is None else fenced(data, at_end) for name, data in before.items()}
    binding = session.io_binding()
    for name, data in inputs.items():
        _bind(binding.bind_input, name, feeds[name], data)
    for name in names:
        binding.bind_output(name, "cpu")
    _run(session, binding)

    outputs, shapes = {}, {}
    for name, value in zip(names, binding.get_outputs()):
        dtype, shape = _dtype(value), tuple(value.shape())
        if min(shape, default=0) < 0 or prod(filter(None, shape)) * storage(dtype).itemsize > MAX_OUTPUT_BYTES:
            shapes[name] = dtype, shape
        else:
            outputs[name] = _read(value, dtype, shape)
    if at_end is not None and not shapes:
        outputs = _run_into_fences(session, binding, outputs, at_end)
    for name, data in inputs.items():
        require_unchanged(name, before[name], data)
    return Reply(outputs, shapes)


def _run_into_fences(session: Any, binding: Any, free: dict[str, Typed], at_end: bool) -> dict[str, Typed]:
    def run(poison: int) -> dict[str, Array]:
        buffers = {}
        for name, like in free.items():
            stored = packed(like)
            buffers[name] = fenced(poisoned(stored.shape, stored.dtype, poison), at_end)
            _bind(binding.bind_output, name, like, buffers[name])
        _run(session, binding)
        return buffers

    try:
        written = fully_written(run)
    except Rejected as refusal:
        # A caller's buffer is checked against the inferred shape, which need not be the one that the kernel gives.
        if "for output" not in str(refusal):
            raise
        return free
    return {name: unpacked(written[name].tobytes(), like.dtype, like.data.shape) for name, like in free.items()}


def _run(session: Any, binding: Any) -> None:
    try:
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
    except MemoryError:
        raise
    except Exception as error:
        raise meaning(f"{type(error).__name__}: {error}", "run") from None


def _bind(bind: Any, name: str, like: Typed, buffer: Array) -> None:
    element = BEYOND_NUMPY[like.dtype][0] if like.dtype in BEYOND_NUMPY else buffer.dtype
    try:
        bind(name, "cpu", 0, element, list(like.data.shape), buffer.ctypes.data)
    except Exception:
        if like.dtype not in BEYOND_NUMPY:
            raise
        raise Unsupported(f"this release's Python binding cannot pass {like.dtype}") from None


def _dtype(value: Any) -> str:
    return dtype_named(value.data_type().removeprefix("tensor(").removesuffix(")"))


def _read(value: Any, dtype: str, shape: tuple[int, ...]) -> Typed:
    size = -(-prod(shape) * bits_of(dtype) // 8)
    raw = ctypes.string_at(value.data_ptr(), size) if size else b""
    return unpacked(raw, dtype, shape)
