"""What the CUDA backends share: a memory cap, and the meaning of the errors of CUDA, cuDNN and cuBLAS."""

import re

DEVICE_MEMORY_CAP = 4 << 30
"""An allocator keeps what it has used, so one absurd case would otherwise starve the device's other workers."""

DEAD_CONTEXT = re.compile(
    r"illegal memory access|illegal instruction|misaligned address|device-side assert triggered"
    r"|invalid program counter|global/shared address space|unspecified launch failure|launch timed out"
    r"|hardware stack error|uncorrectable ECC"
)
"""A kernel faulted. After that, CUDA fails every call in the process.

torch ends every CUDA error with advice on "device-side assertions", so those words alone prove nothing.
"""

DOUBTFUL_CONTEXT = re.compile(r"CUDA(?: driver)? (?:failure|error)|EXECUTION_FAILED|CUDA_API_FAILED|MAPPING_ERROR")
"""A failure that may hide a dead context, or leave an error for the next case. A refusal by cuDNN does neither."""

DEVICE_FULL = r"out of memory|ALLOC\w*_FAILED|resource allocation failed|expr=(?:cublas|cublasLt|cudnn)Create\("
"""A library's handle is made before the case is looked at, and fails under many names on a full device."""

CUDNN_DECLINES = re.compile(
    r"STATUS_(?:BAD_PARAM|NOT_SUPPORTED)|CUDNN Frontend|CUDNN_FE failure|unable to find an engine"
    r"|CUDNN_BACKEND_API_FAILED|HEURISTIC_QUERY_FAILED|GRAPH_NOT_SUPPORTED|PLAN_CREATION_FAILED|SHAPE_DEDUCTION_FAILED"
)
"""cuDNN, or its frontend, takes no such call. It says so of a limit of its own and of bad input alike."""

ACCIDENT = (
    r"invalid configuration argument|CUDA (?:error|failure \d+): invalid argument|cudaErrorInvalid"
    rf"|STATUS_(?:INTERNAL_ERROR|EXECUTION_FAILED|MAPPING_ERROR|INVALID_VALUE)|{CUDNN_DECLINES.pattern}"
)
"""A launch or a plan that failed because no check of the runtime came first. It names no fault of the input."""
