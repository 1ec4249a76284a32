"""Indices such as a max pool gives, for an unpooling of any sizes."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from convfuzz.oracles.model import Array, Case, Shape
from convfuzz.oracles.node_view import LooseAxis, NodeView
from convfuzz.oracles.operators import Family, traits_of

from .editing import views_of, with_list, with_tensors

_MOST = 2**20
"""Products of three such sizes fit in an index."""


def least_sizes(axes: Sequence[LooseAxis]) -> Shape:
    return tuple((axis.size - 1) * axis.stride + axis.kernel - axis.begin - axis.end for axis in axes)


def indices_of(taps: Array, axes: Sequence[LooseAxis], output: Shape) -> Array:
    """For each input element, the place within its plane of one tap of its window. `taps` numbers them, row by row."""
    indices, pitch = np.zeros(taps.shape, np.int64), 1
    for behind, (axis, size) in enumerate(zip(reversed(axes), reversed(output), strict=True)):
        taps, tap = np.divmod(taps, axis.kernel)
        starts = np.arange(axis.size).reshape(-1, *[1] * behind) * axis.stride - axis.begin
        indices += np.clip(starts + tap, 0, size - 1) * pitch
        pitch *= size
    return indices


def through_all_planes(indices: Array, output: Shape) -> Array:
    """ONNX's indices from torch's, which start again in each plane."""
    lead = indices.shape[: indices.ndim - len(output)]
    shifted: Array = indices + prod(output) * np.arange(prod(lead)).reshape(*lead, *[1] * len(output))
    return shifted


def _output_of(view: NodeView) -> Shape:
    asked = view.lists.get("output_size", view.lists.get("unpooled_shape", least_sizes(view.axes)))
    return asked[-len(view.axes) :]


def _planes_of(view: NodeView) -> Shape:
    """The axes in front of the image that the indices count through."""
    return () if view.operator.dims else view.shape("x")[:2]


def _is_within_a_stride(view: NodeView) -> bool:
    sizes = zip(_output_of(view), least_sizes(view.axes), view.axes, strict=False)
    return all(abs(size - least) < axis.stride for size, least, axis in sizes)


def has_stray_indices(view: NodeView) -> bool:
    indices = view.tensor("indices")
    if indices is None or indices.dtype != "int64" or not indices.data.size:
        return False
    return bool(indices.data.min() < 0 or int(indices.data.max()) >= prod(_planes_of(view) + _output_of(view)))


def with_plain_indices(view: NodeView) -> Case:
    """The windows take their taps in turn. A node whose sizes make no sense is left as it is."""
    indices, axes, output = view.tensor("indices"), view.axes, _output_of(view)
    if indices is None or indices.dtype != "int64" or indices.shape != view.shape("x") or len(output) != len(axes):
        return view.case
    numbers = [number for axis, size in zip(axes, output, strict=True) for number in (axis.kernel, axis.stride, size)]
    if not all(0 < number < _MOST for number in numbers) or any(abs(axis.begin) >= _MOST for axis in axes):
        return view.case
    taps = np.arange(1, indices.data.size + 1).reshape(indices.shape)
    places = indices_of(taps, axes, output)
    data = through_all_planes(places, output) if _planes_of(view) else places
    return with_tensors(view.case, {view.inputs["indices"]: replace(indices, data=data)})


def reaimed(before: Case | None, after: Case) -> Case:
    """With new indices where an edit has changed the sizes that they count in. Stray ones in `before` stay."""
    for position, node in enumerate(after.nodes):
        if traits_of(node).family is not Family.MAX_UNPOOL:
            continue
        view = views_of(after)[position]
        if before is None or len(before.nodes) != len(after.nodes):
            after = with_plain_indices(view) if has_stray_indices(view) else after
            continue
        old = views_of(before)[position]
        if view.operator.dims and _is_within_a_stride(old) and not _is_within_a_stride(view) and old.axes != view.axes:
            after = with_list(after, view, "output_size", least_sizes(view.axes))
            view = views_of(after)[position]
        was, now = ((each.axes, _planes_of(each), _output_of(each)) for each in (old, view))
        if (was != now or has_stray_indices(view)) and not has_stray_indices(old):
            after = with_plain_indices(view)
    return after
