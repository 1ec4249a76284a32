"""What one night leaves for the next. A finding stays in it until it is accepted or shown to be fixed."""

import shutil
from dataclasses import replace
from pathlib import Path

from convfuzz.corpus.formats.documents import write_atomically
from convfuzz.reports.causes import regroup
from convfuzz.reports.record import Finding, Results
from convfuzz.reports.results_file import FILE_NAME, read_results, results_text
from convfuzz.reports.status import fails_the_run, history_key


def carry(tonight: Path, previous: Path, *, is_valid: bool) -> list[Finding]:
    """Bring the folder `previous` up to date. Returns its failing findings that tonight neither showed nor cleared.

    A night that was not valid adds its findings, but does not become the measure of the next.
    """
    if not (previous / FILE_NAME).is_file():
        if is_valid:
            shutil.copytree(tonight, previous, dirs_exist_ok=True)
        else:
            _add(_failing(read_results(tonight)), tonight, previous, Results())
        return []
    now, before = read_results(tonight), read_results(previous)
    if not is_valid:
        _add(_failing(now), tonight, previous, before)
        return []
    unseen = set(map(history_key, now.unseen))
    missed = [finding for finding in _failing(before) if history_key(finding) in unseen]
    updated = previous.with_name(f"{previous.name}.new")
    shutil.copytree(tonight, updated, dirs_exist_ok=True)
    _add(missed, previous, updated, now)
    shutil.rmtree(previous)
    updated.rename(previous)
    return missed


def _failing(results: Results) -> list[Finding]:
    return [finding for finding in results.findings if fails_the_run(finding, results)]


def _add(findings: list[Finding], source: Path, target: Path, results: Results) -> None:
    """They go in as flaky: `results` says nothing of where they failed, so no single pass can show them fixed."""
    held, backends = set(map(history_key, results.findings)), read_results(source).backends
    for finding in findings:
        if history_key(finding) not in held:
            shutil.copytree(source / finding.path, target / finding.path, dirs_exist_ok=True)
            results.findings.append(replace(finding, flaky=True))
            results.backends.setdefault(finding.backend, replace(backends[finding.backend], operators={}))
    regroup(results)
    write_atomically(target / FILE_NAME, results_text(results))
