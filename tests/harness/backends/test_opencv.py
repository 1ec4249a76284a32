from dataclasses import replace

import numpy as np
import pytest
from extra_backends import attempt, constant, conv, ramp, reproduce, running, single, with_other_data

from convfuzz.corpus.known import SHIPPED, read_defect
from convfuzz.harness.backends.opencv.adapter import OpenCv
from convfuzz.oracles.model import DTYPES, rerun_name

pytestmark = pytest.mark.extras


@pytest.fixture(scope="module")
def opencv():
    with running(OpenCv) as backend:
        yield backend


@pytest.mark.parametrize(
    "case",
    [
        conv(dtype="float16"),
        single("Conv", x=ramp(1, 2, 5, declared="unknown"), w=constant(np.ones((3, 2, 2)), "float32")),
        single("Pad", x=constant([2**40, 1]), pads=constant([1, 2])),
        single("Pad", x=ramp(2, 3, dtype="bool"), pads=constant([0, 1, 0, 2])),
    ],
)
def test_types_and_shapes_survive_the_binding(opencv, case):
    assert attempt(opencv, case).result == "pass"


def test_a_reproducer_checks_both_runs_of_one_net(opencv, tmp_path):
    trial = attempt(opencv, replace(conv(), rerun={"x": ramp(2, 2, 6, 3)}))
    assert trial.result == "pass"
    assert trial.runs[0][1].outputs[rerun_name("y")].shape == (2, 3, 5, 2)
    done = reproduce(opencv, trial, tmp_path, "wrong_value")
    assert done.returncode == 0, done.stderr
    assert reproduce(opencv, with_other_data(trial), tmp_path, "wrong_value").returncode == 1


@pytest.mark.parametrize("name", ["pad-wrong-value-4fb513", "maxpool-wrong-value-8ff958", "pad-crash-83b2a1"])
def test_a_shipped_defect_still_shows(opencv, name):
    """A uint16 fill value, indices with SAME padding, and an edge of nothing."""
    defect = read_defect(SHIPPED / "opencv" / f"opencv-{name}.json")
    assert attempt(opencv, defect.case).result == defect.kind


def test_failing_to_allocate_a_negative_size_is_a_refusal_and_no_lack_of_memory(opencv):
    (path,) = (SHIPPED / "opencv").glob("*-refused-valid-219738.json")
    assert attempt(opencv, read_defect(path).case).result == "refused_valid"


def test_a_run_names_its_kernels(opencv):
    depthwise = single("Conv", attrs={"group": 8}, x=ramp(1, 8, 5, 5), w=constant(np.ones((8, 1, 3, 3)), "float32"))
    assert "opencv Conv2 2d depthwise" in attempt(opencv, depthwise).paths


@pytest.mark.parametrize(
    ("case", "words", "error_class"),
    [
        (single("Pad", attrs={"mode": "mirror"}, x=ramp(3), pads=constant([1, 1])), "mode 'mirror'", "argument"),
        (conv(more={"bias": ramp(2)}), "bias_.total()", "shape"),
    ],
)
def test_a_rejection_has_its_reason_even_if_the_importer_swallowed_it(opencv, case, words, error_class):
    trial = attempt(opencv, case)
    assert (trial.result, trial.rejection[0]) == ("pass", error_class)
    assert words in trial.rejection[1]


@pytest.mark.parametrize(
    ("case", "limit"),
    [
        (conv(dtype="float64"), "lack float64"),
        (single("GlobalMaxPool", x=ramp(1, 2, 3, dtype="float64")), "lack float64"),
        (single("Pad", x=ramp(2, dtype=DTYPES["bfloat16"]), pads=constant([1, 1])), "NumPy's own element types"),
        (single("Pad", x=ramp(1, 1, 1, 1, 1, 2), pads=constant([1] * 12)), "three spatial axes"),
        (single("GlobalLpPool", x=ramp(1, 2, 3)), "lacks this operator"),
    ],
)
def test_limits_are_unsupported_and_declared(opencv, case, limit):
    trial = attempt(opencv, case)
    assert trial.result == "unsupported"
    assert limit in trial.reason
    assert opencv.adapter.prefers.outside(case)
