import os
import signal
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from extra_backends import attempt, constant, conv, ramp, reproduce, running, single
from faulty import is_gone, wait_for

from convfuzz.harness.backends.ort_web.adapter import OrtWebWebgl, OrtWebWebgpu
from convfuzz.oracles import Tensor

pytestmark = pytest.mark.extras

SPELLED_OUT = {"dilations": (1, 1), "strides": (1, 1), "pads": (0, 0, 0, 0)}


@pytest.fixture(scope="module")
def webgl():
    with running(OrtWebWebgl) as backend:
        yield backend


@pytest.fixture(scope="module")
def webgpu():
    with running(OrtWebWebgpu) as backend:
        yield backend


def statuses(trial):
    return {variant.name: outcome.status for variant, outcome in trial.runs}


def worker_of(backend):
    backend.start()
    return psutil.Process(backend._worker._pid)


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("case", "says", "error_class"),
    [
        (single("Conv", x=ramp(1, 2, 4, 5)), "requires 2 or 3 inputs", "argument"),
        (conv(x=(4, 5), w=(3, 5)), "2-dimensional conv", "shape"),
        (conv(w=(3, 2, 2)), "2-dimensional conv", "shape"),
        (conv(group=3), "FILTER_IN_CHANNEL", "shape"),
        (conv(more={"bias": ramp(2)}), "invalid bias", "shape"),
        (conv(dilations=(1,)), "dilations should be 2D", "argument"),
        (conv(strides=(1, 1, 1)), "strides should be 2D", "argument"),
        (conv(pads=(0, 0)), "pads should be 4D", "argument"),
        (conv(kernel_shape=(2,)), "invalid kernel shape", "argument"),
        (conv(dtype="int32"), "input(X,W) should be float", "type"),
        (conv(more={"bias": ramp(3, dtype="float64")}), "input(bias) should be float", "type"),
    ],
)
def test_each_input_check_of_the_webgl_conv_is_a_classified_rejection(webgl, case, says, error_class):
    trial = attempt(webgl, case)
    assert (trial.result, trial.rejection[0]) == ("pass", error_class)
    assert says in trial.rejection[1]


@pytest.mark.parametrize(
    ("case", "limit"),
    [
        (conv(x=(1, 2, 4), w=(3, 2, 2)), "2-D only"),
        (conv(x=(1, 2, 4), w=(3, 1, 2)), "2-D only"),
        (conv(dtype="float64"), "float32 only"),
        (conv(dtype="float16", group=3), "float32 only"),
        (single("SpaceToDepth", attrs={"blocksize": 2}, x=ramp(1, 1, 2, 2)), "no WebGL kernel"),
        (single("Flatten", attrs={"axis": 0}, x=constant(1, "float32")), "no scalar"),
        (single("Relu", x=Tensor(np.float32([1, np.nan]))), "NaN or infinity"),
    ],
)
def test_webgl_limits_are_unsupported(webgl, case, limit):
    trial = attempt(webgl, case)
    assert trial.result == "unsupported"
    assert limit in trial.reason


def test_a_shader_that_only_moves_data_must_keep_infinity(webgl):
    assert attempt(webgl, single("Pad", x=Tensor(np.float32([np.inf])), pads=constant([1, 1]))).result == "pass"


def test_webgl_refuses_stride_zero_only_by_accident(webgl):
    trial = attempt(webgl, conv(strides=(0, 1)))
    assert (trial.result, trial.rejection[0]) == ("error_class", "internal")


def test_webgl_runs_an_input_of_undeclared_shape(webgl):
    assert attempt(webgl, single("Conv", x=ramp(1, 2, 4, 5, declared="unknown"), w=ramp(3, 2, 2, 2))).result == "pass"


@pytest.mark.parametrize(("rows", "result", "status"), [(1, "wrong_value", 1), (2, "pass", 0)])
def test_the_page_reproduces_webgl_reflecting_beside_an_axis_of_one(webgl, rows, result, status, tmp_path):
    trial = attempt(webgl, single("Pad", attrs={"mode": "reflect"}, x=ramp(rows, 5), pads=constant([0, 2, 0, 1])))
    assert trial.result == result
    done = reproduce(webgl, trial, tmp_path, "wrong_value")
    assert done.returncode == status
    assert done.stdout.startswith("FAIL: Error: expected" if status else "PASS")


def test_both_webgpu_implementations_run_and_are_told_apart(webgpu):
    right = attempt(webgpu, conv(x=(1, 4, 4, 5), w=(4, 4, 2, 2), **SPELLED_OUT))
    assert (right.result, statuses(right)) == ("pass", {"typescript": "ok", "native": "ok"})
    wrong = attempt(webgpu, conv(x=(1, 6, 5, 5), w=(4, 6, 2, 2)))
    kinds = {failure.variant.name: failure.kind for failure in wrong.failures}
    assert kinds == {"typescript": "refused_valid", "native": "wrong_value"}


def test_a_release_without_native_webgpu_kernels_has_no_such_variant():
    with running(OrtWebWebgpu, "1.22.0") as old:
        assert statuses(attempt(old, single("Relu", x=ramp(3)))) == {"typescript": "ok"}


def test_webgpu_never_falls_back_to_wasm(webgpu):
    case = single("Col2Im", 18, x=ramp(1, 1, 4), image_shape=constant([2, 2]), block_shape=constant([1, 1]))
    folded = replace(case, tensors={**case.tensors, "x": ramp(1, 1, 4, constant=True)})
    for trial in attempt(webgpu, case), attempt(webgpu, folded):
        assert statuses(trial) == {"typescript": "unsupported", "native": "unsupported"}


def test_a_refusal_that_spoils_the_page_does_not_reach_the_next_case(webgpu):
    spoiler = attempt(webgpu, single("MaxPool", attrs={"kernel_shape": (2, 2), "ceil_mode": 1}, x=ramp(1, 1, 3, 3)))
    assert statuses(spoiler)["typescript"] == "rejected"
    assert not spoiler.failures
    after = attempt(webgpu, single("Pad", x=ramp(2, 3), pads=constant([0, 1, 1, 0])))
    assert statuses(after) == {"typescript": "ok", "native": "ok"}


@pytest.mark.parametrize(("victim", "says"), [("renderer", "the tab crashed"), ("gpu-process", "context lost")])
def test_a_dead_tab_or_lost_context_is_one_cases_outcome(webgl, victim, says):
    for process in worker_of(webgl).children(recursive=True):
        if f"--type={victim}" in " ".join(process.cmdline()):
            process.kill()
            wait_for(partial(is_gone, process))
    trial = attempt(webgl, conv())
    assert trial.result == "crash"
    assert says in trial.failures[0].outcome.message
    assert attempt(webgl, conv()).result == "pass"


def test_nothing_outlives_a_killed_worker(webgl):
    worker = worker_of(webgl)
    family = worker.children(recursive=True)
    (folder,) = {Path(process.cmdline()[-1]) for process in family if process.name() == "sh"}
    assert (folder / "profile").is_dir()
    os.kill(worker.pid, signal.SIGKILL)
    for _ in range(600):
        if not any(map(alive, family)):
            break
        time.sleep(0.05)
    assert not any(map(alive, family))
    assert not folder.exists()


def test_the_typescript_kernels_are_named_by_their_programs_also_when_cached(webgpu):
    pool = single("MaxPool", attrs={"kernel_shape": (2, 2)}, x=ramp(1, 2, 4, 4))
    for _ in range(2):
        assert "webgpu typescript MaxPool" in attempt(webgpu, pool).paths
    assert "webgpu typescript MaxPool" not in attempt(webgpu, conv()).paths
