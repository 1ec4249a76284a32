"""Decides which unit of work comes next, and takes in what each one gave.

Units run in rounds, and a round's results are taken in as a whole, in order. Two rounds run at once, and a round knows
only what those before the last one found. So the findings do not depend on how many workers there are, and a worker
seldom waits for the others. A time budget rules out repeating a run anyway, and there each result is taken in at once.
"""

import time
from collections.abc import Container, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import chain

from convfuzz.corpus.severity import reaches, severity_of
from convfuzz.harness.errors import UsageError
from convfuzz.harness.execution.limits import Limits
from convfuzz.harness.execution.packing import unpack_case
from convfuzz.harness.options.parsing import Options
from convfuzz.harness.triage.identify.pending import PendingFailure
from convfuzz.reports.history import follow
from convfuzz.reports.record import Results
from convfuzz.reports.text import counted

from .backlog import GRAVE, Backlog, tier_of
from .budget import Budget, Effort, TimeBudget
from .checkpoint import Checkpoint, models_of
from .folder import Folder
from .inputs import Inputs
from .messages import Forecast, Hello, UnexplainedHang, UnitResult, WorkUnit
from .results_writer import ResultsWriter
from .search import Search
from .sharing import Sharing
from .work import Position, Work

_MOST_ROUND_UNITS = 64
_REPLAYS_PER_UNIT = 2
_CHECKPOINT_SECONDS = 10.0
_CHECKPOINT_SHARE = 0.01
_UNTRIAGED_SAVED = 50
_BARREN_UNITS = 64
_DIGITS_PER_CASE = 32


