"""Changes to sizes and windows. Each draws its new value afresh, so that a line of mutants drifts nowhere."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from convfuzz.oracles.model import Case, Shape
from convfuzz.oracles.node_view import LooseAxis, NodeView
from convfuzz.oracles.operators import Family
from convfuzz.strategies.edits.editing import Impossible, with_attribute, with_list, with_tensors
from convfuzz.strategies.engine import Axis, Choices, Window
from convfuzz.strategies.engine.sizes import MOST_ELEMENTS
from convfuzz.strategies.families.layer import Layer, Size

from .operands import Edit

Move = Callable[[Choices, Layer], list[Size]]
"""Changes a layer, and returns the sizes that it chose, which no cut may undo."""

_UNROLLS = (3, 4, 6, 7, 8, 12, 14, 16, 24, 28, 32, 48, 56, 64, 128)
_BLOCKS = (1, 1, 3, 4, 8, 8, 16, 16, 16, 24, 32, 32, 48, 64, 64, 96, 128)
_LONG_KERNELS = (7, 9, 11, 13, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128)
_MOST_GROWN = 16 * MOST_ELEMENTS
"""Beside a vast pad or stride, a few more windows need a vast input."""


def width(c: Choices) -> int:
    return c.between(1, 12) if c.chance(35) else c.pick(_UNROLLS) + c.pick((-1, 0, 0, 1, 1, 2))


def channel_count(c: Choices) -> int:
    return max(1, c.pick(_BLOCKS) + c.pick((0, 0, 0, 0, -1, 1, 1)))


def batch_size(c: Choices) -> int:
    return c.pick((1, 1, 1, 2, 2, 3, c.between(4, 9), c.pick((15, 16, 17, 32, 33)), c.between(40, 130)))


def unread(axis: Axis | LooseAxis) -> int:
    """The last elements of a padded axis, which no window reaches."""
    return (axis.size + axis.begin + axis.end - axis.span) % axis.stride


def _set_width(c: Choices, layer: Layer) -> list[Size]:
    last = len(layer.window.axes) - 1
    at = last if c.chance(75) else c.below(last + 1)
    layer.set_positions(at, width(c))
    if c.chance(40) and not layer.transposed:
        axis = layer.window.axes[at]
        axis.size += c.below(min(axis.stride, 8)) - unread(axis)
    return [at]


def _single_position(c: Choices, layer: Layer) -> list[Size]:
    chosen = c.some(len(layer.window.axes))
    for at in chosen:
        layer.set_positions(at, 1)
    return [*chosen]


def shorten_input(c: Choices, layer: Layer) -> list[Size]:
    """As in a network's last stages, where a window or a stride can pass over the whole input."""
    chosen = c.some(len(layer.window.axes))
    for at in chosen:
        axis = layer.window.axes[at]
        axis.size = c.pick((1, 1, 2, 3))
        if not layer.transposed:
            axis.begin = axis.end = max(axis.begin, axis.end, (axis.span - axis.size + 1) // 2)
    layer.window.auto_pad = "NOTSET"
    return [*chosen]


def _set_batch(c: Choices, layer: Layer) -> list[Size]:
    layer.batch = batch_size(c)
    return ["batch"]


def _set_channels(c: Choices, layer: Layer) -> list[Size]:
    name = c.pick(("channels", "filters"))
    if name == "channels" and layer.group > 1 and not c.allows("wide_groups"):
        name = "group"
    setattr(layer, name, channel_count(c))
    return [name]


def _set_blocks(c: Choices, layer: Layer) -> list[Size]:
    """A depthwise layer stays one."""
    return (_set_depth if layer.channels == 1 < layer.group else _set_channels)(c, layer)


def _set_depth(c: Choices, layer: Layer) -> list[Size]:
    layer.group = channel_count(c)
    return ["group"]


def ungroup(c: Choices, layer: Layer) -> list[Size]:
    layer.channels, layer.filters, layer.group = layer.x[1], layer.y[1], 1
    return []


def set_groups(c: Choices, layer: Layer) -> list[Size]:
    match c.weighted({"one": 40, "few": 25 * c.allows("wide_groups"), "depthwise": 35}):
        case "one":
            return ungroup(c, layer)
        case "few":
            layer.group = c.pick((2, 2, 3, 4, 8))
        case "depthwise":
            layer.group, layer.channels, layer.filters = max(2, channel_count(c)), 1, c.pick((1, 1, 1, 2, 3, 4))
    return ["group"]


def set_kernel(c: Choices, layer: Layer, shape: str = "") -> list[Size]:
    axes = layer.window.axes
    counts = [layer.positions(at) for at in range(len(axes))]
    kernels = list(layer.window.kernel)
    match shape or c.weighted({"pointwise": 25, "square": 35, "one axis": 25, "long": 15}):
        case "pointwise":
            kernels = [1] * len(axes)
        case "square":
            kernels = [c.pick((2, 3, 3, 3, 5, 7) if len(axes) < 3 else (2, 3))] * len(axes)
        case "one axis":
            kernels[c.below(len(axes))] = c.pick((1, 1, 2, 3, 4, 5))
        case "long":
            kernels = [c.pick((1, 1, 3)) for _ in axes]
            kernels[c.below(len(axes))] = c.pick(_LONG_KERNELS)
    for at, axis in enumerate(axes):
        if axis.kernel != kernels[at]:
            axis.kernel = kernels[at]
            axis.begin, axis.end = min(axis.begin, axis.kernel // 2), min(axis.end, axis.kernel // 2)
            layer.make_room()
            layer.set_positions(at, counts[at])
    return []


def _steps(c: Choices, rank: int, plain: int) -> list[int]:
    """Strides or dilations, which are all 1 in `plain` percent of draws."""
    if c.chance(plain):
        return [1] * rank
    if c.chance(30):
        return [c.pick((2, 2, 2, 3, 4))] * rank
    steps = [c.pick((1, 1, 1, 2, 3)) for _ in range(rank)]
    steps[c.below(rank)] = c.pick((2, 2, 2, 3, 4, 5, 8))
    return steps


def set_strides(c: Choices, layer: Layer, plain: int = 30) -> list[Size]:
    axes = layer.window.axes
    for axis, stride in zip(axes, _steps(c, len(axes), plain), strict=True):
        axis.stride = stride
    return _set_output_padding(c, layer) if layer.transposed and c.allows("output_padding") else []


def _set_output_padding(c: Choices, layer: Layer) -> list[Size]:
    layer.output_padding = tuple(c.pick((0, c.below(min(axis.stride, 8)))) for axis in layer.window.axes)
    return []


def set_dilations(c: Choices, layer: Layer, plain: int = 55) -> list[Size]:
    axes = layer.window.axes
    for axis, dilation in zip(axes, _steps(c, len(axes), plain), strict=True):
        axis.dilation = dilation
    return []


def set_pads(c: Choices, layer: Layer, style: str = "") -> list[Size]:
    style = style or c.weighted({"none": 30, "half": 35, "within": 20, "uneven": 15})
    for axis in layer.window.axes:
        if style == "none":
            axis.begin = axis.end = 0
        elif style == "half":
            axis.begin = axis.end = axis.span // 2
        else:
            axis.begin = c.between(0, axis.kernel // 2)
            axis.end = c.below(axis.kernel) if style == "uneven" else axis.begin
    layer.window.auto_pad = "NOTSET"
    return []


def pad_beyond_kernel(c: Choices, layer: Layer) -> list[Size]:
    axes = layer.window.axes
    for at in c.some(len(axes)):
        axis = axes[at]
        near = c.pick((axis.span // 2 + 1, axis.span, axis.span + 1, axis.span + c.between(2, 9)))
        # From some width on, a whole unrolled block of outputs reads nothing but padding.
        axis.begin = axis.end = axis.span - 1 + axis.stride * width(c) if c.chance(40) else near
    layer.window.auto_pad = "NOTSET"
    return []


def _pad_beyond_half(c: Choices, layer: Layer) -> list[Size]:
    """As far as a pool can go: a window that holds nothing but padding has no specified result."""
    axes = layer.window.axes
    for at in c.some(len(axes)):
        axis = axes[at]
        axis.begin = axis.end = c.between(min(axis.kernel // 2 + 1, axis.kernel - 1), axis.kernel - 1)
    layer.window.auto_pad = "NOTSET"
    return []


_NEEDS: Mapping[Move, tuple[str, ...]] = {
    set_strides: ("strides",),
    set_pads: ("pads",),
    set_dilations: ("dilation",),
    _set_output_padding: ("output_padding",),
    set_groups: ("groups",),
    pad_beyond_kernel: ("pads",),
    _pad_beyond_half: ("pads", "wide_pads"),
}
"""The features without which a change is not made."""
_OF_SIZES = _set_width, _single_position, _set_batch, _set_blocks, _set_depth


def moves_of(c: Choices, view: NodeView, *, sizes_only: bool = False) -> Mapping[Move, int]:
    """The changes that suit a windowed node, with their shares."""
    moves: dict[Move, int] = {
        _set_width: 18,
        _single_position: 4,
        shorten_input: 6,
        _set_batch: 7,
        set_kernel: 9,
        set_strides: 10,
        set_pads: 7,
    }
    if "dilations" in view.attributes:
        moves[set_dilations] = 5
    if "output_padding" in view.attributes:
        moves[_set_output_padding] = 3
    if "w" in view.roles:
        moves |= {_set_channels: 6, _set_blocks: 11, set_groups: 8, pad_beyond_kernel: 5}
    else:
        moves |= {_set_depth: 15, _pad_beyond_half: 3}
    if sizes_only:
        return {move: share for move, share in moves.items() if move in _OF_SIZES}
    return {move: share for move, share in moves.items() if all(map(c.allows, _NEEDS.get(move, ())))}


def flag_edits(c: Choices, views: Sequence[NodeView]) -> Mapping[Edit, int]:
    """A pool's switches, such as `ceil_mode`, with their shares."""
    return {
        partial(_toggle_flag, view, name): 4
        for view in views
        for name, attr in view.operator.attrs.items()
        if view.windowed and attr.kind is bool and name in view.attributes and name != "channels_last"
        if c.allows(name) and (name != "count_include_pad" or c.allows("count_exclude_pad"))
    }


def _toggle_flag(view: NodeView, name: str, c: Choices, case: Case) -> Case:
    return with_attribute(case, view.position, name, None if view.number(name, 0) else 1)


def layer_of(view: NodeView) -> Layer | None:
    """The node's sizes, if it slides a window over a batch of images."""
    x = view.shape("x")
    if not view.windowed or "image_shape" in view.roles or len(x) != len(view.axes) + 2 or 0 in x[1:]:
        return None
    if "strides" not in view.attributes or view.operator.family is Family.MAX_UNPOOL:
        return None
    if "output_size" in view.attributes or "dims" in view.node.attrs:
        return None
    window = Window([Axis(*axis) for axis in view.axes], str(view.node.attrs.get("auto_pad", "NOTSET")))
    batch, group = max(x[0], 1), view.number("group", 1)
    if view.out_channels is None:
        return Layer(window, batch, x[1], 1, 1)
    extras = view.lists.get("output_padding", ())
    return Layer(window, batch, group, x[1] // group, view.out_channels // group, view.transposed, extras)


def _with_blank(case: Case, name: str | None, shape: Shape) -> Case:
    """With a tensor in another shape, whose values are yet to be drawn."""
    if name is None or min(shape) < 1:
        raise Impossible
    tensor = case.tensors[name]
    if prod(shape) > max(_MOST_GROWN, 2 * tensor.data.size):
        raise Impossible
    return with_tensors(case, {name: replace(tensor, data=np.zeros(shape, tensor.data.dtype))})


def with_layer(case: Case, view: NodeView, layer: Layer) -> Case:
    """With a node's input, weight and attributes at the layer's sizes. The dependent sizes are left as they were."""
    x = view.origin("x")
    if x is None:
        raise Impossible
    # A Pad may lie between the given tensor and the window.
    sizes = zip(case.tensors[x].shape, view.shape("x"), layer.x, strict=True)
    case = _with_blank(case, x, tuple(given + new - old for given, old, new in sizes))
    window = layer.window
    if "w" in view.roles:
        case = _with_blank(case, view.origin("w"), layer.w)
        if layer.group != view.number("group", 1):
            case = with_attribute(case, view.position, "group", layer.group)
    lists = {
        "strides": (tuple(axis.stride for axis in window.axes), 1),
        "dilations": (tuple(axis.dilation for axis in window.axes), 1),
        "output_padding": (layer.output_padding, 0),
    }
    if "w" not in view.roles:
        case = with_list(case, view, "kernel_shape", window.kernel)
    if window.auto_pad == "NOTSET" or "output_shape" in view.lists:
        lists["pads"] = window.pads, 0
        for name in "auto_pad", "output_shape":
            case = with_attribute(case, view.position, name, None)
    for name, (values, default) in lists.items():
        if name in view.lists or any(value != default for value in values):
            case = with_list(case, view, name, values)
    return case


def with_other_size(c: Choices, case: Case, view: NodeView, budget: int) -> Case:
    """For a node with no sliding window: another batch, depth or width, other amounts to pad by, or another output."""
    name = view.origin("x")
    if name is None or not (shape := list(case.tensors[name].shape)):
        raise Impossible
    if view.operator.family is Family.PAD and (pads := list(view.lists.get("pads", ()))) and c.chance(35):
        amount = c.pick((0, 0, 1, 1, 2, 3, 4, 7, 8))
        at = c.pick((-1, len(pads) // 2 - 1, c.below(len(pads))))
        pads[at] = amount
        if c.support.symmetric_pads:
            pads[(at + len(pads) // 2) % len(pads)] = amount
        return with_list(case, view, "pads", pads)
    if not view.transposed and (output := list(view.lists.get("output_size", ()))) and c.chance(35):
        axis = c.below(len(output))
        output[axis] = c.between(1, view.spatial[axis] + 2)
        return with_list(case, view, "output_size", output)
    at = c.pick((len(shape) - 1, c.below(len(shape))))
    if len(shape) > 2 and at < 2:
        shape[at] = channel_count(c) if at else batch_size(c)
    else:
        shape[at] = width(c)
    while prod(shape) > budget:
        longest = max((other for other in range(len(shape)) if other != at), key=shape.__getitem__)
        shape[longest] //= 2
    return _with_blank(case, name, tuple(shape))
