"""PyTorch in eager mode on the CPU."""

import os
from collections.abc import Sequence
from functools import cache
from math import prod

from convfuzz.corpus.features import absurd_features, features
from convfuzz.harness.adapter import Request, Variant
from convfuzz.harness.adapter.saturation import lacks_vnni, onednn_cap
from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.oracles.model import Arithmetic, Case, Node, Shape, Tensor, Valid, Verdict
from convfuzz.oracles.operators import Family, traits_of

from .adapter import Torch
from .engines import engines_for
from .quantised import QUANTISED
from .translate import has_gradients
from .worker.steps import HEAP_FILL

_SECOND_HAND = frozenset({"ConvTransposeWithDynamicPads", "ConvInteger"})
_CPU_EXTRAS = {"": 1, "+guard-end": 0.02, "+guard-start": 0.01, "+threads": 0.02}
_CONVOLUTION_GRADIENT_SHARE = 0.5
_RARE = 0.05
_LONG_LOOP = 2048
_NNPACK_BATCH = 16
_ONEDNN_ELEMENTS = 10_000
"""Half the size from which torch hands even a single sample to oneDNN, since padding may be added first."""

_Shares = tuple[tuple[str, float], ...]


class TorchCpu(Torch):
    name = "torch-cpu"
    about = "PyTorch on the CPU, with oneDNN off and on"
    device = "cpu"
    module = "cpu"
    heap_fill = HEAP_FILL

    def request(self, case: Case, verdict: Verdict) -> Request:
        second_hand = not _SECOND_HAND.isdisjoint(case.ops)
        if second_hand and (not isinstance(verdict, Valid) or absurd_features(features(case, verdict))):
            raise Unsupported("in torch this is the very call of the plain operator, whose cases test its limits")
        request = super().request(case, verdict)
        if self._engines(case, verdict) == {}:
            raise Unsupported("no quantised engine takes this call and is exact on its range of values")
        return request

    def _engines(self, case: Case, verdict: Verdict) -> dict[str, float] | None:
        vnni = not lacks_vnni(onednn_cap({**os.environ, **self.build.env}))
        return engines_for(case, verdict, self.details, vnni=vnni)

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        kernels: _Shares = (("native", 1),)
        gradients, threads = 1.0, True
        for node in case.nodes:
            if traits_of(node).family is Family.CONVOLUTION and len(node.inputs) > 1 and node.inputs[1] in case.tensors:
                shape = verdict.shapes.get(node.inputs[0], ())
                kernels = self._convolution_kernels(node, shape, case.tensors[node.inputs[1]])
                threads = not _loops_long(node, shape)  # Waking threads for each sample would look like a hang.
                gradients = _CONVOLUTION_GRADIENT_SHARE
        if engines := self._engines(case, verdict):
            kernels, threads = tuple((f"quantised-{name}", share) for name, share in engines.items()), True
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
