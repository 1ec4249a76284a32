"""BatchNormalization at inference: (x - mean) * scale / sqrt(variance + epsilon) + bias, per channel."""

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.model import FLOATS, Zone
from convfuzz.oracles.numerics import FORMATS, Numbers, plus, times
from convfuzz.oracles.schema import IEEE_FLOATS, Attr, Family, Input, Operator

_PARAMETERS = ("scale", "bias", "mean", "variance")


def check(call: Call) -> Plan | None:
    x = call.shape("x")
    if call.doubt(bool(call.attrs.get("training_mode")) or not call.attrs.get("spatial", 1), Zone.TRAINING):
        return None
    if x is None:
        return None
    channels = x[1] if len(x) > 1 else 1
    call.doubt(not x or any(call.shape(role) != (channels,) for role in _PARAMETERS), Zone.OPERAND_SHAPE)

    def compute(inputs: Inputs) -> Numbers | None:
        if any(inputs[role].error is not None for role in _PARAMETERS):
            return None
        per_channel = (-1,) + (1,) * (len(x) - 2)
        scale, bias, mean, variance = (inputs[r].values.astype(np.float64).reshape(per_channel) for r in _PARAMETERS)
        epsilon = float(np.float32(call.attrs.get("epsilon", 1e-5)))
        spread = variance + epsilon
        factor = scale / np.sqrt(spread)

        # The factor may be computed in the coarsest of the node's types, and epsilon itself is a float32.
        forms = [FORMATS[call.dtype(role) or ""] for role in ("x", "scale", "variance")]
        unit = max(2.0**-24, *[form.unit for form in forms])
        tiny = max(max(form.subnormal, form.flushed) for form in forms)
        top = min(form.largest for form in forms)
        drift = (2 * unit * (np.abs(variance) + abs(epsilon)) + 2 * tiny) / spread
        error = np.abs(factor) * (drift + 4 * unit) + tiny * (1 + 1 / np.sqrt(spread))
        steady = (drift >= 0) & (drift < 0.5) & (spread < top) & (np.abs(factor) < top / 2)
        error = np.where(steady & np.isfinite(mean), error, np.inf)

        centred = plus(inputs["x"], Numbers(-mean, unit * np.abs(mean) + tiny), call.form)
        scaled = times(centred, Numbers(factor, error), call.form)
        return plus(scaled, Numbers(bias, unit * np.abs(np.nan_to_num(bias, posinf=0, neginf=0)) + tiny), call.form)

    return Plan(x, compute)


BATCH_NORMALIZATION = Operator(
    "BatchNormalization",
    check,
    family=Family.ELEMENTWISE,
    opsets=(7, 9, 14, 15),
    takes=(
        Input("x", {7: IEEE_FLOATS, 14: ("bfloat16",)}),
        Input("scale", "x", until=14),
        Input("scale", {15: FLOATS}, since=15),
        Input("bias", "x", until=14),
        Input("bias", "scale", since=15),
        Input("mean", "x", until=13),
        Input("mean", {14: FLOATS}, since=14),
        Input("variance", "x", until=13),
        Input("variance", "mean", since=14),
    ),
    attrs={
        "epsilon": Attr(float),
        "momentum": Attr(float),
        "spatial": Attr(bool, until=8),
        "training_mode": Attr(bool, since=14),
    },
    follower=True,
)
