"""Right answers, and the wrong ones that a faulty kernel would give instead."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random
from unittest.mock import patch

import numpy as np

from convfuzz.oracles import Case, Tensor, Valid, judge
from convfuzz.oracles.model import DTYPES, Array, is_float
from convfuzz.oracles.numerics import Taps
from convfuzz.oracles.operators import Family, traits_of

Answer = dict[str, Array]
SPOILS = ("zeros", "dropped tap", "dropped channel", "shift by one")


def answer(case: Case) -> Answer:
    """Each result of the oracle, rounded once to its type."""
    verdict = judge(case)
    if not isinstance(verdict, Valid):
        return {}
    results = {}
    with np.errstate(all="ignore"):
        for name, expected in verdict.outputs.items():
            if (values := expected.values) is not None:
                if others := expected.alternatives:  # Their middle is no right answer.
                    values = np.where(others.where, others.values[0], values)
                is_between_integers = expected.bound is not None and "int" in expected.dtype
                results[name] = (np.rint(values) if is_between_integers else values).astype(DTYPES[expected.dtype])
    return results


def spoiled_answers(case: Case, right: Answer, random: Random) -> Iterator[tuple[str, Answer]]:
    """Each spoil that the case allows, with what it makes of some or all of the results."""
    yield "zeros", {name: np.zeros_like(values) for name, values in right.items()}
    yield "shift by one", {name: _shifted(values) for name, values in right.items()}
    if all(values.size for values in right.values()):
        yield "dropped tap", _without_a_tap(case, right, random)
        yield "dropped channel", _without_a_channel(case, right, random)


def _shifted(values: Array) -> Array:
    long_axes = [axis for axis, size in enumerate(values.shape) if size > 1]
    return np.roll(values, 1, long_axes[-1]) if long_axes else values


def _zeroed(values: Array, where: tuple) -> Array:
    values = np.array(values)
    values[where] = 0
    return values


def _source(case: Case, name: str) -> str:
    """The case's own tensor from which a node's input is made."""
    for node in reversed(case.nodes):
        if name in node.outputs:
            name = node.inputs[0]
    return name


def _with_zeros(case: Case, name: str, where: tuple) -> Case:
    tensor = replace(case.tensors[name], data=_zeroed(case.tensors[name].data, where))
    return replace(case, tensors={**case.tensors, name: tensor})


def _without_a_tap(case: Case, right: Answer, random: Random) -> Answer:
    for node in case.nodes:
        traits = traits_of(node)
        if traits.family is Family.CONVOLUTION:
            w = _source(case, node.inputs[traits.inputs.index("w")])
            tap = (..., *(random.randrange(size) for size in case.tensors[w].shape[2:]))
            # The weights' gradient does not read the weights. There the tap is left unwritten.
            unwritten = {name: _zeroed(values, tap) for name, values in right.items() if name == f"gradient: {w}"}
            return answer(_with_zeros(case, w, tap)) | unwritten
    return _with_a_tap_skipped(case, random.random())


def _with_a_tap_skipped(case: Case, place: float) -> Answer:
    """The oracle's own answer, when every window reads padding for one of its taps and gives it nothing back."""
    gather, scatter = Taps.gather, Taps.scatter

    def gather_fewer(taps: Taps, x: Array, fill: float = 0) -> Array:
        columns = gather(taps, x, fill)
        # A maximum pads with -inf, which no integer type holds. The least element loses to all others too.
        columns[:, int(place * len(taps.table))] = x.min() if fill == -np.inf and x.size else fill
        return columns

    def scatter_fewer(taps: Taps, columns: Array) -> Array:
        return scatter(taps, _zeroed(columns.reshape(-1, *taps.table.shape), np.s_[:, int(place * len(taps.table))]))

    with patch.object(Taps, "gather", gather_fewer), patch.object(Taps, "scatter", scatter_fewer):
        return answer(case)


def _without_a_channel(case: Case, right: Answer, random: Random) -> Answer:
    """The outputs lose a channel of the input, and the gradients one of the output's gradient."""
    x, y = _source(case, case.nodes[-1].inputs[0]), right.get(case.outputs[0])
    if y is None or min(case.tensors[x].rank, y.ndim) < 2 or not case.tensors[x].data.size:
        return {}
    forward = replace(case, upstream=None)
    results = answer(_with_zeros(forward, x, np.s_[:, random.randrange(case.tensors[x].shape[1])]))
    if case.upstream is not None and is_float(case.upstream.dtype):
        upstream = _zeroed(np.resize(case.upstream.data, y.shape), np.s_[:, random.randrange(y.shape[1])])
        results = answer(replace(case, upstream=Tensor(upstream.ravel()))) | results
    return results
