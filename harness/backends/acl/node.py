"""Reads the inputs and attributes of a case's one node, for translation into an Arm Compute Library call."""

from collections.abc import Sequence

from convfuzz.oracles.model import Case, Node, Tensor


def required(case: Case, position: int = 0) -> Tensor:
    return case.tensors[case.nodes[0].inputs[position]]


def inputs(case: Case, count: int) -> list[Tensor | None]:
    """The node's first `count` inputs, with None for those that it omits."""
    names = (*case.nodes[0].inputs, *[""] * count)
    return [case.tensors.get(name) for name in names[:count]]


def integer(node: Node, name: str, default: int) -> int:
    value = node.attrs.get(name, default)
    assert isinstance(value, int)
    return value


def integers(node: Node, name: str, default: Sequence[int] = ()) -> tuple[int, ...]:
    value = node.attrs.get(name, tuple(default))
    assert isinstance(value, tuple)
    return value
