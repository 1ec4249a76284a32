"""Upstream gradients that leave a layer's gradients exact."""

from math import prod

from convfuzz.oracles.model import Array
from convfuzz.strategies.engine import Choices
from convfuzz.strategies.engine.upstream import sparse_upstream, typical_size

from .layer import Layer


def exact_upstream(c: Choices, dtype: str, layer: Layer, x: Array, w: Array) -> Array:
    sums_of_w = layer.batch * prod(layer.y[2:]) * max(typical_size(x), 1)
    sums_of_x = layer.filters * prod(layer.window.kernel) * typical_size(w)
    return sparse_upstream(c, dtype, max(sums_of_w, sums_of_x))
