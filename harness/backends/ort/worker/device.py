"""ONNX Runtime with a provider other than the CPU's. It is the worker `session`, imported only after the fork.

A build that carries CUDA as a plugin initialises CUDA on import, and no fork of such a process can use it. Unless the
option `guards` is false, the CUDA provider allocates through our allocator wherever a variant has no arena.
"""

import contextlib
import ctypes
import os
from collections.abc import Mapping
from typing import Any

from convfuzz.harness.worker.cuda import DEVICE_MEMORY_CAP
from convfuzz.harness.worker.cuda_kernels import Launches
from convfuzz.harness.worker.cuda_memory import DeviceMemory, GuardedAllocator
from convfuzz.harness.worker.cuda_watch import WatchedRuntime
from convfuzz.harness.worker.runtime import Reply, Runtime, Stopped, Unavailable
from convfuzz.harness.worker.wire import Typed

_CUDA = "CUDAExecutionProvider"
_CUDA_RELEASES = range(11, 15)


class WatchedOrt(WatchedRuntime):
    def run(self, job: Mapping[str, Any], arrays: Mapping[str, Typed], variant: str) -> Reply:
        try:
            return super().run(job, arrays, variant)
        except Stopped as stop:
            if not _forget_last_error() and "CUDA failure" in str(stop):
                stop.replace = True
            raise


def _forget_last_error() -> bool:
    """The runtime leaves it for the next kernel to report. It is out of reach where CUDA is linked statically."""
    for release in _CUDA_RELEASES:
        with contextlib.suppress(OSError):
            ctypes.CDLL(f"libcudart.so.{release}", os.RTLD_NOLOAD).cudaGetLastError()
            return True
    return False


def start(options: Mapping[str, Any]) -> Runtime:
    try:
        import onnxruntime
    except ImportError as error:
        raise Unavailable(f"{type(error).__name__}: {error}") from None
    from . import session

    if options["provider"] != _CUDA:
        session.require_provider(options["provider"], "")
        session.preload(options)
        return session.start(options)
    setups = options["variants"].values()
    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < (1, 18):  # These know no `use_tf32`.
        os.environ["NVIDIA_TF32_OVERRIDE"] = options["provider_options"].pop("use_tf32")
        for setup in setups:
            setup["provider_options"].pop("use_tf32", None)
    if hasattr(onnxruntime, "preload_dlls"):
        onnxruntime.preload_dlls()  # Finds the CUDA and cuDNN that pip installed, which the plugin needs to load.
    session.require_provider(
        _CUDA, "name a release (ort-cuda==VERSION) or a Python with onnxruntime-gpu (ort-cuda@PYTHON)"
    )
    try:
        memory = DeviceMemory()
    except (OSError, RuntimeError) as error:
        raise Unavailable(f"there is no usable CUDA device ({error}); check the driver with nvidia-smi") from None
    allocator = GuardedAllocator(memory, DEVICE_MEMORY_CAP)
    external = dict(zip(("gpu_external_alloc", "gpu_external_free"), map(str, allocator.callbacks())))
    for setup in setups:
        if options.get("guards", True) and not setup["arena"]:
            setup["provider_options"].update(external)
    session.preload(options)
    launches = Launches()
    return WatchedOrt(session.start(options), allocator, launches.take, {"device": memory.name, **launches.details})
