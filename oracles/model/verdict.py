"""What the oracle says of a case."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from .case import Shape
from .dtypes import Array
from .rules import ErrorClass, Rule
from .zones import Convention


@dataclass(frozen=True, kw_only=True)
class Arithmetic:
    """The ways of computing that a backend may use.

    The default is that of im2col and a matrix product: each direct sum is made in float32 or wider, and sums of those
    are made in the output tensor. A *store* is a rounding to float16 or bfloat16.
    """

    stores: int = 2
    """The stores of a convolution's float32 sum: 1 at the end, and 1 more if the bias or its parts are added later."""
    narrow_overlaps: bool = True
    """Where windows overlap in the result, as in ConvTranspose or an input's gradient, each one added is a store."""
    narrow_batch: bool = True
    """Each sample added to the gradient of a weight or bias is a store."""
    narrow: bool = False
    """Sums are kept in the tested type: each term added is a store."""
    tf32: bool = False
    """A float32 convolution rounds or truncates its operands to 10 bits of mantissa."""
    transform: bool = False
    """Winograd or FFT kernels, which spread error across a tile. They hold the tiles in the operands' precision."""
    wide_transform: bool = False
    """The same, but with tiles in float32 or wider."""
    large_tiles: bool = False
    """Those tiles have more than 8 points a side, as in cuDNN's Winograd kernel for 5x5 filters, which has 13."""
    loose_ties: bool = False
    """Quantisation multiplies by a reciprocal or works in fixed point, so a value near a tie may go either way."""
    rescaling: float = 0.0
    """The codes by which an integer kernel may be off before it rounds, if it rescales its sums in fixed point."""
    by_range: bool = False
    """A quantiser, and a dequantiser behind one, compute from the two ends of the range, as FakeQuantize does."""
    conventions: frozenset[Convention] = frozenset()
    """What the library's own documentation says where the specification leaves a choice. No other answer is right."""

    def __post_init__(self) -> None:
        if self.stores < 1:
            raise ValueError(f"a result is stored at least once, so stores cannot be {self.stores}")

    def overlap_stores(self, count: int) -> int:
        """The stores of a sum of `count` overlapping windows."""
        return count if self.narrow or self.narrow_overlaps else 1


class Alternatives(NamedTuple):
    """The elements `where` have several right values, for `reason`. Each must be within `bound` of one of its own.

    `values` is float64, and has one more axis than the result, in front.
    """

    reason: str
    where: Array
    values: Array
    bound: Array


@dataclass(frozen=True, eq=False)
class Expected:
    """One result.

    `values` is None where only the type and shape are fixed, or the result is too large to compute. With no `bound`
    the result must equal `values` (NaN equals NaN, and -0 equals 0). Otherwise `values` is float64 and each element
    may be off by its bound; an infinite bound leaves that element free. Bounds that are `too_loose` would also admit
    zeros, or a result that lacks a tap or a channel: outside them a result is wrong, but inside it proves nothing.

    The bound of an element with `alternatives` spans them all, or is infinite. They narrow it further.
    """

    dtype: str
    shape: Shape
    values: Array | None = None
    bound: Array | None = None
    too_loose: bool = False
    alternatives: Alternatives | None = field(default=None, repr=False)


@dataclass(frozen=True, eq=False)
class Valid:
    """The specification fixes the result.

    `outputs` holds the case's outputs, then any under `rerun_name` and `gradient_name`. In every verdict, `shapes`
    holds the shape of each tensor, given or computed, as far as the oracle got.
    """

    outputs: Mapping[str, Expected]
    shapes: Mapping[str, Shape] = field(default_factory=dict, repr=False)


@dataclass(frozen=True, eq=False)
class Invalid:
    """The case breaks `rules`, the most basic first; `node` is the position of the first node at fault.

    `consequences` are further rules that the same faults break in passing, as group 0 breaks the channel match. A
    `doubtful` case may have more for a runtime to name: a grey zone, or a later node that could not be checked.
    """

    rules: tuple[Rule, ...]
    node: int = 0
    shapes: Mapping[str, Shape] = field(default_factory=dict, repr=False)
    consequences: tuple[Rule, ...] = ()
    doubtful: bool = False

    @property
    def rule(self) -> Rule:
        return self.rules[0]

    @property
    def classes(self) -> frozenset[ErrorClass]:
        """The error classes that a rejection may have."""
        return frozenset().union(*(rule.classes for rule in self.rules + self.consequences))


@dataclass(frozen=True, eq=False)
class Reading(Valid):
    """One defensible result of an unspecified case, and the `conventions` that lead to it rather than to another."""

    conventions: tuple[Convention, ...] = ()

    @property
    def text(self) -> str:
        return "; ".join(dict.fromkeys(self.conventions))


@dataclass(frozen=True, eq=False)
class Unspecified:
    """The sources are silent or conflict.

    `reason` is a fixed sentence without numbers, so that it can serve as a key. If the case only moves data,
    `palette` holds every value that the output may contain. A backend may always refuse the case. If it does not, and
    there are `readings`, its result must be that of one of them.
    """

    reason: str
    palette: Array | None = field(default=None, repr=False)
    shapes: Mapping[str, Shape] = field(default_factory=dict, repr=False)
    readings: tuple[Reading, ...] = field(default=(), repr=False)


Verdict = Valid | Invalid | Unspecified


def right_results(verdict: Verdict) -> tuple[Valid, ...]:
    """The results of which a backend that answers must give one. None if its answer is not held to any."""
    if isinstance(verdict, Unspecified):
        return verdict.readings
    return (verdict,) if isinstance(verdict, Valid) else ()
