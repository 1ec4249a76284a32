"""A case whose tolerance would also pass a wrong result is inconclusive, wherever its result is read."""

from dataclasses import replace

import numpy as np
import pytest
from faulty import campaign, conv
from small_cases import of, result, single

from convfuzz.harness.adapter import Build, Outcome, Output
from convfuzz.harness.backends.ort.cuda import OrtCuda
from convfuzz.harness.backends.torch.cuda import TorchCuda
from convfuzz.harness.cli import console
from convfuzz.harness.execution.judging import TOO_LOOSE, JudgedCase, Trial, assess
from convfuzz.reports.validity import problems

NARROW = "onnx-reference"


def layer(dtype, channels):
    random = np.random.default_rng(0)
    shapes = (1, channels, 8, 8), (8, channels, 3, 3)
    return single("Conv", *(of(random.normal(size=shape), dtype) for shape in shapes))


def tried(adapter, case, y, kernel):
    judged = JudgedCase(case)
    outcome = Outcome("ok", {"y": Output("", y.shape, y)}, paths=(kernel,))
    trial = Trial(judged, [(variant, outcome) for variant in adapter.variants(case, judged.verdict)])
    assess(trial, adapter)
    return trial


@pytest.mark.parametrize("backend", [TorchCuda, OrtCuda])
@pytest.mark.parametrize(("dtype", "channels"), [("bfloat16", 16), ("float16", 64)])
def test_zeros_fail_under_every_cuda_variant(backend, dtype, channels):
    adapter, case = backend(Build()), layer(dtype, channels)
    y = of(result(case).values, dtype)
    assert tried(adapter, case, y, "implicit_gemm").result == "pass"
    zeros = tried(adapter, case, np.zeros_like(y), "implicit_gemm")
    assert [each.variant.name for each in zeros.failures] == [each.name for each, _ in zeros.runs if not each.observes]
    assert zeros.result == "wrong_value"


def test_a_loose_tolerance_passes_nothing_but_still_fails_what_lies_outside_it():
    adapter, case = OrtCuda(Build()), layer("bfloat16", 16)
    y = of(result(case).values, "bfloat16")
    right = tried(adapter, case, y, "winograd")
    assert (right.result, right.reason) == ("inconclusive", TOO_LOOSE)
    assert tried(adapter, case, np.full_like(y, 1e4), "winograd").result == "wrong_value"


def test_a_loose_tolerance_clears_only_a_failure_that_was_outside_a_loose_one():
    adapter, case = OrtCuda(Build()), layer("bfloat16", 16)
    y = of(result(case).values, "bfloat16")
    right, variant = tried(adapter, case, y, "winograd"), "unoptimised"
    slight = tried(adapter, case, np.zeros_like(y), "implicit_gemm").failures[0]
    gross = tried(adapter, case, np.full_like(y, 1e4), "winograd").failures[0]
    assert not right.passes_with(variant, slight)
    assert right.passes_with(variant, gross)
    assert right.passes_with(variant, replace(slight, kind="wrong_shape"))
    assert right.passes_with(variant, replace(slight, output="gradient: i0"))


def test_the_results_the_summary_and_the_reports_show_the_share(tmp_path, capsys):
    spec, out = NARROW, tmp_path / "out"
    results = campaign(spec, out, replay=[layer("float16", 64), conv(4), conv(5), conv(6)])
    assert [replay.result for replay in results.replays] == ["inconclusive", "pass", "pass", "pass"]
    assert (results.backends[spec].too_loose, results.backends[spec].executions) == (1, 3)
    assert not problems(results)
    console.summarise(results, out)
    for text in capsys.readouterr().out, (out / "summary.md").read_text(), (out / "index.html").read_text():
        assert "1 (25%)" in text


def test_a_run_of_nothing_but_loose_tolerances_is_not_valid(tmp_path):
    results = campaign(NARROW, tmp_path / "out", replay=[layer("float16", 64)])
    assert "would also pass a wrong result" in " ".join(problems(results))
