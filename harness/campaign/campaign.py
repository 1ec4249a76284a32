"""Decides which unit of work comes next, and takes in what each one gave.

Units run in rounds. Those of a round know only what earlier rounds found, and its results are taken in as a whole, in
order. So unless a clock cuts a round short, the findings do not depend on how many workers there are.
"""

import time
from collections.abc import Sequence

from convfuzz.harness.errors import UsageError
from convfuzz.harness.execution.packing import unpack_case
from convfuzz.harness.options.parsing import Options
from convfuzz.harness.triage.identify.causes import Cause, PendingFailure
from convfuzz.reports.merge import follow
from convfuzz.reports.record import Results
from convfuzz.reports.text import counted

from .backlog import Backlog, Novelty
from .budget import Budget, Effort, TimeBudget
from .checkpoint import Checkpoint
from .folder import Folder
from .inputs import Inputs
from .messages import Hello, UnitResult, WorkUnit
from .results_writer import ResultsWriter
from .work import Position, Work

_ROUND_UNITS = (2, 4, 8, 16, 32, 64)
_CHECKPOINT_SECONDS = 10.0
_CHECKPOINT_SHARE = 0.05
_UNTRIAGED_SAVED = 50
_BARREN_UNITS = 64


class Campaign:
    def __init__(
        self, options: Options, inputs: Inputs, folder: Folder, began: float, resumed: Checkpoint | None = None
    ) -> None:
        self._options, self._inputs, self._resumed = options, inputs, resumed
        state = resumed or Checkpoint(Results(), Position(), Effort())
        self.writer = ResultsWriter(options, folder, state.results, began)
        self.interrupted = False
        self._backlog = Backlog(state.causes, state.pending_failures)
        self._position = state.position
        self._budget = Budget(state.effort)
        if options.budget is not None:
            spent = sum(session.seconds for session in state.results.sessions)
            self._budget = TimeBudget(state.effort, options.budget - spent, began, len(options.gateways))
        self._round: dict[WorkUnit, UnitResult | None] = {}
        self._queue: list[WorkUnit] = []
        self._novelty: dict[WorkUnit, Novelty] = {}
        self._rounds = self._barren = 0
        self._postponed: list[PendingFailure] = []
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
        self._hello = first
        backends = [backend for backend in self._options.lineup.backends if backend.spec not in first.unavailable]
        self._specs = [backend.spec for backend in backends]
        fastest = max(backend.sketch().share for backend in backends)
        self.work = Work(self._options, self._inputs.items, self._position, fastest)
        if self._resumed:
            self.writer.add_digests(self.writer.folder.rewind_digests(self._resumed.digest_bytes))
        else:
            self.writer.folder.clear()
        self.writer.open(first, self._specs)
        self.checkpoint()

    def next_unit(self) -> WorkUnit | None:
        """None if there is nothing to do now; and if no unit is running either, the campaign is over."""
        if self.interrupted or self._budget.seconds_left() == 0:
            return None
        unit = self._dequeue()
        if unit is None and all(self._round.values()):
            self._end_round()
            self._plan_round()
            unit = self._dequeue()
        return unit

    def give_back(self, unit: WorkUnit) -> None:
        """The unit's worker was lost."""
        self._queue.insert(0, unit)

    def receive(self, unit: WorkUnit, result: UnitResult) -> None:
        self._round[unit] = result
        self.writer.add(result)
        fresh = [found for found in result.found if self.writer.record(found)]
        if unit.pending:
            self._budget.effort.add_triage(self._novelty.pop(unit), result.seconds, result.steps)
        else:
            self._budget.effort.fuzz_seconds += result.seconds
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
            causes, waiting = list(self._backlog.causes), self._unfinished()
            for result in filter(None, self._round.values()):
                causes += [found.cause for found in result.found if found.cause]
                waiting += result.pending_failures
            state = self._position, self._budget.effort, self.writer.digest_bytes
            Checkpoint(results, *state, causes, waiting, self._options.only).save(folder.progress)
        now = time.monotonic()
        self._earliest_checkpoint = now + (now - began) / _CHECKPOINT_SHARE
        self._next_checkpoint = max(now + _CHECKPOINT_SECONDS, self._earliest_checkpoint)

    def finish(self) -> Results:
        """Complete the results, and write them with their reports."""
        self._end_round()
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
            writer.warn("The run ended early, because known crashes and hangs explain every case that it draws.")
        results = writer.settle(self._budget.effort)
        results.model = self._inputs.model
        if self._inputs.previous:
            follow(results, self._inputs.previous)
        writer.folder.save_reports(results)
        return results

    def _record_untriaged(self) -> None:
        left = self._unfinished()
        self.writer.results.untriaged = len(left) + self._backlog.dropped
        novel = {}
        for pending in left:
            if pending.case and not any(cause.resembles(pending) for cause in self._backlog.causes):
                novel[pending.group] = pending
        for pending in list(novel.values())[:_UNTRIAGED_SAVED]:
            self.writer.folder.save_untriaged(unpack_case(pending.case))
        if novel:
            self.writer.warn(
                f"Triage did not reach {counted(len(novel), 'failure')} unlike any finding. "
                "Replay the folder untriaged to finish it."
            )

    def _unfinished(self) -> list[PendingFailure]:
        in_triage = [unit.pending for unit, result in self._round.items() if unit.pending and not result]
        return [*self._backlog, *self._postponed, *in_triage]

    def _plan_round(self) -> None:
        units = self.work.replays(_ROUND_UNITS[-1])
        self._position.replayed = not units
        if not units and self._may_fuzz():
            size = _ROUND_UNITS[min(self._rounds, len(_ROUND_UNITS) - 1)] * self._budget.round_factor
            units = list(self.work.generated(size, self.writer.results.cases))
            self._rounds += 1
        for novelty, pending in self._backlog.candidates():
            if pending.force_triage or self._budget.may_plan_triage(novelty, self.writer.results.cases):
                self._backlog.take(pending)
                self._queue.append(WorkUnit("triage", pending=pending))
                self._novelty[self._queue[-1]] = novelty
        self._queue += units
        self._round = dict.fromkeys(self._queue)
        waiting = self._waiting()
        hanging = [Cause.likeness(each.backend, each.ops, each.rules) for each in waiting if each.kind == "hang"]
        causes = sorted(self._backlog.causes, key=lambda cause: cause.id)
        for unit in self._queue:
            unit.backends, unit.causes = self._specs, causes
            if unit.work == "fuzz":
                unit.hanging = hanging

    def _may_fuzz(self) -> bool:
        return self._barren < _BARREN_UNITS and self._budget.may_fuzz(len(self._waiting()))

    def _waiting(self) -> list[PendingFailure]:
        return [*self._backlog.promising(), *(unit.pending for unit in self._queue if unit.pending)]

    def _dequeue(self) -> WorkUnit | None:
        """The round's first unit that the budget allows now. If there is none, the others are called off."""
        waiting = len(self._waiting())
        fuzzing = self._may_fuzz()
        for unit in self._queue:
            if unit.pending:
                allowed = unit.pending.force_triage or self._budget.may_start_triage(
                    self._novelty[unit], fuzzing=fuzzing
                )
            else:
                allowed = fuzzing or unit.work == "replay"
            if allowed:
                self._queue.remove(unit)
                unit.seconds = self._budget.seconds_left(waiting if unit.pending else 0)
                return unit
        for unit in self._queue:
            del self._round[unit]
            if unit.pending:
                self._backlog.add(unit.pending)
                del self._novelty[unit]
        self._queue = []
        return None

    def _end_round(self) -> None:
        for unit, result in list(self._round.items()):
            if result:
                self._learn(unit, result)
                del self._round[unit]

    def _learn(self, unit: WorkUnit, result: UnitResult) -> None:
        causes = [found.cause for found in result.found if found.cause]
        fruitful = any(cause not in self._backlog.causes for cause in causes)
        for cause in *causes, *result.extensions:
            self.writer.count(f"{cause.backend} {cause.id}", self._backlog.learn(cause))
        for pending in result.pending_failures:
            if known := self._backlog.add(pending):
                self.writer.count(f"{known.backend} {known.id}", 1)
        if unit.pending:
            self._backlog.note(unit.pending, fruitful=fruitful)
            if result.cut_short:
                self._postponed.append(unit.pending)
        if unit.work == "fuzz":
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
