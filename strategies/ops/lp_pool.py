"""LpPool."""

from convfuzz.oracles.model import Array, Shape
from convfuzz.strategies.engine import Choices, Data, Draft, Fault, sizes
from convfuzz.strategies.engine.invalid_values import scalar_not_positive
from convfuzz.strategies.families.pooling import POOL_FAULTS, Pool, pool_draft


def _values(c: Choices, data: Data, shape: Shape) -> Array:
    """Small enough that a sum of powers seldom overflows, which would leave the result unchecked."""
    return data.input(c, shape, 4 if data.dtype == "float16" else 20)


POOL = Pool("LpPool", _values)


def draw_p(c: Choices) -> int:
    if not c.allows("other_norms"):
        return 2
    p = c.weighted({2: 20, 1: 28, 3: 28, 4: 12, 5: 6, 7: 2, 8: 2, 16: 1, 25: 1})
    return c.pick(sizes.EXTREMES) if c.chance(1) and not c.support.ordinary_sizes else p


def valid(c: Choices) -> Draft:
    draft = pool_draft(c, POOL)
    if c.chance(75):
        draft.steps[0].attrs["p"] = draw_p(c)
    return draft


FAULTS = (*POOL_FAULTS, Fault(None, scalar_not_positive("p"), 3))
