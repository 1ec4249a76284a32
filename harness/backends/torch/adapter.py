"""What the PyTorch backends share, and the meta device, which runs no kernel."""

from collections.abc import Sequence
from typing import ClassVar

from convfuzz.corpus.features import absurd_features, features
from convfuzz.harness.adapter import Adapter, Launch, Outcome, Request, Switch, Symptom, Variant
from convfuzz.harness.worker.heap import PERTURB
from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.oracles.model import Case, Convention, Invalid, Rule, Verdict
from convfuzz.oracles.operators import traits_of

from . import wording
from .limits import limit
from .messages import PATTERNS
from .quantised import QUANTISED
from .reproducers import reproducers
from .support import ON_THE_CPU, preferred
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


class Torch(Adapter):
    package = "torch"
    patterns = PATTERNS
    takes_models = False
    takes_styles = True
    prefers = preferred() & ON_THE_CPU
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
        if any(traits_of(node).extends for node in case.nodes) and absurd_features(features(case, verdict)):
            raise Unsupported("in torch this is the very call of the plain operator, whose cases test its limits")
        return translate(case, verdict)

    def limit(self, case: Case, verdict: Verdict, outcome: Outcome) -> str | None:
        return limit(case, verdict, outcome.message, self.classify(outcome.message))

    def switch(self, variant: Variant) -> Switch | None:
        return wording.switch(variant.name)

    def reproducers(self, case: Case, verdict: Verdict, symptom: Symptom) -> dict[str, str]:
        return reproducers(case, verdict, symptom, translate(case, verdict), self.device)


class FloatPaths(Torch):
    """The backends beside torch-cpu, which take fewer operators."""

    prefers = preferred(but=(*QUANTISED, "ConvTransposeWithDynamicPads"))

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
