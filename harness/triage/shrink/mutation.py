"""A mutation: one thing about a case that can be changed while the rest stays."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from convfuzz.oracles.model import Case
from convfuzz.strategies.edits.editing import Impossible

_STEPS = (*range(10), *(2**power + extra for power in range(4, 17) for extra in (0, 1)))
_EXTREME_STEPS = (2**24, 2**30, 2**31 - 1, 2**31, 2**32, 2**62, 2**63 - 1)
_BISECTED = 4096


@dataclass(frozen=True)
class Mutation:
    """`simpler` holds the values that shrinking tries, in order; an explanation tries `others` too.

    `apply` gives the ways to make the change, the most direct first. A mutation that `restates` only puts a part of the
    same computation in plainer terms, so a known defect that it uncovers was there all along.
    """

    name: str
    simpler: Sequence[Any]
    others: Sequence[Any]
    apply: Callable[[Any], Iterable[Case]]
    restates: bool = False
    changes_kernel: bool = False
    """Another kernel may have a defect of its own, so the same elements must stay wrong."""

    def candidates(self, value: Any) -> Iterator[Case]:
        """The case with this value, in each way that is possible."""
        try:
            yield from self.apply(value)
        except Impossible:
            return

    def label(self, value: Any) -> str:
        return self.name if value is None else f"{self.name} set to {value}"


def action(
    name: str, apply: Callable[[], Iterable[Case]], *, simplifies: bool = True, restates: bool = False
) -> Mutation:
    """A change that takes no value."""
    if simplifies:
        return Mutation(name, [None], [], lambda _: apply(), restates)
    return Mutation(name, [], [None], lambda _: apply(), restates)


def choice(name: str, value: Any, choices: Sequence[Any], apply: Callable[[Any], Iterable[Case]]) -> Mutation:
    """`choices` run from the simplest. A value that is not among them is less simple than all."""
    rank = choices.index(value) if value in choices else len(choices)
    return Mutation(name, choices[:rank], choices[rank + 1 :], apply)


def amount(
    name: str, value: int, plain: int, apply: Callable[[int], Iterable[Case]], *, wide: bool = False
) -> Mutation:
    """A number that shrinks towards `plain`. A `wide` one is also tried on both sides of vector and tile sizes."""
    size, sign = abs(value), -1 if value < 0 else 1
    least = plain if value > 0 else 0
    below = [step for step in (*_STEPS, *_EXTREME_STEPS) if least <= step < size]
    if below and size <= _BISECTED:
        middle = (below[-1] + size) // 2
        below += middle, (middle + size) // 2, size - 1
    simpler = [plain, *(sign * step for step in below)] if value != plain else []
    others = [sign * (size + 1), sign * (size + 2), 2 * value]
    if wide:
        others += 8, 17
    if value < plain:
        others = [plain + 1, value - 1]
    simpler = list(dict.fromkeys(simpler))
    others = [each for each in dict.fromkeys(others) if each != value and each not in simpler]
    return Mutation(name, simpler, others, apply)
