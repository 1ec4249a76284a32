"""Indices such as a max pool gives, for an unpooling of any sizes."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from convfuzz.oracles.model import Array, Case, Shape
from convfuzz.oracles.node_view import LooseAxis, NodeView
from convfuzz.oracles.operators import traits_of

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


def _output_of(view: NodeView) -> Shape:
    return view.lists.get("output_size", least_sizes(view.axes))[-len(view.axes) :]


def _is_within_a_stride(view: NodeView) -> bool:
    sizes = zip(_output_of(view), least_sizes(view.axes), view.axes, strict=False)
    return all(abs(size - least) < axis.stride for size, least, axis in sizes)


def has_stray_indices(view: NodeView) -> bool:
    indices = view.tensor("indices")
    if indices is None or indices.dtype != "int64" or not indices.data.size:
        return False
    return bool(indices.data.min() < 0 or int(indices.data.max()) >= prod(_output_of(view)))


def with_plain_indices(view: NodeView) -> Case:
    """The windows take their taps in turn. A node whose sizes make no sense is left as it is."""
    indices, axes, output = view.tensor("indices"), view.axes, _output_of(view)
    if indices is None or indices.dtype != "int64" or indices.shape != view.shape("x") or len(output) != len(axes):
        return view.case
    numbers = [number for axis, size in zip(axes, output, strict=True) for number in (axis.kernel, axis.stride, size)]
    if not all(0 < number < _MOST for number in numbers) or any(abs(axis.begin) >= _MOST for axis in axes):
        return view.case
    taps = np.arange(1, indices.data.size + 1).reshape(indices.shape)
    return with_tensors(view.case, {view.inputs["indices"]: replace(indices, data=indices_of(taps, axes, output))})


def reaimed(before: Case | None, after: Case) -> Case:
    """With new indices where an edit has changed the sizes that they count in. Stray ones in `before` stay."""
    for position, node in enumerate(after.nodes):
        if not (traits_of(node).dims and traits_of(node).transposed):
            continue
        view = views_of(after)[position]
        if before is None or len(before.nodes) != len(after.nodes):
            after = with_plain_indices(view) if has_stray_indices(view) else after
            continue
        old = views_of(before)[position]
        if _is_within_a_stride(old) and not _is_within_a_stride(view) and old.axes != view.axes:
            after = with_list(after, view, "output_size", least_sizes(view.axes))
            view = views_of(after)[position]
        if (old.axes, _output_of(old)) != (view.axes, _output_of(view)) and not has_stray_indices(old):
            after = with_plain_indices(view)
    return after
