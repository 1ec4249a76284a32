"""Names the kernels of a session from its final graph, in which casts are inserted and fusions are done."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from convfuzz.harness.worker.onnx_job import BEYOND_NUMPY
from convfuzz.harness.worker.wire import Typed

from .graph import Graph, Node
from .rewrites import NCHWC, Side, fired

_SMALLEST_BLOCK = 8
_SUBJECTS = re.compile(r"Conv|Pool|Unpool|Unfold|Pad|Col2Im|Depth|uantize|Reorder")
"""The other operators only link these into chains."""
_TYPE_NAMES = {
    **dict(enumerate(["", "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool"])),
    **dict(enumerate(["float16", "float64", "uint32", "uint64"], start=10)),
    **{number: name for name, (number, _) in BEYOND_NUMPY.items()},
}


class _Value(NamedTuple):
    """`shape` is that of the input or initializer that the value came from, which for a weight is its own."""

    dtype: str = ""
    shape: Sequence[int] = ()


_UNKNOWN = _Value()


def paths_of(graph: Graph, feeds: Mapping[str, Typed], *, bundled: bool, original: Graph | None = None) -> list[str]:
    """In a bundle, each path starts with its case's number, as the outputs' names do.

    With the `original` graph, the rewrites that lie between the two are paths too.
    """
    values = {name: _Value(_TYPE_NAMES.get(code, ""), shape) for name, (code, shape, _) in graph.initializers.items()}
    for name, fed in feeds.items():
        values[name.encode()] = _Value(fed.dtype, fed.data.shape)
    prefixes = _case_prefixes(graph.nodes) if bundled else [""] * len(graph.nodes)
    paths = []
    for node, prefix in zip(graph.nodes, prefixes):
        inputs = [values.get(name, _UNKNOWN) for name in node.inputs] or [_UNKNOWN]
        result = _result(node, inputs)
        if node.outputs:
            values[node.outputs[0]] = result
        if _is_subject(node.op):
            paths += [prefix + path for path in _node_paths(node, inputs, result)]
    if original:
        integers = {name for name, value in values.items() if "int" in value.dtype}
        after = _by_case(graph.nodes, prefixes)
        own = _case_prefixes(original.nodes) if bundled else [""] * len(original.nodes)
        for prefix, nodes in _by_case(original.nodes, own).items():
            if len(nodes) > 1:
                sides = Side(nodes, original.initializers), Side(after[prefix], graph.initializers, integers)
                paths += [f"{prefix}optimizer {name}" for name in fired(*sides)]
    return list(dict.fromkeys(paths))


def _by_case(nodes: Sequence[Node], prefixes: Sequence[str]) -> dict[str, list[Node]]:
    cases = defaultdict(list)
    for node, prefix in zip(nodes, prefixes):
        cases[prefix].append(node)
    return cases


def _case_prefixes(nodes: Sequence[Node]) -> list[str]:
    """The optimiser makes up names, so each node belongs to the case of the graph's output that it leads to."""
    owners: dict[bytes, str] = {}
    prefixes = []
    for node in reversed(nodes):
        used = [owners[name] for name in node.outputs if name in owners]
        prefix = used[0] if used else max(node.outputs).decode().partition("/")[0] + "/"
        owners.update(dict.fromkeys(filter(None, node.inputs), prefix))
        prefixes.append(prefix)
    return prefixes[::-1]


@cache
def _is_subject(op: str) -> bool:
    return bool(_SUBJECTS.search(op))


def _result(node: Node, inputs: Sequence[_Value]) -> _Value:
    first = inputs[0]
    if chosen := node.attributes.get("to") or node.attributes.get("output_dtype"):
        return _Value(_TYPE_NAMES.get(chosen, ""), first.shape)
    if node.op == "QuantizeLinear":
        return _Value(_input(inputs, 2).dtype or "uint8", first.shape)
    if node.op == "DynamicQuantizeLinear":
        return _Value("uint8", first.shape)
    if node.op == "DequantizeLinear":
        return _Value(_input(inputs, 1).dtype, first.shape)
    if node.op == "QLinearConcat":
        return _Value(_input(inputs, 1).dtype, first.shape)
    if node.op == "ConvInteger":
        return _Value("int32", first.shape)
    return first


def _input(inputs: Sequence[_Value], position: int) -> _Value:
    return inputs[position] if position < len(inputs) else _UNKNOWN


def _node_paths(node: Node, inputs: Sequence[_Value], result: _Value) -> list[str]:
    """A fused activation is a path of its own, or there would be one for each combination."""
    op, attributes = node.op, node.attributes
    name = f"{node.domain or 'ai.onnx'} {op}"
    fused = [f"{name} fused {attributes['activation']}"] if attributes.get("activation") else []
    if op == "FusedConv" and _input(inputs, 3).dtype:
        fused.append(f"{name} fused Add")
    if op == "FusedConv" and fused:
        return fused  # For the rest, it is Conv.
    words = [name]
    if op == "CausalConvWithState":
        words.append("one step" if inputs[0].shape[-1:] in ([1], (1,)) else "")
    elif "Conv" in op:
        words += _convolution(node, inputs)
    elif "Pool" in op:
        words += [_axes(len(attributes.get("kernel_shape", ()))), inputs[0].dtype]
    elif op == "Pad":
        words.append(attributes.get("mode") or "constant")
    elif op == "QuantizeLinear":
        words.append(result.dtype)
    elif op == "DequantizeLinear":
        words.append(inputs[0].dtype)
    if attributes.get("channels_last"):
        words.append("channels_last")
    return [" ".join(filter(None, words)), *fused]


def _convolution(node: Node, inputs: Sequence[_Value]) -> list[str]:
    x, weight = inputs[0], _input(inputs, 3 if node.op == "QLinearConv" else 1)
    if node.op == "QLinearConv":
        return [_form(node, weight.shape), f"{x.dtype}*{weight.dtype}"]
    if node.op == "ConvInteger":
        return [f"{x.dtype}*{weight.dtype}"]
    axes = len(weight.shape) - 2
    return [_axes(axes), _form(node, weight.shape) if node.op == "Conv" and axes == 2 else "", x.dtype]


def _form(node: Node, weight: Sequence[int]) -> str:
    """The shapes of weight that MLAS has separate kernels for. The graph does not say which one it took."""
    if len(weight) < 3:
        return ""
    if weight[1] == 1 and weight[0] == node.attributes.get("group", 1) > 1:
        return "depthwise"
    if node.domain == NCHWC and weight[1] < _SMALLEST_BLOCK:
        return "unblocked"
    return "pointwise" if max(weight[2:]) == 1 else ""


def _axes(count: int) -> str:
    return f"{count}d" if 1 <= count <= 3 else "nd" if count > 3 else ""
