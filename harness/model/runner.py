"""Runs whole models on one backend, in a worker process of their own."""

from collections.abc import Mapping
from dataclasses import replace

from onnx import ModelProto

from convfuzz.corpus.onnx.model_values import fed_inputs
from convfuzz.harness.adapter import Adapter, Outcome, Variant
from convfuzz.harness.adapter.onnx_request import model_request
from convfuzz.harness.errors import HarnessFailure
from convfuzz.harness.execution.isolation import Run, Worker
from convfuzz.harness.worker.runtime import Unavailable
from convfuzz.oracles.model import Array

_SPARE_MEMORY = 4 << 30
_COPIES = 8
"""Of the model, between the wire and the runtime's packed weights."""
_DEADLINES = 120
"""A model gets so many of the backend's deadlines for a small case, and one more for each MiB."""


class Runner:
    def __init__(self, adapter: Adapter, model: ModelProto) -> None:
        """It may raise `Unavailable`."""
        size = model.ByteSize()
        self._adapter = adapter
        self._worker = Worker(replace(adapter.launch(), memory=_SPARE_MEMORY + _COPIES * size))
        try:
            adapter.started(self._worker.start())
        except BaseException:
            self.close()
            raise
        self._deadline = adapter.deadline * (_DEADLINES + (size >> 20))
        self.variants = adapter.model_variants()

    def run(self, model: ModelProto, feeds: Mapping[str, Array], variant: Variant) -> Outcome:
        job = self._adapter.model_job(model)
        assert job is not None
        request = model_request(model, {value.name: feeds[value.name] for value in fed_inputs(model.graph)}, job)
        try:
            (outcome,) = self._worker.run([Run(request, [variant.name], self._deadline)])
        except Unavailable as error:
            raise HarnessFailure(f"{self._adapter.name} did not start again: {error}") from None
        if not self._adapter.starts_a_device:
            self._worker.retire()  # What one model has damaged or leaked must not count against the next.
        if outcome.status == "rejected":
            return replace(outcome, message=self._adapter.gist(outcome.message))
        return outcome

    def close(self) -> None:
        self._worker.close()
