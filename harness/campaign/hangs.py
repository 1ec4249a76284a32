"""Spares a unit most of the cases that would hang, since each costs as much as a thousand others."""

from collections.abc import Mapping, Sequence

from convfuzz.harness.execution.backend import takes_share
from convfuzz.harness.execution.judging import JudgedCase, Trial
from convfuzz.harness.triage.identify.fingerprint import Fingerprint
from convfuzz.harness.triage.identify.measures import Measures

from .messages import Forecast

_HANGS_PER_CASE = 1 / 32
"""Of the cases that a known hang foresees, so many are run that this share of them is expected to hang."""


class HangFilter:
    """`unexplained` hangs await triage. Until then nothing like them is run."""

    def __init__(
        self,
        spec: str,
        known: Sequence[Fingerprint],
        unexplained: Sequence[Fingerprint],
        forecasts: Mapping[str, Forecast],
    ) -> None:
        self._spec, self._forecasts = spec, forecasts
        self._known = [each for each in known if (each.backend, each.kind) == (spec, "hang")]
        self._unexplained = [each for each in unexplained if each.backend == spec]
        self._foreseen: dict[JudgedCase, str] = {}
        self.skipped: set[JudgedCase] = set()

    def skips(self, judged: JudgedCase) -> bool:
        measures = Measures(judged)
        if any(each.admits(measures) for each in self._unexplained):
            self.skipped.add(judged)
        elif hang := next((each for each in self._known if each.admits(measures)), None):
            self._foreseen[judged] = key = f"{hang.backend} {hang.finding}"
            forecast = self._forecasts.get(key, Forecast())
            hit_rate = (forecast.hangs + 0.25) / (forecast.runs + 1)
            if not takes_share(judged.case, "hang", _HANGS_PER_CASE / hit_rate):
                self.skipped.add(judged)
        return judged in self.skipped

    def note_hang(self, judged: JudgedCase) -> None:
        if judged not in self._foreseen:
            self._unexplained.append(likeness(self._spec, judged.case.ops, "".join(judged.rules[:1])))

    def outcomes(self, trials: Sequence[Trial]) -> dict[str, Forecast]:
        forecasts: dict[str, Forecast] = {}
        for trial in trials:
            if trial.judged in self._foreseen and (trial.is_judged or trial.is_too_loose):
                forecast = forecasts.setdefault(self._foreseen[trial.judged], Forecast())
                forecast.runs += 1
                forecast.hangs += trial.failure("hang") is not None
        return forecasts


def likeness(spec: str, ops: Sequence[str], rule: str) -> Fingerprint:
    """Of no kind and with no conditions: it admits every case with these operators and this fault."""
    return Fingerprint("", "", spec, "", tuple(ops), rule or None)
