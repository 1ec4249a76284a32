"""The activations that optimisers fuse into the convolution before them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.model import DTYPES, FLOATS, INTEGERS, Array, Zone
from convfuzz.oracles.numerics.numbers import Numbers, profile, subnormal_sizes
from convfuzz.oracles.schema import IEEE_FLOATS, Attr, Family, Input, Operator

_APPROXIMATION = 2.0**-17
"""No text bounds a kernel's Sigmoid or Tanh. Polynomials in common use stay well within this, near zero too."""
_BOUNDS_ARE_INPUTS = 11

_Curve = Callable[[Call, Array], tuple[Array, Array]]
"""Gives the true values, and the error of computing them from exact inputs."""


def _check_relu(call: Call) -> Plan | None:
    def compute(inputs: Inputs) -> Numbers:
        x = inputs["x"]
        values = x.values.astype(np.float64) if call.result in FLOATS else x.values
        error = None if x.error is None else np.where(values + x.error <= 0, 0.0, x.error)
        if (lost := subnormal_sizes(values, call.result)) is not None:
            error = lost if error is None else error + lost
        # max(NaN, 0) depends on the order of its operands.
        return Numbers(np.maximum(values, 0), error).one_of("Relu of NaN is NaN or 0", np.isnan(values), np.nan, 0.0)

    shape = call.shape("x")
    return None if shape is None else Plan(shape, compute)


def _check_clip(call: Call) -> Plan | None:
    for role in "min", "max":
        call.doubt(bool(call.shape(role)), Zone.OPERAND_SHAPE)

    def compute(inputs: Inputs) -> Numbers | None:
        x, is_float = inputs["x"], call.result in FLOATS
        limits = {role: inputs[role] for role in ("min", "max") if role in inputs}
        if any(limit.error is not None for limit in limits.values()):
            return None
        if not is_float:
            if x.error is not None:
                return None
            return Numbers(_clipped(x.values, {role: limit.values for role, limit in limits.items()}))
        bounds = {role: limit.values.astype(np.float64) for role, limit in limits.items()}
        for role, value in call.attrs.items():
            # What is clipped to a bound beyond the tensor's type becomes an infinity.
            stored = np.float32(value).astype(DTYPES[call.result or ""])
            bounds[role] = np.array(stored if np.isinf(stored) else np.float32(value), np.float64)
        a = profile(x, call.form)
        values = _clipped(a.values, bounds)
        error = np.zeros(values.shape)
        if a.error is not None:
            above, below = _clipped(a.values + a.error, bounds), _clipped(a.values - a.error, bounds)
            error = np.where(np.isinf(a.error), np.inf, np.maximum(above - values, values - below))
        for bound in bounds.values():
            # An attribute may be rounded to the tensor's type, and a subnormal bound read as zero.
            rounded = bound.astype(DTYPES[call.result or ""]).astype(np.float64)
            slack = abs(bound) if abs(bound) < call.form.flushed else abs(rounded - bound)
            if 0 < slack < np.inf:
                error = error + np.where(np.abs(values - bound) <= slack + error, slack, 0.0)
        # An omitted bound is the type's extreme, which an infinity may or may not be brought down to.
        free = ~np.isfinite(values) | np.isnan(error)
        return Numbers(values, error if error.any() else None).freed(free)

    shape = call.shape("x")
    return None if shape is None else Plan(shape, compute)


def _clipped(values: Array, bounds: dict[str, Array]) -> Array:
    """The upper bound comes last, so that it wins where the two cross."""
    if "min" in bounds:
        values = np.maximum(values, bounds["min"])
    return np.asarray(np.minimum(values, bounds["max"]) if "max" in bounds else values)


def _check_curve(curve: _Curve, steepest: Callable[[Call], float], call: Call) -> Plan | None:
    """An input's error grows by at most the `steepest` slope."""

    def compute(inputs: Inputs) -> Numbers:
        a = profile(inputs["x"], call.form)
        values, error = curve(call, a.values)
        error = error + np.where(error > 0, max(call.form.subnormal, call.form.flushed), 0.0)
        if a.error is not None:
            error = error + a.error * steepest(call) * (1 + 8 * call.form.unit)
        # Kernels clamp in different orders, and a product on the way may overflow.
        free = ~(a.sizes * 8 * max(steepest(call), 1) < call.form.largest) | ~np.isfinite(a.values + values + error)
        return Numbers(np.asarray(values), np.asarray(error) if np.any(error) else None).freed(free)

    shape = call.shape("x")
    return None if shape is None else Plan(shape, compute)


