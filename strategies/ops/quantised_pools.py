"""NhwcMaxPool, QLinearAveragePool and QLinearGlobalAveragePool. Delivery turns those whose channels come last."""

import numpy as np

from convfuzz.oracles.model import Rule, Shape
from convfuzz.strategies.engine import MIXED_TYPES, Choices, Draft, Fault, Step, integers
from convfuzz.strategies.engine.window_faults import overflowing_span
from convfuzz.strategies.families.pooling import POOL_FAULTS, Pool, draw_pooling
from convfuzz.strategies.families.quantisation import full_range, scales, zero_points

from . import global_pools


def _pool(op: str) -> Pool:
    return Pool(op, lambda c, data, shape: full_range(c, shape, data.dtype))


def max_pool(c: Choices) -> Draft:
    opset = c.opset()
    pooling = draw_pooling(c, _pool("NhwcMaxPool"), opset)
    pooling.step.domain = "com.microsoft"
    return Draft(opset, [pooling.step], {"x": full_range(c, pooling.x, c.dtype(("uint8", "int8")))})


def average_pool(c: Choices) -> Draft:
    opset = c.opset()
    pooling = draw_pooling(c, _pool("QLinearAveragePool"), opset)
    draft = _quantised(c, opset, pooling.step, pooling.x)
    inputs = pooling.step.inputs
    for position in 4, 2:
        if c.may("requantising_pools", 12):
            inputs[position] = ""
    if not inputs[-1] and c.chance(70):
        inputs.pop()
    return draft


def global_average_pool(c: Choices) -> Draft:
    return _quantised(c, c.opset(), Step("QLinearGlobalAveragePool", ["x"]), global_pools.draw_images(c))


def _quantised(c: Choices, opset: int, step: Step, shape: Shape) -> Draft:
    dtype = c.dtype(("uint8", "int8"))
    x = full_range(c, shape, dtype)
    if c.chance(60):
        # The mean of many random codes is always near the middle, so each plane gets a level of its own.
        levels = full_range(c, (*shape[:2], *[1] * len(shape[2:])), dtype) // 4 * 3
        x = (levels + integers(c, shape, "uint8", 0, 31).astype(x.dtype)).astype(x.dtype)
    arrays = {"x": x, "x_scale": scales(c, ()), "x_zero_point": zero_points(c, (), dtype)}
    factor = c.pick((1, 1, 1, 0.5, 2, 0.25, 1.37, 0.71, 1.001, 1 / 300, 300))
    arrays["y_scale"] = np.array(arrays["x_scale"] * factor, np.float32)
    arrays["y_zero_point"] = arrays["x_zero_point"] if c.chance(50) else zero_points(c, (), dtype)
    if not c.allows("requantising_pools"):
        arrays |= {"y_scale": arrays["x_scale"], "y_zero_point": arrays["x_zero_point"]}
    step.domain, step.inputs = "com.microsoft", list(arrays)
    if c.chance(55):
        step.attrs["channels_last"] = 1
    return Draft(opset, [step], arrays)


def _resized(*shapes: Shape) -> Fault:
    def change(c: Choices, draft: Draft, step: Step) -> None:
        side, shape = c.pick("xy"), c.pick(shapes)
        for name in f"{side}_scale", f"{side}_zero_point":
            draft.resize(name, shape)

    return Fault(None if shapes == ((1,),) else Rule.QUANT_PARAM_LENGTH, change, 4)


def _unpaired(c: Choices, draft: Draft, step: Step) -> None:
    name = c.pick(("x_zero_point", "y_zero_point"))
    step.connect(step.operator.inputs.index(name), name)
    draft.resize(name, c.pick(((2,), (0,), (2, 2))))


def _zero_scale(c: Choices, draft: Draft, step: Step) -> None:
    draft.arrays["y_scale"] = np.zeros((), np.float32)


_PARAMETER_FAULTS = (
    _resized((2,), (3,), (0,), (2, 2)),
    _resized((1,)),
    Fault(Rule.QUANT_PAIR_SHAPE, _unpaired, 3),
    Fault(None, _zero_scale, 1),
    MIXED_TYPES,
)
MAX_FAULTS = POOL_FAULTS
# It has no dilations.
_UNDILATED = (each for each in POOL_FAULTS if each.rule != Rule.DILATION_POSITIVE and each.apply != overflowing_span)
AVERAGE_FAULTS = (*_UNDILATED, *_PARAMETER_FAULTS)
GLOBAL_FAULTS = (*global_pools.FAULTS, *_PARAMETER_FAULTS)
