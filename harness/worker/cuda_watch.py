"""Looks at the device after each run: whether its context lives, its memory is whole, and which kernels ran."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from .runtime import DeviceFault, Exhausted, MemoryFault, Rejected, Reply, Runtime, Stopped
from .wire import Typed


class Allocator(Protocol):
    refused: bool

    def sweep(self) -> str:
        """Wait for the device, poison its free memory, and describe any damage. Raises if the context is dead."""


class WatchedRuntime:
    """Only a dead context costs the worker, whatever the runtime's message says."""

    def __init__(
        self, runtime: Runtime, allocator: Allocator, kernels: Callable[[], Sequence[str]], details: Mapping[str, str]
    ) -> None:
        self._runtime, self._allocator, self._kernels, self._details = runtime, allocator, kernels, details
        self._allocator.sweep()
        self._kernels()

    def describe(self) -> dict[str, str]:
        return {**self._runtime.describe(), **self._details}

    def run(self, job: Mapping[str, Any], arrays: Mapping[str, Typed], variant: str) -> Reply:
        answer = self._attempt(job, arrays, variant)
        paths, refused = self._kernels(), self._allocator.refused
        try:
            if damage := self._allocator.sweep():
                answer = MemoryFault(damage)
            elif isinstance(answer, (Rejected, Exhausted)):
                answer.replace = False
        except RuntimeError as error:
            if not isinstance(answer, DeviceFault):
                answer = DeviceFault(str(error), replace=True)
        if refused:  # torch goes on with a null pointer.
            answer = Exhausted("out of device memory", replace=isinstance(answer, DeviceFault))
        if isinstance(answer, Reply):
            return answer._replace(paths=paths)
        answer.paths = paths if isinstance(answer, (DeviceFault, MemoryFault)) else ()
        raise answer

    def _attempt(self, job: Mapping[str, Any], arrays: Mapping[str, Typed], variant: str) -> Reply | Stopped:
        try:
            return self._runtime.run(job, arrays, variant)
        except Stopped as stop:
            # A fresh exception, because the frames of this one keep the run's tensors from being freed.
            return type(stop)(str(stop), phase=stop.phase, replace=stop.replace)
        except RuntimeError:
            try:
                self._allocator.sweep()
            except RuntimeError as error:  # A copy to or from the device met the dead context first.
                return DeviceFault(str(error), replace=True)
            raise
