"""Every geometry of an operator within small bounds, valid or not."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache, partial
from math import gcd, inf, prod
from typing import Any

import numpy as np

from convfuzz.oracles.model import Attribute, Case, Node, Shape, Tensor
from convfuzz.oracles.node_view import NodeView
from convfuzz.oracles.numerics import SAME
from convfuzz.oracles.operators import Family, Operator, operator_named

from .edits.unpooling import with_plain_indices
from .engine import vector

_OPSET = 22
_AUTO_PADS = ("VALID", *SAME)
_SCALES = {"x_scale": 1, "w_scale": 1, "y_scale": 3}
_MOST = {"size": 64, "kernel": 16, "stride": 64, "dilation": 64, "pad": 64, "axes": 3}

_Point = Mapping[str, Any]


@dataclass(frozen=True)
class Bounds:
    """The largest value of each quantity. `axes` is how many axes vary at once; the count grows as its power."""

    size: int = 5
    kernel: int = 3
    stride: int = 3
    dilation: int = 2
    pad: int = 2
    axes: int = 1

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)):
            least, value = 0 if name == "pad" else 1, getattr(self, name)
            if not least <= value <= _MOST[name]:
                raise ValueError(f"the bound on {name} must be from {least} to {_MOST[name]}, not {value}")


@dataclass(frozen=True)
class _Grid:
    """A product of options. Each quantity in `per_axis` takes a value on each of `axes` axes, as a tuple."""

    build: Callable[[_Point], Case]
    once: Mapping[str, Sequence[Any]]
    per_axis: Mapping[str, Sequence[int]]
    axes: int

    @property
    def total(self) -> int:
        return prod(map(len, self.once.values())) * int(prod(map(len, self.per_axis.values())) ** self.axes)

    def case(self, index: int) -> Case:
        def take(options: Sequence[Any]) -> Any:
            nonlocal index
            index, digit = divmod(index, len(options))
            return options[digit]

        point = {name: take(options) for name, options in self.once.items()}
        for name, options in self.per_axis.items():
            point[name] = tuple(take(options) for _ in range(self.axes))
        return self.build(point)


@dataclass(frozen=True)
class SweepPlan:
    """`bounds` says exactly what the `total` cases cover."""

    total: int
    bounds: dict[str, str]
    _grids: tuple[_Grid, ...]

    def cases(self, start: int, stop: int) -> list[Case]:
        found: list[Case] = []
        for grid in self._grids:
            found += map(grid.case, range(max(start, 0), min(stop, grid.total)))
            start, stop = start - grid.total, stop - grid.total
        return found

    def from_least(self, least: Mapping[str, int]) -> "SweepPlan":
        """The part in which no quantity is below its `least`."""

        def kept(options: Mapping[str, Sequence[Any]]) -> dict[str, Sequence[Any]]:
            return {
                name: [value for value in values if name not in least or value >= least[name]]
                for name, values in options.items()
            }

        grids = tuple(replace(grid, once=kept(grid.once), per_axis=kept(grid.per_axis)) for grid in self._grids)
        return SweepPlan(sum(grid.total for grid in grids), self.bounds, grids)


def _inclusive(low: int, high: int) -> range:
    return range(low, high + 1)


@lru_cache(maxsize=512)
def _distinct(shape: Shape, dtype: str = "float32", constant: bool = False) -> Tensor:
    """Distinct values in no order: the first half positive and the second negative."""
    count = prod(shape)
    step = next(step for step in range(count // 3 + 2, 2 * count + 4) if gcd(step, count or 1) == 1)
    places = np.arange(count)
    values = (places * step % (count or 1) + 1) * np.where(2 * places < count, 1, -1)
    return Tensor(values.astype(dtype).reshape(shape), constant=constant)


def _constant(value: float, dtype: str) -> Tensor:
    return Tensor(np.array(value, dtype), constant=True)


def _indices(values: Sequence[int]) -> Tensor:
    return Tensor(vector(values), constant=True)


def _window_attrs(op: str, point: _Point) -> dict[str, Attribute]:
    attrs = {"strides": point["stride"], "dilations": point["dilation"]}
    if "pad begin" in point:
        attrs["pads"] = point["pad begin"] + point["pad end"]
    return attrs | {name: point[name] for name in operator_named(op).attrs if name in point}


def _dtype(operator: Operator) -> str:
    return "float32" if "float32" in operator.dtypes(_OPSET) else "int8"


def _windowed(op: str, point: _Point) -> Case:
    operator, attrs = operator_named(op), _window_attrs(op, point)
    x = _distinct((1, 2, *point["size"]), _dtype(operator))
    if operator.family is Family.POOL:
        return Case((Node(op, ("x",), attrs={"kernel_shape": point["kernel"], **attrs}),), {"x": x}, _OPSET)
    tensors = {"x": x, "w": _distinct((2, 2, *point["kernel"]), x.dtype, constant=True)}
    if "pads" in operator.controls:
        del attrs["pads"]
        tensors["pads"] = _indices(point["pad begin"] + point["pad end"])
    if "output_shape less the natural size" in point:
        lists = (point[name] for name in ("size", "kernel", "stride", "dilation", "output_padding"))
        attrs["output_shape"] = tuple(
            (size - 1) * stride + (kernel - 1) * dilation + 1 + extra + change
            for size, kernel, stride, dilation, extra, change in zip(
                *lists, point["output_shape less the natural size"], strict=True
            )
        )
    if "x_zero_point" in operator.inputs:
        tensors |= {"x_zero_point": _constant(3, "int8"), "w_zero_point": _constant(0, "int8")}
    if operator.output_scale:
        tensors |= {name: _constant(scale, "float32") for name, scale in _SCALES.items()}
        tensors["y_zero_point"] = _constant(-1, "int8")
    inputs = tuple(role for role in operator.inputs if role in tensors)
    return Case((Node(op, inputs, attrs=attrs, domain=operator.domain),), tensors, _OPSET)


def _window_options(bounds: Bounds, *, least_kernel: int) -> dict[str, Sequence[int]]:
    return {
        "size": _inclusive(0, bounds.size),
        "kernel": _inclusive(least_kernel, bounds.kernel),
        "stride": _inclusive(-1, bounds.stride),
        "dilation": _inclusive(-1, bounds.dilation),
    }


def _pad_options(low: int, high: int, name: str = "pad") -> dict[str, Sequence[int]]:
    return {f"{name} begin": _inclusive(low, high), f"{name} end": _inclusive(low, high)}


def _window_grids(op: str, bounds: Bounds) -> Iterator[_Grid]:
    operator, build, flags = operator_named(op), partial(_windowed, op), _WINDOWED[op]
    window = _window_options(bounds, least_kernel=0 if "w" in operator.inputs else -1)
    if operator.transposed:
        window["output_padding"] = _inclusive(-1, max(bounds.stride, bounds.dilation))
    yield _Grid(build, flags, window | _pad_options(-1, bounds.pad), bounds.axes)
    if "pads" in operator.attrs:
        yield _Grid(build, {**flags, "auto_pad": _AUTO_PADS}, window, bounds.axes)
    if "output_shape" in operator.attrs:
        yield _Grid(
            build, {}, window | {"output_shape less the natural size": _inclusive(-2 * bounds.pad, 1)}, bounds.axes
        )


def _padded(op: str, point: _Point) -> Case:
    case = _windowed(op, point)
    (consumer,) = case.nodes
    pads = _indices((0, 0, *point["Pad begin"], 0, 0, *point["Pad end"]))
    nodes = Node("Pad", ("x", "pads"), ("t",)), Node(op, ("t", *consumer.inputs[1:]), attrs=consumer.attrs)
    return Case(nodes, {**case.tensors, "pads": pads}, _OPSET)


def _chain_grids(op: str, bounds: Bounds) -> Iterator[_Grid]:
    """The consumer's own sweep covers its bad attributes, so here they are all positive."""
    build, flags = partial(_padded, op), _WINDOWED[op]
    window = {name: _inclusive(1, getattr(bounds, name)) for name in ("kernel", "stride", "dilation")}
    options = {"size": _inclusive(0, bounds.size), **window, **_pad_options(-1, bounds.pad, "Pad")}
    yield _Grid(build, flags, options | _pad_options(0, min(1, bounds.pad)), bounds.axes)
    yield _Grid(build, {**flags, "auto_pad": _AUTO_PADS}, options, bounds.axes)


