"""Im2Col, by the contract of torch's unfold: each sliding block of an image becomes a column."""

from math import prod

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.families.window import STEP_ATTRS, read_window
from convfuzz.oracles.model import DTYPES, Rule
from convfuzz.oracles.numerics import Numbers, Taps, table_cost, total
from convfuzz.oracles.schema import TORCH_TYPES, Attr, Family, Input, Operator


def check(call: Call) -> Plan | None:
    x = call.shape("x")
    call.fill = np.zeros((), DTYPES[call.result]) if call.result else None
    window = read_window(call, call.attrs.get("kernel_shape"), (2,))
    if x is None or not call.require(len(x) in (3, 4), Rule.IM2COL_RANK):
        return None
    if not call.require(0 not in x[-3:], Rule.IM2COL_NONEMPTY) or window is None:
        return None
    axes = window.slide(x[-2:])
    fits = all(axis.windows >= 1 for axis in axes)
    if min(window.pads) < 0:
        call.entail(not fits, Rule.IM2COL_ONE_BLOCK)
        return None
    if not call.require(fits, Rule.IM2COL_ONE_BLOCK):
        return None
    taps = prod(window.kernel)
    shape = (*x[:-3], x[-3] * taps, prod(axis.windows for axis in axes))

    def compute(inputs: Inputs) -> Numbers:
        return inputs["x"].moved(lambda image: Taps(axes).gather(image).reshape(shape))

    def adjoint(inputs: Inputs, dy: Numbers) -> Inputs:
        table, stores = Taps(axes), call.arithmetic.overlap_stores(taps)
        return {"x": total(lambda columns: table.scatter(columns).reshape(x), dy, call.form, count=taps, stores=stores)}

    return Plan(shape, compute, table_cost(axes, prod(x[:-2])), adjoint)


IM2COL = Operator(
    "Im2Col",
    check,
    family=Family.COLUMNS,
    domain="torch",
    opsets=(7,),
    takes=(Input("x", TORCH_TYPES),),
    attrs={"kernel_shape": Attr(tuple, required=True), **STEP_ATTRS},
    moves=True,
    differentiable=("x",),
    linear=True,
    spatial_rank=2,
)
