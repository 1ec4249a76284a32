"""The tensors, type and opset of a sweep's cases."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from math import gcd, prod

import numpy as np

from convfuzz.oracles.model import Attribute, Case, Node, Shape, Tensor
from convfuzz.oracles.model.layouts import channels_last
from convfuzz.oracles.operators import Operator, operator_named
from convfuzz.strategies.engine import vector

OPSET = 22
_QUANTISATION = {
    "x_scale": (1, "float32"),
    "w_scale": (1, "float32"),
    "y_scale": (3, "float32"),
    "x_zero_point": (3, "int8"),
    "w_zero_point": (0, "int8"),
    "y_zero_point": (-1, "int8"),
}


@lru_cache(maxsize=512)
def distinct(shape: Shape, dtype: str = "float32", constant: bool = False) -> Tensor:
    """Distinct values in no order: the first half positive and the second negative."""
    count = prod(shape)
    step = next(step for step in range(count // 3 + 2, 2 * count + 4) if gcd(step, count or 1) == 1)
    places = np.arange(count)
    ranks = places * step % (count or 1)
    if np.dtype(dtype).kind == "i" and count > np.iinfo(dtype).max:
        values = ranks - count // 2  # They repeat only once the type has no more.
    else:
        values = (ranks + 1) * np.where(2 * places < count, 1, -1)
    return Tensor(values.astype(dtype).reshape(shape), constant=constant)


def constant(value: float, dtype: str) -> Tensor:
    return Tensor(np.array(value, dtype), constant=True)


def integers(values: Sequence[int]) -> Tensor:
    return Tensor(vector(values), constant=True)


def dtype_of(operator: Operator) -> str:
    return "float32" if "float32" in operator.dtypes(operator.opsets[-1]) else "int8"


def quantisation(operator: Operator) -> dict[str, Tensor]:
    """Its scales and zero points, by role."""
    return {role: constant(*_QUANTISATION[role]) for role in operator.inputs if role in _QUANTISATION}


def lone_node(op: str, tensors: Mapping[str, Tensor], attrs: Mapping[str, Attribute]) -> Case:
    """`tensors` are named by their roles and have their channels first. They are turned where the node says so."""
    operator, tensors = operator_named(op), dict(tensors)
    for role in tensors.keys() & operator.last_channels(attrs):
        tensor = tensors[role]
        tensors[role] = replace(tensor, data=tensor.data.transpose(channels_last(range(tensor.rank))))
    last = max(map(operator.inputs.index, tensors))
    inputs = tuple(role if role in tensors else "" for role in operator.inputs[: last + 1])
    return Case((Node(op, inputs, ("y", *operator.also_gives), attrs, operator.domain),), tensors, OPSET)


def mode_opset(operator: Operator) -> int:
    """The first opset, from the usual one on, at which the operator has a mode."""
    return max(operator.attrs["mode"].since, OPSET) if operator.modes else OPSET
