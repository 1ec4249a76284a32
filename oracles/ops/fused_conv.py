"""onnxruntime's forms of Conv: FusedConv adds a tensor and then activates, and the Nhwc ones have their channels last.

Their schemas say little. The activations and the order of their parameters are those that its optimiser writes.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from convfuzz.oracles.call import Call, Plan
from convfuzz.oracles.families.convolution import CONV_ATTRS
from convfuzz.oracles.families.stages import Check, Stages, with_channels_last
from convfuzz.oracles.model import Floats, Rule, Zone
from convfuzz.oracles.schema import IEEE_FLOATS, NEWEST_OPSET, Attr, Family, Input, Operator

from .activations import CLIP, HARD_SIGMOID, HARD_SWISH, LEAKY_RELU, RELU, SIGMOID, TANH, check_silu
from .conv import CONV
from .elementwise import ADD


class Activation(NamedTuple):
    check: Check
    parameters: tuple[str, ...] = ()
    """The attributes that `activation_params` lists."""


ACTIVATIONS = {
    "Relu": Activation(RELU.check),
    "Clip": Activation(CLIP.check, ("min", "max")),
    "LeakyRelu": Activation(LEAKY_RELU.check, ("alpha",)),
    "HardSigmoid": Activation(HARD_SIGMOID.check, ("alpha", "beta")),
    "Sigmoid": Activation(SIGMOID.check),
    "Tanh": Activation(TANH.check),
    "HardSwish": Activation(HARD_SWISH.check),
    "Silu": Activation(check_silu),
}


def check(call: Call) -> Plan | None:
    stages = Stages(call).then(CONV.check, call.attrs, NEWEST_OPSET, w="w", bias="bias")
    if (addend := call.shape("addend")) is not None:
        call.entail(bool(call.faults), Rule.INPUT_SHAPE)
        if stages.shape is None or call.faults or call.zones or call.require(addend == stages.shape, Rule.INPUT_SHAPE):
            stages.then(ADD.check, {}, NEWEST_OPSET, operand="addend")
    name, values = call.attrs.get("activation"), call.attrs.get("activation_params", Floats(())).values
    if name is not None and not call.doubt(name not in ACTIVATIONS, Zone.UNKNOWN_ACTIVATION):
        activate, parameters = ACTIVATIONS[name]
        call.require(not parameters or len(values) == len(parameters), Rule.ACTIVATION_VALUE)
        attrs = dict(zip(parameters, values, strict=False))
        # Kernels differ in which of two crossed bounds wins, and no text says.
        call.doubt(not attrs.get("min", 0) <= attrs.get("max", attrs.get("min", 0)), Zone.CROSSED_BOUNDS)
        stages.then(activate, attrs, NEWEST_OPSET)
    return stages.plan()


_OPERANDS = Input("w", "x"), Input("bias", "x", optional=True)

FUSED_CONV = Operator(
    "FusedConv",
    check,
    family=Family.CONVOLUTION,
    domain="com.microsoft",
    opsets=(7,),
    takes=(Input("x", {7: IEEE_FLOATS}), *_OPERANDS, Input("addend", "x", optional=True)),
    attrs={**CONV_ATTRS, "activation": Attr(str), "activation_params": Attr(Floats)},
    extends="Conv",
    minor=True,
)
NHWC_FUSED_CONV = replace(
    FUSED_CONV,
    name="NhwcFusedConv",
    check=partial(with_channels_last, check, ("x", "addend")),
    takes=(Input("x", {7: ("float32", "float16")}), *FUSED_CONV.takes[1:]),
    channels_last=("x", "addend"),
)
# Its schema repeats Conv's text. The tool that writes it transposes the weight as well.
NHWC_CONV = replace(
    FUSED_CONV,
    name="NhwcConv",
    check=partial(with_channels_last, CONV.check, ("x", "w")),
    takes=(Input("x", {7: IEEE_FLOATS}), *_OPERANDS),
    attrs=CONV_ATTRS,
    channels_last=("x", "w"),
)
