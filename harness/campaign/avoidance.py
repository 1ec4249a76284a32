"""Spares a unit most cases that would meet a known hang or crash. A hang costs a thousand others, a crash dozens."""

from collections.abc import Container, Mapping, Sequence

from convfuzz.corpus.severity import severity_of, severity_rank
from convfuzz.harness.execution.backend import takes_share
from convfuzz.harness.execution.judging import FATAL, JudgedCase, Trial
from convfuzz.harness.triage.identify.fingerprint import Fingerprint
from convfuzz.harness.triage.identify.measures import Measures
from convfuzz.oracles.model import Case

from .messages import Forecast, UnexplainedHang

_FAILURES_PER_CASE = {"hang": 1 / 32, "crash": 1 / 8, "memory": 1 / 8}
"""Of the cases that a known defect foresees, so many are run that this share of them is expected to meet it."""


class Avoidance:
    """`unexplained` hangs await triage. Until then nothing like them is run.

    Only `mutants` avoid crashes. The other cases are left to find a further defect among a known one's cases.
    """

    def __init__(
        self,
        spec: str,
        known: Sequence[Fingerprint],
        unexplained: Sequence[UnexplainedHang],
        forecasts: Mapping[str, Forecast],
        mutants: Container[Case],
    ) -> None:
        self._spec, self._forecasts, self._mutants = spec, forecasts, mutants
        fatal = [each for each in known if each.backend == spec and each.kind in FATAL]
        self._hangs = [each for each in fatal if each.kind == "hang"]
        self._crashes = [each for each in fatal if each.kind != "hang" and not (each.rule or each.absurd)]
        self._unexplained = [each for each in unexplained if each.backend == spec]
        self._foreseen: dict[JudgedCase, Fingerprint] = {}
        self.skipped: set[JudgedCase] = set()

    def skips(self, judged: JudgedCase) -> bool:
        if any(_is_like(judged, each) for each in self._unexplained):
            self.skipped.add(judged)
        elif defect := self._foresee(judged):
            self._foreseen[judged] = defect
            forecast = self._forecasts.get(_key(defect), Forecast())
            hit_rate = (forecast.failures + 0.25) / (forecast.runs + (1 if defect.kind == "hang" else 2))
            if not takes_share(judged.case, defect.kind, _FAILURES_PER_CASE[defect.kind] / hit_rate):
                self.skipped.add(judged)
        return judged in self.skipped

    def note_hang(self, judged: JudgedCase) -> None:
        if judged not in self._foreseen or self._foreseen[judged].kind != "hang":
            rule = "".join(judged.rules[:1])
            self._unexplained.append(UnexplainedHang(self._spec, judged.case.ops, rule, _severity(judged)))

    def outcomes(self, trials: Sequence[Trial]) -> dict[str, Forecast]:
        forecasts: dict[str, Forecast] = {}
        for trial in trials:
            if (defect := self._foreseen.get(trial.judged)) and (trial.is_judged or trial.is_too_loose):
                forecast = forecasts.setdefault(_key(defect), Forecast())
                forecast.runs += 1
                forecast.failures += trial.failure(defect.kind) is not None
        return forecasts

    def _foresee(self, judged: JudgedCase) -> Fingerprint | None:
        measures = Measures(judged)
        defects = self._hangs + self._crashes if judged.case in self._mutants else self._hangs
        return next((each for each in defects if each.admits(measures)), None)


def _key(defect: Fingerprint) -> str:
    return f"{defect.backend} {defect.finding}"


def _severity(judged: JudgedCase) -> str:
    return severity_of("hang", is_ordinary=judged.is_ordinary, absurd=judged.is_absurd)


def _is_like(judged: JudgedCase, hang: UnexplainedHang) -> bool:
    """It has those operators and that fault. A hang on an empty or absurd input puts off no ordinary case."""
    likeness = Fingerprint("", "", hang.backend, "", hang.ops, hang.rule or None)
    if not likeness.covers(judged.case.ops, judged.rules):
        return False
    return severity_rank(_severity(judged)) >= severity_rank(hang.severity)
