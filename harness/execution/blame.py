"""Finds out whose fault a worker's death, hang or odd refusal was: the case in flight, an earlier one, or nobody's."""

import re
import time
from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from convfuzz.harness.adapter import Adapter, Outcome, Variant
from convfuzz.oracles.model import ErrorClass, Valid

from . import deaths
from .isolation import Run, Worker
from .judging import UNREPEATED, Trial, assess
from .siblings import with_heap_guarded
from .value_sets import followed

_TRIES_ALONE = 10
_REPEATS_OF_DAMAGE = 8
_TRIES_IF_KILLED = 8
_PROMPT_DEATHS = 5
_PROMPT_SECONDS = 0.25
_REMEMBERED_RUNS = 256
_REPEATED_SUSPECTS = 48
_HASTE = 0.25
"""The share of its deadline that a hanging case gets with a guarded heap. An overrun comes before the hang."""


class Task(NamedTuple):
    trial: Trial
    variants: Sequence[Variant]
    run: Run

    def under(self, variants: Sequence[Variant]) -> "Task":
        return Task(self.trial, variants, self.run._replace(variants=[variant.name for variant in variants]))


class _Overrun(NamedTuple):
    trial: Trial
    guarded: Variant
    death: Outcome


def _repeated(task: Task, variant: Variant, times: int) -> Task:
    return Task(task.trial, [variant], task.run._replace(variants=[variant.name] * times))


def _by_variant(tasks: Sequence[Task]) -> list[Task]:
    return [_repeated(task, variant, 1) for task in tasks for variant in task.variants]


def _without_numbers(refusal: Outcome) -> str:
    return re.sub(r"[-\d, ]+", " ", refusal.message)


def _likeliest(runs: Sequence[Task]) -> list[Task]:
    """Those that may have done damage unseen: the latest, and before any valid case those that are not."""
    unguarded = [run for run in runs if not run.variants[0].guards_heap]
    unguarded.sort(key=lambda run: not isinstance(run.trial.judged.verdict, Valid))
    return unguarded[-_REPEATED_SUSPECTS:]


