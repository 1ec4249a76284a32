"""Takes one failure to a conclusion: a known finding, a new one, or nothing."""

import contextlib
import logging
from collections import deque
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import chain
from math import sqrt

from convfuzz.corpus.conditions import Condition
from convfuzz.corpus.features import absurd_features
from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.judging import ROUNDING, Failure, JudgedCase, Trial
from convfuzz.harness.execution.packing import unpack_case
from convfuzz.oracles import Valid
from convfuzz.strategies.catalog import is_graph
from convfuzz.strategies.edits.channel_order import as_onnx_operators, with_the_other_operand_last
from convfuzz.strategies.edits.editing import pruned

from .confirming import FAILURES_TO_DIAGNOSE, FAILURES_TO_SHRINK, Rate, confirm
from .entries import Entries, Standing
from .findings import Found, completed, fingerprint_of, new_finding
from .identify import wording
from .identify.boundary import Boundary
from .identify.describe import one_line
from .identify.diagnosis import Diagnosis, diagnose, mended_neighbour, try_cure, undiagnosed
from .identify.error_patterns import BY_NO_CHANCE, Errors, errs_elsewhere, fails_alike, split_pattern, value_claim
from .identify.fingerprint import Fingerprint
from .identify.measures import Measures, main_view
from .identify.pending import PendingFailure
from .identify.recognition import recognise, recognise_overread
from .identify.survey import Survey, genuine, overreading_kernels, overrun_of, plainest, survey
from .probing import Prober, Spent
from .shrink.cutting import cut_down
from .shrink.shrinker import shrink

_log = logging.getLogger(__name__)

