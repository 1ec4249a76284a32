"""A case as a LiteRT model, node by node."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from convfuzz.harness.adapter.translating import need, views_to_translate
from convfuzz.oracles.model import Case, Invalid, Rule, Verdict
from convfuzz.oracles.node_view import NodeView

from . import convolutions, windows
from .conversion import BYTES, Conversion, Ending, clip_of, code_type, quantisation_of
from .graph import Graph, Value

_BLOCKS = {"DepthToSpace": "DEPTH_TO_SPACE", "SpaceToDepth": "SPACE_TO_DEPTH"}
BLOCK_TYPES = ("float32", "int8", "uint8", "int32", "int64")
_CURVES = {"Sigmoid": "LOGISTIC", "Tanh": "TANH", "HardSwish": "HARD_SWISH"}
_POOL_RULES = (Rule.STRIDE_POSITIVE, Rule.KERNEL_POSITIVE)
_FILTER_RULES = (Rule.STRIDE_POSITIVE, Rule.DTYPE_MATCH, Rule.CHANNEL_MATCH, Rule.BIAS_SHAPE)
# The other rules concern ONNX's own notation.
SAYABLE: dict[str, tuple[Rule, ...]] = {
    "Conv": (*_FILTER_RULES, Rule.DILATION_POSITIVE, Rule.GROUP_DIVIDES),
    "ConvTranspose": _FILTER_RULES,
    **dict.fromkeys(("MaxPool", "AveragePool"), _POOL_RULES),
    **dict.fromkeys(_BLOCKS, (Rule.BLOCKSIZE_POSITIVE, Rule.BLOCKSIZE_DIVIDES)),
    "Pad": (Rule.DTYPE_MATCH, Rule.PAD_VALUE_SCALAR),
}


class Translation(NamedTuple):
    graph: Graph
    outputs: list[str]
    """The model's tensors that are the case's outputs."""

    @property
    def model(self) -> dict[str, Any]:
        """As the worker's `build` takes it."""
        graph = self.graph
        return {
            "tensors": graph.tensors,
            "operators": graph.operators,
            "inputs": [*graph.feeds],
            "outputs": self.outputs,
        }


def translate(case: Case, verdict: Verdict) -> Translation:
    """Raises `Unsupported`."""
    for op in case.ops:
        need(op in TRANSLATORS, f"there is no translation of {op}")
    views = views_to_translate(case, verdict, SAYABLE)
    has_float64 = any(tensor.dtype == "float64" for tensor in case.tensors.values())
    need(isinstance(verdict, Invalid) or not has_float64, "the kernels lack float64")
    rank = next((len(view.shape("x")) for view in views if view.windowed or view.node.op in _BLOCKS), 0)
    ranks = {len(shape) for name, shape in views[0].shapes.items() if name in case.outputs}
    need(not rank or ranks <= {rank}, "the translation keeps one rank through a graph")
    conversion = Conversion(case, views, rank)
    for view in views:
        if view.position not in conversion.fused:
            TRANSLATORS[view.node.op](conversion, view)
    outputs = [conversion.named(name).name for name in case.outputs if name]
    need({*outputs} <= {operator["output"] for operator in conversion.graph.operators}, "no operator computes a result")
    return Translation(conversion.graph, outputs)


def _pad(conversion: Conversion, view: NodeView) -> None:
    graph, mode = conversion.graph, view.node.attrs.get("mode", "constant")
    pairs = graph.ordered([(edge.begin, edge.end) for edge in view.margins], (0, 0))
    need(min(map(min, pairs), default=0) >= 0, "a pad is not negative")
    need(mode != "constant" or len(pairs) <= 5, "PAD has at most five axes")
    need(mode != "wrap", "there is no wrap mode")
    need(mode != "edge" or max(map(max, pairs), default=0) <= 1, "edge mode is SYMMETRIC, so only for a pad of 1")
    need(mode == "constant" or view.output, "only a constant pad has a value")
    value, pads = view.tensor("value"), view.tensor("pads")
    need(value or "value" not in view.inputs, "the translation takes no value that the graph computes")
    has_value = mode == "constant" and (value is not None or "value" in view.node.attrs)
    ending = conversion.ending(view, activates=False)
    x, ending = conversion.keeping(view, ending._replace(quantiser=None) if has_value else ending)
    inputs = [x, graph.integers("paddings", np.reshape(pairs, (-1, 2)), constant=pads is None or pads.constant)]
    options = None
    if mode != "constant":
        code, options = "MIRROR_PAD", {"MirrorPadOptions": {"mode": _mirror_mode(mode)}}
    elif has_value:
        with np.errstate(over="ignore"):
            fill = value.data if value else np.array(view.node.attrs["value"], np.float32).astype(x.dtype)
        code = "PADV2"
        inputs.append(graph.given("value", fill, constant=not value or value.constant))
    else:
        code = "PAD"
    conversion.finish(ending, graph.apply(code, inputs, conversion.result(ending, x), options))


