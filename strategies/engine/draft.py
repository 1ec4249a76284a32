"""A case under construction, and the faults that can be put into it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from convfuzz.oracles.model import FLOATS, INTEGERS, Array, Attribute, Node, Rule, Shape
from convfuzz.oracles.operators import OPERATORS, Operator, operator_named

from .choices import Aspect, Choices


@dataclass
class Step:
    """A node that can still be changed. `spatial` is its number of spatial axes, if it has a window."""

    op: str
    inputs: list[str]
    attrs: dict[str, Attribute] = field(default_factory=dict)
    domain: str = ""
    outputs: tuple[str, ...] = ("y",)
    spatial: int = 0

    @property
    def operator(self) -> Operator:
        return OPERATORS[self.domain, self.op]

    def node(self) -> Node:
        return Node(self.op, tuple(self.inputs), self.outputs, self.attrs, self.domain)

    def ints(self, name: str, default: Sequence[int] = ()) -> list[int]:
        value = self.attrs.get(name)
        return list(value if isinstance(value, tuple) else default)

    def integer(self, name: str, default: int) -> int:
        value = self.attrs.get(name)
        return value if isinstance(value, int) else default

    def input(self, position: int) -> str:
        return self.inputs[position] if position < len(self.inputs) else ""

    def connect(self, position: int, name: str) -> None:
        self.inputs += [""] * (position + 1 - len(self.inputs))
        self.inputs[position] = name


@dataclass
class Draft:
    """Steps and the arrays that they read. The data enters as "x".

    The arrays that `fed` names are never made constants, and the results that `exposed` names are outputs too.
    """

    opset: int
    steps: list[Step]
    arrays: dict[str, Array]
    fed: set[str] = field(default_factory=set)
    exposed: list[str] = field(default_factory=list)

    def resize(self, name: str, shape: Sequence[int]) -> None:
        """Give an array another shape, repeating its values."""
        data = self.arrays[name]
        self.arrays[name] = np.resize(data if data.size else np.ones(1, data.dtype), tuple(shape))

    def resize_axis(self, name: str, axis: int, size: int) -> None:
        shape = list(self.shape(name))
        if -len(shape) <= axis < len(shape):
            shape[axis] = size
            self.resize(name, shape)

    def shape(self, name: str) -> Shape:
        return self.arrays[name].shape

    def then(self, step: Step) -> None:
        """Append a step that reads the result so far as its first input."""
        self.steps[-1].outputs = ("t",)
        step.inputs[0] = "t"
        self.steps.append(step)

    def copy(self) -> "Draft":
        steps = [Step(s.op, list(s.inputs), dict(s.attrs), s.domain, s.outputs, s.spatial) for s in self.steps]
        return Draft(self.opset, steps, dict(self.arrays), set(self.fed), list(self.exposed))


Recipe = Callable[[Choices], Draft]
Change = Callable[[Choices, Draft, Step], None]


class Fault(NamedTuple):
    """A change to one step of a valid draft that aims to break `rule`, or with no rule to reach a grey zone."""

    rule: Rule | None
    apply: Change
    weight: int = 2


@cache
def has_attribute(op: str, opset: int, name: str) -> bool:
    return name in operator_named(op).attributes(opset)


@cache
def _other_dtypes(ops: tuple[str, ...], opset: int) -> tuple[str, ...]:
    """Each type but float32 that all the operators allow, repeated in proportion to how widely it is implemented."""
    weights = {"float16": 16, "float64": 10, "bfloat16": 12, "int8": 5, "uint8": 5, "int32": 4, "int64": 4}
    shared = set.intersection(*(set(operator_named(op).dtypes(opset)) for op in ops)) - {"float32"}
    order = sorted(shared, key=lambda name: (name not in FLOATS, name not in INTEGERS, name))
    return tuple(name for name in order for _ in range(weights.get(name, 1)))


def draw_dtype(c: Choices, opset: int, *ops: str) -> str:
    others = _other_dtypes(ops, opset)
    if c.training_dtype in ("float32", *others):
        return c.training_dtype
    return float32_unless(c, c.uses(Aspect.OTHER_TYPES, 22 if c.small else 47), others)


def float32_unless(c: Choices, wants_other: bool, others: Sequence[str]) -> str:
    """The input's type: one of `others` if that is wanted, or if float32 is not supported."""
    if not c.allows_dtype("float32") or (wants_other and any(map(c.allows_dtype, others))):
        return c.dtype(others)
    return "float32"


def rarely_other_dtype(c: Choices, percent: int, opset: int, *ops: str) -> str:
    """As `draw_dtype` in `percent` of draws, and otherwise float32."""
    return draw_dtype(c, opset, *ops) if c.chance(percent) or not c.allows_dtype("float32") else "float32"
