"""A case as one call of a function of torch.nn.functional. Nothing is emulated, so a finding is the function's own."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from convfuzz.harness.worker.onnx_job import BEYOND_NUMPY
from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.harness.worker.wire import Typed, storage
from convfuzz.oracles.model import Case, Invalid, Rule, Shape, Unspecified, Valid, Verdict, Zone
from convfuzz.oracles.node_view import NodeView

from .worker.signatures import REQUIRED, SIGNATURES, Parameter

MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}
RULES = frozenset(
    (
        *(Rule.STRIDE_POSITIVE, Rule.DILATION_POSITIVE, Rule.KERNEL_POSITIVE, Rule.PADS_NONNEGATIVE),
        *(Rule.GROUP_POSITIVE, Rule.GROUP_DIVIDES, Rule.CHANNEL_MATCH, Rule.BIAS_SHAPE, Rule.OUTPUT_PADDING_RANGE),
        *(Rule.COL2IM_CHANNELS, Rule.COL2IM_BLOCKS, Rule.IM2COL_ONE_BLOCK, Rule.OUTPUT_NEGATIVE),
        *(Rule.DIVISOR_NONZERO, Rule.NORM_NONZERO, Rule.UNPOOL_INDEX_RANGE, Rule.UNPOOL_OUTPUT_SIZE),
    )
)
"""Those that torch has too, and that a call with well-formed arguments can break."""
_ZONES = (
    *(Zone.EMPTY_OUTPUT, Zone.EMPTY_WINDOW, Zone.CEIL_LAST_WINDOW, Zone.CEIL_OVERHANG, Zone.OUTPUT_PADDING),
    *(Zone.PAD_WIDE_REFLECT, Zone.PAD_NO_SOURCE),
)

Arguments = dict[str, Any]


class Call(NamedTuple):
    """`arguments` are all that torch's function takes, with arrays as `Typed`.

    If its indices must count through the whole input to be the case's, `plane` is the size of one of its planes.
    """

    name: str
    arguments: Arguments
    plane: int = 0

    def taken_by(self, parameters: Sequence[Parameter]) -> Arguments:
        """The arguments of a function with a shorter signature. Raises `Unsupported` if it needs more."""
        taken = {each.argument: self.arguments[each.argument] for each in parameters}
        for name in self.arguments:
            if name not in taken and not self._is_implied(name):
                raise Unsupported(f"{self.name} takes no {name}")
        for name in (each.argument for each in parameters if each.one_number):
            if len(set(taken[name])) > 1:
                raise Unsupported(f"{self.name} takes one {name} for all axes")
            taken[name] = taken[name][0]
        return taken

    def _is_implied(self, name: str) -> bool:
        value, default = self.arguments[name], SIGNATURES[self.name][name]
        if name == "stride" and default is None:
            return bool(value == self.arguments["kernel_size"])
        if name == "count_include_pad":
            return value or not any(self.arguments["padding"])
        if name == "value":
            return not value
        if default is None or default is REQUIRED:
            return value is None
        return set(value if isinstance(value, tuple) else [value]) == {default}


def call_of(case: Case, verdict: Verdict) -> Call:
    """Raises `Unsupported` if no one call says it."""
    if len(case.nodes) != 1 or case.ops[0] not in ROWS:
        raise Unsupported("torch.nn.functional has no one call for it")
    if isinstance(verdict, Invalid) and not RULES.issuperset(verdict.rules):
        raise Unsupported("torch's arguments cannot break this rule")
    if isinstance(verdict, Unspecified) and verdict.reason not in _ZONES:
        raise Unsupported("only ONNX can ask this, and it fixes no result")
    view, row = NodeView(case, 0, verdict.shapes), ROWS[case.ops[0]]
    is_implicit = view.node.attrs.get("auto_pad", "NOTSET") != "NOTSET" or "output_shape" in view.lists
    if is_implicit and not isinstance(verdict, Valid):
        raise Unsupported("the padding is implicit, and the case has no output to work it out from")
    name = f"{row.stem}{len(view.spatial)}d" if row.stem not in SIGNATURES else row.stem
    if name not in SIGNATURES or (name in ("unfold", "fold") and len(view.spatial) != 2):
        raise Unsupported(f"torch has no {row.stem} with this number of spatial axes")
    values = {"input": _array(view, "x"), "return_indices": any(view.node.outputs[1:]), **row.arguments(view)}
    if "divisor_override" not in SIGNATURES[name] and values.get("divisor_override") is not None:
        raise Unsupported(f"torch's {name} has no divisor_override")
    plane = prod(view.spatial) if row.stem == "max_pool" and values["return_indices"] else 0
    return Call(name, {argument: values[argument] for argument in SIGNATURES[name]}, plane)


def _array(view: NodeView, role: str) -> Typed | None:
    if (tensor := view.tensor(role)) is None:
        return None
    if tensor.dtype in BEYOND_NUMPY and tensor.dtype != "bfloat16":
        raise Unsupported(f"neither NumPy nor torch computes with {tensor.dtype}")
    return Typed(tensor.dtype, tensor.data.view(storage(tensor.dtype)))


def _window(view: NodeView) -> Arguments:
    if any(axis.begin != axis.end for axis in view.axes):
        raise Unsupported("torch's padding is one amount for both ends of an axis")
    _, kernel, stride, dilation, padding, _ = zip(*view.axes, strict=True)
    return {"kernel_size": kernel, "stride": stride, "dilation": dilation, "padding": padding}


def _conv(view: NodeView) -> Arguments:
    arrays = {"weight": _array(view, "w"), "bias": _array(view, "bias")}
    return {**_window(view), **arrays, "groups": view.number("group", 1)}


def _conv_transpose(view: NodeView) -> Arguments:
    extras = view.lists.get("output_padding", (0,) * len(view.axes))
    for axis, extra, size in zip(view.axes, extras, view.output[2:], strict=False):
        if (axis.size - 1) * axis.stride + axis.span + extra - axis.begin - axis.end < size:
            raise Unsupported("only output_padding can grow torch's output")
    return {**_conv(view), "output_padding": extras}


def _pool(view: NodeView) -> Arguments:
    if any(axis.begin > max(axis.kernel, 0) // 2 for axis in view.axes):
        raise Unsupported("torch's pools take padding up to half the kernel")
    is_same = str(view.node.attrs.get("auto_pad")).startswith("SAME")
    return {**_window(view), "ceil_mode": bool(view.number("ceil_mode", 0)) and not is_same}


def _max_pool(view: NodeView) -> Arguments:
    if view.number("storage_order", 0) and any(view.node.outputs[1:]):
        raise Unsupported("torch's indices are row-major")
    return _pool(view)


def _averaging(view: NodeView) -> Arguments:
    if any(axis.dilation != 1 for axis in view.axes):
        raise Unsupported("torch's average pools have no dilation")
    if len(view.axes) == 3 and any(axis.size < axis.kernel for axis in view.axes):
        raise Unsupported("in 3-D, torch's average pools take no kernel that is larger than the input")
    return _pool(view)


def _avg_pool(view: NodeView) -> Arguments:
    counts_pads, divisor = bool(view.number("count_include_pad", 0)), view.node.attrs.get("divisor_override")
    return {**_averaging(view), "count_include_pad": counts_pads, "divisor_override": divisor}


def _lp_pool(view: NodeView) -> Arguments:
    p = float(view.node.attrs.get("norm_type", 2.0))  # type: ignore[arg-type]
    return {**_averaging(view), "norm_type": int(p) if p.is_integer() and abs(p) < 2**31 else p}


def _adaptive_pool(view: NodeView) -> Arguments:
    return {"output_size": view.lists["output_size"]}


def _fractional_max_pool(view: NodeView) -> Arguments:
    if not view.output:
        raise Unsupported("the case has no output to take output_size from")
    sizes = {"kernel_size": view.lists["kernel_shape"], "output_size": view.output[-len(view.spatial) :]}
    return {**sizes, "output_ratio": None, "_random_samples": _array(view, "samples")}


def _max_unpool(view: NodeView) -> Arguments:
    return {**_window(view), "indices": _array(view, "indices"), "output_size": view.lists.get("output_size")}


def _fold(view: NodeView) -> Arguments:
    return {**_window(view), "output_size": view.spatial}


def _pad(view: NodeView) -> Arguments:
    mode, margins = str(view.node.attrs.get("mode", "constant")), view.margins
    first = next((at for at, axis in enumerate(margins) if axis.begin or axis.end), len(margins) - 1)
    if mode != "constant":
        first = min(first, 2)
        if first < 1 or len(margins) - first > 3:
            raise Unsupported("but for constant, torch's modes pad 1 to 3 axes behind the channels")
    for axis in margins:
        left = axis.size + min(axis.begin, 0) + min(axis.end, 0)
        if left < 0 <= axis.size + axis.begin + axis.end or (mode == "wrap" and max(axis.begin, axis.end) > left):
            raise Unsupported("torch neither crops nor wraps beyond an axis")
    amounts: Shape = tuple(amount for axis in reversed(margins[first:]) for amount in (axis.begin, axis.end))
    return {"pad": amounts, "mode": MODES[mode], "value": _fill(view) if mode == "constant" else 0.0}


def _fill(view: NodeView) -> Any:
    if (tensor := view.tensor("value")) is None:
        return view.node.attrs.get("value", 0.0)
    value = (tensor.data if tensor.data.dtype.kind in "iub" else tensor.data.astype(np.float64)).item()
    if isinstance(value, int) and abs(value) > 2**53:
        raise Unsupported("torch takes the fill value as a double")
    return value


class Row(NamedTuple):
    """An operator's functions are called `stem`, or that and their number of axes."""

    stem: str
    arguments: Callable[[NodeView], Arguments]


ROWS = {
    "Conv": Row("conv", _conv),
    "ConvTranspose": Row("conv_transpose", _conv_transpose),
    "MaxPool": Row("max_pool", _max_pool),
    "IntegerMaxPool": Row("max_pool", _max_pool),
    "AveragePool": Row("avg_pool", _avg_pool),
    "TorchAvgPool": Row("avg_pool", _avg_pool),
    "TorchLpPool": Row("lp_pool", _lp_pool),
    "AdaptiveAvgPool": Row("adaptive_avg_pool", _adaptive_pool),
    "AdaptiveMaxPool": Row("adaptive_max_pool", _adaptive_pool),
    "FractionalMaxPool": Row("fractional_max_pool", _fractional_max_pool),
    "TorchMaxUnpool": Row("max_unpool", _max_unpool),
    "Pad": Row("pad", _pad),
    "Im2Col": Row("unfold", _window),
    "Col2Im": Row("fold", _fold),
}
OPERATORS_OF = {name: [op for op, row in ROWS.items() if row.stem in (name, name[:-2])] for name in SIGNATURES}
