"""Adding results together: units of work into a run, and runs into one report."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import count
from typing import TypeVar

from convfuzz.corpus.severity import THRESHOLDS, reaches

from .causes import regroup
from .record import BackendResults, Cell, Extension, Finding, Fixed, Fusion, LeftOut, Results, RuleTally, Tally
from .repeats import without_repeats
from .status import gone, history_key
from .text import listed
from .validity import own_problems

MOST_ERRORS = 20
MOST_WARNINGS = 200
MOST_REASONS = 200
OTHER_REASONS = "other reasons"

T = TypeVar("T")


def absorb(total: Results, part: Results) -> None:
    """Add `part` to `total`, which afterwards shares no object with it. `total` keeps its `fail_on` and history."""
    total.cases += part.cases
    total.geometries += part.geometries
    total.value_sets += part.value_sets
    total.harness_errors += part.harness_errors
    total.untriaged += part.untriaged
    total.unexplained += part.unexplained
    _extend_distinct(total.closed, part.closed)
    total.baseline = total.baseline or part.baseline
    total.model = total.model or deepcopy(part.model)
    _extend_distinct(total.operators, part.operators)
    _extend_distinct(total.errors, part.errors, MOST_ERRORS)
    _extend_distinct(total.warnings, part.warnings, MOST_WARNINGS)
    bits = _join_vocabularies(total.features, part.features)
    for spec, backend in part.backends.items():
        _add_backend(total.backends.setdefault(spec, BackendResults()), backend, bits)
    unavailable = part.unavailable | total.unavailable
    total.unavailable = {spec: why for spec, why in unavailable.items() if spec not in total.backends}
    total.replays.extend(replace(replay) for replay in part.replays)
    total.sessions.extend(deepcopy(part.sessions))
    _add_findings(total.findings, part.findings)
    _add_entries(total.fixed, part.fixed)
    _add_entries(total.unseen, part.unseen)
    _add_divergences(total, part)
    _add_sweeps(total, part)


def merge(parts: Sequence[Results]) -> Results:
    """The results of shards, or of different machines, as one. Different builds under one SPEC get a column each."""
    total = Results(merged=True)
    parts = _told_apart(without_repeats(parts))
    for part in parts:
        absorb(total, part)
        for name, reasons in _invalid_parts(part).items():
            _extend_distinct(total.invalid_parts.setdefault(name, []), reasons)
    for spec, backend in total.backends.items():
        backend.may_idle = all(part.backends[spec].may_idle for part in parts if spec in part.backends)
    names = {backend.name for backend in total.backends.values()}
    total.unavailable = {spec: why for spec, why in total.unavailable.items() if spec not in names}
    total.fail_on = max(
        (part.fail_on for part in parts), key=lambda each: _strictness(each, total), default=total.fail_on
    )
    total.history = deepcopy(max((part.history for part in parts), key=len, default=[]))
    total.replays = list({tuple(vars(replay).values()): replay for replay in total.replays}.values())
    total.fixed = gone(total.fixed, total)
    fixed = set(map(history_key, total.fixed))
    total.unseen = [entry for entry in gone(total.unseen, total) if history_key(entry) not in fixed]
    regroup(total)
    return total


def origins(parts: Sequence[Results]) -> dict[str, tuple[int, str]]:
    """For the `path` of each finding of `merge(parts)`, the position of the part that has its folder, and its path."""
    best: dict[str, tuple[int, Finding]] = {}
    parts = without_repeats(parts)
    for position, (part, renamed) in enumerate(zip(parts, _told_apart(parts), strict=True)):
        for finding, moved in zip(part.findings, renamed.findings, strict=True):
            if moved.path not in best or is_better(finding, best[moved.path][1]):
                best[moved.path] = position, finding
    return {path: (position, finding.path) for path, (position, finding) in best.items()}


def _invalid_parts(part: Results) -> dict[str, list[str]]:
    """Each part is judged alone, since the sums would hide its fault."""
    reasons = own_problems(part)
    if not reasons or _is_spare_shard(part):
        return part.invalid_parts
    shards = sorted({session.shard for session in part.sessions} - {""})
    name = f"shard {listed(shards)}" if shards else f"the run on {listed(list(part.backends) or ['no backend'])}"
    return {name: reasons} | part.invalid_parts


def _is_spare_shard(part: Results) -> bool:
    """A small sweep, which has no seed, may have fewer units of work than shards."""
    is_sweep_shard = any(session.shard and session.seed is None for session in part.sessions)
    return is_sweep_shard and not (part.cases or part.harness_errors)


def _strictness(threshold: str, results: Results) -> tuple[int, int]:
    """Kinds and severities have no common order, so the findings decide."""
    new = [finding for finding in results.findings if finding.status == "new"]
    return sum(reaches(threshold, finding.kind, finding.severity) for finding in new), THRESHOLDS.index(threshold)


def _extend_distinct(total: list[T], part: Iterable[T], most: int | None = None) -> None:
    total[:] = list(dict.fromkeys([*total, *part]))[:most]


def _add_counts(total: dict[str, int], part: Mapping[str, int]) -> None:
    for key, number in part.items():
        total[key] = total.get(key, 0) + number


def _join_vocabularies(total: list[str], part: list[str]) -> list[int] | None:
    """The bit in `total`'s masks for each bit in `part`'s, or None if they are the same."""
    if total[: len(part)] != part:
        _extend_distinct(total, part)
    return None if total[: len(part)] == part else [total.index(feature) for feature in part]


def _add_backend(total: BackendResults, part: BackendResults, bits: list[int] | None) -> None:
    total.version = total.version or part.version
    total.name = total.name or part.name
    total.details = part.details | total.details
    total.executions += part.executions
    total.rejections += part.rejections
    total.unclassified += part.unclassified
    total.offered += part.offered
    total.avoided += part.avoided
    total.emulated += part.emulated
    total.lost_workers += part.lost_workers
    total.too_loose += part.too_loose
    _add_counts(total.variants, part.variants)
    _add_counts(total.paths, part.paths)
    _add_counts(total.failed_paths, part.failed_paths)
    for reason, number in part.unsupported.items():
        fits = reason in total.unsupported or len(total.unsupported) < MOST_REASONS
        _add_counts(total.unsupported, {reason if fits else OTHER_REASONS: number})
    if part.left_out:
        total.left_out = total.left_out or LeftOut()
        _add_left_out(total.left_out, part.left_out)
    for op, cell in part.operators.items():
        _add_cell(total.operators.setdefault(op, Cell()), cell, bits)
    for rule, tally in part.rules.items():
        _add_rule(total.rules.setdefault(rule, RuleTally()), tally)
    for name, extension in part.extensions.items():
        total.extensions.setdefault(name, Extension(extension.evidence)).count += extension.count
    for name, fusion in part.fusions.items():
        kept = total.fusions.setdefault(name, Fusion())
        kept.sampled += fusion.sampled
        kept.fired += fusion.fired


def _add_left_out(total: LeftOut, part: LeftOut) -> None:
    _extend_distinct(total.features, part.features)
    _extend_distinct(total.operators, part.operators)
    total.by_operator = part.by_operator | total.by_operator
    _add_counts(total.cases, part.cases)


def _add_cell(total: Cell, part: Cell, bits: list[int] | None) -> None:
    total.total.add(part.total)
    total.starved += part.starved
    for feature, tally in part.features.items():
        if feature not in total.features:
            total.features[feature] = Tally()
        total.features[feature].add(tally)
    for feature, text in part.pairs.items():
        mask = int(text, 16)
        if bits is not None:
            mask = sum(1 << bit for position, bit in enumerate(bits) if mask >> position & 1)
        total.pairs[feature] = f"{mask | int(total.pairs.get(feature, '0'), 16):x}"


def _add_rule(total: RuleTally, part: RuleTally) -> None:
    _add_counts(total.rejected, part.rejected)
    total.messages = part.messages | total.messages
    total.accepted += part.accepted
    total.died += part.died
    total.unsupported += part.unsupported


def is_better(later: Finding, first: Finding) -> bool:
    """Of two sightings of one finding, the one that says more is kept. No part's verdict of "new" is lost."""
    return (later.status == "new", later.shrunk, not later.flaky) > (
        first.status == "new",
        first.shrunk,
        not first.flaky,
    )


