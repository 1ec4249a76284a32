"""Changes to what a few operators add to a plain window, such as an activation or offsets. The cures share them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from convfuzz.oracles.model import Case, Floats, Tensor
from convfuzz.oracles.node_view import NodeView
from convfuzz.oracles.operators import Family
from convfuzz.strategies.edits.editing import with_attribute, with_input, with_list, with_tensors
from convfuzz.strategies.edits.unpooling import with_plain_indices

from .mutation import Mutation, action, choice

ACTIVATIONS = {
    "none": (),
    "Relu": (),
    "Clip": (0.0, 6.0),
    "LeakyRelu": (0.5,),
    "HardSigmoid": (0.25, 0.5),
    "Sigmoid": (),
    "Tanh": (),
    "HardSwish": (),
    "silu": (),
    "swish": (),
}
"""From the simplest, each with plain parameters. An operator takes only some of them."""
OFFSETS = {"zero": 0.0, "whole": 1.0, "fractional": 0.5}


def extra_mutations(case: Case, node_views: list[NodeView]) -> Iterator[Mutation]:
    for view in node_views:
        attrs, operator = view.node.attrs, view.operator
        if "activation" in attrs:
            held = activation(view)
            yield choice(f"{view.label}'s activation", held, tuple(ACTIVATIONS), partial(with_activation, view))
            if held in ACTIVATIONS:
                yield action(f"plain parameters for {view.label}'s activation", partial(with_activation, view, held))
        if sort := sort_of_offsets(view):
            yield choice(f"{view.label}'s offsets", sort, tuple(OFFSETS), partial(with_offsets, view))
            yield action(f"equal offsets for {view.label}", partial(with_offsets, view, sort))
        if operator.family is Family.MAX_UNPOOL and not operator.dims:
            yield action(f"plain indices for {view.label}", lambda view=view: [with_plain_indices(view)])  # type: ignore[misc]
        if "scales" in view.roles and "sizes" in view.lists:
            yield action(f"{view.label} by scales", partial(_by_scales, view, keeps_axes=True), restates=True)
        if "axes" in view.lists and ("crop_shape" in view.lists or "scales" in view.roles):
            yield action(f"{view.label}'s shape given for every axis", partial(for_every_axis, view), restates=True)


def activation(view: NodeView) -> str:
    return str(view.node.attrs.get("activation", "none"))


def with_activation(view: NodeView, name: str) -> Iterator[Case]:
    case = with_attribute(view.case, view.position, "activation", None if name == "none" else name)
    parameters = ACTIVATIONS.get(name)
    yield with_attribute(case, view.position, "activation_params", Floats(parameters) if parameters else None)


def sort_of_offsets(view: NodeView) -> str | None:
    if (offsets := view.tensor("offset")) is None:
        return None
    values = offsets.data.astype(np.float64)
    if not values.any():
        return "zero"
    return "whole" if (np.rint(values) == values).all() else "fractional"


def with_offsets(view: NodeView, sort: str) -> Iterator[Case]:
    if offsets := view.tensor("offset"):
        for sign in 1, -1:
            data = np.full(offsets.shape, sign * OFFSETS[sort] + 0.0).astype(offsets.data.dtype)
            yield with_tensors(view.case, {view.inputs["offset"]: replace(offsets, data=data)})


def for_every_axis(view: NodeView, _: int = 0) -> Iterator[Case]:
    """CenterCropPad or Resize without `axes`."""
    if "scales" in view.roles:
        yield from _by_scales(view, keeps_axes=False)
    sizes = list(view.shape("x"))
    for axis, size in zip(view.lists.get("axes", ()), view.lists.get("crop_shape", ()), strict=False):
        if -len(sizes) <= axis < len(sizes):
            sizes[axis] = size
    if "crop_shape" in view.lists:
        yield with_attribute(with_list(view.case, view, "crop_shape", sizes), view.position, "axes", None)


def _by_scales(view: NodeView, *, keeps_axes: bool) -> Iterator[Case]:
    """Unlike sizes, they stay right while the input shrinks."""
    before, after = view.shape("x"), view.output
    if len(before) == len(after) and all(before):
        scales = np.array(after, np.float32) / np.array(before, np.float32)
        axes = view.lists.get("axes") if keeps_axes else None
        case = with_attribute(view.case, view.position, "axes", axes)
        case = with_input(case, view, "scales", Tensor(scales[list(axes)] if axes else scales, constant=True))
        yield with_input(case, view, "sizes", None)
