"""torch's convolutions of complex tensors."""

from dataclasses import replace

from convfuzz.oracles.operators import operator_named
from convfuzz.strategies.engine import Choices, Data, Draft
from convfuzz.strategies.engine.windows import draw_window
from convfuzz.strategies.families.convolution import BIAS_FAULT, WEIGHT_FAULTS, draw_convolution
from convfuzz.strategies.families.transposed import transposed_draft

from .conv import conv_draft

_OPSET = 22
_PERIODS = (7, 13, 61, 251)
"""An imaginary part repeats. These lengths seldom divide a tensor's strides."""


def valid(op: str, c: Choices) -> Draft:
    operator, dtype = operator_named(op), c.dtype(("float32", "float32", "float64"))
    data = Data.draw(c, dtype)
    data = replace(data, style="real" if data.style == "real" else "integers")
    window = draw_window(c, c.rank((1, 2, 2, 3)))
    if operator.transposed:
        draft = transposed_draft(c, operator.extends, c.fixed_opset(_OPSET), dtype, window)
    else:
        draft = conv_draft(c, c.fixed_opset(_OPSET), data, draw_convolution(c, window), headroom=8)
    (step,) = draft.steps
    step.op, step.domain = op, operator.domain
    for role in list(draft.arrays):
        if not c.chance(10):
            name = f"imaginary_{role}"
            draft.arrays[name] = data.plain(c, (c.pick(_PERIODS),), 5)
            step.connect(operator.inputs.index(name), name)
    if c.chance(50):
        step.attrs["mode"] = operator.modes[1]
    return draft


FAULTS = (*WEIGHT_FAULTS, BIAS_FAULT)
