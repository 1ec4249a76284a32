"""Recognises the nodes that torch computes as one call on quantised tensors.

ONNX has a quantised operator for Conv alone. Every other is spelled DequantizeLinear, the operator, QuantizeLinear.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from convfuzz.corpus.features import ABSURD
from convfuzz.oracles.model import Array, Case, Node, Valid, Verdict

BYTES = ("uint8", "int8")

_FOLLOWERS = {
    "Conv": ((), ("Relu",), ("Add",), ("Add", "Relu")),
    "ConvTranspose": ((),),
    "MaxPool": ((),),
    "AveragePool": ((),),
    "AdaptiveAvgPool": ((),),
    "Pad": ((),),
}
_FUSED_ADD_RANK = 4
_OTHER_TYPES = ("block_size", "output_dtype", "precision")


class Quantised(NamedTuple):
    """An integer tensor's name in the case, and how it stands for reals. The parameters are scalars or vectors."""

    name: str
    dtype: str
    scale: Array
    zero_point: Array
    axis: int = 0

    @property
    def per_channel(self) -> bool:
        return self.scale.ndim > 0

    def moved_to(self, dtype: str) -> "Quantised":
        """In the other 8-bit type, all values are 128 further up or down."""
        shift = 128 * (BYTES.index(self.dtype) - BYTES.index(dtype))
        return self._replace(dtype=dtype, zero_point=self.zero_point + shift)


@dataclass(frozen=True)
class QuantisedCall:
    """`node` is the float operator, rewired to read the integers and to give `y`. The `bias` holds real numbers."""

    node: Node
    x: Quantised
    y: Quantised
    w: Quantised | None = None
    bias: Array | None = None
    bias_is_rounded_alike: bool = True
    """Whether the case allows a kernel to round the bias to the scale of its sums."""
    addend: Quantised | None = None
    relu: bool = False


def quantised_call(case: Case, verdict: Verdict) -> QuantisedCall | None:
    """The call that computes a whole chain. Any other chain runs node by node, on floats.

    So does one with an absurd argument, since QLinearConv's cases test those.
    """
    if len(case.nodes) < 3 or case.ops[-1] != "QuantizeLinear" or not isinstance(verdict, Valid):
        return None
    if case.exposed:
        return None
    main, *followers = [node for node in case.nodes[:-1] if node.op != "DequantizeLinear"] or [case.nodes[0]]
    if tuple(node.op for node in followers) not in _FOLLOWERS.get(main.op, ()) or any(main.outputs[1:]):
        return None
    path = [main, *followers, case.nodes[-1]]
    if any(before.outputs[0] != after.inputs[0] for before, after in pairwise(path)):
        return None
    dequantised = {
        node.outputs[0]: _read(case, node, node.inputs[0])
        for node in case.nodes
        if node.op == "DequantizeLinear" and node.inputs[0] in case.tensors
    }
    x, y = dequantised.get(main.inputs[0]), _read(case, case.nodes[-1], case.outputs[0])
    if not (x and y and _is_activation(x) and _is_activation(y)) or _is_absurd(case, main):
        return None
    call = QuantisedCall(replace(main, inputs=(x.name, *main.inputs[1:]), outputs=(y.name,)), x, y)
    if main.op not in ("Conv", "ConvTranspose"):
        keeps_parameters = (x.dtype, x.scale, x.zero_point) == (y.dtype, y.scale, y.zero_point)
        return call if keeps_parameters and dequantised.keys().isdisjoint(main.inputs[1:]) else None
    for node in followers:
        if node.op == "Relu":
            call = replace(call, relu=True)
        elif (addend := dequantised.get(node.inputs[1])) and _is_activation(addend):
            shape = verdict.shapes[main.outputs[0]]
            if verdict.shapes[addend.name] != shape or len(shape) != _FUSED_ADD_RANK:
                return None
            call = replace(call, addend=addend)
        else:
            return None
    return _with_weights(case, call, dequantised)


def call_of_qlinear_conv(case: Case, node: Node) -> QuantisedCall | None:
    """Of a valid node. None if a parameter is computed by another node, or a scale is not positive."""
    x = _quantised(case, *node.inputs[:3])
    w = _quantised(case, *node.inputs[3:6])
    y = _quantised(case, node.outputs[0], *node.inputs[6:8])
    bias = "".join(node.inputs[8:])
    if not (x and w and y) or w.name not in case.tensors or (bias and bias not in case.tensors):
        return None
    real_bias = _float32(case.tensors[bias].data * _scale_of_sums(x, w)) if bias else None
    return QuantisedCall(replace(node, op="Conv", inputs=(x.name, w.name)), x, y, w, real_bias)


def _with_weights(case: Case, call: QuantisedCall, dequantised: dict[str, Quantised | None]) -> QuantisedCall | None:
    node = call.node
    w, bias = dequantised.get(node.inputs[1]), "".join(node.inputs[2:])
    if w is None or w.dtype not in BYTES:
        return None
    transposed = node.op == "ConvTranspose"
    # A grouped transposed weight has no axis with one entry for each output channel.
    if w.per_channel and (w.axis != int(transposed) or (transposed and node.attrs.get("group", 1) != 1)):
        return None
    call = replace(call, node=replace(node, inputs=(call.x.name, w.name)), w=w)
    if bias in case.tensors:
        return replace(call, bias=case.tensors[bias].data)
    if integers := dequantised.get(bias):
        real = (case.tensors[integers.name].data - integers.zero_point) * integers.scale.astype(np.float64)
        steps = real / _scale_of_sums(call.x, w)
        is_whole = np.allclose(steps, np.rint(steps), rtol=2.0**-22, atol=0)
        return replace(call, bias=_float32(real), bias_is_rounded_alike=is_whole)
    return None if bias else call


def _scale_of_sums(x: Quantised, w: Quantised) -> Array:
    return np.asarray(x.scale.astype(np.float64) * w.scale)


def _float32(values: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(values, np.float32)


def _read(case: Case, node: Node, name: str) -> Quantised | None:
    """The integer side of a QuantizeLinear or a DequantizeLinear."""
    found = None if any(map(node.attrs.get, _OTHER_TYPES)) else _quantised(case, name, *node.inputs[1:])
    axis = node.attrs.get("axis", 1)
    if found and found.per_channel and name in case.tensors and isinstance(axis, int):
        return found._replace(axis=axis % case.tensors[name].rank)
    return found


def _quantised(case: Case, name: str, scale_name: str, zero_point_name: str = "") -> Quantised | None:
    integers, scale, zero_point = map(case.tensors.get, (name, scale_name, zero_point_name))
    if scale is None or scale.dtype != "float32" or (zero_point_name and zero_point is None):
        return None
    if not ((scale.data > 0) & np.isfinite(scale.data)).all():
        return None
    typed = zero_point or integers
    dtype = typed.dtype if typed else "uint8"
    if dtype not in (*BYTES, "int32"):
        return None
    shape = () if scale.data.size == 1 else scale.shape
    offsets = zero_point.data.astype(np.int64).reshape(shape) if zero_point else np.zeros(shape, np.int64)
    return Quantised(name, dtype, scale.data.reshape(shape), offsets)


def _is_activation(tensor: Quantised) -> bool:
    return tensor.dtype in BYTES and not tensor.per_channel


def _is_absurd(case: Case, node: Node) -> bool:
    lists = [value for value in node.attrs.values() if isinstance(value, tuple)]
    if node.op == "Pad" and (pads := case.tensors.get("".join(node.inputs[1:2]))):
        lists.append(tuple(pads.data.tolist()))
    return any(abs(entry) >= ABSURD for entries in lists for entry in entries)
