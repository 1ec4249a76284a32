"""Decides which cases to mutate, so that every kernel path gets a fair share of a run.

It reads no clock. Each path's broods are numbered by themselves, so a flaky outcome on one path leaves the mutants of
the others as they were.
"""

import heapq
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from math import inf, sqrt

from convfuzz.harness.options.parsing import Options
from convfuzz.strategies.mutation.corners import CORNERS

from .breeding import brood_for, is_free
from .messages import Brood, Parent, PathRecord, WorkUnit
from .progress import Progress

_BROOD = 8
_LAYER_SHARE = 0.04
_MOST_MUTANT_SHARE = 0.42
_MOST_MUTANT_SHARE_BELOW_FLOOR = 0.75
"""Under a time budget. A processor with many instruction sets has twice the paths, and no more time for them."""
_ADVERSARIAL_PER_MUTANT = 0.75
"""Mutants slow a unit down, and an invalid case takes little time. So a time budget makes up for the lost ones."""
_FLOOR = 100
"""Every path is brought to so many cases before any gets more."""
_CONVOLUTION_DEPTH = 6
"""Above the floor, a convolution's path gets so many cases for each of another's. It branches on far more sizes."""
_THIN_SHARE = 0.001
"""A path gets no mutants once it is above the floor by this share of the run's cases."""
_LEAST_DEEP_SHARE, _MOST_DEEP_SHARE = 1 / 3, 2 / 3
"""Of the mutants, those that go to the generated kernels however many cases these have had. The floor goes first."""
_DEPTH_PER_CORNER = 1.2
_FULL = 2
"""A path with so many times the cases of the thinnest quarter will fill up by itself."""
_MOST_COST_PER_CASE = 7
"""A path whose mutants are dear, or seldom reach it, counts as having had a case for every so much of their cost."""


