"""Names the kernels that a step takes on the CPU, but for oneDNN's, which name themselves."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch._prims_common import suggest_memory_format

_CONVOLUTION = re.compile(r"conv(_transpose)?([123])d")
_ONEDNN = ("Mkldnn", "MkldnnTranspose", "???")
"""The last is how Python spells MkldnnTranspose in the releases whose binding lacks it."""
_BACKWARD_OF = {"NnpackSpatial": "Slow2d", "Winograd3x3Depthwise": "Slow2d"}
"""The convolutions that have no backward pass of their own."""
_WINDOWED_POOL = re.compile(r"(avg|max)_pool[123]d")
_TAKES_CHANNELS_LAST = re.compile(r"(avg|max)_pool[23]d|pad (reflect|replicate) [23]d|shuffle")
"""These have a second kernel for that memory format."""
_OWN_POOL = re.compile(r"(adaptive_avg_pool|adaptive_max_pool|fractional_max_pool|max_unpool)([123])d")
_SUBJECTS = re.compile(r"conv|pool|pad|fold|shuffle|quantize")
"""The other calls only link these into chains."""


class Kernel(NamedTuple):
    """The paths of a call's two passes. An empty one is not ours to name."""

    forward: str = ""
    backward: str = ""


def kernel_of(function: str, args: Sequence[Any], options: Mapping[str, Any]) -> Kernel:
    """`args` are the very values that the call will get, which need not be valid."""
    name = function.rpartition(".")[2]
    x = args[0] if args else None
    if not isinstance(x, torch.Tensor) or x.is_complex() or name.endswith("prepack") or not _SUBJECTS.search(name):
        return Kernel()
    if x.is_quantized:
        return Kernel(_quantised(name, x))
    if own := _OWN_POOL.fullmatch(name):
        return _own_pool(own[1], int(own[2]), x, args[1])
    if function == ".unfold":
        return Kernel("aten unfold view", "aten unfold_backward backward")
    if convolution := _CONVOLUTION.fullmatch(name):
        return _convolution(x, args[1], options, transposed=bool(convolution[1]), axes=int(convolution[2]))
    if name == "pad":
        name = _pad(args[1], options.get("mode", "constant"))
    traits = _precision(x) if _WINDOWED_POOL.search(name) else []
    if _TAKES_CHANNELS_LAST.search(name):
        traits += _memory_format(suggest_memory_format(x))
    return _aten(name, name, traits)


def _aten(forward: str, backward: str, traits: Sequence[str]) -> Kernel:
    return Kernel(" ".join(["aten", forward, "forward", *traits]), " ".join(["aten", backward, "backward", *traits]))


def _own_pool(stem: str, axes: int, x: Any, output_size: Any) -> Kernel:
    """One axis is run as two, and an average over whole planes as a mean. Only a sum needs a wider type."""
    traits = _precision(x) if stem == "adaptive_avg_pool" else []
    if stem == "adaptive_avg_pool" and output_size == 1:
        return Kernel(_aten("mean", "", traits).forward)
    name = f"{stem}{max(axes, 2)}d"
    if stem != "fractional_max_pool" and axes < 3 and x.dim() == axes + 2:
        image = x if axes == 2 else x.unsqueeze(-1 if stem == "max_unpool" else -2)
        traits += _memory_format(suggest_memory_format(image))
    kernel = _aten(name, name, traits)
    # An unpooling's gradient is a gather.
    return kernel._replace(backward="aten max_unpool backward") if stem == "max_unpool" else kernel


def _precision(x: Any) -> list[str]:
    """ATen's kernels are templates, with separate code only for the types that accumulate in a wider one."""
    return ["16-bit"] if x.dtype in (torch.float16, torch.bfloat16) else []


def _memory_format(chosen: Any) -> list[str]:
    return [] if chosen == torch.contiguous_format else ["channels_last"]


def _pad(pads: Sequence[int], mode: str) -> str:
    return f"pad {mode} {len(pads) // 2}d" if mode in ("reflect", "replicate") else f"pad {mode}"


def _quantised(name: str, x: Any) -> str:
    if "conv" in name or "pool" in name:
        return f"quantized {torch.backends.quantized.engine} {name} forward"
    granularity = "per_tensor" if x.qscheme() == torch.per_tensor_affine else "per_channel"
    return f"quantized {name} {granularity} forward"


def _convolution(x: Any, weight: Any, options: Mapping[str, Any], *, transposed: bool, axes: int) -> Kernel:
    stride, dilation = options.get("stride", [1] * axes), options.get("dilation", [1] * axes)
    padding, groups = options.get("padding", "valid"), options.get("groups", 1)
    try:
        # The selector lacks some of the call's own checks, and would die where the call only refuses.
        if not x.dim() == weight.dim() == len(dilation) + 2 == axes + 2 or min(groups, *stride, *dilation) < 1:
            return Kernel()
        if padding == "same":
            x, padding = _same_padding(x, weight, dilation)
        elif padding == "valid":
            padding = [0] * axes
        extra = options.get("output_padding", [0] * axes)
        backend = torch._C._select_conv_backend(x, weight, None, stride, padding, dilation, transposed, extra, groups)
    except (RuntimeError, TypeError, ValueError):
        return Kernel()  # The call will refuse these arguments in its own words.
    if backend.name in _ONEDNN or "Empty" in backend.name:
        return Kernel()
    traits = [*_precision(x), *_memory_format(torch._C._conv_determine_backend_memory_format(x, weight, backend))]
    return _aten(f"convolution {backend.name}", f"convolution {_BACKWARD_OF.get(backend.name, backend.name)}", traits)


def _same_padding(x: Any, weight: Any, dilation: Sequence[int]) -> tuple[Any, list[int]]:
    """As the call does it: the odd element is added to the input, whose size can decide the kernel."""
    totals = [(size - 1) * step for size, step in zip(weight.shape[2:], dilation)]
    odd = [pad for total in reversed(totals) for pad in (0, total % 2)]
    return torch.nn.functional.pad(x, odd) if any(odd) else x, [total // 2 for total in totals]
