"""The two orders of an image's axes. Given `range(rank)`, each function is the permutation that leads to its order."""

from collections.abc import Iterable


def channels_first(sizes: Iterable[int]) -> tuple[int, ...]:
    """From (N, spatial axes, C). With no spatial axis the two orders are the same."""
    held = tuple(sizes)
    return (held[0], held[-1], *held[1:-1]) if len(held) > 2 else held


def channels_last(sizes: Iterable[int]) -> tuple[int, ...]:
    held = tuple(sizes)
    return (held[0], *held[2:], held[1]) if len(held) > 2 else held
