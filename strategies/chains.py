"""Chains that optimisers rewrite: often in the form that fuses, and often one step beside it."""

from collections.abc import Sequence
from math import prod

import numpy as np

from convfuzz.oracles.model import Array, Shape
from convfuzz.oracles.operators import Family

from .engine import Choices, Data, Draft, Fault, Step, draw_dtype, has_attribute, rarely_other_dtype, sizes
from .engine.values import cast, sample, special_value
from .engine.windows import Window, draw_window, spatial_rank
from .families.convolution import Convolution, draw_convolution
from .families.pooling import Pool, draw_pooling
from .near_misses import magnitude, near_zero
from .ops import max_pool
from .ops.conv import conv_draft
from .ops.pad import Margins, add_pad, draw_fill, draw_margins, draw_mode, padded_shape


def _data(c: Choices, opset: int, *ops: str) -> Data:
    return Data.draw(c, draw_dtype(c, opset, *ops) if c.training_dtype else rarely_other_dtype(c, 60, opset, *ops))


def _pad_opset(c: Choices) -> int:
    """A fusion reads Pad's attribute form with code of its own, so bad pads often come in that form."""
    opset = c.opset()
    return 10 if c.chance(15) and c.small and c.allows_opset(10) else opset


def _consumer_window(c: Choices, *, dilates: bool = True) -> Window:
    window = draw_window(c, spatial_rank(c), dilates=dilates, auto_pads=c.chance(50))
    unpadded = c.chance(45)
    for axis in window.axes:
        axis.size += 2
        if unpadded:
            axis.begin = axis.end = 0
    return window


