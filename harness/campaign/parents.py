"""A case that is kept to be mutated, as a short text."""

import zlib
from base64 import b64decode, b64encode
from dataclasses import replace

import numpy as np

from convfuzz.harness.execution.packing import pack_case, unpack_case
from convfuzz.oracles.model import Case, Tensor

_KEPT_VALUES = 48


def pack_parent(case: Case) -> str:
    """Mutants get values of their own, so a tensor keeps only its first few, repeated. That compresses to little."""
    tensors = {name: _repeating(tensor) for name, tensor in case.tensors.items()}
    upstream = case.upstream and _repeating(case.upstream)
    text = pack_case(replace(case, tensors=tensors, upstream=upstream, rerun={}))
    return b64encode(zlib.compress(b64decode(text), 4)).decode()


def unpack_parent(text: str) -> Case:
    return unpack_case(b64encode(zlib.decompress(b64decode(text))).decode())


def _repeating(tensor: Tensor) -> Tensor:
    size = tensor.data.size
    if size <= _KEPT_VALUES:
        return tensor
    values = np.tile(tensor.data.ravel()[:_KEPT_VALUES], size // _KEPT_VALUES + 1)
    return replace(tensor, data=values[:size].reshape(tensor.shape))
