"""Takes one suspect to a conclusion: a known cause, a new finding, or nothing."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import sqrt

from ...corpus.conditions import Condition, all_hold
from ...corpus.known import Defect
from ...oracles.case import Case
from ...oracles.features import absurd_features
from ...reports.record import Finding
from ...strategies.catalog import chain_of
from ..backend import Backend
from ..backends.adapter import Variant
from ..judging import Failure, Subject, Trial
from ..outcome import Outcome
from ..packing import pack_case
from . import wording
from .causes import Cause, Suspect, cause_of, finding_id, is_essential
from .confirming import RATE_ATTEMPTS, Rate, confirm
from .evidence import with_evidence
from .explain import Explanation, absurd_conditions, explain, mended_neighbour
from .knobs import knobs_of
from .probing import Answer, Prober, Spent
from .shrink import shrink

_SHRINK_STEPS = 1500
_EXPLAIN_STEPS = 900
_REMOVAL_STEPS = 40
_REMOVAL_ROUNDS = 3
_DELAYED_TIMES = 8
_HARMLESS_LOOP = 8
_RETREAT = (2, 4, 8)


@dataclass
class Conclusion:
    """With neither `counted` nor `finding`, the suspect was no failure or, if `postponed`, time ran out."""

    counted: Cause | None = None
    finding: Finding | None = None
    case: Case | None = None
    cause: Cause | None = None
    extension: Cause | None = None
    postponed: bool = False
    steps: int = 0


@dataclass
class Inquiry:
    """`defects` are the corpus's entries for this build, and `causes` the findings of the run so far."""

    backend: Backend
    causes: Sequence[Cause] = ()
    defects: Sequence[Defect] = ()
    peer: Backend | None = None
    stopped: Callable[[], bool] = lambda: False

    def conclude(self, suspect: Suspect, case: Case) -> Conclusion:
        subject = Subject(case)
        first = confirm(self.backend, suspect, subject, self.stopped)
        times = 1
        if not first.failure and suspect.kind == "crash":
            times = _DELAYED_TIMES
            first = max(
                first, confirm(self.backend, suspect, subject, self.stopped, times=times), key=lambda rate: rate.repeats
            )
        if suspect.kind == "memory" and first.dies_unguarded:
            return self.conclude(replace(suspect, kind="crash", signature=first.dies_unguarded.signature), case)
        if not first.failure:
            return Conclusion() if suspect.kind == "hang" else self._unrepeated(suspect, first)
        prober = Prober(
            self.backend,
            subject,
            first.failure,
            times=times,
            attempts=1 if first.repeats == first.attempts else 4 * first.attempts // first.repeats,
            peer=self.peer,
            shared=suspect.shared,
            shun=self._out_of_bounds(suspect),
            stopped=self.stopped,
        )
        conclusion = self._pursue(suspect, prober, first, times)
        conclusion.steps = prober.steps
        return conclusion

    def adopt(self, defect: Defect, shared: bool, trial: Trial | None = None) -> Conclusion | None:
        """A corpus entry as this run's finding, if its own case still fails."""
        for _ in range(RATE_ATTEMPTS if defect.flaky else 1):
            trial = trial or self.backend.probe(Subject(defect.case))
            if failure := trial.failure(defect.kind):
                break
            trial = None
        else:
            return None
        finding = Finding(
            defect.id,
            self.backend.spec,
            defect.kind,
            list(chain_of(defect.case)),
            defect.rule,
            status="known",
            flaky=defect.flaky,
            summary=defect.summary,
            conditions=list(defect.conditions),
            neighbour=defect.neighbour,
            note=defect.note,
            link=defect.link,
        )
        cause = replace(Cause.of(defect, self.backend.spec, shared), signature=failure.signature)
        finding = with_evidence(finding, self.backend, trial, failure)
        return Conclusion(finding=finding, case=defect.case, cause=cause)

    def survivor(self, subject: Subject, failure: Failure, cause: Cause) -> Subject | None:
        """The case with one of the cause's conditions removed, if it fails all the same."""
        prober = Prober(self.backend, subject, failure, peer=self.peer, shared=cause.shared, stopped=self.stopped)
        prober.allow(_REMOVAL_STEPS)
        with contextlib.suppress(Spent):
            return self._survivor(prober, cause)
        return None

    def _survivor(self, prober: Prober, cause: Cause) -> Subject | None:
        essential = [condition for condition in cause.conditions if is_essential(condition)]
        start = prober.subject
        for knob in knobs_of(start.case).values() if essential else ():
            for case in knob.turned(knob.simpler[0]) if knob.simpler else ():
                if (features := prober.features_of(case)) is None or all_hold(essential, features):
                    continue
                found = prober.ask(case)
                if found and found[1] is not Answer.SILENT:
                    return found[0] if found[1] is Answer.FAILS else None
        return None

    def _pursue(self, suspect: Suspect, prober: Prober, first: Rate, times: int) -> Conclusion:
        scale = sqrt(self.backend.adapter.share)
        recognised: list[Conclusion] = []
        trail = [first.trial.subject]

        def recognise(subject: Subject) -> bool:
            known = self._recognise(self._like(suspect, subject, prober.failure), prober)
            recognised.extend(filter(None, [known]))
            return known is not None

        prober.allow(int(_SHRINK_STEPS * scale))
        with contextlib.suppress(Spent):
            if not recognise(prober.subject):
                shrink(prober, trail, recognised=recognise)
        if recognised:
            return recognised[0]
        prober.allow(int(_EXPLAIN_STEPS * scale))
        explanation = explain(prober)
        complete = not self.stopped()
        if not complete and any(cause.is_akin(suspect) for cause in self._all(suspect)):
            return Conclusion(postponed=True)
        # Probes are hasty, so the smallest case may not bear a patient look. Then go back, in growing strides.
        retreat = () if self.stopped() else (trail[-back] for back in _RETREAT if back < len(trail))
        for subject in dict.fromkeys((prober.subject, *retreat, trail[0])):
            if (last := confirm(self.backend, suspect, subject, self.stopped, times=times, final=True)).failure:
                break
            complete = False
        else:
            return Conclusion() if suspect.kind == "hang" else self._unrepeated(suspect, first)
        if complete and last.trial.subject.rules:
            explanation = replace(explanation, neighbour=mended_neighbour(prober) or explanation.neighbour)
        return self._report(suspect, last, explanation if complete else None)

    def _recognise(self, suspect: Suspect, prober: Prober) -> Conclusion | None:
        """A fitting cause holds only if the failure goes away with its conditions. If not, follow what is left."""
        for _ in range(_REMOVAL_ROUNDS):
            if not (cause := cause_of(suspect, self.causes) or cause_of(suspect, self._all(suspect))):
                return None
            if not (survivor := self._survivor(prober, cause)):
                break
            prober.subject = survivor
            suspect = self._like(suspect, survivor, prober.failure)
        else:
            return None
        return self._as_known(cause.id, suspect)

    def _as_known(self, id: str, suspect: Suspect) -> Conclusion | None:
        for cause in self.causes:
            if (cause.id, cause.backend, cause.shared) == (id, suspect.backend, suspect.shared):
                return Conclusion(counted=cause)
        defect = next((defect for defect in self._defects(suspect) if defect.id == id), None)
        return self.adopt(defect, suspect.shared) if defect else None

    def _defects(self, suspect: Suspect) -> Sequence[Defect]:
        """Being in the corpus does not excuse what the baseline build gets right."""
        return self.defects if suspect.shared or not self.peer else ()

    def _all(self, suspect: Suspect) -> list[Cause]:
        return [*self.causes, *(Cause.of(each, suspect.backend, suspect.shared) for each in self._defects(suspect))]

    def _out_of_bounds(self, suspect: Suspect) -> Callable[[Subject], bool]:
        """Where probes must not go: into a known hang, or into a known fast path that would pass for this defect.

        And a hang may be a loop over an absurd argument. That may be taken away, but to lower it would leave a case
        that is merely slow.
        """
        hangs = [cause for cause in self.causes if (cause.backend, cause.kind) == (suspect.backend, "hang")]
        others = [cause for cause in self._all(suspect) if cause.is_simpler_than(suspect)]
        others += hangs if suspect.kind != "hang" else []
        loops = absurd_features(suspect.features) if suspect.kind == "hang" else []
        lowered = [Condition(name, least=_HARMLESS_LOOP + 1, most=suspect.numbers[name] - 1) for name in loops]
        return lambda subject: (
            any(cause.predicts(subject) for cause in others) or any(each.holds(subject.features) for each in lowered)
        )

    def _like(self, suspect: Suspect, subject: Subject, failure: Failure) -> Suspect:
        return Suspect.of(suspect.backend, subject, failure, suspect.shared)

    def _unrepeated(self, suspect: Suspect, rate: Rate) -> Conclusion:
        """A failure that was seen once. All that is left of it is what the suspect remembers."""
        subject = rate.trial.subject
        offered = self.backend.adapter.variants(subject.case, subject.verdict)
        variant = next((each for each in offered if each.name == suspect.variant), Variant(suspect.variant))
        message = suspect.message or f"one run gave a {suspect.kind.replace('_', ' ')} that no later run repeated"
        outcome = Outcome("crash", message=message, stderr=suspect.stderr)
        failure = Failure(suspect.kind, variant, outcome, suspect.signature)
        conclusion = self._report(suspect, Rate(0, rate.attempts, rate.trial, failure), None)
        if conclusion.finding and suspect.kind == "crash":
            conclusion.finding.note = "The worker had run other cases too, and one of those may be the cause."
        return conclusion

    def _report(self, suspect: Suspect, rate: Rate, explanation: Explanation | None) -> Conclusion:
        assert rate.failure is not None
        subject = rate.trial.subject
        suspect = self._like(suspect, subject, rate.failure)
        ops, rule = list(chain_of(subject.case)), next(iter(subject.rules), None)
        found = explanation or Explanation(absurd_conditions(subject))
        name, causes = self.backend.adapter.name, self._all(suspect)
        id = finding_id(name, suspect, ops, found.conditions, exact=False)
        cause = Cause(
            id,
            suspect.backend,
            suspect.kind,
            subject.case.ops,
            rule,
            found.conditions,
            suspect.signature,
            suspect.shared,
            pack_case(subject.case),
        )
        for other in causes:
            if other.is_same(suspect, found.conditions) and (known := self._as_known(other.id, suspect)):
                # The same defect, met outside its conditions. Remember this part of it too.
                return replace(known, extension=replace(cause, id=other.id) if explanation else None)
        if any(other.id == id and other.backend == suspect.backend and other.is_akin(suspect) for other in self.causes):
            id = finding_id(name, suspect, ops, found.conditions, exact=True)
        nearest = found.neighbour
        finding = Finding(
            id,
            suspect.backend,
            suspect.kind,
            ops,
            rule,
            status="known" if suspect.shared else "new",
            flaky=rate.repeats < rate.attempts,
            summary=wording.summary(suspect.kind, suspect.signature, ops, rule, found),
            conditions=list(found.conditions),
            irrelevant=list(found.irrelevant),
            neighbour=wording.difference(nearest[0], subject.case, nearest[1]) if nearest else "",
            repeats=rate.repeats,
            attempts=rate.attempts,
            shrunk=explanation is not None,
            note="The baseline build fails in the same way." if suspect.shared else "",
        )
        finding = with_evidence(finding, self.backend, rate.trial, rate.failure)
        return Conclusion(
            finding=finding, case=subject.case, cause=replace(cause, id=id) if explanation or found.conditions else None
        )
