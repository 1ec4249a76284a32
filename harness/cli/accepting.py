"""`convfuzz accept`: a run's causes become known defects."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from convfuzz.corpus.formats.case_file import read_case
from convfuzz.corpus.known import SHIPPED, Defect, read_corpus, write_defect
from convfuzz.harness.errors import UsageError, spelled
from convfuzz.harness.options.settings import load_settings
from convfuzz.harness.worker import traits
from convfuzz.reports.history import depends_on_processor
from convfuzz.reports.record import Finding, Results
from convfuzz.reports.results_file import read_results, results_path
from convfuzz.reports.text import counted

from . import console, streams

_RELEASE = re.compile(r"\d+(\.\d+)+")


def accept_causes(run: Path, ids: Sequence[str], corpus: Path | None, note: str, link: str) -> None:
    settings = load_settings(Path.cwd())
    if not (corpus := corpus or settings.path(settings.corpus)):
        raise UsageError("name your corpus with --corpus DIR, or with `corpus` in [tool.convfuzz]")
    results = read_results(run)
    run = results_path(run).parent
    entries, problems = read_corpus(corpus)
    if problems:
        raise problems[0]
    held = {defect.id: defect for _, defect in entries}
    chosen = named_findings(results, ids) if ids else _new_findings(results)
    accepted = {each.id: entry_of(each, results, run, held.get(each.id), note, link) for each in chosen}
    closed = {} if ids else {defect.id: defect for defect in _fixed(results, held)}
    try:
        for defect in (accepted | closed).values():
            write_defect(corpus, defect)
    except OSError as error:
        raise UsageError(f"cannot write {error.filename}: {error.strerror}") from None
    streams.note_saved(corpus)
    causes = counted(len({defect.cause for defect in accepted.values()}), "cause")
    console.say(f"Accepted {causes}, with {counted(len(accepted), 'finding')}, into {corpus}.")
    for defect in closed.values():
        console.say(f"{defect.id} is fixed, and stays as a regression case. If it returns, it is new.")


def named_findings(results: Results, ids: Sequence[str]) -> list[Finding]:
    """A cause's id, present or former, names all its findings. A finding's names that one."""
    named: dict[str, list[Finding]] = {}
    for finding in results.findings:
        for id in dict.fromkeys(filter(None, (finding.cause, finding.id, finding.key, *finding.aliases))):
            named.setdefault(id, []).append(finding)
    return [finding for id in ids for finding in named[spelled(id, named, "cause or finding")]]


def entry_of(finding: Finding, results: Results, run: Path, old: Defect | None, note: str, link: str) -> Defect:
    backend = results.backends[finding.backend]
    case = read_case(run / finding.path / "case.json")
    is_diagnosed = finding.cures is not None
    return Defect(
        finding.id,
        backend.name,
        finding.kind,
        case.ops,
        finding.rule,
        tuple(finding.conditions),
        versions=old.versions if old and old.affects(backend.version) else "",
        summary=finding.summary,
        note=note or (old.note if old else finding.note),
        link=link or (old.link if old else finding.link),
        signature=finding.signature,
        flaky=finding.flaky,
        neighbour=finding.neighbour,
        cause=finding.cause if is_diagnosed else "",
        aliases=(finding.key,) if finding.key not in ("", finding.cause) else (),
        cures=tuple(finding.cures or ()) if is_diagnosed else None,
        limits=tuple(finding.limits),
        workaround=finding.workaround,
        processor=backend.details.get("processor", "") if depends_on_processor(finding) else "",
        variant=_special_variant(finding),
        case=case,
    )


def _special_variant(finding: Finding) -> str:
    """The first that failed and takes a lower instruction set, several threads or guard pages on the heap."""
    return next((name for name in finding.variants if traits.read(name).plain != name), "")


def _new_findings(results: Results) -> Iterator[Finding]:
    for finding in results.findings:
        if finding.status != "new" or finding.backend == results.baseline:
            continue
        if finding.shrunk or finding.flaky or finding.conditions:
            yield finding
        else:
            console.say(f"left out {finding.id}: its triage was cut short; replay it first")


def _fixed(results: Results, held: dict[str, Defect]) -> Iterator[Defect]:
    """The entries that no build of this run shows any more. A shipped one gets a copy, which takes its place."""
    failed = {finding.id for finding in results.findings}
    for entry in results.fixed:
        backend = results.backends[entry.backend]
        defect = held.get(entry.id)
        if defect is None and entry.since == "previous run":
            defect = next((each for _, each in read_corpus(SHIPPED / backend.name)[0] if each.id == entry.id), None)
        if defect is None or entry.id in failed or not defect.affects(backend.version):
            continue
        if release := _RELEASE.match(backend.version):
            yield replace(defect, versions=",".join(filter(None, (defect.versions, f"<{release[0]}"))))
        else:
            yield replace(defect, fixed_in=backend.version or "a build without a version")
