"""PyTorch in eager mode on the CPU."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from math import prod

from convfuzz.corpus.features import absurd_features, features
from convfuzz.harness.adapter import Circumstances, Launch, Request, Variant
from convfuzz.harness.adapter.processor import Level
from convfuzz.harness.adapter.saturation import factors_of, lacks_vnni, onednn_cap
from convfuzz.harness.adapter.spread import EIGHT_BIT_FLAGS, FLOAT_FLAGS, Spread, Spreading, is_for_kernels
from convfuzz.harness.worker import traits
from convfuzz.harness.worker.runtime import Unavailable, Unsupported
from convfuzz.oracles.model import Arithmetic, Case, Node, Shape, Tensor, Valid, Verdict
from convfuzz.oracles.operators import Family, traits_of

from .adapter import Torch
from .engines import engines_for
from .quantised import QUANTISED
from .translate import has_gradients

_SECOND_HAND = frozenset({"ConvTransposeWithDynamicPads", "ConvInteger"})
_CPU_EXTRAS = {"": 1, "+guard-end": 0.02, "+guard-start": 0.01, "+threads": 0.02}
_ONEDNN_NEEDS = {"bfloat16": "avx512f", "float16": "avx512_fp16"}
_SELECTING_FLAGS = {
    "float32": FLOAT_FLAGS,
    "bfloat16": frozenset({"avx512f", "avx512_bf16", "amx_tile"}),
    "8-bit": EIGHT_BIT_FLAGS,
    "quantised-qnnpack": frozenset({"avx2"}),
}
"""Those by which a library chooses among its kernels for a type."""
_RARE = 0.05
_NATIVE_BESIDE_ONEDNN = 0.5
_FORWARD_BESIDE_GRADIENTS = 0.3
"""A convolution's forward kernels run for its gradients too."""
_LONG_LOOP = 2048
_NNPACK_BATCH = 16
_ONEDNN_ELEMENTS = 10_000
"""Half the size from which torch hands even a single sample to oneDNN, since padding may be added first."""
_GENERATED = re.compile(r"onednn (de)?convolution (jit|brg|brdgmm)(?!.*\b(gemm|ref):)")

_Shares = tuple[tuple[str, float], ...]


class TorchCpu(Spreading, Torch):
    name = "torch-cpu"
    about = "PyTorch on the CPU, with oneDNN off and on"
    device = "cpu"
    module = "cpu"

    @cached_property
    def spread(self) -> Spread:
        return Spread(self.build.env, variables=True, cpuid=True)

    def launch(self) -> Launch:
        return self.spread.main(replace(super().launch(), shares_import=bool(self.spread.lower)))

    def worker_started(self, name: str, details: Mapping[str, str]) -> None:
        wanted = self.spread.variables(self.spread.level_of(name))["ATEN_CPU_CAPABILITY"]
        if details["device"] not in (f"CPU ({wanted.upper()})", "CPU (NO AVX)"):
            raise Unavailable(f"torch runs on {details['device']} though it was held to {wanted}")
        if seen := [flag for flag in self.spread.hidden_flags(name) if flag in details.get("sees", "").split()]:
            raise Unavailable(f"torch still sees {', '.join(seen)}")

    def preamble(self, variant: Variant, kind: str, *, level_matters: bool) -> str:
        return self.spread.script(variant, level_matters=level_matters, poisons=False)  # The template sees to that.

    def is_generated(self, path: str) -> bool:
        return bool(_GENERATED.match(path))

    def takes_values_for(self, case: Case, tensor: str) -> bool:
        return True

    def array_of(self, request: Request, tensor: str) -> str:
        return str(request.job["variables"][tensor])

    def request(self, case: Case, verdict: Verdict) -> Request:
        second_hand = not _SECOND_HAND.isdisjoint(case.ops)
        if second_hand and (not isinstance(verdict, Valid) or absurd_features(features(case, verdict))):
            raise Unsupported("in torch this is the very call of the plain operator, whose cases test its limits")
        request = super().request(case, verdict)
        if self._engines(case, verdict) == {}:
            raise Unsupported("no quantised engine takes this call and is exact on its range of values")
        return request

    @cached_property
    def _has_vnni(self) -> bool:
        return not lacks_vnni(onednn_cap({**os.environ, **self.build.env}))

    def _engines(self, case: Case, verdict: Verdict) -> dict[str, float] | None:
        return engines_for(case, verdict, self.details, vnni=self._has_vnni)

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        kernels: _Shares = (("native", 1),)
        threads, dtype = True, ""
        for node in case.nodes:
            if traits_of(node).family is Family.CONVOLUTION and len(node.inputs) > 1 and node.inputs[1] in case.tensors:
                shape = verdict.shapes.get(node.inputs[0], ())
                kernels = self._convolution_kernels(node, shape, case.tensors[node.inputs[1]])
                threads = not _loops_long(node, shape)  # Waking threads for each sample would look like a hang.
                dtype = case.tensors[node.inputs[1]].dtype
        if engines := self._engines(case, verdict):
            kernels, threads = tuple((f"quantised-{name}", share) for name, share in engines.items()), True
        quantised = not QUANTISED.keys().isdisjoint(case.ops)
        gradients = has_gradients(case)
        if not is_for_kernels(case, verdict):
            return _cpu_variants(kernels, gradients, threads, quantised)
        if kernels[:2] == (("native", 1), ("onednn", 1)):
            kernels = (("native", _NATIVE_BESIDE_ONEDNN), *kernels[1:])
        levels = tuple(self._levels(name, dtype) for name, _ in kernels)
        if engines and any(factors.may_saturate for factors in factors_of(case)):
            levels = tuple(
                tuple(level for level in lower if level.has_vnni or name == "qnnpack")
                for name, lower in zip(engines, levels, strict=True)
            )
        return _spread_variants(self.spread, kernels, levels, dtype, gradients, threads, quantised)

    def _levels(self, kernels: str, dtype: str) -> tuple[Level, ...]:
        """The lower instruction sets under which these kernels are others."""
        spread = self.spread
        if kernels == "onednn":
            return tuple(level for level in spread.lower if _ONEDNN_NEEDS.get(dtype, "sse4_1") in level.flags)
        if kernels == "native" and spread.own:
            capabilities = [spread.variables(level)["ATEN_CPU_CAPABILITY"] for level in (spread.own, *spread.lower)]
            steps = zip(spread.lower, capabilities, capabilities[1:], strict=False)
            return tuple(level for level, above, own in steps if own != above)
        if kernels.startswith("quantised-") and spread.hides_cpuid:
            needs = "avx2" if kernels in ("quantised-x86", "quantised-fbgemm") else "sse4_1"
            return tuple(level for level in spread.lower if needs in level.flags)
        return tuple(spread.lower) if kernels == "quantised-onednn" else ()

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


