"""Takes one suspect to a conclusion: a known cause, a new finding, or nothing."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import sqrt

from convfuzz.corpus.conditions import Condition, all_hold
from convfuzz.corpus.features import absurd_features
from convfuzz.corpus.known import Defect
from convfuzz.harness.adapter.base import Variant
from convfuzz.harness.adapter.outcome import Outcome
from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.judging import Failure, JudgedCase, Trial
from convfuzz.harness.execution.packing import pack_case
from convfuzz.oracles import Case
from convfuzz.reports.record import Finding
from convfuzz.strategies.catalog import chain_of

from .confirming import RATE_ATTEMPTS, Rate, confirm
from .identify import wording
from .identify.causes import Cause, PendingFailure, cause_of, finding_id, is_essential
from .identify.evidence import with_evidence
from .identify.explain import Explanation, absurd_conditions, explain, mended_neighbour
from .probing import Answer, Prober, Spent
from .shrink.mutations import mutations_of
from .shrink.shrinker import shrink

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
class Triager:
    """`defects` are the corpus's entries for this build, and `causes` the findings of the run so far."""

    backend: Backend
    causes: Sequence[Cause] = ()
    defects: Sequence[Defect] = ()
    peer: Backend | None = None
    stopped: Callable[[], bool] = lambda: False

    def conclude(self, pending: PendingFailure, case: Case) -> Conclusion:
        judged = JudgedCase(case)
        first = confirm(self.backend, pending, judged, self.stopped)
        times = 1
        if not first.failure and pending.kind == "crash":
            times = _DELAYED_TIMES
            first = max(
                first, confirm(self.backend, pending, judged, self.stopped, times=times), key=lambda rate: rate.repeats
            )
        if pending.kind == "memory" and first.dies_unguarded:
            return self.conclude(replace(pending, kind="crash", signature=first.dies_unguarded.signature), case)
        if not first.failure:
            return Conclusion() if pending.kind == "hang" else self._unrepeated(pending, first)
        prober = Prober(
            self.backend,
            judged,
            first.failure,
            times=times,
            attempts=1 if first.repeats == first.attempts else 4 * first.attempts // first.repeats,
            peer=self.peer,
            shared=pending.shared,
            skip=self._out_of_bounds(pending),
            stopped=self.stopped,
        )
        conclusion = self._pursue(pending, prober, first, times)
        conclusion.steps = prober.steps
        return conclusion

    def adopt(self, defect: Defect, shared: bool, trial: Trial | None = None) -> Conclusion | None:
        """A corpus entry as this run's finding, if its own case still fails."""
        for _ in range(RATE_ATTEMPTS if defect.flaky else 1):
            trial = trial or self.backend.probe(JudgedCase(defect.case))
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

    def survivor(self, judged: JudgedCase, failure: Failure, cause: Cause) -> JudgedCase | None:
        """The case with one of the cause's conditions removed, if it fails all the same."""
        prober = Prober(self.backend, judged, failure, peer=self.peer, shared=cause.shared, stopped=self.stopped)
        prober.allow(_REMOVAL_STEPS)
        with contextlib.suppress(Spent):
            return self._survivor(prober, cause)
        return None

    def _survivor(self, prober: Prober, cause: Cause) -> JudgedCase | None:
        essential = [condition for condition in cause.conditions if is_essential(condition)]
        start = prober.judged
        for mutation in mutations_of(start.case).values() if essential else ():
            for case in mutation.candidates(mutation.simpler[0]) if mutation.simpler else ():
                if (features := prober.features_of(case)) is None or all_hold(essential, features):
                    continue
                found = prober.ask(case)
                if found and found[1] is not Answer.SILENT:
                    return found[0] if found[1] is Answer.FAILS else None
        return None

    def _pursue(self, pending: PendingFailure, prober: Prober, first: Rate, times: int) -> Conclusion:
        scale = sqrt(self.backend.adapter.share)
        recognised: list[Conclusion] = []
        trail = [first.trial.judged]

        def recognise(judged: JudgedCase) -> bool:
            known = self._recognise(self._like(pending, judged, prober.failure), prober)
            recognised.extend(filter(None, [known]))
            return known is not None

        prober.allow(int(_SHRINK_STEPS * scale))
        with contextlib.suppress(Spent):
            if not recognise(prober.judged):
                shrink(prober, trail, recognised=recognise)
        if recognised:
            return recognised[0]
        prober.allow(int(_EXPLAIN_STEPS * scale))
        explanation = explain(prober)
        complete = not self.stopped()
        if not complete and any(cause.is_akin(pending) for cause in self._all(pending)):
            return Conclusion(postponed=True)
        # Probes are hasty, so the smallest case may not bear a patient look. Then go back, in growing strides.
        retreat = () if self.stopped() else (trail[-back] for back in _RETREAT if back < len(trail))
        for judged in dict.fromkeys((prober.judged, *retreat, trail[0])):
            if (last := confirm(self.backend, pending, judged, self.stopped, times=times, final=True)).failure:
                break
            complete = False
        else:
            return Conclusion() if pending.kind == "hang" else self._unrepeated(pending, first)
        if complete and last.trial.judged.rules:
            explanation = replace(explanation, neighbour=mended_neighbour(prober) or explanation.neighbour)
        return self._report(pending, last, explanation if complete else None)

    def _recognise(self, pending: PendingFailure, prober: Prober) -> Conclusion | None:
        """A fitting cause holds only if the failure goes away with its conditions. If not, follow what is left."""
        for _ in range(_REMOVAL_ROUNDS):
            if not (cause := cause_of(pending, self.causes) or cause_of(pending, self._all(pending))):
                return None
            if not (survivor := self._survivor(prober, cause)):
                break
            prober.judged = survivor
            pending = self._like(pending, survivor, prober.failure)
        else:
            return None
        return self._as_known(cause.id, pending)

    def _as_known(self, id: str, pending: PendingFailure) -> Conclusion | None:
        for cause in self.causes:
            if (cause.id, cause.backend, cause.shared) == (id, pending.backend, pending.shared):
                return Conclusion(counted=cause)
        defect = next((defect for defect in self._defects(pending) if defect.id == id), None)
        return self.adopt(defect, pending.shared) if defect else None

    def _defects(self, pending: PendingFailure) -> Sequence[Defect]:
        """Being in the corpus does not excuse what the baseline build gets right."""
        return self.defects if pending.shared or not self.peer else ()

    def _all(self, pending: PendingFailure) -> list[Cause]:
        return [*self.causes, *(Cause.of(each, pending.backend, pending.shared) for each in self._defects(pending))]

    def _out_of_bounds(self, pending: PendingFailure) -> Callable[[JudgedCase], bool]:
        """Where probes must not go: into a known hang, or into a known fast path that would pass for this defect.

        And a hang may be a loop over an absurd argument. That may be taken away, but to lower it would leave a case
        that is merely slow.
        """
        hangs = [cause for cause in self.causes if (cause.backend, cause.kind) == (pending.backend, "hang")]
        others = [cause for cause in self._all(pending) if cause.is_simpler_than(pending)]
        others += hangs if pending.kind != "hang" else []
        loops = absurd_features(pending.features) if pending.kind == "hang" else []
        lowered = [Condition(name, least=_HARMLESS_LOOP + 1, most=pending.numbers[name] - 1) for name in loops]
        return lambda judged: (
            any(cause.predicts(judged) for cause in others) or any(each.holds(judged.features) for each in lowered)
        )

    def _like(self, pending: PendingFailure, judged: JudgedCase, failure: Failure) -> PendingFailure:
        return PendingFailure.of(pending.backend, judged, failure, pending.shared)

    def _unrepeated(self, pending: PendingFailure, rate: Rate) -> Conclusion:
        """A failure that was seen once. All that is left of it is what the suspect remembers."""
        judged = rate.trial.judged
        offered = self.backend.adapter.variants(judged.case, judged.verdict)
        variant = next((each for each in offered if each.name == pending.variant), Variant(pending.variant))
        message = pending.message or f"one run gave a {pending.kind.replace('_', ' ')} that no later run repeated"
        outcome = Outcome("crash", message=message, stderr=pending.stderr)
        failure = Failure(pending.kind, variant, outcome, pending.signature)
        conclusion = self._report(pending, Rate(0, rate.attempts, rate.trial, failure), None)
        if conclusion.finding and pending.kind == "crash":
            conclusion.finding.note = "The worker had run other cases too, and one of those may be the cause."
        return conclusion

    def _report(self, pending: PendingFailure, rate: Rate, explanation: Explanation | None) -> Conclusion:
        assert rate.failure is not None
        judged = rate.trial.judged
        pending = self._like(pending, judged, rate.failure)
        ops, rule = list(chain_of(judged.case)), next(iter(judged.rules), None)
        found = explanation or Explanation(absurd_conditions(judged))
        name, causes = self.backend.adapter.name, self._all(pending)
        id = finding_id(name, pending, ops, found.conditions, exact=False)
        cause = Cause(
            id,
            pending.backend,
            pending.kind,
            judged.case.ops,
            rule,
            found.conditions,
            pending.signature,
            pending.shared,
            pack_case(judged.case),
        )
        for other in causes:
            if other.is_same(pending, found.conditions) and (known := self._as_known(other.id, pending)):
                # The same defect, met outside its conditions. Remember this part of it too.
                return replace(known, extension=replace(cause, id=other.id) if explanation else None)
        if any(other.id == id and other.backend == pending.backend and other.is_akin(pending) for other in self.causes):
            id = finding_id(name, pending, ops, found.conditions, exact=True)
        nearest = found.neighbour
        finding = Finding(
            id,
            pending.backend,
            pending.kind,
            ops,
            rule,
            status="known" if pending.shared else "new",
            flaky=rate.repeats < rate.attempts,
            summary=wording.summary(pending.kind, pending.signature, ops, rule, found),
            conditions=list(found.conditions),
            irrelevant=list(found.irrelevant),
            neighbour=wording.difference(nearest[0], judged.case, nearest[1]) if nearest else "",
            repeats=rate.repeats,
            attempts=rate.attempts,
            shrunk=explanation is not None,
            note="The baseline build fails in the same way." if pending.shared else "",
        )
        finding = with_evidence(finding, self.backend, rate.trial, rate.failure)
        return Conclusion(
            finding=finding, case=judged.case, cause=replace(cause, id=id) if explanation or found.conditions else None
        )
