"""AveragePool: the mean of each window, with or without its padding."""

from functools import reduce

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.families.pooling import POOL_ATTRS, Pool, check_pool
from convfuzz.oracles.model import Array, Zone
from convfuzz.oracles.numerics import OUTSIDE, Axis, Numbers, Taps, overlap, times, total
from convfuzz.oracles.schema import WINDOW_TYPES, Attr, Family, Input, Operator

_DIVISION = 3
"""A kernel may round the divisor, round its reciprocal, and multiply."""
_TWO_DIVISORS = "count_include_pad may or may not count the taps that overhang the padding"


def check(call: Call) -> Plan | None:
    pool = check_pool(call, drops_last=call.opset >= 22, floors_auto_pad=11 <= call.opset < 19)
    if pool is None:
        return None
    with_pads = bool(call.attrs.get("count_include_pad"))
    call.admit(with_pads and call.opset < 22 and any(map(_overhangs, pool.axes)), Zone.CEIL_OVERHANG)
    shape = pool.shape

    def compute(inputs: Inputs) -> Numbers:
        taps = Taps(pool.axes, compact=True)
        count = len(taps.table)
        stores = count if call.arithmetic.narrow else 0
        sums = total(
            lambda x: taps.gather(x).sum(axis=1).reshape(shape), inputs["x"], call.form, count=count, stores=stores
        )
        divisors = _divisors(pool, taps, with_pads)
        y = times(sums, _reciprocals(divisors), call.form, roundings=_DIVISION)
        is_empty = divisors[0] == 0
        if len(divisors) == 1:
            return y.one_of(Zone.EMPTY_WINDOW.value, is_empty, 0.0, np.nan)
        clipped, whole = (times(sums, _reciprocals([each]), call.form, roundings=_DIVISION) for each in divisors)
        errors = [0.0 if each.error is None else each.error for each in (clipped, whole)]
        bound = np.asarray(np.maximum(errors[0], errors[1]))
        means = np.where(is_empty, np.nan, clipped.values), whole.values
        either = Numbers(y.values, bound).one_of(_TWO_DIVISORS, divisors[0] != divisors[1], *means)
        return y.freed(is_empty)._replace(alternatives=either.alternatives)

    def adjoint(inputs: Inputs, dy: Numbers) -> Inputs:
        taps = Taps(pool.axes, compact=True)

        def add_up(shares: Array) -> Array:
            return taps.spread(shares).reshape(pool.x)

        reciprocals = _reciprocals(_divisors(pool, taps, with_pads))
        shares = times(dy._replace(terms=None), reciprocals, call.form, roundings=_DIVISION)
        count = overlap(pool.axes)
        return {"x": total(add_up, shares, call.form, count=count, stores=call.arithmetic.overlap_stores(count))}

    return Plan(shape, compute, pool.cost, adjoint)


def _divisors(pool: Pool, taps: Taps, with_pads: bool) -> list[Array]:
    """Each window's count of taps. Where the sources disagree there are two, the smaller first."""
    if not with_pads:
        return [(taps.table < OUTSIDE).sum(axis=0).reshape(pool.shape[2:])]
    whole = np.array([float(axis.kernel) for axis in pool.axes]).prod(keepdims=True)
    if not any(map(_overhangs, pool.axes)):
        return [whole]
    # An official test counts the taps beyond the padding. torch, which the text cites, does not.
    return [reduce(np.multiply.outer, map(_padded_taps, pool.axes)), whole]


def _reciprocals(divisors: list[Array]) -> Numbers:
    """An interval that holds those of all the divisors. A window of no taps has a sum of 0, so any will do for it."""
    largest, least = (1 / np.maximum(divisors[at], 1) for at in (0, -1))
    return Numbers(largest) if len(divisors) == 1 else Numbers((largest + least) / 2, (largest - least) / 2)


def _overhangs(axis: Axis) -> bool:
    return axis.last_start + axis.span > axis.size + axis.end


def _padded_taps(axis: Axis) -> Array:
    taps = np.full(axis.windows, float(axis.kernel))
    taps[-1] = min(axis.kernel, max((axis.size + axis.end - 1 - axis.last_start) // axis.dilation + 1, 0))
    return taps


AVERAGE_POOL = Operator(
    "AveragePool",
    check,
    family=Family.POOL,
    opsets=(7, 10, 11, 19, 22),
    takes=(Input("x", WINDOW_TYPES),),
    attrs={**POOL_ATTRS, "dilations": Attr(tuple, since=19), "count_include_pad": Attr(bool)},
    differentiable=("x",),
    linear=True,
)
