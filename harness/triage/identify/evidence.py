"""Fills a finding with what a maintainer needs to see."""

from dataclasses import replace

import numpy as np

from convfuzz.harness.adapter import Adapter, Output, Symptom, Variant
from convfuzz.harness.execution import deaths
from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.compare import mismatch, outside
from convfuzz.harness.execution.judging import Failure, JudgedCase, Trial
from convfuzz.harness.execution.suspects import suspected_paths
from convfuzz.oracles.model import Array, Expected, Invalid, Shape, Valid
from convfuzz.reports.record import Excerpt, Finding

from . import wording
from .describe import describe, number, one_line
from .faults import fault_of
from .specification import broken_sentences
from .survey import INSTRUCTION_SET, Survey

_ROWS, _COLUMNS = 8, 12
_SHOWN = 4
_BRIEF = 200


def with_evidence(finding: Finding, backend: Backend, trial: Trial, found: Survey) -> Finding:
    """`trial` ran the finding's case under all the kernels. Variants that the survey speaks for are not listed."""
    judged, failure = trial.judged, found.failure
    outcome = failure.outcome
    listed = {each.name for each, _ in trial.runs if _is_beside(each, failure.variant)}
    failing = [
        each.variant.name for each in trial.failures if each.kind == failure.kind and each.variant.name in listed
    ]
    troubled = {each.variant.name for each in trial.failures}
    troubled |= {name for name in trial.loose_variants if trial.may_hide(failure, name)}
    ran = (variant.name for variant, result in trial.runs if result.status in ("ok", "rejected"))
    output, expected = outcome.outputs.get(failure.output), failure.expected
    wrong = 0
    if failure.kind == "wrong_value" and output and expected and output.values is not None:
        wrong = int(outside(expected, output.values).sum())
    frames = deaths.backtrace(outcome)
    if outcome.signal and not frames and backend.restarts_quickly:
        traced = backend.probe(judged, variant=failure.variant.name, backtrace=True)
        frames = next(filter(None, (deaths.backtrace(result) for _, result in traced.runs)), [])
    call = backend.adapter.call(judged.case, judged.verdict)
    right, got = _right_and_got(judged, failure, backend.adapter)
    verdict = (failure.meaning or judged).verdict_under(failure.variant.arithmetic)
    level_matters = INSTRUCTION_SET in found.passes_under
    preamble = backend.adapter.preamble(failure.variant, failure.kind, level_matters=level_matters)
    symptom = Symptom(failure.kind, failure.variant, outcome, finding.summary, backend.details, preamble)
    return replace(
        finding,
        case=describe(judged.case),
        expected=wording.expectation(judged, failure),
        specification=broken_sentences(judged, failure) if backend.adapter.takes_models else [],
        observed=wording.observation(failure, wrong),
        excerpt=excerpt(failure.output, expected, output) if output and expected else None,
        variants=list(dict.fromkeys(failing)) or [failure.variant.name],
        fails_under=found.fails_under,
        passes_under=found.passes_under,
        passing_variants=[name for name in dict.fromkeys(ran) if name in listed - troubled],
        call=call.text if call else one_line(judged.case),
        right=right,
        got=got,
        paths=suspected_paths(trial, [failure, *(each for each in trial.failures if each.kind == failure.kind)]),
        emulated=trial.emulated,
        signal=outcome.signal,
        stderr=outcome.stderr,
        backtrace=frames,
        reproducers=backend.adapter.reproducers(judged.case, verdict, symptom),
    )


def _is_beside(variant: Variant, failing: Variant) -> bool:
    """Whether it differs in its kernels alone, or in the guard pages on its inputs."""
    own, other = variant.circumstances, failing.circumstances
    if own is None:
        return not failing.is_confined
    if other is None:
        return not variant.is_confined and not variant.guards_heap
    return own._replace(kernels=other.kernels, gradients=other.gradients, engine=other.engine) == other


