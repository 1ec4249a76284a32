"""The blocks of a network. Each takes a tensor with a batch and channels, and gives another."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from math import hypot

import numpy as np

from convfuzz.oracles.families.quantisation import ONNX_TYPES
from convfuzz.oracles.model import Shape
from convfuzz.strategies.engine import vector

from . import layers
from .builder import Builder, Value
from .quantisers import paired, quantised_input, settled

Block = Callable[[Builder, Value], Value]

_NEGATIVE_AXES = 11
_RESIZE_NEEDS_NO_ROI = 13
_SUM_BROADCASTS = 8
_TYPE_NUMBERS = {dtype: number for number, dtype in ONNX_TYPES.items()}


def source(g: Builder, shape: Shape) -> Value:
    return quantised_input(g, shape) if g.codes else g.input(shape)


def _follower(g: Builder, x: Value) -> Value:
    """What an optimiser may fold into the node before. If quantised, only an activation comes before the pair."""
    shares = {"activation": 46, "Add": 18, "Mul": 18, "BatchNormalization": 4 if g.codes else 18}
    op = g.c.among(shares, lambda op: op == "activation" or g.c.allows_op(op))
    is_open = g.codes and x.grid is None
    if op == "activation":
        y = layers.activation(g, settled(g, x, 30) if is_open else x)
        return layers.activation(g, y) if g.c.chance(8) else y
    x = settled(g, x) if is_open else x
    return layers.batch_normalization(g, x) if op == "BatchNormalization" else layers.arithmetic(g, x, op)


def _finished(g: Builder, x: Value, most: int = 3) -> Value:
    for _ in range(min(most, g.c.weighted({0: 45, 1: 55} if g.codes else {0: 30, 1: 38, 2: 22, 3: 10}))):
        x = _follower(g, x)
    return settled(g, x)


def layer(g: Builder, x: Value) -> Value:
    return _finished(g, layers.conv(g, x))


def _upsampling(g: Builder, x: Value) -> Value:
    return _finished(g, layers.conv_transpose(g, x))


def _pyramid(g: Builder, x: Value) -> Value:
    """A blocked layout lasts through a Resize, from one convolution to the next."""
    if g.opset < _RESIZE_NEEDS_NO_ROI or not g.has("Resize"):
        return _upsampling(g, x)
    y = settled(g, layers.resize(g, _branch(g, x, None)))
    if g.c.chance(40):
        return _combined(g, _product_or_sum(g), y, _branch(g, source(g, y.shape), y.channels))
    return layer(g, y) if g.c.chance(50) else y


def _pooling(g: Builder, x: Value) -> Value:
    return settled(g, layers.global_pool(g, x) if g.c.chance(20) else layers.pool(g, x))


def _tail(g: Builder, x: Value) -> Value:
    return settled(g, _follower(g, x))


def _branch(g: Builder, x: Value, channels: int | None) -> Value:
    """One that keeps the image's size."""
    if channels in (None, x.channels) and g.c.chance(20):
        return settled(g, layers.pool(g, x, keeps_size=True))
    return _finished(g, layers.conv(g, x, channels, keeps_size=True), most=g.c.pick((0, 0, 1, 2)))


def _combined(g: Builder, op: str, first: Value, second: Value) -> Value:
    spread = hypot(first.spread, second.spread) if op == "Add" else first.spread * second.spread
    names = [first.name, second.name]
    if op == "Add" and g.c.chance(18) and g.has("Sum") and (g.opset >= _SUM_BROADCASTS or first.shape == second.shape):
        # Only a Sum of two is fused like an Add.
        op, names = "Sum", [*names, source(g, first.shape).name] if g.c.chance(35) else names
    name = g.step(op, g.c.shuffled(names))
    y = Value(name, np.broadcast_shapes(first.shape, second.shape), spread)
    return settled(g, layers.activation(g, y) if g.c.chance(45) else y)


def _product_or_sum(g: Builder) -> str:
    """Far from 1, products would leave the range of the type."""
    return "Mul" if g.c.chance(15) and 2**-12 < g.level < 2**6 else "Add"


def _residual(g: Builder, x: Value) -> Value:
    """A fused sum takes two tensors of one shape, so some shortcuts only broadcast to it."""
    c = g.c
    kind = c.weighted({"identity": 38, "projection": 24, "input": 14, "broadcast": 18, "itself": 6})
    body = _branch(g, x, x.channels if kind in ("identity", "broadcast") else None)
    if kind == "projection":
        shortcut = _branch(g, x, body.channels)
    elif kind == "input":
        shortcut = source(g, body.shape)
    elif kind == "broadcast":
        shortcut = _narrower(g, x)
    else:
        shortcut = x if kind == "identity" else body
    return _combined(g, _product_or_sum(g), body, shortcut)