_SHRINK_STEPS = 1500
_DELAYED_TIMES = 8
_HARMLESS_LOOP = 8
_RETREAT = (1, 2, 4, 8)
_RETREAT_FROM_A_HANG = (1, 4)
"""A case that turns out to be only slow costs seconds."""
_LEAST_ATTEMPTS_TO_DIAGNOSE = 2
_BY_DAMAGE = ("memory", "wrong_value")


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
    _is_on_a_part: bool = False

    def recognise(
        self, judged: JudgedCase, failure: Failure, shared: bool, source: str
    ) -> Fingerprint | PendingFailure:
        """The known finding that a failure is, or else what is left for triage."""
        if failure.meaning:
            # If the case fails without the extension too, the extension is not to blame.
            plain = self.backend.probe(failure.meaning, variant=failure.variant.name).failure(failure.kind)
            if plain:
                judged, failure = failure.meaning, plain
        if (in_onnx := as_onnx_operators(judged.case)) is not judged.case:
            # Nor is what torch adds to an operator, and known defects go by ONNX's name for it.
            judged, failure = self._if_it_fails_too(JudgedCase(in_onnx), judged, failure)
        prober = self._prober(judged, plainest(self.backend, judged, failure), shared)
        with contextlib.suppress(Spent):
            if is_graph(judged.case):
                # No two graphs are alike, but the few nodes that fail in them are.
                deque(shrink(prober, lambda probe: True, only_restating=True), maxlen=0)
            if known := self._known(prober, shared):
                return known
        return PendingFailure.of(self.backend.spec, prober.judged, prober.failure, shared, source)

    def conclude(self, pending: PendingFailure) -> Fingerprint | None:
        """None if it was no failure after all. Raises `Spent` if the run stops first."""
        judged = JudgedCase(unpack_case(pending.case))
        if upstream := self._upstream(pending, judged):
            return self.conclude(upstream)
        if pending.kind in ("crash", "hang") and (overrun := self._overrun(pending, judged)):
            pending = overrun
        failure: Failure | None = pending.remembered(self.backend.adapter, judged)
        if pending.kind == "wrong_value":
            failure = self.backend.probe(judged, variant=pending.variant).failure(pending.kind)
        if failure:
            prober = self._prober(judged, failure, pending.shared)
            if known := self._known(prober, pending.shared):
                return known
            judged = prober.judged
        return self._investigate(pending, judged)

    def adopt(self, standing: Standing, shared: bool, prober: Prober | None = None) -> Fingerprint:
        """Make an entry a finding of this run. The prober's failure is its evidence if its own case gives none."""
        trial, failure = standing.trial, standing.failure
        if failure is None:
            assert prober is not None
            trial, failure = Trial(prober.judged, failures=[prober.failure]), prober.failure
        fingerprint = replace(standing.fingerprint, shared=shared)
        if fingerprint in self.known:
            return fingerprint
        found = survey(self.backend, trial.judged, failure, flaky=standing.finding.flaky, known=True)
        return self._add(completed(standing.finding, fingerprint, self.backend, trial, found))

    def _if_it_fails_too(self, other: JudgedCase, judged: JudgedCase, failure: Failure) -> tuple[JudgedCase, Failure]:
        if other.rules == judged.rules:
            found = self.backend.probe(other, variant=failure.variant.name).failure(failure.kind)
            if found and found.signature == failure.signature and not errs_elsewhere(failure, found):
                return other, found
        return judged, failure

    def _upstream(self, pending: PendingFailure, judged: JudgedCase) -> PendingFailure | None:
        """A node that is handed a wrong shape or type fails too, through no fault of its own."""
        case = judged.case
        if len(case.nodes) == 1 or not isinstance(judged.verdict, Valid):
            return None
        before = JudgedCase(pruned(replace(case, nodes=case.nodes[:-1], upstream=None)))
        trial = self.backend.probe(before, variant=pending.variant)
        if failure := trial.failure("wrong_shape") or trial.failure("wrong_dtype"):
            return PendingFailure.of(pending.backend, before, failure, pending.shared, pending.source)
        return None

    def _overrun(self, pending: PendingFailure, judged: JudgedCase) -> PendingFailure | None:
        """What an overrun leads to is chance: a death, a hang or a wrong value. Guard pages make it certain."""
        failure = overrun_of(self.backend, judged, pending.remembered(self.backend.adapter, judged).variant)
        if failure is None:
            return None
        _log.info("%s: the %s of %s goes with an overrun", pending.backend, pending.kind, one_line(judged.case))
        return PendingFailure.of(pending.backend, judged, failure, pending.shared, pending.source)

    def _known(self, prober: Prober, shared: bool) -> Fingerprint | None:
        """A known overrun also explains a death beside fenced inputs, and a wrong value that takes several threads."""
        judged, failure = prober.judged, prober.failure
        if known := self._recognise(prober, shared):
            return known
        is_fenced_death = failure.kind == "memory" and failure.outcome.status == "crash"
        if (is_fenced_death or _is_a_race(failure)) and (overrun := overrun_of(self.backend, judged, failure.variant)):
            return self._recognise(self._prober(judged, overrun, shared), shared)
        return None

    def _investigate(self, pending: PendingFailure, judged: JudgedCase) -> Fingerprint | None:
        rate, times = self._confirm(pending, judged), 1
        if not rate.failure and pending.kind == "crash":
            times = _DELAYED_TIMES
            rate = self._confirm(pending, judged, times=times)
        if self._is_an_artefact(pending, judged, rate):
            _log.info(
                "%s: only %s has the %s of %s", pending.backend, pending.variant, pending.kind, one_line(judged.case)
            )
            return None
        if pending.kind == "memory" and rate.dies_unguarded:
            return self.conclude(replace(pending, kind="crash", signature=rate.dies_unguarded.signature))
        if _is_by_chance(pending.kind, rate) and (overrun := self._overrun(pending, judged)):
            return self.conclude(overrun)
        if rate.is_rare or not rate.failure:
            return self._rare(pending, rate)
        prober = self._prober(judged, rate.failure, pending.shared)
        prober.times, prober.attempts, prober.varies = times, rate.attempts_for(FAILURES_TO_SHRINK), rate.varies
        try:
            return self._shrink(pending, prober)
        finally:
            self.steps += prober.steps

    def _is_an_artefact(self, pending: PendingFailure, judged: JudgedCase, rate: Rate) -> bool:
        """Whether it is a stand-in's failure alone."""
        return not genuine(self.backend, judged, rate.failure or pending.remembered(self.backend.adapter, judged))

    def _shrink(self, pending: PendingFailure, prober: Prober) -> Fingerprint | None:
        """Stop early at a case that is recognised."""
        trail, shared = [prober.judged], pending.shared
        trail += cut_down(prober)
        # Plainer terms come first, since a later node or odd values blur the pattern.
        trail += [prober.judged for _ in shrink(prober, lambda probe: True, only_restating=True)]
        _make_values_plain(prober)
        boundary, checked = self._boundary(prober, shared), trail[0]
        prober.allow(_SHRINK_STEPS * sqrt(self.backend.adapter.share))
        with contextlib.suppress(Spent):
            for is_pass_over in chain([True], shrink(prober, boundary.allows)):
                trail.append(prober.judged)
                if is_pass_over and prober.judged is not checked:
                    checked = prober.judged
                    if known := self._recognise(self._prober(checked, prober.failure, shared), shared):
                        return known
        prober.allow(float("inf"))
        return self._report(pending, prober, list(dict.fromkeys(trail)), boundary)

    def _report(
        self, pending: PendingFailure, prober: Prober, trail: list[JudgedCase], boundary: Boundary
    ) -> Fingerprint | None:
        # Probes are hasty, so the smallest case may not bear a patient look. Then go back, in growing strides.
        pending = replace(pending, variant=plainest(self.backend, prober.judged, prober.failure).variant.name)
        retreat = _RETREAT_FROM_A_HANG if pending.kind == "hang" else _RETREAT
        for judged in dict.fromkeys([*(trail[-back] for back in retreat if back <= len(trail)), trail[0]]):
            rate = self._confirm(pending, judged, times=prober.times, final=True)
            if rate.failure and not rate.is_rare and genuine(self.backend, judged, rate.failure):
                break
        else:
            return self._rare(pending, rate)
        if _is_by_chance(pending.kind, rate) and (overrun := self._overrun(pending, judged)):
            return self.conclude(overrun)
        prober.judged, prober.failure, prober.varies = judged, rate.failure, rate.varies
        prober.attempts = rate.attempts_for(FAILURES_TO_DIAGNOSE)
        if rate.attempts > 1:
            prober.attempts = max(prober.attempts, _LEAST_ATTEMPTS_TO_DIAGNOSE)
        diagnosis = diagnose(prober, boundary.allows)
        if rate.varies and diagnosis.signature != ROUNDING:
            diagnosis.signature = ""
        if known := self._recognise(prober, pending.shared, diagnosis.signature):
            return known
        if self._conclude_parts(pending, prober, diagnosis) and (known := self._recognise(prober, pending.shared)):
            return known
        return self._new(rate, diagnosis, pending.shared, prober, boundary.parent(diagnosis, pending.kind))

    def _conclude_parts(self, pending: PendingFailure, prober: Prober, diagnosis: Diagnosis) -> bool:
        """A wrong result that nothing cures, or that the other build gets wrong in another way, may be two defects at
        once. Triage what is left without each thing that shapes it. Returns whether that found any.
        """
        if pending.kind != "wrong_value" or self._is_on_a_part or (diagnosis.cures and not self._peer_fails(prober)):
            return False
        before, self._is_on_a_part = len(self.known), True
        try:
            for need in diagnosis.shaping:
                probe = try_cure(prober, Measures(prober.judged), need)
                if probe and (failure := probe.trial.failure(pending.kind)):
                    shared = self.peer is not None and fails_alike(failure, self.peer.probe(probe.judged))
                    self.conclude(PendingFailure.of(pending.backend, probe.judged, failure, shared, ""))
        finally:
            self._is_on_a_part = False
        return len(self.known) > before

    def _peer_fails(self, prober: Prober) -> bool:
        return self.peer is not None and self.peer.probe(prober.judged).failure(prober.failure.kind) is not None

    def _rare(self, pending: PendingFailure, rate: Rate) -> Fingerprint | None:
        if pending.kind == "hang":
            return None
        judged = rate.trial.judged
        rate.failure = rate.failure or pending.remembered(self.backend.adapter, judged)
        prober = self._prober(judged, rate.failure, pending.shared)
        known = self._recognise(prober, pending.shared, flaky_only=True)
        return known or self._new(rate, undiagnosed(judged, pending.signature), pending.shared)

    def _new(
        self,
        rate: Rate,
        diagnosis: Diagnosis,
        shared: bool,
        prober: Prober | None = None,
        parent: Fingerprint | None = None,
    ) -> Fingerprint:
        judged, failure = rate.trial.judged, rate.failure
        assert failure is not None
        found = diagnosis.survey = (
            survey(self.backend, judged, failure, flaky=rate.is_flaky) if prober else Survey(failure)
        )
        finding = new_finding(self.backend, judged, failure, diagnosis, self.entries.aliases, flaky=rate.is_flaky)
        if parent and parent.cause != finding.cause:
            _log.info("%s joins the cause %s, into which it would shrink", finding.id, parent.cause)
            finding.cause = finding.key = parent.cause
        finding.repeats, finding.attempts = rate.repeats, rate.attempts
        finding.shrunk, finding.varies = prober is not None, rate.varies
        if prober is None and failure.kind == "crash":
            finding.note = "The worker had run other cases too, and one of those may be the cause."
        if prober and judged.rules and (mended := mended_neighbour(prober)):
            finding.neighbour = wording.difference(mended[0], judged.case, mended[1])
        fingerprint = fingerprint_of(
            finding, judged, shared=shared, confined=bool(prober) and found.failure.variant.is_confined
        )
        fingerprint = replace(fingerprint, overreads=overreading_kernels(self.backend, judged, found.failure))
        return self._add(completed(finding, fingerprint, self.backend, rate.trial, found))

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

        known = recognise(prober, candidates, signature) or recognise_overread(prober, candidates)
        if known is None and (other := _by_the_other_operand(prober)):
            known = recognise(other, candidates, signature)
        if known is None and not shared and prober.failure.kind == "wrong_value" and self._peer_fails(prober):
            # A further defect of the other build blurs a shared one's pattern there, but leaves it plain here.
            alone = Prober(self.backend, prober.judged, prober.failure, stopped=self.stopped)
            known = self._recognise(alone, True, signature, flaky_only=flaky_only)
            return known if known and split_pattern(known.signature)[0] else None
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

    def _boundary(self, prober: Prober, shared: bool) -> Boundary:
        judged, kind = prober.judged, prober.failure.kind

        def is_akin(known: Fingerprint) -> bool:
            return known.kind == kind and not known.absurd and known.covers(judged.case.ops, judged.rules)

        return Boundary(prober, [known for known, _ in self._candidates(is_akin, shared)])


