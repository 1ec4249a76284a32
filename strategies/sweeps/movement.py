"""Sweeps of the operators that only move elements: pads, crops, slices, blocks and reshapes."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from convfuzz.oracles.model import Case, Node
from convfuzz.oracles.operators import operator_named

from .grids import Bounds, Grid, Point, inclusive, pad_options, shape_grids
from .operands import OPSET, distinct, integers, lone_node, mode_opset


def _pad(point: Point) -> Case:
    tensors = {"x": distinct((1, 2, *point["size"]))}

    def node(prefix: str, source: str, result: str) -> Node:
        tensors[f"pads_{result}"] = integers((0, 0, *point[f"{prefix}pad begin"], 0, 0, *point[f"{prefix}pad end"]))
        return Node("Pad", (source, f"pads_{result}"), (result,), {"mode": point[f"{prefix}mode"]})

    if "first mode" in point:
        return Case((node("first ", "x", "t"), node("", "t", "y")), tensors, OPSET)
    return Case((node("", "x", "y"),), tensors, OPSET)


def pad_grids(bounds: Bounds, *, twice: bool = False) -> Iterator[Grid]:
    modes, sizes = ("constant", "reflect", "edge", "wrap"), {"size": inclusive(0, bounds.size)}
    if twice:
        pads = pad_options(-1, bounds.pad, "first pad") | pad_options(-1, bounds.pad)
        yield Grid(_pad, {"first mode": modes, "mode": modes}, sizes | pads, bounds.axes)
    else:
        pads = pad_options(-bounds.size - 1, bounds.size + bounds.pad)
        yield Grid(_pad, {"mode": modes}, sizes | pads, bounds.axes)


def _crop(point: Point) -> Case:
    sizes, attrs = point["new size"], {}
    if point["axes"] == "absent":
        sizes = (1, 2, *sizes)
    else:
        first = 2 if point["axes"] == "from the front" else -len(sizes)
        attrs["axes"] = tuple(range(first, first + len(sizes)))
    return lone_node("CenterCropPad", {"x": distinct((1, 2, *point["size"])), "crop_shape": integers(sizes)}, attrs)


def crop_grids(bounds: Bounds) -> Iterator[Grid]:
    """It has only two sizes to an axis, so these go further."""
    most = 4 * bounds.size // bounds.axes
    sizes = {"size": inclusive(0, most), "new size": inclusive(-1, most)}
    yield Grid(_crop, {"axes": ("absent", "from the front", "from the back")}, sizes, bounds.axes)


def _blocks(op: str, point: Point) -> Case:
    attrs, opset = {"blocksize": point["blocksize"], "mode": point["mode"]}, mode_opset(operator_named(op))
    if opset > OPSET and point["mode"] == "DCR":
        # Few runtimes load so late an opset, and the default needs no attribute.
        del attrs["mode"]
        opset = OPSET
    x = distinct((point["batch"], point["channels"], *point["size"]))
    return Case((Node(op, ("x",), attrs=attrs),), {"x": x}, opset)


def block_grids(op: str, bounds: Bounds) -> Iterator[Grid]:
    channels, size = 2, bounds.size + bounds.kernel
    if 1 in operator_named(op).block_powers:
        channels, size = 2 * bounds.kernel**2, bounds.size
    once: dict[str, Sequence[Any]] = {"mode": ("DCR", "CRD"), "blocksize": inclusive(-1, bounds.kernel)}
    once |= {"batch": inclusive(0, 2), "channels": inclusive(0, channels)}
    yield Grid(partial(_blocks, op), once, {"size": inclusive(0, size)}, 2)


def _flatten(point: Point) -> Case:
    return Case((Node("Flatten", ("x",), attrs={"axis": point["axis"]}),), {"x": distinct(point["size"])}, OPSET)


def flatten_grids(bounds: Bounds) -> Iterator[Grid]:
    return shape_grids(_flatten, {"axis": inclusive(-bounds.axes - 4, bounds.axes + 4)}, bounds)


def _reshape(point: Point) -> Case:
    target = [point[f"new size {at}"] for at in range(point["new rank"])]
    node = Node("Reshape", ("x", "shape"), attrs={"allowzero": point["allowzero"]})
    return Case((node,), {"x": distinct(point["size"]), "shape": integers(target)}, OPSET)


def reshape_grids(bounds: Bounds) -> Iterator[Grid]:
    ranks = inclusive(0, bounds.axes + 1)
    for rank in ranks:
        for new_rank in ranks:
            once = {"rank": (rank,), "new rank": (new_rank,), "allowzero": (0, 1)}
            target = {f"new size {at}": inclusive(-2, bounds.size) for at in range(new_rank)}
            yield Grid(_reshape, {**once, **target}, {"size": inclusive(0, bounds.size)}, rank)


def slice_grids(op: str, bounds: Bounds) -> Iterator[Grid]:
    axis = "axis" if "axis" in operator_named(op).attrs else "dim"

    def build(point: Point) -> Case:
        attrs = {axis: point["axis"], "size": point["slice"], "step": point["step"]}
        return lone_node(op, {"x": distinct(point["size"])}, attrs)

    for rank in inclusive(0, bounds.axes + 1):
        once = {"rank": (rank,), "axis": inclusive(-rank - 1, rank + 1), "slice": inclusive(-1, bounds.size + 1)}
        yield Grid(build, {**once, "step": inclusive(-1, bounds.stride)}, {"size": inclusive(0, bounds.size)}, rank)
