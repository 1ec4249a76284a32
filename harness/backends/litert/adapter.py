"""LiteRT's interpreter on the CPU: its built-in kernels, XNNPACK, and its reference kernels."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from convfuzz.harness.adapter import (
    Circumstances,
    Launch,
    Outcome,
    Request,
    RuntimeCall,
    Switch,
    Symptom,
    Variant,
    check_keys,
)
from convfuzz.harness.adapter.spread import Spread, Spreading, is_for_kernels
from convfuzz.harness.worker import traits
from convfuzz.harness.worker.onnx_job import FIRST, SECOND
from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.harness.worker.wire import Typed
from convfuzz.oracles import judge
from convfuzz.oracles.model import Arithmetic, Case, Tensor, Valid, Verdict, rerun_name

from . import limits, messages
from .reproducers import reproducers
from .translate import Translation, translate

_RESOLVERS = {"builtin": "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "xnnpack": "BUILTIN", "reference": "BUILTIN_REF"}
_ARITHMETIC = Arithmetic(loose_ties=True)
_BUILTIN, _XNNPACK = (Variant(name, arithmetic=_ARITHMETIC) for name in ("builtin", "xnnpack"))
_REFERENCE = Variant("reference", 0.25, arithmetic=_ARITHMETIC)
_RESCALES = re.compile(r"(?!xnnpack).*(?:CONV|MEAN).*int8")
_OFF = f"Pass experimental_op_resolver_type=OpResolverType.{_RESOLVERS['builtin']}."
_SWITCHES = {
    "xnnpack": Switch("xnnpack", "builtin", "XNNPACK", _OFF),
    "reference": Switch("reference", "builtin", "reference kernels", _OFF),
}


class LiteRt(Spreading):
    name = "litert"
    about = "LiteRT on the CPU, with XNNPACK off and on"
    package = "ai-edge-litert"
    takes_models = False
    share = 0.1
    supports = limits.SUPPORTED
    prefers = limits.PREFERRED
    patterns = messages.PATTERNS
    gist = staticmethod(messages.gist)

    @cached_property
    def spread(self) -> Spread:
        return Spread(self.build.env, cpuid=True, rarity=0.5)

    def launch(self) -> Launch:
        check_keys(self.build.options, ())
        module, options = f"{__package__}.worker.interpreter", {"resolvers": _RESOLVERS}
        return self.spread.main(Launch(module, options, python=self.build.python, env=self.build.env))

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        return [*(self._spread_out if is_for_kernels(case, verdict) else (_BUILTIN, _XNNPACK)), _REFERENCE]

    @cached_property
    def _spread_out(self) -> list[Variant]:
        plain = [replace(each, circumstances=Circumstances(each.name)) for each in (_BUILTIN, _XNNPACK)]
        return self.spread.over(dict.fromkeys(plain, self.spread.lower if self.spread.hides_cpuid else ()), cpuid=True)

    def request(self, case: Case, verdict: Verdict) -> Request:
        translation = translate(case, verdict)
        graph, second = translation.graph, _second_feeds(case, verdict, translation)
        outputs = [name for name in case.outputs if name]
        job = {
            "model": translation.model,
            "rank": graph.rank,
            "constants": list(graph.constants),
            "inputs": list(graph.feeds),
            "outputs": outputs,
            "rerun": [rerun_name(name) for name in outputs] if second else [],
        }
        groups = {"": graph.constants, FIRST: graph.feeds, SECOND: second}
        arrays = {
            prefix + name: Typed(x.dtype, x.data) for prefix, given in groups.items() for name, x in given.items()
        }
        return Request(job, arrays, graph.emulated)

    def arithmetic(self, case: Case, variant: Variant, outcome: Outcome) -> Arithmetic:
        """LiteRT's own kernels round a product to 31 bits, and again as they shift it. XNNPACK rescales in float32."""
        is_own = any(map(_RESCALES.match, outcome.paths))
        if len(case.nodes) == 1 or not is_own:
            return variant.arithmetic
        multipliers = translate(case, judge(case, values=False)).graph.multipliers
        return replace(variant.arithmetic, rescaling=min(max(multipliers), 0.25))

    def switch(self, variant: Variant) -> Switch | None:
        return _SWITCHES.get(traits.read(variant.name).plain)

    def call(self, case: Case, verdict: Verdict) -> RuntimeCall | None:
        graph = translate(case, verdict).graph
        calls = []
        for operator in graph.operators:
            fields = [each for table in operator.get("options", {}).values() for each in table.items()]
            options = [f"{name}={str(value).partition('.')[2] or value}" for name, value in fields]
            calls.append(f"{operator['output']} = {operator['code']}({', '.join([*operator['inputs'], *options])})")
        tensors = [f"{name}: {x.dtype}{list(x.shape)}" for name, x in (graph.feeds | graph.constants).items()]
        name = " → ".join(dict.fromkeys(operator["code"] for operator in graph.operators))
        return RuntimeCall(name, f"{'; '.join(calls)} with {', '.join(tensors)}")

    def own_words(self, text: str) -> str:
        return text.replace("SAME_UPPER", "SAME").replace("auto_pad", "padding")

    def reproducers(self, case: Case, verdict: Verdict, symptom: Symptom) -> dict[str, str]:
        translation, resolver = translate(case, verdict), _RESOLVERS[traits.read(symptom.variant.name).plain]
        return reproducers(case, verdict, symptom, translation, _second_feeds(case, verdict, translation), resolver)


def _second_feeds(case: Case, verdict: Verdict, first: Translation) -> dict[str, Tensor]:
    """None where the second run would take another model, as it does if an explicit pad depends on the size."""
    if not case.rerun or not isinstance(verdict, Valid):
        return {}
    again = case.second_run()
    try:
        second = translate(again, judge(again, values=False))
    except Unsupported:
        return {}
    return second.graph.feeds if _without_sizes(second) == _without_sizes(first) else {}


def _without_sizes(translation: Translation) -> object:
    graph = translation.graph
    tensors = {name: {**tensor, "shape": len(tensor["shape"])} for name, tensor in graph.tensors.items()}
    return tensors, graph.operators, graph.constants
