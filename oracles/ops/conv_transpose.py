"""ConvTranspose, the adjoint of Conv, and onnxruntime's form of it that takes its pads as an input."""

from dataclasses import replace

from convfuzz.oracles.call import Call, Plan
from convfuzz.oracles.families.convolution import CONV_ATTRS, Convolution, Operands, check_operands, float_plan
from convfuzz.oracles.families.window import output_sizes
from convfuzz.oracles.model import Rule, Shape, Zone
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
            if not call.doubt(not modern and len(wanted) - 2 in operands.ranks, Zone.OLD_OUTPUT_SHAPE):
                call.faults.append(Rule.OUTPUT_SHAPE_LENGTH)
            return None
        if not usable:
            return None
    return _plan(call, operands, operands.window, wanted, modern=modern) if operands.window else None


def check_dynamic(call: Call) -> Plan | None:
    operands = check_operands(call, transposed=True)
    _check_output_padding(call, stated=True)
    call.doubt("pads" not in call.inputs, Zone.DYNAMIC_PADS_MISSING)
    automatic = call.doubt(call.attrs.get("auto_pad", "NOTSET") != "NOTSET", Zone.DYNAMIC_PADS_AUTO)
    pads = call.integers("pads")
    if pads is None:
        return None
    fits = call.shape("pads") == (len(pads),) and (not operands.ranks or len(pads) / 2 in operands.ranks)
    if not call.require(fits and min(pads, default=0) >= 0, Rule.DYNAMIC_PADS_SHAPE):
        return None
    if automatic or operands.window is None:
        return None
    return _plan(call, operands, operands.window._replace(pads=pads), None, modern=True)


def _check_output_padding(call: Call, *, stated: bool) -> None:
    extras = call.attrs.get("output_padding", ())
    ones = (1,) * len(extras)
    steps = call.attrs.get("strides", ones), call.attrs.get("dilations", ones)
    for extra, stride, dilation in zip(extras, *steps, strict=False):
        if stated and min(stride, dilation) >= 1:
            call.require(0 <= extra < max(stride, dilation), Rule.OUTPUT_PADDING_RANGE)
        call.doubt(not 0 <= extra < stride, Zone.OUTPUT_PADDING)


def _plan(call: Call, operands: Operands, window: Window, wanted: Shape | None, *, modern: bool) -> Plan | None:
    x = operands.x
    extras = call.attrs.get("output_padding", (0,) * len(window.kernel))
    axes = []
    for position, (windows, kernel, stride, dilation, begin, end) in enumerate(window.along(x[2:])):
        extra = extras[position]
        natural = stride * (windows - 1) + extra + (kernel - 1) * dilation + 1
        if wanted is not None or window.auto_pad in SAME:
            excess = natural - (windows * stride if wanted is None else wanted[position])
            begin, end = split(excess, window.auto_pad)
            if excess == -1 and window.auto_pad == "NOTSET" and extra + 1 < stride:
                begin, end = 0, -1  # An official test fixes this much growth, at the end.
            else:
                call.doubt(excess < 0, Zone.SAME_NEGATIVE if wanted is None else Zone.OUTPUT_SHAPE_GROWS)
            call.doubt(not modern and excess % 2 == 1, Zone.OLD_ODD_PADDING)
        axes.append(Axis(natural - begin - end, kernel, stride, dilation, begin, end, windows))
    if min(extras) < 0 or not output_sizes(call, window, tuple([axis.size for axis in axes])):
        return None
    if operands.group < 1:
        return None
    return float_plan(call, Convolution(x[0], operands.w, operands.group, tuple(axes)), transposed=True)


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
