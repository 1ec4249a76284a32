"""Windows in LiteRT's terms, and its pools. An operator pads only as SAME or VALID, so other pads take a PAD."""

from collections.abc import Sequence
from math import prod, sqrt

import numpy as np

from convfuzz.harness.adapter.translating import need, padded_axes
from convfuzz.oracles.model import is_float, limits
from convfuzz.oracles.node_view import LooseAxis, NodeView

from .conversion import BYTES, Conversion, Ending
from .graph import Graph, Quantisation, Value

SAME, VALID = "Padding.SAME", "Padding.VALID"
_ROW = LooseAxis(1, 1, 1, 1, 0, 0)
_PLAIN_CODES = Quantisation((1.0,), (0,))


def axes_of(view: NodeView) -> list[LooseAxis]:
    axes = padded_axes(view)
    need(1 <= len(axes) <= 3, "windows have at most three spatial axes")
    return [_ROW, *axes] if len(axes) == 1 else axes


def per_axis(field: str, values: Sequence[int]) -> dict[str, int]:
    """Options such as strideH and strideW, from "stride{}"."""
    return {field.format(axis): value for axis, value in zip("DHW"[-len(values) :], values, strict=True)}


def is_same(view: NodeView, axes: Sequence[LooseAxis]) -> bool:
    """Whether SAME puts the windows where the node has them."""
    if not view.output:
        return str(view.node.attrs.get("auto_pad")).startswith("SAME")
    for axis in axes:
        count = -(-axis.size // axis.stride)
        if (axis.positions, axis.begin) != (count, max((count - 1) * axis.stride + axis.span - axis.size, 0) // 2):
            return False
    return view.node.attrs.get("auto_pad") == "SAME_UPPER" or any(axis.begin or axis.end for axis in axes)


def padded(graph: Graph, x: Value, axes: Sequence[LooseAxis], fill: float | None = None) -> Value:
    """The input of a VALID window. Without a `fill`, the pads hold a real 0."""
    if not any(axis.begin or axis.end for axis in axes):
        return x
    graph.emulated = True
    pairs = [(0, 0), *((axis.begin, axis.end) for axis in axes), (0, 0)]
    inputs = [x, graph.integers("paddings", pairs)]
    if fill is not None:
        inputs.append(graph.given("fill", np.array(fill, x.dtype), constant=True, quantisation=x.quantisation))
    shape = tuple(size + sum(pair) for size, pair in zip(x.shape, pairs, strict=True))
    return graph.apply("PAD" if fill is None else "PADV2", inputs, x._replace(name="padded", shape=shape))


def _data(conversion: Conversion, view: NodeView, *, activates: bool) -> tuple[Value, Ending]:
    ending, x = conversion.ending(view, activates=activates), view.tensor("x")
    need(conversion.case.tensors[view.origin("x") or ""].dtype != "float16", "the built-in pools lack float16")
    if x and x.dtype in BYTES:  # These kernels take no bytes without a scale.
        return conversion.named(view.inputs["x"], _PLAIN_CODES), Ending("", view, None)
    return conversion.keeping(view, ending)


def _pooled(conversion: Conversion, code: str, view: NodeView, x: Value, padding: str, ending: Ending) -> Value:
    axes = axes_of(view)
    need(len(axes) == 2, "a pool has one or two spatial axes")
    need({axis.dilation for axis in axes} == {1}, "a pool has no dilation")
    options: dict[str, int | str] = {"padding": padding, **ending.options}
    options |= per_axis("stride{}", [axis.stride for axis in axes])
    options |= {"filterHeight": axes[0].kernel, "filterWidth": axes[1].kernel}
    return conversion.graph.apply(code, [x], conversion.result(ending, x), {"Pool2DOptions": options})


def max_pool(conversion: Conversion, view: NodeView) -> None:
    need(not any(view.node.outputs[1:]), "a pool gives no indices")
    (x, ending), axes = _data(conversion, view, activates=True), axes_of(view)
    same = is_same(view, axes)
    if not same:
        x = padded(conversion.graph, x, axes, -np.inf if is_float(x.dtype) else limits(x.dtype)[0])
    conversion.finish(ending, _pooled(conversion, "MAX_POOL_2D", view, x, SAME if same else VALID, ending))


def average_pool(conversion: Conversion, view: NodeView) -> None:
    (x, ending), axes = _data(conversion, view, activates=True), axes_of(view)
    counts_pads = bool(view.number("count_include_pad", 0))
    same = is_same(view, axes) and not (counts_pads and view.output)
    if not same:
        need(counts_pads or not any(axis.begin or axis.end for axis in axes), "an average omits only the pads of SAME")
        x = padded(conversion.graph, x, axes)
    conversion.finish(ending, _pooled(conversion, "AVERAGE_POOL_2D", view, x, SAME if same else VALID, ending))


def lp_pool(conversion: Conversion, view: NodeView) -> None:
    """L2_POOL_2D is the root of the mean square."""
    need(view.number("p", 2) == 2, "the only norm is L2")
    graph, axes, ending, x = conversion.graph, axes_of(view), Ending("", view, None), conversion.operand(view)
    need(x.dtype == "float32", "L2_POOL_2D is in float32")
    means = _pooled(conversion, "L2_POOL_2D", view, padded(graph, x, axes), VALID, ending)
    factor = graph.given("factor", np.array(sqrt(prod(axis.kernel for axis in axes)), means.dtype), constant=True)
    graph.emulated = True
    conversion.finish(ending, graph.apply("MUL", [means, factor], means, {"MulOptions": {}}))


def global_pool(code: str, conversion: Conversion, view: NodeView) -> None:
    x, ending = _data(conversion, view, activates=False)
    if code == "MEAN" and x.dtype in BYTES:
        conversion.graph.multipliers.append(1 / max(prod(x.shape[1:-1]), 1))
    inputs = [x, conversion.graph.integers("axes", range(1, len(x.shape) - 1))]
    value = conversion.graph.apply(code, inputs, conversion.result(ending, x), {"ReducerOptions": {"keepDims": 1}})
    conversion.finish(ending, value)
