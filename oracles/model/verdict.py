"""What the oracle says of a case."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from .case import Shape
from .dtypes import Array
from .rules import ErrorClass, Rule


@dataclass(frozen=True, kw_only=True)
class Arithmetic:
    """The ways of computing that a backend may use. The default is a direct sum in float32 or wider."""

    narrow: bool = False
    """Sums are kept in the tested type."""
    transform: bool = False
    """Winograd or FFT kernels, which spread error across a tile."""
    loose_ties: bool = False
    """Quantisation multiplies by a reciprocal or works in fixed point, so a value near a tie may go either way."""


@dataclass(frozen=True, eq=False)
class Expected:
    """One result.

    `values` is None where only the type and shape are fixed, or the result is too large to compute. With no `bound`
    the result must equal `values` (NaN equals NaN, and -0 equals 0). Otherwise `values` is float64 and each element
    may be off by its bound; an infinite bound leaves that element free.
    """

    dtype: str
    shape: Shape
    values: Array | None = None
    bound: Array | None = None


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
class Unspecified:
    """The sources are silent or conflict.

    `reason` is a fixed sentence without numbers, so that it can serve as a key. If the case only moves data,
    `palette` holds every value that the output may contain.
    """

    reason: str
    palette: Array | None = field(default=None, repr=False)
    shapes: Mapping[str, Shape] = field(default_factory=dict, repr=False)


Verdict = Valid | Invalid | Unspecified
