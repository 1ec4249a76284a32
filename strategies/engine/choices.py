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

from convfuzz.strategies.support import UNLIMITED, Support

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


_FEATURES = {
    Aspect.STRIDE: "strides",
    Aspect.DILATION: "dilation",
    Aspect.PADS: "pads",
    Aspect.AUTO_PAD: "auto_pad",
    Aspect.GROUPS: "groups",
    Aspect.BIAS: "bias",
    Aspect.CEIL_MODE: "ceil_mode",
    Aspect.CROP: "negative_pads",
    Aspect.LAYOUTS: "layouts",
    Aspect.DYNAMIC_SHAPES: "dynamic_shapes",
}
"""The aspects that a declaration of support can rule out, under its names for them."""

Swarm = frozenset[Aspect]

# Only booleans are drawn: Hypothesis mixes constants from local source files into draws of any other type.
swarms: st.SearchStrategy[Swarm] = st.tuples(*[st.booleans()] * len(Aspect)).map(
    lambda flags: frozenset(aspect for aspect, on in zip(Aspect, flags, strict=True) if on)
)


class NoChoice(Exception):
    """A declaration of support allows none of a choice's options."""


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
    support: Support = field(default=UNLIMITED, kw_only=True)
    """Recipes offer only the options that it allows. Where it rules none out, they choose just as they do without."""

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
        is_drawn = self.below(100) >= 100 - percent + (-swing if aspect in self.swarm else swing)
        if aspect is Aspect.ASYMMETRY:
            return is_drawn and not self.support.symmetric_pads
        return is_drawn and _FEATURES.get(aspect) not in self.support.without

    def allows(self, feature: str) -> bool:
        return feature not in self.support.without

    def may(self, feature: str, percent: int) -> bool:
        """As `chance`, for a feature that a declaration can rule out."""
        return self.chance(percent) and self.allows(feature)

    def among(self, options: Sequence[T] | Mapping[T, int], is_allowed: Callable[[T], bool]) -> T:
        """As `pick` or `weighted`, of the options that are allowed."""
        if isinstance(options, Mapping):
            if weights := {option: weight for option, weight in options.items() if weight and is_allowed(option)}:
                return self.weighted(weights)
        elif allowed := list(filter(is_allowed, options)):
            return self.pick(allowed)
        raise NoChoice

    def allows_rank(self, rank: int) -> bool:
        return self.support.ranks is None or rank in self.support.ranks

    def allows_dtype(self, dtype: str) -> bool:
        return self.support.dtypes is None or dtype in self.support.dtypes

    def allows_mode(self, mode: str) -> bool:
        return self.support.pad_modes is None or mode in self.support.pad_modes

    def allows_op(self, op: str) -> bool:
        return self.support.ops is None or op in self.support.ops

    def allows_domain(self, domain: str) -> bool:
        return self.support.domains is None or (domain or "onnx") in self.support.domains

    def allows_opset(self, opset: int) -> bool:
        return self.support.opsets is None or opset in self.support.opsets

    def rank(self, options: Sequence[int] | Mapping[int, int]) -> int:
        """A number of spatial axes."""
        return self.among(options, self.allows_rank)

    def tensor_rank(self, options: Sequence[int] | Mapping[int, int]) -> int:
        """A number of axes in all."""
        return self.among(options, lambda rank: self.allows_rank(max(rank - 2, 0)))

    def dtype(self, options: Sequence[str] | Mapping[str, int]) -> str:
        """The input's."""
        return self.among(options, self.allows_dtype)

    def either(self, plain: T, other: T, wants_other: bool, is_allowed: Callable[[T], bool]) -> T:
        """The one that is wanted, or else the one that is allowed."""
        for option in (other, plain) if wants_other else (plain, other):
            if is_allowed(option):
                return option
        raise NoChoice

    def some(self, count: int) -> list[int]:
        """Positions below `count`, at least one: a single one, all of them, or any subset."""
        one = self.below(count)
        rate = self.pick((0, 100, 50))
        return [position for position in range(count) if position == one or self.chance(rate)]

    def shuffled(self, items: Sequence[T]) -> list[T]:
        rest = list(items)
        return [rest.pop(self.below(len(rest))) for _ in items]

    def opset(self, since: int = 7) -> int:
        if usual := [opset for opset in self.opsets if opset >= since]:
            return self.pick(usual)
        return self.pick([min((opset for opset in self.support.opsets or () if opset >= since), default=since)])

    def fixed_opset(self, usual: int) -> int:
        """For an operator that is the same at every opset from `usual` on."""
        return usual if self.allows_opset(usual) else self.opset(usual)
