"""What the unpoolings share: each value goes to the place that its index names, and the rest is 0."""

from collections.abc import Callable
from math import prod

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.model import Array, Rule, Shape
from convfuzz.oracles.numerics import Numbers, Window

_NAMED_TWICE = "a place that several indices name holds any of their values"
_MOST_RIVALS = 16


def least_output(window: Window, image: Shape) -> Shape:
    """The smallest image that the pool takes to this one."""
    return tuple((size - 1) * stride + taps - begin - end for size, taps, stride, _, begin, end in window.along(image))


def check_operands(call: Call, x: Shape, window: Window | None) -> Window | None:
    """The window, if it gives an output size."""
    call.require(call.shape("indices") in (x, None), Rule.UNPOOL_INDICES_SHAPE)
    if window is None or min(window.pads) < 0:
        # The size that such a window gives may be negative, or too small for the indices.
        call.consequences += Rule.OUTPUT_NEGATIVE, Rule.UNPOOL_INDEX_RANGE
        return None
    return window


def check_indices(call: Call, count: int) -> None:
    given = call.inputs.get("indices")
    if given and given.dtype == "int64" and not call.zones and (held := call.data("indices")) is not None and held.size:
        call.require(held.min() >= 0 and int(held.max()) < count, Rule.UNPOOL_INDEX_RANGE)


def scatter_plan(x: Shape, shape: Shape, places_of: Callable[[Inputs], Array]) -> Plan:
    """`places_of` gives each input element's place in the flattened output."""

    def compute(inputs: Inputs) -> Numbers:
        places = places_of(inputs)

        def scatter(values: Array) -> Array:
            result = np.zeros(prod(shape), values.dtype)
            result[places] = values.ravel()
            return result.reshape(shape)

        # Overlapping windows may name one maximum twice. Between different values, any may be written last.
        y = inputs["x"].moved(scatter)
        bits = f"u{y.values.itemsize}"
        lost = y.values.ravel()[places].view(bits) != inputs["x"].values.ravel().view(bits)
        contested = np.zeros(prod(shape), bool)
        contested[places[lost]] = True
        if not lost.any() or y.error is not None:
            return y.freed(contested.reshape(shape))
        return _any_written(y, contested, places, inputs["x"].values.ravel())

    def adjoint(inputs: Inputs, dy: Numbers) -> Inputs:
        places = places_of(inputs)
        repeated = np.bincount(places)[places] > 1
        return {"x": dy.moved(lambda gradient: gradient.ravel()[places].reshape(x)).freed(repeated.reshape(x))}

    return Plan(shape, compute, prod(shape), adjoint)


def _any_written(y: Numbers, contested: Array, places: Array, values: Array) -> Numbers:
    order = places.argsort(kind="stable")
    places, values, shape = places[order], values[order], y.values.shape
    turns = np.arange(places.size) - places.searchsorted(places)
    if turns.max() >= _MOST_RIVALS:
        return y.freed(contested.reshape(shape))
    rivals = np.tile(y.values.astype(np.float64).ravel(), (turns.max() + 1, 1))
    rivals[turns, places] = values
    return y.one_of(_NAMED_TWICE, contested.reshape(shape), *rivals.reshape(-1, *shape))
