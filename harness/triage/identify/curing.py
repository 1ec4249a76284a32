"""How the cures measure a node and change it. A change gives its ways, the most direct first."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from convfuzz.corpus.features import ABSURD
from convfuzz.harness.triage.shrink.delivery import integer_weights, with_dtype
from convfuzz.harness.triage.shrink.geometry import block_units, grouping, keeping_blocks, with_channels, with_entries
from convfuzz.harness.triage.shrink.structure import at_opset, with_auto_pad, with_axes, with_explicit_pads
from convfuzz.oracles.families.quantisation import ONNX_TYPES
from convfuzz.oracles.model import FLOATS, Attribute, Case
from convfuzz.oracles.node_view import NodeView
from convfuzz.oracles.operators import Family
from convfuzz.strategies.edits.dependent_sizes import mended, refitted
from convfuzz.strategies.edits.editing import (
    views_of,
    with_attribute,
    with_list,
    with_node,
    with_shape,
    with_size,
    with_tensors,
)
from convfuzz.strategies.edits.patterns import filled, pattern_of

USUAL_OPSET = 19

_ORDINARY = 3
"""What stands in for an absurd number. It is above 1, so that a defect which any stride or dilation shows remains."""
_FILLING_SIZES = (1, 2, 3, 4, 9, 16)
_DATA_ROLES = ("x", "w", "bias", "operand", "scale", "addend", "mask", "past_state")


def with_ordinary_numbers(case: Case) -> Case:
    changed = case
    for view in views_of(case):
        for name, values in view.lists.items():
            if any(abs(value) >= ABSURD for value in values):
                changed = with_list(changed, view, name, [_ordinary(value) for value in values])
        for name, value in view.node.attrs.items():
            if isinstance(value, int):
                changed = with_attribute(changed, view.position, name, _ordinary(value))
    return mended(changed)


def _ordinary(number: int) -> int:
    return number if abs(number) < ABSURD else _ORDINARY * int(np.sign(number))


def empty_part(view: NodeView) -> str:
    shape = view.shape("x")
    if 0 not in shape:
        return "set of filters" if view.out_channels == 0 else "none"
    if not view.windowed:
        return "input"
    unbatched = bool(view.operator.dims) and len(shape) == len(view.spatial) + 1
    return ("batch", "channel axis", "spatial axis")[min(shape.index(0) + unbatched, 2)]


def filled_up(view: NodeView, _: str) -> Iterator[Case]:
    x, layout = view.origin("x"), grouping(view)
    for size in _FILLING_SIZES:
        case = view.case
        if layout and 0 in layout:
            case = next(with_channels(view, *(count or size for count in layout)))
        if x:
            case = refitted(case, with_shape(case, x, tuple(held or size for held in case.tensors[x].shape)))
        yield case


def with_padding_mode(view: NodeView, mode: str) -> Iterator[Case]:
    return with_explicit_pads(view) if mode == "NOTSET" else with_auto_pad(view, mode)


def with_all(name: str, view: NodeView, value: int) -> Iterator[Case]:
    """A list's entries that are not plain all become `value`; if all are plain, all do."""
    plain = 0 if name == "pads" else 1
    values = view.lists.get(name) or (plain,) * (view.due_length(name) or 0)
    indices = [index for index, held in enumerate(values) if held > plain] or range(len(values))
    return with_entries(view, name, values, indices, value)


def largest_pad(view: NodeView) -> int | None:
    if view.node.attrs.get("auto_pad", "NOTSET") != "NOTSET" or not (view.windowed or view.margins):
        return None
    return max((0, *view.lists.get("pads", ())))


def with_pads(view: NodeView, size: int) -> Iterator[Case]:
    return with_all("pads", view, size)


def largest_crop(view: NodeView) -> int:
    return int(min(view.lists.get("pads", ()), default=0) < 0)


