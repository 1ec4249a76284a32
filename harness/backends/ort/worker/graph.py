"""Reads the nodes out of a serialised model, where the onnx package may not be installed."""

from __future__ import annotations

from collections import defaultdict
from functools import lru_cache
from typing import Any, NamedTuple

# Field numbers of onnx.proto, and protobuf's wire types.
_MODEL_GRAPH = 7
_GRAPH_NODE, _GRAPH_INITIALIZER = 1, 5
_NODE_INPUT, _NODE_OUTPUT, _NODE_NAME, _NODE_OP_TYPE, _NODE_ATTRIBUTE, _NODE_DOC_STRING, _NODE_DOMAIN = range(1, 8)
_ATTRIBUTE_NAME, _ATTRIBUTE_INT, _ATTRIBUTE_STRING, _ATTRIBUTE_INTS = 1, 3, 4, 8
_TENSOR_DIMS, _TENSOR_DATA_TYPE, _TENSOR_NAME, _TENSOR_RAW_DATA = 1, 2, 8, 9
_LENGTH_DELIMITED = 2
_FIXED_BYTES = {1: 8, 5: 4}
_LONGEST_ATTRIBUTE = 200
"""Bytes. A longer one holds a tensor, which nobody asks for and which would fill the cache."""


class Node(NamedTuple):
    """`attributes` has the integers, strings and lists of integers. Tensors' names stay encoded."""

    domain: str
    op: str
    inputs: list[bytes]
    outputs: list[bytes]
    attributes: dict[str, Any]
    name: bytes
    description: bytes


class Constant(NamedTuple):
    """`code` is the element type, as onnx.proto numbers it. `single` has the raw bytes if there is just one element."""

    code: int
    shape: list[int]
    single: bytes


class Graph(NamedTuple):
    nodes: list[Node]
    initializers: dict[bytes, Constant]


def graph_of(model: bytes) -> Graph:
    graph = _fields(b"".join(_fields(model)[_MODEL_GRAPH]))
    tensors = map(_fields, graph[_GRAPH_INITIALIZER])
    initializers = {b"".join(tensor[_TENSOR_NAME]): _constant(tensor) for tensor in tensors}
    return Graph([_node(node) for node in graph[_GRAPH_NODE]], initializers)


def operators(model: bytes) -> list[str]:
    return [node.op for node in graph_of(model).nodes]


def _constant(tensor: dict[int, list[Any]]) -> Constant:
    shape = tensor[_TENSOR_DIMS]
    single = b"".join(tensor[_TENSOR_RAW_DATA]) if max(shape, default=1) == 1 else b""
    return Constant(sum(tensor[_TENSOR_DATA_TYPE]), shape, single)


def _node(message: bytes) -> Node:
    node = _fields(message)
    attributes = dict([_attribute(each) for each in node[_NODE_ATTRIBUTE] if len(each) <= _LONGEST_ATTRIBUTE])
    domain, op = b"".join(node[_NODE_DOMAIN]).decode(), b"".join(node[_NODE_OP_TYPE]).decode()
    name, description = b"".join(node[_NODE_NAME]), b"".join(node[_NODE_DOC_STRING])
    return Node(domain, op, node[_NODE_INPUT], node[_NODE_OUTPUT], attributes, name, description)


@lru_cache(maxsize=4096)
def _attribute(message: bytes) -> tuple[str, Any]:
    attribute = _fields(message)
    name = b"".join(attribute[_ATTRIBUTE_NAME]).decode()
    if attribute[_ATTRIBUTE_STRING]:
        return name, attribute[_ATTRIBUTE_STRING][0].decode(errors="replace")
    if attribute[_ATTRIBUTE_INT]:
        return name, attribute[_ATTRIBUTE_INT][0]
    return name, attribute[_ATTRIBUTE_INTS]


def _fields(message: bytes) -> dict[int, list[Any]]:
    """The values of each field. This runs for every case, so a varint of one byte is read in place."""
    fields: dict[int, list[Any]] = defaultdict(list)
    at, end = 0, len(message)
    while at < end:
        key = message[at]
        at += 1
        if key > 0x7F:
            key, at = _varint(message, at - 1)
        wire_type = key & 7
        if wire_type in _FIXED_BYTES:
            at += _FIXED_BYTES[wire_type]
            continue
        number = message[at]
        at += 1
        if number > 0x7F:
            number, at = _varint(message, at - 1)
        if wire_type == _LENGTH_DELIMITED:
            fields[key >> 3].append(message[at : at + number])
            at += number
        else:
            fields[key >> 3].append(number)
    return fields


def _varint(message: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while message[at] & 0x80:
        value |= (message[at] & 0x7F) << shift
        shift += 7
        at += 1
    return value | message[at] << shift, at + 1
