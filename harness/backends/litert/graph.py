"""A LiteRT model in the making: its tensors, which have their channels last, and its operators."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from convfuzz.harness.adapter.translating import need
from convfuzz.oracles.model import Array, Shape, Tensor
from convfuzz.oracles.model.layouts import channels_last

_T = TypeVar("_T")
TYPES = ("float32", "float16", "int8", "uint8", "int16", "int32", "int64", "bool")
_INT32 = range(-(2**31), 2**31)


class Quantisation(NamedTuple):
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int = 0

    @property
    def is_per_tensor(self) -> bool:
        return len(self.scales) == 1


class Value(NamedTuple):
    """A tensor of the model. A quantised one stands for its codes and for the real numbers that they mean."""

    name: str
    dtype: str
    shape: Shape
    quantisation: Quantisation | None = None


class Graph:
    """`rank` is that of the case's images, or 0 if it has none and so keeps its axes in their order."""

    def __init__(self, rank: int) -> None:
        self.rank = rank
        self.tensors: dict[str, dict[str, Any]] = {}
        self.operators: list[dict[str, Any]] = []
        self.feeds: dict[str, Tensor] = {}
        self.constants: dict[str, Tensor] = {}
        self.emulated = rank == 3
        self.multipliers: list[float] = []
        """By which its integer convolutions and means turn sums into codes."""

    def ordered(self, per_axis: Sequence[_T], row: _T) -> tuple[_T, ...]:
        """In LiteRT's order of axes. A signal runs as an image of one row, for which `row` stands."""
        if not self.rank:
            return tuple(per_axis)
        need(len(per_axis) == self.rank, "the translation keeps one rank through a graph")
        moved = [per_axis[axis] for axis in channels_last(range(self.rank))]
        return (moved[0], row, *moved[1:]) if self.rank == 3 else tuple(moved)

    def laid_out(self, image: Array) -> Array:
        if not self.rank:
            return image
        return np.moveaxis(image, 1, -1).reshape(self.ordered(image.shape, 1))

    def given(self, name: str, data: Array, *, constant: bool, quantisation: Quantisation | None = None) -> Value:
        tensor = Tensor(data)
        value = self._declared(name, tensor.dtype, tensor.shape, quantisation)
        # A buffer of no bytes marks a tensor that is not constant.
        (self.constants if constant and data.size else self.feeds)[value.name] = tensor
        return value

    def integers(self, name: str, values: Sequence[Any] | Array, *, constant: bool = True) -> Value:
        need(all(int(each) in _INT32 for each in np.ravel(values)), "sizes and arguments have 32 bits")
        return self.given(name, np.array(values, np.int32), constant=constant)

    def apply(
        self,
        code: str,
        inputs: Sequence[Value],
        like: Value,
        options: Mapping[str, Mapping[str, int | float | str]] | None = None,
        traits: Sequence[str] = (),
    ) -> Value:
        """Add an operator whose result is `like` that value. `traits` go into its kernel path, before the type."""
        numbers = (each for fields in (options or {}).values() for each in fields.values() if isinstance(each, int))
        need(all(each in _INT32 for each in numbers), "sizes and arguments have 32 bits")
        result = self._declared(*like)
        dtype = inputs[0].dtype if code == "DEQUANTIZE" else result.dtype
        operator = {"code": code, "inputs": [each.name for each in inputs], "output": result.name}
        self.operators.append(
            operator | ({"options": options} if options else {}) | {"traits": " ".join([*traits, dtype])}
        )
        return result

    def _declared(self, name: str, dtype: str, shape: Shape, quantisation: Quantisation | None) -> Value:
        need(dtype in (*TYPES, "float64"), f"a model cannot hold {dtype}")
        need(all(size in _INT32 for size in shape), "sizes and arguments have 32 bits")
        name = name if name.isascii() and name.isidentifier() else "tensor"
        while name in self.tensors:
            name = f"{name}_{len(self.tensors)}"
        self.tensors[name] = {"type": dtype, "shape": list(shape)}
        if quantisation:
            scales, zero_points, axis = quantisation
            parameters = {"scale": list(scales), "zeroPoint": list(zero_points)}
            self.tensors[name]["quantization"] = parameters | ({"quantizedDimension": axis} if axis else {})
        return Value(name, dtype, shape, quantisation)
