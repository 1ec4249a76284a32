"""Runs a failing case again, alone, to learn whether and how often it fails."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from math import ceil

from convfuzz.harness.adapter import Variant
from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.judging import FATAL, Failure, JudgedCase, Trial

FAILURES_TO_SHRINK = 3
FAILURES_TO_DIAGNOSE = 12
"""How many failures of a flaky case the attempts must be enough for. A cure that only seemed to work would mislead."""
HANG_PATIENCE = 5.0
"""A hang is confirmed with this many times the usual deadline."""

_FIRST_HANG_PATIENCE = 0.5
_TRIVIAL_ELEMENTS = 1000
_SURE_OF_A_DEATH = 3
_SURE_OF_A_CHECK = 4
_SURE_ENOUGH_TO_SHRINK = 8
_SURE = 16
_MOST_ATTEMPTS = 100
_MOST_IF_SLOW = 3
_ENOUGH_REPEATS = 10
_LEAST_RATE = 0.05


@dataclass
class Rate:
    """`trial` is the first that failed, or else the last."""

    trial: Trial
    repeats: int = 0
    attempts: int = 0
    failure: Failure | None = None
    dies_unguarded: Failure | None = None
    results: set[bytes] = field(default_factory=set)
    """The different wrong results."""

    @property
    def is_flaky(self) -> bool:
        return self.repeats < self.attempts

    @property
    def varies(self) -> bool:
        return len(self.results) > 1

    @property
    def is_rare(self) -> bool:
        """Whether it would take too many runs to tell what makes it pass."""
        return self.repeats < self.attempts * _LEAST_RATE or not self.repeats

    def attempts_for(self, failures: float) -> int:
        """How many runs it takes to expect so many failures."""
        return ceil(failures * self.attempts / self.repeats) if self.is_flaky else 1


def confirm(
    backend: Backend,
    judged: JudgedCase,
    kind: str,
    variant: str,
    stopped: Callable[[], bool],
    *,
    times: int = 1,
    final: bool = False,
) -> Rate:
    """Run a case alone in a fresh worker: a few times if it always fails, and more often if not.

    Later attempts share a worker where they can, because every fork starts from the same state.
    """
    sure, most, patience = _SURE, _MOST_ATTEMPTS, 1.0
    if kind in FATAL:
        sure = _SURE_OF_A_DEATH
    elif not final:
        sure = _SURE_ENOUGH_TO_SHRINK if kind == "wrong_value" else _SURE_OF_A_CHECK
    if kind == "hang" or not backend.restarts_quickly or backend.adapter.share < 1:
        sure, most = 1, _MOST_IF_SLOW
    if kind == "hang":
        patience = hang_patience(backend, judged) if final else _FIRST_HANG_PATIENCE
        if judged.is_absurd:
            most = 1  # A vast loop that has ended once is slow, whatever another attempt shows.
    offered = backend.adapter.variants(judged.case, judged.verdict)
    failing = next((each for each in offered if each.name == variant), offered[0])
    rate = Rate(Trial(judged))
    while rate.attempts < (most if rate.is_flaky else sure):
        others = partial(_is_no_further, failing) if final and not rate.attempts and kind != "hang" else None
        trial = backend.probe(
            judged, variant=variant, only=others, fresh=not rate.attempts, patience=patience, times=times
        )
        rate.attempts += 1
        rate.dies_unguarded = rate.dies_unguarded or trial.failure("crash")
        failures = [each for each in trial.failures if each.kind == kind]
        failure = next((each for each in failures if each.variant.name == variant), next(iter(failures), None))
        if not rate.failure:
            rate.trial, rate.failure = trial, failure
        if failure:
            rate.repeats += 1
            variant = failure.variant.name
            if (output := failure.outcome.outputs.get(failure.output)) and output.values is not None:
                rate.results.add(output.values.tobytes())
        if stopped() or (failure and kind == "hang") or (rate.is_flaky and rate.repeats >= _ENOUGH_REPEATS):
            break
    return rate


def hang_patience(backend: Backend, judged: JudgedCase) -> float:
    """Only a case with real work to do, or a backend of unknown speed, can be merely slow."""
    is_trivial = judged.elements <= _TRIVIAL_ELEMENTS and not (judged.is_ordinary or judged.is_absurd)
    return 1 if is_trivial and not backend.adapter.has_unknown_speed else HANG_PATIENCE


def _is_no_further(failing: Variant, other: Variant) -> bool:
    """Whether it takes the same instruction set and threads, and no more guards. The survey tries the rest."""
    is_alike = (other.worker, other.threads) == (failing.worker, failing.threads)
    return is_alike and other.guards_heap <= failing.guards_heap
