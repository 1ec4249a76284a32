"""QuantizeLinear and DequantizeLinear: per tensor, per axis and blocked."""

import numpy as np

from convfuzz.oracles import Rule
from convfuzz.oracles.families.quantisation import ONNX_TYPES
from convfuzz.oracles.model.case import Shape
from convfuzz.oracles.model.dtypes import DTYPES, FLOATS, NAMES, Array, is_float
from convfuzz.strategies.engine import sizes
from convfuzz.strategies.engine.choices import Aspect, Choices
from convfuzz.strategies.engine.draft import Draft, Fault, Step
from convfuzz.strategies.engine.invalid_values import near
from convfuzz.strategies.engine.values import cast, integers, limits, sample, special_values, sprinkle, uniform

# The first opset and the share of cases of each quantised type.
_QUANTISED = {
    "uint8": (10, 30),
    "int8": (10, 30),
    "uint16": (21, 9),
    "int16": (21, 9),
    "uint4": (21, 6),
    "int4": (21, 6),
    "uint2": (25, 3),
    "int2": (25, 3),
    "float8_e4m3fn": (19, 5),
    "float8_e4m3fnuz": (19, 2),
    "float8_e5m2": (19, 4),
    "float8_e5m2fnuz": (19, 2),
    "float4_e2m1fn": (23, 2),
}
_REALS = ("float32", "float16", "bfloat16")
_TYPE_NUMBERS = {dtype: number for number, dtype in ONNX_TYPES.items()}
_POWERS_OF_TWO = np.array([1, 0.5, 2, 0.25, 4, 0.125, 1 / 64, 1 / 16])
_HUGE = np.array([3e9, -3e9, 1e10, -1e10, 2.0**31, -(2.0**31), 2.0**32, 7e4, -7e4, 1e30, -1e30, np.inf, -np.inf, -0.0])


def scales(c: Choices, shape: Shape, dtype: str = "float32") -> Array:
    """Powers of two, which keep the arithmetic exact and make true ties, or any positive numbers."""
    return cast(uniform(c, shape, 0.004, 1.5) if c.chance(45) else sample(c, _POWERS_OF_TWO, shape), dtype)


def full_range(c: Choices, shape: Shape, dtype: str) -> Array:
    if is_float(dtype):
        return sample(c, np.arange(16 if "float4" in dtype else 256, dtype=np.uint8).view(DTYPES[dtype]), shape)
    return integers(c, shape, dtype, *limits(dtype), zeros=0)


def zero_points(c: Choices, shape: Shape, dtype: str) -> Array:
    if is_float(dtype):
        return cast(np.zeros(shape), dtype)
    least, most = limits(dtype)
    middle = (least + most + 1) // 2
    match c.weighted({"zero": 18, "central": 42, "middle": 12, "any": 20, "end": 8}):
        case "zero":
            return integers(c, shape, dtype, 0, 0)
        case "central":
            return integers(c, shape, dtype, middle - 9, middle + 9)
        case "middle":
            return integers(c, shape, dtype, middle, middle, zeros=0)
        case "any":
            return full_range(c, shape, dtype)
    end = c.pick((least, most))
    return integers(c, shape, dtype, end, end, zeros=0)


def _quantised_dtype(c: Choices, opset: int) -> str:
    return c.weighted({name: share for name, (since, share) in _QUANTISED.items() if since <= opset})


def _real_dtype(c: Choices, opset: int) -> str:
    return c.pick(("float16", "float16", "bfloat16")) if c.uses(Aspect.OTHER_TYPES, 45) and opset >= 19 else "float32"


