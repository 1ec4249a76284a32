"""ConvTranspose, the adjoint of Conv, and onnxruntime's form of it that takes its pads as an input."""

from collections.abc import Callable
from dataclasses import replace

from convfuzz.oracles.call import Call, Plan
from convfuzz.oracles.families.convolution import CONV_ATTRS, Convolution, Operands, check_operands, float_plan
from convfuzz.oracles.families.window import output_sizes
from convfuzz.oracles.model import Convention, Rule, Shape, Zone
from convfuzz.oracles.numerics import SAME, Axis, Window, split
from convfuzz.oracles.schema import IEEE_FLOATS, INT64, WINDOW_TYPES, Attr, Family, Input, Operator


def check(call: Call) -> Plan | None:
    operands = check_operands(call, transposed=True)
    modern = call.opset >= 11
    _check_output_padding(call, stated=modern)
    wanted = call.attrs.get("output_shape")
    if wanted is not None:
        usable = call.require(min(wanted, default=0) >= 0, Rule.OUTPUT_SHAPE_NONNEGATIVE, Rule.OUTPUT_NEGATIVE)
        if operands.ranks and len(wanted) not in operands.ranks:
            if not call.require(not modern and len(wanted) - 2 in operands.ranks, Rule.OUTPUT_SHAPE_LENGTH):
                return None
            is_whole_shape = wanted[:2] == (*operands.x[:1], operands.channels)
            if call.doubt(not is_whole_shape, Zone.OLD_OUTPUT_SHAPE):
                return None
            call.admit(True, Zone.OLD_OUTPUT_SHAPE)
            wanted = wanted[2:]
        if not usable:
            return None
    return _plan(call, operands, operands.window, wanted, modern=modern) if operands.window else None


def check_dynamic(call: Call) -> Plan | None:
    operands = check_operands(call, transposed=True)
    _check_output_padding(call, stated=True)
    call.doubt("pads" not in call.inputs, Zone.DYNAMIC_PADS_MISSING)
    auto_pad = call.attrs.get("auto_pad", "NOTSET")
    auto_pad = call.choose(Zone.DYNAMIC_PADS_AUTO, {Convention.AUTO_PAD_WINS: auto_pad, Convention.PADS_WIN: "NOTSET"})
    pads = call.integers("pads")
    if pads is None:
        return None
    fits = call.shape("pads") == (len(pads),) and (not operands.ranks or len(pads) / 2 in operands.ranks)
    if not call.require(fits and min(pads, default=0) >= 0, Rule.DYNAMIC_PADS_SHAPE):
        return None
    if operands.window is None:
        return None
    window = operands.window._replace(pads=pads, auto_pad=auto_pad) if auto_pad == "NOTSET" else operands.window
    return _plan(call, operands, window, None, modern=True)


def _check_output_padding(call: Call, *, stated: bool) -> None:
    extras = call.attrs.get("output_padding", ())
    ones = (1,) * len(extras)
    steps = call.attrs.get("strides", ones), call.attrs.get("dilations", ones)
    for extra, stride, dilation in zip(extras, *steps, strict=False):
        if stated and min(stride, dilation) >= 1:
            call.require(0 <= extra < max(stride, dilation), Rule.OUTPUT_PADDING_RANGE)
        call.doubt(extra < 0, Zone.OUTPUT_PADDING)
        call.admit(extra >= stride, Zone.OUTPUT_PADDING)


def _plan(call: Call, operands: Operands, window: Window, wanted: Shape | None, *, modern: bool) -> Plan | None:
    x = operands.x
    extras = call.attrs.get("output_padding", (0,) * len(window.kernel))
    axes = []
    for extra, (windows, kernel, stride, dilation, begin, end) in zip(extras, window.along(x[2:]), strict=True):
        natural = stride * (windows - 1) + extra + (kernel - 1) * dilation + 1
        axes.append(Axis(natural - begin - end, kernel, stride, dilation, begin, end, windows))
    if wanted is not None or window.auto_pad in SAME:
        axes = _resized(call, axes, window.auto_pad, wanted, extras, modern=modern)
    if min(extras) < 0 or not output_sizes(call, window, tuple([axis.size for axis in axes])):
        return None
    if operands.group < 1:
        return None
    return float_plan(call, Convolution(x[0], operands.w, operands.group, tuple(axes)), transposed=True)


def _resized(
    call: Call, axes: list[Axis], auto_pad: str, wanted: Shape | None, extras: Shape, *, modern: bool
) -> list[Axis]:
    """With the pads that give the `wanted` sizes, or those of SAME."""
    naturals = [axis.size + axis.begin + axis.end for axis in axes]
    sizes = wanted or [axis.windows * axis.stride for axis in axes]
    excesses = [natural - size for natural, size in zip(naturals, sizes, strict=True)]
    pads = [split(excess, auto_pad) for excess in excesses]
    growing = []
    for at, (axis, excess, extra) in enumerate(zip(axes, excesses, extras, strict=True)):
        if excess == -1 and auto_pad == "NOTSET" and extra + 1 < axis.stride:
            pads[at] = 0, -1  # An official test fixes this much growth, at the end.
        elif excess < 0:
            growing.append(at)

    def grown(by: Callable[[int], tuple[int, int]]) -> list[tuple[int, int]]:
        return [by(excesses[at]) if at in growing else pair for at, pair in enumerate(pads)]

    if growing:
        options = {
            Convention.GROWS_AT_END: grown(lambda excess: (0, excess)),
            Convention.GROWS_MORE_AT_END: grown(lambda excess: split(excess, "SAME_LOWER")),
            Convention.GROWS_MORE_AT_START: grown(lambda excess: split(excess, "SAME_UPPER")),
        }
        if wanted is None:
            options[Convention.NO_PADDING] = grown(lambda excess: (0, 0))
        pads = call.choose(Zone.SAME_NEGATIVE if wanted is None else Zone.OUTPUT_SHAPE_GROWS, options)
    if not modern:
        options = {
            side: [pair if at in growing else _odd_to(side, *pair) for at, pair in enumerate(pads)]
            for side in (Convention.ODD_AT_START, Convention.ODD_AT_END)
        }
        pads = call.choose(Zone.OLD_ODD_PADDING, options)
    return [
        axis._replace(size=natural - begin - end, begin=begin, end=end)
        for axis, natural, (begin, end) in zip(axes, naturals, pads, strict=True)
    ]


def _odd_to(side: Convention, begin: int, end: int) -> tuple[int, int]:
    less, more = sorted((begin, end), key=abs)
    return (more, less) if side is Convention.ODD_AT_START else (less, more)


CONV_TRANSPOSE = Operator(
    "ConvTranspose",
    check,
    family=Family.CONVOLUTION,
    opsets=(7, 11, 22),
    takes=(Input("x", WINDOW_TYPES), Input("w", "x"), Input("bias", "x", optional=True)),
    attrs={**CONV_ATTRS, "output_padding": Attr(tuple), "output_shape": Attr(tuple)},
    differentiable=("x", "w", "bias"),
    linear=True,
    transposed=True,
)

CONV_TRANSPOSE_WITH_DYNAMIC_PADS = replace(
    CONV_TRANSPOSE,
    name="ConvTransposeWithDynamicPads",
    check=check_dynamic,
    domain="com.microsoft",
    opsets=(7,),
    takes=(
        Input("x", {7: IEEE_FLOATS}),
        Input("w", "x"),
        Input("pads", INT64, optional=True),
        Input("bias", "x", optional=True),
    ),
    attrs={name: attr for name, attr in CONV_TRANSPOSE.attrs.items() if name not in ("pads", "output_shape")},
    controls=("pads",),
)
