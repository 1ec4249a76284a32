"""QuantizeLinear."""

import numpy as np

from convfuzz.oracles.model import FLOATS, NAMES, Array, Shape, is_float, limits
from convfuzz.strategies.engine import MIXED_TYPES, Choices, Draft, Fault, Step
from convfuzz.strategies.engine.values import cast, integers, special_values, sprinkle, uniform
from convfuzz.strategies.families.quantisation import (
    PARAMETER_FAULTS,
    REALS,
    TYPE_NUMBERS,
    granularity,
    parameter_names,
    quantised_dtypes,
    real_dtype,
    scales,
    zero_points,
)

_HUGE = np.array([3e9, -3e9, 1e10, -1e10, 2.0**31, -(2.0**31), 2.0**32, 7e4, -7e4, 1e30, -1e30, np.inf, -np.inf, -0.0])


def _spread(scale: Array, shape: Shape, step: Step) -> Array:
    """The scale of each element, in a shape that broadcasts."""
    if not scale.ndim:
        return scale
    axis = step.integer("axis", 1) % len(shape)
    if block := step.integer("block_size", 0):
        return scale.take(np.arange(shape[axis]) // block, axis)
    return scale.reshape(-1, *[1] * (len(shape) - 1 - axis))


def _reals(c: Choices, shape: Shape, scale: Array, dtype: str, quantised: str) -> Array:
    """Values whose quotients by `scale` are whole, ties, near ties or anything, partly beyond the type's range."""
    least, most = limits(quantised)
    reach = c.pick((8, (most - least) * 0.6, (most - least) * 1.2))
    steps = uniform(c, shape, -reach, reach)
    style = c.pick(("whole", "ties", "ties", "near ties", "any"))
    if style != "any":
        steps = np.floor(steps) + {"whole": 0, "ties": 0.5 * (uniform(c, shape, 0, 1) < 0.6)}.get(style, 0.5)
    if style == "near ties":
        steps = steps * (1 + uniform(c, shape, -2e-7, 2e-7))
    x = cast(np.asarray(steps * scale.astype(np.float64)), dtype)
    if c.chance(25):
        x = sprinkle(c, x, cast(_HUGE, dtype) if dtype in FLOATS else special_values(dtype))
    return x


def valid(c: Choices) -> Draft:
    opset = c.opset(10)
    quantised = c.among(quantised_dtypes(opset), c.allows_dtype)
    real = real_dtype(c, opset)
    if not c.allows_dtype(real):
        real = c.dtype(REALS if opset >= 19 else REALS[:1])
    step = Step("QuantizeLinear", ["x", "scale"])
    shape, parameters = granularity(c, opset, step)
    scale = scales(c, parameters, real)
    if c.chance(3):
        scale = np.asarray(-scale)
    source = "int32" if c.chance(6) and real == "float32" and not 19 <= opset < 23 else real
    if c.chance(15) and opset >= 23:
        source = c.dtype(REALS)
    source = source if c.allows_dtype(source) else real
    if c.chance(12) and opset >= 23:
        step.attrs["precision"] = TYPE_NUMBERS[c.pick(REALS)]
    arrays = {"x": _reals(c, shape, _spread(scale, shape, step), source, quantised), "scale": scale}
    if c.chance(80) or (quantised != "uint8" and opset < 21):
        arrays["zero_point"] = zero_points(c, parameters, quantised)
    if opset >= 21 and (c.chance(15) or (len(arrays) == 2 and quantised != "uint8")):
        step.attrs["output_dtype"] = TYPE_NUMBERS[quantised]
    if opset >= 19 and c.chance(50 if is_float(quantised) else 10):
        step.attrs["saturate"] = c.pick((1, 0))
    step.inputs = list(arrays)
    return Draft(opset, [step], arrays)


def _undefined_quotient(c: Choices, draft: Draft, step: Step) -> None:
    name, value = c.pick((("x", np.nan), (step.input(1), 0.0), (step.input(1), np.nan), (step.input(1), np.inf)))
    if name in draft.arrays and is_float(dtype := NAMES[draft.arrays[name].dtype]):
        draft.arrays[name] = sprinkle(c, draft.arrays[name], cast(np.array([value]), dtype))


def _vector_per_axis(c: Choices, draft: Draft, step: Step) -> None:
    draft.opset, length = max(draft.opset, 21), c.between(2, 9)
    step.attrs.pop("block_size", None)
    step.attrs["axis"] = 0
    for name in "x", *parameter_names(step):
        draft.resize(name, (length,))


def _integer_division(c: Choices, draft: Draft, step: Step) -> None:
    draft.opset = max(draft.opset, 19)
    for name in "x", step.inputs[1]:
        draft.arrays[name] = integers(c, draft.shape(name), "int32", -9, 9)


FAULTS = (
    *PARAMETER_FAULTS,
    Fault(None, _undefined_quotient),
    Fault(None, _vector_per_axis, 1),
    Fault(None, _integer_division, 1),
    MIXED_TYPES,
)
