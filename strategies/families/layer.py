"""A convolution or a pool as bare sizes, and how to make one cheaper without changing the kernel that runs it."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import partial
from math import prod

from convfuzz.oracles.model import Shape
from convfuzz.strategies.engine import Choices

from .convolution import Convolution, weight_cost

Size = str | int
"""A count by its name, or a spatial axis by its position."""

_COUNTS = ("group", "channels", "filters")


@dataclass
class Layer(Convolution):
    """A pool is like a depthwise convolution: its channels are the groups."""

    transposed: bool = False
    output_padding: Shape = ()

    @property
    def w(self) -> Shape:
        if self.transposed:
            return self.group * self.channels, self.filters, *self.window.kernel
        return super().w

    @property
    def y(self) -> Shape:
        return self.batch, self.group * self.filters, *map(self.extent, range(len(self.window.axes)))

    @property
    def cost(self) -> int:
        """The work of running and judging it, in elements."""
        w, products = self.w, self.products
        columns = products * self.group // w[0]
        return max(prod(self.x) + weight_cost(prod(w)), prod(self.y), columns // 4, products // 256)

    @property
    def products(self) -> int:
        return self.batch * prod((self.x if self.transposed else self.y)[2:]) * prod(self.w)

    def extent(self, at: int) -> int:
        """The output's size along a spatial axis."""
        axis = self.window.axes[at]
        if not self.transposed:
            return axis.positions(axis.size)
        return (axis.size - 1) * axis.stride + axis.span - axis.begin - axis.end + sum(self.output_padding[at : at + 1])

    def positions(self, at: int) -> int:
        """The number of places that the window takes along a spatial axis."""
        return self.window.axes[at].size if self.transposed else self.extent(at)

    def set_positions(self, at: int, count: int) -> None:
        """Lengthen or shorten an axis by whole strides, so that as much of it stays unread as before."""
        axis = self.window.axes[at]
        step = 1 if self.transposed else axis.stride
        axis.size = max(1, axis.size + (count - self.positions(at)) * step)

    def make_room(self) -> None:
        """Lengthen each axis that is too short to give an output."""
        for at, axis in enumerate(self.window.axes):
            if not self.transposed:
                axis.size = max(axis.size, axis.least_size)
            elif (lacking := 1 - self.extent(at)) > 0:
                axis.size += -(-lacking // axis.stride)


def _fewer_blocks(size: int, block: int) -> int:
    """Half as many blocks, and the same remainder."""
    return size - size // block // 2 * block


def _cuts(layer: Layer, block: int, rows: int) -> dict[Size, Callable[[], None]]:
    """The sizes that can still be halved in whole blocks. Kernels only loop over batch and rows: those go to `rows`."""
    cuts: dict[Size, Callable[[], None]] = {}
    if layer.batch > rows:
        cuts["batch"] = partial(setattr, layer, "batch", max(rows, layer.batch // 2))
    for name in _COUNTS:
        if (count := getattr(layer, name)) >= 2 * block:
            cuts[name] = partial(setattr, layer, name, _fewer_blocks(count, block))
    last = len(layer.window.axes) - 1
    for at, axis in enumerate(layer.window.axes):
        count = layer.positions(at)
        fewer = _fewer_blocks(count, block) if at == last else max(rows, count // 2)
        if fewer < count and axis.size > 1:
            cuts[at] = partial(layer.set_positions, at, fewer)
    return cuts


def cut_down(c: Choices, layer: Layer, budget: int, spared: Container[Size] = ()) -> None:
    """Bring the layer's cost within `budget` if its window and the `spared` sizes allow it.

    Channels and the width lose whole blocks, the largest first, since their remainders choose a kernel and its tails.
    """
    for block, rows in (64, 3), (16, 2), (8, 1), (1, 1):
        while layer.cost > budget:
            cuts = [cut for size, cut in _cuts(layer, block, rows).items() if size not in spared]
            if not cuts:
                break
            c.pick(cuts)()
    layer.make_room()
