"""Failures that no finding explains yet, and which of them to triage next."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum

from ...corpus.known import KINDS
from ..judging import FATAL
from ..triage.causes import Cause, Group, Suspect, cause_of

_KEPT_PER_GROUP = 200
_FRUITLESS = 4


class Promise(IntEnum):
    """How likely a suspect is to be a new defect."""

    UNHEARD_OF = 0
    """No finding has its backend, kind, operators and rule."""
    NOVEL = 1
    FAMILIAR = 2
    """It has a finding's essential conditions, or its group keeps turning out to be known."""


class Backlog:
    def __init__(self, causes: Iterable[Cause] = (), suspects: Iterable[Suspect] = ()) -> None:
        self.causes = list(dict.fromkeys(causes))
        self.dropped = 0
        """Unexplained failures that were not kept, because their group had enough."""
        self._groups: dict[Group, dict[tuple[bool, int, str], tuple[Promise, Suspect]]] = defaultdict(dict)
        self._fruitless: Counter[Group] = Counter()
        for suspect in suspects:
            self.add(suspect)

    def __iter__(self) -> Iterator[Suspect]:
        return (suspect for group in self._groups.values() for _, suspect in group.values())

    def add(self, suspect: Suspect) -> Cause | None:
        """Keep a suspect, or return the cause that explains it. A `stubborn` one must be triaged in any case."""
        if not suspect.stubborn and (cause := cause_of(suspect, self.causes)):
            return cause
        self._groups[suspect.group][not suspect.case, suspect.size, suspect.digest] = self._promise(suspect), suspect
        return None

    def learn(self, cause: Cause) -> int:
        """Take in a new cause, and return how many waiting suspects it explains."""
        if cause in self.causes:
            return 0
        self.causes.append(cause)
        explained = 0
        for group in self._groups.values():
            for key, (_, suspect) in list(group.items()):
                if not cause.is_akin(suspect):
                    continue
                if cause.explains(suspect) and not suspect.stubborn:
                    explained += 1
                    del group[key]
                else:
                    group[key] = self._promise(suspect), suspect
        return explained

    def note(self, suspect: Suspect, *, fruitful: bool) -> None:
        """Record how a suspect's triage ended."""
        self._fruitless[suspect.group] = 0 if fruitful else self._fruitless[suspect.group] + 1

    def candidates(self, busy: Sequence[Suspect]) -> list[tuple[Promise, Suspect]]:
        """The best suspect of each group, best first. One waits for a simpler and as promising one like it."""
        heads = []
        for name, group in self._groups.items():
            if len(group) > _KEPT_PER_GROUP:
                for key in sorted(group, key=lambda key: (key[0], group[key][0], key))[_KEPT_PER_GROUP:]:
                    if not group[key][1].stubborn:
                        self.dropped += 1
                        del group[key]
            if ready := [(promise, key, suspect) for key, (promise, suspect) in group.items() if suspect.case]:
                promise, _, suspect = min(ready, key=lambda entry: entry[:2])
                worn = self._fruitless[name] >= _FRUITLESS
                heads.append((Promise.FAMILIAR if worn else promise, suspect))
        heads.sort(key=lambda head: (head[0], len(head[1].ops), KINDS.index(head[1].kind), head[1].group))
        ahead = [*((Promise.UNHEARD_OF, each) for each in busy), *heads]
        taken = {suspect.group for suspect in busy}
        return [
            (promise, suspect)
            for promise, suspect in heads
            if suspect.group not in taken
            and not any(rank <= promise and _goes_before(other, suspect) for rank, other in ahead)
        ]

    def promising(self) -> list[Suspect]:
        """One suspect of each group from which a finding is likely to come."""
        likely = {}
        for name, group in self._groups.items():
            for promise, suspect in group.values() if self._fruitless[name] < _FRUITLESS else ():
                if promise is not Promise.FAMILIAR and suspect.case:
                    likely[name] = suspect
        return list(likely.values())

    def take(self, suspect: Suspect) -> None:
        del self._groups[suspect.group][not suspect.case, suspect.size, suspect.digest]

    def _promise(self, suspect: Suspect) -> Promise:
        akin = [cause for cause in self.causes if cause.is_akin(suspect)]
        if not akin:
            return Promise.UNHEARD_OF
        familiar = not suspect.stubborn and any(cause.resembles(suspect) for cause in akin)
        return Promise.FAMILIAR if familiar else Promise.NOVEL


def _goes_before(simple: Suspect, other: Suspect) -> bool:
    if (simple.backend, simple.kind) != (other.backend, other.kind):
        return False
    if len(simple.ops) < len(other.ops):
        return set(simple.ops) <= set(other.ops) and simple.rules[:1] == other.rules[:1]
    return simple.ops == other.ops and simple.kind in FATAL and not simple.rules and bool(other.rules)
