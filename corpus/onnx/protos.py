"""Models, tensors and nodes out of ONNX's files. Nothing is repaired, and nothing outside the folder is read."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from convfuzz.corpus.formats.documents import MAX_BYTES, file_size, read_bytes, unreadable
from convfuzz.corpus.formats.elements import MAX_RANK, bit_width, check_shape
from convfuzz.corpus.formats.errors import BadInput, Mismatch, quoted, reading
from convfuzz.oracles.model import DTYPES, Array, Attribute, Floats, Node
from convfuzz.oracles.operators import operator_of

from . import extent
from .model import ELEMENT_TYPES

MAX_MODEL_BYTES = (2 << 30) - 1
"""Protobuf's own limit, which a real model may need. A saved case has the limit of any other file."""
MAX_LIST = 1 << 16
"""Entries in an attribute of an operator that convfuzz checks."""

DTYPE_NAMES: dict[int, str] = {code: name for name, code in ELEMENT_TYPES.items()}

Proto = TypeVar("Proto", ModelProto, TensorProto)


def read_model(path: Path, limit: int = MAX_BYTES) -> ModelProto:
    model = _parsed(ModelProto(), path, limit, "model")
    if not model.graph.node:
        raise BadInput(f"{path}: is not an ONNX model with nodes: it is truncated, or has an empty graph")
    with reading(path):
        extent.check_parts(model)
    return model


def read_tensor(path: Path, folder: Path) -> tuple[str, Array]:
    """A tensor file's name, which may be empty, and its values. `folder` is the model's."""
    tensor = _parsed(TensorProto(), path, MAX_BYTES, "tensor")
    with reading(path):
        return tensor.name, array_of(tensor, folder)


def _parsed(proto: Proto, path: Path, limit: int, what: str) -> Proto:
    data = read_bytes(path, limit)
    if not data:
        raise BadInput(f"{path}: is empty")
    if data.startswith(b"version https://git-lfs"):
        raise BadInput(f"{path}: is a Git LFS pointer; fetch the {what} with `git lfs pull`")
    with reading(path):
        extent.check_memory(lambda: proto.ParseFromString(data), len(data))
    try:
        proto.ParseFromString(data)
    except (DecodeError, UnicodeDecodeError, MemoryError) as error:
        if extent.lacks_memory(error):
            raise BadInput(f"{path}: is too large for the memory that this process may use") from None
        raise BadInput(f"{path}: is not an ONNX {what}: it is truncated, malformed or nested too deeply") from None
    return proto


def text_of(name: str | bytes) -> str:
    """Protobuf hands over a string field as bytes if it is not UTF-8."""
    if isinstance(name, str):
        return name
    try:
        return name.decode()
    except UnicodeDecodeError:
        raise Mismatch(f"{quoted(name.decode(errors='replace'))} is not UTF-8 text") from None


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else text_of(name)


def opset_of(model: ModelProto) -> int:
    versions = {entry.version for entry in model.opset_import if not domain_of(entry.domain)}
    if len(versions) > 1:
        raise Mismatch(f"imports several ONNX opsets: {sorted(versions)}")
    if not versions and any(not domain_of(node.domain) for node in model.graph.node):
        raise Mismatch("imports no ONNX opset; it may be truncated")
    # A model of vendor operators alone needs none, and any that all runtimes know will do.
    return int(versions.pop()) if versions else 17


def dtype_of(code: int) -> str:
    if code not in DTYPE_NAMES:
        name = TensorProto.DataType.Name(code) if code in TensorProto.DataType.values() else code
        raise Mismatch(f"the element type {name} is not one that convfuzz handles")
    return DTYPE_NAMES[code]


def declared_sizes(value: ValueInfoProto) -> list[int | str] | None:
    """None for an unknown rank. A size that is not fixed is its name, or "" if it has none."""
    declared = value.type.tensor_type
    if not declared.HasField("shape"):
        return None
    return [
        size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else text_of(size.dim_param)
        for size in declared.shape.dim
    ]


def array_of(tensor: TensorProto, folder: Path) -> Array:
    try:
        check_shape(tensor.dims)
        dtype, shape = dtype_of(tensor.data_type), tuple(tensor.dims)
        size = _byte_count(tensor)
        if tensor.data_location == TensorProto.EXTERNAL:
            raw = _external_bytes(tensor, folder, size)
            tensor = TensorProto(name="external", data_type=tensor.data_type, dims=shape, raw_data=raw)
        return _decoded(tensor, dtype, size)
    except Mismatch as mismatch:
        raise Mismatch(f"tensor {quoted(tensor.name)}: {mismatch}" if tensor.name else str(mismatch)) from None


def embed_external_data(model: ModelProto, folder: Path) -> None:
    """Make the model stand alone, so that no runtime opens a file that the model names."""
    external = [tensor for tensor in _tensors(model.graph) if tensor.data_location == TensorProto.EXTERNAL]
    if external and model.ByteSize() + sum(map(_byte_count, external)) > MAX_MODEL_BYTES:
        raise Mismatch("with its external data it is larger than the limit of 2 GiB")
    for tensor in external:
        tensor.raw_data = _external_bytes(tensor, folder, _byte_count(tensor))
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")


def inner_names(graph: GraphProto) -> Iterator[str]:
    """The tensors that subgraphs define, which the outer graph must not define too."""
    for subgraph in (each for node in graph.node for each in extent.subgraphs(node)):
        yield from (name for node in subgraph.node for name in node.output)
        yield from (each.name for part in (subgraph.input, subgraph.initializer) for each in part)
        yield from inner_names(subgraph)


