"""Reads the operators out of a serialised model, where the onnx package may not be installed."""

from collections.abc import Iterator

# Field numbers of onnx.proto, and protobuf's wire types.
_MODEL_GRAPH, _GRAPH_NODE, _NODE_OP_TYPE = 7, 1, 4
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def operators(model: bytes) -> list[str]:
    return [
        op.decode()
        for graph in _fields(model, _MODEL_GRAPH)
        for node in _fields(graph, _GRAPH_NODE)
        for op in _fields(node, _NODE_OP_TYPE)
    ]


def _fields(message: bytes, number: int) -> Iterator[bytes]:
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        if key & 7 == _VARINT:
            _, at = _varint(message, at)
        elif key & 7 == _LENGTH_DELIMITED:
            size, at = _varint(message, at)
            if key >> 3 == number:
                yield message[at : at + size]
            at += size
        else:
            at += _FIXED_BYTES[key & 7]


def _varint(message: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while message[at] & 0x80:
        value |= (message[at] & 0x7F) << shift
        shift += 7
        at += 1
    return value | message[at] << shift, at + 1
