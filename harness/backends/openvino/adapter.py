"""OpenVINO's CPU plugin, through its ONNX front end."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from onnx import ModelProto

from convfuzz.harness.adapter import Circumstances, Launch, Outcome, Request, Symptom, Variant, check_keys
from convfuzz.harness.adapter.onnx_request import IN_MODELS, onnx_request
from convfuzz.harness.adapter.processor import usable_cores
from convfuzz.harness.adapter.spread import Spread, Spreading, is_for_kernels
from convfuzz.harness.worker import traits
from convfuzz.harness.worker.runtime import Unavailable, Unsupported
from convfuzz.oracles.model import Arithmetic, Case, Tensor, Verdict
from convfuzz.oracles.node_view import node_views
from convfuzz.strategies.catalog import is_graph

from . import limits, messages
from .reproducers import reproducers

_THREADS = "INFERENCE_NUM_THREADS"
# Left alone, the plugin trades accuracy for speed: it computes in bfloat16 wherever the processor has it, and may
# quantise the data that meets compressed weights.
_PROPERTIES = {
    "EXECUTION_MODE_HINT": "ACCURACY",
    "INFERENCE_PRECISION_HINT": "f32",
    _THREADS: 1,
    "ENABLE_CPU_PINNING": False,
}
_PLAIN = Variant("cpu", arithmetic=Arithmetic(loose_ties=True, by_range=True))
# Its conversion to bfloat16 truncates every other number, which errs as much as two stores. A factor that is folded
# into the weights goes through it too.
_BFLOAT16 = replace(_PLAIN, arithmetic=replace(_PLAIN.arithmetic, stores=3))


class OpenVino(Spreading):
    name = "openvino"
    about = "OpenVINO's CPU plugin, in float32"
    package = "openvino"
    deadline = 3.0
    share = 0.02
    prefers = IN_MODELS & limits.PREFERRED
    classify = staticmethod(messages.classify)
    gist = staticmethod(messages.gist)

    @cached_property
    def spread(self) -> Spread:
        # The plugin starts no more threads than there are cores.
        is_fixed = _THREADS in self._own_properties()
        return Spread(self.build.env, variables=True, most_threads=1 if is_fixed else usable_cores())

    def launch(self) -> Launch:
        module, options = f"{__package__}.worker.cpu", {"properties": self._properties()}
        return self.spread.main(
            Launch(module, options, python=self.build.python, env=self.build.env, shares_import=True)
        )

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        plain = _BFLOAT16 if any(tensor.dtype == "bfloat16" for tensor in case.tensors.values()) else _PLAIN
        if not is_for_kernels(case, verdict):
            return [plain]
        # A level without VNNI has further limits.
        levels = [each for each in self.spread.lower if not limits.of_data(case, verdict, self.spread.variables(each))]
        plain = replace(plain, circumstances=Circumstances(plain.name))
        return self.spread.over({plain: levels})

    def request(self, case: Case, verdict: Verdict) -> Request:
        if reason := limits.of_data(case, verdict, {**os.environ, **self.build.env}):
            raise Unsupported(reason)
        return onnx_request(_as_sent(case))

    def model_job(self, model: ModelProto) -> Mapping[str, Any]:
        return {}

    def limit(self, case: Case, verdict: Verdict, outcome: Outcome) -> str | None:
        return limits.of_refusal(_as_sent(case), outcome.message)

    def reproducers(self, case: Case, verdict: Verdict, symptom: Symptom) -> dict[str, str]:
        properties, threads = self._properties(), traits.read(symptom.variant.name).threads
        return reproducers(_as_sent(case), verdict, symptom, properties | ({_THREADS: threads} if threads > 1 else {}))

    def _properties(self) -> dict[str, Any]:
        return {**_PROPERTIES, **self._own_properties()}

    def _own_properties(self) -> Mapping[str, Any]:
        check_keys(self.build.options, ("properties",))
        given = self.build.options.get("properties", {})
        if not isinstance(given, Mapping):
            raise Unavailable(f"option properties must be a table of names and values, not {given!r}")
        return given


def _as_sent(case: Case) -> Case:
    """The CPU plugin needs every rank, and every size of the inputs after the first, so the model declares them."""
    data = case.nodes[0].inputs[:1]
    if is_graph(case):
        views = node_views(case, {})
        weights = {view.origin(role) for view in views for role in ("w", "bias")}
        origins = (view.origin("x") for view in views)
        data = tuple(name for name in origins if name and name not in weights)[:1]

    def declared(name: str, tensor: Tensor) -> Tensor:
        return replace(tensor, declared="symbolic" if name in data and tensor.declared != "static" else "static")

    def fits(name: str, again: Tensor) -> bool:
        return again.rank == case.tensors[name].rank if name in data else again.shape == case.tensors[name].shape

    tensors = {name: declared(name, tensor) for name, tensor in case.tensors.items()}
    can_rerun = all(fits(name, again) for name, again in case.rerun.items())
    return replace(case, tensors=tensors, rerun=case.rerun if can_rerun else {})
