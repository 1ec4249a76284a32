"""Finds the releases that introduced and fixed a failure."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from .probing import Answer


@dataclass(frozen=True)
class Edge:
    """Where the affected releases end. `good` is None if none beyond `bad` passes; those `between` say nothing."""

    bad: str
    good: str | None
    between: tuple[str, ...]


def bisect(
    releases: Sequence[str], test: Callable[[str], Answer], start: str | None = None
) -> tuple[Edge, Edge] | None:
    """The two edges of the affected stretch, older first, or None if no release fails.

    A release that is `SILENT` (it fails in another way, or cannot run the case) is stepped around.
    """
    answer = cache(lambda index: test(releases[index]))
    last = len(releases) - 1
    order = [*([releases.index(start)] if start in releases else []), last, *_spread(0, last - 1)]
    anchor = next((index for index in order if index >= 0 and answer(index) is Answer.FAILS), None)
    if anchor is None:
        return None

    def edge(outwards: list[int]) -> Edge:
        bad, good = 0, len(outwards)
        while True:
            inner = ([good - 1] if good == len(outwards) and good - 1 > bad else []) + list(_spread(bad + 1, good - 1))
            step = next((each for each in inner if answer(outwards[each]) is not Answer.SILENT), None)
            if step is None:
                names = [releases[index] for index in outwards]
                return Edge(names[bad], names[good] if good < len(names) else None, tuple(names[bad + 1 : good]))
            bad, good = (step, good) if answer(outwards[step]) is Answer.FAILS else (bad, step)

    return edge(list(range(anchor, -1, -1))), edge(list(range(anchor, last + 1)))


def _spread(low: int, high: int) -> Iterator[int]:
    """All from `low` to `high`: the middle, then the quarters, and so on."""
    spans = deque([(low, high)])
    while spans:
        low, high = spans.popleft()
        if low <= high:
            yield (middle := (low + high) // 2)
            spans += (low, middle - 1), (middle + 1, high)
