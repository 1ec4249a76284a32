"""Counts a unit's trials into a results record."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from math import prod

import numpy as np

from convfuzz.harness.adapter import Outcome, Output, Variant
from convfuzz.harness.execution import compare
from convfuzz.harness.execution.judging import JudgedCase, Trial
from convfuzz.harness.execution.suspects import suspected_paths
from convfuzz.harness.triage.identify.describe import describe, number
from convfuzz.oracles.model import Unspecified, Valid, Verdict
from convfuzz.reports.record import BackendResults, Cell, Divergence, Extension, Fusion, Results, RuleTally, Tally
from convfuzz.strategies.catalog import chain_of

from .tags import TAGS, tag_indices

_COLUMNS = {"pass": 0, "unspecified": 2, "unsupported": 3, "inconclusive": 4, "harness_error": 4}
_ANSWERS = ("pass", "unspecified", "wrong_value", "wrong_shape", "wrong_dtype")
_FAILED = 1
_SHOWN_VALUES = 8
_TINY_ELEMENTS = 1 << 16
_TINY_ARGUMENT = 256


def tally(results: Results, trials: Mapping[str, list[Trial]]) -> None:
    """`trials` holds each backend's trials of generated or replayed cases."""
    results.features = list(TAGS)
    traits: dict[JudgedCase, tuple[str, list[int]]] = {}
    by_case: dict[JudgedCase, dict[str, Trial]] = defaultdict(dict)
    for spec, done in trials.items():
        backend = results.backends.setdefault(spec, BackendResults())
        rows = defaultdict(list)
        starved: Counter[str] = Counter()
        for trial in done:
            judged = trial.judged
            if judged not in traits:
                tags = tag_indices(judged.case, judged.verdict, judged.node_views)
                traits[judged] = "+".join(chain_of(judged.case)), tags
            chain, tags = traits[judged]
            rows[chain].append((_COLUMNS.get(trial.result, _FAILED), tags))
            _count(results, backend, trial)
            if trial.result == "inconclusive" and not (trial.is_too_loose or trial.is_too_slow) and _is_tiny(judged):
                starved[chain] += 1
            if trial.result in _ANSWERS and _choice(judged.verdict):
                by_case[judged][spec] = trial
        backend.operators = {chain: _cell(cases, starved[chain]) for chain, cases in rows.items()}
    results.divergences = _divergences(by_case)


def _is_tiny(judged: JudgedCase) -> bool:
    """A bad case has no result to measure, and a small one may take a large buffer, so the arguments count too."""
    sizes = [judged.elements, *(prod(filter(None, shape)) for shape in judged.verdict.shapes.values())]
    arguments = [int(value) for name, value in judged.features.items() if name.endswith("largest argument")]
    return max(sizes) <= _TINY_ELEMENTS and max(arguments, default=0) <= _TINY_ARGUMENT


def _count(results: Results, backend: BackendResults, trial: Trial) -> None:
    if trial.result == "harness_error":
        results.harness_errors += 1
        results.errors = [*results.errors[:2], f"{describe(trial.judged.case)}\n{trial.reason}"]
    elif trial.result == "unsupported":
        backend.unsupported[trial.reason] = backend.unsupported.get(trial.reason, 0) + 1
    elif trial.is_too_loose:
        backend.too_loose += 1
    elif trial.is_judged:
        backend.executions += 1
        backend.emulated += trial.emulated
        for path in trial.paths:
            backend.paths[path] = backend.paths.get(path, 0) + 1
        for path in suspected_paths(trial, trial.failures) if trial.failures else ():
            backend.failed_paths[path] = backend.failed_paths.get(path, 0) + 1
        for extension in trial.extensions:
            backend.extensions.setdefault(extension.name, Extension(extension.evidence)).count += 1
        if trial.rejection:
            backend.rejections += 1
            backend.unclassified += trial.rejection[0] is None
    for variant, outcome in trial.runs:
        if outcome.status != "unsupported":
            backend.variants[variant.name] = backend.variants.get(variant.name, 0) + 1
        for name, fired in outcome.fusions.items():
            fusion = backend.fusions.setdefault(name, Fusion())
            fusion.sampled += 1
            fusion.fired += fired
    if len(rules := trial.judged.rules) == 1:
        _count_rule(backend.rules.setdefault(rules[0], RuleTally()), trial)