def _add_findings(total: list[Finding], part: list[Finding]) -> None:
    if not part:
        return
    positions = {(finding.backend, finding.id): position for position, finding in enumerate(total)}
    for finding in part:
        position = positions.setdefault((finding.backend, finding.id), len(total))
        if position == len(total):
            total.append(deepcopy(finding))
            continue
        first = total[position]
        if is_better(finding, first):
            total[position] = replace(deepcopy(finding), count=first.count, found_after=first.found_after)
        total[position].count += finding.count


def _add_entries(total: list[Fixed], part: list[Fixed]) -> None:
    if not part:
        return
    held = set(map(history_key, total))
    distinct = {history_key(entry): entry for entry in part}
    total.extend(deepcopy(entry) for key, entry in distinct.items() if key not in held)


def _add_divergences(total: Results, part: Results) -> None:
    held = {(*divergence.ops, divergence.reason): divergence for divergence in total.divergences}
    for divergence in part.divergences:
        key = (*divergence.ops, divergence.reason)
        first = held.get(key)
        if first is None:
            held[key] = deepcopy(divergence)
            continue
        first.count += divergence.count
        if divergence.example and (divergence.size < first.size or not first.example):
            held[key] = replace(deepcopy(divergence), count=first.count)
    total.divergences = list(held.values())


