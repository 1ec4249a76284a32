"""A case: a short chain of nodes and the tensors that they read. It can say any bad thing."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import blake2b
from typing import Any, Literal

import numpy as np

from .dtypes import NAMES, Array

Shape = tuple[int, ...]
Attribute = int | float | str | tuple[int, ...]
Declared = Literal["static", "symbolic", "unknown"]
Layout = Literal["contiguous", "channels_last", "strided", "offset"]


@dataclass(frozen=True, eq=False)
class Tensor:
    """An input's values, and how it reaches the runtime.

    `declared` is what the model says of a fed tensor: its sizes, its rank alone, or nothing. `layout` changes where
    the elements lie in memory and never their values; runtimes with one layout ignore it.
    """

    data: Array
    constant: bool = field(default=False, kw_only=True)
    declared: Declared = field(default="static", kw_only=True)
    layout: Layout = field(default="contiguous", kw_only=True)

    def __post_init__(self) -> None:
        data = np.asarray(self.data, order="C")
        if data.dtype not in NAMES:
            raise ValueError(f"a tensor cannot hold elements of type {data.dtype}")
        if data.flags.writeable:
            data = data.copy()
            data.flags.writeable = False
        object.__setattr__(self, "data", data)

    @property
    def dtype(self) -> str:
        return NAMES[self.data.dtype]

    @property
    def shape(self) -> Shape:
        return self.data.shape

    @property
    def rank(self) -> int:
        return self.data.ndim

    def _header(self) -> list[object]:
        return [NAMES[self.data.dtype], self.data.shape, self.constant, self.declared, self.layout]

    def _identity(self) -> tuple[object, ...]:
        return *self._header(), self.data.tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tensor) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())


@dataclass(frozen=True)
class Node:
    """One operator. An input named "" is an omitted optional one.

    `domain` is "" for ONNX, "com.microsoft", "torch" (Im2Col, and Col2Im by torch's contract) or "acl".
    """

    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...] = ("y",)
    attrs: Mapping[str, Attribute] = field(default_factory=dict)
    domain: str = ""

    def __post_init__(self) -> None:
        """Take lists and NumPy integers for what they mean, or the oracle would call the attribute mistyped."""
        object.__setattr__(self, "inputs", tuple(self.inputs))
        object.__setattr__(self, "outputs", tuple(self.outputs))
        object.__setattr__(self, "attrs", {name: _plain(value) for name, value in self.attrs.items()})


def _plain(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return tuple([entry if type(entry) is int else _plain(entry) for entry in value])
    return _plain(value.tolist()) if isinstance(value, np.generic | np.ndarray) else value


@dataclass(frozen=True, eq=False)
class Case:
    """Nodes in order of execution; the last one's outputs are the result.

    `upstream` asks for gradients. It is the gradient of the first output, repeated or cut to that output's shape as
    `numpy.resize` does. `rerun` replaces some fed tensors for a second run of the same loaded model.
    """

    nodes: tuple[Node, ...]
    tensors: Mapping[str, Tensor]
    opset: int
    upstream: Tensor | None = field(default=None, kw_only=True)
    rerun: Mapping[str, Tensor] = field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "nodes", tuple(self.nodes))

    @cached_property
    def ops(self) -> tuple[str, ...]:
        return tuple(node.op for node in self.nodes)

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.nodes[-1].outputs

    @property
    def feeds(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.tensors.items() if not tensor.constant}

    def second_run(self) -> "Case":
        return replace(self, tensors={**self.tensors, **self.rerun}, rerun={}, upstream=None)

    @cached_property
    def geometry(self) -> bytes:
        """A digest of the operators, attributes and shapes. An int64 vector after the first input is an attribute."""
        parts: list[object] = []
        for node in self.nodes:
            parts += node.op, node.domain, sorted(node.attrs.items())
            for position, name in enumerate(node.inputs):
                if (tensor := self.tensors.get(name)) is not None:
                    parts.append(tensor.shape)
                    if position and tensor.rank and tensor.dtype == "int64":
                        parts.append(tensor.data.tobytes())
        return blake2b(repr(parts).encode(), digest_size=8).digest()

    @cached_property
    def digest(self) -> bytes:
        """A digest of everything, values included bit for bit."""
        wiring = [(node.inputs, node.outputs) for node in self.nodes]
        state = blake2b(self.geometry + repr((self.opset, wiring)).encode(), digest_size=8)
        groups = self.tensors, self.rerun, {"": self.upstream} if self.upstream else {}
        for group, tensors in enumerate(groups):
            for name in sorted(tensors):
                state.update(repr((group, name, tensors[name]._header())).encode())
                state.update(tensors[name].data.tobytes())
        return state.digest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Case) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)


def rerun_name(output: str) -> str:
    """The name of an output of the second run, among expected and actual results alike."""
    return f"second run: {output}"


def gradient_name(tensor: str) -> str:
    """The name of an input's gradient, among expected and actual results alike."""
    return f"gradient: {tensor}"
