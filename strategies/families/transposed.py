"""What the transposed convolutions share: sizes that grow, and the faults of cropping."""

from math import prod

from convfuzz.oracles.model import Rule
from convfuzz.oracles.numerics import SAME
from convfuzz.oracles.operators import operator_named
from convfuzz.strategies.engine import Aspect, Axis, Choices, Data, Draft, Fault, Step, Window, sizes, vector
from convfuzz.strategies.engine.invalid_values import negative
from convfuzz.strategies.engine.window_faults import WINDOW_FAULTS, listed, natural_sizes, set_some, wrong_length
from convfuzz.strategies.engine.windows import confine

from .convolution import BIAS_FAULT, WEIGHT_FAULTS, Convolution, draw_counts, weight_cost


def _uncropped(axis: Axis, size: int) -> int:
    return (size - 1) * axis.stride + axis.span


def draw_transposed(c: Choices, window: Window) -> Convolution:
    confine(c, window)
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
    if not c.allows("unequal_axes"):
        begin, end = min(axis.begin for axis in window.axes), min(axis.end for axis in window.axes)
        for axis in window.axes:
            axis.begin, axis.end = begin, end
    if c.chance(3) and window.auto_pad not in SAME and not c.support.ordinary_sizes:
        _stretch(c, window)
        confine(c, window)
    return Convolution(window, batch, group, channels, filters)


def _stretch(c: Choices, window: Window) -> None:
    """Give an axis an extreme attribute that still leaves a tiny output."""
    axis, huge = c.pick(window.axes), sizes.extreme(c)
    axis.begin = axis.end = 0
    match c.below(3 if window.auto_pad == "NOTSET" else 2):
        case 0:
            axis.size, axis.stride = 1, huge
        case 1:
            axis.kernel, axis.dilation = 1, huge
        case _:
            axis.size, axis.stride = 2, min(huge, 2**61)
            axis.begin, axis.end = c.pick(((axis.stride // 2,) * 2, (axis.stride, 0), (0, axis.stride)))


def transposed_draft(c: Choices, op: str, opset: int, dtype: str, window: Window) -> Draft:
    layer, data = draw_transposed(c, window), Data.draw(c, dtype)
    x, w = data.factors(c, layer.x, (layer.x[1], layer.filters, *window.kernel), layer.terms)
    arrays = {"x": x, "w": w}
    operator = operator_named(op)
    if "pads" in operator.controls:
        arrays["pads"] = vector(window.pads)
    if c.uses(Aspect.BIAS, 55):
        arrays["bias"] = data.plain(c, (layer.group * layer.filters,), 20)
    step = layer.step(c, op, list(arrays), pads="pads" in operator.attrs)
    step.domain = operator.domain
    if c.may("output_padding", 55):
        step.attrs["output_padding"] = tuple(
            c.pick((min(axis.stride, 8) - 1, c.below(min(axis.stride, 8)))) for axis in window.axes
        )
    return Draft(opset, [step], arrays)


def _set_pads(draft: Draft, step: Step, pads: list[int]) -> None:
    step.attrs.pop("auto_pad", None)
    step.attrs.pop("output_shape", None)
    if "pads" in step.operator.controls:
        draft.arrays["pads"] = vector(pads)
    else:
        step.attrs["pads"] = tuple(pads)


def _crop_to(c: Choices, draft: Draft, step: Step, size: int) -> None:
    pads = [0] * 2 * step.spatial
    natural = natural_sizes(draft, step)[: step.spatial]
    chosen = c.some(len(natural)) if natural else []
    for axis in chosen:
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


TRANSPOSED_FAULTS = (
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
