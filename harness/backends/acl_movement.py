"""Padding, reshaping and quantisation, in the Arm Compute Library's terms."""

from dataclasses import replace
from math import prod

import numpy as np

from ...oracles.case import Case, Shape, Tensor
from ...oracles.verdict import Invalid, Valid, Verdict
from .acl_call import (
    Axes,
    Call,
    Layout,
    Operand,
    filled,
    first_input,
    image_axes,
    inputs,
    integer,
    integers,
    need,
    plain_axes,
    sized,
    unsigned,
)

_QUANTISE_TO = {"uint8": "QASYMM8", "int8": "QASYMM8_SIGNED", "uint16": "QASYMM16"}
_DEQUANTISE_FROM = {"uint8": "QASYMM8", "int8": "QASYMM8_SIGNED", "int16": "QSYMM16"}


def pad(case: Case, verdict: Verdict, layout: Layout) -> Call:
    node, x = case.nodes[0], first_input(case)
    need(x.rank, "a tensor has at least one dimension")
    _, given, value, chosen = inputs(case, 4)
    amounts = unsigned(integers(node, "pads") if given is None else given.data.tolist())
    padded = range(x.rank) if chosen is None else [axis % x.rank for axis in chosen.data.tolist()]
    pairs = dict(zip(padded, zip(amounts, amounts[len(padded) :], strict=False), strict=True))
    mode = str(node.attrs.get("mode", "constant"))
    need(mode != "wrap", "Pad has no wrap mode")
    need(mode != "edge" or max(amounts, default=0) <= 1, "Pad has no edge mode, though SYMMETRIC is one for a pad of 1")
    axes = _axes(x.rank, layout)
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
    return Call("PadLayer", layout, _moved(x, axes, shape, axes), arguments, emulated=mode == "edge")


def blocks(case: Case, verdict: Verdict, layout: Layout) -> Call:
    node, x = case.nodes[0], first_input(case)
    block = integer(node, "blocksize", 0)
    need(node.attrs.get("mode", "DCR") == "DCR", "the channel order is DCR")
    need(abs(block) < 2**31, "the API takes 32-bit integers")
    # A caller with a bad block still has to name some output. The library checks the block before the output.
    step = max(block, 1)
    n, c, h, w = x.shape
    if node.op == "DepthToSpace":
        shape = n, max(c // step**2, 1), h * step, w * step
    else:
        shape = n, c * step**2, max(h // step, 1), max(w // step, 1)
    axes = image_axes(4, layout)
    return Call(f"{node.op}Layer", layout, _moved(x, axes, shape, axes), {"block": block})


def flatten(case: Case, verdict: Verdict, layout: Layout) -> Call:
    """The library flattens three dimensions and keeps the rest, so further axes are merged beforehand."""
    x = first_input(case)
    axis = integer(case.nodes[0], "axis", 1)
    batch, inner = prod(x.shape[:axis]), x.shape[axis:]
    merged = Tensor(x.data.reshape(batch, prod(inner[:-2]), *(1, 1, *inner)[-2:]))
    operands = _moved(merged, plain_axes(4), (batch, prod(inner)), plain_axes(2))
    return Call("FlattenLayer", layout, operands, emulated=merged.shape != x.shape)


def reshape(case: Case, verdict: Verdict, layout: Layout) -> Call:
    x, target = inputs(case, 2)
    assert x is not None
    assert target is not None
    literal = tuple(target.data.ravel().tolist())
    direct = min(literal, default=1) > 0
    need(direct or isinstance(verdict, Valid), "sizes of 0 and -1 are resolved for valid cases only")
    shape = literal if direct else verdict.shapes[case.outputs[0]]
    operands = _moved(x, plain_axes(x.rank), shape, plain_axes(len(shape)))
    return Call("ReshapeLayer", layout, operands, emulated=not direct)


def quantize(case: Case, verdict: Verdict, layout: Layout) -> Call:
    x, scale, offsets, dtype = _quantisation(case, verdict)
    need(x.dtype in ("float32", "float16") and scale.dtype == x.dtype, "quantisation is from float32 or float16")
    need(not integer(case.nodes[0], "precision", 0), "the precision of the division cannot be chosen")
    need(dtype in _QUANTISE_TO, f"there is no quantisation to {dtype}")
    need(scale.data.size == 1, "quantisation is per tensor")
    axes = _axes(x.rank, layout)
    y = replace(sized(dtype, x.shape, axes, _QUANTISE_TO[dtype]), scales=_scales(scale), offset=offsets[0])
    return Call("QuantizationLayer", layout, {"x": filled(x, axes), "y": y})


def dequantize(case: Case, verdict: Verdict, layout: Layout) -> Call:
    x, scale, offsets, dtype = _quantisation(case, verdict)
    need(x.dtype in _DEQUANTISE_FROM, f"there is no dequantisation from {x.dtype}")
    need(dtype in ("float32", "float16"), f"there is no dequantisation to {dtype}")
    axes, type = _axes(x.rank, layout), _DEQUANTISE_FROM[x.dtype]
    if scale.data.size > 1:
        need(x.dtype == "int8" and not any(offsets), "per-channel dequantisation is from int8 with no zero point")
        channel = image_axes(4, layout)[1]
        others = [dimension for dimension in range(x.rank) if dimension != channel][: x.rank - 1][::-1]
        others.insert(integer(case.nodes[0], "axis", 1) % x.rank, channel)
        axes, type = tuple(others), "QSYMM8_PER_CHANNEL"
    need(type != "QSYMM16" or not any(offsets), "int16 is symmetric: it has no zero point")
    source = replace(filled(x, axes, type), scales=_scales(scale), offset=offsets[0])
    return Call("DequantizationLayer", layout, {"x": source, "y": sized(dtype, x.shape, axes)})


def _quantisation(case: Case, verdict: Verdict) -> tuple[Tensor, Tensor, list[int], str]:
    """The input, the scale, the zero points and the output's type."""
    x, scale, zero_point = inputs(case, 3)
    assert x is not None
    assert scale is not None
    assert not isinstance(verdict, Invalid)
    need(x.data.size, "the library takes an empty tensor for one that is not initialised")
    need(not integer(case.nodes[0], "block_size", 0), "there is no blocked quantisation")
    if isinstance(verdict, Valid):
        dtype = verdict.outputs[case.outputs[0]].dtype
    elif case.ops == ("QuantizeLinear",):
        dtype = "uint8" if zero_point is None else zero_point.dtype
    else:
        dtype = scale.dtype
    need(zero_point is None or "int" in zero_point.dtype, "a zero point is an integer")
    return x, scale, [0] if zero_point is None else zero_point.data.astype(np.int64).ravel().tolist(), dtype


def _scales(scale: Tensor) -> list[float]:
    return [float(value) for value in scale.data.ravel()]


def _axes(rank: int, layout: Layout) -> Axes:
    return image_axes(rank, layout) if rank == 4 else plain_axes(rank)


def _moved(x: Tensor, axes: Axes, shape: Shape, output_axes: Axes) -> dict[str, Operand]:
    return {"x": filled(x, axes), "y": sized(x.dtype, shape, output_axes)}
