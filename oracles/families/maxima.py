"""The maxima of torch's own pools. Their kernels all keep a NaN, and count an index within its plane."""

import numpy as np

from convfuzz.oracles.call import Call
from convfuzz.oracles.model import Array, Shape
from convfuzz.oracles.numerics import OUTSIDE, Numbers, Taps, total
from convfuzz.oracles.numerics.numbers import subnormal_sizes


class Maxima:
    """The largest of `x` in each window of `taps`. Arrays are [rows, taps, windows]."""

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
        """Among several maxima, any place from the first to the last will do."""
        places = self._taps.table % plane
        first = np.where(self._candidates, places, plane).min(axis=1).reshape(self._shape)
        last = np.where(self._candidates, places, -1).max(axis=1).reshape(self._shape)
        return Numbers(first) if np.array_equal(first, last) else Numbers((first + last) / 2, (last - first) / 2)

    def gradient(self, dy: Numbers, overlap: int) -> Numbers:
        """At most `overlap` windows hold one element. The gradient of tied inputs is free."""
        candidates, taps = self._candidates, self._taps

        def spread(columns: Array) -> Array:
            return taps.scatter(columns.astype(np.float64, copy=False)).reshape(self._input_shape)

        def add_up(gradient: Array) -> Array:
            return spread(np.where(candidates, gradient.reshape(len(candidates), 1, -1), 0.0))

        dx = total(add_up, dy, self._call.form, count=overlap, stores=self._call.arithmetic.overlap_stores(overlap))
        return dx.freed(spread(candidates & (candidates.sum(axis=1, keepdims=True) > 1)) > 0)
