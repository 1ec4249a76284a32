"""The results as Markdown: a draft bug report for each finding, and a summary for a CI job."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath

from convfuzz.corpus.severity import MINOR, SEVERITIES

from . import left_out
from . import model as model_words
from .causes import by_circumstance, essentials, findings_by_cause, fold_label, leading, title, vanished
from .coverage import RULES
from .kernels import summary as kernel_summary
from .matrix import MARKS, STATE_MEANINGS, Standing, matrix
from .record import BackendResults, Cause, Excerpt, Finding, Fixed, ModelCheck, Quotation, Results
from .status import failing, grouped, history_key
from .text import change_and_lines, clipped, counted, duration, is_web_address, printable
from .validity import cut_short, headline, too_loose_share

MOST_LISTED = 50
"""Per list in a job summary: GitHub drops a summary of over 1 MiB."""

_LONGEST_FACT = 300
_LONGEST_NAME = 100
_NODES_NAMED = 12
_LONGEST_REPRODUCER = 25_000
"""A draft holds up to two, and GitHub takes no issue of over 65,536 characters."""
_LANGUAGES = {".py": "python", ".cc": "cpp", ".cpp": "cpp", ".js": "js", ".mjs": "js", ".html": "html"}
# An underscore inside a word is not markup, and names such as auto_pad read better without a backslash.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|^[-+=]")
_LIST_NUMBER = re.compile(r"^\d+(?=[.)](?: |$))")


def finding_report(finding: Finding, results: Results) -> str:
    """A draft for the runtime's own tracker."""
    backend = results.backends.get(finding.backend, BackendResults())
    blocks = [f"# {_text(backend.name or finding.backend)}: {_text(title(finding))}", *_advice(finding)]
    if finding.call:
        blocks.append("\n".join(f"- {line}" for line in _essentials(finding)))
    else:
        blocks.append(_text(finding.summary))
    blocks += _section("Smallest case" if finding.shrunk else "Failing case", _fenced(finding.case))
    rule = ""
    if finding.rule in RULES and RULES[finding.rule].text not in finding.expected:
        rule = f"The input breaks the rule that {_text(RULES[finding.rule].text)} ({_code(finding.rule)})."
    blocks += _section("Expected", _text(finding.expected), rule, *map(_quotation, finding.specification))
    blocks += _section("Observed", *_explained(finding.observed), *_excerpt(finding.excerpt), *_death(finding))
    change, lines = change_and_lines(finding.neighbour)
    blocks += _section("Nearest input that passes", _text(change), _fenced(lines))
    blocks += _section("When it happens", "\n".join(_circumstances(finding)))
    blocks += _section("Other symptoms of the same cause", "\n".join(_other_symptoms(finding, results)))
    for name, source in finding.reproducers.items():
        heading = "To reproduce" if name.startswith("repro") else "Regression test"
        blocks += _section(f"{heading}: {_code(name)}", _reproducer(name, source))
    facts = {"backend": finding.backend, "version": backend.version, **backend.details}
    if results.sessions:
        session = results.sessions[0]
        # The backend's own facts come first, and win.
        facts = facts | session.hardware | session.versions | facts
    blocks += _section("Environment", "\n".join(f"- {_text(k)}: {_code(v)}" for k, v in facts.items() if v))
    found = f"Found by convfuzz as {_code(finding.id)}, in {counted(finding.count, 'case')}."
    if finding.cause:
        found += f" Its cause is {_code(finding.cause)}."
    if finding.severity:
        found += f" Its severity is {_code(finding.severity)}: {SEVERITIES[finding.severity]}."
    blocks.append(found)
    return _document(blocks)


def job_summary(results: Results) -> str:
    """The verdict, the causes, and the conformance table."""
    seconds = max((session.seconds for session in results.sessions), default=0)
    done = counted(results.cases, "generated case") if results.cases else counted(len(results.replays), "replay")
    blocks = [
        f"## convfuzz: {_text(headline(results)[1])}",
        cut_short(results),
        f"{done} on {counted(len(results.backends), 'backend')} in {duration(seconds)}.",
    ]
    blocks += _model(results.model) if results.model else []
    groups = grouped(results)
    blocks += _listed("New", groups["new"], results)
    blocks += _listed("Still failing", groups["still failing"], results)
    blocks += _listed("Fixed", vanished(results.fixed, results), results)
    blocks += _listed("Not seen this time, and not shown to be fixed", vanished(results.unseen, results), results)
    blocks += _listed("Known", groups["known"], results)
    blocks += _listed("On the baseline", groups["baseline"], results)
    blocks += ["### Conformance", conformance_table(results), _text(kernel_summary(results)), *_extensions(results)]
    blocks += _left_out(results)
    for heading, lines in {"Harness errors": results.errors, "Warnings": results.warnings}.items():
        if lines:
            blocks += [f"### {heading}", _fenced("\n".join(line[-2000:] for line in lines[:MOST_LISTED]))]
    return _document(blocks)


