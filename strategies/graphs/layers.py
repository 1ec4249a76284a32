"""Single nodes of a graph, each with its parameters: convolutions, pools, pads, activations and arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import hypot, prod, sqrt

import numpy as np

from convfuzz.oracles.model import Array, Attribute, Shape
from convfuzz.strategies.engine import Axis, Step, Window, cast, integers, sample, uniform, vector
from convfuzz.strategies.engine.windows import spell
from convfuzz.strategies.families.convolution import Convolution
from convfuzz.strategies.families.pooling import counts_pads
from convfuzz.strategies.near_misses import Distance, distance, near, near_zero
from convfuzz.strategies.ops.pad import add_pad, padded_shape

from .builder import Builder, Value, power_of_two
from .quantisers import quantised_bias, quantised_constant, quantised_weight

_CLIP_TAKES_INPUTS = 11
_RESIZE_TAKES_AXES = 18
_MOST_WEIGHTS = 6000
_NARROW_TERMS = 8
"""In float16, so many terms of a sum are not zero. More would round, and hide a wrong one."""


def draw_channels(g: Builder) -> int:
    """Blocked layouts take multiples of 4, 8 or 16, and pad or decline the others."""
    return g.c.weighted({1: 4, 2: 4, 3: 6, 4: 8, 8: 14, 16: 36, 32: 10, 12: 5, 20: 5, 24: 4, 15: 2, 17: 6, 18: 5})


def draw_window(g: Builder, image: Shape, *, keeps_size: bool, pools: bool = False) -> Window:
    """One of a network's, which runtimes run without complaint."""
    c, rank = g.c, len(image)
    is_even = c.support.symmetric_pads

    def is_allowed(kernel: int) -> bool:
        if not c.allows("pads"):
            return kernel <= (1 if keeps_size else min(image))
        return kernel % 2 == 1 or not is_even

    kernel = c.among((2, 3, 3) if pools else (1, 3, 3, 1, 2 if rank > 1 else 5), is_allowed)
    stride = 1 if keeps_size else c.among((1, 2, 1), lambda stride: stride == 1 or c.allows("strides"))
    if pools and not c.allows("pool_strides"):
        stride = c.among([kernel], lambda stride: not keeps_size and c.allows("strides"))
    dilation = 2 if kernel > 1 and not pools and c.may("dilation", 12) and c.allows("pads") else 1
    total = (kernel - 1) * dilation
    is_one_sided = c.chance(12) and not is_even and (c.allows("wide_pads") or not pools)
    begin = c.pick((0, total)) if is_one_sided else total // 2
    window = Window([Axis(size, kernel, stride, dilation, begin, total - begin) for size in image])
    if (not keeps_size and min(image) > total and c.chance(45)) or not c.allows("pads"):
        for axis in window.axes:
            axis.begin = axis.end = 0
    elif dilation == stride == 1 and c.may("auto_pad", 10):
        window.auto_pad = c.pick(("SAME_UPPER", "SAME_LOWER"))
    return window


@dataclass
class Filters:
    """A convolution's weight and bias, which a second one may share."""

    layer: Convolution
    inputs: list[str]
    gain: float


