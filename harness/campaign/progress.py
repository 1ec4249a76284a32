"""What the search has learnt of each kernel path, summed over the fuzz units."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .messages import Parent, PathRecord, UnitResult

_LATEST_PARENTS = 4
_MEMORY = 0.3
"""The weight of a path's earlier runs beside its latest, since the paths that they reached fill up."""


@dataclass
class Progress:
    """Its size is bounded by the number of paths."""

    paths: dict[str, dict[str, PathRecord]] = field(default_factory=dict)
    """By backend, then by path."""
    model_broods: int = 0
    units: int = 0

    def add(self, result: UnitResult) -> None:
        """That of a fuzz unit."""
        self.units += 1
        for spec, paths in result.paths.items():
            for path, part in paths.items():
                record = self.paths.setdefault(spec, {}).setdefault(path, PathRecord())
                record.cases += part.cases
                record.convolutions += part.convolutions
                record.minor += part.minor
                record.mutants += part.mutants
                record.hits += part.hits
                record.cost += part.cost
                record.generated |= part.generated
                record.fresh += part.fresh
                for name, runs in part.further_runs.items():
                    record.further_runs[name] = record.further_runs.get(name, 0) * _MEMORY + runs
                    record.useful_runs[name] = record.useful_runs.get(name, 0) * _MEMORY + part.useful_runs[name]
                for corner, count in part.corners.items():
                    record.corners[corner] = record.corners.get(corner, 0) + count
                if part.parents:
                    record.parents = _worth_keeping([*record.parents, *part.parents])
                if part.strays:
                    keys = (parent.key for parent in record.parents)
                    record.strays = {key: record.strays.get(key, 0) + part.strays.get(key, 0) for key in keys}


def _worth_keeping(parents: Sequence[Parent]) -> list[Parent]:
    """The latest few, and the latest in each corner."""
    kept: list[Parent] = []
    covered: set[str] = set()
    for parent in reversed(parents):
        if len(kept) < _LATEST_PARENTS or not covered.issuperset(parent.corners):
            kept.append(parent)
            covered.update(parent.corners)
    return kept[::-1]
