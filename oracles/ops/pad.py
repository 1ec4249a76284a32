"""Pad: crop by the negative pads, then extend by the positive ones."""

from math import prod
from typing import NamedTuple

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.model import DTYPES, INTEGERS, Array, Convention, Rule, Shape, Zone
from convfuzz.oracles.numerics import Numbers, total
from convfuzz.oracles.schema import FLOAT8, IEEE_FLOATS, INT64, NEWER_TYPES, Attr, Family, Input, Operator


class Edges(NamedTuple):
    size: int
    begin: int
    end: int

    @property
    def padded(self) -> int:
        return self.size + self.begin + self.end

    @property
    def kept(self) -> int:
        return self.size + min(self.begin, 0) + min(self.end, 0)

    def sources(self, mode: str, crops_first: bool) -> Array:
        """The input position that each output position copies."""
        first, length = (-min(self.begin, 0), self.kept) if crops_first else (0, self.size)
        offsets = np.arange(self.padded) - (self.begin + first)
        last = length - 1
        if mode == "edge" or not last:
            offsets = offsets.clip(0, last)
        elif mode == "wrap":
            offsets %= length
        else:
            offsets = last - np.abs(last - offsets % (2 * last))
        return offsets + first


def check(call: Call) -> Plan | None:
    mode = call.attrs.get("mode", "constant")
    call.require(mode in PAD.modes and (mode != "wrap" or call.opset >= 19), Rule.MODE_VALUE)
    if (value := call.shape("value")) and call.require(prod(value) == 1, Rule.PAD_VALUE_SCALAR):
        call.admit(True, Zone.ONE_FOR_SCALAR)
    if mode == "constant":
        call.fill = _fill(call)
    edges = _edges(call)
    if edges is None:
        return None
    shape = tuple([edge.padded for edge in edges])
    if not call.require(min(shape, default=0) >= 0, Rule.OUTPUT_NEGATIVE):
        return None
    if mode == "constant":
        return constant_plan(call, shape, edges)
    zones = []
    for edge in edges:
        if edge.begin or edge.end:
            call.doubt(edge.size == 0 and 0 not in shape, Zone.PAD_NO_SOURCE)
            if call.admit(edge.kept <= 0, Zone.PAD_NO_SOURCE):
                zones.append(Zone.PAD_NO_SOURCE)
            elif call.admit(mode == "reflect" and max(edge.begin, edge.end) >= edge.kept, Zone.PAD_WIDE_REFLECT):
                zones.append(Zone.PAD_WIDE_REFLECT)
    crops_first = [0 < edge.kept < edge.size for edge in edges]
    if zones:
        orders = {Convention.CROPS_FIRST: crops_first, Convention.PADS_FIRST: [False] * len(edges)}
        crops_first = call.choose(zones[0], orders)
    return _copying(call, shape, edges, mode, crops_first)


def _fill(call: Call) -> Array | None:
    if "value" in call.inputs:
        return call.data("value")
    if call.result is None or call.doubt(call.result == "float8_e8m0fnu", Zone.PAD_NO_ZERO):
        return None
    if "value" not in call.attrs:
        return np.zeros((), DTYPES[call.result])
    with np.errstate(all="ignore"):
        return np.array(call.attrs["value"], np.float32).astype(DTYPES[call.result])


def _edges(call: Call) -> list[Edges] | None:
    x = call.shape("x")
    pads = call.attrs.get("pads") if call.opset < 11 else call.integers("pads")
    if "axes" in call.inputs:
        axes = call.integers("axes")
        if axes is not None and call.doubt(call.shape("axes") != (len(axes),), Zone.NOT_A_VECTOR):
            return None
    else:
        axes = None if x is None else tuple(range(len(x)))
    usable = pads is not None and call.require(
        (call.opset < 11 or call.shape("pads") == (len(pads),))
        and (len(pads) % 2 == 0 if axes is None else len(pads) == 2 * len(axes)),
        Rule.PAD_LENGTH,
    )
    if x is None or axes is None or not call.require(all(-len(x) <= axis < len(x) for axis in axes), Rule.AXIS_RANGE):
        return None
    call.admit(not x, Zone.PAD_SCALAR)
    if pads is None or not usable:
        return None
    widths = {axis % len(x): (pads[place], pads[place + len(axes)]) for place, axis in enumerate(axes)}
    if call.doubt(len(widths) < len(axes), Zone.PAD_REPEATED_AXIS):
        return None
    return [Edges(size, *widths.get(axis, (0, 0))) for axis, size in enumerate(x)]


def constant_plan(call: Call, shape: Shape, edges: list[Edges]) -> Plan:
    def compute(inputs: Inputs) -> Numbers:
        x = inputs["x"]
        assert call.fill is not None
        error = None if x.error is None else _frame(x.error, edges, 0)
        return Numbers(_frame(x.values, edges, call.fill), error, None, x.step)

    def adjoint(inputs: Inputs, dy: Numbers) -> Inputs:
        undo = [Edges(edge.padded, -edge.begin, -edge.end) for edge in edges]
        return {"x": dy.moved(lambda array: _frame(array, undo, 0))}

    return Plan(shape, compute, adjoint=adjoint)


def _frame(x: Array, edges: list[Edges], fill: Array | int) -> Array:
    y = np.full([edge.padded for edge in edges], np.asarray(fill).astype(x.dtype).reshape(()))
    if all(edge.kept > 0 for edge in edges):
        source = tuple(slice(max(-edge.begin, 0), max(-edge.begin, 0) + edge.kept) for edge in edges)
        target = tuple(slice(max(edge.begin, 0), max(edge.begin, 0) + edge.kept) for edge in edges)
        y[target] = x[source]
    return y


def _copying(call: Call, shape: Shape, edges: list[Edges], mode: str, crops_first: list[bool]) -> Plan:
    def sources() -> tuple[Array, ...]:
        return np.ix_(*[edge.sources(mode, crops) for edge, crops in zip(edges, crops_first, strict=True)])

    def compute(inputs: Inputs) -> Numbers:
        index = sources()
        return inputs["x"].moved(lambda array: np.asarray(array[index]))

    def adjoint(inputs: Inputs, dy: Numbers) -> Inputs:
        index = sources()

        def add_up(gradient: Array) -> Array:
            dx = np.zeros([edge.size for edge in edges])
            np.add.at(dx, index, gradient)
            return dx

        copies = prod(int(np.bincount(positions.ravel()).max()) for positions in index)
        return {"x": total(add_up, dy, call.form, count=copies, stores=call.arithmetic.overlap_stores(copies))}

    return Plan(shape, compute, adjoint=adjoint)


_TYPES = {7: IEEE_FLOATS, 11: INTEGERS, 13: ("bfloat16", "bool"), 21: (*FLOAT8, "int4", "uint4"), **NEWER_TYPES}

PAD = Operator(
    "Pad",
    check,
    family=Family.PAD,
    opsets=(7, 11, 13, 18, 19, 21, 23, 24, 25),
    takes=(
        Input("x", _TYPES),
        Input("pads", INT64, since=11),
        Input("value", "x", optional=True, since=11),
        Input("axes", {18: ("int64", "int32")}, optional=True, since=18),
    ),
    attrs={"mode": Attr(str), "pads": Attr(tuple, required=True, until=10), "value": Attr(float, until=10)},
    moves=True,
    controls=("pads", "axes"),
    differentiable=("x",),
    linear=True,
    modes=("constant", "edge", "reflect", "wrap"),
)
