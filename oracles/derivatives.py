"""Forward-mode and second-order derivatives, from an operator's own reference and adjoint.

Both are taken along one direction: a moving tensor's tangent is its own negation. Every pool is positively
homogeneous, so along that direction its derivative is its negated result, whichever of several maxima it picks. The
sign still tells a tangent from the value that it belongs to.
"""

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .call import Call, Inputs, Plan
from .model import Case
from .numerics import Numbers, plus
from .schema import Family, Operator

_NOT_HOMOGENEOUS = (Family.ELEMENTWISE, Family.QUANTISATION, Family.OTHER)
_CONVOLVED = ("x", "w", "bias")
_ORDINARY = 2.0**10
"""Powers of numbers within this factor of 1 neither overflow nor underflow, up to the next constant."""
_LARGEST_EXPONENT = 8


class Link(NamedTuple):
    """A node of a chain, with the values that it read and gave."""

    operator: Operator
    call: Call
    plan: Plan
    inputs: Inputs
    result: Numbers


class Derivatives(NamedTuple):
    """`second` holds, by role, the gradient of the sum of each first-order gradient times its tangent."""

    tangent: Numbers | None
    second: Mapping[str, Numbers]


UNKNOWN = Derivatives(None, {})


def has_derivatives(operators: Sequence[Operator]) -> bool:
    """Whether a chain of these is homogeneous in its input, and has weights in its last node at most."""
    weighted = [operator for operator in operators if operator.differentiable != ("x",)]
    if weighted and (weighted != [operators[-1]] or not weighted[0].linear or weighted[0].differentiable != _CONVOLVED):
        return False
    return all(operator.family not in _NOT_HOMOGENEOUS for operator in operators)


def requiring_gradients(case: Case, differentiated: Sequence[str]) -> list[str]:
    """Those that the style picks, or all if it picks none. The parameters are all but the first."""
    picked = {"all": differentiated, "input": differentiated[:1], "parameters": differentiated[1:]}
    return list(picked[case.style.gradients] or differentiated)


def moving_tensors(case: Case, differentiated: Sequence[str]) -> list[str]:
    """The fed ones, or all if none is. A second backward pass starts only from gradients that were asked for."""
    if case.style.derivative == "second":
        differentiated = requiring_gradients(case, differentiated)
    return [name for name in differentiated if not case.tensors[name].constant] or list(differentiated)


def derivatives(chain: Sequence[Link], dy: Numbers, dx: Numbers, moving: Container[str]) -> Derivatives:
    """`dx` is the gradient that `dy` gives the chain's input. The `moving` roles are those with a tangent."""
    tangent: Numbers | None = _tangent_of(chain[0].inputs["x"], "x" in moving)
    second = {"x": _zeros(dx)}
    is_negated_result = True
    for link in chain:
        if tangent is None:
            return UNKNOWN
        if "w" in link.inputs:
            found = _of_convolution(link, tangent, dy, dx, moving)
            return found if second else found._replace(second={k: v for k, v in found.second.items() if k != "x"})
        if "indices" in link.inputs and dx.error is not None and np.isinf(dx.error).any():
            return UNKNOWN  # Where several indices name one place, the derivatives are as open as the gradient.
        if link.operator.linear or link.operator.moves:
            is_negated_result &= link.call.fill is None or not link.call.fill.any()
            tangent = _without_fill(link, tangent)
        elif "x" not in moving:
            tangent = _zeros(link.result)
        elif not is_negated_result:
            return UNKNOWN
        elif link.operator.exponent:
            # Its second-order terms cancel, and nothing bounds what rounding leaves of them.
            tangent, second = _of_norm(link), {}
        else:
            tangent = _negated(link.result)
    return Derivatives(tangent, second)


def _of_convolution(link: Link, tangent: Numbers, dy: Numbers, dx: Numbers, moving: Container[str]) -> Derivatives:
    """It is linear in its input, and in its weight and bias together."""
    plan, inputs = link.plan, link.inputs
    assert plan.compute is not None
    assert plan.adjoint is not None
    moved_input = {"x": tangent, "w": inputs["w"]}
    moved_parameters = {role: _tangent_of(each, role in moving) for role, each in inputs.items()} | {"x": inputs["x"]}
    by_input, by_parameters = plan.compute(moved_input), plan.compute(moved_parameters)
    if by_input is None or by_parameters is None:
        return UNKNOWN
    second = {"x": _tangent_of(dx, "w" in moving), "w": plan.adjoint(moved_input, dy)["w"]}
    if "bias" in inputs:
        second["bias"] = _zeros(inputs["bias"])
    return Derivatives(plus(by_input, by_parameters, link.call.form), second)


def _tangent_of(numbers: Numbers, moves: bool) -> Numbers:
    return _negated(numbers) if moves else _zeros(numbers)


def _of_norm(link: Link) -> Numbers | None:
    """The tangent is the sum of powers times its power 1/p - 1. The result is that sum to the power 1/p, so an error
    in the sum moves the tangent up to 2|p| + 1 times as far. It is undefined where the sum may be 0.
    """
    p, y, sizes = link.call.attrs.get(link.operator.exponent, 2), link.result, np.abs(link.inputs["x"].values)
    if y.error is None:
        return _negated(y)
    is_tame = (sizes < _ORDINARY) & ((sizes > 1 / _ORDINARY) | ((sizes == 0) & (p >= 1)))
    if link.call.form.is_narrow or abs(p) > _LARGEST_EXPONENT or not is_tame.all():
        return None
    error = 4 * (abs(p) + 1) * y.error
    return Numbers(-y.values, error).freed(~(4 * error < np.abs(y.values)))


def _without_fill(link: Link, tangent: Numbers) -> Numbers | None:
    """A fill value is a constant, so its tangent is 0."""
    assert link.plan.compute is not None
    call, fill = link.call, link.call.fill
    call.fill = None if fill is None else np.zeros_like(fill)
    try:
        return link.plan.compute({**link.inputs, "x": tangent})
    finally:
        call.fill = fill


def _negated(numbers: Numbers) -> Numbers:
    return Numbers(-numbers.values, numbers.error, loss=numbers.loss, groups=numbers.groups)


def _zeros(like: Numbers) -> Numbers:
    return Numbers(np.zeros(like.values.shape))
