"""The state of a case's translation: which value stands for each tensor, and which nodes fuse into one operator.

As in LiteRT's converter, DequantizeLinear only labels codes with their scale. A node between such labels and a
QuantizeLinear becomes an integer kernel if there is one, and any other node gets real numbers from DEQUANTIZE.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convfuzz.harness.adapter.translating import need
from convfuzz.oracles.families.quantisation import ONNX_TYPES
from convfuzz.oracles.model import Case, Shape, Tensor
from convfuzz.oracles.node_view import NodeView

from .graph import Graph, Quantisation, Value

BYTES = ("int8", "uint8")
_FLOAT32 = np.finfo(np.float32)
_CLIPS = {(0.0, 6.0): "RELU6", (-1.0, 1.0): "RELU_N1_TO_1"}


class Ending(NamedTuple):
    """The nodes that can fuse into a layer. `real` is the layer or its activation; a `quantiser` may follow that."""

    activation: str
    real: NodeView
    quantiser: NodeView | None

    @property
    def options(self) -> dict[str, str]:
        return {"fusedActivationFunction": f"ActivationFunctionType.{self.activation}"} if self.activation else {}


def quantisation_of(view: NodeView, prefix: str = "") -> Quantisation:
    """From a node's scale and zero point, with the axis as the case counts it."""
    scale, zero_point = view.tensor(f"{prefix}scale"), view.tensor(f"{prefix}zero_point")
    need(not view.number("block_size", 0), "there is no blocked quantisation")
    need(scale and scale.dtype == "float32" and view.number("precision", 1) <= 1, "a scale is float32")
    assert scale is not None
    scales = scale.data.ravel()
    need(scales.size and ((scales >= _FLOAT32.tiny) & (scales <= _FLOAT32.max)).all(), "a scale is positive")
    need(not zero_point or "int" in zero_point.dtype, "codes are integers")
    zero_points = zero_point.data.ravel().astype(int) if zero_point else np.zeros(1, int)
    scales, zero_points = np.broadcast_arrays(scales, zero_points)
    quantisation = Quantisation(tuple(scales.tolist()), tuple(zero_points.tolist()))
    if prefix or quantisation.is_per_tensor:
        return quantisation
    return quantisation._replace(axis=view.number("axis", 1) % len(view.shape("x")))


def code_type(quantiser: NodeView) -> str:
    zero_point = quantiser.tensor("zero_point")
    return zero_point.dtype if zero_point else ONNX_TYPES.get(quantiser.number("output_dtype", 0), "uint8")


def clip_of(view: NodeView) -> str:
    """The fused activation that a node is, if any."""
    if view.node.op != "Clip":
        return "RELU" if view.node.op == "Relu" else ""
    bounds = [
        tensor.data.item() if (tensor := view.tensor(role)) else view.node.attrs.get(role) for role in ("min", "max")
    ]
    return next((name for pair, name in _CLIPS.items() if [*pair] == bounds), "")


