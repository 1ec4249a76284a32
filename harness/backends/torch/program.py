"""The means by which an operator's translation turns one node into steps."""

import keyword
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.harness.worker.wire import Typed, storage
from convfuzz.oracles.model import NAMES, Array, Case, Node, Rule, Shape, Verdict

from .worker.steps import Step

_MAX_EMULATED_ELEMENTS = 1 << 22
LACKING_TYPES = {"int4", "uint4", "int2", "uint2", "float4_e2m1fn", "float8_e8m0fnu"}
_USED_BY_SCRIPTS = frozenset(
    "abs actual allowed base64 before bound close compiled ctypes error expected faulthandler fenced "  # noqa: SIM905
    "float forward_ad inductor_config result tangent tangent_of memory mmap model "
    "np os print self str stray sys torch tuple type types upstream zlib".split()
)


class Program:
    """The steps of a case so far, and the tensors that they read."""

    def __init__(self, case: Case, verdict: Verdict) -> None:
        self.case = case
        self.shapes = verdict.shapes
        self.steps: list[Step] = []
        self.arrays: dict[str, Typed] = {}
        self.layouts: dict[str, str] = {}
        self.variables: dict[str, str] = {}
        """The variable that holds each of the case's tensors."""
        self.dtypes: dict[str, str] = {}
        """Of the tensors that nodes compute."""
        self.frozen: set[str] = set()
        """Tensors for which torch gives no gradient."""
        self._taken: set[str] = set()

    def fresh(self, hint: str) -> str:
        name = _identifier(hint)
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def add_input(self, hint: str, data: Array, layout: str = "contiguous") -> str:
        dtype = NAMES[data.dtype]
        if dtype in LACKING_TYPES:
            raise Unsupported(f"torch has no {dtype} tensors to compute with")
        variable = self.fresh(hint)
        self.arrays[variable] = Typed(dtype, data.view(storage(dtype)))
        self.layouts[variable] = layout
        return variable

    def variable(self, name: str) -> str:
        """The one that holds a tensor of the case."""
        if name not in self.variables:
            if (tensor := self.case.tensors.get(name)) is None:
                raise Unsupported("torch's signature cannot leave out a required input")
            self.variables[name] = self.add_input(name, tensor.data, tensor.layout)
        return self.variables[name]


