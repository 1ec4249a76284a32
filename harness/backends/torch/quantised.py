"""Quantised operators, on torch's quantised tensors and its integer convolution."""

import numpy as np

from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.oracles import Rule
from convfuzz.oracles.model.dtypes import Array

from .program import Site, Translation, scalar
from .windows import conv_window, convolve

_QUANTISED = {"uint8": "torch.quint8", "int8": "torch.qint8", "int32": "torch.qint32"}
_OUTPUT_DTYPES = {0: "uint8", 2: "uint8", 3: "int8"}
"""By the number that ONNX's `output_dtype` gives them; 0 leaves the default."""
_FLOAT32 = 1
_SAFE_WEIGHT = 64
_PER_AXIS_OPSET = 13
_SHIFTS = {"uint8": 128, "int8": -128}
"""What a value gains when it moves to this type from the other."""
_PARAMETER_RULES = frozenset({Rule.AXIS_RANGE, Rule.QUANT_PAIR_SHAPE, Rule.QUANT_PARAM_LENGTH})


def _parameters(site: Site, position: int, axis: int, shift: int = 0) -> tuple[str, tuple[object, ...]]:
    """The granularity, and the arguments that stand for the scale at `position` and the zero point after it."""
    scale = site.data(position)
    zero_point = site.data(position + 1) if site.name(position + 1) else np.zeros(scale.shape, np.int64)
    if scale.dtype != np.float32 or site.node.attrs.get("block_size") or scale.ndim > 1:
        raise Unsupported("torch's quantised tensors have float32 scales, per tensor or per axis")
    if scale.size == 1 and not site.rules:
        return "tensor", (scalar(scale), int(scalar(zero_point)) + shift)
    if scale.size == 1 or zero_point.ndim != 1:
        raise Unsupported("torch takes the parameters of a whole tensor as plain numbers")
    if site.program.case.opset < _PER_AXIS_OPSET and site.node.op != "QLinearConv":
        raise Unsupported("torch has no opsets, and always quantises per axis")
    rank = len(site.shape(position - 1))
    if not -rank <= axis < rank and Rule.AXIS_RANGE not in site.rules:
        raise Unsupported("torch would look for an axis that this opset does not have")
    scales = site.program.add_input("scales", scale.astype(np.float64))
    zero_points = site.program.add_input("zero_points", zero_point.astype(np.int64) + shift)
    return "channel", (scales, zero_points, axis + rank if -rank <= axis < 0 else axis)


def _quantize(site: Site) -> None:
    attrs = site.node.attrs
    dtype = site.dtype(2) or _OUTPUT_DTYPES.get(site.attribute("output_dtype", int, 0))
    if dtype not in ("uint8", "int8") or site.dtype(0) != "float32" or attrs.get("precision", 0) not in (0, _FLOAT32):
        raise Unsupported("torch quantises float32 to uint8 or int8")
    granularity, parameters = _parameters(site, 1, site.attribute("axis", int, 1))
    site.convert(
        ".int_repr", site.call(f"torch.quantize_per_{granularity}", site.input(0), *parameters, _QUANTISED[dtype])
    )
    site.program.dtypes[site.node.outputs[0]] = dtype


def _as_quantised(site: Site, data: str, position: int, axis: int, shift: int = 0, into: str = "") -> str:
    """`data` with the scale at `position` and the zero point after it."""
    granularity, parameters = _parameters(site, position, axis, shift)
    return site.convert(f"torch._make_per_{granularity}_quantized_tensor", data, *parameters, into=into)


def _held_as(site: Site, position: int, dtype: str, into: str = "") -> tuple[str, int]:
    """An 8-bit input in the given type, and what its values gained on the way."""
    if site.dtype(position) == dtype:
        return site.input(position), 0
    return _shifted(site, site.input(position), dtype, into), _SHIFTS[dtype]


def _shifted(site: Site, data: str, dtype: str, into: str = "") -> str:
    """Adding 128 wraps around, and so maps either 8-bit type onto the other in order."""
    return site.emulate(
        "torch.add", site.emulate(".view", data, f"torch.{dtype}", into=into), _SHIFTS[dtype], into=into
    )


def _dequantize(site: Site) -> None:
    if site.dtype(0) not in _QUANTISED or site.node.attrs.get("output_dtype", 0) not in (0, _FLOAT32):
        raise Unsupported("torch dequantises uint8, int8 or int32 to float32")
    site.require_valid()  # The constructors are private, and promise no checks.
    site.call("torch.dequantize", _as_quantised(site, site.input(0), 1, site.attribute("axis", int, 1)))
    site.program.dtypes[site.node.outputs[0]] = "float32"


def _qlinear_conv(site: Site) -> None:
    """torch's kernels take uint8 data and int8 weights."""
    site.require_valid()
    if not {site.dtype(0), site.dtype(3), site.dtype(7)} <= _SHIFTS.keys():
        raise Unsupported("torch's quantised convolution takes 8-bit integers")
    weights = site.data(3).astype(np.int64) + _SHIFTS["int8"] * (site.dtype(3) == "uint8")
    if np.abs(weights).max(initial=0) > _SAFE_WEIGHT:
        raise Unsupported("torch documents that full-range weights may saturate, and asks for a reduced range")
    scales = site.data(1), site.data(4), site.data(6)
    if not all(((scale > 0) & np.isfinite(scale)).all() for scale in scales):
        raise Unsupported("torch's quantised convolution wants positive scales")
    window = conv_window(site, weight=3)
    x, shift = _held_as(site, 0, "uint8")
    x = window.pad(x, *window.pads(site.shape(3)[2:]), value=scalar(site.data(2)) + shift)
    x = _as_quantised(site, x, 1, 1, shift, "qx")
    w, shift = _held_as(site, 3, "int8", "signed_w")
    w = _as_quantised(site, w, 4, 0, shift, "qw")
    bias = site.program.add_input("bias", _real_bias(site)) if site.name(8) else None
    signed = site.dtype(7) == "int8"
    y = site.call(
        f"torch.ao.nn.quantized.functional.conv{window.axes}d",
        *(x, w, bias),
        **window.options,
        scale=scalar(site.data(6)),
        zero_point=scalar(site.data(7)) + _SHIFTS["uint8"] * signed,
    )
    site.convert(".int_repr", y)
    if signed:
        _shifted(site, y, "int8")


def _real_bias(site: Site) -> Array:
    """torch takes the bias as real numbers."""
    return np.asarray(site.data(8) * scalar(site.data(1)) * site.data(4).astype(np.float64), np.float32)


def _conv_integer(site: Site) -> None:
    """torch convolves integers without widening them, so this one runs on its int64 kernels."""
    site.require_valid()
    operands = []
    for position, name in enumerate(("x_wide", "w_wide")):
        wide = site.emulate(".long", site.input(position), into=name)
        if site.name(position + 2) and (zero_point := site.data(position + 2)).any():
            across = zero_point.astype(np.int64).reshape(-1, *[1] * (len(site.shape(position)) - 1))
            wide = site.emulate("torch.sub", wide, site.program.add_input("zero_point", across), into=name)
        operands.append(wide)
    convolve(site, *operands)
    site.emulate(".int", site.target)


QUANTISED = {
    "QuantizeLinear": Translation(_quantize, _PARAMETER_RULES),
    "DequantizeLinear": Translation(_dequantize),
    "QLinearConv": Translation(_qlinear_conv),
    "ConvInteger": Translation(_conv_integer),
}
