"""What the PyTorch backends share, and the two that run no eager kernel: the meta device and torch.compile."""

from collections.abc import Sequence
from typing import ClassVar

from convfuzz.harness.adapter import Adapter, Launch, Outcome, Request, Switch, Symptom, Variant, cache_folder
from convfuzz.harness.worker.heap import PERTURB
from convfuzz.harness.worker.runtime import Unavailable, Unsupported
from convfuzz.oracles.model import Case, Convention, Invalid, Rule, Unspecified, Verdict
from convfuzz.oracles.operators import Family, traits_of

from . import wording
from .limits import integer_arguments, limit
from .messages import PATTERNS
from .quantised import QUANTISED
from .reproducers import reproducers
from .translate import has_gradients, translate

_ENVIRONMENT = {
    "MALLOC_PERTURB_": str(PERTURB),
    # Scratch buffers stay in the heap, where they cost no page faults.
    "MALLOC_MMAP_THRESHOLD_": str(16 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(32 << 20),
    # Idle OpenMP threads would spin, and be charged to the next case.
    "OMP_WAIT_POLICY": "PASSIVE",
    # Shapes hardly ever repeat, and oneDNN searches its whole cache for each entry that it evicts.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "16",
}
_MAX_COMPILED_SIZE = 1 << 12
_SWITCHES = {"ceil_mode": 0, "count_include_pad": 0, "mode": "constant"}


class Torch(Adapter):
    package = "torch"
    patterns = PATTERNS
    takes_models = False
    # Both are in the documentation of nn.MaxPool2d, and the first in that of nn.AvgPool2d and nn.LPPool2d too.
    conventions = frozenset({Convention.DROPS_LAST_WINDOW, Convention.PADS_WITH_NEGATIVE_INFINITY})
    call = staticmethod(wording.call)
    own_words = staticmethod(wording.own_words)
    device: ClassVar[str]
    module: ClassVar[str] = "eager"

    def launch(self) -> Launch:
        # Once autograd has seen a GPU it starts threads for it, and then refuses to work in a fork.
        hidden = {} if self.device == "cuda" else {"CUDA_VISIBLE_DEVICES": ""}
        env = {**_ENVIRONMENT, **hidden, **self._environment(), **self.build.env}
        return Launch(
            f"{__package__}.worker.{self.module}",
            {"device": self.device},
            python=self.build.python,
            env=env,
            cap_address_space=self.device != "cuda",
        )

    def _environment(self) -> dict[str, str]:
        return {}

    def request(self, case: Case, verdict: Verdict) -> Request:
        return translate(case, verdict)

    def limit(self, case: Case, verdict: Verdict, outcome: Outcome) -> str | None:
        return limit(case, verdict, outcome.message, self.classify(outcome.message))

    def switch(self, variant: Variant) -> Switch | None:
        return wording.switch(variant.name)

    def reproducers(self, case: Case, verdict: Verdict, symptom: Symptom) -> dict[str, str]:
        return reproducers(case, verdict, symptom, self.device)


class FloatPaths(Torch):
    """The backends beside torch-cpu, which take fewer operators."""

    def request(self, case: Case, verdict: Verdict) -> Request:
        if not QUANTISED.keys().isdisjoint(case.ops):
            raise Unsupported("torch's quantised and integer kernels are tested in eager mode on the CPU alone")
        if isinstance(verdict, Invalid) and Rule.UNPOOL_INDEX_RANGE in verdict.rules:
            raise Unsupported("the meta device holds no indices, and CUDA checks them by stopping the device")
        if "ConvTransposeWithDynamicPads" in case.ops:
            raise Unsupported("in torch this is the very call of ConvTranspose, and would repeat its findings")
        return super().request(case, verdict)


class TorchMeta(FloatPaths):
    name = "torch-meta"
    about = "PyTorch's meta device, on which tracing and export rely: shapes and rejections only"
    device = "meta"

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        return [Variant("meta"), Variant("meta+gradients")] if has_gradients(case) else [Variant("meta")]


class TorchCompile(FloatPaths):
    name = "torch-compile"
    about = "torch.compile on the CPU, forward and gradients; slow, so it runs only when asked for"
    device = "cpu"
    module = "compiled"
    deadline = 120.0
    share = 0.01

    def _environment(self) -> dict[str, str]:
        # Inductor keeps its precompiled header in the temporary folder, wherever its cache is.
        folder = cache_folder("torch-compile")
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Unavailable(f"cannot create its cache {folder}: {error.strerror}; set CONVFUZZ_CACHE") from None
        return {
            "TMPDIR": str(folder),
            "TORCHINDUCTOR_CACHE_DIR": str(folder / "probes"),
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
            "TORCHINDUCTOR_FX_GRAPH_CACHE": "0",
            "TORCHINDUCTOR_AUTOGRAD_CACHE": "0",
            "MALLOC_PERTURB_": "0",  # It would slow the C++ compiler.
        }

    def request(self, case: Case, verdict: Verdict) -> Request:
        if isinstance(verdict, Invalid):
            raise Unsupported("a graph is checked on the meta device while it is traced; torch-meta tests that")
        request = super().request(case, verdict)
        if max(map(abs, integer_arguments(request.job["steps"])), default=0) > _MAX_COMPILED_SIZE:
            raise Unsupported("inductor unrolls and enumerates windows, so absurd sizes are left to torch-cpu")
        return request

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        share = _inductor_share(case, verdict)
        variants = [Variant("decomposed")]
        shares = {"inductor": share / 16, "inductor+dynamic": share / 32}
        if has_gradients(case):
            variants.append(Variant("decomposed+gradients"))
            shares["inductor+gradients"] = share
        variants += [Variant(name, min(part, 1), optimised=True) for name, part in shares.items()]
        return variants


def _inductor_share(case: Case, verdict: Verdict) -> float:
    """A compilation costs as much as a thousand other runs, so spend them where a lowering has most to get wrong.

    That is on the operators for which inductor writes its own loops, and more for each switch that adds a branch to
    them, or where only a second implementation can judge the result.
    """
    if all(traits_of(node).family in (Family.CONVOLUTION, Family.REARRANGE) for node in case.nodes):
        return 0.005
    switches = sum(node.attrs.get(name, off) != off for node in case.nodes for name, off in _SWITCHES.items())
    return float(0.015 * 6**switches * (2 if isinstance(verdict, Unspecified) else 1))
