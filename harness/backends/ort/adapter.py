"""ONNX Runtime's Python package, with any execution provider."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from math import prod
from typing import Any, ClassVar

from onnx import ModelProto

from convfuzz.corpus.onnx.model import can_say, to_model
from convfuzz.harness.adapter import Adapter, Launch, Outcome, Request, Symptom, Variant
from convfuzz.harness.adapter.base import SMALL_CONV
from convfuzz.harness.adapter.onnx_request import fits_numpy, onnx_bundle, onnx_request, ports_fit_numpy
from convfuzz.harness.adapter.saturation import lacks_vnni
from convfuzz.harness.worker import traits
from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.oracles.model import Arithmetic, Case, Invalid, Node, Unspecified, Valid, Verdict
from convfuzz.oracles.operators import Family, traits_of
from convfuzz.strategies.catalog import chain_of, is_graph

from . import limits, messages
from .configuration import CPU, Provider, Setup
from .reproducers import reproducers
from .support import preferred

_SMALLEST_NCHWC_BLOCK = 8
_SAVED_ELEMENTS = 1 << 22


def variant_table(arithmetic: Arithmetic, *rows: tuple[str, float, Setup]) -> dict[Variant, Setup]:
    return {
        Variant(name, share, setup.fence is not None, setup.optimise, setup.observes, arithmetic): setup
        for name, share, setup in rows
    }


class Ort(Adapter):
    default_provider: ClassVar[str]
    setups: Mapping[Variant, Setup]
    classify = staticmethod(messages.classify)
    gist = staticmethod(messages.gist)
    promise = staticmethod(limits.promise)
    extensions = limits.EXTENSIONS

    @cached_property
    def provider(self) -> Provider:
        return Provider.configured(self.default_provider, self.build.options)

    @cached_property
    def setups_by_name(self) -> Mapping[str, Setup]:
        """By the names that the worker is given."""
        return {variant.name: setup for variant, setup in self.setups.items()}

    def launch(self) -> Launch:
        provider = self.provider
        options = {
            "provider": provider.name,
            "provider_options": provider.options,
            "session": provider.session,
            "variants": {name: asdict(setup) for name, setup in self.setups_by_name.items()},
            "probe": to_model(SMALL_CONV).SerializeToString().hex(),
        }
        return Launch(
            f"{__package__}.worker.session" if provider.name == CPU else f"{__package__}.worker.device",
            options,
            python=self.build.python,
            env={**provider.env, **self.build.env},
            cap_address_space=provider.name == CPU,
        )

    def started(self, details: Mapping[str, str]) -> None:
        super().started({name: text for name, text in details.items() if name != "registry"})
        self.prefers = preferred(details.get("registry", "[]"))

    @cached_property
    def _judged(self) -> tuple[Variant, ...]:
        return tuple(variant for variant in self.setups if not variant.observes)

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        offered = tuple(self.setups) if _watch(case, verdict) else self._judged
        if self.provider.name != CPU and _folds(case):
            # The CPU's kernels fold constants whatever the provider, and would be judged in its place.
            offered = tuple(variant for variant in offered if not variant.optimised)
        if isinstance(verdict, Unspecified):
            # With no values to compare, only a guard can tell that the output was never written.
            return [replace(variant, share=1) if variant.name == "guard-end" else variant for variant in offered]
        return offered

    def request(self, case: Case, verdict: Verdict) -> Request:
        if not isinstance(verdict, Invalid) and lacks_vnni() and limits.may_saturate(case):
            raise Unsupported("without VNNI, products of full-range inputs and int8 weights may saturate")
        job: dict[str, Any] = {"numpy": fits_numpy(case), "perturb": isinstance(verdict, Unspecified)}
        if len(case.nodes) > 1:
            job["linked"] = True
        if watch := _watch(case, verdict):
            job["watch"] = watch
        if _may_fold_to_a_huge_constant(case, verdict):
            job["unnamed"] = True  # Saving that graph could cost the time and memory of a false finding.
        return onnx_request(case, **job)

    def model_job(self, model: ModelProto) -> Mapping[str, Any]:
        return {"numpy": ports_fit_numpy(model), "unnamed": True}

    def kernel_key(self, case: Case, verdict: Verdict) -> Hashable | None:
        # Other providers also decline a node for its attributes or shapes.
        if self.provider.name != CPU or not isinstance(verdict, Valid) or len(case.nodes) > 1:
            return None
        node = case.nodes[0]
        types = [name and case.tensors[name].dtype for name in node.inputs]
        return node.domain, node.op, case.opset, tuple(types), *[verdict.outputs[y].dtype for y in case.outputs if y]

    def bundle_key(self, case: Case) -> tuple[Hashable, Hashable] | None:
        # A graph runs alone: none is like another, and the constants that it shares decide its rewrites.
        if not can_say(case) or _depends_on_neighbours(case) or is_graph(case):
            return None
        types = tuple([tensor.dtype for tensor in case.tensors.values()])
        empty = not all(tensor.data.size for tensor in case.tensors.values())
        kernels = case.opset, types, empty, *[_code_path(case, node) for node in case.nodes]
        return (case.opset, bool(case.rerun)), kernels

    def bundle(self, cases: Sequence[Case]) -> Request:
        # This pass would merge equal constants of different cases, and so change which rewrites apply to each.
        disabled = ["ConstantSharing"]
        numpy, linked = all(map(fits_numpy, cases)), any(len(case.nodes) > 1 for case in cases)
        return onnx_bundle(cases, numpy=numpy, disabled_optimizers=disabled, bundled=True, linked=linked)

    def limit(self, case: Case, verdict: Verdict, outcome: Outcome) -> str | None:
        return limits.limit(case, verdict, outcome.message)

    def reproducers(self, case: Case, verdict: Verdict, symptom: Symptom) -> dict[str, str]:
        setup = self.setups_by_name[traits.read(symptom.variant.name).for_runtime]
        return reproducers(case, verdict, symptom, self.provider, setup)


def _folds(case: Case) -> bool:
    """Whether constant folding can compute the first node."""
    return not any(name in case.nodes[0].inputs for name in case.feeds)


def _depends_on_neighbours(case: Case) -> bool:
    """A float16 pool runs as float32, and moves to the NCHWc kernel only if some node makes the optimiser run again."""
    x = case.tensors.get(next(iter(case.nodes[0].inputs), ""))
    if x is None or x.dtype != "float16" or x.rank != 4 or traits_of(case.nodes[-1]).family is not Family.POOL:
        return False
    return len(case.nodes) > 1 or x.shape[1] % _SMALLEST_NCHWC_BLOCK == 0


def _may_fold_to_a_huge_constant(case: Case, verdict: Verdict) -> bool:
    if not _folds(case):
        return False
    return not isinstance(verdict, Valid) or any(prod(shape) > _SAVED_ELEMENTS for shape in verdict.shapes.values())


def _watch(case: Case, verdict: Verdict) -> dict[str, tuple[str, int]]:
    """For a chain: the operator that its fusion absorbs, and how many nodes of it there are beforehand."""
    if len(case.nodes) == 1 or isinstance(verdict, Invalid) or is_graph(case):
        return {}
    source = case.tensors.get(next(iter(case.nodes[0].inputs), ""))
    if source is None or source.constant:  # Constant folding would pass for a fusion.
        return {}
    absorbed = "Pad" if case.ops[0] == "Pad" else case.ops[-1]
    return {"+".join(chain_of(case)): (absorbed, case.ops.count(absorbed))}


def _code_path(case: Case, node: Node) -> Hashable:
    """The choices that select a branch of a kernel, which may refuse all its cases."""
    attrs = node.attrs
    dilations, kernel = attrs.get("dilations"), attrs.get("kernel_shape")
    dilated = isinstance(dilations, tuple) and max(dilations, default=1) > 1
    path = node.op, attrs.get("mode"), dilated and str(attrs.get("auto_pad")).startswith("SAME")
    if traits_of(node).family is Family.POOL:
        return path, dilations is None, isinstance(kernel, tuple) and len(kernel) > 3
    # These two take their fourth input in one form only: as a scalar zero point, and as fed axes.
    if node.op in ("ConvInteger", "Pad") and (fourth := case.tensors.get("".join(node.inputs[3:]))):
        return path, fourth.data.size > 1, fourth.constant
    return path
