"""MaxUnpool."""

from math import prod

import numpy as np

from convfuzz.oracles.model import Rule, Shape
from convfuzz.oracles.node_view import LooseAxis
from convfuzz.strategies.edits.unpooling import indices_of, least_sizes, through_all_planes
from convfuzz.strategies.engine import Aspect, Choices, Data, Draft, Fault, Step, draw_dtype, sizes, window_faults
from convfuzz.strategies.engine.invalid_values import negative, omit, other_length, other_rank
from convfuzz.strategies.engine.values import sprinkle, uniform, vector
from convfuzz.strategies.engine.windows import spatial_rank, spell_defaults

from .torch_max_unpool import indices_of_other_shape, vast_stride


def _axis(c: Choices, overlaps: bool, pads: bool) -> LooseAxis:
    kernel = c.pick((2, 2, 2, 3, 3, 1, 4, 5))
    begin = c.below(kernel) if pads else 0
    end = c.below(kernel) if pads and c.uses(Aspect.ASYMMETRY, 40) else begin
    stride = c.between(1, kernel + 2) if overlaps else kernel
    stride = stride if c.allows("strides") else 1
    least = 1 + max(0, -(-(begin + end + 1 - kernel) // stride))
    return LooseAxis(least, kernel, stride, 1, begin, end)


def valid(c: Choices) -> Draft:
    rank, traits = spatial_rank(c), (c.uses(Aspect.STRIDE, 50), c.uses(Aspect.PADS, 40))
    axes = (
        [_axis(c, *traits)] * rank
        if c.chance(40) or not c.allows("unequal_axes")
        else [_axis(c, *traits) for _ in range(rank)]
    )
    floors = [1, 1, *(axis.size for axis in axes)]
    wishes = [sizes.batch(c), sizes.channels(c), *(max(sizes.length(c), floor) for floor in floors[2:])]
    x = tuple(sizes.fit(c, wishes, floors, lambda shape: prod(shape) * prod(max(axis[1:3]) for axis in axes)))
    axes = [axis._replace(size=size) for axis, size in zip(axes, x[2:], strict=True)]
    _, kernel, strides, _, begins, ends = zip(*axes, strict=True)
    step = Step("MaxUnpool", ["x", "indices"], {"kernel_shape": kernel}, spatial=rank)
    step.attrs |= {"strides": strides} if max(strides) > 1 else {}
    step.attrs |= {"pads": begins + ends} if any(begins + ends) else {}
    spell_defaults(c, step.attrs, strides=strides, pads=begins + ends)
    output, arrays = least_sizes(axes), {}
    if c.chance(45):
        # A pool drops what its last window does not reach, and under ceil_mode that window overhangs.
        ceil = c.chance(25)
        output = tuple(max(n + (-1 if ceil else 1) * c.below(s), 1) for n, s in zip(output, strides, strict=True))
        arrays["unpooled_shape"] = vector((*x[:2], *output))
        step.inputs.append("unpooled_shape")
    count = prod(x[:2]) * prod(output)
    if c.chance(12):  # The text lets an index name any place, even in another plane.
        indices = uniform(c, x, 0, count).astype(np.int64) % max(count, 1)
    else:
        indices = through_all_planes(indices_of(uniform(c, x, 0, prod(kernel)).astype(np.int64), axes, output), output)
    opset = c.opset(9)
    data = Data.draw(c, draw_dtype(c, opset, "MaxUnpool"))
    # Where two windows name one place, a pool gives them the same value.
    values = data.input(c, x) if c.chance(10) else data.input(c, (count,))[indices]
    return Draft(opset, [step], {"x": values, "indices": indices, **arrays})


def _output(draft: Draft, step: Step) -> Shape:
    if "unpooled_shape" in step.inputs:
        return tuple(draft.arrays["unpooled_shape"].tolist())
    x, (kernel, strides, pads) = draft.shape("x"), (window_faults.listed(step, name) for name in _LISTS)
    axes = map(LooseAxis, x[2:], kernel, strides, [1] * step.spatial, pads, pads[step.spatial :])
    return (*x[:2], *least_sizes(list(axes)))


def _ask_for(draft: Draft, step: Step, shape: list[int]) -> None:
    draft.arrays["unpooled_shape"] = vector(shape)
    step.connect(2, "unpooled_shape")


def _stray_index(c: Choices, draft: Draft, step: Step) -> None:
    count = prod(_output(draft, step))
    stray = c.pick((count, count, -1, -1, count + 7, -count - 1, 2**31, 2**32, sizes.INT64_MAX, -(2**63)))
    draft.arrays["indices"] = sprinkle(c, draft.arrays["indices"], np.array([stray], np.int64))


def _shape_of_other_length(c: Choices, draft: Draft, step: Step) -> None:
    shape = list(_output(draft, step))
    _ask_for(draft, step, shape if c.chance(20) else c.pick((shape[2:], other_length(c, shape, 1))))
    if draft.shape("unpooled_shape") == (len(shape),):
        other_rank(c, draft, "unpooled_shape")


def _negative_size(c: Choices, draft: Draft, step: Step) -> None:
    shape = list(_output(draft, step))
    if c.chance(50):
        shape[c.between(2, len(shape) - 1)] = negative(c)
        _ask_for(draft, step, shape)
    else:
        del step.inputs[2:]
        window_faults.set_some(c, step, "pads", max(shape[2:]) + 9)


def _other_planes(c: Choices, draft: Draft, step: Step) -> None:
    shape = list(_output(draft, step))
    shape[c.below(2)] += c.pick((1, 2))
    _ask_for(draft, step, shape)


def _vast_output(c: Choices, draft: Draft, step: Step) -> None:
    del step.inputs[2:]
    vast_stride(c, draft, step)


_LISTS = ("kernel_shape", "strides", "pads")

FAULTS = (
    Fault(Rule.INPUT_RANK, window_faults.low_rank),
    Fault(Rule.ATTR_REQUIRED, omit("kernel_shape"), 1),
    Fault(Rule.ATTR_LENGTH, window_faults.wrong_length(*_LISTS), 3),
    Fault(Rule.KERNEL_POSITIVE, window_faults.entries_not_positive("kernel_shape")),
    Fault(Rule.STRIDE_POSITIVE, window_faults.entries_not_positive("strides")),
    Fault(Rule.PADS_NONNEGATIVE, window_faults.negative_pads),
    Fault(Rule.UNPOOL_INDEX_RANGE, _stray_index, 5),
    Fault(Rule.UNPOOL_INDICES_SHAPE, indices_of_other_shape, 3),
    Fault(Rule.TARGET_LENGTH, _shape_of_other_length, 3),
    Fault(Rule.OUTPUT_NEGATIVE, _negative_size),
    Fault(Rule.SIZE_OVERFLOW, _vast_output, 1),
    Fault(None, _other_planes),
)
