"""ConvTransposeWithDynamicPads, onnxruntime's form of ConvTranspose that takes the pads as an input."""

from convfuzz.oracles.model import Rule
from convfuzz.oracles.numerics import SAME
from convfuzz.strategies.engine import MIXED_TYPES, Choices, Draft, Fault, Step, rarely_other_dtype, vector
from convfuzz.strategies.engine.invalid_values import negative, other_length
from convfuzz.strategies.engine.windows import draw_window, spatial_rank
from convfuzz.strategies.families.transposed import TRANSPOSED_FAULTS, transposed_draft

_OP = "ConvTransposeWithDynamicPads"


def valid(c: Choices) -> Draft:
    opset = c.opset()
    window = draw_window(c, spatial_rank(c), auto_pads=False)
    dtype = rarely_other_dtype(c, 50, opset, _OP)
    return transposed_draft(c, _OP, opset, dtype, window)


def _dynamic_pads_shape(c: Choices, draft: Draft, step: Step) -> None:
    pads = draft.arrays["pads"].ravel().tolist()
    match c.below(3):
        case 0:
            draft.arrays["pads"] = vector(other_length(c, pads, 0))
        case 1:
            draft.resize("pads", c.pick(((2, step.spatial), (1, len(pads)), (len(pads), 1), ())))
        case _:
            chosen = c.some(2 * step.spatial)
            draft.arrays["pads"] = vector([negative(c) if at in chosen else pad for at, pad in enumerate(pads)])


def _auto_pad_beside_pads(c: Choices, draft: Draft, step: Step) -> None:
    step.attrs["auto_pad"] = c.pick((*SAME, "VALID"))


def _no_pads(c: Choices, draft: Draft, step: Step) -> None:
    step.inputs[2:3] = [""] if len(step.inputs) > 3 or c.chance(50) else []


FAULTS = (
    *TRANSPOSED_FAULTS,
    Fault(Rule.DYNAMIC_PADS_SHAPE, _dynamic_pads_shape, 14),
    Fault(None, _no_pads),
    Fault(None, _auto_pad_beside_pads),
    MIXED_TYPES,
)
