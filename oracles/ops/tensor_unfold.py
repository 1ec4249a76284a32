"""Tensor.unfold: the slices of `size` elements along one axis, `step` apart, each laid along a new last axis."""

from math import prod

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.model import FLOATS, INTEGERS, Array, Rule
from convfuzz.oracles.numerics import Axis, Numbers, Taps, table_cost, total
from convfuzz.oracles.schema import Attr, Family, Input, Operator


def check(call: Call) -> Plan | None:
    x, (axis, size, step) = call.shape("x"), (call.attrs.get(name, 1) for name in ("axis", "size", "step"))
    call.require(step >= 1, Rule.STRIDE_POSITIVE)
    call.require(size >= 0, Rule.SLICE_FITS)
    if x is None:
        return None
    # A scalar counts as a vector of one element, and gives just its slice.
    sizes = x or (1,)
    if not call.require(-len(sizes) <= axis < len(sizes), Rule.AXIS_RANGE):
        return None
    axis %= len(sizes)
    if not call.require(size <= sizes[axis], Rule.SLICE_FITS) or call.faults:
        return None
    count = (sizes[axis] - size) // step + 1
    others = (*sizes[:axis], *sizes[axis + 1 :])
    shape = (*x[:axis], count, *x[axis + 1 :], size) if x else (size,)
    slices = (Axis(sizes[axis], size, step, 1, 0, 0, count),)

    def gather(values: Array) -> Array:
        columns = Taps(slices).gather(np.moveaxis(values.reshape(sizes), axis, -1)).reshape(*others, size, count)
        return np.moveaxis(columns, -1, axis).reshape(shape)

    def scatter(gradient: Array) -> Array:
        columns = np.moveaxis(gradient.reshape(*sizes[:axis], count, *sizes[axis + 1 :], size), axis, -1)
        return np.moveaxis(Taps(slices).scatter(columns).reshape(*others, -1), -1, axis).reshape(x)

    def adjoint(inputs: Inputs, dy: Numbers) -> Inputs:
        overlap = min(-(-size // step), count)
        return {"x": total(scatter, dy, call.form, count=overlap, stores=call.arithmetic.overlap_stores(overlap))}

    return Plan(shape, lambda inputs: inputs["x"].moved(gather), table_cost(slices, prod(others)), adjoint)


TENSOR_UNFOLD = Operator(
    "TensorUnfold",
    check,
    family=Family.SLICES,
    domain="torch",
    opsets=(7,),
    takes=(Input("x", {7: (*FLOATS, *INTEGERS, "bool")}),),
    attrs={name: Attr(int, required=True) for name in ("axis", "size", "step")},
    moves=True,
    differentiable=("x",),
    linear=True,
    minor=True,
)
