"""Tags: the coarse traits of a case by which coverage is counted."""

from collections.abc import Iterator

from .case import Case
from .dtypes import DTYPES
from .features import ABSURD, values_of
from .site import Site, sites
from .verdict import Invalid, Valid, Verdict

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
}
TAGS = tuple(f"{group}: {value}" for group, values in _GROUPS.items() for value in values)
_INDEX = {tuple(tag.split(": ")): index for index, tag in enumerate(TAGS)}

_Found = Iterator[tuple[str, str]]


def tags(case: Case, verdict: Verdict) -> list[str]:
    return [TAGS[index] for index in tag_indices(case, verdict)]


def tag_indices(case: Case, verdict: Verdict) -> list[int]:
    return list({_INDEX[tag] for tag in _tags(case, verdict) if tag in _INDEX})


def _tags(case: Case, verdict: Verdict) -> _Found:
    yield "verdict", {Valid: "valid", Invalid: "invalid"}.get(type(verdict), "unspecified")
    yield "opset", str(case.opset)
    nodes = sites(case, verdict.shapes)
    first = nodes[-1].origin("x") if nodes else None
    for name, tensor in case.tensors.items():
        yield "layout", tensor.layout
        if not tensor.constant:
            yield "declared", tensor.declared
        if name == first:
            yield "dtype", tensor.dtype
            yield "rank", str(tensor.rank) if tensor.rank < 6 else "6+"
            yield "data", values_of(tensor)
        if (name == first) == tensor.constant:
            yield "input", "constant x" if tensor.constant else "fed parameter"
    for name, taken in ("gradient", case.upstream), ("second run", case.rerun), ("second output", case.outputs[1:]):
        if taken:
            yield "path", name
    for site in nodes:
        yield from _options(site)
        yield from _geometry(site)


def _options(site: Site) -> _Found:
    for name, value in site.node.attrs.items():
        if isinstance(value, str):
            yield name, value
        elif any(value) if isinstance(value, tuple) else value:
            yield "option", name
    for role in site.inputs:
        yield "input", role
        if role.endswith("scale") and site.shape(role):
            yield "input", "per-axis scale"


def _geometry(site: Site) -> _Found:
    shape = site.shape("x")
    if site.windowed and len(shape) > 2:
        batch, channels = shape[:2]
        yield "batch", str(batch) if batch < 2 else "2-15" if batch < 16 else "16+"
        yield (
            "channels",
            str(channels) if channels < 2 else "2-7" if channels < 8 else "8-63" if channels < 64 else "64+",
        )
        if channels and not channels % 8:
            yield "channels", "multiple of 8"
        if (group := site.number("group", 1)) > 1:
            multiplier = "" if site.out_channels == group else " with multiplier"
            yield "group", "grouped" if group != channels else f"depthwise{multiplier}"
    sizes = site.spatial if site.windowed else shape
    for size in sizes:
        yield "size", str(size) if size < 32 else "32+"
    if site.windowed and len(set(sizes)) > 1:
        yield "size", "non-square"
    if site.axes and all(axis.kernel == 1 for axis in site.axes):
        yield "window", "pointwise"
    for axis in site.axes or site.margins:
        size, kernel, stride, dilation, begin, end = axis
        traits = (
            ("window", "kernel 7+", kernel >= 7),
            ("window", "strided", stride > 1),
            ("window", "dilated", dilation > 1),
            ("window", "stride beyond kernel", stride > axis.span),
            ("window", "absurd", max(axis) >= ABSURD),
            ("pads", "symmetric" if begin == end else "asymmetric", begin or end),
            ("pads", "negative", begin < 0 or end < 0),
            ("pads", "beyond size", begin > size or end > size),
        )
        yield from ((group_name, value) for group_name, value, holds in traits if holds)
