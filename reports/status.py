"""What the results amount to: which causes fail the run, and how they stand against the run before."""

from collections.abc import Iterable
from typing import Literal

from convfuzz.corpus.severity import reaches

from .record import Cause, Finding, Fixed, Results

Group = Literal["new", "still failing", "known", "baseline"]


def fails_the_run(finding: Finding, results: Results) -> bool:
    is_new = finding.status == "new" and finding.backend != results.baseline
    return is_new and reaches(results.fail_on, finding.kind, finding.severity)


def failing(results: Results) -> list[Cause]:
    """The causes that fail the run, worst first."""
    keys = {(finding.backend, finding.cause) for finding in results.findings if fails_the_run(finding, results)}
    return [cause for cause in results.causes if (cause.backend, cause.id) in keys]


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
