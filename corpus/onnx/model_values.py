"""The type, the shape and, where it is fixed, the data of each value in a real model."""

import math
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, ValueInfoProto, defs, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.shape_inference import infer_node_outputs

from convfuzz.corpus.formats.elements import MAX_RANK, check_shape
from convfuzz.corpus.formats.errors import Mismatch, quoted, reading
from convfuzz.corpus.formats.spelling import suggestion
from convfuzz.oracles.model import DTYPES, Array, Shape

from . import protos
from .protos import DTYPE_NAMES, text_of

SMALL = 4 * MAX_RANK
"""Constants up to this length may be shapes, pads or indices, and are always computed."""
MAX_HELD = 2 << 30
"""Bytes of weights and made-up activations that lifting one model may hold."""

# What exporters use to compute shapes, pads and weights. None does more work than its inputs and outputs are large.
FOLDED = frozenset(
    "Abs Add Cast CastLike Ceil Clip Concat ConstantOfShape Div Equal Expand Flatten Floor Gather Greater Identity "  # noqa: SIM905
    "Less Max Min Mod Mul Neg Not Pow Range Reciprocal ReduceProd Reshape Round Slice Split Sqrt Squeeze Sub Tile "
    "Transpose Unsqueeze Where".split()
)


@dataclass(frozen=True, eq=False)
class Value:
    """`code` is ONNX's element type. A value that is `fixed` does not depend on the data that the model is fed.

    A `dynamic` value depends on a size that the model leaves open, so a runtime learns it only when it runs.
    """

    code: int
    shape: Shape
    fixed: bool = False
    dynamic: bool = False
    stored: TensorProto | None = None
    data: Array | None = None


@dataclass(frozen=True)
class Unknown:
    """Why a value has no shape: for want of `sizes`, or else for `cause`."""

    cause: str = ""
    sizes: frozenset[str] = field(default_factory=frozenset)

    def __str__(self) -> str:
        names = ", ".join(map(quoted, sorted(self.sizes)))
        return f"needs a size for {names}; give it with --dim NAME=SIZE" if names else self.cause


