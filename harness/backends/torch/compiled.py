"""PyTorch under torch.compile, on the CPU."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from convfuzz.harness.adapter import Request, Symptom, Variant, cache_folder
from convfuzz.harness.worker.runtime import Unavailable, Unsupported
from convfuzz.oracles import judge
from convfuzz.oracles.model import Case, Invalid, Unspecified, Valid, Verdict, rerun_name
from convfuzz.oracles.operators import Family, traits_of
from convfuzz.strategies.support import Support

from .adapter import FloatPaths
from .reproducers import reproducers
from .translate import has_gradients
from .worker.steps import integer_arguments

_MAX_COMPILED_SIZE = 1 << 12
_COMPILED_SHARE = 0.02
"""Of the share that is lowered. Generating code and building it takes 20 times as long."""
_SWITCHES = {"ceil_mode": 0, "count_include_pad": 0, "mode": "constant"}


class TorchCompile(FloatPaths):
    name = "torch-compile"
    about = "torch.compile on the CPU, forward and gradients; slow, so it runs only when asked for"
    device = "cpu"
    module = "compiled"
    deadline = 120.0
    share = 0.01
    prefers = FloatPaths.prefers & Support(only="valid", ordinary_sizes=True)

    def installed_version(self) -> str | None:
        return super().installed_version() if shutil.which(os.environ.get("CXX", "g++")) else None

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
        if case.style.out != "none":  # torch.compile leaves most such calls to eager mode.
            case = replace(case, style=replace(case.style, out="none"))
        request = super().request(case, verdict)
        if max(map(abs, integer_arguments(request.job["steps"])), default=0) > _MAX_COMPILED_SIZE:
            raise Unsupported("inductor unrolls and enumerates windows, so absurd sizes are left to torch-cpu")
        constants = [name for name, tensor in case.tensors.items() if tensor.constant]
        variables = request.job["variables"]
        job: dict[str, Any] = {
            **request.job,
            "further": None,  # A compiled graph has neither a forward mode nor a second backward pass.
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
        share = _lowered_share(case, verdict)
        shares = {"": share}
        if has_gradients(case):
            # A run with gradients checks a forward pass too, but not a frozen one.
            shares = {"": share if case.style.frozen else share / 4, "+gradients": share}
        return [
            *(Variant(f"decomposed{rest}") for rest in shares),
            *(
                Variant(f"lowered{rest}", part, optimised=True, stands_for=f"inductor{rest}")
                for rest, part in shares.items()
            ),
            *(Variant(f"inductor{rest}", part * _COMPILED_SHARE, optimised=True) for rest, part in shares.items()),
        ]

    def gist(self, message: str) -> str:
        """Every failure of inductor's rewrites has this first line."""
        return message.removeprefix("BackendCompilerFailed: backend='inductor' raised:\n")

    def reproducers(self, case: Case, verdict: Verdict, symptom: Symptom) -> dict[str, str]:
        return reproducers(case, verdict, symptom, self.request(case, verdict), self.device)


def _lowered_share(case: Case, verdict: Verdict) -> float:
    """Lowering a case costs as much as a hundred other runs, so spend it where there is most to get wrong.

    That is on the operators for which inductor writes its own loops, and more for each switch that adds a branch to
    them, for what is seldom drawn, or where only a second implementation can judge the result.
    """
    operators = [traits_of(node) for node in case.nodes]
    if case.style.frozen:
        return 0.5 if len(operators) > 1 else 0.2
    if all(operator.family in (Family.CONVOLUTION, Family.REARRANGE) for operator in operators):
        return 0.02
    switches = sum(node.attrs.get(name, off) != off for node in case.nodes for name, off in _SWITCHES.items())
    switches += case.style.symbolic_arguments + 2 * any(operator.minor for operator in operators)
    return float(min(0.06 * 3**switches * (2 if isinstance(verdict, Unspecified) else 1), 1))


def is_dynamic(case: Case) -> bool:
    return case.style.symbolic_arguments or any(tensor.declared != "static" for tensor in case.feeds.values())
