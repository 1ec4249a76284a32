"""Takes one failure to a conclusion: a known finding, a new one, or nothing."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from math import sqrt

from convfuzz.corpus.conditions import Condition
from convfuzz.corpus.features import absurd_features
from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.judging import Failure, JudgedCase, Trial
from convfuzz.harness.execution.packing import unpack_case

from .confirming import FAILURES_TO_DIAGNOSE, FAILURES_TO_SHRINK, Rate, confirm
from .entries import Entries, Standing
from .findings import Found, completed, fingerprint_of, new_finding
from .identify import wording
from .identify.diagnosis import Diagnosis, diagnose, mended_neighbour, undiagnosed
from .identify.error_patterns import Errors, value_claim
from .identify.fingerprint import Fingerprint
from .identify.measures import Measures
from .identify.pending import PendingFailure
from .identify.recognition import matches, recognise
from .probing import Probe, Prober, Spent
from .shrink.shrinker import shrink

Alike = Callable[[Probe], bool]

_SHRINK_STEPS = 1500
_DELAYED_TIMES = 8
_HARMLESS_LOOP = 8
_RETREAT = (1, 2, 4, 8)
_LEAST_ATTEMPTS_TO_DIAGNOSE = 2


@dataclass
class Triager:
    """`known` holds the run's findings so far, and grows. What is added to it goes into `found` too."""

    backend: Backend
    entries: Entries
    known: list[Fingerprint]
    peer: Backend | None = None
    stopped: Callable[[], bool] = lambda: False
    found: list[Found] = field(default_factory=list)
    steps: float = 0

    def recognise(
        self, judged: JudgedCase, failure: Failure, shared: bool, source: str
    ) -> Fingerprint | PendingFailure:
        """The known finding that a failure is, or else what is left for triage."""
        if failure.meaning:
            # If the case fails without the extension too, the extension is not to blame.
            plain = self.backend.probe(failure.meaning, variant=failure.variant.name).failure(failure.kind)
            if plain:
                judged, failure = failure.meaning, plain
        prober = self._prober(judged, failure, shared)
        with contextlib.suppress(Spent):
            if known := self._recognise(prober, shared):
                return known
        return PendingFailure.of(self.backend.spec, prober.judged, prober.failure, shared, source)

    def conclude(self, pending: PendingFailure) -> Fingerprint | None:
        """None if it was no failure after all. Raises `Spent` if the run stops first."""
        judged = JudgedCase(unpack_case(pending.case))
        failure: Failure | None = pending.remembered(self.backend.adapter, judged)
        if pending.kind == "wrong_value":
            failure = self.backend.probe(judged, variant=pending.variant).failure(pending.kind)
        if failure:
            prober = self._prober(judged, failure, pending.shared)
            if known := self._recognise(prober, pending.shared):
                return known
            judged = prober.judged
        return self._investigate(pending, judged)

    def adopt(self, standing: Standing, shared: bool, prober: Prober | None = None) -> Fingerprint:
        """Make an entry a finding of this run. The prober's failure is its evidence if its own case gives none."""
        trial, failure = standing.trial, standing.failure
        if failure is None:
            assert prober is not None
            trial, failure = Trial(prober.judged, failures=[prober.failure]), prober.failure
        return self._add(
            completed(standing.finding, replace(standing.fingerprint, shared=shared), self.backend, trial, failure)
        )

    def _investigate(self, pending: PendingFailure, judged: JudgedCase) -> Fingerprint | None:
        rate, times = self._confirm(pending, judged), 1
        if not rate.failure and pending.kind == "crash":
            times = _DELAYED_TIMES
            rate = self._confirm(pending, judged, times=times)
        if pending.kind == "memory" and rate.dies_unguarded:
            return self.conclude(replace(pending, kind="crash", signature=rate.dies_unguarded.signature))
        if rate.is_rare or not rate.failure:
            return self._rare(pending, rate)
        prober = self._prober(judged, rate.failure, pending.shared)
        prober.times, prober.attempts = times, rate.attempts_for(FAILURES_TO_SHRINK)
        trail = [judged]
        try:
            known, alike = self._shrink(prober, pending.shared, trail)
            return known or self._report(pending, prober, trail, alike)
        finally:
            self.steps += prober.steps

    def _shrink(self, prober: Prober, shared: bool, trail: list[JudgedCase]) -> tuple[Fingerprint | None, Alike]:
        """Stop early at a case that is recognised. Plainer terms come first, since a later node blurs a pattern."""
        prober.allow(_SHRINK_STEPS * sqrt(self.backend.adapter.share))
        with contextlib.suppress(Spent):
            for only_restating in True, False:
                checked, alike = prober.judged, self._alike(prober, shared)
                for is_pass_over in shrink(prober, alike, only_restating=only_restating):
                    if not is_pass_over:
                        trail.append(prober.judged)
                    elif prober.judged is not checked:
                        checked = prober.judged
                        if known := self._recognise(self._prober(checked, prober.failure, shared), shared):
                            return known, alike
        prober.allow(float("inf"))
        return None, alike

    def _report(
        self, pending: PendingFailure, prober: Prober, trail: list[JudgedCase], alike: Alike
    ) -> Fingerprint | None:
        # Probes are hasty, so the smallest case may not bear a patient look. Then go back, in growing strides.
        pending = replace(pending, variant=prober.failure.variant.name)
        for judged in dict.fromkeys([*(trail[-back] for back in _RETREAT if back <= len(trail)), trail[0]]):
            rate = self._confirm(pending, judged, times=prober.times, final=True)
            if rate.failure and not rate.is_rare:
                break
        else:
            return self._rare(pending, rate)
        prober.judged, prober.failure = judged, rate.failure
        prober.attempts = rate.attempts_for(FAILURES_TO_DIAGNOSE)
        if rate.attempts > 1:
            prober.attempts = max(prober.attempts, _LEAST_ATTEMPTS_TO_DIAGNOSE)
        diagnosis = diagnose(prober, alike)
        if len(rate.results) > 1:
            diagnosis.signature = ""
        if known := self._recognise(prober, pending.shared, diagnosis.signature):
            return known
        return self._new(rate, diagnosis, pending.shared, prober)

    def _rare(self, pending: PendingFailure, rate: Rate) -> Fingerprint | None:
        if pending.kind == "hang":
            return None
        judged = rate.trial.judged
        rate.failure = rate.failure or pending.remembered(self.backend.adapter, judged)
        prober = self._prober(judged, rate.failure, pending.shared)
        known = self._recognise(prober, pending.shared, flaky_only=True)
        return known or self._new(rate, undiagnosed(judged, pending.signature), pending.shared)

    def _new(self, rate: Rate, diagnosis: Diagnosis, shared: bool, prober: Prober | None = None) -> Fingerprint:
        judged, failure = rate.trial.judged, rate.failure
        assert failure is not None
        finding = new_finding(self.backend, judged, failure, diagnosis, self.entries.aliases, flaky=rate.is_flaky)
        finding.repeats, finding.attempts = rate.repeats, rate.attempts
        finding.shrunk, finding.varies = prober is not None, len(rate.results) > 1
        if prober is None and failure.kind == "crash":
            finding.note = "The worker had run other cases too, and one of those may be the cause."
        if prober and judged.rules and (mended := mended_neighbour(prober)):
            finding.neighbour = wording.difference(mended[0], judged.case, mended[1])
        fingerprint = fingerprint_of(finding, judged, shared=shared)
        return self._add(completed(finding, fingerprint, self.backend, rate.trial, failure))

    def _add(self, found: Found) -> Fingerprint:
        if found.fingerprint not in self.known:
            self.known.append(found.fingerprint)
            self.found.append(found)
        return found.fingerprint

    def _confirm(self, pending: PendingFailure, judged: JudgedCase, *, times: int = 1, final: bool = False) -> Rate:
        rate = confirm(self.backend, judged, pending.kind, pending.variant, self.stopped, times=times, final=final)
        if self.stopped():
            raise Spent
        return rate

    def _prober(self, judged: JudgedCase, failure: Failure, shared: bool) -> Prober:
        """Probes keep out of known hangs. And a hang may be a loop over an absurd argument: that may be taken away, but
        to lower it would leave a case that is merely slow.
        """
        hangs = [each for each in self.known if (each.backend, each.kind) == (self.backend.spec, "hang")]
        lowered = []
        if failure.kind == "hang":
            hangs = []
            for name in absurd_features(judged.features):
                lowered.append(Condition(name, least=_HARMLESS_LOOP + 1, most=int(judged.features[name]) - 1))

        def would_hang(other: JudgedCase) -> bool:
            measures = Measures(other)
            return any(each.admits(measures) for each in hangs) or any(each.holds(other.features) for each in lowered)

        return Prober(
            self.backend, judged, failure, peer=self.peer, shared=shared, hangs=would_hang, stopped=self.stopped
        )

    def _recognise(
        self, prober: Prober, shared: bool, signature: str | None = None, *, flaky_only: bool = False
    ) -> Fingerprint | None:
        standings: dict[Fingerprint, Standing] = {}

        def candidates(test: Callable[[Fingerprint], bool]) -> Iterator[Fingerprint]:
            for known, standing in self._candidates(test, shared):
                if standing:
                    standings[known] = standing
                if known.flaky or not flaky_only:
                    yield known

        known = recognise(prober, candidates, signature)
        return self.adopt(standings[known], shared, prober) if known in standings else known

    def _candidates(
        self, test: Callable[[Fingerprint], bool], shared: bool
    ) -> Iterator[tuple[Fingerprint, Standing | None]]:
        """The run's findings, then the entries. Being in the corpus does not excuse what the baseline gets right."""
        own = [each for each in self.known if (each.backend, each.shared) == (self.backend.spec, shared)]
        yield from ((each, None) for each in own if test(each))
        if shared or not self.peer:
            seen = {each.finding for each in own}
            for standing in self.entries.admitted(lambda each: each.finding not in seen and test(each)):
                yield standing.fingerprint, standing

    def _alike(self, prober: Prober, shared: bool) -> Alike:
        """Shrinking keeps a plain pattern of values, and does not slide into a known defect that the case is not."""
        start, first = Measures(prober.judged), Errors(prober.failure)
        claim = value_claim([first])

        def is_akin(known: Fingerprint) -> bool:
            return (
                known.kind == prober.failure.kind
                and not known.absurd
                and known.covers(start.judged.case.ops, start.judged.rules)
            )

        akin = [known for known, _ in self._candidates(is_akin, shared)]
        others = [each for each in akin if not (each.admits(start) and matches(each, prober.failure, first))]

        def alike(probe: Probe) -> bool:
            assert probe.failure is not None
            errors, measures = Errors(probe.failure), Measures(probe.judged)
            if claim and not errors.bear_out(claim):
                return False
            return not any(each.admits(measures) and matches(each, probe.failure, errors) for each in others)

        return alike
