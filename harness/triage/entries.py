"""The corpus entries of one running backend, and which of them hold for this build."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from convfuzz.corpus.features import absurd_features
from convfuzz.corpus.known import Defect
from convfuzz.harness.adapter import Variant
from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.judging import Failure, JudgedCase, Trial
from convfuzz.harness.worker import traits
from convfuzz.reports.record import Finding
from convfuzz.strategies.catalog import chain_of

from .confirming import FAILURES_TO_DIAGNOSE, confirm
from .findings import fingerprint_of, new_finding, severity
from .identify.diagnosis import diagnose, signature_of, undiagnosed
from .identify.error_patterns import includes
from .identify.fingerprint import Fingerprint, at_any_size, overflow_outcome
from .identify.survey import overreading_kernels, survey
from .probing import Prober

_log = logging.getLogger(__name__)

_ATTEMPTS = 3
_FLAKY_ATTEMPTS = 30


@dataclass
class Standing:
    """An entry that holds. It has no `failure` if its case does not show the defect on this machine, or just now."""

    finding: Finding
    fingerprint: Fingerprint
    trial: Trial
    failure: Failure | None


class Entry:
    def __init__(self, defect: Defect, backend: Backend, aliases: dict[str, str]) -> None:
        self.defect, self._backend, self._aliases = defect, backend, aliases
        self._standing: list[Standing | None] = []

    @cached_property
    def judged(self) -> JudgedCase:
        return JudgedCase(self.defect.case)

    @property
    def is_from_another_processor(self) -> bool:
        return self.defect.processor not in ("", self._backend.details.get("processor"))

    def is_out_of_reach(self, trial: Trial) -> bool:
        """Whether what showed it, such as an instruction set or guard pages on the heap, is lacking here."""
        ran = {variant.name for variant, _ in trial.runs}
        return self.is_from_another_processor or (bool(self.defect.variant) and self.defect.variant not in ran)

    def _may_show(self, variant: Variant) -> bool:
        if not self.defect.variant:
            return _has_its_threads(self.defect, variant)
        return traits.read(variant.name).for_runtime == traits.read(self.defect.variant).for_runtime

    @cached_property
    def stated(self) -> Fingerprint:
        """As far as the file says. It is for ruling the entry out without running anything."""
        return self._fingerprint(self.stated_finding())

    def standing(self, trial: Trial | None = None) -> Standing | None:
        """None if its case no longer fails as it did. `trial` is that case's, if it has just run."""
        if not self._standing:
            self._standing.append(self._examine(trial))
        return self._standing[0]

    def _examine(self, trial: Trial | None) -> Standing | None:
        defect, backend = self.defect, self._backend
        for _ in range(_FLAKY_ATTEMPTS if defect.flaky else _ATTEMPTS):
            if trial and (self._failure(trial) or not (trial.is_judged or trial.is_too_loose)):
                break
            trial = backend.probe(self.judged, only=self._may_show)
        assert trial is not None
        finding, failure = self.stated_finding(), self._failure(trial)
        if failure is None:
            if defect.flaky or (self.is_out_of_reach(trial) and defect.cures is not None):
                return Standing(finding, self.stated, trial, None)
            _log.info("%s: the case of %s does not fail, so that entry excuses nothing", backend.spec, defect.id)
            return None
        prober = Prober(backend, self.judged, failure)
        if defect.cures is None:
            finding = self._diagnosed(finding, prober)
        elif not (finding.absurd or defect.flaky):
            signature = signature_of(prober)
            if not self._is_same(signature):
                _log.info("%s: %s now has the signature %r", backend.spec, defect.id, signature)
                return None
            if defect.kind != "wrong_value":
                finding.signature = signature
        finding.kind = failure.kind
        fingerprint = self._fingerprint(finding, confined=failure.variant.is_confined)
        overreads = overreading_kernels(backend, self.judged, failure)
        return Standing(finding, replace(fingerprint, overreads=overreads), trial, failure)

    def _failure(self, trial: Trial) -> Failure | None:
        if absurd_features(self.judged.features):
            alike = (
                each for each in trial.failures if overflow_outcome(each.kind) == overflow_outcome(self.defect.kind)
            )
            return trial.failure(self.defect.kind) or next(alike, None)
        return trial.failure(self.defect.kind)

    def _is_same(self, signature: str) -> bool:
        """An entry that spans releases may leave out a message, since those get reworded."""
        if self.defect.kind == "wrong_value":
            return includes(self.defect.signature, signature)
        return self.defect.signature in ("", signature)

    def _diagnosed(self, stated: Finding, prober: Prober) -> Finding:
        """An entry without cures gets them, and its signature, from its case."""
        defect = self.defect
        if defect.flaky:
            rate = confirm(self._backend, self.judged, defect.kind, prober.failure.variant.name, lambda: False)
            if rate.is_rare:
                return stated
            prober.attempts = rate.attempts_for(FAILURES_TO_DIAGNOSE)
        diagnosis = diagnose(prober)
        diagnosis.survey = survey(self._backend, self.judged, prober.failure, flaky=defect.flaky)
        found = new_finding(self._backend, self.judged, prober.failure, diagnosis, self._aliases, flaky=defect.flaky)
        found = replace(found, id=defect.id, status="known", note=defect.note, link=defect.link)
        if defect.cause:
            return replace(found, cause=defect.cause, summary=defect.summary or found.summary)
        return replace(found, neighbour=found.neighbour or stated.neighbour)

    def stated_finding(self) -> Finding:
        defect, judged = self.defect, self.judged
        absurd = undiagnosed(judged).absurd
        return Finding(
            defect.id,
            self._backend.spec,
            defect.kind,
            list(chain_of(defect.case)),
            defect.rule,
            status="known",
            flaky=defect.flaky,
            count=0,
            summary=defect.summary,
            conditions=list(absurd or defect.conditions),
            neighbour=defect.neighbour,
            absurd=bool(absurd),
            signature=defect.signature,
            note=defect.note,
            link=defect.link,
            cause=defect.cause or defect.id,
            key=next(iter(defect.aliases), defect.cause),
            severity=severity(judged, defect.kind, absurd=bool(absurd)),
            cures=None if defect.cures is None else list(defect.cures),
            limits=list(defect.limits),
            workaround=defect.workaround,
        )

    def _fingerprint(self, finding: Finding, *, confined: bool = False) -> Fingerprint:
        if self.is_from_another_processor:
            return at_any_size(fingerprint_of(finding, self.judged, shared=False))
        return fingerprint_of(finding, self.judged, shared=False, confined=confined)


