"""MaxPool and AveragePool."""

from dataclasses import dataclass
from math import prod

import numpy as np

from convfuzz.oracles import Rule
from convfuzz.oracles.model.case import Shape
from convfuzz.oracles.model.dtypes import NAMES, Array, is_float
from convfuzz.oracles.numerics.windows import SAME
from convfuzz.strategies.engine import sizes
from convfuzz.strategies.engine.choices import Aspect, Choices
from convfuzz.strategies.engine.draft import Draft, Fault, Step, draw_dtype, has_attribute
from convfuzz.strategies.engine.invalid_values import input_of_other_rank, omit
from convfuzz.strategies.engine.values import Data, cast, sprinkle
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


@dataclass
class Pooling:
    step: Step
    x: Shape


def _last_start(axis: Axis) -> int:
    """Where the last window starts under ceil_mode."""
    return -(-(axis.size + axis.begin + axis.end - axis.span) // axis.stride) * axis.stride - axis.begin


def _limit_pads(c: Choices, window: Window) -> None:
    """Keep a real element in every window. Most pads stay within half a kernel, where every runtime goes."""
    style = c.weighted({"half": 55, "kernel": 40, "span": 5})
    for axis in window.axes:
        most = {"half": axis.kernel // 2, "kernel": axis.kernel - 1, "span": axis.span - 1}[style]
        axis.begin, axis.end = min(axis.begin, most), min(axis.end, most)


def draw_pooling(c: Choices, op: str, opset: int, window: Window | None = None) -> Pooling:
    dilates = has_attribute(op, opset, "dilations")
    if window is None:
        window = draw_window(c, spatial_rank(c), dilates=dilates)
        if c.chance(3) and dilates:
            stretch(c, window, pads=False)
    _limit_pads(c, window)
    if op == "AveragePool" and 11 <= opset < 19 and window.auto_pad != "NOTSET":
        # At these opsets the text has two formulas, which agree at stride 1.
        for axis in window.axes:
            axis.stride = 1
    taps = prod(window.kernel)
    counts = fit_window(
        c,
        window,
        [sizes.batch(c), sizes.channels(c, typical=window.typical)],
        lambda counts, inputs, outputs: prod(counts) * max(inputs, outputs, outputs * taps // 4),
        dense=True,
    )
    attrs = {"kernel_shape": window.kernel, **spell(c, window, dilations=dilates)}
    # Only opset 22 settles what ceil_mode does with a window that starts past the data, or overhangs the padding.
    settled = opset >= 22 or window.auto_pad in SAME
    may_ceil = settled or all(_last_start(axis) < axis.size for axis in window.axes)
    if c.uses(Aspect.CEIL_MODE, 45) and opset >= 10 and window.auto_pad != "VALID" and may_ceil:
        attrs["ceil_mode"] = 1
    overhangs = "ceil_mode" in attrs and any(
        _last_start(axis) < axis.size and _last_start(axis) + axis.span > axis.size + axis.end for axis in window.axes
    )
    if op == "AveragePool" and c.chance(50) and (settled or not overhangs):
        attrs["count_include_pad"] = 1
    defaults = ("ceil_mode", "count_include_pad", "storage_order")
    spell_defaults(c, attrs, auto_pad="NOTSET", **{name: 0 for name in defaults if has_attribute(op, opset, name)})
    return Pooling(Step(op, ["x"], attrs, spatial=len(window.axes)), (*counts, *window.image))


def pool_input(c: Choices, op: str, data: Data, shape: Shape) -> Array:
    if op == "AveragePool":
        return data.input(c, shape, 100 if data.dtype in ("float32", "float64") else 8)
    return data.input(c, shape, c.pick((120, 120, 120, 3)), finite=True)


def _pool(c: Choices, op: str) -> Draft:
    opset = c.opset()
    data = Data.draw(c, draw_dtype(c, opset, op))
    pooling = draw_pooling(c, op, opset)
    return Draft(opset, [pooling.step], {"x": pool_input(c, op, data, pooling.x)})


def max_pool(c: Choices) -> Draft:
    draft = _pool(c, "MaxPool")
    if c.chance(30) and draft.opset >= 8:
        draft.steps[0].outputs = ("y", "indices")
        if c.chance(30):
            draft.steps[0].attrs["storage_order"] = 1
    return draft


def average_pool(c: Choices) -> Draft:
    return _pool(c, "AveragePool")


def _window_of_padding(c: Choices, draft: Draft, step: Step) -> None:
    if c.chance(35) and has_attribute(step.op, draft.opset, "dilations"):
        gap = max(draft.shape("x")[2:], default=1) + 2
        step.attrs.pop("auto_pad", None)
        step.attrs |= {"kernel_shape": (2,) * step.spatial, "dilations": (gap,) * step.spatial}
        step.attrs["pads"] = (c.pick((1, gap - 1)),) * 2 * step.spatial
    else:
        set_some(c, step, "pads", min(max(step.ints("kernel_shape") or [1]), 9) + c.below(3))


def _ceil_corner(c: Choices, draft: Draft, step: Step) -> None:
    draft.opset = max(draft.opset, 10)
    step.attrs["ceil_mode"] = 1
    step.attrs["strides"] = tuple(c.between(2, 4) for _ in range(step.spatial))
    if step.op == "AveragePool" and c.chance(65):
        step.attrs["count_include_pad"] = 1
    if c.chance(20):
        step.attrs.pop("pads", None)
        step.attrs["auto_pad"] = "VALID"
    elif "pads" not in step.attrs:
        step.attrs.pop("auto_pad", None)


def _not_a_number(c: Choices, draft: Draft, step: Step) -> None:
    name = "value" if "value" in draft.arrays else "x"
    if is_float(dtype := NAMES[draft.arrays[name].dtype]):
        draft.arrays[name] = sprinkle(c, draft.arrays[name], cast(np.array([c.pick((np.nan, -np.inf))]), dtype))


def _overflowing_kernel(c: Choices, draft: Draft, step: Step) -> None:
    """Pads just below a huge kernel, so that every one of too many windows holds a real element."""
    kernel = c.pick((sizes.INT64_MAX, 2**62, 2**32))
    for name in "auto_pad", "strides", "dilations":
        step.attrs.pop(name, None)
    step.attrs |= {"kernel_shape": (kernel,) * step.spatial, "pads": (kernel - 1,) * 2 * step.spatial}


def _odd_flag(c: Choices, draft: Draft, step: Step) -> None:
    draft.opset = max(draft.opset, 10)
    flag = c.pick(("ceil_mode", "storage_order" if step.op == "MaxPool" else "count_include_pad"))
    step.attrs[flag] = c.pick((2, -1, 2**32))


def _auto_pad_at_opset_11(c: Choices, draft: Draft, step: Step) -> None:
    draft.opset = c.between(11, 18)
    step.attrs.pop("pads", None)
    step.attrs["auto_pad"] = c.pick((*SAME, "VALID"))
    set_some(c, step, "strides", c.between(2, 3))


_POOL_FAULTS = (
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
MAX_POOL_FAULTS = (*_POOL_FAULTS, Fault(None, _not_a_number))
AVERAGE_POOL_FAULTS = (*_POOL_FAULTS, Fault(None, _auto_pad_at_opset_11))
