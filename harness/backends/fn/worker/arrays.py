"""Arrays as a function takes and returns them: NumPy's, or torch's tensors on the CPU or on CUDA."""

from __future__ import annotations

import importlib
import sys
from typing import Any

import numpy as np

from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.harness.worker.wire import Typed, storage

KINDS = {"numpy": "NumPy arrays", "torch": "torch tensors", "cuda": "torch tensors on CUDA"}


def as_kind(given: Typed, kind: str) -> Any:
    """On the CPU, the result shares the memory of `given`."""
    if kind == "numpy":
        return given.data.view(_bfloat16()) if given.dtype == "bfloat16" else given.data
    import torch

    if given.dtype == "bfloat16":
        tensor = torch.from_numpy(given.data.view(np.int16)).view(torch.bfloat16)
    else:
        tensor = torch.from_numpy(given.data)
    return tensor.cuda() if kind == "cuda" else tensor


def is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def as_typed(value: Any) -> Typed | None:
    """None for what is no array, as a list is not. A type that the harness does not know comes as it is."""
    if is_tensor(value):
        import torch

        value = value.detach().cpu()
        if value.dtype == torch.bfloat16:
            return Typed("bfloat16", value.contiguous().view(torch.int16).numpy().view(np.uint16))
        value = value.resolve_conj().resolve_neg().numpy()
    elif hasattr(value, "__cuda_array_interface__") and hasattr(value, "get"):  # CuPy's.
        value = value.get()
    if not hasattr(value, "__array__"):
        return None
    data = np.asarray(value)
    if not data.dtype.isnative:
        data = data.astype(data.dtype.newbyteorder("="))
    dtype = data.dtype.name
    return Typed(dtype, data.view(storage(dtype)) if dtype == "bfloat16" else data)


def _bfloat16() -> Any:
    try:
        return importlib.import_module("ml_dtypes").bfloat16
    except ImportError:
        raise Unsupported("this interpreter has no ml_dtypes with bfloat16") from None
