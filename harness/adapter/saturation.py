"""Where x86's 8-bit convolutions are inexact by design.

Without VNNI they add each two products of an unsigned input and a signed weight in 16 bits, and that sum saturates.
oneDNN's guide says so under "Nuances of int8 computations". torch and ONNX Runtime offer `reduce_range` for it.
"""

import platform
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from convfuzz.oracles.model import Case, Tensor
from convfuzz.oracles.operators import Family, traits_of

_CAPS_BELOW_VNNI = ("SSE41", "AVX", "AVX2", "AVX512_CORE")
_LARGEST_PRODUCT = 2**14
"""Only -128 times 128 reaches it, and twice that is the lowest 16-bit number."""


class Factors(NamedTuple):
    """What a convolution multiplies, before any scale. `x` is None if a node computes it."""

    x: Tensor | None
    x_zero_point: Tensor | None
    w: Tensor

    @property
    def may_saturate(self) -> bool:
        """With the input moved to uint8 and the weight to int8. A kernel may pad with the zero point."""
        given = [self.x, self.x_zero_point] if self.x else []
        peaks = [int(each.data.max()) + 128 * (each.dtype == "int8") for each in given if each and each.data.size]
        if self.x and self.x.dtype == "int8" and not self.x_zero_point:
            peaks.append(128)
        weights = self.w.data.astype(int) - 128 * (self.w.dtype == "uint8")
        return max(peaks, default=255) * int(abs(weights).max(initial=0)) > _LARGEST_PRODUCT


def factors_of(case: Case) -> Iterator[Factors]:
    """For each convolution that a runtime may hand to an 8-bit kernel, in each of the case's runs."""
    dequantisers = {node.outputs[0]: node for node in case.nodes if node.op == "DequantizeLinear" and node.outputs}
    for node in case.nodes:
        operator = traits_of(node)
        if operator.family is not Family.CONVOLUTION:
            continue
        names = dict(zip(operator.inputs, node.inputs, strict=False))
        for role in "x", "w":
            if dequantiser := dequantisers.get(names.get(role, "")):
                names |= zip((role, f"{role}_scale", f"{role}_zero_point"), dequantiser.inputs, strict=False)
        for tensors in [case.tensors, {**case.tensors, **case.rerun}] if case.rerun else [case.tensors]:
            x, zero_point, w = (tensors.get(names.get(role, "")) for role in Factors._fields)
            if w and w.dtype in ("int8", "uint8") and (x is None or x.dtype in ("int8", "uint8")):
                yield Factors(x, zero_point, w)


def onednn_cap(environment: Mapping[str, str]) -> str:
    return (environment.get("ONEDNN_MAX_CPU_ISA") or environment.get("DNNL_MAX_CPU_ISA", "")).upper()


@cache
def lacks_vnni(cap: str = "") -> bool:
    """Whether this is x86, and a runtime, held to oneDNN's `cap`, is not known to multiply bytes into 32 bits."""
    cpuinfo = Path("/proc/cpuinfo")
    flag = "avx_vnni" if cap.startswith("AVX2") else "vnni"
    has_vnni = cap not in _CAPS_BELOW_VNNI and cpuinfo.exists() and flag in cpuinfo.read_text()
    return platform.machine() == "x86_64" and not has_vnni
