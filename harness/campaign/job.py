"""One unit of work while it is being done: fuzz, sweep, replay or triage."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from convfuzz.corpus.known import Defect
from convfuzz.harness.execution.backend import Backend, takes_share
from convfuzz.harness.execution.judging import Failure, JudgedCase, Trial
from convfuzz.harness.execution.packing import pack_case, unpack_case
from convfuzz.harness.options.parsing import Options
from convfuzz.harness.triage.confirming import HANG_PATIENCE
from convfuzz.harness.triage.identify.causes import Cause, PendingFailure, cause_of
from convfuzz.harness.triage.triager import Conclusion, Triager
from convfuzz.oracles import Case, Invalid, Valid
from convfuzz.reports.record import BackendResults, Fixed, Replay, Sweep
from convfuzz.strategies.batches import draw_batch
from convfuzz.strategies.catalog import chain_of
from convfuzz.strategies.sweeps import sweep_of

from .messages import Found, Item, UnitResult, WorkUnit
from .pairing import Pairing
from .tally import tally

_CASES_SENT_PER_GROUP = 12
_KNOWN_CRASH_SHARE = 1 / 16
_UNITS_PER_REMOVAL = 3
_REMOVAL_SHARE = 1 / 8


class Job:
    """Each value of `WorkUnit.work` names a method, which fills `result`."""

    def __init__(
        self,
        unit: WorkUnit,
        options: Options,
        backends: Mapping[str, Backend],
        defects: Sequence[Defect],
        interrupted: Callable[[], bool],
    ) -> None:
        self.unit, self.options, self.defects, self._interrupted = unit, options, defects, interrupted
        self.result = UnitResult()
        self.backends = {spec: backends[spec] for spec in unit.backends}
        self.pairing = Pairing(self.backends, options.lineup.baseline)
        self.causes = list(unit.causes)
        self._deadline = None if unit.seconds is None else time.monotonic() + unit.seconds
        self._sent: Counter[object] = Counter()
        self._checks_left = 0 if unit.index % _UNITS_PER_REMOVAL else 1

    def stopped(self) -> bool:
        return self._interrupted() or (self._deadline is not None and time.monotonic() > self._deadline)

    def results(self, spec: str) -> BackendResults:
        return self.result.results.backends.setdefault(spec, BackendResults())

    def fuzz(self) -> None:
        unit, options = self.unit, self.options
        cases = draw_batch(options.seed or 0, unit.index, unit.count, options.chains, options.only)
        self._generated(list(dict.fromkeys(cases)), sampled=True)

    def sweep(self) -> None:
        assert self.options.bounds is not None
        op = self.unit.op
        plan = sweep_of(op, self.options.bounds)
        ran = self._generated(plan.cases(self.unit.index, self.unit.index + self.unit.count), sampled=False)
        valid, invalid = (sum(isinstance(judged.verdict, kind) for judged in ran) for kind in (Valid, Invalid))
        self.result.results.sweeps = [Sweep(op, plan.bounds, plan.total, valid, invalid, len(ran) - valid - invalid)]

    def triage(self) -> None:
        pending = self.unit.pending
        assert pending is not None
        self._conclude(self._triager(pending.backend).conclude(pending, unpack_case(pending.case)))

    def replay(self) -> None:
        items = {JudgedCase(unpack_case(item.case)): item for item in self.unit.items}
        trials = {}
        for spec, backend in self.backends.items():
            judged_cases = [judged for judged, item in items.items() if spec in (item.backends or [spec])]
            done = backend.examine(judged_cases, every_variant=True, stopped=self.stopped)
            confirmed = [self._confirmed(backend, trial) for trial in done if trial]
            trials[spec] = [trial for trial in confirmed if trial]
            for culprit in backend.take_culprits():
                if culprit.judged not in items:
                    self._file(spec, culprit)
        self._checks_left = len(items) * len(trials)
        self.pairing.remember(trials)
        for spec, done_trials in trials.items():
            for trial in done_trials:
                item = items[trial.judged]
                result = "unsupported" if trial.result in ("inconclusive", "harness_error") else trial.result
                self.result.results.replays.append(Replay(item.source, spec, result, _detail(trial)))
                self._file(spec, trial, settled=self._check_entry(spec, item, trial))
        tally(self.result.results, trials)

    def _generated(self, cases: Sequence[Case], *, sampled: bool) -> list[JudgedCase]:
        judged_cases = list(map(JudgedCase, cases))
        fastest = max(backend.adapter.share for backend in self.backends.values())
        trials = {}
        for spec, backend in sorted(self.backends.items(), key=lambda entry: -entry[1].adapter.share):
            name, share = backend.adapter.name, backend.adapter.share / fastest if sampled else 1
            offered = [judged for judged in judged_cases if takes_share(judged.case, name, share)]
            trials[spec] = self._examine(backend, offered, sampled)
        self.pairing.remember(trials)
        for spec, done in trials.items():
            for trial in dict.fromkeys((*done, *self.backends[spec].take_culprits())):
                self._file(spec, trial)
        tally(self.result.results, trials)
        ran = list(dict.fromkeys(trial.judged for done in trials.values() for trial in done))
        self.result.digests = b"".join(judged.case.digest + judged.case.geometry for judged in ran).hex()
        return ran

    def _examine(self, backend: Backend, judged_cases: list[JudgedCase], sampled: bool) -> list[Trial]:
        """A known hang is not waited for again, and a known crash only now and then."""
        mine = [cause for cause in (*self.causes, *self.unit.hanging) if cause.backend == backend.spec]
        hangs = [cause for cause in mine if cause.kind in ("hang", "")]
        crashes = [cause for cause in mine if cause.kind == "crash" and sampled]
        avoided = set()

        def skip(judged: JudgedCase) -> bool:
            spared = crashes and not takes_share(judged.case, "crash", _KNOWN_CRASH_SHARE)
            if any(cause.predicts(judged) for cause in (*hangs, *(crashes if spared else ()))):
                avoided.add(judged)
            return judged in avoided

        def on_hang(judged: JudgedCase) -> None:
            if sampled:
                hangs.append(Cause.likeness(backend.spec, judged.case.ops, judged.rules))

        done = backend.examine(judged_cases, skip=skip, on_hang=on_hang, stopped=self.stopped)
        trials = list(filter(None, done))
        results = self.results(backend.spec)
        results.offered, results.avoided = len(trials) + len(avoided), len(avoided)
        return trials

    def _confirmed(self, backend: Backend, trial: Trial) -> Trial | None:
        """A replay's result is final, so a hang that nothing explains gets the longer deadline at once."""
        if failure := trial.failure("hang"):
            pending = PendingFailure.of(backend.spec, trial.judged, failure)
            known = (Cause.of(defect, backend.spec) for defect in self._defects(backend.spec))
            if not cause_of(pending, (*self.causes, *known)):
                if self.stopped():
                    return None
                return backend.probe(trial.judged, variant=failure.variant.name, patience=HANG_PATIENCE)
        return trial

    def _check_entry(self, spec: str, item: Item, trial: Trial) -> str:
        """Report a corpus entry of this backend as known or as fixed. Returns the kind of failure that this settles."""
        name = self.backends[spec].adapter.name
        defect = next((each for each in self.defects if each.id == item.defect and each.backend == name), None)
        if defect is None or spec == self.pairing.baseline:
            return ""
        if not trial.failure(defect.kind):
            if trial.result in ("pass", "unspecified") and not defect.flaky:
                ops = list(chain_of(defect.case))
                self.result.results.fixed.append(Fixed(defect.id, spec, defect.kind, ops, defect.summary, defect.link))
            return ""
        shared = self.pairing.is_shared(spec, trial, defect.kind)
        if defect not in self._defects(spec) or (self.pairing.peer(spec) and not shared):
            return ""
        self._conclude(self._triager(spec).adopt(defect, shared, trial) or Conclusion())
        return defect.kind

    def _file(self, spec: str, trial: Trial, settled: str = "") -> None:
        """Count each failure towards the finding that explains it, or send it to triage."""
        for failure in {each.kind: each for each in reversed(trial.failures) if each.kind != settled}.values():
            shared = self.pairing.is_shared(spec, trial, failure.kind)
            if spec == self.pairing.baseline and (shared or not self.pairing.peer(spec)):
                continue
            judged = trial.judged
            pending = PendingFailure.of(spec, judged, failure, shared)
            pending.force_triage = self.unit.work == "replay"
            if cause := cause_of(pending, self.causes):
                self._conclude(Conclusion(counted=cause))
                if not (survivor := self._survivor(spec, judged, failure, cause)):
                    continue
                judged, pending = survivor, PendingFailure.of(spec, survivor, failure, shared)
            self._sent[pending.group] += 1
            if self._sent[pending.group] <= _CASES_SENT_PER_GROUP or self.unit.work == "replay":
                pending.case = pack_case(judged.case)
            self.result.pending_failures.append(pending)

    def _survivor(self, spec: str, judged: JudgedCase, failure: Failure, cause: Cause) -> JudgedCase | None:
        """Test whether a cause hides another: for every replayed failure, and now and then a generated one."""
        if self._checks_left <= 0 or self.backends[spec].adapter.share < 1 or failure.kind == "hang":
            return None
        if self.unit.work != "replay" and not takes_share(judged.case, "removal", _REMOVAL_SHARE):
            return None
        self._checks_left -= 1
        survivor = self._triager(spec).survivor(judged, failure, cause)
        if self.unit.work == "fuzz" and self.backends[spec].restarts_quickly:
            self.backends[spec].retire()
        return survivor

    def _conclude(self, conclusion: Conclusion) -> None:
        result = self.result
        result.steps += conclusion.steps
        result.cut_short |= conclusion.postponed
        if conclusion.extension:
            result.extensions.append(conclusion.extension)
        if cause := conclusion.counted:
            key = f"{cause.backend} {cause.id}"
            result.counts[key] = result.counts.get(key, 0) + 1
        if conclusion.finding and conclusion.case:
            result.found.append(Found(conclusion.finding, pack_case(conclusion.case), conclusion.cause))

    def _triager(self, spec: str) -> Triager:
        return Triager(self.backends[spec], self.causes, self._defects(spec), self.pairing.peer(spec), self.stopped)

    def _defects(self, spec: str) -> list[Defect]:
        backend = self.backends[spec]
        version = backend.details.get("version", "")
        return [each for each in self.defects if each.backend == backend.adapter.name and each.affects(version)]


def _detail(trial: Trial) -> str:
    if trial.result == "inconclusive":
        return "it ran out of memory, was killed, or ran out of time on a very large result"
    if trial.result == "unspecified":
        return getattr(trial.judged.verdict, "reason", "")
    return "" if trial.is_judged else trial.reason.strip().rpartition("\n")[2]
