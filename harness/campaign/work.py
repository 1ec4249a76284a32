"""Cuts a plan into units of work."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from math import ceil

from convfuzz.strategies.sweeps import Bounds, sweep_of

from .messages import Item, WorkUnit
from .plan import Plan

_UNIT_CASES = 256
_LEAST_UNIT_CASES = 8
_SPARE_CASES = 8
"""A few cases repeat, so the last unit draws some more than are missing."""
_UNIT_ITEMS = 32
_UNIT_BYTES = 4 << 20


@dataclass
class Position:
    """How far the work has got. A unit is `open` from when it is issued until its harvest is in."""

    issued: int = 0
    open: list[int] = field(default_factory=list)
    replayed: bool = False


class Work:
    """Units are numbered across shards, so each shard takes every N-th and none is done twice."""

    def __init__(self, plan: Plan, position: Position, share: float) -> None:
        """`share` is that of the fastest backend."""
        self.plan, self.position = plan, position
        self._again = list(position.open)
        self._items = iter(() if position.replayed else plan.items)
        self._chains = [list(chain) for chain in plan.chains]
        self.wanted = None if plan.cases is None else ceil(plan.cases / plan.shard[1])
        self._size = max(_LEAST_UNIT_CASES, min(int(_UNIT_CASES * share), self.wanted or _UNIT_CASES))
        self._sweep: list[tuple[list[str], int]] = []
        if plan.bounds is not None:
            totals = [sweep_of("+".join(chain), Bounds(**plan.bounds)).total for chain in plan.chains]
            self._sweep = [
                (chain, start)
                for chain, total in zip(self._chains, totals, strict=True)
                for start in range(0, total, self._size)
            ]
            self.wanted = ceil(sum(totals) / plan.shard[1])

    def replays(self, most: int) -> list[WorkUnit]:
        return [WorkUnit("replay", items=items) for items in islice(iter(self._next_items, []), most)]

    def generated(self, most: int, distinct: int) -> Iterator[tuple[int, WorkUnit]]:
        """Up to `most` further units and their numbers, given that `distinct` cases have run."""
        plan = self.plan
        if plan.bounds is None and self.wanted is not None:
            most = min(most, ceil((self.wanted - distinct) / self._size))
        elif plan.bounds is None and plan.budget is None:
            return
        for _ in range(most):
            number = self._again[0] if self._again else self.position.issued * plan.shard[1] + plan.shard[0] - 1
            if plan.bounds is not None and number >= len(self._sweep):
                return
            if self._again:
                del self._again[0]
            else:
                self.position.issued += 1
                self.position.open.append(number)
            if plan.bounds is None:
                size = self._size if self.wanted is None else min(self._size, self.wanted - distinct + _SPARE_CASES)
                distinct += size
                yield number, WorkUnit("fuzz", number, max(size, _SPARE_CASES), plan.seed or 0, self._chains, plan.only)
            else:
                chain, start = self._sweep[number]
                yield number, WorkUnit("sweep", start, self._size, chains=[chain], bounds=plan.bounds)

    def _next_items(self) -> list[Item]:
        items, size = [], 0
        for item in self._items:
            items.append(item)
            size += len(item.case)
            if len(items) == _UNIT_ITEMS or size > _UNIT_BYTES:
                break
        return items
