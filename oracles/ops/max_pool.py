"""MaxPool: the largest input element of each window, and where it lies."""

from math import prod

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.families.pooling import POOL_ATTRS, check_pool
from convfuzz.oracles.model.dtypes import Array
from convfuzz.oracles.numerics.numbers import Numbers, subnormal_sizes
from convfuzz.oracles.numerics.sums import total
from convfuzz.oracles.numerics.taps import Taps
from convfuzz.oracles.schema import IEEE_FLOATS, Attr, Family, Input, Operator


def check(call: Call) -> Plan | None:
    pool = check_pool(call, drops_last=call.opset >= 22)
    if pool is None:
        return None
    shape = pool.shape

    def compute(inputs: Inputs) -> Numbers:
        x, taps = inputs["x"], Taps(pool.axes, compact=True)
        y = taps.gather(x.values.astype(np.float64), -np.inf).max(axis=1).reshape(shape)
        error = None if x.error is None else taps.gather(x.error).max(axis=1).reshape(shape)
        if (lost := subnormal_sizes(x.values, call.result)) is not None:
            # Read as zero, a subnormal ties with every other and with zero. A normal maximum stays what it is.
            lowest = taps.gather(np.where(x.values < 0, -lost, 0.0)).min(axis=1).reshape(shape)
            spread = np.maximum(np.abs(y), y - lowest)
            slack = np.where(np.abs(y) < call.form.flushed, spread, 0.0)
            error = slack if error is None else error + slack
        # Kernels may drop a NaN or keep it, and many start from the lowest finite number.
        return Numbers(y, error, None, x.step).freed(~(y > -np.inf))

    def indices(inputs: Inputs) -> Numbers:
        taps = Taps(pool.axes, compact=True)
        candidates = _candidates(inputs["x"], taps, call.result)
        places = np.minimum(np.take_along_axis(taps.table, candidates.argmax(axis=1), axis=0), taps.size - 1)
        if call.attrs.get("storage_order"):
            # Not `unravel_index`: NumPy 2.4's is wrong beyond 8,192 indices if their last axis has size 1.
            places = np.arange(taps.size).reshape(pool.x[2:], order="F").ravel()[places]
        places = places + taps.size * np.arange(len(places))[:, None]
        return Numbers(places.reshape(shape)).freed((candidates.sum(axis=1) != 1).reshape(shape))

    def adjoint(inputs: Inputs, dy: Numbers) -> Inputs:
        taps = Taps(pool.axes, compact=True)
        candidates = _candidates(inputs["x"], taps, call.result)
        tied = candidates & (candidates.sum(axis=1, keepdims=True) > 1)

        def add_up(gradient: Array) -> Array:
            columns = np.where(candidates, gradient.reshape(len(candidates), 1, -1), 0.0)
            return taps.scatter(columns).reshape(pool.x)

        count = prod(min(axis.kernel, axis.windows) for axis in pool.axes)
        dx = total(add_up, dy, call.form, count=count, stores=call.arithmetic.overlap_stores(count))
        return {"x": dx.freed(taps.scatter(tied.astype(np.float64)).reshape(pool.x) > 0)}

    return Plan(shape, compute, pool.cost, adjoint, indices)


def _candidates(x: Numbers, taps: Taps, dtype: str | None) -> Array:
    """[rows, taps, windows]: the taps that may hold their window's maximum. None in a window that is open."""
    values = taps.gather(x.values.astype(np.float64), -np.inf)
    error = 0.0 if x.error is None else taps.gather(x.error)
    if (lost := subnormal_sizes(values, dtype)) is not None:
        values = np.where(lost > 0, 0.0, values)
    floor = (values - error).max(axis=1, keepdims=True)
    candidates: Array = values + error >= floor
    return candidates & (values > -np.inf)


MAX_POOL = Operator(
    "MaxPool",
    check,
    family=Family.POOL,
    opsets=(7, 8, 10, 11, 12, 22),
    takes=(Input("x", {7: IEEE_FLOATS, 12: ("int8", "uint8"), 22: ("bfloat16",)}),),
    attrs={**POOL_ATTRS, "dilations": Attr(tuple, since=10), "storage_order": Attr(bool, since=8)},
    indices_since=8,
    differentiable=("x",),
)
