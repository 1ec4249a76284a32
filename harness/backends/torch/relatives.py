"""The further operators of ONNX and of onnxruntime that torch has a call for. Their rules are not torch's.

So only valid cases are run: torch's own operators test its checks.
"""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.oracles.model import Floats, Shape
from convfuzz.oracles.model.layouts import channels_first, channels_last
from convfuzz.oracles.operators import traits_of

from .links import clamp_bound, emulate_hard_sigmoid
from .program import TorchNode, Translation, pad_pairs
from .windows import WINDOWED, convolve

_MOST_EXPONENT = 2**20
_ACTIVATIONS = {
    "Relu": "F.relu",
    "LeakyRelu": "F.leaky_relu",
    "Sigmoid": "torch.sigmoid",
    "Tanh": "torch.tanh",
    "HardSwish": "F.hardswish",
    "Silu": "F.silu",
    "silu": "F.silu",
    "swish": "F.silu",
}


def _spatial_axes(node: TorchNode) -> int:
    if (axes := len(node.shape(0)) - 2) > 3:
        raise Unsupported("torch has at most 3 spatial axes")
    return axes


def _global_pool(kind: str, node: TorchNode) -> None:
    node.call(f"F.adaptive_{kind}_pool{_spatial_axes(node)}d", node.input(0), 1)


def _global_lp_pool(node: TorchNode) -> None:
    if (p := node.attribute("p", int, 2)) > _MOST_EXPONENT:
        raise Unsupported("torch takes the order of a norm as a float")
    node.call("torch.linalg.vector_norm", node.input(0), p, dim=tuple(range(2, len(node.shape(0)))), keepdim=True)


def _max_unpool(node: TorchNode) -> None:
    axes, x, output = _spatial_axes(node), node.shape(0), node.output_shape[2:]
    kernel, strides = node.attribute("kernel_shape", tuple), node.attribute("strides", tuple, (1,) * axes)
    begins = node.attribute("pads", tuple, (0,) * 2 * axes)[:axes]
    window = zip(x[2:], kernel, strides, begins, output, strict=True)
    if any(abs((n - 1) * s + k - 2 * pad - size) >= s for n, k, s, pad, size in window):
        raise Unsupported("torch's output lies within a stride of the size that equal pads give")
    starts = np.arange(prod(x[:2]), dtype=np.int64).reshape(*x[:2], *[1] * axes) * prod(output)
    places = node.data(1) - starts
    if not ((places >= 0) & (places < prod(output))).all():
        raise Unsupported("torch's indices stay within their own plane")
    indices = node.emulate("torch.sub", node.input(1), node.program.add_input("plane_starts", starts), into="places")
    node.call(
        f"F.max_unpool{axes}d", node.input(0), indices, kernel, stride=strides, padding=begins, output_size=output
    )


def _center_crop_pad(node: TorchNode) -> None:
    changes = [new - old for old, new in zip(node.shape(0), node.output_shape, strict=True)]
    begins = [change // 2 if change > 0 else -(-change // 2) for change in changes]
    ends = [change - begin for change, begin in zip(changes, begins, strict=True)]
    node.call("F.pad", node.input(0), pad_pairs(begins, ends))


def _unfold_tensor(node: TorchNode) -> None:
    defaults = {"dim": -1, "size": None, "step": 1}
    node.call(".unfold", node.input(0), *(node.attribute(name, int, default) for name, default in defaults.items()))


def _activate(node: TorchNode) -> None:
    name, parameters = node.attrs.get("activation"), node.attribute("activation_params", Floats, Floats(())).values
    if name == "HardSigmoid":
        emulate_hard_sigmoid(node, node.target, *parameters)
    elif name == "Clip":
        node.emulate("torch.clamp", node.target, *(clamp_bound(node, bound) for bound in parameters))
    elif isinstance(name, str) and name in _ACTIVATIONS:
        node.emulate(_ACTIVATIONS[name], node.target, *parameters[: name == "LeakyRelu"])


def _causal_conv(node: TorchNode) -> None:
    (_, channels, length), dilation = node.shape(0), node.attribute("dilation", int, 1)
    history = (node.shape(1)[2] - 1) * dilation
    if not length:
        raise Unsupported("torch's convolution needs room for one window")
    node.require_small((*node.shape(0)[:2], length + history))
    if node.name(3):
        samples = node.emulate("torch.cat", (node.input(3), node.input(0)), 2, into="samples")
    else:
        samples = node.emulate("F.pad", node.input(0), (history, 0), into="samples")
    node.program.variables[node.source.outputs[1]] = node.emulate(".narrow", samples, 2, length, history, into="state")
    bias = [node.input(2)] if node.name(2) else []
    node.call("F.conv1d", samples, node.input(1), *bias, dilation=(dilation,), groups=channels)
    _activate(node)


def _fused_conv(node: TorchNode) -> None:
    convolve(node, node.input(0), node.input(1), *([node.input(2)] if node.name(2) else []))
    if node.name(3):
        node.emulate("torch.add", node.target, node.input(3))
    _activate(node)


class _ChannelsFirst(TorchNode):
    """Shows a translation permuted views of the images, which is what torch calls channels_last."""

    def __init__(self, node: TorchNode) -> None:
        vars(self).update(vars(node))
        operator = traits_of(node.source)
        self._images = [operator.inputs.index(role) for role in operator.channels_last]

    def input(self, position: int) -> str:
        given = super().input(position)
        if position not in self._images:
            return given
        order = channels_first(range(len(self.shape(position))))
        return self.emulate("torch.permute", given, order, into=f"{given}_nchw")

    def shape(self, position: int) -> Shape:
        return channels_first(super().shape(position)) if position in self._images else super().shape(position)

    @property
    def output_shape(self) -> Shape:
        return channels_first(super().output_shape)


def _with_channels_last(translate: Callable[[TorchNode], Any], node: TorchNode) -> None:
    translate(_ChannelsFirst(node))
    node.emulate("torch.permute", node.target, channels_last(range(len(node.output_shape))))


def _if_valid(translate: Callable[[TorchNode], None], node: TorchNode) -> None:
    node.require_valid()
    translate(node)


_TRANSLATORS: dict[str, Callable[[TorchNode], None]] = {
    "GlobalAveragePool": partial(_global_pool, "avg"),
    "GlobalMaxPool": partial(_global_pool, "max"),
    "GlobalLpPool": _global_lp_pool,
    "MaxUnpool": _max_unpool,
    "CenterCropPad": _center_crop_pad,
    "UnfoldTensor": _unfold_tensor,
    "CausalConvWithState": _causal_conv,
    "FusedConv": _fused_conv,
    "NhwcConv": partial(_with_channels_last, _fused_conv),
    "NhwcFusedConv": partial(_with_channels_last, _fused_conv),
    "NhwcMaxPool": partial(_with_channels_last, WINDOWED["MaxPool"].translate),
}
RELATIVES = {op: Translation(partial(_if_valid, translate)) for op, translate in _TRANSLATORS.items()}
