"""Changes to the arguments that only torch's own pools have, which shrinking and the cures share."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import inf, isinf

import numpy as np

from convfuzz.oracles import Case, judge
from convfuzz.oracles.node_view import NodeView
from convfuzz.strategies.edits.dependent_sizes import refitted
from convfuzz.strategies.edits.editing import with_attribute, with_list, with_shape, with_size, with_tensors
from convfuzz.strategies.edits.unpooling import with_plain_indices

from .mutation import Mutation, action, choice

NORMS = {"2": 2.0, "1": 1.0, "≥ 4 and even": 4.0, "odd": 3.0, "fractional": 2.5, "< 1": 0.5, "inf": inf, "< 0": -1.0}
"""Each sort of `norm_type` with its plainest value, from the simplest."""


def own_mutations(case: Case, node_views: list[NodeView]) -> Iterator[Mutation]:
    for view in node_views:
        if not view.operator.dims:
            continue
        if is_unbatched(view):
            yield action(f"a batch axis for {view.label}", partial(with_batch_axis, view), restates=True)
        if "output_ratio" in view.node.attrs or len(view.lists.get("output_size", ())) == len(view.spatial) + 2:
            yield action(f"{view.label}'s spatial output_size", partial(with_spelled_output, view), restates=True)
        if "norm_type" in view.node.attrs:
            held, values = view.node.attrs["norm_type"], tuple(NORMS.values())
            yield choice(f"{view.label}'s p", held, values, partial(_with_norm_type, view))
        if view.transposed:
            yield action(f"plain indices for {view.label}", lambda view=view: [with_plain_indices(view)])  # type: ignore[misc]
        elif "output_size" in view.lists:
            for axis in range(-len(view.spatial), 0):
                for divisor in 2, 3:
                    both = partial(_with_smaller_axis, view, axis, divisor)
                    yield action(f"axis {axis} of {view.label}'s input and output over {divisor}", both)
                yield action(f"axis {axis} of {view.label}'s input and output less 1", partial(_less_one, view, axis))


def is_unbatched(view: NodeView) -> int:
    return int(len(view.shape("x")) == len(view.spatial) + 1)


def with_batch_axis(view: NodeView, _: int = 0) -> Iterator[Case]:
    case = with_attribute(view.case, view.position, "dims", None)
    for name in filter(None, map(view.origin, ("x", "indices"))):
        case = with_shape(case, name, (1, *case.tensors[name].shape))
    yield case


def with_spelled_output(view: NodeView, _: int = 0) -> Iterator[Case]:
    if output := judge(view.case, values=False).shapes.get(view.node.outputs[0]):
        case = with_attribute(view.case, view.position, "output_ratio", None)
        yield with_list(case, view, "output_size", output[-len(view.spatial) :])


def sort_of_norm(view: NodeView) -> str | None:
    p = view.node.attrs.get("norm_type", 2.0)
    if not isinstance(p, float) or not (p > 0 or p < 0):
        return None
    if p < 0:
        return "< 0" if isinf(p) or p.is_integer() else "fractional"
    if p < 1:
        return "< 1"
    if isinf(p) or p in (1, 2):
        return f"{p:g}"
    return {0.0: "≥ 4 and even", 1.0: "odd"}.get(p % 2, "fractional")


def with_sort_of_norm(view: NodeView, sort: str) -> list[Case]:
    return _with_norm_type(view, NORMS[sort])


def _with_norm_type(view: NodeView, p: float) -> list[Case]:
    return [with_attribute(view.case, view.position, "norm_type", p)]


def _output_size(view: NodeView) -> tuple[int, ...]:
    sizes = view.lists.get("output_size", ())
    return sizes if len(sizes) == len(view.spatial) and min(sizes, default=0) > 0 else ()


def largest_output(view: NodeView) -> int | None:
    return max(_output_size(view), default=None)


def with_output_size(view: NodeView, wanted: int) -> Iterator[Case]:
    """Every axis shrinks to `wanted`, or else grows by as much as the longest must; if need be, with the input's."""
    sizes = _output_size(view)
    growth = wanted - max(sizes, default=wanted)
    output = [size + growth if growth > 0 else min(size, wanted) for size in sizes]
    yield with_list(view.case, view, "output_size", output)
    if growth > 0:
        yield from _with_sizes(view, [size + 2 * growth for size in view.spatial], output)


def _per_axis(view: NodeView) -> list[tuple[int, int, int]]:
    """The input's size, the kernel's and the output's."""
    return [(axis.size, axis.kernel, count) for axis, count in zip(view.axes, _output_size(view), strict=False)]


def _with_image(view: NodeView, image: list[int]) -> Iterator[Case]:
    """These cures all make the input grow, so that it is not a lower size that cures."""
    return _with_sizes(view, image, list(_output_size(view)))


def enlarges(view: NodeView) -> int:
    return int(any(count > size for size, _, count in _per_axis(view)))


def without_enlarging(view: NodeView, _: int) -> Iterator[Case]:
    return _with_image(view, [max(size, count) for size, _, count in _per_axis(view)])


def has_uneven_windows(view: NodeView) -> int:
    return int(any(size > count and size % count for size, _, count in _per_axis(view)))


def with_even_windows(view: NodeView, _: int) -> Iterator[Case]:
    return _with_image(view, [size + -size % count * (size > count) for size, _, count in _per_axis(view)])


def has_most_windows(view: NodeView) -> int:
    return int(any(kernel + count - 1 == size for size, kernel, count in _per_axis(view)))


def with_room_to_spare(view: NodeView, _: int) -> Iterator[Case]:
    return _with_image(view, [size + (kernel + count - 1 == size) for size, kernel, count in _per_axis(view)])


def has_negative_input(view: NodeView) -> int | None:
    x = view.tensor("x")
    return int((x.data.astype(np.float64) < 0).any()) if x else None


def with_magnitudes(view: NodeView, _: int) -> Iterator[Case]:
    if x := view.tensor("x"):
        yield with_tensors(view.case, {view.inputs["x"]: replace(x, data=np.abs(x.data))})


def _with_sizes(view: NodeView, image: list[int], output: list[int]) -> Iterator[Case]:
    if x := view.origin("x"):
        case = with_list(view.case, view, "output_size", output)
        for axis, size in enumerate(image, -len(image)):
            case = with_size(case, x, axis, size)
        yield refitted(view.case, case)


def _with_smaller_axis(view: NodeView, axis: int, divisor: int) -> Iterator[Case]:
    """A failure may turn on the ratio of the two sizes, so that neither can shrink alone."""
    image, output = list(view.spatial), list(_output_size(view))
    if output:
        image[axis], output[axis] = -(-image[axis] // divisor), -(-output[axis] // divisor)
        yield from _with_sizes(view, image, output)


def _less_one(view: NodeView, axis: int) -> Iterator[Case]:
    """Or on their difference."""
    image, output = list(view.spatial), list(_output_size(view))
    if output and min(image[axis], output[axis]) > 1:
        image[axis], output[axis] = image[axis] - 1, output[axis] - 1
        yield from _with_sizes(view, image, output)
