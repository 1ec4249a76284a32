"""ConvTranspose."""

from convfuzz.oracles.model import Rule
from convfuzz.oracles.numerics import SAME
from convfuzz.strategies.engine import MIXED_TYPES, Choices, Draft, Fault, Step, draw_dtype, sizes
from convfuzz.strategies.engine.invalid_values import entry, negative, other_length
from convfuzz.strategies.engine.window_faults import PADS_FAULTS, natural_sizes, set_some
from convfuzz.strategies.engine.windows import draw_window, spatial_rank
from convfuzz.strategies.families.transposed import TRANSPOSED_FAULTS, transposed_draft


def valid(c: Choices) -> Draft:
    opset = c.opset()
    window = draw_window(c, spatial_rank(c))
    draft = transposed_draft(c, "ConvTranspose", opset, draw_dtype(c, opset, "ConvTranspose"), window)
    step = draft.steps[0]
    if opset < 11 and window.auto_pad in SAME:
        # Before opset 11 the text disagrees with itself on which side loses the odd element.
        draft.opset = c.opset(11)
    natural = natural_sizes(draft, step)
    if c.may("output_shape", 20) and max(natural) < 2**20 and window.auto_pad != "VALID":
        unit = 1 if draft.opset >= 11 and not c.support.symmetric_pads else 2
        step.attrs["output_shape"] = tuple(size - unit * c.below(min(5, (size - 1) // unit + 1)) for size in natural)
        if c.chance(80):
            step.attrs.pop("pads", None)
    return draft


def _set_output_shape(step: Step, shape: list[int]) -> None:
    step.attrs["output_shape"] = tuple(map(sizes.clamp_to_int64, shape))


def _output_shape_length(c: Choices, draft: Draft, step: Step) -> None:
    natural = natural_sizes(draft, step)
    leading = [*draft.shape("x")[:1], entry(draft.shape("w"), 1) * step.integer("group", 1)]
    _set_output_shape(step, leading + natural if c.chance(40) else other_length(c, natural, 2))


def _output_shape_entry(c: Choices, draft: Draft, step: Step, size: int) -> None:
    _set_output_shape(step, natural_sizes(draft, step))
    set_some(c, step, "output_shape", size)


def _output_shape_too_large(c: Choices, draft: Draft, step: Step) -> None:
    _set_output_shape(step, [size + c.between(0, 4) for size in natural_sizes(draft, step)])


def _old_odd_crop(c: Choices, draft: Draft, step: Step) -> None:
    draft.opset = c.between(7, 10)
    _set_output_shape(step, [max(1, size - 1) for size in natural_sizes(draft, step)])


def _empty_input_with_output_shape(c: Choices, draft: Draft, step: Step) -> None:
    _set_output_shape(step, natural_sizes(draft, step))
    draft.resize_axis("x", -1 - c.below(step.spatial), 0)


def _old_full_output_shape(c: Choices, draft: Draft, step: Step) -> None:
    draft.opset = c.between(7, 10)
    _output_shape_length(c, draft, step)


FAULTS = (
    *TRANSPOSED_FAULTS,
    *PADS_FAULTS,
    Fault(Rule.OUTPUT_SHAPE_LENGTH, _output_shape_length, 3),
    Fault(Rule.OUTPUT_SHAPE_NONNEGATIVE, lambda c, draft, step: _output_shape_entry(c, draft, step, negative(c))),
    Fault(None, lambda c, draft, step: _output_shape_entry(c, draft, step, 0), 1),
    Fault(None, _output_shape_too_large, 3),
    Fault(None, _old_odd_crop, 1),
    Fault(None, _old_full_output_shape, 1),
    Fault(None, _empty_input_with_output_shape, 1),
    MIXED_TYPES,
)
