"""Changes to a graph that keep its nodes, and move it along the conditions that its rewrites rely on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from convfuzz.oracles.model import Case
from convfuzz.oracles.node_view import NodeView
from convfuzz.strategies.edits.editing import Impossible, with_size, with_tensors
from convfuzz.strategies.edits.wiring import with_every_size, with_operands_swapped
from convfuzz.strategies.engine import Choices
from convfuzz.strategies.near_misses import distance, near, near_code, near_zero

Edit = Callable[[Choices, Case, Sequence[NodeView]], Case]

_CHANNELS = (4, 8, 12, 15, 16, 17, 20, 24, 32, 48)
_DATA_ROLES = ("x", "w", "bias", "operand")
_LONGEST = 12


def _some(c: Choices, options: Sequence[str]) -> str:
    if not options:
        raise Impossible
    return c.pick(options)


def _other_channels(c: Choices, case: Case, views: Sequence[NodeView]) -> Case:
    counts = [view.output[1] for view in views if view.windowed and view.output[1] > 2]
    if not counts:
        raise Impossible
    return with_every_size(case, c.pick(counts), c.pick(_CHANNELS), axes=(0, 1))


def _other_image(c: Choices, case: Case, views: Sequence[NodeView]) -> Case:
    """Inputs that are joined later change together."""
    shape = case.tensors[_some(c, [name for name, tensor in case.feeds.items() if tensor.rank > 2])].shape
    axis = c.pick((0, *range(2, len(shape))))
    size = c.between(1, _LONGEST if axis else 3)
    for name, tensor in case.feeds.items():
        if tensor.rank == len(shape) and tensor.shape[axis] == shape[axis]:
            case = with_size(case, name, axis, size)
    return case


def _toggle_output(c: Choices, case: Case, views: Sequence[NodeView]) -> Case:
    read = {name for node in case.nodes for name in node.inputs}
    name = _some(c, [node.outputs[0] for node in case.nodes if node.outputs[0] in read])
    others = tuple(each for each in case.exposed if each != name)
    return replace(case, exposed=others if name in case.exposed else (*others, name))


def _swap_operands(c: Choices, case: Case, views: Sequence[NodeView]) -> Case:
    joins = [view.position for view in views if view.operator.commutative or view.operator.variadic]
    if not joins:
        raise Impossible
    return with_operands_swapped(case, c.pick(joins))


def _toggle_constant(c: Choices, case: Case, views: Sequence[NodeView]) -> Case:
    name = _some(c, list(case.tensors)[1:])
    tensor = case.tensors[name]
    return with_tensors(case, {name: replace(tensor, constant=not tensor.constant, declared="static")})


def _toggle_static_shapes(c: Choices, case: Case, views: Sequence[NodeView]) -> Case:
    is_static = all(tensor.declared == "static" for tensor in case.feeds.values())
    level = c.pick(("symbolic", "unknown")) if is_static else "static"
    return with_tensors(case, {name: replace(tensor, declared=level) for name, tensor in case.feeds.items()})  # type: ignore[arg-type]


def _other_opset(c: Choices, case: Case, views: Sequence[NodeView]) -> Case:
    """A rewrite lists the versions of each operator that it takes."""
    return replace(case, opset=c.opset(11))


def _near_miss(c: Choices, case: Case, views: Sequence[NodeView]) -> Case:
    """One parameter moves a little, or far. A weight's zero point stays, lest its products saturate."""
    weights = {view.origin("w") for view in views}
    roles = {
        name: role
        for view in views
        for role, name in view.inputs.items()
        if role in ("scale", "zero_point", "min", "max", "value") and view.tensor(role)
        if role != "zero_point" or view.origin("x") not in weights
    }
    name, how = _some(c, list(roles)), distance(c, 0)
    data = case.tensors[name].data
    if data.dtype.kind in "iu":
        moved = near_code(c, data, how)
    else:
        moved = near(c, data, how) if data.any() else np.full(data.shape, near_zero(c, 1, how))
    return with_tensors(case, {name: replace(case.tensors[name], data=moved.astype(data.dtype))})


_EDITS: Mapping[Edit, int] = {
    _other_channels: 22,
    _other_image: 22,
    _near_miss: 22,
    _toggle_output: 10,
    _swap_operands: 8,
    _other_opset: 8,
    _toggle_constant: 4,
    _toggle_static_shapes: 4,
}


def changed_graph(c: Choices, case: Case, views: Sequence[NodeView]) -> Case:
    """One to three changes. Each tensor's data is drawn again from its own, which the scales around it suit."""
    needs = {_toggle_constant: "fed_parameters", _toggle_static_shapes: "dynamic_shapes"}
    for _ in range(c.weighted({1: 45, 2: 35, 3: 20})):
        case = c.among(_EDITS, lambda edit: edit not in needs or c.allows(needs[edit]))(c, case, views)
    names = dict.fromkeys(name for view in views for role, name in view.inputs.items() if role in _DATA_ROLES)
    fresh = {}
    for name in names:
        if (tensor := case.tensors.get(name)) and tensor.data.size:
            places = c.noise.random_raw(tensor.data.size) % np.uint64(tensor.data.size)
            fresh[name] = replace(tensor, data=tensor.data.ravel()[places].reshape(tensor.shape))
    return with_tensors(case, fresh)
