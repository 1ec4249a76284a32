"""What the quantised operators share: types, scales and zero points, per tensor, per axis and blocked."""

import numpy as np

from convfuzz.oracles.families.quantisation import ONNX_TYPES
from convfuzz.oracles.model import DTYPES, Array, Rule, Shape, is_float, limits
from convfuzz.strategies.engine import Aspect, Choices, Draft, Fault, Step, cast, integers, sample, sizes, uniform
from convfuzz.strategies.engine.invalid_values import near
from convfuzz.strategies.support.features import ordinary_values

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
REALS = ("float32", "float16", "bfloat16")
TYPE_NUMBERS = {dtype: number for number, dtype in ONNX_TYPES.items()}
_POWERS_OF_TWO = np.array([1, 0.5, 2, 0.25, 4, 0.125, 1 / 64, 1 / 16])


def scales(c: Choices, shape: Shape, dtype: str = "float32") -> Array:
    """Powers of two, which keep the arithmetic exact and make true ties, or any positive numbers."""
    return cast(uniform(c, shape, 0.004, 1.5) if c.chance(45) else sample(c, _POWERS_OF_TWO, shape), dtype)


def full_range(c: Choices, shape: Shape, dtype: str) -> Array:
    if is_float(dtype):
        codes = np.arange(16 if "float4" in dtype else 256, dtype=np.uint8).view(DTYPES[dtype])
        return sample(c, ordinary_values(codes) if c.support.finite else codes, shape)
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


def quantised_dtypes(opset: int) -> dict[str, int]:
    """With their shares."""
    return {name: share for name, (since, share) in _QUANTISED.items() if since <= opset}


def real_dtype(c: Choices, opset: int) -> str:
    others = list(filter(c.allows_dtype, ("float16", "float16", "bfloat16")))
    return c.pick(others) if c.uses(Aspect.OTHER_TYPES, 45) and opset >= 19 and others else "float32"


def granularity(c: Choices, opset: int, step: Step) -> tuple[Shape, Shape]:
    """Choose the shapes of the input and of the parameters, and set the attributes that relate them."""
    shape = sizes.any_shape(c, c.tensor_rank({1: 20, 2: 22, 3: 18, 4: 30, 5: 7, 0: 3}))
    kinds = {"tensor": 40, "axis": 40 if opset >= 13 else 0, "blocked": 30 if opset >= 21 else 0}
    kind = c.among(kinds, lambda kind: kind == "tensor" or c.allows("per_axis_scales"))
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


def parameter_names(step: Step) -> list[str]:
    return [name for name in step.inputs[1:3] if name]


def _unpaired(c: Choices, draft: Draft, step: Step) -> None:
    if len(names := parameter_names(step)) == 2:
        shape = draft.shape(names[0]) or (1,)
        draft.resize(names[1], c.pick(((*shape[:-1], shape[-1] + 1), (*shape, 2), (*shape[:-1], near(c, shape[-1])))))


def _wrong_length(c: Choices, draft: Draft, step: Step) -> None:
    shape = list(draft.shape(step.input(1) or "x") or (c.between(2, 5),))
    axis = c.below(len(shape))
    shape[axis] = near(c, shape[axis])
    matrix = c.chance(15)
    for name in parameter_names(step):
        draft.resize(name, (*shape, 2) if matrix else shape)


def _axis_out_of_range(c: Choices, draft: Draft, step: Step) -> None:
    rank = len(draft.shape("x"))
    if draft.opset >= 13:
        step.attrs["axis"] = c.pick((rank, -rank - 1, rank + 2, 2**31, 2**32, -(2**63)))


def _loose_scalar(c: Choices, draft: Draft, step: Step) -> None:
    names = parameter_names(step)
    for name in names[c.below(2) :]:
        draft.resize(name, () if draft.shape(name) else (1,))


def _odd_block_size(c: Choices, draft: Draft, step: Step) -> None:
    draft.opset = max(draft.opset, 21)
    step.attrs["block_size"] = c.pick((-1, 2, step.integer("block_size", 1) + 1, 2**32, sizes.INT64_MAX))


PARAMETER_FAULTS = (
    Fault(None, _odd_block_size, 1),
    Fault(Rule.QUANT_PAIR_SHAPE, _unpaired, 3),
    Fault(Rule.QUANT_PARAM_LENGTH, _wrong_length, 5),
    Fault(Rule.AXIS_RANGE, _axis_out_of_range, 3),
    Fault(None, _loose_scalar),
)
