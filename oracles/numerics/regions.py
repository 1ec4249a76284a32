"""Windows that keep no fixed stride: each has its own start, and perhaps its own length."""

from collections.abc import Sequence
from math import prod

import numpy as np

from convfuzz.oracles.model import Array, Shape

from .taps import OUTSIDE, Taps


class Regions(Taps):
    """`bounds` holds each axis's starts and ends, as [planes, windows].

    Where all planes share them, there is one row. Otherwise the planes are laid end to end and pooled as one.
    """

    def __init__(self, image: Shape, bounds: Sequence[tuple[Array, Array]]) -> None:
        planes, self.plane = len(bounds[0][0]), prod(image)
        table = np.zeros((1, planes, 1), np.int64)
        for axis, (starts, ends) in enumerate(bounds):
            places = starts + np.arange((ends - starts).max())[:, None, None]
            own = np.where(places < ends, places * prod(image[axis + 1 :]), OUTSIDE)
            table = (table[:, None, :, :, None] + own[:, :, None, :]).reshape(len(table) * len(own), planes, -1)
        self.size = planes * self.plane
        self.table = (table + self.plane * np.arange(planes)[:, None]).reshape(len(table), -1)


def adaptive_regions(image: Shape, output: Shape) -> Regions:
    """Of n elements, window i of m reaches from floor(i * n / m) to ceil((i + 1) * n / m)."""
    bounds = []
    for size, count in zip(image, output, strict=True):
        edges = np.arange(count + 1, dtype=np.int64)[None] * size
        bounds.append((edges[:, :-1] // count, -(-edges[:, 1:] // count)))
    return Regions(image, bounds)
