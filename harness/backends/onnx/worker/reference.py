"""`onnx.reference`, behind the standard backend API."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops import load_op

from convfuzz.harness.worker.kernel_log import KernelLog

from .backend import StandardBackend


class _Prepared:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._evaluator = ReferenceEvaluator(model)
        stored = {tensor.name for tensor in model.graph.initializer}
        self._names = [value.name for value in model.graph.input if value.name not in stored]

    def run(self, inputs: Sequence[Any]) -> Any:
        return self._evaluator.run(None, dict(zip(self._names, inputs)))


def preload(options: Mapping[str, Any]) -> None:
    warnings.simplefilter("ignore")
    load_op("", "Conv")  # The first call registers every operator.


def start(options: Mapping[str, Any]) -> StandardBackend:
    details = {"version": onnx.__version__, "library": onnx.__path__[0]}
    return StandardBackend(_Prepared, details, KernelLog(options["kernel_log"]))
