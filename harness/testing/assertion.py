"""Holds a result to the oracle, in a user's own test."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from convfuzz.harness.adapter import Output
from convfuzz.harness.adapter.user_options import arithmetic_in, declarable_beside
from convfuzz.harness.backends.fn.worker.arrays import as_typed
from convfuzz.harness.execution import compare
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.triage.identify.describe import describe, number
from convfuzz.harness.triage.identify.titles import ON_ROUNDING
from convfuzz.oracles import Case, Expected, Invalid, Unspecified, judge
from convfuzz.oracles.model import DTYPES

_SHOWN = 4


def assert_conforms(case: Case, output: Any, *, arithmetic: str | Sequence[str] = ()) -> None:
    """Raise `AssertionError` unless `output` has the oracle's type, shape and values, within its tolerance.

    It is an array or a tensor, or else the case's outputs in a list, a tuple or a dict by name. No output conforms to
    an invalid case. For an unspecified one, any of the defensible results does.
    """
    __tracebackhide__ = True
    if not isinstance(case, Case):
        raise TypeError(f"the first argument must be a Case, not {type(case).__name__}")
    declared = arithmetic_in({"arithmetic": arithmetic})
    verdict = judge(case, arithmetic=declared)
    if isinstance(verdict, Invalid):
        raise AssertionError(f"The case should be refused. It breaks this rule: {verdict.rule.text}.\n{describe(case)}")
    outputs = _by_name([name for name in case.outputs if name], output)
    if isinstance(verdict, Unspecified):
        if not verdict.readings:
            return
        verdict = compare.nearest_reading(case, verdict.readings, outputs)
    if found := compare.first_mismatch(case, verdict, outputs):
        kind, name = found
        complaint = _complaint(kind, name, verdict.outputs[name], outputs.get(name))
        if JudgedCase(case).is_rounding(outputs, declarable_beside(declared)):
            complaint += f"\nIt rounds more than a direct sum may. {ON_ROUNDING}"
        raise AssertionError(f"{complaint}\n{describe(case)}")


def _by_name(names: Sequence[str], given: Any) -> dict[str, Output]:
    __tracebackhide__ = True
    if isinstance(given, Mapping):
        return {name: _output(value) for name, value in given.items() if name in names}
    is_several = isinstance(given, list | tuple) and all(hasattr(each, "__array__") for each in given)
    values = given if is_several else [given]
    if len(values) > len(names):
        raise AssertionError(f"There are {len(values)} outputs, and the case has only {', '.join(names)}.")
    return dict(zip(names, map(_output, values), strict=False))


def _output(value: Any) -> Output:
    if (typed := as_typed(value)) is None:
        return Output("None" if value is None else type(value).__name__, None)
    dtype, data = typed
    return Output(dtype, data.shape, data.view(DTYPES[dtype]) if dtype in DTYPES else None)


def _complaint(kind: str, name: str, expected: Expected, output: Output | None) -> str:
    if output is None:
        return f"The output {name} is missing."
    if kind == "wrong_dtype":
        return f"{name} has the type {output.dtype}, and should have {expected.dtype}."
    if kind == "wrong_shape":
        return f"{name} has the shape {output.shape}, and should have {expected.shape}."
    assert expected.values is not None
    assert output.values is not None
    wrong = np.argwhere(compare.outside(expected, output.values))
    lines = [f"{name} is wrong in {len(wrong):,} of {output.values.size:,} elements:"]
    for place in map(tuple, wrong[:_SHOWN].tolist()):
        bound = 0 if expected.bound is None else np.broadcast_to(expected.bound, expected.shape)[place]
        right = number(expected.values[place]) + (f" ± {bound:.2g}" if bound else "")
        lines.append(f"  {name}{list(place)} is {number(output.values[place])}, and should be {right}")
    return "\n".join(lines)
