"""Mutations of the numbers in a case: sizes, channels, kernels, strides, pads and other arguments."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import prod

from convfuzz.corpus.features import DEFAULTS
from convfuzz.oracles.model import Case, Shape
from convfuzz.oracles.node_view import NodeView
from convfuzz.strategies.edits.dependent_sizes import refitted
from convfuzz.strategies.edits.editing import Impossible, views_of, with_attribute, with_list, with_shape, with_size
from convfuzz.strategies.edits.unpooling import reaimed

from .mutation import Mutation, action, amount

_PLAIN_ZERO = frozenset({"pads", "output_padding", "axes", "axis", "dim", "block_size"})
_DEFAULT_LISTS = ("strides", "dilations", "pads", "output_padding")


def geometry_mutations(case: Case, node_views: list[NodeView]) -> Iterator[Mutation]:
    for view in node_views:
        yield from _channels(view)
        yield from _lists(view)
        yield from _numbers(view)
    controls = {name for view in node_views for name in view.controls.values()}
    biases = {view.origin("bias") for view in node_views}
    shapes = {name: tensor.shape for name, tensor in case.tensors.items() if name not in controls}
    kernels = [view.lists.get("kernel_shape", ()) for view in node_views]
    for size, count in Counter(size for shape in (*shapes.values(), *kernels) for size in shape if size > 1).items():
        if count > 1:
            yield replace(amount(f"every size of {size}", size, 1, partial(_with_sizes, case, shapes, size)), others=())
    for name, tensor in case.tensors.items():
        if name in controls:
            continue
        main = name == node_views[-1].origin("x")
        for axis, size in enumerate(tensor.shape):
            apply = partial(with_axis_size, case, node_views, name, axis, main)
            mutation = amount(f"the size of {name}'s axis {axis}", size, 1, apply, wide=main)
            if main or axis > 1 or size != 1:
                yield mutation
        if name in biases and tensor.rank != 1:
            yield action(f"{name} as a vector", partial(_as_vector, case, name))
        elif not main and tensor.rank and name not in biases:
            yield action(f"{name} of lower rank", partial(_of_lower_rank, case, name))


def _with_sizes(case: Case, shapes: dict[str, Shape], old: int, new: int) -> Iterator[Case]:
    """A failure may need two sizes to be equal although no rule links them."""
    for name, shape in shapes.items():
        case = with_shape(case, name, tuple(new if size == old else size for size in shape))
    for position, node in enumerate(case.nodes):
        if isinstance(kernel := node.attrs.get("kernel_shape"), tuple):
            case = with_attribute(
                case, position, "kernel_shape", tuple(new if size == old else size for size in kernel)
            )
    yield case
    for position, node in enumerate(case.nodes):
        if node.attrs.get("group") == old:
            yield with_attribute(case, position, "group", new)


def _as_vector(case: Case, name: str) -> Iterator[Case]:
    count = case.tensors[name].data.size
    yield from (with_shape(case, name, (size,)) for size in (count, count + 1))
    if case.tensors[name].rank:
        yield from _of_lower_rank(case, name)


def _of_lower_rank(case: Case, name: str) -> Iterator[Case]:
    yield with_shape(case, name, case.tensors[name].shape[1:])


def with_axis_size(
    case: Case, node_views: list[NodeView], name: str, axis: int, main: bool, size: int
) -> Iterator[Case]:
    changed = with_size(case, name, axis, size)
    if not main and axis > 1:
        yield from _rebalanced(case, node_views, changed)
    else:
        yield refitted(case, changed)
    yield changed
    if size < case.tensors[name].shape[axis]:
        yield refitted(case, with_size(case, name, axis, size, keep_end=True))


def _rebalanced(before: Case, node_views: list[NodeView], after: Case) -> Iterator[Case]:
    """The change with the input's size kept, and with the number of windows kept. Growth tries the latter first."""
    kept_input = refitted(before, after)
    kept_windows, grew = after, False
    for old, new in zip(node_views, views_of(kept_input), strict=True):
        if old.transposed or not (origin := old.origin("x")):
            continue
        image = list(new.lists.get("image_shape", ()))
        for index, (was, now) in enumerate(zip(old.axes, new.axes, strict=False)):
            if was.kernel < 1:
                continue  # It has no windows to keep, and an input that grew with each mending would never settle.
            steps, remainder = divmod(was.room, max(was.stride, 1))
            change = steps * now.stride + min(remainder, max(now.stride - 1, 0)) - now.room
            grew |= change > 0
            shape, axis = kept_windows.tensors[origin].shape, index - len(old.axes)
            if image:
                image[index] += change
            elif change and len(shape) >= -axis and 0 < shape[axis] + change < 1 << 12:
                kept_windows = with_size(kept_windows, origin, axis, shape[axis] + change)
        if image:
            kept_windows = with_list(kept_windows, new, "image_shape", image)
    if not grew:
        yield kept_input
    if kept_windows is not after:
        yield refitted(before, kept_windows)
    yield kept_input


def grouping(view: NodeView) -> tuple[int, int, int] | None:
    """A convolution's groups, and the input and output channels of each."""
    x, w, group = view.origin("x"), view.origin("w"), view.number("group", 1)
    if x is None or w is None or group < 1 or "group" not in view.operator.attrs:
        return None
    data, weight = view.case.tensors[x].shape, view.case.tensors[w].shape
    if view.last_channels:
        data, weight = view.shape("x"), view.shape("w")
    if len(data) < 2 or len(weight) < 2:
        return None
    return group, data[1] // group, weight[1] if view.transposed else weight[0] // group


