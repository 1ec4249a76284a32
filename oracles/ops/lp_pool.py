"""LpPool: the Lp norm of each window, (sum of |x|^p)^(1/p). Padding adds nothing to it."""

from typing import NamedTuple

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.families.pooling import POOL_ATTRS, Pool, check_pool
from convfuzz.oracles.model import Array
from convfuzz.oracles.numerics import Numbers, Taps, overlap, profile, total
from convfuzz.oracles.schema import WINDOW_TYPES, Attr, Family, Input, Operator

NOT_A_NORM = "p is not positive, so there is no Lp norm"

_POW = 4
"""The roundings that a library's `pow` is worth: two units in the last place."""
_MEAN = 5
"""A kernel may average the powers, which takes three roundings, and multiply by the rounded number of taps."""


def check(call: Call) -> Plan | None:
    p = call.attrs.get("p", 2)
    pool = check_pool(call, drops_last=False)
    call.doubt(p < 1, NOT_A_NORM)
    if pool is None:
        return None

    def compute(inputs: Inputs) -> Numbers:
        return _Norms(call, pool, p).forward(inputs["x"])

    def adjoint(inputs: Inputs, dy: Numbers) -> Inputs:
        return {"x": _Norms(call, pool, p).backward(inputs["x"], dy)}

    return Plan(pool.shape, compute, pool.cost, adjoint)


class _Sums(NamedTuple):
    """Each window's sum of powers, and the range in which a kernel may find it before it rounds."""

    true: Array
    low: Array
    high: Array
    overflows: Array


class _Norms:
    """Arrays are [rows, taps, windows]. A drift is the logarithm of the factor by which rounding can move a value."""

    def __init__(self, call: Call, pool: Pool, p: int) -> None:
        self.pool, self.p, self.taps = pool, float(p), Taps(pool.axes, compact=True)
        self.form, self.arithmetic = call.form, call.arithmetic
        self.tiny = max(self.form.subnormal, self.form.flushed)
        self.kernel = np.prod([float(axis.kernel) for axis in pool.axes])
        # One rounding to the type, and one in the accumulator. In float64 the reference rounds as often as a kernel.
        self.store = self.form.unit * (2 if call.result == "float64" else 1)
        self.step = self.store if call.arithmetic.narrow else min(self.store, 2.0**-24)
        # The exponents p and 1/p may be held in the type, which is exact only for a power of two.
        self.exponent_unit = self.step if p.bit_count() == 1 else self.store
        # A power may be p - 1 products.
        self.sum_drift = (self.p + _MEAN) * self.store + (len(self.taps.table) + _POW) * self.step

    def forward(self, x: Numbers) -> Numbers:
        """The root divides the sum's drift by p. It adds its own, and that of the rounded exponents."""
        sums = self._sums(x)
        y, low, high = (each ** (1 / self.p) for each in sums[:3])
        drift = self.sum_drift / self.p + self.store + _POW * self.step + 2 * self.exponent_unit * _abs_log(y)
        error = np.maximum(high * np.exp(drift) - y, y - low * np.exp(-drift)) + self.tiny
        error = np.where(np.isfinite(y), error, 0.0)
        shape = self.pool.shape
        # A norm that loses one of K equal powers shrinks by about 1 / (p * K).
        loss = np.where(np.isfinite(y), y, 0.0).reshape(shape) / (self.p * len(self.taps.table))
        return Numbers(y.reshape(shape), error.reshape(shape), loss=lambda: loss).freed(sums.overflows.reshape(shape))

    def backward(self, x: Numbers, dy: Numbers) -> Numbers:
        """Each tap gets dy * sum^(1/p - 1) * sign(x) * |x|^(p - 1): a weight for its window times a slope of its own.

        That is undefined in a window of zeros, and for p = 1 at any zero.
        """
        p, sums, largest = self.p, self._sums(x), self.form.largest
        values = self.taps.gather(x.values.astype(np.float64))
        upstream = dy.values.astype(np.float64).reshape(sums.true.shape)
        weights, slopes = sums.true ** (1 / p - 1), np.abs(values) ** (p - 1)
        shares = upstream * weights * np.sign(values) * slopes

        drift = 2 * self.sum_drift + 2 * self.exponent_unit * (_abs_log(sums.true) + _abs_log(slopes))
        drift = drift + np.log(sums.high / sums.low)
        # A factor that underflows is still multiplied by the others.
        underflow = self.tiny * p * (self.kernel + _MEAN) * (1 + slopes) * (1 + np.abs(upstream)) * (1 + weights)
        error = np.abs(shares) * np.expm1(drift) + underflow

        unknown = sums.overflows | (sums.low == 0) | ~np.isfinite(error)
        unknown |= (1 + np.abs(upstream)) * weights * self.kernel > largest / 2
        if p == 1:
            unknown |= values == 0
        if x.error is not None or dy.error is not None:
            unknown[:] = True

        def add_up(columns: Array) -> Array:
            return self.taps.scatter(columns).reshape(self.pool.x)

        count = overlap(self.pool.axes)
        terms = Numbers(np.where(unknown, 0.0, shares), np.where(unknown, np.inf, error))
        # A slope that overflows may be multiplied by zero, even where no window reads its element.
        steep = p * np.abs(x.values.astype(np.float64)) ** (p - 1) > largest / 2
        return total(add_up, terms, self.form, count=count, stores=self.arithmetic.overlap_stores(count)).freed(steep)

    def _sums(self, x: Numbers) -> _Sums:
        def add_powers(sizes: Array) -> Array:
            powers: Array = self.taps.gather(sizes**self.p).sum(axis=1, keepdims=True)
            return powers

        a = profile(x, self.form)
        spread = 0.0 if a.error is None else a.error
        # Each power may underflow, and so may their mean.
        lost = 2 * self.kernel * self.tiny
        low = np.maximum(add_powers(np.maximum(a.sizes - spread, 0)) - lost, 0)
        high = add_powers(a.sizes + spread) + lost
        overflows = ~(high * np.exp(self.sum_drift) <= self.form.largest)
        return _Sums(add_powers(np.abs(a.values)), low, high, overflows)


def _abs_log(values: Array) -> Array:
    """0 for 0, whose powers do not depend on the exponent."""
    logs: Array = np.abs(np.log(np.where(values > 0, values, 1.0)))
    return logs


LP_POOL = Operator(
    "LpPool",
    check,
    family=Family.POOL,
    opsets=(7, 11, 18, 22),
    takes=(Input("x", WINDOW_TYPES),),
    attrs={**POOL_ATTRS, "ceil_mode": Attr(bool, since=18), "dilations": Attr(tuple, since=18), "p": Attr(int)},
    differentiable=("x",),
    exponent="p",
)
