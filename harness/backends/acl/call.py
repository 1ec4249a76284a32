"""A call of one Arm Compute Library function, as the driver and the reproducers both read it.

The library lists dimensions from the fastest to the slowest: an NCHW image is (W, H, C, N) and an NHWC one is
(C, W, H, N).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.oracles.model import Array, Shape, Tensor

Layout = Literal["NCHW", "NHWC", "NDHWC"]
Axes = tuple[int, ...]

MAX_RANK = 6
FLOATS = ("float32", "float16")
QUANTISED = {"uint8": "QASYMM8", "int8": "QASYMM8_SIGNED"}
TYPES = {
    "float16": "F16",
    "float32": "F32",
    "float64": "F64",
    "bfloat16": "BFLOAT16",
    "bool": "U8",
    **{f"int{bits}": f"S{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
}


@dataclass(frozen=True, eq=False)
class Operand:
    """`axes` gives the library's dimension for each axis of `shape`. With no `shape`, the library calculates it."""

    dtype: str
    type: str
    axes: Axes
    shape: Shape | None = None
    data: Array | None = None
    scales: Sequence[float] = ()
    offset: int = 0

    @property
    def dimensions(self) -> list[int] | None:
        if self.shape is None:
            return None
        sizes = dict(zip(self.axes, self.shape, strict=True))
        return [sizes.get(dimension, 1) for dimension in range(max(self.axes, default=0) + 1)]


@dataclass(frozen=True, eq=False)
class Call:
    """`function` lacks its NE or CL prefix. The output's role is `y`, and each of its elements takes `products`."""

    function: str
    layout: Layout
    operands: Mapping[str, Operand]
    arguments: Mapping[str, Any] = field(default_factory=dict)
    products: int = 1
    emulated: bool = False

    def job(self, output: str) -> dict[str, Any]:
        operands = {
            role: {
                "name": output if role == "y" else role,
                "dtype": operand.dtype,
                "type": operand.type,
                "axes": operand.axes,
                "dimensions": operand.dimensions,
                "scale_bits": np.array(operand.scales, np.float32).view(np.uint32).tolist(),
                "offset": operand.offset,
            }
            for role, operand in self.operands.items()
        }
        return {
            "function": self.function,
            "layout": self.layout,
            "operands": operands,
            "arguments": self.arguments,
            "products": float(self.products),
        }


def need(condition: object, reason: str) -> None:
    if not condition:
        raise Unsupported(reason)


def unsigned(values: Sequence[int]) -> list[int]:
    need(all(value >= 0 for value in values), "the API takes unsigned integers, so it cannot say a negative one")
    need(all(value < 2**32 for value in values), "the API takes 32-bit integers")
    return list(values)


def signed(value: int) -> int:
    need(abs(value) < 2**31, "the API takes 32-bit integers")
    return value


def plain_axes(rank: int) -> Axes:
    return tuple(reversed(range(rank)))


def image_axes(rank: int, layout: Layout) -> Axes:
    """For (N, C, D, H, W), for (N, C, H, W), or for (N, C, W) as an image of height 1."""
    if layout == "NDHWC":
        return 4, 0, 3, 2, 1
    batch, channel, height, width = (3, 2, 1, 0) if layout == "NCHW" else (3, 0, 2, 1)
    return (batch, channel, height, width) if rank == 4 else (batch, channel, width)


def axes_of(rank: int, layout: Layout) -> Axes:
    """For a function that takes any rank: only an image has a layout."""
    return image_axes(rank, layout) if rank == 4 else plain_axes(rank)


def sized(dtype: str, shape: Shape, axes: Axes, type: str | None = None) -> Operand:
    need(type or dtype in TYPES, f"the library has no {dtype}")
    need(len(shape) <= MAX_RANK, f"a tensor has at most {MAX_RANK} dimensions")
    need(0 not in shape, "the library takes an empty tensor for one that is not initialised")
    return Operand(dtype, type or TYPES[dtype], axes, tuple(unsigned(shape)))


def filled(tensor: Tensor, axes: Axes, type: str | None = None) -> Operand:
    return replace(sized(tensor.dtype, tensor.shape, axes, type), data=tensor.data)


def moved(x: Tensor, axes: Axes, shape: Shape, output_axes: Axes) -> dict[str, Operand]:
    """The operands of a function that turns `x` into a tensor of the same type and of `shape`."""
    return {"x": filled(x, axes), "y": sized(x.dtype, shape, output_axes)}