def draw_filters(g: Builder, x: Value, channels: int | None = None, *, keeps_size: bool = False) -> Filters:
    c, window = g.c, draw_window(g, x.image, keeps_size=keeps_size)
    count, group = channels or c.pick((x.channels, draw_channels(g))), 1
    if count == x.channels and c.may("groups", 25):
        group = count
    elif count % 2 == x.channels % 2 == 0 and c.may("groups", 8) and c.allows("wide_groups"):
        group = 2
    layer = Convolution(window, x.shape[0], group, x.channels // group, count // group)
    if prod(layer.w) > _MOST_WEIGHTS:
        layer.window = Window([Axis(size) for size in x.image])
    target = g.level * c.pick((1, 1, 2, 0.5))
    return Filters(layer, _parameters(g, x, layer.w, layer.terms, count, target, axis=0), target / x.spread)


def _parameters(g: Builder, x: Value, shape: Shape, terms: int, count: int, target: float, axis: int) -> list[str]:
    c, spread = g.c, target / x.spread / sqrt(terms)
    if g.codes:
        name, scale = quantised_weight(g, shape, spread, axis)
        return [name, quantised_bias(g, x, scale, count, target / 2)] if c.may("bias", 55) else [name]
    share = min(1, _NARROW_TERMS / terms) if g.dtype == "float16" else 1
    weight = g.data(shape, spread / sqrt(share))
    if share < 1:
        weight = np.where(uniform(c, shape, 0, 1) < share, weight, np.zeros((), weight.dtype))
    if c.chance(6) and c.allows_op("Transpose"):
        # As from a channels-last framework. It becomes a constant only once the Transpose is folded.
        order = (*range(2, len(shape)), 1, 0)
        stored = g.constant("w", np.ascontiguousarray(weight.transpose(order)))
        name = g.step("Transpose", [stored], "w_moved", perm=tuple(np.argsort(order).tolist()))
    else:
        name = g.constant("w", weight)
    return [name, g.constant("bias", g.data((count,), target / 2))] if c.may("bias", 55) else [name]


def convolve(g: Builder, x: Value, filters: Filters) -> Value:
    layer = filters.layer
    name = g.add(layer.step(g.c, "Conv", [x.name, *filters.inputs]))
    return Value(name, (x.shape[0], layer.w[0], *layer.window.output(x.image)), x.spread * filters.gain)


def conv(g: Builder, x: Value, channels: int | None = None, *, keeps_size: bool = False) -> Value:
    return convolve(g, x, draw_filters(g, x, channels, keeps_size=keeps_size))


def conv_transpose(g: Builder, x: Value) -> Value:
    windows = {(2, 2, 0): g.c.allows("strides"), (3, 1, 1): g.c.allows("pads"), (1, 1, 0): True}
    kernel, stride, pad = g.c.among(list(windows), windows.__getitem__)
    count, rank = g.c.pick((x.channels, draw_channels(g))), len(x.image)
    terms = x.channels * (kernel // stride) ** rank
    inputs = _parameters(g, x, (x.channels, count, *(kernel,) * rank), terms, count, g.level, axis=1)
    name = g.step("ConvTranspose", [x.name, *inputs], "deconv", strides=(stride,) * rank, pads=(pad,) * 2 * rank)
    return Value(name, (x.shape[0], count, *(size * stride for size in x.image)), g.level)


def pool(g: Builder, x: Value, *, keeps_size: bool = False) -> Value:
    c, op = g.c, g.c.among(("MaxPool", "AveragePool"), g.c.allows_op)
    window = draw_window(g, x.image, keeps_size=keeps_size, pools=True)
    attrs: dict[str, Attribute] = {"kernel_shape": window.kernel, **spell(c, window, dilations=False)}
    if op == "AveragePool" and counts_pads(c, 50):
        attrs["count_include_pad"] = 1
    y = g.move(op, x, (*x.shape[:2], *window.output(x.image)), **attrs)
    return y if op == "MaxPool" or c.chance(50) else replace(y, grid=None)


def global_pool(g: Builder, x: Value) -> Value:
    shape = (*x.shape[:2], *(1,) * len(x.image))
    ops = "GlobalAveragePool", "GlobalAveragePool", "GlobalMaxPool", "AveragePool"
    is_any_window = g.c.allows("unequal_axes") and g.c.allows("pool_strides")
    op = g.c.among(ops, lambda op: g.c.allows_op(op) and (is_any_window or op != "AveragePool"))
    if op.startswith("Global") and g.has(op):
        return replace(g.move(op, x, shape), grid=x.grid if op == "GlobalMaxPool" else None)
    return replace(g.move("AveragePool", x, shape, kernel_shape=x.image), grid=None)


def resize(g: Builder, x: Value) -> Value:
    """A blocked kernel takes whole factors along the image, and knows few of the conventions."""
    c, rank = g.c, len(x.shape)
    factors = [1.0, 1.0, *[c.pick((2, 2, 2, 3))] * (rank - 2)]
    if c.chance(35):
        axis = c.below(2) if c.chance(20) else c.between(2, rank - 1)
        factors[axis] = c.pick([each for each in (1, 2, 4, 1.5, 2.5, 0.5) if x.shape[axis] * each % 1 == 0])
    attrs: dict[str, Attribute] = {"mode": c.pick(("nearest", "linear")) if factors[:2] == [1, 1] else "nearest"}
    if attrs["mode"] == "linear" or c.chance(20):
        conventions = "half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"
        attrs["coordinate_transformation_mode"] = c.pick(conventions if attrs["mode"] == "linear" else conventions[:2])
    else:
        attrs["coordinate_transformation_mode"] = "asymmetric"
    if attrs["mode"] == "nearest":
        attrs["nearest_mode"] = "floor" if c.chance(75) else c.pick(("ceil", "round_prefer_floor", "round_prefer_ceil"))
    axes = list(range(rank))
    if g.opset >= _RESIZE_TAKES_AXES and c.chance(30):
        axes = c.shuffled(axes if c.chance(50) else [axis for axis in axes if axis > 1 or factors[axis] != 1])
        attrs["axes"] = tuple(axes)
    shape = tuple(int(size * factor) for size, factor in zip(x.shape, factors, strict=True))
    if c.chance(65):
        target = [g.constant("scales", np.array([factors[axis] for axis in axes], np.float32))]
    else:
        target = ["", g.constant("sizes", vector([shape[axis] for axis in axes]))]
    return g.move("Resize", x, shape, "", *target, **attrs)


def pad(g: Builder, x: Value, axes: Sequence[int] = ()) -> Value:
    """A window takes in a Pad that fills its spatial axes with zeros."""
    c, margins = g.c, [(0, 0)] * len(x.shape)
    margin = c.pick(((1, 1), (0, 1), (1, 0), (1, 1), (0, 0)))
    for axis in axes or range(2, len(x.shape)):
        margins[axis] = c.pick(((1, 1), (0, 1), (2, 0))) if c.chance(15) else margin
        if c.support.symmetric_pads:
            margins[axis] = (max(margins[axis]),) * 2
    fits = all(max(pads) < size for pads, size in zip(margins, x.shape, strict=True))
    modes = [mode for mode in ("reflect", "edge") if fits and c.allows_mode(mode)]
    copies = (fits and c.chance(12) and modes) or not c.allows_mode("constant")
    mode = c.among(modes, c.allows_mode) if copies else "constant"
    how = distance(c, 70)
    fill = cast(np.array(near_zero(c, x.spread, how)), g.dtype) if how != "on" or c.chance(40) else None
    step = add_pad(c, g.draft, margins, mode, fill, axes_rate=0, suffix=f"_{len(g.draft.steps) + 1}")
    step.inputs[0] = x.name
    return Value(g.add(step), padded_shape(x.shape, margins), x.spread, grid=x.grid)


def activation(g: Builder, x: Value) -> Value:
    c = g.c
    shares = {"Relu": 30, "Clip": 26, "LeakyRelu": 10}
    if 0.1 < x.spread < 20:  # These have thresholds of their own, beyond which they hide what comes in.
        shares |= {"HardSwish": 11 * g.has("HardSwish"), "HardSigmoid": 7, "Sigmoid": 6, "Tanh": 4, "gated": 8}
    match op := c.among(shares, lambda op: c.allows_op("Mul" if op == "gated" else op)):
        case "Relu":
            return Value(g.step(op, [x.name]), x.shape, x.spread, (0, np.inf))
        case "Clip":
            return _clip(g, x)
        case "LeakyRelu":
            attrs = {"alpha": c.pick((0.125, 0.1, 0.2, 0.0, 1.0, -0.5, 1.5))} if c.chance(80) else {}
            return Value(g.step(op, [x.name], **attrs), x.shape, x.spread)
        case "HardSigmoid":
            return Value(_hard_sigmoid(g, x), x.shape, 0.5, (0, 1))
        case "gated":
            # SiLU and HardSwish, as exporters spell them out.
            gate = g.step("Sigmoid", [x.name]) if c.chance(50) else _hard_sigmoid(g, x)
            return Value(g.step("Mul", c.shuffled([x.name, gate])), x.shape, x.spread)
    return Value(g.step(op, [x.name]), x.shape, x.spread if op == "HardSwish" else 0.5)


def _hard_sigmoid(g: Builder, x: Value) -> str:
    """With a slope of 1/6 and an offset of 1/2 it is a part of HardSwish."""
    c, attrs = g.c, {}
    if c.chance(85):
        attrs["alpha"] = float(near(c, 1 / 6, distance(c, 50)))
    if c.chance(50):
        attrs["beta"] = float(near(c, 0.5, distance(c, 60)))
    return g.step("HardSigmoid", [x.name], **attrs)


def _clip(g: Builder, x: Value) -> Value:
    c, unit = g.c, power_of_two(x.spread)
    low = near_zero(c, unit, distance(c, 60)) if c.chance(90) else -np.inf
    high = max(low, 0) + unit * c.pick((1.5, 3, 0.75, 1)) if c.chance(88) else np.inf
    bounds = {name: float(cast(np.array(bound), g.dtype)) for name, bound in (("min", low), ("max", high))}
    given = {name: bound for name, bound in bounds.items() if np.isfinite(bound)}
    if g.opset < _CLIP_TAKES_INPUTS:
        step = Step("Clip", [x.name], dict(given))
    else:
        step = Step("Clip", [x.name])
        for name, bound in given.items():
            step.connect(1 if name == "min" else 2, g.number(name, bound))
    return Value(g.add(step), x.shape, x.spread, (bounds["min"], bounds["max"]))


def arithmetic(g: Builder, x: Value, op: str, axis: int = 1) -> Value:
    """Folding takes an operand with one value for each channel. One of zeros, or of ones, is dropped."""
    c, rank = g.c, len(x.shape)
    along = tuple(x.shape[axis] if index == axis else 1 for index in range(rank))
    others = [(), (1,), (1,) * rank, x.shape[1:], x.shape[-1:], (x.shape[0], *along[1:]), (1, *along)[:rank]]
    shape = c.pick((along[axis:], along))
    if c.chance(25):
        shape = c.pick([each for each in others if _broadcasts(each, x.shape)])
    values: Array
    if c.chance(12):
        how: Distance = "beside" if c.chance(50) else "on"
        shape = c.pick(((), shape))
        values = np.full(shape, near_zero(c, x.spread, how) if op == "Add" else near(c, 1, how))
    elif op == "Add":
        values = g.data(shape, x.spread)
    else:
        values = sample(c, np.array([1, 0.5, -1, 1.5, 2, -0.5, 0.75, 1.25, -1.5, 0]), shape)
    operand = g.number("operand", values)
    if g.codes and c.chance(80):
        operand = quantised_constant(g, operand)
    return Value(g.step(op, [operand, x.name] if c.chance(25) else [x.name, operand]), x.shape, 1.2 * x.spread)


def _broadcasts(shape: Shape, onto: Shape) -> bool:
    return all(size in (1, whole) for size, whole in zip(reversed(shape), reversed(onto), strict=False))


def batch_normalization(g: Builder, x: Value) -> Value:
    c, shape, unit = g.c, (x.channels,), power_of_two(x.spread)
    variance = sample(c, np.array([1, 4, 0.25]), shape) * unit**2
    epsilon = c.pick((1e-3, unit**2 / 4, 1e-8)) if c.chance(55) else None
    gain = power_of_two(g.level * hypot(unit, sqrt(epsilon or 1e-5)) / unit)
    inputs = [
        g.number("gamma", integers(c, shape, "float32", -3, 3) * gain / 2),
        g.constant("beta", g.data(shape, g.level / 2)),
        g.constant("mean", g.data(shape, unit / 2)),
        g.number("variance", variance),
    ]
    attrs = {} if epsilon is None else {"epsilon": epsilon}
    return Value(g.step("BatchNormalization", [x.name, *inputs], "norm", **attrs), x.shape, 1.5 * g.level)


def transpose(g: Builder, x: Value, order: Sequence[int]) -> Value:
    return g.move("Transpose", x, [x.shape[axis] for axis in order], perm=tuple(order))
