"""How a campaign's effort is shared between replays, fuzzing and triage."""

import time
from dataclasses import dataclass, field

from convfuzz.harness.triage.identify.pending import PendingFailure

from .backlog import GRAVE, LAST, LESSER, tier_of
from .messages import UnitResult, WorkUnit

_FIRST_STEPS = 400_000
_STEPS_PER_CASE = 10
_STEPS_PER_UNIT = 20
_TRIAGE_SHARE = 0.75
_TIER_SHARES = {GRAVE: _TRIAGE_SHARE, LESSER: 0.5, LAST: 0.1}
"""Of the working time, while fuzzing goes on."""
_SECONDS_FOR_A_HANG = 5.0
"""Its tier must have saved so much beforehand, unless it is grave."""
_REPLAY_SHARE = 0.5
_LEAST_WORKING_SHARE = 0.5
_LEAST_OVERTIME = 30.0
_OVERTIME_SHARE = 0.1


@dataclass
class Effort:
    fuzz_seconds: float = 0.0
    fuzz_units: int = 0
    tier_seconds: list[float] = field(default_factory=lambda: [0.0] * len(_TIER_SHARES))
    triage_units: int = 0
    steps: int = 0

    @property
    def triage_seconds(self) -> float:
        return sum(self.tier_seconds)

    def add(self, unit: WorkUnit, result: UnitResult) -> None:
        if unit.work == "triage":
            self.tier_seconds[tier_of(unit.pending[0])] += result.seconds
            self.triage_units += 1
            self.steps += result.steps
        else:
            self.fuzz_seconds += result.seconds
            self.fuzz_units += 1


class Budget:
    """That of a run without `--budget`. It counts steps and reads no clock, so that the run can be repeated exactly."""

    is_repeatable = True

    def __init__(self, effort: Effort) -> None:
        self.effort = effort

    def begin(self) -> None:
        """The backends have started."""

    def seconds_left(self, *, overtime: bool = False) -> float | None:
        return None

    def round_size(self, units: int) -> int:
        """How many generated units a round has, given how many it would have without a clock."""
        return units

    def may_replay(self) -> bool:
        return True

    def may_fuzz(self, waiting: int) -> bool:
        """`waiting` counts the groups of failures that await triage."""
        return True

    def may_plan_triage(self, cases: int) -> bool:
        steps = self.effort.steps + _STEPS_PER_UNIT * self.effort.triage_units
        return steps < _FIRST_STEPS + _STEPS_PER_CASE * cases

    def may_start_triage(self, pending: PendingFailure, *, fuzzing: bool, overtime: bool) -> bool:
        return True


class TimeBudget(Budget):
    """Triage may go into overtime while nothing fails the run, since the run's colour then depends on it."""

    is_repeatable = False

    def __init__(self, effort: Effort, seconds: float, began: float, workers: int) -> None:
        super().__init__(effort)
        self._seconds, self._workers = seconds, workers
        # Stopping the workers and writing the report belong to the budget too.
        self._end = self._replays_end = began + seconds - min(0.5 + seconds / 50, seconds / 4, 10)

    def begin(self) -> None:
        now = time.monotonic()
        self._end = max(self._end, now + self._seconds * _LEAST_WORKING_SHARE)
        self._replays_end = now + (self._end - now) * _REPLAY_SHARE

    def seconds_left(self, *, overtime: bool = False) -> float:
        extra = max(_LEAST_OVERTIME, self._seconds * _OVERTIME_SHARE) if overtime else 0
        return max(0.0, self._end + extra - time.monotonic())

    def round_size(self, units: int) -> int:
        """Nobody waits for a round to end, and a short one brings failures to triage soon."""
        return self._workers

    def may_replay(self) -> bool:
        return time.monotonic() < self._replays_end

    def may_fuzz(self, waiting: int) -> bool:
        """Fuzzing stops in time to triage what waits, though it always gets its own share."""
        effort = self.effort
        each = (effort.triage_seconds + 1) / (effort.triage_units + 1)
        is_starved = effort.fuzz_seconds <= effort.triage_seconds * (1 - _TRIAGE_SHARE)
        return self.seconds_left() > (0 if is_starved else waiting * each / self._workers)

    def may_plan_triage(self, cases: int) -> bool:
        return True

    def may_start_triage(self, pending: PendingFailure, *, fuzzing: bool, overtime: bool) -> bool:
        if not fuzzing:
            return self.seconds_left(overtime=overtime) > 0
        effort, tier = self.effort, tier_of(pending)
        working = effort.triage_seconds + effort.fuzz_seconds
        needed = _SECONDS_FOR_A_HANG if pending.kind == "hang" and tier != GRAVE else 0
        is_within_own_share = effort.tier_seconds[tier] + needed <= _TIER_SHARES[tier] * working
        return is_within_own_share and effort.triage_seconds <= _TRIAGE_SHARE * working
