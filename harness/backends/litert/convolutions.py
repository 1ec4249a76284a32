"""LiteRT's convolutions: plain, depthwise, transposed and 3-D, in float32 and in 8 bits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from convfuzz.harness.adapter.translating import UNSAYABLE, need
from convfuzz.oracles.model import Array, Tensor
from convfuzz.oracles.node_view import LooseAxis, NodeView

from .conversion import Conversion, Ending, code_type, quantisation_of, relabelled
from .graph import Graph, Quantisation, Value
from .windows import SAME, VALID, axes_of, is_same, padded, per_axis

_Parameter = tuple[Tensor, Quantisation | None]


class _Filters(NamedTuple):
    """As the kernel takes them, but with the axes that the case has."""

    w: Tensor
    bias: Tensor | None
    quantisation: Quantisation | None = None


def convolution(conversion: Conversion, view: NodeView) -> None:
    """Conv and ConvTranspose."""
    ending = conversion.ending(view, activates=True)
    w = conversion.parameter(view, "w")
    bias = conversion.parameter(view, "bias") if "bias" in view.inputs else None
    label, quantiser = conversion.label(view), ending.quantiser
    if label and quantiser and (filters := _integer_filters(view, label, w, bias)):
        y = Value("", code_type(quantiser), (), quantisation_of(quantiser))
        _in_integers(conversion, view, conversion.codes(view), filters, y, ending)
        return
    x, ending = conversion.operand(view), ending._replace(quantiser=None)
    need(x.dtype == "float32", "a convolution of real numbers is in float32")
    # XNNPACK takes float16 constants beside float32 data.
    need(not any(each and each[0].constant and each[0].dtype == "float16" for each in (w, bias)), UNSAYABLE)
    conversion.graph.emulated |= w[1] is not None
    filters = _Filters(_real(*w), _real(*bias) if bias else None)
    conversion.finish(ending, _convolved(conversion.graph, view, x, filters, conversion.result(ending, x), ending))


def qlinear_conv(conversion: Conversion, view: NodeView) -> None:
    x = conversion.named(view.inputs["x"], quantisation_of(view, "x_"))
    w, bias, zero_point = (view.tensor(role) for role in ("w", "bias", "y_zero_point"))
    assert w is not None
    assert zero_point is not None
    assert x.quantisation is not None
    weight = w, quantisation_of(view, "w_")
    filters = _integer_filters(view, (x.dtype, x.quantisation), weight, (bias, None) if bias else None)
    need(filters, "an 8-bit convolution has two spatial axes, and weights that are per tensor or within ±127")
    assert filters is not None
    y = Value("", zero_point.dtype, (), quantisation_of(view, "y_"))
    _in_integers(conversion, view, x, filters, y, Ending("", view, None))


def _in_integers(conversion: Conversion, view: NodeView, x: Value, filters: _Filters, y: Value, ending: Ending) -> None:
    assert x.quantisation is not None
    assert filters.quantisation is not None
    assert y.quantisation is not None
    units = x.quantisation.scales[0] / y.quantisation.scales[0]
    conversion.graph.multipliers += [units * scale for scale in filters.quantisation.scales]
    x = conversion.retyped(x, filters.w.dtype)
    sums = _convolved(conversion.graph, view, x, filters, conversion.result(ending, relabelled(y, x.dtype)), ending)
    conversion.finish(ending, conversion.retyped(sums, y.dtype))


def _along(quantisation: Quantisation, rank: int) -> tuple[Array, Array]:
    """The scales and zero points, ready to broadcast."""
    shape = [-1 if axis == quantisation.axis else 1 for axis in range(rank)]
    return np.array(quantisation.scales, np.float32).reshape(shape), np.reshape(quantisation.zero_points, shape)


def _real(tensor: Tensor, quantisation: Quantisation | None) -> Tensor:
    if quantisation is None:
        return tensor
    need("int" in tensor.dtype, "codes are integers")
    scales, zero_points = _along(quantisation, tensor.rank)
    with np.errstate(over="ignore"):
        return Tensor((tensor.data.astype(int) - zero_points).astype(np.float32) * scales, constant=tensor.constant)


def _integer_filters(
    view: NodeView, x: tuple[str, Quantisation], weight: _Parameter, bias: _Parameter | None
) -> _Filters | None:
    """LiteRT's specification wants int8 weights within ±127 and no zero point. Its older uint8 kernels take one."""
    w, quantisation = weight
    if quantisation is None or w.dtype not in ("int8", "uint8") or w.rank > 4:
        return None
    if not quantisation.is_per_tensor and quantisation.axis != view.transposed:
        return None
    centred = w.data.astype(int) - _along(quantisation, w.rank)[1]
    is_older = x[0] == w.dtype == "uint8" and quantisation.is_per_tensor
    if abs(centred).max(initial=0) <= 127 and not is_older:
        codes, quantisation = (
            centred.astype(np.int8),
            quantisation._replace(zero_points=(0,) * len(quantisation.scales)),
        )
    elif quantisation.is_per_tensor:
        shift = 128 * (w.dtype == "int8")
        codes = (w.data.astype(int) + shift).astype(np.uint8)
        quantisation = quantisation._replace(zero_points=(quantisation.zero_points[0] + shift,))
    else:
        return None
    if bias is None:
        return _Filters(Tensor(codes, constant=w.constant), None, quantisation)
    sums = _in_units_of_sums(*bias, _bias_scales(x[1], quantisation))
    return _Filters(Tensor(codes, constant=w.constant), sums, quantisation) if sums else None


def _bias_scales(x: Quantisation, w: Quantisation) -> Array:
    with np.errstate(all="ignore"):
        return np.float32(x.scales[0]) * np.array(w.scales, np.float32)