def _carve(c: Choices, shape: Shape, mode: str, twist: str, kernel: Sequence[int]) -> Margins:
    """Margins such that padding gives `shape`, and that stay below `kernel` if one is given."""
    margins = [(0, 0)] * len(shape)
    most, symmetric = c.pick((1, 2, 2, 3, 5)), c.chance(40)
    first = c.below(2) if twist == "leading axes" else 2
    for axis in range(first, len(shape)):
        spare = max(0, (shape[axis] - 1) // (2 if mode == "reflect" else 1))
        begin = c.between(min(1, spare) if symmetric else 0, min(most, spare))
        end = min(begin if symmetric else c.between(0, most), spare - begin)
        limit = kernel[axis - 2] - 1 if kernel and axis >= 2 else most
        margins[axis] = (min(begin, limit), min(end, limit))
        if c.support.symmetric_pads:
            margins[axis] = (min(begin, limit, spare // 2),) * 2
    if twist == "crop":
        axis = c.between(2, len(shape) - 1)
        margins[axis] = c.pick(((-1, margins[axis][1]), (margins[axis][0], -1), (-1, -2)))
    return margins


def _fill_beside_zero(c: Choices, draft: Draft) -> Array:
    """With the data in other units too, so that a fill which is small in any absolute sense still shows."""
    unit = np.float32(magnitude(c, -30, 0))
    for name in draft.arrays.keys() & {"x", "bias"}:
        draft.arrays[name] = draft.arrays[name] * unit
    return np.array(near_zero(c, 8 * float(unit), "beside"), np.float32)


def _behind_pad(c: Choices, draft: Draft, data: Data) -> Draft:
    """Put a Pad in front of a draft's one step, taking the margins out of its input."""
    crops = c.allows("negative_pads") and not c.support.symmetric_pads
    plain = 600 if c.small else 56  # A bad case tests the fusion only if it gets past the fusion's guards.
    twists = {"none": plain, "mode": 18, "fill": 14, "crop": 7 * crops, "leading axes": 5 * c.allows("leading_pads")}
    twist = c.weighted(twists)
    mode = "constant"
    if twist == "mode" or not c.allows_mode(mode):
        # A fusion must tell each other mode from the one that it takes.
        others = [each for each in ("reflect", "edge", "wrap")[: 2 + (draft.opset >= 19)] if c.allows_mode(each)]
        mode = c.pick(others) if others else draw_mode(c, draft.opset)
    consumer = draft.steps.pop()
    kernel: list[int] = []
    if c.chance(55) and consumer.operator.family is Family.POOL:
        # A pool takes in a Pad only if it could have had those pads itself, and they leave its rounding alone.
        kernel = consumer.ints("kernel_shape")
        consumer.attrs.pop("ceil_mode", None)
        if (
            "count_include_pad" in consumer.operator.attrs
            and any(consumer.ints("pads"))
            and c.allows("count_include_pad")
        ):
            consumer.attrs["count_include_pad"] = 1
    margins = _carve(c, draft.shape("x"), mode, twist, kernel)
    draft.resize("x", padded_shape(draft.shape("x"), [(-begin, -end) for begin, end in margins]))
    fill = cast(np.array(c.pick((0.0, 0.0, -0.0))), data.dtype) if c.chance(45) else None
    if twist == "fill":
        lowest = consumer.op == max_pool.POOL.op and c.chance(30)
        fill = special_value(c, data.dtype, finite=True) if lowest else data.plain(c, (), 3)
        if not lowest and data.dtype == "float32" and c.chance(55):
            fill = _fill_beside_zero(c, draft)
    draft.steps.append(add_pad(c, draft, margins, mode, fill, axes_rate=20))
    draft.then(consumer)
    return draft


def _copying_modes(opset: int) -> tuple[str, ...]:
    return ("reflect", "edge", "wrap") if opset >= 19 else ("reflect", "edge")


def _with_padding_mode(c: Choices, opset: int, data: Data) -> Draft:
    """As a convolution with a `padding_mode` is exported: a Pad makes all of its padding, be that equal or "same"."""
    mode = c.among(_copying_modes(opset), c.allows_mode)
    window, is_same = draw_window(c, c.rank((1, 2, 2, 3)), auto_pads=False), c.chance(40)
    for axis in window.axes:
        axis.begin = axis.end = 0
        axis.size += axis.span
        axis.stride = 1 if is_same else axis.stride
    draft = conv_draft(c, opset, data, draw_convolution(c, window))
    margins = [(0, 0), (0, 0)]
    for axis in window.axes:
        same = (axis.span - 1) // 2, axis.span // 2
        most = (axis.size - 1) // 3  # What is left of the axis is longer than either pad.
        fits = same[1] <= most and (same[0] == same[1] or not c.support.symmetric_pads)
        margins.append(same if is_same and fits else (c.between(0, min(most, 4)),) * 2)
    draft.resize("x", padded_shape(draft.shape("x"), [(-begin, -end) for begin, end in margins]))
    convolution = draft.steps.pop()
    draft.steps.append(add_pad(c, draft, margins, mode, None, axes_rate=20))
    draft.then(convolution)
    return draft


def pad_conv(c: Choices) -> Draft:
    opset = _pad_opset(c)
    data = _data(c, opset, "Conv", "Pad")
    if c.chance(2 if c.small else 15) and any(map(c.allows_mode, _copying_modes(opset))):
        return _with_padding_mode(c, opset, data)
    return _behind_pad(c, conv_draft(c, opset, data, draw_convolution(c, _consumer_window(c))), data)


def pad_pool(pool: Pool, c: Choices) -> Draft:
    op, opset = pool.op, _pad_opset(c)
    data = _data(c, opset, op, "Pad")
    if pool is max_pool.POOL and c.chance(25):
        data = Data(data.dtype, data.style, "negative")
    pooling = draw_pooling(c, pool, opset, _consumer_window(c, dilates=has_attribute(op, opset, "dilations")))
    indices_since = pooling.step.operator.indices_since
    if indices_since and c.may("indices", 15) and opset >= indices_since:
        pooling.step.outputs = ("y", "indices")
    return _behind_pad(c, Draft(opset, [pooling.step], {"x": pool.values(c, data, pooling.x)}), data)


def pad_pad(c: Choices) -> Draft:
    opset = c.opset()
    data = _data(c, opset, "Pad")
    shape = sizes.any_shape(c, c.tensor_rank(range(1, 6)))
    draft = Draft(opset, [], {"x": data.input(c, shape)})
    mode, fill = "constant", None
    for suffix in "", "2":
        if c.chance(40) or not c.allows_mode(mode):
            mode = draw_mode(c, opset)
        if c.chance(40):
            fill = draw_fill(c, data)
        margins = draw_margins(c, shape, mode)
        step = add_pad(c, draft, margins, mode, fill, axes_rate=20, suffix=suffix)
        if draft.steps:
            draft.then(step)
        else:
            draft.steps.append(step)
        shape = padded_shape(shape, margins)
    return draft


def _conv_before(c: Choices, op: str) -> tuple[Draft, Data, Convolution]:
    opset = c.opset()
    data, layer = _data(c, opset, "Conv", op), draw_convolution(c)
    return conv_draft(c, opset, data, layer, headroom=4), data, layer


def conv_arithmetic(op: str, peak: int, c: Choices) -> Draft:
    """`peak` is the operand's largest magnitude."""
    draft, data, layer = _conv_before(c, op)
    y, ones = layer.y, (1,) * len(layer.window.axes)
    per_channel = ((y[1], *ones), (1, y[1], *ones))
    others = [(), (1,), y, y, y[1:], y[-1:], (y[0], 1, *ones), (1, 1, *y[2:]), (1, 1, y[1], *ones), (1, *ones)]
    others = [other for other in others if prod(other) < 30_000]
    draft.arrays["operand"] = data.plain(c, c.pick(others if c.chance(45) else per_channel), peak)
    draft.then(Step(op, ["t", "operand"]))
    return draft


def conv_batch_normalization(c: Choices) -> Draft:
    draft, data, layer = _conv_before(c, "BatchNormalization")
    filters = layer.w[:1]
    for name in "scale", "shift", "mean":
        draft.arrays[name] = data.plain(c, filters, 3)
    # A variance near epsilon shows a fusion that drops or misplaces it.
    variances = np.array([1, 4, 0.25, 16] if c.chance(70) else [1e-4, 1e-3, 0.01, 0.5])
    draft.arrays["variance"] = cast(sample(c, variances, filters), data.dtype)
    step = Step("BatchNormalization", ["t", "scale", "shift", "mean", "variance"])
    if c.chance(55):
        step.attrs["epsilon"] = c.pick((0.0, 2.0**-10, 0.5, 3.0))
    draft.then(step)
    return draft


def conv_relu(c: Choices) -> Draft:
    draft, _, _ = _conv_before(c, "Relu")
    draft.then(Step("Relu", ["t"]))
    return draft


def _misfit(c: Choices, draft: Draft, step: Step) -> None:
    """A fusion folds these operands into the weights before any kernel has checked their shape."""
    for name in c.pick((step.inputs[1:], [c.pick(step.inputs[1:])])):
        if shape := draft.shape(name):
            longest = shape.index(max(shape))
            draft.resize_axis(name, longest, c.pick((shape[longest] + 1, shape[longest] // 2, 0)))


OPERAND_FAULTS = (Fault(None, _misfit, 10),)
