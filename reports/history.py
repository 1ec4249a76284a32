"""A run beside the one before it."""

from collections import defaultdict
from copy import deepcopy

from .causes import regroup
from .record import Finding, Fixed, Replay, Results, Since
from .shortfalls import shortfalls
from .status import history_key
from .timeline import as_past_run

MOST_PAST_RUNS = 60

_CLEAR = ("pass", "unspecified", "inconclusive")
"""An inconclusive replay is within a loose tolerance, but that is the one which its failure lay outside."""


def follow(results: Results, previous: Results) -> None:
    """Make `previous` the run before `results`.

    A finding that has vanished is fixed only if its own case was replayed and passed. Sampling may just have missed
    the others, and one pass says little about a flaky one, or about one that another processor showed.
    """
    results.history = [*deepcopy(previous.history), as_past_run(previous)][-MOST_PAST_RUNS:]
    results.shortfalls = shortfalls(results, previous)
    replays: dict[tuple[str, str], list[Replay]] = defaultdict(list)
    for replay in results.replays:
        folder = replay.source.removesuffix("/case.json").rpartition("findings/")[2]
        replays[replay.backend, replay.origin or folder].append(replay)
    findings = {history_key(finding): finding for finding in results.findings}
    fixed = set(map(history_key, results.fixed))
    results.unseen = []
    for earlier in previous.findings:
        again = replays[earlier.backend, earlier.id]
        same = [replay.finding for replay in again if replay.result == earlier.kind]
        if now := next(filter(None, (findings.get(f"{earlier.backend} {id}") for id in (earlier.id, *same))), None):
            now.aliases = sorted({*now.aliases, *earlier.aliases, earlier.id, earlier.cause} - {now.id, now.cause})
        elif history_key(earlier) not in fixed:
            passes = again and all(replay.result in _CLEAR for replay in again)
            is_fixed = passes and not earlier.flaky and _on_a_like_machine(earlier, previous, results)
            (results.fixed if is_fixed else results.unseen).append(as_fixed(earlier, earlier.backend, "previous run"))
    results.closed = sorted(closed_by(previous) - {finding.id for finding in results.findings})
    regroup(results)


def closed_by(results: Results) -> set[str]:
    """The ids of the findings that this run or one before it saw fixed."""
    fixed = {entry.id for entry in results.fixed if entry.since != "baseline"}
    return (fixed | set(results.closed)) - {finding.id for finding in results.findings}


def as_fixed(finding: Finding, backend: str, since: Since) -> Fixed:
    facts = finding.kind, list(finding.ops), finding.summary, finding.link
    return Fixed(finding.id, backend, *facts, since, finding.cause, finding.severity)


def depends_on_processor(finding: Finding) -> bool:
    """Checks of the input are the same everywhere, unless they are a tuned library's."""
    is_check = finding.kind in ("refused_valid", "accepted_invalid", "error_class")
    return not is_check or any(cure.feature == "switch" for cure in finding.cures or ())


def _on_a_like_machine(finding: Finding, previous: Results, results: Results) -> bool:
    """Whether this run could try all that the previous one could."""
    before, now = (run.backends[finding.backend].details for run in (previous, results))
    keys = "processor", "instruction sets", "CPUID hiding", "thread counts", "heap guards"
    is_alike = all(before.get(key) in (None, now.get(key)) for key in keys)
    lacks_a_worker = any(key.startswith("not run: ") and key not in before for key in now)
    return (is_alike and not lacks_a_worker) or not depends_on_processor(finding)
