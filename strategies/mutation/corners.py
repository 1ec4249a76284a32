"""The corners of a layer: the conditions on which one kernel is apt to branch within itself, with ways in and out.

A defect mostly needs several at once and is hidden by others. Changes that are drawn one at a time hardly ever bring
that about.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from math import prod
from typing import NamedTuple

from convfuzz.oracles.model import Shape
from convfuzz.oracles.node_view import LooseAxis, NodeView
from convfuzz.strategies.engine import Axis, Choices
from convfuzz.strategies.families.layer import Layer, Size

from . import geometry
from .geometry import Move, set_dilations, set_kernel, set_pads, set_strides, unread

ANY = ""
"""The corner that every case is in."""

_BLOCK = 16
_VECTOR = 8
_WIDE = 24
_LEAVING_SHARE = 70
_DRAWS = 32


def _pad_beyond_input(c: Choices, layer: Layer) -> list[Size]:
    chosen = geometry.shorten_input(c, layer)
    for axis in (layer.window.axes[at] for at in chosen if isinstance(at, int)):
        axis.begin = axis.end = max(axis.begin, axis.size + c.between(1, 3))
    return chosen


def _one_column(c: Choices, layer: Layer) -> list[Size]:
    last = len(layer.window.axes) - 1
    layer.set_positions(last, 1)
    return [last]


def _widen(c: Choices, layer: Layer) -> list[Size]:
    last = len(layer.window.axes) - 1
    layer.set_positions(last, _at_least(_WIDE + 1, geometry.width, c))
    return [last]


def _large_batch(c: Choices, layer: Layer) -> list[Size]:
    layer.batch = _at_least(_BLOCK, geometry.batch_size, c)
    return ["batch"]


def _group(c: Choices, layer: Layer) -> list[Size]:
    if layer.group == 1 and not any(geometry.set_groups(c, layer) for _ in range(_DRAWS)):
        layer.group = 2
    return ["group"]


def _one_channel(c: Choices, layer: Layer) -> list[Size]:
    for name in c.pick((["channels"], ["filters"], ["channels", "filters"])):
        setattr(layer, name, 1)
    return []


def _channel_blocks(c: Choices, layer: Layer) -> list[Size]:
    is_depthwise = layer.channels == 1 and layer.group > 1
    name = "group" if is_depthwise else c.pick(("channels", "filters"))
    setattr(layer, name, _at_least(_BLOCK, geometry.channel_count, c))
    return [name]


def _at_least(least: int, draw: Callable[[Choices], int], c: Choices) -> int:
    return next((size for _ in range(_DRAWS) if (size := draw(c)) >= least), least)


def _one_row(c: Choices, layer: Layer) -> list[Size]:
    for at in range(len(layer.window.axes) - 1):
        layer.set_positions(at, 1)
    return []


def _leave_columns_unread(c: Choices, layer: Layer) -> list[Size]:
    axis = layer.window.axes[-1]
    if axis.stride > 1 and not layer.transposed:
        axis.size += c.between(1, min(axis.stride, 8) - 1) - unread(axis)
    return []


def _read_every_column(c: Choices, layer: Layer) -> list[Size]:
    axis = layer.window.axes[-1]
    if not layer.transposed:
        axis.size = max(1, axis.size - unread(axis))
    return []


def _several_channels(c: Choices, layer: Layer) -> list[Size]:
    if layer.group == 1 or c.allows("wide_groups"):
        layer.channels, layer.filters = (max(count, c.between(2, 9)) for count in (layer.channels, layer.filters))
    return []


def _few_channels(c: Choices, layer: Layer) -> list[Size]:
    for name in "group", "channels", "filters":
        if getattr(layer, name) >= _BLOCK:
            setattr(layer, name, c.between(2, 9))
    return []


def _small_batch(c: Choices, layer: Layer) -> list[Size]:
    layer.batch = c.between(1, 3)
    return []


def _few_rows(c: Choices, layer: Layer) -> list[Size]:
    for at in range(len(layer.window.axes) - 1):
        layer.set_positions(at, c.between(2, 5))
    return []


def _few_positions(c: Choices, layer: Layer) -> list[Size]:
    return _few_rows(c, layer) + _few_columns(c, layer)


def _few_columns(c: Choices, layer: Layer) -> list[Size]:
    layer.set_positions(len(layer.window.axes) - 1, c.between(2, 12))
    return []


def _pad(c: Choices, layer: Layer) -> list[Size]:
    return set_pads(c, layer, c.pick(("half", "within", "uneven")))


def _widen_kernel(c: Choices, layer: Layer) -> list[Size]:
    return set_kernel(c, layer, c.pick(("square", "square", "one axis")))


class _Ways(NamedTuple):
    share: int
    """Of the mutants that go in. It is higher for the corners that networks are in."""
    into: Move
    out: Move
    feature: str = ""
    """That which a declaration of support must allow."""
    needs_weight: bool = False


_WAYS = {
    "grouped": _Ways(25, _group, geometry.ungroup, "groups", needs_weight=True),
    "one channel": _Ways(25, _one_channel, _several_channels, needs_weight=True),
    "blocks of channels": _Ways(25, _channel_blocks, _few_channels, needs_weight=True),
    "large batch": _Ways(15, _large_batch, _small_batch),
    "pointwise": _Ways(15, partial(set_kernel, shape="pointwise"), _widen_kernel),
    "strided": _Ways(35, partial(set_strides, plain=0), partial(set_strides, plain=100), "strides"),
    "dilated": _Ways(30, partial(set_dilations, plain=0), partial(set_dilations, plain=100), "dilation"),
    "padded": _Ways(30, _pad, partial(set_pads, style="none"), "pads"),
    "input within a step": _Ways(15, geometry.shorten_input, _few_positions),
    "pads beyond the input": _Ways(10, _pad_beyond_input, set_pads, "pads", needs_weight=True),
    "pads beyond the kernel": _Ways(15, geometry.pad_beyond_kernel, set_pads, "pads", needs_weight=True),
    "one row": _Ways(10, _one_row, _few_rows),
    "one column": _Ways(25, _one_column, _few_columns),
    "wide": _Ways(30, _widen, _few_columns),
    "unread columns": _Ways(40, _leave_columns_unread, _read_every_column),
}
"""In an order in which a later one seldom undoes an earlier one."""

CORNERS = tuple(_WAYS)
"""Those that a mutant can be sent into."""
TELLING = (
    *CORNERS,
    "depthwise",
    "one sample",
    "tail of channels",
    "tail of filters",
    "pads beyond half",
    "overlapping",
)
"""Those by which a library may choose a kernel."""


def corners_of(views: Sequence[NodeView]) -> list[str]:
    """Those of a valid chain."""
    view = next((view for view in views if view.axes), None)
    if view is None:
        return [ANY]
    x, groups = view.shape("x"), view.number("group", 1)
    channels = (x[1] // groups, view.out_channels // groups) if view.out_channels else x[1:2]
    return _corners(view.axes, x[0], groups, channels, view.output, view.transposed)


def corners_of_layer(layer: Layer) -> set[str]:
    """Those of a convolution."""
    channels = layer.channels, layer.filters
    return set(_corners(layer.window.axes, layer.batch, layer.group, channels, layer.y, layer.transposed))


def _corners(
    axes: Sequence[Axis | LooseAxis], batch: int, groups: int, channels: Shape, output: Shape, transposed: bool
) -> list[str]:
    is_depthwise = groups > 1 and channels[0] == 1
    holds = {
        ANY: True,
        f"{len(axes)}-D": True,
        "pointwise": all(axis.kernel == 1 for axis in axes),
        "padded": any(axis.begin or axis.end for axis in axes),
        "one row": len(axes) > 1 and prod(output[-len(axes) : -1]) == 1,
        "unread columns": not transposed and unread(axes[-1]) > 0,
        "strided": any(axis.stride > 1 for axis in axes),
        "unequal strides": len({axis.stride for axis in axes}) > 1,
        "dilated": prod(axis.dilation for axis in axes) > 1,
        "pads beyond the kernel": any(max(axis.begin, axis.end) >= axis.span for axis in axes),
        "pads beyond the input": any(max(axis.begin, axis.end) > axis.size for axis in axes),
        "input within a step": any(axis.size < max(axis.stride, axis.dilation) for axis in axes),
        "one column": output[-1] == 1,
        "wide": output[-1] > _WIDE,
        "large batch": batch >= _BLOCK,
        "grouped": groups > 1,
        "one channel": 1 in channels,
        "blocks of channels": max(channels) >= _BLOCK or (is_depthwise and groups >= _BLOCK),
    }
    if len(channels) > 1:
        holds |= {
            "transposed": transposed,
            "depthwise": groups > 1 and max(channels) == 1,
            "one sample": batch == 1,
            "tail of channels": (groups if is_depthwise else channels[0]) % _VECTOR > 0,
            "tail of filters": (groups if is_depthwise else channels[1]) % _VECTOR > 0,
            "pads beyond half": any(2 * max(axis.begin, axis.end) >= axis.span for axis in axes),
            "overlapping": all(axis.stride <= axis.kernel for axis in axes),
        }
    return [name for name, is_so in holds.items() if is_so]


def moves_among(c: Choices, view: NodeView, corners: Collection[str]) -> list[Move]:
    """The changes that take a windowed node into some of these corners and out of others, each by a draw of its own."""
    present, leaving, entering = corners_of([view]), [], []
    for name, ways in _WAYS.items():
        if name not in corners or not c.allows(ways.feature) or (ways.needs_weight and "w" not in view.roles):
            continue
        if name == "dilated" and "dilations" not in view.attributes:
            continue
        if c.chance(ways.share):
            entering.append(ways.into)
        elif name in present and c.chance(_LEAVING_SHARE):
            leaving.append(ways.out)
    return leaving + entering
