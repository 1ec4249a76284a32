"""Failures that no finding explains yet, and which of them to triage next."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from convfuzz.corpus.severity import KINDS
from convfuzz.harness.execution.judging import FATAL
from convfuzz.harness.triage.identify.pending import Group, PendingFailure

_KEPT_PER_GROUP = 200
_PER_UNIT = 64

GRAVE, LESSER, LAST = range(3)
"""The tiers of failures: wrong results, crashes and hangs on ordinary input, then the others. Those with absurd sizes
go last, and so does any other hang, which takes as long to triage as dozens of failures."""


def tier_of(pending: PendingFailure) -> int:
    if pending.severity in ("wrong_result", "crash"):
        return GRAVE
    return LAST if pending.severity == "extreme" or pending.kind == "hang" else LESSER


class Backlog:
    def __init__(self, failures: Iterable[PendingFailure] = ()) -> None:
        self.dropped = 0
        """Generated failures that were not kept, because their group had enough smaller ones."""
        self._groups: dict[Group, list[PendingFailure]] = defaultdict(list)
        self._waited: set[Group] = set()
        self.add(failures)

    def __iter__(self) -> Iterator[PendingFailure]:
        return (pending for group in self._groups.values() for pending in group)

    def add(self, failures: Iterable[PendingFailure]) -> None:
        for pending in failures:
            self._groups[pending.group].append(pending)

    def take(self, in_triage: Sequence[PendingFailure] = ()) -> list[list[PendingFailure]]:
        """The smallest failures of each group's worst tier, the worst group first.

        A group waits once for a simpler one, and for as long as it or a simpler one is `in_triage`.
        """
        heads = sorted((min(group, key=tier_of) for group in self._groups.values()), key=_urgency)
        batches = []
        for head in heads:
            if any(other.group == head.group or _goes_before(other, head) for other in in_triage):
                continue
            waiting = self._trimmed(self._groups.pop(head.group))
            if head.group in self._waited or not any(_goes_before(other, head) for other in heads):
                batches.append([each for each in waiting[:_PER_UNIT] if tier_of(each) == tier_of(head)])
                del waiting[: len(batches[-1])]
            self._waited.add(head.group)
            self.add(waiting)
        return batches

    def _trimmed(self, group: list[PendingFailure]) -> list[PendingFailure]:
        group.sort(key=lambda pending: (tier_of(pending), pending.size, pending.case, pending.source))
        kept = [pending for position, pending in enumerate(group) if position < _KEPT_PER_GROUP or pending.source]
        self.dropped += len(group) - len(kept)
        return kept


def _urgency(pending: PendingFailure) -> tuple[int, bool, int, int, Group]:
    tier = tier_of(pending)
    return tier, tier != GRAVE and pending.kind == "hang", KINDS.index(pending.kind), len(pending.ops), pending.group


def _goes_before(simple: PendingFailure, other: PendingFailure) -> bool:
    if (simple.backend, simple.kind) != (other.backend, other.kind) or tier_of(simple) > tier_of(other):
        return False
    if len(simple.ops) < len(other.ops):
        return set(simple.ops) <= set(other.ops) and simple.rule == other.rule
    return simple.ops == other.ops and simple.kind in FATAL and not simple.rule and bool(other.rule)
