"""Where a window's maximum lies, and the maxima of torch's own pools."""

from collections.abc import Callable

import numpy as np

from convfuzz.oracles.call import Call
from convfuzz.oracles.model import Array, Shape
from convfuzz.oracles.numerics import OUTSIDE, Numbers, Taps, total
from convfuzz.oracles.numerics.numbers import subnormal_sizes

_TIED_MAXIMA = "the index of a maximum that a window holds several times is that of any"


def index_among(candidates: Array, index_of: Callable[[Array], Array]) -> Numbers:
    """`candidates` marks the maxima as [rows, taps, windows]. `index_of` takes a tap's number for each window."""
    counts, places = candidates.sum(axis=1), index_of(candidates.argmax(axis=1))
    first = Numbers(places).freed((counts == 0).reshape(places.shape))
    if (most := int(counts.max())) < 2:
        return first
    in_order = np.argsort(~candidates, axis=1, kind="stable")
    tied = [index_of(np.where(counts > rank, in_order[:, rank], in_order[:, 0])) for rank in range(most)]
    return first.one_of(_TIED_MAXIMA, (counts > 1).reshape(places.shape), *tied)


class Maxima:
    """The largest of `x` in each window of `taps`. torch's kernels all keep a NaN, and count an index within its plane.

    Arrays are [rows, taps, windows].
    """

    def __init__(self, call: Call, taps: Taps, x: Numbers, shape: Shape) -> None:
        self._call, self._taps, self._shape, self._input_shape = call, taps, shape, x.values.shape
        self._step = x.step
        values = taps.gather(x.values.astype(np.float64), -np.inf)
        self._values = values.max(axis=1, keepdims=True)
        error = None if x.error is None else taps.gather(x.error)
        if (lost := subnormal_sizes(values, call.result)) is not None:
            error = lost if error is None else error + lost
        self._error = None
        low = high = values
        if error is not None:
            low, high = np.where(np.isinf(error), -np.inf, values - error), values + error
            spread = np.fmax(
                high.max(axis=1, keepdims=True) - self._values, self._values - low.max(axis=1, keepdims=True)
            )
            self._error = np.nan_to_num(spread, nan=0.0, posinf=np.inf).reshape(shape)
        reaches = (high >= low.max(axis=1, keepdims=True)) | np.isnan(high)
        self._candidates = reaches & (taps.table < OUTSIDE)

    def values(self) -> Numbers:
        return Numbers(self._values.reshape(self._shape), self._error, None, self._step)

    def indices(self, plane: int) -> Numbers:
        def index_of(tap: Array) -> Array:
            return np.reshape(np.take_along_axis(self._taps.table, tap, axis=0) % plane, self._shape)

        return index_among(self._candidates, index_of)

    def gradient(self, dy: Numbers, overlap: int) -> Numbers:
        """At most `overlap` windows hold one element. The gradient of tied inputs is free."""
        candidates, taps = self._candidates, self._taps

        def spread(columns: Array) -> Array:
            return taps.scatter(columns.astype(np.float64, copy=False)).reshape(self._input_shape)

        def add_up(gradient: Array) -> Array:
            return spread(np.where(candidates, gradient.reshape(len(candidates), 1, -1), 0.0))

        dx = total(add_up, dy, self._call.form, count=overlap, stores=self._call.arithmetic.overlap_stores(overlap))
        return dx.freed(spread(candidates & (candidates.sum(axis=1, keepdims=True) > 1)) > 0)
