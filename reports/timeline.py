"""Causes over time: from run to run, and within this one."""

from dataclasses import dataclass

from .causes import findings_by_cause
from .record import PastRun, Results
from .status import history_key


@dataclass(frozen=True)
class Bar:
    """A run's causes: those that an earlier run had too, and those seen for the first time."""

    started: str
    cases: int
    again: int
    first: int


def started(results: Results) -> str:
    return min((session.started for session in results.sessions), default="")


def as_past_run(results: Results) -> PastRun:
    return PastRun(
        started(results),
        results.cases,
        *(sorted(map(history_key, each)) for each in (results.findings, results.causes)),
    )


def bars(results: Results) -> list[Bar]:
    seen: set[str] = set()
    drawn = []
    for run in results.history:
        keys = set(run.causes or run.findings)
        drawn.append(Bar(run.started, run.cases, len(keys & seen), len(keys - seen)))
        seen |= keys
    again = sum(any(f"{cause.backend} {id}" in seen for id in (cause.id, *cause.aliases)) for cause in results.causes)
    return [*drawn, Bar(started(results), results.cases, again, len(results.causes) - again)]


def discovery(results: Results) -> tuple[str, float, float] | None:
    """The count of causes against time, as an SVG path in a square of side 100.

    With it come the seconds until the last cause, and those that the path spans.
    """
    times = sorted(min(each.found_after for each in findings) for findings in findings_by_cause(results).values())
    if len(times) < 2 or times[-1] <= 0:
        return None
    span = max([times[-1], *(session.seconds for session in results.sessions)])
    steps = (f"H{100 * time / span:.2f}V{100 - 100 * count / len(times):.2f}" for count, time in enumerate(times, 1))
    return f"M0 100{''.join(steps)}H100", times[-1], span