def _count_rule(rule: RuleTally, trial: Trial) -> None:
    if trial.result == "unsupported":
        rule.unsupported += 1
    elif trial.result == "accepted_invalid":
        rule.accepted += 1
    elif trial.result in ("crash", "hang", "memory"):
        rule.died += 1
    elif trial.is_judged and trial.rejection:
        name = str(trial.rejection[0] or "unclassified")
        rule.rejected[name] = rule.rejected.get(name, 0) + 1
        rule.messages.setdefault(name, trial.rejection[1][:600])


def _cell(cases: list[tuple[int, list[int]]], starved: int) -> Cell:
    has = np.zeros((len(cases), len(TAGS)), np.float32)
    has[[row for row, (_, tags) in enumerate(cases) for _ in tags], [tag for _, tags in cases for tag in tags]] = 1
    columns = np.eye(5, dtype=np.float32)[[column for column, _ in cases]]
    counts = (has.T @ columns).astype(int).tolist()
    executed = has[columns[:, :3].any(axis=1)]
    present = np.flatnonzero(has.any(axis=0)).tolist()
    masks = np.packbits(executed[:, present].T @ executed > 0, axis=1, bitorder="little")
    return Cell(
        Tally(*columns.sum(axis=0).astype(int).tolist()),
        {TAGS[tag]: Tally(*counts[tag]) for tag in present},
        {
            TAGS[tag]: text
            for tag, mask in zip(present, masks, strict=True)
            if (text := mask[::-1].tobytes().hex().lstrip("0"))
        },
        starved,
    )


def _choice(verdict: Verdict) -> str:
    """What the specification leaves to the backend, if anything."""
    if isinstance(verdict, Unspecified):
        return verdict.reason
    results = verdict.outputs.values() if isinstance(verdict, Valid) else ()
    return next((result.alternatives.reason for result in results if result.alternatives), "")


def _divergences(by_case: Mapping[JudgedCase, Mapping[str, Trial]]) -> list[Divergence]:
    """A wrong answer is listed beside the others, but it takes two that are not wrong to make a divergence."""
    found: dict[tuple[tuple[str, ...], str], Divergence] = {}
    counts: Counter[tuple[tuple[str, ...], str]] = Counter()
    for judged, trials in by_case.items():
        sound = [trial for trial in trials.values() if not trial.failures]
        if all(_agree(sound[0], other) for other in sound[1:]):
            continue
        key = chain_of(judged.case), _choice(judged.verdict)
        counts[key] += 1
        if key not in found or judged.elements < found[key].size:
            behaviours = {spec: _behaviour(trial) for spec, trial in trials.items()}
            found[key] = Divergence(list(key[0]), key[1], 0, describe(judged.case), judged.elements, behaviours)
        found[key].count = counts[key]
    return list(found.values())


def _answer(trial: Trial) -> tuple[Variant, Outcome]:
    failure = next(iter(trial.failures), None)
    return (failure.variant, failure.outcome) if failure else trial.runs[0]


def _shown_output(trial: Trial) -> Output | None:
    """The first result, or in a valid case the first of which an element has several right values."""
    outputs, verdict = _answer(trial)[1].outputs, trial.judged.verdict
    if isinstance(verdict, Valid):
        return outputs.get(next(name for name, result in verdict.outputs.items() if result.alternatives))
    return next(iter(outputs.values()), None)


def _agree(first: Trial, second: Trial) -> bool:
    mine, theirs = _shown_output(first), _shown_output(second)
    if mine is None or theirs is None:
        return mine is theirs or isinstance(first.judged.verdict, Valid)
    has_values = mine.values is not None and theirs.values is not None
    if has_values and mine.shape == theirs.shape and not compare.alike_in_kind(mine, theirs):
        return False
    if (expected := compare.as_expected(first.judged.case, mine)) is None:
        return mine.shape == theirs.shape or None in (*(mine.shape or [None]), *(theirs.shape or [None]))
    return compare.mismatch(expected, theirs) is None


def _behaviour(trial: Trial) -> str:
    variant, outcome = _answer(trial)
    if (output := _shown_output(trial)) is None:
        return "does not give that result" if outcome.status == "ok" else f"rejects: {outcome.message[:600]}"
    text = f"returns {output.dtype}{list(output.shape or ())}"
    if output.values is not None and output.values.size:
        shown = [number(value) for value in output.values.ravel()[:_SHOWN_VALUES]]
        if output.values.size > _SHOWN_VALUES:
            shown.append("...")
        text += f" = [{', '.join(shown)}]"
    if trial.failures:
        return f"{text}, which is wrong"
    reading = trial.readings.get(variant.name)
    return f"{text}, as if {reading.text}" if reading and reading.text else text
