"""Asks whether a changed case still fails in the same way, within a bounded effort."""

from collections.abc import Callable
from enum import Enum, auto
from math import prod
from typing import NamedTuple

from convfuzz.harness.adapter import Adapter, Variant
from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.judging import FATAL, ROUNDING, Failure, JudgedCase, Trial, assess
from convfuzz.harness.execution.siblings import in_like_circumstances
from convfuzz.oracles import Case, Invalid, Unspecified, Valid, judge
from convfuzz.oracles.model import Verdict

from .identify.error_patterns import fails_alike

# Shares of the usual deadline. A probe that is cut off wrongly does no harm: the last case is confirmed with patience.
_HASTE = 0.25
_HASTE_WHEN_WARM = 0.03
_STEPS = {"crash": 4, "hang": 16}
_GROWN_ELEMENTS = 1 << 20
_REMEMBERED_ELEMENTS = 1 << 24
"""A probe holds its inputs and results. Hundreds of those of a true-size layer would take gigabytes."""


class Answer(Enum):
    FAILS = auto()
    PASSES = auto()
    SILENT = auto()
    """It says nothing about this failure: it is unsupported or inconclusive, or fails in another way."""


class Probe(NamedTuple):
    """`failure` is the one of the same kind and signature, if the answer is `FAILS`."""

    judged: JudgedCase
    answer: Answer
    trial: Trial
    failure: Failure | None = None


class Spent(Exception):
    """The effort allowed is used up."""


class Prober:
    """Counts effort in steps, so that it does not depend on the machine: a run is one, a death or a hang more.

    A delayed death needs the case run several `times` in one worker, and a flaky failure several `attempts`. With a
    `peer`, the failure is the same only if the peer has it too exactly when it is `shared`. A case that `hangs` says
    would hang is not run. A failure `varies` if its wrong values differ from run to run.
    """

    def __init__(
        self,
        backend: Backend,
        judged: JudgedCase,
        failure: Failure,
        *,
        peer: Backend | None = None,
        shared: bool = False,
        hangs: Callable[[JudgedCase], bool] = lambda judged: False,
        stopped: Callable[[], bool] = lambda: False,
    ) -> None:
        self.backend, self.judged, self.failure = backend, judged, failure
        self._peer, self._shared, self._hangs, self._stopped = peer, shared, hangs, stopped
        self.times = self.attempts = 1
        self.varies = False
        self._passing: JudgedCase | None = None
        self._probes: dict[tuple[bytes, int], Probe] = {}
        self._remembered = 0
        self._room = max(_GROWN_ELEMENTS, *map(prod, judged.verdict.shapes.values()), 0)
        self.steps = 0.0
        self._limit = float("inf")

    def allow(self, steps: float) -> None:
        self._limit = self.steps + steps

    def ask(self, case: Case) -> Probe | None:
        """None if the case is not comparable with the present one, and so was not run."""
        return self.run(case) if self._comparable(judge(case, values=False)) else None

    def run(self, case: Case) -> Probe:
        key = case.digest, self.attempts
        if key in self._probes:
            return self._probes[key]
        if self.steps >= self._limit or self._stopped():
            raise Spent
        judged = JudgedCase(case)
        probe = Probe(judged, Answer.SILENT, Trial(judged)) if self._hangs(judged) else self._probe(judged)
        self._probes[key] = probe
        self._remembered += _elements(probe)
        while self._remembered > _REMEMBERED_ELEMENTS:
            self._remembered -= _elements(self._probes.pop(next(iter(self._probes))))
        return probe

    def passes_with(self, variant: str) -> bool:
        """Whether the present case passes under another variant, in the failure's own circumstances if it can."""
        variant = in_like_circumstances(self.backend.adapter, self.judged, variant, self.failure.variant)
        for _ in range(self.attempts):
            trial = self.backend.probe(self.judged, variant=variant, patience=_HASTE, times=self.times)
            if not trial.passes_with(variant, self.failure):
                return False
        return True

    def _comparable(self, verdict: Verdict) -> bool:
        """A case keeps its verdict, except that it may lose faults or become valid; an invalid one only if it dies."""
        present = self.judged.verdict
        if isinstance(verdict, Invalid):
            return isinstance(present, Invalid) and set(verdict.rules) <= set(present.rules)
        if max(map(prod, verdict.shapes.values()), default=0) > self._room:
            return False
        if isinstance(verdict, Valid):
            return not isinstance(present, Invalid) or self.failure.kind in FATAL
        if self.failure.reading and verdict.readings:
            return True  # It is judged as strictly there, and the first of several reasons may not be what matters.
        return isinstance(present, Unspecified) and verdict.reason == present.reason

    def _probe(self, judged: JudgedCase) -> Probe:
        wanted = self.failure.kind, self.failure.signature
        for _ in range(self.attempts):
            trial = self._trial(self.backend, judged)
            failure = next((each for each in trial.failures if (each.kind, each.signature) == wanted), None)
            if failure or not (trial.is_judged or trial.is_too_loose):
                break
        if failure is None:
            only_rounds = {each.signature for each in trial.failures} == {ROUNDING}
            passes = (trial.is_clear or only_rounds) and not trial.may_hide(self.failure, self.failure.variant.name)
            return Probe(judged, Answer.PASSES if passes else Answer.SILENT, trial)
        if self._peer and fails_alike(failure, self._trial(self._peer, judged)) != self._shared:
            return Probe(judged, Answer.SILENT, trial)
        return Probe(judged, Answer.FAILS, trial, failure)

    def _trial(self, backend: Backend, judged: JudgedCase) -> Trial:
        """Probes of a hang mostly hang. Once a case is known that passes, it warms the worker for a short deadline."""
        variant = self.failure.variant.name
        warm = self._passing if self.failure.kind == "hang" else None
        if warm and not backend.is_warm(self.failure.variant):
            backend.probe(warm, variant=variant)
        # The first variant is the measure for an unspecified result, and tells a fenced input's death from any other.
        alone = isinstance(judged.verdict, Valid) and not self.failure.variant.guarded
        patience = _HASTE_WHEN_WARM if warm else _HASTE
        trial = backend.probe(judged, variant=variant, patience=patience, times=self.times, alone=alone)
        self.steps += max((_STEPS.get(outcome.status, 1) for _, outcome in trial.runs), default=0) / self.attempts
        _keep_to_engine(trial, backend.adapter, self.failure.variant)
        if trial.result == "pass" and (not self._passing or self._passing.rules or not judged.rules):
            self._passing = judged
        return trial


def _keep_to_engine(trial: Trial, adapter: Adapter, failing: Variant) -> None:
    """A change that the failing engine does not take is no cure, and another engine's failure is another defect."""
    engine = adapter.switch(failing)
    if engine and engine.is_engine and trial.result != "harness_error":
        trial.runs = [run for run in trial.runs if (own := adapter.switch(run[0])) and own.name == engine.name]
        assess(trial, adapter)


def _elements(probe: Probe) -> int:
    outputs = (output for _, outcome in probe.trial.runs for output in outcome.outputs.values())
    return probe.judged.elements + sum(output.values.size for output in outputs if output.values is not None)
