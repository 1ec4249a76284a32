"""Decides which unit of work comes next, and takes in what each one gave.

Without a budget the campaign runs in lockstep: a round's units know only what earlier rounds found, and a round's
harvests are taken in as a whole, in order. So the findings do not depend on how many workers there are.
"""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from convfuzz.harness.errors import UsageError
from convfuzz.harness.execution.packing import unpack_case
from convfuzz.harness.triage.identify.causes import Cause, PendingFailure
from convfuzz.reports.record import Results
from convfuzz.reports.text import counted

from .backlog import Backlog, Novelty
from .budget import Budget, Effort
from .checkpoint import Checkpoint
from .folder import Folder
from .messages import Hello, UnitResult, WorkUnit
from .plan import Plan
from .results_writer import ResultsWriter
from .work import Position, Work

_ROUND_UNITS = (2, 4, 8, 16, 32, 64)
_CHECKPOINT_SECONDS = 10.0
_CHECKPOINT_SHARE = 0.05
_UNTRIAGED_SAVED = 50
_BARREN_UNITS = 64


@dataclass(eq=False)
class Unit:
    order: WorkUnit
    number: int | None = None
    novelty: Novelty = Novelty.FAMILIAR
    harvest: UnitResult | None = field(default=None, repr=False)


class Campaign:
    def __init__(
        self, plan: Plan, folder: Folder, *, began: float | None = None, resumed: Checkpoint | None = None
    ) -> None:
        began = time.monotonic() if began is None else began
        self.plan, self._resumed = plan, resumed
        state = resumed or Checkpoint(Results(), Position(), Effort())
        self.writer = ResultsWriter(plan, folder, state.results, began)
        self.backlog = Backlog(state.causes, state.pending_failures)
        self.specs: list[str] = []
        self.interrupted = False
        self._position = state.position
        spent = sum(session.seconds for session in state.results.sessions)
        self._budget = Budget(plan.budget, began - spent, plan.workers, state.effort)
        self._lockstep = plan.budget is None
        self._queue: deque[Unit] = deque()
        self._running: list[Unit] = []
        self._round: list[Unit] = []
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
            for choice in self.plan.lineup.choices:
                if why := hello.unavailable.get(choice.spec):
                    if not choice.optional:
                        raise UsageError(f"backend {choice.spec} cannot start: {why}")
                    first.unavailable[choice.spec] = why
        if self._hello:
            return
        self._hello = first
        choices = [choice for choice in self.plan.lineup.choices if choice.spec not in first.unavailable]
        self.specs = [choice.spec for choice in choices]
        self.work = Work(self.plan, self._position, max(choice.sketch().share for choice in choices))
        if self._resumed:
            self.writer.add_digests(self.writer.folder.rewind_digests(self._resumed.digest_bytes))
        else:
            self.writer.folder.clear()
        self.writer.open(first, self.specs)
        self.checkpoint()

    def next_unit(self) -> Unit | None:
        """None if there is nothing to do now; and if no unit is running either, the campaign is over."""
        if self.interrupted or self._budget.seconds_left == 0:
            return None
        if not self._queue and not (self._lockstep and self._running):
            self._plan_round()
        if not self._queue:
            return None
        unit = self._queue.popleft()
        self._running.append(unit)
        if not self._lockstep:
            self._brief([unit])
        return unit

    def give_back(self, unit: Unit) -> None:
        """The unit's worker was lost."""
        self._running.remove(unit)
        self._queue.appendleft(unit)

    def receive(self, unit: Unit, harvest: UnitResult) -> None:
        self._running.remove(unit)
        unit.harvest = harvest
        self.writer.add(harvest)
        fresh = [found for found in harvest.found if self.writer.record(found)]
        if unit.number is not None and not (self.interrupted and harvest.cut_short):
            self._position.open.remove(unit.number)
        if not self._lockstep:
            self._learn(unit)
        elif not self._running and not self._queue:
            self._end_round()
        now = time.monotonic()
        if now >= self._next_checkpoint or (fresh and now >= self._earliest_checkpoint):
            self.checkpoint()
        elif fresh:
            self._next_checkpoint = self._earliest_checkpoint

    def checkpoint(self) -> None:
        """After this the results open, and the run can resume, whatever happens to this process."""
        began = time.monotonic()
        folder, results = self.writer.folder, self.writer.settle()
        self.writer.session.triage_seconds = round(self._budget.effort.triage_seconds, 2)
        folder.save_results(results)
        if self.plan.chains:
            harvests = [unit.harvest for unit in self._round if unit.harvest]
            causes = [*self.backlog.causes, *(each.cause for one in harvests for each in one.found if each.cause)]
            waiting = [*self.backlog, *self._unfinished(), *(each for one in harvests for each in one.pending_failures)]
            state = self._position, self._budget.effort, self.writer.digest_bytes
            Checkpoint(results, *state, causes, waiting, self.plan.only).save(folder.progress)
        now = time.monotonic()
        self._earliest_checkpoint = now + (now - began) / _CHECKPOINT_SHARE
        self._next_checkpoint = max(now + _CHECKPOINT_SECONDS, self._earliest_checkpoint)

    def finish(self) -> Results:
        """Close the books. The caller writes the reports."""
        self._end_round()
        writer = self.writer
        writer.session.ended = "interrupted" if self.interrupted else "complete"
        writer.session.triage_seconds = round(self._budget.effort.triage_seconds, 2)
        if self.interrupted:
            self.checkpoint()
        else:
            writer.folder.progress.unlink(missing_ok=True)
        left = [*self.backlog, *self._unfinished()]
        writer.results.untriaged = len(left) + self.backlog.dropped
        novel = {
            each.group: each for each in left if each.case and not any(c.resembles(each) for c in self.backlog.causes)
        }
        for pending in list(novel.values())[:_UNTRIAGED_SAVED]:
            writer.folder.save_untriaged(unpack_case(pending.case))
        if novel:
            writer.warn(
                f"Triage did not reach {counted(len(novel), 'failure')} unlike any finding. "
                "Replay the folder untriaged to finish it."
            )
        if self._barren >= _BARREN_UNITS:
            writer.warn("The run ended early, because known crashes and hangs explain every case that it draws.")
        return writer.settle()

    def _unfinished(self) -> list[PendingFailure]:
        return [*self._postponed, *self._in_triage()]

    def _in_triage(self) -> list[PendingFailure]:
        return [unit.order.pending for unit in (*self._running, *self._queue) if unit.order.pending]

    def _plan_round(self) -> None:
        size = _ROUND_UNITS[min(self._rounds, len(_ROUND_UNITS) - 1)] if self._lockstep else 1
        units = [Unit(order) for order in self.work.replays(_ROUND_UNITS[-1] if self._lockstep else 1)]
        if not units and not any(unit.order.work == "replay" for unit in self._running):
            self._position.replayed = True
        if not units and self._barren < _BARREN_UNITS and self._budget.may_fuzz(len(self.backlog.promising())):
            self._rounds += 1
            units = [Unit(order, number) for number, order in self.work.generated(size, self.writer.results.cases)]
        units[:0] = self._inquiries(fuzzing=bool(units))
        self._queue.extend(units)
        if self._lockstep:
            self._round = units
            self._brief(units)

    def _inquiries(self, *, fuzzing: bool) -> list[Unit]:
        units: list[Unit] = []
        candidates = self.backlog.candidates(self._in_triage())
        if not self._lockstep:
            candidates.sort(key=lambda candidate: self._budget.turn(*candidate))
        for novelty, pending in candidates:
            if not self._lockstep and len(units) > 2:
                break
            if pending.force_triage or self._budget.may_triage(novelty, self.writer.results.cases, fuzzing=fuzzing):
                self.backlog.take(pending)
                units.append(Unit(WorkUnit("triage", pending=pending), novelty=novelty))
        return units

    def _brief(self, units: Sequence[Unit]) -> None:
        """Tell units what is known by now."""
        promising = self.backlog.promising()
        hangs = [each for each in (*promising, *self._in_triage()) if each.kind == "hang"]
        hanging = [Cause.likeness(each.backend, each.ops, each.rules) for each in hangs]
        causes = sorted(self.backlog.causes, key=lambda cause: cause.id)
        for unit in units:
            seconds = self._budget.seconds_left
            if unit.order.pending:
                seconds = self._budget.inquiry_seconds(len(promising))
            held_back = hanging if unit.order.work == "fuzz" else []
            unit.order = replace(unit.order, backends=self.specs, causes=causes, hanging=held_back, seconds=seconds)

    def _end_round(self) -> None:
        for unit in self._round:
            if unit.harvest:
                self._learn(unit)
        self._round = []

    def _learn(self, unit: Unit) -> None:
        harvest, effort = unit.harvest, self._budget.effort
        assert harvest is not None
        causes = [found.cause for found in harvest.found if found.cause]
        fruitful = any(cause not in self.backlog.causes for cause in causes)
        for cause in *causes, *harvest.extensions:
            self.writer.count(f"{cause.backend} {cause.id}", self.backlog.learn(cause))
        for each in harvest.pending_failures:
            if known := self.backlog.add(each):
                self.writer.count(f"{known.backend} {known.id}", 1)
        if pending := unit.order.pending:
            effort.add_inquiry(pending, unit.novelty, harvest.seconds, harvest.steps)
            self.backlog.note(pending, fruitful=fruitful)
            self._postponed += [pending] * harvest.cut_short
        else:
            effort.fuzz_seconds += harvest.seconds
        if unit.order.work == "fuzz":
            self._barren = 0 if harvest.digests else self._barren + 1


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
