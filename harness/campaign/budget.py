"""How a campaign's effort is shared between fuzzing and triage."""

import time
from dataclasses import dataclass

from .backlog import Novelty

# The most that triage may have had before it takes on one more failure of each sort, in steps: a first allowance, and
# so many for each case.
_STEPS = {Novelty.UNHEARD_OF: (400_000, 10.0), Novelty.NOVEL: (60_000, 2.0), Novelty.FAMILIAR: (0, 0.2)}
# The same as a share of the time so far.
_SHARES = {Novelty.UNHEARD_OF: 0.75, Novelty.NOVEL: 0.6, Novelty.FAMILIAR: 0.15}
_STEPS_PER_TRIAGE = 20
_CONFIRMATION_SECONDS = 0.3


@dataclass
class Effort:
    fuzz_seconds: float = 0.0
    triage_seconds: float = 0.0
    triaged: int = 0
    steps: int = 0
    familiar_seconds: float = 0.0
    familiar_steps: int = 0

    def add_triage(self, novelty: Novelty, seconds: float, steps: int) -> None:
        self.triaged += 1
        self.triage_seconds += seconds
        self.steps += steps + _STEPS_PER_TRIAGE
        if novelty is Novelty.FAMILIAR:
            self.familiar_seconds += seconds
            self.familiar_steps += steps + _STEPS_PER_TRIAGE


class Budget:
    """That of a run without `--budget`. It counts steps and reads no clock, so that the run can be repeated exactly."""

    round_factor = 1

    def __init__(self, effort: Effort) -> None:
        self.effort = effort

    def seconds_left(self, waiting: int = 0) -> float | None:
        """For one unit, such that each of the `waiting` failures can at least be confirmed afterwards."""
        return None

    def may_fuzz(self, waiting: int) -> bool:
        return True

    def may_plan_triage(self, novelty: Novelty, cases: int) -> bool:
        first, per_case = _STEPS[novelty]
        spent = self.effort.familiar_steps if novelty is Novelty.FAMILIAR else self.effort.steps
        return spent < first + per_case * cases

    def may_start_triage(self, novelty: Novelty, *, fuzzing: bool) -> bool:
        return True


class TimeBudget(Budget):
    def __init__(self, effort: Effort, seconds: float, began: float, workers: int) -> None:
        super().__init__(effort)
        self._workers = workers
        # Workers wait for each other at the end of a round, so more of them need longer rounds.
        self.round_factor = max(1, workers // 2)
        # Stopping the workers and writing the report belong to the budget too.
        self._end = began + seconds - min(0.5 + seconds / 50, seconds / 4, 10)

    def seconds_left(self, waiting: int = 0) -> float:
        return max(0.0, self._end - time.monotonic() - waiting * _CONFIRMATION_SECONDS / self._workers)

    def may_fuzz(self, waiting: int) -> bool:
        """Fuzzing stops in time to triage the `waiting` failures, though it always gets its own share."""
        effort = self.effort
        each = 1.5 * (effort.triage_seconds + 1) / (effort.triaged + 1)
        if effort.fuzz_seconds < effort.triage_seconds * (1 - _SHARES[Novelty.UNHEARD_OF]):
            each = _CONFIRMATION_SECONDS
        return self.seconds_left() > waiting * each / self._workers

    def may_plan_triage(self, novelty: Novelty, cases: int) -> bool:
        return True

    def may_start_triage(self, novelty: Novelty, *, fuzzing: bool) -> bool:
        effort, familiar = self.effort, novelty is Novelty.FAMILIAR
        if not fuzzing:
            return not familiar
        spent = effort.familiar_seconds if familiar else effort.triage_seconds
        return spent <= _SHARES[novelty] * (effort.triage_seconds + effort.fuzz_seconds)