def _narrower(g: Builder, x: Value) -> Value:
    """A tensor like `x`, but of size 1 along some axes."""
    match g.c.pick(("image", "channels", "any")):
        case "image":
            return settled(g, layers.global_pool(g, x))
        case "channels":
            return settled(g, layers.conv(g, x, 1, keeps_size=True))
    ones = g.c.some(len(x.shape))
    other = source(g, tuple(1 if axis in ones else size for axis, size in enumerate(x.shape)))
    return settled(g, layers.conv(g, other, other.channels, keeps_size=True)) if g.c.chance(60) else other


def _squeeze_and_excite(g: Builder, x: Value) -> Value:
    squeezed = settled(g, layers.global_pool(g, x))
    excited = layers.conv(g, squeezed, x.channels, keeps_size=True)
    gate = Value(g.step(g.c.pick(("Sigmoid", "HardSigmoid")), [excited.name]), excited.shape, 0.5)
    return _combined(g, "Mul", x, settled(g, gate))


def _concatenated(g: Builder, parts: Sequence[Value], axis: int) -> Value:
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    if g.opset >= _NEGATIVE_AXES and g.c.chance(15):
        axis -= len(shape)
    name = g.step("Concat", [part.name for part in parts], axis=axis)
    return Value(name, tuple(shape), max(part.spread for part in parts), grid=g.c.pick(parts).grid)


def _inception(g: Builder, x: Value) -> Value:
    c = g.c
    axis = c.below(len(x.shape)) if c.chance(20) else 1
    parts = [_branch(g, x, None if axis == 1 else x.channels)]
    for _ in range(c.pick((1, 1, 2))):
        kind = c.weighted({"branch": 55, "identity": 35, "again": 10})
        if kind == "branch":
            parts.append(_branch(g, x, None if axis == 1 else x.channels))
        else:
            parts.append(x if kind == "identity" else parts[0])
    return _finished(g, _concatenated(g, c.shuffled(parts), axis), most=1)


def _joined(g: Builder, first: Value, second: Value) -> Value:
    """The results of two consumers: added, concatenated, or as two outputs."""
    how = g.c.pick(("outputs", "sum", "concat"))
    if how == "sum" and first.shape == second.shape:
        return _combined(g, _product_or_sum(g), first, second)
    if how != "outputs" and first.image == second.image:
        return settled(g, _concatenated(g, [first, second], 1))
    g.draft.exposed.append(first.name)
    return second


def _shared_weight(g: Builder, x: Value) -> Value:
    """What is folded into the weight for one convolution must not reach the other."""
    c = g.c
    kind = c.weighted({"two inputs": 35, "in a row": 25, "twins": 40})
    filters = layers.draw_filters(g, x, x.channels if kind == "in a row" else None, keeps_size=kind == "in a row")
    first = _finished(g, layers.convolve(g, x, filters), most=c.pick((0, 2, 2)))
    other = deepcopy(filters)
    if c.chance(25):
        del other.inputs[1:]
    if kind == "in a row":
        return _finished(g, layers.convolve(g, first, other), most=1)
    if kind == "twins" and c.chance(35) and not c.support.symmetric_pads:
        # Equal nodes are merged, and these are equal but for one attribute.
        for axis in other.layer.window.axes:
            axis.begin, axis.end = axis.begin + axis.end, 0
    second = layers.convolve(g, x if kind == "twins" else source(g, x.shape), other)
    return _joined(g, first, _finished(g, second, most=1))


def _window(g: Builder, x: Value) -> Value:
    return _finished(g, layers.conv(g, x), most=1) if g.c.chance(70) else settled(g, layers.pool(g, x))


def _padded(g: Builder, x: Value) -> Value:
    """A Pad before one window, or before two."""
    c, padded = g.c, settled(g, layers.pad(g, x), 60)
    if not g.codes and c.chance(15):
        # Pad is fused through a Cast too.
        other = "float16" if g.dtype == "float32" and 2**-6 < g.level < 2**6 else "float32"
        g.dtype = c.either(g.dtype, other, True, c.allows_dtype)
        return _window(g, g.move("Cast", padded, padded.shape, to=_TYPE_NUMBERS[g.dtype]))
    first = _window(g, padded)
    return _joined(g, first, _window(g, padded)) if c.chance(45) else first