class ModelValues:
    """Shape inference one node at a time. With every size given, whatever is computed from shapes is a constant too."""

    def __init__(self, model: ModelProto, path: Path, sizes: Mapping[str, int]) -> None:
        graph = model.graph
        self.assumed = {name: 1 for name in _batch_sizes(graph) if name not in sizes}
        """The batch sizes that were not given."""
        self.model, self.path, self.sizes = model, path, {**self.assumed, **sizes}
        self.opset = protos.opset_of(model)
        self.opsets = {protos.domain_of(entry.domain): entry.version for entry in model.opset_import}
        self.held = 0
        self.open_sizes: dict[str, None] = {}
        self.declared = {value.name: value for value in (*graph.value_info, *graph.output)}
        self.known: dict[str, Value | Unknown] = {tensor.name: _stored(tensor) for tensor in graph.initializer}
        self.known |= {value.name: self._input(value) for value in graph.input if value.name not in self.known}
        for name, size in sizes.items():
            if name not in self.open_sizes:
                hint = suggestion(name, self.open_sizes) if self.open_sizes else "; all are fixed"
                raise Mismatch(f"has no symbolic size {quoted(name)}{hint}")
            if not 0 <= size < 2**63:
                raise Mismatch(f"the size of {quoted(name)} cannot be {size}")
        self.wanted = _wanted(graph.node)

    @property
    def notes(self) -> list[str]:
        return [
            f"The symbolic size {quoted(name)} is taken to be a batch of 1; give another with --dim NAME=SIZE."
            for name in self.assumed
        ]

    def __getitem__(self, name: str) -> Value | Unknown:
        return self.known.get(name) or Unknown(f"no earlier node gives {quoted(name)}")

    def given(self, names: Sequence[str]) -> list[Value | Unknown]:
        """The values of a node's inputs or outputs, without the omitted ones."""
        return [self[name] for name in names if name]

    def all_fixed(self, names: Sequence[str]) -> bool:
        values = self.given(names)
        return bool(values) and all(isinstance(value, Value) and value.fixed for value in values)

    def unknown_among(self, names: Sequence[str]) -> Unknown | None:
        unknown = [value for value in self.given(names) if isinstance(value, Unknown)]
        if not unknown:
            return None
        return Unknown(unknown[0].cause, frozenset().union(*(value.sizes for value in unknown)))

    def value(self, name: str) -> Value:
        if isinstance(value := self[name], Unknown):
            raise Mismatch(str(value))
        return value

    def data(self, name: str) -> Array | None:
        """A fixed value's elements, unless they take an operator that is not folded."""
        value = self.value(name)
        if value.data is None and value.stored is not None:
            self.reserve(value)
            with reading(self.path):
                data = protos.array_of(value.stored, self.path.parent)
            value = self.known[name] = replace(value, data=data)
        return value.data

    def reserve(self, value: Value) -> None:
        """Call before a value's elements are allocated."""
        check_shape(value.shape)
        size = math.prod(value.shape) * DTYPES[protos.dtype_of(value.code)].itemsize
        if self.held + size > MAX_HELD:
            raise Mismatch(f"the model's tensors take more than the limit of {MAX_HELD:,} bytes")
        self.held += size

    def settle(self, node: NodeProto, outputs: Sequence[tuple[int, Shape, Array | None] | None], cause: str) -> None:
        """Record a node's outputs. Where one is not known, the model's own declaration stands in."""
        unknown = self.unknown_among(node.input)
        fixed = self.all_fixed(node.input)
        dynamic = any(isinstance(value, Unknown) or value.dynamic for value in self.given(node.input))
        for position, name in enumerate(node.output):
            inferred = outputs[position] if position < len(outputs) else None
            if found := inferred or self._as_declared(name):
                code, shape, data = found
                self.known[name] = Value(code, shape, fixed or data is not None, dynamic, data=data)
            else:
                self.known[name] = unknown or Unknown(cause)

    def infer(self, node: NodeProto, label: str) -> None:
        """Give a node's outputs the shapes that ONNX infers, and their data if that is fixed and of use."""
        if protos.is_constant(node):
            try:
                tensor = protos.constant_of(node)
            except Mismatch as mismatch:
                self.settle(node, [], f"{quoted(label)}: {mismatch}")
            else:
                self.known[node.output[0]] = _stored(tensor)
            return
        self._embed_attributes(node)
        cause = f"depends on {quoted(label)}, a {quoted(node.op_type)} node whose output shape cannot be inferred"
        types = [] if self.unknown_among(node.input) else self._inferred(node)
        data = self._folded(node, types) if types and all(types) else None
        outputs: list[tuple[int, Shape, Array | None] | None] = []
        for position, found in enumerate(types):
            array = data[position] if data else None
            outputs.append((*found, array) if found else None)
        self.settle(node, outputs, cause)

    def _embed_attributes(self, node: NodeProto) -> None:
        """Even the one value of a ConstantOfShape may be saved as external data, where ONNX's tools do not look."""
        for tensor in (attribute.t for attribute in node.attribute):
            if tensor.data_location == TensorProto.EXTERNAL and math.prod(tensor.dims) == 1:
                with reading(self.path):
                    tensor.CopyFrom(numpy_helper.from_array(protos.array_of(tensor, self.path.parent)))

    def _input(self, value: ValueInfoProto) -> Value | Unknown:
        named = named_sizes(value)
        if named is None:
            return Unknown(f"depends on the input {quoted(value.name)}, which has no declared rank")
        names = [size for size in named if isinstance(size, str)]
        self.open_sizes |= dict.fromkeys(names)
        if missing := frozenset(names) - self.sizes.keys():
            return Unknown(sizes=missing)
        shape = tuple(self.sizes[size] if isinstance(size, str) else size for size in named)
        return Value(value.type.tensor_type.elem_type, shape, dynamic=bool(names))

    def _as_declared(self, name: str) -> tuple[int, Shape, None] | None:
        sizes = protos.declared_sizes(self.declared[name]) if name in self.declared else None
        if sizes is None or any(isinstance(size, str) and size not in self.sizes for size in sizes):
            return None
        shape = tuple(self.sizes[size] if isinstance(size, str) else size for size in sizes)
        return self.declared[name].type.tensor_type.elem_type, shape, None

    def _inferred(self, node: NodeProto) -> list[tuple[int, Shape] | None]:
        domain = protos.domain_of(node.domain)
        inputs = {text_of(name): self.value(name) for name in node.input if name}
        small = {}
        for name, value in inputs.items():
            with suppress(Mismatch):
                if math.prod(value.shape) <= SMALL and (data := self.data(name)) is not None:
                    small[name] = numpy_helper.from_array(data)
        try:
            schema = defs.get_schema(node.op_type, self.opsets.get(domain, 1), domain)
            types = {name: helper.make_tensor_type_proto(value.code, value.shape) for name, value in inputs.items()}
            found = infer_node_outputs(schema, node, types, small, opset_imports=list(self.model.opset_import))
        except Exception:  # ONNX's C++ raises a dozen unrelated types for a node that it does not know or like.
            return []
        return [_concrete(found[name]) if name in found else None for name in node.output]

    def _folded(self, node: NodeProto, types: Sequence[tuple[int, Shape] | None]) -> list[Array] | None:
        names = list(filter(None, node.input))
        if protos.domain_of(node.domain):
            return None
        if node.op_type in ("Shape", "Size"):
            shape = self.value(names[0]).shape
            limits = {attribute.name: attribute.i for attribute in node.attribute}
            sizes = shape[limits.get("start") : limits.get("end")] if node.op_type == "Shape" else math.prod(shape)
            return [np.array(sizes, np.int64)] if math.prod(shape) < 2**63 else None
        if node.op_type not in FOLDED or not all(self.value(name).fixed for name in names):
            return None
        outputs = [Value(*found) for found in types if found]
        if any(math.prod(value.shape) > SMALL for value in outputs) and self.wanted.isdisjoint(node.output):
            return None
        try:
            for value in outputs:
                self.reserve(value)
            feeds = {name: self.data(name) for name in names}
        except Mismatch:
            return None
        if any(data is None for data in feeds.values()):
            return None
        try:
            with warnings.catch_warnings(action="ignore"):
                results = ReferenceEvaluator(node, opsets={node.domain: self.opset}).run(None, feeds)
            return [
                np.asarray(result).astype(DTYPES[DTYPE_NAMES[value.code]], copy=False).reshape(value.shape)
                for result, value in zip(results, outputs, strict=True)
            ]
        except Exception:  # The evaluator passes on whatever NumPy raises.
            return None


