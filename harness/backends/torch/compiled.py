"""PyTorch under torch.compile, on the CPU."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from convfuzz.harness.adapter import Request, Symptom, Variant, cache_folder
from convfuzz.harness.worker.runtime import Unavailable, Unsupported
from convfuzz.oracles import judge
from convfuzz.oracles.model import Case, Invalid, Unspecified, Valid, Verdict, rerun_name
from convfuzz.oracles.operators import Family, traits_of

from .adapter import FloatPaths
from .reproducers import reproducers
from .translate import has_gradients
from .worker.steps import integer_arguments

_MAX_COMPILED_SIZE = 1 << 12
_SWITCHES = {"ceil_mode": 0, "count_include_pad": 0, "mode": "constant", "divisor_override": None}


class TorchCompile(FloatPaths):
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
        constants = [name for name, tensor in case.tensors.items() if tensor.constant]
        variables = request.job["variables"]
        job = {
            **request.job,
            "tangent": None,  # A compiled graph has neither a forward mode nor a second backward pass.
            "second gradients": {},
            "dynamic": is_dynamic(case),
            "symbolic arguments": case.style.symbolic_arguments,
            "parameters": [variables[name] for name in constants if case.style.frozen and name in variables],
            "second inputs": {},
            "second outputs": [],
        }
        request = replace(request, job=job)
        return self._with_second_run(case, request) if case.rerun and isinstance(verdict, Valid) else request

    def _with_second_run(self, case: Case, first: Request) -> Request:
        """The same compiled function is called again, unless the other inputs would take other steps."""
        again = case.second_run()
        try:
            second = super().request(again, judge(again, values=False))
        except Unsupported:
            return first
        if second.job["steps"] != first.job["steps"] or case.upstream:
            return first
        job: dict[str, Any] = {**first.job, "second outputs": [*map(rerun_name, first.job["outputs"])]}
        arrays, inputs, replaced = dict(first.arrays), dict(job["inputs"]), {}
        for variable, layout in second.job["inputs"].items():
            if variable not in job["parameters"]:
                name = replaced[variable] = f"second_{variable}"
                arrays[name], inputs[name] = second.arrays[variable], layout
        return Request(job | {"inputs": inputs, "second inputs": replaced}, arrays, first.emulated)

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        share = _inductor_share(case, verdict)
        variants = [Variant("decomposed")]
        shares = {"inductor": share / 8}
        if has_gradients(case):
            variants.append(Variant("decomposed+gradients"))
            shares["inductor+gradients"] = share
        variants += [Variant(name, min(part, 1), optimised=True) for name, part in shares.items()]
        return variants

    def reproducers(self, case: Case, verdict: Verdict, symptom: Symptom) -> dict[str, str]:
        return reproducers(case, verdict, symptom, self.request(case, verdict), self.device)


def _inductor_share(case: Case, verdict: Verdict) -> float:
    """A compilation costs as much as a thousand other runs, so spend them where a lowering has most to get wrong.

    That is on the operators for which inductor writes its own loops, and more for each switch that adds a branch to
    them, or where only a second implementation can judge the result.
    """
    if all(traits_of(node).family in (Family.CONVOLUTION, Family.REARRANGE) for node in case.nodes):
        return 0.005
    switches = sum(node.attrs.get(name, off) != off for node in case.nodes for name, off in _SWITCHES.items())
    return float(0.015 * 6**switches * (2 if isinstance(verdict, Unspecified) else 1))


def is_dynamic(case: Case) -> bool:
    return case.style.symbolic_arguments or any(tensor.declared != "static" for tensor in case.feeds.values())
