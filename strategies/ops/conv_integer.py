"""ConvInteger."""

from convfuzz.strategies.engine import MIXED_TYPES, Choices, Draft
from convfuzz.strategies.families.convolution import draw_convolution
from convfuzz.strategies.families.integer_convolution import INTEGER_FAULTS, integer_operands


def valid(c: Choices) -> Draft:
    opset, layer = c.opset(10), draw_convolution(c)
    arrays = integer_operands(c, layer, per_channel=c.chance(12))
    points = c.pick(([], ["x_zero_point"], ["", "w_zero_point"], *[["x_zero_point", "w_zero_point"]] * 4))
    return Draft(opset, [layer.step(c, "ConvInteger", ["x", "w", *points])], arrays)


FAULTS = (*INTEGER_FAULTS, MIXED_TYPES)
