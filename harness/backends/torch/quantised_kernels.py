"""Convolutions, pools and pads on torch's quantised tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from convfuzz.harness.worker.runtime import Unsupported

from .movement import MOVEMENT
from .own_operators import OWN_OPERATORS
from .program import TorchNode
from .quantised_calls import Quantised, QuantisedCall, call_of_qlinear_conv
from .windows import WINDOWED, conv_window

_OPS = "torch.ops.quantized"


class _OnIntegers(TorchNode):
    """Lets a float operator's translation do its work on the integers. Only the call sees quantised tensors."""

    def __init__(self, node: TorchNode, quantised: QuantisedCall) -> None:
        vars(self).update(vars(node), source=quantised.node)
        self.quantised = quantised

    def padded(self, x: str, begins: Sequence[int], ends: Sequence[int], **fill: Any) -> str:
        return super().padded(x, begins, ends, **{"value": int(self.quantised.x.zero_point), **fill})

    def call(self, function: str, *args: Any, **options: Any) -> str:
        x, *rest = args
        if self.quantised.w:
            self._convolve(function.removeprefix("F."), x, self.quantised.w, options)
        else:
            super().call(function, self._as_quantised(x, self.quantised.x, "qx"), *rest, **options)
            self.convert(".int_repr", self.target)
        return self.target

    def _convolve(self, name: str, integers: str, weight: Quantised, options: dict[str, Any]) -> None:
        """The kernels take uint8 data and int8 weights."""
        call, program = self.quantised, self.program
        x = self._held_as("uint8", integers, call.x, "qx")
        w = self._held_as("int8", self.input(1), weight, "qw")
        bias = None if call.bias is None else program.add_input("bias", call.bias)
        y = call.y.moved_to("uint8")
        scale, zero_point = float(y.scale), int(y.zero_point)
        if self.source.op == "Conv" and not (call.addend or call.relu):
            function = f"torch.ao.nn.quantized.functional.{name}"
            super().call(function, x, w, bias, **options, scale=scale, zero_point=zero_point)
        else:
            ones, zeros = ((value,) * (len(self.shape(0)) - 2) for value in (1, 0))
            extra = {"output_padding": zeros} if self.source.op == "ConvTranspose" else {}
            defaults = {"stride": ones, "padding": zeros, **extra, "dilation": ones, "groups": 1}
            operands = [x]
            if addend := call.addend:
                operands.append(self._held_as("uint8", program.variable(addend.name), addend, "addend"))
            packed = self.prepare(f"{_OPS}.{name}_prepack", w, bias, into="packed", **(defaults | options))
            fused = name + "_add" * bool(call.addend) + "_relu" * call.relu
            super().call(f"{_OPS}.{fused}", *operands, packed, output_scale=scale, output_zero_point=zero_point)
        self.convert(".int_repr", self.target)
        if call.y.dtype != y.dtype:
            self._moved_to(call.y.dtype, self.target, "")

    def _held_as(self, dtype: str, integers: str, tensor: Quantised, into: str) -> str:
        if tensor.dtype != dtype:
            integers = self._moved_to(dtype, integers, f"shifted_{into}")
        return self._as_quantised(integers, tensor.moved_to(dtype), into)

    def _moved_to(self, dtype: str, integers: str, into: str) -> str:
        """Adding 128 wraps around, and so maps either 8-bit type onto the other in order."""
        viewed = self.emulate(".view", integers, f"torch.{dtype}", into=into)
        return self.emulate("torch.add", viewed, 128 if dtype == "uint8" else -128, into=into)

    def _as_quantised(self, integers: str, tensor: Quantised, into: str) -> str:
        if not tensor.per_channel:
            parameters = float(tensor.scale), int(tensor.zero_point)
            return self.convert("torch._make_per_tensor_quantized_tensor", integers, *parameters, into=into)
        scales = self.program.add_input("scales", tensor.scale.astype(np.float64))
        zero_points = self.program.add_input("zero_points", tensor.zero_point)
        function = "torch._make_per_channel_quantized_tensor"
        return self.convert(function, integers, scales, zero_points, tensor.axis, into=into)


def translate_call(call: QuantisedCall, node: TorchNode) -> None:
    node = _OnIntegers(node, call)
    if call.node.op == "Conv":
        # The quantised convolutions do not take padding by its name.
        window = conv_window(node)
        x = window.pad(node.input(0), *window.pads(node.shape(1)[2:]))
        node.call(f"F.conv{window.axes}d", x, **window.options)
    else:
        (WINDOWED | MOVEMENT | OWN_OPERATORS)[call.node.op].translate(node)
    node.program.dtypes[call.y.name] = call.y.dtype


def qlinear_conv(node: TorchNode) -> None:
    node.require_valid()
    call = call_of_qlinear_conv(node.program.case, node.source)
    if call is None:
        raise Unsupported("torch's quantised convolution wants given weights, and positive scales")
    translate_call(call, node)
