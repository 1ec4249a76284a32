"""Add, Mul and Relu, which optimisers fold into the convolution before them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import zip_longest

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.model.dtypes import DTYPES, FLOATS
from convfuzz.oracles.model.zones import Zone
from convfuzz.oracles.numerics.numbers import Format, Numbers, subnormal_sizes, unless_wrapped
from convfuzz.oracles.numerics.sums import plus, times
from convfuzz.oracles.schema import IEEE_FLOATS, Family, Input, Operator


def _binary(floats: Callable[[Numbers, Numbers, Format], Numbers], integers: np.ufunc, call: Call) -> Plan | None:
    x, operand = call.shape("x"), call.shape("operand")
    if x is None or operand is None:
        return None
    pairs = list(zip_longest(reversed(x), reversed(operand), fillvalue=1))[::-1]
    if call.doubt(any(a != b and 1 not in (a, b) for a, b in pairs), Zone.OPERAND_SHAPE):
        return None

    def compute(inputs: Inputs) -> Numbers | None:
        a, b = inputs["x"], inputs["operand"]
        if call.result in FLOATS:
            return floats(b, a, call.form) if b.terms and not a.terms else floats(a, b, call.form)
        if a.error is not None or b.error is not None:
            return None
        first, second = (side.values.astype(DTYPES[call.result or ""]) for side in (a, b))
        return unless_wrapped(integers(first, second), integers(first, second, dtype=np.float64))

    return Plan(tuple(b if a == 1 else a for a, b in pairs), compute)


def check_relu(call: Call) -> Plan | None:
    def compute(inputs: Inputs) -> Numbers:
        x = inputs["x"]
        values = x.values.astype(np.float64) if call.result in FLOATS else x.values
        error = None if x.error is None else np.where(values + x.error <= 0, 0.0, x.error)
        if (lost := subnormal_sizes(values, call.result)) is not None:
            error = lost if error is None else error + lost
        # max(NaN, 0) depends on the order of its operands.
        return Numbers(np.maximum(values, 0), error).freed(np.isnan(values))

    shape = call.shape("x")
    return None if shape is None else Plan(shape, compute)


_TYPES = {
    7: (*IEEE_FLOATS, "int32", "int64", "uint32", "uint64"),
    13: ("bfloat16",),
    14: ("int8", "uint8", "int16", "uint16"),
}

ADD = Operator(
    "Add",
    partial(_binary, plus, np.add),
    family=Family.ELEMENTWISE,
    opsets=(7, 13, 14),
    takes=(Input("x", _TYPES), Input("operand", "x")),
    follower=True,
    commutative=True,
)
MUL = replace(ADD, name="Mul", check=partial(_binary, times, np.multiply), linear=True)
RELU = Operator(
    "Relu",
    check_relu,
    family=Family.ELEMENTWISE,
    opsets=(7, 13, 14),
    takes=(Input("x", {7: IEEE_FLOATS, 13: ("bfloat16",), 14: ("int32", "int64", "int8", "int16")}),),
    follower=True,
)
