"""Each operator as an expression in JAX. Sizes, pads and axes become literals, since JAX needs them while it traces."""

from collections.abc import Callable, Mapping, Sequence
from math import prod

import numpy as np

from convfuzz.harness.adapter.script import number
from convfuzz.harness.adapter.translating import UNSAYABLE, need, padded_axes
from convfuzz.oracles.model import Rule, is_float, limits
from convfuzz.oracles.node_view import LooseAxis, NodeView

Variables = Mapping[str, str]
"""The variable of each input, by its role."""

_STEPS = (Rule.STRIDE_POSITIVE, Rule.DILATION_POSITIVE)
_CHANNELS = (Rule.DTYPE_MATCH, Rule.WEIGHT_RANK, Rule.GROUP_POSITIVE, Rule.CHANNEL_MATCH, Rule.GROUP_DIVIDES)
# The other rules concern ONNX's own notation. XLA takes negative pads, and gives an empty result where no window fits.
SAYABLE: dict[str, tuple[Rule, ...]] = {
    "Conv": (*_STEPS, *_CHANNELS),
    "ConvTranspose": _STEPS,
    "MaxPool": (*_STEPS, Rule.KERNEL_POSITIVE),
    "AveragePool": (*_STEPS, Rule.KERNEL_POSITIVE),
    "Pad": (Rule.DTYPE_MATCH, Rule.OUTPUT_NEGATIVE, Rule.PAD_VALUE_SCALAR),
}
_NAMED_PADDING = {"SAME_UPPER": "SAME", "SAME_LOWER": "SAME_LOWER", "VALID": "VALID"}


def _padding(view: NodeView, leading: int = 0) -> str:
    """JAX's own word for it, where it has one. `leading` axes come before the spatial ones."""
    axes = padded_axes(view)
    word = _NAMED_PADDING.get(str(view.node.attrs.get("auto_pad")))
    if word and axes == view.axes:
        return ascii(word)
    return str([(0, 0)] * leading + [(axis.begin, axis.end) for axis in axes])


def _dilations(axes: Sequence[LooseAxis]) -> list[str]:
    dilations = tuple(axis.dilation for axis in axes)
    return [f"rhs_dilation={dilations}"] if {*dilations} - {1} else []


def _convolved(view: NodeView, x: str, w: str, *arguments: str) -> str:
    group = view.number("group", 1)
    groups = [f"feature_group_count={group}"] if group != 1 else []
    return f"lax.conv_general_dilated({', '.join([x, w, *arguments, *_dilations(view.axes), *groups])})"


def _strides(view: NodeView) -> str:
    return str(tuple(axis.stride for axis in view.axes))


def _per_channel(view: NodeView, variable: str, following: int) -> str:
    return f"{variable}.reshape{(-1, *[1] * (len(view.axes) + following))}"


def _with_bias(view: NodeView, given: Variables, sums: str) -> str:
    return f"{sums} + {_per_channel(view, given['bias'], 0)}" if "bias" in given else sums


def _conv(view: NodeView, given: Variables) -> str:
    x, w, bias = (view.tensor(role) for role in ("x", "w", "bias"))
    need(not (x and w and bias) or x.dtype != w.dtype or x.dtype == bias.dtype, UNSAYABLE)
    return _with_bias(view, given, _convolved(view, given["x"], given["w"], _strides(view), _padding(view)))


def _conv_integer(view: NodeView, given: Variables) -> str:
    """XLA has no zero points, and wants one type for both operands."""
    x, w = given["x"], given["w"]
    if len(given) > 2 or len({tensor.dtype for tensor in map(view.tensor, "xw") if tensor}) > 1:
        x, w = f"{x}.astype('int16')", f"{w}.astype('int16')"
    if "x_zero_point" in given:
        x += f" - {given['x_zero_point']}.reshape(())"
    if "w_zero_point" in given:
        w += f" - {_per_channel(view, given['w_zero_point'], 1)}"
    return _convolved(view, x, w, _strides(view), _padding(view), "preferred_element_type='int32'")


def _conv_transpose(view: NodeView, given: Variables) -> str:
    """As `lax.conv_transpose` does it, which has no groups: a convolution of the dilated input."""
    axes, group = padded_axes(view), view.number("group", 1)
    inputs, filters, *kernel = view.shape("w")
    w = f"jnp.flip({given['w']}, {tuple(range(2, 2 + len(axes)))})"
    if group == 1:
        w += ".swapaxes(0, 1)"
    else:
        w += f".reshape{(group, inputs // group, filters, *kernel)}.swapaxes(1, 2)"
        w += f".reshape{(group * filters, inputs // group, *kernel)}"
    padding = [(axis.span - 1 - axis.begin, axis.span - 1 - axis.end) for axis in axes]
    sums = _convolved(view, given["x"], w, str((1,) * len(axes)), str(padding), f"lhs_dilation={_strides(view)}")
    return _with_bias(view, given, sums)


