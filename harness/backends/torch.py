"""PyTorch: eager on the CPU and on CUDA, on the meta device, and compiled."""

from collections.abc import Sequence
from functools import cache
from typing import ClassVar

from ...oracles.case import Case
from ...oracles.verdict import Arithmetic, Verdict
from ..workers.runtime import Unsupported
from ..workers.torch_steps import PERTURB
from .adapter import Adapter, Launch, Request, Symptom, Variant
from .torch_messages import PATTERNS
from .torch_quantised import QUANTISED
from .torch_translate import has_gradients, translate

_CONVOLUTIONS = frozenset({"Conv", "ConvTranspose", "ConvTransposeWithDynamicPads"})
_NNPACK_BATCH = 16
_GUARD_SHARE = 0.02
_THREADS_SHARE = 0.02
_DIRECT = Arithmetic()


class _Torch(Adapter):
    package = "torch"
    patterns = PATTERNS
    device: ClassVar[str]
    module: ClassVar[str] = "torch_eager"

    def launch(self) -> Launch:
        # Idle OpenMP threads would otherwise spin, and be charged to the next case.
        env = {"MALLOC_PERTURB_": str(PERTURB), "OMP_WAIT_POLICY": "PASSIVE", **self._environment(), **self.build.env}
        return Launch(
            self.module,
            {"device": self.device},
            python=self.build.python,
            env=env,
            cap_address_space=self.device != "cuda",
        )

    def _environment(self) -> dict[str, str]:
        return {}

    def request(self, case: Case, verdict: Verdict) -> Request:
        return translate(case, verdict)

    def reproducers(self, case: Case, verdict: Verdict, symptom: Symptom) -> dict[str, str]:
        raise NotImplementedError


class TorchCpu(_Torch):
    name = "torch-cpu"
    about = "PyTorch on the CPU, with oneDNN off and on"
    device = "cpu"

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        if "QLinearConv" in case.ops:
            available = self.details["quantised engines"].split()
            engines = [f"quantised-{name}" for name in ("x86", "qnnpack") if name in available]
            return _cpu_variants(tuple(engines) or ("native",), quantised=True)
        kernels, nnpack = ("native",), False
        for node in case.nodes:
            if node.op in _CONVOLUTIONS and len(node.inputs) > 1:
                weight = case.tensors.get(node.inputs[1])
                if weight is None or weight.dtype != "float64":
                    kernels = ("native", "onednn")
                    shape = verdict.shapes.get(node.inputs[0], ())
                    nnpack = node.op == "Conv" and 3 <= len(shape) <= 4 and shape[0] >= _NNPACK_BATCH
        quantised = not QUANTISED.keys().isdisjoint(case.ops)
        return _cpu_variants(kernels, nnpack=nnpack, gradients=has_gradients(case), quantised=quantised)


@cache
def _cpu_variants(
    kernels: tuple[str, ...], *, nnpack: bool = False, gradients: bool = False, quantised: bool = False
) -> tuple[Variant, ...]:
    arithmetic = Arithmetic(loose_ties=quantised)
    paths = [*kernels, *(f"{kernel}+gradients" for kernel in kernels if gradients)]
    variants = [Variant(path, arithmetic=arithmetic) for path in paths]
    if nnpack:
        variants.append(Variant("nnpack", 0.5, arithmetic=Arithmetic(transform=True, loose_ties=quantised)))
    for path in paths:
        variants += (
            Variant(f"{path}+guard-end", _GUARD_SHARE, guarded=True, arithmetic=arithmetic),
            Variant(f"{path}+guard-start", _GUARD_SHARE, guarded=True, arithmetic=arithmetic),
            Variant(f"{path}+threads", _THREADS_SHARE, arithmetic=arithmetic),
        )
    return tuple(variants)


class _WithoutQuantisation(_Torch):
    def request(self, case: Case, verdict: Verdict) -> Request:
        if not QUANTISED.keys().isdisjoint(case.ops):
            raise Unsupported("torch's quantised and integer kernels are tested in eager mode on the CPU alone")
        return super().request(case, verdict)


class TorchCuda(_WithoutQuantisation):
    name = "torch-cuda"
    about = "PyTorch on CUDA, with cuDNN off and on, and TF32 off"
    device = "cuda"
    deadline = 10.0  # Kernels are loaded, and cuDNN's are compiled, on first use.

    def _environment(self) -> dict[str, str]:
        return {"NVIDIA_TF32_OVERRIDE": "0", "MALLOC_PERTURB_": "0"}

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        kernels = {"native": Arithmetic(narrow=True)}
        if not _CONVOLUTIONS.isdisjoint(case.ops):
            kernels["cudnn"] = Arithmetic(narrow=True, transform=True)
        passes = ("", "+gradients") if has_gradients(case) else ("",)
        return [Variant(name + suffix, arithmetic=kernels[name]) for suffix in passes for name in kernels]


class TorchMeta(_WithoutQuantisation):
    name = "torch-meta"
    about = "PyTorch's meta device, on which tracing and export rely: shapes and rejections only"
    device = "meta"

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        return [Variant("meta"), Variant("meta+gradients")] if has_gradients(case) else [Variant("meta")]


class TorchCompile(_WithoutQuantisation):
    name = "torch-compile"
    about = "torch.compile on the CPU, forward and gradients; slow, so it runs only when asked for"
    device = "cpu"
    module = "torch_compiled"
    deadline = 120.0
    share = 0.01

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        return [Variant("inductor")]
