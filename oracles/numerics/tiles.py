"""The contractions of a large convolution, a tile of windows at a time, so that its columns never leave the cache."""

from collections.abc import Iterator
from itertools import product
from math import gcd, prod
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from convfuzz.oracles.model import Array, Shape

from .numbers import is_whole
from .windows import Axis

_LEAST_COLUMNS = 2**15
"""For fewer elements a table of taps is faster."""
_TILE = 2**17
_LEAST_WINDOWS = 512
"""A matrix product with fewer spends its time on packing the weights."""
_MOST_TAPS = 1024
_COLUMNS_PER_ELEMENT = 8
_PRODUCTS_PER_ELEMENT = 512
"""So many of each take about the time of one element of `table_cost`."""
_WORTH_NARROWING = 64
"""The products for each element of the operands and the result from which float32 repays its checks."""


class _Tile(NamedTuple):
    samples: slice
    groups: slice
    rows: slice
    """Of the windows along the first spatial axis."""


class Tiles:
    """Images are [N, C, sizes], features [N, M, windows] and weights [M, C/group, kernel], all in float64."""

    def __init__(self, batch: int, w: Shape, group: int, axes: tuple[Axis, ...]) -> None:
        self.batch, self.w, self.group, self.axes = batch, w, group, axes
        self.depth, self.filters = prod(w[1:]), w[0] // group
        self.windows = tuple(axis.windows for axis in axes)
        self.padded = (batch, group, w[1], *[(axis.windows - 1) * axis.stride + axis.span for axis in axes])
        self.columns = batch * group * self.depth * prod(self.windows)
        row = prod(self.windows[1:])
        self.rows = min(self.windows[0], max(_TILE // (self.depth * row), -(-_LEAST_WINDOWS // row)))
        self.tile = self.depth * self.rows * row

    @property
    def cost(self) -> int:
        work = self.columns // _COLUMNS_PER_ELEMENT, self.columns * self.filters // _PRODUCTS_PER_ELEMENT
        return max(prod(self.padded), self.tile, *work)

    def features(self, image: Array, w: Array) -> Array:
        dtype = self._exact_type(image, w, self.depth)
        windows, filters = self._windows(self._pad(image, dtype)), self._filters(w, dtype)
        features = np.empty((self.batch, self.w[0], *self.windows))
        for tile in self._tiles():
            self._of_features(features, tile)[...] = filters[tile.groups] @ self._columns(windows, tile)
        return features

    def image(self, features: Array, w: Array) -> Array:
        dtype = self._exact_type(features, w, self.filters * prod(self.w[2:]))
        padded, filters = np.zeros(self.padded, dtype), self._filters(w, dtype).swapaxes(1, 2)
        windows = self._windows(padded)
        for tile in self._tiles():
            target = self._of_windows(windows, tile)
            columns = filters[tile.groups] @ self._of_features(features, tile).astype(dtype, copy=False)
            columns = columns.reshape(target.shape)
            for taps in self._disjoint_taps():
                target[:, :, :, *taps] += columns[:, :, :, *taps]
        image = np.zeros((*self.padded[:3], *[axis.size for axis in self.axes]))
        inside, read = self._overlap()
        image[read] = padded[inside]
        return image.reshape(self.batch, -1, *image.shape[3:])

    def weights(self, features: Array, image: Array) -> Array:
        dtype = self._exact_type(features, image, self.batch * prod(self.windows))
        windows = self._windows(self._pad(image, dtype))
        w = np.zeros((self.group, self.filters, self.depth), dtype)
        for tile in self._tiles():
            rows = self._of_features(features, tile).astype(dtype, copy=False)
            groups = rows.shape[1]
            # The tile's samples are summed by the product itself.
            columns = self._columns(windows, tile).transpose(1, 0, 3, 2).reshape(groups, -1, self.depth)
            w[tile.groups] += rows.transpose(1, 2, 0, 3).reshape(groups, self.filters, -1) @ columns
        return w.astype(np.float64, copy=False).reshape(self.w)

    def _exact_type(self, a: Array, b: Array, count: int) -> type[np.floating]:
        """float32 if it holds every sum of `count` products of `a` and `b`, in any order."""
        elements = prod(self.padded) + prod(self.w) + self.batch * self.w[0] * prod(self.windows)
        if self.columns * max(self.filters, _COLUMNS_PER_ELEMENT) < _WORTH_NARROWING * elements:
            return np.float64
        peaks = [np.maximum(np.maximum(each.max(), -each.min()), 1) for each in (a, b)]
        return np.float32 if count * peaks[0] * peaks[1] <= 2**24 and is_whole(a) and is_whole(b) else np.float64

    def _filters(self, w: Array, dtype: type[np.floating]) -> Array:
        return w.astype(dtype, copy=False).reshape(self.group, self.filters, self.depth)

    def _overlap(self) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
        """The part that the padded image and the image share, within each of the two."""
        inside, read = [slice(None)] * 3, [slice(None)] * 3
        for axis, length in zip(self.axes, self.padded[3:], strict=True):
            start = max(axis.begin, 0)
            stop = max(start, min(axis.begin + axis.size, length))
            inside.append(slice(start, stop))
            read.append(slice(start - axis.begin, stop - axis.begin))
        return tuple(inside), tuple(read)

    def _pad(self, image: Array, dtype: type[np.floating]) -> Array:
        image = image.reshape(*self.padded[:3], *image.shape[2:])
        if image.shape == self.padded and not any(axis.begin for axis in self.axes):
            return image.astype(dtype, copy=False)
        padded = np.zeros(self.padded, dtype)
        inside, read = self._overlap()
        padded[inside] = image[read]
        return padded

    def _windows(self, padded: Array) -> Array:
        """A view of [N, group, C/group, kernel, windows]."""
        pitches = padded.strides[3:]
        taps = [pitch * axis.dilation for pitch, axis in zip(pitches, self.axes, strict=True)]
        steps = [pitch * axis.stride for pitch, axis in zip(pitches, self.axes, strict=True)]
        return as_strided(padded, (*self.padded[:3], *self.w[2:], *self.windows), (*padded.strides[:3], *taps, *steps))

    def _disjoint_taps(self) -> Iterator[tuple[slice, ...]]:
        """Blocks of the kernel within which no two taps of any windows read the same element."""
        blocks = [_runs(axis.kernel, axis.stride // gcd(axis.stride, axis.dilation)) for axis in self.axes]
        return product(*blocks)

    def _tiles(self) -> Iterator[_Tile]:
        groups = max(1, _TILE // max(self.tile, self.tile * self.filters // self.depth))
        runs = (
            _runs(self.batch, max(1, groups // self.group)),
            _runs(self.group, groups),
            _runs(self.windows[0], self.rows),
        )
        return map(_Tile._make, product(*runs))

    def _of_windows(self, windows: Array, tile: _Tile) -> Array:
        return windows[tile.samples, tile.groups, :, *[slice(None)] * len(self.axes), tile.rows]

    def _columns(self, windows: Array, tile: _Tile) -> Array:
        part = self._of_windows(windows, tile)
        return np.ascontiguousarray(part).reshape(*part.shape[:2], self.depth, -1)

    def _of_features(self, features: Array, tile: _Tile) -> Array:
        """[samples, groups, filters, windows], which is a view if `features` is contiguous."""
        row = prod(self.windows[1:])
        grouped = features.reshape(self.batch, self.group, self.filters, -1)
        return grouped[tile.samples, tile.groups, :, tile.rows.start * row : tile.rows.stop * row]


def tiles_for(batch: int, w: Shape, group: int, axes: tuple[Axis, ...]) -> Tiles | None:
    """None if the convolution is small, or its padding is vast: unlike a table of taps, tiles build the padding."""
    columns = batch * group * prod(w[1:]) * prod([axis.windows for axis in axes])
    if columns < _LEAST_COLUMNS or not 0 < group <= w[0] or prod(w[2:]) > _MOST_TAPS:
        return None
    if any(min(axis.size, axis.windows) < 1 or max(axis) >= 2**31 for axis in axes):
        return None
    tiles = Tiles(batch, w, group, axes)
    image = batch * group * w[1] * prod([axis.size for axis in axes])
    return tiles if prod(tiles.padded) <= max(4 * image, columns) else None


def _runs(count: int, length: int) -> list[slice]:
    return [slice(start, start + length) for start in range(0, count, length)]
