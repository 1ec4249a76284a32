"""Changes to how a graph's nodes are connected, and to sizes that run through all of it."""

from collections.abc import Collection
from dataclasses import replace

from convfuzz.oracles.model import Case

from .dependent_sizes import mended
from .editing import pruned, views_of, with_attribute, with_list, with_node, with_shape


def rewired(case: Case, old: str, new: str) -> Case:
    """Whatever read `old` reads `new`."""
    nodes = [replace(node, inputs=tuple(new if name == old else name for name in node.inputs)) for node in case.nodes]
    return pruned(replace(case, nodes=tuple(nodes)))


def with_operands_swapped(case: Case, position: int) -> Case:
    node = case.nodes[position]
    return with_node(case, position, replace(node, inputs=node.inputs[::-1]))


def with_every_size(case: Case, old: int, new: int, axes: Collection[int] | None = None) -> Case:
    """Each size of `old` along `axes`, or along any. A count of groups or a target shape follows."""
    views = views_of(case)
    controls = {name for view in views for name in view.controls.values()}
    for name, tensor in case.tensors.items():
        chosen = range(tensor.rank) if axes is None else axes
        shape = tuple(new if size == old and axis in chosen else size for axis, size in enumerate(tensor.shape))
        if name not in controls and shape != tensor.shape:
            case = with_shape(case, name, shape)
    for view in views:
        if view.number("group", 1) == old > 1 and (axes is None or 0 in axes):
            case = with_attribute(case, view.position, "group", new)
        if target := view.lists.get("shape"):
            case = with_list(case, view, "shape", [new if size == old else size for size in target])
    return mended(case)
