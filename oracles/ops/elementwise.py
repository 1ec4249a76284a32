"""Add, Sum, Mul and Cast, which optimisers fold into the nodes beside them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import zip_longest

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.families.quantisation import ONNX_TYPES, TIE_BAND
from convfuzz.oracles.model import Shape
from convfuzz.oracles.model.dtypes import DTYPES, FLOATS
from convfuzz.oracles.model.zones import Zone
from convfuzz.oracles.numerics.numbers import FORMATS, Format, Numbers, profile, unless_wrapped
from convfuzz.oracles.numerics.sums import plus, times
from convfuzz.oracles.schema import CLASSIC_TYPES, FLOAT8, IEEE_FLOATS, NEWER_TYPES, Attr, Family, Input, Operator

_LARGEST_CODE = 255
_MOST_TERMS = 8
_SUM_BROADCASTS = 8


def _broadcast(call: Call, shapes: Sequence[Shape]) -> Shape | None:
    columns = [set(sizes) - {1} for sizes in zip_longest(*map(reversed, shapes), fillvalue=1)][::-1]
    if call.doubt(any(len(sizes) > 1 for sizes in columns), Zone.OPERAND_SHAPE):
        return None
    return tuple(max(sizes, default=1) for sizes in columns)


def _onto_the_terms(
    floats: Callable[[Numbers, Numbers, Format], Numbers], form: Format, a: Numbers, b: Numbers
) -> Numbers:
    """An optimiser folds one operand into the sum that made the other."""
    return floats(b, a, form) if b.terms and not a.terms else floats(a, b, form)


def _binary(floats: Callable[[Numbers, Numbers, Format], Numbers], integers: np.ufunc, call: Call) -> Plan | None:
    x, operand = call.shape("x"), call.shape("operand")
    if x is None or operand is None or (shape := _broadcast(call, (x, operand))) is None:
        return None

    def compute(inputs: Inputs) -> Numbers | None:
        a, b = inputs["x"], inputs["operand"]
        if call.result in FLOATS:
            return _onto_the_terms(floats, call.form, a, b)
        if a.error is not None or b.error is not None:
            return None
        first, second = (side.values.astype(DTYPES[call.result or ""]) for side in (a, b))
        return unless_wrapped(integers(first, second), integers(first, second, dtype=np.float64))

    return Plan(shape, compute)


def _check_sum(call: Call) -> Plan | None:
    shapes = [operand.shape for operand in call.inputs.values() if operand.shape is not None]
    if not shapes or len(shapes) < len(call.inputs) or (shape := _broadcast(call, shapes)) is None:
        return None
    call.doubt(call.opset < _SUM_BROADCASTS and len(set(shapes)) > 1, Zone.OPERAND_SHAPE)
    return Plan(shape, lambda inputs: reduce(partial(_onto_the_terms, plus, call.form), inputs.values()))


def _sum(a: Numbers, b: Numbers, form: Format) -> Numbers:
    """An 8-bit kernel for two dequantised tensors scales their codes and zero points, and only then subtracts."""
    result = plus(a, b, form)
    if not (a.step and b.step):
        return result
    rounding = np.full(result.values.shape, TIE_BAND * _LARGEST_CODE * (a.step + b.step))
    return Numbers(result.values, rounding if result.error is None else result.error + rounding)


def _check_cast(call: Call) -> Plan | None:
    source, shape = call.dtype("x"), call.shape("x")
    call.result = ONNX_TYPES.get(call.attrs.get("to", 0))
    if shape is None or call.doubt(source not in FLOATS or call.result not in FLOATS, Zone.CAST_TYPE):
        return None

    def compute(inputs: Inputs) -> Numbers:
        """An optimiser may leave a cast out, so the rounding is allowed and not required."""
        a, form = profile(inputs["x"], FORMATS[source or ""]), call.form
        is_kept = a.values.astype(DTYPES[call.result or ""]).astype(np.float64) == a.values
        if a.error is None and is_kept.all():
            return Numbers(a.values)
        before = np.zeros(()) if a.error is None else a.error
        rounding = form.unit * (a.sizes + before) + max(form.subnormal, form.flushed)
        error = np.where(is_kept & (before == 0), 0.0, before + rounding)
        return Numbers(a.values, error).freed(a.sizes + error > form.largest)

    return Plan(shape, compute)


_TYPES = {
    7: (*IEEE_FLOATS, "int32", "int64", "uint32", "uint64"),
    13: ("bfloat16",),
    14: ("int8", "uint8", "int16", "uint16"),
}

ADD = Operator(
    "Add",
    partial(_binary, _sum, np.add),
    family=Family.ELEMENTWISE,
    opsets=(7, 13, 14),
    takes=(Input("x", _TYPES), Input("operand", "x")),
    follower=True,
    commutative=True,
)
SUM = Operator(
    "Sum",
    _check_sum,
    family=Family.ELEMENTWISE,
    opsets=(7, 8, 13),
    takes=(
        Input("x", {7: IEEE_FLOATS, 13: ("bfloat16",)}),
        *(Input(f"part_{n}", "x", optional=True) for n in range(2, _MOST_TERMS + 1)),
    ),
    follower=True,
    variadic=True,
)
MUL = replace(ADD, name="Mul", check=partial(_binary, times, np.multiply), linear=True)
CAST = Operator(
    "Cast",
    _check_cast,
    family=Family.ELEMENTWISE,
    opsets=(7, 9, 13, 19, 21, 23, 24, 25, 28),
    takes=(Input("x", {7: CLASSIC_TYPES, 13: ("bfloat16",), 19: FLOAT8, 21: ("int4", "uint4"), **NEWER_TYPES}),),
    attrs={"to": Attr(int, required=True), "saturate": Attr(bool, since=19), "round_mode": Attr(str, since=24)},
    follower=True,
)
