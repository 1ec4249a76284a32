"""Quantisation and dequantisation, in the Arm Compute Library's terms."""

from dataclasses import replace

import numpy as np

from convfuzz.oracles.model import Case, Invalid, Tensor, Valid, Verdict

from .call import FLOATS, QUANTISED, Call, Layout, axes_of, filled, image_axes, need, sized
from .node import inputs, integer, required

_QUANTISE_TO = {**QUANTISED, "uint16": "QASYMM16"}
_DEQUANTISE_FROM = {**QUANTISED, "int16": "QSYMM16"}


def quantize(case: Case, verdict: Verdict, layout: Layout) -> Call:
    x, scale, offsets, dtype = _quantisation(case, verdict)
    need(x.dtype in FLOATS and scale.dtype == x.dtype, "quantisation is from float32 or float16")
    need(not integer(case.nodes[0], "precision", 0), "the precision of the division cannot be chosen")
    need(dtype in _QUANTISE_TO, f"there is no quantisation to {dtype}")
    need(scale.data.size == 1, "quantisation is per tensor")
    axes = axes_of(x.rank, layout)
    y = replace(sized(dtype, x.shape, axes, _QUANTISE_TO[dtype]), scales=_scales(scale), offset=offsets[0])
    return Call("QuantizationLayer", layout, {"x": filled(x, axes), "y": y})


def dequantize(case: Case, verdict: Verdict, layout: Layout) -> Call:
    x, scale, offsets, dtype = _quantisation(case, verdict)
    need(x.dtype in _DEQUANTISE_FROM, f"there is no dequantisation from {x.dtype}")
    need(dtype in FLOATS, f"there is no dequantisation to {dtype}")
    axes, type = axes_of(x.rank, layout), _DEQUANTISE_FROM[x.dtype]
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
    x, scale, zero_point = required(case), required(case, 1), inputs(case, 3)[2]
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
