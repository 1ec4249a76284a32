"""What the CUDA backends share: a memory cap, and the meaning of the errors of CUDA, cuDNN and cuBLAS."""

import re

DEVICE_MEMORY_CAP = 4 << 30
"""An allocator keeps what it has used, so one absurd case would otherwise starve the device's other workers."""

FAILED_CALL = re.compile(r"(?:CUDA(?: driver)?|CUDNN(?:_FE)?|cuDNN|CUBLAS) (?:failure|error)")
"""Any call that failed. It may leave an error behind that the next case would be blamed for."""

DEAD_CONTEXT = re.compile(
    r"illegal memory access|illegal instruction|misaligned address|device-side assert triggered"
    r"|invalid program counter|global/shared address space|unspecified launch failure|launch timed out"
    r"|hardware stack error|uncorrectable ECC"
)
"""A kernel faulted. After that, CUDA fails every call in the process.

torch ends every CUDA error with advice on "device-side assertions", so those words alone prove nothing.
"""

DEVICE_FULL = r"out of memory|ALLOC\w*_FAILED|resource allocation failed|expr=(?:cublas|cublasLt|cudnn)Create\("
"""A library's handle is made before the case is looked at, and fails under many names on a full device."""

ACCIDENT = (
    r"invalid configuration argument|CUDA (?:error|failure \d+): invalid argument|cudaErrorInvalid"
    r"|STATUS_(?:INTERNAL_ERROR|EXECUTION_FAILED|MAPPING_ERROR)"
)
"""A launch or a plan that failed because no check of the runtime came first. The context survives it."""

CUDNN_DECLINES = re.compile(r"STATUS_(?:BAD_PARAM|NOT_SUPPORTED)|CUDNN Frontend|unable to find an engine")
"""cuDNN takes no such call. It says so of a limit of its own and of bad input alike."""
