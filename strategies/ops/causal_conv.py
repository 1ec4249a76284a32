"""CausalConvWithState, in ONNX's domain and in onnxruntime's."""

from math import prod

import numpy as np

from convfuzz.oracles.model import Rule
from convfuzz.strategies.engine import MIXED_TYPES, Aspect, Choices, Data, Draft, Fault, Step, draw_dtype, sizes
from convfuzz.strategies.engine.invalid_values import input_of_other_rank, near, other_rank, scalar_not_positive
from convfuzz.strategies.families.convolution import BIAS_FAULT, misshapen

_OP = "CausalConvWithState"
_DILATES = 29


def valid(c: Choices) -> Draft:
    dilation = c.pick((2, 2, 3, 4, 8)) if c.uses(Aspect.DILATION, 35) else 1
    has_history = c.allows("pads") and not c.support.symmetric_pads  # It is a pad before the axis.
    kernel = c.among((4, 4, 4, 1, 2, 3, 5, 9, 16), lambda taps: taps == 1 or has_history)
    history = (kernel - 1) * dilation
    # A model reads its prompt at once, and then one token at a time. Kernels have a path for each.
    length = c.weighted({sizes.length(c): 55, 1: 30, c.between(1, max(history, 1)): 12, 0: 3})
    wishes = [sizes.batch(c), sizes.channels(c, typical=True), length]
    x = tuple(sizes.fit(c, wishes, [1] * 3, lambda shape: prod(shape[:2]) * (shape[2] + history)))
    data = Data.draw(c, draw_dtype(c, _DILATES, _OP))
    arrays = dict(zip("xw", data.factors(c, x, (x[1], 1, kernel), kernel), strict=True))
    if c.uses(Aspect.BIAS, 55):
        arrays["bias"] = data.plain(c, x[1:2], 5)
    if c.chance(65):
        arrays["past_state"] = data.plain(c, (*x[:2], history), 3)
    step = Step(_OP, ["x", "w"], outputs=("y", "present_state"))
    for position, role in (2, "bias"), (3, "past_state"):
        if role in arrays:
            step.connect(position, role)
    if c.chance(60):
        step.attrs["activation"] = c.pick(("silu", "silu", "swish", "none"))
    if dilation > 1:
        step.attrs["dilation"] = dilation
    opsets = [opset for opset in ((_DILATES,) if dilation > 1 else (27, 27, 28, _DILATES)) if c.allows_opset(opset)]
    if (c.chance(50) or not c.allows_domain("com.microsoft")) and c.allows_domain("") and opsets:
        return Draft(opsets[0] if dilation > 1 else c.pick(opsets), [step], arrays)
    step.domain = "com.microsoft"
    if c.chance(50):
        step.attrs["ndim"] = 1
    return Draft(c.opset(), [step], arrays)


def _without_state(draft: Draft, step: Step) -> None:
    """Its shape would be at fault too."""
    del step.inputs[3:]
    if not step.domain:
        draft.opset = _DILATES


def _dilation_not_positive(c: Choices, draft: Draft, step: Step) -> None:
    _without_state(draft, step)
    scalar_not_positive("dilation")(c, draft, step)


def _vast_dilation(c: Choices, draft: Draft, step: Step) -> None:
    _without_state(draft, step)
    draft.resize_axis("w", 2, c.pick((3, 5, 9)))
    step.attrs["dilation"] = c.pick((2**62, 2**62 + 1, sizes.INT64_MAX))


def _not_depthwise(c: Choices, draft: Draft, step: Step) -> None:
    axis = c.below(2)
    draft.resize_axis("w", axis, near(c, draft.shape("w")[axis]))


def _unknown_activation(c: Choices, draft: Draft, step: Step) -> None:
    step.attrs["activation"] = c.pick(("relu", "SiLU", "gelu", "silu "))


def _state_of_other_shape(c: Choices, draft: Draft, step: Step) -> None:
    history = (draft.shape("w")[2] - 1) * step.integer("dilation", 1)
    draft.arrays["past_state"] = np.ones((*draft.shape("x")[:2], history), draft.arrays["x"].dtype)
    step.connect(3, "past_state")
    misshapen(c, draft, "past_state")


FAULTS = (
    Fault(Rule.INPUT_RANK, input_of_other_rank),
    Fault(Rule.WEIGHT_RANK, lambda c, draft, step: other_rank(c, draft, "w")),
    Fault(Rule.CHANNEL_MATCH, _not_depthwise, 3),
    Fault(Rule.KERNEL_POSITIVE, lambda c, draft, step: draft.resize_axis("w", 2, 0)),
    Fault(Rule.DILATION_POSITIVE, _dilation_not_positive),
    Fault(Rule.SIZE_OVERFLOW, _vast_dilation, 1),
    Fault(Rule.ACTIVATION_VALUE, _unknown_activation, 1),
    Fault(Rule.INPUT_SHAPE, _state_of_other_shape, 4),
    BIAS_FAULT,
    MIXED_TYPES,
)
