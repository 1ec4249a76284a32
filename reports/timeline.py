"""Findings over time: from run to run, and within this one."""

from dataclasses import dataclass

from .record import PastRun, Results
from .status import history_key


@dataclass(frozen=True)
class Bar:
    """A run's findings: those that an earlier run had too, and those seen for the first time."""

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
    for run in [*results.history, as_past_run(results)]:
        keys = set(run.causes or run.findings)
        drawn.append(Bar(run.started, run.cases, len(keys & seen), len(keys - seen)))
        seen |= keys
    return drawn


def discovery(results: Results) -> tuple[str, float] | None:
    """The count of findings against time, as an SVG path in a square of side 100, and the seconds that it spans."""
    times = sorted(finding.found_after for finding in results.findings)
    if len(times) < 2 or times[-1] <= 0:
        return None
    span = max([times[-1], *(session.seconds for session in results.sessions)])
    steps = (f"H{100 * time / span:.2f}V{100 - 100 * count / len(times):.2f}" for count, time in enumerate(times, 1))
    return f"M0 100{''.join(steps)}H100", span
