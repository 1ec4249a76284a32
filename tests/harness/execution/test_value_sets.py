"""Further values for a case's input are judged as strictly as the case, and what fails becomes a case."""

from dataclasses import replace

import numpy as np
import pytest
from faulty import LIGHT_FLAGS, conv, convfuzz, results_in, started

from convfuzz.corpus import read_case
from convfuzz.corpus.features import values_of
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.execution.value_sets import ValueSets
from convfuzz.oracles import judge
from convfuzz.oracles.evaluate import judge_each
from convfuzz.strategies.batches import draw_batch
from convfuzz.strategies.catalog import CHAINS

# The workers' interpreter loads this, and passes each result of onnxruntime through a fault.
SITE = """
import os, sys
if "supervisor.py" in " ".join(sys.orig_argv):
    import numpy as np, onnxruntime
    run = onnxruntime.InferenceSession.run
    def faulty(session, names, feeds):
        results = run(session, names, feeds)
        for name, y in zip(names, results):
            x = feeds.get(name[:-1] + "x")
            if x is not None:
                {fault}
        return results
    onnxruntime.InferenceSession.run = faulty
"""
SPREADS = "if np.isnan(x).any(): y[...] = np.nan"


def plant_in_onnxruntime(folder, monkeypatch, fault):
    (folder / "sitecustomize.py").write_text(SITE.format(fault=fault))
    monkeypatch.setenv("PYTHONPATH", str(folder))


def sets_of(case, finite=False):
    return ValueSets.of(JudgedCase(case), finite=finite)


def kinds_of(sets):
    return [values_of(sets.case(at).tensors["x"]) for at in range(len(sets.values))]


def test_the_sets_are_distinct_and_of_every_kind():
    sets = sets_of(conv(8, axes=2))
    assert kinds_of(sets)[:6] == ["negative", "positive", "positive", "fractional", "non-finite", "non-finite"]
    assert kinds_of(sets_of(conv(8, axes=2), finite=True)) == kinds_of(sets)[:4]
    for each in sets, sets_of(lone := conv(1, kernel=1)):
        cases = {each.case(at) for at in range(len(each.values))}
        assert (len(cases), lone in cases) == (len(each.values), False)


def test_large_empty_and_invalid_cases_have_none():
    assert [sets_of(case) for case in (conv(100, axes=2), conv(batch=0), conv(strides=(0,)))] == [None] * 3


def comparable(verdict):
    fields = ((each.values, each.bound, each.too_loose) for each in verdict.outputs.values())
    return list(verdict.outputs), [[np.asarray(field).tobytes() for field in each] for each in fields]


@pytest.mark.filterwarnings("error")
def test_a_set_gets_the_verdict_that_it_would_get_as_a_case():
    all_sets = list(filter(None, map(sets_of, draw_batch(1, 0, 500, CHAINS, "valid"))))
    assert len({each.case(0).ops for each in all_sets}) > 30
    for sets in all_sets:
        alone = [judge(replace(sets.case(at), upstream=None)) for at in range(len(sets.values))]
        together = judge_each(sets.case(0), sets.name, sets.values)
        assert list(map(comparable, together)) == list(map(comparable, alone))


@pytest.mark.parametrize("spec", ["ort-cpu", "torch-cpu"])
def test_sets_pass_alone_and_in_bundles_and_leave_no_trace_in_a_trial(spec):
    judged_cases = [JudgedCase(conv(size, channels=2, axes=2, bias=True)) for size in range(3, 12)]
    with started(spec) as backend:
        plain = [[variant for variant, _ in trial.runs] for trial in backend.examine(judged_cases[:4])]
        for cases in judged_cases[:1], judged_cases:
            sets = {judged: ValueSets.of(judged, finite=False) for judged in cases}
            trials = backend.examine(cases, value_sets=sets)
            assert all(len(each.passed) == len(each.values) == 7 for each in sets.values())
            assert [[variant for variant, _ in trial.runs] for trial in trials[:4]] == plain[: len(cases)]
            assert not any(trial.suspects for trial in trials)


@pytest.mark.parametrize(("fault", "kind"), [(SPREADS, "wrong_value"), ("if np.isnan(x).any(): os.abort()", "crash")])
def test_a_fault_that_needs_a_nan_fails_with_most_geometries_and_is_one_finding(tmp_path, monkeypatch, fault, kind):
    plant_in_onnxruntime(tmp_path, monkeypatch, fault)
    flags = "--backend ort-cpu --op DepthToSpace --dtype float32 --only valid --no-corpus --seed 1 -n 1 --cases 20"
    done = convfuzz("run", *flags.split(), *LIGHT_FLAGS, "--out", tmp_path / "out")
    results = results_in(tmp_path / "out")
    (finding,) = results["findings"]
    assert (finding["kind"], finding["flaky"], finding["count"] > 8) == (kind, False, True)
    assert np.isnan(read_case(tmp_path / "out" / finding["path"] / "case.json").tensors["x"].data).any()
    assert results["cases"] == results["backends"]["ort-cpu"]["executions"] < 30
    assert (f"and {results['value_sets']} further value sets in" in done.stdout) == (kind == "wrong_value")


@pytest.mark.parametrize(
    ("fault", "own", "of_sets"),
    [
        ("if not np.isfinite(x).all(): y[...] = 7", "pass", ["wrong_value"] * 2),
        ("if np.isnan(x).any(): __import__('time').sleep(1000)", "pass", ["hang"]),
        ("session.runs = getattr(session, 'runs', 0) + 1; session.runs < 3 or os.abort()", "crash", []),
    ],
    ids=["two sets", "a hang", "a death that no set explains"],
)
def test_each_failure_among_the_sets_is_put_down_to_its_cause(tmp_path, monkeypatch, fault, own, of_sets):
    plant_in_onnxruntime(tmp_path, monkeypatch, fault)
    monkeypatch.setattr("convfuzz.harness.backends.ort.cpu.OrtCpu.deadline", 0.3)
    judged, hangs = JudgedCase(conv(8, axes=2)), []
    with started("ort-cpu") as backend:
        (trial,) = backend.examine(
            [judged], value_sets={judged: ValueSets.of(judged, finite=False)}, on_hang=hangs.append
        )
        failing = backend.probe_suspects(trial)
    assert (trial.result, [each.result for each in failing], hangs) == (own, of_sets, [])
