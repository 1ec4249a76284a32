"""ConvTranspose, and onnxruntime's form of it that takes the pads as an input."""

from math import prod

from convfuzz.oracles import Rule
from convfuzz.oracles.numerics.windows import SAME
from convfuzz.strategies.engine import sizes
from convfuzz.strategies.engine.choices import Aspect, Choices
from convfuzz.strategies.engine.draft import Draft, Fault, Step, draw_dtype
from convfuzz.strategies.engine.invalid_values import entry, negative, other_length
from convfuzz.strategies.engine.values import Data, vector
from convfuzz.strategies.engine.window_faults import (
    PADS_FAULTS,
    WINDOW_FAULTS,
    kernel_of,
    listed,
    set_some,
    wrong_length,
)
from convfuzz.strategies.engine.windows import Axis, Window, draw_window, spatial_rank

from .conv import BIAS_FAULT, WEIGHT_FAULTS, Convolution, draw_counts, weight_cost

DYNAMIC = "ConvTransposeWithDynamicPads"


def _uncropped(axis: Axis, size: int) -> int:
    return (size - 1) * axis.stride + axis.span


def _draw_layer(c: Choices, window: Window) -> Convolution:
    if window.auto_pad in SAME:
        for axis in window.axes:
            axis.stride = min(axis.stride, axis.span)
    taps = prod(window.kernel)

    def cost(both: list[int]) -> int:
        batch, group, channels, filters, *image = both
        inputs = batch * prod(image)
        outputs = batch * prod(map(_uncropped, window.axes, image))
        columns = inputs * filters * taps
        given = group * inputs * channels + weight_cost(group * channels * filters * taps)
        return max(given, group * max(outputs * filters, columns // 4, columns * channels // 80))

    wishes = [*draw_counts(c, window), *(sizes.length(c) for _ in window.axes)]
    batch, group, channels, filters, *image = sizes.fit(c, wishes, [1] * len(wishes), cost)
    for axis, size in zip(window.axes, image, strict=True):
        axis.size = size
        spare = _uncropped(axis, size) - 1
        if axis.begin + axis.end > spare:
            axis.begin, axis.end = min(axis.begin, spare // 2), min(axis.end, spare // 2)
    if c.chance(3) and window.auto_pad not in SAME:
        _stretch(c, window)
    return Convolution(window, batch, group, channels, filters)


def _stretch(c: Choices, window: Window) -> None:
    """Give an axis an extreme attribute that still leaves a tiny output."""
    axis, huge = c.pick(window.axes), c.pick(sizes.EXTREMES)
    axis.begin = axis.end = 0
    match c.below(3 if window.auto_pad == "NOTSET" else 2):
        case 0:
            axis.size, axis.stride = 1, huge
        case 1:
            axis.kernel, axis.dilation = 1, huge
        case _:
            axis.size, axis.stride = 2, min(huge, 2**61)
            axis.begin, axis.end = c.pick(((axis.stride // 2,) * 2, (axis.stride, 0), (0, axis.stride)))


def _draft(c: Choices, op: str, opset: int, dtype: str, window: Window) -> Draft:
    layer, data = _draw_layer(c, window), Data.draw(c, dtype)
    x, w = data.factors(c, layer.x, (layer.x[1], layer.filters, *window.kernel), layer.terms)
    arrays = {"x": x, "w": w}
    if op == DYNAMIC:
        arrays["pads"] = vector(window.pads)
    if c.uses(Aspect.BIAS, 55):
        arrays["bias"] = data.plain(c, (layer.group * layer.filters,), 20)
    step = layer.step(c, op, list(arrays), pads=op != DYNAMIC)
    if c.chance(55):
        step.attrs["output_padding"] = tuple(
            c.pick((min(axis.stride, 8) - 1, c.below(min(axis.stride, 8)))) for axis in window.axes
        )
    return Draft(opset, [step], arrays)


def _natural_sizes(draft: Draft, step: Step) -> list[int]:
    """The output's sizes before any is cropped."""
    lists = (listed(step, name) for name in ("strides", "dilations", "output_padding"))
    return [
        (size - 1) * stride + (kernel - 1) * dilation + 1 + extra
        for size, kernel, stride, dilation, extra in zip(
            draft.shape("x")[2:], kernel_of(draft, step), *lists, strict=False
        )
    ]


def conv_transpose(c: Choices) -> Draft:
    opset = c.opset()
    window = draw_window(c, spatial_rank(c))
    draft = _draft(c, "ConvTranspose", opset, draw_dtype(c, opset, "ConvTranspose"), window)
    step = draft.steps[0]
    if opset < 11 and window.auto_pad in SAME:
        # Before opset 11 the text disagrees with itself on which side loses the odd element.
        draft.opset = c.opset(11)
    natural = _natural_sizes(draft, step)
    if c.chance(20) and max(natural) < 2**20 and window.auto_pad != "VALID":
        unit = 1 if draft.opset >= 11 else 2
        step.attrs["output_shape"] = tuple(size - unit * c.below(min(5, (size - 1) // unit + 1)) for size in natural)
        if c.chance(80):
            step.attrs.pop("pads", None)
    return draft


def dynamic_pads(c: Choices) -> Draft:
    opset = c.opset()
    window = draw_window(c, spatial_rank(c), auto_pads=False)
    draft = _draft(c, DYNAMIC, opset, draw_dtype(c, opset, DYNAMIC) if c.chance(50) else "float32", window)
    draft.steps[0].domain = "com.microsoft"
    return draft


def _set_pads(draft: Draft, step: Step, pads: list[int]) -> None:
    step.attrs.pop("auto_pad", None)
    step.attrs.pop("output_shape", None)
    if step.op == DYNAMIC:
        draft.arrays["pads"] = vector(pads)
    else:
        step.attrs["pads"] = tuple(pads)


def _crop_to(c: Choices, draft: Draft, step: Step, size: int) -> None:
    pads = [0] * 2 * step.spatial
    natural = _natural_sizes(draft, step)[: step.spatial]
    for axis in c.some(len(natural)) if natural else ():
        total = min(max(natural[axis] - size, 0), 2**62)
        pads[axis] = c.pick((total // 2, total // 2, 0, total))
        pads[axis + step.spatial] = total - pads[axis]
    _set_pads(draft, step, pads)


def _output_padding_range(c: Choices, draft: Draft, step: Step) -> None:
    draft.opset = max(draft.opset, 11)
    extras = listed(step, "output_padding")
    bounds = list(map(max, listed(step, "strides"), listed(step, "dilations")))[: len(extras)]
    for axis in c.some(len(bounds)):
        extras[axis] = negative(c) if c.chance(25) else min(bounds[axis] + c.pick((0, 0, 0, 1, 4)), sizes.INT64_MAX)
    step.attrs["output_padding"] = tuple(extras)


def _output_padding_below_dilation(c: Choices, draft: Draft, step: Step) -> None:
    stride = c.between(1, 3)
    for name, value in ("strides", stride), ("output_padding", stride), ("dilations", stride + c.between(1, 2)):
        step.attrs[name] = (value,) * step.spatial


def _overflow(c: Choices, draft: Draft, step: Step) -> None:
    step.attrs.pop("output_shape", None)
    step.attrs.pop("auto_pad", None)
    set_some(c, step, c.pick(("strides", "dilations")), c.pick((2**62, sizes.INT64_MAX, 2**61, 2**32)))


def _set_output_shape(step: Step, shape: list[int]) -> None:
    step.attrs["output_shape"] = tuple(map(sizes.clamp_to_int64, shape))


def _output_shape_length(c: Choices, draft: Draft, step: Step) -> None:
    natural = _natural_sizes(draft, step)
    leading = [*draft.shape("x")[:1], entry(draft.shape("w"), 1) * step.integer("group", 1)]
    _set_output_shape(step, leading + natural if c.chance(40) else other_length(c, natural, 2))


def _output_shape_entry(c: Choices, draft: Draft, step: Step, size: int) -> None:
    _set_output_shape(step, _natural_sizes(draft, step))
    set_some(c, step, "output_shape", size)


def _output_shape_too_large(c: Choices, draft: Draft, step: Step) -> None:
    _set_output_shape(step, [size + c.between(0, 4) for size in _natural_sizes(draft, step)])


def _old_odd_crop(c: Choices, draft: Draft, step: Step) -> None:
    draft.opset = c.between(7, 10)
    _set_output_shape(step, [max(1, size - 1) for size in _natural_sizes(draft, step)])


def _empty_input_with_output_shape(c: Choices, draft: Draft, step: Step) -> None:
    _set_output_shape(step, _natural_sizes(draft, step))
    draft.resize_axis("x", -1 - c.below(step.spatial), 0)


def _dynamic_pads_shape(c: Choices, draft: Draft, step: Step) -> None:
    pads = draft.arrays["pads"].ravel().tolist()
    match c.below(3):
        case 0:
            draft.arrays["pads"] = vector(other_length(c, pads, 0))
        case 1:
            draft.resize("pads", c.pick(((2, step.spatial), (1, len(pads)), (len(pads), 1), ())))
        case _:
            chosen = c.some(2 * step.spatial)
            draft.arrays["pads"] = vector([negative(c) if at in chosen else pad for at, pad in enumerate(pads)])


def _auto_pad_beside_pads(c: Choices, draft: Draft, step: Step) -> None:
    step.attrs["auto_pad"] = c.pick((*SAME, "VALID"))


def _old_full_output_shape(c: Choices, draft: Draft, step: Step) -> None:
    draft.opset = c.between(7, 10)
    _output_shape_length(c, draft, step)


def _no_pads(c: Choices, draft: Draft, step: Step) -> None:
    step.inputs[2:3] = [""] if len(step.inputs) > 3 or c.chance(50) else []


_SHARED_FAULTS = (
    *WEIGHT_FAULTS,
    BIAS_FAULT,
    *WINDOW_FAULTS,
    Fault(Rule.ATTR_LENGTH, wrong_length("strides", "dilations", "kernel_shape", "output_padding"), 5),
    Fault(Rule.OUTPUT_PADDING_RANGE, _output_padding_range, 5),
    Fault(Rule.OUTPUT_NEGATIVE, lambda c, draft, step: _crop_to(c, draft, step, -c.between(1, 3))),
    Fault(Rule.SIZE_OVERFLOW, _overflow),
    Fault(None, lambda c, draft, step: _crop_to(c, draft, step, 0), 1),
    Fault(None, _output_padding_below_dilation),
)

CONV_TRANSPOSE_FAULTS = (
    *_SHARED_FAULTS,
    *PADS_FAULTS,
    Fault(Rule.OUTPUT_SHAPE_LENGTH, _output_shape_length, 3),
    Fault(Rule.OUTPUT_SHAPE_NONNEGATIVE, lambda c, draft, step: _output_shape_entry(c, draft, step, negative(c))),
    Fault(None, lambda c, draft, step: _output_shape_entry(c, draft, step, 0), 1),
    Fault(None, _output_shape_too_large, 3),
    Fault(None, _old_odd_crop, 1),
    Fault(None, _old_full_output_shape, 1),
    Fault(None, _empty_input_with_output_shape, 1),
)

DYNAMIC_PADS_FAULTS = (
    *_SHARED_FAULTS,
    Fault(Rule.DYNAMIC_PADS_SHAPE, _dynamic_pads_shape, 14),
    Fault(None, _no_pads),
    Fault(None, _auto_pad_beside_pads),
)
