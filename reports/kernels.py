"""The coverage map by kernel: each path of a backend, with its cases and its causes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from .record import Results
from .text import counted

THIN = 100
"""A path with fewer cases is thin."""

_MOST_IN_A_ROW = 8
_MOST_SHARED_WORDS = 3


@dataclass(frozen=True)
class KernelPath:
    """`failed` counts the cases in which it was among the suspects."""

    name: str
    cases: int
    failed: int
    causes: int

    @property
    def is_thin(self) -> bool:
        return self.cases < THIN


def kernel_paths(results: Results) -> dict[str, list[KernelPath]]:
    """For each backend that names any. A path that only triage has reached has no cases."""
    found = {}
    for spec, backend in results.backends.items():
        causes = Counter(path for cause in results.causes if cause.backend == spec for path in cause.paths)
        if names := sorted(backend.paths.keys() | causes.keys(), key=lambda name: name.split(" ")):
            cases, failed = backend.paths, backend.failed_paths
            found[spec] = [KernelPath(name, cases.get(name, 0), failed.get(name, 0), causes[name]) for name in names]
    return found


def rows(paths: Sequence[KernelPath], words: int = 2) -> Iterator[tuple[str, list[KernelPath]]]:
    """Sorted paths, by the first words that they share. A row that would be long is split by the next word."""
    for start, group in groupby(paths, lambda path: " ".join(path.name.split(" ")[:words])):
        members = list(group)
        if len(members) > _MOST_IN_A_ROW and words < _MOST_SHARED_WORDS:
            yield from rows(members, words + 1)
        else:
            yield start, members


def extent(paths: Sequence[KernelPath]) -> str:
    thin, failing = sum(path.is_thin for path in paths), sum(path.causes > 0 for path in paths)
    return f"{counted(len(paths), 'path')}, {thin:,} thin, {failing:,} with a cause"


def summary(results: Results) -> str:
    """One line on all backends. It is empty if none names its kernels."""
    each = "; ".join(f"{spec} {extent(paths)}" for spec, paths in kernel_paths(results).items())
    return f"Kernels (thin is under {THIN} cases): {each}." if each else ""