def conformance_table(results: Results) -> str:
    """Operators by backend, with a key and with what limits each column."""
    rows = [
        ["version", *(_text(backend.version) for backend in results.backends.values())],
        ["cases judged", *(f"{backend.executions:,}" for backend in results.backends.values())],
        ["valid cases inconclusive", *map(too_loose_share, results.backends.values())],
        *([_text(op), *map(_mark, row.values())] for op, row in matrix(results).items()),
    ]
    key = "; ".join(f"{MARKS[state]} {meaning}" for state, meaning in STATE_MEANINGS.items())
    notes = [
        f"- {_code(spec)} checks: {_text(backend.details['checks'])}"
        for spec, backend in results.backends.items()
        if "checks" in backend.details
    ]
    notes += [f"- {_code(spec)} was unavailable: {_text(why)}" for spec, why in results.unavailable.items()]
    table = _table(["Operator", *map(_code, results.backends)], rows)
    return _document([table, f"{key}. A number counts causes.", "\n".join(notes)]).rstrip()


def _model(model: ModelCheck) -> list[str]:
    blocks = ["### Model", f"**{_text(model_words.last_line(model))}**" if model.verdict else ""]
    blocks.append(_text(" ".join([f"{model.model}: {model_words.extent(model)}.", *model.notes])))
    rows = [
        [_code(model_words.run_name(run)), model_words.RESULT_WORDS[run.result], _text(model_words.run_text(run))]
        for run in model.runs
    ]
    blocks.append(_table(["Backend", "Whole model", "Against the reference"], rows) if rows else "")
    for failure in model.failures[:MOST_LISTED]:
        facts = [f"{name.capitalize()}: {_text(text)}" for name, text in model_words.failure_facts(failure).items()]
        blocks.append("\n  - ".join([f"- **Failing** on {_code(failure.backend)}: {_nodes(failure.nodes)}", *facts]))
    for heading, by_reason, _ in model_words.node_lists(model):
        lines = [f"- {_text(reason)}: {_nodes(nodes)}" for reason, nodes in list(by_reason.items())[:MOST_LISTED]]
        blocks += [f"{_text(heading)}:", "\n".join(lines)]
    return blocks


def _nodes(names: Sequence[str]) -> str:
    shown = ", ".join(_code(clipped(name, _LONGEST_NAME)) for name in names[:_NODES_NAMED])
    return shown + (f" and {len(names) - _NODES_NAMED:,} more" if len(names) > _NODES_NAMED else "")


def _mark(standing: Standing) -> str:
    return f"{MARKS[standing.state]} {len(standing.causes) or ''}".rstrip()


def _listed(heading: str, entries: Sequence[Cause | Fixed], results: Results) -> list[str]:
    if not entries:
        return []
    findings = findings_by_cause(results)
    major = [entry for entry in entries if entry.severity not in MINOR]
    minor = [entry for entry in entries if entry.severity in MINOR]
    blocks = [f"### {heading} ({len(entries):,})", *_items(major, findings)]
    if minor:
        label = fold_label(minor, failing(results))
        blocks += [f"<details><summary>{label}</summary>", *_items(minor, findings), "</details>"]
    return blocks


def _items(entries: Sequence[Cause | Fixed], findings: Mapping[str, list[Finding]]) -> list[str]:
    items = []
    for entry in entries[:MOST_LISTED]:
        if isinstance(entry, Fixed):
            heading, id, facts = title(entry), _code(entry.cause), []
        else:
            symptoms = findings[history_key(entry)]
            heading, id, facts = entry.title, _code(entry.id), _essentials(leading(symptoms))
            if len(symptoms) > 1:
                id += f", {len(symptoms):,} findings"
        line = f"- **{entry.severity}** on {_code(entry.backend)}: {_text(heading)} ({id})"
        items.append("\n  - ".join([line, *facts]))
    rest = len(entries) - MOST_LISTED
    return ["\n".join(items), f"The HTML report has {rest:,} more." if rest > 0 else ""]


def _essentials(finding: Finding) -> list[str]:
    lines = []
    for name, text in essentials(finding).items():
        form = _code if name in ("call", "kernel", "reproduce") else _text
        lines.append(f"{name.capitalize()}: {form(clipped(text, _LONGEST_FACT))}")
    return lines


def _quotation(quoted: Quotation) -> str:
    """Backticks in the specification mark code, as they do here."""
    pieces = quoted.text.split("`")
    words = (_code(piece) if index % 2 else _text(piece) for index, piece in enumerate(pieces))
    text = re.sub(r"(?<=`) (?=[.,)])|(?<=\() (?=`)", "", " ".join(filter(None, words)))
    part = f", on {_code(quoted.part)}" if quoted.part else ""
    return f"ONNX's specification of {_text(quoted.op)}-{quoted.version}{part}:\n\n> {text}"


def _other_symptoms(finding: Finding, results: Results) -> Iterable[str]:
    for other in results.findings:
        if other.cause == finding.cause and other.backend == finding.backend and other.id != finding.id:
            yield f"- {_text(title(other))}: {_code(other.call or other.id)}"