def _has_its_threads(defect: Defect, variant: Variant) -> bool:
    """One, or as many as showed the defect."""
    if defect.cures is None or any("threads" in cure.among for cure in defect.cures):  # As earlier releases wrote it.
        return variant.threads in (1, traits.FEW_THREADS)
    return variant.threads in (1, traits.read(defect.variant).threads)


class Entries:
    """It lasts as long as the backend, so that each entry is examined once."""

    def __init__(self, backend: Backend, defects: Sequence[Defect]) -> None:
        version = backend.details.get("version", "")
        own = [each for each in defects if each.backend == backend.adapter.name]
        self._own = {each.id: each for each in own}
        self.aliases = {alias: each.cause for each in own if each.cause for alias in each.aliases}
        self.open = {each.id: Entry(each, backend, self.aliases) for each in own if each.affects(version)}

    def replays_under(self, entry: str, variant: Variant) -> bool:
        """An entry that stands takes the machine's own level and what showed it. `Entry.standing` tries further.

        One that is closed, or from another processor, takes every level. Another backend's takes the usual variants.
        """
        if (defect := self._own.get(entry)) is None:
            return variant.share >= 1
        if entry not in self.open or self.open[entry].is_from_another_processor or defect.cures is None:
            return _has_its_threads(defect, variant)
        return variant.name == defect.variant or not (variant.is_confined or variant.guards_heap)

    def admitted(self, test: Callable[[Fingerprint], bool]) -> Iterator[Standing]:
        for entry in self.open.values():
            if test(entry.stated) and (standing := entry.standing()) and test(standing.fingerprint):
                yield standing
