"""ONNX Runtime, from 1.16 on, with any execution provider.

The options are `provider`, `provider_options`, `session` (configuration entries), `probe` (a small valid model, in
hexadecimal) and `variants`, which maps each variant's name to the fields of its `Setup`.

A job may add `numpy` (NumPy has all its types), `perturb` (fill fresh memory even without a fence), `watch` (fusions,
each with the operator that it absorbs and that operator's count), `disabled_optimizers`, `bundled`, `linked` (some
case has several nodes, so name the rewrites), and `unnamed` (do not save the final graph to name its kernels).
"""

import contextlib
import ctypes
import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from importlib.metadata import distributions
from typing import Any

import numpy as np
import onnxruntime as ort

from convfuzz.harness.worker.guard import require_unchanged
from convfuzz.harness.worker.kernel_log import KernelLog, nameless_file
from convfuzz.harness.worker.onnx_job import model_of, runs_of
from convfuzz.harness.worker.ort_errors import MISSING_KERNEL, meaning
from convfuzz.harness.worker.runtime import Rejected, Reply, Stopped, Unavailable, Unsupported
from convfuzz.harness.worker.wire import Typed

from .binding import run_bound
from .graph import graph_of, operators
from .kernels import paths_of

_CPU = "CPUExecutionProvider"
_FATAL_ONLY, _WARNINGS = 4, 2
_M_PERTURB = -6
# glibc fills fresh memory with the complement of this value's low byte: 0xFF, which is NaN in every float type.
_PERTURB_WITH_NAN = 0x100
_mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda option, value: 0)
_NUMPY_REFUSES = re.compile(r"array is too big|Maximum allowed dimension|negative dimensions are not allowed")
_RETRY_REFUSED = "Conflicting session configuration"
_NAMES = {np.dtype(code): np.dtype(code).name for code in "?bBhHiIlLqQefd"}


class OnnxRuntime:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        self._provider: str = options["provider"]
        self._setups: Mapping[str, Mapping[str, Any]] = options["variants"]
        self._settings = {name: self._session_options(setup) for name, setup in self._setups.items()}
        self._log = KernelLog(options["kernel_log"])
        self._saved_model = nameless_file()

    def describe(self) -> dict[str, str]:
        device = "CPU" if self._provider == _CPU else ort.get_device()
        return {**_build, "provider": self._provider, "device": device, "registry": _registry(self._provider)}

    def run(self, job: Mapping[str, Any], arrays: Mapping[str, Typed], variant: str) -> Reply:
        setup = self._setups[variant]
        if setup["observes"]:
            return self._observe(job, model_of(arrays), setup)
        execute = partial(self._execute, job, arrays, variant)
        if setup["fence"] is None and not job.get("perturb"):
            return self._log.record(execute)
        _mallopt(_M_PERTURB, _PERTURB_WITH_NAN)
        try:
            return self._log.record(execute)
        finally:
            _mallopt(_M_PERTURB, int(os.environ.get("MALLOC_PERTURB_") or 0))

    def run_each(
        self, job: Mapping[str, Any], sets: Sequence[Mapping[str, Typed]], variant: str
    ) -> Iterator[Mapping[str, Typed]]:
        settings = self._settings[variant]
        settings.optimized_model_filepath = ""
        session = self._load(job, model_of(sets[0]), self._setups[variant], settings)
        for arrays in sets:
            feeds, names = next(runs_of(job, arrays))
            yield (_run if job["numpy"] else run_bound)(session, feeds, names).outputs

    def probe(self) -> None:
        """Raise `Unavailable` unless the provider really runs a model. Its loader reports trouble only in the log."""
        with _captured_log() as log:
            try:
                for variant, setup in self._setups.items():
                    if setup["threads"] == 1:
                        model = bytes.fromhex(self._options["probe"])
                        session = self._load({}, model, setup, self._settings[variant])
                        _run(session, {"x": Typed("float32", np.ones((1, 1, 2, 2), np.float32))}, ["y"])
                return
            except Stopped as stop:
                failure = str(stop)
        raise Unavailable(f"{self._provider} cannot run a small Conv: {' '.join(''.join(log).split())[:800]} {failure}")

    def _execute(self, job: Mapping[str, Any], arrays: Mapping[str, Typed], variant: str) -> Reply:
        setup = self._setups[variant]
        # Other providers may compile nodes, and such a graph cannot be saved.
        named = self._provider == _CPU and not job.get("unnamed")
        settings = self._settings[variant]
        settings.optimized_model_filepath = f"/dev/fd/{self._saved_model}" if named else ""
        session = self._load(job, model_of(arrays), setup, settings)
        runs = list(runs_of(job, arrays))
        paths: list[str] = []
        if named:
            original = graph_of(model_of(arrays)) if setup["optimise"] and job.get("linked") else None
            final = graph_of(self._take_saved_model())
            paths = paths_of(final, runs[0][0], bundled=job.get("bundled", False), original=original)
            self._log.note(*paths)
        names, fence = job["outputs"], setup["fence"]
        outputs: dict[str, Typed] = {}
        shapes: dict[str, tuple[str, Any]] = {}
        for feeds, labels in runs:
            if job["numpy"] and setup["inputs_on"]:
                reply = _run_in_place(session, feeds, names, setup["inputs_on"])
            elif job["numpy"] and fence is None:
                reply = _run(session, feeds, names)
            else:
                reply = run_bound(session, feeds, names, None if fence is None else fence == "end")
            for name, label in zip(names, labels):
                if name in reply.outputs:
                    outputs[label] = reply.outputs[name]
                else:
                    shapes[label] = reply.shapes[name]
        return Reply(outputs, shapes, paths=paths)

    def _observe(self, job: Mapping[str, Any], model: bytes, setup: Mapping[str, Any]) -> Reply:
        settings = self._session_options(setup)
        settings.optimized_model_filepath = f"/dev/fd/{self._saved_model}"
        self._load(job, model, setup, settings)
        left = operators(self._take_saved_model())
        return Reply({}, fusions={name: left.count(op) < count for name, (op, count) in job["watch"].items()})

    def _take_saved_model(self) -> bytes:
        model = os.pread(self._saved_model, os.fstat(self._saved_model).st_size, 0)
        os.ftruncate(self._saved_model, 0)
        return model

    def _load(self, job: Mapping[str, Any], model: bytes, setup: Mapping[str, Any], settings: Any) -> Any:
        try:
            session = ort.InferenceSession(
                model,
                settings,
                [self._provider],
                [{**self._options["provider_options"], **setup["provider_options"]}],
                enable_fallback=0,
                disabled_optimizers=[*job.get("disabled_optimizers", ()), *setup["disabled"]] or None,
            )
        except MemoryError:
            raise
        except Exception as error:
            # Older releases ignore `enable_fallback` and retry on the CPU, whose refusal would hide the first error.
            first = error.__cause__ if error.__cause__ and _RETRY_REFUSED in str(error) else error
            message = f"{type(first).__name__}: {first}"
        else:
            session.disable_fallback()
            if self._provider not in session.get_providers():
                raise Unsupported("the provider did not load")
            return session
        missing = MISSING_KERNEL.search(message)
        if missing and setup["optimise"] and missing[1] not in operators(model):
            # A model that runs as it stands must not be rewritten into one that has no kernel.
            plain = {**setup, "optimise": False}
            self._load(job, model, plain, self._session_options(plain))
            raise Rejected(message, phase="load")
        raise meaning(message, "load")

    def _session_options(self, setup: Mapping[str, Any]) -> Any:
        levels = ort.GraphOptimizationLevel
        settings = ort.SessionOptions()
        settings.graph_optimization_level = levels.ORT_ENABLE_ALL if setup["optimise"] else levels.ORT_DISABLE_ALL
        settings.intra_op_num_threads = setup["threads"]
        settings.enable_cpu_mem_arena = settings.enable_mem_pattern = setup["arena"]
        settings.log_severity_level = _FATAL_ONLY
        if setup["threads"] > 1:  # Idle threads would spin, and use up the case's deadline.
            settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        for key, value in self._options["session"].items():
            settings.add_session_config_entry(key, value)
        return settings


