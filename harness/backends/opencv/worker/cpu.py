"""Runs ONNX models on OpenCV's DNN module."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from convfuzz.harness.worker import traits
from convfuzz.harness.worker.kernel_log import KernelLog
from convfuzz.harness.worker.onnx_job import MODEL, runs_of
from convfuzz.harness.worker.runtime import Exhausted, Rejected, Reply, Unavailable, Unsupported
from convfuzz.harness.worker.wire import Typed

try:
    import cv2
except ImportError as error:
    raise Unavailable(f"{error}: run `make setup-all`, or `pip install opencv-python-headless`") from None

_EXHAUSTED = re.compile(r"bad_alloc|Insufficient memory|Failed to allocate")
_NEGATIVE_SIZE = re.compile(r"Failed to allocate \d{20} bytes")
"""A size that has wrapped around is the layer's mistake, and no lack of memory."""
_NO_OPERATOR = re.compile(r"Unsupported operations|Can't create layer")
_LAYER = re.compile(r"// op #\d+\s+(\w+) \{(.*?)inputs:", re.DOTALL)
_SUBJECTS = re.compile(r"Conv|onvolution|Pool|Pad|Depth|Col2Im|uantize")
"""The layers whose kernels are named. The others convert, reorder and link."""


class _Cpu:
    def __init__(self, log: KernelLog) -> None:
        self._log = log
        self._errors: list[str] = []
        cv2.ocl.setUseOpenCL(False)
        cv2.redirectError(lambda status, function, text, file, line: self._errors.append(text))

    def describe(self) -> dict[str, str]:
        return {"version": cv2.__version__, "library": cv2.__file__, "dispatch": cv2.getCPUFeaturesLine()}

    def run(self, job: Mapping[str, Any], arrays: Mapping[str, Typed], variant: str) -> Reply:
        cv2.setNumThreads(traits.read(variant).threads)
        return self._log.record(partial(self._execute, job, arrays))

    def _execute(self, job: Mapping[str, Any], arrays: Mapping[str, Typed]) -> Reply:
        self._errors.clear()
        with _library_call("load"):
            net = cv2.dnn.readNetFromONNX(arrays[MODEL].data.copy())
        # The importer swallows its error. The first use of the net then says only that it cannot be loaded.
        swallowed = self._errors[:1] if net.empty() else []
        self._log.note(*_paths(net))
        outputs = {}
        for feeds, labels in runs_of(job, arrays):
            with _library_call("run", *swallowed):
                for name, array in feeds.items():
                    net.setInput(array.data.copy(), name)
                results = net.forward(job["outputs"])
            for name, result in zip(labels, results):
                if result is None:
                    raise Unsupported("the Python binding gives None for an empty matrix", phase="run")
                outputs[name] = Typed(result.dtype.name, result.copy())
        return Reply(outputs, paths=_paths(net))


def start(options: Mapping[str, Any]) -> _Cpu:
    return _Cpu(KernelLog(options["kernel_log"]))


def _paths(net: Any) -> list[str]:
    """From the graph as it stands: the first run fuses its layers."""
    try:
        layers = _LAYER.findall(net.dump())
    except cv2.error:
        return []  # Describing a graph is not under test.
    paths = []
    for kind, settings in layers:
        if _SUBJECTS.search(kind):
            paths.append(" ".join(["opencv", kind, *_filters(settings)]))
            paths += [
                f"opencv {kind} {fused}" for fused in re.findall(r"\b(fused_\w+|add_residual): (?!false)", settings)
            ]
    return list(dict.fromkeys(paths))


def _filters(settings: str) -> list[str]:
    """What a convolution chooses its kernel by."""
    group, sizes = re.search(r"group: (\d+)", settings), re.search(r"ksize: \[\d+, (\d+), ([\d, ]+)\]", settings)
    if not (group and sizes):
        return []
    kernel = sizes[2].split(", ")
    words = [f"{len(kernel)}d"]
    if group[1] != "1":
        words.append("depthwise" if sizes[1] == "1" else "grouped")
    elif {*kernel} in ({"1"}, {"3"}):
        words.append("pointwise" if kernel[0] == "1" else "3-tap")
    return words


@contextmanager
def _library_call(phase: str, cause: str = "") -> Iterator[None]:
    try:
        yield
    except (cv2.error, ValueError) as error:  # NumPy raises the second for a result of negative size.
        message = f"{'cv2.error' if isinstance(error, cv2.error) else 'ValueError'}: {str(error).strip()}"
        if _EXHAUSTED.search(message) and not _NEGATIVE_SIZE.search(message):
            raise Exhausted(message, phase=phase, replace=True) from None
        if _NO_OPERATOR.search(message):
            raise Unsupported("the ONNX importer lacks this operator", phase="load") from None
        if cause:
            raise Rejected(f"cv2.error: {cause}", phase="load") from None
        raise Rejected(message, phase=phase) from None
