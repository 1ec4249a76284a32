"""Runs steps through torch.compile, or through its decompositions alone, which need no compiler."""

import contextlib
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from convfuzz.harness.worker.runtime import Rejected, Reply, Unavailable
from convfuzz.harness.worker.wire import Typed

from .eager import Eager, Job, Values, member, verdict_on
from .steps import DECOMPOSED, definition, traits

_SCRATCH = "scratch-"


def _defined(name: str, source: str) -> Any:
    """What `source` defines under `name`. The same source goes into reproducers."""
    scope: dict[str, Any] = {"torch": torch, "F": torch.nn.functional}
    exec(source, scope)
    return scope[name]


_Decomposed = _defined("Decomposed", DECOMPOSED)


class Compiled(Eager):
    def __init__(self) -> None:
        super().__init__("cpu")
        self._traits: list[str] = []

    def run(self, job: Job, arrays: Mapping[str, Typed], variant: str) -> Reply:
        self._traits = traits(variant)
        try:
            with _scratch() if "inductor" in self._traits else _Decomposed():
                return super().run(job, arrays, variant)
        except Rejected:
            # An eager run tells emulation from the tested calls, and finds missing kernels.
            self._traits = []
            with contextlib.suppress(Rejected):
                super().run(job, arrays, variant)
            raise

    def forward(self, job: Job, values: Values) -> list[Any]:
        if not self._traits:
            return super().forward(job, values)
        model = _defined("model", definition(job))
        if "inductor" in self._traits:
            model = torch.compile(model, dynamic="dynamic" in self._traits)
        try:
            return list(model(*(values[name] for name in job["inputs"])))
        except Exception as error:
            raise verdict_on(error, tested=True, phase="forward") from error


@contextlib.contextmanager
def _scratch() -> Iterator[None]:
    """Generated code serves one case, and takes half a megabyte."""
    folder = os.path.join(tempfile.gettempdir(), f"{_SCRATCH}{os.getpid()}")
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder
    try:
        yield
    finally:
        member("torch._dynamo.reset")()
        shutil.rmtree(folder, ignore_errors=True)


def _remove_scratch_of_dead_workers() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_SCRATCH}*"):
        try:
            os.kill(int(folder.name.removeprefix(_SCRATCH)), 0)
        except ProcessLookupError:
            shutil.rmtree(folder, ignore_errors=True)
        except (PermissionError, ValueError):
            pass


def preload(options: Mapping[str, Any]) -> None:
    """The first compilation probes the CPU and builds a header, which is kept in the cache. Forks inherit the rest."""
    warnings.simplefilter("ignore")
    compiler = os.environ.get("CXX", "g++")
    if shutil.which(compiler) is None:
        raise Unavailable(f"torch.compile needs a C++ compiler, and {compiler} is not on the PATH")
    x = torch.ones(1, 1, 4, 32, requires_grad=True)
    try:
        output = torch.compile(lambda x: torch.nn.functional.avg_pool2d(x, 2))(x)
        torch.autograd.grad(output, x, torch.ones_like(output))
    except Exception as error:
        # The message holds the compiler's whole command and log.
        lines = str(error).splitlines() or [type(error).__name__]
        cause = next((line for line in lines if "error:" in line or "cannot find" in line), lines[0])
        hint = "; inductor cannot link if torch's path has a space" if " " in torch.__file__ else ""
        raise Unavailable(f"torch.compile fails on a small pool: {cause[:200]}{hint}") from None
    member("torch._dynamo.reset")()


def start(options: Mapping[str, Any]) -> Compiled:
    _remove_scratch_of_dead_workers()
    return Compiled()
