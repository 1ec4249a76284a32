"""PyTorch: eager on the CPU and on CUDA, on the meta device, and compiled."""

from collections.abc import Sequence
from functools import cache
from typing import ClassVar

from ...oracles.case import Case
from ...oracles.verdict import Arithmetic, Invalid, Unspecified, Verdict
from ..cache import cache_folder
from ..outcome import Outcome
from ..workers.runtime import Unavailable, Unsupported
from ..workers.torch_steps import PERTURB
from .adapter import Adapter, Launch, Request, Symptom, Variant
from .torch_limits import integer_arguments, limit
from .torch_messages import PATTERNS
from .torch_quantised import QUANTISED
from .torch_script import reproducers
from .torch_translate import has_gradients, translate

_CONVOLUTIONS = frozenset({"Conv", "ConvTranspose", "ConvTransposeWithDynamicPads"})
_NNPACK_BATCH = 16
_GUARD_SHARE = 0.02
_THREADS_SHARE = 0.02
_MAX_COMPILED_SIZE = 1 << 12
_LEFT_TO_ATEN = _CONVOLUTIONS | {"Flatten", "Reshape"}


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

    def limit(self, case: Case, verdict: Verdict, outcome: Outcome) -> str | None:
        return limit(case, verdict)

    def reproducers(self, case: Case, verdict: Verdict, symptom: Symptom) -> dict[str, str]:
        return reproducers(case, verdict, symptom, self.device)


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
        narrow = Arithmetic(narrow=True)
        share = _inductor_share(case, verdict)
        variants = [Variant("decomposed", arithmetic=narrow)]
        shares = {"inductor": share / 16, "inductor+dynamic": share / 32}
        if has_gradients(case):
            variants.append(Variant("decomposed+gradients", arithmetic=narrow))
            shares["inductor+gradients"] = share
        return [
            *variants,
            *(Variant(name, min(part, 1), optimised=True, arithmetic=narrow) for name, part in shares.items()),
        ]


def _inductor_share(case: Case, verdict: Verdict) -> float:
    """A compilation costs as much as a thousand other runs, so spend them where a lowering has most to get wrong.

    That is on the operators for which inductor writes its own loops, more for each option in use, and more again in
    the corners that no specification pins down.
    """
    if _LEFT_TO_ATEN.issuperset(case.ops):
        return 0.01
    options = sum(bool(value) for node in case.nodes for value in node.attrs.values() if isinstance(value, int))
    return float(0.04 * 2**options * (4 if isinstance(verdict, Unspecified) else 1))
