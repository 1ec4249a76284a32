"""Spreads a CPU backend's variants over instruction sets, thread counts and a guarded heap."""

import os
import re
from abc import abstractmethod
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from math import prod

from convfuzz.corpus.features import ABSURD
from convfuzz.corpus.formats.spelling import suggestion
from convfuzz.harness.worker import traits
from convfuzz.harness.worker.heap import HEAP_FILL, PERTURB
from convfuzz.harness.worker.runtime import Unavailable
from convfuzz.oracles.model import Case, Valid, Verdict

from . import native, processor
from .base import Adapter, Circumstances, Launch, Variant
from .processor import LEVELS, Level
from .templating import Templates

CHOICE = "CONVFUZZ_INSTRUCTION_SETS"
MOST_THREADS = "CONVFUZZ_MAX_THREADS"
THREAD_SHARES = {1: 1.0, 3: 0.02, 12: 0.01, 32: 0.01, 64: 0.005}
LOWER_LEVEL_SHARE = 0.2
FLOAT_FLAGS = frozenset({"avx", "avx2", "avx512f"})
EIGHT_BIT_FLAGS = frozenset({"avx2", "avx_vnni", "avx512f", "avx512_vnni", "amx_tile"})
"""Those by which libraries choose among their kernels for float32, and for quantised types."""

_REPEATING_LEVEL_SHARE = 0.02
_GUARDED_HEAP_SHARE = 0.05
_MANY_THREADS_BACKWARD_SHARE = 0.2
_BY_CPUID = " by CPUID"
_TEMPLATES = Templates(__package__)


def is_for_kernels(case: Case, verdict: Verdict) -> bool:
    """Whether a case is worth spreading. Invalid and absurd ones test checks that are the same everywhere."""
    if not isinstance(verdict, Valid) or any(prod(shape) >= ABSURD for shape in verdict.shapes.values()):
        return False
    lists = (value for node in case.nodes for value in node.attrs.values() if isinstance(value, tuple))
    return not any(isinstance(entry, int) and abs(entry) >= ABSURD for each in lists for entry in each)


def thinning(circumstances: Circumstances) -> float:
    """A weight gradient's threads spin at barriers until all have had a core, which costs a time slice for each."""
    return _MANY_THREADS_BACKWARD_SHARE if circumstances.gradients and circumstances.threads > traits.FEW_THREADS else 1


