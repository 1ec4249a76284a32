"""Quantised operators, on torch's quantised tensors and its integer convolution."""

import numpy as np

from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.oracles.model import Array, Rule

from .program import TorchNode, Translation, scalar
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


def _parameters(node: TorchNode, position: int, axis: int, shift: int = 0) -> tuple[str, tuple[object, ...]]:
    """The granularity, and the arguments that stand for the scale at `position` and the zero point after it."""
    scale = node.data(position)
    zero_point = node.data(position + 1) if node.name(position + 1) else np.zeros(scale.shape, np.int64)
    if scale.dtype != np.float32 or node.attrs.get("block_size") or scale.ndim > 1:
        raise Unsupported("torch's quantised tensors have float32 scales, per tensor or per axis")
    if scale.size == 1 and not node.rules:
        return "tensor", (scalar(scale), int(scalar(zero_point)) + shift)
    if scale.size == 1 or zero_point.ndim != 1:
        raise Unsupported("torch takes the parameters of a whole tensor as plain numbers")
    if node.program.case.opset < _PER_AXIS_OPSET and node.source.op != "QLinearConv":
        raise Unsupported("torch has no opsets, and always quantises per axis")
    rank = len(node.shape(position - 1))
    if not -rank <= axis < rank and Rule.AXIS_RANGE not in node.rules:
        raise Unsupported("torch would look for an axis that this opset does not have")
    scales = node.program.add_input("scales", scale.astype(np.float64))
    zero_points = node.program.add_input("zero_points", zero_point.astype(np.int64) + shift)
    return "channel", (scales, zero_points, axis + rank if -rank <= axis < 0 else axis)


def _quantize(node: TorchNode) -> None:
    attrs = node.attrs
    dtype = node.dtype(2) or _OUTPUT_DTYPES.get(node.attribute("output_dtype", int, 0))
    if dtype not in ("uint8", "int8") or node.dtype(0) != "float32" or attrs.get("precision", 0) not in (0, _FLOAT32):
        raise Unsupported("torch quantises float32 to uint8 or int8")
    granularity, parameters = _parameters(node, 1, node.attribute("axis", int, 1))
    y = node.call(f"torch.quantize_per_{granularity}", node.input(0), *parameters, _QUANTISED[dtype])
    node.convert(".int_repr", y)
    node.program.dtypes[node.source.outputs[0]] = dtype


def _as_quantised(node: TorchNode, data: str, position: int, axis: int, shift: int = 0, into: str = "") -> str:
    """`data` with the scale at `position` and the zero point after it."""
    granularity, parameters = _parameters(node, position, axis, shift)
    return node.convert(f"torch._make_per_{granularity}_quantized_tensor", data, *parameters, into=into)


def _held_as(node: TorchNode, position: int, dtype: str, into: str = "") -> tuple[str, int]:
    """An 8-bit input in the given type, and what its values gained on the way."""
    if node.dtype(position) == dtype:
        return node.input(position), 0
    return _shifted(node, node.input(position), dtype, into), _SHIFTS[dtype]


def _shifted(node: TorchNode, data: str, dtype: str, into: str = "") -> str:
    """Adding 128 wraps around, and so maps either 8-bit type onto the other in order."""
    viewed = node.emulate(".view", data, f"torch.{dtype}", into=into)
    return node.emulate("torch.add", viewed, _SHIFTS[dtype], into=into)


def _dequantize(node: TorchNode) -> None:
    if node.dtype(0) not in _QUANTISED or node.attrs.get("output_dtype", 0) not in (0, _FLOAT32):
        raise Unsupported("torch dequantises uint8, int8 or int32 to float32")
    node.require_valid()  # The constructors are private, and promise no checks.
    node.call("torch.dequantize", _as_quantised(node, node.input(0), 1, node.attribute("axis", int, 1)))
    node.program.dtypes[node.source.outputs[0]] = "float32"


def _qlinear_conv(node: TorchNode) -> None:
    """torch's kernels take uint8 data and int8 weights."""
    node.require_valid()
    if not {node.dtype(0), node.dtype(3), node.dtype(7)} <= _SHIFTS.keys():
        raise Unsupported("torch's quantised convolution takes 8-bit integers")
    weights = node.data(3).astype(np.int64)
    if node.dtype(3) == "uint8":
        weights += _SHIFTS["int8"]
    if np.abs(weights).max(initial=0) > _SAFE_WEIGHT:
        raise Unsupported("torch documents that full-range weights may saturate, and asks for a reduced range")
    scales = node.data(1), node.data(4), node.data(6)
    if not all(((scale > 0) & np.isfinite(scale)).all() for scale in scales):
        raise Unsupported("torch's quantised convolution wants positive scales")
    window = conv_window(node, weight=3)
    x, shift = _held_as(node, 0, "uint8")
    x = window.pad(x, *window.pads(node.shape(3)[2:]), value=scalar(node.data(2)) + shift)
    x = _as_quantised(node, x, 1, 1, shift, "qx")
    w, shift = _held_as(node, 3, "int8", "signed_w")
    w = _as_quantised(node, w, 4, 0, shift, "qw")
    bias = node.program.add_input("bias", _real_bias(node)) if node.name(8) else None
    signed = node.dtype(7) == "int8"
    y = node.call(
        f"torch.ao.nn.quantized.functional.conv{window.axes}d",
        x,
        w,
        bias,
        **window.options,
        scale=scalar(node.data(6)),
        zero_point=scalar(node.data(7)) + (_SHIFTS["uint8"] if signed else 0),
    )
    node.convert(".int_repr", y)
    if signed:
        _shifted(node, y, "int8")


def _real_bias(node: TorchNode) -> Array:
    """torch takes the bias as real numbers."""
    return np.asarray(node.data(8) * scalar(node.data(1)) * node.data(4).astype(np.float64), np.float32)


def _conv_integer(node: TorchNode) -> None:
    """torch convolves integers without widening them, so this one runs on its int64 kernels."""
    node.require_valid()
    operands = []
    for position, name in enumerate(("x_wide", "w_wide")):
        wide = node.emulate(".long", node.input(position), into=name)
        if node.name(position + 2) and (zero_point := node.data(position + 2)).any():
            across = zero_point.astype(np.int64).reshape(-1, *[1] * (len(node.shape(position)) - 1))
            wide = node.emulate("torch.sub", wide, node.program.add_input("zero_point", across), into=name)
        operands.append(wide)
    convolve(node, *operands)
    node.emulate(".int", node.target)


QUANTISED = {
    "QuantizeLinear": Translation(_quantize, _PARAMETER_RULES),
    "DequantizeLinear": Translation(_dequantize),
    "QLinearConv": Translation(_qlinear_conv),
    "ConvInteger": Translation(_conv_integer),
}
