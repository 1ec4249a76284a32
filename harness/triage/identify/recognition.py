"""Decides whether a failure is a known one: its signature must match, and the known one's cures must make it pass."""

import logging
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from itertools import combinations

from convfuzz.corpus.conditions import Condition
from convfuzz.corpus.features import absurd_features
from convfuzz.harness.execution.judging import FATAL, Failure
from convfuzz.harness.triage.probing import Answer, Probe, Prober

from .describe import one_line
from .diagnosis import ROOM, SWITCH, try_cure, try_ordinary_numbers
from .error_patterns import Errors, fits, includes
from .fingerprint import Fingerprint, at_any_size, kernel_family, overflow_outcome
from .measures import SIZES, Measures
from .survey import overreading_kernels

Candidates = Callable[[Callable[[Fingerprint], bool]], Iterable[Fingerprint]]
"""Gives the known defects that a test admits."""

_log = logging.getLogger(__name__)

_ROUNDS = 4
_THREADS = Condition(SWITCH, among=("threads",))
"""Corpora of format 1 may hold this cure."""
_TRIES_TO_PASS = 100


def recognise(prober: Prober, candidates: Candidates, signature: str | None = None) -> Fingerprint | None:
    """The known defect that the prober's failure is. `signature` is given for a case that was diagnosed.

    A case that still fails after a known defect's cure has another defect too. The prober then moves on to it, and
    stays there.
    """
    for _ in range(_ROUNDS):
        found = _recognise_once(prober, candidates, signature)
        if not isinstance(found, Probe):
            return found
        assert found.failure is not None
        if signature is not None:
            return None
        prober.judged, prober.failure = found.judged, found.failure
    return None


def recognise_overread(prober: Prober, candidates: Candidates) -> Fingerprint | None:
    """Whether a vector load meets a guard page turns on sizes that follow no rule, so cures cannot bound it."""
    if kernels := set(overreading_kernels(prober.backend, prober.judged, prober.failure)):
        crashes = candidates(lambda known: known.kind == "crash" and not known.absurd)
        for known in sorted(crashes, key=lambda each: each.finding):
            if known.overreads and kernels.issuperset(known.overreads):
                _log.info("%s is %s: it is a harmless read in the same kernels", _named(prober), known.finding)
                return known
    return None


def matches(known: Fingerprint, failure: Failure, errors: Errors) -> bool:
    if known.kind != failure.kind:
        return False
    if failure.kind == "wrong_value":
        return known.any_values or fits(errors, known.signature)
    return known.signature == failure.signature


def _recognise_once(prober: Prober, candidates: Candidates, signature: str | None) -> Fingerprint | Probe | None:
    """A probe is a case that fails even after a cure."""
    failure, measures = prober.failure, Measures(prober.judged)
    tamed = None
    if absurd_features(prober.judged.features):
        tamed = try_ordinary_numbers(prober)
        if tamed and tamed.answer is Answer.FAILS:
            return tamed
        needs_absurd_sizes = signature is not None or (tamed is not None and not tamed.trial.failures)
        if needs_absurd_sizes and (known := _overflow(prober, measures, candidates)):
            _log.info("%s is %s: it passes with ordinary sizes", _named(prober), known.finding)
            return known

    def is_possible(known: Fingerprint) -> bool:
        if known.absurd or known.kind != failure.kind or (known.confined and not failure.variant.is_confined):
            return False
        if failure.variant.worker and failure.variant.circumstances:
            known = at_any_size(known)
        if signature is not None:
            known = _without_room(known)
        # A defect that the case has just as much with ordinary sizes is not why it passes with them.
        is_spared = tamed and tamed.answer is Answer.PASSES and known.admits(Measures(tamed.judged))
        return known.admits(measures) and not is_spared

    errors, survivor, unlike = Errors(failure), None, []
    for known in sorted(candidates(is_possible), key=lambda each: (-len(each.ops), -len(each.cures), each.finding)):
        if known.flaky and failure.kind == "wrong_value" and not known.signature:
            is_alike = True  # Too few of its failures were seen to show a pattern.
        elif signature is not None and failure.kind == "wrong_value":
            is_alike = known.any_values or includes(known.signature, signature)
        else:
            is_alike = matches(known, failure, errors)
        if not is_alike:
            _log.info("%s is not %s, whose signature is %r", _named(prober), known.finding, known.signature)
            unlike.append(known)
            continue
        evidence = _weigh(prober, measures, known)
        if evidence is True:
            cures = ", ".join(cure.feature for cure in known.cures) or "nothing, as that needs nothing"
            _log.info("%s is %s: it has that signature, and passes without %s", _named(prober), known.finding, cures)
            return known
        _log.info("%s is not %s, whose cures do not make it pass", _named(prober), known.finding)
        survivor = survivor or evidence
    return survivor or (_overlap(prober, measures, unlike) if failure.kind == "wrong_value" else None)


