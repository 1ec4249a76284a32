"""Sizes on both sides of the widths at which kernels branch, within a bound on the work."""

from collections.abc import Callable, Sequence
from math import prod

from .choices import Aspect, Choices

INT64_MAX = 2**63 - 1
EXTREMES = (
    *(2**power + step for power in (31, 32, 62) for step in (0, -1, 1)),
    *(INT64_MAX, INT64_MAX, INT64_MAX - 1, 2**30, 2**33, 2**40, 2**48, 2**61, 2**62, 2**32),
)

MOST_ELEMENTS = 300_000
_USUAL_ELEMENTS = 12_000

_EDGES = tuple(width + step for width in (4, 8, 16, 16, 32, 32, 64, 128) for step in (-1, 0, 1))
_VAST = (255, 256, 257, 300, 384, 511, 512, 512, 513, 640, 1024, 1025)
_GIANT = (1251, 1300, 2049, 4097, 32_769, 65_535, 65_536, 65_537, 70_000)


def clamp_to_int64(value: int) -> int:
    return max(-INT64_MAX - 1, min(INT64_MAX, value))


def extreme(c: Choices) -> int:
    return c.pick(EXTREMES if c.allows("wide_arguments") else [value for value in EXTREMES if value < 2**32])


def _large(c: Choices) -> int:
    match c.weighted({"medium": 38, "edge": 32, "aligned": 14, "any": 13, "vast": 3}):
        case "medium":
            return c.between(4, 20)
        case "edge":
            return c.pick(_EDGES)
        case "aligned":
            return c.pick((4, 8, 8, 16)) * c.between(1, 6)
        case "any":
            return c.between(20, 140)
    return c.pick(_VAST)


def batch(c: Choices) -> int:
    if c.uses(Aspect.LARGE_BATCH, 15) and not c.small:
        return c.pick((c.between(4, 9), 16, 17, c.between(16, 40), _large(c)))
    return c.weighted({1: 48, 2: 30, 3: 17, 0: 5 * c.allows("empty")})


def channels(c: Choices, *, typical: bool = False) -> int:
    if typical and not c.small and c.chance(60):
        return c.pick((3, 4, 8, 8, 16, 16, 16, 24, 32, 32, 48, 64, 128))
    return _large(c) if c.uses(Aspect.MANY_CHANNELS, 36) and not c.small else c.between(1, 4)


def length(c: Choices) -> int:
    return _large(c) if c.uses(Aspect.LONG_AXES, 29) and not c.small else c.between(1, 9)


def fit(c: Choices, sizes: Sequence[int], floors: Sequence[int], cost: Callable[[list[int]], int] = prod) -> list[int]:
    """Shrink `sizes` towards `floors` until their cost, in elements, is affordable.

    One size is spared for as long as possible, so that each can be large while the others are small. Now and then
    that size is made giant.
    """
    sizes = list(sizes) if c.allows("empty") else [size or 1 for size in sizes]
    spared = c.below(len(sizes))
    budget = _USUAL_ELEMENTS
    if not c.small and c.chance(6):
        budget = c.pick((60_000, 60_000, MOST_ELEMENTS))
        if c.chance(15):
            spared = c.pick((0, spared, spared, spared))
            sizes[spared] = max(floors[spared], c.pick(_GIANT if c.chance(65) else _VAST))
            budget = min(MOST_ELEMENTS, max(budget, 40 * sizes[spared]))
    while (excess := cost([size or 1 for size in sizes]) // budget) > 0:
        loose = [at for at, size in enumerate(sizes) if size > floors[at]]
        if not loose:
            break
        at = c.pick([at for at in loose if at != spared] or loose)
        sizes[at] = max(floors[at], sizes[at] // (2 if excess < 16 or at == spared else 4))
    return sizes


def any_shape(c: Choices, rank: int) -> tuple[int, ...]:
    """A shape whose axes have no roles, but that the first may be an empty batch."""
    if rank == 0:
        return ()
    sizes = [length(c) if rank < 5 or c.chance(30) else c.between(1, 3) for _ in range(rank)]
    if rank > 1 and c.chance(60):
        sizes[:2] = batch(c), channels(c)
    return tuple(fit(c, sizes, [1] * rank))
