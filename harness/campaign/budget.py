"""How a campaign's effort is shared between fuzzing and triage."""

import time
from dataclasses import dataclass, field

from convfuzz.corpus.known import KINDS
from convfuzz.harness.triage.identify.causes import PendingFailure

from .backlog import Novelty

# Of all effort so far, the most that triage may have had before it takes on one more suspect of each sort.
_SHARES = {Novelty.UNHEARD_OF: 0.75, Novelty.NOVEL: 0.6, Novelty.FAMILIAR: 0.15}
# Under `--cases` the same in steps: a first allowance, and so many for each case.
_STEPS = {Novelty.UNHEARD_OF: (400_000, 10.0), Novelty.NOVEL: (60_000, 2.0), Novelty.FAMILIAR: (0, 0.2)}
_STEPS_PER_INQUIRY = 20
_CONFIRMATION_SECONDS = 0.3


@dataclass
class Effort:
    fuzz_seconds: float = 0.0
    triage_seconds: float = 0.0
    inquiries: int = 0
    steps: int = 0
    familiar_seconds: float = 0.0
    familiar_steps: int = 0
    by_kind: dict[str, float] = field(default_factory=dict)

    def add_inquiry(self, pending: PendingFailure, novelty: Novelty, seconds: float, steps: int) -> None:
        self.inquiries += 1
        self.by_kind[pending.kind] = self.by_kind.get(pending.kind, 0.0) + seconds
        self.triage_seconds += seconds
        self.steps += steps + _STEPS_PER_INQUIRY
        if novelty is Novelty.FAMILIAR:
            self.familiar_seconds += seconds
            self.familiar_steps += steps + _STEPS_PER_INQUIRY


class Budget:
    """With no budget it counts steps and never looks at a clock, so that a run can be repeated exactly."""

    def __init__(self, budget: float | None, began: float, workers: int, effort: Effort) -> None:
        self.effort = effort
        self._workers = workers
        # Stopping the workers and writing the report belong to the budget too.
        self._end = None if budget is None else began + budget - min(0.5 + budget / 50, budget / 4, 10)

    @property
    def seconds_left(self) -> float | None:
        return None if self._end is None else max(0.0, self._end - time.monotonic())

    def may_fuzz(self, waiting: int) -> bool:
        """Fuzzing stops in time to triage the `waiting` suspects, though it always gets its own share."""
        if (left := self.seconds_left) is None:
            return True
        effort = self.effort
        each = (effort.triage_seconds + 1) / (effort.inquiries + 1)
        starved = effort.fuzz_seconds < effort.triage_seconds * (1 - _SHARES[Novelty.UNHEARD_OF])
        return left > 0 and left > waiting * (_CONFIRMATION_SECONDS if starved else 1.5 * each) / self._workers

    def may_triage(self, novelty: Novelty, cases: int, *, fuzzing: bool) -> bool:
        effort, familiar = self.effort, novelty is Novelty.FAMILIAR
        if (left := self.seconds_left) is None:
            first, per_case = _STEPS[novelty]
            return (effort.familiar_steps if familiar else effort.steps) < first + per_case * cases
        spent = effort.familiar_seconds if familiar else effort.triage_seconds
        within_share = spent <= _SHARES[novelty] * (effort.triage_seconds + effort.fuzz_seconds)
        return left > 0 and (within_share if fuzzing else not familiar)

    def turn(self, novelty: Novelty, pending: PendingFailure) -> tuple[bool, float]:
        """A sort key under a budget. The kinds share the time, so that slow crashes do not keep the others waiting."""
        weight = (1 + KINDS.index(pending.kind) / 4) * (1 + novelty / 2)
        return novelty is Novelty.FAMILIAR, weight * (1 + self.effort.by_kind.get(pending.kind, 0.0))

    def inquiry_seconds(self, unheard_of: int) -> float | None:
        """Time for one suspect, such that each that is like no finding can at least be confirmed."""
        if (left := self.seconds_left) is None:
            return None
        return max(0.0, left - unheard_of * _CONFIRMATION_SECONDS / self._workers)
