"""The operators that only link a graph's layers: activations, Sum, Cast, Concat, Transpose and Slice."""

from functools import partial

import numpy as np

from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.oracles.families.quantisation import ONNX_TYPES

from .program import TorchNode, Translation, scalar

_LARGEST_HALF = 65504.0


def _unary(function: str, node: TorchNode) -> None:
    node.require_valid()
    node.call(function, node.input(0))


def _number(node: TorchNode, name: str, default: float) -> float:
    return float(np.float32(node.attribute(name, float, default)))


def clamp_bound(node: TorchNode, bound: float) -> float:
    """torch refuses a finite bound that the tensor's type cannot hold. It becomes what rounding would make of it."""
    with np.errstate(over="ignore"):
        return float(np.float16(bound)) if node.dtype(0) == "float16" and abs(bound) > _LARGEST_HALF else bound


def emulate_hard_sigmoid(node: TorchNode, x: str, alpha: float, beta: float) -> None:
    node.emulate("torch.clamp", node.emulate("torch.add", node.emulate("torch.mul", x, alpha), beta), 0, 1)


def _clip(node: TorchNode) -> None:
    node.require_valid()
    bounds = {name: clamp_bound(node, _number(node, name, 0.0)) for name in node.attrs}
    bounds |= {name: scalar(node.data(position)) for position, name in ((1, "min"), (2, "max")) if node.name(position)}
    if bounds:
        node.call("torch.clamp", node.input(0), **bounds)
    else:
        node.emulate(".clone", node.input(0))


def _leaky_relu(node: TorchNode) -> None:
    node.require_valid()
    node.call("F.leaky_relu", node.input(0), _number(node, "alpha", 0.01))


def _hard_sigmoid(node: TorchNode) -> None:
    node.require_valid()
    alpha, beta = _number(node, "alpha", 0.2), _number(node, "beta", 0.5)
    if (alpha, beta) == (float(np.float32(1 / 6)), 0.5):
        node.call("F.hardsigmoid", node.input(0))
    else:
        emulate_hard_sigmoid(node, node.input(0), alpha, beta)


def _cast(node: TorchNode) -> None:
    node.require_valid()
    dtype = ONNX_TYPES[node.attribute("to", int)]
    node.call(".to", node.input(0), f"torch.{dtype}")
    node.program.dtypes[node.source.outputs[0]] = dtype


def _sum(node: TorchNode) -> None:
    node.require_valid()
    total, *others = map(node.input, range(len(node.source.inputs)))
    if not others:
        node.emulate(".clone", total)
    for other in others:
        total = node.call("torch.add", total, other)


def _concat(node: TorchNode) -> None:
    node.require_valid()
    node.call("torch.cat", tuple(map(node.input, range(len(node.source.inputs)))), node.attribute("axis", int))


def _transpose(node: TorchNode) -> None:
    node.require_valid()
    backwards = tuple(reversed(range(len(node.shape(0)))))
    node.call("torch.permute", node.input(0), node.attribute("perm", tuple, backwards))


def _slice(node: TorchNode) -> None:
    node.require_valid()
    starts = node.vector(1)
    axes = node.vector(3) if node.name(3) else range(len(starts))
    steps = node.vector(4) if node.name(4) else (1,) * len(starts)
    if min(steps, default=0) < 1:
        raise Unsupported("torch slices forwards, along at least one axis")
    x = node.input(0)
    for arguments in zip(axes, starts, node.vector(2), steps, strict=True):
        x = node.call("torch.ops.aten.slice", x, *arguments)


LINKS = {
    "Clip": Translation(_clip),
    "LeakyRelu": Translation(_leaky_relu),
    "HardSigmoid": Translation(_hard_sigmoid),
    "HardSwish": Translation(partial(_unary, "F.hardswish")),
    "Sigmoid": Translation(partial(_unary, "torch.sigmoid")),
    "Tanh": Translation(partial(_unary, "torch.tanh")),
    "Sum": Translation(_sum),
    "Cast": Translation(_cast),
    "Concat": Translation(_concat),
    "Transpose": Translation(_transpose),
    "Slice": Translation(_slice),
}
