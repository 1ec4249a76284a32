"""Sweeps of the pools that lack the usual window: global, adaptive and fractional ones, torch's Lp pool, unpooling."""

from collections.abc import Iterator, Mapping, Sequence
from math import inf
from typing import Any

import numpy as np

from convfuzz.oracles.model import Attribute, Case, Node, Shape, Tensor
from convfuzz.oracles.node_view import NodeView
from convfuzz.oracles.operators import operator_named
from convfuzz.strategies.edits.unpooling import with_plain_indices

from .grids import Bounds, Grid, Point, inclusive, pad_options, shape_grids, window_options
from .operands import OPSET, distinct, dtype_of, integers, lone_node, quantisation

# Each global pool, and the values of its attributes.
GLOBAL: dict[str, dict[str, Sequence[int]]] = {
    "GlobalAveragePool": {},
    "GlobalMaxPool": {},
    "GlobalLpPool": {"p": (1, 2, 3)},
    "QLinearGlobalAveragePool": {"channels_last": (0, 1)},
}


def global_grids(op: str, bounds: Bounds) -> Iterator[Grid]:
    operator = operator_named(op)

    def build(point: Point) -> Case:
        tensors = {"x": distinct(point["size"], dtype_of(operator)), **quantisation(operator)}
        return lone_node(op, tensors, {name: point[name] for name in GLOBAL[op]})

    return shape_grids(build, GLOBAL[op], bounds)


def _own(op: str, x: Shape, attrs: Mapping[str, Attribute], **more: Tensor) -> Case:
    """One of torch's own operators, with indices if it has them."""
    outputs = ("y", "indices") if operator_named(op).indices_since else ("y",)
    return Case((Node(op, ("x", *more), outputs, attrs, "torch"),), {"x": distinct(x), **more}, OPSET)


def adaptive_grids(op: str, bounds: Bounds) -> Iterator[Grid]:
    """Its windows turn on the ratio of two sizes alone, so these go further."""

    def build(point: Point) -> Case:
        return _own(op, (1, 2, *point["size"]), {"output_size": point["output_size"]})

    most = 8 * bounds.size // bounds.axes
    yield Grid(build, {}, {"size": inclusive(0, most), "output_size": inclusive(-1, most)}, bounds.axes)


def _fractional(point: Point) -> Case:
    samples = np.array([[[0.3, 0.7, 0.1], [0.9, 0.1, 0.6]]], np.float32)[..., : len(point["size"])]
    attrs = {"kernel_shape": point["kernel"], "output_size": point["output_size"]}
    return _own("FractionalMaxPool", (1, 2, *point["size"]), attrs, samples=Tensor(samples))


def fractional_grids(bounds: Bounds) -> Iterator[Grid]:
    sizes = {"size": inclusive(0, bounds.size), "output_size": inclusive(-1, bounds.size)}
    yield Grid(_fractional, {}, sizes | {"kernel": inclusive(-1, bounds.kernel)}, max(bounds.axes, 2))


def _undilated(bounds: Bounds) -> dict[str, Sequence[int]]:
    return {name: values for name, values in window_options(bounds, least_kernel=-1).items() if name != "dilation"}


def real_lp_grids(bounds: Bounds) -> Iterator[Grid]:
    def build(point: Point) -> Case:
        attrs = {"kernel_shape": point["kernel"], "strides": point["stride"]}
        return _own("TorchLpPool", (1, 2, *point["size"]), attrs | {name: point[name] for name in once})

    once: dict[str, Sequence[Any]] = {"ceil_mode": (0, 1), "norm_type": (0.5, 1.0, 2.0, 2.5, 3.0, inf)}
    yield Grid(build, once, _undilated(bounds), bounds.axes)


def _torch_unpooling(point: Point) -> Case:
    x = (1, 2, *point["size"])
    attrs = {"kernel_shape": point["kernel"], "strides": point["stride"], "pads": point["pad"] * 2}
    if changes := point.get("output_size less the least"):
        axes = zip(*(point[name] for name in ("size", "stride", "kernel", "pad")), changes, strict=True)
        attrs["output_size"] = tuple((n - 1) * s + k - 2 * pad + change for n, s, k, pad, change in axes)
    case = _own("TorchMaxUnpool", x, attrs, indices=Tensor(np.zeros(x, np.int64)))
    return with_plain_indices(NodeView(case, 0, {}))


def torch_unpooling_grids(bounds: Bounds) -> Iterator[Grid]:
    options = _undilated(bounds) | {"pad": inclusive(-1, bounds.pad)}
    yield Grid(_torch_unpooling, {}, options, bounds.axes)
    changes = {"output_size less the least": inclusive(-bounds.stride, bounds.stride)}
    yield Grid(_torch_unpooling, {}, options | changes, bounds.axes)


def _unpooling(point: Point) -> Case:
    x = (1, 2, *point["size"])
    tensors = {"x": distinct(x), "indices": Tensor(np.zeros(x, np.int64))}
    pads = point.get("pad begin", ()) + point.get("pad end", ())
    attrs = {"kernel_shape": point["kernel"], "strides": point["stride"]} | ({"pads": pads} if pads else {})
    if changes := point.get("output_shape less the natural size"):
        axes = zip(point["size"], point["stride"], point["kernel"], changes, strict=True)
        tensors["unpooled_shape"] = integers((1, 2, *((n - 1) * s + k + change for n, s, k, change in axes)))
    return with_plain_indices(NodeView(lone_node("MaxUnpool", tensors, attrs), 0, {}))


def unpooling_grids(bounds: Bounds) -> Iterator[Grid]:
    """An `output_shape` overrides the pads."""
    yield Grid(_unpooling, {}, _undilated(bounds) | pad_options(-1, bounds.pad), bounds.axes)
    changes = {"output_shape less the natural size": inclusive(-bounds.stride, bounds.stride)}
    yield Grid(_unpooling, {}, _undilated(bounds) | changes, bounds.axes)
