"""What the node-by-node replays and the whole model's runs amount to."""

from collections.abc import Mapping, Sequence

from convfuzz.corpus.known import Defect
from convfuzz.corpus.severity import KINDS
from convfuzz.reports.causes import title
from convfuzz.reports.model import WRONG
from convfuzz.reports.record import Finding, ModelCheck, ModelRun, NodeFailure, Results
from convfuzz.reports.text import KIND_MEANINGS
from convfuzz.reports.validity import cut_short, problems

_OF_INVALID_NODES = ("accepted_invalid", "error_class")


def conclude(model: ModelCheck, results: Results, sources: Mapping[str, list[str]], defects: Sequence[Defect]) -> None:
    """`sources` has the nodes for which each replayed case stands."""
    model.runs = [run for run in model.runs if run.backend in results.backends]  # The others could not start.
    for spec in sorted(results.backends.keys() - {run.backend for run in model.runs}):
        model.runs.append(ModelRun(spec, result="inconclusive", detail="it did not start for the whole model"))
    model.failures = _failures(model, results, sources, defects)
    for run in model.runs:
        if run.result == "departs" and (limit := _limit(run, results)):
            run.detail = limit
    outcomes = {run.result for run in model.runs}
    if "departs" in outcomes or any(failure.kind in WRONG for failure in model.failures):
        model.verdict = "wrong"
    elif model.invalid:
        model.verdict = "invalid"
    elif "cannot_run" in outcomes or model.failures:
        model.verdict = "cannot_run"
    elif "inconclusive" in outcomes or problems(results) or cut_short(results):
        model.verdict = "undecided"
    else:
        model.verdict = "correct"


def concerns_the_model(kind: str, spec: str, runs: Sequence[ModelRun]) -> bool:
    """A backend that runs the whole model is not to be blamed here for refusing a piece of it."""
    if kind not in KINDS or kind in _OF_INVALID_NODES:
        return False
    return kind != "refused_valid" or not all(run.output for run in runs if run.backend == spec)


def _failures(
    model: ModelCheck, results: Results, sources: Mapping[str, list[str]], defects: Sequence[Defect]
) -> list[NodeFailure]:
    """One for each cause. A chain is left out where a shorter one, or one of its nodes, fails for the same."""
    findings = {(finding.backend, finding.id): finding for finding in results.findings}
    failed = [each for each in results.replays if concerns_the_model(each.result, each.backend, model.runs)]
    failed.sort(key=lambda replay: (len(sources[replay.source]), KINDS.index(replay.result), replay.source))
    failures: dict[tuple[str, str], NodeFailure] = {}
    met: dict[tuple[str, str], list[set[str]]] = {}
    for replay in failed:
        key, nodes = (replay.backend, replay.cause or replay.result), sources[replay.source]
        if any(shorter <= set(nodes) for shorter in met.setdefault(key, [])):
            continue
        met[key].append(set(nodes))
        if key not in failures:
            failures[key] = NodeFailure(replay.backend, [], replay.result, title=f"It {KIND_MEANINGS[replay.result]}")
            if finding := findings.get((replay.backend, replay.finding or "")):
                _explain(failures[key], finding, results.backends[replay.backend].version, defects)
        failure = failures[key]
        failure.nodes += [node for node in nodes if node not in failure.nodes]
        failure.kind = min(failure.kind, replay.result, key=KINDS.index)
    return sorted(failures.values(), key=lambda failure: (KINDS.index(failure.kind), failure.backend, failure.cause))


def _explain(failure: NodeFailure, finding: Finding, version: str, defects: Sequence[Defect]) -> None:
    failure.cause, failure.title, failure.status = finding.cause, title(finding), finding.status
    failure.workaround = finding.workaround
    entry = next((each for each in defects if each.id == finding.id and finding.status == "known"), None)
    if entry and entry.versions.strip():
        failure.releases = f"{entry.versions}, of which this is {version}"
    elif entry:
        failure.releases = f"{version}; no release is known to be free of it"
    else:
        failure.releases = f"{version}, the only one tried"


def _limit(run: ModelRun, results: Results) -> str:
    """The backend's documented limit, if for that it was not given the departing nodes alone."""
    for replay in results.replays:
        if (replay.backend, replay.result) == (run.backend, "unsupported") and replay.source == source_of(run):
            return replay.detail
    return ""


def source_of(run: ModelRun) -> str:
    """The name of the case that is made of a departure."""
    return f"{', '.join(run.nodes)}, on the data of the whole model"
