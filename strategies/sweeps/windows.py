"""Sweeps of the convolutions and pools, alone and behind a Pad."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

from convfuzz.oracles.model import Attribute, Case, Node, Shape, Tensor
from convfuzz.oracles.node_view import LooseAxis
from convfuzz.oracles.numerics import SAME
from convfuzz.oracles.operators import Family, Operator, operator_named

from .grids import Bounds, Grid, Point, inclusive, pad_options, window_options
from .operands import OPSET, distinct, dtype_of, integers, lone_node, quantisation

_AUTO_PADS = ("VALID", *SAME)
_PRESENCE = ("absent", "given")
_CAUSAL = "CausalConvWithState"

# Each operator with a window, and the values of its other attributes and optional inputs.
WINDOWED: dict[str, dict[str, Sequence[Any]]] = {
    "Conv": {},
    "ConvTranspose": {},
    "ConvTransposeWithDynamicPads": {},
    "ConvInteger": {},
    "QLinearConv": {},
    "DeformConv": {"mask": _PRESENCE},
    "FusedConv": {"activation": ("absent", "Relu"), "addend": _PRESENCE},
    "NhwcFusedConv": {"activation": ("Relu",), "addend": _PRESENCE},
    "NhwcConv": {},
    "MaxPool": {"ceil_mode": (0, 1)},
    "AveragePool": {"ceil_mode": (0, 1), "count_include_pad": (0, 1)},
    "LpPool": {"ceil_mode": (0, 1), "p": (1, 2, 3)},
    "NhwcMaxPool": {"ceil_mode": (0, 1)},
    "QLinearAveragePool": {"ceil_mode": (0, 1), "count_include_pad": (0, 1), "channels_last": (0, 1)},
}


def _window_attrs(op: str, point: Point) -> dict[str, Attribute]:
    attrs = {"strides": point["stride"]}
    if "dilation" in point:
        attrs["dilations"] = point["dilation"]
    if "pad begin" in point:
        attrs["pads"] = point["pad begin"] + point["pad end"]
    return attrs | {name: point[name] for name in operator_named(op).attrs if point.get(name, "absent") != "absent"}


def _positions(point: Point) -> Shape:
    """How many places the window takes on each axis. Where the window makes no sense, it is some small count."""
    none = (0,) * len(point["size"])
    lists = (point.get(name, none) for name in ("size", "kernel", "stride", "dilation", "pad begin", "pad end"))
    axes = map(LooseAxis, *lists)
    if point.get("auto_pad") in SAME:
        return tuple(-(-axis.size // max(axis.stride, 1)) for axis in axes)
    return tuple(max(axis.positions, 0) for axis in axes)


def _per_window(operator: Operator, point: Point) -> dict[str, Tensor]:
    """The inputs that are as large as the output."""
    positions, taps = _positions(point), prod(point["kernel"])
    tensors = {}
    if point.get("addend") == "given":
        tensors["addend"] = distinct((1, 2, *positions))
    if "offset" in operator.inputs:
        # Quarter steps, which reach beyond the image on both sides.
        steps = distinct((1, taps * len(positions), *positions)).data
        tensors["offset"] = Tensor((steps % 13 - 6) / 4)
    if point.get("mask") == "given":
        tensors["mask"] = distinct((1, taps, *positions))
    return tensors


def _windowed(op: str, point: Point) -> Case:
    operator, attrs = operator_named(op), _window_attrs(op, point)
    x = distinct((1, 2, *point["size"]), dtype_of(operator))
    tensors = {"x": x, **quantisation(operator)}
    if operator.family is Family.POOL:
        return lone_node(op, tensors, {"kernel_shape": point["kernel"], **attrs})
    tensors |= {"w": distinct((2, 2, *point["kernel"]), x.dtype, constant=True), **_per_window(operator, point)}
    if "pads" in operator.controls:
        del attrs["pads"]
        tensors["pads"] = integers(point["pad begin"] + point["pad end"])
    if "output_shape less the natural size" in point:
        lists = (point[name] for name in ("size", "kernel", "stride", "dilation", "output_padding"))
        attrs["output_shape"] = tuple(
            (size - 1) * stride + (kernel - 1) * dilation + 1 + extra + change
            for size, kernel, stride, dilation, extra, change in zip(
                *lists, point["output_shape less the natural size"], strict=True
            )
        )
    return lone_node(op, tensors, attrs)


def window_grids(op: str, bounds: Bounds) -> Iterator[Grid]:
    operator, build, flags = operator_named(op), partial(_windowed, op), WINDOWED[op]
    window = window_options(bounds, least_kernel=0 if "w" in operator.inputs else -1)
    if "dilations" not in operator.attrs:
        del window["dilation"]
    if operator.transposed:
        window["output_padding"] = inclusive(-1, max(bounds.stride, bounds.dilation))
    yield Grid(build, flags, window | pad_options(-1, bounds.pad), bounds.axes)
    if "pads" in operator.attrs and "auto_pad" in operator.attrs:
        yield Grid(build, {**flags, "auto_pad": _AUTO_PADS}, window, bounds.axes)
    if "output_shape" in operator.attrs:
        yield Grid(
            build, {}, window | {"output_shape less the natural size": inclusive(-2 * bounds.pad, 1)}, bounds.axes
        )


def _causal(point: Point) -> Case:
    kernel, dilation = point["kernel"], point["dilation"]
    tensors = {"x": distinct((1, 2, *point["size"])), "w": distinct((2, 1, kernel), constant=True)}
    if point["past_state"] != "absent":
        history = max(kernel - 1, 0) * max(dilation, 0)
        tensors["past_state"] = distinct((1, 2, history + (point["past_state"] == "too long")))
    attrs = {"activation": point["activation"]} | ({} if dilation == 1 else {"dilation": dilation})
    case, operator = lone_node(_CAUSAL, tensors, attrs), operator_named(_CAUSAL)
    if point["domain"] == "ai.onnx":
        return replace(case, opset=operator.attrs["dilation"].since if "dilation" in attrs else operator.opsets[0])
    return replace(case, nodes=(replace(case.nodes[0], domain=point["domain"]),))


def causal_grids(bounds: Bounds) -> Iterator[Grid]:
    once: dict[str, Sequence[Any]] = {"domain": ("ai.onnx", "com.microsoft"), "activation": ("none", "silu")}
    once |= {"past_state": (*_PRESENCE, "too long")}
    once |= {"kernel": inclusive(0, bounds.kernel), "dilation": inclusive(-1, bounds.dilation)}
    yield Grid(_causal, once, {"size": inclusive(0, bounds.size)}, 1)


def _padded(op: str, point: Point) -> Case:
    case = _windowed(op, point)
    (consumer,) = case.nodes
    pads = integers((0, 0, *point["Pad begin"], 0, 0, *point["Pad end"]))
    nodes = Node("Pad", ("x", "pads"), ("t",)), Node(op, ("t", *consumer.inputs[1:]), attrs=consumer.attrs)
    return Case(nodes, {**case.tensors, "pads": pads}, OPSET)


def chain_grids(op: str, bounds: Bounds) -> Iterator[Grid]:
    """The consumer's own sweep covers its bad attributes, so here they are all positive."""
    build, flags = partial(_padded, op), WINDOWED[op]
    window = {name: inclusive(1, getattr(bounds, name)) for name in ("kernel", "stride", "dilation")}
    options = {"size": inclusive(0, bounds.size), **window, **pad_options(-1, bounds.pad, "Pad")}
    yield Grid(build, flags, options | pad_options(0, min(1, bounds.pad)), bounds.axes)
    yield Grid(build, {**flags, "auto_pad": _AUTO_PADS}, options, bounds.axes)


