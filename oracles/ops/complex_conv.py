"""torch's convolutions of complex tensors.

A case holds real numbers only. So `x`, `w` and `bias` are the real parts, each imaginary part is an input of its own,
and `mode` says which part of the result is the output. The gradients are those of the real parts.

A kernel may take three real convolutions in place of four: of the real parts, of the imaginary ones, and of their sums.
Its results are differences of those, and so are as inexact as twice the sum of all four products' magnitudes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Plan
from convfuzz.oracles.model import Array, Rule
from convfuzz.oracles.numerics.numbers import Format, Numbers, Profile, Terms, profile, settle
from convfuzz.oracles.schema import Attr, Input, Operator

from .conv import CONV
from .conv_transpose import CONV_TRANSPOSE

_PARTS = ("real", "imaginary")
_OTHER_ROUNDINGS = 6
"""Of the sums of both parts of each operand, the bias, and the subtractions that follow."""


class _Complex(NamedTuple):
    real: Profile
    imaginary: Profile

    @property
    def sizes(self) -> Array:
        return self.real.sizes + self.imaginary.sizes

    @property
    def grain(self) -> float:
        return min(self.real.grain, self.imaginary.grain)


def check(real: Operator, call: Call) -> Plan | None:
    plan, mode = real.check(call), call.attrs.get("mode", _PARTS[0])
    if not call.require(mode in _PARTS, Rule.MODE_VALUE) or plan is None:
        return None
    part = _PARTS.index(mode)

    def convolved(**operands: Array) -> Array:
        assert plan.compute is not None
        result = plan.compute(_numbers(operands))
        assert result is not None
        return result.values

    def compute(inputs: Inputs) -> Numbers:
        given = _operands(inputs, call.form)
        x, w = given["x"], given["w"]
        bias = {"bias": given["bias"][part].values} if "bias" in given else {}
        by_real = convolved(x=x.real.values, w=w[part].values, **bias)
        by_imaginary = convolved(x=x.imaginary.values, w=w[1 - part].values)
        values = by_real + by_imaginary if part else by_real - by_imaginary
        mass = convolved(**{role: each.sizes for role, each in given.items()})
        grain = min(x.grain * w.grain, given["bias"].grain if bias else np.inf)
        count = w.sizes.size // plan.shape[1]
        return _settled(values, mass, grain, count, call.form, [side for each in given.values() for side in each])

    def adjoint(inputs: Inputs, dy: Numbers) -> Inputs:
        assert plan.adjoint is not None
        given, upstream = _operands(inputs, call.form), profile(dy, call.form)
        found = plan.adjoint(_numbers({role: each[part].values for role, each in given.items()}), dy)
        masses = plan.adjoint(_numbers({role: each.sizes for role, each in given.items()}), Numbers(upstream.sizes))
        x, w = given["x"], given["w"]
        grains = {"x": w.grain, "w": x.grain, "bias": 1.0}
        positions = max(prod(plan.shape[2:]), prod(x.sizes.shape[2:])) * plan.shape[0]
        counts = {"x": w.sizes.size // x.sizes.shape[1], "w": positions, "bias": positions}
        gradients = {}
        for role, gradient in found.items():
            values = np.zeros_like(gradient.values) if part and role == "bias" else gradient.values
            grain = grains[role] * upstream.grain
            gradients[role] = _settled(values, masses[role].values, grain, counts[role], call.form, [*x, *w, upstream])
        return gradients

    return Plan(plan.shape, compute, plan.cost, adjoint)


def _numbers(arrays: Mapping[str, Array]) -> Inputs:
    return {role: Numbers(values) for role, values in arrays.items()}


def _operands(inputs: Inputs, form: Format) -> dict[str, _Complex]:
    """An imaginary part is repeated or cut to its real part's shape, and is 0 if it is left out."""
    operands = {}
    for role in filter(inputs.__contains__, CONV.inputs):
        real, imaginary = inputs[role], inputs.get(f"imaginary_{role}", Numbers(np.zeros(1)))
        resized = imaginary.moved(partial(np.resize, new_shape=real.values.shape))
        operands[role] = _Complex(profile(real, form), profile(resized, form))
    return operands


def _settled(values: Array, mass: Array, grain: float, count: int, form: Format, read: Sequence[Profile]) -> Numbers:
    """Three products spread NaN, an infinity or an overflow otherwise than four do, so those leave the result free."""
    result = settle(values, Terms(lambda: 2 * mass, np.inf, grain, count + _OTHER_ROUNDINGS), form)
    is_tame = all(each.finite and each.error is None and each.peak < form.largest / 4 for each in read)
    return Numbers(result.values, result.error).freed(np.array(not is_tame))


def _complex(real: Operator) -> Operator:
    imaginary = (Input(f"imaginary_{role}", "x", optional=True) for role in real.inputs)
    return replace(
        real,
        name=f"Complex{real.name}",
        check=partial(check, real),
        domain="torch",
        opsets=(22,),
        takes=(Input("x", {22: ("float32", "float64")}), *real.takes[1:], *imaginary),
        attrs={**real.attrs, "mode": Attr(str)},
        modes=_PARTS,
        linear=False,
        complex=True,
        extends=real.name,
        minor=True,
    )


COMPLEX_CONV = _complex(CONV)
COMPLEX_CONV_TRANSPOSE = _complex(CONV_TRANSPOSE)
