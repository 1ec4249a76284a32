"""Eager torch on the CPU, which names the kernels that it runs."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from convfuzz.harness.worker.kernel_log import KernelLog
from convfuzz.harness.worker.runtime import MemoryFault, Reply
from convfuzz.harness.worker.wire import Typed

from . import eager
from .eager import Eager, Job, member
from .kernels import kernel_of

preload = eager.preload

_STDOUT = 1
_CREATION_AND_EXECUTION = 2


class Cpu(Eager):
    def __init__(self, log: KernelLog) -> None:
        super().__init__("cpu")
        self._log = log
        self._backward_paths: list[str] = []

    def run(self, job: Job, arrays: Mapping[str, Typed], variant: str) -> Reply:
        self._backward_paths = []
        try:
            return super().run(job, arrays, variant)._replace(paths=self._log.take())
        except MemoryFault as fault:
            fault.paths = self._log.take()
            raise
        except Exception:
            self._log.take()  # A call that was refused has not run its kernel.
            raise

    def _before_call(self, function: str, args: list[Any], options: Mapping[str, Any]) -> None:
        kernel = kernel_of(function, args, options)
        if kernel.forward:
            self._log.note(kernel.forward)
        if kernel.backward and any(getattr(arg, "requires_grad", False) for arg in args):
            self._backward_paths.append(kernel.backward)

    def _backward(self, output: Any, leaves: list[Any], upstream: Any) -> Any:
        for path in reversed(self._backward_paths):
            self._log.note(path)
        return super()._backward(output, leaves, upstream)


def start(options: Mapping[str, Any]) -> Cpu:
    log = KernelLog(options["kernel_log"])
    log.take()  # The last worker may have been retired in the middle of a run.
    os.dup2(log.descriptor, _STDOUT)  # oneDNN prints there, and nothing else in torch does.
    member("torch._C._verbose.mkldnn_set_verbose")(_CREATION_AND_EXECUTION)
    return Cpu(log)
