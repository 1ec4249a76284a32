"""ONNX Runtime on the CPU."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product

from convfuzz.harness.adapter import Circumstances, Launch, Request, Switch, Variant
from convfuzz.harness.adapter.spread import EIGHT_BIT_FLAGS, FLOAT_FLAGS, Spread, Spreading, is_for_kernels
from convfuzz.harness.worker import traits
from convfuzz.harness.worker.onnx_job import FIRST
from convfuzz.oracles.model import Arithmetic, Case, Verdict
from convfuzz.oracles.operators import traits_of
from convfuzz.strategies.catalog import is_graph

from . import limits
from .adapter import Ort, variant_table
from .configuration import CPU, Setup
from .rewrites import OF_GRAPHS, OF_QUANTISED_CHAINS, names_of

_SPREAD = ("unoptimised", "optimised")
_RARITY = 0.2
"""A run of its own costs many times as much as a place in a bundle."""
_WITHOUT = {switch: Variant(switch.off, share=0, optimised=True) for switch in OF_GRAPHS}


class OrtCpu(Spreading, Ort):
    name = "ort-cpu"
    about = "ONNX Runtime on the CPU, with its optimiser off and on"
    package = "onnxruntime"
    default_provider = CPU
    setups = variant_table(
        Arithmetic(),
        ("unoptimised", 1, Setup(optimise=False)),
        ("optimised", 1, Setup(optimise=True)),
        ("guard-end", 0.02, Setup(optimise=False, fence="end")),
        ("guard-start", 0.01, Setup(optimise=False, fence="start")),
        ("guard-optimised", 0.01, Setup(optimise=True, fence="end")),
        ("threads", 0.01, Setup(optimise=True, threads=3, arena=True)),
        ("fusions", 0.1, Setup(optimise=True, observes=True)),
    )

    @cached_property
    def spread(self) -> Spread:
        return Spread(self.build.env, cpuid=self.provider.name == CPU, rarity=_RARITY)

    @cached_property
    def setups_by_name(self) -> Mapping[str, Setup]:
        plain, counts = super().setups_by_name, self.spread.thread_counts
        return {
            **plain,
            **{switch.off: Setup(optimise=True, disabled=names_of(switch.label)) for switch in OF_GRAPHS},
            **{traits.extended(name, n): replace(plain[name], threads=n) for name in _SPREAD for n in counts},
        }

    def launch(self) -> Launch:
        return self.spread.main(super().launch()) if self.provider.name == CPU else super().launch()

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        offered = super().variants(case, verdict)
        if self.provider.name != CPU or not is_for_kernels(case, verdict):
            return offered
        computes = not all(traits_of(node).moves for node in case.nodes)
        spread = self._at_own_level
        if computes:
            is_quantised = any(tensor.data.itemsize == 1 for tensor in case.tensors.values())
            spread = self._for_eight_bits if is_quantised else self._for_floats
        if computes and self.spread.hides_cpuid and limits.may_saturate(case):
            spread = [each for each in spread if not each.worker or self.spread.level_of(each.worker).has_vnni]
        partial = [_WITHOUT[switch] for switch in _rewrites_of(case)]
        return [*spread[: len(_SPREAD)], *offered[len(_SPREAD) :], *spread[len(_SPREAD) :], *partial]

    def takes_values_for(self, case: Case, tensor: str) -> bool:
        return not case.tensors[tensor].constant

    def array_of(self, request: Request, tensor: str) -> str:
        return FIRST + tensor

    def rewrites(self, case: Case, variant: Variant) -> Sequence[Switch]:
        is_plain = variant.optimised and not variant.is_confined
        return _rewrites_of(case) if self.provider.name == CPU and is_plain else ()

    def _by_level(self, selecting: frozenset[str]) -> list[Variant]:
        plain = [replace(each, circumstances=Circumstances(each.name)) for each in self.setups if each.name in _SPREAD]
        levels = self.spread.lower if self.spread.hides_cpuid else ()
        repeating = set(product(plain, self.spread.repeating(selecting)))
        return self.spread.over(dict.fromkeys(plain, levels), cpuid=True, repeating=repeating)

    @cached_property
    def _for_floats(self) -> list[Variant]:
        return self._by_level(FLOAT_FLAGS)

    @cached_property
    def _for_eight_bits(self) -> list[Variant]:
        return self._by_level(EIGHT_BIT_FLAGS)

    @cached_property
    def _at_own_level(self) -> list[Variant]:
        return [variant for variant in self._for_floats if not variant.worker]


def _rewrites_of(case: Case) -> Sequence[Switch]:
    if is_graph(case):
        return OF_GRAPHS
    return OF_QUANTISED_CHAINS if len(case.nodes) > 1 and traits_of(case.nodes[0]).dequantises else ()
