"""Whether a run did the work that its colour claims, and the headline that follows."""

from itertools import zip_longest
from typing import Literal

from .record import Results
from .status import failing
from .text import counted


def idle_backends(results: Results) -> list[str]:
    """The backends that judged nothing, though they were asked for by name or no other did either."""
    replayed = {replay.backend for replay in results.replays if replay.result != "unsupported"}
    idle = [spec for spec, backend in results.backends.items() if not backend.executions and spec not in replayed]
    if results.operators and len(idle) == len(results.backends):
        return idle
    return [spec for spec in idle if not results.backends[spec].may_idle]


def problems(results: Results) -> list[str]:
    """Why the run cannot be trusted, whatever it found."""
    reasons = []
    if results.harness_errors:
        reasons.append(counted(results.harness_errors, "harness error"))
    if not results.backends:
        reasons.append("no backend ran")
    return reasons + [f"{spec} judged nothing" for spec in idle_backends(results)]


def cut_short(results: Results) -> str:
    """A sentence if part of the work was not done. A session that a later one resumed to its end does not count."""
    last = {
        session.ended
        for session, after in zip_longest(results.sessions, results.sessions[1:])
        if not (after and after.resumes and (after.seed, after.shard) == (session.seed, session.shard))
    }
    if "unfinished" in last:
        return "The run is unfinished: it is still going, or was killed. These are the results so far."
    if "interrupted" in last:
        return "The run was interrupted. These are the results so far."
    return ""


def headline(results: Results) -> tuple[Literal["broken", "failed", "partial", "passed"], str]:
    if reasons := problems(results):
        return "broken", f"Not a valid run: {', '.join(reasons)}"
    if count := len(failing(results)):
        return "failed", f"{counted(count, 'new cause')} {'fails' if count == 1 else 'fail'} the run"
    if cut_short(results):
        return "partial", "No failing cause so far"
    if results.replays and not results.cases and all(replay.result == "unsupported" for replay in results.replays):
        return "partial", "Nothing was judged: every case was unsupported"
    new = any(finding.status == "new" and finding.backend != results.baseline for finding in results.findings)
    return "passed", f"No new cause as bad as {results.fail_on}" if new else "No new causes"
