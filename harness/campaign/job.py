"""One unit of work while it is being done: fuzz, sweep, replay or triage."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain

from convfuzz.harness.adapter import Variant
from convfuzz.harness.execution.backend import Backend, suits_a_layer, takes_share
from convfuzz.harness.execution.judging import JudgedCase, Trial
from convfuzz.harness.execution.packing import unpack_case
from convfuzz.harness.execution.value_sets import ValueSets
from convfuzz.harness.options.parsing import Options
from convfuzz.harness.triage.confirming import HANG_PATIENCE
from convfuzz.harness.triage.entries import Entries
from convfuzz.harness.triage.identify.fingerprint import Fingerprint
from convfuzz.harness.triage.probing import Spent
from convfuzz.harness.triage.triager import Triager
from convfuzz.oracles.model import Case, Invalid, Valid
from convfuzz.reports.history import as_fixed
from convfuzz.reports.record import BackendResults, LeftOut, Replay, Sweep
from convfuzz.strategies.batches import draw_mutants
from convfuzz.strategies.styles import styled
from convfuzz.strategies.support import UNLIMITED

from .aiming import aimed_variants, is_worth_running
from .avoidance import Avoidance
from .feedback import path_records
from .messages import Brood, Item, Sighting, UnitResult, WorkUnit
from .pairing import Pairing
from .parents import unpack_parent
from .sharing import Sharing
from .tally import tally

_STEPS_PER_TRIAGE_UNIT = 1500
"""After so many, a triage unit hands the rest of its failures back, so that other units learn what it has found."""


class Job:
    """Each value of `WorkUnit.work` names a method, which fills `result`."""

    def __init__(
        self,
        unit: WorkUnit,
        options: Options,
        backends: Mapping[str, Backend],
        entries: Mapping[str, Entries],
        interrupted: Callable[[], bool],
    ) -> None:
        self.unit, self.options, self._interrupted = unit, options, interrupted
        self.result = UnitResult()
        self.backends = {spec: backends[spec] for spec in unit.backends}
        self.pairing = Pairing(self.backends, options.lineup.baseline)
        self._sharing = Sharing(options, {spec: backend.limits for spec, backend in self.backends.items()})
        self._deadline = None if unit.seconds is None else time.monotonic() + unit.seconds
        known = list(unit.known)
        self._triagers = {
            spec: Triager(backend, entries[spec], known, self.pairing.peer(spec), self.stopped, self.result.found)
            for spec, backend in self.backends.items()
        }

    def stopped(self) -> bool:
        return self._interrupted() or (self._deadline is not None and time.monotonic() > self._deadline)

    def results(self, spec: str) -> BackendResults:
        return self.result.results.backends.setdefault(spec, BackendResults())

    def fuzz(self) -> None:
        unit, sharing = self.unit, self._sharing
        mutants = {
            case: brood
            for number, brood in enumerate(unit.broods)
            for case in draw_mutants(
                unpack_parent(brood.parent.case),
                brood.seed,
                brood.size,
                sharing.for_mutants(brood.backend, number),
                brood.corners,
                brood.kept,
            )
        }
        cases = sharing.layers(unit.index, unit.layers)
        if fresh := unit.count - len(cases) - unit.mutants:
            cases = sharing.batch(unit.index, fresh) + cases
        if unit.adversarial:
            cases += sharing.batch(unit.index, unit.adversarial, adversarial=True)
        drawn = list(map(JudgedCase, dict.fromkeys(self._styled(cases))))
        further = self._further(drawn)
        known = {judged.case for judged in drawn}
        drawn += [JudgedCase(case) for case in {**further, **mutants} if case not in known]
        trials = self._generated(drawn, mutants, further, sampled=True)
        self.result.paths = {
            spec: path_records(spec, unit, done, mutants, self.backends[spec].adapter.is_generated)
            for spec, done in trials.items()
        }

    def _styled(self, cases: list[Case]) -> list[Case]:
        if not any(backend.adapter.takes_styles for backend in self.backends.values()):
            return cases
        return styled(cases, f"{self.options.seed or 0} {self.unit.index}")

    def _further(self, drawn: Sequence[JudgedCase]) -> dict[Case, str]:
        """Cases for the backends that take little of what was drawn, each with the name of its backend."""
        fastest = max(backend.adapter.share for backend in self.backends.values())
        return {
            case: backend.adapter.name
            for spec, backend in self.backends.items()
            for case in self._styled(
                self._sharing.further(spec, self.unit.index, drawn, backend.adapter.share / fastest)
            )
        }

    def sweep(self) -> None:
        op = self.unit.op
        plan = self._sharing.sweep(op)
        cases = plan.cases(self.unit.index, self.unit.index + self.unit.count)
        ran = _ran(self._generated(list(map(JudgedCase, cases)), {}, {}, sampled=False))
        valid, invalid = (sum(isinstance(judged.verdict, kind) for judged in ran) for kind in (Valid, Invalid))
        self.result.results.sweeps = [Sweep(op, plan.bounds, plan.total, valid, invalid, len(ran) - valid - invalid)]

    def triage(self) -> None:
        waiting = self.result.pending = list(self.unit.pending)
        triager = self._triagers[waiting[0].backend]
        while waiting and triager.steps < _STEPS_PER_TRIAGE_UNIT:
            pending = waiting.pop(0)
            try:
                known = triager.conclude(pending)
            except Spent:
                waiting.append(pending)
                break
            if known:
                self._sight(known, pending.kind, pending.source)
        self.result.steps = round(triager.steps)

    def replay(self) -> None:
        items = {JudgedCase(unpack_case(item.case)): item for item in self.unit.items}
        trials = {}
        for spec, backend in self.backends.items():
            judged_cases = [judged for judged, item in items.items() if spec in (item.backends or [spec])]
            replays_under = self._triagers[spec].entries.replays_under
            only = {each: partial(replays_under, items[each].origin) for each in judged_cases if items[each].is_entry}
            only |= {each: partial(suits_a_layer, each.case) for each in judged_cases if items[each].is_layer}
            # Only the user's own entries are reported as fixed, so only those are worth a patient look.
            hanging = {each for each in judged_cases if self._hangs(spec, items[each]) and not items[each].is_own_entry}
            done = backend.examine(judged_cases, every_variant=True, only=only, hanging=hanging, stopped=self.stopped)
            confirmed = [self._confirmed(backend, trial, items[trial.judged]) for trial in done if trial]
            trials[spec] = [trial for trial in confirmed if trial]
            for culprit in backend.take_culprits():
                if culprit.judged not in items:
                    self._file(spec, culprit)
        self.pairing.remember(trials)
        for spec, done_trials in trials.items():
            for trial in done_trials:
                item = items[trial.judged]
                result = trial.result if trial.is_judged or trial.is_too_loose else "unsupported"
                self.result.results.replays.append(Replay(item.source, spec, result, _detail(trial), item.origin))
                self._file(spec, trial, item.source, settled=self._check_entry(spec, item, trial))
        self._tally(trials)

    def _generated(
        self,
        judged_cases: Sequence[JudgedCase],
        broods: Mapping[Case, Brood],
        further: Mapping[Case, str],
        *,
        sampled: bool,
    ) -> dict[str, list[Trial]]:
        """Every backend takes its share of the cases, and besides those that were drawn or mutated for it."""
        fastest = max(backend.adapter.share for backend in self.backends.values())
        trials = {}
        finite = any(backend.limits.strict.finite for backend in self.backends.values())
        sets = {each: own for each in judged_cases if sampled and (own := ValueSets.of(each, finite=finite))}
        for spec, backend in sorted(self.backends.items(), key=lambda entry: -entry[1].adapter.share):
            share = backend.adapter.share / fastest if sampled else 1
            name = backend.adapter.name
            # Two builds that are compared must run a case alike.
            namesakes = {other.spec for other in self.backends.values() if other.adapter.name == name}
            forced = {
                judged: aimed_variants(backend.adapter, judged, brood.parent.variant, brood.spared)
                for judged in judged_cases
                if (brood := broods.get(judged.case)) and brood.backend in namesakes
            }
            offered = [
                judged
                for judged in judged_cases
                if judged in forced or further.get(judged.case) == name or takes_share(judged.case, name, share)
            ]
            avoidance = Avoidance(spec, self.unit.known, self.unit.hanging, self.unit.forecasts, broods)
            trials[spec] = self._examine(backend, offered, forced, sets, avoidance, sampled)
        self.pairing.remember(trials)
        counted = {}
        for spec, done in trials.items():
            backend = self.backends[spec]
            failing = {trial: [] if self.stopped() else backend.probe_suspects(trial) for trial in done}
            for trial in dict.fromkeys(chain(done, *failing.values(), backend.take_culprits())):
                self._file(spec, trial)
            counted[spec] = [next(iter(failing[trial]), trial) for trial in done]
        self._tally(counted)
        self.result.results.value_sets = sum(len(sets[judged].passed) for judged in _ran(trials) if judged in sets)
        self.result.digests = b"".join(judged.case.digest + judged.case.geometry for judged in _ran(trials)).hex()
        return trials

    def _tally(self, trials: Mapping[str, list[Trial]]) -> None:
        """A case that a backend's limits foretell it will not run counts as left out, and not as unsupported."""
        counted: dict[str, list[Trial]] = {spec: [] for spec in trials}
        for spec, done in trials.items():
            aim = self._sharing.aims[spec] if self.options.chains else UNLIMITED
            reasons: Counter[str] = Counter()
            for trial in done:
                judged, is_declined = trial.judged, trial.result == "unsupported"
                if is_declined and (reason := aim.outside(judged.case, judged.verdict, judged.node_views)):
                    reasons[reason] += 1
                else:
                    counted[spec].append(trial)
            if reasons:
                self.results(spec).left_out = LeftOut(cases=dict(reasons))
        tally(self.result.results, counted)

    def _examine(
        self,
        backend: Backend,
        judged_cases: list[JudgedCase],
        forced: Mapping[JudgedCase, list[str]],
        sets: Mapping[JudgedCase, ValueSets],
        avoidance: Avoidance,
        sampled: bool,
    ) -> list[Trial]:
        on_hang = avoidance.note_hang if sampled else lambda judged: None
        only: dict[JudgedCase, Callable[[Variant], bool]] = {
            judged: partial(is_worth_running, judged, aimed)
            for judged, aimed in forced.items()
            if aimed and not backend.adapter.bundle_key(judged.case)  # A place in a bundle costs next to nothing.
        }
        if self.unit.opens:
            only = dict.fromkeys(judged_cases, lambda variant: not variant.worker)
        done = backend.examine(
            judged_cases,
            forced=forced,
            only=only,
            value_sets=sets,
            skip=avoidance.skips,
            on_hang=on_hang,
            stopped=self.stopped,
        )
        trials = [trial for trial in done if trial]
        self.result.forecasts |= avoidance.outcomes(trials)
        results = self.results(backend.spec)
        results.avoided = len(avoidance.skipped - {trial.judged for trial in trials})
        results.offered = len(trials) + results.avoided
        return trials

    def _hangs(self, spec: str, item: Item) -> bool:
        """Whether the corpus says so."""
        entry = self._triagers[spec].entries.open.get(item.origin)
        return entry is not None and entry.defect.kind == "hang"

    def _confirmed(self, backend: Backend, trial: Trial, item: Item) -> Trial | None:
        """A replay's result is final, so a hang that the corpus does not expect gets the longer deadline at once."""
        failure = trial.failure("hang")
        if failure is None or self._hangs(backend.spec, item):
            return trial
        if self.stopped():
            return None
        return backend.probe(trial.judged, variant=failure.variant.name, patience=HANG_PATIENCE)

    def _check_entry(self, spec: str, item: Item, trial: Trial) -> str:
        """Report a corpus entry of this backend as known or as fixed. Returns the kind of failure that this settles."""
        triager = self._triagers[spec]
        entry = triager.entries.open.get(item.origin)
        if entry is None or entry.defect.case != trial.judged.case or spec == self.pairing.baseline:
            return ""
        standing = entry.standing(trial)
        if standing is None or standing.failure is None:
            can_tell = not (entry.defect.flaky or entry.is_out_of_reach(trial))
            if item.is_own_entry and can_tell and trial.is_clear:
                self.result.results.fixed.append(as_fixed(entry.stated_finding(), spec, "corpus"))
            return ""
        kind = standing.failure.kind
        shared = self.pairing.is_shared(spec, standing.trial, standing.failure)
        if triager.peer and not shared:
            return ""
        self._sight(triager.adopt(standing, shared), kind, item.source)
        return kind

    def _file(self, spec: str, trial: Trial, source: str = "", settled: str = "") -> None:
        """Count each failure towards the finding that explains it, or send it to triage."""
        for failure in {each.kind: each for each in reversed(trial.failures) if each.kind != settled}.values():
            shared = self.pairing.is_shared(spec, trial, failure)
            if spec == self.pairing.baseline and (shared or not self.pairing.peer(spec)):
                continue
            known = self._triagers[spec].recognise(trial.judged, failure, shared, source)
            if isinstance(known, Fingerprint):
                self._sight(known, failure.kind, source)
            else:
                self.result.pending.append(known)

    def _sight(self, known: Fingerprint, kind: str, source: str) -> None:
        self.result.sightings.append(Sighting(known.backend, known.finding, kind, source))


def _ran(trials: Mapping[str, Sequence[Trial]]) -> list[JudgedCase]:
    return list(dict.fromkeys(trial.judged for done in trials.values() for trial in done))


def _detail(trial: Trial) -> str:
    if trial.result == "inconclusive" and not trial.is_too_loose:
        return "it ran out of memory, was killed, or ran out of time on a very large result"
    if trial.result == "unspecified":
        return getattr(trial.judged.verdict, "reason", "")
    return "" if trial.is_judged else trial.reason.strip().rpartition("\n")[2]
