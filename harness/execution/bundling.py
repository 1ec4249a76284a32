"""Runs many valid cases in one request, since loading a model costs far more than a small node in it."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from math import ceil

from convfuzz.harness.adapter import Adapter, Outcome, Output, Variant
from convfuzz.oracles.model import Valid

from .isolation import Run, Worker
from .judging import Trial, assess
from .value_sets import ValueSets, and_value_sets, runs_value_sets, with_value_sets, without_value_sets

_CASES_PER_BUNDLE = 32
_BUNDLED_ELEMENTS = 20_000


class Bundler:
    """A bundle can only acquit: a case that does not pass in one is left to be run alone."""

    def __init__(self, adapter: Adapter, worker: Worker) -> None:
        self._adapter, self._worker = adapter, worker
        self._proven: set[Hashable] = set()
        self._waiting: dict[tuple[Hashable, tuple[Variant, ...]], list[Trial]] = defaultdict(list)
        self._sets: dict[Trial, ValueSets] = {}

    def learn(self, passed: Trial) -> None:
        if key := self._key(passed):
            self._proven.add(key[1])

    def add(self, trial: Trial, variants: Sequence[Variant], sets: ValueSets | None = None) -> None:
        """Put a trial in a bundle, if one like it has passed alone, for the variants that every case takes."""
        if (key := self._key(trial)) and key[1] in self._proven:
            usual = [variant for variant in variants if variant.share >= 1]
            self._waiting[key[0], tuple(without_value_sets(usual))].append(trial)
            if sets and any(map(runs_value_sets, usual)):
                self._sets[trial] = sets

    def run(self) -> None:
        """Give the waiting trials their runs, as far as they pass."""
        waiting, self._waiting = self._waiting, defaultdict(list)
        for (_, variants), trials in waiting.items():
            if len(trials) == 1:
                continue
            count = ceil(len(trials) / _CASES_PER_BUNDLE)
            for first in range(count):
                self._run_bundle(trials[first::count], list(variants))
        self._sets.clear()

    def _key(self, trial: Trial) -> tuple[Hashable, Hashable] | None:
        judged = trial.judged
        if isinstance(judged.verdict, Valid) and judged.elements <= _BUNDLED_ELEMENTS:
            return self._adapter.bundle_key(judged.case)
        return None

    def _run_bundle(self, trials: Sequence[Trial], variants: list[Variant]) -> None:
        request = self._adapter.bundle([trial.judged.case for trial in trials])
        if sets := {f"{index}/": self._sets[trial] for index, trial in enumerate(trials) if trial in self._sets}:
            request, variants = with_value_sets(self._adapter, request, sets), and_value_sets(variants)
        outcomes = list(self._worker.run([Run(request, [each.name for each in variants], self._adapter.deadline)]))
        if len(outcomes) < len(variants) or any(outcome.status != "ok" for outcome in outcomes):
            return
        for variant, outcome in zip(variants, outcomes, strict=True):
            parts: list[dict[str, Output]] = [{} for _ in trials]
            for name, output in outcome.outputs.items():
                index, _, own = name.partition("/")
                parts[int(index)][own] = output
            paths: list[dict[str, None]] = [{} for _ in trials]
            for path in outcome.paths:
                index, _, own = path.partition("/")
                paths[int(index)][own] = None
            for trial, outputs, kernels in zip(trials, parts, paths, strict=True):
                if trial in self._sets or not runs_value_sets(variant):
                    trial.runs.append((variant, Outcome("ok", outputs, paths=tuple(kernels))))
        for trial in trials:
            assess(trial, self._adapter)
            if trial.result != "pass" and not trial.is_too_loose:
                trial.runs = []
                assess(trial, self._adapter)
