from dataclasses import replace

import numpy as np
import pytest
from extra_backends import attempt, constant, conv, ramp, reproduce, running, single

from convfuzz.harness.adapter.base import Build
from convfuzz.harness.backends.ort_web.adapter import OrtWebWasm, OrtWebWebgl
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.worker.runtime import Unavailable
from convfuzz.oracles import Case, Node, Tensor
from convfuzz.oracles.model.case import rerun_name
from convfuzz.oracles.model.dtypes import DTYPES

pytestmark = pytest.mark.extras

SCALE = constant(0.5, "float32")
ZERO_PAD_BEFORE_MAX_POOL = Case(
    (Node("Pad", ("x", "pads"), ("t",)), Node("MaxPool", ("t",), attrs={"kernel_shape": (2,)})),
    {"x": Tensor(np.full((1, 1, 3), -1, np.float32)), "pads": constant([0, 0, 1, 0, 0, 1])},
    13,
)
BLOCK_OF_2_32 = single("DepthToSpace", attrs={"blocksize": 2**32}, x=ramp(1, 4, 1, 1))
RIGHT = {
    "float32": conv(strides=(2, 1)),
    "float16": conv(dtype="float16"),
    "int64": single("Pad", x=Tensor(np.array([2**63 - 1, -(2**63)])), pads=constant([1, 2])),
    "int4 in": single("DequantizeLinear", 21, x=ramp(5, dtype=DTYPES["int4"]), scale=SCALE),
}


@pytest.fixture(scope="module")
def wasm():
    with running(OrtWebWasm) as backend:
        yield backend


@pytest.mark.parametrize("name", RIGHT)
def test_values_travel_to_the_worker_and_into_the_reproducer(wasm, name, tmp_path):
    trial = attempt(wasm, RIGHT[name])
    assert trial.result == "pass"
    assert reproduce(wasm, trial, tmp_path, "wrong_value").stdout == "PASS\n"


def test_a_frame_of_many_chunks_and_a_second_run(wasm):
    case = single("Pad", x=ramp(300, 301, declared="symbolic"), pads=constant([1, 0, 0, 2]))
    trial = attempt(wasm, replace(case, rerun={"x": ramp(2, 3)}))
    assert trial.result == "pass"
    assert trial.runs[0][1].outputs[rerun_name("y")].shape == (3, 5)


def test_a_rejection_gets_the_class_of_the_native_message(wasm):
    trial = attempt(wasm, conv(w=(3, 1, 2, 2)))
    assert (trial.result, trial.rejection[0]) == ("pass", "shape")


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (conv(dtype="float64"), "no kernel"),
        (single("Flatten", x=ramp(2, 2, dtype=DTYPES["bfloat16"])), "cannot hold"),
        (single("QuantizeLinear", 21, x=ramp(5), scale=SCALE, zero=constant(1, DTYPES["int4"])), "cannot return"),
    ],
)
def test_a_missing_type_is_unsupported(wasm, case, reason):
    trial = attempt(wasm, case)
    assert trial.result == "unsupported"
    assert reason in trial.reason


def test_a_trap_costs_one_case(wasm):
    trials = wasm.examine([JudgedCase(BLOCK_OF_2_32), JudgedCase(conv(w=(3, 1, 2, 2)))])
    assert [trial.result for trial in trials] == ["crash", "pass"]
    assert "divide by zero" in trials[0].failures[0].outcome.message


@pytest.mark.parametrize(
    ("case", "kind", "says"),
    [
        (ZERO_PAD_BEFORE_MAX_POOL, "wrong_value", "expected [0,-1,-1,0], got [-1,-1,-1,-1]"),
        (BLOCK_OF_2_32, "crash", "divide by zero"),
        (conv(dilations=(2, 2), auto_pad="SAME_UPPER"), "refused_valid", "Dilation not supported"),
        (
            single("MaxPool", attrs={"kernel_shape": (2,), "auto_pad": "VALID", "pads": (1, 1)}, x=ramp(1, 1, 4)),
            "accepted_invalid",
            "the invalid model ran",
        ),
    ],
)
def test_a_reproducer_shows_a_real_defect(wasm, case, kind, says, tmp_path):
    trial = attempt(wasm, case)
    assert trial.result == kind
    done = reproduce(wasm, trial, tmp_path)
    assert done.returncode == 1
    assert says in done.stdout


def test_an_old_release_that_throws_addresses_is_not_blamed_for_a_newer_opset():
    wide_pad = single("MaxPool", attrs={"kernel_shape": (2,), "dilations": (2,), "pads": (2, 0)}, x=ramp(1, 1, 4))
    with running(OrtWebWasm, "1.22.0") as old:
        assert attempt(old, single("Flatten", 23, x=ramp(2, 2))).reason == "the opset is newer than this release"
        assert attempt(old, wide_pad).result == "refused_valid"


def test_the_users_own_build_is_the_one_that_runs(wasm, tmp_path):
    own = tmp_path / "my build é"
    own.symlink_to(wasm.details["library"])
    with running(OrtWebWasm, package=str(own)) as backend:
        assert backend.details["library"] == str(own)
        assert attempt(backend, conv()).result == "pass"


def test_a_broken_build_is_unavailable(tmp_path):
    (tmp_path / "dist").mkdir()
    (tmp_path / "dist" / "ort.node.min.mjs").write_text("throw new Error('half built');")
    with pytest.raises(Unavailable, match="half built"), running(OrtWebWasm, package=str(tmp_path)):
        pass


@pytest.mark.parametrize(
    ("build", "says"),
    [
        (Build(), "convfuzz backends --setup ort-web-webgl"),
        (Build(version="../elsewhere"), "is not a release"),
        (Build(options={"package": "nowhere"}), "has no dist/ort.webgl.min.mjs"),
        (Build(options={"node": "no-such-node"}), "the option node names"),
        (Build(options={"pakage": "x"}), "did you mean 'package'"),
        (Build(env={"PATH": "nowhere"}), "apt packages nodejs"),
    ],
)
def test_what_is_missing_is_named(build, says, tmp_path, monkeypatch):
    monkeypatch.setenv("CONVFUZZ_CACHE", str(tmp_path))
    with pytest.raises(Unavailable, match=says):
        OrtWebWebgl(build).launch()
