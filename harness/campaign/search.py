"""Decides which cases to mutate, so that every kernel path gets a fair share of a run.

It is told of whole rounds, in order, and reads no clock. Each path's broods are numbered by themselves, so a flaky
outcome on one path leaves the mutants of the others as they were.
"""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from random import Random

from convfuzz.harness.options.parsing import Options

from .messages import Brood, Parent, PathRecord, UnitResult, WorkUnit

_BROOD = 8
_PARENTS_PER_PATH = 8
_LAYER_SHARE = 0.06
_MOST_MUTANT_SHARE = 0.55
_THIN_CASES = 150
_THIN_SHARE = 0.01
"""A path is thin below `_THIN_CASES`, or below this share of the run's cases."""
_MOST_COST_PER_CASE = 5
"""A path whose mutants are dear, or seldom reach it, counts as having had a case for every so much of their cost."""


@dataclass
class Progress:
    """What the search has learnt. Its size is bounded by the number of paths."""

    paths: dict[str, dict[str, PathRecord]] = field(default_factory=dict)
    """By backend, then by path."""
    model_broods: int = 0
    units: int = 0


class Search:
    def __init__(self, options: Options, progress: Progress, like: Sequence[str], shares: Mapping[str, float]) -> None:
        """`like` holds the layers of the user's models, as parents. `shares` are the backends' shares."""
        self._options, self._progress, self._like = options, progress, like
        fastest = max(shares.values())
        self._shares = {spec: share / fastest for spec, share in shares.items()}

    def plan(self, units: Sequence[WorkUnit], cases: int) -> None:
        """Give part of each fuzz unit of a round to mutants and to real layers. `cases` have run so far."""
        if self._options.only == "adversarial":
            return
        thin_below = max(_THIN_CASES, _THIN_SHARE * (cases + sum(unit.count for unit in units)))
        self._deal_to_thin_paths(units, thin_below)
        for unit in units:
            rest = unit.count - sum(brood.size for brood in unit.broods)
            if self._like:
                unit.broods += [self._model_brood(min(_BROOD, rest - at)) for at in range(0, rest, _BROOD)]
            elif self._progress.units:
                unit.layers = round(unit.count * _LAYER_SHARE)

    def learn(self, result: UnitResult) -> None:
        self._progress.units += 1
        for spec, paths in result.paths.items():
            for path, part in paths.items():
                record = self._progress.paths.setdefault(spec, {}).setdefault(path, PathRecord())
                record.cases += part.cases
                record.mutants += part.mutants
                record.hits += part.hits
                record.cost += part.cost
                record.parents = [*record.parents, *part.parents][-_PARENTS_PER_PATH:]

    def _deal_to_thin_paths(self, units: Sequence[WorkUnit], thin_below: float) -> None:
        """The units take a brood in turn, each for the path that is thinnest if the broods so far do as expected."""
        hoped = {
            (spec, path): replace(record)
            for spec, paths in self._progress.paths.items()
            for path, record in paths.items()
            if record.parents
        }
        thinnest = [(self._fullness(spec, record), spec, path) for (spec, path), record in hoped.items()]
        heapq.heapify(thinnest)
        room = {unit: int(unit.count * _MOST_MUTANT_SHARE) for unit in units}
        while any(room.values()):
            for unit in filter(room.get, units):
                if not thinnest or thinnest[0][0] >= thin_below:
                    return
                _, spec, path = thinnest[0]
                size = min(_BROOD, room[unit])
                room[unit] -= size
                unit.broods.append(self._path_brood(spec, path, size))
                _expect(hoped[spec, path], size)
                heapq.heapreplace(thinnest, (self._fullness(spec, hoped[spec, path]), spec, path))

    def _fullness(self, spec: str, record: PathRecord) -> float:
        return max(record.cases, record.cost / _MOST_COST_PER_CASE) / self._shares[spec]

    def _path_brood(self, spec: str, path: str, size: int) -> Brood:
        record = self._progress.paths[spec][path]
        record.broods += 1
        seed = self._seed(f"{list(self._shares).index(spec)} {path} {record.broods}")
        parent = record.parents[int(Random(f"parent {seed}").random() * len(record.parents))]
        # Around a user's model, only the mutants of its own layers become parents, so that none strays far.
        return Brood(parent, seed, size, spec, path, breeds=not self._like)

    def _model_brood(self, size: int) -> Brood:
        number = self._progress.model_broods
        self._progress.model_broods += 1
        layer = (number * self._options.shards + self._options.shard - 1) % len(self._like)
        return Brood(Parent(self._like[layer]), self._seed(f"model {number}"), size)

    def _seed(self, name: str) -> str:
        return f"{self._options.seed} {self._options.shard}/{self._options.shards} {name}"


def _expect(record: PathRecord, size: int) -> None:
    """Add `size` mutants that do as the earlier ones did. With none to go by, each is a cheap hit."""
    hits = size * (record.hits + _BROOD) / (record.mutants + _BROOD)
    record.cost += size * (record.cost + _BROOD) / (record.mutants + _BROOD)
    record.cases += round(hits)
    record.hits += round(hits)
    record.mutants += size
