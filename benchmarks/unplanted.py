"""ONNX Runtime on one thread with its optimiser off, as an `onnx:` backend: `planted.py` without the faults."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

__version__ = onnxruntime.__version__

_OPTIONS = onnxruntime.SessionOptions()
_OPTIONS.intra_op_num_threads = _OPTIONS.inter_op_num_threads = 1
_OPTIONS.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
_OPTIONS.log_severity_level = 4


class Session:
    def __init__(self, model):
        self._inputs = [value.name for value in model.graph.input]
        self._session = onnxruntime.InferenceSession(
            model.SerializeToString(), _OPTIONS, providers=["CPUExecutionProvider"], enable_fallback=False
        )

    def run(self, inputs):
        return self._session.run(None, dict(zip(self._inputs, inputs, strict=True)))


def prepare(model):
    return Session(model)
