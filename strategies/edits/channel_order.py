"""Edits take channels to be axis 1. A node whose channels come last is turned for them, and turned back afterwards."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from convfuzz.oracles.model import Case, Tensor
from convfuzz.oracles.model.layouts import channels_first, channels_last
from convfuzz.oracles.node_view import NodeView

from .editing import in_onnx_terms, views_of, with_attribute, with_tensors


def needs_turning(view: NodeView) -> bool:
    """In a longer case the neighbouring nodes would have to turn too."""
    return bool(view.last_channels) and len(view.case.nodes) == 1


def upright(view: NodeView) -> NodeView:
    """With the channels first. It says so by `channels_last=0`, which only edits read where the operator lacks it."""
    case = with_attribute(_turned(view.case, channels_first), 0, "channels_last", 0)
    return NodeView(case, 0, {name: view.output for name in view.node.outputs[:1] if view.output})


def with_the_other_operand_last(view: NodeView) -> Case | None:
    """If a convolution's input or its weight is channels_last in memory, the case in which only the other one is."""
    operands = {name: view.case.tensors[name] for role in ("x", "w") if (name := view.origin(role))}
    if sorted(tensor.layout == "channels_last" for tensor in operands.values()) != [False, True]:
        return None
    swapped = {
        name: replace(tensor, layout="contiguous" if tensor.layout == "channels_last" else "channels_last")
        for name, tensor in operands.items()
    }
    return with_tensors(view.case, swapped)


def turned_back(view: NodeView, edited: Iterable[Case]) -> Iterator[Case]:
    """Cases that were made from `upright(view)`, in the order of `view`, unless they now have another operator."""
    for case in edited:
        if case.ops != view.case.ops:
            yield _in_the_same_memory(view, case)
        else:
            yield with_attribute(_turned(case, channels_last), 0, "channels_last", view.node.attrs.get("channels_last"))


def with_channels_first(view: NodeView, _: int = 0) -> Iterator[Case]:
    """For an operator that takes either order."""
    if needs_turning(view):
        yield _in_the_same_memory(view, with_attribute(upright(view).case, 0, "channels_last", None))


def as_onnx_operators(case: Case) -> Case:
    """As `in_onnx_terms`, for a case whose channels may come last."""
    plain = in_onnx_terms(case)
    if plain is case or not needs_turning(view := views_of(case)[0]):
        return plain
    return _in_the_same_memory(view, in_onnx_terms(upright(view).case))


def _in_the_same_memory(view: NodeView, case: Case) -> Case:
    images = {view.inputs.get(role) for role in view.last_channels} & case.tensors.keys()
    return with_tensors(case, {name: replace(case.tensors[name], layout="channels_last") for name in images if name})


def _turned(case: Case, order: Callable[[Iterable[int]], tuple[int, ...]]) -> Case:
    view = NodeView(case, 0, {})
    images = {view.inputs.get(role) for role in view.operator.channels_last}

    def turned(name: str, tensor: Tensor) -> Tensor:
        return replace(tensor, data=tensor.data.transpose(order(range(tensor.rank)))) if name in images else tensor

    tensors, rerun = (
        {name: turned(name, each) for name, each in group.items()} for group in (case.tensors, case.rerun)
    )
    return replace(case, tensors=tensors, rerun=rerun)
