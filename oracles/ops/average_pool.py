"""AveragePool: the mean of each window, with or without its padding."""

from functools import reduce
from math import prod

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.families.pooling import POOL_ATTRS, Pool, check_pool
from convfuzz.oracles.model import Array, Zone
from convfuzz.oracles.numerics import OUTSIDE, Axis, Numbers, Taps, times, total
from convfuzz.oracles.schema import WINDOW_TYPES, Attr, Family, Input, Operator

_DIVISION = 3
"""A kernel may round the divisor, round its reciprocal, and multiply."""


def check(call: Call) -> Plan | None:
    pool = check_pool(call, drops_last=call.opset >= 22)
    if pool is None:
        return None
    with_pads = bool(call.attrs.get("count_include_pad"))
    call.doubt(with_pads and call.opset < 22 and any(map(_overhangs, pool.axes)), Zone.CEIL_OVERHANG)
    auto_pad = call.attrs.get("auto_pad", "NOTSET")
    if 11 <= call.opset < 19 and auto_pad != "NOTSET" and not call.attrs.get("ceil_mode"):
        call.doubt(any(_floored(axis, auto_pad) != axis.windows for axis in pool.axes), Zone.AVERAGE_AUTO_PAD)
    shape = pool.shape

    def compute(inputs: Inputs) -> Numbers:
        taps = Taps(pool.axes, compact=True)
        count = len(taps.table)
        stores = count if call.arithmetic.narrow else 0
        sums = total(
            lambda x: taps.gather(x).sum(axis=1).reshape(shape), inputs["x"], call.form, count=count, stores=stores
        )
        return times(sums, _reciprocals(pool, taps, with_pads), call.form, roundings=_DIVISION)

    def adjoint(inputs: Inputs, dy: Numbers) -> Inputs:
        taps = Taps(pool.axes, compact=True)

        def add_up(shares: Array) -> Array:
            rows = shares.reshape(shape[0] * shape[1], 1, -1)
            return taps.scatter(rows.repeat(len(taps.table), axis=1)).reshape(pool.x)

        shares = times(dy._replace(terms=None), _reciprocals(pool, taps, with_pads), call.form, roundings=_DIVISION)
        count = prod(min(axis.kernel, axis.windows) for axis in pool.axes)
        return {"x": total(add_up, shares, call.form, count=count, stores=call.arithmetic.overlap_stores(count))}

    return Plan(shape, compute, pool.cost, adjoint)


def _floored(axis: Axis, auto_pad: str) -> int:
    """The output size by the formulas of opset 11, which contradict the attribute's own description."""
    return (axis.size - axis.span + 1 if auto_pad == "VALID" else axis.size) // axis.stride


def _reciprocals(pool: Pool, taps: Taps, with_pads: bool) -> Numbers:
    if not with_pads:
        return Numbers(1 / (taps.table < OUTSIDE).sum(axis=0).reshape(pool.shape[2:]))
    whole = 1 / np.array([float(axis.kernel) for axis in pool.axes]).prod(keepdims=True)
    if not any(map(_overhangs, pool.axes)):
        return Numbers(whole)
    # An official test counts the taps beyond the padding. torch, which the text cites, does not.
    clipped = 1 / reduce(np.multiply.outer, map(_padded_taps, pool.axes))
    return Numbers((clipped + whole) / 2, (clipped - whole) / 2)


def _overhangs(axis: Axis) -> bool:
    return axis.last_start + axis.span > axis.size + axis.end


def _padded_taps(axis: Axis) -> Array:
    taps = np.full(axis.windows, float(axis.kernel))
    taps[-1] = min(axis.kernel, (axis.size + axis.end - 1 - axis.last_start) // axis.dilation + 1)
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
