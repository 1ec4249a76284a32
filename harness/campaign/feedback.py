"""What a fuzz unit tells the search: how often each kernel path ran, at what cost, and cases to mutate for it."""

from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from functools import cache
from math import prod
from zlib import crc32

from convfuzz.harness.adapter import Variant
from convfuzz.harness.execution.judging import FATAL, JudgedCase, Trial
from convfuzz.oracles.model import Case, Valid
from convfuzz.oracles.operators import Family, traits_of
from convfuzz.strategies.catalog import is_graph
from convfuzz.strategies.mutation.corners import corners_of

from .messages import Brood, Parent, PathRecord, WorkUnit
from .parents import pack_parent

_ELEMENTS_PER_COST = 10_000
_COST_OF_FAILING = {"hang": 500, "crash": 25, "memory": 25}
_COST_OF_OTHER_FAILURES = 5
"""Costs are in small passing cases. A failure has to be blamed and recognised."""


def path_records(
    spec: str,
    unit: WorkUnit,
    trials: Sequence[Trial],
    broods: Mapping[Case, Brood],
    is_generated: Callable[[str], bool] = lambda path: False,
) -> dict[str, PathRecord]:
    """`broods` gives each mutant's. Only valid cases count: what a runtime does with the others is often chance."""
    records: dict[str, PathRecord] = defaultdict(PathRecord)
    for planned in unit.broods:
        if planned.backend == spec:
            # A mutant that could not be drawn, or was left out, has taken a place too.
            records[planned.path].mutants += planned.size
            records[planned.path].cost += planned.size
    candidates, full = {}, set(unit.full.get(spec, ()))
    for trial in trials:
        if not isinstance(trial.judged.verdict, Valid):
            continue
        paths = trial.paths if trial.is_judged else []
        convolves = any(traits_of(node).family is Family.CONVOLUTION for node in trial.judged.case.nodes)
        minor = any(traits_of(node).minor for node in trial.judged.case.nodes)
        # A graph is in no corner of its own, since its mutants keep their windows.
        corners = corners_of(() if is_graph(trial.judged.case) else trial.judged.node_views) if paths else []
        brood = broods.get(trial.judged.case)
        for path in paths:
            record = records[path]
            record.cases += 1
            record.convolutions += convolves
            record.minor += minor
            record.fresh += brood is None
            for corner in corners:
                record.corners[corner] = record.corners.get(corner, 0) + 1
        if brood and brood.backend == spec:
            record, key = records[brood.path], brood.parent.key
            record.hits += brood.path in paths
            record.strays[key] = record.strays.get(key, 0) + (brood.path not in paths)
            record.cost += _extra_cost(trial)
            _count_runs(record, trial, full)
        if paths and (brood is None or brood.breeds) and not any(each.kind in FATAL for each in trial.failures):
            candidates[trial] = corners
    for path, record in records.items():
        record.generated = is_generated(path)
    _choose_parents({path: each for path, each in records.items() if each.generated or path not in full}, candidates)
    return dict(records)


def _count_runs(record: PathRecord, trial: Trial, full: Container[str]) -> None:
    """A run is useful if it reached a path that is not full, and that no earlier run of the case did."""
    seen: set[str] = set()
    for variant, outcome in trial.runs:
        is_useful = any(path not in full and path not in seen for path in outcome.paths)
        seen.update(outcome.paths)
        record.further_runs[variant.name] = record.further_runs.get(variant.name, 0) + 1
        record.useful_runs[variant.name] = record.useful_runs.get(variant.name, 0) + is_useful


def _choose_parents(records: Mapping[str, PathRecord], candidates: Mapping[Trial, list[str]]) -> None:
    """For each of these paths, enough to have one in each corner, with the plainest variant that reached it."""
    packed = cache(pack_parent)
    taken: dict[str, set[str]] = defaultdict(set)
    for trial in sorted(candidates, key=_unfitness):
        corners = candidates[trial]
        wanting = {path for path in trial.paths if path in records and not taken[path].issuperset(corners)}
        if not wanting or trial.judged.is_absurd:
            continue
        for variant, outcome in trial.runs:
            for path in outcome.paths:
                if path in wanting and not taken[path].issuperset(corners):
                    taken[path].update(corners)
                    cost = (1 + _extra_cost(trial)) * _cost_of_passes(variant)
                    records[path].parents.append(Parent(packed(trial.judged.case), variant.name, cost, tuple(corners)))


def _unfitness(trial: Trial) -> tuple[bool, bool, bool, float]:
    """A failing case would lead back to a known cause, and an empty one to no kernel. Cheap ones have better odds.

    A graph is a parent only for what no single layer reaches.
    """
    judged = trial.judged
    odds = crc32(judged.case.digest) * (1 + _cost_of_size(judged))
    return bool(trial.failures), not judged.is_ordinary, is_graph(judged.case), odds


def _extra_cost(trial: Trial) -> float:
    failing = (_COST_OF_FAILING.get(each.kind, _COST_OF_OTHER_FAILURES) for each in trial.failures)
    return _cost_of_size(trial.judged) + max(failing, default=0)


def _cost_of_passes(variant: Variant) -> int:
    """A run for the gradients prepares three kernels."""
    return 3 if variant.circumstances and variant.circumstances.gradients else 1


def _cost_of_size(judged: JudgedCase) -> float:
    return sum(map(prod, judged.verdict.shapes.values())) / _ELEMENTS_PER_COST
