"""A result that no reading of the specification gives is found from nothing, and handed over like any other."""

import runpy
import sys
from dataclasses import replace

import numpy as np
import pytest
from faulty import campaign, plant
from small_cases import line, ramp, single

from convfuzz.corpus import read_case
from convfuzz.harness.adapter import Build, Outcome, Output, Variant
from convfuzz.harness.backends.ort.cpu import OrtCpu
from convfuzz.harness.backends.torch.cpu import TorchCpu
from convfuzz.harness.campaign.tally import tally
from convfuzz.harness.execution.judging import JudgedCase, Trial, assess
from convfuzz.oracles import Tensor, Unspecified, Valid, judge
from convfuzz.oracles.model import Zone
from convfuzz.reports.record import Results
from convfuzz.strategies.batches import draw_batch

NAN, LOWEST = np.nan, np.finfo(np.float32).min
HALVING = {"kernel_shape": (2,), "strides": (2,)}
NANS = single("MaxPool", line(NAN, 1, 1, NAN, NAN, NAN), opset=18, **HALVING)
NO_FIT = single("MaxPool", ramp(1, 1, 4, 1), kernel_shape=(2, 2), strides=(2, 2))
BEYOND = single(
    "MaxPool", np.float32([[[[0, -1, 3, -2], [3, -3, 1, 1]]]]), kernel_shape=(3, 3), strides=(3, 3), ceil_mode=1
)
SKIPPING = single("MaxPool", ramp(1, 1, 6), kernel_shape=(1,), strides=(3,), auto_pad="SAME_UPPER")
LATE = single("MaxPool", ramp(1, 1, 2), kernel_shape=(1,), strides=(2,), ceil_mode=1, opset=12)


def answered(judged, values, kind=OrtCpu):
    """With None, it is refused."""
    adapter = kind(Build())
    adapter.started({"version": "1.32.0"})
    outcome = Outcome("rejected", message="no")
    if values is not None:
        y = np.float32(values)
        outcome = Outcome("ok", {"y": Output("float32", y.shape, y)})
    trial = Trial(judged, [(Variant("plain"), outcome)])
    assess(trial, adapter)
    return trial


@pytest.mark.parametrize(
    ("case", "values", "result"),
    [
        (NANS, [[[NAN, 1, NAN]]], "pass"),
        (NANS, [[[1, 1, LOWEST]]], "wrong_value"),
        (NANS, [[[LOWEST, 1, NAN]]], "wrong_value"),
        (NO_FIT, np.zeros((1, 1, 2, 0)), "pass"),
        (NO_FIT, None, "unspecified"),
        (NO_FIT, [[[[2], [4]]]], "wrong_shape"),
        (BEYOND, [[[[3, 1]]]], "pass"),
        (BEYOND, None, "refused_valid"),
        (SKIPPING, [[[1, 4]]], "pass"),
        (SKIPPING, [[[2, 5]]], "pass"),
        (SKIPPING, [[[3, 6]]], "wrong_value"),
        (SKIPPING, [[[1, 5]]], "wrong_value"),
    ],
)
def test_only_a_defensible_answer_passes(case, values, result):
    assert answered(JudgedCase(case), values).result == result


def test_a_library_is_held_to_its_own_documentation():
    kept = [[[1, -np.inf]]]
    assert [answered(JudgedCase(LATE), kept, kind).result for kind in (OrtCpu, TorchCpu)] == ["pass", "wrong_shape"]


def divergences(case, *answers):
    judged, results = JudgedCase(case), Results()
    tally(results, {f"b{at}": [answered(judged, values)] for at, values in enumerate(answers)})
    return [list(each.behaviours.values()) for each in results.divergences]


