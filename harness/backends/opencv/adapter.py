"""OpenCV's DNN module on the CPU, through its ONNX importer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from onnx import ModelProto

from convfuzz.harness.adapter import Circumstances, Launch, Outcome, Request, Symptom, Variant, check_keys
from convfuzz.harness.adapter.onnx_request import IN_MODELS, onnx_request
from convfuzz.harness.adapter.spread import Spread, Spreading, is_for_kernels
from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.oracles.model import Arithmetic, Case, Verdict

from . import limits, messages
from .reproducers import reproducers

_PLAIN = Variant("cpu", arithmetic=Arithmetic(loose_ties=True))
_DISPATCHED = frozenset({"sse4_1", "avx", "avx2", "avx_vnni", "avx512f", "avx512_vnni"})
"""The flags for which the published wheels have kernels."""


class OpenCv(Spreading):
    name = "opencv"
    about = "OpenCV's DNN module on the CPU"
    package = "opencv-python-headless"
    share = 0.2
    supports = limits.SUPPORTED
    prefers = IN_MODELS & limits.PREFERRED
    classify = staticmethod(messages.classify)
    gist = staticmethod(messages.gist)

    @cached_property
    def spread(self) -> Spread:
        return Spread(self.build.env, cpuid=True)

    def launch(self) -> Launch:
        check_keys(self.build.options, ())
        env = {"OPENCV_LOG_LEVEL": "SILENT", **self.build.env}
        module = f"{__package__}.worker.cpu"
        return self.spread.main(Launch(module, python=self.build.python, env=env, cap_address_space=True))

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        return self._spread_out if is_for_kernels(case, verdict) else [_PLAIN]

    @cached_property
    def _spread_out(self) -> list[Variant]:
        plain = replace(_PLAIN, circumstances=Circumstances(_PLAIN.name))
        repeating = [(plain, level) for level in self.spread.repeating(_DISPATCHED)]
        levels = self.spread.lower if self.spread.hides_cpuid else ()
        return self.spread.over({plain: levels}, cpuid=True, repeating=repeating)

    def request(self, case: Case, verdict: Verdict) -> Request:
        if reason := limits.of_data(case):
            raise Unsupported(reason)
        # The engine computes float16 in float32, and gives a result the type that the model declares.
        return onnx_request(case, verdict)

    def model_job(self, model: ModelProto) -> Mapping[str, Any]:
        return {}

    def limit(self, case: Case, verdict: Verdict, outcome: Outcome) -> str | None:
        return limits.of_refusal(case, outcome.message)

    def reproducers(self, case: Case, verdict: Verdict, symptom: Symptom) -> dict[str, str]:
        return reproducers(case, verdict, symptom)
