"""Operators that are defined as others in a row, or as another with its channels last."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from convfuzz.oracles.call import Call, Inputs, Operand, Plan
from convfuzz.oracles.model import Array, Attribute
from convfuzz.oracles.model.layouts import channels_first, channels_last
from convfuzz.oracles.numerics import Numbers

Check = Callable[[Call], Plan | None]


def restated(call: Call, attrs: Mapping[str, Attribute], opset: int, inputs: Mapping[str, Operand]) -> Call:
    """Another operator's view of the node. What it finds wrong or doubtful is the node's own."""
    inner = copy(call)
    inner.attrs, inner.opset, inner.inputs = attrs, opset, dict(inputs)
    return inner


class _Stage(NamedTuple):
    plan: Plan | None
    roles: Mapping[str, str]


class Stages:
    """Each stage takes the result so far as its first input, and the bounds are carried along as in a chain."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._x = call.inputs.get("x", Operand())
        self._stages: list[_Stage] = []

    @property
    def shape(self) -> tuple[int, ...] | None:
        return self._x.shape

    def then(self, check: Check, attrs: Mapping[str, Attribute], opset: int, /, **roles: str) -> Self:
        """`roles` names the node's input for each of the stage's further ones."""
        call = self._call
        given = {inner: outer for inner, outer in roles.items() if outer in call.inputs}
        inner = restated(call, attrs, opset, {"x": self._x} | {key: call.inputs[role] for key, role in given.items()})
        plan = check(inner)
        self._x = Operand(inner.result, plan.shape if plan else None)
        self._stages.append(_Stage(plan, given))
        return self

    def plan(self) -> Plan | None:
        plans = [stage.plan for stage in self._stages if stage.plan]
        if len(plans) < len(self._stages):
            return None

        def compute(inputs: Inputs) -> Numbers | None:
            x: Numbers | None = inputs["x"]
            for plan, roles in self._stages:
                if x is None or plan is None or plan.compute is None:
                    return None
                x = plan.compute({"x": x} | {inner: inputs[outer] for inner, outer in roles.items()})
            return x

        return Plan(plans[-1].shape, compute, max(plan.cost for plan in plans))


def with_channels_last(check: Check, images: tuple[str, ...], call: Call) -> Plan | None:
    """`check`, for a node whose result and `images` have their channels on the last axis."""
    inputs = dict(call.inputs)
    for role in inputs.keys() & images:
        dtype, shape, data = inputs[role]
        if shape is not None:
            inputs[role] = Operand(dtype, channels_first(shape), None if data is None else _first(data))
    plan = check(restated(call, call.attrs, call.opset, inputs))
    if plan is None:
        return None

    def compute(given: Inputs) -> Numbers | None:
        upright = {role: each.moved(_first) if role in images else each for role, each in given.items()}
        y = plan.compute(upright) if plan.compute else None
        if y is None:
            return None
        loss, shape = y.loss, y.values.shape
        moved = y.moved(_last)
        return moved._replace(loss=lambda: _last(np.broadcast_to(loss(), shape))) if loss else moved

    return Plan(channels_last(plan.shape), compute, plan.cost)


def _first(array: Array) -> Array:
    return array.transpose(channels_first(range(array.ndim)))


def _last(array: Array) -> Array:
    return array.transpose(channels_last(range(array.ndim)))