def _columns(op: str, point: Point) -> Case:
    if "varying axis" in point:
        fixed = {"size": 2, "kernel": 1, "stride": 1, "dilation": 1, "pad begin": 0, "pad end": 0}
        order = 1 if point["varying axis"] == "height" else -1
        point = {**point, **{name: (*point[name], value)[::order] for name, value in fixed.items()}}
    attrs = _window_attrs(op, point)
    if "kernel_shape" in operator_named(op).attrs:
        node = Node(op, ("x",), attrs={"kernel_shape": point["kernel"], **attrs}, domain="torch")
        return Case((node,), {"x": distinct((1, 2, *point["size"]))}, OPSET)
    lists = (point[name] for name in ("size", "kernel", "stride", "dilation", "pad begin", "pad end"))
    blocks = prod(
        max(1, (size + begin + end - (kernel - 1) * dilation - 1) // (stride or 1) + 1)
        for size, kernel, stride, dilation, begin, end in zip(*lists, strict=True)
    )
    x = distinct((1, 2 * max(1, prod(point["kernel"])), blocks + point["blocks beyond the right count"]))
    tensors = {"x": x, "image_shape": integers(point["size"]), "block_shape": integers(point["kernel"])}
    return Case((Node(op, tuple(tensors), attrs=attrs),), tensors, OPSET)


def column_grids(op: str, bounds: Bounds) -> Iterator[Grid]:
    once: dict[str, Sequence[Any]] = {"varying axis": ("height", "width")} if bounds.axes == 1 else {}
    operator = operator_named(op)
    if "block_shape" in operator.controls:
        once["blocks beyond the right count"] = (0, 1)
    options = window_options(bounds, least_kernel=-1) | pad_options(-1, bounds.pad)
    yield Grid(partial(_columns, op), once, options, min(bounds.axes, operator.spatial_rank or bounds.axes))