def test_what_stays_open_is_a_divergence_with_each_answer():
    assert divergences(SKIPPING, [[[1, 4]]], [[[2, 5]]], [[[3, 6]]], None) == [
        [
            "returns float32[1, 1, 2] = [1, 4], as if there is no padding",
            "returns float32[1, 1, 2] = [2, 5], as if both ends are cropped, the end no less",
            "returns float32[1, 1, 2] = [3, 6], which is wrong",
            "rejects: no",
        ]
    ]
    assert len(divergences(NANS, [[[NAN, 1, NAN]]], [[[1, 1, NAN]]])) == 1
    assert divergences(SKIPPING, [[[1, 4]]], [[[1, 4]]], [[[3, 6]]]) == []


def test_each_of_these_corners_is_drawn_from_nothing():
    found = set()
    for case in draw_batch(1, 0, 700, [("MaxPool",)], None):
        judged = JudgedCase(case) if sum(each.data.size for each in case.tensors.values()) < 300 else None
        if judged and isinstance(judged.verdict, Unspecified):
            found.add(judged.verdict.reason)
        elif judged and isinstance(judged.verdict, Valid) and (y := judged.verdict.outputs["y"].values) is not None:
            found |= {"NaNs"} if np.isnan(y.astype(float)).any() else set()
            found |= {"beyond" for axis in judged.node_views[0].axes if axis.room < 0 and judged.is_ordinary}
    assert found >= {"NaNs", "beyond", Zone.EMPTY_OUTPUT, Zone.SAME_NEGATIVE}


# Each replaces onnxruntime's result, so that the test does not depend on what that gets wrong.
_POOL = """
(k,), (s,) = attrs["kernel_shape"], strides
if x.ndim != 3 or x.dtype != "float32" or set(attrs) - {"kernel_shape", "strides", "auto_pad"} or not x.size:
    raise NotImplementedError
same = attrs.get("auto_pad", b"").startswith(b"SAME")
count = -(-x.shape[2] // s) if same else (x.shape[2] - k) // s + 1
start = 0
if count < 0 or (same and (count - 1) * s + k > x.shape[2]):
    raise NotImplementedError
FAULT
y = np.zeros((*x.shape[:2], count), x.dtype)
for at in range(count):
    y[..., at] = x[..., start + at * s : start + at * s + k].max(axis=2)
"""


@pytest.mark.parametrize(
    ("case", "fault", "title", "most_elements"),
    [
        (
            single("MaxPool", ramp(2, 3, 3), kernel_shape=(4,), strides=(3,)),
            "count = max(count, 1)",
            "MaxPool returns the wrong shape with a window that does not fit",
            1,
        ),
        (
            replace(SKIPPING, tensors={"i0": Tensor(ramp(2, 2, 9))}),
            "start = x.shape[2] - (count - 1) * s - k if same else 0",
            "MaxPool returns wrong values with a stride beyond the kernel",
            3,
        ),
        (
            single("MaxPool", line(4, 2, NAN, 1, 7, 5), **HALVING),
            "x = np.where(np.isnan(x) & (x[..., ::-1] > 0), 99, x).astype(x.dtype)",
            "NaN or infinite values",
            6,
        ),
    ],
    ids=["one reading", "several readings", "alternatives"],
)
def test_it_shrinks_and_gets_a_title_and_a_script_that_passes_once_it_is_fixed(
    tmp_path, monkeypatch, case, fault, title, most_elements
):
    spec = plant(tmp_path, _POOL.replace("FAULT", fault), declines=False)
    (finding,) = campaign(spec, tmp_path / "out", replay=[case]).findings
    assert title in finding.summary
    assert finding.severity == "wrong_result"
    smallest = read_case(tmp_path / "out" / "findings" / finding.id / "case.json")
    assert smallest.tensors["i0"].data.size <= most_elements
    assert type(judge(smallest)) is type(judge(case))
    script = str(tmp_path / "out" / finding.path / "repro.py")
    monkeypatch.chdir(tmp_path)
    for name, value in {"argv": [script], "path": [*sys.path], "excepthook": None, "dont_write_bytecode": True}.items():
        monkeypatch.setattr(sys, name, value)  # The script changes them.
    with pytest.raises(AssertionError):
        runpy.run_path(script)
    plant(tmp_path, _POOL.replace("FAULT", "pass  # fixed"), declines=False)
    runpy.run_path(script)