def _run_in_place(session: Any, feeds: Mapping[str, Typed], names: Sequence[str], device: str) -> Reply:
    placed = {
        name: ort.OrtValue.ortvalue_from_numpy(typed.data.copy(), device)
        for name, typed in feeds.items()
        if typed.data.size
    }
    reply = _run(session, feeds, names, placed)
    for name, value in placed.items():
        require_unchanged(name, feeds[name].data, value.numpy())
    return reply


def _run(session: Any, feeds: Mapping[str, Typed], names: Sequence[str], placed: Mapping[str, Any] = {}) -> Reply:
    try:
        # Copies, because a kernel that wrote to an input would otherwise spoil the request's later variants.
        results = session.run(names, {**{name: typed.data.copy() for name, typed in feeds.items()}, **placed})
    except MemoryError:
        raise
    except Exception as error:
        if _NUMPY_REFUSES.search(str(error)):
            return run_bound(session, feeds, names)
        raise meaning(f"{type(error).__name__}: {error}", "run") from None
    return Reply({name: Typed(_NAMES[data.dtype], data) for name, data in zip(names, results)})


@contextlib.contextmanager
def _captured_log() -> Iterator[list[str]]:
    log: list[str] = []
    stderr = os.dup(2)
    with tempfile.TemporaryFile() as file:
        os.dup2(file.fileno(), 2)
        ort.set_default_logger_severity(_WARNINGS)
        try:
            yield log
        finally:
            ort.set_default_logger_severity(_FATAL_ONLY)
            os.dup2(stderr, 2)
            os.close(stderr)
            file.seek(0)
            log.append(re.sub(r"\x1b\[[\d;]*m", "", file.read().decode(errors="replace")))


def _registry(provider: str) -> str:
    """The provider's kernels: domain, operator, first and last opset, and types. Some builds cannot list them."""
    listed: list[Any] = getattr(ort.capi.onnxruntime_pybind11_state, "get_all_opkernel_def", list)()
    return json.dumps(
        [
            [each.domain, each.op_name, *each.version_range, sorted(set().union(*each.type_constraints.values()))]
            for each in listed
            if each.provider == provider
        ]
    )


def _describe_build() -> dict[str, str]:
    details = {"version": ort.__version__, "library": ort.capi.onnxruntime_pybind11_state.__file__}
    if commit := re.search(r"git-commit-id=(\w+)", ort.get_build_info()):
        details["commit"] = commit[1]
    details["providers"] = ", ".join(ort.get_available_providers())
    if all(list(distributions(name=name)) for name in ("onnxruntime", "onnxruntime-gpu")):
        details["clash"] = (
            "onnxruntime and onnxruntime-gpu are both installed and share their files; "
            "uninstall both, then install one of them"
        )
    return details


_build = _describe_build()


def require_provider(provider: str, advice: str) -> None:
    if provider not in ort.get_available_providers():
        lack = f"onnxruntime {ort.__version__} has no {provider}, only {_build['providers']}"
        advice = _build.get("clash", advice)
        raise Unavailable(f"{lack}; {advice}" if advice else lack)


def preload(options: Mapping[str, Any]) -> None:
    """The first session registers every schema and kernel. With one thread it starts none, so a fork is safe."""
    OnnxRuntime(options).probe()


def start(options: Mapping[str, Any]) -> OnnxRuntime:
    return OnnxRuntime(options)
