"""A case: a small graph of nodes and the tensors that they read. It can say any bad thing."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import blake2b
from typing import Any, Literal, get_args

import numpy as np

from .dtypes import NAMES, Array
from .style import PLAIN_STYLE, Style

Shape = tuple[int, ...]
Declared = Literal["static", "symbolic", "unknown"]
Layout = Literal["contiguous", "channels_last", "strided", "offset", "transposed"]

_DECLARATIONS: tuple[Declared, ...] = get_args(Declared)
_LAYOUTS: tuple[Layout, ...] = get_args(Layout)


@dataclass(frozen=True)
class Floats:
    """An attribute that lists real numbers. A tuple is always a list of integers, even when it is empty."""

    values: tuple[float, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", tuple(map(float, self.values)))

    def __repr__(self) -> str:
        return f"Floats({list(self.values)})"


Attribute = int | float | str | tuple[int, ...] | Floats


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
        if type(self.constant) is not bool:
            raise TypeError(f"constant must be True or False, not {self.constant!r}")
        if self.declared not in _DECLARATIONS:
            raise ValueError(f"declared must be one of {', '.join(_DECLARATIONS)}, not {self.declared!r}")
        if self.layout not in _LAYOUTS:
            raise ValueError(f"layout must be one of {', '.join(_LAYOUTS)}, not {self.layout!r}")
        if data.flags.writeable:
            data = data.copy()
            data.flags.writeable = False
        if data is not self.data:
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

    `domain` is "" for ONNX, "com.microsoft", "torch" (its own operators, and Col2Im by its contract) or "acl".
    """

    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...] = ("y",)
    attrs: Mapping[str, Attribute] = field(default_factory=dict)
    domain: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.op, str):
            raise TypeError(f"op must be an operator's name, not {self.op!r}")
        if type(self.attrs) is not dict and not isinstance(self.attrs, Mapping):
            raise TypeError(f"attrs must map names to values, and is a {type(self.attrs).__name__}")
        object.__setattr__(self, "inputs", _tuple_of(str, self.inputs, "inputs"))
        object.__setattr__(self, "outputs", _tuple_of(str, self.outputs, "outputs"))
        object.__setattr__(self, "attrs", {name: _attribute(name, value) for name, value in self.attrs.items()})
        if self.domain == "ai.onnx":
            object.__setattr__(self, "domain", "")


@dataclass(frozen=True, eq=False)
class Case:
    """Nodes in order of execution; the last one's outputs are the result.

    `upstream` asks for gradients. It is the gradient of the first output, repeated or cut to that output's shape as
    `numpy.resize` does. `rerun` replaces some fed tensors for a second run of the same loaded model. `exposed`
    names results of earlier nodes that are outputs too, and that an optimiser must therefore keep. `style` says how a
    user of torch writes the calls.
    """

    nodes: tuple[Node, ...]
    tensors: Mapping[str, Tensor]
    opset: int
    upstream: Tensor | None = field(default=None, kw_only=True)
    rerun: Mapping[str, Tensor] = field(default_factory=dict, kw_only=True)
    exposed: tuple[str, ...] = field(default=(), kw_only=True)
    style: Style = field(default=PLAIN_STYLE, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "nodes", _tuple_of(Node, self.nodes, "nodes"))
        object.__setattr__(self, "exposed", _tuple_of(str, self.exposed, "exposed"))
        # Copies, because the digests are cached.
        object.__setattr__(self, "tensors", _by_name(self.tensors, "tensors"))
        object.__setattr__(self, "rerun", _by_name(self.rerun, "rerun"))
        if isinstance(self.opset, np.integer):
            object.__setattr__(self, "opset", int(self.opset))
        if type(self.opset) is not int:
            raise TypeError(f"opset must be an integer, not {self.opset!r}")
        if self.upstream is not None and not isinstance(self.upstream, Tensor):
            raise TypeError(f"upstream must be a Tensor, not {type(self.upstream).__name__}")
        if not isinstance(self.style, Style):
            raise TypeError(f"style must be a Style, not {type(self.style).__name__}")

    @cached_property
    def ops(self) -> tuple[str, ...]:
        return tuple(node.op for node in self.nodes)

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.nodes[-1].outputs + self.exposed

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
        wiring: list[object] = [(node.inputs, node.outputs) for node in self.nodes]
        wiring += self.exposed
        wiring += self.style.given.items()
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


def _tuple_of(kind: type, given: object, what: str) -> tuple[object, ...]:
    if type(given) is not tuple:
        # A string would pass for a sequence of one-letter names.
        if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
            raise TypeError(f"{what} must be a sequence of {kind.__name__}, not {type(given).__name__}")
        given = tuple(given)
    for entry in given:
        if not isinstance(entry, kind):
            raise TypeError(f"each of {what} must be a {kind.__name__}, not {type(entry).__name__}")
    return given


def _by_name(tensors: Mapping[str, Tensor], what: str) -> dict[str, Tensor]:
    """A bare array has enough of a Tensor's attributes to get a verdict, and a wrong one."""
    if type(tensors) is not dict and not isinstance(tensors, Mapping):
        raise TypeError(f"{what} must map names to Tensors, and is a {type(tensors).__name__}")
    for name, tensor in tensors.items():
        if not isinstance(name, str) or not isinstance(tensor, Tensor):
            raise TypeError(f"{what} must map names to Tensors, and maps {name!r} to a {type(tensor).__name__}")
    return dict(tensors)


def _attribute(name: str, value: Any) -> Attribute:
    """Take other spellings for what they mean, or the oracle would call the attribute mistyped."""
    # The usual spellings come first, since every generated node passes through here.
    if type(value) is tuple:
        for entry in value:
            if type(entry) is not int:
                break
        else:
            return value
    elif type(value) is int or type(value) is str:
        return value
    match value.tolist() if isinstance(value, np.generic | np.ndarray) else value:
        case int() as number:
            return int(number)
        case (float() | str() | Floats()) as scalar:
            return scalar
        case bytes() as text:
            return text.decode()
        case [*entries] if all(isinstance(entry, int | np.integer) for entry in entries):
            return tuple(map(int, entries))
    raise TypeError(f"the attribute {name!r} must be an integer, a float, a string or integers, not {value!r}")


def rerun_name(output: str) -> str:
    """The name of an output of the second run, among expected and actual results alike."""
    return f"second run: {output}"


def gradient_name(tensor: str) -> str:
    """The name of an input's gradient, among expected and actual results alike."""
    return f"gradient: {tensor}"


def tangent_name(output: str) -> str:
    """The name of an output's directional derivative."""
    return f"tangent: {output}"


def second_gradient_name(tensor: str) -> str:
    """The name of an input's second-order gradient."""
    return f"second-order gradient: {tensor}"
