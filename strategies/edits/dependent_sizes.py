"""Sizes that follow from others, such as a bias's length. After an edit they are brought back into step."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from convfuzz.oracles.model import Case
from convfuzz.oracles.node_view import NodeView
from convfuzz.oracles.operators import Family

from .editing import views_of, with_list, with_size
from .unpooling import least_sizes, reaimed

_PASSES = 4
_FURTHER = ("offset", "mask", "addend", "past_state", "indices", "unpooled_shape")


class _Slot(NamedTuple):
    """One size: an axis of the input with this role, or an entry of the list of this name."""

    position: int
    name: str
    entry: int


_Dues = Iterator[tuple[str, int, int]]


def refitted(before: Case, after: Case) -> Case:
    """`after`, with each dependent size as far from its due as in `before`: a valid case stays valid, a fault stays."""
    offsets = {slot: actual - due for slot, (_, actual, due) in _dependent_sizes(before).items()}
    return reaimed(before, _fitted(after, offsets))


def mended(case: Case) -> Case:
    """With every dependent size at its due."""
    return reaimed(None, _fitted(case, {slot: 0 for slot in _dependent_sizes(case) if slot.name != "output_shape"}))


def _fitted(case: Case, offsets: dict[_Slot, int]) -> Case:
    for _ in range(_PASSES if offsets else 0):
        start = case
        for slot, (view, actual, due) in _dependent_sizes(case).items():
            if slot in offsets and (wanted := due + offsets[slot]) != actual:
                case = _set(case, view, slot, wanted)
        if case is start or len(case.nodes) == 1:
            break
    return case


def _set(case: Case, view: NodeView, slot: _Slot, size: int) -> Case:
    if slot.name in view.lists:
        values = list(NodeView(case, view.position, view.shapes).lists[slot.name])
        values[slot.entry] = size
        return with_list(case, view, slot.name, values)
    name = _origin(view, slot.name)
    return with_size(case, name, slot.entry, size) if name else case


def _dependent_sizes(case: Case) -> dict[_Slot, tuple[NodeView, int, int]]:
    found = {}
    for view in views_of(case):
        for source in _weights, _columns, _planes, _further_inputs, _parameters, _target_shape:
            for name, entry, due in source(view):
                sizes = view.lists.get(name) or _origin_shape(view, name)
                if -len(sizes) <= entry < len(sizes):
                    found[_Slot(view.position, name, entry)] = view, sizes[entry], due
    return found


def _origin_shape(view: NodeView, role: str) -> tuple[int, ...]:
    name = _origin(view, role)
    return view.case.tensors[name].shape if name else ()


def _origin(view: NodeView, role: str) -> str | None:
    """The given tensor behind an input. An operand that a layer computes has sizes of its own."""
    source = view.source(role) if role != "x" else None
    while source and source.operator.family in (Family.QUANTISATION, Family.ELEMENTWISE):
        source = source.source("x")
    return None if source else view.origin(role)


def _weights(view: NodeView) -> _Dues:
    x, weight = view.shape("x"), _origin_shape(view, "w")
    if len(weight) < 2 or view.last_channels:
        return
    group = max(view.number("group", 1), 1)
    if "past_state" in view.roles and len(x) > 1:
        yield from (("w", 0, x[1]), ("w", 1, 1), ("bias", -1, x[1]))
        return
    if len(x) > 1:
        yield ("w", 0, x[1]) if view.transposed else ("w", 1, x[1] // group)
    outputs = weight[1] * group if view.transposed else weight[0]
    yield "bias", -1, outputs
    for role in "w_scale", "w_zero_point":
        yield role, 0, outputs
    for index, size in enumerate(weight[2:]):
        yield "kernel_shape", index, size
    extras = view.lists.get("output_padding", ())
    for index, axis in enumerate(view.axes):
        yield "output_shape", index, (axis.size - 1) * axis.stride + axis.span + sum(extras[index : index + 1])


def _columns(view: NodeView) -> _Dues:
    if "block_shape" in view.lists:
        yield "x", -1, prod(max(axis.positions, 0) for axis in view.axes)


def _planes(view: NodeView) -> _Dues:
    """Of torch's own pools: the samples of each plane, and an unpooling's indices and output."""
    x, dims = view.shape("x"), len(view.spatial)
    if "samples" in view.roles:
        yield from (("samples", axis, size) for axis, size in enumerate((1, 1, *x[:-dims], dims)[-3:]))
    elif view.operator.dims and view.transposed:
        yield from (("indices", axis, size) for axis, size in enumerate(x))
        yield from (("output_size", axis, size) for axis, size in enumerate(least_sizes(view.axes), -dims))


def _further_inputs(view: NodeView) -> _Dues:
    x, axes = view.shape("x"), view.axes
    if len(x) < 3 or view.last_channels or view.inputs.keys().isdisjoint(_FURTHER) or view.operator.dims:
        return
    is_same = str(view.node.attrs.get("auto_pad")).startswith("SAME")
    windows = [-(-axis.size // max(axis.stride, 1)) if is_same else axis.positions for axis in axes]
    taps = view.number("offset_group", 1) * prod(axis.kernel for axis in axes)
    shapes = {
        "offset": (x[0], taps * len(axes), *windows),
        "mask": (x[0], taps, *windows),
        "addend": (x[0], view.out_channels or 0, *windows),
        "past_state": (*x[:2], *(axis.begin for axis in axes)),
        "indices": x,
        "unpooled_shape": (*x[:2], *least_sizes(axes)),
    }
    for role in _FURTHER:
        yield from ((role, axis, size) for axis, size in enumerate(shapes[role]))


def _parameters(view: NodeView) -> _Dues:
    x = view.shape("x")
    if "mean" in view.roles and len(x) > 1:
        yield from ((role, 0, x[1]) for role in view.roles[1:])
    elif "scale" in view.roles and -len(x) <= (axis := view.number("axis", 1)) < len(x):
        block = view.number("block_size", 0)
        sizes = [x[axis]]
        if block > 0:
            sizes = list(x)
            sizes[axis] = -(-x[axis] // block)
        for role in "scale", "zero_point":
            yield from ((role, index, size) for index, size in enumerate(sizes))
    elif "operand" in view.roles:
        operand = view.shape("operand")
        for index in range(-min(len(operand), len(x)), 0):
            if operand[index] != 1:
                yield "operand", index, x[index]


def _target_shape(view: NodeView) -> _Dues:
    target = view.lists.get("shape", ())
    if target and min(target) > 0:
        largest = target.index(max(target))
        yield "shape", largest, prod(view.shape("x")) * target[largest] // prod(target)