def _circumstances(variant: str) -> Circumstances:
    kernels, *others = variant.split("+")
    library, _, engine = kernels.partition("-")
    return Circumstances(library, "gradients" in others, engine, threads=traits.read(variant).threads)


@cache
def _cpu_variants(
    kernels: _Shares, gradients: bool, threads: bool, quantised: bool, forward: float = 1
) -> tuple[Variant, ...]:
    paths = [(name, share * forward) for name, share in kernels]
    if gradients:
        paths += [(f"{name}+gradients", share) for name, share in kernels]
    return tuple(
        Variant(
            name + suffix,
            share * part,
            guarded="guard" in suffix,
            arithmetic=Arithmetic(transform=name.startswith("nnpack"), loose_ties=quantised),
            circumstances=None if "guard" in suffix else _circumstances(name + suffix),
        )
        for suffix, part in _CPU_EXTRAS.items()
        if threads or suffix != "+threads"
        for name, share in paths
    )


@cache
def _spread_variants(
    spread: Spread,
    kernels: _Shares,
    levels: tuple[tuple[Level, ...], ...],
    dtype: str,
    gradients: bool,
    threads: bool,
    quantised: bool,
) -> tuple[Variant, ...]:
    """`levels` are those of each of the `kernels`. Of the quantised engines, only oneDNN obeys a variable."""
    levels_of = {name: lower for (name, _), lower in zip(kernels, levels, strict=True)}
    forward = _FORWARD_BESIDE_GRADIENTS if gradients and dtype else 1
    variants = _cpu_variants(kernels, gradients, False, quantised, forward)
    plain = {each: levels_of[each.name.partition("+")[0]] for each in variants if not each.guarded}
    fenced = [each for each in variants if each.guarded]
    repeating = {(each, level) for each in plain for level in _repeating(spread, each.name.partition("+")[0], dtype)}
    by_cpuid = spread.hides_cpuid and kernels[0][0].startswith("quantised-")
    made = spread.over(plain, threads=threads, cpuid=by_cpuid, repeating=repeating)
    return *made[: len(plain)], *fenced, *made[len(plain) :]


def _repeating(spread: Spread, kernels: str, dtype: str) -> list[Level]:
    if kernels.startswith("quantised-"):
        return spread.repeating(_SELECTING_FLAGS.get(kernels, _SELECTING_FLAGS["8-bit"]))
    return spread.repeating(_SELECTING_FLAGS[dtype]) if kernels == "onednn" and dtype in _SELECTING_FLAGS else []
