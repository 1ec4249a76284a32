"""Asks whether a changed case still fails in the same way, within a bounded effort."""

from collections.abc import Callable
from enum import Enum, auto
from math import prod

from convfuzz.corpus.features import Features, features
from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.judging import FATAL, Failure, JudgedCase, Trial
from convfuzz.oracles import Case, Invalid, Unspecified, Valid, judge
from convfuzz.oracles.model.verdict import Verdict

# Shares of the usual deadline. A probe that is cut off wrongly does no harm: the last case is confirmed with patience.
_HASTE = 0.25
_HASTE_WHEN_WARM = 0.03
_STEPS = {"crash": 4, "hang": 16}
_GROWN_ELEMENTS = 1 << 20


class Answer(Enum):
    FAILS = auto()
    PASSES = auto()
    SILENT = auto()
    """It says nothing about this failure: unsupported, another verdict, or another failure."""


class Spent(Exception):
    """The effort allowed is used up."""


class Prober:
    """Counts effort in steps, so that it does not depend on the machine: a run is one, a death or a hang more.

    A delayed death needs the case run several `times` in one worker, and a flaky failure several `attempts`. With a
    `peer`, the failure is the same only if the peer has it too exactly when it is `shared`.
    """

    def __init__(
        self,
        backend: Backend,
        judged: JudgedCase,
        failure: Failure,
        *,
        times: int = 1,
        attempts: int = 1,
        peer: Backend | None = None,
        shared: bool = False,
        skip: Callable[[JudgedCase], bool] = lambda judged: False,
        stopped: Callable[[], bool] = lambda: False,
    ) -> None:
        self.backend, self.judged, self.failure = backend, judged, failure
        self._times, self._peer, self._shared, self._stopped = times, peer, shared, stopped
        self._attempts, self._skip = attempts, skip
        self._passing: JudgedCase | None = None
        self._answers: dict[bytes, tuple[JudgedCase, Answer]] = {}
        self._room = max(_GROWN_ELEMENTS, *map(prod, judged.verdict.shapes.values()), 0)
        self.unsupported: list[JudgedCase] = []
        """The cases that the backend could not run."""
        self.steps = 0
        self.limit = 0

    def allow(self, steps: int) -> None:
        self.limit = self.steps + steps

    def ask(self, case: Case, *, restated: bool = False) -> tuple[JudgedCase, Answer] | None:
        """None if the case is not comparable with the present one, and so was not run."""
        if not self._comparable(judge(case, values=False)):
            return None
        if case.digest not in self._answers:
            if self.steps >= self.limit or self._stopped():
                raise Spent
            judged = JudgedCase(case)
            self._answers[case.digest] = (
                judged,
                Answer.SILENT if self._skip(judged) and not restated else self._answer(judged),
            )
        return self._answers[case.digest]

    def features_of(self, case: Case) -> Features | None:
        """Without running it: the features of a case, if it is comparable."""
        verdict = judge(case, values=False)
        return features(case, verdict) if self._comparable(verdict) else None

    def _comparable(self, verdict: Verdict) -> bool:
        """A case keeps its verdict, except that it may lose faults or become valid; an invalid one only if it dies."""
        present = self.judged.verdict
        if isinstance(verdict, Invalid):
            return isinstance(present, Invalid) and set(verdict.rules) <= set(present.rules)
        if max(map(prod, verdict.shapes.values()), default=0) > self._room:
            return False
        if isinstance(verdict, Valid):
            return not isinstance(present, Invalid) or self.failure.kind in FATAL
        return isinstance(present, Unspecified) and verdict.reason == present.reason

    def _answer(self, judged: JudgedCase) -> Answer:
        for _ in range(self._attempts):
            if self._shows(trial := self._run(self.backend, judged)):
                break
        else:
            if trial.result == "unsupported":
                self.unsupported.append(judged)
            return Answer.PASSES if trial.result in ("pass", "unspecified") else Answer.SILENT
        if self._peer and (self._run(self._peer, judged).failure(self.failure.kind) is not None) != self._shared:
            return Answer.SILENT
        return Answer.FAILS

    def _run(self, backend: Backend, judged: JudgedCase) -> Trial:
        """Probes of a hang mostly hang. Once a case is known that passes, it warms the worker for a short deadline."""
        variant, warm = self.failure.variant.name, self._passing if self.failure.kind == "hang" else None
        if warm and not backend.is_warm:
            backend.probe(warm, variant=variant)
        trial = backend.probe(judged, variant=variant, patience=_HASTE_WHEN_WARM if warm else _HASTE, times=self._times)
        self.steps += max((_STEPS.get(outcome.status, 1) for _, outcome in trial.runs), default=0)
        if trial.result == "pass" and (not self._passing or self._passing.rules or not judged.rules):
            self._passing = judged
        return trial

    def _shows(self, trial: Trial) -> bool:
        wanted = self.failure.kind, self.failure.signature
        return any((failure.kind, failure.signature) == wanted for failure in trial.failures)
