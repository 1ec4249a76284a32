"""Ways to break the attributes that all windowed operators share."""

from convfuzz.oracles.model import Rule
from convfuzz.oracles.numerics import SAME

from .choices import Choices
from .draft import Change, Draft, Fault, Step
from .invalid_values import entry, negative, not_positive, other_length
from .sizes import EXTREMES, INT64_MAX


def _neutral(name: str) -> int:
    return 0 if name in ("pads", "output_padding") else 1


def listed(step: Step, name: str) -> list[int]:
    """An attribute list, or its default."""
    default = [_neutral(name)] * (2 * step.spatial if name == "pads" else step.spatial)
    return step.ints(name, default) or default


def set_some(c: Choices, step: Step, name: str, value: int) -> None:
    """Put `value` into some entries of an attribute. Pads often stay symmetric, as some runtimes need."""
    values = listed(step, name)
    symmetric = name == "pads" and len(values) == 2 * step.spatial and (c.chance(55) or c.support.symmetric_pads)
    for at in c.some(step.spatial if symmetric else len(values)):
        values[at] = value
    if symmetric:
        values[step.spatial :] = values[: step.spatial]
    if name == "pads":
        step.attrs.pop("auto_pad", None)
    step.attrs[name] = tuple(values)


def entries_not_positive(name: str) -> Change:
    return lambda c, draft, step: set_some(c, step, name, not_positive(c))


def wrong_length(*names: str) -> Change:
    def change(c: Choices, draft: Draft, step: Step) -> None:
        name = c.pick(names)
        values = kernel_of(draft, step) if name == "kernel_shape" else listed(step, name)
        if name == "pads":
            step.attrs.pop("auto_pad", None)
        step.attrs[name] = tuple(other_length(c, values, _neutral(name)))

    return change


def negative_pads(c: Choices, draft: Draft, step: Step) -> None:
    set_some(c, step, "pads", negative(c))


def _unknown_auto_pad(c: Choices, draft: Draft, step: Step) -> None:
    step.attrs.pop("pads", None)
    step.attrs["auto_pad"] = c.pick(("SAME", "same_upper", "valid", "FULL", "SAME_UPPER "))


def _auto_pad_with_pads(c: Choices, draft: Draft, step: Step) -> None:
    step.attrs["pads"] = tuple(listed(step, "pads"))
    if c.chance(60):
        set_some(c, step, "pads", 1)
    step.attrs["auto_pad"] = c.pick(("VALID", *SAME))


def overflowing_pads(c: Choices, draft: Draft, step: Step) -> None:
    set_some(c, step, "pads", c.pick((INT64_MAX, 2**62, INT64_MAX - 1, 2**62 + 1, 2**32, 2**61)))
    if c.chance(70):
        step.attrs.pop("strides", None)


def kernel_of(draft: Draft, step: Step) -> list[int]:
    if "w" in step.operator.inputs and "w" in draft.arrays:
        return list(draft.shape("w")[2:])
    return step.ints("kernel_shape")


def natural_sizes(draft: Draft, step: Step) -> list[int]:
    """A transposed output's sizes before any is cropped."""
    lists = (listed(step, name) for name in ("strides", "dilations", "output_padding"))
    return [
        (size - 1) * stride + (kernel - 1) * dilation + 1 + extra
        for size, kernel, stride, dilation, extra in zip(
            draft.shape("x")[2:], kernel_of(draft, step), *lists, strict=False
        )
    ]


def set_kernel(draft: Draft, step: Step, axis: int, size: int) -> None:
    """Change the kernel in the weight and in the attribute alike."""
    if "w" in step.operator.inputs and "w" in draft.arrays:
        draft.resize_axis("w", 2 + axis, max(size, 0))
    if axis < len(kernel := step.ints("kernel_shape")):
        kernel[axis] = size
        step.attrs["kernel_shape"] = tuple(kernel)