def _im2col(view: NodeView, given: Variables) -> str:
    x = given["x"] if len(view.shape("x")) == 4 else f"{given['x']}[None]"
    window = [str(tuple(axis.kernel for axis in view.axes)), _strides(view), str([axis[4:] for axis in view.axes])]
    patches = f"lax.conv_general_dilated_patches({', '.join([x, *window, *_dilations(view.axes)])})"
    return f"{patches}.reshape({view.shapes[view.node.outputs[0]]})"


def _reduced(view: NodeView, x: str, start: str, function: str) -> str:
    kernel, strides, dilations = ((1, 1, *(axis[field] for axis in view.axes)) for field in (1, 2, 3))
    dilated = f", window_dilation={dilations}" if {*dilations} != {1} else ""
    return f"lax.reduce_window({x}, {start}, lax.{function}, {kernel}, {strides}, {_padding(view, 2)}{dilated})"


def _max_pool(view: NodeView, given: Variables) -> str:
    need(not any(view.node.outputs[1:]), "reduce_window gives no indices")
    dtype = view.case.tensors[view.origin("x") or ""].dtype
    return _reduced(view, given["x"], "-np.inf" if is_float(dtype) else f"np.{dtype}({limits(dtype)[0]})", "max")


def _average_pool(view: NodeView, given: Variables) -> str:
    """A window's elements are counted as Flax counts them, but in float32, which is exact where 16 bits are not."""
    x = given["x"]
    divisor = f"np.float32({prod(axis.kernel for axis in view.axes)})"
    if not view.number("count_include_pad", 0) and any(axis.begin or axis.end for axis in padded_axes(view)):
        divisor = _reduced(view, f"jnp.ones({(1, 1, *view.spatial)}, 'float32')", "0.0", "add")
    return f"({_reduced(view, x, '0.0', 'add')} / {divisor}).astype({x}.dtype)"


def _pad(view: NodeView, given: Variables) -> str:
    x, mode, margins = given["x"], view.node.attrs.get("mode", "constant"), view.margins
    value = f"jnp.zeros((), {x}.dtype)"
    if mode == "constant":
        if "value" in given:
            value = given["value"] + (".reshape(())" if view.shape("value") and prod(view.shape("value")) == 1 else "")
        elif "value" in view.node.attrs:
            with np.errstate(over="ignore"):
                value = f"jnp.float32({number(np.array(view.node.attrs['value'], np.float32)[()])}).astype({x}.dtype)"
        return f"lax.pad({x}, {value}, {[(edge.begin, edge.end, 0) for edge in margins]})"
    need(view.node.outputs[0] in view.shapes, UNSAYABLE)
    if any(min(edge.begin, edge.end) < 0 for edge in margins):
        x = f"lax.pad({x}, {value}, {[(min(edge.begin, 0), min(edge.end, 0), 0) for edge in margins]})"
    return f"jnp.pad({x}, {[(max(edge.begin, 0), max(edge.end, 0)) for edge in margins]}, {mode!a})"


def _slice(view: NodeView, given: Variables) -> str:
    shape, starts = view.shape("x"), view.lists["starts"]
    axes, steps = view.lists.get("axes", range(len(starts))), view.lists.get("steps", (1,) * len(starts))
    cuts = [":"] * len(shape)
    for axis, start, end, step in zip(axes, starts, view.lists["ends"], steps, strict=True):
        taken = range(shape[axis])[max(start, -shape[axis]) : end : step]
        cuts[axis] = f"{taken.start}:{taken.stop if taken.stop >= 0 else ''}:{step}" if taken else ":0"
    return f"{given['x']}[{', '.join(cuts)}]"


EXPRESSIONS: dict[str, Callable[[NodeView, Variables], str]] = {
    "Conv": _conv,
    "ConvInteger": _conv_integer,
    "ConvTranspose": _conv_transpose,
    "Im2Col": _im2col,
    **dict.fromkeys(("MaxPool", "GlobalMaxPool", "IntegerMaxPool"), _max_pool),
    **dict.fromkeys(("AveragePool", "GlobalAveragePool"), _average_pool),
    "Pad": _pad,
    # XLA's simplifier moves these across windows and pads, or folds them in.
    "Add": lambda view, given: f"{given['x']} + {given['operand']}",
    "Mul": lambda view, given: f"{given['x']} * {given['operand']}",
    "Relu": lambda view, given: f"jax.nn.relu({given['x']})",
    "Concat": lambda view, given: f"jnp.concatenate([{', '.join(given.values())}], {view.number('axis', 0)})",
    "Transpose": lambda view, given: f"jnp.transpose({given['x']}, {view.lists.get('perm')})",
    "Slice": _slice,
}
