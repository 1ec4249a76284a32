"""A running backend: puts cases to its workers, and has each outcome judged."""

import os
from collections import deque
from collections.abc import Callable, Collection, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from traceback import format_exc
from types import MappingProxyType
from zlib import crc32

from convfuzz.harness.adapter import Adapter, Outcome, Variant
from convfuzz.harness.adapter.processor import instruction_sets
from convfuzz.harness.adapter.spread import is_for_kernels
from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.oracles.model import Case, Valid
from convfuzz.strategies.support import UNLIMITED, Support

from .blame import Task
from .bundling import Bundler
from .isolation import Run
from .judging import JudgedCase, Trial, assess
from .limits import Limits
from .meter import TOO_SLOW
from .pace import Pace, Timer
from .value_sets import ValueSets, and_value_sets, runs_value_sets, with_value_sets, without_value_sets
from .workers import MAIN, Watched, Workers

_RUNS_PER_MESSAGE = 64
_HASTE = 0.25
"""The share of its deadline that a generated case gets if it is invalid or absurd. Triage confirms a hang."""
_BROKEN_OFF = ("crash", "memory", "harness_error")
_SMALL_LAYER = 1 << 13
_ELEMENTS_PER_DEADLINE = 100_000
_PRODUCTS_PER_DEADLINE = 20_000_000
"""The plain loops to which a runtime falls back for 16-bit floats do about eight times as many in a second."""


def takes_share(case: Case, name: str, share: float) -> bool:
    """A seeded choice that depends on the case alone, not on which worker runs it."""
    return share >= 1 or (share > 0 and crc32(name.encode() + case.digest) < share * 2**32)


def suits_a_layer(case: Case, variant: Variant) -> bool:
    """Each circumstance alone. Their many combinations are dear at true size, so a large case takes a share of them."""
    if not (variant.worker and (variant.threads > 1 or variant.guards_heap)):
        return True
    elements = sum(tensor.data.size for tensor in case.tensors.values())
    return takes_share(case, variant.name, _SMALL_LAYER / max(elements, 1))


