"""A whole model as runtimes get it: standing alone, with data for its inputs, and with more outputs or fewer nodes."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto

from convfuzz.corpus.formats.documents import MAX_BYTES, file_size
from convfuzz.corpus.formats.elements import check_shape
from convfuzz.corpus.formats.errors import BadInput, Mismatch, quoted, reading
from convfuzz.corpus.formats.spelling import suggestion
from convfuzz.oracles.model import DTYPES, NAMES, Array, Shape, is_float, limits

from . import protos
from .extent import subgraphs
from .lifting import Lifted
from .model_values import Value, fed_inputs, named_sizes


class Network:
    """Nodes go by their index in the graph. `reads` has each one's inputs, with those that its subgraphs capture.

    A model that cannot be run as a whole raises `Mismatch`.
    """

    def __init__(self, lifted: Lifted, given: Mapping[str, Array]) -> None:
        self.lifter, self._values = lifted.lifter, lifted.lifter.values
        self.model, self.opset, self.opsets = self._values.model, self._values.opset, self._values.opsets
        self.nodes, self.labels, self.producers = self.lifter.nodes, self.lifter.labels, self.lifter.producers
        self.reads = [_reads(node) for node in self.nodes]
        graph = self.model.graph
        self.outputs = [protos.text_of(value.name) for value in graph.output]
        if not self.outputs:
            raise Mismatch("it has no outputs")
        for value in *graph.input, *graph.output:
            if value.type.WhichOneof("value") not in ("tensor_type", None):
                raise Mismatch(f"{quoted(value.name)} is not a tensor")
            if code := value.type.tensor_type.elem_type:
                protos.dtype_of(code)
        given = {**lifted.calibrated_inputs, **given}
        names = [protos.text_of(value.name) for value in fed_inputs(graph)]
        self.feeds = {name: given[name] if name in given else self._made_up(name) for name in names}
        protos.embed_external_data(self.model, self._values.path.parent)

    def _made_up(self, name: str) -> Array:
        value = self._values.value(name)
        self._values.reserve(value)
        return _plausible(name, protos.dtype_of(value.code), value.shape)

    def exposing(self, names: Iterable[str]) -> ModelProto:
        """The model with these tensors as further outputs."""
        further = [self._declaration(name) for name in names if name not in self.outputs]
        if not further:
            return self.model
        model = ModelProto()
        model.CopyFrom(self.model)
        model.graph.output.extend(further)
        return model

    def up_to(self, last: int) -> ModelProto:
        """The nodes that `last` needs, with its results as the outputs."""
        needed, kept = set(filter(None, self.nodes[last].output)), []
        for index in range(last, -1, -1):
            if not needed.isdisjoint(self.nodes[index].output):
                needed.update(self.reads[index])
                kept.append(self.nodes[index])
        graph = self.model.graph
        part = GraphProto(
            name=graph.name,
            node=reversed(kept),
            input=[value for value in graph.input if value.name in needed],
            initializer=[tensor for tensor in graph.initializer if tensor.name in needed],
            sparse_initializer=[tensor for tensor in graph.sparse_initializer if tensor.values.name in needed],
            output=[self._declaration(name) for name in self.nodes[last].output if name],
        )
        return ModelProto(ir_version=self.model.ir_version, opset_import=self.model.opset_import, graph=part)

    def _declaration(self, name: str) -> ValueInfoProto:
        """A type and a rank, which some runtimes demand. Sizes would stand in for their own inference."""
        declaration, value = ValueInfoProto(name=name), self._values[name]
        if isinstance(value, Value) and value.code:
            declared = declaration.type.tensor_type
            declared.elem_type = value.code
            declared.shape.SetInParent()
            for _ in value.shape:
                declared.shape.dim.add()
        return declaration


def read_inputs(
    model: ModelProto, files: Mapping[str, Path], sizes: Mapping[str, int]
) -> tuple[dict[str, Array], dict[str, int]]:
    """The user's own data for some inputs, and `sizes` with the symbolic sizes that it settles."""
    inputs = {value.name: value for value in fed_inputs(model.graph)}
    arrays, sizes = {}, dict(sizes)
    for name, path in files.items():
        if name not in inputs:
            raise BadInput(f"{path}: the model has no input {quoted(name)}{suggestion(name, map(str, inputs))}")
        data = arrays[name] = _read_array(path)
        with reading(path):
            dtype, declared = protos.dtype_of(inputs[name].type.tensor_type.elem_type), named_sizes(inputs[name])
            if data.dtype != DTYPES[dtype]:
                raise Mismatch(f"holds {data.dtype}, and the model's input {quoted(name)} is {dtype}")
            if declared is None:
                continue
            for size, actual in zip(declared, data.shape, strict=False):
                if isinstance(size, str):
                    sizes.setdefault(size, actual)
            due = [sizes.get(size, size) if isinstance(size, str) else size for size in declared]
            if due != list(data.shape):
                raise Mismatch(f"has the shape {list(data.shape)}, and the model's input {quoted(name)} has {due}")
    return arrays, sizes


def _read_array(path: Path) -> Array:
    if path.suffix.lower() != ".npy":
        return protos.read_tensor(path, path.parent)[1]
    if (size := file_size(path)) > MAX_BYTES:
        raise BadInput(f"{path}: is too large: {size:,} bytes, and the limit is {MAX_BYTES:,}")
    try:
        # Mapped, so that a header which claims more than the file holds allocates nothing.
        data = np.lib.format.open_memmap(path, mode="r")
    except Exception as error:  # NumPy passes on whatever parsing the header raises.
        raise BadInput(f"{path}: is not a NumPy array of numbers: {error}") from None
    with reading(path):
        check_shape(data.shape)
        if data.dtype.newbyteorder("=") not in NAMES:
            raise Mismatch(f"holds {data.dtype}, which is not a type that convfuzz handles")
    return np.array(data, data.dtype.newbyteorder("="), order="C")


def _reads(node: NodeProto) -> list[str]:
    names = list(node.input)
    for graph in subgraphs(node):
        own = {each.name for part in (graph.input, graph.initializer) for each in part}
        own.update(name for inner in graph.node for name in inner.output)
        used = [*(name for inner in graph.node for name in _reads(inner)), *(value.name for value in graph.output)]
        names += [name for name in used if name not in own]
    return [protos.text_of(name) for name in dict.fromkeys(names) if name]


def _plausible(name: str, dtype: str, shape: Shape) -> Array:
    """Wide integers are indices, lengths or masks, for each of which 1 is likely to be valid."""
    random = np.random.default_rng([*name.encode(), *shape])
    data: Array
    if "mask" in name.lower():
        data = np.ones(shape)
    elif is_float(dtype):
        data = random.standard_normal(shape, np.float32) if len(shape) > 1 else random.uniform(0.5, 1.5, shape)
    elif DTYPES[dtype].itemsize <= 2 and dtype != "bool":
        data = random.integers(*limits(dtype), shape, endpoint=True)
    else:
        data = random.integers(0, 2, shape) if len(shape) > 1 else np.ones(shape)
    return np.asarray(data).astype(DTYPES[dtype])
