"""How many wrong answers the comparator catches, under the arithmetic that each backend declares.

No backend is started. Each generated case's right answer is spoiled, one result at a time, and judged as if a variant
of the backend had returned it. A spoil counts if it changes an element that the specification fixes.

The cases are a run's, whose data is mostly exact. Those of floats are tried again with dense, normally distributed
data, as in a trained model, where every result rests on its bound.
"""

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from random import Random
from typing import NamedTuple

import numpy as np
from spoiling import Answer, answer, spoiled_answers

from convfuzz.harness.adapter import Adapter, Outcome, Output, Variant
from convfuzz.harness.backends.registry import BUILT_IN, BackendSpec
from convfuzz.harness.execution.compare import outside
from convfuzz.harness.execution.judging import JudgedCase, Trial, assess
from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.oracles import Case, Expected, Tensor
from convfuzz.oracles.model import FLOATS, Arithmetic
from convfuzz.oracles.operators import Family
from convfuzz.strategies.batches import draw_batch, draw_layers
from convfuzz.strategies.catalog import CHAINS, chain_of

TARGET = 0.99

_BATCH = 256
_CASES_PER_LAYER = 128
_DATA = ("x", "w", "bias")
# One of each sort, for the adapters whose arithmetic depends on the kernel that ran.
_KERNELS = ("implicit_gemm", "fft2d_r2c_32x32", "winogradForwardData4x4", "winogradForwardData9x9_5x5")
_WITHOUT_VALUES = ("torch-meta", "onnx-shape-inference")
# What the workers of the most capable builds say of themselves.
_DETAILS = {"version": "24.11", "float16": "yes", "oneDNN types": "float32 float16 bfloat16"}
_TABLES = (("data", "backend"), ("data", "arithmetic", "dtype"), ("direction",), ("operator",), ("spoil",), ("data",))
_OPTIONS = {"onnx:": {"module": "any"}}


class Row(NamedTuple):
    """One answer to one case. `spoil` is empty for the right answer."""

    backend: str
    arithmetic: str
    data: str
    dtype: str
    operator: str
    direction: str
    spoil: str
    result: str


def adapters() -> dict[str, Adapter]:
    found = {}
    for name in *BUILT_IN, "onnx:":
        if name not in _WITHOUT_VALUES:
            found[name] = BackendSpec(name, name, options=_OPTIONS.get(name, {})).sketch()
            found[name].details = defaultdict(str, _DETAILS)
    return found


