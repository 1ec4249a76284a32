"""What the CUDA backends share: a memory cap, and the meaning of the errors of CUDA, cuDNN and cuBLAS."""

import re

DEVICE_MEMORY_CAP = 4 << 30
"""An allocator keeps what it has used, so one absurd case would otherwise starve the device's other workers."""

FAILED_CALL = re.compile(r"(?:CUDA(?: driver)?|CUDNN(?:_FE)?|cuDNN|CUBLAS) (?:failure|error)")
"""Any call that failed. It may leave an error behind that the next case would be blamed for."""

DEAD_CONTEXT = re.compile(
    r"illegal memory access|illegal instruction|misaligned address|device-side assert|invalid program counter"
    r"|global/shared address space|unspecified launch failure|launch timed out|hardware stack error"
    r"|uncorrectable ECC|STATUS_(?:EXECUTION_FAILED|MAPPING_ERROR)"
)
"""A kernel faulted. After that, CUDA fails every call in the process."""

ACCIDENT = r"invalid configuration argument|CUDA error: invalid argument|cudaErrorInvalid|STATUS_INTERNAL_ERROR"
"""A launch or a plan that failed because no check of the runtime came first. The context survives it."""
