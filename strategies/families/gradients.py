"""Upstream gradients that leave a convolution's gradients exact."""

from math import prod

import numpy as np

from convfuzz.oracles.model import Array
from convfuzz.oracles.numerics import FORMATS
from convfuzz.strategies.engine import Choices, cast, integers, sample

from .layer import Layer

# A prime length keeps the repeated gradient out of step with the output's rows.
_SHORT = (7, 13, 31, 61)
_LONG = (251, 509, 1021, 2039, 4093, 8191, 16_381, 32_749, 65_521)


def dense_upstream(c: Choices, dtype: str) -> Array:
    return integers(c, (c.pick(_SHORT),), dtype, -3, 3)


def exact_upstream(c: Choices, dtype: str, layer: Layer, x: Array, w: Array) -> Array:
    """Small integers, with as many zeros as it takes for the sums over batch and image to fit the type's digits."""
    sums_of_w = layer.batch * prod(layer.y[2:]) * max(_typical(x), 1)
    sums_of_x = layer.filters * prod(layer.window.kernel) * _typical(w)
    density = 0.6 / FORMATS[dtype].unit / max(sums_of_w, sums_of_x)
    if density >= 2:
        return dense_upstream(c, dtype)
    length = next((length for length in _LONG if length * density >= 32), _LONG[-1])
    places = c.noise.random_raw(max(1, int(length * min(density, 1)))) % length
    upstream = np.zeros(length)
    upstream[places] = sample(c, np.array([-1.0, 1.0]), places.shape)
    return cast(upstream, dtype)


def _typical(values: Array) -> float:
    """The mean magnitude of values that were drawn alike."""
    return float(np.abs(values.ravel()[:4096].astype(np.float64)).mean())
