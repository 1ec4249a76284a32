"""JAX's convolution, window reduction and padding, as XLA compiles them for the CPU or for CUDA."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

from convfuzz.harness.adapter import (
    Adapter,
    Circumstances,
    Launch,
    Outcome,
    Request,
    RuntimeCall,
    Symptom,
    Variant,
    check_keys,
)
from convfuzz.harness.adapter.cuda import arithmetic_of_kernels
from convfuzz.harness.adapter.spread import Spread, Spreading, is_for_kernels
from convfuzz.harness.worker.runtime import Unavailable, Unsupported
from convfuzz.harness.worker.traits import read
from convfuzz.harness.worker.wire import Typed, storage
from convfuzz.oracles.model import Arithmetic, Case, Verdict
from convfuzz.oracles.operators import Family, traits_of

from . import limits, messages
from .program import Program, has_gradients, translate
from .reproducers import reproducers

_JIT, _GRADIENTS = "jit", "jit+gradients"
_SETTINGS = {"jax_enable_x64": True, "jax_default_matmul_precision": "highest"}
"""Left alone, JAX narrows 64-bit types, and on a GPU multiplies float32 in TF32."""
_CALLS = re.compile(r"lax\.(?:conv\w+|reduce_window|pad)|jnp\.pad")
_WORDS = {"SAME_UPPER": "SAME", "auto_pad": "named padding"}


class _Jax(Adapter):
    takes_models = False
    deadline = 10.0  # Each case is compiled.
    share = 0.005
    supports = limits.SUPPORTED
    prefers = limits.PREFERRED
    patterns = messages.PATTERNS
    gist = staticmethod(messages.gist)
    platform: ClassVar[str]
    environment: ClassVar[dict[str, str]]

    def launch(self) -> Launch:
        check_keys(self.build.options, ())
        env = {"JAX_TRACEBACK_FILTERING": "off", **self.environment, **self.build.env}
        return Launch(f"{__package__}.worker.jit", {"settings": self._settings}, python=self.build.python, env=env)

    @property
    def _settings(self) -> dict[str, object]:
        return {"jax_platforms": self.platform, **_SETTINGS}

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        # A reduction of a window has the operand's type, and so does each partial sum.
        pools = any(traits_of(node).family is Family.POOL for node in case.nodes)
        names = (_JIT, _GRADIENTS) if has_gradients(case, verdict) else (_JIT,)
        return [Variant(name, arithmetic=Arithmetic(narrow=pools)) for name in names]

    def request(self, case: Case, verdict: Verdict) -> Request:
        if reason := limits.of_data(case):
            raise Unsupported(reason)
        programs = {_JIT: translate(case, verdict)}
        if has_gradients(case, verdict):
            programs[_GRADIENTS] = translate(case, verdict, gradients=True)
        job = {
            name: {"source": each.source, "feeds": list(each.feeds), "results": each.results}
            for name, each in programs.items()
        }
        tensors = {name: x for each in programs.values() for name, x in (each.feeds | each.constants).items()}
        return Request(job, {name: Typed(x.dtype, x.data.view(storage(x.dtype))) for name, x in tensors.items()})

    def limit(self, case: Case, verdict: Verdict, outcome: Outcome) -> str | None:
        return limits.of_refusal(case, outcome.message)

    def call(self, case: Case, verdict: Verdict) -> RuntimeCall | None:
        program = translate(case, verdict)
        names = [_call_name(statement, op) for statement, op in zip(program.statements, case.ops, strict=True)]
        tensors = [f"{name}: {x.dtype}{list(x.shape)}" for name, x in (program.feeds | program.constants).items()]
        backward = "; jax.vjp(…)" if has_gradients(case, verdict) else ""
        text = f"{'; '.join(program.statements)}{backward} with {', '.join(tensors)}"
        return RuntimeCall(" → ".join(dict.fromkeys(names)), text)

    def own_words(self, text: str) -> str:
        return re.sub(r"\w+", lambda word: _WORDS.get(word[0], word[0]), text)

    def reproducers(self, case: Case, verdict: Verdict, symptom: Symptom) -> dict[str, str]:
        program: Program = translate(case, verdict, gradients=read(symptom.variant.name).plain == _GRADIENTS)
        return reproducers(case, verdict, symptom, program, self._settings, {**self.environment, **self.build.env})


def _call_name(statement: str, op: str) -> str:
    found = _CALLS.search(statement)
    return found[0] if found else op.lower()


class JaxCpu(Spreading, _Jax):
    name = "jax-cpu"
    about = "JAX, compiled by XLA for the CPU"
    package = "jax"
    platform = "cpu"
    # XLA would start several threads for each core. With more than one it also divides large loops.
    environment: ClassVar = {"PJRT_NPROC": "2"}

    @cached_property
    def spread(self) -> Spread:
        return Spread(self.build.env, cpuid=True, rarity=0.25, most_threads=1)

    def launch(self) -> Launch:
        return self.spread.main(super().launch())

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        offered = super().variants(case, verdict)
        if not is_for_kernels(case, verdict):
            return offered
        plain = [replace(each, circumstances=Circumstances(_JIT, each.name == _GRADIENTS)) for each in offered]
        return self.spread.over(dict.fromkeys(plain, self.spread.lower if self.spread.hides_cpuid else ()), cpuid=True)


class JaxCuda(_Jax):
    name = "jax-cuda"
    about = "JAX, compiled by XLA for CUDA"
    platform = "cuda"
    environment: ClassVar = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    starts_a_device = True
    deadline = 60.0  # XLA times each of cuDNN's algorithms on each new convolution.

    def launch(self) -> Launch:
        if self.build.version:
            raise Unavailable(f"install that release of jax[cuda12] yourself, and give {self.name}@PYTHON")
        return super().launch()

    def arithmetic(self, case: Case, variant: Variant, outcome: Outcome) -> Arithmetic:
        """The compiled text does not say which kind of algorithm cuDNN runs."""
        return arithmetic_of_kernels(case, variant.arithmetic, replace(outcome, paths=()))
