"""DeformConv."""

from math import prod

import numpy as np

from convfuzz.oracles.model import Array, Rule, Shape
from convfuzz.strategies.engine import MIXED_TYPES, Aspect, Choices, Data, Draft, Fault, Step, draw_dtype, window_faults
from convfuzz.strategies.engine.invalid_values import not_positive
from convfuzz.strategies.engine.values import cast, integers, sprinkle, uniform
from convfuzz.strategies.engine.windows import draw_window, fit_window, spell, spell_defaults
from convfuzz.strategies.families.convolution import BIAS_FAULT, WEIGHT_FAULTS, Convolution, draw_counts, misshapen

_FAR = np.array([1e4, -1e4, 2.0**31, -(2.0**31), 2.0**32, 2.0**63, 1e30, -1e30, np.inf, -np.inf, np.nan])


def _layer(c: Choices) -> Convolution:
    window = draw_window(c, c.rank({2: 88, 1: 6, 3: 6}), auto_pads=False)
    taps = prod(window.kernel)

    def cost(counts: list[int], inputs: int, outputs: int) -> int:
        batch, group, channels, filters = counts
        columns = batch * group * channels * outputs * taps * len(window.axes)
        return max(group * channels * max(batch * inputs, filters * taps), batch * group * filters * outputs, columns)

    return Convolution(window, *fit_window(c, window, draw_counts(c, window), cost))


def _offsets(c: Choices, shape: Shape, dtype: str, longest: int) -> Array:
    """Whole and quarter steps land on the image's edges, and on the places just outside where its share ends."""
    reach = c.pick((1, 1, 2, 3, longest + 1))
    style = c.weighted({"quarters": 50, "any": 25, "whole": 20, "zero": 5})
    values = uniform(c, shape, -reach, reach) * (style != "zero")
    if grain := {"quarters": 4, "whole": 1}.get(style):
        values = np.rint(values * grain) / grain
    offsets = cast(values, dtype)
    return sprinkle(c, offsets, cast(_FAR, dtype)) if c.chance(8) else offsets


def valid(c: Choices) -> Draft:
    opset, layer = c.opset(19), _layer(c)
    data, window = Data.draw(c, draw_dtype(c, opset, "DeformConv")), layer.window
    (batch, channels), windows = layer.x[:2], layer.y[2:]
    divisors = [count for count in (2, 3, 4, 8, layer.group, channels) if channels % count == 0]
    groups = c.pick(divisors) if c.chance(45) else 1
    rows = groups * prod(window.kernel)
    arrays = dict(zip("xw", data.factors(c, layer.x, layer.w, layer.terms), strict=True))
    arrays["offset"] = _offsets(c, (batch, rows * len(windows), *windows), data.dtype, max(window.image))
    attrs = spell(c, window) | {name: n for name, n in (("group", layer.group), ("offset_group", groups)) if n > 1}
    spell_defaults(c, attrs, kernel_shape=window.kernel, group=1, offset_group=1)
    step = Step("DeformConv", list(arrays), attrs, spatial=len(windows))
    if c.uses(Aspect.BIAS, 55):
        arrays["bias"] = data.plain(c, layer.w[:1], 20)
        step.connect(3, "bias")
    if c.chance(50):
        shape = (batch, rows, *windows)
        gates = uniform(c, shape, 0, 1) if c.chance(50) else integers(c, shape, "float64", -4, 4) / 2
        arrays["mask"] = cast(gates, data.dtype)
        step.connect(4, "mask")
    return Draft(opset, [step], arrays)


def _indivisible_offset_group(c: Choices, draft: Draft, step: Step) -> None:
    channels, old = draft.shape("x")[1], step.integer("offset_group", 1)
    groups = not_positive(c) if c.chance(50) else next(n for n in range(2, channels + 3) if channels % n)
    step.attrs["offset_group"] = groups
    for name in draft.arrays.keys() & {"offset", "mask"}:
        draft.resize_axis(name, 1, draft.shape(name)[1] // old * max(groups, 1))


def _input_of_other_shape(c: Choices, draft: Draft, step: Step) -> None:
    misshapen(c, draft, "mask" if "mask" in draft.arrays and c.chance(50) else "offset")


FAULTS = (
    *WEIGHT_FAULTS,
    *window_faults.STEP_FAULTS,
    Fault(Rule.INPUT_RANK, window_faults.low_rank),
    Fault(Rule.PADS_NONNEGATIVE, window_faults.negative_pads),
    Fault(Rule.ATTR_LENGTH, window_faults.wrong_length("strides", "dilations", "pads", "kernel_shape"), 4),
    Fault(Rule.OUTPUT_NEGATIVE, window_faults.oversized_kernel(negative_output=True)),
    Fault(Rule.OUTPUT_NEGATIVE, window_faults.overflowing_span),
    Fault(Rule.OFFSET_GROUP, _indivisible_offset_group, 4),
    Fault(Rule.INPUT_SHAPE, _input_of_other_shape, 8),
    BIAS_FAULT,
    MIXED_TYPES,
)
