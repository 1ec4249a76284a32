"""How a campaign's effort is shared between fuzzing and triage."""

import time
from dataclasses import dataclass, field

from ...corpus.known import KINDS
from ..triage.causes import Suspect
from .backlog import Promise

# Of all effort so far, the most that triage may have had before it takes on one more suspect of each sort.
_SHARES = {Promise.UNHEARD_OF: 0.75, Promise.NOVEL: 0.6, Promise.FAMILIAR: 0.15}
# Under `--cases` the same in steps: a first allowance, and so many for each case.
_STEPS = {Promise.UNHEARD_OF: (400_000, 10.0), Promise.NOVEL: (60_000, 2.0), Promise.FAMILIAR: (0, 0.2)}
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

    def add_inquiry(self, suspect: Suspect, promise: Promise, seconds: float, steps: int) -> None:
        self.inquiries += 1
        self.by_kind[suspect.kind] = self.by_kind.get(suspect.kind, 0.0) + seconds
        self.triage_seconds += seconds
        self.steps += steps + _STEPS_PER_INQUIRY
        if promise is Promise.FAMILIAR:
            self.familiar_seconds += seconds
            self.familiar_steps += steps + _STEPS_PER_INQUIRY


class Allowance:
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
        starved = effort.fuzz_seconds < effort.triage_seconds * (1 - _SHARES[Promise.UNHEARD_OF])
        return left > 0 and left > waiting * (_CONFIRMATION_SECONDS if starved else 1.5 * each) / self._workers

    def may_triage(self, promise: Promise, cases: int, *, fuzzing: bool) -> bool:
        effort, familiar = self.effort, promise is Promise.FAMILIAR
        if (left := self.seconds_left) is None:
            first, per_case = _STEPS[promise]
            return (effort.familiar_steps if familiar else effort.steps) < first + per_case * cases
        spent = effort.familiar_seconds if familiar else effort.triage_seconds
        within_share = spent <= _SHARES[promise] * (effort.triage_seconds + effort.fuzz_seconds)
        return left > 0 and (within_share if fuzzing else not familiar)

    def turn(self, promise: Promise, suspect: Suspect) -> tuple[bool, float]:
        """A sort key under a budget. The kinds share the time, so that slow crashes do not keep the others waiting."""
        weight = (1 + KINDS.index(suspect.kind) / 4) * (1 + promise / 2)
        return promise is Promise.FAMILIAR, weight * (1 + self.effort.by_kind.get(suspect.kind, 0.0))

    def inquiry_seconds(self, unheard_of: int) -> float | None:
        """Time for one suspect, such that each that is like no finding can at least be confirmed."""
        if (left := self.seconds_left) is None:
            return None
        return max(0.0, left - unheard_of * _CONFIRMATION_SECONDS / self._workers)
