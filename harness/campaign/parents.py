"""A case that is kept to be mutated, as a short text."""

import json
from dataclasses import replace
from math import prod

import numpy as np

from convfuzz.harness.execution.packing import pack_case, unpack_case
from convfuzz.oracles.model import Case, Shape, Tensor

_KEPT_VALUES = 48


def pack_parent(case: Case) -> str:
    """Mutants get values of their own, so a large tensor keeps only its shape and its first few values."""
    shapes = {name: tensor.shape for name, tensor in case.tensors.items()}
    tensors = {name: _first_values(tensor) for name, tensor in case.tensors.items()}
    return json.dumps([shapes, pack_case(replace(case, tensors=tensors, rerun={}))])


def unpack_parent(text: str) -> Case:
    shapes, packed = json.loads(text)
    case = unpack_case(packed)
    return replace(
        case, tensors={name: _repeated(tensor, tuple(shapes[name])) for name, tensor in case.tensors.items()}
    )


def _first_values(tensor: Tensor) -> Tensor:
    return replace(tensor, data=tensor.data.flat[:_KEPT_VALUES]) if tensor.data.size > _KEPT_VALUES else tensor


def _repeated(tensor: Tensor, shape: Shape) -> Tensor:
    if tensor.shape == shape:
        return tensor
    size = prod(shape)
    return replace(tensor, data=np.tile(tensor.data, size // _KEPT_VALUES + 1)[:size].reshape(shape))
