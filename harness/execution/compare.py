"""Compares a backend's outputs with the oracle's: the type, then the shape, then the values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod

import numpy as np

from convfuzz.corpus.features import values_of
from convfuzz.harness.adapter import Output
from convfuzz.oracles.model import (
    NAMES,
    Array,
    Case,
    Expected,
    Invalid,
    Reading,
    Unspecified,
    Valid,
    Verdict,
    gradient_name,
    is_float,
)
from convfuzz.oracles.node_view import NodeView
from convfuzz.oracles.numerics.numbers import FORMATS
from convfuzz.oracles.operators import traits_of

# Where nothing fixes the result there is no bound to derive, so two runs of one backend need only agree roughly.
_ROUGHLY = {"float64": 1e-6, "float32": 1e-3, "float16": 2**-5, "bfloat16": 2**-3}
# ONNX's own test data is written to this many digits. It decides a warning, never a finding.
_STORED_PRECISION = 1e-3
# So many bytes do not equal the allocator's fill pattern by chance.
_TELLING_BYTES = 4


def mismatch(expected: Expected, output: Output) -> str | None:
    """The kind of finding that `output` deserves, if any."""
    if output.dtype and output.dtype != expected.dtype:
        return "wrong_dtype"
    if output.shape is not None and output.shape != expected.shape:
        pairs = zip(output.shape, expected.shape, strict=False)
        if len(output.shape) != len(expected.shape) or any(size not in (None, due) for size, due in pairs):
            return "wrong_shape"
    if expected.values is None or output.values is None:
        return None
    if expected.values.dtype == output.values.dtype and expected.values.tobytes() == output.values.tobytes():
        return None
    return "wrong_value" if outside(expected, output.values).any() else None


def first_mismatch(case: Case, verdict: Valid, outputs: Mapping[str, Output]) -> tuple[str, str] | None:
    """The kind and the output's name. A second run and gradients are checked if the backend gave them."""
    for name, expected in verdict.outputs.items():
        if name in outputs:
            if kind := mismatch(expected, outputs[name]):
                return kind, name
        elif name in case.outputs:
            return "wrong_shape", name
    return None


def nearest_reading(case: Case, readings: Sequence[Reading], outputs: Mapping[str, Output]) -> Reading:
    """The one that the outputs follow, or else the one from which they differ least."""

    def distance(reading: Reading) -> tuple[int, int]:
        if (found := first_mismatch(case, reading, outputs)) is None:
            return 0, 0
        kind, name = found
        if name not in case.outputs:
            return 1, 0
        if kind != "wrong_value" or (values := outputs[name].values) is None:
            return 3, 0
        return 2, int(outside(reading.outputs[name], values).sum())

    return min(readings, key=distance)


def missed_reading(case: Case, verdict: Verdict, outputs: Mapping[str, Output]) -> Reading | None:
    """The nearest reading, if the outputs are those of none."""
    if not (outputs and isinstance(verdict, Unspecified) and verdict.readings):
        return None
    reading = nearest_reading(case, verdict.readings, outputs)
    return reading if first_mismatch(case, reading, outputs) else None


def is_slightly_off(expected: Expected, output: Output | None, operands: Sequence[Array]) -> bool:
    """Whether its errors are small beside the largest result, or the largest product if the terms cancel."""
    if output is None or output.values is None or expected.values is None or output.shape != expected.shape:
        return False

    def peak(values: Array) -> float:
        return float(np.abs(values.astype(np.float64)).max(initial=0))

    share = 2**-4 if expected.dtype in ("float16", "bfloat16") else 2**-8
    with np.errstate(all="ignore"):
        error = peak(output.values.astype(np.float64) - expected.values.astype(np.float64))
    return error <= share * max(peak(expected.values), prod(map(peak, operands))) < np.inf


def loose_results(case: Case, verdict: Valid, outputs: Mapping[str, Output]) -> list[str]:
    """The results that the backend gave and that would also have passed if they were wrong.

    A MaxPool's indices do not count: where its maxima tie, the specification itself leaves them open.
    """
    loose = []
    for name, expected in verdict.outputs.items():
        was_given = name in outputs and outputs[name].values is not None
        is_too_large = expected.values is None and name in case.outputs
        if was_given and (is_too_large or (expected.too_loose and expected.dtype != "int64")):
            loose.append(name)
    return loose


