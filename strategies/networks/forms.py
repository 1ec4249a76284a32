"""A layer as the nodes and tensors that frameworks and exporters make of it."""

from dataclasses import replace
from math import log2, sqrt

import numpy as np

from convfuzz.oracles.model import Array, Attribute, Case, Layout, Tensor
from convfuzz.oracles.operators import Family, operator_named
from convfuzz.strategies.catalog import Chain
from convfuzz.strategies.engine import Choices, Data, Draft, Step, Window, cast, integers, sample
from convfuzz.strategies.engine.sizes import MOST_ELEMENTS
from convfuzz.strategies.engine.upstream import dense_upstream
from convfuzz.strategies.engine.windows import confine
from convfuzz.strategies.families.gradients import exact_upstream
from convfuzz.strategies.families.layer import Layer
from convfuzz.strategies.families.pooling import counts_pads
from convfuzz.strategies.families.quantisation import full_range, scales
from convfuzz.strategies.ops.pad import add_pad, padded_shape
from convfuzz.strategies.quantised_chains import append_step, between_quantisers

from .tracing import NetworkLayer

_TYPES = {"float32": 55, "bfloat16": 25, "float16": 20}
_CODE_TYPES = {"uint8": 75, "int8": 25}
_OPSETS = (13, 17, 17, 18, 20, 21, 22)
_BFLOAT16_OPSET = 22
_RANGES = {(255, 64): 55, (127, 127): 20, (255, 127): 25}
"""The largest activation and weight. Quantisers offer to halve either, since kernels without VNNI saturate on both."""
_IMAGES = ("x", "w", "operand")

_INTEGER_FORMS = ("QLinearConv", "ConvInteger")
_QUANTISERS = ("DequantizeLinear", "QuantizeLinear")


def core_of(chain: Chain) -> str:
    """The kind of layer that a chain runs. A Pad alone is taken from in front of a convolution."""
    op = next((op for op in chain if op not in ("Pad", *_QUANTISERS)), "Conv")
    return "Conv" if op in _INTEGER_FORMS else op


