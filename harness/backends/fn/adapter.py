"""A module of plain functions, with the names and positional arguments of torch.nn.functional."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from math import ceil
from pathlib import Path
from typing import Any

from convfuzz.harness.adapter import (
    Build,
    Circumstances,
    Launch,
    Request,
    RuntimeCall,
    Symptom,
    Variant,
    check_keys,
)
from convfuzz.harness.adapter.cuda import has_nvidia_driver
from convfuzz.harness.adapter.portable import project_of
from convfuzz.harness.adapter.spread import Spread, Spreading, is_for_kernels
from convfuzz.harness.adapter.user_options import declarable_beside
from convfuzz.harness.worker.runtime import Unavailable, Unsupported
from convfuzz.harness.worker.wire import Typed
from convfuzz.oracles.model import Case, Verdict

from . import limits, messages, wording
from .calls import OPERATORS_OF, Call, call_of
from .options import CONVENTIONS, Options
from .reproducers import reproducers
from .worker.functions import DETAIL
from .worker.survey import Entry, entries_from

_GUARDED = Variant("guard-end", 0.03, guarded=True), Variant("guard-start", 0.015, guarded=True)
_COMPILES = 0.5
"""A first call that takes more CPU seconds than this compiles a kernel, as any later call may."""
_ON_CUDA = 30.0
"""The deadline there, since a first call may find its kernel in a cache where the next must compile one."""


class Functions(Spreading):
    about = "plain functions with the names and arguments of torch.nn.functional"
    op_synonyms = OPERATORS_OF
    takes_chains = False
    takes_models = False
    conventions = CONVENTIONS
    assumes = limits.ASSUMED
    classify = staticmethod(messages.classify)
    own_words = staticmethod(wording.own_words)

    def __init__(self, build: Build) -> None:
        super().__init__(build)
        self._module = str(build.options["module"])
        self.name = f"fn:{Path(self._module).stem if Path(self._module).is_absolute() else self._module}"

    @cached_property
    def spread(self) -> Spread:
        return Spread(self.build.env, most_threads=1)

    def launch(self) -> Launch:
        check_keys(self.build.options, ("module", *Options._fields))
        try:
            self._options = Options.read(self.build.options)
        except ValueError as error:
            raise Unavailable(f"option {error}") from None
        if Path(self._module).is_absolute() and not Path(self._module).is_file():
            raise Unavailable(f"there is no file {self._module}")
        options: dict[str, Any] = {"module": self._module, "has_gpu": has_nvidia_driver()}
        options |= {name: getattr(self._options, name) for name in ("arrays", "functions", "folders")}
        worker = f"{__package__}.worker.functions"
        return self.spread.main(Launch(worker, options, python=self.build.python, env=self.build.env))

    def started(self, details: Mapping[str, str]) -> None:
        self._entries = entries_from(json.loads(details[DETAIL]))
        self.supports = limits.support_of({name: entry.parameters for name, entry in self._entries.items()})
        self._project = project_of(self._module, details, self.build.env, self._options.folders)
        self.declarable = declarable_beside(self._options.arithmetic)
        self.deadline = self._options.deadline or max(map(self._deadline_of, self._entries.values()))
        others = {name: text for name, text in details.items() if name != DETAIL}
        super().started(others | {name: wording.signature(entry) for name, entry in self._entries.items()})

    def _deadline_of(self, entry: Entry) -> float:
        compiling = ceil(3 * entry.seconds) if entry.seconds > _COMPILES else 0
        return max(compiling, _ON_CUDA if entry.kind == "cuda" else Functions.deadline)

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        return self._with_guarded_heap if is_for_kernels(case, verdict) else self._variants

    @cached_property
    def _variants(self) -> Sequence[Variant]:
        """Guard pages on the host say nothing of a copy on the device."""
        guarded = _GUARDED if any(entry.kind != "cuda" for entry in self._entries.values()) else ()
        return [replace(each, arithmetic=self._options.arithmetic) for each in (Variant("plain"), *guarded)]

    @cached_property
    def _with_guarded_heap(self) -> Sequence[Variant]:
        plain, *guarded = self._variants
        if not guarded:
            return [plain]
        return [*self.spread.over({replace(plain, circumstances=Circumstances(plain.name)): ()}), *guarded]

    def request(self, case: Case, verdict: Verdict) -> Request:
        call, entry = self._call(case, verdict)
        arguments = call.taken_by(entry.parameters)
        arrays = {name: value for name, value in arguments.items() if isinstance(value, Typed)}
        plain = {name: value for name, value in arguments.items() if name not in arrays}
        outputs = [name for name in case.outputs if name]
        return Request({"function": call.name, "arguments": plain, "outputs": outputs, "plane": call.plane}, arrays)

    def call(self, case: Case, verdict: Verdict) -> RuntimeCall:
        return wording.written(*self._call(case, verdict))

    def advice(self, case: Case, verdict: Verdict) -> str:
        call, entry = self._call(case, verdict)
        return "" if entry.works else wording.on_a_misfit(call.name)

    def reproducers(self, case: Case, verdict: Verdict, symptom: Symptom) -> dict[str, str]:
        return reproducers(case, verdict, symptom, *self._call(case, verdict), self._project)

    def _call(self, case: Case, verdict: Verdict) -> tuple[Call, Entry]:
        call = call_of(case, verdict)
        if call.name not in self._entries:
            raise Unsupported(f"there is no {call.name}")
        return call, self._entries[call.name]