def _left_out(results: Results) -> list[str]:
    lines = [f"- {_code(spec)}: {_text(text)}" for spec, text in left_out.summaries(results).items()]
    return ["### Left out", left_out.ABOUT, "\n".join(lines)] if lines else []


def _extensions(results: Results) -> list[str]:
    lines = [
        f"- {_code(spec)}: {_text(name)} ({counted(extension.count, 'case')}). Evidence: {_text(extension.evidence)}"
        for spec, backend in results.backends.items()
        for name, extension in backend.extensions.items()
    ]
    about = "The specification forbids these inputs, and the runtime takes them on purpose. They are not defects."
    return ["### Extensions", about, "\n".join(lines)] if lines else []


def _reproducer(name: str, source: str) -> str:
    if len(source) > _LONGEST_REPRODUCER:
        return f"Its data makes it too long to quote. Attach {_code(name)}, which lies beside this draft."
    return _fenced(source, _LANGUAGES.get(PurePosixPath(name).suffix, ""))


def _advice(finding: Finding) -> list[str]:
    lines = ["A draft: check it, and search the tracker for duplicates, before you file it."]
    if finding.kind in ("crash", "memory"):
        lines.append("**This may be a vulnerability. Send it to the vendor's private security channel.**")
    if finding.status == "known":
        link = f"<{finding.link}>" if is_web_address(finding.link) else _text(finding.link)
        lines.append(f"This defect is already in the corpus. {_text(finding.note)} {link}".strip())
    return ["\n>\n".join(f"> {line}" for line in lines)]


def _explained(text: str) -> tuple[str, str]:
    """A sentence, and then any lines of code or of a message, which must keep their form."""
    sentence, _, lines = text.partition("\n")
    return _text(sentence), _fenced(lines)


def _circumstances(finding: Finding) -> Iterable[str]:
    if finding.irrelevant:
        yield f"- Changed without effect: {_text(', '.join(finding.irrelevant))}"
    for aspect, outcome in by_circumstance(finding).items():
        yield f"- {_text(aspect)}: {_text(outcome)}"
    if finding.paths:
        yield f"- Kernels that can be at fault: {', '.join(map(_code, finding.paths))}"
    if finding.variants:
        yield f"- Fails with: {', '.join(map(_code, finding.variants))}"
    if finding.passing_variants:
        yield f"- Passes with: {', '.join(map(_code, finding.passing_variants))}"
    if finding.attempts:
        rate = f"failed {finding.repeats} of {counted(finding.attempts, 'run')} alone in a fresh process"
        yield f"- It is flaky: it {rate}." if finding.flaky else f"- It {rate}."
    if finding.absurd:
        yield "- It takes sizes that no real model has."
    if finding.emulated:
        yield "- The backend has no such call, so the case was expressed with several; see the reproducer."


def _excerpt(excerpt: Excerpt | None) -> list[str]:
    if excerpt is None or not (excerpt.expected or excerpt.actual):
        return []
    width = max((len(value) for row in excerpt.expected + excerpt.actual for value in row), default=0)
    start = f", from {excerpt.origin}" if any(excerpt.origin) else ""
    lines = []
    for side, shape, rows in (
        ("expected", excerpt.expected_shape, excerpt.expected),
        ("actual", excerpt.actual_shape, excerpt.actual),
    ):
        lines.append(f"{side} {excerpt.output}, of shape {shape}{start}:")
        lines += ["  " + " ".join(value.rjust(width) for value in row) for row in rows]
    return [_fenced("\n".join(lines))]


def _death(finding: Finding) -> list[str]:
    blocks = [f"The process ended with {_code(finding.signal)}."] if finding.signal else []
    for heading, text in {"Native backtrace": "\n".join(finding.backtrace), "Standard error": finding.stderr}.items():
        if text.strip():
            blocks += [f"{heading}:", _fenced(text)]
    return blocks


def _section(heading: str, *blocks: str) -> list[str]:
    return [f"## {heading}", *blocks] if any(blocks) else []


def _document(blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    # A table is split at its bars before anything else is parsed, so that even those in code need a backslash.
    lines = ([cell.replace("|", r"\|") if cell.startswith("`") else cell for cell in row] for row in (header, *rows))
    head, *body = (f"| {' | '.join(cells)} |" for cells in lines)
    return "\n".join([head, "|---" * len(header) + "|", *body])


def _text(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", " ".join(printable(text).split()))
    return _LIST_NUMBER.sub(r"\g<0>\\", escaped)


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    text = " ".join(printable(text).split())
    space = " " if "`" in text else ""
    return f"{_ticks(text, 1)}{space}{text}{space}{_ticks(text, 1)}" if text else ""


def _fenced(text: str, language: str = "") -> str:
    return f"{_ticks(text, 3)}{language}\n{printable(text).rstrip()}\n{_ticks(text, 3)}" if text.strip() else ""
