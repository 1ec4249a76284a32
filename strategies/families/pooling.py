"""What the pools share: windows that each hold a real element, and the faults of such windows."""

from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from functools import cache
from math import prod
from typing import NamedTuple

from convfuzz.oracles.model import Array, Rule, Shape
from convfuzz.oracles.numerics import SAME
from convfuzz.oracles.operators import operator_named
from convfuzz.strategies.engine import Aspect, Choices, Data, Draft, Fault, Step, draw_dtype, has_attribute, sizes
from convfuzz.strategies.engine.invalid_values import input_of_other_rank, omit
from convfuzz.strategies.engine.window_faults import FORWARD_FAULTS, entries_not_positive, overflowing_span, set_some
from convfuzz.strategies.engine.windows import (
    Axis,
    Window,
    draw_window,
    fit_window,
    spatial_rank,
    spell,
    spell_defaults,
    stretch,
)


class Pool(NamedTuple):
    """How one pool differs from the others."""

    op: str
    values: Callable[[Choices, Data, Shape], Array]
    settled_ceil: Container[int] = ()
    """The opsets that say what ceil_mode does with a window that starts past the data, or overhangs the padding."""
    unstrided_auto_pad: Container[int] = ()
    """The opsets at which auto_pad has a specified result only at stride 1."""


@dataclass
class Pooling:
    step: Step
    x: Shape


@cache
def _flags(op: str) -> tuple[str, ...]:
    return tuple(name for name, attr in operator_named(op).attrs.items() if attr.kind is bool)


