"""The arithmetic of sliding windows."""

from collections.abc import Iterable, Iterator
from math import prod
from typing import NamedTuple

from convfuzz.oracles.model import Shape

SAME = ("SAME_UPPER", "SAME_LOWER")


class Axis(NamedTuple):
    """Windows along an axis of `size` elements. Tap j of window i reads `i*stride + j*dilation - begin`."""

    size: int
    kernel: int
    stride: int
    dilation: int
    begin: int
    end: int
    windows: int

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def last_start(self) -> int:
        return (self.windows - 1) * self.stride - self.begin


class Window(NamedTuple):
    """A window's attributes, with their defaults filled in."""

    kernel: Shape
    strides: Shape
    dilations: Shape
    pads: Shape
    auto_pad: str

    def along(self, sizes: Shape) -> Iterator[tuple[int, int, int, int, int, int]]:
        """Size, kernel, stride, dilation and both pads of each axis."""
        rank = len(sizes)
        return zip(sizes, self.kernel, self.strides, self.dilations, self.pads[:rank], self.pads[rank:], strict=True)

    def slide(self, sizes: Shape, *, ceil: bool = False) -> tuple[Axis, ...]:
        """Apply the formulas as they stand: a count, or a SAME padding, may come out negative."""
        axes = []
        for size, kernel, stride, dilation, begin, end in self.along(sizes):
            span = (kernel - 1) * dilation + 1
            if self.auto_pad in SAME:
                windows = -(-size // stride)
                begin, end = split((windows - 1) * stride + span - size, self.auto_pad)
            else:
                windows = (size + begin + end - span + (stride - 1 if ceil else 0)) // stride + 1
            axes.append(Axis(size, kernel, stride, dilation, begin, end, windows))
        return tuple(axes)


def overlap(axes: Iterable[Axis]) -> int:
    """At most so many windows hold one element."""
    return prod(min(axis.kernel, axis.windows) for axis in axes)


def split(padding: int, auto_pad: str) -> tuple[int, int]:
    """The odd element goes to the end for SAME_UPPER, and otherwise to the beginning."""
    half = padding // 2
    return (half, padding - half) if auto_pad == "SAME_UPPER" else (padding - half, half)
