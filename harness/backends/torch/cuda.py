"""PyTorch in eager mode on CUDA."""

from collections.abc import Sequence

from convfuzz.harness.adapter import Variant
from convfuzz.oracles.model import Arithmetic, Case, Verdict
from convfuzz.oracles.operators import Family, traits_of

from .adapter import FloatPaths
from .translate import has_gradients


class TorchCuda(FloatPaths):
    name = "torch-cuda"
    about = "PyTorch on CUDA, with cuDNN off and on, and TF32 off"
    device = "cuda"
    module = "cuda"
    starts_a_device = True
    deadline = 10.0  # Kernels are loaded, and cuDNN's are compiled, on first use.

    def _environment(self) -> dict[str, str]:
        return {"NVIDIA_TF32_OVERRIDE": "0", "MALLOC_PERTURB_": "0"}

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        kernels = {"native": Arithmetic(narrow=True)}
        if any(traits_of(node).family is Family.CONVOLUTION for node in case.nodes):
            kernels["cudnn"] = Arithmetic(narrow=True, transform=True)
        passes = ("", "+gradients") if has_gradients(case) else ("",)
        return [Variant(name + suffix, arithmetic=kernels[name]) for suffix in passes for name in kernels]
