"""Eager torch on CUDA. With the option `guards` it allocates through ours, and otherwise through its own cache."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from convfuzz.harness.worker.cuda import DEVICE_MEMORY_CAP
from convfuzz.harness.worker.cuda_kernels import Launches
from convfuzz.harness.worker.cuda_memory import DeviceMemory, GuardedAllocator
from convfuzz.harness.worker.cuda_watch import Allocator, WatchedRuntime
from convfuzz.harness.worker.runtime import Reply, Unavailable
from convfuzz.harness.worker.wire import Typed

from . import eager
from .cuda_settings import laid_out
from .eager import Eager, Job, member
from .steps import traits

preload = eager.preload

_STOCK = (*[1 << 20] * 8, 64 << 20)
"""Sizes that leave cached blocks in both of torch's pools, so that an ordinary case needs no fresh ones."""
_MOST_CACHED = 512 << 20


class Cuda(Eager):
    def describe(self) -> dict[str, str]:
        cudnn = member("torch.backends.cudnn.version")()
        return {**eager.build(), "device": f"{torch.cuda.get_device_name()} (CUDA {torch.version.cuda}, cuDNN {cudnn})"}


class WatchedTorch(WatchedRuntime):
    def run(self, job: Job, arrays: Mapping[str, Typed], variant: str) -> Reply:
        has = traits(variant)
        job = laid_out(job, has)
        if "benchmark" in has:
            super().run(job, arrays, variant)  # This launches every candidate, and the next only the winner.
        return super().run(job, arrays, variant)


class CachingAllocator:
    """torch's own, with its free blocks poisoned, since one may hold the right answer of the last run."""

    refused = False

    def __init__(self, memory: DeviceMemory) -> None:
        self._memory = memory
        total = torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction(min(DEVICE_MEMORY_CAP / total, 1.0))

    def sweep(self) -> str:
        self._memory.wait()
        if torch.cuda.memory_reserved() > _MOST_CACHED:
            torch.cuda.empty_cache()
        [torch.empty(size, dtype=torch.uint8, device="cuda") for size in _STOCK]
        for segment in member("torch.cuda.memory_snapshot")():
            address = segment["address"]
            for block in segment["blocks"]:
                if block["state"] == "inactive":
                    self._memory.fill(address, block["size"])
                address += block["size"]
        self._memory.wait()
        return ""


def start(options: Mapping[str, Any]) -> WatchedTorch:
    if torch.version.cuda is None:
        raise Unavailable(f"torch {torch.__version__} was built without CUDA; use torch-cuda@PYTHON of a CUDA build")
    if not torch.cuda.is_available():
        raise Unavailable(f"torch {torch.__version__} finds no CUDA device; check the driver with nvidia-smi")
    try:
        allocator = _allocator(options["guards"])
        _warm_up()
    except RuntimeError as error:
        raise Unavailable(f"torch {torch.__version__} cannot use the GPU: {str(error).splitlines()[0]}") from None
    launches = Launches()
    return WatchedTorch(Cuda("cuda"), allocator, launches.take, launches.details)


def _allocator(guards: bool) -> Allocator:
    if not guards:
        return CachingAllocator(DeviceMemory())
    allocator = GuardedAllocator(DeviceMemory(), DEVICE_MEMORY_CAP)
    member("torch._C._cuda_changeCurrentAllocator")(member("torch._C._cuda_customAllocator")(*allocator.callbacks()))
    return allocator


def _warm_up() -> None:
    """Creating the context and loading cuDNN and cuBLAS take seconds, which no case should be charged for."""
    for dtype in torch.float32, torch.float16:
        x = torch.ones(2, 2, 4, 4, dtype=dtype, device="cuda", requires_grad=True)
        output = torch.nn.functional.conv2d(x, x) @ x.new_ones(1, 1)
        torch.autograd.grad(output, x, torch.ones_like(output))
    torch.cuda.synchronize()
