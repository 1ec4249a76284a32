"""The statements that set torch up for a variant on CUDA. It does not import torch."""

from __future__ import annotations

from collections.abc import Sequence


def cuda_settings(has: Sequence[str]) -> dict[str, str]:
    return {
        "cudnn": f"torch.backends.cudnn.enabled = {'cudnn' in has}",
        # These two exist in every release. `fp32_precision` follows them, and must not be mixed with them.
        "cudnn precision": "torch.backends.cudnn.allow_tf32 = False",
        "matmul precision": "torch.backends.cuda.matmul.allow_tf32 = False",
    }
