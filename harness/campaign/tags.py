"""Tags: the coarse properties of a case by which coverage is counted."""

from bisect import bisect
from collections.abc import Sequence

from convfuzz.corpus.features import ABSURD, values_of
from convfuzz.oracles.model import DTYPES, STYLES, Case, Invalid, Unspecified, Valid, Verdict
from convfuzz.oracles.node_view import LooseAxis, NodeView, node_views

_GROUPS = {
    "verdict": ("valid", "invalid", "unspecified"),
    "dtype": tuple(DTYPES),
    "opset": tuple(map(str, range(1, 33))),
    "rank": ("0", "1", "2", "3", "4", "5", "6+"),
    "batch": ("0", "1", "2-15", "16+"),
    "channels": ("0", "1", "2-7", "8-63", "64+", "multiple of 8"),
    "size": ("0", "1", "32+", "non-square"),
    "group": ("grouped", "depthwise", "depthwise with multiplier"),
    "window": ("pointwise", "kernel 7+", "strided", "dilated", "stride beyond kernel", "absurd"),
    "pads": ("symmetric", "asymmetric", "negative", "beyond size"),
    "auto_pad": ("VALID", "SAME_UPPER", "SAME_LOWER"),
    "mode": ("reflect", "edge", "wrap", "CRD"),
    "option": ("ceil_mode", "count_include_pad", "output_padding", "output_shape", "allowzero", "block_size"),
    "input": ("bias", "value", "axes", "zero_point", "per-axis scale", "constant x", "fed parameter"),
    "declared": ("static", "symbolic", "unknown"),
    "layout": ("channels_last", "strided", "offset"),
    "data": ("fractional", "non-finite", "huge"),
    "path": ("gradient", "second run", "second output"),
    "style": tuple(STYLES),
}
TAGS = tuple(f"{group}: {value}" for group, values in _GROUPS.items() for value in values)
_INDEX = {tuple(tag.split(": ")): index for index, tag in enumerate(TAGS)}
_VERDICTS = {Valid: "valid", Invalid: "invalid", Unspecified: "unspecified"}

_Found = set[tuple[str, str]]


def tags(case: Case, verdict: Verdict) -> list[str]:
    return [TAGS[index] for index in tag_indices(case, verdict, node_views(case, verdict.shapes))]


def tag_indices(case: Case, verdict: Verdict, nodes: Sequence[NodeView]) -> list[int]:
    found = {("verdict", _VERDICTS[type(verdict)]), ("opset", str(case.opset))}
    _delivery(found, case, nodes[-1].origin("x") if nodes else None)
    for view in nodes:
        _options(found, view)
        _sizes(found, view)
        _window(found, view.axes if view.windowed else view.margins)
        if view.windowed and view.axes and all(axis.kernel == 1 for axis in view.axes):
            found.add(("window", "pointwise"))
    return [_INDEX[tag] for tag in found if tag in _INDEX]


def _delivery(found: _Found, case: Case, first: str | None) -> None:
    for name, tensor in case.tensors.items():
        found.add(("layout", tensor.layout))
        if not tensor.constant:
            found.add(("declared", tensor.declared))
        if name == first:
            rank = str(tensor.rank) if tensor.rank < 6 else "6+"
            found |= {("dtype", tensor.dtype), ("rank", rank), ("data", values_of(tensor))}
            if tensor.constant:
                found.add(("input", "constant x"))
        elif not tensor.constant:
            found.add(("input", "fed parameter"))
    for name, taken in ("gradient", case.upstream), ("second run", case.rerun), ("second output", case.outputs[1:]):
        if taken:
            found.add(("path", name))
    found.update(("style", name) for name in case.style.given)


def _options(found: _Found, view: NodeView) -> None:
    for name, value in view.node.attrs.items():
        if isinstance(value, str):
            found.add((name, value))
        elif isinstance(value, tuple):
            if any(value):
                found.add(("option", name))
        elif value:
            found.add(("option", name))
    for role in view.inputs:
        found.add(("input", role))
        if role.endswith("scale") and view.shape(role):
            found.add(("input", "per-axis scale"))


def _sizes(found: _Found, view: NodeView) -> None:
    shape = view.shape("x")
    if view.windowed and len(shape) > 2:
        batch, channels = shape[:2]
        found.add(("batch", _GROUPS["batch"][bisect((1, 2, 16), batch)]))
        found.add(("channels", _GROUPS["channels"][bisect((1, 2, 8, 64), channels)]))
        if channels and not channels % 8:
            found.add(("channels", "multiple of 8"))
        if (group := view.number("group", 1)) > 1:
            multiplier = "" if view.out_channels == group else " with multiplier"
            found.add(("group", "grouped" if group != channels else f"depthwise{multiplier}"))
    sizes = view.spatial if view.windowed else shape
    for size in sizes:
        found.add(("size", str(size) if size < 32 else "32+"))
    if view.windowed and len(set(sizes)) > 1:
        found.add(("size", "non-square"))


def _window(found: _Found, axes: Sequence[LooseAxis]) -> None:
    for axis in axes:
        size, kernel, stride, dilation, begin, end = axis
        if kernel >= 7:
            found.add(("window", "kernel 7+"))
        if stride > 1:
            found.add(("window", "strided"))
        if dilation > 1:
            found.add(("window", "dilated"))
        if stride > axis.span:
            found.add(("window", "stride beyond kernel"))
        if max(axis) >= ABSURD:
            found.add(("window", "absurd"))
        if begin or end:
            found.add(("pads", "symmetric" if begin == end else "asymmetric"))
        if begin < 0 or end < 0:
            found.add(("pads", "negative"))
        if begin > size or end > size:
            found.add(("pads", "beyond size"))
