"""ONNX Runtime on CUDA."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from convfuzz.harness.adapter import Build, Launch, Outcome, Switch, Variant
from convfuzz.harness.adapter.cuda import DEVICE_FILL, SANITIZER, arithmetic_of_kernels, under_sanitizer
from convfuzz.harness.worker.runtime import Unavailable
from convfuzz.oracles.model import Arithmetic, Case, Invalid, Verdict
from convfuzz.oracles.operators import Family, traits_of

from .adapter import Ort
from .configuration import CUDA, Setup

_TF32 = {"use_tf32": "1"}
"""The runtime's default. Without it, no convolution of any type uses cuDNN's tensor-core engines."""
_NHWC = {"prefer_nhwc": "1"}

_PLAIN = {
    "unoptimised": (1, Setup(optimise=False)),
    "optimised": (1, Setup(optimise=True)),
    "fusions": (0.1, Setup(optimise=True, observes=True)),
}
_CONVOLUTIONS_ONLY = {
    "tf32": (1, Setup(optimise=False, provider_options=_TF32)),
    "heuristic": (0.2, Setup(optimise=False, provider_options=_TF32 | {"cudnn_conv_algo_search": "HEURISTIC"})),
    "fallback": (0.2, Setup(optimise=False, provider_options=_TF32 | {"cudnn_conv_algo_search": "DEFAULT"})),
    "nhwc+tf32": (0.5, Setup(optimise=True, provider_options=_NHWC | _TF32)),
}
_TUNED = {
    "nhwc": (0.5, Setup(optimise=True, provider_options=_NHWC)),
    **_CONVOLUTIONS_ONLY,
    "arena": (0.1, Setup(optimise=True, arena=True)),
    "device-inputs": (0.2, Setup(optimise=False, inputs_on="cuda")),
    "sanitizer": (0.01, Setup(optimise=False, provider_options={"arena_extend_strategy": "kSameAsRequested"})),
}
_SWITCHES = {
    "tf32": Switch("tf32", "unoptimised", "tensor cores", "Set the provider option use_tf32 to 0."),
    "heuristic": Switch("search", "tf32", "heuristic search", "Set cudnn_conv_algo_search to EXHAUSTIVE."),
    "fallback": Switch("search", "tf32", "default algorithm", "Set cudnn_conv_algo_search to EXHAUSTIVE."),
    "nhwc": Switch("nhwc", "optimised", "prefer_nhwc", "Set the provider option prefer_nhwc to 0."),
    "nhwc+tf32": Switch("nhwc", "tf32", "prefer_nhwc", "Set the provider option prefer_nhwc to 0."),
}


class OrtCuda(Ort):
    name = "ort-cuda"
    about = "ONNX Runtime's CUDA provider, plain and tuned, without falling back to the CPU"
    package = "onnxruntime-gpu"
    default_provider = CUDA
    heap_fill = DEVICE_FILL
    starts_a_device = True
    deadline = 10.0
    share = 0.2

    def __init__(self, build: Build) -> None:
        super().__init__(build)
        with suppress(Unavailable):  # `launch` reports a bad option.
            rows = _PLAIN | (_TUNED if self.provider.name == CUDA else {})
            self.setups = {self._variant(name, share, setup): setup for name, (share, setup) in rows.items()}

    def _variant(self, name: str, share: float, setup: Setup) -> Variant:
        tf32 = {**self.provider.options, **setup.provider_options}.get("use_tf32", "0") != "0"
        # Another provider's kernels are not known, and TensorRT's may keep sums in half precision.
        arithmetic = Arithmetic(tf32=tf32, loose_ties=True, narrow=self.provider.name != CUDA)
        sanitized = name == "sanitizer"
        return Variant(name, share, sanitized, setup.optimise, setup.observes, arithmetic, SANITIZER * sanitized)

    def launch_worker(self, name: str) -> Launch:
        launch = self.launch()
        return under_sanitizer(replace(launch, options={**launch.options, "guards": False}))

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        offered = super().variants(case, verdict)
        if isinstance(verdict, Invalid) or all(traits_of(node).family is not Family.CONVOLUTION for node in case.nodes):
            return [variant for variant in offered if variant.name not in _CONVOLUTIONS_ONLY]
        return offered

    def bundle_key(self, case: Case) -> None:
        """Kernels are named by run, and a case's bound depends on its own."""

    def arithmetic(self, case: Case, variant: Variant, outcome: Outcome) -> Arithmetic:
        return arithmetic_of_kernels(case, variant.arithmetic, outcome)

    def switch(self, variant: Variant) -> Switch | None:
        return _SWITCHES.get(variant.name) or super().switch(variant)