def oversized_kernel(*, negative_output: bool) -> Change:
    """Make the kernel exceed the padded input: by at most a stride, where the formula gives 0, or by more."""

    def change(c: Choices, draft: Draft, step: Step) -> None:
        if step.attrs.get("auto_pad") in SAME:
            del step.attrs["auto_pad"]
        pads, strides, dilations = (listed(step, name) for name in ("pads", "strides", "dilations"))
        image = draft.shape("x")[-step.spatial :]
        for axis in c.some(step.spatial):
            padded = entry(image, axis) + sum(pads[axis :: step.spatial])
            stride, dilation = entry(strides, axis), entry(dilations, axis)
            span = padded + (stride + c.between(1, 3) if negative_output else 1)
            if dilation > 0 and 0 < span < 40:
                set_kernel(draft, step, axis, -(-(span - 1) // dilation) + 1)

    return change


def overflowing_span(c: Choices, draft: Draft, step: Step) -> None:
    """An extreme dilation times a small kernel, which can wrap around to a span that fits."""
    dilations = listed(step, "dilations")
    for axis in c.some(len(dilations)):
        gaps = c.pick((2, 4, 1, 8) if len(dilations) < 3 else (2, 4))
        wraps = c.pick((2**64, 2**64, 2**32, 2**63)) // gaps + c.pick((0, 0, 1, -1))
        dilations[axis] = min(wraps, INT64_MAX) if c.chance(75) else c.pick(EXTREMES)
        set_kernel(draft, step, axis, gaps + 1)
    step.attrs["dilations"] = tuple(dilations)


def _negative_same_padding(c: Choices, draft: Draft, step: Step) -> None:
    step.attrs.pop("pads", None)
    step.attrs["auto_pad"] = c.pick(SAME)
    set_some(c, step, "strides", c.between(2, 7))
    if c.chance(70):
        step.attrs.pop("dilations", None)


def _empty_axis(c: Choices, draft: Draft, step: Step) -> None:
    draft.resize_axis("x", -1 - c.below(max(1, step.spatial)), 0)


def low_rank(c: Choices, draft: Draft, step: Step) -> None:
    rank = c.pick((2, 1, 0))
    names = ("x", "w") if c.chance(60) else ("x",)
    for name in names:
        if name in draft.arrays:
            draft.resize(name, draft.shape(name)[:rank])
    if "w" in step.operator.inputs and c.chance(70):
        for name in ("strides", "dilations", "pads", "kernel_shape", "output_padding", "output_shape"):
            step.attrs.pop(name, None)


STEP_FAULTS = (
    Fault(Rule.STRIDE_POSITIVE, entries_not_positive("strides"), 3),
    Fault(Rule.DILATION_POSITIVE, entries_not_positive("dilations")),
)

WINDOW_FAULTS = (
    *STEP_FAULTS,
    Fault(Rule.INPUT_RANK, low_rank),
    Fault(Rule.AUTO_PAD_VALUE, _unknown_auto_pad, 1),
    Fault(None, _negative_same_padding),
    Fault(None, _empty_axis),
)

PADS_FAULTS = (
    Fault(Rule.PADS_NONNEGATIVE, negative_pads, 3),
    Fault(Rule.ATTR_LENGTH, wrong_length("pads"), 3),
    Fault(Rule.AUTO_PAD_WITH_PADS, _auto_pad_with_pads, 1),
)

FORWARD_FAULTS = (
    *WINDOW_FAULTS,
    *PADS_FAULTS,
    Fault(Rule.ATTR_LENGTH, wrong_length("strides", "dilations", "kernel_shape"), 4),
    Fault(Rule.OUTPUT_NEGATIVE, oversized_kernel(negative_output=True)),
    Fault(Rule.OUTPUT_NEGATIVE, overflowing_span, 4),
    Fault(Rule.SIZE_OVERFLOW, overflowing_pads, 1),
    Fault(None, oversized_kernel(negative_output=False)),
)
