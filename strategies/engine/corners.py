"""Redraws one axis of a draft from small numbers that owe each other nothing.

A recipe fits its sizes to one another, and so keeps out of corners that it does not know of, such as a ceil_mode window
larger than its input. This leaves it to the oracle to say which combinations are valid.
"""

from convfuzz.oracles.numerics import SAME
from convfuzz.oracles.operators import Family

from .choices import Choices
from .draft import Draft, Step
from .sizes import INT64_MAX
from .values import vector
from .window_faults import kernel_of, listed, natural_sizes, set_kernel


def has_corners(draft: Draft) -> bool:
    return any(step.operator.family is Family.PAD or (step.spatial and kernel_of(draft, step)) for step in draft.steps)


def redraw_an_axis(c: Choices, draft: Draft) -> None:
    """The input's size, and each step's window or margins, along one of the last axes."""
    spatial = min((step.spatial for step in draft.steps if step.spatial), default=0)
    from_end = 1 + c.below(spatial or len(draft.shape("x")) or 1)
    pads_first = draft.steps[0].operator.family is Family.PAD
    draft.resize_axis("x", -from_end, c.between(0 if pads_first else 1, 4))
    for step in draft.steps:
        if step.operator.family is Family.PAD:
            _redraw_margins(c, draft, step, from_end)
        elif step.spatial and len(kernel_of(draft, step)) == step.spatial:
            _redraw_window(c, draft, step, step.spatial - from_end)


def _set_pair(draft: Draft, step: Step, name: str, from_end: int, begin: int, end: int) -> None:
    """In a list of beginnings and then ends, which is the attribute `pads` or else the array `name`."""
    pads = draft.arrays[name].ravel().tolist() if name in draft.arrays else listed(step, "pads")
    if from_end <= len(pads) // 2:
        pads[len(pads) // 2 - from_end], pads[-from_end] = begin, end
    if name in draft.arrays:
        draft.arrays[name] = vector(pads)
    else:
        step.attrs["pads"] = tuple(pads)


def _redraw_margins(c: Choices, draft: Draft, step: Step, from_end: int) -> None:
    widths = (0, 1, -1, 2, -2, 1, -1, 3, -3, 4, -4)
    begin, end = (c.among(widths, lambda width: width >= 0 or c.allows("negative_pads")) for _ in range(2))
    _set_pair(draft, step, step.input(1), from_end, begin, begin if c.support.symmetric_pads else end)


def _redraw_window(c: Choices, draft: Draft, step: Step, axis: int) -> None:
    operator = step.operator
    known = operator.attributes(draft.opset)
    set_kernel(draft, step, axis, c.between(1, 3))
    for name, values in ("strides", (1, 2, 2, 3)), ("dilations", (1, 1, 2, 2, 3)), ("output_padding", (0, 0, 1, 1, 2)):
        if name in known and c.allows("dilation" if name == "dilations" else name):
            entries = listed(step, name)
            entries[axis] = c.pick(values)
            step.attrs[name] = tuple(entries)
    for name in "ceil_mode", "count_include_pad":
        if name in known and c.allows(name):
            step.attrs[name] = c.below(2)

    is_dynamic = "pads" in operator.controls
    if "auto_pad" in known and not is_dynamic and c.may("auto_pad", 35):
        step.attrs.pop("pads", None)
        step.attrs["auto_pad"] = c.pick(("VALID", *SAME))
    elif (is_dynamic or "pads" in known) and c.allows("pads"):
        step.attrs.pop("auto_pad", None)
        begin = c.pick((0, 0, 1, 1, 2, 3))
        end = begin if c.chance(25) or c.support.symmetric_pads else c.pick((0, 0, 1, 1, 2, 3))
        _set_pair(draft, step, "pads" if is_dynamic else "", step.spatial - axis, begin, end)

    step.attrs.pop("output_shape", None)
    if "output_shape" in known and step.input(0) in draft.arrays and c.may("output_shape", 30):
        shape = natural_sizes(draft, step)
        shape[axis] += c.between(-3, 1)
        step.attrs["output_shape"] = tuple(min(size, INT64_MAX) for size in shape)
