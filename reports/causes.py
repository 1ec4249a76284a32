"""A run's causes, which follow from its findings."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from convfuzz.corpus.severity import KINDS, severity_of, severity_rank

from .record import Cause, Finding, Fixed, Results
from .text import counted


def regroup(results: Results) -> None:
    """Bring the causes, the order of the findings and the replays' causes into step with the findings."""
    groups = defaultdict(list)
    for finding in results.findings:
        _complete(finding, is_ordinary=not finding.rule, absurd=finding.absurd)
        groups[finding.backend, finding.cause].append(finding)
    for entry in *results.fixed, *results.unseen:
        _complete(entry, is_ordinary=True, absurd=False)
    for findings in groups.values():
        findings.sort(key=_most_telling_first)
    ordered = sorted(groups.values(), key=_worst_first)
    results.causes = [_cause(findings) for findings in ordered]
    results.findings = [finding for findings in ordered for finding in findings]
    causes = {(finding.backend, finding.id): finding.cause for finding in results.findings}
    for replay in results.replays:
        replay.cause = causes.get((replay.backend, replay.finding or ""))


def findings_by_cause(results: Results) -> dict[str, list[Finding]]:
    """By `history_key` of the cause, each list in the cause's own order."""
    groups = defaultdict(list)
    for finding in results.findings:
        groups[f"{finding.backend} {finding.cause}"].append(finding)
    return dict(groups)


def particulars(findings: Sequence[Finding], out: Path) -> list[str]:
    """What stands beside a cause's title in plain text. `out` is the run's folder."""
    first = findings[0]
    more = f", and {counted(len(findings) - 1, 'more finding')}" if len(findings) > 1 else ""
    facts = {
        "call": first.call or "; ".join(first.case.splitlines()),
        "right": first.right or first.expected,
        "got": first.got or first.observed.partition("\n")[0],
        "workaround": first.workaround,
        "reproduce": str(out / first.path / "repro.py"),
        "id": f"{first.cause}{more}",
    }
    return [f"{name + ':':<12}{text}" for name, text in facts.items() if text]


def vanished(entries: Iterable[Fixed], results: Results) -> list[Fixed]:
    """One entry for each cause of which the run has no finding left, worst first."""
    present = {(cause.backend, id) for cause in results.causes for id in (cause.id, *cause.aliases)}
    first: dict[tuple[str, str], Fixed] = {}
    for entry in sorted(entries, key=lambda entry: (severity_rank(entry.severity), len(entry.summary), entry.id)):
        if (entry.backend, entry.cause) not in present:
            first.setdefault((entry.backend, entry.cause), entry)
    return list(first.values())


def _complete(record: Finding | Fixed, *, is_ordinary: bool, absurd: bool) -> None:
    """In results of earlier releases, each finding is a cause of its own."""
    record.cause = record.cause or record.id
    record.severity = record.severity or severity_of(record.kind, is_ordinary=is_ordinary, absurd=absurd)


def _most_telling_first(finding: Finding) -> tuple[object, ...]:
    clarity = not finding.shrunk, finding.flaky, len(finding.ops), len(finding.summary)
    return finding.status != "new", severity_rank(finding.severity), *clarity, finding.id


def _worst_first(findings: list[Finding]) -> tuple[object, ...]:
    severity = min(severity_rank(finding.severity) for finding in findings)
    kind = min(KINDS.index(finding.kind) for finding in findings)
    return severity, kind, findings[0].backend, findings[0].cause


def _cause(findings: list[Finding]) -> Cause:
    first = findings[0]
    aliases = {alias for finding in findings for alias in (finding.key, *finding.aliases)} - {"", first.cause}
    severity = min((finding.severity for finding in findings), key=severity_rank)
    ids = [finding.id for finding in findings]
    return Cause(first.cause, first.backend, first.summary, first.status, severity, ids, sorted(aliases))
