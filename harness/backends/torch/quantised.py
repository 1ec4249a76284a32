"""ONNX's quantised operators, on torch's quantised tensors and its integer convolution."""

import numpy as np

from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.oracles.model import Rule

from .program import TorchNode, Translation, scalar
from .quantised_kernels import qlinear_conv
from .windows import convolve

_QUANTISED = {"uint8": "torch.quint8", "int8": "torch.qint8", "int32": "torch.qint32"}
_OUTPUT_DTYPES = {0: "uint8", 2: "uint8", 3: "int8"}
"""By the number that ONNX's `output_dtype` gives them; 0 leaves the default."""
_FLOAT32 = 1
_PER_AXIS_OPSET = 13
_LEAST_DYNAMIC_SCALE = 6.1e-5
_PARAMETER_RULES = frozenset({Rule.AXIS_RANGE, Rule.QUANT_PAIR_SHAPE, Rule.QUANT_PARAM_LENGTH})


def _parameters(node: TorchNode, position: int, axis: int) -> tuple[str, tuple[object, ...]]:
    """The granularity, and the arguments that stand for the scale at `position` and the zero point after it."""
    scale = node.data(position)
    zero_point = node.data(position + 1) if node.name(position + 1) else np.zeros(scale.shape, np.int64)
    if scale.dtype != np.float32 or node.attrs.get("block_size") or scale.ndim > 1:
        raise Unsupported("torch's quantised tensors have float32 scales, per tensor or per axis")
    if scale.size == 1 and not node.rules:
        return "tensor", (scalar(scale), int(scalar(zero_point)))
    if scale.size == 1 or zero_point.ndim != 1:
        raise Unsupported("torch takes the parameters of a whole tensor as plain numbers")
    if node.program.case.opset < _PER_AXIS_OPSET:
        raise Unsupported("torch has no opsets, and always quantises per axis")
    rank = len(node.shape(position - 1))
    if not -rank <= axis < rank and Rule.AXIS_RANGE not in node.rules:
        raise Unsupported("torch would look for an axis that this opset does not have")
    scales = node.program.add_input("scales", scale.astype(np.float64))
    zero_points = node.program.add_input("zero_points", zero_point.astype(np.int64))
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


def _dequantize(node: TorchNode) -> None:
    if node.dtype(0) not in _QUANTISED or node.attrs.get("output_dtype", 0) not in (0, _FLOAT32):
        raise Unsupported("torch dequantises uint8, int8 or int32 to float32")
    node.require_valid()  # The constructors are private, and promise no checks.
    granularity, parameters = _parameters(node, 1, node.attribute("axis", int, 1))
    x = node.convert(f"torch._make_per_{granularity}_quantized_tensor", node.input(0), *parameters)
    node.call("torch.dequantize", x)
    node.program.dtypes[node.source.outputs[0]] = "float32"


def _dynamic_quantize(node: TorchNode) -> None:
    node.require_valid()
    x = node.data(0).astype(np.float64)
    if not _LEAST_DYNAMIC_SCALE <= (max(x.max(), 0) - min(x.min(), 0)) / 255 < np.inf:
        raise Unsupported("torch chooses a scale of its own for a range that is tiny or not finite")
    y = node.prepare("torch.quantize_per_tensor_dynamic", node.input(0), "torch.quint8", False, into="quantised")
    for name, part, dtype in zip(node.source.outputs[1:], ("scale", "zero_point"), ("float32", "uint8"), strict=True):
        number = node.convert(
            "torch.tensor", node.convert(f".q_{part}", y, into=f"chosen_{part}"), into=f"{part}_tensor"
        )
        node.program.variables[name] = node.convert(".to", number, f"torch.{dtype}", into=part)
    node.convert(".int_repr", y)
    node.program.dtypes[node.source.outputs[0]] = "uint8"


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
    "DynamicQuantizeLinear": Translation(_dynamic_quantize),
    "QLinearConv": Translation(qlinear_conv),
    "ConvInteger": Translation(_conv_integer),
}
