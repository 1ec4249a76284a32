"""GPU languages may assume that no NaN or infinity occurs, so a kernel that meets one has no wrong answer."""

import numpy as np

from convfuzz.oracles.model import FLOATS, Case, Verdict, right_results
from convfuzz.oracles.operators import OPERATORS, traits_of
from convfuzz.strategies.support import Support

PREFERRED = Support(per_op={each.name: {"finite": True} for each in OPERATORS.values() if not each.moves})


def limit(case: Case, verdict: Verdict) -> str | None:
    """The limit that a case meets if it computes with such a value. The oracle already frees overflows."""
    if not right_results(verdict) or all(traits_of(node).moves for node in case.nodes):
        return None
    arrays = [tensor.data for tensor in (*case.tensors.values(), *case.rerun.values()) if tensor.dtype in FLOATS]
    arrays += [np.array(value) for node in case.nodes for value in node.attrs.values() if isinstance(value, float)]
    if all(np.isfinite(array).all() for array in arrays):
        return None
    return "GPU arithmetic need not honour NaN or infinity"