class TorchNode:
    """A node that is being turned into steps. Only a `valid` one may be emulated; an invalid one has `rules`."""

    def __init__(self, program: Program, node: Node, *, valid: bool, rules: Sequence[Rule]) -> None:
        self.program = program
        self.source = node
        self.attrs = node.attrs
        self.valid = valid
        self.rules = rules
        self.target = program.fresh(node.outputs[0])
        self.converted: dict[int, str] = {}
        """By position, the variables that stand for inputs which had to be converted."""

    def name(self, position: int) -> str:
        inputs = self.source.inputs
        return inputs[position] if position < len(inputs) else ""

    def input(self, position: int) -> str:
        """The variable that holds a required input."""
        return self.converted.get(position) or self.program.variable(self.name(position))

    def shape(self, position: int) -> Shape:
        name = self.name(position)
        tensor = self.program.case.tensors.get(name)
        shape = self.program.shapes.get(name) if tensor is None else tensor.shape
        if shape is None:
            raise Unsupported("an input is missing, or follows from an unspecified result")
        return shape

    @property
    def output_shape(self) -> Shape:
        self.require_valid()
        if self.source.outputs[0] not in self.program.shapes:
            raise Unsupported("an input is missing, or follows from an unspecified result")
        return self.program.shapes[self.source.outputs[0]]

    def dtype(self, position: int) -> str:
        name = self.name(position)
        tensor = self.program.case.tensors.get(name)
        return self.program.dtypes.get(name, "") if tensor is None else tensor.dtype

    def data(self, position: int) -> Array:
        """The values of an input that torch takes as a plain argument."""
        if (tensor := self.program.case.tensors.get(self.name(position))) is None:
            raise Unsupported("an argument is missing, or is computed by another node")
        return tensor.data

    def vector(self, position: int) -> tuple[int, ...]:
        data = self.data(position)
        if data.ndim != 1 or data.dtype.kind != "i":
            raise Unsupported("torch takes this input as a flat list of integers")
        return tuple(data.tolist())

    def attribute(self, name: str, kind: type, default: Any = None) -> Any:
        value = self.attrs.get(name, default)
        if not isinstance(value, kind):
            raise Unsupported(f"torch's signature cannot say a missing or mistyped {name}")
        return value

    def call(self, function: str, *args: Any, **options: Any) -> str:
        """Add the call under test."""
        self.program.steps.append(Step((self.target,), function, args, options, True))
        return self.target

    def prepare(self, function: str, *args: Any, into: str, **options: Any) -> str:
        """Add a call under test whose result only serves the next one, such as packed weights."""
        target = self.program.fresh(into)
        self.program.steps.append(Step((target,), function, args, options, True))
        return target

    def emulate(self, function: str, *args: Any, into: str = "", **options: Any) -> str:
        self.require_valid()
        return self.convert(function, *args, into=into, **options)

    def convert(self, function: str, *args: Any, into: str = "", **options: Any) -> str:
        """Add a step that only changes how data is held. It judges nothing, so any node may use it."""
        target = self.program.fresh(into) if into else self.target
        self.program.steps.append(Step((target,), function, args, options, False))
        return target

    def require_valid(self) -> None:
        if not self.valid:
            raise Unsupported("torch has no direct call for it, and only valid cases are emulated")

    def padded(self, x: str, begins: Sequence[int], ends: Sequence[int], **fill: Any) -> str:
        """The first input, with explicit padding on its last axes."""
        shape = self.shape(0)
        lead = len(shape) - len(begins)
        self.require_small([*shape[:lead], *map(sum, zip(shape[lead:], begins, ends, strict=True))])
        return self.emulate("F.pad", x, pad_pairs(begins, ends), **fill)

    def cropped(self, begins: Sequence[int], ends: Sequence[int]) -> None:
        """Cut the result's last axes down to the output's shape."""
        shape = self.output_shape
        lead = len(shape) - len(begins)
        self.require_small([*shape[:lead], *map(sum, zip(shape[lead:], begins, ends, strict=True))])
        for axis, (begin, end) in enumerate(zip(begins, ends, strict=True), lead):
            if begin or end:
                self.emulate(".narrow", self.target, axis, begin, shape[axis])

    def require_small(self, shape: Sequence[int]) -> None:
        if prod(size or 1 for size in shape) > _MAX_EMULATED_ELEMENTS:
            raise Unsupported("emulating it would take a huge tensor")


class Translation(NamedTuple):
    """How an operator becomes steps, and the rules that torch's own contract has too."""

    translate: Callable[[TorchNode], None]
    rules: frozenset[Rule] = frozenset()


def pad_pairs(begins: Sequence[int], ends: Sequence[int]) -> tuple[int, ...]:
    """torch lists a pair for each axis, starting from the last."""
    return tuple(pad for pair in zip(reversed(begins), reversed(ends), strict=True) for pad in pair)


def scalar(data: Array) -> float:
    """A one-element tensor as a Python number."""
    if data.size != 1:
        raise Unsupported("torch takes this input as a single number")
    value: float = (data if data.dtype.kind in "iub" else data.astype(np.float64)).item()
    return value


@lru_cache(maxsize=1024)
def _identifier(name: str) -> str:
    """A case's names are anyone's text, and these end up in source code."""
    plain = re.fullmatch(r"[a-z][a-z0-9_]{0,23}", name) and not name.startswith(("grad_", "arg_", "dual_", "second_"))
    return name if plain and not keyword.iskeyword(name) and name not in _USED_BY_SCRIPTS else "t"
