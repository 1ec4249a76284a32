"""Operators between DequantizeLinear and QuantizeLinear, which runtimes compute with one integer kernel."""

import numpy as np

from convfuzz.oracles.model import Array, Shape

from .engine import Choices, Draft, Step, sizes
from .engine.values import cast, integers, uniform
from .families.convolution import Convolution
from .families.integer_layers import draw_integer_layer
from .families.pooling import Pool, draw_pooling
from .families.quantisation import full_range, scales, zero_points
from .near_misses import distance, magnitude, near, near_code, near_zero
from .ops.adaptive_pools import draw_adaptive
from .ops.pad import add_pad, draw_margins
from .ops.qlinear_conv import quantised_operands

_PER_AXIS_OPSET = 13


def between_quantisers(draft: Draft, weight_axis: int = 0) -> Draft:
    """Each input with a scale is dequantised. Without one of its own, the result takes the input's parameters."""
    arrays, dequantisers = draft.arrays, []
    for step in draft.steps:
        for position, name in enumerate(step.inputs):
            if f"{name}_scale" in arrays:
                inputs = [part for part in (name, f"{name}_scale", f"{name}_zero_point") if part in arrays]
                dequantiser = Step("DequantizeLinear", inputs, outputs=(f"real_{name}",))
                if arrays[f"{name}_scale"].ndim:
                    dequantiser.attrs["axis"] = weight_axis if name == "w" else 0
                dequantisers.append(dequantiser)
                step.inputs[position] = f"real_{name}"
    draft.steps[:0] = dequantisers
    side = "y" if "y_scale" in arrays else "x"
    append_step(draft, Step("QuantizeLinear", ["", f"{side}_scale", f"{side}_zero_point"]))
    return draft


def append_step(draft: Draft, step: Step) -> None:
    """As `Draft.then`, but each result on the way has a name of its own."""
    name = "t" if all("t" not in each.outputs for each in draft.steps) else draft.steps[-1].op.lower()
    draft.steps[-1].outputs = (name,)
    step.inputs[0] = name
    draft.steps.append(step)


def _rescale(arrays: dict[str, Array], of_x: float, of_w: float) -> None:
    """The same codes, in other units."""
    for name, factor in ("x_scale", of_x), ("w_scale", of_w), ("y_scale", of_x * of_w):
        arrays[name] = np.asarray(arrays[name] * np.float32(factor))


def _convolution(c: Choices, op: str, layer: Convolution, arrays: dict[str, Array], since: int = 10) -> Draft:
    _rescale(arrays, magnitude(c, -14, 4), magnitude(c, -14, 2))
    if "bias" in arrays:
        unit = np.asarray(arrays["x_scale"] * arrays["w_scale"])
        if c.chance(25):
            arrays["bias"] = cast(arrays["bias"] * unit * uniform(c, arrays["bias"].shape, 0.5, 1), "float32")
        else:
            arrays["bias_scale"] = near(c, unit, distance(c, 70))
            if c.chance(60):
                arrays["bias_zero_point"] = integers(c, unit.shape, "int32", 0, 0)
    opset = c.opset(_PER_AXIS_OPSET if arrays["w_scale"].ndim else since)
    return Draft(opset, [layer.step(c, op, [name for name in ("x", "w", "bias") if name in arrays])], arrays)


def conv(followers: tuple[str, ...], c: Choices) -> Draft:
    # Networks add a shortcut to images, and that is where torch fuses it.
    adds = "Add" in followers
    layer = draw_integer_layer(c, rank=2 if adds and c.chance(90) and c.allows_rank(2) else None)
    arrays = quantised_operands(c, layer, symmetric=85 if adds else 50)
    draft = _convolution(c, "Conv", layer, arrays)
    for op in followers:
        step = Step(op, [""])
        if op == "Add":
            dtype = str(arrays["y_zero_point"].dtype)
            arrays["operand"] = full_range(c, layer.y, dtype)
            arrays["operand_scale"] = np.asarray(arrays["y_scale"] * np.float32(c.pick((1, 0.5, 0.25, 0.37))))
            arrays["operand_zero_point"] = zero_points(c, (), dtype)
            step.inputs.append("operand")
        append_step(draft, step)
    return between_quantisers(draft)


def conv_transpose(c: Choices) -> Draft:
    layer = draw_integer_layer(c, transposed=True)
    axes = layer.window.axes
    # A grouped weight has no axis with one entry for each output channel.
    arrays = quantised_operands(c, layer, per_channel=20 if layer.group == 1 else 0, symmetric=65)
    arrays["w"] = arrays["w"].reshape(layer.x[1], layer.filters, *layer.window.kernel)
    # Before opset 11 the text disagrees with itself on which side loses the odd element.
    draft = _convolution(c, "ConvTranspose", layer, arrays, since=11)
    if c.may("output_padding", 30):
        draft.steps[0].attrs["output_padding"] = tuple(c.below(min(axis.stride, 8)) for axis in axes)
    return between_quantisers(draft, weight_axis=1)


def _activation(c: Choices, shape: Shape, requantises: int) -> dict[str, Array]:
    """`requantises` is the percentage of cases in which the result has parameters of its own."""
    dtype = c.dtype(("uint8", "uint8", "int8"))
    scale = np.asarray(scales(c, ()) * np.float32(magnitude(c) * (-1 if c.chance(3) else 1)))
    arrays = {"x": full_range(c, shape, dtype), "x_scale": scale, "x_zero_point": zero_points(c, (), dtype)}
    if c.chance(requantises):
        arrays["y_scale"] = near(c, scale, c.pick(("on", "beside", "far")))
        arrays["y_zero_point"] = near_code(c, arrays["x_zero_point"], c.pick(("on", "on", "beside", "far")))
    return arrays


def pool(kind: Pool, requantises: int, c: Choices) -> Draft:
    opset = c.opset(10)
    pooling = draw_pooling(c, kind, opset)
    return between_quantisers(Draft(opset, [pooling.step], _activation(c, pooling.x, requantises)))


def adaptive_pool(c: Choices) -> Draft:
    step, shape = draw_adaptive(c, "AdaptiveAvgPool")
    return between_quantisers(Draft(c.opset(10), [step], _activation(c, shape, 0)))


def pad(c: Choices) -> Draft:
    opset = c.opset(10)
    shape = sizes.any_shape(c, c.tensor_rank({3: 25, 4: 50, 5: 15, 2: 10}))
    mode = c.among({"constant": 48, "reflect": 36, "edge": 8, "wrap": 8 if opset >= 19 else 0}, c.allows_mode)
    draft = Draft(opset, [], _activation(c, shape, 15))
    fill = cast(uniform(c, (), -150, 150) * draft.arrays["x_scale"], "float32") if c.chance(50) else None
    if fill is not None and c.chance(35):
        fill = cast(np.array(near_zero(c, 100 * float(draft.arrays["x_scale"]), distance(c, 30))), "float32")
    draft.steps.append(add_pad(c, draft, draw_margins(c, shape, mode), mode, fill, axes_rate=15))
    return between_quantisers(draft)
