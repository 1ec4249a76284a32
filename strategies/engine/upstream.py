"""Upstream gradients that leave the gradients of a case's inputs exact."""

from math import prod

import numpy as np

from convfuzz.oracles import Valid, judge
from convfuzz.oracles.model import Array, Case
from convfuzz.oracles.node_view import NodeView, node_views
from convfuzz.oracles.numerics import FORMATS
from convfuzz.oracles.operators import Family

from .choices import Choices
from .values import cast, integers, sample

# A prime length keeps the repeated gradient out of step with the output's rows. Many rows are multiples of 7.
_SHORT = (37, 43, 53, 61)
_LONG = (251, 509, 1021, 2039, 4093, 8191, 16_381, 32_749, 65_521)


def dense_upstream(c: Choices, dtype: str) -> Array:
    return integers(c, (c.pick(_SHORT),), dtype, -3, 3)


def sparse_upstream(c: Choices, dtype: str, mass: float) -> Array:
    """Small integers, with as many zeros as it takes to keep sums exact. `mass` is theirs under a gradient of ones."""
    density = 0.6 / FORMATS[dtype].unit / max(mass, 1)
    if density >= 2:
        return dense_upstream(c, dtype)
    length = next((length for length in _LONG if length * density >= 32), _LONG[-1])
    places = c.noise.random_raw(max(1, int(length * min(density, 1)))) % length
    upstream = np.zeros(length)
    upstream[places] = sample(c, np.array([-1.0, 1.0]), places.shape)
    return cast(upstream, dtype)


def upstream_for(c: Choices, case: Case, dtype: str) -> Array:
    """Only a convolution in a narrow type has sums so long that a dense gradient would make them round."""
    if FORMATS[dtype].is_narrow and isinstance(verdict := judge(case, values=False), Valid):
        for view in node_views(case, verdict.shapes):
            if view.operator.family is Family.CONVOLUTION:
                return sparse_upstream(c, dtype, _mass_of_gradients(view))
    return dense_upstream(c, dtype)


def _mass_of_gradients(view: NodeView) -> float:
    x, w = (typical_size(view.case.tensors[view.origin(role) or ""].data) for role in ("x", "w"))
    inputs, outputs = (prod(shape) / max(shape[1], 1) for shape in (view.shape("x"), view.output))
    of_bias = outputs if "bias" in view.inputs else 0
    of_w = (inputs if view.transposed else outputs) * x
    return max(of_bias, of_w, prod(view.shape("w")) / max(view.shape("x")[1], 1) * w)


def typical_size(values: Array) -> float:
    """The mean magnitude of values that were drawn alike, without the few that are not finite or are huge."""
    sizes = np.abs(values.ravel()[:4096].astype(np.float64))
    ordinary = sizes[sizes < 2**15]
    return float(ordinary.mean()) if ordinary.size else 0.0
