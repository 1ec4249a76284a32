"""CausalConvWithState: a depthwise Conv over earlier samples and the input, which also gives the samples to keep."""

from dataclasses import replace
from math import prod

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.families.convolution import Convolution, float_plan
from convfuzz.oracles.model import Rule, Shape, Zone
from convfuzz.oracles.numerics import Axis, Numbers, joined
from convfuzz.oracles.schema import Attr, Family, Input, Operator, Output

from .activations import check_silu

ACTIVATIONS = ("none", "silu", "swish")
_TYPES = ("float32", "float16", "bfloat16")


def check(call: Call) -> Plan | None:
    if call.doubt(call.attrs.get("ndim", 1) != 1, Zone.VENDOR_SHAPE):
        return None
    x, w, dilation = call.shape("x"), call.shape("w"), call.attrs.get("dilation", 1)
    call.require(call.attrs.get("activation", "none") in ACTIVATIONS, Rule.ACTIVATION_VALUE)
    dilates = call.require(dilation >= 1, Rule.DILATION_POSITIVE, Rule.INPUT_SHAPE)
    if x is not None and not call.require(len(x) == 3, Rule.INPUT_RANK):
        x = None
    if w is None or not call.require(len(w) == 3, Rule.WEIGHT_RANK):
        return None
    has_taps = call.require(w[2] >= 1, Rule.KERNEL_POSITIVE, Rule.INPUT_SHAPE)
    if x is None or not call.require(w[:2] == (x[1], 1), Rule.CHANNEL_MATCH):
        return None
    call.require(call.shape("bias") in (None, w[:1]), Rule.BIAS_SHAPE)
    history = (w[2] - 1) * dilation
    if not (dilates and has_taps and call.require(history + 1 < 2**63, Rule.SIZE_OVERFLOW)):
        return None
    state = (*x[:2], history)
    call.require(call.shape("past_state") in (None, state), Rule.INPUT_SHAPE)
    call.doubt(x[1] == 0, Zone.EMPTY_AXIS)
    return _plan(call, x, w, state)


def _plan(call: Call, x: Shape, w: Shape, state: Shape) -> Plan:
    length, history = x[2], state[2]
    # Without a state the history is padding, which is never built.
    given = history if "past_state" in call.inputs else 0
    axis = Axis(given + length, w[2], 1, call.attrs.get("dilation", 1), history - given, 0, length)
    convolution = float_plan(call, Convolution(x[0], w, max(w[0], 1), (axis,)), transposed=False)
    activation = check_silu(call) if call.attrs.get("activation", "none") != "none" else None

    def samples(inputs: Inputs) -> Numbers:
        return joined([inputs[role] for role in ("past_state", "x") if role in inputs], axis=2)

    def compute(inputs: Inputs) -> Numbers | None:
        assert convolution.compute is not None
        y = convolution.compute({**inputs, "x": samples(inputs)})
        return activation.compute({"x": y}) if y and activation and activation.compute else y

    def present_state(inputs: Inputs) -> Numbers:
        zeros = (0, 0), (0, 0), (history - given, 0)
        return samples(inputs).moved(lambda array: np.pad(array, zeros)[:, :, length:])

    return Plan(x, compute, convolution.cost, further=(Plan(state, present_state, prod(state)),))


CAUSAL_CONV = Operator(
    "CausalConvWithState",
    check,
    family=Family.CAUSAL_CONVOLUTION,
    opsets=(27, 29),
    takes=(
        Input("x", {27: _TYPES}),
        Input("w", "x"),
        Input("bias", "x", optional=True),
        Input("past_state", "x", optional=True),
    ),
    attrs={"activation": Attr(str), "dilation": Attr(int, since=29)},
    also_gives={"present_state": Output()},
    minor=True,
)
CONTRIB_CAUSAL_CONV = replace(
    CAUSAL_CONV,
    domain="com.microsoft",
    opsets=(7,),
    takes=(Input("x", {7: _TYPES}), *CAUSAL_CONV.takes[1:]),
    attrs={"activation": Attr(str), "dilation": Attr(int), "ndim": Attr(int)},
)