def _pad(point: _Point) -> Case:
    tensors = {"x": _distinct((1, 2, *point["size"]))}

    def node(prefix: str, source: str, result: str) -> Node:
        tensors[f"pads_{result}"] = _indices((0, 0, *point[f"{prefix}pad begin"], 0, 0, *point[f"{prefix}pad end"]))
        return Node("Pad", (source, f"pads_{result}"), (result,), {"mode": point[f"{prefix}mode"]})

    if "first mode" in point:
        return Case((node("first ", "x", "t"), node("", "t", "y")), tensors, _OPSET)
    return Case((node("", "x", "y"),), tensors, _OPSET)


def _pad_grids(bounds: Bounds, *, twice: bool = False) -> Iterator[_Grid]:
    modes, sizes = ("constant", "reflect", "edge", "wrap"), {"size": _inclusive(0, bounds.size)}
    if twice:
        pads = _pad_options(-1, bounds.pad, "first pad") | _pad_options(-1, bounds.pad)
        yield _Grid(_pad, {"first mode": modes, "mode": modes}, sizes | pads, bounds.axes)
    else:
        pads = _pad_options(-bounds.size - 1, bounds.size + bounds.pad)
        yield _Grid(_pad, {"mode": modes}, sizes | pads, bounds.axes)


def _columns(op: str, point: _Point) -> Case:
    if "varying axis" in point:
        fixed = {"size": 2, "kernel": 1, "stride": 1, "dilation": 1, "pad begin": 0, "pad end": 0}
        order = 1 if point["varying axis"] == "height" else -1
        point = {**point, **{name: (*point[name], value)[::order] for name, value in fixed.items()}}
    attrs = _window_attrs(op, point)
    if "kernel_shape" in operator_named(op).attrs:
        node = Node(op, ("x",), attrs={"kernel_shape": point["kernel"], **attrs}, domain="torch")
        return Case((node,), {"x": _distinct((1, 2, *point["size"]))}, _OPSET)
    lists = (point[name] for name in ("size", "kernel", "stride", "dilation", "pad begin", "pad end"))
    blocks = prod(
        max(1, (size + begin + end - (kernel - 1) * dilation - 1) // (stride or 1) + 1)
        for size, kernel, stride, dilation, begin, end in zip(*lists, strict=True)
    )
    x = _distinct((1, 2 * max(1, prod(point["kernel"])), blocks + point["blocks beyond the right count"]))
    tensors = {"x": x, "image_shape": _indices(point["size"]), "block_shape": _indices(point["kernel"])}
    return Case((Node(op, tuple(tensors), attrs=attrs),), tensors, _OPSET)


def _column_grids(op: str, bounds: Bounds) -> Iterator[_Grid]:
    once: dict[str, Sequence[Any]] = {"varying axis": ("height", "width")} if bounds.axes == 1 else {}
    operator = operator_named(op)
    if "block_shape" in operator.controls:
        once["blocks beyond the right count"] = (0, 1)
    options = _window_options(bounds, least_kernel=-1) | _pad_options(-1, bounds.pad)
    yield _Grid(partial(_columns, op), once, options, min(bounds.axes, operator.spatial_rank or bounds.axes))


def _mode_opset(operator: Operator) -> int:
    """The first opset, from the usual one on, at which the operator has a mode."""
    return max(operator.attrs["mode"].since, _OPSET) if operator.modes else _OPSET


def _blocks(op: str, point: _Point) -> Case:
    attrs, opset = {"blocksize": point["blocksize"], "mode": point["mode"]}, _mode_opset(operator_named(op))
    if opset > _OPSET and point["mode"] == "DCR":
        # Few runtimes load so late an opset, and the default needs no attribute.
        del attrs["mode"]
        opset = _OPSET
    x = _distinct((point["batch"], point["channels"], *point["size"]))
    return Case((Node(op, ("x",), attrs=attrs),), {"x": x}, opset)


def _block_grids(op: str, bounds: Bounds) -> Iterator[_Grid]:
    channels, size = 2, bounds.size + bounds.kernel
    if 1 in operator_named(op).block_powers:
        channels, size = 2 * bounds.kernel**2, bounds.size
    once: dict[str, Sequence[Any]] = {"mode": ("DCR", "CRD"), "blocksize": _inclusive(-1, bounds.kernel)}
    once |= {"batch": _inclusive(0, 2), "channels": _inclusive(0, channels)}
    yield _Grid(partial(_blocks, op), once, {"size": _inclusive(0, size)}, 2)


def _flatten(point: _Point) -> Case:
    return Case((Node("Flatten", ("x",), attrs={"axis": point["axis"]}),), {"x": _distinct(point["size"])}, _OPSET)


def _flatten_grids(bounds: Bounds) -> Iterator[_Grid]:
    most = bounds.axes + 3
    for rank in _inclusive(0, most):
        yield _Grid(
            _flatten,
            {"rank": (rank,), "axis": _inclusive(-most - 1, most + 1)},
            {"size": _inclusive(0, bounds.size)},
            rank,
        )


def _reshape(point: _Point) -> Case:
    target = [point[f"new size {at}"] for at in range(point["new rank"])]
    node = Node("Reshape", ("x", "shape"), attrs={"allowzero": point["allowzero"]})
    return Case((node,), {"x": _distinct(point["size"]), "shape": _indices(target)}, _OPSET)


def _reshape_grids(bounds: Bounds) -> Iterator[_Grid]:
    ranks = _inclusive(0, bounds.axes + 1)
    for rank in ranks:
        for new_rank in ranks:
            once = {"rank": (rank,), "new rank": (new_rank,), "allowzero": (0, 1)}
            target = {f"new size {at}": _inclusive(-2, bounds.size) for at in range(new_rank)}
            yield _Grid(_reshape, {**once, **target}, {"size": _inclusive(0, bounds.size)}, rank)


def _own(op: str, x: Shape, attrs: Mapping[str, Attribute], **more: Tensor) -> Case:
    """One of torch's own operators, with indices if it has them."""
    outputs = ("y", "indices") if operator_named(op).indices_since else ("y",)
    return Case((Node(op, ("x", *more), outputs, attrs, "torch"),), {"x": _distinct(x), **more}, _OPSET)


def _adaptive_grids(op: str, bounds: Bounds) -> Iterator[_Grid]:
    """Its windows turn on the ratio of two sizes alone, so these go further."""

    def build(point: _Point) -> Case:
        return _own(op, (1, 2, *point["size"]), {"output_size": point["output_size"]})

    most = 8 * bounds.size // bounds.axes
    yield _Grid(build, {}, {"size": _inclusive(0, most), "output_size": _inclusive(-1, most)}, bounds.axes)


def _fractional(point: _Point) -> Case:
    samples = np.array([[[0.3, 0.7, 0.1], [0.9, 0.1, 0.6]]], np.float32)[..., : len(point["size"])]
    attrs = {"kernel_shape": point["kernel"], "output_size": point["output_size"]}
    return _own("FractionalMaxPool", (1, 2, *point["size"]), attrs, samples=Tensor(samples))


def _fractional_grids(bounds: Bounds) -> Iterator[_Grid]:
    sizes = {"size": _inclusive(0, bounds.size), "output_size": _inclusive(-1, bounds.size)}
    yield _Grid(_fractional, {}, sizes | {"kernel": _inclusive(-1, bounds.kernel)}, max(bounds.axes, 2))


def _undilated(bounds: Bounds) -> dict[str, Sequence[int]]:
    return {name: values for name, values in _window_options(bounds, least_kernel=-1).items() if name != "dilation"}


def _real_lp_grids(bounds: Bounds) -> Iterator[_Grid]:
    def build(point: _Point) -> Case:
        attrs = {"kernel_shape": point["kernel"], "strides": point["stride"]}
        return _own("TorchLpPool", (1, 2, *point["size"]), attrs | {name: point[name] for name in once})

    once: dict[str, Sequence[Any]] = {"ceil_mode": (0, 1), "norm_type": (0.5, 1.0, 2.0, 2.5, 3.0, inf)}
    yield _Grid(build, once, _undilated(bounds), bounds.axes)


def _unpooling(point: _Point) -> Case:
    x = (1, 2, *point["size"])
    attrs = {"kernel_shape": point["kernel"], "strides": point["stride"], "pads": point["pad"] * 2}
    if changes := point.get("output_size less the least"):
        axes = zip(*(point[name] for name in ("size", "stride", "kernel", "pad")), changes, strict=True)
        attrs["output_size"] = tuple((n - 1) * s + k - 2 * pad + change for n, s, k, pad, change in axes)
    case = _own("TorchMaxUnpool", x, attrs, indices=Tensor(np.zeros(x, np.int64)))
    return with_plain_indices(NodeView(case, 0, {}))


def _unpooling_grids(bounds: Bounds) -> Iterator[_Grid]:
    options = _undilated(bounds) | {"pad": _inclusive(-1, bounds.pad)}
    yield _Grid(_unpooling, {}, options, bounds.axes)
    changes = {"output_size less the least": _inclusive(-bounds.stride, bounds.stride)}
    yield _Grid(_unpooling, {}, options | changes, bounds.axes)


def _slice_grids(bounds: Bounds) -> Iterator[_Grid]:
    def build(point: _Point) -> Case:
        return _own(
            "TensorUnfold", point["size"], {"axis": point["axis"], "size": point["slice"], "step": point["step"]}
        )

    for rank in _inclusive(0, bounds.axes + 1):
        once = {"rank": (rank,), "axis": _inclusive(-rank - 1, rank + 1), "slice": _inclusive(-1, bounds.size + 1)}
        yield _Grid(build, {**once, "step": _inclusive(-1, bounds.stride)}, {"size": _inclusive(0, bounds.size)}, rank)


# Each operator with a window, and the values of its other attributes.
_WINDOWED: dict[str, dict[str, Sequence[int]]] = {
    "Conv": {},
    "ConvTranspose": {},
    "ConvTransposeWithDynamicPads": {},
    "ConvInteger": {},
    "QLinearConv": {},
    "MaxPool": {"ceil_mode": (0, 1)},
    "AveragePool": {"ceil_mode": (0, 1), "count_include_pad": (0, 1)},
    "LpPool": {"ceil_mode": (0, 1), "p": (1, 2, 3)},
}
_GRIDS: dict[str, Callable[[Bounds], Iterator[_Grid]]] = {
    **{op: partial(_window_grids, op) for op in _WINDOWED},
    "Pad": _pad_grids,
    **{op: partial(_column_grids, op) for op in ("Im2Col", "Col2Im")},
    **{op: partial(_block_grids, op) for op in ("DepthToSpace", "SpaceToDepth")},
    **{op: partial(_adaptive_grids, op) for op in ("AdaptiveAvgPool", "AdaptiveMaxPool")},
    "FractionalMaxPool": _fractional_grids,
    "TorchLpPool": _real_lp_grids,
    "TorchMaxUnpool": _unpooling_grids,
    "TensorUnfold": _slice_grids,
    "Flatten": _flatten_grids,
    "Reshape": _reshape_grids,
    **{f"Pad+{op}": partial(_chain_grids, op) for op in ("Conv", "MaxPool", "AveragePool")},
    "Pad+Pad": partial(_pad_grids, twice=True),
}
SWEEPABLE = tuple(_GRIDS)


def _describe(op: str, grids: Sequence[_Grid]) -> dict[str, str]:
    taken: dict[str, dict[Any, None]] = {}
    for grid in grids:
        for name, options in {**grid.per_axis, **grid.once}.items():
            taken.setdefault(name, {}).update(dict.fromkeys(options))
    described = {
        name: ", ".join(values) if isinstance(min(values), str) else f"{min(values)} to {max(values)}"
        for name, values in taken.items()
    }
    if "auto_pad" in described:
        described["auto_pad"] += ", each in place of pads"
    if "rank" not in described:
        described["axes that vary"] = str(grids[0].axes)
    return described | {"fixed": ", ".join(_fixed(op, described))}


def _fixed(op: str, varied: Container[str]) -> list[str]:
    operators = [operator_named(name) for name in op.split("+")]
    first, last = operators[0], operators[-1]
    fixed = [_dtype(first), "static shapes", "constant parameters", f"opset {_OPSET}"]
    if _mode_opset(last) > _OPSET:
        fixed[-1] += f" ({_mode_opset(last)} for CRD)"
    if "batch" not in varied and "rank" not in varied:
        fixed += "batch 1", "2 channels"
    if last.family is Family.CONVOLUTION:
        fixed += "2 filters", "one group", "no bias"
    if "Pad begin" in varied:
        fixed.append("Pad in constant mode")
    if first.family is Family.PAD:
        fixed.append("a fill of 0")
    if "varying axis" in varied:
        fixed.append("the other axis of size 2 with kernel 1")
    return fixed


def sweep_of(op: str, bounds: Bounds) -> SweepPlan:
    if op not in _GRIDS:
        raise ValueError(f"there is no sweep of {op!r}; choose from {', '.join(SWEEPABLE)}")
    grids = tuple(_GRIDS[op](bounds))
    return SweepPlan(sum(grid.total for grid in grids), _describe(op, grids), grids)
