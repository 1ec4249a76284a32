"""Deadlines for a backend whose speed nobody knows, from the times of the cases that it has finished."""

from dataclasses import dataclass
from math import prod

from convfuzz.oracles.model import Valid

from .judging import JudgedCase

FIRST_ANSWER_SECONDS = 30.0
"""Until a backend has computed any case, a hang must outlast this. It may compile each model."""

_MARGIN = 4.0
_LEAST_MARGIN = 2.0
"""Even a hasty probe waits this many times as long as its case should take."""
_MOST_SECONDS = 60.0
_STEPS_PER_SECOND = 400_000
"""Of an operator that has not been timed yet: about those of nested loops in Python."""
_STEPS_OF_A_CALL = 1000
_FEW_STEPS = 20_000
_QUICK_SECONDS = 0.1


class Pace:
    def __init__(self) -> None:
        self._slowest: dict[tuple[str, ...], dict[int, float]] = {}
        """By operators, and then by the power of two that the steps reach."""
        self._quickest: float | None = None
        self.has_waited = False

    def note(self, ops: tuple[str, ...], steps: int, seconds: float) -> None:
        times, size = self._slowest.setdefault(ops, {}), 1 << steps.bit_length() - 1
        times[size] = max(seconds, times.get(size, 0))
        self._quickest = min(seconds, self._quickest or seconds)
        self.has_waited = True

    def measured(self, ops: tuple[str, ...], steps: int) -> float | None:
        """A case takes as long as any smaller one, and at most in proportion longer than any other."""
        if not (times := self._slowest.get(ops)):
            return None
        in_proportion = min(seconds * max(1, steps / size) for size, seconds in times.items())
        if max(times.values()) < _QUICK_SECONDS:  # Such times are mostly the meter's resolution.
            in_proportion = min(in_proportion, self.guessed(steps))
        return max([in_proportion, *(seconds for size, seconds in times.items() if size <= steps)])

    def guessed(self, steps: int) -> float:
        return (self._quickest or 0) + steps / _STEPS_PER_SECOND


@dataclass(frozen=True)
class Timer:
    """One case's use of a pace. It is read as the case starts, so each case of a batch learns from those before."""

    pace: Pace
    judged: JudgedCase
    patience: float

    def deadline(self) -> float:
        steps = self._steps()
        expected = self.pace.measured(self.judged.case.ops, steps) or self.pace.guessed(steps)
        seconds = min(expected, _MOST_SECONDS / _MARGIN) * max(_LEAST_MARGIN, _MARGIN * self.patience)
        if self.patience > 1 and not self.pace.has_waited and self.judged.is_ordinary and not self.judged.is_absurd:
            self.pace.has_waited = True
            return max(seconds, FIRST_ANSWER_SECONDS)
        return seconds

    def finished(self, seconds: float) -> None:
        """A loop over an absurd argument says nothing of the backend's speed."""
        if self.judged.is_ordinary and (seconds < _QUICK_SECONDS or not self.judged.is_absurd):
            self.pace.note(self.judged.case.ops, self._steps(), seconds)

    def explains(self, deadline: float) -> bool:
        """Whether the case may rightly have needed longer."""
        return (self.pace.measured(self.judged.case.ops, self._steps()) or 0) * _LEAST_MARGIN > deadline

    def _steps(self) -> int:
        judged = self.judged
        steps = _STEPS_OF_A_CALL + judged.elements
        if not isinstance(judged.verdict, Valid) or judged.is_large:
            return steps
        work = judged.products
        for view in judged.node_views:
            taps = 1 if "w" in view.roles else prod(axis.kernel for axis in view.axes)
            work += prod(view.output) * taps
        return steps if work > _FEW_STEPS and judged.is_absurd else steps + work
