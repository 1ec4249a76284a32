"""Tensor contents: small integers that every type sums exactly, real numbers, and special values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import isqrt, prod
from typing import Literal

import ml_dtypes
import numpy as np

from convfuzz.oracles.model import DTYPES, FLOATS, Array, Shape, is_float, limits
from convfuzz.strategies.support.features import ordinary_values

from .choices import Aspect, Choices

Style = Literal["integers", "real", "special"]
Sign = Literal["mixed", "negative", "positive"]

_EXACT_SUMS = {"float16": 2**11, "bfloat16": 2**8}
_REAL_TERMS = {"float16": 96, "bfloat16": 16}
"""Among more real terms than these, a lost one hides in the rounding of the others."""


def cast(values: Array, dtype: str) -> Array:
    with np.errstate(all="ignore"):
        return (values if dtype in FLOATS else values.astype(np.float64)).astype(DTYPES[dtype])


def sample(c: Choices, table: Array, shape: Shape) -> Array:
    """Entries of a table of at most 256. Raw bits are used because NumPy keeps only their stream stable."""
    count = prod(shape)
    picks = c.noise.random_raw(count // 8 + 1).astype("<u8", copy=False).view(np.uint8)
    return table.take(picks[:count], mode="wrap" if len(table) < 256 else "clip").reshape(shape)


def uniform(c: Choices, shape: Shape, low: float, high: float) -> Array:
    return (c.noise.random_raw(prod(shape)) * ((high - low) / 2**64) + low).reshape(shape)


@cache
def _integer_table(dtype: str, low: int, high: int, zeros: int) -> Array:
    least, most = limits(dtype)
    if dtype == "float8_e8m0fnu":
        return cast(np.resize(2.0 ** np.arange(-4, 8), 256), dtype)
    if least >= 0 > low:
        low, high = 0, high - low
    values = np.arange(max(low, least), min(high, most) + 1)
    if len(values) > 256:
        values = np.linspace(values[0], values[-1], 256).round()
    elif len(values) > 2:
        values = values[values != 0]
    table = np.resize(values, 256)
    table[:zeros] = 0
    return cast(table, dtype)


def integers(c: Choices, shape: Shape, dtype: str, low: int, high: int, zeros: int = 4) -> Array:
    """Integers in [low, high], of which `zeros` in 256 are 0: a zero hides a misplaced term."""
    return sample(c, _integer_table(dtype, low, high, zeros), shape)


@cache
def special_values(dtype: str, finite: bool = False) -> Array:
    if not is_float(dtype):
        least, most = limits(dtype)
        # The last two are the first integers that float32 and float64 cannot hold.
        extremes = [least, most, 0, least + 1, most - 1, min(most, 2**24 + 1), min(most, 2**53 + 1)]
        return np.array(extremes, DTYPES[dtype])
    info = ml_dtypes.finfo(DTYPES[dtype])  # type: ignore[no-untyped-call]
    values = [-0.0, 0.0, *map(float, (info.max, info.min, info.smallest_subnormal, info.tiny))]
    return cast(np.array(values if finite or dtype not in FLOATS else [*values, np.nan, np.inf, -np.inf] * 2), dtype)


def special_value(c: Choices, dtype: str, *, finite: bool = False) -> Array:
    table = special_values(dtype, finite)
    return sample(c, ordinary_values(table) if c.support.finite else table, ())


def sprinkle(c: Choices, data: Array, table: Array) -> Array:
    """Overwrite a few elements, or now and then many, with entries of `table`."""
    if c.support.finite:
        table = ordinary_values(table)
    if data.size and table.size:
        count = data.size if c.chance(15) else c.between(1, 3)
        places = (c.noise.random_raw(count) % data.size).astype(np.intp)
        data = np.array(data)
        data.reshape(-1)[places] = sample(c, table, (count,))
    return data


@dataclass(frozen=True)
class Data:
    """The kind of values that one case holds."""

    dtype: str
    style: Style = "integers"
    sign: Sign = "mixed"

    @staticmethod
    def draw(c: Choices, dtype: str) -> "Data":
        style: Style = "integers"
        if c.uses(Aspect.REAL_DATA, 20) and dtype in FLOATS:
            style = "real"
        elif c.chance(10 if dtype in FLOATS else 35):
            style = "special"
        signs: dict[Sign, int] = {"mixed": 76, "negative": 16, "positive": 8}
        return Data(dtype, style, c.weighted(signs))

    def plain(self, c: Choices, shape: Shape, peak: int = 100, *, sign: Sign = "mixed", zeros: int = 4) -> Array:
        """Finite values of magnitude up to `peak`."""
        low, high = {"mixed": (-peak, peak), "negative": (-peak, -1), "positive": (1, peak)}[sign]
        if self.style == "real":
            scale = c.pick((1, 1, 1, 4, 1 / 64)) / peak
            return cast(uniform(c, shape, low * scale, high * scale), self.dtype)
        return integers(c, shape, self.dtype, low, high, zeros if sign == "mixed" else 0)

    def input(self, c: Choices, shape: Shape, peak: int = 100, *, finite: bool = False) -> Array:
        data = self.plain(c, shape, peak, sign=self.sign)
        return sprinkle(c, data, special_values(self.dtype, finite)) if self.style == "special" else data

    def factors(self, c: Choices, x: Shape, w: Shape, terms: int, headroom: int = 1) -> tuple[Array, Array]:
        """An input and weights whose sums of `terms` products are exact, even when `headroom` times as large."""
        room = _EXACT_SUMS.get(self.dtype, 2**24) * 3 // (4 * headroom)
        peak = max(1, min(9, isqrt(room // max(terms, 1))))
        zeros = max(4, min(255, 256 - 200 * room // max(terms, 1))) if terms > room else 4
        image, weights = self.input(c, x, peak), self.plain(c, w, peak, zeros=zeros)
        if self.style == "real" and terms > _REAL_TERMS.get(self.dtype, terms):
            weights = _thinned(c, weights, _REAL_TERMS[self.dtype] / terms)
        return image, weights


def _thinned(c: Choices, values: Array, share: float) -> Array:
    """Keeps about this share of the elements, and at least one. The others become 0."""
    kept = uniform(c, values.shape, 0, 1) < share
    if kept.size:
        kept.flat[c.below(kept.size)] = True
    return np.where(kept, values, np.zeros((), values.dtype))


def vector(values: Sequence[int], dtype: str = "int64") -> Array:
    return np.array(values, DTYPES[dtype])
