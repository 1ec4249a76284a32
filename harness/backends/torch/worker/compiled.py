"""Runs steps through torch.compile, or through its decompositions alone, which need no compiler."""

import contextlib
import os
import shutil
import tempfile
import warnings
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from convfuzz.harness.worker.runtime import Rejected, Reply, Unavailable
from convfuzz.harness.worker.wire import Typed

from .compiled_source import DECOMPOSED, Source, is_compiled, is_frozen, source_of
from .eager import Eager, Job, Values, member, verdict_on
from .lowered import without_code_generation
from .steps import traits

_SCRATCH = "scratch-"
_KEPT_MODELS = 128
"""Each takes half a megabyte of generated code."""
_REWRITES = {
    "binary folding": "binary_folding",
    "oneDNN weight packing": "mkldnn_conv_weight_pack_matcher_count",
    "oneDNN activation": "mkldnn_unary_fusion_matcher_count",
    "oneDNN sum": "mkldnn_conv_binary_unary_fusion_matcher_count",
}
"""What freezing does, and inductor's counter of each."""


def _defined(name: str, source: str, values: Mapping[str, Any]) -> Any:
    """What `source` defines under `name`. The same source goes into reproducers."""
    scope: dict[str, Any] = {"torch": torch, "F": torch.nn.functional, **values}
    exec(source, scope)
    return scope[name]


_Decomposed = _defined("Decomposed", DECOMPOSED, {})


class Compiled(Eager):
    def __init__(self) -> None:
        super().__init__("cpu")
        self._traits: list[str] = []
        self._models: dict[Hashable, Any] = {}
        self._compilations = 0
        self._fusions: dict[str, bool] = {}
        self._scratch = os.path.join(tempfile.gettempdir(), f"{_SCRATCH}{os.getpid()}")
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = self._scratch

    def run(self, job: Job, arrays: Mapping[str, Typed], variant: str) -> Reply:
        self._traits, self._fusions = traits(variant), {}
        try:
            with self._mode(job):
                return super().run(job, arrays, variant)._replace(fusions=self._fusions)
        except Rejected:
            # An eager run tells emulation from the tested calls, and finds missing kernels.
            self._traits = []
            with contextlib.suppress(Rejected):
                super().run(job, arrays, variant)
            raise

    @contextlib.contextmanager
    def _mode(self, job: Job) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if "decomposed" in self._traits:
                stack.enter_context(_Decomposed())
            if "lowered" in self._traits:
                stack.enter_context(without_code_generation())
            if is_frozen(job, self._traits):
                stack.enter_context(torch.no_grad())
                stack.enter_context(member("torch._inductor.config.patch")(freezing=True))
            yield

    def _results(self, job: Job, values: Values) -> dict[str, Any]:
        if not self._traits:
            return super()._results(job, values)
        source = source_of(job, self._traits)
        counters = member("torch._dynamo.utils.counters")  # Inductor replaces its own entry when it loads its patterns.
        counters["inductor"].clear()
        try:
            scope = {**values, "compiled": self._model(job, source, values)}
            results = dict(zip(job["outputs"], eval(source.call("compiled"), scope)))
            if job["second inputs"]:
                results.update(zip(job["second outputs"], eval(source.call("compiled", job["second inputs"]), scope)))
        except Exception as error:
            raise verdict_on(error, tested=True, phase="forward") from error
        if is_frozen(job, self._traits):
            self._fusions = {name: bool(counters["inductor"][counter]) for name, counter in _REWRITES.items()}
        return results

    def _model(self, job: Job, source: Source, values: Values) -> Any:
        """Many of triage's steps change only values, or what torch never sees, and find their model compiled."""
        if not is_compiled(self._traits):
            return _defined("model", source.definition, values)
        forms = [(each.dtype, each.shape, each.stride(), each.storage_offset()) for each in values.values()]
        key = source.definition, job["dynamic"], *source.arguments, *self._traits, *forms
        if key in self._models and not is_frozen(job, self._traits):
            return self._models[key]
        self._compilations += 1
        if self._compilations % _KEPT_MODELS == 0:
            self._models.clear()
            member("torch._dynamo.reset")()
            shutil.rmtree(self._scratch, ignore_errors=True)
        self._models[key] = torch.compile(_defined("model", source.definition, values), dynamic=job["dynamic"])
        return self._models[key]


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
        torch.compile(lambda x: x + 1)(x.detach())
        with without_code_generation():
            output = torch.compile(lambda x: torch.nn.functional.avg_pool2d(x, 2))(x)
            torch.autograd.grad(output, x, torch.ones_like(output))
    except Exception as error:
        # The message holds the compiler's whole command and log.
        lines = str(error).splitlines() or [type(error).__name__]
        cause = next((line for line in lines if "error:" in line or "cannot find" in line), lines[0])
        hint = "; inductor cannot link if torch's path has a space" if " " in torch.__file__ else ""
        raise Unavailable(f"torch.compile fails on a small model: {cause[:200]}{hint}") from None
    member("torch._dynamo.reset")()


def start(options: Mapping[str, Any]) -> Compiled:
    _remove_scratch_of_dead_workers()
    return Compiled()