class Search:
    def __init__(self, options: Options, progress: Progress, like: Sequence[str], shares: Mapping[str, float]) -> None:
        """`like` holds the layers of the user's models, as parents. `shares` are the backends' shares."""
        self._options, self._progress, self._like = options, progress, like
        fastest = max(shares.values())
        self._shares = {spec: share / fastest for spec, share in shares.items()}

    def plan(self, units: Sequence[WorkUnit], cases: int, running: Iterable[WorkUnit] = ()) -> None:
        """Give part of each fuzz unit to mutants and to real layers.

        `cases` have run so far, and the `running` units are planned but not yet in.
        """
        if self._options.only == "adversarial":
            return
        thin_below = _FLOOR + _THIN_SHARE * (cases + sum(unit.count for unit in units))
        hoped = self._hoped_for(running)
        fullness = {key: self._fullness(key[0], record) for key, record in hoped.items()}
        is_pressed = self._options.budget is not None and min(fullness.values(), default=_FLOOR) < _FLOOR
        share = _MOST_MUTANT_SHARE_BELOW_FLOOR if is_pressed else _MOST_MUTANT_SHARE
        generated = {} if self._like else {key: record for key, record in hoped.items() if record.generated}
        if generated:
            self._deal(units, share * (1 - _LEAST_DEEP_SHARE), share, hoped, self._fullness, _FLOOR)
            self._deal(units, share * _MOST_DEEP_SHARE, share, generated, _depth_reached, inf)
        self._deal(units, share, share, hoped, self._fullness, thin_below)
        full = _full(fullness)
        for unit in units:
            unit.full = full
            rest = unit.count - unit.mutants
            if self._like:
                unit.broods += [self._model_brood(min(_BROOD, rest - at)) for at in range(0, rest, _BROOD)]
            elif self._progress.units:
                unit.layers = round(unit.count * _LAYER_SHARE)
            if self._options.budget is not None and self._options.only is None:
                unit.adversarial = round((unit.count - rest) * _ADVERSARIAL_PER_MUTANT)

    def _hoped_for(self, running: Iterable[WorkUnit]) -> dict[tuple[str, str], PathRecord]:
        hoped = {
            (spec, path): copy(record)
            for spec, paths in self._progress.paths.items()
            for path, record in paths.items()
            if record.parents
        }
        for unit in running:
            for brood in unit.broods:
                if brood.backend:
                    _expect(hoped[brood.backend, brood.path], brood.size)
        return hoped

    def _deal(
        self,
        units: Sequence[WorkUnit],
        share: float,
        whole_share: float,
        hoped: Mapping[tuple[str, str], PathRecord],
        fullness: Callable[[str, PathRecord], float],
        thin_below: float,
    ) -> None:
        """The units take a brood in turn, each for the path that is thinnest if the broods so far do as expected.

        They give these broods a `share` of their cases, and all their broods no more than `whole_share`.
        """
        thinnest = [(fullness(spec, record), spec, path) for (spec, path), record in hoped.items()]
        heapq.heapify(thinnest)
        room = {unit: min(int(unit.count * share), int(unit.count * whole_share) - unit.mutants) for unit in units}
        while any(room.values()):
            for unit in filter(room.get, units):
                if not thinnest or thinnest[0][0] >= thin_below:
                    return
                _, spec, path = thinnest[0]
                size = min(_BROOD, room[unit])
                room[unit] -= size
                unit.broods.append(self._path_brood(spec, path, size))
                _expect(hoped[spec, path], size)
                heapq.heapreplace(thinnest, (fullness(spec, hoped[spec, path]), spec, path))

    def _fullness(self, spec: str, record: PathRecord) -> float:
        had = max(record.cases, record.cost / _MOST_COST_PER_CASE) / self._shares[spec]
        if had < _FLOOR and record.minor > 0.9 * record.cases:
            return _FLOOR - (1 - had / _FLOOR) / 2  # It waits until the others are at the floor.
        # Any path may lie in a chain with a convolution now and then.
        depth = _CONVOLUTION_DEPTH if record.convolutions > 0.9 * record.cases else 1
        return min(had, _FLOOR + (had - _FLOOR) / depth)

    def _path_brood(self, spec: str, path: str, size: int) -> Brood:
        record = self._progress.paths[spec][path]
        record.broods += 1
        seed = self._seed(f"{list(self._shares).index(spec)} {path} {record.broods}")
        # Only the mutants of a model's own layers become parents, so that none strays far.
        return brood_for(spec, path, record, seed, size, breeds=not self._like)

    def _model_brood(self, size: int) -> Brood:
        number = self._progress.model_broods
        self._progress.model_broods += 1
        layer = (number * self._options.shards + self._options.shard - 1) % len(self._like)
        return Brood(Parent(self._like[layer]), self._seed(f"model {number}"), size)

    def _seed(self, name: str) -> str:
        return f"{self._options.seed} {self._options.shard}/{self._options.shards} {name}"


def _depth_reached(spec: str, record: PathRecord) -> float:
    """Each corner that a kernel can be in or out of multiplies its branches.

    A kernel that more fresh cases reach is one that more users run.
    """
    due: float = _DEPTH_PER_CORNER ** sum(is_free(corner, record) for corner in CORNERS)
    return (record.cost + _BROOD) / (due * sqrt(record.fresh + 1))


def _full(fullness: Mapping[tuple[str, str], float]) -> dict[str, list[str]]:
    """By backend, the paths that are worth no further run of a mutant."""
    full: dict[str, list[str]] = {}
    if fullness:
        thin = sorted(fullness.values())[len(fullness) // 4]
        enough = min(_FULL * thin + _BROOD, max(thin, _FLOOR))
        for (spec, path), had in fullness.items():
            if had >= enough:
                full.setdefault(spec, []).append(path)
    return full


def _expect(record: PathRecord, size: int) -> None:
    """Add `size` mutants that do as the earlier ones did. With none to go by, each is a cheap hit."""
    hits = round(size * (record.hits + _BROOD) / (record.mutants + _BROOD))
    record.cost += size * (record.cost + _BROOD) / (record.mutants + _BROOD)
    record.convolutions += round(hits * record.convolutions / max(record.cases, 1))
    record.minor += round(hits * record.minor / max(record.cases, 1))
    record.cases += hits
    record.hits += hits
    record.mutants += size
