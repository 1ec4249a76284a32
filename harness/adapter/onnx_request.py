"""A case as the request that ONNX workers take."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto

from convfuzz.corpus.onnx.model import ELEMENT_TYPES, can_say, to_bundle, to_model
from convfuzz.harness.worker.onnx_job import BEYOND_NUMPY, FIRST, MODEL, SECOND
from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.harness.worker.wire import Typed, storage
from convfuzz.oracles.model import Array, Case, Rule, Tensor, Verdict, rerun_name
from convfuzz.strategies.support import Support

from .base import Request

IN_MODELS = Support(domains=["onnx", "com.microsoft"], rules=list(Rule))
"""The cases that a model can hold."""

_BEYOND_NUMPY_CODES = frozenset(ELEMENT_TYPES[name] for name in BEYOND_NUMPY)


def fits_numpy(case: Case) -> bool:
    """Whether NumPy itself has the type of every input and output."""
    if any(tensor.dtype in BEYOND_NUMPY for tensor in case.tensors.values()):
        return False
    return not any(node.attrs.get("output_dtype") in _BEYOND_NUMPY_CODES for node in case.nodes)


def onnx_request(case: Case, verdict: Verdict | None = None, /, **extra: Any) -> Request:
    """`verdict` is for runtimes that want the outputs declared. `extra` goes into the job."""
    if not can_say(case):
        raise Unsupported("ONNX has no such operator")
    feeds, outputs = case.feeds, [name for name in case.outputs if name]
    job = {"inputs": list(feeds), "outputs": outputs, **extra}
    arrays = {MODEL: _serialised(to_model(case, verdict)), **_typed(FIRST, feeds)}
    if case.rerun:
        job["rerun"] = [rerun_name(name) for name in outputs]
        arrays |= _typed(SECOND, case.rerun)
    return Request(job, arrays)


def onnx_bundle(cases: Sequence[Case], /, **extra: Any) -> Request:
    """The cases have one opset, and either all have a second run or none has."""
    feeds = {f"{index}/{name}": tensor for index, case in enumerate(cases) for name, tensor in case.feeds.items()}
    outputs = [(index, name) for index, case in enumerate(cases) for name in case.outputs if name]
    job = {"inputs": list(feeds), "outputs": [f"{index}/{name}" for index, name in outputs], **extra}
    arrays = {MODEL: _serialised(to_bundle(cases)), **_typed(FIRST, feeds)}
    if cases[0].rerun:
        job["rerun"] = [f"{index}/{rerun_name(name)}" for index, name in outputs]
        for index, case in enumerate(cases):
            arrays |= _typed(f"{SECOND}{index}/", case.rerun)
    return Request(job, arrays)


def model_request(model: ModelProto, feeds: Mapping[str, Array], extra: Mapping[str, Any]) -> Request:
    """A user's whole model, as it stands."""
    job = {"inputs": list(feeds), "outputs": [value.name for value in model.graph.output], **extra}
    tensors = {name: Tensor(data) for name, data in feeds.items()}
    return Request(job, {MODEL: _serialised(model), **_typed(FIRST, tensors)})


def ports_fit_numpy(model: ModelProto) -> bool:
    ports = *model.graph.input, *model.graph.output
    return _BEYOND_NUMPY_CODES.isdisjoint(value.type.tensor_type.elem_type for value in ports)


def _serialised(model: ModelProto) -> Typed:
    return Typed("uint8", np.frombuffer(model.SerializeToString(), np.uint8))


def _typed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Typed]:
    return {
        prefix + name: Typed(tensor.dtype, tensor.data.view(storage(tensor.dtype))) for name, tensor in tensors.items()
    }
