"""torch's lp_pool: the p-th root of each window's sum of x^p, for any real p but 0.

Unlike ONNX's LpPool it keeps signs, so that p = 1 is a plain sum and an odd root of a negative sum is negative.
A negative number has no real fractional power, so there its magnitude counts, as in the documented limit p = inf.
"""

from math import isinf, isnan

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.families.maxima import Maxima
from convfuzz.oracles.families.planes import ANY_DIMS, DIMS_ATTR, TORCH_FLOATS, read_planes
from convfuzz.oracles.families.window import output_sizes, read_window
from convfuzz.oracles.model import DTYPES, Array, Rule, Shape, Zone
from convfuzz.oracles.numerics import Axis, Numbers, Taps, overlap, profile, table_cost, total
from convfuzz.oracles.schema import Attr, Family, Input, Operator

_POW = 4
"""The roundings that a library's `pow` is worth: two units in the last place."""
_PRODUCTS = 3
"""The stores of a power: a kernel may multiply out a square or a cube, or invert one."""
_MEAN = 5
"""A kernel may average the powers, which takes three roundings, and multiply by the rounded number of taps."""


def check(call: Call) -> Plan | None:
    p = call.attrs.get("norm_type", 2.0)
    call.require(p != 0, Rule.NORM_NONZERO)
    call.doubt(isnan(p), Zone.NAN_NORM)
    planes = read_planes(call, ANY_DIMS)
    window = read_window(call, call.attrs.get("kernel_shape"), (len(planes.image),) if planes else ())
    if planes is None or window is None:
        return None
    axes = window.slide(planes.image, ceil=bool(call.attrs.get("ceil_mode")))
    if not output_sizes(call, window, tuple(axis.windows for axis in axes)):
        return None
    axes = tuple(axis._replace(windows=min(axis.windows, -(-axis.size // axis.stride))) for axis in axes)
    shape = (*planes.lead, *(axis.windows for axis in axes))
    pool = _Limit if isinf(p) else _Roots
    return Plan(
        shape,
        lambda inputs: pool(call, axes, shape, p, inputs).forward(),
        table_cost(axes, planes.rows, compact=True),
        lambda inputs, dy: {"x": pool(call, axes, shape, p, inputs).backward(dy)},
    )


class _Limit:
    """The largest magnitude at p = inf, and the smallest at p = -inf."""

    def __init__(self, call: Call, axes: tuple[Axis, ...], shape: Shape, p: float, inputs: Inputs) -> None:
        self.sign, self.x, self.overlap = np.sign(p), inputs["x"].values.astype(np.float64), overlap(axes)
        self.flushed = call.form.flushed
        sizes = Numbers(self.sign * np.abs(self.x), inputs["x"].error)
        self.maxima = Maxima(call, Taps(axes, compact=True), sizes, shape)

    def forward(self) -> Numbers:
        y = self.maxima.values()
        return y._replace(values=np.abs(y.values))

    def backward(self, dy: Numbers) -> Numbers:
        dx = self.maxima.gradient(dy, self.overlap)
        return Numbers(dx.values * np.sign(self.x), dx.error).freed((self.x != 0) & (np.abs(self.x) < self.flushed))


class _Roots:
    """Arrays are [rows, taps, windows]. A drift is the logarithm of the factor by which rounding can move a value."""

    def __init__(self, call: Call, axes: tuple[Axis, ...], shape: Shape, p: float, inputs: Inputs) -> None:
        self.call, self.axes, self.shape, self.p = call, axes, shape, p
        self.taps, self.x, form = Taps(axes, compact=True), profile(inputs["x"], call.form), call.form
        self.tiny, self.kernel = max(form.subnormal, form.flushed), np.prod([float(axis.kernel) for axis in axes])
        # One rounding to the type, and one in the accumulator. In float64 the reference rounds as often as a kernel.
        self.store = form.unit * (2 if call.result == "float64" else 1)
        self.step = min(self.store, 2.0**-24)

        x = self.x
        self.signs = np.sign(x.values) if p % 2 == 1 else np.ones(x.values.shape)
        powers = np.abs(x.values) ** p
        drift = self._drift(powers, p) + _MEAN * self.store + len(self.taps.table) * self.step
        errors = np.where(np.isfinite(x.values), powers * np.expm1(drift), 0.0)
        if x.error is not None:
            ends = (np.maximum(x.sizes - x.error, 0) ** p, (x.sizes + x.error) ** p)
            errors = errors + np.where(x.error > 0, 2 * np.maximum(*(np.abs(end - powers) for end in ends)), 0.0)
        self.sums, self.mass = self._add(self.signs * powers), self._add(np.where(np.isfinite(x.values), powers, 0.0))
        # Each power may underflow, and so may their mean. Zeros stay what they are.
        self.is_zero = self._add(np.abs(x.values) + (0.0 if x.error is None else x.error)) == 0
        self.slack = self._add(errors) + np.where(self.is_zero, 0.0, 2 * self.kernel * self.tiny)
        self.overflows = ~(self.mass + self.slack <= form.largest)

    def _add(self, values: Array) -> Array:
        sums: Array = self.taps.gather(values).sum(axis=1, keepdims=True)
        return sums

    def _drift(self, result: Array, exponent: float) -> Array:
        """Of a power whose exponent may be held in the tensor's type."""
        held = float(np.array(exponent).astype(DTYPES[self.call.result or ""]))
        rounding = max(abs(held / exponent - 1), self.step) if exponent else 0.0
        logs = np.abs(np.log(np.where(np.isfinite(result) & (result > 0), result, 1.0)))
        drift: Array = _PRODUCTS * self.store + _POW * self.step + rounding * logs
        return drift

    def _root(self, sums: Array) -> Array:
        sums = sums if self.p % 2 == 1 else np.maximum(sums, 0.0)
        roots: Array = np.where(sums < 0, -1.0, 1.0) * np.abs(sums) ** (1 / self.p)
        return roots

    def forward(self) -> Numbers:
        y = self._root(self.sums)
        ends = [self._root(self.sums + side * self.slack) for side in (-1, 1)]
        error = np.maximum(
            *(np.abs(end - y) + np.abs(end) * np.expm1(self._drift(abs(end), 1 / self.p)) for end in ends)
        )
        error = np.where(np.isfinite(self.sums), error + self.tiny, 0.0)
        unknown = self.overflows | (np.isfinite(self.sums) & ~(np.abs(y) + error <= self.call.form.largest))
        if self.p < 0:
            unknown |= np.abs(self.sums) <= self.slack
        # A root that loses one of K equal powers moves by about 1 / (p * K).
        loss = np.where(np.isfinite(y), np.abs(y), 0.0).reshape(self.shape) / abs(self.p * len(self.taps.table))
        result = Numbers(y.reshape(self.shape), error.reshape(self.shape), loss=lambda: loss)
        return result.freed(unknown.reshape(self.shape))

    def backward(self, dy: Numbers) -> Numbers:
        """Each tap gets dy * |sum|^(1/p - 1) * |x|^(p - 1), with the sign of x unless p is odd.

        torch documents a gradient of 0 for a sum of 0. That binds a window of zeros; a sum that cancels may round.
        """
        p, x, form = self.p, self.x, self.call.form
        upstream = dy.values.astype(np.float64).reshape(self.sums.shape)
        steepness, signs = x.sizes ** (p - 1), np.sign(x.values) if p % 2 != 1 else 1.0
        weights, slopes = np.abs(self.sums) ** (1 / p - 1), self.taps.gather(steepness)
        shares = upstream * weights * self.taps.gather(steepness * signs)

        doubt = abs(1 / p - 1) * -np.log1p(-self.slack / np.abs(self.sums))
        # The exponent 1/p - 1 may be worked out from a rounded 1/p, and likewise p - 1.
        drift = doubt + self._drift(weights, 1 / p - 1) + self._drift(np.abs(self.sums) ** (1 / p), 1 / p)
        drift = (
            drift + self._drift(slopes, p - 1) + self.taps.gather(self._drift(x.sizes**p, p)) + 2 * _MEAN * self.store
        )
        # A factor that underflows is still multiplied by the others.
        scale = max(abs(p), 1 / abs(p)) * (self.kernel + _MEAN)
        underflow = self.tiny * scale * (1 + slopes) * (1 + np.abs(upstream)) * (1 + weights)
        error = np.abs(shares) * np.expm1(drift) + underflow

        unknown = self.overflows | ~np.isfinite(error) | ~(np.abs(self.sums) > self.slack)
        unknown |= (1 + np.abs(upstream)) * weights * scale > form.largest / 2
        if x.error is not None or dy.error is not None:
            unknown[:] = True
        silent = np.broadcast_to(self.is_zero & (p > 0), shares.shape)
        terms = Numbers(
            np.where(unknown | silent, 0.0, shares), np.where(silent, 0.0, np.where(unknown, np.inf, error))
        )

        def add_up(columns: Array) -> Array:
            return self.taps.scatter(columns).reshape(x.values.shape)

        count = overlap(self.axes)
        dx = total(add_up, terms, form, count=count, stores=self.call.arithmetic.overlap_stores(count))
        # A slope that overflows may be multiplied by zero, even where no window reads its element.
        return dx.freed((abs(p) * steepness > form.largest / 2) & (add_up(silent.astype(np.float64)) == 0))


TORCH_LP_POOL = Operator(
    "TorchLpPool",
    check,
    family=Family.POOL,
    domain="torch",
    opsets=(7,),
    takes=(Input("x", TORCH_FLOATS),),
    attrs={
        "norm_type": Attr(float),
        "kernel_shape": Attr(tuple, required=True),
        "strides": Attr(tuple),
        "ceil_mode": Attr(bool),
        **DIMS_ATTR,
    },
    differentiable=("x",),
    exponent="norm_type",
    dims=ANY_DIMS,
    minor=True,
)
