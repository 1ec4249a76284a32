"""Any module that offers ONNX's backend API: `prepare(model).run(inputs)`.

The options are `module`, a name or a file, and `device`.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from convfuzz.harness.worker.declared import declared_by
from convfuzz.harness.worker.guard import fenced, require_unchanged
from convfuzz.harness.worker.kernel_log import KernelLog
from convfuzz.harness.worker.loading import declined, described, load
from convfuzz.harness.worker.onnx_job import BEYOND_NUMPY, model_of, runs_of
from convfuzz.harness.worker.ort_errors import meaning
from convfuzz.harness.worker.runtime import Reply, Unavailable, Unsupported
from convfuzz.harness.worker.wire import Typed, storage

_FENCES = {"guard-end": True, "guard-start": False}
"""The guarded variants, and whether each puts the fence at a tensor's end."""

_DEVICES = "CPU", "CUDA"
_OfModel = Callable[..., Any]


class StandardBackend:
    def __init__(
        self, prepare: _OfModel, details: dict[str, str], log: KernelLog, is_compatible: _OfModel = lambda _: True
    ) -> None:
        self._prepare = prepare
        self._is_compatible = is_compatible
        self._details = details
        self._log = log

    def describe(self) -> dict[str, str]:
        return self._details

    def run(self, job: Mapping[str, Any], arrays: Mapping[str, Typed], variant: str) -> Reply:
        return self._log.record(functools.partial(self._execute, job, arrays, variant))

    def _execute(self, job: Mapping[str, Any], arrays: Mapping[str, Typed], variant: str) -> Reply:
        model = onnx.ModelProto.FromString(model_of(arrays))
        with library_call("prepare"):
            if not self._is_compatible(model):
                raise NotImplementedError("is_compatible(model) is false")
            prepared = self._prepare(model)
        if not hasattr(prepared, "run"):
            raise TypeError(f"prepare(model) returned {type(prepared).__name__}, which has no run method")
        outputs, shapes, paths = {}, {}, _paths_of(prepared)
        self._log.note(*paths)
        for feeds, labels in runs_of(job, arrays):
            given = [data.view(_numpy_type(dtype)) for dtype, data in feeds.values()]
            inputs = [fenced(data, _FENCES[variant]) if variant in _FENCES else data.copy() for data in given]
            with library_call("run"):
                results = prepared.run(list(inputs))
            paths += _paths_of(prepared)
            for name, before, after in zip(feeds, given, inputs):
                require_unchanged(name, before, after)
            for label, result in zip(labels, _in_order(results, job["outputs"])):
                data = np.asarray(result)
                dtype = data.dtype.name
                if data.dtype.hasobject or data.itemsize != storage(dtype).itemsize:
                    shapes[label] = dtype, data.shape
                else:  # A copy, because the second run may use the same buffer.
                    data = data.astype(data.dtype.newbyteorder("="), order="C")
                    outputs[label] = Typed(dtype, data.view(storage(dtype)))
        return Reply(outputs, shapes, paths=list(dict.fromkeys(paths)))


def _paths_of(prepared: Any) -> list[str]:
    paths = getattr(prepared, "kernel_paths", [])
    if not isinstance(paths, (list, tuple)) or not all(isinstance(path, str) and path.split() for path in paths):
        raise TypeError(f"kernel_paths must be a list of names, not {paths!r:.200}")
    return [" ".join(path.split()) for path in paths]


@contextlib.contextmanager
def library_call(phase: str) -> Iterator[None]:
    """Whatever is raised inside is the library's answer. A panic in a Rust extension is not an `Exception`."""
    try:
        yield
    except (MemoryError, SystemExit, KeyboardInterrupt):
        raise
    except BaseException as error:
        if reason := declined(error):
            raise Unsupported(f"the backend declines: {reason}", phase=phase) from None
        raise meaning(f"{type(error).__name__}: {error}", phase) from None


def _numpy_type(dtype: str) -> Any:
    if dtype not in BEYOND_NUMPY:
        return dtype
    try:
        return getattr(importlib.import_module("ml_dtypes"), dtype)
    except (ImportError, AttributeError):  # Older releases of onnx do not bring it.
        raise Unsupported(f"this interpreter has no ml_dtypes with {dtype}") from None


def _in_order(results: Any, names: Sequence[str]) -> Sequence[Any]:
    if isinstance(results, Mapping):
        return [results[name] for name in names] if all(name in results for name in names) else [*results.values()]
    if results is None:
        return []
    return results if isinstance(results, (list, tuple)) else [results]


@functools.cache
def _load(source: str) -> tuple[Any, str]:
    """The module, and the expression that leads from it to `prepare`."""
    module = load(source)
    return module, _entry(module, source)


def _entry(module: Any, source: str) -> str:
    if callable(getattr(module, "prepare", None)):
        return "prepare"
    classes = {
        name: value
        for name, value in vars(module).items()
        if inspect.isclass(value) and hasattr(value, "prepare") and value.__module__ != "onnx.backend.base"
    }
    own = [name for name, value in classes.items() if value.__module__ == module.__name__] or list(classes)
    leaves = [name for name in own if not any(classes[name] in classes[other].__mro__[1:] for other in own)]
    if "Backend" in own:
        leaves = ["Backend"]
    if len(leaves) != 1:
        found = f"several classes with one: {', '.join(leaves)}" if leaves else "no class with one"
        raise Unavailable(f"{source} needs a function prepare(model). It has none, and {found}")
    method = inspect.getattr_static(classes[leaves[0]], "prepare")
    needs_instance = inspect.isfunction(method) and "self" in inspect.signature(method).parameters
    return f"{leaves[0]}().prepare" if needs_instance else f"{leaves[0]}.prepare"


def preload(options: Mapping[str, Any]) -> None:
    _load(options["module"])


def start(options: Mapping[str, Any]) -> StandardBackend:
    module, entry = _load(options["module"])
    owner = module
    if name := entry.rpartition(".")[0]:
        owner = getattr(module, name[:-2])() if name.endswith("()") else getattr(module, name)
    device = _device(owner, options.get("device"))
    details = {**described(module, options["module"]), "entry": entry, **declared_by(module), **declared_by(owner)}
    is_compatible: _OfModel = getattr(owner, "is_compatible", lambda model: True)
    if _takes_device(is_compatible):
        is_compatible = functools.partial(is_compatible, device=device)
    log = KernelLog(options["kernel_log"])
    if options.get("device"):
        details["device"] = device
        return StandardBackend(lambda model: owner.prepare(model, device), details, log, is_compatible)
    if _takes_device(owner.prepare):
        prepare = functools.partial(owner.prepare, device=device)
        return StandardBackend(prepare, {**details, "device": device}, log, is_compatible)
    return StandardBackend(owner.prepare, details, log, is_compatible)


def _device(owner: Any, wanted: str | None) -> str:
    """The wanted device, or else the first of ONNX's two that the backend supports."""
    candidates = [wanted] if wanted else _DEVICES
    try:
        supported = next(filter(getattr(owner, "supports_device", None), candidates), None)
    except Exception as error:
        raise Unavailable(f"supports_device failed: {type(error).__name__}: {error}") from None
    if supported is None:
        advice = "" if wanted else "; name one with the option device"
        raise Unavailable(f"supports_device is false for {' and '.join(map(repr, candidates))}{advice}")
    return supported


def _takes_device(function: Callable[..., Any]) -> bool:
    try:
        parameter = inspect.signature(function).parameters["device"]
    except (KeyError, ValueError):  # A function of an extension module may have no signature.
        return False
    return parameter.kind is not parameter.POSITIONAL_ONLY
