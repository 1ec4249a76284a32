"""Cuts a run into units of work."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from math import ceil

from convfuzz.harness.options.parsing import Options

from .messages import Item, WorkUnit
from .sharing import Sharing

_UNIT_CASES = 256
_LEAST_UNIT_CASES = 8
_OPENING_UNITS, _LONG_RUN_UNITS, _EARLY_UNITS = 2, 8, 32
_SPARE_CASES = 8
"""A few cases repeat, so the last unit draws some more than are missing."""
_UNIT_ITEMS = 32
_UNIT_BYTES = 4 << 20


@dataclass
class Position:
    """How far the work has got. A unit is `open` from when it is issued until its result is in."""

    issued: int = 0
    open: list[int] = field(default_factory=list)
    replayed: bool = False


class Work:
    """Units are numbered across shards, so each shard takes every N-th and none is done twice."""

    def __init__(
        self, options: Options, items: Iterable[Item], position: Position, share: float, sharing: Sharing
    ) -> None:
        """`share` is that of the fastest backend."""
        self._options, self._position = options, position
        self._again = list(position.open)
        self._items = iter(() if position.replayed else items)
        self.wanted = None if options.cases is None else ceil(options.cases / options.shards)
        self._size = max(_LEAST_UNIT_CASES, min(int(_UNIT_CASES * share), self.wanted or _UNIT_CASES))
        self._sweep: list[tuple[str, int]] = []
        if options.bounds:
            totals = {op: sharing.sweep(op).total for op in map("+".join, options.chains)}
            self._sweep = [(op, start) for op, total in totals.items() for start in range(0, total, self._size)]
            self.wanted = ceil(sum(totals.values()) / options.shards)

    def replays(self, most: int) -> list[WorkUnit]:
        return [WorkUnit("replay", items=items) for items in islice(iter(self._next_items, []), most)]

    def generated(self, most: int, distinct: int) -> Iterator[WorkUnit]:
        """Up to `most` further units, given that `distinct` cases have run."""
        if self._options.bounds:
            for number in islice(self._numbers(below=len(self._sweep)), most):
                op, start = self._sweep[number]
                yield WorkUnit("sweep", start, self._size, op, number)
        elif self.wanted is not None:
            missing, numbers = self.wanted - distinct, islice(self._numbers(), most)
            while missing > 0 and (next_number := next(numbers, None)) is not None:
                unit = self._fuzzing(next_number, missing + _SPARE_CASES)
                missing -= unit.count
                yield unit
        elif self._options.budget is not None:
            for number in islice(self._numbers(), most):
                yield self._fuzzing(number, 2 * self._size)

    def _fuzzing(self, number: int, most: int) -> WorkUnit:
        """A long run opens with short units, so that its first cause comes soon. Later ones spare the controller."""
        is_long = self.wanted is None or self.wanted >= _LONG_RUN_UNITS * self._size
        opens = is_long and number // self._options.shards < _OPENING_UNITS
        size = self._size // 2 if opens else self._size
        if number // self._options.shards >= _EARLY_UNITS:
            size *= 2
        return WorkUnit("fuzz", number, min(size, most), number=number, opens=opens)

    def _numbers(self, below: float = float("inf")) -> Iterator[int]:
        """First those that a stopped run left open."""
        while self._again:
            yield self._again.pop(0)
        position, options = self._position, self._options
        while (number := position.issued * options.shards + options.shard - 1) < below:
            position.issued += 1
            position.open.append(number)
            yield number

    def _next_items(self) -> list[Item]:
        items, size = [], 0
        for item in self._items:
            items.append(item)
            size += len(item.case)
            if len(items) == _UNIT_ITEMS or size > _UNIT_BYTES:
                break
        return items