def _unit(call: Call) -> float:
    """Attributes and the constants of a function's body are float32, even beside float64 data."""
    return max(call.form.unit, 2.0**-24)


def _coefficient(name: str, default: float, call: Call) -> float:
    return float(np.float32(call.attrs.get(name, default)))


_leak = partial(_coefficient, "alpha", 0.01)
_slope = partial(_coefficient, "alpha", 0.2)


def _leaky_relu(call: Call, x: Array) -> tuple[Array, Array]:
    y = np.where(x < 0, _leak(call) * x, x)
    return y, np.where(x < 0, 3 * _unit(call) * np.abs(y) + np.abs(x) * call.form.subnormal, 0.0)


def _ramp(call: Call, x: Array, alpha: float, beta: float) -> tuple[Array, Array]:
    line = alpha * x + beta
    error = 4 * _unit(call) * (np.abs(alpha * x) + abs(beta)) + (np.abs(x) + 1) * call.form.subnormal
    return np.clip(line, 0, 1), np.where((line + error < 0) | (line - error > 1), 0.0, error)


def _hard_sigmoid(call: Call, x: Array) -> tuple[Array, Array]:
    return _ramp(call, x, _slope(call), _coefficient("beta", 0.5, call))


def _hard_swish(call: Call, x: Array) -> tuple[Array, Array]:
    gate, error = _ramp(call, x, 1 / 6, 0.5)
    return x * gate, np.abs(x) * (error + 4 * _unit(call) * gate)


def _sigmoid(call: Call, x: Array) -> tuple[Array, Array]:
    y = (1 + np.tanh(x / 2)) / 2
    return y, np.full(y.shape, _APPROXIMATION + 4 * call.form.unit)


def _tanh(call: Call, x: Array) -> tuple[Array, Array]:
    return np.tanh(x), np.full(x.shape, _APPROXIMATION + 4 * call.form.unit)


def _silu(call: Call, x: Array) -> tuple[Array, Array]:
    gate, error = _sigmoid(call, x)
    return x * gate, np.abs(x) * (error + 2 * call.form.unit * gate)


check_silu = partial(_check_curve, _silu, lambda call: 1.1)
"""x * Sigmoid(x), which is no operator of its own here, but which fused convolutions name."""

RELU = Operator(
    "Relu",
    _check_relu,
    family=Family.ELEMENTWISE,
    opsets=(7, 13, 14),
    takes=(Input("x", {7: IEEE_FLOATS, 13: ("bfloat16",), 14: ("int32", "int64", "int8", "int16")}),),
    follower=True,
    activates=True,
)
CLIP = replace(
    RELU,
    name="Clip",
    check=_check_clip,
    opsets=(7, 11, 12, 13),
    takes=(
        Input("x", {7: IEEE_FLOATS, 12: INTEGERS, 13: ("bfloat16",)}),
        Input("min", "x", optional=True, since=_BOUNDS_ARE_INPUTS),
        Input("max", "x", optional=True, since=_BOUNDS_ARE_INPUTS),
    ),
    attrs=dict.fromkeys(("min", "max"), Attr(float, until=_BOUNDS_ARE_INPUTS - 1)),
)


def _activation(
    name: str, curve: _Curve, steepest: Callable[[Call], float], opsets: tuple[int, int], *attrs: str
) -> Operator:
    """Each of these changed only once, to take bfloat16."""
    return replace(
        RELU,
        name=name,
        check=partial(_check_curve, curve, steepest),
        opsets=opsets,
        takes=(Input("x", {opsets[0]: IEEE_FLOATS, opsets[1]: ("bfloat16",)}),),
        attrs=dict.fromkeys(attrs, Attr(float)),
    )


LEAKY_RELU = _activation("LeakyRelu", _leaky_relu, lambda call: max(abs(_leak(call)), 1), (7, 16), "alpha")
HARD_SIGMOID = _activation("HardSigmoid", _hard_sigmoid, lambda call: abs(_slope(call)), (7, 22), "alpha", "beta")
HARD_SWISH = _activation("HardSwish", _hard_swish, lambda call: 1.5, (14, 22))
SIGMOID = _activation("Sigmoid", _sigmoid, lambda call: 0.25, (7, 13))
TANH = _activation("Tanh", _tanh, lambda call: 1.0, (7, 13))
