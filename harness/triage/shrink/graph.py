"""Mutations that take a graph apart: its outputs, its nodes, what they share, and the sizes that run through it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from convfuzz.oracles import Case, Node, Tensor, Valid, judge
from convfuzz.oracles.model import DTYPES
from convfuzz.oracles.node_view import NodeView
from convfuzz.strategies.edits.dependent_sizes import mended
from convfuzz.strategies.edits.editing import pruned, views_of, with_node
from convfuzz.strategies.edits.wiring import rewired, with_every_size, with_operands_swapped

from .mutation import Mutation, action, amount

_LONGEST_BYPASS = 4
_SHAREABLE = ("x", "w", "bias", "operand")
_PLAINEST_ACTIVATION = "Relu"


def node_mutations(case: Case, node_views: list[NodeView], *, is_graph: bool) -> Iterator[Mutation]:
    """The largest cuts come first."""
    if is_graph:
        for view in node_views[:-1]:
            yield action(f"nothing after {view.label}", partial(_up_to, view), restates=True)
        for name in case.exposed:
            yield action(f"{name} not an output", partial(_hiding, case, name), restates=True)
    for view in reversed(node_views):
        yield action(f"{view.label} taken out", partial(_without_node, view), restates=True)
    if not is_graph:
        return
    for view in node_views:
        yield action(f"{view.label} and the nodes before it skipped", partial(_skipping, view), restates=True)
        if view.operator.variadic and len(view.node.inputs) > 2:
            yield action(f"fewer inputs to {view.label}", partial(_with_fewer_inputs, view), restates=True)
    yield action("no tensor read twice", lambda: unshared(node_views[0]), restates=True)
    for view in node_views:
        if view.operator.activates and view.node.op != _PLAINEST_ACTIVATION:
            plain = Node(_PLAINEST_ACTIVATION, view.node.inputs[:1], view.node.outputs)
            yield action(f"Relu for {view.label}", partial(_with_other_node, view, plain), restates=True)
        if has_swapped_operands(view):
            yield action(f"{view.label}'s operands swapped", partial(with_swapped_operands, view), restates=True)


def size_mutations(case: Case, node_views: list[NodeView]) -> Iterator[Mutation]:
    """In a graph one size belongs to many tensors, and no one of them can change alone."""
    channels = {view.output[1] for view in node_views if len(view.output) > 1}
    for size in sorted(channels - {0, 1}, reverse=True):
        for axes, where in ((0, 1), "channel count"), (None, "size"):
            yield amount(f"every {where} of {size} in the graph", size, 1, partial(_resized, case, size, axes))
    for axis in range(max(tensor.rank for tensor in case.tensors.values())):
        for size in {tensor.shape[axis] for tensor in case.feeds.values() if tensor.rank > axis} - {0, 1}:
            yield amount(f"every size of {size} on axis {axis}", size, 1, partial(_resized, case, size, (axis,)))


def _resized(case: Case, old: int, axes: tuple[int, ...] | None, new: int) -> list[Case]:
    return [with_every_size(case, old, new, axes)]


def _up_to(view: NodeView) -> Iterator[Case]:
    case = replace(view.case, nodes=view.case.nodes[: view.position + 1])
    yield pruned(replace(case, exposed=()))
    yield pruned(case)


def _hiding(case: Case, name: str) -> list[Case]:
    return [pruned(replace(case, exposed=tuple(each for each in case.exposed if each != name)))]


def _result(view: NodeView) -> Tensor | None:
    """What the node computes, as a tensor that arrives as its data did."""
    case, origin = view.case, view.origin("x")
    nodes = case.nodes[: view.position + 1]
    verdict = judge(pruned(replace(case, nodes=nodes, rerun={}, upstream=None, exposed=())))
    if not (isinstance(verdict, Valid) and origin):
        return None
    result = verdict.outputs[view.node.outputs[0]]
    if result.values is None:
        return None
    with np.errstate(all="ignore"):
        return replace(case.tensors[origin], data=result.values.astype(DTYPES[result.dtype]))


def _without_node(view: NodeView) -> Iterator[Case]:
    """Put the node's result in its place as a tensor; or else pass an input on untouched."""
    case, node = view.case, view.node
    rest = replace(case, nodes=(*case.nodes[: view.position], *case.nodes[view.position + 1 :]))
    if view.position == len(rest.nodes):
        yield pruned(rest)
        if len(node.inputs) > 1 and (view.operator.commutative or view.operator.variadic):
            # Two branches may be needed, but not what joins them.
            yield pruned(replace(rest, exposed=(*case.exposed, *node.inputs)))
        return
    if tensor := _result(view):
        yield pruned(replace(rest, tensors={node.outputs[0]: tensor, **case.tensors}))
    joins = view.operator.commutative or view.operator.variadic
    for position, name in enumerate(node.inputs if joins else node.inputs[:1]):
        if not position or name not in case.tensors:
            bypassed = rewired(rest, node.outputs[0], name)
            yield bypassed
            yield mended(bypassed)


