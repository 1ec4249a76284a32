"""Eager torch on the CPU, which names the kernels that it runs."""

from __future__ import annotations

import gc
import os
from collections.abc import Mapping, Sequence
from functools import partial
from types import FunctionType
from typing import Any

import torch

from convfuzz.harness.worker.kernel_log import KernelLog
from convfuzz.harness.worker.runtime import Reply
from convfuzz.harness.worker.wire import Typed

from . import eager
from .eager import Eager, Job, member
from .kernels import kernel_of

preload = eager.preload

_CPUID_PROBES = {"avx2": "avx2", "avx512f": "avx512", "avx512_vnni": "vnni", "amx_tile": "amx_tile"}
_STDOUT = 1
_CREATION_AND_EXECUTION = 2


def _spare_the_compiler() -> None:
    """Tangents run functions that import torch's compiler only to hide from it, which costs each new worker seconds.

    Their wrapper looks for its result in this attribute first. A release that does not is merely slow.
    """
    if hide := getattr(torch, "_disable_dynamo", None):
        code = hide(len).__code__
        for wrapper in gc.get_objects():
            if type(wrapper) is FunctionType and wrapper.__code__ is code:
                for cell in wrapper.__closure__ or ():
                    if type(hidden := cell.cell_contents) is FunctionType:
                        vars(hidden).setdefault("__dynamo_disable", hidden)


_spare_the_compiler()


class Cpu(Eager):
    def __init__(self, log: KernelLog) -> None:
        super().__init__("cpu")
        self._log = log
        self._backward_paths: list[str] = []
        self._names_kernels = True

    def describe(self) -> dict[str, str]:
        """Where CPUID bits are hidden, `sees` tells whether that came in time."""
        if "HIDE_CPUID" not in os.environ:
            return super().describe()
        cpu = member("torch.cpu")
        seen = [flag for flag, name in _CPUID_PROBES.items() if getattr(cpu, f"_is_{name}_supported", bool)()]
        return {**super().describe(), "sees": " ".join(seen)}

    def run(self, job: Job, arrays: Mapping[str, Typed], variant: str) -> Reply:
        self._backward_paths = []
        return self._log.record(partial(super().run, job, arrays, variant))

    def run_each(self, job: Job, sets: Sequence[Mapping[str, Typed]], variant: str) -> list[Mapping[str, Typed]]:
        """The case's own run has named the kernels, which costs as much as running them. No gradient is taken."""
        self._names_kernels = False
        sets = [{name: typed for name, typed in arrays.items() if name != "upstream"} for arrays in sets]
        _set_verbose(0)
        try:
            return [Eager.run(self, job, arrays, variant).outputs for arrays in sets]
        finally:
            self._names_kernels = True
            _set_verbose(_CREATION_AND_EXECUTION)

    def _before_call(self, function: str, args: list[Any], options: Mapping[str, Any]) -> None:
        # A module, or an `out=`, leads to the plain call's kernel.
        if not self._names_kernels or "." not in function or "out" in options:
            return
        kernel = kernel_of(function, args, options)
        if kernel.forward:
            self._log.note(kernel.forward)
        if kernel.backward and any(getattr(arg, "requires_grad", False) for arg in args):
            self._backward_paths.append(kernel.backward)

    def _backward(self, outputs: list[Any], leaves: list[Any], upstream: list[Any], create_graph: bool = False) -> Any:
        self._log.note(*reversed(self._backward_paths))
        return super()._backward(outputs, leaves, upstream, create_graph)


def start(options: Mapping[str, Any]) -> Cpu:
    log = KernelLog(options["kernel_log"])
    os.dup2(log.descriptor, _STDOUT)  # oneDNN prints there, and nothing else in torch does.
    _set_verbose(_CREATION_AND_EXECUTION)
    return Cpu(log)


def _set_verbose(level: int) -> None:
    member("torch._C._verbose.mkldnn_set_verbose")(level)
