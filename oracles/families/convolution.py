"""What the convolutions share: the rules on input, weight and bias, and the three contractions."""

from collections.abc import Callable
from functools import cached_property, partial
from math import gcd, prod
from typing import NamedTuple

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.model import Arithmetic, Array, Rule, Shape, Zone
from convfuzz.oracles.numerics import Axis, Numbers, Taps, Window, products, table_cost, tiles_for, total
from convfuzz.oracles.schema import Attr

from .window import STEP_ATTRS, output_sizes, place_same_windows, read_window

CONV_ATTRS = {"auto_pad": Attr(str), "group": Attr(int), "kernel_shape": Attr(tuple), **STEP_ATTRS}

_PRODUCTS_PER_ELEMENT = 256
"""A matrix product does about this many multiplications in the time that gathering one element takes."""


class Operands(NamedTuple):
    """`channels` is the output's; `window` is None where the other fields give no output size."""

    x: Shape
    w: Shape
    group: int
    channels: int
    window: Window | None
    ranks: set[int]


def check_operands(call: Call, *, transposed: bool = False) -> Operands:
    x, w, bias = call.shape("x"), call.shape("w"), call.shape("bias")
    group, stated = call.attrs.get("group", 1), call.attrs.get("kernel_shape")
    if x is not None and not call.require(len(x) >= 3, Rule.INPUT_RANK, Rule.WEIGHT_RANK, Rule.ATTR_LENGTH):
        x = None
    if w is not None:
        if x is not None:
            call.require(len(w) == len(x), Rule.WEIGHT_RANK)
        elif Rule.INPUT_RANK not in call.faults:
            call.require(len(w) >= 3, Rule.WEIGHT_RANK)
    x, w = x or (), w if w and len(w) >= 3 else ()
    ranks = {len(shape) - 2 for shape in (x, w) if shape}

    channels = 0
    if call.require(group >= 1, Rule.GROUP_POSITIVE, Rule.CHANNEL_MATCH, Rule.GROUP_DIVIDES) and w:
        channels = w[1] * group if transposed else w[0]
        if len(x) == len(w):
            call.require(x[1] == (w[0] if transposed else w[1] * group), Rule.CHANNEL_MATCH)
        if len(ranks) == 1:
            call.require(w[0] % group == 0, Rule.GROUP_DIVIDES)
            call.require(bias is None or bias == (channels,), Rule.BIAS_SHAPE)
    else:
        call.require(bias is None or len(bias) == 1, Rule.BIAS_SHAPE)

    window = read_window(call, w[2:] if w else None, ranks)
    if stated is not None and stated != w[2:]:
        usable = call.require(min(stated, default=1) >= 1, Rule.KERNEL_POSITIVE)
        if usable and w and len(ranks) == 1 and len(stated) in ranks and 0 not in w[2:]:
            call.faults.append(Rule.KERNEL_SHAPE_MATCH)
        else:
            call.consequences.append(Rule.KERNEL_SHAPE_MATCH)
        window = None
    # The transposed formula counts the gaps between elements, so it means nothing where there are none.
    call.doubt(transposed and 0 in x[2:], Zone.EMPTY_AXIS)
    call.admit(0 in x[1:] or 0 in w[:2], Zone.EMPTY_AXIS)
    return Operands(x, w, group, channels, window if x else None, ranks)


