"""What the results amount to: which causes fail the run, and whether the run can be trusted."""

from collections.abc import Iterable
from itertools import zip_longest
from typing import Literal

from convfuzz.corpus.severity import reaches

from .record import Cause, Finding, Fixed, Results
from .text import counted

Group = Literal["new", "still failing", "known", "baseline"]


def fails_the_run(finding: Finding, results: Results) -> bool:
    is_new = finding.status == "new" and finding.backend != results.baseline
    return is_new and reaches(results.fail_on, finding.kind, finding.severity)


def failing(results: Results) -> list[Cause]:
    """The causes that fail the run, worst first."""
    keys = {(finding.backend, finding.cause) for finding in results.findings if fails_the_run(finding, results)}
    return [cause for cause in results.causes if (cause.backend, cause.id) in keys]


def idle_backends(results: Results) -> list[str]:
    """The backends that judged nothing, though they were asked for by name or no other did either."""
    replayed = {replay.backend for replay in results.replays if replay.result != "unsupported"}
    idle = [spec for spec, backend in results.backends.items() if not backend.executions and spec not in replayed]
    if results.operators and len(idle) == len(results.backends):
        return idle
    return [spec for spec in idle if not results.backends[spec].may_idle]


def history_key(record: Cause | Finding | Fixed) -> str:
    return f"{record.backend} {record.id}"


def grouped(results: Results) -> dict[Group, list[Cause]]:
    """The causes, worst first. One that is not in the corpus is still failing if the previous run had it too."""
    before = set(results.history[-1].causes or results.history[-1].findings) if results.history else set()
    groups: dict[Group, list[Cause]] = {"new": [], "still failing": [], "known": [], "baseline": []}
    for cause in results.causes:
        if cause.backend == results.baseline:
            groups["baseline"].append(cause)
        elif cause.status == "known":
            groups["known"].append(cause)
        elif any(f"{cause.backend} {id}" in before for id in (cause.id, *cause.aliases)):
            groups["still failing"].append(cause)
        else:
            groups["new"].append(cause)
    return groups


def gone(entries: Iterable[Fixed], results: Results) -> list[Fixed]:
    """`entries` but for those that another case, shard or machine shows to be there after all."""
    present = set(map(history_key, results.findings))
    return [entry for entry in entries if history_key(entry) not in present]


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
