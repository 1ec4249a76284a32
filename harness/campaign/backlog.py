"""Failures that no finding explains yet, and which of them to triage next."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from enum import IntEnum

from convfuzz.corpus.known import KINDS
from convfuzz.harness.execution.judging import FATAL
from convfuzz.harness.triage.identify.causes import Cause, Group, PendingFailure, cause_of

_KEPT_PER_GROUP = 200
_FRUITLESS = 4


class Novelty(IntEnum):
    """How likely a suspect is to be a new defect."""

    UNHEARD_OF = 0
    """No finding has its backend, kind, operators and rule."""
    NOVEL = 1
    FAMILIAR = 2
    """It has a finding's essential conditions, or its group keeps turning out to be known."""


class Backlog:
    def __init__(self, causes: Iterable[Cause] = (), pending_failures: Iterable[PendingFailure] = ()) -> None:
        self.causes = list(dict.fromkeys(causes))
        self.dropped = 0
        """Unexplained failures that were not kept, because their group had enough."""
        self._groups: dict[Group, dict[tuple[bool, int, str], tuple[Novelty, PendingFailure]]] = defaultdict(dict)
        self._fruitless: Counter[Group] = Counter()
        for pending in pending_failures:
            self.add(pending)

    def __iter__(self) -> Iterator[PendingFailure]:
        return (pending for group in self._groups.values() for _, pending in group.values())

    def add(self, pending: PendingFailure) -> Cause | None:
        """Keep a suspect, or return the cause that explains it. A `force_triage` one must be triaged in any case."""
        if not pending.force_triage and (cause := cause_of(pending, self.causes)):
            return cause
        self._groups[pending.group][not pending.case, pending.size, pending.digest] = self._novelty(pending), pending
        return None

    def learn(self, cause: Cause) -> int:
        """Take in a new cause, and return how many waiting suspects it explains."""
        if cause in self.causes:
            return 0
        self.causes.append(cause)
        explained = 0
        for group in self._groups.values():
            for key, (_, pending) in list(group.items()):
                if not cause.is_akin(pending):
                    continue
                if cause.explains(pending) and not pending.force_triage:
                    explained += 1
                    del group[key]
                else:
                    group[key] = self._novelty(pending), pending
        return explained

    def note(self, pending: PendingFailure, *, fruitful: bool) -> None:
        """Record how a suspect's triage ended."""
        self._fruitless[pending.group] = 0 if fruitful else self._fruitless[pending.group] + 1

    def candidates(self) -> list[tuple[Novelty, PendingFailure]]:
        """The best suspect of each group, best first. One waits for a simpler and as promising one like it."""
        heads = []
        for name, group in self._groups.items():
            if len(group) > _KEPT_PER_GROUP:
                for key in sorted(group, key=lambda key: (key[0], group[key][0], key))[_KEPT_PER_GROUP:]:
                    if not group[key][1].force_triage:
                        self.dropped += 1
                        del group[key]
            if ready := [(novelty, key, pending) for key, (novelty, pending) in group.items() if pending.case]:
                novelty, _, pending = min(ready, key=lambda entry: entry[:2])
                worn = self._fruitless[name] >= _FRUITLESS
                heads.append((Novelty.FAMILIAR if worn else novelty, pending))
        heads.sort(key=lambda head: (head[0], len(head[1].ops), KINDS.index(head[1].kind), head[1].group))
        return [
            (novelty, pending)
            for novelty, pending in heads
            if not any(rank <= novelty and _goes_before(other, pending) for rank, other in heads)
        ]

    def promising(self) -> list[PendingFailure]:
        """One suspect of each group from which a finding is likely to come."""
        likely = {}
        for name, group in self._groups.items():
            for novelty, pending in group.values() if self._fruitless[name] < _FRUITLESS else ():
                if novelty is not Novelty.FAMILIAR and pending.case:
                    likely[name] = pending
        return list(likely.values())

    def take(self, pending: PendingFailure) -> None:
        del self._groups[pending.group][not pending.case, pending.size, pending.digest]

    def _novelty(self, pending: PendingFailure) -> Novelty:
        akin = [cause for cause in self.causes if cause.is_akin(pending)]
        if not akin:
            return Novelty.UNHEARD_OF
        familiar = not pending.force_triage and any(cause.resembles(pending) for cause in akin)
        return Novelty.FAMILIAR if familiar else Novelty.NOVEL


def _goes_before(simple: PendingFailure, other: PendingFailure) -> bool:
    if (simple.backend, simple.kind) != (other.backend, other.kind):
        return False
    if len(simple.ops) < len(other.ops):
        return set(simple.ops) <= set(other.ops) and simple.rules[:1] == other.rules[:1]
    return simple.ops == other.ops and simple.kind in FATAL and not simple.rules and bool(other.rules)
