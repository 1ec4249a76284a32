"""PyTorch in eager mode on CUDA."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from convfuzz.corpus.features import absurd_features, features
from convfuzz.harness.adapter import Launch, Outcome, Variant
from convfuzz.harness.adapter.cuda import DEVICE_FILL, SANITIZER, arithmetic_of_kernels, under_sanitizer
from convfuzz.oracles.model import Arithmetic, Case, Invalid, Verdict
from convfuzz.oracles.operators import Family, traits_of

from .adapter import FloatPaths
from .translate import has_gradients

_CACHING = "caching allocator"
"""torch's own. Ours cannot refuse a size, nor serve `cudnn.benchmark`."""

# A kernel, its further traits, and their share.
_Rows = tuple[tuple[str, str, float], ...]
_NATIVE: _Rows = (("native", "+channels_last", 0.3), ("native", "+deterministic", 0.1), ("native", "+sanitizer", 0.01))
_CUDNN: _Rows = (
    ("cudnn", "+channels_last", 0.5),
    ("cudnn", "+deterministic", 0.2),
    ("cudnn", "+benchmark", 0.03),
    ("cudnn", "+channels_last+benchmark", 0.03),
    ("cudnn", "+sanitizer", 0.01),
    ("native", "+sanitizer", 0.005),
)
_TF32: _Rows = (("cudnn", "+tf32", 0.5), ("cudnn", "+tf32+channels_last", 0.3))


class TorchCuda(FloatPaths):
    name = "torch-cuda"
    about = "PyTorch on CUDA, with cuDNN off, on and tuned"
    device = "cuda"
    module = "cuda"
    heap_fill = DEVICE_FILL
    starts_a_device = True
    deadline = 10.0  # Kernels are loaded, and cuDNN's are compiled, on first use.
    share = 0.2

    def _environment(self) -> dict[str, str]:
        # Shapes hardly ever repeat, and the default of 10,000 cuDNN plans takes 2 GiB.
        return {"TORCH_CUDNN_V8_API_LRU_CACHE_LIMIT": "64", "MALLOC_PERTURB_": "0"}

    def launch(self) -> Launch:
        launch = super().launch()
        return replace(launch, options={**launch.options, "guards": True})

    def launch_worker(self, name: str) -> Launch:
        launch = self.launch()
        launch = replace(launch, options={**launch.options, "guards": False})
        if name == _CACHING:
            return launch
        return under_sanitizer(replace(launch, env={**launch.env, "PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}))

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        convolves = any(traits_of(node).family is Family.CONVOLUTION for node in case.nodes)
        absurd = bool(absurd_features(features(case, verdict)))
        tuned = _CUDNN if convolves else _NATIVE
        if convolves and any(tensor.dtype == "float32" for tensor in case.tensors.values()):
            tuned = _TF32 + tuned
        if absurd or isinstance(verdict, Invalid):
            tuned = tuple(row for row in tuned if "sanitizer" in row[1] and not absurd)
        return _variants(convolves, tuned, has_gradients(case), absurd)

    def arithmetic(self, case: Case, variant: Variant, outcome: Outcome) -> Arithmetic:
        direct = variant.arithmetic
        return arithmetic_of_kernels(case, direct, outcome) if variant.name.startswith("cudnn") else direct


@cache
def _variants(convolves: bool, tuned: _Rows, gradients: bool, absurd: bool) -> tuple[Variant, ...]:
    rows = [(kernel, "", 1.0) for kernel in ("native", "cudnn")[: 1 + convolves]] + list(tuned)
    return tuple(
        Variant(
            kernel + backward + rest,
            # A run with gradients checks the forward pass too.
            0 if gradients and rest and not backward else share,
            guarded="sanitizer" in rest,
            arithmetic=Arithmetic(tf32="tf32" in rest),
            worker=SANITIZER if "sanitizer" in rest else _CACHING if absurd or "benchmark" in rest else "",
        )
        for kernel, rest, share in rows
        for backward in ("", "+gradients")[: 1 + gradients]
    )
