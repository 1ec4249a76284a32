"""What the CUDA adapters share: compute-sanitizer, the arithmetic of a kernel, and a reproducer's guards."""

import inspect
import os
import shutil
from dataclasses import replace

from convfuzz.harness.worker import cuda_memory
from convfuzz.harness.worker.cuda import DEVICE_MEMORY_CAP
from convfuzz.harness.worker.runtime import Unavailable
from convfuzz.oracles.model import Arithmetic, Case
from convfuzz.oracles.node_view import node_views

from .base import Launch, Symptom
from .outcome import Outcome

SANITIZER = "compute-sanitizer"
SANITIZER_FLAGS = ("--padding", "512", "--report-api-errors", "no", "--print-limit", "1", "--show-backtrace", "no")
DEVICE_FILL = bytes([cuda_memory.POISON])

_SANITIZER_SLOWDOWN = 6
_NVIDIA_DRIVER = ("/dev/nvidiactl", "/proc/driver/nvidia/version", "/dev/dxg")


def has_nvidia_driver() -> bool:
    return any(map(os.path.exists, _NVIDIA_DRIVER))


def under_sanitizer(launch: Launch) -> Launch:
    """Raises `Unavailable` where the tool is not installed."""
    toolkit = os.path.join(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    if not (tool := shutil.which(SANITIZER) or shutil.which(SANITIZER, path=toolkit)):
        raise Unavailable(f"{SANITIZER} is neither on PATH nor in {toolkit}")
    return replace(launch, prefix=(tool, "--target-processes", "all", *SANITIZER_FLAGS), slowdown=_SANITIZER_SLOWDOWN)


def sanitizer_source(symptom: Symptom) -> str:
    """Lines with which a script runs itself again under compute-sanitizer, if the symptom was seen there."""
    if symptom.variant.worker != SANITIZER:
        return ""
    command = [SANITIZER, "--error-exitcode", "1", *SANITIZER_FLAGS]
    return (
        'if "UNDER_SANITIZER" not in os.environ:\n'
        f"    command = {command}\n"
        '    variables = {**os.environ, "UNDER_SANITIZER": "1", "PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}\n'
        "    os.execvpe(command[0], [*command, sys.executable, *sys.argv], variables)\n"
    )


def arithmetic_of_kernels(case: Case, direct: Arithmetic, outcome: Outcome) -> Arithmetic:
    """cuDNN chooses among direct, Winograd and FFT kernels. Where none was named, it may have been any."""
    kernels = " ".join(outcome.paths).lower()
    if not kernels:
        filters = (view.origin("w") for view in node_views(case, {}))
        has_5x5 = any(case.tensors[name].data.shape[2:] == (5, 5) for name in filters if name)
        return replace(direct, transform=True, large_tiles=has_5x5)
    if "winograd" in kernels:
        return replace(direct, transform=True, large_tiles="9x9" in kernels)
    if "fft" in kernels:  # Spectra are float32 whatever the data, but TF32 may multiply them.
        return replace(direct, transform=direct.tf32, wide_transform=not direct.tf32)
    return direct


def allocator_source(symptom: Symptom) -> str:
    """The guarded allocator as a script's text, if the symptom may need it: a memory fault, or poison in a result."""
    results = [output.values for output in symptom.outcome.outputs.values() if output.values is not None]
    poisoned = any((values != values).any() or DEVICE_FILL * values.itemsize in values.tobytes() for values in results)
    if symptom.variant.worker or not (symptom.kind == "memory" or (poisoned and symptom.kind == "wrong_value")):
        return ""
    source = inspect.getsource(cuda_memory).partition("import ctypes\n")[2]
    return f"{source}\n\nallocator = GuardedAllocator(DeviceMemory(), {DEVICE_MEMORY_CAP})\n"