class Blamer:
    """`culprits` had ended when they were found to have killed a later trial. `lost_workers` were killed by others."""

    def __init__(self, adapter: Adapter, worker: Worker, restarts_quickly: bool) -> None:
        self._adapter, self._worker, self._restarts_quickly = adapter, worker, restarts_quickly
        self._history: deque[Task] = deque(maxlen=_REMEMBERED_RUNS)
        self._generation = 0
        self._steady_refusals: set[str] = set()
        self.culprits: list[Trial] = []
        self.lost_workers = 0

    def remember(self, task: Task) -> None:
        """The present worker has survived this task."""
        if self._generation != self._worker.generation:
            self._generation = self._worker.generation
            self._history.clear()
        self._history.append(task)

    def blame(self, task: Task, variant: Variant, death: Outcome) -> tuple[Variant, Outcome]:
        """The case's own run, given that a worker died while running it."""
        earlier = self._earlier()
        alone = self.run_alone([_repeated(task, variant, 1).run])
        if alone.status == "crash":
            return variant, alone
        if deaths.may_be_from_outside(death):
            self.lost_workers += 1
            return variant, alone
        if own := self._overrun(_by_variant([task])):
            return own.guarded, own.death
        tries = _TRIES_ALONE if self._restarts_quickly else 1
        is_flaky = not earlier or any(self._dies([task]) for _ in range(tries))
        if not is_flaky and (overrun := self._overrun(_by_variant(earlier))):
            others = [each for each in earlier if each.trial is not overrun.trial]
            if not self._dies([*others, task]):
                self._convict(*overrun)
                return variant, alone
        if is_flaky or not (found := self._culprit(earlier, task)):
            return variant, replace(death, phase=UNREPEATED)  # It is kept, and triage will call it flaky.
        self._convict(found.trial, found.variants[0], replace(death, message=f"{death.message} in a later call"))
        return variant, alone

    def blame_hang(self, task: Task, variant: Variant, hang: Outcome) -> tuple[Variant, Outcome]:
        """The case's own run, given that it hung. A damaged heap can send any code into a loop or a deadlock."""
        earlier, suspect = self._earlier(), _repeated(task, variant, 1)
        if task.trial.judged.is_absurd:
            return variant, hang
        if own := self._overrun([suspect._replace(run=suspect.run._replace(deadline=task.run.deadline * _HASTE))]):
            return own.guarded, own.death
        if overrun := self._overrun(_by_variant(earlier)):
            alone = self.run_alone([suspect.run])
            if alone.status != "hang":
                self._convict(*overrun)
                return variant, alone
        return variant, hang

    def doubts_refusal(self, task: Task, refusal: Outcome) -> bool:
        """A damaged heap can also make a valid case fail with an internal error. One that has repeated is believed."""
        if not (self._restarts_quickly and isinstance(task.trial.judged.verdict, Valid) and self._earlier()):
            return False
        is_internal = self._adapter.classify(refusal.message) in (None, ErrorClass.INTERNAL)
        return is_internal and _without_numbers(refusal) not in self._steady_refusals

    def blame_refusal(self, task: Task, variant: Variant, refusal: Outcome) -> Outcome:
        """The case's own outcome. It keeps the refusal unless an earlier case is shown to overrun the heap."""
        earlier = self._earlier()
        self._worker.retire()
        alone = self.run_alone([_repeated(task, variant, 1).run])
        if alone.status != "ok":
            self._steady_refusals.add(_without_numbers(refusal))
        elif overrun := self._overrun(_by_variant(earlier)):
            self._convict(*overrun)
            return alone
        return refusal

    def _earlier(self) -> list[Task]:
        return list(self._history) if self._generation == self._worker.generation else []

    def _convict(self, trial: Trial, variant: Variant, death: Outcome) -> None:
        trial.runs.append((followed(trial, variant), death))
        assess(trial, self._adapter)
        self.culprits.append(trial)

    def _overrun(self, runs: Sequence[Task]) -> _Overrun | None:
        """The first of these runs, each of one variant, that dies with guard pages on the heap."""
        tasks: dict[tuple[Trial, Variant], Task] = {}
        for run in runs:
            for variant in with_heap_guarded(self._adapter, run.trial.judged, run.variants[0]):
                if variant != run.variants[0]:
                    tasks[run.trial, variant] = _repeated(run, variant, 1)
        guarded = list(tasks.values())
        if not guarded:
            return None
        self._worker.retire()
        *survived, last = self._worker.run([each.run for each in guarded])
        self._worker.retire()
        if last.status != "crash" or deaths.may_be_from_outside(last):
            return None
        found = guarded[len(survived)]
        return _Overrun(found.trial, found.variants[0], last) if self._dies([found]) else None

    def _culprit(self, earlier: Sequence[Task], victim: Task) -> Task | None:
        """The run, of one variant, that did the damage. It may be the victim's own.

        Whether an overflow is fatal depends on what lies behind the buffer, and an innocent run can change that. So
        the best proof is a run that kills a worker all by itself when it is repeated.
        """
        runs = _by_variant(earlier)
        if not self._restarts_quickly:
            return self._opener(runs, victim)
        if own := self._fatal_alone(_by_variant([victim])):
            return own
        opener = self._opener(runs, victim)
        return (opener and self._fatal_alone([opener])) or self._fatal_alone(_likeliest(runs)) or opener

    def _opener(self, runs: Sequence[Task], victim: Task) -> Task | None:
        """The first of the shortest stretch of runs that still ends in a death."""
        if not self._dies([*runs, victim]):
            return None
        start = bisect_left(range(len(runs)), True, lo=1, key=lambda at: not self._dies([*runs[at:], victim])) - 1
        return runs[start] if all(self._dies([*runs[start:], victim]) for _ in range(2)) else None

    def _fatal_alone(self, runs: Sequence[Task]) -> Task | None:
        if not runs or not self._dies([_repeated(run, run.variants[0], _REPEATS_OF_DAMAGE) for run in runs]):
            return None
        half = len(runs) // 2
        return self._fatal_alone(runs[half:]) or self._fatal_alone(runs[:half]) if half else runs[0]

    def _dies(self, tasks: Sequence[Task]) -> bool:
        self._worker.retire()
        died = self.run_alone([task.run for task in tasks]).status == "crash"
        self._worker.retire()
        return died

    def run_alone(self, runs: Sequence[Run], backtrace: bool = False) -> Outcome:
        """The last outcome.

        A death by a signal that anyone could have sent is the case's own only if it keeps coming at once. A slow case
        gives someone else, such as the kernel's OOM killer, time to strike again and again.
        """
        prompt = 0
        for kills in range(_TRIES_IF_KILLED):
            self._worker.start()
            began = time.monotonic()
            *_, outcome = self._worker.run(runs, backtrace=backtrace)
            if not deaths.may_be_from_outside(outcome):
                self.lost_workers += kills
                return outcome
            prompt = prompt + 1 if time.monotonic() - began < _PROMPT_SECONDS else 0
            if prompt == _PROMPT_DEATHS:
                return outcome
        self.lost_workers += _TRIES_IF_KILLED
        return Outcome("resource", message="its worker was killed again and again")