class Backend:
    def __init__(self, spec: str, adapter: Adapter, asked: Support = UNLIMITED) -> None:
        """Begin to load the runtime; `start` waits for it. `asked` is the user's declaration of support."""
        self.spec = spec
        self.adapter = adapter
        self._workers = Workers(adapter)
        self._worker = self._workers[MAIN].worker
        self.restarts_quickly = self._workers[MAIN].restarts_quickly
        self._bundler = Bundler(adapter, self._worker)
        self._pace = Pace() if adapter.has_unknown_speed else None
        self._missing_kernels: dict[Hashable, str] = {}
        self._suspect_workers: set[str] = set()
        self.details: dict[str, str] = {}
        self._asked = asked
        self.limits = Limits()

    def start(self) -> None:
        self.adapter.started(self._worker.start())
        self.limits = Limits.of(self.adapter, self._asked)
        self.details = {**self.adapter.details, "processor": instruction_sets({**os.environ, **self.adapter.build.env})}

    @property
    def missing_workers(self) -> dict[str, str]:
        """Further details: the workers that were needed so far and could not start, each with the reason."""
        return {f"not run: {name}": reason for name, reason in self._workers.unavailable.items()}

    def outside(self, judged: JudgedCase) -> str | None:
        """Why the backend may not be sent this case."""
        return self.limits.strict.outside(judged.case, judged.verdict, judged.node_views)

    def is_warm(self, variant: Variant) -> bool:
        return self._worker.is_up and bool(self._startable([variant])) and self._workers[variant.worker].worker.is_up

    def take_culprits(self) -> list[Trial]:
        """Trials that had ended when they were found to have killed a later one."""
        culprits = []
        for watched in self._workers:
            culprits += watched.blamer.culprits
            watched.blamer.culprits = []
        return culprits

    def take_lost_workers(self) -> int:
        """How many workers someone else has killed since the last call."""
        lost = 0
        for watched in self._workers:
            lost += watched.blamer.lost_workers
            watched.blamer.lost_workers = 0
        return lost

    def retire(self) -> None:
        for watched in self._workers:
            watched.worker.retire()

    def retire_suspects(self) -> None:
        """Those that a failing case, or a probe of one, may have damaged. A fork costs as much as dozens of cases."""
        while self._suspect_workers:
            if (watched := self._workers[self._suspect_workers.pop()]).restarts_quickly:
                watched.worker.retire()

    def close(self) -> None:
        for watched in self._workers:
            watched.worker.close()

    def examine(
        self,
        judged_cases: Sequence[JudgedCase],
        *,
        every_variant: bool = False,
        forced: Mapping[JudgedCase, Collection[str]] = MappingProxyType({}),
        only: Mapping[JudgedCase, Callable[[Variant], bool]] = MappingProxyType({}),
        value_sets: Mapping[JudgedCase, ValueSets] = MappingProxyType({}),
        hanging: Container[JudgedCase] = (),
        skip: Callable[[JudgedCase], bool] = lambda judged: False,
        on_hang: Callable[[JudgedCase], object] = lambda judged: None,
        stopped: Callable[[], bool] = lambda: False,
    ) -> list[Trial | None]:
        """Run many cases. One that is skipped, or that is not reached before `stopped`, has no trial.

        `forced` names offered variants that a case takes whatever their share, and `only` narrows its variants. Those
        of its `value_sets` that do not pass become its trial's `suspects`. One known to be `hanging` is cut short.

        Valid cases go first, since a runtime that accepts bad input may damage its own memory.
        """
        trials = [Trial(judged) for judged in judged_cases]
        for trial in trials:
            if reason := self.outside(trial.judged):
                trial.reason = f"its declaration leaves out {reason}"
        skipped = {trial for trial in trials if not trial.reason and skip(trial.judged)}
        wanted = {
            trial: self._variants(trial.judged, every_variant, forced.get(trial.judged, ()))
            for trial in sorted(trials, key=lambda trial: not isinstance(trial.judged.verdict, Valid))
            if trial not in skipped and not trial.reason
        }
        for trial, variants in wanted.items():
            if trial.judged in only:
                variants[:] = filter(only[trial.judged], variants)
            if (sets := value_sets.get(trial.judged)) and self.adapter.takes_values_for(trial.judged.case, sets.name):
                variants[:] = and_value_sets(variants)
        if not every_variant:
            for trial, variants in wanted.items():
                own = [variant for variant in variants if not variant.worker]
                self._bundler.add(trial, own, value_sets.get(trial.judged))
            self._bundler.run()
        tasks: list[Task] = []
        for trial, variants in wanted.items():
            if trial.runs:
                variants = [variant for variant in variants if variant.share < 1 or variant.worker]
            elif not every_variant and (reason := self._missing_kernels.get(self._kernel_key(trial))):
                trial.reason, variants = reason, []
            if variants:
                is_hasty = not (every_variant or self._pace or is_for_kernels(trial.judged.case, trial.judged.verdict))
                patience = _HASTE if is_hasty or trial.judged in hanging else 1
                tasks += self._task(trial, variants, patience, value_sets.get(trial.judged))
        skipped |= self._run_on_each_worker(tasks, skip, on_hang, stopped)
        for task in tasks:
            self._conclude(task.trial)
        for trial in wanted:
            if sets := value_sets.get(trial.judged):
                sets.judge(trial)
        if any(trial.result == "hang" for trial in trials):
            # Which look-alikes ran before the hang depends on the bundles, and so on the worker. None of them counts.
            skipped |= {trial for trial in trials if not trial.failures and skip(trial.judged)}
        self._suspect_workers.update(name for trial in trials for name in _may_have_damaged(trial))
        self.retire_suspects()
        return [None if trial in skipped else trial for trial in trials]

    def probe(
        self,
        judged: JudgedCase,
        *,
        variant: str | None = None,
        only: Callable[[Variant], bool] | None = None,
        fresh: bool = False,
        patience: float = 1.0,
        times: int = 1,
        backtrace: bool = False,
        alone: bool = False,
    ) -> Trial:
        """Run a case `times` over under the first variant, `variant` and those that `only` admits; else under all.

        If `variant` is to run `alone`, the first runs only where the case lacks that.
        """
        trial = Trial(judged)
        offered = self._variants(judged, every_variant=True, forced=[variant or ""])
        further = [each for each in offered[1:] if each.name == variant or (only(each) if only else variant is None)]
        variants = (self._startable(further) if alone else []) or self._startable(offered[:1] + further)
        for task in self._task(trial, variants, patience):
            if fresh:
                for each in variants:
                    self._workers[each.worker].worker.retire()
            for each in variants:
                if each.name != variant and any(_is_stuck(*run) for run in trial.runs):
                    continue  # It would most likely use up its deadline too.
                run = task.run._replace(variants=[each.name] * times)
                trial.runs.append((each, self._workers[each.worker].blamer.run_alone([run], backtrace)))
        assess(trial, self.adapter)
        self._suspect_workers.update(variant.worker for variant, _ in trial.runs)
        return trial

    def probe_suspects(self, trial: Trial) -> list[Trial]:
        """Those of its value sets that fail alone too. If none explains why their run broke off, the case is blamed."""
        if trial.run_of_sets is None:
            return []
        variant, outcome = trial.run_of_sets
        suspects = [judged for judged in map(JudgedCase, trial.suspects) if not self.outside(judged)]
        trials = [self.probe(judged, variant=variant.name, alone=True) for judged in suspects]
        failing = [each for each in trials if each.failures]
        if not failing and len(suspects) == len(trial.suspects) and outcome.status in _BROKEN_OFF:
            trial.runs.append(trial.run_of_sets)
            assess(trial, self.adapter)
        return failing

    def _variants(self, judged: JudgedCase, every_variant: bool, forced: Collection[str] = ()) -> list[Variant]:
        offered = self.adapter.variants(judged.case, judged.verdict)
        if every_variant:
            return [each for each in offered if not each.observes and (each.share or each.name in forced)]
        return [
            variant
            for variant in offered
            if variant.name in forced or takes_share(judged.case, variant.name, variant.share)
        ]

    def _startable(self, variants: Sequence[Variant]) -> list[Variant]:
        self._workers.start(variant.worker for variant in variants)
        return [variant for variant in variants if variant.worker not in self._workers.unavailable]

    def _task(
        self, trial: Trial, variants: Sequence[Variant], patience: float = 1.0, sets: ValueSets | None = None
    ) -> list[Task]:
        """The task for a trial, or none if the adapter has settled it already."""
        case = trial.judged.case
        try:
            request = self.adapter.request(case, trial.judged.verdict)
        except Unsupported as unsupported:
            trial.reason = str(unsupported)
            return []
        except Exception:
            trial.result, trial.reason = "harness_error", format_exc()
            trial.runs.append((Variant("adapter"), Outcome("harness_error", message=trial.reason)))
            return []
        trial.emulated = request.emulated
        if sets and any(map(runs_value_sets, variants)):
            request = with_value_sets(self.adapter, request, {"": sets})
        work = trial.judged.elements / _ELEMENTS_PER_DEADLINE + trial.judged.products / _PRODUCTS_PER_DEADLINE
        deadline = self.adapter.deadline * patience * request.patience * (1 + work)
        timer = Timer(self._pace, trial.judged, patience) if self._pace else None
        return [Task(trial, variants, Run(request, [variant.name for variant in variants], deadline, timer))]

    def _conclude(self, trial: Trial) -> None:
        """Judge a trial that ran alone, and learn from it what need not run alone, or at all, in future."""
        assess(trial, self.adapter)
        if trial.result == "pass":
            self._bundler.learn(trial)
        elif trial.result == "unsupported" and _has_no_kernel(trial) and (key := self._kernel_key(trial)):
            self._missing_kernels[key] = trial.reason

    def _kernel_key(self, trial: Trial) -> Hashable | None:
        return self.adapter.kernel_key(trial.judged.case, trial.judged.verdict)

    def _run_on_each_worker(
        self,
        tasks: Sequence[Task],
        skip: Callable[[JudgedCase], bool],
        on_hang: Callable[[JudgedCase], object],
        stopped: Callable[[], bool],
    ) -> set[Trial]:
        """The main worker goes first. A case that has hung, or that has no kernel there, goes no further."""
        skipped = self._run_tasks(self._workers[MAIN], deque(_parts(tasks, MAIN)), skip, on_hang, stopped)
        tasks = [task for task in tasks if task.trial not in skipped and not _has_no_kernel(task.trial)]
        names = sorted({variant.worker for task in tasks for variant in task.variants} - {MAIN})
        if not stopped():
            self._workers.start(names)
        for name in names:
            parts = [part for part in _parts(tasks, name) if not _has_hung(part.trial)]
            if stopped():
                skipped |= {part.trial for part in parts if not part.trial.runs}
            elif name not in self._workers.unavailable:
                queue = deque(part for part in parts if not skip(part.trial.judged))
                skipped |= self._run_tasks(self._workers[name], queue, skip, on_hang, stopped)
        return skipped

    def _run_tasks(
        self,
        watched: Watched,
        queue: deque[Task],
        skip: Callable[[JudgedCase], bool],
        on_hang: Callable[[JudgedCase], object],
        stopped: Callable[[], bool],
    ) -> set[Trial]:
        """Run the queue in messages of many tasks, and return the trials that were not run."""
        skipped: set[Trial] = set()
        while queue:
            batch = [queue.popleft() for _ in range(min(len(queue), _RUNS_PER_MESSAGE))]
            outcomes = watched.worker.run([task.run for task in batch])
            for position, task in enumerate(batch):
                if stopped():
                    watched.worker.retire()
                    return skipped | {left.trial for left in (*batch[position:], *queue)}
                done = self._take(watched, task, outcomes)
                if done is None:
                    continue
                rest = batch[position + 1 :]
                if _has_hung(task.trial):
                    on_hang(task.trial.judged)
                    skipped |= {left.trial for left in (*rest, *queue) if skip(left.trial.judged)}
                    queue = deque(left for left in (*rest, *queue) if left.trial not in skipped)
                    break
                queue.extendleft(reversed(rest))
                variants = task.variants[done:]
                if any(outcome.status != "ok" for _, outcome in task.trial.runs):
                    variants = without_value_sets(variants)
                if variants:
                    queue.appendleft(task.under(variants))
                break
        return skipped

    def _take(self, watched: Watched, task: Task, outcomes: Iterator[Outcome]) -> int | None:
        """Record a task's outcomes. If the worker was lost on the way, return how many variants are done."""
        for done, variant in enumerate(task.variants):
            outcome = next(outcomes, None)
            if outcome is None:
                return done
            if outcome.status == "crash":
                task.trial.runs.append(watched.blamer.blame(task, variant, outcome))
                return done + 1
            if outcome.status == "hang":
                task.trial.runs.append(watched.blamer.blame_hang(task, variant, outcome))
                return done + 1
            if outcome.status == "rejected" and watched.blamer.doubts_refusal(task, outcome):
                task.trial.runs.append((variant, watched.blamer.blame_refusal(task, variant, outcome)))
                return done + 1
            task.trial.runs.append((variant, outcome))
        watched.blamer.remember(task)
        return None


def _parts(tasks: Iterable[Task], worker: str) -> Iterator[Task]:
    """What one worker has to do of these tasks."""
    for task in tasks:
        if variants := [variant for variant in task.variants if variant.worker == worker]:
            yield task.under(variants)


def _has_hung(trial: Trial) -> bool:
    return any(outcome.status == "hang" and not runs_value_sets(variant) for variant, outcome in trial.runs)


def _is_stuck(variant: Variant, outcome: Outcome) -> bool:
    """As opposed to slow, or waiting for a core."""
    return outcome.status == "hang" and outcome.phase != TOO_SLOW and variant.threads == 1


def _has_no_kernel(trial: Trial) -> bool:
    return {(outcome.status, outcome.phase) for _, outcome in trial.runs} == {("unsupported", "load")}


def _may_have_damaged(trial: Trial) -> list[str]:
    """The workers that gave a wrong result, or accepted a case which is not valid."""
    if isinstance(trial.judged.verdict, Valid):
        return [each.variant.worker for each in trial.failures if each.outcome.status != "rejected"]
    return [variant.worker for variant, outcome in trial.runs if outcome.status == "ok"]
