"""torch's fractional max pools, with their samples given."""

from math import prod

import numpy as np

from convfuzz.oracles.model import NAMES, Array, Attribute, Rule, Shape
from convfuzz.oracles.numerics import FORMATS
from convfuzz.strategies.engine import MIXED_TYPES, Choices, Data, Draft, Fault, Step, cast, sizes, sprinkle, uniform
from convfuzz.strategies.engine.invalid_values import near, omit, other_rank
from convfuzz.strategies.engine.window_faults import entries_not_positive, set_some, wrong_length
from convfuzz.strategies.families.columns import torch_dtype
from convfuzz.strategies.families.planes import OUTPUT_SIZE_FAULTS, PLANE_FAULTS, draw_dims, maxima_values, planes_step

_RATIOS = (0.5, 0.5, 0.7, 2**-0.5, 0.8, 0.3)


def _samples(c: Choices, shape: Shape, dtype: str) -> Array:
    """In [0, 1), and now and then at either end of it."""
    top = 1 - FORMATS[dtype].unit
    samples = cast(np.minimum(uniform(c, shape, 0, 1), top), dtype)
    return sprinkle(c, samples, cast(np.array([0, top, 0.5]), dtype)) if c.chance(30) else samples


def valid(c: Choices) -> Draft:
    dims = draw_dims(c, (2, 3))
    is_square = c.chance(40) or not c.allows("unequal_axes")
    kernel = (c.pick((2, 2, 3)),) * dims if is_square else tuple(c.pick((1, 2, 2, 3, 3, 4, 6)) for _ in range(dims))
    wishes = [sizes.batch(c), sizes.channels(c), *(taps + sizes.length(c) - c.chance(15) for taps in kernel)]
    x = tuple(sizes.fit(c, wishes, [1, 1, *kernel], lambda shape: prod(shape) * max(prod(kernel) // 8, 1)))
    most = [size - taps + 1 for size, taps in zip(x[2:], kernel, strict=True)]
    attrs: dict[str, Attribute] = {"kernel_shape": kernel}
    ratio = c.pick(_RATIOS)
    if c.chance(20) and all(1 <= int(size * ratio) <= count for size, count in zip(x[2:], most, strict=True)):
        attrs["output_ratio"] = ratio
    else:
        attrs["output_size"] = tuple(count if c.chance(4) else c.between(1, max(count - 1, 1)) for count in most)
    step, shape = planes_step(c, "FractionalMaxPool", x, attrs, "samples")
    if c.may("indices", 50):
        step.outputs = ("y", "indices")
    data = Data.draw(c, torch_dtype(c))
    rows = (x[0] if shape == x else 1) + c.chance(5)
    arrays = {"x": maxima_values(c, data, shape), "samples": _samples(c, (rows, x[1], dims), data.dtype)}
    return Draft(c.opset(), [step], arrays)


def _too_many_windows(c: Choices, draft: Draft, step: Step) -> None:
    step.attrs.pop("output_ratio", None)
    axis = c.below(step.spatial)
    size, output, kernel = draft.shape("x")[axis - step.spatial], step.ints("output_size"), step.ints("kernel_shape")
    output = output or [1] * step.spatial
    if c.chance(30):
        kernel[axis] = c.pick((size + 1, size + 4, *sizes.EXTREMES[-6:], sizes.INT64_MAX, sizes.INT64_MAX))
    else:
        output[axis] = size - kernel[axis] + c.pick((2, 2, 3, 9))
    step.attrs |= {"output_size": tuple(output), "kernel_shape": tuple(kernel)}


def _samples_of_other_shape(c: Choices, draft: Draft, step: Step) -> None:
    if c.chance(35):
        other_rank(c, draft, "samples")
    else:
        axis = c.below(3)
        draft.resize_axis("samples", axis, near(c, draft.shape("samples")[axis]))


def _samples_out_of_range(c: Choices, draft: Draft, step: Step) -> None:
    samples = draft.arrays["samples"]
    strays = np.array(c.pick(([1.0], [-0.4, -1.7, 2.3], [1e4, -1e4], [np.nan, np.inf])))
    draft.arrays["samples"] = sprinkle(c, samples, cast(strays, NAMES[samples.dtype]))


def _odd_ratio(c: Choices, draft: Draft, step: Step) -> None:
    step.attrs["output_ratio"] = c.pick((1.0, 0.0, -0.5, 1.5, 0.01))
    if c.chance(80):
        step.attrs.pop("output_size", None)


def _wrapping_sum(c: Choices, draft: Draft, step: Step) -> None:
    """The sum of a kernel and an output size can wrap around to one that fits."""
    step.attrs.pop("output_ratio", None)
    for name in "kernel_shape", "output_size":
        set_some(c, step, name, c.pick((sizes.INT64_MAX, 2**62 + 1, 2)))


FAULTS = (
    *PLANE_FAULTS,
    *OUTPUT_SIZE_FAULTS,
    MIXED_TYPES,
    Fault(Rule.ATTR_REQUIRED, omit("kernel_shape"), 1),
    Fault(Rule.ATTR_LENGTH, wrong_length("kernel_shape"), 1),
    Fault(Rule.KERNEL_POSITIVE, entries_not_positive("kernel_shape")),
    Fault(Rule.FRACTIONAL_FIT, _too_many_windows, 3),
    Fault(Rule.FRACTIONAL_FIT, _wrapping_sum, 1),
    Fault(Rule.SAMPLES_SHAPE, _samples_of_other_shape, 3),
    Fault(None, _samples_out_of_range, 3),
    Fault(None, _odd_ratio, 1),
)
