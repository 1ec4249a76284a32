"""ConvInteger and QLinearConv."""

from math import sqrt

import numpy as np

from convfuzz.oracles import Rule
from convfuzz.oracles.model.dtypes import Array
from convfuzz.oracles.ops.qlinear_conv import QLINEAR_CONV
from convfuzz.strategies.engine.choices import Aspect, Choices
from convfuzz.strategies.engine.draft import Draft, Fault, Step
from convfuzz.strategies.engine.invalid_values import entry, near
from convfuzz.strategies.engine.values import integers
from convfuzz.strategies.engine.window_faults import FORWARD_FAULTS

from .conv import BIAS_FAULT, WEIGHT_FAULTS, Convolution, draw_convolution
from .quantisation import full_range, scales, zero_points


def _integer_operands(c: Choices, layer: Convolution, per_channel: bool) -> dict[str, Array]:
    x_type, w_type = c.weighted(
        {("uint8", "uint8"): 30, ("uint8", "int8"): 35, ("int8", "int8"): 30, ("int8", "uint8"): 5}
    )
    parameters = layer.w[:1] if per_channel else ()
    # Without VNNI, x86 kernels saturate on pairs of uint8 by larger int8 products; that is documented.
    narrow_x = (x_type, w_type) == ("int8", "uint8")
    w = integers(c, layer.w, w_type, -64, 64) if w_type == "int8" else full_range(c, layer.w, w_type)
    if w_type == "int8" and c.chance(55):
        w_zero_point = np.zeros(parameters, w.dtype)
    else:
        w_zero_point = zero_points(c, c.pick(((), parameters)), w_type)
    return {
        "x": integers(c, layer.x, x_type, -64, 64) if narrow_x else full_range(c, layer.x, x_type),
        "w": w,
        "x_zero_point": integers(c, (), x_type, -64, 64) if narrow_x else zero_points(c, (), x_type),
        "w_zero_point": np.resize(w_zero_point, parameters),
    }


def conv_integer(c: Choices) -> Draft:
    opset, layer = c.opset(10), draw_convolution(c)
    arrays = _integer_operands(c, layer, per_channel=c.chance(12))
    points = c.pick(([], ["x_zero_point"], ["", "w_zero_point"], *[["x_zero_point", "w_zero_point"]] * 4))
    return Draft(opset, [layer.step(c, "ConvInteger", ["x", "w", *points])], arrays)


def quantised_operands(c: Choices, layer: Convolution) -> dict[str, Array]:
    """QLinearConv's operands, with an output scale that spreads the results over the output's range."""
    arrays = _integer_operands(c, layer, per_channel=c.chance(40))
    x_scale = arrays["x_scale"] = scales(c, ())
    w_scale = arrays["w_scale"] = scales(c, arrays["w_zero_point"].shape)
    typical = 4000 * sqrt(layer.terms) * (1 + sqrt(layer.terms) / 8)
    divisor = 2 ** round(np.log2(typical / 40)) * c.pick((1, 1, 2, 0.25, 1.37, 0.71))
    arrays["y_scale"] = np.array(float(x_scale) * float(w_scale.max()) * divisor, np.float32)
    other = "int8" if arrays["x"].dtype == np.uint8 else "uint8"
    arrays["y_zero_point"] = zero_points(c, (), other if c.chance(5) else str(arrays["x"].dtype))
    if c.uses(Aspect.BIAS, 55):
        arrays["bias"] = integers(c, layer.w[:1], "int32", -20_000, 20_000)
    return arrays


def qlinear_conv(c: Choices) -> Draft:
    opset, layer = c.opset(10), draw_convolution(c)
    arrays = quantised_operands(c, layer)
    inputs = [role for role in QLINEAR_CONV.inputs if role in arrays]
    return Draft(opset, [layer.step(c, "QLinearConv", inputs)], arrays)


def _parameters(step: Step, owner: str) -> list[str]:
    return [name for name in step.inputs if name.startswith(f"{owner}_")]


def _wrong_length(c: Choices, draft: Draft, step: Step) -> None:
    owner, filters = c.pick("wwxy"), entry(draft.shape("w"), 0)
    shape = c.pick(((near(c, filters),), (filters, 2))) if owner == "w" else (c.pick((2, filters, 0)),)
    for name in _parameters(step, owner):
        draft.resize(name, shape)


def _unpaired(c: Choices, draft: Draft, step: Step) -> None:
    for name in _parameters(step, "w")[c.below(2) :][:1]:
        draft.resize(name, () if draft.shape(name) else draft.shape("w")[:1])


def _loose_scalar(c: Choices, draft: Draft, step: Step) -> None:
    for name in _parameters(step, c.pick("xwy")):
        draft.resize(name, (1,))


def _zero_scale(c: Choices, draft: Draft, step: Step) -> None:
    draft.arrays["y_scale"] = np.zeros((), np.float32)


CONV_INTEGER_FAULTS = (
    *WEIGHT_FAULTS,
    *FORWARD_FAULTS,
    Fault(Rule.QUANT_PARAM_LENGTH, _wrong_length, 6),
    Fault(None, _loose_scalar),
)
QLINEAR_CONV_FAULTS = (
    *CONV_INTEGER_FAULTS,
    BIAS_FAULT,
    Fault(Rule.QUANT_PAIR_SHAPE, _unpaired, 4),
    Fault(None, _zero_scale, 1),
)