def disagreement(verdict: Verdict, stored: Mapping[str, Array]) -> str | None:
    """Why outputs that were saved with a case cannot be right."""
    if isinstance(verdict, Invalid):
        return f"the case breaks {verdict.rule}, so it has no output"
    if not isinstance(verdict, Valid):
        return None
    for name, expected in verdict.outputs.items():
        if (values := stored.get(name)) is None:
            continue
        if expected.values is not None and is_float(expected.dtype):
            due = _wide(expected.values)
            slack = np.abs(np.nan_to_num(due, posinf=0, neginf=0)) * _STORED_PRECISION
            bound = slack if expected.bound is None else slack + expected.bound
            expected = replace(expected, values=due, bound=bound, alternatives=None)
        if kind := mismatch(expected, Output(NAMES[values.dtype], values.shape, values)):
            return f"{name} has a {kind.replace('_', ' ')}"
    return None


def outside(expected: Expected, actual: Array) -> Array:
    """Which elements are wrong."""
    values, bound = expected.values, expected.bound
    assert values is not None
    with np.errstate(all="ignore"):
        if bound is not None or values.dtype != actual.dtype or actual.dtype.kind not in "iufb":
            values, actual = values.astype(np.float64, copy=False), actual.astype(np.float64, copy=False)
        wrong: Array = np.asarray(actual != values)
        if wrong.any():
            wrong = wrong & ((actual == actual) | (values == values))
            if bound is not None:
                wrong = wrong & ~((np.abs(actual - values) <= bound) | np.isinf(bound))
        if others := expected.alternatives:
            near = (np.abs(actual - others.values) <= others.bound) | (actual == others.values)
            near |= np.isnan(actual) & np.isnan(others.values)
            wrong = wrong | (others.where & ~near.any(axis=0))
    return wrong


def has_foreign_values(output: Output, palette: Array) -> bool:
    """Whether an operator that only moves data returned a value that it was not given."""
    if output.values is None:
        return False
    with np.errstate(all="ignore"):
        values, allowed = output.values.astype(np.float64), palette.astype(np.float64)
    return not (np.isin(values, allowed) | (np.isnan(values) & np.isnan(allowed).any())).all()


def first_filled(case: Case, verdict: Verdict, outputs: Mapping[str, Output], fill: bytes) -> tuple[str, float] | None:
    """The name of a result that holds the allocator's fill pattern, and the number that the pattern reads as."""
    for name, output in outputs.items():
        if (values := output.values) is None:
            continue
        raw = values.tobytes()
        for byte in fill:
            pattern = bytes([byte]) * values.itemsize
            if byte not in raw or pattern not in raw:  # The search for one byte is far quicker.
                continue
            value = np.frombuffer(pattern, values.dtype)[0]
            if value == -1:  # All bits set is also the index that an empty window gets.
                continue
            bits = np.dtype(f"u{values.itemsize}")
            filled = np.asarray(values.view(bits) == np.frombuffer(pattern, bits)[0])
            if filled.any() and _is_no_chance(case, verdict, outputs, name, filled):
                return name, value.item()
    return None


def _is_no_chance(case: Case, verdict: Verdict, outputs: Mapping[str, Output], name: str, filled: Array) -> bool:
    """In a narrow type the pattern is an everyday number, so there it only explains a result that is wrong anyway."""
    values = outputs[name].values
    assert values is not None
    is_wide = values.itemsize >= _TELLING_BYTES
    expected = verdict.outputs.get(name) if isinstance(verdict, Valid) else None
    if expected and mismatch(expected, outputs[name]) in ("wrong_dtype", "wrong_shape"):
        return False
    if expected is None or expected.values is None:
        given = [*case.tensors.values(), case.upstream]
        if any(tensor and values[filled][0].tobytes() in tensor.data.tobytes() for tensor in given):
            return False
        return is_wide or bool(filled.all() and breaks_adjointness(case, outputs))
    wrong = outside(expected, values)
    if is_wide:
        free = expected.bound is not None and np.isinf(expected.bound)
        return bool((filled & (wrong | free)).any())
    enough = _TELLING_BYTES if values.itemsize == 1 else 1
    return bool(wrong.sum() >= enough and filled[wrong].all())


