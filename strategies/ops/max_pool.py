"""MaxPool."""

import numpy as np

from convfuzz.oracles.model import FLOATS, Array, Shape
from convfuzz.oracles.schema import NEWEST_OPSET
from convfuzz.strategies.engine import Choices, Data, Draft, cast, uniform
from convfuzz.strategies.families.pooling import POOL_FAULTS, Pool, pool_draft


def _values(c: Choices, data: Data, shape: Shape) -> Array:
    x = data.input(c, shape, c.pick((120, 120, 120, 3)))
    if c.chance(8) and data.dtype in FLOATS and not (c.training_dtype or c.support.finite):
        # An earlier layer's NaN, or a mask's -inf, fills a region and so whole windows.
        region = uniform(c, shape, 0, 1) < c.pick((0.9, 0.5, 0.1))
        x = np.where(region, cast(np.array(c.pick((np.nan, np.nan, -np.inf))), data.dtype), x)
    return x


POOL = Pool("MaxPool", _values, settled_ceil=range(22, NEWEST_OPSET + 1))


def valid(c: Choices) -> Draft:
    draft = pool_draft(c, POOL)
    if c.may("indices", 30) and draft.opset >= 8:
        draft.steps[0].outputs = ("y", "indices")
        if c.may("storage_order", 30):
            draft.steps[0].attrs["storage_order"] = 1
    return draft


FAULTS = POOL_FAULTS
