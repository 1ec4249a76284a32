"""MaxPool: the largest input element of each window, and where it lies."""

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.families.maxima import index_among
from convfuzz.oracles.families.pooling import POOL_ATTRS, check_pool
from convfuzz.oracles.model import Array, Convention, Zone, is_float, limits
from convfuzz.oracles.numerics.numbers import Numbers, subnormal_sizes
from convfuzz.oracles.numerics.sums import total
from convfuzz.oracles.numerics.taps import OUTSIDE, Taps
from convfuzz.oracles.numerics.windows import overlap
from convfuzz.oracles.schema import IEEE_FLOATS, Attr, Family, Input, Operator

_NAN_AMONG_NUMBERS = "the maximum of NaN and numbers is NaN, or the largest of the numbers"


def check(call: Call) -> Plan | None:
    pool = check_pool(call, drops_last=call.opset >= 22)
    if pool is None:
        return None
    shape = pool.shape

    def compute(inputs: Inputs) -> Numbers:
        x, taps = inputs["x"], Taps(pool.axes, compact=True)
        y = taps.gather(x.values.astype(np.float64), -np.inf).max(axis=1).reshape(shape)
        has_nan = np.isnan(y)
        if has_nan.any():
            y = np.fmax.reduce(taps.gather(x.values.astype(np.float64), np.nan), axis=1).reshape(shape)
        error = None if x.error is None else taps.gather(x.error).max(axis=1).reshape(shape)
        if (lost := subnormal_sizes(x.values, call.result)) is not None:
            # Read as zero, a subnormal ties with every other and with zero. A normal maximum stays what it is.
            lowest = taps.gather(np.where(x.values < 0, -lost, 0.0)).min(axis=1).reshape(shape)
            spread = np.maximum(np.abs(y), y - lowest)
            slack = np.where(np.abs(y) < call.form.flushed, spread, 0.0)
            error = slack if error is None else error + slack
        # IEEE 754 has a maximum that keeps a NaN and one that skips it. Both give NaN if there is nothing else.
        is_mixed = has_nan & ~np.isnan(y)
        is_empty = (taps.table >= OUTSIDE).all(axis=0).reshape(shape[2:])
        if not is_empty.any():
            return Numbers(y, error, None, x.step).one_of(_NAN_AMONG_NUMBERS, is_mixed, y, np.nan)
        nothing = _maxima_of_nothing(call)
        y = np.where(is_empty, nothing[0], y)
        others = [np.where(is_empty, each, np.nan) for each in nothing[1:] or nothing]
        return Numbers(y, error, None, x.step).one_of(Zone.EMPTY_WINDOW.value, is_empty | is_mixed, y, *others)

    def indices(inputs: Inputs) -> Numbers:
        taps = Taps(pool.axes, compact=True)

        def index_of(tap: Array) -> Array:
            places = np.minimum(np.take_along_axis(taps.table, tap, axis=0), max(taps.size - 1, 0))
            if call.attrs.get("storage_order") and taps.size:
                # Not `unravel_index`: NumPy 2.4's is wrong beyond 8,192 indices if their last axis has size 1.
                places = np.arange(taps.size).reshape(pool.x[2:], order="F").ravel()[places]
            return np.reshape(places + taps.size * np.arange(len(places))[:, None], shape)

        return index_among(_candidates(inputs["x"], taps, call.result), index_of)

    def adjoint(inputs: Inputs, dy: Numbers) -> Inputs:
        taps = Taps(pool.axes, compact=True)
        candidates = _candidates(inputs["x"], taps, call.result)
        tied = candidates & (candidates.sum(axis=1, keepdims=True) > 1)

        def add_up(gradient: Array) -> Array:
            columns = np.where(candidates, gradient.reshape(len(candidates), 1, -1), 0.0)
            return taps.scatter(columns).reshape(pool.x)

        count = overlap(pool.axes)
        dx = total(add_up, dy, call.form, count=count, stores=call.arithmetic.overlap_stores(count))
        return {"x": dx.freed(taps.scatter(tied.astype(np.float64)).reshape(pool.x) > 0)}

    return Plan(shape, compute, pool.cost, adjoint, indices)


def _maxima_of_nothing(call: Call) -> tuple[float, ...]:
    """What may stand for a window without an element: the least value there is, no number, or an empty sum."""
    dtype = call.result or ""
    lowest = float(limits(dtype)[0])
    if not is_float(dtype):
        return lowest, 0.0
    if Convention.PADS_WITH_NEGATIVE_INFINITY in call.arithmetic.conventions:
        return (-np.inf,)
    return -np.inf, lowest, np.nan, 0.0


def _candidates(x: Numbers, taps: Taps, dtype: str | None) -> Array:
    """[rows, taps, windows]: the taps that may hold their window's maximum, as any NaN may."""
    values = taps.gather(x.values.astype(np.float64), -np.inf)
    error = 0.0 if x.error is None else taps.gather(x.error)
    if (lost := subnormal_sizes(values, dtype)) is not None:
        values = np.where(lost > 0, 0.0, values)
    floor = np.fmax.reduce(values - error, axis=1, keepdims=True)
    candidates: Array = ~(values + error < floor)
    return candidates & (taps.table < OUTSIDE)


MAX_POOL = Operator(
    "MaxPool",
    check,
    family=Family.POOL,
    opsets=(7, 8, 10, 11, 12, 22),
    takes=(Input("x", {7: IEEE_FLOATS, 12: ("int8", "uint8"), 22: ("bfloat16",)}),),
    attrs={**POOL_ATTRS, "dilations": Attr(tuple, since=10), "storage_order": Attr(bool, since=8)},
    indices_since=8,
    selects=True,
    differentiable=("x",),
)