def _right_and_got(judged: JudgedCase, failure: Failure, adapter: Adapter) -> tuple[str, str]:
    """In a few words each."""
    outcome, verdict = failure.outcome, judged.verdict
    name = failure.output or next(iter(judged.case.outputs), "")
    expected, output = failure.expected, outcome.outputs.get(name)
    if expected and output and (failure.kind == "wrong_value" or _is_partly_unwritten(failure, expected, output)):
        assert expected.values is not None
        assert output.values is not None
        wrong = np.argwhere(outside(expected, output.values))[:_SHOWN]
        places = [tuple(index) for index in wrong.tolist()]
        where = f"{name}{list(places[0])}" if places[0] else name
        more = " and further on" if len(places) > 1 else ""
        right, got = (
            ", ".join(number(values[place]) for place in places) for values in (expected.values, output.values)
        )
        return f"{right} at {where}{more}", f"{got}. {failure.remark}" if failure.kind == "memory" else got
    if isinstance(verdict, Valid):
        expected = expected or verdict.outputs.get(name)
    if expected:
        right = f"{expected.dtype}{list(expected.shape)}" + (", or an error" if failure.reading else "")
    elif isinstance(verdict, Invalid):
        right = f"an error for {fault_of(verdict.rule)}"
    else:
        right = "an error" if failure.kind == "accepted_invalid" else "an error, or a result made from the input"
    if outcome.status == "rejected":
        return right, " ".join(adapter.gist(outcome.message).split())[:_BRIEF]
    if output is None:
        return right, " ".join(outcome.message.split())[:_BRIEF] or f"no output {name}"
    got = output.dtype + ("" if output.shape is None else str(list(output.shape)).replace("None", "?"))
    if failure.kind in ("memory", "wrong_value") and output.values is not None:
        got = f"{name} = {_first_values(output.values)}"
        if expected and expected.values is not None:
            right = f"{name} = {_first_values(expected.values)}"
    return right, f"{got}. {failure.remark}" if failure.remark and failure.kind != "accepted_invalid" else got


def _is_partly_unwritten(failure: Failure, expected: Expected, output: Output) -> bool:
    """The first elements may then all be right."""
    return failure.kind == "memory" and mismatch(expected, output) == "wrong_value"


def _first_values(values: Array) -> str:
    more = ", …" if values.size > _SHOWN else ""
    return f"[{', '.join(map(number, values.ravel()[:_SHOWN]))}{more}]"


def excerpt(name: str, expected: Expected, output: Output) -> Excerpt | None:
    if output.shape is None or None in output.shape:
        return None
    found = Excerpt(name, list(expected.shape), [size or 0 for size in output.shape])
    if expected.values is None or output.values is None:
        return found
    if output.shape != expected.shape:
        due, actual = (_window(values, [0] * values.ndim) for values in (expected.values, output.values))
        return replace(found, expected=_text(due), actual=_text(actual))
    with np.errstate(all="ignore"):
        error = np.abs(output.values.astype(np.float64) - expected.values.astype(np.float64))
        finite = np.isfinite(error) & (error > 0)
        error = np.where(finite, error / error.max(where=finite, initial=np.finfo(np.float64).tiny), 1.0)
    excess = np.where(outside(expected, output.values), error, 0.0)
    origin = [int(index) for index in np.unravel_index(excess.argmax(), excess.shape)] if excess.size else []
    for axis, size in _shown_axes(excess.shape).items() if origin else ():
        origin[axis] = max(0, min(origin[axis] - size // 2, excess.shape[axis] - size))
    return replace(
        found,
        origin=origin,
        axes=sorted(_shown_axes(excess.shape)),
        expected=_text(_window(expected.values, origin)),
        actual=_text(_window(output.values, origin)),
        excess=_window(excess, origin).tolist(),
    )


def _shown_axes(shape: Shape) -> dict[int, int]:
    """The last two axes that are longer than 1, and how much of each is shown."""
    long = [axis for axis, size in enumerate(shape) if size > 1]
    return dict(zip(reversed(long), (_COLUMNS, _ROWS), strict=False))


def _window(values: Array, origin: list[int]) -> Array:
    if not values.size:
        return np.empty((0, 0))
    shown = _shown_axes(values.shape)
    index = tuple(slice(start, start + shown[axis]) if axis in shown else start for axis, start in enumerate(origin))
    return np.atleast_2d(values[index])


def _text(window: Array) -> list[list[str]]:
    return [list(map(number, row)) for row in window]