def _overlap(prober: Prober, measures: Measures, defects: Sequence[Fingerprint]) -> Fingerprint | None:
    """Two defects in one result blur each other's pattern. Then the cure of each leaves exactly the other."""

    def leaves(cured: Fingerprint, other: Fingerprint) -> bool:
        for cure in cured.cures:
            probe = try_cure(prober, measures, cure)
            if probe and probe.failure and matches(other, probe.failure, Errors(probe.failure)):
                rest, after = copy(prober), Measures(probe.judged)
                rest.judged, rest.failure = probe.judged, probe.failure
                if other.admits(after) and _weigh(rest, after, other) is True:
                    return True
        return False

    for first, second in combinations(defects, 2):
        if leaves(first, second) and leaves(second, first):
            _log.info("%s is %s with %s: curing either leaves the other", _named(prober), first.finding, second.finding)
            return first
    return None


def _overflow(prober: Prober, measures: Measures, candidates: Candidates) -> Fingerprint | None:
    outcome, family = overflow_outcome(prober.failure.kind), kernel_family(prober.judged)

    def is_possible(known: Fingerprint) -> bool:
        if not known.absurd or (overflow_outcome(known.kind), known.family) != (outcome, family):
            return False
        # Each sort of hang needs a finding of its own, by which later ones can be foreseen.
        return outcome != "hang" or known.admits(measures)

    return next(iter(candidates(is_possible)), None)


def _weigh(prober: Prober, measures: Measures, known: Fingerprint) -> Probe | bool:
    """True if some cure works and none fails to. A cure may be impossible in this case, or uncover another defect."""
    worked = not known.cures
    for cure in known.cures:
        if cure == _THREADS:
            if not prober.failure.variant.is_confined:
                return False
            worked = True
        elif cure.feature == SWITCH:
            adapter, variant = prober.backend.adapter, prober.failure.variant
            switches = adapter.switch(variant), *adapter.rewrites(prober.judged.case, variant)
            if not any(each and each.name in cure.among and prober.passes_with(each.off) for each in switches):
                return False
            worked = True
        elif probe := try_cure(prober, measures, cure):
            if probe.answer is Answer.FAILS:
                return probe
            worked |= probe.answer is Answer.PASSES
    # How often a death comes depends on the heap, and so on the case.
    if known.flaky and not (known.cures and known.kind in FATAL):
        return worked and _sometimes_passes(prober)
    return worked


def _sometimes_passes(prober: Prober) -> bool:
    failure, backend = prober.failure, prober.backend
    tries = _TRIES_TO_PASS if backend.restarts_quickly and failure.kind != "hang" else 3
    trials = (backend.probe(prober.judged, variant=failure.variant.name) for _ in range(tries))
    return any(not trial.failure(failure.kind) for trial in trials)


def _without_room(known: Fingerprint) -> Fingerprint:
    """Two smallest cases of one defect may differ in length, and in which size is 1."""
    cures = [each for each in known.cures if not each.feature.endswith(" extent")]
    lengths = [each for each in known.cures if each not in cures and (each.least or 0) > ROOM]
    cures += [replace(each, least=(each.least or 0) // 2) for each in lengths]
    limits = [each for each in known.limits if not each.feature.endswith(SIZES)]
    return replace(known, cures=tuple(cures), limits=tuple(limits))


def _named(prober: Prober) -> str:
    return f"{prober.backend.spec}: the {prober.failure.kind} of {one_line(prober.judged.case)}"
