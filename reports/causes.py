"""A run's causes, which follow from its findings."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from convfuzz.corpus.severity import KINDS, MINOR, severity_of, severity_rank
from convfuzz.oracles.model import Rule

from .record import Cause, Finding, Fixed, Results
from .text import KIND_MEANINGS, clipped, counted

LONGEST_TITLE = 140

_SHOWN_PATHS = 3
_RULE_TEXTS = {rule.value: f"the rule that {rule.text}" for rule in Rule}
_BROKEN_RULE = re.compile(r"(?<=that breaks )[a-z0-9-]+")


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


def title(entry: Finding | Fixed) -> str:
    """Earlier releases wrote longer sentences, with a rule's slug and a list of what does not matter."""
    sentence = entry.summary or f"{' → '.join(entry.ops)} {KIND_MEANINGS[entry.kind]}"
    head, _, tail = sentence.rpartition("; ")
    if head and tail.endswith(" not matter."):
        sentence = head
    sentence = _BROKEN_RULE.sub(lambda slug: _RULE_TEXTS.get(slug[0], slug[0]), sentence)
    return clipped(sentence.removesuffix("."), LONGEST_TITLE)


def essentials(finding: Finding, out: Path = Path()) -> dict[str, str]:
    """What stands beside a title in every form of report. `out` is the run's folder."""
    got = finding.got or finding.observed.partition("\n")[0]
    if finding.varies:
        got = f"{got} (the wrong values vary from run to run)".lstrip()
    scripts = [Path(name).name for name in finding.reproducers if name.startswith("repro")]
    facts = {
        "call": finding.call or "; ".join(line.partition("  # ")[0] for line in finding.case.splitlines()),
        "right": finding.right or finding.expected,
        "got": got,
        "kernel": _first_paths(finding.paths),
        "workaround": finding.workaround,
        "reproduce": str(out / finding.path / (scripts[0] if scripts else "case.json")),
    }
    return {name: text for name, text in facts.items() if text}


def leading(findings: Sequence[Finding]) -> Finding:
    """The finding that stands for a cause, with the kernels of all."""
    return replace(findings[0], paths=list(dict.fromkeys(path for finding in findings for path in finding.paths)))


def particulars(findings: Sequence[Finding], out: Path) -> list[str]:
    """A cause's essentials and id, as lines of plain text."""
    first = leading(findings)
    more = f", and {counted(len(findings) - 1, 'more finding')}" if len(findings) > 1 else ""
    facts = essentials(first, out) | {"id": f"{first.cause}{more}"}
    return [f"{name + ':':<12}{text}" for name, text in facts.items()]


def fold_label(entries: Sequence[Cause | Fixed], failures: Sequence[Cause]) -> str:
    """What a fold of minor causes says of them, so that none fails the run unseen."""
    counts = Counter(entry.severity for entry in entries)
    severities = ", ".join(f"{counts[severity]:,} {severity}" for severity in MINOR if counts[severity])
    label = f"{counted(len(entries), 'minor cause')}: {severities}"
    if failed := sum(entry in failures for entry in entries):
        label += f". {failed:,} {'is new and fails' if failed == 1 else 'are new and fail'} the run"
    return label


def vanished(entries: Sequence[Fixed], results: Results) -> list[Fixed]:
    """One entry for each cause of which the run has no finding left, worst first.

    A cause is not among the fixed ones while another of its findings is merely unseen.
    """
    left = {(cause.backend, id) for cause in results.causes for id in (cause.id, *cause.aliases, *cause.findings)}
    left |= {(entry.backend, entry.cause) for entry in entries if (entry.backend, entry.id) in left}
    left |= {(entry.backend, entry.cause) for entry in results.unseen if entry not in entries}
    first: dict[tuple[str, str], Fixed] = {}
    for entry in sorted(entries, key=lambda entry: (severity_rank(entry.severity), len(entry.summary), entry.id)):
        if (entry.backend, entry.cause) not in left:
            first.setdefault((entry.backend, entry.cause), entry)
    return list(first.values())


def _first_paths(paths: Sequence[str]) -> str:
    rest = len(paths) - _SHOWN_PATHS
    return "; ".join(paths[:_SHOWN_PATHS]) + (f"; and {rest:,} more" if rest > 0 else "")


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
    first = leading(findings)
    aliases = {alias for finding in findings for alias in (finding.key, *finding.aliases)} - {"", first.cause}
    severity = min((finding.severity for finding in findings), key=severity_rank)
    ids = [finding.id for finding in findings]
    return Cause(first.cause, first.backend, title(first), first.status, severity, ids, sorted(aliases), first.paths)


def by_circumstance(finding: Finding) -> dict[str, str]:
    """For each of instruction set, engine and threads: which values fail, and which pass."""
    facts = {}
    for aspect, failing in finding.fails_under.items():
        passing = finding.passes_under.get(aspect)
        rest = f"; passes with {', '.join(passing)}" if passing else ", which is all that were tried"
        facts[aspect.capitalize()] = f"fails with {', '.join(failing)}{rest}"
    return facts
