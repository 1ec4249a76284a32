"""Runs ONNX models on OpenVINO's CPU plugin."""

import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from convfuzz.harness.worker import traits
from convfuzz.harness.worker.kernel_log import KernelLog
from convfuzz.harness.worker.onnx_job import model_of, packed, runs_of, unpacked
from convfuzz.harness.worker.runtime import MAX_OUTPUT_BYTES, Exhausted, Rejected, Reply, Unavailable, Unsupported
from convfuzz.harness.worker.wire import Typed

# Importing openvino sends telemetry, unless that package fails to import.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

try:
    import openvino
except ImportError as error:
    raise Unavailable(f"{error}: run `make setup-all`, or `pip install openvino`") from None

_TYPE_NAMES = {
    "boolean": "bool",
    "bf16": "bfloat16",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "f8e8m0": "float8_e8m0fnu",
    "f4e2m1": "float4_e2m1fn",
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (4, 8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (2, 4, 8, 16, 32, 64)},
}
_EXHAUSTED = re.compile(r"bad_alloc|Failed to allocate|Cannot allocate memory")
_NO_OPERATOR = "No conversion rule found for operations"
_SUBJECTS = re.compile(r"onvolution|Pool|Pad|Depth|Col2Im|FakeQuantize")
"""The layers whose kernels are named. The others convert, reorder and link."""


class _Cpu:
    def __init__(self, properties: Mapping[str, Any], log: KernelLog) -> None:
        self._log = log
        self._core = openvino.Core()
        try:
            self._core.set_property("CPU", dict(properties))
        except RuntimeError as error:
            raise Unavailable(" ".join(str(error).split())) from None

    def describe(self) -> dict[str, str]:
        version, _, build = openvino.get_version().partition("-")
        commit = "".join(build.split("-")[1:2])
        device = self._core.get_property("CPU", "FULL_DEVICE_NAME")
        return {"version": version, "commit": commit, "library": openvino.__path__[0], "device": device}

    def run(self, job: Mapping[str, Any], arrays: Mapping[str, Typed], variant: str) -> Reply:
        return self._log.record(partial(self._execute, job, arrays, traits.read(variant).threads))

    def _execute(self, job: Mapping[str, Any], arrays: Mapping[str, Typed], threads: int) -> Reply:
        with _library_call("load"):
            model = self._core.read_model(model_of(arrays))
        with _library_call("compile"):
            compiled = self._core.compile_model(model, "CPU", {"INFERENCE_NUM_THREADS": threads} if threads > 1 else {})
            request = compiled.create_infer_request()
        operators = {op.get_friendly_name(): op.get_type_name() for op in model.get_ops()}
        self._log.note(*_paths(compiled, operators))
        outputs, shapes, paths = {}, {}, []
        for feeds, labels in runs_of(job, arrays):
            # An operator that does nothing is dropped, and its input then carries the output's name too.
            fed = [feeds[min(port.names & feeds.keys())] for port in compiled.inputs]
            tensors = [_to_tensor(array, port.element_type) for array, port in zip(fed, compiled.inputs)]
            with _library_call("run"):
                for index, tensor in enumerate(tensors):
                    request.set_input_tensor(index, tensor)
                # On one thread, infer() swallows a kernel's exception, and the next call crashes.
                request.start_async()
                request.wait()
                results = request.output_tensors
            paths += _paths(compiled, operators)  # A layer of dynamic shape picks its kernel anew for each run.
            for name, result in zip(labels, results):
                dtype = result.element_type.get_type_name()
                dtype = _TYPE_NAMES.get(dtype, dtype)
                if result.byte_size > MAX_OUTPUT_BYTES or max(result.shape, default=0) > MAX_OUTPUT_BYTES:
                    shapes[name] = dtype, list(result.shape)
                else:
                    raw = result.data.tobytes() if result.size else b""
                    outputs[name] = unpacked(raw, dtype, tuple(result.shape))
        return Reply(outputs, shapes, paths=list(dict.fromkeys(paths)))


def start(options: Mapping[str, Any]) -> _Cpu:
    return _Cpu(options["properties"], KernelLog(options["kernel_log"]))


def _paths(compiled: Any, operators: Mapping[str, str]) -> list[str]:
    """`operators` has the type of each operation of the model as it was read, by its name."""
    try:
        layers = [layer.get_rt_info() for layer in compiled.get_runtime_model().get_ordered_ops()]
    except RuntimeError:
        return []  # Describing a graph is not under test.
    paths = []
    for layer in layers:
        kind = layer["layerType"].astype(str)
        if kind == "Reference":  # The plugin has no layer for it, and calls the core's plain implementation.
            originals = [operators.get(name, "") for name in layer["originalLayersNames"].astype(str).split(",")]
            kind += " " + next(filter(_SUBJECTS.search, originals), "")
        if _SUBJECTS.search(kind):
            words = ["openvino", kind, layer["primitiveType"].astype(str)]
            paths.append(" ".join(words + _memory_format(layer["outputLayouts"].astype(str))))
    return paths


def _memory_format(tags: str) -> list[str]:
    """From oneDNN's tags, such as "acdb" and "aBcd8b"."""
    if tags.startswith("aB"):
        return ["blocked"]
    return ["channels_last"] if tags.startswith("ac") else []


@contextmanager
def _library_call(phase: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError, IndexError, OverflowError) as error:
        message = f"{type(error).__name__}: {str(error).strip()}"
        if _EXHAUSTED.search(message):
            raise Exhausted(message, phase=phase, replace=True) from None
        if _NO_OPERATOR in message:
            raise Unsupported("the ONNX front end lacks this operator", phase=phase) from None
        raise Rejected(message, phase=phase) from None


def _to_tensor(array: Typed, element_type: Any) -> Any:
    tensor = openvino.Tensor(element_type, list(array.data.shape))
    if array.data.size:
        tensor.data.reshape(-1).view(np.uint8)[:] = np.frombuffer(packed(array).tobytes(), np.uint8)
    return tensor
