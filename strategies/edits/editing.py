"""Elementary changes to a case."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from convfuzz.oracles import Case, Node, Tensor, judge
from convfuzz.oracles.model import Attribute, Shape
from convfuzz.oracles.node_view import NodeView, node_views
from convfuzz.oracles.operators import operator_named, traits_of

from .patterns import resized

_MOST_ELEMENTS = 1 << 19
_INT64 = np.iinfo(np.int64)


class Impossible(Exception):
    """The change cannot be made to this case."""


def views_of(case: Case) -> list[NodeView]:
    return node_views(case, judge(case, values=False).shapes if len(case.nodes) > 1 else {})


def with_node(case: Case, position: int, node: Node) -> Case:
    return replace(case, nodes=(*case.nodes[:position], node, *case.nodes[position + 1 :]))


def with_attribute(case: Case, position: int, name: str, value: Attribute | None) -> Case:
    node = case.nodes[position]
    attrs = {key: held for key, held in {**node.attrs, name: value}.items() if held is not None}
    return with_node(case, position, replace(node, attrs=attrs))


def with_style(case: Case, name: str, value: Any) -> list[Case]:
    return [replace(case, style=replace(case.style, **{name: value}))]


def in_onnx_terms(case: Case) -> Case:
    """Each operator that extends one of ONNX's becomes that one, and loses the inputs and attributes that it lacks."""
    changed = case
    for position, node in enumerate(case.nodes):
        if extended := traits_of(node).extends:
            plain = operator_named(extended)
            attrs = {name: value for name, value in node.attrs.items() if name in plain.attrs}
            changed = with_node(
                changed, position, Node(extended, node.inputs[: len(plain.inputs)], node.outputs, attrs)
            )
    return case if changed is case else pruned(changed)


def with_list(case: Case, view: NodeView, name: str, values: Sequence[int]) -> Case:
    """Set a list of integers, whether the node takes it as an attribute or as an input."""
    if not all(_INT64.min <= value <= _INT64.max for value in values):
        raise Impossible
    if name not in view.controls:
        return with_attribute(case, view.position, name, tuple(values))
    tensor = case.tensors[view.controls[name]]
    data = np.array(values, np.int64).astype(tensor.data.dtype)
    if tensor.rank != 1 and data.size == tensor.data.size:
        data = data.reshape(tensor.shape)
    elif tensor.rank > 1:
        data = data.reshape(*(1,) * (tensor.rank - 1), data.size)
    return with_tensors(case, {view.controls[name]: replace(tensor, data=data)})


def with_tensors(case: Case, changed: Mapping[str, Tensor]) -> Case:
    """Replace tensors. Those of the second run follow, as far as one loaded model requires."""
    rerun = dict(case.rerun)
    for name in changed.keys() & rerun.keys():
        old, new, second = case.tensors[name], changed[name], rerun.pop(name)
        if new.constant or new.dtype != second.dtype or not old.rank == new.rank == second.rank:
            continue
        sizes = zip(old.shape, new.shape, second.shape, strict=True)
        shape = tuple(after if before == own else own for before, after, own in sizes)
        if new.declared != "static" or shape == new.shape:
            rerun[name] = replace(resized(second, shape), declared=new.declared)
    return replace(case, tensors={**case.tensors, **changed}, rerun=rerun)


def with_shape(case: Case, name: str, shape: Shape, *, keep_end: bool = False) -> Case:
    tensor = case.tensors[name]
    if min(shape, default=0) < 0 or prod(filter(None, shape)) > max(_MOST_ELEMENTS, tensor.data.size):
        raise Impossible
    return with_tensors(case, {name: resized(tensor, shape, keep_end=keep_end)})


def with_size(case: Case, name: str, axis: int, size: int, *, keep_end: bool = False) -> Case:
    shape = list(case.tensors[name].shape)
    shape[axis] = size
    return with_shape(case, name, tuple(shape), keep_end=keep_end)


def with_input(case: Case, view: NodeView, role: str, tensor: Tensor | None) -> Case:
    """Give a node an optional input, or take it away."""
    node, slot = case.nodes[view.position], view.roles.index(role)
    name = role
    while name in case.tensors or any(name in each.outputs for each in case.nodes):
        name += "_"
    inputs = [*node.inputs, *[""] * (slot + 1 - len(node.inputs))]
    inputs[slot] = name if tensor else ""
    while inputs and not inputs[-1]:
        inputs.pop()
    case = replace(case, tensors={**case.tensors, name: tensor}) if tensor else case
    return pruned(with_node(case, view.position, replace(node, inputs=tuple(inputs))))


def pruned(case: Case) -> Case:
    """Without the nodes and tensors that no output depends on. A result whose node is gone is no longer exposed."""
    if case.exposed:
        inner = {name for node in case.nodes[:-1] for name in node.outputs}
        case = replace(case, exposed=tuple(name for name in dict.fromkeys(case.exposed) if name in inner))
    needed, nodes = set(case.outputs), []
    for node in reversed(case.nodes):
        if needed.intersection(node.outputs):
            needed.update(node.inputs)
            nodes.append(node)
    return replace(
        case,
        nodes=tuple(reversed(nodes)),
        tensors={name: tensor for name, tensor in case.tensors.items() if name in needed},
        rerun={name: tensor for name, tensor in case.rerun.items() if name in needed},
    )
