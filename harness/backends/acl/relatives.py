"""The global and 8-bit pools and the fused convolution, each as the plain function with further settings."""

from dataclasses import replace
from math import isfinite

from convfuzz.oracles.model import Case, Floats, Node, Valid, Verdict
from convfuzz.oracles.model.layouts import channels_last
from convfuzz.oracles.node_view import NodeView
from convfuzz.strategies.edits.channel_order import needs_turning, upright

from . import windows
from .call import Call, Layout, need

_FUNCTIONS = {
    "Relu": "RELU",
    "Clip": "LU_BOUNDED_RELU",
    "LeakyRelu": "LEAKY_RELU",
    "Sigmoid": "LOGISTIC",
    "Tanh": "TANH",
    "HardSwish": "HARD_SWISH",
}


def pooling(case: Case, verdict: Verdict, layout: Layout) -> Call:
    need(isinstance(verdict, Valid), "this is the very call of the plain pool, whose cases test its limits")
    given = NodeView(case, 0, verdict.shapes)
    view = upright(given) if needs_turning(given) else given
    node = view.node
    attrs = {**node.attrs, "kernel_shape": tuple(axis.kernel for axis in view.axes)}
    plain = Node("MaxPool" if node.op.endswith("MaxPool") else "AveragePool", node.inputs[:1], node.outputs, attrs)
    call = windows.pooling(replace(view.case, nodes=(plain,)), Valid({}, {node.outputs[0]: view.output}), layout)
    operands = dict(call.operands)
    for role in operands:
        if scale := view.tensor(f"{role}_scale"):
            zero_point = view.tensor(f"{role}_zero_point")
            need(0 < float(scale.data) < float("inf"), "a scale is positive")
            offset = int(zero_point.data) if zero_point else 0
            operands[role] = replace(operands[role], scales=[float(scale.data)], offset=offset)
    x, y = ((list(operands[role].scales), operands[role].offset) for role in "xy")
    need(x == y, "the library does not say how a pool rounds on its way to another scale or zero point")
    if given.last_channels:
        operands["y"] = replace(operands["y"], axes=channels_last(operands["y"].axes))
    return replace(call, operands=operands)


def fused_convolution(case: Case, verdict: Verdict, layout: Layout) -> Call:
    need(isinstance(verdict, Valid), "this is the very call of Conv, whose cases test its limits")
    node = case.nodes[0]
    name, given = str(node.attrs.get("activation")), node.attrs.get("activation_params")
    need(not any(node.inputs[3:]), "a convolution takes no tensor to add")
    need(name in _FUNCTIONS, "the library fuses no such activation")
    call = windows.convolution(case, verdict, layout)
    need(call.function != "Conv3D", "the driver fuses activations in one and two spatial axes")
    values = given.values if isinstance(given, Floats) else ()
    # The library gives a clip's upper bound first, and its TANH is a * tanh(b * x).
    a, b = {"Clip": values[::-1], "LeakyRelu": (*values, 0.0), "Tanh": (1.0, 1.0)}.get(name, (0.0, 0.0))
    need(isfinite(a) and isfinite(b), "the driver takes finite parameters")
    return replace(call, arguments={**call.arguments, "activation": _FUNCTIONS[name], "activation_ab": [a, b]})


TRANSLATORS = {
    **dict.fromkeys(("GlobalAveragePool", "GlobalMaxPool", "QLinearAveragePool", "QLinearGlobalAveragePool"), pooling),
    "FusedConv": fused_convolution,
}
