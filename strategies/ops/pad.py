"""Pad, in its attribute form and its input form."""

from collections.abc import Sequence
from math import prod

import numpy as np

from convfuzz.oracles.model import INTEGERS, NAMES, Array, Rule, Shape
from convfuzz.strategies.engine import MIXED_TYPES, Aspect, Change, Choices, Data, Draft, Fault, Step, draw_dtype, sizes
from convfuzz.strategies.engine.invalid_values import omit, other_length
from convfuzz.strategies.engine.values import cast, integers, special_value, vector

Margins = list[tuple[int, int]]
"""The begin and end pad of every axis."""


def draw_mode(c: Choices, opset: int) -> str:
    return c.among({"constant": 34, "reflect": 22, "edge": 20, "wrap": 32 if opset >= 19 else 0}, c.allows_mode)


def _margin(c: Choices, size: int, mode: str, crops: bool, wide: bool) -> tuple[int, int]:
    """Pads of one axis. Negative ones crop first, and only a constant can refill an emptied axis."""
    spare = size if mode == "constant" else size - 1
    begin = end = 0
    if crops and spare > 0:
        begin = -c.between(0, min(spare, 5)) if c.chance(55) else 0
        end = -c.between(0, min(spare + begin, 5)) if not begin or c.chance(35) else 0
    left = size + begin + end
    most = 20 if wide else 4
    if mode == "reflect":
        most = left - 1
    elif mode == "wrap":
        most = 3 * left + 1 if wide and c.allows("wide_pads") else left
    elif mode == "edge" and not c.allows("wide_edges"):
        most = 1
    if mode != "constant" and left == 0:
        most = 0
    most = min(most, 40 if wide else 5)
    return begin or c.pick((c.between(0, most), most)), end or c.between(0, most)


