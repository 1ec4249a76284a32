"""How many wrong answers the comparator catches, under the arithmetic that each backend declares.

No backend is started. Each generated case's right answer is spoiled, one result at a time, and judged as if a variant
of the backend had returned it. A spoil counts if it changes an element that the specification fixes.
"""

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from random import Random
from typing import NamedTuple

import numpy as np
from spoiling import Answer, answer, spoiled_answers

from convfuzz.harness.adapter import Adapter, Outcome, Output, Variant
from convfuzz.harness.backends.registry import BUILT_IN, BackendSpec
from convfuzz.harness.execution.compare import outside
from convfuzz.harness.execution.judging import JudgedCase, Trial, assess
from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.oracles import Case, Expected
from convfuzz.oracles.model import FLOATS
from convfuzz.strategies.batches import draw_batch
from convfuzz.strategies.catalog import CHAINS, chain_of

TARGET = 0.99

_BATCH = 256
_WITHOUT_VALUES = ("torch-meta", "onnx-shape-inference")
# What the workers of the most capable builds say of themselves.
_DETAILS = {"version": "24.11", "float16": "yes", "oneDNN types": "float32 float16 bfloat16"}
_OPTIONS = {"onnx:": {"module": "any"}}


class Row(NamedTuple):
    """One answer to one case. `spoil` is empty for the right answer."""

    backend: str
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
        for case in draw_batch(seed, index, min(_BATCH, count - start), CHAINS, "valid"):
            yield replace(case, rerun={})


def measure(cases: Iterable[Case], backends: dict[str, Adapter]) -> Counter[Row]:
    rows: Counter[Row] = Counter()
    for case in cases:
        judged, right = JudgedCase(case), answer(case)
        wrong = list(_wrong_answers(judged, right))
        dtype = case.tensors[case.nodes[0].inputs[0]].dtype
        labels = dtype if dtype in FLOATS else "integers", "+".join(chain_of(case))
        results = {}
        for name, adapter in backends.items():
            for (arithmetic, direction), variant in _distinct_variants(judged, adapter).items():
                if (arithmetic, direction) not in results:
                    results[arithmetic, direction] = list(_results(judged, adapter, variant, direction, right, wrong))
                rows.update(Row(name, *labels, direction, *each) for each in results[arithmetic, direction])
    return rows


def _wrong_answers(judged: JudgedCase, right: Answer) -> Iterator[tuple[str, str, np.ndarray]]:
    """The spoil, the result's name and its wrong values."""
    for spoil, results in spoiled_answers(judged.case, right, Random(judged.case.digest)):
        for name in (name for name in right if name in results):
            expected, values = judged.verdict.outputs[name], results[name]
            changed = outside(Expected(expected.dtype, expected.shape, right[name]), values)
            if (changed if expected.bound is None else changed & np.isfinite(expected.bound)).any():
                yield spoil, name, values


def _distinct_variants(judged: JudgedCase, adapter: Adapter) -> dict[tuple, Variant]:
    try:
        adapter.request(judged.case, judged.verdict)
    except Unsupported:
        return {}
    variants = [each for each in adapter.variants(judged.case, judged.verdict) if not each.observes]
    return {(each.arithmetic, "gradients" if "gradients" in each.name else "forward"): each for each in variants}


def _results(
    judged: JudgedCase, adapter: Adapter, variant: Variant, direction: str, right: Answer, wrong: list
) -> Iterator[tuple[str, str]]:
    """What the comparator says of the right answer and then, unless that is inconclusive, of each wrong one."""

    def result_of(results: Answer) -> str:
        outputs = {name: Output("", values.shape, values) for name, values in results.items()}
        trial = Trial(judged, [(variant, Outcome("ok", outputs))])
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
    parser.add_argument("--cases", type=int, default=20_000)
    parser.add_argument("--by", nargs="+", choices=Row._fields[:-1], help="one table, with a row for each combination")
    arguments = parser.parse_args()
    backends = adapters()
    rows = measure(generated(arguments.seed, arguments.cases), backends)
    for keys in [arguments.by] if arguments.by else [["backend"], ["dtype", "direction"], ["operator"], ["spoil"], []]:
        _table(rows, *keys)
    scores = [Score.of(rows, backend=name) for name in backends]
    false_alarms = sum(score.false_alarms for score in scores)
    print(f"\nRight answers that failed: {false_alarms}")
    return int(false_alarms > 0 or any(score.caught < TARGET * score.spoiled for score in scores))


if __name__ == "__main__":
    sys.exit(main())
