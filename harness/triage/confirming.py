"""Runs a failing case again, alone, to learn whether and how often it fails."""

from collections.abc import Callable
from dataclasses import dataclass

from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.judging import FATAL, Failure, JudgedCase, Trial

from .identify.causes import PendingFailure

HANG_PATIENCE = 5.0
"""A hang is confirmed with this many times the usual deadline."""
RATE_ATTEMPTS = 10

_FIRST_HANG_PATIENCE = 0.5
_SURE = 3
_SURE_IF_CHEAP = 8


@dataclass
class Rate:
    """`trial` is the first that failed, or else the last."""

    repeats: int
    attempts: int
    trial: Trial
    failure: Failure | None
    dies_unguarded: Failure | None = None


def confirm(
    backend: Backend,
    pending: PendingFailure,
    judged: JudgedCase,
    stopped: Callable[[], bool],
    *,
    times: int = 1,
    final: bool = False,
) -> Rate:
    """Run a case alone in a fresh worker: a few times if it always fails, and more often if not.

    Later attempts share a worker where they can, because every fork starts from the same state.
    """
    hang, quick = pending.kind == "hang", backend.restarts_quickly
    sure = 1 if hang or not quick else _SURE if pending.kind in FATAL else _SURE_IF_CHEAP
    patience = _FIRST_HANG_PATIENCE if hang else 1.0
    if hang and final:
        patience = HANG_PATIENCE / (2 if stopped() else 1)
    rate = Rate(0, 0, Trial(judged), None)
    while rate.attempts < (sure if rate.repeats == rate.attempts else RATE_ATTEMPTS if quick else _SURE):
        every_variant = final and not rate.failure and not hang
        variant = None if every_variant else rate.failure.variant.name if rate.failure else pending.variant
        trial = backend.probe(judged, variant=variant, fresh=not rate.attempts, patience=patience, times=times)
        rate.attempts += 1
        rate.repeats += bool(failure := trial.failure(pending.kind))
        rate.dies_unguarded = rate.dies_unguarded or trial.failure("crash")
        if not rate.failure:
            rate.trial, rate.failure = trial, failure
        if hang and (failure or stopped()):
            break
    return rate
