from pathlib import Path

import pytest
from extra_backends import attempt, constant, conv, ramp, reproduce, running, single

from convfuzz.harness.backends.onnx.adapter import OnnxBackend

pytestmark = pytest.mark.extras

DOCS = Path(__file__).parents[3] / "docs" / "backends"
EXAMPLE = DOCS / "examples" / "tract_backend.py"


@pytest.fixture(scope="module")
def tract():
    with running(OnnxBackend, module=str(EXAMPLE)) as backend:
        yield backend


def test_the_page_shows_the_file_that_runs():
    assert EXAMPLE.read_text() in (DOCS / "adding.md").read_text()


@pytest.mark.parametrize(
    ("case", "result"),
    [
        (conv(strides=(2, 1), pads=(1, 0, 0, 1)), "pass"),
        (single("Conv", x=ramp(1, 2, 5, declared="unknown"), w=ramp(3, 2, 2, constant=True)), "pass"),
        (single("Pad", x=ramp(2, 3), pads=constant([1, 0, 0, 2])), "pass"),
        (conv(w=(3, 1, 2, 2)), "pass"),
        (conv(dtype="float64"), "unsupported"),
        (single("Flatten", x=ramp(2, 3)), "unsupported"),
    ],
)
def test_tract_is_judged(tract, case, result):
    assert attempt(tract, case).result == result


def test_stride_zero_aborts_tract_and_its_reproducer(tract, tmp_path):
    trial = attempt(tract, conv(strides=(0, 1)))
    assert trial.result == "crash"
    assert reproduce(tract, trial, tmp_path).returncode < 0
    assert attempt(tract, conv()).result == "pass"