def _add_sweeps(total: Results, part: Results) -> None:
    for sweep in part.sweeps:
        # Counts within other bounds are of other geometries: adding them up would claim a sweep that was never made.
        first = next((held for held in total.sweeps if (held.op, held.bounds) == (sweep.op, sweep.bounds)), None)
        if first is None:
            total.sweeps.append(deepcopy(sweep))
        else:
            first.valid += sweep.valid
            first.invalid += sweep.invalid
            first.unspecified += sweep.unspecified


def _build(backend: BackendResults) -> str:
    commit = backend.details.get("commit")
    return f"{backend.version} {commit}" if commit else backend.version


def _told_apart(parts: Sequence[Results]) -> list[Results]:
    """Shallow copies in which no column stands for two builds, and no folder for two findings."""
    builds = defaultdict(set)
    for part in parts:
        for spec, backend in part.backends.items():
            if backend.version:
                builds[spec.removesuffix(f" ({_build(backend)})")].add(_build(backend))
    paths: dict[tuple[str, str], str] = {}
    taken: set[str] = set()
    copies = []
    for part in parts:
        columns = {
            spec: f"{spec} ({_build(backend)})"
            for spec, backend in part.backends.items()
            if backend.version and len(builds[spec]) > 1
        }
        copy = _renamed(part, columns)
        for finding in copy.findings:
            key = finding.backend, finding.id
            if key not in paths:
                choices = (finding.path if number == 1 else f"{finding.path}-{number}" for number in count(1))
                paths[key] = next(path for path in choices if path not in taken)
                taken.add(paths[key])
            finding.path = paths[key]
        copies.append(copy)
    return copies


def _renamed(part: Results, names: Mapping[str, str]) -> Results:
    def column(spec: str) -> str:
        return names.get(spec, spec)

    return replace(
        part,
        baseline=column(part.baseline),
        backends={column(spec): backend for spec, backend in part.backends.items()},
        findings=[replace(finding, backend=column(finding.backend)) for finding in part.findings],
        replays=[replace(replay, backend=column(replay.backend)) for replay in part.replays],
        fixed=[replace(entry, backend=column(entry.backend)) for entry in part.fixed],
        unseen=[replace(entry, backend=column(entry.backend)) for entry in part.unseen],
        divergences=[
            replace(divergence, behaviours={column(spec): text for spec, text in divergence.behaviours.items()})
            for divergence in part.divergences
        ],
    )