def _make_values_plain(prober: Prober) -> None:
    """Unless the failure needs its values, or would lose a pattern that no values give by chance."""
    claim = value_claim([Errors(prober.failure)])
    for case in Measures(prober.judged).changed("values", 0):
        probe = prober.ask(case)
        if probe and probe.failure and (claim not in BY_NO_CHANCE or Errors(probe.failure).bear_out(claim)):
            prober.judged, prober.failure = probe.judged, probe.failure


def _by_the_other_operand(prober: Prober) -> Prober | None:
    """Either operand's layout leads to a library's channels_last kernels, and a finding names only one of the two."""
    case = with_the_other_operand_last(main_view(prober.judged))
    if case is None or not ((probe := prober.ask(case)) and probe.failure):
        return None
    if errs_elsewhere(prober.failure, probe.failure):
        return None
    other = copy(prober)
    other.judged, other.failure = probe.judged, probe.failure
    return other


def _is_a_race(failure: Failure) -> bool:
    """Of a failure in its plainest circumstances."""
    return failure.kind in _BY_DAMAGE and failure.variant.threads > 1


def _is_by_chance(kind: str, rate: Rate) -> bool:
    """Whether a damaged heap may be behind it. A steady wrong value stands by itself, whatever else its case does."""
    if kind not in _BY_DAMAGE:
        return False
    if rate.failure is None or rate.is_flaky or _is_a_race(rate.failure):
        return True
    return rate.failure.outcome.signal == "SIGABRT"
