"""Whether a pool or a Pad between quantisers changes the scale or the zero point. Runtimes have other code if so."""

from collections.abc import Iterator
from dataclasses import replace

from convfuzz.oracles.model import Case
from convfuzz.oracles.node_view import NodeView
from convfuzz.oracles.operators import Family
from convfuzz.strategies.edits.editing import pruned, with_node


def _dequantiser(view: NodeView) -> NodeView | None:
    """The first node, if `view` is the quantiser of a chain of three in which no weight has a scale of its own."""
    if view.position != 2 or view.operator.family is not Family.QUANTISATION or not view.operator.quantises:
        return None
    first, middle = (NodeView(view.case, position, view.shapes) for position in range(2))
    is_dequantiser = first.operator.family is Family.QUANTISATION and not first.operator.quantises
    return first if is_dequantiser and middle.operator.family in (Family.POOL, Family.PAD) else None


def _parameters(view: NodeView) -> tuple[list[float], list[float]]:
    scale, zero_point = view.tensor("scale"), view.tensor("zero_point")
    return scale.data.ravel().tolist() if scale else [], zero_point.data.ravel().tolist() if zero_point else [0]


def requantises(view: NodeView) -> int | None:
    source = _dequantiser(view)
    return None if source is None else int(_parameters(source) != _parameters(view))


def with_the_inputs_parameters(view: NodeView, _: int = 0) -> Iterator[Case]:
    """The quantiser takes the very tensors of the dequantiser, so that the two shrink together."""
    source = _dequantiser(view)
    if source and source.node.inputs[1:] != view.node.inputs[1:]:
        node = replace(view.node, inputs=(*view.node.inputs[:1], *source.node.inputs[1:]))
        yield pruned(with_node(view.case, view.position, node))
