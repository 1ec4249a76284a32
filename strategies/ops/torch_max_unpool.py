"""torch's max_unpool."""

from math import prod

import numpy as np

from convfuzz.oracles.model import Array, Attribute, Rule, Shape
from convfuzz.oracles.node_view import LooseAxis
from convfuzz.strategies.edits.unpooling import indices_of, least_sizes
from convfuzz.strategies.engine import (
    Aspect,
    Choices,
    Data,
    Draft,
    Fault,
    Step,
    sizes,
    sprinkle,
    uniform,
    window_faults,
)
from convfuzz.strategies.engine.invalid_values import near, omit, other_rank
from convfuzz.strategies.families.columns import torch_dtype
from convfuzz.strategies.families.planes import OUTPUT_SIZE_FAULTS, PLANE_FAULTS, draw_dims, planes_step


def _window(c: Choices, overlaps: bool, pads: bool) -> tuple[int, int, int]:
    """One axis's kernel, stride and pad."""
    kernel = c.pick((2, 2, 2, 3, 3, 1, 4, 5))
    stride = c.between(1, kernel + 2) if overlaps else kernel
    stride = stride if c.allows("strides") else 1
    return kernel, stride, c.between(0, (kernel - 1) // 2 if c.chance(70) else kernel // 2) if pads else 0


def _values(c: Choices, data: Data, indices: Array, plane: int, dims: int) -> Array:
    """Mostly as a pool gives them: where two windows name one place, they hold the same value."""
    if c.chance(10):
        return data.input(c, indices.shape)
    lead: Shape = indices.shape[:-dims]
    rows = indices.reshape(prod(lead), prod(indices.shape[-dims:]))
    return np.take_along_axis(data.input(c, (prod(lead), plane)), rows, axis=1).reshape(indices.shape)


def valid(c: Choices) -> Draft:
    dims, traits = draw_dims(c), (c.uses(Aspect.STRIDE, 50), c.uses(Aspect.PADS, 40))
    windows = (
        [_window(c, *traits)] * dims
        if c.chance(40) or not c.allows("unequal_axes")
        else [_window(c, *traits) for _ in range(dims)]
    )
    kernel, strides, pads = zip(*windows, strict=True)
    floors = [1, 1, *(1 + (taps <= 2 * pad) for taps, _, pad in windows)]
    wishes = [sizes.batch(c), sizes.channels(c), *(max(sizes.length(c), floor) for floor in floors[2:])]
    x = tuple(sizes.fit(c, wishes, floors, lambda shape: prod(shape) * prod(map(max, kernel, strides))))
    axes = [
        LooseAxis(size, taps, stride, 1, pad, pad) for size, (taps, stride, pad) in zip(x[2:], windows, strict=True)
    ]
    attrs: dict[str, Attribute] = {"kernel_shape": kernel}
    if max(strides) > 1:
        attrs["strides"] = strides
    if any(pads):
        attrs["pads"] = pads * 2
    output = least_sizes(axes)
    if c.chance(40):
        # A pool drops what its last window does not reach, and under ceil_mode that window overhangs.
        output = tuple(max(size + c.between(1 - s, s - 1), 1) for size, s in zip(output, strides, strict=True))
        attrs["output_size"] = (*x[:2], *output) if c.chance(25) else output
    step, shape = planes_step(c, "TorchMaxUnpool", x, attrs, "indices")
    if c.chance(15):  # A dilated pool's indices lie outside these windows.
        indices = uniform(c, shape, 0, prod(output)).astype(np.int64) % prod(output)
    else:
        indices = indices_of(uniform(c, shape, 0, prod(kernel)).astype(np.int64), axes, output)
    values = _values(c, Data.draw(c, torch_dtype(c)), indices, prod(output), dims)
    return Draft(c.opset(), [step], {"x": values, "indices": indices})


def _axes(draft: Draft, step: Step) -> list[LooseAxis]:
    kernel, strides, pads = (window_faults.listed(step, name) for name in ("kernel_shape", "strides", "pads"))
    return list(map(LooseAxis, draft.shape("x")[-step.spatial :], kernel, strides, [1] * step.spatial, pads, pads))


def _stray_index(c: Choices, draft: Draft, step: Step) -> None:
    plane = prod(step.ints("output_size", least_sizes(_axes(draft, step)))[-step.spatial :])
    stray = c.pick((plane, plane, -1, -1, plane + 7, -plane - 1, 2**31, 2**32, sizes.INT64_MAX, -(2**63)))
    draft.arrays["indices"] = sprinkle(c, draft.arrays["indices"], np.array([stray], np.int64))


def indices_of_other_shape(c: Choices, draft: Draft, step: Step) -> None:
    draft.arrays["indices"] = np.zeros_like(draft.arrays["indices"])
    if c.chance(30):
        other_rank(c, draft, "indices")
    else:
        axis = c.below(len(draft.shape("x")))
        draft.resize_axis("indices", axis, near(c, draft.shape("x")[axis]))


def _distant_output_size(c: Choices, draft: Draft, step: Step) -> None:
    axes = _axes(draft, step)
    output, at = list(least_sizes(axes)), c.below(step.spatial)
    output[at] += c.pick((1, 1, -1, 2)) * axes[at].stride
    step.attrs["output_size"] = tuple(output)


def _padded_away(*, beyond: bool) -> Fault:
    """Pads that leave an axis no element, or fewer than none."""

    def change(c: Choices, draft: Draft, step: Step) -> None:
        axes, pads = _axes(draft, step), window_faults.listed(step, "pads")[: step.spatial]
        for at in c.some(step.spatial):
            pads[at] += least_sizes(axes)[at] // 2 + (c.between(1, 3) if beyond else 0)
        step.attrs.pop("output_size", None)
        step.attrs["pads"] = tuple(pads * 2)

    return Fault(Rule.OUTPUT_NEGATIVE if beyond else None, change)


def vast_stride(c: Choices, draft: Draft, step: Step) -> None:
    step.attrs.pop("output_size", None)
    step.attrs["strides"] = (c.pick((2**32, 2**62, sizes.INT64_MAX)),) * step.spatial


FAULTS = (
    *PLANE_FAULTS,
    *OUTPUT_SIZE_FAULTS[:1],
    Fault(Rule.ATTR_REQUIRED, omit("kernel_shape"), 1),
    Fault(Rule.ATTR_LENGTH, window_faults.wrong_length("kernel_shape", "strides", "pads"), 1),
    Fault(Rule.KERNEL_POSITIVE, window_faults.entries_not_positive("kernel_shape")),
    Fault(Rule.STRIDE_POSITIVE, window_faults.entries_not_positive("strides")),
    Fault(Rule.PADS_NONNEGATIVE, window_faults.negative_pads, 1),
    Fault(Rule.UNPOOL_INDEX_RANGE, _stray_index, 4),
    Fault(Rule.UNPOOL_INDICES_SHAPE, indices_of_other_shape),
    Fault(Rule.UNPOOL_OUTPUT_SIZE, _distant_output_size),
    Fault(Rule.SIZE_OVERFLOW, vast_stride, 1),
    _padded_away(beyond=True),
    _padded_away(beyond=False),
)
