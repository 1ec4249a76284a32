"""QLinearConv."""

from math import sqrt

import numpy as np

from convfuzz.oracles.model import Array, Rule
from convfuzz.oracles.ops.qlinear_conv import QLINEAR_CONV
from convfuzz.strategies.engine import MIXED_TYPES, Aspect, Choices, Draft, Fault, Step, integers
from convfuzz.strategies.families.convolution import BIAS_FAULT, Convolution
from convfuzz.strategies.families.integer_convolution import INTEGER_FAULTS, integer_operands, parameters_of
from convfuzz.strategies.families.integer_layers import draw_integer_layer
from convfuzz.strategies.families.quantisation import scales, zero_points


def _symmetric_operands(c: Choices, layer: Convolution, per_channel: bool) -> dict[str, Array]:
    """As quantisers make them. Either factor is a bit short of its range, or else only some kernels are exact."""
    x_most, w_most = c.weighted({(255, 64): 50, (127, 128): 25, (255, 128): 25})
    return {
        "x": integers(c, layer.x, "uint8", 0, x_most, zeros=0),
        "w": integers(c, layer.w, "int8", -w_most, w_most, zeros=0),
        "x_zero_point": np.asarray(zero_points(c, (), "uint8") // np.uint8(255 // x_most)),
        "w_zero_point": np.zeros(layer.w[:1] if per_channel else (), np.int8),
    }


def quantised_operands(
    c: Choices, layer: Convolution, *, per_channel: int = 40, symmetric: int = 45
) -> dict[str, Array]:
    """QLinearConv's operands, with an output scale that spreads the results over the output's range.

    The percentages are those of weights with a scale per channel, and of operands as quantisers make them.
    """
    operands = _symmetric_operands if c.chance(symmetric) and c.allows_dtype("uint8") else integer_operands
    arrays = operands(c, layer, c.may("per_axis_scales", per_channel))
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


def valid(c: Choices) -> Draft:
    opset, layer = c.opset(10), draw_integer_layer(c)
    arrays = quantised_operands(c, layer)
    inputs = [role for role in QLINEAR_CONV.inputs if role in arrays]
    return Draft(opset, [layer.step(c, "QLinearConv", inputs)], arrays)


def _unpaired(c: Choices, draft: Draft, step: Step) -> None:
    for name in parameters_of(step, "w")[c.below(2) :][:1]:
        draft.resize(name, () if draft.shape(name) else draft.shape("w")[:1])


def _zero_scale(c: Choices, draft: Draft, step: Step) -> None:
    draft.arrays["y_scale"] = np.zeros((), np.float32)


FAULTS = (
    *INTEGER_FAULTS,
    BIAS_FAULT,
    Fault(Rule.QUANT_PAIR_SHAPE, _unpaired, 4),
    Fault(None, _zero_scale, 1),
    MIXED_TYPES,
)
