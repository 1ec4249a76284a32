"""What an error of ONNX Runtime means. Only its text is read, since a wrapper may raise it under any type."""

import re

from .cuda import DEAD_CONTEXT, DEVICE_FULL, DOUBTFUL_CONTEXT
from .runtime import DeviceFault, Exhausted, Rejected, Stopped, Unsupported

MISSING_KERNEL = re.compile(r"(?:Could not find an implementation for|Failed to find kernel for) ([\w.]+)")

_UNSUPPORTED = [
    (re.compile(pattern), reason)
    for pattern, reason in (
        (r"Unsupported model IR version|Opset \d+ is under development", "the opset is newer than this release"),
        (r"MLDataType for: tensor\(\w+\) is not currently registered", "this release lacks the element type"),
        (r"fallback to CPU EP has been explicitly disabled", "the provider does not take this node"),
        (
            r"can't be converted to MLDataType|No corresponding Numpy type",
            "the Python binding cannot pass this element type as a NumPy array",
        ),
    )
]
_OUT_OF_MEMORY = re.compile(
    r"bad_alloc|Failed to allocate memory|Available memory of \d+ is smaller"
    rf"|array is too big|Maximum allowed dimension|{DEVICE_FULL}"
)


def meaning(message: str, phase: str) -> Stopped:
    """`message` starts with the native exception's type."""
    if missing := MISSING_KERNEL.search(message):
        return Unsupported(f"no {missing[1]} kernel for this element type and opset", phase=phase)
    for pattern, reason in _UNSUPPORTED:
        if pattern.search(message):
            return Unsupported(reason, phase=phase)
    if message.startswith("DeviceReset") or DEAD_CONTEXT.search(message):
        return DeviceFault(message, phase=phase, replace=True)
    doubtful = bool(DOUBTFUL_CONTEXT.search(message))
    if _OUT_OF_MEMORY.search(message):
        return Exhausted(message, phase=phase, replace=doubtful)
    return Rejected(message, phase=phase, replace=doubtful)