def without_crops(view: NodeView, _: int) -> Iterator[Case]:
    pads = view.lists["pads"]
    return with_entries(view, "pads", pads, [index for index, pad in enumerate(pads) if pad < 0], 0)


def groups(view: NodeView) -> int | None:
    layout = grouping(view)
    return layout[0] if layout else None


def with_groups(view: NodeView, count: int) -> Iterator[Case]:
    """Fewer groups take all the channels, so that the number of channels is not what cures."""
    if layout := grouping(view):
        group, inputs, outputs = layout
        if count < group:
            yield from with_channels(view, count, inputs * group // count, outputs * group // count)
        yield from with_channels(view, count, inputs, outputs)


def has_unequal_channels(view: NodeView) -> int | None:
    """A transposed weight has its two channel axes the other way round. Confusing them shows only if both are long."""
    layout = grouping(view)
    if not (layout and view.transposed):
        return None
    return int(1 < min(layout[1:]) < max(layout[1:]))


def with_equal_channels(view: NodeView, _: int) -> Iterator[Case]:
    """The smaller count grows, so that it is not a lower number of channels that cures."""
    if layout := grouping(view):
        group, *counts = layout
        yield from with_channels(view, group, max(counts), max(counts))


def channels(view: NodeView) -> int | None:
    if layout := grouping(view):
        return layout[0] * layout[1]
    shape, unit = view.shape("x"), block_units(view).get(_channel_axis(view), 1)
    if len(shape) < 3 or unit < 1 or not (view.windowed or view.operator.block_powers):
        return None
    return shape[_channel_axis(view)] // unit


def _channel_axis(view: NodeView) -> int:
    if view.operator.dims:
        return max(len(view.shape("x")) - len(view.spatial) - 1, 0)
    return -2 if "block_shape" in view.lists else 1


def with_input_channels(view: NodeView, count: int) -> Iterator[Case]:
    if layout := grouping(view):
        group, _, outputs = layout
        yield from with_channels(view, group, -(-count // group), outputs)
        if count < group:
            yield from with_channels(view, 1, count, outputs * group)
    elif x := view.origin("x"):
        axis = _channel_axis(view)
        yield refitted(view.case, with_size(view.case, x, axis, count * block_units(view).get(axis, 1)))


def filters(view: NodeView) -> int | None:
    layout = grouping(view)
    return layout[0] * layout[2] if layout else None


def with_filters(view: NodeView, count: int) -> Iterator[Case]:
    if layout := grouping(view):
        group, inputs, _ = layout
        yield from with_channels(view, group, inputs, -(-count // group))
        if count < group:
            yield from with_channels(view, 1, inputs * group, count)


def batch(view: NodeView) -> int | None:
    shape = view.shape("x")
    batched = len(shape) >= (view.spatial_rank or 1) + 2
    return shape[0] if batched and (view.windowed or view.operator.block_powers) else None


def with_batch(view: NodeView, size: int) -> Iterator[Case]:
    if x := view.origin("x"):
        yield refitted(view.case, with_size(view.case, x, 0, size))


def kernel(view: NodeView) -> int | None:
    if view.operator.block_powers:
        return view.number("blocksize", 1)
    if view.operator.family is Family.ADAPTIVE_POOL or view.operator.whole_image:
        return None
    return max((axis.kernel for axis in view.axes), default=None)


def with_kernel(view: NodeView, size: int) -> Iterator[Case]:
    if view.operator.block_powers:
        yield keeping_blocks(view, with_attribute(view.case, view.position, "blocksize", size))
        return
    name = "block_shape" if "block_shape" in view.lists else "kernel_shape"
    sizes = [axis.kernel for axis in view.axes]
    indices = [index for index, held in enumerate(sizes) if held > 1] or range(len(sizes))
    # With a weight, the first way changes the attribute alone.
    for case in islice(with_entries(view, name, sizes, indices, size), int("w" in view.inputs), None):
        yield case if name in view.lists else with_attribute(case, view.position, name, None)


def extent(view: NodeView) -> int | None:
    """How many windows fit along the longest axis, or with no window, its size."""
    if view.slides:
        return max((axis.positions for axis in view.axes), default=None)
    units = block_units(view)
    first = 2 if view.windowed or view.operator.block_powers else 0
    return max(
        (size // max(units.get(axis, 1), 1) for axis, size in enumerate(view.shape("x")) if axis >= first), default=None
    )


def with_extent(view: NodeView, wanted: int) -> Iterator[Case]:
    """Every axis shrinks to `wanted`, or else grows by as much as the longest must."""
    x, longest = view.origin("x"), extent(view)
    if x is None or longest is None:
        return

    def resized(count: int) -> int:
        return min(count, wanted) if wanted < longest else count + wanted - longest

    case, shape = view.case, list(view.case.tensors[x].shape)
    if view.slides:
        steps = [(resized(axis.positions) - axis.positions) * axis.stride for axis in view.axes]
        if image := view.lists.get("image_shape"):
            sizes = [max(size + step, 1) for size, step in zip(image, steps, strict=False)]
            yield refitted(case, with_list(case, view, "image_shape", sizes))
            return
        for axis, step in zip(range(-len(steps), 0), steps, strict=True):
            shape[axis] = max(shape[axis] + step, 1)
    else:
        units = block_units(view)
        for axis in range(2 if view.windowed or view.operator.block_powers else 0, len(shape)):
            unit = max(units.get(axis, 1), 1)
            shape[axis] = resized(shape[axis] // unit) * unit
    yield refitted(case, with_shape(case, x, tuple(shape)))


def axis_count(view: NodeView) -> int:
    return len(view.spatial) if view.windowed else len(view.shape("x"))


def with_axis_count(view: NodeView, count: int) -> Iterator[Case]:
    """Axes are added in front. They are taken away from the end, or else from the front."""
    first = 2 if view.windowed else 0
    for from_end in True, False:
        case = view.case
        for held in range(axis_count(view), count, -1):
            case = next(with_axes(views_of(case), first + held, first + held - 1 if from_end else first, None))
        for held in range(axis_count(view), count):
            case = next(with_axes(views_of(case), first + held, first, 1))
        yield case


def dtype(view: NodeView) -> str | None:
    if (x := view.origin("x")) is None:
        return None
    held = view.case.tensors[x].dtype
    return "plain" if held == _plain_dtype(view, x) else held


def _plain_dtype(view: NodeView, x: str) -> str:
    reader = next(each for each in views_of(view.case) if x in each.node.inputs) if view.position else view
    return "float32" if "float32" in reader.operator.dtypes(view.case.opset) else "uint8"


def with_data_dtype(view: NodeView, wanted: str) -> Iterator[Case]:
    if x := view.origin("x"):
        case = view.case
        controls = {name for each in views_of(case) for name in each.controls.values()}
        names = {name for name, each in case.tensors.items() if each.dtype == case.tensors[x].dtype} - controls
        new = _plain_dtype(view, x) if wanted == "plain" else wanted
        yield from with_dtype(case, names, new)
        if weights := names.intersection(integer_weights(views_of(case))):
            yield from with_dtype(case, names - weights, new)


def quantised_dtype(view: NodeView) -> str | None:
    if not view.operator.quantises:
        return None
    zero_point = view.tensor("y_zero_point") or view.tensor("zero_point")
    if zero_point:
        return zero_point.dtype
    return ONNX_TYPES.get(view.number("output_dtype", 0), "uint8")


def with_quantised_dtype(view: NodeView, wanted: str) -> Iterator[Case]:
    case = with_attribute(view.case, view.position, "output_dtype", None)
    name = view.inputs.get("y_zero_point") or view.inputs.get("zero_point", "")
    if name not in case.tensors:
        yield case
        return
    yield from with_dtype(case, [name], wanted)
    yield from with_dtype(
        case, [key for key, each in case.tensors.items() if each.dtype == case.tensors[name].dtype], wanted
    )


def _quantisation_parameters(view: NodeView) -> list[str]:
    if view.operator.follower:
        return []
    return [name for role, name in view.inputs.items() if role.endswith(("scale", "zero_point")) and view.tensor(role)]


def scale_rank(view: NodeView) -> int | None:
    return max((min(view.case.tensors[name].rank, 1) for name in _quantisation_parameters(view)), default=None)


def with_scalar_scales(view: NodeView, _: int) -> Iterator[Case]:
    case = with_attribute(view.case, view.position, "block_size", None)
    for name in _quantisation_parameters(view):
        case = with_shape(case, name, ())
    yield case


def scales_across_filters(view: NodeView) -> int | None:
    """For a weight's dequantiser with several scales: whether they run along another axis than its filters."""
    if not (view.operator.dequantises and scale_rank(view) and (rank := len(view.shape("x")))):
        return None
    readers = (each for each in views_of(view.case) if each.inputs.get("w") in view.node.outputs)
    return next((int(view.number("axis", 1) % rank != each.transposed) for each in readers), None)


def with_scales_by_filter(view: NodeView, _: int) -> Iterator[Case]:
    for axis, size in enumerate(view.shape("x")[:2]):
        case = with_attribute(view.case, view.position, "axis", axis)
        for name in _quantisation_parameters(view):
            case = with_shape(case, name, (size,))
        yield case


def declared_shape(view: NodeView) -> str:
    declared = {tensor.declared for tensor in view.case.feeds.values()}
    return next((level for level in ("unknown", "symbolic") if level in declared), "static")


def with_declared_shape(view: NodeView, level: str) -> Iterator[Case]:
    changed = {name: tensor for name, tensor in view.case.feeds.items() if tensor.declared != "static"}
    yield with_tensors(view.case, {name: replace(tensor, declared=level) for name, tensor in changed.items()})  # type: ignore[arg-type]


def opset(view: NodeView) -> str:
    return str(view.case.opset)


def with_opset(view: NodeView, number: str) -> Iterator[Case]:
    return at_opset(view.case, int(number))


def data_of(case: Case) -> list[str]:
    """The tensors whose values are computed with. A zero point counts unless it is 0."""
    names = []
    for view in views_of(case):
        for role, name in view.inputs.items():
            tensor = view.tensor(role)
            if tensor and (role in _DATA_ROLES or (role.endswith("zero_point") and tensor.data.any())):
                names.append(name)
    return names


def has_special_values(view: NodeView) -> int:
    return int(any(pattern_of(view.case.tensors[name]) != "counting" for name in data_of(view.case)))


def has_particular_values(case: Case) -> bool:
    """Whether shrinking found no pattern of values that would do, or only values at the top of their type's range."""
    return any(pattern_of(case.tensors[name]) in (None, "high") for name in data_of(case))


def with_plain_values(view: NodeView, _: int) -> Iterator[Case]:
    yield with_tensors(view.case, {name: filled(view.case.tensors[name], "counting") for name in data_of(view.case)})


def with_other_values(case: Case) -> Case:
    """Other values of the same sign, so that what a wrong result owes to particular ones shows."""
    names = [name for name in data_of(case) if case.tensors[name].dtype in FLOATS]
    plain = [name for name in names if pattern_of(case.tensors[name]) == "counting"]
    return with_tensors(case, {name: filled(case.tensors[name], "fractional") for name in plain})


def with_attribute_refitted(name: str, view: NodeView, value: Attribute | None) -> Iterator[Case]:
    changed = with_attribute(view.case, view.position, name, value)
    yield changed
    yield refitted(view.case, changed)


def with_one_output(view: NodeView, _: int) -> Iterator[Case]:
    yield with_node(view.case, view.position, replace(view.node, outputs=view.node.outputs[:1]))
