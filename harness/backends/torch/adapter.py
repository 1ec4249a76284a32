"""PyTorch: eager on the CPU and on CUDA, on the meta device, and compiled."""

from collections.abc import Sequence
from functools import cache
from math import prod
from typing import ClassVar

from convfuzz.corpus.features import absurd_features, features
from convfuzz.harness.adapter import Adapter, Launch, Outcome, Request, Switch, Symptom, Variant, cache_folder
from convfuzz.harness.worker.runtime import Unavailable, Unsupported
from convfuzz.oracles.model import Arithmetic, Case, Invalid, Node, Shape, Tensor, Unspecified, Valid, Verdict
from convfuzz.oracles.operators import Family, traits_of

from . import wording
from .limits import integer_arguments, limit
from .messages import PATTERNS
from .quantised import QUANTISED
from .reproducers import reproducers
from .translate import has_gradients, translate
from .worker.steps import HEAP_FILL, PERTURB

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
_SECOND_HAND = frozenset({"ConvTransposeWithDynamicPads", "ConvInteger"})
_ENGINES = ("x86", "qnnpack")
_CPU_EXTRAS = {"": 1, "+guard-end": 0.02, "+guard-start": 0.01, "+threads": 0.02}
_CONVOLUTION_GRADIENT_SHARE = 0.5
_RARE = 0.05
_LONG_LOOP = 2048
_NNPACK_BATCH = 16
_ONEDNN_ELEMENTS = 10_000
"""Half the size from which torch hands even a single sample to oneDNN, since padding may be added first."""
_MAX_COMPILED_SIZE = 1 << 12
_SWITCHES = {"ceil_mode": 0, "count_include_pad": 0, "mode": "constant"}

_Shares = tuple[tuple[str, float], ...]


class _Torch(Adapter):
    package = "torch"
    patterns = PATTERNS
    takes_models = False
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


class TorchCpu(_Torch):
    name = "torch-cpu"
    about = "PyTorch on the CPU, with oneDNN off and on"
    device = "cpu"
    heap_fill = HEAP_FILL

    def request(self, case: Case, verdict: Verdict) -> Request:
        second_hand = not _SECOND_HAND.isdisjoint(case.ops)
        if second_hand and (not isinstance(verdict, Valid) or absurd_features(features(case, verdict))):
            raise Unsupported("in torch this is the very call of the plain operator, whose cases test its limits")
        return super().request(case, verdict)

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        kernels: _Shares = (("native", 1),)
        gradients, threads = 1.0, True
        for node in case.nodes:
            if node.op == "QLinearConv":
                engines = [name for name in _ENGINES if name in self.details["quantised engines"].split()]
                kernels = tuple((f"quantised-{name}", 1) for name in engines) or kernels
            elif (
                traits_of(node).family is Family.CONVOLUTION and len(node.inputs) > 1 and node.inputs[1] in case.tensors
            ):
                shape = verdict.shapes.get(node.inputs[0], ())
                kernels = self._convolution_kernels(node, shape, case.tensors[node.inputs[1]])
                threads = not _loops_long(node, shape)  # Waking threads for each sample would look like a hang.
                gradients = _CONVOLUTION_GRADIENT_SHARE
        quantised = not QUANTISED.keys().isdisjoint(case.ops)
        return _cpu_variants(kernels, gradients if has_gradients(case) else 0, threads, quantised)

    def _convolution_kernels(self, node: Node, shape: Shape, weight: Tensor) -> _Shares:
        """Each kernel that torch may pick. One that it is not known to pick here keeps a small share."""
        batch, groups = shape[0] if shape else 0, node.attrs.get("group", 1)
        loops_long = _loops_long(node, shape)
        kernels = [("native", 1.0)]
        if weight.dtype in self.details["oneDNN types"].split():
            small = batch == groups == 1 and min(weight.shape[-2:], default=0) <= 3 and prod(shape) < _ONEDNN_ELEMENTS
            kernels.append(("onednn", _RARE if small and weight.dtype == "float32" else 1))
            if loops_long:
                kernels = [("onednn", 1), ("native", _RARE)]
        if node.op == "Conv" and weight.dtype == "float32" and 3 <= len(shape) <= 4 and batch >= _NNPACK_BATCH:
            kernels.append(("nnpack", _RARE if loops_long else 0.2))
        return tuple(kernels)


def _loops_long(node: Node, shape: Shape) -> bool:
    """The native convolutions take the samples and groups one by one, which can last a second."""
    groups = node.attrs.get("group", 1)
    return bool(shape) and isinstance(groups, int) and shape[0] * groups > _LONG_LOOP


@cache
def _cpu_variants(kernels: _Shares, gradients: float, threads: bool, quantised: bool) -> tuple[Variant, ...]:
    paths = list(kernels)
    if gradients:
        paths += [(f"{name}+gradients", share * gradients) for name, share in kernels]
    return tuple(
        Variant(
            name + suffix,
            share * part,
            guarded="guard" in suffix,
            arithmetic=Arithmetic(transform=name.startswith("nnpack"), loose_ties=quantised),
        )
        for suffix, part in _CPU_EXTRAS.items()
        if threads or suffix != "+threads"
        for name, share in paths
    )


class _FloatPaths(_Torch):
    """The backends beside torch-cpu, which take fewer operators."""

    def request(self, case: Case, verdict: Verdict) -> Request:
        if not QUANTISED.keys().isdisjoint(case.ops):
            raise Unsupported("torch's quantised and integer kernels are tested in eager mode on the CPU alone")
        if "ConvTransposeWithDynamicPads" in case.ops:
            raise Unsupported("in torch this is the very call of ConvTranspose, and would repeat its findings")
        return super().request(case, verdict)


class TorchCuda(_FloatPaths):
    name = "torch-cuda"
    about = "PyTorch on CUDA, with cuDNN off and on, and TF32 off"
    device = "cuda"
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


class TorchMeta(_FloatPaths):
    name = "torch-meta"
    about = "PyTorch's meta device, on which tracing and export rely: shapes and rejections only"
    device = "meta"

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        return [Variant("meta"), Variant("meta+gradients")] if has_gradients(case) else [Variant("meta")]


class TorchCompile(_FloatPaths):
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
        narrow = Arithmetic(narrow=True)
        share = _inductor_share(case, verdict)
        variants = [Variant("decomposed", arithmetic=narrow)]
        shares = {"inductor": share / 16, "inductor+dynamic": share / 32}
        if has_gradients(case):
            variants.append(Variant("decomposed+gradients", arithmetic=narrow))
            shares["inductor+gradients"] = share
        variants += [Variant(name, min(part, 1), optimised=True, arithmetic=narrow) for name, part in shares.items()]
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
