"""Changes that leave the sizes alone: layouts, gradients, bias, type and what is known at load; and fresh values."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from convfuzz.oracles.model import DTYPES, FLOATS, Array, Case, Layout, Tensor
from convfuzz.oracles.node_view import NodeView
from convfuzz.oracles.operators import Family, traits_of
from convfuzz.oracles.schema import NEWEST_OPSET
from convfuzz.strategies.edits.editing import Impossible, views_of, with_input, with_node, with_tensors
from convfuzz.strategies.engine import Choices, Data, cast, integers
from convfuzz.strategies.engine.upstream import upstream_for
from convfuzz.strategies.families.quantisation import full_range

from .parameters import toggle_per_channel, toggle_zero_point

Edit = Callable[[Choices, Case], Case]

_LAYOUTS: Mapping[Layout, int] = {"contiguous": 40, "channels_last": 44, "strided": 8, "offset": 8}
_FLOAT_TYPES = {"float32": 55, "bfloat16": 22, "float16": 16, "float64": 7}
_NARROW_INT8 = 64
_NARROW_UINT8 = 127


def _origins(views: Sequence[NodeView], *roles: str) -> Iterator[str]:
    for view in views:
        for role in roles:
            if name := view.origin(role):
                yield name


def _convolution(views: Sequence[NodeView]) -> NodeView | None:
    return next((view for view in views if "w" in view.roles), None)


def _other_layout(c: Choices, tensor: Tensor) -> Tensor:
    return replace(tensor, layout=c.weighted({name: n for name, n in _LAYOUTS.items() if name != tensor.layout}))


def _set_layout(c: Choices, case: Case) -> Case:
    names = dict.fromkeys(_origins(views_of(case), "x", "w", "operand"))
    images = [name for name in names if case.tensors[name].rank > 2] or list(names)
    if case.upstream is not None and c.chance(30):
        return replace(case, upstream=_other_layout(c, case.upstream))
    name = c.pick(images)
    return with_tensors(case, {name: _other_layout(c, case.tensors[name])})


def _toggle_gradients(c: Choices, case: Case) -> Case:
    if case.upstream is not None:
        return replace(case, upstream=None)
    dtype = case.tensors[case.nodes[0].inputs[0]].dtype
    return replace(
        case,
        upstream=Tensor(
            upstream_for(c, case, dtype), layout=c.weighted(_LAYOUTS) if c.allows("layouts") else "contiguous"
        ),
    )


def _toggle_constant_weights(c: Choices, case: Case) -> Case:
    """Constant weights are packed ahead of time, for other kernels than those that take them as they come."""
    name = next(_origins(views_of(case), "w"))
    tensor = case.tensors[name]
    return with_tensors(case, {name: replace(tensor, constant=not tensor.constant, declared="static")})


def _toggle_static_shape(c: Choices, case: Case) -> Case:
    name = views_of(case)[-1].origin("x")
    if name is None:
        raise Impossible
    tensor = replace(case.tensors[name], constant=False)
    return with_tensors(case, {name: replace(tensor, declared="symbolic" if tensor.declared == "static" else "static")})


def toggle_bias(c: Choices, case: Case) -> Case:
    views = views_of(case)
    view = _convolution(views)
    assert view is not None
    if "bias" in view.inputs:
        return with_input(case, view, "bias", None)
    w = case.tensors[next(_origins([view], "w"))]
    shape = (view.out_channels or 0,)
    if view.tensor("w"):
        dtype = w.dtype if w.dtype in FLOATS else "int32"
        return with_input(case, view, "bias", Tensor(np.zeros(shape, DTYPES[dtype]), constant=w.constant))
    return _with_dequantised_bias(case, views, view, Tensor(np.zeros(shape, np.int32), constant=w.constant))


def _with_dequantised_bias(case: Case, views: Sequence[NodeView], view: NodeView, codes: Tensor) -> Case:
    """A fusion takes a bias whose scale is the product of the input's and the weight's."""
    scales = {each.node.outputs[0]: each.tensor("scale") for each in views}
    x_scale, w_scale = scales.get(view.inputs["x"]), scales.get(view.inputs["w"])
    if x_scale is None or w_scale is None or x_scale.rank or case.tensors.keys() & {"bias", "bias_scale"}:
        raise Impossible
    data = x_scale.data * w_scale.data
    scale = replace(w_scale, data=np.resize(data, codes.shape) if data.ndim else data)
    source = next(each.node for each in views if each.node.outputs[0] == view.inputs["w"])
    attrs = {"axis": 0} if scale.rank else {}
    dequantise = replace(source, inputs=("bias", "bias_scale"), outputs=("real_bias",), attrs=attrs)
    case = with_node(case, view.position, replace(view.node, inputs=(*view.node.inputs[:2], "real_bias")))
    nodes = (*case.nodes[: view.position], dequantise, *case.nodes[view.position :])
    return replace(case, nodes=nodes, tensors={**case.tensors, "bias": codes, "bias_scale": scale})


def _set_float_type(c: Choices, case: Case) -> Case:
    old = case.tensors[case.nodes[0].inputs[0]].dtype
    new = c.dtype({dtype: share for dtype, share in _FLOAT_TYPES.items() if dtype != old})
    operators = [traits_of(node) for node in case.nodes]
    opsets = filter(c.allows_opset, range(case.opset, NEWEST_OPSET + 1))
    opset = next((opset for opset in opsets if all(new in each.dtypes(opset) for each in operators)), case.opset)
    changed = {name: replace(t, data=cast(t.data, new)) for name, t in case.tensors.items() if t.dtype == old}
    return replace(with_tensors(case, changed), opset=opset)


def _flip_signedness(c: Choices, case: Case) -> Case:
    """Activations go from uint8 to int8 or back, and their zero points with them."""
    views = views_of(case)
    weights = set(_origins(views, "w", "w_zero_point"))
    for view in views:
        if view.origin("x") in weights:
            weights.update(view.inputs.values())
    if any(case.tensors[name].dtype == "uint8" for name in weights & case.tensors.keys()):
        raise Impossible
    other = {"uint8": np.int8, "int8": np.uint8}
    changed = {
        name: replace(tensor, data=np.asarray(tensor.data.view(np.uint8) ^ np.uint8(128)).view(other[tensor.dtype]))
        for name, tensor in case.tensors.items()
        if tensor.dtype in other and name not in weights
    }
    return with_tensors(case, changed)


def edits_of(c: Choices, case: Case, views: Sequence[NodeView]) -> Mapping[Edit, int]:
    """The changes that suit a case, with their shares."""
    edits: dict[Edit, int] = {_set_layout: 20, _toggle_static_shape: 2}
    dtype = case.tensors[case.nodes[0].inputs[0]].dtype
    if dtype in FLOATS and all(view.operator.differentiable for view in views):
        edits[_toggle_gradients] = 7
    if any("w" in view.roles and "bias" in view.roles for view in views):
        edits[toggle_bias] = 5
    convolves = _convolution(views) is not None
    if convolves:
        edits[_toggle_constant_weights] = 2
    if dtype in ("uint8", "int8"):
        edits |= {_flip_signedness: 3, toggle_zero_point: 4}
        if convolves:
            edits[toggle_per_channel] = 4
    elif dtype in FLOATS and not any(view.operator.family is Family.QUANTISATION for view in views):
        edits[_set_float_type] = 4
    allowed: dict[Edit, bool] = {
        _set_layout: c.allows("layouts"),
        _toggle_static_shape: c.allows("dynamic_shapes"),
        _toggle_gradients: c.allows("gradients"),
        toggle_bias: c.allows("bias"),
        _toggle_constant_weights: c.allows("fed_parameters"),
        toggle_per_channel: c.allows("per_axis_scales"),
        _flip_signedness: c.allows_dtype("uint8") and c.allows_dtype("int8"),
        _set_float_type: sum(map(c.allows_dtype, _FLOAT_TYPES)) > 1,
    }
    return {edit: share for edit, share in edits.items() if allowed.get(edit, True)}


def _values(c: Choices, data: Data, tensor: Tensor, parent: Tensor | None, peak: int) -> Array:
    if tensor.dtype == "int8" and parent is not None and np.abs(parent.data, dtype=int).max(initial=0) <= _NARROW_INT8:
        # Beyond this some kernels are documented to saturate. Whoever drew the parent knew whether to go there.
        return integers(c, tensor.shape, "int8", -_NARROW_INT8, _NARROW_INT8)
    if tensor.dtype == "uint8" and parent is not None and parent.data.max(initial=0) <= _NARROW_UINT8:
        return integers(c, tensor.shape, "uint8", 0, _NARROW_UINT8, zeros=0)
    if tensor.data.itemsize == 1 and "int" in tensor.dtype:
        return full_range(c, tensor.shape, tensor.dtype)
    if tensor.dtype not in FLOATS:
        return integers(c, tensor.shape, tensor.dtype, -100 * peak, 100 * peak)
    return replace(data, dtype=tensor.dtype).plain(c, tensor.shape, peak)


def with_fresh_values(c: Choices, case: Case, parent: Case) -> Case:
    """Input, weight, bias and operand are drawn again. Scales, zero points and statistics stay."""
    views = views_of(case)
    data = Data("float32", "real" if c.chance(10) else "integers")
    values: dict[str, Array] = {}
    if convolution := _convolution(views):
        x, w = _origins([convolution], "x", "w")
        if (dtype := case.tensors[w].dtype) in FLOATS and case.tensors[x].dtype == dtype:
            shapes = case.tensors[x].shape, case.tensors[w].shape
            headroom = 1 if convolution is views[-1] else 4
            values[x], values[w] = replace(data, dtype=dtype).factors(c, *shapes, _terms(convolution), headroom)
    for name in _origins(views, "x", "w", "bias", "operand"):
        if name not in values:
            tensor = case.tensors[name]
            peak = 3 if convolution and tensor.dtype in FLOATS else 100
            values[name] = _values(c, data, tensor, parent.tensors.get(name), peak)
    case = with_tensors(case, {name: replace(case.tensors[name], data=array) for name, array in values.items()})
    if case.upstream is None:
        return case
    dtype = case.tensors[case.nodes[0].inputs[0]].dtype
    return replace(case, upstream=replace(case.upstream, data=upstream_for(c, case, dtype)))


def _terms(view: NodeView) -> int:
    """The products in one output element."""
    return int(np.prod(view.shape("w"))) // max(view.out_channels or 1, 1)