def _last_start(axis: Axis) -> int:
    """Where the last window starts under ceil_mode."""
    return -(-(axis.size + axis.begin + axis.end - axis.span) // axis.stride) * axis.stride - axis.begin


def _limit_pads(c: Choices, window: Window) -> None:
    """Keep a real element in every window. Most pads stay within half a kernel, where every runtime goes."""
    style = c.weighted({"half": 55, "kernel": 40, "span": 5})
    for axis in window.axes:
        most = {"half": axis.kernel // 2, "kernel": axis.kernel - 1, "span": axis.span - 1}[style]
        axis.begin, axis.end = min(axis.begin, most), min(axis.end, most)


def _shorten_below_window(c: Choices, window: Window) -> None:
    """Under ceil_mode, an input that is shorter than the window by less than a stride still has one output."""
    for at in c.some(len(window.axes)):
        axis = window.axes[at]
        if axis.stride > 1:
            size = axis.least_size - c.between(1, min(axis.stride - 1, 3))
            axis.size = min(axis.size, max(size, axis.dilation))


def counts_pads(c: Choices, percent: int) -> bool:
    """Whether an average has `count_include_pad`."""
    return c.may("count_include_pad", percent) or not c.allows("count_exclude_pad")


def draw_pooling(c: Choices, pool: Pool, opset: int, window: Window | None = None) -> Pooling:
    op = pool.op
    dilates = has_attribute(op, opset, "dilations")
    is_own_window = window is None
    if window is None:
        window = draw_window(c, spatial_rank(c), dilates=dilates)
        if c.chance(3) and dilates:
            stretch(c, window, pads=False)
    _limit_pads(c, window)
    if "count_include_pad" in _flags(op) and not (c.allows("count_include_pad") or c.allows("count_exclude_pad")):
        window = Window([replace(axis, begin=0, end=0) for axis in window.axes], typical=window.typical)
    if opset in pool.unstrided_auto_pad and window.auto_pad != "NOTSET":
        for axis in window.axes:
            axis.stride = 1
        if not c.allows("pool_strides"):
            window.auto_pad = "NOTSET"
    taps = prod(window.kernel)
    counts = fit_window(
        c,
        window,
        [sizes.batch(c), sizes.channels(c, typical=window.typical)],
        lambda counts, inputs, outputs: prod(counts) * max(inputs, outputs, outputs * taps // 4),
        dense=True,
        pools=True,
    )
    attrs = {"kernel_shape": window.kernel, **spell(c, window, dilations=dilates)}
    settled = opset in pool.settled_ceil or window.auto_pad in SAME
    may_ceil = settled or all(_last_start(axis) < axis.size for axis in window.axes)
    has_ceil_mode = has_attribute(op, opset, "ceil_mode")
    if c.uses(Aspect.CEIL_MODE, 45) and has_ceil_mode and window.auto_pad != "VALID" and may_ceil:
        attrs["ceil_mode"] = 1
        if c.chance(25) and is_own_window and window.auto_pad == "NOTSET":
            _shorten_below_window(c, window)
    overhangs = "ceil_mode" in attrs and any(
        _last_start(axis) < axis.size and _last_start(axis) + axis.span > axis.size + axis.end for axis in window.axes
    )
    if has_attribute(op, opset, "count_include_pad") and counts_pads(c, 50):
        if not c.allows("count_exclude_pad") and overhangs and not settled:
            attrs.pop("ceil_mode")
        if settled or not overhangs or "ceil_mode" not in attrs:
            attrs["count_include_pad"] = 1
    spell_defaults(c, attrs, auto_pad="NOTSET", **{name: 0 for name in _flags(op) if has_attribute(op, opset, name)})
    return Pooling(Step(op, ["x"], attrs, spatial=len(window.axes)), (*counts, *window.image))


def pool_draft(c: Choices, pool: Pool) -> Draft:
    opset = c.opset()
    data = Data.draw(c, draw_dtype(c, opset, pool.op))
    pooling = draw_pooling(c, pool, opset)
    return Draft(opset, [pooling.step], {"x": pool.values(c, data, pooling.x)})


def _window_of_padding(c: Choices, draft: Draft, step: Step) -> None:
    if c.chance(35) and has_attribute(step.op, draft.opset, "dilations"):
        gap = max(draft.shape("x")[2:], default=1) + 2
        step.attrs.pop("auto_pad", None)
        step.attrs |= {"kernel_shape": (2,) * step.spatial, "dilations": (gap,) * step.spatial}
        step.attrs["pads"] = (c.pick((1, gap - 1)),) * 2 * step.spatial
    else:
        set_some(c, step, "pads", min(max(step.ints("kernel_shape") or [1]), 9) + c.below(3))


def _ceil_corner(c: Choices, draft: Draft, step: Step) -> None:
    draft.opset = max(draft.opset, step.operator.attrs["ceil_mode"].since)
    step.attrs["ceil_mode"] = 1
    step.attrs["strides"] = tuple(c.between(2, 4) for _ in range(step.spatial))
    if "count_include_pad" in step.operator.attrs and c.chance(65):
        step.attrs["count_include_pad"] = 1
    if c.chance(20):
        step.attrs.pop("pads", None)
        step.attrs["auto_pad"] = "VALID"
    elif "pads" not in step.attrs:
        step.attrs.pop("auto_pad", None)


def _overflowing_kernel(c: Choices, draft: Draft, step: Step) -> None:
    """Pads just below a huge kernel, so that every one of too many windows holds a real element."""
    kernel = c.pick((sizes.INT64_MAX, 2**62, 2**32))
    for name in "auto_pad", "strides", "dilations":
        step.attrs.pop(name, None)
    step.attrs |= {"kernel_shape": (kernel,) * step.spatial, "pads": (kernel - 1,) * 2 * step.spatial}


def _odd_flag(c: Choices, draft: Draft, step: Step) -> None:
    draft.opset = max(draft.opset, step.operator.attrs["ceil_mode"].since)
    flag = c.pick(_flags(step.op))
    step.attrs[flag] = c.pick((2, -1, 2**32))


POOL_FAULTS = (
    *FORWARD_FAULTS,
    Fault(Rule.ATTR_REQUIRED, omit("kernel_shape"), 1),
    Fault(Rule.ATTR_LENGTH, input_of_other_rank),
    Fault(Rule.KERNEL_POSITIVE, entries_not_positive("kernel_shape"), 3),
    Fault(None, _window_of_padding, 3),
    Fault(Rule.OUTPUT_NEGATIVE, overflowing_span),
    Fault(None, _ceil_corner, 6),
    Fault(None, _odd_flag, 1),
    Fault(Rule.SIZE_OVERFLOW, _overflowing_kernel, 1),
    Fault(None, lambda c, draft, step: draft.resize_axis("x", 1, 0), 1),
)
