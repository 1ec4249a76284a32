"""Conv."""

import numpy as np

from convfuzz.oracles.model import NAMES, is_float
from convfuzz.strategies.engine import MIXED_TYPES, Aspect, Choices, Data, Draft, Fault, Step, draw_dtype
from convfuzz.strategies.engine.values import cast, sprinkle
from convfuzz.strategies.engine.window_faults import FORWARD_FAULTS, set_some
from convfuzz.strategies.families.convolution import BIAS_FAULT, WEIGHT_FAULTS, Convolution, draw_convolution


def conv_draft(c: Choices, opset: int, data: Data, layer: Convolution, headroom: int = 1) -> Draft:
    x, w = data.factors(c, layer.x, layer.w, layer.terms, headroom)
    arrays = {"x": x, "w": w}
    if c.uses(Aspect.BIAS, 55):
        arrays["bias"] = data.plain(c, layer.w[:1], 20)
    step = layer.step(c, "Conv", list(arrays))
    if c.chance(4) and "bias" not in arrays:
        step.inputs.append("")
    return Draft(opset, [step], arrays)


def valid(c: Choices) -> Draft:
    opset = c.opset()
    return conv_draft(c, opset, Data.draw(c, draw_dtype(c, opset, "Conv")), draw_convolution(c))


def _infinite_weight(c: Choices, draft: Draft, step: Step) -> None:
    w = draft.arrays["w"]
    if is_float(dtype := NAMES[w.dtype]):
        draft.arrays["w"] = sprinkle(c, w, cast(np.array([np.inf, -np.inf, np.nan]), dtype))
        set_some(c, step, "pads", 1)


FAULTS = (*WEIGHT_FAULTS, BIAS_FAULT, *FORWARD_FAULTS, Fault(None, _infinite_weight, 1), MIXED_TYPES)
