"""Runs .tflite models on LiteRT's interpreter."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

from convfuzz.harness.worker import traits
from convfuzz.harness.worker.kernel_log import KernelLog
from convfuzz.harness.worker.onnx_job import runs_of
from convfuzz.harness.worker.runtime import Exhausted, Rejected, Reply, Unavailable
from convfuzz.harness.worker.wire import Typed

try:
    from ai_edge_litert import interpreter as litert

    from .flatbuffer import build, channels_first
except ImportError as error:
    raise Unavailable(f"{error}: run `make setup-all`, or `pip install ai-edge-litert`") from None

_EXHAUSTED = re.compile(r"bad_alloc|[Ff]ailed to allocate|out of memory")
_SUBJECTS = re.compile(r"CONV|POOL|PAD|DEPTH|QUANTIZE|MEAN|REDUCE")
"""The operators whose kernels are named. The others only link."""


class _Interpreter:
    def __init__(self, resolvers: Mapping[str, str], log: KernelLog) -> None:
        self._resolvers = resolvers
        self._log = log

    def describe(self) -> dict[str, str]:
        return {"version": version("ai-edge-litert"), "library": litert.__file__}

    def run(self, job: Mapping[str, Any], arrays: Mapping[str, Typed], variant: str) -> Reply:
        return self._log.record(partial(self._execute, job, arrays, traits.read(variant)))

    def _execute(self, job: Mapping[str, Any], arrays: Mapping[str, Typed], variant: traits.Traits) -> Reply:
        model = job["model"]
        content = build(model, {name: arrays[name].data for name in job["constants"]})
        resolver = litert.OpResolverType[self._resolvers[variant.plain]]
        with _library_call("load"):
            interpreter = litert.Interpreter(
                model_content=content, num_threads=variant.threads, experimental_op_resolver_type=resolver
            )
        index = {name: position for position, name in enumerate(model["tensors"])}
        outputs = {}
        for feeds, labels in runs_of(job, arrays):
            with _library_call("allocate"):
                for name, array in feeds.items():
                    interpreter.resize_tensor_input(index[name], array.data.shape)
                interpreter.allocate_tensors()
            self._log.note(*_paths(interpreter, model, variant.plain))
            with _library_call("run"):
                for name, array in feeds.items():
                    interpreter.set_tensor(index[name], array.data)
                interpreter.invoke()
                results = [interpreter.get_tensor(index[name]) for name in model["outputs"]]
            for label, result in zip(labels, results):
                outputs[label] = Typed(result.dtype.name, channels_first(result, job["rank"]))
        return Reply(outputs)


def start(options: Mapping[str, Any]) -> _Interpreter:
    return _Interpreter(options["resolvers"], KernelLog(options["kernel_log"]))


def _paths(interpreter: Any, model: Mapping[str, Any], variant: str) -> list[str]:
    """XNNPACK takes some operators, and leaves the others to the built-in kernels."""
    names, operators = list(model["tensors"]), model["operators"]
    delegated: set[str] = set()
    for node in interpreter._get_ops_details()[len(operators) :] if variant == "xnnpack" else ():
        wanted = {names[index] for index in node["outputs"]}
        given = {names[index] for index in node["inputs"]}
        for operator in reversed(operators):
            if operator["output"] in wanted:
                delegated.add(operator["output"])
                wanted |= {*operator["inputs"]} - given
    others = "builtin" if variant == "xnnpack" else variant
    return [
        f"{'xnnpack' if each['output'] in delegated else others} {each['code']} {each['traits']}"
        for each in operators
        if _SUBJECTS.search(each["code"])
    ]


@contextmanager
def _library_call(phase: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        message = f"{type(error).__name__}: {str(error).strip()}"
        if _EXHAUSTED.search(message):
            raise Exhausted(message, phase=phase, replace=True) from None
        raise Rejected(message, phase=phase) from None
