"""`convfuzz bisect`: runs a cause's cases on one release after another."""

import os
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import InvalidVersion, Version

from convfuzz.corpus.discovery import find_cases
from convfuzz.corpus.formats.case_file import read_case
from convfuzz.corpus.formats.errors import BadInput
from convfuzz.corpus.known import SHIPPED, read_corpus, read_defect
from convfuzz.harness.adapter.environments import releases_of
from convfuzz.harness.backends.registry import BUILT_IN, BackendSpec
from convfuzz.harness.errors import UsageError, spelled
from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.judging import JudgedCase, Trial
from convfuzz.harness.options.settings import Settings, load_settings
from convfuzz.harness.options.specs import resolve
from convfuzz.harness.triage.bisection import Edge, bisect
from convfuzz.harness.triage.confirming import HANG_PATIENCE
from convfuzz.harness.triage.probing import Answer
from convfuzz.harness.worker.runtime import Unavailable
from convfuzz.oracles.model import Case
from convfuzz.reports.record import Finding, Results
from convfuzz.reports.results_file import FILE_NAME, read_results

from . import console
from .accepting import named_findings


@dataclass
class _Target:
    """One finding of the cause. A bare case has no kind until some release fails on it."""

    case: Case
    backend: str = "ort-cpu"
    version: str = ""
    kind: str = ""
    signature: str = ""


def bisect_cause(named: Path, backend: str | None, releases: Sequence[str], run: Path | None) -> None:
    settings = load_settings(Path.cwd())
    is_id = not os.path.lexists(named) and len(named.parts) == 1 and named.suffix != ".json"
    targets = _of_id(str(named), run, settings) if is_id else [_target(named)]
    target = targets[0]
    build = resolve(backend or target.backend, settings)
    if build.python or build.adapter not in BUILT_IN:
        raise UsageError(f"{build.spec} is one build; name a backend whose releases convfuzz installs with --backend")
    package = build.adapter_class.package
    if not (releases or package):
        raise UsageError(f"convfuzz cannot list the releases of {build.spec}; name them with --releases")
    try:
        ordered = sorted(set(releases), key=Version) or releases_of(package or "")
    except (InvalidVersion, Unavailable) as error:
        raise UsageError(f"cannot list the releases: {error}") from None
    passing = []

    def test(release: str) -> Answer:
        if (answer := _test(replace(build, version=release), targets)) is Answer.PASSES:
            passing.append(release)
        return answer

    if (edges := bisect(ordered, test, target.version)) is None:
        if not passing:
            raise UsageError(f"no release of {build.spec} could be judged on this case")
        share = f"{len(passing)} of {len(ordered)} could be judged"
        console.say(f"No release from {ordered[0]} to {ordered[-1]} fails in this way; {share}.", "bold")
        return
    older, newer = edges
    console.say(_introduced(older), "bold")
    console.say(_fixed(newer), "bold")


def _target(path: Path) -> _Target:
    stored, *more = find_cases([path])
    if isinstance(stored, BadInput):
        raise stored
    if more:
        raise UsageError(f"{path} holds several cases; name one finding's folder")
    with suppress(BadInput):
        defect = read_defect(path)
        return _Target(stored.case, defect.backend, "", defect.kind, defect.signature)
    folder = (path.parent if path.is_file() else path).absolute()
    with suppress(BadInput):
        results = read_results(folder.parent.parent)
        for finding in results.findings:
            if Path(finding.path).name == folder.name:
                return _of_finding(finding, results, folder.parent.parent)
    return _Target(stored.case)


def _of_id(id: str, run: Path | None, settings: Settings) -> list[_Target]:
    last = run or settings.path(settings.out) or Path("convfuzz-out", "run")
    if run or (last / FILE_NAME).is_file():
        results = read_results(last)
        try:
            findings = named_findings(results, [id])
            return [_of_finding(each, results, last) for each in findings if each.backend == findings[0].backend]
        except UsageError:
            if run:
                raise
    own = settings.path(settings.corpus)
    named: dict[str, list[_Target]] = {}
    for folder in [*sorted(SHIPPED.iterdir()), *([own] if own else [])]:
        for _, defect in read_corpus(folder)[0]:
            for name in dict.fromkeys(filter(None, (defect.cause, defect.id, *defect.aliases))):
                named.setdefault(name, []).append(
                    _Target(defect.case, defect.backend, "", defect.kind, defect.signature)
                )
    return named[spelled(id, named, "file, cause or finding")]


def _of_finding(finding: Finding, results: Results, run: Path) -> _Target:
    tested, case = results.backends[finding.backend], read_case(run / finding.path / "case.json")
    return _Target(case, tested.name, tested.version.partition("+")[0], finding.kind, finding.signature)


def _test(build: BackendSpec, targets: Sequence[_Target]) -> Answer:
    """A release has the cause if it has any of its findings."""
    readings = []
    try:
        with closing(Backend(build.spec, build.make())) as backend:
            backend.start()
            for target in targets:
                readings.append(_read(backend.probe(JudgedCase(target.case), patience=HANG_PATIENCE), target))
                if readings[-1][0] is Answer.FAILS:
                    break
    except Unavailable as error:
        console.say(f"{build.version:>10}  skipped: {error}")
        return Answer.SILENT
    answer, text = min(readings, key=lambda reading: list(Answer).index(reading[0]))
    console.say(f"{build.version:>10}  {text}")
    return answer


def _read(trial: Trial, target: _Target) -> tuple[Answer, str]:
    if not target.kind and (worst := trial.failure(trial.result)):
        target.kind, target.signature = worst.kind, worst.signature
    # Messages get reworded, and a pattern of wrong values takes more than one case to see.
    is_any = target.kind in ("refused_valid", "wrong_value")
    if any(each.kind == target.kind and (is_any or each.signature == target.signature) for each in trial.failures):
        return Answer.FAILS, f"fails ({target.kind})"
    if trial.is_clear:
        return Answer.PASSES, "passes"
    why = f"it fails in another way ({trial.result})" if trial.failures else trial.reason or trial.result
    return Answer.SILENT, "skipped: " + why.strip().rpartition("\n")[2]


def _introduced(edge: Edge) -> str:
    if edge.good is None:
        return f"Present in {edge.bad}, the oldest release that could be tested."
    return f"Introduced in {edge.bad}{_doubt(edge.between[::-1])}; the last good release is {edge.good}."


def _fixed(edge: Edge) -> str:
    if edge.good is None:
        return f"Still present in {edge.bad}, the newest release that could be tested."
    return f"Fixed in {edge.good}{_doubt(edge.between)}; the last bad release is {edge.bad}."


def _doubt(between: Sequence[str]) -> str:
    return f" (or in {', '.join(between)}, which could not be judged)" if between else ""