def channels_last(rank: int) -> tuple[int, ...]:
    return 0, *range(2, rank), 1


def channels_first(g: Builder, x: Value) -> Value:
    """The way back from channels-last. Two Transposes cancel only if they are inverses, and some are not."""
    order = [0, len(x.shape) - 1, *range(1, len(x.shape) - 1)]
    if len(order) > 3 and g.c.chance(15):
        order[-2:] = order[:-3:-1]
    return settled(g, layers.transpose(g, x, order), 60)


def _detour(g: Builder, x: Value) -> Value:
    """Nodes that run channels-last between two Transposes, which an optimiser pushes through them."""
    c, rank = g.c, len(x.shape)
    x = settled(g, layers.transpose(g, x, channels_last(rank)), 60)
    for _ in range(c.pick((1, 1, 2, 0))):
        match c.weighted({"activation": 25, "Add": 18, "Mul": 14, "pad": 23, "concat": 10, "residual": 10}):
            case "activation":
                x = layers.activation(g, x)
            case "pad" if not c.allows("leading_pads"):
                pass  # Here the first spatial axis lies where the channels would.
            case "pad":
                x = layers.pad(g, x, range(1, rank - 1))
            case "concat":
                x = _concatenated(g, c.shuffled([x, source(g, x.shape)]), c.pick((rank - 1, 1)))
            case "residual":
                x = Value(g.step("Add", c.shuffled([x.name, source(g, x.shape).name])), x.shape, 1.4 * x.spread)
            case op:
                x = layers.arithmetic(g, x, op, axis=rank - 1)
        x = settled(g, x)
    return channels_first(g, x)


def _focus(g: Builder, x: Value) -> Value:
    """YOLO's spelling of SpaceToDepth. The order of its four Slices decides whether it is one."""
    c = g.c
    if len(x.image) != 2 or not g.has("Slice"):
        return layer(g, x)
    if any(size % 2 for size in x.image):
        x = source(g, (*x.shape[:2], *(size + size % 2 for size in x.image)))
    corners = [(0, 0), (0, 1), (1, 0), (1, 1)]
    if c.chance(50):
        corners = c.pick(([(0, 0), (1, 0), (0, 1), (1, 1)], c.shuffled(corners), [c.pick(corners), *corners[1:]]))
    ends = g.constant("ends", vector([size + c.pick((0, 0, 1000)) for size in x.image]))
    rest = ends, g.constant("axes", vector((2, 3))), g.constant("steps", vector((2, 2)))
    shape = (*x.shape[:2], *(size // 2 for size in x.image))
    parts = [g.move("Slice", x, shape, g.constant("starts", vector(corner)), *rest) for corner in corners]
    return settled(g, _concatenated(g, parts, 1))


def _shuffle(g: Builder, x: Value) -> Value:
    """A sub-pixel layer, or ShuffleNet's exchange of channels."""
    batch, channels, *image = x.shape
    if channels % 4 == 0 and len(image) == 2 and g.c.chance(50):
        shape = batch, channels // 4, *(2 * size for size in image)
        return settled(g, g.move("DepthToSpace", x, shape, blocksize=2))
    groups = 1 if channels % 2 else 2
    split = batch, groups, channels // groups, *image
    y = g.move("Reshape", x, split, g.constant("shape", vector(split)))
    y = layers.transpose(g, y, (0, 2, 1, *range(3, len(split))))
    return settled(g, g.move("Reshape", y, x.shape, g.constant("shape", vector(x.shape))))


def requantised(g: Builder, x: Value) -> Value:
    """A second pair straight behind the first, as where two quantised parts of a model meet."""
    steps, exposed = g.draft.steps, g.draft.exposed
    if len(steps) > 1 and steps[-2].operator.quantises and steps[-2].outputs[0] not in exposed and g.c.chance(40):
        exposed.append(steps[-2].outputs[0])
    return paired(g, x if g.c.chance(70) else replace(x, grid=None))


BLOCKS: Mapping[Block, int] = {
    layer: 20,
    _residual: 20,
    _inception: 11,
    _shared_weight: 10,
    _padded: 10,
    _detour: 8,
    _pooling: 8,
    _tail: 7,
    _squeeze_and_excite: 3,
    _upsampling: 3,
    _pyramid: 4,
    _focus: 2,
    _shuffle: 2,
}
QUANTISED_BLOCKS: Mapping[Block, int] = {**BLOCKS, _pooling: 14, _tail: 14, requantised: 3}
