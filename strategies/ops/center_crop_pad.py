"""CenterCropPad."""

from math import prod

from convfuzz.oracles.model import Rule
from convfuzz.strategies.engine import Choices, Draft, Fault, Step, sizes, vector
from convfuzz.strategies.engine.invalid_values import negative, other_length, other_rank
from convfuzz.strategies.families.rearrange import draw_shape, moving_draft


def valid(c: Choices) -> Draft:
    shape = draw_shape(c) or (sizes.length(c),)
    rank, step = len(shape), Step("CenterCropPad", ["x", "crop_shape"])
    axes, output = list(range(rank)), list(shape)
    if c.chance(60):
        axes = c.shuffled(c.some(rank))
        step.attrs["axes"] = tuple(axis - rank * c.chance(35) for axis in axes)
    for axis in axes:
        size = shape[axis]
        output[axis] = max(c.pick((size + c.between(-3, 3), size + c.between(-3, 3), size // 2, 2 * size + 1, 1)), 0)
        output[axis] = output[axis] or int(not c.allows("empty"))
        if prod(filter(None, output)) > sizes.MOST_ELEMENTS:
            output[axis] = size
    draft = moving_draft(c, c.opset(18), step, shape)
    draft.arrays["crop_shape"] = vector([output[axis] for axis in axes], "int32" if c.chance(20) else "int64")
    return draft


def _axes(draft: Draft, step: Step) -> list[int]:
    return step.ints("axes", range(len(draft.shape("x"))))


def _axis_out_of_range(c: Choices, draft: Draft, step: Step) -> None:
    axes, rank = _axes(draft, step), len(draft.shape("x"))
    axes[c.below(len(axes))] = c.pick((rank, -rank - 1, rank + 2, 2**32, -(2**63)))
    step.attrs["axes"] = tuple(axes)


def _repeated_axis(c: Choices, draft: Draft, step: Step) -> None:
    axes = _axes(draft, step)
    step.attrs["axes"] = (*axes, axes[0])
    draft.arrays["crop_shape"] = vector([*draft.arrays["crop_shape"].tolist(), c.between(1, 5)])


def _wrong_length(c: Choices, draft: Draft, step: Step) -> None:
    if c.chance(25):
        other_rank(c, draft, "crop_shape")
    else:
        draft.arrays["crop_shape"] = vector(other_length(c, draft.arrays["crop_shape"].tolist(), 1))


def _negative_size(c: Choices, draft: Draft, step: Step) -> None:
    entries = draft.arrays["crop_shape"].tolist()
    entries[c.below(len(entries))] = negative(c)
    draft.arrays["crop_shape"] = vector(entries)


def _vast_sizes(c: Choices, draft: Draft, step: Step) -> None:
    draft.arrays["crop_shape"] = vector([c.pick((2**62, 2**32, sizes.INT64_MAX))] * draft.arrays["crop_shape"].size)


FAULTS = (
    Fault(Rule.AXIS_RANGE, _axis_out_of_range, 3),
    Fault(Rule.TARGET_LENGTH, _wrong_length, 4),
    Fault(Rule.OUTPUT_NEGATIVE, _negative_size, 3),
    Fault(Rule.SIZE_OVERFLOW, _vast_sizes, 1),
    Fault(None, _repeated_axis),
)
