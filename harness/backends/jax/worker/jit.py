"""Compiles and runs the JAX functions that the adapter writes."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from convfuzz.harness.worker import traits
from convfuzz.harness.worker.cuda import DEAD_CONTEXT, DOUBTFUL_CONTEXT
from convfuzz.harness.worker.kernel_log import KernelLog
from convfuzz.harness.worker.runtime import MAX_OUTPUT_BYTES, DeviceFault, Exhausted, Rejected, Reply, Unavailable
from convfuzz.harness.worker.wire import Typed, storage

from .hlo import paths_of

try:
    import jax
except ImportError as error:
    raise Unavailable(f"{error}: run `make setup-all`, or `pip install jax`") from None

_RUNS_PER_CACHE = 200
"""Shapes hardly ever repeat, and JAX keeps what it has traced."""
_EXHAUSTED = re.compile(r"RESOURCE_EXHAUSTED|[Oo]ut of memory|bad_alloc")


class _Jit:
    def __init__(self, settings: Mapping[str, Any], log: KernelLog) -> None:
        self._log = log
        self._runs = 0
        for name, value in settings.items():
            jax.config.update(name, value)
        try:
            self._device = jax.devices()[0]
        except (RuntimeError, AssertionError) as error:  # Without a GPU, a bare assertion fails.
            cause = str(error).partition("\n")[0] or "no device was found"
            raise Unavailable(f"{cause}. CUDA takes a GPU, and `pip install jax[cuda12]`") from None

    def describe(self) -> dict[str, str]:
        return {"version": jax.__version__, "library": jax.__path__[0], "device": self._device.device_kind}

    def run(self, job: Mapping[str, Any], arrays: Mapping[str, Typed], variant: str) -> Reply:
        self._runs += 1
        if self._runs % _RUNS_PER_CACHE == 0:
            jax.clear_caches()
        return self._log.record(partial(self._execute, job[traits.read(variant).plain], arrays))

    def _execute(self, program: Mapping[str, Any], arrays: Mapping[str, Typed]) -> Reply:
        given = {name: data.view(jax.numpy.dtype(dtype)) for name, (dtype, data) in arrays.items()}
        feeds = {name: given[name] for name in program["feeds"]}
        scope: dict[str, Any] = {"np": np, "jax": jax, "jnp": jax.numpy, "lax": jax.lax, "constants": given}
        exec(program["source"], scope)
        with _library_call("trace"):
            lowered = jax.jit(scope["model"]).lower(feeds)
        with _library_call("compile"):
            compiled = lowered.compile()
        self._log.note(*paths_of(compiled.as_text() or ""))
        outputs, shapes = {}, {}
        with _library_call("run"):
            for name, result in zip(program["results"], jax.block_until_ready(compiled(feeds))):
                dtype = result.dtype.name
                if result.size * result.dtype.itemsize > MAX_OUTPUT_BYTES:
                    shapes[name] = dtype, list(result.shape)
                else:
                    outputs[name] = Typed(dtype, np.array(result, order="C").view(storage(dtype)))
        return Reply(outputs, shapes)


def start(options: Mapping[str, Any]) -> _Jit:
    return _Jit(options["settings"], KernelLog(options["kernel_log"]))


@contextmanager
def _library_call(phase: str) -> Iterator[None]:
    try:
        yield
    except (NameError, MemoryError):  # The first is a fault of the source that the adapter wrote.
        raise
    except Exception as error:
        message = f"{type(error).__name__}: {str(error).strip()}"
        if DEAD_CONTEXT.search(message):
            raise DeviceFault(message, phase=phase, replace=True) from None
        if _EXHAUSTED.search(message):
            raise Exhausted(message, phase=phase, replace=True) from None
        raise Rejected(message, phase=phase, replace=bool(DOUBTFUL_CONTEXT.search(message))) from None
