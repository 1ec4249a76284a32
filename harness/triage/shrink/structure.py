"""Mutations of the structure of a case: its nodes, inputs, attributes, axes and opset."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from convfuzz.corpus.features import DEFAULTS
from convfuzz.oracles import Case, Tensor
from convfuzz.oracles.model import FLOATS, PLAIN_STYLE, STYLES, Attribute
from convfuzz.oracles.node_view import NodeView
from convfuzz.oracles.operators import OPERATORS, Family
from convfuzz.strategies.catalog import is_graph
from convfuzz.strategies.edits.dependent_sizes import mended, refitted
from convfuzz.strategies.edits.editing import (
    Impossible,
    in_onnx_terms,
    pruned,
    views_of,
    with_attribute,
    with_input,
    with_list,
    with_node,
    with_shape,
    with_style,
)
from convfuzz.strategies.edits.patterns import filled

from .graph import node_mutations, size_mutations
from .mutation import Mutation, action, choice
from .quantisers import (
    has_other_bias_scale,
    has_unequal_pair,
    requantises,
    with_equal_pairs,
    with_scales_per_tensor,
    with_the_inputs_parameters,
    with_the_sums_scale,
    with_unit_scale,
    without_zero_points_in_pairs,
)

# Opset 19 has nearly every feature and old releases load it, so a shrunk case can be traced through many of them.
_OPSETS = (19, 22, 18, 17, 21, 13, 12, 11, 10, 23, 24, 25, 9, 7)
_PAD_TAKES_INPUTS = 11
_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "nonsense")
_LISTS = ("strides", "dilations", "pads", "output_padding", "kernel_shape")
_FILL = {"strides": 1, "dilations": 1, "kernel_shape": 1, "block_shape": 1, "image_shape": 1, "output_shape": 1}
_FILL |= {"output_size": 1, "crop_shape": 1, "unpooled_shape": 1}


def structure_mutations(case: Case, node_views: list[NodeView]) -> Iterator[Mutation]:
    if case.rerun:
        yield action("no second run", lambda: [replace(case, rerun={}), case.second_run()], restates=True)
    # Without its fused steps a convolution is another computation, and might meet another defect. They go first.
    is_fused = any("activation" in view.node.attrs or "addend" in view.inputs for view in node_views)
    if any(view.operator.extends for view in node_views) and not is_fused:
        yield replace(action("ONNX's own operator", lambda: [in_onnx_terms(case)], restates=True), changes_kernel=True)
    if case.style.given:
        yield action("the plain style", lambda: [replace(case, style=PLAIN_STYLE)], restates=True)
        for name, value in case.style.given.items():
            restyle = partial(with_style, case, name)
            yield replace(choice(f"the style's {name}", value, STYLES[name], restyle), restates=True)
    if case.upstream:
        yield action("no gradient", lambda: [replace(case, upstream=None)])
    if len(node_views) > 1:
        yield from node_mutations(case, node_views, is_graph=is_graph(case))
    yield action("its sizes made to match", lambda: [mended(case)])
    yield choice("the opset", case.opset, _OPSETS, partial(at_opset, case))
    if is_graph(case):
        yield from size_mutations(case, node_views)
        if has_unequal_pair(case) is not None:
            yield action("each pair's parameters alike", partial(with_equal_pairs, node_views[0]))
            yield action("no zero point for a pair", partial(without_zero_points_in_pairs, case))
    for view in node_views:
        yield from _scales(view)
        yield from _inputs(view)
        yield from _attributes(view)
    if origin := node_views[-1].origin("x"):
        windows = [view for view in node_views if view.windowed]
        rank = len(windows[0].spatial) + 2 if windows else case.tensors[origin].rank
        for axis in reversed(range(2 if windows else 0, rank)):
            yield action(f"axis {axis} taken out", partial(with_axes, node_views, rank, axis, None))
        for size in 1, 2:
            grow = partial(with_axes, node_views, rank, min(2, rank) if windows else 0, size)
            yield action(f"another axis of size {size}", grow, simplifies=False)


def _scales(view: NodeView) -> Iterator[Mutation]:
    if requantises(view) is not None:
        yield action(f"the input's scale and zero point for {view.label}", partial(with_the_inputs_parameters, view))
    if (is_other := has_other_bias_scale(view)) is None:
        return
    if is_other:
        yield action(f"the scale of its sums for {view.label}'s bias", partial(with_the_sums_scale, view))
    yield action(f"one scale for {view.label}'s weight and one for its bias", partial(with_scales_per_tensor, view))
    for role in "x", "w":
        yield action(f"a scale of 1 for {view.label}'s {role}", partial(with_unit_scale, view, role))


def at_opset(case: Case, opset: int) -> Iterator[Case]:
    """Pad's and Clip's attributes became inputs, so crossing that opset rewrites the node."""
    for view in views_of(case):
        if "min" in view.roles and case.opset < _PAD_TAKES_INPUTS <= opset:
            case = _with_bounds_as_inputs(case, view)
        if view.operator.family is not Family.PAD or (opset < _PAD_TAKES_INPUTS) == (case.opset < _PAD_TAKES_INPUTS):
            continue
        pads, origin = view.lists.get("pads"), view.origin("x")
        if pads is None or origin is None or "axes" in view.inputs:
            raise Impossible
        if opset < _PAD_TAKES_INPUTS:
            value = view.tensor("value")
            case = with_input(with_input(case, view, "value", None), view, "pads", None)
            case = with_attribute(case, view.position, "pads", pads)
            if value and value.data.size == 1:
                case = with_attribute(case, view.position, "value", float(value.data.astype(np.float64).item()))
        else:
            case = with_input(case, view, "pads", Tensor(np.array(pads, np.int64), constant=True))
            if (fill := view.node.attrs.get("value")) is not None:
                with np.errstate(all="ignore"):
                    data = np.array(fill).astype(case.tensors[origin].data.dtype)
                case = with_input(case, view, "value", Tensor(data, constant=True))
            case = with_attribute(with_attribute(case, view.position, "pads", None), view.position, "value", None)
    yield replace(case, opset=opset)


def _with_bounds_as_inputs(case: Case, view: NodeView) -> Case:
    origin = view.origin("x")
    dtype = case.tensors[origin].data.dtype if origin and case.tensors[origin].dtype in FLOATS else np.float32
    for name, bound in view.node.attrs.items():
        if name in view.roles and isinstance(bound, float):
            with np.errstate(all="ignore"):
                case = with_input(case, view, name, Tensor(np.array(bound).astype(dtype), constant=True))
            case = with_attribute(case, view.position, name, None)
    return case


def _inputs(view: NodeView) -> Iterator[Mutation]:
    case, node = view.case, view.node

    def changed(**fields: object) -> list[Case]:
        return [pruned(with_node(case, view.position, replace(node, **fields)))]  # type: ignore[arg-type]

    if len(node.inputs) > len(view.roles):
        yield action(f"no extra input to {view.label}", lambda: changed(inputs=node.inputs[:-1]))
    if len(node.outputs) > 1 + len(view.operator.also_gives):
        yield action(f"one output of {view.label}", lambda: changed(outputs=node.outputs[:1]))
    if node.domain == "torch" and ("", node.op) in OPERATORS:
        yield action(f"{view.label} in ONNX's form", lambda: changed(domain=""))
    if "axes" in view.lists and "pads" in view.lists:
        yield action(f"{view.label}'s pads given for every axis", partial(without_axes_input, view), restates=True)
    for role in view.roles[1:]:
        if role in view.inputs:
            yield action(f"no {role} for {view.label}", lambda role=role: [with_input(case, view, role, None)])  # type: ignore[misc]
        elif role in ("bias", "value"):
            yield action(f"a {role} for {view.label}", partial(with_optional_input, view, role), simplifies=False)


def with_optional_input(view: NodeView, role: str) -> Iterator[Case]:
    """With a bias, or a value to pad with."""
    shape = (view.out_channels or 0,) if role == "bias" else ()
    if (origin := view.origin("x")) and 0 <= sum(shape) < 1 << 16:
        dtype = np.int32 if "y_scale" in view.roles else view.case.tensors[origin].data.dtype
        yield with_input(view.case, view, role, filled(Tensor(np.empty(shape, dtype), constant=True), "counting"))


def without_axes_input(view: NodeView) -> Iterator[Case]:
    pads = [axis.begin for axis in view.margins] + [axis.end for axis in view.margins]
    surplus = len(view.lists["pads"]) - 2 * len(view.lists["axes"])
    pads = [*pads, *[0] * surplus][: len(pads) + surplus]
    yield with_input(with_list(view.case, view, "pads", pads), view, "axes", None)


def _attributes(view: NodeView) -> Iterator[Mutation]:
    case, attrs = view.case, view.node.attrs

    def setter(name: str, value: Attribute | None) -> Iterator[Case]:
        changed = with_attribute(case, view.position, name, value)
        yield changed
        yield refitted(case, changed)

    if "output_shape" in attrs or attrs.get("auto_pad", "NOTSET") != "NOTSET":
        yield action(f"{view.label}'s padding given by pads", partial(with_explicit_pads, view), restates=True)
    for name in sorted({*attrs, *view.attributes}):
        title, apply = f"{view.label}'s {name}", partial(setter, name)
        if name in attrs:
            yield action(f"{title} omitted", partial(apply, None))
        elif (default := default_of(view, name)) is not None:
            yield action(f"{title} given", partial(apply, default), simplifies=False)
        if name == "auto_pad":
            yield choice(title, attrs.get(name, "NOTSET"), _AUTO_PADS, partial(with_auto_pad, view))
        elif name == "mode":
            modes = (*view.operator.modes, "nonsense")
            yield choice(title, attrs.get(name, modes[0]), modes, apply)
        elif DEFAULTS.get(name) == 0:
            yield choice(title, attrs.get(name, 0), (0, 1), apply)
        elif isinstance(attrs.get(name), float) and not view.operator.dims:
            yield choice(title, attrs[name], (0.0, 1.0), apply)
    for name, values in view.lists.items():
        if (due := view.due_length(name)) not in (None, len(values)) or name in ("axes", "shape"):
            lengths = range(1, len(values) + 1) if due is None else (due, due + 1, due + 2, due - 1, due - 2, 0)
            choices = [length for length in dict.fromkeys(lengths) if length >= 0]
            yield choice(
                f"the length of {view.label}'s {name}", len(values), choices, partial(_with_length, view, name)
            )
        if due not in (None, len(values)) and name in _LISTS:
            others = [other for other in _LISTS if other in view.attributes or other == name]
            yield choice(f"{view.label}'s list of the wrong length", name, others, partial(_with_misfit, view, name))


def _with_misfit(view: NodeView, old: str, new: str) -> Iterator[Case]:
    """Mend one list and break another in the same way."""
    due, held = view.due_length(old) or 0, len(view.lists[old])
    length = (view.due_length(new) or 0) + held - due if held else 0
    values = view.lists.get(new) or default_of(view, new)
    if isinstance(values, tuple) and length >= 0:
        yield with_list(
            next(_with_length(view, old, due)), view, new, [*values, *[_FILL.get(new, 0)] * length][:length]
        )


def default_of(view: NodeView, name: str) -> Attribute | None:
    if name == "kernel_shape":
        return tuple(axis.kernel for axis in view.axes)
    if name not in ("output_shape", "output_size") and (length := view.due_length(name)):
        return (_FILL.get(name, 0),) * length
    return DEFAULTS.get(name)


def _with_length(view: NodeView, name: str, length: int) -> Iterator[Case]:
    values = view.lists[name]
    changed = with_list(view.case, view, name, [*values, *[_FILL.get(name, 0)] * length][:length])
    if name == "axes" and (pads := view.lists.get("pads")):
        yield with_list(changed, view, "pads", [*pads[:length], *pads[len(pads) // 2 :][:length]])
    else:
        yield mended(changed) if name == "shape" else changed


def with_auto_pad(view: NodeView, mode: str) -> Iterator[Case]:
    case = with_attribute(view.case, view.position, "auto_pad", mode)
    yield case
    yield with_attribute(case, view.position, "pads", None)


def with_explicit_pads(view: NodeView) -> Iterator[Case]:
    case = with_attribute(
        with_attribute(view.case, view.position, "auto_pad", None), view.position, "output_shape", None
    )
    yield with_list(case, view, "pads", [axis.begin for axis in view.axes] + [axis.end for axis in view.axes])


def with_axes(node_views: list[NodeView], rank: int, axis: int, size: int | None) -> Iterator[Case]:
    """Take `axis` out of every tensor and list that has it, or put one of `size` in there."""
    before = case = node_views[0].case

    def edited(values: tuple[int, ...], index: int, new: int) -> tuple[int, ...]:
        if size is None:
            index = max(0, min(index, len(values) - 1))
            return (*values[:index], *values[index + 1 :])
        index = max(0, index)
        return (*values[:index], new, *values[index:])

    done = set()
    for view in node_views:
        index = axis - 2 if view.windowed else axis
        for name, values in view.lists.items():
            if name == "pads" and "axes" not in view.lists:
                half = len(values) // 2
                case = with_list(case, view, name, edited(values[:half], index, 0) + edited(values[half:], index, 0))
            elif name == "axes":
                case = with_list(case, view, name, [_moved(entry, rank, axis, size) for entry in values])
            elif name not in ("pads", "shape"):
                new = size if name.endswith(("image_shape", "output_shape")) else _FILL.get(name, 0)
                case = with_list(case, view, name, edited(values, index, new or 0))
        if "dims" in view.node.attrs:
            case = with_attribute(case, view.position, "dims", view.number("dims", 0) + (-1 if size is None else 1))
        if "axis" in view.attributes and (entry := _moved(view.number("axis", 1), rank, axis, size)) != 1:
            case = with_attribute(case, view.position, "axis", entry)
        elif "axis" in view.node.attrs:
            case = with_attribute(case, view.position, "axis", 1)
        for role in view.inputs.keys() - view.controls.keys() - {"samples"}:
            if (tensor := view.tensor(role)) is None or (name := view.inputs[role]) in done:
                continue
            done.add(name)
            if "block_shape" in view.lists:
                blocks = view.lists["block_shape"]
                if size is None and tensor.rank > 1 and index < len(blocks) and blocks[index] > 0:
                    case = with_shape(
                        case, name, (*tensor.shape[:-2], tensor.shape[-2] // blocks[index], tensor.shape[-1])
                    )
            elif role in ("x", "w") or tensor.rank >= max(rank - 1, 2):
                offset = min(tensor.rank - rank, 0) if role == "operand" or view.operator.dims else 0
                new = size if role == "x" else 1
                case = with_shape(case, name, edited(tensor.shape, axis + offset, new or 0))
    seconds = {
        name: replace(second, data=np.resize(second.data, edited(second.shape, axis, case.tensors[name].shape[-1])))
        for name, second in before.rerun.items()
        if size is None and second.rank == rank > case.tensors[name].rank > 0
    }
    case = replace(case, rerun={**case.rerun, **seconds})
    yield mended(case)
    yield case


def _moved(entry: int, rank: int, axis: int, size: int | None) -> int:
    """An axis number after `axis` has gone or come."""
    step = -1 if size is None else 1
    if entry < 0:
        return entry - step if entry + rank < axis else entry
    if entry > axis or (entry == axis and size is not None):
        return entry + step
    return entry
