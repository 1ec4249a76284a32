"""A failure is put down to the kernels that can be at fault."""

from pathlib import Path

import pytest
from faulty import campaign, conv, plant, results_in, started
from small_cases import then

from convfuzz.harness.adapter import Circumstances, Outcome, Variant
from convfuzz.harness.execution.judging import Failure, JudgedCase, Trial
from convfuzz.harness.execution.suspects import suspected_paths

FAULTS = """
    if group > 1: y = y + 1
    elif max(dilations) > 1: os.abort()
"""
NAMING = """
def prepare(model):
    prepared = Prepared(model)
    attrs = {{each.name for each in model.graph.node[0].attribute}}
    prepared.kernel_paths = {paths}
    return prepared
"""
PASSES = ("conv forward", "conv backward_data", "conv backward_weights", "pad backward")


def naming(folder, paths):
    spec = plant(folder, FAULTS)
    path = Path(spec.removeprefix("onnx:"))
    path.write_text(path.read_text() + NAMING.format(paths=paths))
    return spec


def test_a_users_backend_gets_its_kernels_counted_and_blamed_even_for_a_crash(tmp_path):
    spec = naming(tmp_path, '["mine grouped" if "group" in attrs else "mine\\n dense"]')
    cases = [conv(group=2), conv(dilations=(2,)), conv(), conv(6)]
    campaign(spec, tmp_path / "out", replay=cases)
    results = results_in(tmp_path / "out")
    assert results["backends"][spec]["paths"] == {"mine grouped": 1, "mine dense": 3}
    assert results["backends"][spec]["failed_paths"] == {"mine grouped": 1, "mine dense": 1}
    blamed = [(cause["severity"], cause["paths"]) for cause in results["causes"]]
    assert blamed == [("wrong_result", ["mine grouped"]), ("crash", ["mine dense"])]
    for finding in results["findings"]:
        assert f"Kernel: `{finding['paths'][0]}`" in (tmp_path / "out" / finding["path"] / "report.md").read_text()


@pytest.mark.parametrize("paths", ['"gemm"', "[3]", '[" "]'])
def test_kernel_paths_that_are_no_list_of_names_are_the_wrappers_error(tmp_path, paths):
    with started(naming(tmp_path, paths)) as backend:
        trial = backend.probe(JudgedCase(conv()), variant="plain")
    assert trial.result == "harness_error"
    assert "kernel_paths must be a list of names" in trial.reason


def suspects(paths, *, output="", passing=(), loose=(), case=None):
    runs = [(Variant(name), Outcome("ok", paths=each)) for name, each in {"a": passing, "b": loose, "c": paths}.items()]
    failure = Failure("wrong_value", *runs[-1], output=output)
    trial = Trial(JudgedCase(case or conv(bias=True)), runs, failures=[failure], loose_variants={"b": ["y"]})
    return suspected_paths(trial, [failure])


@pytest.mark.parametrize(
    ("output", "left"),
    [
        ("y", ["conv forward"]),
        ("gradient: x", ["conv backward_data", "pad backward"]),
        ("gradient: w", ["conv backward_weights", "pad backward"]),
        ("gradient: b", ["conv backward_weights", "pad backward"]),
        ("", list(PASSES)),
    ],
)
def test_a_wrong_output_clears_the_passes_that_have_no_part_in_it(output, left):
    assert suspects(PASSES, output=output) == left


def test_the_kernel_that_a_deconvolution_calls_has_a_part_in_the_deconvolutions_pass():
    forward = ["deconvolution conv:any forward", "convolution jit backward_data"]
    backward = ["deconvolution conv:any backward_data", "convolution jit forward"]
    assert [suspects((*forward, *backward), output=each) for each in ("y", "gradient: x")] == [forward, backward]


def test_in_a_chain_a_weights_gradient_also_depends_on_later_gradients_of_data():
    assert suspects(PASSES, output="gradient: w", case=then(conv(), "Relu")) == list(PASSES[1:])


def test_a_kernel_that_passed_under_another_variant_is_cleared_unless_all_did():
    assert suspects(("pad", "tuned"), passing=("pad", "plain")) == ["tuned"]
    assert suspects(("pad", "tuned"), passing=("pad", "tuned")) == ["pad", "tuned"]
    assert suspects(("pad", "tuned"), loose=("pad", "plain")) == ["pad", "tuned"]


def test_a_late_crash_is_put_down_to_the_kernel_that_a_guarded_heap_catches():
    guarded = Variant("guarded", circumstances=Circumstances("tuned", guards_heap=True))
    runs = [(Variant("tuned"), Outcome("crash", paths=PASSES)), (guarded, Outcome("crash", paths=PASSES[2:3]))]
    trial = Trial(JudgedCase(conv()), runs, failures=[Failure("crash", *run) for run in runs])
    assert suspected_paths(trial, trial.failures) == ["conv backward_weights"]


@pytest.mark.parametrize(
    ("circumstances", "left"),
    [({}, PASSES), ({"guards_heap": True, "threads": 32}, PASSES), ({"guards_heap": True}, PASSES[1:])],
)
def test_only_a_pass_with_a_guarded_heap_and_as_many_threads_clears_a_kernel_of_a_crash(circumstances, left):
    passing = Variant("other", circumstances=Circumstances("tuned", **circumstances)), Outcome("ok", paths=PASSES[:1])
    dying = Variant("tuned"), Outcome("crash", paths=PASSES)
    trial = Trial(JudgedCase(conv()), [passing, dying], failures=[Failure("crash", *dying)])
    assert suspected_paths(trial, trial.failures) == list(left)
