"""What the convolutions share: the layout of channels, and the faults of weights and bias."""

from dataclasses import dataclass
from math import prod

import numpy as np

from convfuzz.oracles.model import Rule, Shape
from convfuzz.strategies.engine import Aspect, Choices, Draft, Fault, Step, Window, sizes
from convfuzz.strategies.engine.invalid_values import near, other_rank, scalar_not_positive
from convfuzz.strategies.engine.window_faults import set_kernel
from convfuzz.strategies.engine.windows import draw_window, fit_window, spatial_rank, spell, spell_defaults, stretch

_PER_FILTER = ("bias", "w_scale", "w_zero_point", "bias_scale")


@dataclass
class Convolution:
    """`channels` and `filters` are per group."""

    window: Window
    batch: int
    group: int
    channels: int
    filters: int

    @property
    def x(self) -> Shape:
        return self.batch, self.group * self.channels, *self.window.image

    @property
    def w(self) -> Shape:
        return self.group * self.filters, self.channels, *self.window.kernel

    @property
    def y(self) -> Shape:
        return self.batch, self.group * self.filters, *self.window.output(self.window.image)

    @property
    def terms(self) -> int:
        return self.channels * prod(self.window.kernel)

    def step(self, c: Choices, op: str, inputs: list[str], *, pads: bool = True) -> Step:
        attrs = spell(c, self.window, pads=pads)
        if self.group > 1:
            attrs["group"] = self.group
        spell_defaults(c, attrs, kernel_shape=self.window.kernel, group=1, auto_pad="NOTSET")
        return Step(op, inputs, attrs, spatial=len(self.window.axes))


def draw_counts(c: Choices, window: Window) -> list[int]:
    """Batch, groups, and channels and filters per group."""
    batch = sizes.batch(c)
    channels, filters = sizes.channels(c, typical=window.typical), sizes.channels(c, typical=window.typical)
    if not c.uses(Aspect.GROUPS, 42):
        return [batch, 1, channels, filters]
    if c.chance(50) or not c.allows("wide_groups"):
        return [batch, max(2, channels), 1, c.pick((1, 1, 1, 2, 2, 3, 4))]
    return [batch, c.pick((2, 2, 2, 3, 3, 4, 5, 8)), channels, filters]


def weight_cost(elements: int) -> int:
    """Weights count for less than data at first, so that layers of many channels fit the usual budget."""
    return elements - min(2 * elements // 3, 24_000)


def draw_convolution(c: Choices, window: Window | None = None) -> Convolution:
    if window is None:
        window = draw_window(c, spatial_rank(c))
        if c.chance(3):
            stretch(c, window)
    taps = prod(window.kernel)

    def cost(counts: list[int], inputs: int, outputs: int) -> int:
        batch, group, channels, filters = counts
        columns = batch * outputs * channels * taps
        given = group * batch * channels * inputs + weight_cost(group * filters * channels * taps)
        return max(given, group * max(batch * filters * outputs, columns // 4, columns * filters // 80))

    return Convolution(window, *fit_window(c, window, draw_counts(c, window), cost, spare=1))


def _filters(draft: Draft, step: Step) -> int:
    w = (*draft.shape("w"), 1, 1)
    return w[1] * min(max(step.integer("group", 1), 1), 64) if step.operator.transposed else w[0]


def _weight_rank(c: Choices, draft: Draft, step: Step) -> None:
    shape = draft.shape("w")
    if c.chance(25):
        other_rank(c, draft, "x")
    else:
        draft.resize("w", c.pick((shape[:-1], (*shape, 1), (*shape, 2), shape[:2], shape[:1], shape[:1], ())))
    if c.chance(70):
        step.attrs.pop("kernel_shape", None)


def _channel_mismatch(c: Choices, draft: Draft, step: Step) -> None:
    group = step.integer("group", 1)
    name, axis = c.pick((("x", 1), ("w", 0 if step.operator.transposed else 1)))
    if c.chance(15) and not step.operator.transposed and group > 1:
        del step.attrs["group"]
    elif axis < len(shape := draft.shape(name)):
        unit = group if step.operator.transposed and 0 < group <= shape[axis] else 1
        draft.resize_axis(name, axis, near(c, shape[axis] // unit) * unit)


def _group_indivisible(c: Choices, draft: Draft, step: Step) -> None:
    group = step.attrs["group"] = c.between(2, 4)
    odd = group * c.between(0, 2) + c.between(1, group - 1)
    per_group = (*draft.shape("w"), 1, 1)[1]
    draft.resize_axis("w", 0, odd)
    draft.resize_axis("x", 1, odd if step.operator.transposed else per_group * group)
    for name in _PER_FILTER:
        if name in draft.arrays and draft.shape(name):
            draft.resize(name, (_filters(draft, step),))


def _bias_shape(c: Choices, draft: Draft, step: Step) -> None:
    filters = _filters(draft, step)
    if "bias" not in draft.arrays:
        draft.arrays["bias"] = np.ones(1, np.int32 if step.operator.output_scale else draft.arrays["w"].dtype)
        step.connect(step.operator.inputs.index("bias"), "bias")
    ranks = ((), (1, filters), (filters, 1), (filters, 2), (1, filters, *[1] * step.spatial))
    draft.resize("bias", c.pick(ranks) if c.chance(35) else (near(c, filters),))


def misshapen(c: Choices, draft: Draft, name: str) -> None:
    """Give an input whose shape the others imply another size along one axis, or another rank."""
    shape = draft.shape(name)
    if c.chance(20):
        other_rank(c, draft, name)
    else:
        axis = c.below(len(shape))
        draft.resize_axis(name, axis, near(c, shape[axis]))


def _kernel_mismatch(c: Choices, draft: Draft, step: Step) -> None:
    kernel = list(draft.shape("w")[2:]) or [1]
    if kernel != kernel[::-1] and c.chance(25):
        kernel.reverse()
    else:
        at = c.below(len(kernel))
        kernel[at] = near(c, kernel[at]) or kernel[at] + 2
    step.attrs["kernel_shape"] = tuple(kernel)


def _empty_kernel(c: Choices, draft: Draft, step: Step) -> None:
    if c.chance(60):
        step.attrs.pop("kernel_shape", None)
    for axis in c.some(step.spatial):
        set_kernel(draft, step, axis, 0 if c.chance(85) else -1)


def _no_channels(c: Choices, draft: Draft, step: Step) -> None:
    inputs, outputs = (0, 1) if step.operator.transposed else (1, 0)
    if c.chance(50):
        draft.resize_axis("x", 1, 0)
        draft.resize_axis("w", inputs, 0)
    else:
        draft.resize_axis("w", outputs, 0)
        for name in _PER_FILTER:
            if name in draft.arrays:
                draft.resize_axis(name, 0, 0)


WEIGHT_FAULTS = (
    Fault(Rule.WEIGHT_RANK, _weight_rank, 4),
    Fault(Rule.CHANNEL_MATCH, _channel_mismatch, 3),
    Fault(Rule.GROUP_POSITIVE, scalar_not_positive("group"), 3),
    Fault(Rule.GROUP_DIVIDES, _group_indivisible),
    Fault(Rule.KERNEL_SHAPE_MATCH, _kernel_mismatch),
    Fault(Rule.KERNEL_POSITIVE, _empty_kernel),
    Fault(None, _no_channels),
)
BIAS_FAULT = Fault(Rule.BIAS_SHAPE, _bias_shape, 4)
