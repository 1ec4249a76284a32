"""Which kernels this machine lets a runtime choose."""

import platform
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

_FEATURES = ("avx2", "avx_vnni", "avx512f", "avx512_vnni", "avx512_bf16", "avx512_fp16", "amx_tile", "asimddp", "sve")
_CAPS = ("ONEDNN_MAX_CPU_ISA", "ATEN_CPU_CAPABILITY")


def instruction_sets(environment: Mapping[str, str]) -> str:
    """The processor's vector instructions, and the variables that keep a runtime from them."""
    flags: list[str] = []
    with suppress(OSError):
        flags = Path("/proc/cpuinfo").read_text().partition("\n\n")[0].split()
    caps = [f"{name}={environment[name]}" for name in _CAPS if environment.get(name)]
    return " ".join([platform.machine(), *(name for name in _FEATURES if name in flags), *caps])