def _tensors(graph: GraphProto) -> Iterator[TensorProto]:
    sparse = list(graph.sparse_initializer)
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            yield from (attribute.t, *attribute.tensors)
            sparse += attribute.sparse_tensor, *attribute.sparse_tensors
        for subgraph in extent.subgraphs(node):
            yield from _tensors(subgraph)
    yield from (part for tensor in sparse for part in (tensor.values, tensor.indices))


def _byte_count(tensor: TensorProto) -> int:
    """Types narrower than a byte are packed, but for bool."""
    dtype = dtype_of(tensor.data_type)
    if len(tensor.dims) > MAX_RANK or min(tensor.dims, default=0) < 0:
        check_shape(tensor.dims)
    return -(-math.prod(tensor.dims) * (8 if dtype == "bool" else bit_width(dtype)) // 8)


def _decoded(tensor: TensorProto, dtype: str, size: int) -> Array:
    shape = list(tensor.dims)
    if tensor.HasField("raw_data"):
        found, needed, unit = len(tensor.raw_data), size, "bytes"
    else:
        found = len(getattr(tensor, helper.tensor_dtype_to_field(tensor.data_type)))
        needed, unit = min(size, math.prod(shape)), "stored values"
    if found != needed:
        raise Mismatch(f"the shape {shape} of {dtype} takes {needed} {unit}, and there are {found}")
    if not needed:
        return np.empty(shape, DTYPES[dtype])
    try:
        data = numpy_helper.to_array(tensor)
    except ValueError as error:
        raise Mismatch(str(error)) from None
    return data.view(np.uint8).astype(bool) if dtype == "bool" else data


def _external_bytes(tensor: TensorProto, folder: Path, size: int) -> bytes:
    entries = {entry.key: text_of(entry.value) for entry in tensor.external_data[:MAX_LIST]}
    location = entries.get("location", "")
    try:
        offset, length = int(entries.get("offset", 0)), int(entries.get("length", size))
        path = Path(os.path.realpath(folder / location.replace("\\", "/")))
    except ValueError:
        raise Mismatch("its external data has a malformed location, offset or length") from None
    if os.path.isabs(location) or not path.is_relative_to(os.path.realpath(folder)):
        raise Mismatch(f"its external data {quoted(location)} must be a relative path inside the model's folder")
    if length != size:
        raise Mismatch(f"its shape takes {size} bytes, and its external data has the length {length}")
    try:
        if not 0 <= offset <= file_size(path) - size:
            raise BadInput(f"{path}: is truncated: it does not hold {size} bytes at the offset {offset}")
        with open(path, "rb") as file:
            file.seek(offset)
            return file.read(size)
    except OSError as error:
        raise Mismatch(f"its external data: {unreadable(path, error)}") from None
    except BadInput as problem:
        raise Mismatch(f"its external data: {problem}") from None


def is_constant(proto: NodeProto) -> bool:
    return proto.op_type == "Constant" and not domain_of(proto.domain)


def constant_of(proto: NodeProto) -> TensorProto:
    """The tensor that a Constant node gives."""
    if len(proto.output) != 1 or len(proto.attribute) != 1:
        raise Mismatch("a Constant node has one output and one attribute")
    attribute = proto.attribute[0]
    match attribute.name:
        case "value":
            tensor: TensorProto = attribute.t
            return tensor
        case "value_int":
            return numpy_helper.from_array(np.array(attribute.i, np.int64))
        case "value_ints":
            return numpy_helper.from_array(np.array(attribute.ints, np.int64))
        case "value_float":
            return numpy_helper.from_array(np.array(attribute.f, np.float32))
        case "value_floats":
            return numpy_helper.from_array(np.array(attribute.floats, np.float32))
    raise Mismatch(f"a Constant node with the attribute {quoted(attribute.name)} is not one that convfuzz handles")


def is_supported(proto: NodeProto) -> bool:
    domain = domain_of(proto.domain)
    return domain in ("", "com.microsoft") and operator_of(Node(text_of(proto.op_type), (), domain=domain)) is not None


def unsupported(proto: NodeProto) -> str:
    name = text_of(proto.op_type)
    if domain := domain_of(proto.domain):
        name = f"{domain}.{name}"
    return f"{quoted(name)} is not an operator that convfuzz checks"


def node_of(proto: NodeProto) -> Node:
    if not is_supported(proto):
        raise Mismatch(unsupported(proto))
    attrs = {text_of(attribute.name): _attribute(attribute) for attribute in proto.attribute}
    if len(attrs) < len(proto.attribute):
        raise Mismatch(f"a {proto.op_type} node has an attribute twice, which a case cannot say")
    inputs, outputs = tuple(map(text_of, proto.input)), tuple(map(text_of, proto.output))
    return Node(proto.op_type, inputs, outputs, attrs, domain_of(proto.domain))


def _attribute(attribute: AttributeProto) -> Attribute:
    if len(attribute.ints) + len(attribute.floats) > MAX_LIST:
        raise Mismatch(f"the attribute {quoted(attribute.name)} has more entries than the limit of {MAX_LIST:,}")
    match attribute.type:
        case AttributeProto.INT:
            return int(attribute.i)
        case AttributeProto.FLOAT:
            return float(attribute.f)
        case AttributeProto.STRING:
            return text_of(attribute.s)
        case AttributeProto.INTS:
            return tuple(attribute.ints)
        case AttributeProto.FLOATS:
            return Floats(tuple(attribute.floats))
    kind = AttributeProto.AttributeType.Name(attribute.type)
    raise Mismatch(
        f"the attribute {quoted(attribute.name)} is of kind {kind}; a case holds INT, FLOAT, STRING, INTS and FLOATS"
    )
