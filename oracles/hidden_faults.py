"""A malformed window stops the oracle before it can check the sizes. A lenient runtime may get that far."""

from dataclasses import replace
from math import prod

import numpy as np

from .evaluate import MAX_ELEMENTS, judge
from .model import Case, Node, Tensor, Valid
from .node_view import NodeView, node_views

_POSITIVE = ("strides", "dilations", "kernel_shape")


def hides_another_fault(case: Case) -> bool:
    """Whether the case has a malformed window, and is not valid with that mended either."""
    nodes = node_views(case, judge(case, values=False).shapes)
    origins = [view.origin("w") for view in nodes]
    weights = {name: _with_taps(case.tensors[name]) for name in origins if name}
    mended = replace(case, nodes=tuple(map(_mended, nodes)), tensors={**case.tensors, **weights})
    return mended != case and not isinstance(judge(mended, values=False), Valid)


def _mended(view: NodeView) -> Node:
    attrs = dict(view.node.attrs)
    for name, values in view.lists.items():
        due = view.due_length(name)
        if name == "output_shape" and due and len(values) == due + 2:
            attrs[name] = values[2:]
        elif view.windowed and name != "kernel_shape" and due not in (None, len(values)):
            attrs.pop(name, None)
        elif name in _POSITIVE:
            attrs[name] = tuple(max(value, 1) for value in values)
    if attrs.get("auto_pad", "NOTSET") != "NOTSET":
        attrs.pop("pads", None)
    return replace(view.node, attrs=attrs)


def _with_taps(weight: Tensor) -> Tensor:
    channels, kernel = weight.shape[:2], weight.shape[2:]
    shape = (*channels, *(size or 1 for size in kernel))
    if shape == weight.shape or prod(filter(None, shape)) > MAX_ELEMENTS:
        return weight
    return replace(weight, data=np.zeros(shape, weight.data.dtype))
