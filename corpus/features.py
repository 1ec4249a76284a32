"""The features of a case: the words in which a defect's conditions are stated.

Stored corpora name these features, so a released feature keeps its name and its meaning.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from math import prod

import numpy as np

from convfuzz.oracles import Case, Tensor, Unspecified
from convfuzz.oracles.model.verdict import Verdict
from convfuzz.oracles.node_view import LooseAxis, NodeView, node_views

Features = dict[str, int | str]
_Found = Iterator[tuple[str, int | str]]

ABSURD = 1 << 24
"""No real model has a stride, pad or other argument of this size."""

DEFAULTS: dict[str, int | str] = {
    "auto_pad": "NOTSET",
    "ceil_mode": 0,
    "count_include_pad": 0,
    "storage_order": 0,
    "allowzero": 0,
    "channels_last": 0,
    "group": 1,
}
_PLAIN_NUMBERS = np.typecodes["AllInteger"] + "fd"


class LazyFeatures:
    """Works a case's features out, in order, only as far as they are asked for.

    Every case is held against the conditions of known hangs, and most fail one of the first.
    """

    def __init__(self, case: Case, verdict: Verdict, nodes: Sequence[NodeView]) -> None:
        self._found: Features = {}
        self._rest = _features(case, verdict, nodes)

    def get(self, name: str, /) -> int | str | None:
        found = self._found
        if name not in found:
            for each, value in self._rest:
                found.setdefault(each, value)
                if each == name:
                    break
        return found.get(name)

    def all(self) -> Features:
        self.get("")  # No feature has this name, so the search goes to the end.
        return self._found


def features(case: Case, verdict: Verdict) -> Features:
    return LazyFeatures(case, verdict, node_views(case, verdict.shapes)).all()


def _features(case: Case, verdict: Verdict, nodes: Sequence[NodeView]) -> _Found:
    for view in nodes:
        prefix = view.label + " "
        for source in _sizes, _window, _margins, _attributes, _arguments, _inputs:
            for name, value in source(view):
                yield prefix + name, value
    declared = {tensor.declared for tensor in case.tensors.values() if not tensor.constant}
    yield "declared shape", next((level for level in ("unknown", "symbolic") if level in declared), "static")
    yield "gradient", "taken" if case.upstream else "none"
    yield "second run", "made" if case.rerun else "none"
    yield "opset", case.opset
    yield "result", "unspecified" if isinstance(verdict, Unspecified) else "specified"


def absurd_features(found: Features) -> list[str]:
    """The arguments that are absurd, by their own names where they have one."""
    huge = [name for name, value in found.items() if isinstance(value, int) and value >= ABSURD]
    named = [name for name in huge if name.partition(" ")[2] in ("kernel", "stride", "dilation", "pad", "negative pad")]
    return named or [name for name in huge if name.endswith("largest argument")]


def values_of(tensor: Tensor) -> str:
    """The most unusual kind of value that a tensor holds."""
    data = tensor.data
    if not data.size:
        return "empty"
    if data.dtype.char not in _PLAIN_NUMBERS:
        with np.errstate(invalid="ignore"):
            data = data.astype(np.float32)
    # On small arrays these take a third of the time of `min` and `max`. Both find a NaN.
    low, high = data.item(data.argmin()), data.item(data.argmax())
    if not -np.inf < low <= high < np.inf:
        return "non-finite"
    if max(-low, high) > ABSURD:
        return "huge"
    if data.dtype.kind == "f" and np.rint(data).tobytes() != data.tobytes():
        return "fractional"
    if low < 0:
        return "negative"
    return "positive" if high else "zero"


def _alignment(size: int) -> int:
    """The largest power of two, up to the widest vector, that divides `size`."""
    return min(size & -size, 64)


def _spread(name: str, values: Sequence[int]) -> _Found:
    low, high = min(values), max(values)
    yield name, high
    yield f"smallest {name}", low
    yield f"{name} across axes", "equal" if low == high else "unequal"


def _sizes(view: NodeView) -> _Found:
    shape = view.shape("x")
    yield "rank", len(view.spatial) + 2 if "image_shape" in view.roles else len(shape)
    if view.windowed and shape:
        batched = len(shape) >= 2 + (view.spatial_rank or 1)
        batch, channels = shape[:2] if batched else (1, shape[0])
        yield "batch", batch
        if "block_shape" in view.roles:
            channels //= max(prod(view.lists.get("block_shape", ())), 1)
        yield "channels", channels
        if (outputs := view.out_channels) is not None:
            group = view.number("group", 1)
            yield "output channels", outputs
            yield "group", group
            yield "channels per group", channels // max(group, 1)
            yield "output channels per group", outputs // max(group, 1)
            yield "output channel alignment", _alignment(outputs)
            yield "w rank", len(view.shape("w"))
        yield "channel alignment", _alignment(channels)
        yield "batch alignment", _alignment(batch)
    sizes = view.spatial if view.windowed else shape
    if sizes:
        yield from _spread("size", sizes)
        yield "width", sizes[-1]
        yield "width alignment", _alignment(sizes[-1])
    if not view.windowed and shape:
        yield "first size", shape[0]
    yield "element count", prod(shape)


def _pads(axes: Sequence[LooseAxis]) -> _Found:
    begins, ends = [axis.begin for axis in axes], [axis.end for axis in axes]
    yield "pad", max(0, *begins, *ends)
    yield "negative pad", -min(0, *begins, *ends)
    yield "padding", "symmetric" if begins == ends else "asymmetric"
    yield "begin pad", max(begins)
    yield "end pad", max(ends)
    yield "pad beyond the size", max(0, *(max(axis.begin, axis.end) - axis.size for axis in axes))


def _window(view: NodeView) -> _Found:
    if not (axes := view.axes):
        return
    yield from _spread("kernel", [axis.kernel for axis in axes])
    yield from _spread("stride", [axis.stride for axis in axes])
    yield from _spread("dilation", [axis.dilation for axis in axes])
    yield from _pads(axes)
    yield "padding across axes", "equal" if len({(axis.begin, axis.end) for axis in axes}) == 1 else "unequal"
    yield "stride beyond the kernel", max(0, *(axis.stride - axis.span for axis in axes))
    yield "pad beyond the kernel's reach", max(0, *(max(axis.begin, axis.end) - axis.kernel + 1 for axis in axes))
    yield "kernel beyond the size", max(0, *(axis.span - axis.size for axis in axes))
    yield "size beyond the kernel", max(0, *(axis.size - axis.span for axis in axes))
    yield "kernel parity", "odd" if all(axis.kernel % 2 for axis in axes) else "even"
    yield "tap count", prod(axis.kernel for axis in axes)
    if view.transposed:
        extras = view.lists.get("output_padding") or (0,)
        yield "output_padding", max(extras)
        yield "smallest output_padding", min(extras)
    else:
        yield "remainder after the last stride", max(axis.room % max(axis.stride, 1) for axis in axes)
        yield "window count", max(axis.positions for axis in axes)
        yield "smallest window count", min(axis.positions for axis in axes)
    if len(weight := view.shape("w")) > 1:
        yield "reduction depth", prod(weight[1:])


def _margins(view: NodeView) -> _Found:
    if margins := view.margins:
        yield from _pads(margins)
        padded = [index for index, axis in enumerate(margins) if axis.begin or axis.end]
        excesses = [max(axis.begin, axis.end, 0) - max(axis.size - 1, 0) for axis in margins]
        yield "pad beyond the last element", max(0, *excesses)
        yield "padded axis count", len(padded)
        yield "padded depth", len(margins) - padded[0] if padded else 0
        yield "smallest cropped size", min(axis.size + min(axis.begin, 0) + min(axis.end, 0) for axis in margins)


def _attributes(view: NodeView) -> _Found:
    attrs = view.node.attrs
    known = view.attributes
    for name in sorted({*known, *attrs}):
        value = attrs.get(name)
        if name in DEFAULTS:
            if name != "group":
                yield name, value if isinstance(value, int | str) else DEFAULTS[name]
        elif name == "mode":
            yield name, view.operator.modes[0] if value is None else str(value)
        elif isinstance(value, int):
            yield name, value
        elif isinstance(value, float):
            yield name, "non-zero" if value else "zero"
    for name in sorted(known):
        yield f"{name} attribute", "given" if name in attrs else "omitted"


def _arguments(view: NodeView) -> _Found:
    """Of the integers that a node is given, in attributes and inputs alike."""
    misfits = {}
    for name, values in view.lists.items():
        due = view.due_length(name)
        if due is not None and due != len(values):
            misfits[name] = len(values) - due
    yield "list of the wrong length", " and ".join(sorted(misfits)) or "none"
    if not misfits:
        yield "list length", "right"
    elif any(not view.lists[name] for name in misfits):
        yield "list length", "empty"
    else:
        yield "list length", "long" if min(misfits.values()) > 0 else "short"
    scalars = [value for value in view.node.attrs.values() if isinstance(value, int)]
    yield "largest argument", max(map(abs, chain(scalars, *view.lists.values())), default=0)
    for name in "axes", "shape":
        if entries := view.lists.get(name):
            yield f"smallest {name} entry", min(entries)
    yield "output count", len(view.node.outputs)


def _inputs(view: NodeView) -> _Found:
    origin = view.origin("x")
    dtype = view.case.tensors[origin].dtype if origin else ""
    yield "dtype", dtype
    for role in view.roles:
        if role != "x":
            name = f"{role} input" if role in ("pads", "axes", "value") else role
            yield name, "given" if role in view.inputs else "absent"
        if (tensor := view.tensor(role)) is None:
            continue
        if role != "x":
            yield f"{role} dtype", "usual" if tensor.dtype == dtype and role not in view.controls else tensor.dtype
            if role != "w":
                yield f"{role} rank", tensor.rank
            if role.endswith("scale"):
                yield f"{role} element count", tensor.data.size
        yield f"{role} source", "constant" if tensor.constant else "fed"
        if role not in view.controls:
            yield f"{role} layout", tensor.layout
            yield f"{role} data", values_of(tensor)
    yield "extra input count", max(0, len(view.node.inputs) - len(view.roles))
