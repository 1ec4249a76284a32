"""AveragePool."""

from convfuzz.oracles.model import Array, Shape
from convfuzz.oracles.numerics import SAME
from convfuzz.oracles.schema import NEWEST_OPSET
from convfuzz.strategies.engine import Choices, Data, Draft, Fault, Step
from convfuzz.strategies.engine.window_faults import set_some
from convfuzz.strategies.families.pooling import POOL_FAULTS, Pool, pool_draft


def _values(c: Choices, data: Data, shape: Shape) -> Array:
    return data.input(c, shape, 100 if data.dtype in ("float32", "float64") else 8)


# At opsets 11 to 18 the text has two formulas for auto_pad, which agree at stride 1.
POOL = Pool("AveragePool", _values, settled_ceil=range(22, NEWEST_OPSET + 1), unstrided_auto_pad=range(11, 19))


def valid(c: Choices) -> Draft:
    return pool_draft(c, POOL)


def _auto_pad_at_opset_11(c: Choices, draft: Draft, step: Step) -> None:
    draft.opset = c.between(11, 18)
    step.attrs.pop("pads", None)
    step.attrs["auto_pad"] = c.pick((*SAME, "VALID"))
    set_some(c, step, "strides", c.between(2, 3))


FAULTS = (*POOL_FAULTS, Fault(None, _auto_pad_at_opset_11))