def with_channels(view: NodeView, new_group: int, new_inputs: int, new_outputs: int) -> Iterator[Case]:
    """Sizes that did not fit the old grouping miss the new one by as much."""
    case, x, w, layout = view.case, view.origin("x"), view.origin("w"), grouping(view)
    if not (x and w and layout):
        return
    group, inputs, outputs = layout
    changed = case if new_group == group else with_attribute(case, view.position, "group", new_group)
    changed = with_size(changed, x, 1, case.tensors[x].shape[1] + new_group * new_inputs - group * inputs)
    if view.transposed:
        changed = with_size(changed, w, 1, new_outputs)
    else:
        changed = with_size(changed, w, 0, case.tensors[w].shape[0] + new_group * new_outputs - group * outputs)
    yield refitted(case, changed)


def _channels(view: NodeView) -> Iterator[Mutation]:
    """Channels come in multiples: of the group, of a block's elements, or of a block size."""
    case, x = view.case, view.origin("x")
    if x is None or (rank := case.tensors[x].rank) < 2:
        return
    if layout := grouping(view):
        group, inputs, outputs = layout
        apply = partial(with_channels, view)

        def regroup(new_group: int) -> Iterator[Case]:
            yield from apply(new_group, inputs, outputs)
            if 0 < new_group < group:
                yield from apply(new_group, -(-inputs * group // new_group), -(-outputs * group // new_group))

        yield amount(f"{view.label}'s group", group, 1, regroup)
        yield amount("the channels per group", inputs, 1, lambda count: apply(group, count, outputs), wide=True)
        yield amount("the output channels per group", outputs, 1, partial(apply, group, inputs), wide=True)
    for axis, unit in block_units(view).items():
        if unit > 1 and -rank <= axis < rank:
            count, remainder = divmod(case.tensors[x].shape[axis], unit)
            resize = partial(with_multiple, case, x, axis, unit, remainder)
            yield amount(f"the blocks along {x}'s axis {axis % rank}", count, 1, resize)


def block_units(view: NodeView) -> dict[int, int]:
    """The axes of the first input that must be a multiple of something, and of what."""
    if "block_shape" in view.lists:
        return {-2: prod(view.lists["block_shape"])}
    block = view.number("blocksize", 0)
    return {axis: block**power for axis, power in view.operator.block_powers.items()}


def with_multiple(case: Case, name: str, axis: int, unit: int, remainder: int, count: int) -> Iterator[Case]:
    yield refitted(case, with_size(case, name, axis, count * unit + remainder))


def keeping_blocks(view: NodeView, after: Case) -> Case:
    """After a block's size has changed, as many blocks as before."""
    origin = view.origin("x")
    for axis, unit in block_units(NodeView(after, view.position, view.shapes)).items():
        old = block_units(view)[axis]
        if origin and 0 < old != unit > 0 and -after.tensors[origin].rank <= axis < after.tensors[origin].rank:
            count, remainder = divmod(after.tensors[origin].shape[axis], old)
            after = with_size(after, origin, axis, count * unit + min(remainder, unit - 1))
    return after


def _plain(name: str) -> int:
    return 0 if name in _PLAIN_ZERO else 1


def _lists(view: NodeView) -> Iterator[Mutation]:
    known = [name for name in _DEFAULT_LISTS if name in view.attributes]
    omitted = {name: (_plain(name),) * (view.due_length(name) or 0) for name in known}
    for name, values in (omitted | view.lists).items():
        title, plain = f"{view.label}'s {name}", _plain(name)
        setter: Callable[..., Iterator[Case]] = partial(with_entries, view, name, values)
        if len(values) > 1 and len(set(values)) > 1:
            yield Mutation(
                f"all of {title}", sorted({plain, min(values, key=abs)}), (), partial(setter, range(len(values)))
            )
        elif len(values) > 1:
            yield amount(f"all of {title}", values[0], plain, partial(setter, range(len(values))))
        half = len(values) // 2
        if name == "pads" and half > 1:
            for index in range(half):
                if values[index] == values[index + half]:
                    both_ends = partial(setter, (index, index + half))
                    yield amount(f"{title} on axis {index}", values[index], plain, both_ends)
        for index, value in enumerate(values):
            yield amount(f"{title}[{index}]", value, plain, partial(setter, (index,)))
        if name == "pads" and half and len(values) == 2 * half:
            mirrored = values[half:] + values[:half]
            swap = partial(lambda *change: [with_list(view.case, view, *change)], name, mirrored)
            if mirrored != values:
                yield action(f"{title} swapped end for end", swap, simplifies=mirrored > values)


def with_entries(
    view: NodeView, name: str, values: Sequence[int], indices: Sequence[int], value: int
) -> Iterator[Case]:
    case = view.case
    changed = with_list(case, view, name, [value if index in indices else held for index, held in enumerate(values)])
    if name == "kernel_shape" and (w := view.origin("w")):
        yield changed
        for index in indices:
            if index + 2 >= changed.tensors[w].rank:
                raise Impossible
            changed = with_size(changed, w, index + 2, value)
    if name in ("shape", "output_shape", "crop_shape"):
        yield changed
    elif name in ("output_size", "unpooled_shape"):
        yield reaimed(case, changed)
    elif name == "image_shape":
        yield refitted(case, changed)
    else:
        yield from _rebalanced(case, views_of(case), keeping_blocks(view, changed))
        yield changed


def _numbers(view: NodeView) -> Iterator[Mutation]:
    def apply(name: str, value: int) -> Iterator[Case]:
        if abs(value) >= 1 << 63:
            raise Impossible
        changed = with_attribute(view.case, view.position, name, value)
        yield refitted(view.case, keeping_blocks(view, changed))
        yield changed

    for name, value in view.node.attrs.items():
        if isinstance(value, int) and DEFAULTS.get(name) != 0 and name != "dims":
            yield amount(f"{view.label}'s {name} alone", value, _plain(name), partial(apply, name))