def _granularity(c: Choices, opset: int, step: Step) -> tuple[Shape, Shape]:
    """Choose the shapes of the input and of the parameters, and set the attributes that relate them."""
    shape = sizes.any_shape(c, c.weighted({1: 20, 2: 22, 3: 18, 4: 30, 5: 7, 0: 3}))
    kind = c.weighted({"tensor": 40, "axis": 40 if opset >= 13 else 0, "blocked": 30 if opset >= 21 else 0})
    # From opset 21 the text has a vector quantised per tensor only.
    if kind == "tensor" or not shape or (kind == "axis" and len(shape) == 1 and opset >= 21):
        if c.chance(15) and opset >= 13 and shape:
            step.attrs["axis"] = c.below(len(shape))
        return shape, ()
    axis = c.below(len(shape))
    if axis != 1 or c.chance(50):
        step.attrs["axis"] = axis - len(shape) if c.chance(35) else axis
    if kind == "axis":
        return shape, (shape[axis],)
    block = step.attrs["block_size"] = c.pick((2, 3, 4, 1, 5, 8, 16, 32, max(1, shape[axis]), shape[axis] + 1))
    return shape, (*shape[:axis], -(-shape[axis] // block), *shape[axis + 1 :])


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


def quantize_linear(c: Choices) -> Draft:
    opset = c.opset(10)
    quantised, real = _quantised_dtype(c, opset), _real_dtype(c, opset)
    step = Step("QuantizeLinear", ["x", "scale"])
    shape, parameters = _granularity(c, opset, step)
    scale = scales(c, parameters, real)
    if c.chance(3):
        scale = np.asarray(-scale)
    source = "int32" if c.chance(6) and real == "float32" and not 19 <= opset < 23 else real
    if c.chance(15) and opset >= 23:
        source = c.pick(_REALS)
    if c.chance(12) and opset >= 23:
        step.attrs["precision"] = _TYPE_NUMBERS[c.pick(_REALS)]
    arrays = {"x": _reals(c, shape, _spread(scale, shape, step), source, quantised), "scale": scale}
    if c.chance(80) or (quantised != "uint8" and opset < 21):
        arrays["zero_point"] = zero_points(c, parameters, quantised)
    if opset >= 21 and (c.chance(15) or (len(arrays) == 2 and quantised != "uint8")):
        step.attrs["output_dtype"] = _TYPE_NUMBERS[quantised]
    if opset >= 19 and c.chance(50 if is_float(quantised) else 10):
        step.attrs["saturate"] = c.pick((1, 0))
    step.inputs = list(arrays)
    return Draft(opset, [step], arrays)


def dequantize_linear(c: Choices) -> Draft:
    opset = c.opset(10)
    quantised = "int32" if c.chance(10) else _quantised_dtype(c, opset)
    step = Step("DequantizeLinear", ["x", "scale"])
    shape, parameters = _granularity(c, opset, step)
    x = integers(c, shape, quantised, -999, 999) if quantised == "int32" else full_range(c, shape, quantised)
    if c.chance(25):
        x = sprinkle(c, x, special_values(quantised))
    arrays = {"x": x, "scale": scales(c, parameters, _real_dtype(c, opset))}
    if c.chance(75):
        wide = quantised == "int32"
        arrays["zero_point"] = np.zeros(parameters, np.int32) if wide else zero_points(c, parameters, quantised)
    if c.chance(20) and opset >= 23:
        step.attrs["output_dtype"] = _TYPE_NUMBERS[c.pick(_REALS)]
    step.inputs = list(arrays)
    return Draft(opset, [step], arrays)


def _parameters(step: Step) -> list[str]:
    return [name for name in step.inputs[1:3] if name]


def _unpaired(c: Choices, draft: Draft, step: Step) -> None:
    if len(names := _parameters(step)) == 2:
        shape = draft.shape(names[0]) or (1,)
        draft.resize(names[1], c.pick(((*shape[:-1], shape[-1] + 1), (*shape, 2), (*shape[:-1], near(c, shape[-1])))))


def _wrong_length(c: Choices, draft: Draft, step: Step) -> None:
    shape = list(draft.shape(step.input(1) or "x") or (c.between(2, 5),))
    axis = c.below(len(shape))
    shape[axis] = near(c, shape[axis])
    matrix = c.chance(15)
    for name in _parameters(step):
        draft.resize(name, (*shape, 2) if matrix else shape)


def _axis_out_of_range(c: Choices, draft: Draft, step: Step) -> None:
    rank = len(draft.shape("x"))
    if draft.opset >= 13:
        step.attrs["axis"] = c.pick((rank, -rank - 1, rank + 2, 2**31, 2**32, -(2**63)))


def _undefined_quotient(c: Choices, draft: Draft, step: Step) -> None:
    name, value = c.pick((("x", np.nan), (step.input(1), 0.0), (step.input(1), np.nan), (step.input(1), np.inf)))
    if name in draft.arrays and is_float(dtype := NAMES[draft.arrays[name].dtype]):
        draft.arrays[name] = sprinkle(c, draft.arrays[name], cast(np.array([value]), dtype))


def _loose_scalar(c: Choices, draft: Draft, step: Step) -> None:
    names = _parameters(step)
    for name in names[c.below(2) :]:
        draft.resize(name, () if draft.shape(name) else (1,))


def _wide_zero_point(c: Choices, draft: Draft, step: Step) -> None:
    if len(names := _parameters(step)) == 2 and step.inputs[0] in draft.arrays:
        for name in step.inputs[0], names[1]:
            draft.arrays[name] = integers(c, draft.shape(name), "int32", 1, 99)


def _odd_block_size(c: Choices, draft: Draft, step: Step) -> None:
    draft.opset = max(draft.opset, 21)
    step.attrs["block_size"] = c.pick((-1, 2, step.integer("block_size", 1) + 1, 2**32, sizes.INT64_MAX))


def _vector_per_axis(c: Choices, draft: Draft, step: Step) -> None:
    draft.opset, length = max(draft.opset, 21), c.between(2, 9)
    step.attrs.pop("block_size", None)
    step.attrs["axis"] = 0
    for name in "x", *_parameters(step):
        draft.resize(name, (length,))


def _integer_division(c: Choices, draft: Draft, step: Step) -> None:
    draft.opset = max(draft.opset, 19)
    for name in "x", step.inputs[1]:
        draft.arrays[name] = integers(c, draft.shape(name), "int32", -9, 9)


_FAULTS = (
    Fault(None, _odd_block_size, 1),
    Fault(Rule.QUANT_PAIR_SHAPE, _unpaired, 3),
    Fault(Rule.QUANT_PARAM_LENGTH, _wrong_length, 5),
    Fault(Rule.AXIS_RANGE, _axis_out_of_range, 3),
    Fault(None, _loose_scalar),
)
QUANTIZE_FAULTS = (
    *_FAULTS,
    Fault(None, _undefined_quotient),
    Fault(None, _vector_per_axis, 1),
    Fault(None, _integer_division, 1),
)
DEQUANTIZE_FAULTS = (*_FAULTS, Fault(None, _wide_zero_point, 1))
