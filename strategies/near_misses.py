"""Values on, just beside and far from a condition that a rewrite relies on.

A guard is wrong where its tolerance is, so the distances beside a condition span every order of magnitude. An absolute
tolerance shows only at small magnitudes, so those of the values themselves span all that models have.
"""

from typing import Literal

import numpy as np

from convfuzz.oracles.model import Array, limits

from .engine import Choices

Distance = Literal["on", "beside", "far"]

_FAR = (2, 0.5, 1.3, 0.77, 4, 0.1, 10)
_DECADES = {-3: 34, -2: 26, -4: 16, -5: 8, -6: 6, -7: 4}
"""Tolerances of 1% and 0.1% are the usual ones, and the errors that they let through are the easiest to see."""


def distance(c: Choices, on: int) -> Distance:
    """`on` is the percentage that meets the condition. Two thirds of the others lie beside it."""
    weights: dict[Distance, int] = {"on": 3 * on, "beside": 2 * (100 - on), "far": 100 - on}
    return c.weighted(weights)


def magnitude(c: Choices, least: int = -20, most: int = 8) -> float:
    """A power of two, which changes no rounding. It is 1 half of the time."""
    return 2.0 ** c.between(least, most) if c.chance(50) else 1.0


def _small(c: Choices) -> float:
    return float(c.pick((1, -1)) * c.between(10, 99) * 10.0 ** (c.weighted(_DECADES) - 1))


def near(c: Choices, value: Array | float, how: Distance) -> Array:
    """A float32 near `value`. Of a vector, often only one entry misses, as a guard may read just one."""
    exact = np.asarray(value, np.float32)
    if how == "on":
        return exact
    missed = np.asarray(exact * (c.pick(_FAR) if how == "far" else 1 + _small(c)), np.float32)
    missed = np.where(missed == exact, np.nextafter(exact, np.float32(np.inf)), missed)
    if exact.size > 1 and c.chance(40):
        return np.where(np.arange(exact.size).reshape(exact.shape) == c.below(exact.size), missed, exact)
    return missed


def near_zero(c: Choices, unit: float, how: Distance) -> float:
    """`unit` is the size of the data beside it."""
    if how == "on":
        return c.pick((0.0, 0.0, -0.0))
    return unit * (c.pick((1, -1, 2, -3)) if how == "far" else _small(c))


def near_code(c: Choices, code: Array, how: Distance) -> Array:
    """A zero point near `code`, in its type."""
    if how == "on":
        return code
    least, most = limits(code.dtype.name)
    step = c.pick((1, -1)) * (1 if how == "beside" else c.between(2, 100))
    moved = code.astype(np.int64) + step
    return np.asarray(np.where((least <= moved) & (moved <= most), moved, moved - 2 * step), code.dtype)
