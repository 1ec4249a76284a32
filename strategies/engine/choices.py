"""The decisions that a recipe makes.

Hypothesis shrinks towards fewer decisions and then lower answers. So the first or lowest answer is the simplest, and a
recipe's rarer branches add decisions rather than skip them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto
from random import Random
from typing import TypeVar

import numpy as np
from hypothesis import strategies as st

T = TypeVar("T")

OPSETS = tuple(range(7, 29))


class Aspect(IntEnum):
    """What a swarm boosts or suppresses."""

    STRIDE = auto()
    DILATION = auto()
    PADS = auto()
    ASYMMETRY = auto()
    AUTO_PAD = auto()
    GROUPS = auto()
    BIAS = auto()
    CEIL_MODE = auto()
    CROP = auto()
    LARGE_BATCH = auto()
    MANY_CHANNELS = auto()
    LONG_AXES = auto()
    OTHER_TYPES = auto()
    REAL_DATA = auto()
    LAYOUTS = auto()
    DYNAMIC_SHAPES = auto()


Swarm = frozenset[Aspect]

# Only booleans are drawn: Hypothesis mixes constants from local source files into draws of any other type.
swarms: st.SearchStrategy[Swarm] = st.tuples(*[st.booleans()] * len(Aspect)).map(
    lambda flags: frozenset(aspect for aspect, on in zip(Aspect, flags, strict=True) if on)
)


@dataclass
class Choices:
    """`below(n)` answers with an integer in [0, n), and `noise` fills tensors."""

    below: Callable[[int], int]
    noise: np.random.PCG64
    swarm: Swarm
    opsets: Sequence[int] = OPSETS
    small: bool = field(default=False, kw_only=True)
    """Keep tensors tiny, because the case is not about their sizes."""
    training_dtype: str = field(default="", kw_only=True)
    """If set, the case has this float type and asks for gradients. `opsets` all allow it."""

    @staticmethod
    def of(rng: Random) -> "Choices":
        # Of this generator's methods, only `random` keeps its stream across versions of Python.
        random = rng.random
        return Choices(lambda n: int(random() * n), np.random.PCG64(int(random() * 2**53)), frozenset())

    def between(self, low: int, high: int) -> int:
        return low + self.below(high - low + 1)

    def pick(self, options: Sequence[T]) -> T:
        return options[self.below(len(options))]

    def weighted(self, weights: Mapping[T, int]) -> T:
        point = self.below(sum(weights.values()))
        for option, weight in weights.items():
            point -= weight
            if point < 0:
                return option
        raise AssertionError("`below` answered out of range")

    def chance(self, percent: int) -> bool:
        return self.below(100) >= 100 - percent

    def uses(self, aspect: Aspect, percent: int) -> bool:
        """True `percent` of the time over all swarms, and as far from that as possible within one."""
        swing = percent if percent < 50 else 100 - percent
        return self.below(100) >= 100 - percent + (-swing if aspect in self.swarm else swing)

    def some(self, count: int) -> list[int]:
        """Positions below `count`, at least one: a single one, all of them, or any subset."""
        one = self.below(count)
        rate = self.pick((0, 100, 50))
        return [position for position in range(count) if position == one or self.chance(rate)]

    def shuffled(self, items: Sequence[T]) -> list[T]:
        rest = list(items)
        return [rest.pop(self.below(len(rest))) for _ in items]

    def opset(self, since: int = 7) -> int:
        return self.pick([opset for opset in self.opsets if opset >= since] or [since])