class Campaign:
    def __init__(
        self, options: Options, inputs: Inputs, folder: Folder, began: float, resumed: Checkpoint | None = None
    ) -> None:
        self._options, self._inputs, self._resumed = options, inputs, resumed
        state = resumed or Checkpoint(Results(), Position(), Effort())
        self.writer = ResultsWriter(options, folder, state.results, began)
        self.interrupted = False
        self._backlog = Backlog(state.pending)
        self._known = sorted(dict.fromkeys(state.known), key=repr)
        self._forecasts = state.forecasts
        self._position, self._progress = state.position, state.search
        self._budget = Budget(state.effort)
        if options.budget is not None:
            spent = sum(session.seconds for session in state.results.sessions)
            self._budget = TimeBudget(state.effort, options.budget - spent, began, len(options.gateways))
        self._open: dict[WorkUnit, UnitResult | None] = {}
        """The units that are planned, and whose results are not yet taken in."""
        self._latest: set[WorkUnit] = set()
        """Those of the later round."""
        self._cases = 0
        self._queue: list[WorkUnit] = []
        self._barren = self._skipped_replays = 0
        self._hello: Hello | None = None
        self._next_checkpoint = self._earliest_checkpoint = 0.0

    @property
    def started(self) -> bool:
        return self._hello is not None

    def greet(self, hellos: Sequence[Hello]) -> None:
        """Check that all workers run the same thing, and begin."""
        first = self._hello or hellos[0]
        for hello in hellos:
            _check_alike(first, hello)
            for backend in self._options.lineup.backends:
                if why := hello.unavailable.get(backend.spec):
                    if not backend.optional:
                        raise UsageError(f"backend {backend.spec} cannot start: {why}")
                    first.unavailable[backend.spec] = why
        if self._hello:
            return
        backends = [backend for backend in self._options.lineup.backends if backend.spec not in first.unavailable]
        if all(backend.spec == self._options.lineup.baseline for backend in backends):
            reasons = "; ".join(f"{spec}: {why}" for spec, why in first.unavailable.items())
            raise UsageError(f"no backend can start. {reasons}")
        self._specs = [backend.spec for backend in backends]
        sharing = Sharing(self._options, {spec: Limits.restored(first.limits.get(spec, [])) for spec in self._specs})
        sharing.check()
        self._hello = first
        shares = {backend.spec: backend.sketch().share for backend in backends}
        self.work = Work(self._options, self._inputs.items, self._position, max(shares.values()), sharing)
        self._search = Search(self._options, self._progress, self._inputs.parents(self._options), shares)
        if self._resumed:
            self.writer.add_digests(self.writer.folder.rewind_digests(self._resumed.digest_bytes))
        else:
            self.writer.folder.clear()
        self.writer.open(first, self._specs, sharing)
        self._budget.begin()
        self.checkpoint()

    def next_unit(self) -> WorkUnit | None:
        """None if there is nothing to do now; and if no unit is running either, the campaign is over."""
        if self.interrupted:
            return None
        unit = self._dequeue()
        while unit is None and self._may_plan():
            may_bring_more = bool(self._latest) or not self._position.replayed
            self._take_in(but=self._latest)
            self._plan_round()
            unit = self._dequeue()
            if not may_bring_more:
                break
        return unit

    def give_back(self, unit: WorkUnit) -> None:
        """The unit's worker was lost."""
        self._queue.insert(0, unit)

    def receive(self, unit: WorkUnit, result: UnitResult) -> None:
        if unit.items and self.interrupted and result.cut_short:
            self._position.replayed = False
        self._open[unit] = result
        fresh = self.writer.add(result)
        if not self._budget.is_repeatable:
            self._take_in()
        if unit.number is not None and not (self.interrupted and result.cut_short):
            self._position.open.remove(unit.number)
        if fresh:
            self._next_checkpoint = self._earliest_checkpoint
        if time.monotonic() >= self._next_checkpoint:
            self.checkpoint()

    def checkpoint(self) -> None:
        """After this the results open, and the run can resume, whatever happens to this process."""
        began = time.monotonic()
        folder, results = self.writer.folder, self.writer.settle(self._budget.effort)
        folder.save_results(results)
        if self._options.chains:
            known, waiting = list(self._known), self._unfinished()
            progress = deepcopy(self._progress) if any(self._open.values()) else self._progress
            effort = deepcopy(self._budget.effort)
            for unit, result in self._open.items():
                if result:
                    known += [found.fingerprint for found in result.found]
                    waiting += result.pending
                    effort.add(unit, result)
                    if unit.work == "fuzz":
                        progress.add(result)
            is_replaying = any(unit.items and not result for unit, result in self._open.items())
            position = replace(self._position, replayed=self._position.replayed and not is_replaying)
            state = position, effort, self.writer.digest_bytes, known, waiting, self._forecasts
            Checkpoint(results, *state, progress, self._options.only, models_of(self._options)).save(folder.progress)
        now = time.monotonic()
        self._earliest_checkpoint = now + (now - began) / _CHECKPOINT_SHARE
        self._next_checkpoint = max(now + _CHECKPOINT_SECONDS, self._earliest_checkpoint)

    def finish(self) -> Results:
        """Complete the results, and write them with their reports."""
        self._take_in()
        writer = self.writer
        writer.session.ended = "interrupted" if self.interrupted else "complete"
        if self.interrupted:
            self.checkpoint()
        else:
            writer.folder.progress.unlink(missing_ok=True)
        for warning in *self._inputs.refused, *self._inputs.warnings:
            writer.warn(warning)
        self._record_untriaged()
        if self._barren >= _BARREN_UNITS:
            why = "every case that it draws is likely to meet a known hang"
            if self._options.like:
                why = f"the model's layers have no valid neighbours, or {why}"
            writer.warn(f"The run ended early, because {why}.")
        if self._skipped_replays:
            writer.warn(f"The budget was too short to replay {counted(self._skipped_replays, 'stored case')}.")
        results = writer.settle(self._budget.effort)
        results.model = self._inputs.model
        if self._inputs.previous:
            follow(results, self._inputs.previous)
        writer.folder.save_reports(results)
        return results

    def _record_untriaged(self) -> None:
        left, results = self._unfinished(), self.writer.results
        results.untriaged = len(left) + self._backlog.dropped
        results.unexplained = sum(map(self._might_fail_the_run, left))
        for pending in list({pending.group: pending for pending in left}.values())[:_UNTRIAGED_SAVED]:
            self.writer.folder.save_untriaged(unpack_case(pending.case))
        if left:
            self.writer.warn(
                f"Triage did not reach {counted(len(left), 'failure')}. Replay the folder untriaged to finish it."
            )

    def _might_fail_the_run(self, pending: PendingFailure) -> bool:
        if pending.shared or pending.backend == self._options.lineup.baseline:
            return False
        at_worst = severity_of(pending.kind, is_ordinary=True, absurd=False)
        return reaches(self._options.fail_on, pending.kind, at_worst)

    def _unfinished(self) -> list[PendingFailure]:
        in_triage = [pending for unit, result in self._open.items() if not result for pending in unit.pending]
        return [*self._backlog, *in_triage]

    def _may_plan(self) -> bool:
        earlier = (result for unit, result in self._open.items() if unit not in self._latest)
        return not self._budget.is_repeatable or all(earlier)

    def _cases_foreseen(self) -> int:
        """About how many there will be when the open units are done, whichever of them are done by now."""
        generating = [unit.count for unit in self._open if unit.number is not None and self._budget.is_repeatable]
        if not generating:
            self._cases = self.writer.results.cases
        return self._cases + sum(generating)

    def _plan_round(self) -> None:
        units, size, cases = [], self._round_size(), self._cases_foreseen()
        in_triage = [unit.pending for unit in self._open if unit.pending]
        if self._may_fuzz():
            units = list(self.work.generated(size, cases))
            if self._budget.is_repeatable:
                self._search.plan([unit for unit in units if unit.work == "fuzz"], cases, self._open)
        replays = self.work.replays(_REPLAYS_PER_UNIT * size if units else _MOST_ROUND_UNITS)
        self._position.replayed = not replays
        hangs = dict.fromkeys(
            UnexplainedHang(each.backend, tuple(each.ops), each.rule, each.severity)
            for each in chain(self._backlog, *in_triage)
            if each.kind == "hang"
        )
        if not self._options.chains or self._budget.may_plan_triage(cases):
            batches = self._backlog.take([batch[0] for batch in in_triage])
            self._queue = [WorkUnit("triage", pending=batch) for batch in batches]
        self._queue = replays + self._queue + units
        self._open |= dict.fromkeys(self._queue)
        self._latest = set(self._queue) if self._budget.is_repeatable else set()
        for unit in units:
            if unit.work == "fuzz":
                unit.hanging = list(hangs)

    def _round_size(self) -> int:
        """Rounds grow with the run, so that many workers have something to do, and since there is less to learn."""
        return self._budget.round_size(min(1 + self._position.issued // 4, _MOST_ROUND_UNITS))

    def _may_fuzz(self) -> bool:
        fresh = (pending for result in self._open.values() if result for pending in result.pending)
        queued = (unit.pending[0] for unit in self._queue if unit.pending)
        waiting = {(each.group, tier_of(each)) for each in (*self._backlog, *fresh, *queued)}
        if self.writer.is_failing:
            # The run's colour is settled, so the lesser failures keep to their shares.
            waiting = {(group, tier) for group, tier in waiting if tier == GRAVE}
        return self._barren < _BARREN_UNITS and self._budget.may_fuzz(len(waiting))

    def _dequeue(self) -> WorkUnit | None:
        """The round's first unit that the budget allows now. If there is none, the others are called off."""
        fuzzing, overtime = self._may_fuzz(), not self.writer.is_failing

        def is_allowed(unit: WorkUnit) -> bool:
            if unit.work == "triage":
                return self._budget.may_start_triage(unit.pending[0], fuzzing=fuzzing, overtime=overtime)
            return self._budget.may_replay() if unit.work == "replay" else fuzzing

        for unit in self._queue:
            if is_allowed(unit):
                self._queue.remove(unit)
                if not unit.backends:  # One that was given back runs as it would have.
                    unit.backends, unit.known, unit.forecasts = self._specs, self._known, self._forecasts
                unit.seconds = self._budget.seconds_left(overtime=overtime and unit.work == "triage")
                if unit.work == "fuzz" and not (self._budget.is_repeatable or unit.broods):
                    running = [each for each, result in self._open.items() if not result]
                    self._search.plan([unit], self.writer.results.cases, running)
                return unit
        for unit in self._queue:
            del self._open[unit]
            self._backlog.add(unit.pending)
            self._skipped_replays += len(unit.items)
        self._queue = []
        return None

    def _take_in(self, but: Container[WorkUnit] = ()) -> None:
        for unit, result in list(self._open.items()):
            if result and unit not in but:
                self._learn(unit, result)
                del self._open[unit]

    def _learn(self, unit: WorkUnit, result: UnitResult) -> None:
        self._budget.effort.add(unit, result)
        self._cases += len(result.digests) // _DIGITS_PER_CASE
        if result.found:
            self._known = sorted(dict.fromkeys([*self._known, *(each.fingerprint for each in result.found)]), key=repr)
        self._backlog.add(result.pending)
        for key, forecast in result.forecasts.items():
            total = self._forecasts.get(key, Forecast())
            total = Forecast(total.runs + forecast.runs, total.failures + forecast.failures)
            self._forecasts = {**self._forecasts, key: total}
        if unit.work == "fuzz":
            self._progress.add(result)
            self._barren = 0 if result.digests else self._barren + 1


def _check_alike(first: Hello, other: Hello) -> None:
    def identity(hello: Hello) -> dict[str, str]:
        own = {name: hello.versions.get(name, "") for name in ("convfuzz", "hypothesis", "numpy", "source")}
        return own | {spec: details.get("version", "") for spec, details in hello.details.items()}

    mine, theirs = identity(first), identity(other)
    for name in mine.keys() & theirs.keys():
        if mine[name] != theirs[name]:
            what = "convfuzz's source" if name == "source" else name
            raise UsageError(
                f"the hosts differ in {what}: {mine[name]} and {theirs[name]}. Install the same on all, or give each "
                "host a --shard and merge them with `convfuzz report`"
            )