def _mirror_mode(mode: object) -> str:
    return f"MirrorPadMode.{'REFLECT' if mode == 'reflect' else 'SYMMETRIC'}"


def _blocks(conversion: Conversion, view: NodeView) -> None:
    need(view.node.attrs.get("mode", "DCR") == "DCR", "the channel order is DCR")
    x, ending = conversion.keeping(view, conversion.ending(view, activates=False))
    need(x.dtype in BLOCK_TYPES, f"the block operators lack {x.dtype}")
    options = {f"{view.node.op}Options": {"blockSize": view.number("blocksize", 0)}}
    conversion.finish(ending, conversion.graph.apply(_BLOCKS[view.node.op], [x], conversion.result(ending, x), options))


def _quantize(conversion: Conversion, view: NodeView) -> None:
    x, dtype, quantisation = conversion.operand(view), code_type(view), quantisation_of(view)
    need(x.dtype == "float32", "QUANTIZE is from float32")
    need(
        dtype in BYTES or (dtype == "int16" and not any(quantisation.zero_points)),
        "codes have 8 bits, or 16 and no offset",
    )
    y = Value(view.node.outputs[0], dtype, x.shape, conversion.in_graph_order(quantisation))
    traits = [] if quantisation.is_per_tensor else ["per-channel"]
    conversion.values[view.node.outputs[0]] = conversion.graph.apply("QUANTIZE", [x], y, traits=traits)


def _clip(conversion: Conversion, view: NodeView) -> None:
    if clip_of(view):
        _link(conversion, view)
        return
    x = conversion.operand(view)
    need(x.dtype == "float32", "the translation links layers in float32")
    for role, code in ("min", "MAXIMUM"), ("max", "MINIMUM"):
        if role in view.inputs:
            x = conversion.graph.apply(code, [x, conversion.operand(view, role)], x._replace(name=role))
        elif role in view.node.attrs:
            bound = conversion.graph.given(role, np.array(view.node.attrs[role], np.float32), constant=True)
            x = conversion.graph.apply(code, [x, bound], x._replace(name=role))
    conversion.finish(Ending("", view, None), x)


def _link(conversion: Conversion, view: NodeView) -> None:
    """A node between layers, in float32."""
    op = view.node.op
    options: dict[str, dict[str, int | str]] = {}
    ending = Ending("", view, None)
    if op in ("Add", "Mul"):
        ending = conversion.ending(view, activates=True)._replace(quantiser=None)
        code, options = op.upper(), {f"{op}Options": {**ending.options}}
    elif op == "Concat":
        rank = len(view.shape("x"))
        axis = conversion.graph.ordered(range(rank), -1).index(view.number("axis", 0) % rank)
        code, options = "CONCATENATION", {"ConcatenationOptions": {"axis": axis}}
    else:
        code = _CURVES.get(op) or clip_of(view)
    inputs = [conversion.operand(view, role) for role in view.inputs if role not in ("min", "max")]
    need(inputs[0].dtype == "float32", "the translation links layers in float32")
    conversion.finish(ending, conversion.graph.apply(code, inputs, conversion.result(ending, inputs[0]), options))


TRANSLATORS: dict[str, Callable[[Conversion, NodeView], None]] = {
    **dict.fromkeys(("Conv", "ConvTranspose"), convolutions.convolution),
    "QLinearConv": convolutions.qlinear_conv,
    "MaxPool": windows.max_pool,
    "AveragePool": windows.average_pool,
    "LpPool": windows.lp_pool,
    "GlobalAveragePool": partial(windows.global_pool, "MEAN"),
    "GlobalMaxPool": partial(windows.global_pool, "REDUCE_MAX"),
    "Pad": _pad,
    **dict.fromkeys(_BLOCKS, _blocks),
    "QuantizeLinear": _quantize,
    "DequantizeLinear": lambda conversion, view: None,  # Each reader takes the codes or the real numbers.
    **dict.fromkeys(("Add", "Mul", "Concat", "Relu", *_CURVES), _link),
    "Clip": _clip,
}
