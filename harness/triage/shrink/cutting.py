"""Cuts a large failing case down, since every later probe costs what its tensors do."""

from collections.abc import Iterator

from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.triage.probing import Answer, Prober
from convfuzz.oracles.model import Case
from convfuzz.strategies.edits.editing import Impossible

from .geometry import grouping, with_axis_size, with_channels

_LARGE = 20_000
_BLOCK = 16
_BATCH = 3


def cut_down(prober: Prober) -> Iterator[JudgedCase]:
    """Move the prober to smaller cases that fail, and yield each.

    A size loses whole blocks and keeps two, so its kernel meets the same tail. The corners of the smallest sizes, where
    other defects lie, are left to shrinking, which keeps out of those.
    """
    tried: set[str] = set()
    while prober.judged.elements > _LARGE and prober.judged.is_ordinary:
        name, case = next((cut for cut in _cuts(prober.judged) if cut[0] not in tried), ("", None))
        if case is None:
            return
        tried.add(name)
        if (probe := prober.ask(case)) and probe.answer is Answer.FAILS and probe.failure:
            prober.judged, prober.failure = probe.judged, probe.failure
            yield probe.judged


def _cuts(judged: JudgedCase) -> Iterator[tuple[str, Case]]:
    case, views = judged.case, judged.node_views
    if (name := views[-1].origin("x")) is None or any(view.last_channels for view in views):
        return
    ways: dict[str, Iterator[Case]] = {}
    for axis, size in enumerate(case.tensors[name].shape):
        if axis != 1 and (less := _fewer(size) if axis else min(size, _BATCH)) < size:
            ways[f"axis {axis}"] = with_axis_size(case, views, name, axis, True, less)
    for view in views:
        for at, count in enumerate(counts := grouping(view) or ()):
            if _fewer(count) < count:
                fewer = [*counts[:at], _fewer(count), *counts[at + 1 :]]
                ways[f"{view.label} {at}"] = with_channels(view, *fewer)
    for label, candidates in ways.items():
        try:
            yield label, next(candidates)
        except (Impossible, StopIteration):
            continue


def _fewer(size: int) -> int:
    return min(size, 2 * _BLOCK + size % _BLOCK)
