"""Whether a result's bounds are tight enough to show a wrong kernel."""

import numpy as np

from convfuzz.oracles.model import Array

from .numbers import Numbers

_ODDS_OF_A_MISS = 1 / 32
"""Bounds that would miss a lost tap or channel more often than this decide nothing."""


def loss_of_a_part(values: Array, mass: Array, count: float, parts: int) -> Array:
    """The typical change in sums of `count` terms that lose one of their equal `parts`, such as a tap or a channel.

    Terms of one sign add up, and those of mixed signs grow as the root of their number.
    """
    parts = max(parts, 1)
    loss: Array = np.maximum(np.fmin(np.abs(values), mass) / parts, mass / (max(count, 1) * parts) ** 0.5)
    return loss


def admits_zeros(numbers: Numbers) -> bool:
    """Whether an output of zeros is within the bounds, although it is not the answer."""
    if numbers.error is None or not numbers.error.any():
        return False
    free = np.isinf(numbers.error)
    if (others := numbers.alternatives) and (others.where & ~(np.abs(others.values) <= others.bound).any(axis=0)).any():
        return False
    if (~free & ~(np.abs(numbers.values) <= numbers.error)).any():
        return False
    return bool(numbers.values.any() or free.all())


def hides_a_loss(numbers: Numbers) -> bool:
    """Whether a kernel that lost a tap or a channel might well stay within the bounds of every element."""
    if numbers.error is None or numbers.loss is None:
        return False
    loss = np.broadcast_to(numbers.loss(), numbers.values.shape)
    if not loss.any():
        return False
    # A change of typical size `loss` falls within `error` about as often as their ratio says.
    odds = np.fmin(numbers.error / loss, 1.0)
    by_group = (len(odds) if numbers.groups > 1 else 1, numbers.groups, -1)
    has_terms = loss.reshape(by_group).any(axis=(0, 2))
    return bool(odds.reshape(by_group).prod(axis=(0, 2))[has_terms].mean() > _ODDS_OF_A_MISS)
