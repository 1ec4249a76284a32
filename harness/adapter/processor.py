"""Which kernels this machine lets a runtime choose, and the lower instruction sets that it can stand in for."""

import os
import platform
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

_FEATURES = ("avx2", "avx_vnni", "avx512f", "avx512_vnni", "avx512_bf16", "avx512_fp16", "amx_tile", "asimddp", "sve")
_ONEDNN, _ATEN = "ONEDNN_MAX_CPU_ISA", "ATEN_CPU_CAPABILITY"
ATEN_CAPABILITIES = ("default", "avx2", "avx512")


class Level(NamedTuple):
    """An x86 instruction set: its name in variants, its label in text, and what oneDNN and ATen call it.

    `flags` are those of /proc/cpuinfo that it needs.
    """

    name: str
    label: str
    onednn: str
    aten: str
    flags: frozenset[str]

    @property
    def has_vnni(self) -> bool:
        return not self.flags.isdisjoint({"avx_vnni", "avx512_vnni"})


_SSE41 = frozenset({"sse4_1"})
_AVX = _SSE41 | {"avx"}
_AVX2 = _AVX | {"avx2", "fma"}
_AVX512 = _AVX2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl"}
_BF16 = _AVX512 | {"avx512_vnni", "avx512_bf16"}
_FP16 = _BF16 | {"avx512_fp16", "avx_vnni"}
LEVELS = (
    Level("amx", "AMX", "AVX512_CORE_AMX", "avx512", _FP16 | {"amx_tile"}),
    Level("avx512-fp16", "AVX-512 FP16", "AVX512_CORE_FP16", "avx512", _FP16),
    Level("avx512-bf16", "AVX-512 BF16", "AVX512_CORE_BF16", "avx512", _BF16),
    Level("avx512-vnni", "AVX-512 VNNI", "AVX512_CORE_VNNI", "avx512", _AVX512 | {"avx512_vnni"}),
    Level("avx512", "AVX-512", "AVX512_CORE", "avx512", _AVX512),
    Level("avx2-vnni", "AVX2 VNNI", "AVX2_VNNI", "avx2", _AVX2 | {"avx_vnni"}),
    Level("avx2", "AVX2", "AVX2", "avx2", _AVX2),
    Level("avx", "AVX", "AVX", "default", _AVX),
    Level("sse4.1", "SSE4.1", "SSE41", "default", _SSE41),
)
_ONEDNN_ALIASES = {"AVX10_1_512": "AVX512_CORE_FP16", "AVX10_1_512_AMX": "AVX512_CORE_AMX", "AVX2_VNNI_2": "AVX2_VNNI"}

# By the flag that a level lacks: the bits to hide, as (leaf, subleaf, register from EAX to EDX, bits).
_CPUID_BITS: dict[str, tuple[tuple[int, int, int, tuple[int, ...]], ...]] = {
    "avx": ((1, 0, 2, (28,)),),
    "avx2": ((7, 0, 1, (5,)), (1, 0, 2, (12, 29))),  # With FMA and F16C.
    "avx_vnni": ((7, 1, 0, (4, 23)), (7, 1, 3, (4, 5, 10))),  # With IFMA, VNNI-INT8, NE-CONVERT and VNNI-INT16.
    "avx512f": ((7, 0, 1, (16, 17, 21, 28, 30, 31)), (7, 0, 2, (1, 6, 12, 14))),  # With all its other parts.
    "avx512_vnni": ((7, 0, 2, (11,)),),
    "avx512_bf16": ((7, 1, 0, (5,)),),
    "avx512_fp16": ((7, 0, 3, (23,)), (7, 1, 3, (19,))),  # With AVX10.
    "amx_tile": ((7, 0, 3, (22, 24, 25)), (7, 1, 0, (21,))),
}


@cache
def processor_flags() -> frozenset[str]:
    with suppress(OSError):
        return frozenset(Path("/proc/cpuinfo").read_text().partition("\n\n")[0].split())
    return frozenset()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def instruction_sets(environment: Mapping[str, str]) -> str:
    """The processor's vector instructions, and the variables that keep a runtime from them."""
    caps = [f"{name}={environment[name]}" for name in (_ONEDNN, _ATEN) if environment.get(name)]
    return " ".join([platform.machine(), *(name for name in _FEATURES if name in processor_flags()), *caps])


def levels_of(flags: frozenset[str], environment: Mapping[str, str]) -> list[Level]:
    """Those that a processor can run within the user's ceiling for oneDNN, the highest first."""
    cap = (environment.get(_ONEDNN) or environment.get("DNNL_MAX_CPU_ISA", "")).upper()
    for level in LEVELS:
        if level.onednn == _ONEDNN_ALIASES.get(cap, cap):
            flags &= level.flags
    return [level for level in LEVELS if level.flags <= flags]


def variables_for(level: Level, environment: Mapping[str, str]) -> dict[str, str]:
    """What holds oneDNN and ATen to a level. The user's ceiling for ATen stays, if it is lower."""
    cap = environment.get(_ATEN, "")
    allowed = [level.aten, cap] if cap in ATEN_CAPABILITIES else [level.aten]
    return {_ONEDNN: level.onednn, _ATEN: min(allowed, key=ATEN_CAPABILITIES.index)}


def flags_above(level: Level) -> list[str]:
    return [flag for flag in _CPUID_BITS if flag not in level.flags]


def cpuid_bits_above(level: Level) -> str:
    """As `hide_cpuid.c` reads them from HIDE_CPUID."""
    groups = [group for flag in flags_above(level) for group in _CPUID_BITS[flag]]
    return " ".join(f"{leaf}:{subleaf}:{register}:{bit}" for leaf, subleaf, register, bits in groups for bit in bits)