def fed_inputs(graph: GraphProto) -> list[ValueInfoProto]:
    """Old exporters list the initializers among the inputs too."""
    stored = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in stored]


def named_sizes(value: ValueInfoProto) -> list[int | str] | None:
    """An input's declared sizes. An open one without a name goes by its place."""
    declared = protos.declared_sizes(value)
    if declared is None:
        return None
    return [f"{text_of(value.name)}:{axis}" if size in ("", "?") else size for axis, size in enumerate(declared)]


def _batch_sizes(graph: GraphProto) -> list[str]:
    """The open sizes that are called a batch, or that come first in an input with several axes, and nowhere later."""
    shapes = [named_sizes(value) or [] for value in fed_inputs(graph)]
    first = {shape[0] for shape in shapes if len(shape) > 1} - {size for shape in shapes for size in shape[1:]}
    names = dict.fromkeys(size for shape in shapes for size in shape if isinstance(size, str))
    return [name for name in names if name in first or "batch" in name.lower()]


def _stored(tensor: TensorProto) -> Value | Unknown:
    if any(size < 0 for size in tensor.dims):
        return Unknown(f"the constant {quoted(tensor.name)} has a negative size")
    return Value(tensor.data_type, tuple(tensor.dims), fixed=True, stored=tensor)


def _concrete(inferred: TypeProto) -> tuple[int, Shape] | None:
    sizes = protos.declared_sizes(ValueInfoProto(type=inferred))
    if sizes is None or not all(isinstance(size, int) for size in sizes):
        return None
    return inferred.tensor_type.elem_type, tuple(map(int, sizes))


def _wanted(nodes: Sequence[NodeProto]) -> set[str]:
    """The values that reach a supported operator, directly or through folding. Other large constants are not read."""
    wanted: set[str] = set()
    for node in reversed(nodes):
        if protos.is_supported(node) or (node.op_type in FOLDED and not wanted.isdisjoint(node.output)):
            wanted.update(node.input)
    return wanted
