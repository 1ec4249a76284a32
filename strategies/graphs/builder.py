"""A graph under construction, which knows the shape and the rough size of each result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from convfuzz.oracles.model import Array, Attribute, Shape
from convfuzz.oracles.operators import operator_named
from convfuzz.strategies.engine import Choices, Draft, NoChoice, Step, cast, integers, uniform


class Grid(NamedTuple):
    """The names of a quantiser's parameters. An omitted zero point is ""."""

    scale: str
    zero_point: str


@dataclass(frozen=True)
class Value:
    """A tensor of real numbers, whose elements are of about the size `spread`.

    `bounds` are those that an activation has put on it, and `grid` is the quantiser on whose steps its elements lie.
    """

    name: str
    shape: Shape
    spread: float
    bounds: tuple[float, float] = (-np.inf, np.inf)
    grid: Grid | None = None

    @property
    def channels(self) -> int:
        return self.shape[1]

    @property
    def image(self) -> Shape:
        return self.shape[2:]


@dataclass
class Builder:
    """Weights are scaled so that each layer's results are of about the size `level`.

    `codes` is the type to which results are quantised, if they are. Without `exact`, data is not dyadic.
    """

    c: Choices
    draft: Draft
    dtype: str
    level: float
    exact: bool = True
    codes: str = ""

    @property
    def opset(self) -> int:
        return self.draft.opset

    def has(self, op: str) -> bool:
        return self.c.allows_op(op) and self.dtype in operator_named(op).dtypes(self.opset)

    def constant(self, stem: str, data: Array) -> str:
        name = f"{stem}_{len(self.draft.steps) + 1}" if self.draft.arrays else stem
        while name in self.draft.arrays:
            name += "_"
        self.draft.arrays[name] = data
        return name

    def number(self, stem: str, value: Array | float) -> str:
        """A constant of the graph's own type."""
        return self.constant(stem, cast(np.asarray(value), self.dtype))

    def data(self, shape: Shape, spread: float) -> Array:
        """Values of both signs, of about the size `spread`."""
        if not self.exact:
            return cast(uniform(self.c, shape, -1.7 * spread, 1.7 * spread), self.dtype)
        return cast(integers(self.c, shape, "float32", -3, 3) * power_of_two(spread / 2), self.dtype)

    def input(self, shape: Shape) -> Value:
        name = self.constant("x", self.data(shape, self.level))
        self.draft.fed.add(name)
        return Value(name, shape, self.level)

    def step(self, op: str, inputs: Sequence[str], stem: str = "", /, **attrs: Attribute) -> str:
        """Add a node, and give the name of its result."""
        return self.add(Step(op, list(inputs), attrs), stem)

    def add(self, step: Step, stem: str = "") -> str:
        if not self.c.allows_op(step.op):
            raise NoChoice
        # Triage takes words with a digit out of a runtime's messages, and so whatever name is made from this one.
        step.outputs = (f"{stem or step.op.lower()}{len(self.draft.steps) + 1}",)
        self.draft.steps.append(step)
        return step.outputs[0]

    def move(self, op: str, x: Value, shape: Sequence[int], *inputs: str, **attrs: Attribute) -> Value:
        """A node whose result holds only elements of `x`."""
        return replace(x, name=self.step(op, [x.name, *inputs], **attrs), shape=tuple(shape))


def power_of_two(size: float) -> float:
    return float(2.0 ** round(np.log2(size)))