def draw_margins(c: Choices, shape: Shape, mode: str) -> Margins:
    rank = len(shape)
    # Trailing axes alone are what models pad, and what most kernels have fast paths for.
    padded = range(rank - c.between(1, max(1, min(3, rank - 1))), rank) if c.chance(55) else c.some(rank)
    crops, wide, symmetric = c.uses(Aspect.CROP, 32), c.chance(28), not c.uses(Aspect.ASYMMETRY, 78)
    margins = [(0, 0)] * rank
    room = max(4 * prod(shape), 20_000)
    for axis in padded:
        if (axis < 2 and not c.allows("leading_pads")) or (axis < max(1, rank - 3) and not c.allows("outer_pads")):
            continue
        begin, end = _margin(c, shape[axis], mode, crops, wide)
        margins[axis] = (begin, begin if symmetric and min(begin, end) >= 0 else end)
        if c.support.symmetric_pads and min(begin, end) < 0:
            margins[axis] = (-min(-min(begin, end), (shape[axis] - 1) // 2),) * 2
        if prod(size or 1 for size in padded_shape(shape, margins)) > min(room, sizes.MOST_ELEMENTS):
            margins[axis] = (0, 0)
    return margins


def padded_shape(shape: Shape, margins: Margins) -> Shape:
    return tuple(size + begin + end for size, (begin, end) in zip(shape, margins, strict=True))


def draw_fill(c: Choices, data: Data) -> Array:
    """Integers are often padded with an end of their range: the lowest before a maximum, the largest for white."""
    if (data.style == "special" or data.dtype in INTEGERS) and c.chance(60):
        return special_value(c, data.dtype)
    return data.plain(c, ()) if c.chance(85) else integers(c, (), data.dtype, 0, 0)


def add_pad(
    c: Choices, draft: Draft, margins: Margins, mode: str, fill: Array | None, *, axes_rate: int = 35, suffix: str = ""
) -> Step:
    """A Pad step whose operands are put into the draft, in one of the forms that its opset has."""
    step = Step("Pad", ["x"])
    if fill is not None and not c.allows("pad_value"):
        fill = np.zeros_like(fill)
    if mode != "constant" or c.chance(40):
        step.attrs["mode"] = mode
    axes: Sequence[int] = range(len(margins))
    if draft.opset >= 18 and c.may("pad_axes", axes_rate):
        axes = [axis for axis in axes if margins[axis] != (0, 0) or c.chance(25)] or [0]
        axes = c.shuffled(axes) if c.chance(50) else axes
        negative = c.pick((0, 50, 100))
        spelled = [axis - len(margins) if c.chance(negative) else axis for axis in axes]
        draft.arrays["axes" + suffix] = vector(spelled, "int32" if c.chance(25) else "int64")
        step.connect(3, "axes" + suffix)
    pads = [margins[axis][side] for side in (0, 1) for axis in axes]
    if draft.opset < 11:
        step.attrs["pads"] = tuple(pads)
        if fill is not None:
            step.attrs["value"] = float(cast(fill, "float32"))
        return step
    draft.arrays["pads" + suffix] = vector(pads)
    step.connect(1, "pads" + suffix)
    if fill is not None:
        draft.arrays["value" + suffix] = fill
        step.connect(2, "value" + suffix)
    return step


def _may_shift(c: Choices) -> bool:
    """Whether any axis may lose at one end what it gains at the other, be that more than it holds."""
    needs = "negative_pads", "wide_pads", "leading_pads", "outer_pads"
    return all(map(c.allows, needs)) and not c.support.symmetric_pads


def valid(c: Choices) -> Draft:
    opset = c.opset()
    data = Data.draw(c, draw_dtype(c, opset, "Pad"))
    shape = sizes.any_shape(c, c.tensor_rank({1: 10, 2: 16, 3: 24, 4: 32, 5: 14, 6: 4}))
    mode = draw_mode(c, opset)
    if c.may("empty", 3):
        empty = c.below(len(shape))
        shape = (*shape[:empty], 0, *shape[empty + 1 :])
    margins = draw_margins(c, shape, mode)
    if mode == "constant" and c.chance(4) and _may_shift(c):
        shifts = c.between(1, 12), sizes.extreme(c)
        shift = shifts[0] if c.support.ordinary_sizes else c.pick(shifts)
        margins[c.below(len(shape))] = c.pick(((shift, -shift), (-shift, shift)))
    fill = draw_fill(c, data) if c.chance(65 if mode == "constant" else 12) else None
    draft = Draft(opset, [], {"x": data.input(c, shape)})
    draft.steps.append(add_pad(c, draft, margins, mode, fill))
    return draft


def _pads(draft: Draft, step: Step) -> list[int]:
    name = step.input(1)
    return [int(pad) for pad in draft.arrays[name].ravel()] if name in draft.arrays else step.ints("pads")


def _set_pads(draft: Draft, step: Step, pads: list[int]) -> None:
    if step.input(1) in draft.arrays:
        draft.arrays[step.inputs[1]] = vector(pads)
    else:
        step.attrs["pads"] = tuple(pads)


def _on_one_axis(c: Choices, draft: Draft, step: Step) -> tuple[int, int]:
    """Drop `axes` and clear the pads if that needs it; return an axis, mostly a trailing one, and its size."""
    shape = draft.shape("x") or (1,)
    if step.input(3) or len(_pads(draft, step)) != 2 * len(shape) or c.chance(50):
        del step.inputs[3:]
        _set_pads(draft, step, [0] * 2 * len(shape))
    axis = len(shape) - 1 - c.pick((0, c.below(len(shape))))
    return axis, shape[axis]


def _set_margin(c: Choices, draft: Draft, step: Step, axis: int, one: int, other: int) -> None:
    pads = _pads(draft, step)
    pads[axis], pads[axis + len(pads) // 2] = c.pick(((one, other), (other, one)))
    _set_pads(draft, step, pads)


def _set_mode(c: Choices, draft: Draft, step: Step, *modes: str) -> None:
    step.attrs["mode"] = c.pick(modes)
    if step.attrs["mode"] == "wrap":
        draft.opset = max(draft.opset, 19)
        if "pads" in step.attrs:
            draft.arrays["pads"] = vector(step.ints("pads"))
            step.connect(1, "pads")
            step.attrs = {"mode": "wrap"}


def _wrong_length(c: Choices, draft: Draft, step: Step) -> None:
    pads = _pads(draft, step)
    half = len(pads) // 2
    match c.weighted({"any": 4, "other rank": 4, "stub": 3, "matrix": 2 if step.input(1) in draft.arrays else 0}):
        case "any":
            _set_pads(draft, step, other_length(c, pads, c.below(2)))
        case "stub":
            _set_pads(draft, step, [0] * c.below(4))
        case "other rank":
            # Still zero on batch and channels, so that a fusion takes them for a spatial padding.
            rank = c.pick([rank for rank in (half - 1, half + 1, 1, 2, half + 2) if 0 < rank != half])
            _set_pads(draft, step, [c.below(3) if axis > 1 else 0 for _ in range(2) for axis in range(rank)])
        case _:
            draft.resize(step.inputs[1], c.pick(((1, len(pads)), (2, half), (half, 2), (len(pads), 1), ())))


def _unknown_mode(c: Choices, draft: Draft, step: Step) -> None:
    too_early = ("wrap",) * 3 if draft.opset < 19 else ()
    step.attrs["mode"] = c.pick(("circular", "replicate", "symmetric", "CONSTANT", "", *too_early))


def _fill_of_shape(*shapes: Shape) -> Change:
    def change(c: Choices, draft: Draft, step: Step) -> None:
        if draft.opset >= 11:
            name = step.input(2) or "fill"
            data = draft.arrays.get("x_scale", draft.arrays["x"])  # Dequantised data has its scale's type.
            draft.arrays[name] = integers(c, c.pick(shapes), NAMES[data.dtype], 1, 9)
            step.connect(2, name)

    return change


def _bad_axes(*, repeated: bool) -> Change:
    def change(c: Choices, draft: Draft, step: Step) -> None:
        if draft.opset < 18:
            return
        rank, name = len(draft.shape("x")), step.input(3) or "listed_axes"
        axis = c.below(max(rank, 1))
        outside = c.pick((rank, -rank - 1, rank + 3, -rank - 4, 2**31, 2**32 + axis, -(2**63), sizes.INT64_MAX))
        axes = [axis, c.pick((axis, axis - rank))] if repeated else c.pick(([outside], [axis, outside]))
        draft.arrays[name] = vector(axes)
        step.connect(3, name)
        _set_pads(draft, step, [c.below(3) for _ in range(2 * len(axes))])

    return change


def _crop_too_much(c: Choices, draft: Draft, step: Step) -> None:
    axis, size = _on_one_axis(c, draft, step)
    kept = c.between(-size, 2)
    _set_margin(c, draft, step, axis, kept, c.pick((-size - kept - 1, -size - kept - c.between(1, 4), -(2**63))))


def _overflow(c: Choices, draft: Draft, step: Step) -> None:
    axis, _ = _on_one_axis(c, draft, step)
    huge = c.pick((sizes.INT64_MAX, 2**62, sizes.INT64_MAX - 1, 2**32))
    _set_margin(c, draft, step, axis, huge, c.pick((huge, 0, 2)))
    if c.chance(40):
        _set_margin(c, draft, step, max(axis - 1, 0), huge, c.pick((huge, 0)))


def _nothing_to_copy(c: Choices, draft: Draft, step: Step) -> None:
    _set_mode(c, draft, step, "edge", "reflect", "wrap", "wrap")
    axis, size = _on_one_axis(c, draft, step)
    if c.chance(30):
        draft.resize_axis("x", axis, 0)
        _set_margin(c, draft, step, axis, c.between(1, 3), c.below(3))
    else:
        beyond = c.pick((0, 0, 0, 1))
        _set_margin(c, draft, step, axis, -size - beyond, beyond + c.between(1, max(1, min(size, 4))))


def _wide_reflection(c: Choices, draft: Draft, step: Step) -> None:
    _set_mode(c, draft, step, "reflect")
    axis, size = _on_one_axis(c, draft, step)
    crop = c.below(size or 1) if c.chance(40) else 0
    _set_margin(c, draft, step, axis, size - crop + c.pick((0, 0, 1, size + 1)), -crop or c.below(2))


def _scalar(c: Choices, draft: Draft, step: Step) -> None:
    draft.arrays["x"] = np.ones((), draft.arrays["x"].dtype)
    del step.inputs[3:]
    _set_pads(draft, step, [])


FAULTS = (
    Fault(Rule.PAD_LENGTH, _wrong_length, 10),
    Fault(Rule.ATTR_REQUIRED, omit("pads"), 1),
    Fault(Rule.MODE_VALUE, _unknown_mode),
    Fault(Rule.PAD_VALUE_SCALAR, _fill_of_shape((2,), (0,), (2, 2), (1, 3))),
    Fault(Rule.AXIS_RANGE, _bad_axes(repeated=False), 3),
    Fault(Rule.OUTPUT_NEGATIVE, _crop_too_much, 3),
    Fault(Rule.SIZE_OVERFLOW, _overflow),
    Fault(None, _nothing_to_copy, 5),
    Fault(None, _wide_reflection, 3),
    Fault(None, _bad_axes(repeated=True), 1),
    Fault(None, _fill_of_shape((1,), (1, 1)), 1),
    Fault(None, _scalar, 1),
    MIXED_TYPES,
)
