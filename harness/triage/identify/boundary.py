"""Keeps a failure that is being shrunk from turning into another one."""

from collections.abc import Iterable, Sequence

from convfuzz.corpus.conditions import Condition
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.triage.probing import Probe, Prober
from convfuzz.harness.triage.shrink.quantisers import has_unequal_pair, requantises

from .curing import with_other_values
from .diagnosis import ROOM, Diagnosis
from .error_patterns import Errors, is_amount, split_pattern, value_claim
from .fingerprint import Fingerprint, mechanisms_of
from .measures import SIZES, Measures
from .recognition import matches


class Boundary:
    """A smaller case must keep a plain pattern of values, and stay out of known defects that the first one is not.

    Nor may it begin to requantise, or split a pair, as it would if only one of two equal zero points were taken away.
    """

    def __init__(self, prober: Prober, known: Iterable[Fingerprint]) -> None:
        start, first = Measures(prober.judged), Errors(prober.failure)
        self._claim = value_claim([first])
        if prober.varies and is_amount(self._claim):
            self._claim = ""
        if self._claim:
            other = prober.ask(with_other_values(prober.judged.case))
            if other and other.failure and not Errors(other.failure).bear_out(self._claim):
                self._claim = ""
        self._others = [each for each in known if not (each.admits(start) and self._is_like(each, prober, first))]
        self._met: list[Fingerprint] = []
        self._requantises = _requantises(prober.judged)
        self._has_unequal_pair = has_unequal_pair(prober.judged.case)

    def allows(self, probe: Probe) -> bool:
        assert probe.failure is not None
        if _requantises(probe.judged) and not self._requantises:
            return False
        if has_unequal_pair(probe.judged.case) and not self._has_unequal_pair:
            return False
        errors, measures = Errors(probe.failure), Measures(probe.judged)
        met = [each for each in self._others if each.admits(measures) and matches(each, probe.failure, errors)]
        self._met += met
        return not met and (not self._claim or errors.bear_out(self._claim))

    def parent(self, diagnosis: Diagnosis, kind: str) -> Fingerprint | None:
        """The defect that shrinking was kept from, if the smallest case has its cures and no values of its own.

        Then the case only shows that the same cause reaches further than its finding says.
        """
        values = split_pattern(diagnosis.signature)[0] if kind == "wrong_value" else ""
        for known in reversed(self._met):
            if _telling(diagnosis.cures) == _telling(known.cures) and values in ("", split_pattern(known.signature)[0]):
                return known
        return None

    def _is_like(self, known: Fingerprint, prober: Prober, errors: Errors) -> bool:
        values, regions = split_pattern(known.signature)
        if known.kind != "wrong_value" or values or self._claim:
            return matches(known, prober.failure, errors)
        return all(map(errors.bear_out, regions))


def _requantises(judged: JudgedCase) -> bool:
    return any(map(requantises, judged.node_views))


def _telling(cures: Sequence[Condition]) -> set[str]:
    """The mechanisms and the large sizes. Further axes, like small sizes, may only give room."""
    large = {need.feature for need in cures if (need.least or 0) > ROOM and need.feature.endswith(SIZES)}
    return (set(mechanisms_of(cures)) - {"axes"}) | large