class Convolution:
    """A convolution from an image [N, C, sizes] to features [N, M, windows] by weights [M, C/group, kernel].

    Each of the three follows from the other two. ConvTranspose is `image`, and the gradients are the remaining ones.
    """

    def __init__(self, batch: int, w: Shape, group: int, axes: tuple[Axis, ...]) -> None:
        self.batch, self.w, self.group, self.axes = batch, w, group, axes
        self.feature_shape = (batch, w[0], *[axis.windows for axis in axes])
        self.depth = prod(w[1:])
        self.tiles = tiles_for(batch, w, group, axes)

    @cached_property
    def taps(self) -> Taps:
        return Taps(self.axes)

    @property
    def image_shape(self) -> Shape:
        return (self.batch, self.w[1] * self.group, *[axis.size for axis in self.axes])

    @property
    def overlap(self) -> int:
        """The most windows that hold one element of the image."""
        periods = [axis.stride // gcd(axis.stride, axis.dilation) for axis in self.axes]
        return prod(min(-(-axis.kernel // n), axis.windows) for axis, n in zip(self.axes, periods, strict=True))

    @property
    def cost(self) -> int:
        if self.tiles:
            return self.tiles.cost
        columns = table_cost(self.axes, self.batch * self.w[1] * self.group)
        return max(columns, columns * self.w[0] // max(self.group * _PRODUCTS_PER_ELEMENT, 1))

    def features(self, image: Array, w: Array) -> Array:
        if not image.size:
            return np.zeros(self.feature_shape)
        if self.tiles:
            return self.tiles.features(image, w)
        return (self._filters(w) @ self._columns(image)).reshape(self.feature_shape)

    def image(self, features: Array, w: Array) -> Array:
        if not features.size:
            return np.zeros(self.image_shape)
        if self.tiles:
            return self.tiles.image(features, w)
        columns = self._filters(w).swapaxes(1, 2) @ self._grouped(features)
        return self.taps.scatter(columns).reshape(self.image_shape)

    def weights(self, features: Array, image: Array) -> Array:
        if self.tiles:
            return self.tiles.weights(features, image)
        rows = self._grouped(features).transpose(1, 2, 0, 3).reshape(self.group, self.w[0] // self.group, -1)
        columns = self._columns(image).transpose(1, 0, 3, 2).reshape(self.group, -1, self.depth)
        return (rows @ columns).reshape(self.w)

    def _filters(self, w: Array) -> Array:
        return w.reshape(self.group, -1, self.depth)

    def _columns(self, image: Array) -> Array:
        return self.taps.gather(image).reshape(self.batch, self.group, self.depth, -1)

    def _grouped(self, features: Array) -> Array:
        return features.reshape(self.batch, self.group, self.w[0] // self.group, -1)

    def per_channel(self, vector: Array) -> Array:
        return vector.reshape((-1,) + (1,) * len(self.axes))


def check_forward(call: Call) -> Convolution | None:
    """The rules of Conv, which the integer convolutions share."""
    x, w, group, _, window, _ = check_operands(call)
    if window is None:
        return None
    axes = place_same_windows(call, window, window.slide(x[2:]), by_formula=False)
    convolution = Convolution(x[0], w, group, axes)
    return convolution if output_sizes(call, window, convolution.feature_shape[2:]) else None


class _Sum(NamedTuple):
    """One of the three contractions.

    Each element has `length` products. A kernel may lose one of their `parts`: a tap, a channel or a sample. It makes
    `pieces` sums in float32, and adds those in the tensor. The result's channels fall into `groups`.
    """

    contract: Callable[[Array, Array], Array]
    length: int
    parts: int
    pieces: int = 1
    groups: int = 1

    def stores(self, arithmetic: Arithmetic) -> int:
        return self.length + 1 if arithmetic.narrow else arithmetic.stores + max(self.pieces - 1, 0)

    def of(
        self,
        call: Call,
        a: Numbers,
        b: Numbers,
        bias: Numbers | None = None,
        special: Callable[[], Array] | None = None,
    ) -> Numbers:
        counts = {"count": self.length, "stores": self.stores(call.arithmetic), "parts": self.parts}
        result = products(
            self.contract, a, b, bias, call.form, arithmetic=call.arithmetic, when_special=special, **counts
        )
        return result._replace(groups=self.groups)


def float_plan(call: Call, conv: Convolution, *, transposed: bool) -> Plan:
    taps = prod(conv.w[2:])

    def sum_towards(*, image: bool) -> _Sum:
        if not image:
            return _Sum(conv.features, conv.depth, max(taps, conv.w[1]), groups=conv.group)
        filters, pieces = conv.w[0] // conv.group, call.arithmetic.overlap_stores(conv.overlap)
        return _Sum(conv.image, filters * taps, max(taps, filters), pieces, conv.group)

    def compute(inputs: Inputs) -> Numbers:
        x, w, bias = inputs["x"], inputs["w"], inputs.get("bias")
        if bias is not None:
            if x.step and w.step and not bias.step:
                # To run an integer kernel, an optimiser rounds a float bias to the accumulator's scale.
                rounding = np.full(bias.values.shape, x.step * w.step / 2)
                bias = Numbers(bias.values, rounding if bias.error is None else bias.error + rounding)
            bias = bias.moved(conv.per_channel)
        return sum_towards(image=transposed).of(call, x, w, bias, partial(meets_padding, x, w))

    def meets_padding(x: Numbers, w: Numbers) -> Array:
        """Where an infinite or NaN weight lies over a zero that a kernel may or may not multiply."""
        special = ~np.isfinite(w.values)
        if transposed:
            each = special.reshape(conv.group, -1, conv.w[1], taps).sum(axis=(1, 3))
        else:
            each = special.reshape(conv.w[0], -1).sum(axis=1)
        # An optimiser may turn the zeros that an earlier node added into padding.
        real = np.ones(x.values.shape) if call.inputs["x"].data is not None else (x.values != 0).astype(np.float64)
        forward = conv.image if transposed else conv.features
        return forward(real, special.astype(np.float64)) < conv.per_channel(each)

    def adjoint(inputs: Inputs, dy: Numbers) -> Inputs:
        x = inputs["x"]
        features, image = (x, dy) if transposed else (dy, x)
        samples = conv.batch if call.arithmetic.narrow_batch else 1
        over_batch = _Sum(conv.weights, features.values.size // conv.w[0], conv.batch, samples)
        gradients = {
            "x": sum_towards(image=not transposed).of(call, dy, inputs["w"]),
            "w": over_batch.of(call, features, image),
        }
        if "bias" in inputs:
            others, n = (0, *range(2, dy.values.ndim)), dy.values.size // dy.values.shape[1]
            stores = over_batch._replace(length=n).stores(call.arithmetic)
            add_up = partial(np.sum, axis=others)
            gradients["bias"] = total(add_up, dy, call.form, count=n, stores=stores, parts=conv.batch)
        return gradients

    return Plan(conv.image_shape if transposed else conv.feature_shape, compute, conv.cost, adjoint)