def _skipping(view: NodeView) -> Iterator[Case]:
    """Some nodes can only go together, as a quantiser with its dequantiser, or a Transpose with its inverse."""
    source = view.source("x")
    for _ in range(_LONGEST_BYPASS - 1):
        if source is None or "x" not in source.inputs or view.position == len(view.case.nodes) - 1:
            return
        # Codes of another quantiser would mean other numbers.
        if source.shape("x") == view.output and not view.operator.quantises:
            yield rewired(view.case, view.node.outputs[0], source.inputs["x"])
        source = source.source("x")


def _with_other_node(view: NodeView, node: Node) -> list[Case]:
    return [pruned(with_node(view.case, view.position, node))]


def _with_fewer_inputs(view: NodeView) -> Iterator[Case]:
    inputs = view.node.inputs
    for position in range(len(inputs)):
        fewer = replace(view.node, inputs=(*inputs[:position], *inputs[position + 1 :]))
        yield from map(mended, _with_other_node(view, fewer))


def has_swapped_operands(view: NodeView) -> int | None:
    """Whether a given tensor comes first, and the result of a node second."""
    return int(bool(view.tensor("x") and view.source("operand"))) if view.operator.commutative else None


def with_swapped_operands(view: NodeView, _: int = 0) -> list[Case]:
    return [with_operands_swapped(view.case, view.position)]


def _data_reads(case: Case) -> list[tuple[NodeView, str]]:
    return [
        (view, role) for view in views_of(case) for role in view.inputs if role in _SHAREABLE or view.operator.variadic
    ]


def shared_in(case: Case) -> set[str]:
    """What is read twice: the role of a parameter or a given input, or else the operator that computes it."""
    reads = _data_reads(case)
    counts = Counter(view.inputs[role] for view, role in reads)
    shared = [(view.source(role), role) for view, role in reads if counts[view.inputs[role]] > 1]
    return {role if role in ("w", "bias") else source.node.op if source else "x" for source, role in shared}


def shares(view: NodeView) -> int | None:
    return None if len(view.case.nodes) == 1 else int(bool(shared_in(view.case)))


def unshared(view: NodeView, _: int = 0) -> Iterator[Case]:
    """Each reader but the first gets the same values in a tensor of its own, or else each but the last."""
    if not shares(view):
        return
    for order in iter, reversed:
        case, seen = view.case, set()
        for reader, role in order(_data_reads(case)):
            name, source = reader.inputs[role], reader.source(role)
            if name in seen and (tensor := _result(source) if source else reader.tensor(role)):
                copy = name
                while copy in case.tensors or copy in reader.shapes:
                    copy += "_"
                node, slot = case.nodes[reader.position], reader.roles.index(role)
                node = replace(node, inputs=(*node.inputs[:slot], copy, *node.inputs[slot + 1 :]))
                case = replace(with_node(case, reader.position, node), tensors={**case.tensors, copy: tensor})
            seen.add(name)
        yield pruned(case)
