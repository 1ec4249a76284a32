"""Eager torch on CUDA."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from convfuzz.harness.worker.cuda import DEVICE_MEMORY_CAP
from convfuzz.harness.worker.runtime import Unavailable

from . import eager
from .eager import Eager, member

preload = eager.preload


class Cuda(Eager):
    def describe(self) -> dict[str, str]:
        cudnn = member("torch.backends.cudnn.version")()
        return {**eager.build(), "device": f"{torch.cuda.get_device_name()} (CUDA {torch.version.cuda}, cuDNN {cudnn})"}


def start(options: Mapping[str, Any]) -> Cuda:
    if torch.version.cuda is None:
        raise Unavailable(f"torch {torch.__version__} was built without CUDA; use torch-cuda@PYTHON of a CUDA build")
    if not torch.cuda.is_available():
        raise Unavailable(f"torch {torch.__version__} finds no CUDA device; check the driver with nvidia-smi")
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction(min(DEVICE_MEMORY_CAP / total, 1.0))
    # Creating the context and loading cuDNN take seconds, which no case should be charged for.
    x = torch.ones(2, 2, 4, 4, device="cuda", requires_grad=True)
    output = torch.nn.functional.conv2d(x, x) @ torch.ones(1, 1, device="cuda")
    torch.autograd.grad(output, x, torch.ones_like(output))
    torch.cuda.synchronize()
    return Cuda("cuda")