def suits(source: NetworkLayer, chain: Chain) -> bool:
    if source.op != core_of(chain):
        return False
    pads = source.sizes().window.pads
    if chain == ("Pad",):
        return source.mode != "constant" or pads[: len(pads) // 2] != pads[len(pads) // 2 :]
    return chain[0] != "Pad" or any(pads)


def is_supported(c: Choices, source: NetworkLayer, chain: Chain) -> bool:
    """Whether its sizes are. A bias or `auto_pad` that is not is left off."""
    layer = source.sizes()
    axes = layer.window.axes
    if not c.allows_rank(len(axes)) or any(map(c.support.without.__contains__, _features(source, layer))):
        return False
    if chain[0] == "Pad":
        is_even = all(axis.begin == axis.end for axis in axes)
        if not c.allows_mode(source.mode) or (c.support.symmetric_pads and not is_even):
            return False
    if chain[0] == "Pad" or source.mode != "constant":
        axes = [replace(axis, begin=0, end=0) for axis in axes]
    confined = Window([replace(axis) for axis in axes])
    confine(c, confined, pools=operator_named(source.op).family is Family.POOL)
    return confined.axes == axes


def _features(source: NetworkLayer, layer: Layer) -> list[str]:
    is_grouped = layer.group > 1 and operator_named(source.op).family is not Family.POOL
    present = {"groups": is_grouped, "ceil_mode": source.ceil_mode, "output_padding": source.output_padding}
    present["wide_groups"] = is_grouped and layer.channels > 1
    return [feature for feature, has in present.items() if has]


def _opset(c: Choices, dtype: str = "") -> int:
    if dtype == "bfloat16":
        return c.fixed_opset(_BFLOAT16_OPSET)
    usual = list(filter(c.allows_opset, _OPSETS))
    return c.pick(usual) if usual else c.opset(11)


def draw_dtype(c: Choices, chain: Chain) -> str:
    """That of the input."""
    return c.dtype(_CODE_TYPES if chain[0] in (*_INTEGER_FORMS, *_QUANTISERS) else _TYPES)


def build(c: Choices, source: NetworkLayer, layer: Layer, chain: Chain, dtype: str) -> Case:
    """`layer` holds the sizes to use, which may be less than those of `source`."""
    margins = [(0, 0), (0, 0), *[(axis.begin, axis.end) for axis in layer.window.axes]]
    if chain[0] == "Pad" or source.mode != "constant":
        for axis in layer.window.axes:
            axis.size += axis.begin + axis.end
            axis.begin = axis.end = 0
    step = Step(source.op, ["x"], _attributes(c, source, layer))
    if dtype in _CODE_TYPES:
        return _delivered(c, _quantised(c, layer, step, chain, dtype), None)
    draft = Draft(_opset(c, dtype), [step], {})
    x = padded_shape(layer.x, [(-begin, -end) for begin, end in margins]) if chain[0] == "Pad" else layer.x
    data = Data(dtype)
    followers = chain[chain.index(source.op) + 1 :] if source.op in chain else ()
    if chain == ("Pad",) or step.operator.family is Family.POOL:
        draft.arrays["x"] = data.plain(c, x, 8 if source.op == "AveragePool" else 100)
    else:
        draft.arrays["x"], draft.arrays["w"] = data.factors(c, x, layer.w, layer.terms, 4 if followers else 1)
        # For inference a normalisation is folded into the convolution, which gives it a bias.
        if (source.bias or ("BatchNormalization" not in chain and c.chance(50))) and c.allows("bias"):
            draft.arrays["bias"] = data.plain(c, layer.y[1:2], 3)
        step.inputs = list(draft.arrays)
    if chain[0] == "Pad":
        draft.steps = [add_pad(c, draft, margins, source.mode, None, axes_rate=0)]
        if len(chain) > 1:
            draft.then(step)
    for op in followers:
        draft.then(_follower(c, draft, data, layer, op))
    return _delivered(c, draft, _upstream(c, draft, layer, dtype))


def _attributes(c: Choices, source: NetworkLayer, layer: Layer) -> dict[str, Attribute]:
    window = layer.window
    attrs: dict[str, Attribute] = {"kernel_shape": window.kernel, "strides": tuple(axis.stride for axis in window.axes)}
    if source.same and any(window.pads) and c.may("auto_pad", 30):
        attrs["auto_pad"] = "SAME_UPPER"
    else:
        attrs["pads"] = window.pads
    if operator_named(source.op).family is not Family.POOL:
        attrs |= {"dilations": tuple(axis.dilation for axis in window.axes), "group": layer.group}
    elif source.op == "AveragePool" and counts_pads(c, 70):
        attrs["count_include_pad"] = 1
    if source.ceil_mode:
        attrs["ceil_mode"] = 1
    if layer.output_padding:
        attrs["output_padding"] = layer.output_padding
    return attrs


def _follower(c: Choices, draft: Draft, data: Data, layer: Layer, op: str) -> Step:
    if op == "Relu":
        return Step(op, ["t"])
    if op == "Add":
        draft.arrays["operand"] = data.plain(c, layer.y, 20)
        return Step(op, ["t", "operand"])
    for name in "scale", "shift", "mean":
        draft.arrays[name] = data.plain(c, layer.y[1:2], 3)
    draft.arrays["variance"] = cast(sample(c, np.array([1, 4, 0.25, 16]), layer.y[1:2]), data.dtype)
    return Step(op, ["t", "scale", "shift", "mean", "variance"])


def _upstream(c: Choices, draft: Draft, layer: Layer, dtype: str) -> Array | None:
    if not c.may("gradients", 40) or not all(step.operator.differentiable for step in draft.steps):
        return None
    if "w" not in draft.arrays:
        return dense_upstream(c, dtype)
    return exact_upstream(c, dtype, layer, draft.arrays["x"], draft.arrays["w"])


def _delivered(c: Choices, draft: Draft, upstream: Array | None) -> Case:
    """A model is converted to channels-last as a whole, or only its input is, or only its weights are."""
    rearranged = c.weighted({(): 40, (*_IMAGES, "upstream"): 36, _IMAGES: 6, ("x", "upstream"): 12, ("w",): 6})
    rearranged = rearranged if c.allows("layouts") else ()
    dynamic = c.may("dynamic_shapes", 25)

    def tensor(name: str, data: Array) -> Tensor:
        layout: Layout = "channels_last" if name in rearranged else "contiguous"
        if name in ("x", "operand"):
            return Tensor(data, declared="symbolic" if dynamic else "static", layout=layout)
        return Tensor(data, constant=name != "upstream", layout=layout)

    tensors = {name: tensor(name, data) for name, data in draft.arrays.items()}
    nodes = tuple(step.node() for step in draft.steps)
    return Case(nodes, tensors, draft.opset, upstream=None if upstream is None else tensor("upstream", upstream))


def _quantised(c: Choices, layer: Layer, step: Step, chain: Chain, dtype: str) -> Draft:
    """As post-training quantisation leaves it: affine activations, symmetric int8 weights and an int32 bias."""
    is_pool = step.operator.family is Family.POOL
    x_most, w_most = (255, 0) if is_pool else c.weighted(_RANGES)
    lowest = -128 if dtype == "int8" else 0
    arrays = {
        "x": integers(c, layer.x, dtype, lowest, lowest + x_most, zeros=0),
        "x_scale": _scale(c, layer),
        "x_zero_point": _zero_point(c, dtype, x_most),
    }
    if not is_pool:
        per_channel = (
            c.may("per_axis_scales", 60) and chain != ("ConvInteger",) and not (layer.transposed and layer.group > 1)
        )
        arrays |= _quantised_weights(c, layer, arrays, w_most, per_channel)
        arrays["y_zero_point"] = _zero_point(c, dtype, central="Relu" not in chain)
        step.inputs += ("w", "bias") if c.allows("bias") else ("w",)
    if chain[0] in _INTEGER_FORMS:
        inputs = [role for role in operator_named(chain[0]).inputs if role != "bias" or c.allows("bias")]
        return Draft(_opset(c), [Step(chain[0], inputs, step.attrs)], {name: arrays[name] for name in inputs})
    if not c.allows("bias"):
        arrays = {name: data for name, data in arrays.items() if not name.startswith("bias")}
    draft = Draft(_opset(c), [step], arrays)
    for op in chain[2:-1]:
        append_step(draft, Step(op, ["", "operand"] if op == "Add" else [""]))
    if "Add" in chain:
        arrays["operand"] = full_range(c, layer.y, dtype)
        arrays["operand_scale"] = np.asarray(arrays["y_scale"] / np.float32(2))
        arrays["operand_zero_point"] = _zero_point(c, dtype)
    return between_quantisers(draft, weight_axis=int(layer.transposed))


def _scale(c: Choices, layer: Layer) -> Array:
    """For a large layer a power of two, which spares the oracle its bounds."""
    return scales(c, ()) if layer.cost <= MOST_ELEMENTS else np.array(2.0 ** -c.between(2, 8), np.float32)


def _zero_point(c: Choices, dtype: str, most: int = 255, *, central: bool = False) -> Array:
    """Behind a ReLU it is the lowest code."""
    code = c.between(100, 156) * most // 255 if central or c.chance(50) else 0
    return np.array(code - 128 if dtype == "int8" else code, dtype)


def _quantised_weights(
    c: Choices, layer: Layer, given: dict[str, Array], most: int, per_channel: bool
) -> dict[str, Array]:
    w = integers(c, layer.w, "int8", -most, most)
    w_scale = _scale(c, layer) * sample(c, np.array([1, 0.5, 0.25], np.float32), layer.y[1:2] if per_channel else ())
    offsets = given["x"].ravel()[:1024] - given["x_zero_point"].astype(np.float64)
    spread = sqrt(layer.terms * np.mean(offsets**2) / 3) * most
    return {
        "w": w,
        "w_scale": np.asarray(w_scale),
        "w_zero_point": np.zeros(w_scale.shape, np.int8),
        "bias": integers(c, layer.y[1:2], "int32", -int(spread) - 1, int(spread) + 1),
        "bias_scale": np.asarray(given["x_scale"] * w_scale),
        "y_scale": np.array(given["x_scale"] * w_scale.max() * 2.0 ** round(log2(max(spread / 40, 1))), np.float32),
    }
