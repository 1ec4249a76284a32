"""MaxPool."""

import numpy as np

from convfuzz.oracles.model import NAMES, Array, Shape, is_float
from convfuzz.oracles.schema import NEWEST_OPSET
from convfuzz.strategies.engine import Choices, Data, Draft, Fault, Step, cast, sprinkle
from convfuzz.strategies.families.pooling import POOL_FAULTS, Pool, pool_draft


def _values(c: Choices, data: Data, shape: Shape) -> Array:
    return data.input(c, shape, c.pick((120, 120, 120, 3)), finite=True)


POOL = Pool("MaxPool", _values, settled_ceil=range(22, NEWEST_OPSET + 1))


def valid(c: Choices) -> Draft:
    draft = pool_draft(c, POOL)
    if c.chance(30) and draft.opset >= 8:
        draft.steps[0].outputs = ("y", "indices")
        if c.chance(30):
            draft.steps[0].attrs["storage_order"] = 1
    return draft


def _not_a_number(c: Choices, draft: Draft, step: Step) -> None:
    name = "value" if "value" in draft.arrays else "x"
    if is_float(dtype := NAMES[draft.arrays[name].dtype]):
        draft.arrays[name] = sprinkle(c, draft.arrays[name], cast(np.array([c.pick((np.nan, -np.inf))]), dtype))


FAULTS = (*POOL_FAULTS, Fault(None, _not_a_number))
