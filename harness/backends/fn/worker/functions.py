"""The worker of a module of plain functions.

Its options are `module`, a name or a file, `folders` to import from, and the user's `functions` and `arrays`. A job has
the `function`, its `arguments` less the arrays, the names of its `outputs`, and perhaps the size of a `plane`.
"""

from __future__ import annotations

import functools
import json
import os
import re
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from convfuzz.harness.worker.cuda import DEAD_CONTEXT, DOUBTFUL_CONTEXT
from convfuzz.harness.worker.declared import declared_by
from convfuzz.harness.worker.guard import fenced
from convfuzz.harness.worker.loading import declined, described, last_own_frame, load
from convfuzz.harness.worker.runtime import DeviceFault, Exhausted, Rejected, Reply, Stopped, Unavailable, Unsupported
from convfuzz.harness.worker.wire import Typed, storage

from .arrays import as_typed
from .calling import Copier, Function, counted_across_planes
from .first_calls import kinds_to_try
from .survey import Died, Entry, entries_from, in_a_fork, survey

DETAIL = "functions"

_COPIERS: dict[str, Copier] = {
    "plain": np.copy,
    "guard-end": functools.partial(fenced, at_end=True),
    "guard-start": functools.partial(fenced, at_end=False),
}
_OUT_OF_MEMORY = re.compile(r"out of memory|can't allocate memory|bad_alloc|array is too big")

_entries: dict[str, Entry] = {}


class Functions:
    def __init__(self, module: ModuleType, details: dict[str, str]) -> None:
        self._details = details
        self._functions = {
            name: Function(getattr(module, each.attribute), each.parameters, each.kind)
            for name, each in _entries.items()
        }

    def describe(self) -> dict[str, str]:
        return self._details

    def run(self, job: Mapping[str, Any], arrays: Mapping[str, Typed], variant: str) -> Reply:
        name, labels = job["function"], job["outputs"]
        arguments = {key: tuple(value) if isinstance(value, list) else value for key, value in job["arguments"].items()}
        try:
            result = self._functions[name].call({**arguments, **arrays}, _COPIERS[variant])
            results = list(result) if len(labels) > 1 and isinstance(result, (tuple, list)) else [result]
            converted = list(map(as_typed, results))
        except (Stopped, MemoryError, SystemExit, KeyboardInterrupt):
            raise
        except BaseException as error:  # A panic in a Rust extension is not an Exception.
            raise _meaning(_entries[name].attribute, error) from None
        if len(results) < len(labels):
            raise Unsupported(f"{_entries[name].attribute} returns no indices")
        if job.get("plane") and converted[1]:
            converted[1] = counted_across_planes(converted[1], job["plane"])
        outputs, shapes = {}, dict[str, tuple[str, Any]]()
        for label, returned, typed in zip(labels, results, converted):
            if typed is None:
                shapes[label] = "None" if returned is None else type(returned).__name__, None
            elif typed.data.dtype != storage(typed.dtype):
                shapes[label] = typed.dtype, typed.data.shape
            else:
                outputs[label] = typed
        return Reply(outputs, shapes)


def _meaning(name: str, error: BaseException) -> Stopped:
    if reason := declined(error):
        return Unsupported(f"{name} declines: {reason}")
    message = f"{type(error).__name__}: {error}"
    if DEAD_CONTEXT.search(message):
        return DeviceFault(message, replace=True)
    doubtful = bool(DOUBTFUL_CONTEXT.search(message))
    if _OUT_OF_MEMORY.search(message):
        return Exhausted(message, replace=doubtful)
    if frame := last_own_frame(error):
        message = f"{message.rstrip()}\n({os.path.basename(frame.filename)}, line {frame.lineno}: {frame.line})"
    return Rejected(message, replace=doubtful)


@functools.cache
def _load(source: str, *folders: str) -> ModuleType:
    return load(source, folders)


def _module(options: Mapping[str, Any]) -> ModuleType:
    return _load(options["module"], *options["folders"])


def preload(options: Mapping[str, Any]) -> None:
    """Beside a GPU each worker imports the module itself: an import may start CUDA, which no fork can then use."""

    def surveyed() -> tuple[dict[str, Entry], bool]:
        kinds = kinds_to_try(options["arrays"], options["has_gpu"])
        entries = survey(_module(options), options["functions"], kinds)
        return entries, "torch" in sys.modules

    try:
        plain, uses_torch = in_a_fork(surveyed) if options["has_gpu"] else surveyed()
    except Died as death:
        raise Unavailable(f"importing {options['module']} ended the process with status {death.status}") from None
    _entries.update(entries_from(plain))
    if uses_torch or any(entry.kind != "numpy" for entry in _entries.values()):
        load("torch")  # Once, for all the workers.


def start(options: Mapping[str, Any]) -> Functions:
    module = _module(options)
    details = {**described(module, options["module"]), **declared_by(module), DETAIL: json.dumps(_entries)}
    if any(entry.kind == "cuda" for entry in _entries.values()):
        import torch

        if not torch.cuda.is_available():
            raise Unavailable(f"torch {torch.__version__} finds no CUDA device")
        details["device"] = torch.cuda.get_device_name()
    return Functions(module, details)
