"""Padding and reshaping, in the Arm Compute Library's terms."""

from math import prod

import numpy as np

from convfuzz.oracles.model import Case, Tensor, Valid, Verdict

from .call import Call, Layout, axes_of, image_axes, moved, need, plain_axes, signed, unsigned
from .node import inputs, integer, integers, required


def pad(case: Case, verdict: Verdict, layout: Layout) -> Call:
    node, x = case.nodes[0], required(case)
    need(x.rank, "a tensor has at least one dimension")
    _, given, value, chosen = inputs(case, 4)
    amounts = unsigned(integers(node, "pads") if given is None else given.data.tolist())
    padded = range(x.rank) if chosen is None else [axis % x.rank for axis in chosen.data.tolist()]
    pairs = dict(zip(padded, zip(amounts, amounts[len(padded) :], strict=False), strict=True))
    mode = str(node.attrs.get("mode", "constant"))
    need(mode != "wrap", "Pad has no wrap mode")
    need(mode != "edge" or max(amounts, default=0) <= 1, "Pad has no edge mode, though SYMMETRIC is one for a pad of 1")
    axes = axes_of(x.rank, layout)
    padding = [pairs.get(axes.index(dimension), (0, 0)) for dimension in range(x.rank)]
    while len(padding) > 1 and padding[-1] == (0, 0):
        padding.pop()
    with np.errstate(all="ignore"):
        fill = np.array(node.attrs.get("value", 0)).astype(x.data.dtype) if value is None else value.data
    shape = tuple(size + sum(pairs.get(axis, ())) for axis, size in enumerate(x.shape))
    arguments = {
        "padding": padding,
        "value_bits": int.from_bytes(fill.tobytes().ljust(8, b"\0"), "little", signed=True),
        "mode": "SYMMETRIC" if mode == "edge" else mode.upper(),
    }
    return Call("PadLayer", layout, moved(x, axes, shape, axes), arguments, emulated=mode == "edge")


def blocks(case: Case, verdict: Verdict, layout: Layout) -> Call:
    node, x = case.nodes[0], required(case)
    need(node.attrs.get("mode", "DCR") == "DCR", "the channel order is DCR")
    block = signed(integer(node, "blocksize", 0))
    # A caller with a bad block still has to name some output. The library checks the block before the output.
    step = max(block, 1)
    n, c, h, w = x.shape
    if node.op == "DepthToSpace":
        shape = n, max(c // step**2, 1), h * step, w * step
    else:
        shape = n, c * step**2, max(h // step, 1), max(w // step, 1)
    axes = image_axes(4, layout)
    return Call(f"{node.op}Layer", layout, moved(x, axes, shape, axes), {"block": block})


def flatten(case: Case, verdict: Verdict, layout: Layout) -> Call:
    """The library flattens three dimensions and keeps the rest, so further axes are merged beforehand."""
    x = required(case)
    axis = integer(case.nodes[0], "axis", 1)
    batch, inner = prod(x.shape[:axis]), x.shape[axis:]
    merged = Tensor(x.data.reshape(batch, prod(inner[:-2]), *(1, 1, *inner)[-2:]))
    operands = moved(merged, plain_axes(4), (batch, prod(inner)), plain_axes(2))
    return Call("FlattenLayer", layout, operands, emulated=merged.shape != x.shape)


def reshape(case: Case, verdict: Verdict, layout: Layout) -> Call:
    x, target = required(case), required(case, 1)
    literal = tuple(target.data.ravel().tolist())
    direct = min(literal, default=1) > 0
    need(direct or isinstance(verdict, Valid), "sizes of 0 and -1 are resolved for valid cases only")
    shape = literal if direct else verdict.shapes[case.outputs[0]]
    operands = moved(x, plain_axes(x.rank), shape, plain_axes(len(shape)))
    return Call("ReshapeLayer", layout, operands, emulated=not direct)
