"""`convfuzz accept`: a run's findings become known defects."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from packaging.version import InvalidVersion, Version

from convfuzz.corpus.formats.case_file import read_case
from convfuzz.corpus.known import Defect, read_corpus, write_defect
from convfuzz.harness.errors import UsageError, spelled
from convfuzz.harness.options.settings import load_settings
from convfuzz.reports.record import Finding, Results
from convfuzz.reports.results_file import read_results, results_path
from convfuzz.reports.text import counted

from . import console


def accept_findings(run: Path, ids: Sequence[str], corpus: Path | None, note: str, link: str) -> None:
    settings = load_settings(Path.cwd())
    if not (corpus := corpus or settings.path(settings.corpus)):
        raise UsageError("name your corpus with --corpus DIR, or with `corpus` in [tool.convfuzz]")
    results = read_results(run)
    run = results_path(run).parent
    entries, problems = read_corpus(corpus)
    if problems:
        raise problems[0]
    held = {defect.id: defect for _, defect in entries}
    wanted = [spelled(each, [finding.id for finding in results.findings], "finding") for each in ids]
    accepted = {}
    for finding in results.findings:
        if finding.id in wanted if ids else finding.status == "new" and finding.backend != results.baseline:
            if finding.shrunk or finding.conditions or ids:
                accepted[finding.id] = _entry(finding, results, run, held.get(finding.id), note, link)
            else:
                console.say(
                    f"left out {finding.id}: it has no conditions, so it would excuse too much; replay it first"
                )
    closed = {} if ids else {defect.id: defect for defect in _fixed(results, held) if defect.id not in accepted}
    try:
        for defect in (accepted | closed).values():
            write_defect(corpus, defect)
    except OSError as error:
        raise UsageError(f"cannot write {error.filename}: {error.strerror}") from None
    console.say(f"Accepted {counted(len(accepted), 'finding')} into {corpus}.")
    for defect in closed.values():
        console.say(f"{defect.id} is fixed, and stays as a regression case (affects {defect.versions}).")


def _entry(finding: Finding, results: Results, run: Path, old: Defect | None, note: str, link: str) -> Defect:
    backend = results.backends[finding.backend]
    case = read_case(run / finding.path / "case.json")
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
        case=case,
    )


def _fixed(results: Results, held: dict[str, Defect]) -> Iterator[Defect]:
    """Entries that a release later than any that failed in this run has fixed."""
    failed = {finding.id for finding in results.findings}
    for entry in results.fixed:
        version = results.backends[entry.backend].version
        if (defect := held.get(entry.id)) and defect.affects(version) and entry.id not in failed:
            with suppress(InvalidVersion):
                yield replace(
                    defect, versions=",".join(filter(None, (defect.versions, f"<{Version(version).base_version}")))
                )
