"""Convolutions and pools, in the Arm Compute Library's terms."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

from convfuzz.oracles.model import Case, Node, Shape, Tensor, Valid, Verdict, right_results
from convfuzz.oracles.operators import Family, traits_of

from .call import FLOATS, QUANTISED, Axes, Call, Layout, Operand, filled, image_axes, need, plain_axes, unsigned
from .node import inputs, integer, integers, required

WINOGRAD_CHANNELS = 16
_FFT_KERNEL = 6
_SAME = ("SAME_UPPER", "SAME_LOWER")


def is_depthwise(case: Case) -> bool:
    x, w = inputs(case, 2)
    group = case.nodes[0].attrs.get("group", 1)
    return x is not None and w is not None and group != 1 and x.shape[1:2] == (group,) and w.shape[1:2] == (1,)


def may_transform(case: Case) -> bool:
    """Whether the library may choose a Winograd or FFT kernel."""
    x, w = inputs(case, 2)
    if traits_of(case.nodes[0]).family is not Family.CONVOLUTION or x is None or w is None or x.rank not in (3, 4):
        return False
    return not is_depthwise(case) and (x.shape[1] >= WINOGRAD_CHANNELS or max(w.shape[2:], default=0) >= _FFT_KERNEL)


def convolution(case: Case, verdict: Verdict, layout: Layout) -> Call:
    node = case.nodes[0]
    x, w, bias = _convolved(case)
    axes = image_axes(x.rank, layout)
    kernel = w.shape[2:]
    dilations = integers(node, "dilations", [1] * len(kernel))
    extents = [(k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True)]
    arguments = {**_window(node, _forward_pads(node, x.shape[2:], extents)), "dilation": _xyz(dilations)}
    weight_axes: Axes
    if x.rank == 5:
        need(integer(node, "group", 1) == 1, "3-D convolution has no groups")
        need({*dilations} == {1}, "3-D convolution has no dilation")
        function, weight_axes = "Conv3D", (0, 1, 4, 3, 2)
    elif is_depthwise(case):
        function, weight_axes = "DepthwiseConvolutionLayer", _swap_leading(axes)
        arguments["multiplier"] = w.shape[0] // x.shape[1]
    else:
        function, weight_axes = "ConvolutionLayer", axes
        (arguments["groups"],) = unsigned([integer(node, "group", 1)])
    operands = _operands(x, axes, w, weight_axes, bias)
    return Call(function, layout, operands, arguments, prod(w.shape[1:]), emulated=x.rank == 3 or _is_same(node))


def deconvolution(case: Case, verdict: Verdict, layout: Layout) -> Call:
    node = case.nodes[0]
    x, w, bias = _convolved(case)
    count = x.rank - 2
    need(count < 3, "deconvolution has one or two spatial axes")
    need(integer(node, "group", 1) == 1, "deconvolution has no groups")
    need({*integers(node, "dilations")} <= {1}, "deconvolution has no dilation")
    extra = integers(node, "output_padding", [0] * count)
    pads = list(integers(node, "pads", [0] * 2 * count))
    derived = _is_same(node) or "output_shape" in node.attrs
    if derived or any(extra):
        need(isinstance(verdict, Valid), "output_padding, output_shape and auto_pad are emulated for valid cases only")
    if derived:
        strides = integers(node, "strides", [1] * count)
        geometry = zip(x.shape[2:], w.shape[2:], strides, extra, verdict.shapes[case.outputs[0]][2:], strict=True)
        pads = _split([(n - 1) * s + k + more - size for n, k, s, more, size in geometry], node)
    pads[count:] = [pad - more for pad, more in zip(pads[count:], extra, strict=True)]
    need(min(pads) >= 0 or not isinstance(verdict, Valid), "deconvolution cannot grow beyond its last tap")
    axes = image_axes(x.rank, layout)
    operands = _operands(x, axes, w, _swap_leading(axes), bias)
    products = w.shape[0] * prod(w.shape[2:])
    emulated = x.rank == 3 or derived or any(extra)
    return Call("DeconvolutionLayer", layout, operands, _window(node, pads), products, emulated)


def pooling(case: Case, verdict: Verdict, layout: Layout) -> Call:
    node, x = case.nodes[0], required(case)
    need(x.rank in (3, 4, 5), "pooling has one to three spatial axes")
    need(x.dtype in FLOATS or x.dtype in QUANTISED, f"there is no pooling in {x.dtype}")
    need(not any(node.outputs[1:]), "pooling indices are offsets into the library's own buffer")
    need({*integers(node, "dilations")} <= {1}, "pooling has no dilation")
    kernel = integers(node, "kernel_shape")
    pads = _forward_pads(node, x.shape[2:], kernel)
    arguments = _window(node, pads) | {
        "pool": "MAX" if node.op == "MaxPool" else "AVG",
        "kernel": _xyz(kernel),
        "exclude_padding": not integer(node, "count_include_pad", 0),
    }
    if integer(node, "ceil_mode", 0) and not _is_same(node):
        arguments["rounding"] = "CEIL"
        if shapes := [result.shapes[case.outputs[0]][2:] for result in right_results(verdict)]:
            strides = integers(node, "strides", [1] * len(kernel))
            geometry = zip(x.shape[2:], kernel, strides, pads, pads[len(kernel) :], strict=False)
            sizes = tuple(-((k - n - begin - end) // s) + 1 for n, k, s, begin, end in geometry)
            need(sizes in shapes, "CEIL keeps a last window that starts past the data")
    source = filled(x, image_axes(x.rank, layout), QUANTISED.get(x.dtype))
    if x.dtype in QUANTISED:
        source = replace(source, scales=[1.0])
    operands = {"x": source, "y": replace(source, shape=None, data=None)}
    function = "Pooling3dLayer" if x.rank == 5 else "PoolingLayer"
    return Call(function, layout, operands, arguments, prod(kernel), emulated=x.rank == 3 or _is_same(node))


def _convolved(case: Case) -> tuple[Tensor, Tensor, Tensor | None]:
    x, w, bias = required(case), required(case, 1), inputs(case, 3)[2]
    need(x.rank in (3, 4, 5), "convolution has one to three spatial axes")
    need(x.dtype in FLOATS, f"there is no convolution in {x.dtype}")
    if bias is not None:
        need(bias.rank == 1 or prod(bias.shape[:-1]) > 1, "a TensorShape drops outer dimensions of size 1")
    return x, w, bias


def _operands(x: Tensor, axes: Axes, w: Tensor, weight_axes: Axes, bias: Tensor | None) -> dict[str, Operand]:
    operands = {"x": filled(x, axes), "w": filled(w, weight_axes)}
    if bias is not None:
        operands["bias"] = filled(bias, plain_axes(bias.rank))
    return {**operands, "y": replace(operands["x"], shape=None, data=None)}


def _swap_leading(axes: Axes) -> Axes:
    return axes[1], axes[0], *axes[2:]


def _is_same(node: Node) -> bool:
    return node.attrs.get("auto_pad") in _SAME


def _forward_pads(node: Node, sizes: Shape, extents: Sequence[int]) -> list[int]:
    if not _is_same(node):
        return list(integers(node, "pads", [0] * 2 * len(sizes)))
    strides = integers(node, "strides", [1] * len(sizes))
    need(min(*strides, *extents) > 0, "auto_pad cannot be worked out for this window")
    totals = [(-(-n // s) - 1) * s + k - n for n, k, s in zip(sizes, extents, strides, strict=True)]
    return _split([max(total, 0) for total in totals], node)


def _split(totals: Sequence[int], node: Node) -> list[int]:
    smaller, larger = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return smaller + larger if node.attrs.get("auto_pad") == "SAME_UPPER" else larger + smaller


def _window(node: Node, pads: Sequence[int]) -> dict[str, Any]:
    """The library's pads are left, right, top, bottom, and in 3-D front and back."""
    count = len(pads) // 2
    ordered = [pads[axis + side] for axis in reversed(range(count)) for side in (0, count)]
    if count == 1:
        ordered += [0, 0]
    return {"stride": _xyz(integers(node, "strides", [1] * count)), "pads": unsigned(ordered), "rounding": "FLOOR"}


def _xyz(values: Sequence[int]) -> list[int]:
    """(x, y, z) from ONNX's (D, H, W), and (x, y) from (H, W) or (W,)."""
    return unsigned([*values, 1] if len(values) == 1 else values[::-1])