class Spread:
    """What this machine can do for one backend. `env` is its build's.

    A runtime is held to a lower instruction set by oneDNN's and ATen's `variables`, or by hiding `cpuid` bits.
    `rarity` scales the shares of all variants but the plain ones. `most_threads` is for a runtime that starts no more.
    """

    def __init__(
        self,
        env: Mapping[str, str],
        *,
        variables: bool = False,
        cpuid: bool = False,
        rarity: float = 1.0,
        most_threads: int = max(THREAD_SHARES),
    ) -> None:
        self._rarity = rarity
        self._environment = {**os.environ, **env}
        self._obeys_variables, self._needs_cpuid = variables, cpuid
        levels = processor.levels_of(processor.processor_flags(), self._environment if variables else {})
        self.own = levels[0] if levels and (variables or cpuid) else None
        """The main worker's level. None for another architecture, or a runtime that cannot be held to one."""
        most_threads = min(most_threads, _most_threads(self._environment.get(MOST_THREADS, "")))
        self._thread_shares: dict[int, float] = {}
        for count, share in THREAD_SHARES.items():
            self._thread_shares.setdefault(min(count, most_threads), share)
        chosen = _chosen(self._environment.get(CHOICE, ""))
        self.lower = [level for level in levels[1:] if self.own and level.name in chosen]

    @cached_property
    def _heap_guard(self) -> str | Unavailable:
        if self._environment.get("LD_PRELOAD"):
            return Unavailable("LD_PRELOAD is set, and may bring another allocator")
        try:
            path = str(native.library("guard_heap"))
        except Unavailable as error:
            return error
        if re.search(r"[\s:$]", path):
            return Unavailable(f"LD_PRELOAD cannot name {path}; set CONVFUZZ_CACHE to a plainer path")
        return path

    @cached_property
    def _cpuid_library(self) -> str | Unavailable:
        if "cpuid_fault" not in processor.processor_flags():
            return Unavailable("the processor lacks cpuid_fault")
        try:
            return str(native.library("hide_cpuid"))
        except Unavailable as error:
            return error

    @property
    def thread_counts(self) -> list[int]:
        return list(self._thread_shares)

    @property
    def guards_heap(self) -> bool:
        return isinstance(self._heap_guard, str)

    @property
    def hides_cpuid(self) -> bool:
        return self._needs_cpuid and bool(self.lower) and isinstance(self._cpuid_library, str)

    def main(self, launch: Launch) -> Launch:
        """With a poisoned heap, and ready to guard it."""
        # An arena for each of many threads would use up the address space that a worker is allowed.
        env = {"MALLOC_PERTURB_": str(PERTURB), "MALLOC_ARENA_MAX": "1"}
        if isinstance(self._heap_guard, str):
            env["LD_PRELOAD"] = self._heap_guard
        return replace(launch, env={**env, **launch.env})

    def worker(self, main: Launch, name: str) -> Launch:
        level = self.level_of(name)
        env = {**main.env, **self.variables(level)}
        if not name.endswith(_BY_CPUID):
            return replace(main, env=env)
        env["HIDE_CPUID"] = processor.cpuid_bits_above(level)
        return replace(main, env=env, cpuid_library=str(self._cpuid_library))

    def hidden_flags(self, worker: str) -> list[str]:
        return processor.flags_above(self.level_of(worker)) if worker.endswith(_BY_CPUID) else []

    def level_of(self, worker: str) -> Level:
        return next(level for level in LEVELS if level.label == worker.removesuffix(_BY_CPUID))

    def started(self, details: Mapping[str, str]) -> dict[str, str]:
        """Learn whether the main worker has loaded the guard. Returns the backend's details."""
        if self.guards_heap and not details.get("heap guards"):
            self._heap_guard = Unavailable(f"its interpreter did not load {self._heap_guard}")
        facts = {"heap guards": "yes" if self.guards_heap else f"no: {self._heap_guard}"}
        if len(self.thread_counts) > 1:
            facts["thread counts"] = ", ".join(map(str, self.thread_counts))
        if self.own:
            lower = self.lower if self._obeys_variables or self.hides_cpuid else []
            facts["instruction sets"] = ", ".join(level.label for level in (self.own, *lower))
        if self._needs_cpuid and self.lower:
            facts["CPUID hiding"] = "yes" if self.hides_cpuid else f"no: {self._cpuid_library}"
        return facts

    def over(
        self,
        plain: Mapping[Variant, Sequence[Level]],
        *,
        threads: bool = True,
        cpuid: bool = False,
        repeating: Container[tuple[Variant, Level]] = (),
    ) -> list[Variant]:
        """Each of the `plain` variants, which have their circumstances, and then all that is made of them.

        Each has the lower levels that it is to run under. With `cpuid`, they are reached by hiding its bits.
        Under a `repeating` level, it is expected to run the kernels of the level above.
        """
        counts = self.thread_counts if threads else [1]
        heaps = (False, True) if self.guards_heap else (False,)
        return [
            self._under(variant, level, count, guarded, cpuid, (variant, level) in repeating)
            for level in (None, *self.lower)
            for count in counts
            for guarded in heaps
            for variant, lower in plain.items()
            if level is None or level in lower
        ]

    def repeating(self, selecting: frozenset[str]) -> list[Level]:
        """The lower levels that add nothing to the one above, for kernels that are chosen by the `selecting` flags."""
        steps = pairwise([self.own, *self.lower]) if self.own else ()
        return [level for above, level in steps if above.flags & selecting == level.flags & selecting]

    def _under(
        self, plain: Variant, level: Level | None, threads: int, guarded: bool, cpuid: bool, repeats: bool
    ) -> Variant:
        assert plain.circumstances is not None
        share = plain.share * self._thread_shares[threads]
        if level:
            share *= _REPEATING_LEVEL_SHARE if repeats else LOWER_LEVEL_SHARE
        share *= thinning(plain.circumstances._replace(threads=threads))
        if threads == 1 and guarded:
            share *= _GUARDED_HEAP_SHARE
        elif threads > 1 and self.guards_heap and not guarded:
            share = 0  # Each thread has scratch memory of its own to overrun, and threads cost more than the guard.
        if level or guarded or threads > 1:
            share *= self._rarity
        running = level or self.own
        return replace(
            plain,
            name=traits.extended(plain.name, threads, guarded, level.name if level else ""),
            share=share,
            worker=level.label + (_BY_CPUID if cpuid else "") if level else "",
            circumstances=plain.circumstances._replace(
                instruction_set=running.label if running else "", threads=threads, guards_heap=guarded
            ),
        )

    def script(self, variant: Variant, *, level_matters: bool, poisons: bool) -> str:
        """The level is pinned where that takes only variables, or else where it matters."""
        circumstances = variant.circumstances or Circumstances(variant.name)
        level = self.level_of(circumstances.instruction_set) if circumstances.instruction_set else None
        level_matters = level is not None and (level_matters or bool(variant.worker))
        by_cpuid = self.hides_cpuid and (circumstances.engine or not self._obeys_variables)
        hides = level_matters and (variant.worker.endswith(_BY_CPUID) if variant.worker else by_cpuid)
        return _TEMPLATES.render(
            "circumstances.py",
            level=level if level_matters else None,
            variables=self.variables(level) if level else {},
            above=processor.flags_above(level) if level and hides else [],
            hidden=processor.cpuid_bits_above(level) if level else "",
            guards_heap=circumstances.guards_heap,
            perturb=PERTURB if poisons else 0,
            compiler_flags=native.COMPILER_FLAGS,
            source_of=native.source_of,
        )

    def variables(self, level: Level) -> dict[str, str]:
        return processor.variables_for(level, self._environment) if self._obeys_variables else {}


class Spreading(Adapter):
    """An adapter that passes its launch through `spread.main`, and its variants through `spread.over`."""

    heap_fill = HEAP_FILL

    @cached_property
    @abstractmethod
    def spread(self) -> Spread: ...

    def started(self, details: Mapping[str, str]) -> None:
        super().started({**details, **self.spread.started(details)})

    def launch_worker(self, name: str) -> Launch:
        return self.spread.worker(self.launch(), name)

    def preamble(self, variant: Variant, kind: str, *, level_matters: bool) -> str:
        return self.spread.script(variant, level_matters=level_matters, poisons=kind in ("memory", "wrong_value"))


def _most_threads(choice: str) -> int:
    if not choice:
        return max(THREAD_SHARES)
    if not re.fullmatch(r"[1-9][0-9]{0,5}", choice):
        raise Unavailable(f"{MOST_THREADS} must be a whole number from 1 up, not {choice!r}")
    return int(choice)


def _chosen(choice: str) -> list[str]:
    names = [level.name for level in LEVELS]
    chosen = choice.lower().replace(",", " ").split()
    for name in chosen:
        if name not in (*names, "none"):
            hint = suggestion(name, names) or f"; choose from {', '.join(names)}, or none"
            raise Unavailable(f"{CHOICE} names an unknown instruction set {name!r}{hint}")
    return chosen or names
