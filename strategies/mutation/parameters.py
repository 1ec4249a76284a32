"""Changes to scales and zero points. 8-bit kernels have paths for a zero point of 0 and for one scale per channel."""

from collections.abc import Sequence
from dataclasses import replace
from math import log2, sqrt

import numpy as np

from convfuzz.oracles.model import Case
from convfuzz.oracles.node_view import NodeView
from convfuzz.oracles.operators import Family
from convfuzz.strategies.edits.editing import Impossible, views_of, with_attribute, with_tensors
from convfuzz.strategies.engine import Choices, cast, sample


def _parameters(views: Sequence[NodeView], view: NodeView, role: str) -> tuple[NodeView, dict[str, str]]:
    """The node that takes the scale and the zero point of an input, and the names of those that are given."""
    source = next((each for each in views if each.node.outputs[0] == view.inputs.get(role)), view)
    prefix = f"{role}_" if source is view else ""
    parts = {part: source.inputs.get(prefix + part, "") for part in ("scale", "zero_point")}
    return source, {part: name for part, name in parts.items() if name in view.case.tensors}


def toggle_zero_point(c: Choices, case: Case) -> Case:
    """The input's zero point becomes 0, or ceases to be."""
    views = views_of(case)
    view = next((view for view in views if view.operator.family is not Family.QUANTISATION), None)
    name = _parameters(views, view, "x")[1].get("zero_point") if view else None
    if name is None:
        raise Impossible
    tensor = case.tensors[name]
    code = 0 if tensor.data.any() else c.between(1, 64)
    return with_tensors(case, {name: replace(tensor, data=np.full_like(tensor.data, code))})


def toggle_per_channel(c: Choices, case: Case) -> Case:
    """The weight gets a scale for each output channel, or one for all. A bias's scale follows."""
    views = views_of(case)
    view = next(view for view in views if "w" in view.roles)
    scale = _parameters(views, view, "w")[1].get("scale")
    if scale is None:
        raise Impossible
    shape = () if case.tensors[scale].rank else (view.out_channels or 0,)
    factors = sample(c, np.array([1, 0.5, 0.25]), shape) if shape else 1
    for role in "w", "bias":
        source, names = _parameters(views, view, role)
        for part, name in names.items():
            tensor = case.tensors[name]
            data = np.full(shape, tensor.data.flat[0]) * (factors if part == "scale" else 1)
            case = with_tensors(case, {name: replace(tensor, data=cast(np.asarray(data), tensor.dtype))})
        if source is not view:
            axis = int(role == "w" and view.transposed)
            case = with_attribute(case, source.position, "axis", axis if shape else None)
    return case


def _spread(terms: int) -> int:
    """The power of two by which a sum of so many products of codes exceeds one product."""
    return round(log2(sqrt(terms) * (1 + sqrt(terms) / 8)))


def with_rescaled_output(case: Case, views: Sequence[NodeView], before: int, after: int) -> Case:
    """Follow a change in the number of terms, or the codes would all saturate or all be the zero point.

    `views` starts at the convolution. A shortcut that is added to its result is scaled with it.
    """
    factor = 2.0 ** (_spread(after) - _spread(before))
    names = {view.inputs.get(view.operator.output_scale or "") for view in views}
    every_view = views_of(case)
    names |= {_parameters(every_view, view, "operand")[1].get("scale") for view in views}
    scales = {name: tensor for name, tensor in case.tensors.items() if name in names}
    return with_tensors(case, {name: replace(t, data=cast(t.data * factor, t.dtype)) for name, t in scales.items()})
