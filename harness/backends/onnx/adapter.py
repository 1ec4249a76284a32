"""Anything that offers ONNX's standard backend API, and the onnx package's reference evaluator and shape inference."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from onnx import ModelProto

from convfuzz.harness.adapter import (
    Adapter,
    Build,
    Circumstances,
    Launch,
    Outcome,
    Request,
    Symptom,
    Variant,
    check_keys,
)
from convfuzz.harness.adapter.onnx_request import IN_MODELS, onnx_request
from convfuzz.harness.adapter.portable import project_of
from convfuzz.harness.adapter.spread import Spread, Spreading, is_for_kernels
from convfuzz.harness.adapter.user_options import arithmetic_in, deadline_in
from convfuzz.harness.backends.ort import limits as ort_limits
from convfuzz.harness.backends.ort import messages as ort_messages
from convfuzz.harness.worker.runtime import Unavailable, Unsupported
from convfuzz.oracles.model import Arithmetic, Case, Verdict
from convfuzz.strategies.support import Support

from . import limits, messages
from .reproducers import reproducers

_VARIANTS = Variant("plain"), Variant("guard-end", 0.03, guarded=True), Variant("guard-start", 0.015, guarded=True)


class OnnxBackend(Spreading):
    about = "any module or file that offers ONNX's backend API, prepare(model).run(inputs)"
    classify = staticmethod(messages.classify)
    gist = staticmethod(messages.gist)
    prefers = IN_MODELS

    def __init__(self, build: Build) -> None:
        super().__init__(build)
        self._module = str(build.options["module"])
        self._is_file = Path(self._module).is_absolute()
        self.name = f"onnx:{Path(self._module).stem if self._is_file else self._module}"
        if self._module == "onnxruntime.backend":
            self.extensions = ort_limits.EXTENSIONS
        self._variants: Sequence[Variant] = _VARIANTS

    @cached_property
    def spread(self) -> Spread:
        return Spread(self.build.env, most_threads=1)

    def launch(self) -> Launch:
        check_keys(self.build.options, ("module", "device", "deadline", "arithmetic"))
        try:
            self.deadline = deadline_in(self.build.options) or self.deadline
            arithmetic = arithmetic_in(self.build.options)
        except ValueError as error:
            raise Unavailable(f"option {error}") from None
        self._variants = [replace(each, arithmetic=arithmetic) for each in _VARIANTS]
        if self._is_file and not Path(self._module).is_file():
            raise Unavailable(f"there is no file {self._module}")
        module = f"{__package__}.worker.backend"
        return self.spread.main(Launch(module, self.build.options, python=self.build.python, env=self.build.env))

    def started(self, details: Mapping[str, str]) -> None:
        super().started(details)
        self._project = project_of(self._module, details, self.build.env)

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        return self._with_guarded_heap if is_for_kernels(case, verdict) else self._variants

    @cached_property
    def _with_guarded_heap(self) -> Sequence[Variant]:
        plain, *guarded = self._variants
        return [*self.spread.over({replace(plain, circumstances=Circumstances(plain.name)): ()}), *guarded]

    def request(self, case: Case, verdict: Verdict) -> Request:
        return onnx_request(case, verdict)

    def model_job(self, model: ModelProto) -> Mapping[str, Any]:
        return {}

    def limit(self, case: Case, verdict: Verdict, outcome: Outcome) -> str | None:
        return limits.of_backend(case, verdict, outcome.message)

    def reproducers(self, case: Case, verdict: Verdict, symptom: Symptom) -> dict[str, str]:
        entry = symptom.details.get("entry", "")
        if not all(step.removesuffix("()").isidentifier() for step in entry.split(".")):
            entry = "prepare"
        own = {"name": self.name, "project": self._project, "entry": entry}
        wanted = self.build.options.get("device")
        device = {"device": wanted or symptom.details.get("device"), "by_name": not wanted}
        return reproducers("backend", case, verdict, self._project.scrubbed(symptom), **own, **device)


class _OnnxTool(Adapter):
    package = "onnx"
    worker: str
    prefers = IN_MODELS & Support(domains="onnx")

    def launch(self) -> Launch:
        check_keys(self.build.options, ())
        return Launch(
            f"{__package__}.worker.{self.worker}", python=self.build.python, env=self.build.env, cap_address_space=True
        )

    def reproducers(self, case: Case, verdict: Verdict, symptom: Symptom) -> dict[str, str]:
        return reproducers(self.worker, case, verdict, symptom)


class OnnxReference(_OnnxTool):
    name = "onnx-reference"
    about = "onnx.reference, the evaluator in Python that comes with the specification"
    worker = "reference"
    deadline = 3.0
    share = 0.25
    prefers = _OnnxTool.prefers & limits.FOR_REFERENCE
    classify = staticmethod(messages.classify)
    gist = staticmethod(messages.gist)

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        return (Variant("plain", arithmetic=Arithmetic(narrow=True)),)

    def request(self, case: Case, verdict: Verdict) -> Request:
        _require_standard(case)
        if limits.too_slow_for_reference(case, verdict):
            raise Unsupported("too large for an evaluator that loops in Python")
        return onnx_request(case)

    def model_job(self, model: ModelProto) -> Mapping[str, Any]:
        return {}

    def limit(self, case: Case, verdict: Verdict, outcome: Outcome) -> str | None:
        return limits.of_reference(case, verdict, outcome.message)


class OnnxShapeInference(_OnnxTool):
    name = "onnx-shape-inference"
    about = "ONNX's node checker and strict shape inference: shapes and rejections only"
    worker = "inference"
    prefers = _OnnxTool.prefers & limits.FOR_INFERENCE
    classify = staticmethod(ort_messages.classify)
    gist = staticmethod(ort_messages.gist)

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        return (Variant("strict"),)

    def request(self, case: Case, verdict: Verdict) -> Request:
        _require_standard(case)
        return onnx_request(case, blind=limits.blind_spot(case, verdict))

    def limit(self, case: Case, verdict: Verdict, outcome: Outcome) -> str | None:
        return ort_limits.limit(case, verdict, outcome.message)


def _require_standard(case: Case) -> None:
    if any(node.domain for node in case.nodes):
        raise Unsupported("ONNX has no such operator")