def generated(seed: int, count: int) -> Iterator[Case]:
    for index, start in enumerate(range(0, count, _BATCH)):
        size = min(_BATCH, count - start)
        layers = draw_layers(seed, index, size // _CASES_PER_LAYER, CHAINS)
        for case in draw_batch(seed, index, size - len(layers), CHAINS, "valid") + layers:
            yield replace(case, rerun={})


def with_dense_data(case: Case) -> Case:
    random = np.random.default_rng(list(case.digest))

    def dense(tensor: Tensor) -> Tensor:
        return replace(tensor, data=random.normal(size=tensor.shape).astype(tensor.data.dtype))

    floats = {name: dense(each) for name, each in case.tensors.items() if name in _DATA and each.dtype in FLOATS}
    return replace(case, tensors={**case.tensors, **floats}, upstream=case.upstream and dense(case.upstream))


def measure(cases: Iterable[Case], backends: dict[str, Adapter]) -> Counter[Row]:
    rows: Counter[Row] = Counter()
    for case in cases:
        rows.update(_rows(case, "drawn", backends))
        if _dtype(case) in FLOATS:
            rows.update(_rows(with_dense_data(case), "dense", backends))
    return rows


def _dtype(case: Case) -> str:
    dtype = case.tensors[case.nodes[0].inputs[0]].dtype
    return dtype if dtype in FLOATS else "others"


def _rows(case: Case, data: str, backends: dict[str, Adapter]) -> Iterator[Row]:
    judged, right = JudgedCase(case), answer(case)
    wrong = list(_wrong_answers(judged, right))
    labels = data, _dtype(case), "+".join(chain_of(case))
    results = {}
    for name, adapter in backends.items():
        for key, run in _distinct_runs(judged, adapter).items():
            arithmetic, direction = key
            if key not in results:
                results[key] = list(_results(judged, adapter, run, direction, right, wrong))
            yield from (Row(name, _named(arithmetic), *labels, direction, *each) for each in results[key])


def _named(arithmetic: Arithmetic) -> str:
    changed = [each.name for each in fields(arithmetic) if getattr(arithmetic, each.name) != each.default]
    return "+".join(name for name in changed if name != "loose_ties") or "direct"


def _wrong_answers(judged: JudgedCase, right: Answer) -> Iterator[tuple[str, str, np.ndarray]]:
    """The spoil, the result's name and its wrong values."""
    for spoil, results in spoiled_answers(judged.case, right, Random(judged.case.digest)):
        for name in (name for name in right if name in results):
            expected, values = judged.verdict.outputs[name], results[name]
            changed = outside(Expected(expected.dtype, expected.shape, right[name]), values)
            if (changed if expected.bound is None else changed & np.isfinite(expected.bound)).any():
                yield spoil, name, values


def _distinct_runs(judged: JudgedCase, adapter: Adapter) -> dict[tuple[Arithmetic, str], tuple[Variant, str]]:
    """A variant and a kernel for each arithmetic and direction."""
    try:
        adapter.request(judged.case, judged.verdict)
    except Unsupported:
        return {}
    convolves = any(view.operator.family is Family.CONVOLUTION for view in judged.node_views)
    runs = {}
    for variant in (each for each in adapter.variants(judged.case, judged.verdict) if not each.observes):
        direction = "gradients" if "gradients" in variant.name else "forward"
        for kernel in _KERNELS if convolves else _KERNELS[:1]:
            runs[adapter.arithmetic(judged.case, variant, Outcome("ok", paths=(kernel,))), direction] = variant, kernel
    return runs


def _results(
    judged: JudgedCase, adapter: Adapter, run: tuple[Variant, str], direction: str, right: Answer, wrong: list
) -> Iterator[tuple[str, str]]:
    """What the comparator says of the right answer and then, unless that is inconclusive, of each wrong one."""
    variant, kernel = run

    def result_of(results: Answer) -> str:
        outputs = {name: Output("", values.shape, values) for name, values in results.items()}
        trial = Trial(judged, [(variant, Outcome("ok", outputs, paths=(kernel,)))])
        assess(trial, adapter)
        return trial.result

    is_forward = direction == "forward"
    given = {name: values for name, values in right.items() if name in judged.case.outputs or not is_forward}
    if not given:
        return
    verdict = result_of(given)
    yield "", verdict
    if verdict == "pass":
        for spoil, name, values in wrong:
            if (name in judged.case.outputs) == is_forward:
                yield spoil, result_of(given | {name: values})


class Score(NamedTuple):
    executions: int
    inconclusive: int
    false_alarms: int
    spoiled: int
    caught: int

    @staticmethod
    def of(rows: Counter[Row], **selection: str) -> "Score":
        right, wrong = Counter(), Counter()
        for row, count in rows.items():
            if all(getattr(row, name) == value for name, value in selection.items()):
                (wrong if row.spoil else right)[row.result] += count
        false_alarms = right.total() - right["pass"] - right["inconclusive"]
        return Score(right.total(), right["inconclusive"], false_alarms, wrong.total(), wrong.total() - wrong["pass"])


def _table(rows: Counter[Row], *keys: str) -> None:
    print(f"\n{', '.join(keys):62}{'executions':>11}{'inconclusive':>14}{'spoiled':>9}{'caught':>9}")
    for values in sorted({tuple(getattr(row, key) for key in keys) for row in rows}):
        score = Score.of(rows, **dict(zip(keys, values, strict=True)))
        label = ", ".join(value or "unspoiled" for value in values) or "all"
        inconclusive = f"{score.inconclusive / score.executions:.1%}" if score.executions else ""
        caught = f"{score.caught / score.spoiled:.2%}" if score.spoiled else ""
        print(f"{label:62}{score.executions:11}{inconclusive:>14}{score.spoiled:9}{caught:>9}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--by", nargs="+", choices=Row._fields[:-1], help="one table, with a row for each combination")
    arguments = parser.parse_args()
    backends = adapters()
    rows = measure(generated(arguments.seed, arguments.cases), backends)
    for keys in [arguments.by] if arguments.by else _TABLES:
        _table(rows, *keys)
    scores = [Score.of(rows, backend=name, data=data) for name in backends for data in ("drawn", "dense")]
    false_alarms = sum(score.false_alarms for score in scores)
    print(f"\nRight answers that failed: {false_alarms}")
    return int(false_alarms > 0 or any(score.caught < TARGET * score.spoiled for score in scores))


if __name__ == "__main__":
    sys.exit(main())
