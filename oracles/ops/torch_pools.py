"""torch's average and max pools, where they go beyond ONNX's: a divisor of the caller's choice, and wide integers."""

from dataclasses import replace
from functools import reduce

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.families.pooling import POOL_ATTRS, Pool, check_pool
from convfuzz.oracles.model import FLOATS, Array, Rule
from convfuzz.oracles.numerics import Axis, Numbers, Taps, overlap, times, total, unless_wrapped
from convfuzz.oracles.schema import Attr, Input

from .average_pool import AVERAGE_POOL
from .max_pool import MAX_POOL

_DIVISION = 3
"""A kernel may round the divisor, round its reciprocal, and multiply."""


def check_average(call: Call) -> Plan | None:
    divisor = call.attrs.get("divisor_override")
    call.require(divisor != 0, Rule.DIVISOR_NONZERO)
    if divisor is None and call.result != "int64":
        return AVERAGE_POOL.check(call)
    pool = check_pool(call, drops_last=True)
    if pool is None:
        return None
    if call.result == "int64":
        return Plan(pool.shape, lambda inputs: _quotients(call, pool, inputs["x"]), pool.cost)

    def compute(inputs: Inputs) -> Numbers:
        taps = Taps(pool.axes, compact=True)
        count = len(taps.table)
        stores = count if call.arithmetic.narrow else 0
        sums = total(lambda x: _sums(pool, taps, x), inputs["x"], call.form, count=count, stores=stores)
        return divided(sums)

    def adjoint(inputs: Inputs, dy: Numbers) -> Inputs:
        taps = Taps(pool.axes, compact=True)

        def add_up(shares: Array) -> Array:
            return taps.spread(shares).reshape(pool.x)

        count = overlap(pool.axes)
        stores = call.arithmetic.overlap_stores(count)
        return {"x": total(add_up, divided(dy._replace(terms=None)), call.form, count=count, stores=stores)}

    def divided(numbers: Numbers) -> Numbers:
        return times(numbers, Numbers(np.array([1 / (divisor or 1)])), call.form, roundings=_DIVISION)

    return Plan(pool.shape, compute, pool.cost, adjoint)


def _sums(pool: Pool, taps: Taps, x: Array) -> Array:
    sums: Array = taps.gather(x).sum(axis=1).reshape(pool.shape)
    return sums


def _quotients(call: Call, pool: Pool, x: Numbers) -> Numbers | None:
    """Integer division rounds towards zero. A sum that overflows, or a window without a tap, fixes nothing."""
    taps = Taps(pool.axes, compact=True)
    with_pads = bool(call.attrs.get("count_include_pad"))
    counts = reduce(np.multiply.outer, [_counted_taps(axis, with_pads) for axis in pool.axes])
    divisors = np.array(call.attrs.get("divisor_override", counts), object)
    sums = unless_wrapped(_sums(pool, taps, x.values), _sums(pool, taps, x.values.astype(np.float64)))
    if sums is None or x.error is not None or (counts <= 0).any():
        return None
    exact = sums.values.astype(object)
    quotients = abs(exact) // abs(divisors) * np.where((exact < 0) == (divisors < 0), 1, -1)
    return None if (quotients >= 2**63).any() else Numbers(quotients.astype(np.int64))


def _counted_taps(axis: Axis, with_pads: bool) -> Array:
    """Those that overhang the padding never count."""
    starts = np.arange(axis.windows, dtype=object) * axis.stride - axis.begin
    first, last = (-axis.begin, axis.size + axis.end) if with_pads else (0, axis.size)
    counts: Array = np.minimum(starts + axis.kernel, last) - np.maximum(starts, first)
    return counts


def check_maximum(call: Call) -> Plan | None:
    """float64 cannot tell all 64-bit integers apart, so ONNX's pool is run on their ranks."""
    plan = MAX_POOL.check(call)
    if plan is None or plan.compute is None or plan.indices is None:
        return plan
    of_ranks, indices = plan.compute, plan.indices

    def ranked(inputs: Inputs) -> tuple[Array, Inputs]:
        x = inputs["x"].values
        distinct, ranks = np.unique(x, return_inverse=True)
        return distinct, {"x": Numbers(ranks.reshape(x.shape))}

    def compute(inputs: Inputs) -> Numbers | None:
        distinct, ranks = ranked(inputs)
        y = of_ranks(ranks)
        if y is None or y.error is not None or inputs["x"].error is not None:
            return None
        return Numbers(distinct[y.values.astype(np.intp)])

    return Plan(plan.shape, compute, plan.cost, indices=lambda inputs: indices(ranked(inputs)[1]))


TORCH_AVG_POOL = replace(
    AVERAGE_POOL,
    name="TorchAvgPool",
    check=check_average,
    domain="torch",
    opsets=(22,),
    takes=(Input("x", {22: (*FLOATS, "int64")}),),
    attrs={**POOL_ATTRS, "count_include_pad": Attr(bool), "divisor_override": Attr(int)},
    extends=AVERAGE_POOL.name,
    minor=True,
)

INTEGER_MAX_POOL = replace(
    MAX_POOL,
    name="IntegerMaxPool",
    check=check_maximum,
    domain="torch",
    opsets=(22,),
    takes=(Input("x", {22: ("int64", "int32", "int16", "int8", "uint8")}),),
    attrs={**POOL_ATTRS, "dilations": Attr(tuple)},
    differentiable=(),
    extends=MAX_POOL.name,
    minor=True,
)
