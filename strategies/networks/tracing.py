"""Follows a shape through an architecture, and notes each layer on the way."""

from dataclasses import dataclass, field
from typing import Literal

from convfuzz.oracles.model import Shape
from convfuzz.oracles.numerics import split
from convfuzz.strategies.engine import Axis, Window
from convfuzz.strategies.families.layer import Layer

PerAxis = int | Shape
Padding = PerAxis | Literal["half", "same", "causal"]
"""`half` is half of the window on each side. `same` is TensorFlow's, and `causal` pads only the past."""


@dataclass(frozen=True)
class NetworkLayer:
    """One layer, for a batch of one. Layers that differ only in where they are from are equal."""

    network: str = field(compare=False)
    name: str = field(compare=False)
    op: str
    x: Shape
    """Channels, then the spatial sizes."""
    filters: int
    group: int
    windows: tuple[tuple[int, int, int, int, int], ...]
    """The kernel, stride, dilation and both pads of each axis."""
    bias: bool = False
    same: bool = False
    """The pads are those of SAME_UPPER."""
    mode: str = "constant"
    """What fills the pads."""
    output_padding: int = 0
    ceil_mode: bool = False

    def sizes(self, batch: int = 1) -> Layer:
        axes = [Axis(size, *window) for size, window in zip(self.x[1:], self.windows, strict=True)]
        counts = batch, self.group, self.x[0] // self.group, self.filters // self.group
        extras = (self.output_padding,) * len(axes) if self.output_padding else ()
        return Layer(Window(axes), *counts, self.op == "ConvTranspose", extras)

    @property
    def y(self) -> Shape:
        layer = self.sizes()
        if self.ceil_mode:
            for axis in layer.window.axes:
                axis.end += axis.stride - 1
        return layer.y[1:]


def _each(value: PerAxis, rank: int) -> Shape:
    return (value,) * rank if isinstance(value, int) else value


def _windows(
    x: Shape, kernel: PerAxis, stride: PerAxis, dilation: PerAxis, pad: Padding
) -> tuple[tuple[int, int, int, int, int], ...]:
    rank = len(x) - 1
    axes = map(Axis, x[1:], _each(kernel, rank), _each(stride, rank), _each(dilation, rank))
    windows = []
    for at, axis in enumerate(axes):
        if pad == "half":
            begin = end = (axis.span - 1) // 2
        elif pad == "same":
            begin, end = split(max(0, axis.span - (axis.size - 1) % axis.stride - 1), "SAME_UPPER")
        elif pad == "causal":
            begin, end = axis.span - 1, 0
        else:
            begin = end = _each(pad, rank)[at]
        windows.append((axis.kernel, axis.stride, axis.dilation, begin, end))
    return tuple(windows)


class Trace:
    """Each method takes a layer's name and its input's shape without the batch, and returns its output's."""

    def __init__(self, network: str) -> None:
        self.network = network
        self.layers: list[NetworkLayer] = []

    def conv(
        self,
        name: str,
        x: Shape,
        filters: int,
        kernel: PerAxis = 1,
        stride: PerAxis = 1,
        *,
        pad: Padding = "half",
        dilation: PerAxis = 1,
        group: int = 1,
        bias: bool = False,
        mode: str = "constant",
    ) -> Shape:
        windows = _windows(x, kernel, stride, dilation, pad)
        return self._add(
            NetworkLayer(self.network, name, "Conv", x, filters, group, windows, bias, pad == "same", mode)
        )

    def depthwise(
        self, name: str, x: Shape, kernel: PerAxis, stride: PerAxis = 1, *, pad: Padding = "half", bias: bool = False
    ) -> Shape:
        return self.conv(name, x, x[0], kernel, stride, pad=pad, group=x[0], bias=bias)

    def transposed(
        self,
        name: str,
        x: Shape,
        filters: int,
        kernel: int,
        stride: int,
        pad: int = 0,
        *,
        extra: int = 0,
        group: int = 1,
        bias: bool = True,
    ) -> Shape:
        windows = _windows(x, kernel, stride, 1, pad)
        layer = NetworkLayer(
            self.network, name, "ConvTranspose", x, filters, group, windows, bias, output_padding=extra
        )
        return self._add(layer)

    def pool(
        self, op: str, name: str, x: Shape, kernel: PerAxis, stride: PerAxis, pad: Padding = 0, *, ceil: bool = False
    ) -> Shape:
        windows = _windows(x, kernel, stride, 1, pad)
        return self._add(
            NetworkLayer(self.network, name, op, x, x[0], x[0], windows, same=pad == "same", ceil_mode=ceil)
        )

    def global_pool(self, name: str, x: Shape) -> Shape:
        return self.pool("AveragePool", name, x, x[1:], 1)

    def _add(self, layer: NetworkLayer) -> Shape:
        self.layers.append(layer)
        return layer.y