def as_expected(case: Case, output: Output) -> Expected | None:
    """What a backend's own plain run leads one to expect of its optimised run, if the case's data are finite."""
    if output.values is None or not all(np.isfinite(_wide(tensor.data)).all() for tensor in case.tensors.values()):
        return None
    values = _wide(output.values)
    ordinary = np.abs(values) < 2.0**100  # An empty window gives NaN, -inf or the lowest number, all meaning "nothing".
    if is_float(output.dtype):
        slack = _ROUGHLY.get(output.dtype, 0.25) * np.abs(values).max(where=ordinary, initial=1.0)
    else:
        slack = float(any(traits_of(node).quantises for node in case.nodes))
    return Expected(output.dtype, values.shape, values, np.where(ordinary, slack, np.inf))


def alike_in_kind(first: Output, second: Output) -> bool:
    """Whether two results of one shape have their NaNs, and their infinities, in the same places."""
    assert first.values is not None
    assert second.values is not None
    mine, theirs = _wide(first.values), _wide(second.values)
    return all(np.array_equal(test(mine), test(theirs)) for test in (np.isnan, np.isinf))


def breaks_adjointness(case: Case, outputs: Mapping[str, Output]) -> bool:
    """Whether, for an operator that is linear in its first input, <y, g> differs from <x, gradient of x>."""
    if case.upstream is None or len(case.nodes) != 1 or not traits_of(case.nodes[0]).linear:
        return False
    node = case.nodes[0]
    result, gradient = outputs.get(case.outputs[0]), outputs.get(gradient_name(node.inputs[0]))
    has_offset = any(is_float(case.tensors[name].dtype) for name in node.inputs[2:] if name) or node.attrs.get("value")
    if has_offset or result is None or gradient is None or result.values is None or gradient.values is None:
        return False
    if any(values_of(tensor) in ("huge", "non-finite") for tensor in case.tensors.values() if is_float(tensor.dtype)):
        return False
    x = _wide(case.tensors[node.inputs[0]].data)
    if gradient.values.shape != x.shape:
        return True
    with np.errstate(all="ignore"):
        left = _wide(result.values) * np.resize(_wide(case.upstream.data), result.values.shape)
        right = x * _wide(gradient.values)
        scale = np.abs(left).sum() + np.abs(right).sum() + 1
        return bool(abs(left.sum() - right.sum()) > _ROUGHLY.get(result.dtype, 1) * scale)


def loses_gradient(case: Case, outputs: Mapping[str, Output]) -> bool:
    """Whether, for a valid max pool, a plane's gradient does not add up to its upstream gradient.

    Tied maxima may share a window's gradient in any way, but they get it once between them.
    """
    if case.upstream is None or len(case.nodes) != 1 or not traits_of(case.nodes[0]).selects:
        return False
    view = NodeView(case, 0, {})
    result, gradient = outputs.get(case.outputs[0]), outputs.get(gradient_name(view.inputs["x"]))
    if result is None or gradient is None or result.values is None or gradient.values is None:
        return False
    source = case.tensors[view.inputs["x"]]
    form, x = FORMATS[source.dtype], _wide(source.data)
    # The lowest number may tie with padding.
    if not (result.values.size and (np.abs(x) < form.largest).all()):
        return False
    planes = prod(x.shape[: x.ndim - len(view.spatial)])
    with np.errstate(all="ignore"):
        given = np.resize(_wide(case.upstream.data).astype(result.values.dtype), result.values.shape)
        upstream = _wide(given).reshape(planes, -1)
        mass, roundings = np.abs(upstream).sum(axis=1), upstream.shape[1] + 1
        bound = roundings * (2 * form.unit * mass + form.normal)
        difference = _wide(gradient.values).reshape(planes, -1).sum(axis=1) - upstream.sum(axis=1)
        return bool((~(np.abs(difference) <= bound) & (mass + bound < form.largest)).any())


def _wide(values: Array) -> Array:
    with np.errstate(all="ignore"):
        return values.astype(np.float64)
