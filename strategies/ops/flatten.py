"""Flatten."""

from convfuzz.oracles.model import Rule
from convfuzz.strategies.engine import Choices, Draft, Fault, Step, sizes
from convfuzz.strategies.families.rearrange import draw_shape, moving_draft


def valid(c: Choices) -> Draft:
    opset, shape = c.opset(), draw_shape(c)
    axis = c.between(0, len(shape))
    if c.chance(50) and opset >= 11 and axis < len(shape):
        axis -= len(shape)
    return moving_draft(c, opset, Step("Flatten", ["x"], {"axis": axis} if axis != 1 or c.chance(50) else {}), shape)


def _axis_out_of_range(c: Choices, draft: Draft, step: Step) -> None:
    rank = len(draft.shape("x"))
    too_early = (-1, -1) if draft.opset < 11 else ()
    step.attrs["axis"] = c.pick((rank + 1, -rank - 1, rank + 4, 2**31, 2**32, -(2**63), sizes.INT64_MAX, *too_early))


FAULTS = (Fault(Rule.AXIS_RANGE, _axis_out_of_range, 8),)
