"""How torch is set up for a variant on CUDA. It does not import torch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any


def cuda_settings(has: Sequence[str]) -> dict[str, str]:
    return {
        "cudnn": f"torch.backends.cudnn.enabled = {'cudnn' in has}",
        # These two exist in every release. `fp32_precision` follows them, and must not be mixed with them.
        "tf32": f"torch.backends.cudnn.allow_tf32 = {'tf32' in has}",
        "matmul precision": "torch.backends.cuda.matmul.allow_tf32 = False",
        "float16 sums": "torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False",
        "bfloat16 sums": "torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False",
        "benchmark": f"torch.backends.cudnn.benchmark = {'benchmark' in has}",
        # The public function does the same, but takes seconds to import inductor.
        "deterministic": f"torch._C._set_deterministic_algorithms({'deterministic' in has}, warn_only=True)",
    }


def laid_out(job: Mapping[str, Any], has: Sequence[str]) -> Mapping[str, Any]:
    """The job, with every tensor channels_last if the variant says so."""
    if "channels_last" not in has:
        return job
    return {**job, "inputs": dict.fromkeys(job["inputs"], "channels_last"), "upstream": "channels_last"}
