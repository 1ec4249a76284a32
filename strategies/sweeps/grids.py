"""The bounds of a sweep, and the products of options that number its cases."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from math import prod
from typing import Any

from convfuzz.oracles.model import Case

_MOST = {"size": 64, "kernel": 16, "stride": 64, "dilation": 64, "pad": 64, "axes": 3}

Point = Mapping[str, Any]


@dataclass(frozen=True)
class Bounds:
    """The largest value of each quantity. `axes` is how many axes vary at once; the count grows as its power."""

    size: int = 5
    kernel: int = 3
    stride: int = 3
    dilation: int = 2
    pad: int = 2
    axes: int = 1

    def __post_init__(self) -> None:
        for name in (each.name for each in fields(self)):
            least, value = 0 if name == "pad" else 1, getattr(self, name)
            if not least <= value <= _MOST[name]:
                raise ValueError(f"the bound on {name} must be from {least} to {_MOST[name]}, not {value}")


@dataclass(frozen=True)
class Grid:
    """A product of options. Each quantity in `per_axis` takes a value on each of `axes` axes, as a tuple."""

    build: Callable[[Point], Case]
    once: Mapping[str, Sequence[Any]]
    per_axis: Mapping[str, Sequence[int]]
    axes: int
    notes: Mapping[str, str] = field(default_factory=dict)
    """For the report, what follows from the options."""

    @property
    def total(self) -> int:
        return prod(map(len, self.once.values())) * int(prod(map(len, self.per_axis.values())) ** self.axes)

    def case(self, index: int) -> Case:
        def take(options: Sequence[Any]) -> Any:
            nonlocal index
            index, digit = divmod(index, len(options))
            return options[digit]

        point = {name: take(options) for name, options in self.once.items()}
        for name, options in self.per_axis.items():
            point[name] = tuple(take(options) for _ in range(self.axes))
        return self.build(point)


@dataclass(frozen=True)
class SweepPlan:
    """`bounds` says exactly what the `total` cases cover."""

    total: int
    bounds: dict[str, str]
    _grids: tuple[Grid, ...]

    def cases(self, start: int, stop: int) -> list[Case]:
        found: list[Case] = []
        for grid in self._grids:
            found += map(grid.case, range(max(start, 0), min(stop, grid.total)))
            start, stop = start - grid.total, stop - grid.total
        return found

    def from_least(self, least: Mapping[str, int]) -> "SweepPlan":
        """The part in which no quantity is below its `least`."""

        def kept(options: Mapping[str, Sequence[Any]]) -> dict[str, Sequence[Any]]:
            return {
                name: [value for value in values if name not in least or value >= least[name]]
                for name, values in options.items()
            }

        grids = tuple(replace(grid, once=kept(grid.once), per_axis=kept(grid.per_axis)) for grid in self._grids)
        return SweepPlan(sum(grid.total for grid in grids), self.bounds, grids)


def inclusive(low: int, high: int) -> range:
    return range(low, high + 1)


def window_options(bounds: Bounds, *, least_kernel: int) -> dict[str, Sequence[int]]:
    return {
        "size": inclusive(0, bounds.size),
        "kernel": inclusive(least_kernel, bounds.kernel),
        "stride": inclusive(-1, bounds.stride),
        "dilation": inclusive(-1, bounds.dilation),
    }


def pad_options(low: int, high: int, name: str = "pad") -> dict[str, Sequence[int]]:
    return {f"{name} begin": inclusive(low, high), f"{name} end": inclusive(low, high)}


def shape_grids(build: Callable[[Point], Case], once: Mapping[str, Sequence[Any]], bounds: Bounds) -> Iterator[Grid]:
    """For an operator without a window: every shape of the input, from a scalar's on."""
    for rank in inclusive(0, bounds.axes + 3):
        yield Grid(build, {"rank": (rank,), **once}, {"size": inclusive(0, bounds.size)}, rank)
