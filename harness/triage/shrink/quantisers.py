"""The relations between scales and zero points on which runtimes choose other code, and how to restore each."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from convfuzz.oracles.model import INTEGERS, Array, Case, limits
from convfuzz.oracles.node_view import NodeView, node_views
from convfuzz.oracles.operators import Family
from convfuzz.strategies.edits.editing import pruned, views_of, with_node, with_shape, with_tensors

_KEEP_THE_GRID = (Family.POOL, Family.PAD, Family.REARRANGE)


def _dequantiser(view: NodeView) -> NodeView | None:
    """For a quantiser: the dequantiser before it, if between them data is only pooled, padded or moved."""
    source = view.source("x") if view.operator.family is Family.QUANTISATION and view.operator.quantises else None
    while source and source.operator.family in _KEEP_THE_GRID:
        source = source.source("x")
    return source if source and source.operator.dequantises else None


def _parameters(view: NodeView) -> tuple[list[float], list[float]]:
    scale, zero_point = view.tensor("scale"), view.tensor("zero_point")
    return scale.data.ravel().tolist() if scale else [], zero_point.data.ravel().tolist() if zero_point else [0]


def _with_parameters_of(case: Case, view: NodeView, source: NodeView) -> Case:
    """The very tensors, so that the two nodes shrink together."""
    return with_node(case, view.position, replace(view.node, inputs=(*view.node.inputs[:1], *source.node.inputs[1:])))


def requantises(view: NodeView) -> int | None:
    source = _dequantiser(view)
    return None if source is None else int(_parameters(source) != _parameters(view))


def with_the_inputs_parameters(view: NodeView, _: int = 0) -> Iterator[Case]:
    """The quantiser takes the dequantiser's, and so does the other half of its own pair."""
    source = _dequantiser(view)
    if source and source.node.inputs[1:] != view.node.inputs[1:]:
        case = _with_parameters_of(view.case, view, source)
        for quantiser, dequantiser in _pairs(view.case):
            if quantiser.position == view.position:
                case = _with_parameters_of(case, dequantiser, source)
        yield pruned(case)


def _pairs(case: Case) -> Iterator[tuple[NodeView, NodeView]]:
    for view in node_views(case, {}):
        source = view.source("x") if view.operator.dequantises else None
        if source and source.operator.family is Family.QUANTISATION and source.operator.quantises:
            yield source, view


def has_unequal_pair(case: Case) -> int | None:
    """Whether codes are dequantised with other parameters than they were made with."""
    return max((int(_parameters(first) != _parameters(second)) for first, second in _pairs(case)), default=None)


def without_zero_points_in_pairs(case: Case) -> Iterator[Case]:
    """One pair at a time, and both its halves together."""
    for pair in _pairs(case):
        changed = case
        for view in pair:
            changed = with_node(changed, view.position, replace(view.node, inputs=view.node.inputs[:2]))
        yield pruned(changed)


def with_equal_pairs(view: NodeView, _: int = 0) -> Iterator[Case]:
    case = view.case
    for quantiser, dequantiser in _pairs(case):
        case = _with_parameters_of(case, dequantiser, quantiser)
    yield pruned(case)


def _float_weights(case: Case) -> list[str]:
    """The constant ones that meet dequantised data."""
    if len(case.nodes) < 3:
        return []
    layers = [view for view in views_of(case) if (weight := view.tensor("w")) and weight.constant]
    return [view.inputs["w"] for view in layers if (source := view.source("x")) and source.operator.dequantises]


def has_float_weight(view: NodeView) -> int:
    return int(bool(_float_weights(view.case)))


def with_float_weights_fed(view: NodeView, _: int = 0) -> Iterator[Case]:
    case = view.case
    yield with_tensors(case, {name: replace(case.tensors[name], constant=False) for name in _float_weights(case)})


def _scale_of(view: NodeView, role: str) -> str:
    """The name of the scale by which an input was dequantised, or ""."""
    source = view.source(role)
    return source.inputs["scale"] if source and source.operator.dequantises and source.tensor("scale") else ""


def _bias_scales(view: NodeView) -> tuple[Array, Array] | None:
    """The bias's own scale, and that of the sums to which an integer kernel adds its codes."""
    names = [_scale_of(view, role) for role in ("x", "w", "bias")]
    if not all(names):
        return None
    x, w, bias = (view.case.tensors[name].data for name in names)
    if x.size != 1 or w.size not in (1, bias.size) or bias.dtype != np.float32:
        return None
    return bias, np.resize(x * w, bias.shape)


def has_other_bias_scale(view: NodeView) -> int | None:
    scales = _bias_scales(view)
    return None if scales is None else int((scales[0] != scales[1]).any())


def with_the_sums_scale(view: NodeView, _: int = 0) -> Iterator[Case]:
    """The same bias, as nearly as that scale can say it."""
    scales, source = _bias_scales(view), view.source("bias")
    if scales and source and (codes := source.tensor("x")) and codes.dtype in INTEGERS and scales[1].all():
        own, due = scales
        with np.errstate(all="ignore"):
            data = np.nan_to_num(np.rint(codes.data * (own.astype(np.float64) / due))).clip(*limits(codes.dtype))
        scale = view.case.tensors[source.inputs["scale"]]
        changed = {
            source.inputs["x"]: replace(codes, data=data.astype(codes.data.dtype)),
            source.inputs["scale"]: replace(scale, data=due),
        }
        yield with_tensors(view.case, changed)


def with_unit_scale(view: NodeView, role: str) -> Iterator[Case]:
    """The input's or the weight's scale becomes 1. The bias's and the result's follow, so that the codes stay."""
    case, own = view.case, _scale_of(view, role)
    quantisers = [each for each in views_of(case)[view.position :] if each.operator.quantises and each.tensor("scale")]
    names = {own, _scale_of(view, "bias"), *(each.inputs["scale"] for each in quantisers[:1])} - {""}
    if own and (unit := case.tensors[own].data).size == 1 and unit.dtype == np.float32 and unit.item() not in (0, 1):
        with np.errstate(all="ignore"):
            data = {name: np.asarray(case.tensors[name].data / unit.reshape(())) for name in names}
        yield with_tensors(case, {name: replace(case.tensors[name], data=data[name]) for name in names})


def with_scales_per_tensor(view: NodeView) -> Iterator[Case]:
    """The weight's and the bias's together, since a fusion takes them only alike."""
    case = view.case
    for source in filter(None, map(view.source, ("w", "bias"))):
        for role in "scale", "zero_point":
            if source.operator.dequantises and source.tensor(role):
                case = with_shape(case, source.inputs[role], ())
    yield case
