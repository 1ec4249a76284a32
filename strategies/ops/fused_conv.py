"""FusedConv, NhwcFusedConv and NhwcConv. The drafts have their channels first, and delivery turns them."""

import numpy as np

from convfuzz.oracles.model import Floats, Rule
from convfuzz.oracles.ops.fused_conv import ACTIVATIONS
from convfuzz.strategies.engine import Choices, Data, Draft, Fault, Step, cast, rarely_other_dtype
from convfuzz.strategies.engine.windows import draw_window
from convfuzz.strategies.families.convolution import draw_convolution, misshapen

from . import conv

_LARGEST = float(np.finfo(np.float32).max)
_PARAMETERS = {
    # The optimiser writes float32's extremes for a bound that a Clip leaves out.
    "Clip": ((0, 6), (0, 6), (-1, 1), (-20.5, 33), (0, _LARGEST), (-_LARGEST, 5), (2, 2), (-9, -3)),
    "LeakyRelu": ((0.125,), (0.01,), (0.2,), (0,), (-0.5,), (2,)),
    "HardSigmoid": ((0.2, 0.5), (1 / 6, 0.5), (1 / 64, 0.25), (-0.125, 1)),
}
_SHARES = {"Relu": 24, "Clip": 20, "LeakyRelu": 14, "HardSigmoid": 12, "Sigmoid": 8, "Tanh": 8, "HardSwish": 6}
_SATURATING = ("HardSigmoid", "Sigmoid", "Tanh")


def valid(op: str, c: Choices) -> Draft:
    opset = c.opset()
    data = Data.draw(c, rarely_other_dtype(c, 40, opset, op))
    layer = draw_convolution(c, draw_window(c, 2) if op != "FusedConv" and c.chance(80) and c.allows_rank(2) else None)
    draft = conv.conv_draft(c, opset, data, layer, headroom=2)
    (step,) = draft.steps
    step.op, step.domain = op, "com.microsoft"
    if "addend" in step.operator.inputs and c.may("addend", 40):
        draft.arrays["addend"] = data.plain(c, layer.y, 20)
        step.connect(3, "addend")
    if "activation" in step.operator.attrs and c.chance(85):
        name = step.attrs["activation"] = c.weighted(_SHARES)
        if name in _PARAMETERS:
            step.attrs["activation_params"] = Floats(np.array(c.pick(_PARAMETERS[name]), np.float32).tolist())
        if name in _SATURATING and data.style != "real":
            _scale_down(draft, data.dtype, layer.terms)
    return draft


def _scale_down(draft: Draft, dtype: str, terms: int) -> None:
    """By a power of two, so that the sums stay exact and come to lie where the activation is not flat."""
    factor = 2.0 ** -(3 + terms.bit_length() // 2)
    for name in draft.arrays.keys() - {"x"}:
        draft.arrays[name] = cast(draft.arrays[name].astype(np.float64) * factor, dtype)


def _addend_of_other_shape(c: Choices, draft: Draft, step: Step) -> None:
    if "addend" not in draft.arrays:
        draft.arrays["addend"] = np.ones(draft.shape("x"), draft.arrays["x"].dtype)
        step.connect(3, "addend")
    misshapen(c, draft, "addend")


def _other_parameter_count(c: Choices, draft: Draft, step: Step) -> None:
    name = step.attrs["activation"] = c.pick(tuple(_PARAMETERS))
    due = len(ACTIVATIONS[name].parameters)
    step.attrs["activation_params"] = Floats((0.5, 1.0, 2.0, 3.0)[: c.pick((due - 1, due + 1, 0, 4))])
    if c.chance(25):
        del step.attrs["activation_params"]


def _unknown_activation(c: Choices, draft: Draft, step: Step) -> None:
    step.attrs["activation"] = c.pick(("relu", "Softmax", "", "Elu"))


def _crossed_bounds(c: Choices, draft: Draft, step: Step) -> None:
    step.attrs |= {"activation": "Clip", "activation_params": Floats(c.pick(((6, 0), (np.nan, 6), (0, np.nan))))}


FAULTS = (
    *conv.FAULTS,
    Fault(Rule.INPUT_SHAPE, _addend_of_other_shape, 14),
    Fault(Rule.ACTIVATION_VALUE, _other_parameter_count, 8),
    Fault(None, _unknown_activation, 4),
    Fault(None, _crossed_bounds, 4),
)
