"""Which input element each tap of each window reads. Padding is never built, so its size costs nothing."""

from collections.abc import Callable
from functools import lru_cache
from math import prod

import numpy as np

from convfuzz.oracles.model import Array

from .windows import Axis

OUTSIDE = 2**48
"""The position of a tap in the padding: past any real one, also after the axes' positions are summed."""

_CACHED_ELEMENTS = 2048
_PYTHON_INTEGER_COST = 64


class Taps:
    """`table[tap, window]` is a position in the flattened spatial axes, or at least OUTSIDE.

    With `compact`, each window lists only as many taps as can lie inside the input, which is all that a pool needs.
    """

    def __init__(self, axes: tuple[Axis, ...], *, compact: bool = False) -> None:
        self.size, self._rank = 1, len(axes)
        table = None
        for axis in reversed(axes):
            build: Callable[[Axis, bool, int], Array] = _positions
            if axis.kernel * axis.windows <= _CACHED_ELEMENTS:
                build = _cached_positions
            outer = build(axis, compact, self.size)
            if table is not None:
                outer = (outer[:, None, :, None] + table[:, None, :]).reshape(len(outer) * len(table), -1)
            table = outer
            self.size *= axis.size
        assert table is not None
        self.table: Array = table

    def gather(self, x: Array, fill: float = 0) -> Array:
        """[..., spatial axes] to [rows, taps, windows]."""
        rows = x.reshape(-1 if self.size else prod(x.shape[: -self._rank]), self.size)
        source = np.empty((len(rows), self.size + 1), x.dtype)
        source[:, :-1] = rows
        source[:, -1] = fill
        return source.take(self.table, axis=1, mode="clip")

    def scatter(self, columns: Array) -> Array:
        """The adjoint of `gather`: [..., taps, windows] summed into [rows, positions]."""
        rows = columns.size // self.table.size
        target = np.zeros((rows, self.size + 1), columns.dtype)
        places = np.arange(0, target.size, self.size + 1)[:, None] + np.minimum(self.table, self.size).ravel()
        np.add.at(target.ravel(), places.ravel(), columns.ravel())
        return target[:, :-1]

    def spread(self, shares: Array) -> Array:
        """Each window's share, added to every position that it reads."""
        return self.scatter(shares.reshape(-1, 1, self.table.shape[1]).repeat(len(self.table), axis=1))


def table_cost(axes: tuple[Axis, ...], rows: int, *, compact: bool = False) -> int:
    """The scratch elements that gathering or scattering `rows` rows needs."""
    if compact:
        cells = prod([_inside(axis) * axis.windows for axis in axes])
    else:
        cells = prod([axis.kernel * axis.windows for axis in axes])
    if cells > _CACHED_ELEMENTS and any(map(_is_huge, axes)):
        rows = max(rows, _PYTHON_INTEGER_COST)
    return max(rows, 1) * cells


def _inside(axis: Axis) -> int:
    return min(axis.kernel, -(-axis.size // axis.dilation)) or 1


def _is_huge(axis: Axis) -> bool:
    return axis.windows * axis.stride + axis.kernel * axis.dilation + abs(axis.begin) >= 2**61


def _positions(axis: Axis, compact: bool, pitch: int) -> Array:
    dtype = object if _is_huge(axis) else np.int64
    starts = np.arange(axis.windows, dtype=dtype) * axis.stride - axis.begin
    taps = np.arange(_inside(axis) if compact else axis.kernel, dtype=dtype)[:, None]
    if compact:
        taps = taps + np.maximum(-(starts // axis.dilation), 0)
    positions = starts + taps * axis.dilation
    inside = (positions >= 0) & (positions < axis.size)
    if compact:
        inside &= taps < axis.kernel
    table = np.where(inside, positions * pitch, OUTSIDE).astype(np.int64, copy=False)
    table.flags.writeable = False
    return table


_cached_positions = lru_cache(maxsize=8192)(_positions)
