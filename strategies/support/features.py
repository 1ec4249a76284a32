"""What a declaration can rule out by name, and how to tell that a case has it. A case may be malformed."""

from collections.abc import Callable, Iterator
from itertools import chain
from math import prod
from typing import NamedTuple

import numpy as np

from convfuzz.corpus.features import ABSURD
from convfuzz.oracles.model import NAMES, Array, Case, Tensor, is_float
from convfuzz.oracles.node_view import NodeView
from convfuzz.oracles.operators import Family

ASYMMETRIC = "asymmetric pads"
EXTREME = "sizes that no model has"
SPECIAL = "non-finite and extreme values"

_HAVE_IMAGES = (Family.PAD, Family.CROP)
_MOST_TAPS = 100_000


class Feature(NamedTuple):
    words: str
    """What such cases are called where they are left out."""
    is_in: Callable[[NodeView], bool]


def _amounts(view: NodeView) -> Iterator[tuple[int, int]]:
    return ((axis.begin, axis.end) for axis in view.axes or view.margins)


def _pools(view: NodeView) -> bool:
    return view.operator.family is Family.POOL and not view.operator.whole_image


def _has_wide_pads(view: NodeView) -> bool:
    if _pools(view):
        return any(max(axis.begin, axis.end) > max(axis.kernel, 0) // 2 for axis in view.axes)
    wraps = view.node.attrs.get("mode") == "wrap"
    for axis in view.margins:
        left = axis.size + min(axis.begin, 0) + min(axis.end, 0)
        if left < 0 <= axis.size + axis.begin + axis.end or (wraps and max(axis.begin, axis.end) > left >= 0):
            return True
    return False


def _has_pad_value(view: NodeView) -> bool:
    if view.operator.family is not Family.PAD:
        return False
    value = view.tensor("value")
    return bool(view.node.attrs.get("value")) or (value is not None and bool(value.data.astype(bool).any()))


def _averages_pads(view: NodeView, *, counted: bool) -> bool:
    if "count_include_pad" not in view.operator.attrs or bool(view.number("count_include_pad", 0)) != counted:
        return False
    return any(begin or end for begin, end in _amounts(view))


def _has_unusual_norm(view: NodeView) -> bool:
    """A norm_type that is negative or infinite, or one that may take the root of a negative number."""
    p, x = view.node.attrs.get("norm_type"), view.tensor("x")
    if not isinstance(p, float) or p in (0, 1):
        return False
    return not 0 < p < np.inf or (p % 2 != 0 and x is not None and bool((x.data < 0).any()))


def _pads_unlike_same(view: NodeView) -> bool:
    """Whether a window leaves the input, and yet the windows do not lie where SAME_UPPER puts them."""
    leaves, is_same = False, True
    for axis, count in zip(view.axes, view.output[2:], strict=False):
        overhang = (count - 1) * axis.stride + axis.span - axis.size
        leaves |= axis.begin > 0 or overhang > 0
        is_same &= count == -(-axis.size // axis.stride) and axis.begin == max(overhang, 0) // 2
    return leaves and not is_same and not view.transposed


def _has_unequal_axes(view: NodeView) -> bool:
    return not view.operator.whole_image and len({axis[1:] for axis in view.axes}) > 1


def _is_unbatched(view: NodeView) -> bool:
    """Where the batch is not optional, a library may still read a matrix so."""
    return view.windowed and len(view.shape("x")) == (view.spatial_rank or 1) + 1


def _is_empty(view: NodeView) -> bool:
    return any(0 in view.shape(role) for role in ("x", "w", "bias")) or (not view.windowed and 0 in view.output)


def _has_many_taps(view: NodeView) -> bool:
    taps = prod(max(axis.kernel, 1) for axis in view.axes)
    return view.windowed and taps * max(prod(view.shape("x")), prod(view.output)) > _MOST_TAPS


def _has_short_list(view: NodeView) -> bool:
    """One that a library may take for one number for all axes, for its default, or for the last axes' pads."""
    for name, entries in view.lists.items():
        if not (due := view.due_length(name)) or len(entries) == due or name == "output_size":
            continue
        if view.windowed and len(entries) < (4 if name == "pads" else 2):
            return True
        if not view.windowed and len(entries) < due and len(entries) % 2 == 0:
            return True
    return False


def _has_malformed_list(view: NodeView) -> bool:
    if view.operator.follower:  # Resize's scales are floats.
        return False
    given = (view.case.tensors[name].data for name in view.controls.values())
    return any(data.ndim != 1 or data.dtype.kind != "i" for data in given)


def _has_foreign_name(view: NodeView) -> bool:
    """ONNX has no such name, or none yet, but a library may know it or take it for its default."""
    mode, auto_pad = (view.node.attrs.get(name) for name in ("mode", "auto_pad"))
    is_early = mode == "wrap" and view.case.opset < 19
    return is_early or mode in ("", "circular", "replicate") or auto_pad in ("same", "valid")


def _has_wrong_kernel_shape(view: NodeView) -> bool:
    kernel = view.shape("w")[2:]
    return 0 < len(kernel) == len(view.spatial) and view.lists.get("kernel_shape", kernel) != kernel


def _has_negative_steps(view: NodeView) -> bool:
    lists = (view.lists.get(name, ()) for name in ("strides", "dilations", "kernel_shape", "output_padding", "pads"))
    return view.windowed and min(chain([view.number("group", 1)], *lists)) < 0


def _has_scale_per_axis(view: NodeView) -> bool:
    scales = (view.tensor(role) for role in view.inputs if role.endswith("scale"))
    quantised = view.operator.family is Family.QUANTISATION or view.operator.output_scale
    return bool(quantised) and any(scale and scale.data.size > 1 for scale in scales)


def _requantises(view: NodeView) -> bool:
    """Of a pool that takes the scales and zero points itself."""
    if view.operator.family is not Family.POOL or not view.operator.output_scale:
        return False
    given = [[view.tensor(f"{side}_{part}") for part in ("scale", "zero_point")] for side in "xy"]
    before, after = ([each.data.tolist() if each else 0 for each in tensors] for tensors in given)
    return before != after


def _has_lowest_integer(view: NodeView) -> bool:
    scalars = [value for value in view.node.attrs.values() if isinstance(value, int)]
    return min(chain(scalars, *view.lists.values()), default=0) < -(2**62)


def _given(view: NodeView) -> list[Tensor]:
    tensors = view.case.tensors
    return [tensors[name] for name in view.node.inputs if name in tensors]


def _has_fed_parameters(view: NodeView) -> bool:
    tensors = view.case.tensors
    if view.operator.commutative or view.operator.variadic:
        return False  # Any of its inputs may be a result.
    return any(name in tensors and not tensors[name].constant for name in view.node.inputs[1:])


def _has_layouts(view: NodeView) -> bool:
    upstream = view.case.upstream
    return any(tensor.layout != "contiguous" for tensor in (*_given(view), *([upstream] if upstream else [])))


FEATURES = {
    "strides": Feature("strides", lambda view: any(axis.stride != 1 for axis in view.axes)),
    "pool_strides": Feature(
        "pools whose stride is not their kernel",
        lambda view: _pools(view) and any(axis.stride != axis.kernel for axis in view.axes),
    ),
    "dilation": Feature("dilation", lambda view: any(axis.dilation != 1 for axis in view.axes)),
    "pads": Feature("padded windows", lambda view: any(axis.begin or axis.end for axis in view.axes)),
    "wide_pads": Feature("pads beyond half a pool's kernel or beyond the axis", _has_wide_pads),
    "auto_pad": Feature("auto_pad", lambda view: view.node.attrs.get("auto_pad", "NOTSET") != "NOTSET"),
    "pads_unlike_same": Feature("pads other than those of SAME_UPPER", _pads_unlike_same),
    "unequal_axes": Feature("windows that differ between axes", _has_unequal_axes),
    "groups": Feature("groups", lambda view: view.number("group", 1) != 1),
    "wide_groups": Feature(
        "groups that are not depthwise", lambda view: view.number("group", 1) not in (1, *view.shape("x")[1:2])
    ),
    "bias": Feature("a bias", lambda view: view.windowed and "bias" in view.inputs),
    "addend": Feature("a fused convolution's tensor to add", lambda view: "addend" in view.inputs),
    "output_padding": Feature("output_padding", lambda view: any(view.lists.get("output_padding", ()))),
    "output_shape": Feature("output_shape", lambda view: "output_shape" in view.lists),
    "ceil_mode": Feature("ceil_mode", lambda view: bool(view.number("ceil_mode", 0))),
    "count_include_pad": Feature("averages that count their pads", lambda view: _averages_pads(view, counted=True)),
    "count_exclude_pad": Feature("averages that omit their pads", lambda view: _averages_pads(view, counted=False)),
    "indices": Feature(
        "a pool's indices", lambda view: bool(view.operator.indices_since) and any(view.node.outputs[1:])
    ),
    "storage_order": Feature("column-major indices", lambda view: bool(view.number("storage_order", 0))),
    "unusual_norms": Feature("Lp pools whose formula has no plain value", _has_unusual_norm),
    "other_norms": Feature("Lp pools whose p is not 2", lambda view: view.node.attrs.get("p", 2) != 2),
    "negative_pads": Feature("a Pad that crops", lambda view: any(min(m.begin, m.end) < 0 for m in view.margins)),
    "leading_pads": Feature(
        "a Pad of the batch or the channels", lambda view: any(axis.begin or axis.end for axis in view.margins[:2])
    ),
    "outer_pads": Feature(
        "a Pad of the batch or before the last three axes",
        lambda view: any(axis.begin or axis.end for axis in view.margins[: max(1, len(view.margins) - 3)]),
    ),
    "pad_value": Feature("a Pad whose value is not 0", _has_pad_value),
    "pad_axes": Feature("a Pad with axes", lambda view: view.operator.family is Family.PAD and "axes" in view.inputs),
    "empty": Feature("empty tensors", _is_empty),
    "heavy_windows": Feature(f"windows whose elements times taps exceed {_MOST_TAPS:,}", _has_many_taps),
    "unbatched": Feature("inputs without a batch axis", _is_unbatched),
    "short_lists": Feature("lists that are invalid only for being short", _has_short_list),
    "malformed_lists": Feature("pads and sizes that are no list of integers", _has_malformed_list),
    "foreign_names": Feature("invalid modes that other libraries know", _has_foreign_name),
    "wrong_kernel_shape": Feature("a kernel_shape that is not the weight's", _has_wrong_kernel_shape),
    "negative_steps": Feature("windows that are invalid for a negative number", _has_negative_steps),
    "wide_arguments": Feature("arguments beyond 32 bits", lambda view: has_extreme_argument(view, 2**32)),
    "past_int32": Feature("arguments of 2^31 or more", lambda view: has_extreme_argument(view, 2**31)),
    "lowest_integers": Feature("arguments below -2^62", _has_lowest_integer),
    "wide_edges": Feature(
        "edge padding of more than one element",
        lambda view: view.node.attrs.get("mode") == "edge" and any(max(amounts) > 1 for amounts in _amounts(view)),
    ),
    "crd_order": Feature("blocks in CRD order", lambda view: view.node.attrs.get("mode") == "CRD"),
    "per_axis_scales": Feature("scales per axis or per block", _has_scale_per_axis),
    "requantising_pools": Feature("QLinear pools that change the scale or zero point", _requantises),
    "layouts": Feature("tensors that are not contiguous", _has_layouts),
    "fed_parameters": Feature("weights and arguments that are not constant", _has_fed_parameters),
    "dynamic_shapes": Feature(
        "symbolic and unknown shapes", lambda view: any(tensor.declared != "static" for tensor in _given(view))
    ),
    "gradients": Feature("gradients", lambda view: view.case.upstream is not None),
    "second_runs": Feature("second runs of a model", lambda view: bool(view.case.rerun)),
    "chains": Feature("cases of several nodes", lambda view: len(view.case.nodes) > 1),
}


def spatial_rank_of(view: NodeView) -> int | None:
    """None for a node that merely follows or prepares another's work."""
    if view.windowed:
        return len(view.spatial)
    if len(view.case.nodes) == 1 or view.operator.family in _HAVE_IMAGES:
        return max(len(view.shape("x")) - 2, 0)
    return None


def has_asymmetric_pads(view: NodeView) -> bool:
    return any(begin != end for begin, end in _amounts(view))


def has_extreme_argument(view: NodeView, least: int = ABSURD) -> bool:
    scalars = [value for value in view.node.attrs.values() if isinstance(value, int)]
    return any(abs(entry) >= least for entries in (scalars, *view.lists.values()) for entry in entries)


def has_special_values(view: NodeView) -> bool:
    """NaN, an infinity, or a number at the end of its type's range."""
    value = view.node.attrs.get("value")
    if isinstance(value, float) and not abs(value) < _largest("float32"):
        return True
    case = view.case
    again = [case.rerun[name] for name in view.node.inputs if name in case.rerun]
    return any(map(_is_special, (*_given(view), *again)))


def ordinary_values(values: Array) -> Array:
    """Those that a declaration of finite data allows."""
    dtype = NAMES[values.dtype]
    with np.errstate(invalid="ignore"):
        return values[np.abs(values.astype(np.float64)) < _largest(dtype)] if is_float(dtype) else values


def _largest(dtype: str) -> float:
    return 65_000.0 if dtype == "float16" else 2.0**100


def _is_special(tensor: Tensor) -> bool:
    if not is_float(tensor.dtype) or not tensor.data.size:
        return False
    with np.errstate(invalid="ignore"):
        data = tensor.data if tensor.data.itemsize > 2 else tensor.data.astype(np.float32)
        return not float(np.abs(data).max()) < _largest(tensor.dtype)


def input_type(case: Case) -> str | None:
    """That of the data, from which the last node's first input descends."""
    name = "".join(case.nodes[-1].inputs[:1])
    for node in reversed(case.nodes[:-1]):
        if name in node.outputs and node.inputs:
            name = node.inputs[0]
    return case.tensors[name].dtype if name in case.tensors else None