class Conversion:
    def __init__(self, case: Case, views: Sequence[NodeView], rank: int) -> None:
        self.case, self.views = case, views
        self.graph = Graph(rank)
        self.values: dict[str, Value] = {}
        """What nodes have computed, by the case's name for it."""
        self.fused: set[int] = set()
        """The positions of the nodes that have become part of an earlier one."""
        self._given: dict[tuple[str, Quantisation | None], Value] = {}

    def shape(self, view: NodeView) -> Shape:
        """Of a node's result. An invalid one has none, and the kernel works it out anyway."""
        return self.graph.ordered(view.shapes.get(view.node.outputs[0], (1,) * len(view.shape("x"))), 1)

    def named(self, name: str, quantisation: Quantisation | None = None) -> Value:
        """A tensor of the case as it is stored, with that label if one is asked for."""
        if name in self.case.tensors:
            if (name, quantisation) not in self._given:
                tensor, rank = self.case.tensors[name], self.graph.rank
                data = self.graph.laid_out(tensor.data.reshape((1,) * (rank - tensor.rank) + tensor.shape))
                value = self.graph.given(name, data, constant=tensor.constant, quantisation=quantisation)
                self._given[name, quantisation] = value
            return self._given[name, quantisation]
        if name not in self.values:
            dequantiser = next(view for view in self.views if name in view.node.outputs)
            codes = self._codes(dequantiser)
            self.values[name] = self.graph.apply("DEQUANTIZE", [codes], Value(name, "float32", codes.shape))
        need(quantisation in (None, self.values[name].quantisation), "a tensor has one scale and one zero point")
        return self.values[name]

    def operand(self, view: NodeView, role: str = "x") -> Value:
        return self.named(view.inputs[role])

    def in_graph_order(self, quantisation: Quantisation) -> Quantisation:
        if quantisation.is_per_tensor or not self.graph.rank:
            return quantisation
        return quantisation._replace(axis=self.graph.ordered(range(self.graph.rank), -1).index(quantisation.axis))

    def _codes(self, dequantiser: NodeView) -> Value:
        need(dequantiser.number("output_dtype", 1) <= 1, "codes are dequantised to float32")
        codes = self.named(dequantiser.inputs["x"], self.in_graph_order(quantisation_of(dequantiser)))
        is_symmetric = codes.quantisation and codes.quantisation.zero_points == (0,)
        need(
            codes.dtype in BYTES or (codes.dtype == "int16" and is_symmetric), "codes have 8 bits, or 16 and no offset"
        )
        return codes

    def label(self, view: NodeView) -> tuple[str, Quantisation] | None:
        """The type and the parameters of the codes that a node's data comes from, if an integer kernel takes them."""
        source = view.source("x")
        if not (source and source.operator.dequantises):
            return None
        codes, quantiser = source.tensor("x"), source.source("x")
        dtype = codes.dtype if codes else code_type(quantiser) if quantiser and quantiser.operator.quantises else ""
        quantisation = quantisation_of(source)
        return (dtype, quantisation) if dtype in BYTES and quantisation.is_per_tensor else None

    def codes(self, view: NodeView) -> Value:
        """The data of a node that has a `label`."""
        source = view.source("x")
        assert source is not None
        return self._codes(source)

    def parameter(self, view: NodeView, role: str) -> tuple[Tensor, Quantisation | None]:
        """A weight or a bias, and its parameters if it is dequantised."""
        source = view.source(role)
        tensor = source.tensor("x") if source and source.operator.dequantises else view.tensor(role)
        need(tensor, "the translation takes no weight that the graph computes")
        assert tensor is not None
        return tensor, quantisation_of(source) if source else None

    def ending(self, view: NodeView, *, activates: bool) -> Ending:
        follower = self._sole_reader(view)
        activation = clip_of(follower) if follower and activates else ""
        if follower and activation:
            view, follower = follower, self._sole_reader(follower)
        if follower and follower.node.op == "QuantizeLinear" and code_type(follower) in BYTES:
            return Ending(activation, view, follower if quantisation_of(follower).is_per_tensor else None)
        return Ending(activation, view, None)

    def keeping(self, view: NodeView, ending: Ending) -> tuple[Value, Ending]:
        """For a kernel that cannot rescale: its data, as codes if the result has the same label, and what it fuses."""
        quantiser = ending.quantiser
        if quantiser and self.label(view) == (code_type(quantiser), quantisation_of(quantiser)):
            return self.codes(view), ending
        return self.operand(view), ending._replace(quantiser=None)

    def result(self, ending: Ending, like: Value) -> Value:
        """What a layer's operator is to give."""
        return like._replace(name=(ending.quantiser or ending.real).node.outputs[0], shape=self.shape(ending.real))

    def finish(self, ending: Ending, value: Value) -> None:
        last = ending.quantiser or ending.real
        self.fused |= {ending.real.position, last.position}
        self.values[last.node.outputs[0]] = value

    def retyped(self, codes: Value, dtype: str) -> Value:
        """The same numbers in the other 8-bit type, by the operator that the converter puts at a model's ends."""
        if codes.dtype == dtype:
            return codes
        self.graph.emulated = True
        return self.graph.apply("QUANTIZE", [codes], relabelled(codes, dtype), traits=[codes.dtype, "to"])

    def _sole_reader(self, view: NodeView) -> NodeView | None:
        name = view.node.outputs[0]
        readers = [each for each in self.views for given in each.node.inputs if given == name]
        is_alone = len(readers) == 1 and name not in self.case.outputs and readers[0].node.inputs[0] == name
        return readers[0] if is_alone else None


def relabelled(codes: Value, dtype: str) -> Value:
    assert codes.quantisation is not None
    shift = 128 * ((dtype == "uint8") - (codes.dtype == "uint8"))
    zero_points = tuple(each + shift for each in codes.quantisation.zero_points)
    return codes._replace(dtype=dtype, quantisation=codes.quantisation._replace(zero_points=zero_points))