def _in_units_of_sums(bias: Tensor, quantisation: Quantisation | None, units: Array) -> Tensor | None:
    if quantisation is not None:
        is_in_units = (np.array(quantisation.scales, np.float32) == units).all() and not any(quantisation.zero_points)
        return bias if bias.dtype == "int32" and is_in_units else None
    if bias.dtype == "int32":
        return bias
    with np.errstate(all="ignore"):
        sums = np.rint(bias.data.astype(np.float64) / units)
    return Tensor(sums.astype(np.int32), constant=bias.constant) if (abs(sums) < 2**30).all() else None


def _convolved(graph: Graph, view: NodeView, x: Value, filters: _Filters, y: Value, ending: Ending) -> Value:
    axes, group, w = axes_of(view), view.number("group", 1), filters.w.data
    w = w[:, :, None] if w.ndim == 3 else w
    is_3d = len(axes) == 3
    is_depthwise = not view.transposed and not is_3d and group > 1 and (x.shape[-1], w.shape[1]) == (group, 1)
    need(group == 1 or not (is_3d or view.transposed), "a 3-D or transposed convolution has no groups")
    if not view.output and group * w.shape[1] != x.shape[-1] and not view.transposed:
        # The number of groups follows from the shapes.
        need(w.shape[1] and x.shape[-1] % w.shape[1], UNSAYABLE)
    options: dict[str, int | float | str] = {**per_axis("stride{}", [axis.stride for axis in axes]), **ending.options}
    dilations = [axis.dilation for axis in axes]
    if view.transposed and not is_3d:
        need({*dilations} == {1}, "a 2-D transposed convolution has no dilation")
    else:
        options |= per_axis("dilation{}Factor", dilations)
    order: tuple[int, ...]
    if is_3d:
        code, kind, order = "CONV_3D_TRANSPOSE" if view.transposed else "CONV_3D", "Conv3D", (2, 3, 4, 1, 0)
    elif view.transposed:
        code, kind, order = "TRANSPOSE_CONV", "TransposeConv", (1, 2, 3, 0)
    elif is_depthwise:
        code, kind, order = "DEPTHWISE_CONV_2D", "DepthwiseConv2D", (1, 2, 3, 0)
        options["depthMultiplier"] = w.shape[0] // group
    else:
        code, kind, order = "CONV_2D", "Conv2D", (0, 2, 3, 1)
    quantisation = filters.quantisation and filters.quantisation._replace(axis=3 if is_depthwise else 0)
    weight = graph.given("filter", w.transpose(order), constant=filters.w.constant, quantisation=quantisation)
    bias = _bias(graph, view, x, filters)
    traits = _traits(axes, group > 1 and not is_depthwise, quantisation)
    if view.transposed:
        same, whole, starts = _transposed_window(view, axes, y)
        inputs = [graph.integers("output_shape", whole.shape), weight, x, bias]
    else:
        same, whole, starts = is_same(view, axes), y, []
        inputs = [x if same else padded(graph, x, axes), weight, bias]
    sums = graph.apply(code, inputs, whole, {f"{kind}Options": {"padding": SAME if same else VALID, **options}}, traits)
    if whole.shape == y.shape:
        return sums
    graph.emulated = True
    return graph.apply("SLICE", [sums, graph.integers("begin", starts), graph.integers("size", y.shape)], y)


def _bias(graph: Graph, view: NodeView, x: Value, filters: _Filters) -> Value:
    """The converter always gives one."""
    zeros = np.zeros(view.out_channels or 0, "int32" if filters.quantisation else x.dtype)
    bias = filters.bias or Tensor(zeros, constant=True)
    need(bias.rank == 1 or bias.data.size != zeros.size, UNSAYABLE)  # The kernels only count its elements.
    quantisation = None
    if x.quantisation and filters.quantisation:
        scales = _bias_scales(x.quantisation, filters.quantisation)
        need(((scales >= np.finfo(np.float32).tiny) & np.isfinite(scales)).all(), "a scale is positive")
        quantisation = Quantisation(tuple(scales.tolist()), (0,) * len(scales))
    return graph.given("bias", bias.data, constant=bias.constant, quantisation=quantisation)


def _traits(axes: Sequence[LooseAxis], is_grouped: bool, quantisation: Quantisation | None) -> list[str]:
    """What the kernels branch on."""
    kernel = {axis.kernel for axis in axes}
    has = {
        "grouped": is_grouped,
        "dilated": any(axis.dilation > 1 for axis in axes),
        "pointwise": kernel == {1},
        "3-tap": kernel == {3},
        "per-channel": quantisation is not None and not quantisation.is_per_tensor,
    }
    return [trait for trait, present in has.items() if present]


def _transposed_window(view: NodeView, axes: Sequence[LooseAxis], y: Value) -> tuple[bool, Value, list[int]]:
    """Whether it is SAME, the result to ask for, and where the node's own lies in that.

    The operator is the gradient of a SAME or VALID convolution, so it takes only a size that leads to its input.
    """
    if not view.output:
        sizes = [max(axis.size * axis.stride, 1) for axis in axes]
        whole = y._replace(shape=(view.shape("x")[0], *sizes, view.out_channels or 0))
        return True, whole, [0] * len(whole.shape)
    pairs = list(zip(axes, y.shape[1:-1], strict=True))
    if all(
        -(-size // axis.stride) == axis.size and axis.begin == max(axis.begin + axis.end, 0) // 2
        for axis, size in pairs
    ):
        return True, y, []
    need(all(-axis.end < axis.stride for axis in axes), "a transposed convolution grows by less than its stride")
    sizes = [axis.begin + size + max(axis.end, 0) for axis, size in pairs]
    return False, y._replace(shape=(y.shape[0], *sizes, y.shape[-1])), [0, *(axis.begin for axis in axes), 0]
