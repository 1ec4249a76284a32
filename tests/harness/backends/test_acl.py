"""The Arm Compute Library's backends, against Debian's two releases."""

import functools
import subprocess
import sys

import numpy as np
import pytest

from convfuzz.harness.adapter.base import Build, Symptom
from convfuzz.harness.backends.acl.adapter import AclCl, AclNeon
from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.oracles import Case, Floats, Node, Tensor
from convfuzz.oracles.model.rules import ErrorClass
from convfuzz.strategies.batches import draw_batch

pytestmark = pytest.mark.extras


@pytest.fixture(scope="module")
def backend():
    started = []

    @functools.cache
    def start(adapter, version="24.11"):
        started.append(Backend(adapter.name, adapter(Build(version=version))))
        started[-1].start()
        return started[-1]

    yield start
    for each in started:
        each.close()


def data(*shape, dtype="float32"):
    return np.random.default_rng(sum(shape)).integers(-8, 9, shape).astype(dtype)


def case(op, *arrays, domain="", **attrs):
    tensors = {f"input{index}": Tensor(np.asarray(array)) for index, array in enumerate(arrays)}
    return Case((Node(op, tuple(tensors), attrs=attrs, domain=domain),), tensors, 22)


def probe(backend, case):
    return backend.probe(JudgedCase(case))


def failing(trial):
    return {failure.variant.name: failure.kind for failure in trial.failures}


IMAGE = data(2, 4, 6, 8)
PAD = case("Pad", data(2, 3, 5, 7), [0, 1, 2, 3, 0, 0, 1, 2], np.float32(2.5))
PADDED_POINTWISE = case("Conv", data(1, 2, 3, 4), data(3, 2, 1, 1), pads=(1, 0, 0, 1))
SHARED = {
    "conv": case("Conv", IMAGE, data(5, 4, 3, 2), data(5), strides=(2, 1), dilations=(1, 2), pads=(1, 0, 2, 1)),
    "conv 1-D": case("Conv", data(2, 3, 9), data(4, 3, 2), strides=(2,), auto_pad="SAME_LOWER"),
    "conv 3-D": case("Conv", data(2, 3, 4, 5, 6), data(4, 3, 1, 2, 3), strides=(1, 2, 3), pads=(0, 1, 2, 0, 0, 1)),
    "winograd": case("Conv", data(1, 16, 9, 10), data(8, 16, 3, 3)),
    "depthwise": case("Conv", IMAGE, data(8, 1, 3, 2), data(8), group=4),
    "deconv": case("ConvTranspose", IMAGE, data(4, 3, 3, 2), data(3), strides=(2, 1), pads=(1, 0, 0, 1)),
    "deconv output_shape": case("ConvTranspose", IMAGE, data(4, 3, 3, 3), strides=(2, 2), output_shape=(12, 15)),
    "max pool": case("MaxPool", IMAGE, kernel_shape=(3, 2), strides=(2, 1), pads=(1, 0, 0, 1), ceil_mode=1),
    "average pool": case("AveragePool", IMAGE, kernel_shape=(2, 3), pads=(0, 1, 1, 2), count_include_pad=1),
    "pool 3-D": case("AveragePool", data(2, 3, 4, 5, 6), kernel_shape=(2, 3, 4), pads=(1, 0, 2, 0, 1, 1)),
    "global pool": case("GlobalAveragePool", IMAGE),
    "8-bit global pool": case(
        "QLinearGlobalAveragePool",
        data(2, 3, 5, 4, dtype="int8") * 9,
        *(np.float32(0.5), np.int8(3)) * 2,
        domain="com.microsoft",
        channels_last=1,
    ),
    "fused conv": case(
        "FusedConv",
        IMAGE,
        data(5, 4, 3, 2),
        domain="com.microsoft",
        activation="Clip",
        activation_params=Floats((-9, 30)),
    ),
    "pad": PAD,
    "reflect": case("Pad", IMAGE, [0, 0, 2, 3, 0, 0, 1, 0], mode="reflect"),
    "depth to space": case("DepthToSpace", data(2, 8, 3, 5, dtype="int16"), blocksize=2),
    "space to depth": case("SpaceToDepth", IMAGE, blocksize=2),
    "flatten": case("Flatten", IMAGE, axis=2),
    "reshape": case("Reshape", IMAGE, [0, -1, 3]),
    "quantize": case("QuantizeLinear", IMAGE, np.float32(0.3), np.int8(-5)),
    "dequantize": case("DequantizeLinear", data(2, 3, 5, dtype="int8"), np.float32([0.5, 2, 3]), axis=1),
}
VENDOR = {
    "BatchToSpace": case("BatchToSpace", data(8, 3, 2, 5), domain="acl", blocksize=2),
    "ConvertFullyConnectedWeights": case("ConvertFullyConnectedWeights", data(12, 5), domain="acl"),
    "ElementwiseUnary": case("ElementwiseUnary", IMAGE, domain="acl"),
    "WeightsReshape": case("WeightsReshape", data(5, 4, 3, 2), data(5), domain="acl"),
}


@pytest.mark.parametrize("name", SHARED)
def test_neon_computes_the_oracles_values_in_every_variant(backend, name):
    trial = probe(backend(AclNeon), SHARED[name])
    assert trial.result == "pass"
    assert all(outcome.status == "ok" and outcome.outputs["y"].values is not None for _, outcome in trial.runs)


@pytest.mark.parametrize("name", [*SHARED, *sorted({*VENDOR} - {"WeightsReshape"})])
def test_opencl_leaves_padding_alone_in_24_11(backend, name):
    trial = probe(backend(AclCl), {**SHARED, **VENDOR}[name])
    assert trial.result == "pass"
    assert all(outcome.status == "ok" and outcome.outputs["y"].values is None for _, outcome in trial.runs)


def test_pad_changes_padding_in_20_08(backend):
    trial = probe(backend(AclCl, "20.08"), PAD)
    assert failing(trial) == {"NCHW": "memory", "NHWC": "memory"}
    assert "CLPadLayer::configure() changed the padding of x to top 2, right 2" in trial.failures[0].outcome.message


def test_weights_reshape_is_checked_where_the_release_exposes_it(backend):
    assert probe(backend(AclCl, "20.08"), VENDOR["WeightsReshape"]).result == "pass"
    assert "does not expose" in probe(backend(AclCl), VENDOR["WeightsReshape"]).reason
    assert set(AclCl.vendor_ops) == set(VENDOR)


def test_workers_name_their_release_and_what_the_stand_in_checks(backend):
    assert backend(AclNeon).details["version"] == "24.11"
    assert backend(AclCl, "20.08").details["version"] == "20.08"
    assert "padding" in backend(AclCl).details["checks"]
    assert "checks" not in backend(AclNeon).details


def test_neon_refuses_a_padded_pointwise_convolution_in_nhwc_only(backend):
    found = failing(probe(backend(AclNeon), PADDED_POINTWISE))
    assert found["NHWC"] == "refused_valid"
    assert "NCHW" not in found


@pytest.mark.parametrize(
    ("bad", "error_class"),
    [
        (case("Conv", IMAGE, data(5, 3, 3, 2)), ErrorClass.SHAPE),
        (case("Conv", IMAGE, data(5, 4, 3, 2), data(6)), ErrorClass.SHAPE),
        (case("Conv", IMAGE, data(5, 4, 3, 2, dtype="int32")), ErrorClass.TYPE),
        (case("Conv", IMAGE, data(5, 4, 3, 2), group=0), ErrorClass.ARGUMENT),
        (case("DepthToSpace", IMAGE, blocksize=-2), ErrorClass.ARGUMENT),
        (case("SpaceToDepth", IMAGE, blocksize=4), ErrorClass.SHAPE),
        (case("Reshape", IMAGE, [7, 7]), ErrorClass.SHAPE),
    ],
)
def test_validate_is_the_rejection(backend, bad, error_class):
    trial = probe(backend(AclNeon), bad)
    assert (trial.result, trial.rejection[0]) == ("pass", error_class)
    assert {outcome.phase for _, outcome in trial.runs} == {"validate"}


@pytest.mark.parametrize(
    ("unsayable", "reason"),
    [
        (case("Conv", IMAGE, data(5, 4, 3, 2), pads=(-1, 0, 0, 0)), "no way to make this mistake"),
        (case("Conv", IMAGE, data(5, 4, 3, 2), data(1, 5)), "drops outer dimensions"),
        (case("Conv", IMAGE, data(6, 2, 3, 2), group=2), "no groups"),
        (case("Conv", data(0, 4, 6, 8), data(5, 4, 3, 2)), "empty tensor"),
        (case("Pad", IMAGE, [0, 0, 1, 1] * 2, mode="wrap"), "no wrap mode"),
        (case("Conv", data(1, 1, 1), data(1, 1, 2), strides=(0,)), "does not fit either"),
        (case("DepthToSpace", IMAGE, blocksize=1), "at least 2"),
    ],
)
def test_limits_are_unsupported_with_their_reason(backend, unsayable, reason):
    trial = probe(backend(AclNeon), unsayable)
    assert trial.result == "unsupported"
    assert reason in trial.reason


def test_a_crash_costs_one_case_and_has_a_backtrace(backend):
    window_in_the_padding = case("MaxPool", data(1, 1, 9, 5), kernel_shape=(1, 1), strides=(3, 3), pads=(3, 3, 3, 3))
    trial = backend(AclNeon).probe(JudgedCase(window_in_the_padding), variant="NHWC", backtrace=True)
    assert failing(trial) == {"NHWC": "crash"}
    assert trial.failures[0].outcome.paths[-1].startswith("acl CpuPool2d")
    assert "libarm_compute" in trial.failures[0].outcome.stderr.partition("native backtrace:")[2]
    assert probe(backend(AclNeon), PAD).result == "pass"


def test_neon_names_the_kernels_that_each_run_schedules(backend):
    pool = probe(backend(AclNeon), case("MaxPool", IMAGE, kernel_shape=(2, 2)))
    assert pool.runs[0][1].paths == ("acl CpuPool2dKernel neon_fp32_nchw_pool2",)
    assert probe(backend(AclNeon), PAD).paths == ["acl NEPadLayerKernel"]


def test_every_generated_case_is_translated_or_unsupported(backend):
    opencl = backend(AclCl)
    chains = [(op,) for op in AclCl.translators]
    trials = opencl.examine([JudgedCase(each) for index in range(6) for each in draw_batch(6, index, 50, chains, None)])
    assert [trial.reason for trial in trials if trial.result == "harness_error"] == []
    assert sum(trial.is_judged for trial in trials) > 30


def reproduce(backend, case, folder, *arguments):
    trial = probe(backend, case)
    failure = trial.failures[0]
    symptom = Symptom(failure.kind, failure.variant, failure.outcome, "*/ ends with \\", backend.details)
    for name, text in backend.adapter.reproducers(case, trial.judged.verdict, symptom).items():
        (folder / name).write_text(text)
    return subprocess.run([sys.executable, folder / "repro.py", *arguments], capture_output=True, text=True)


def test_a_reproducer_fails_on_the_affected_release_and_passes_on_the_fixed_one(backend, tmp_path):
    affected = reproduce(backend(AclCl, "20.08"), PAD, tmp_path)
    assert (affected.returncode, affected.stdout) == (1, "configure() changed the padding of x\n")
    fixed = backend(AclCl).details["library"].partition("/usr/lib/")[0]
    assert reproduce(backend(AclCl, "20.08"), PAD, tmp_path, fixed).returncode == 0


def test_a_reproducer_shows_a_wrong_value(backend, tmp_path):
    beyond_int32 = case("QuantizeLinear", np.float32([1, 3e9]), np.float32(0.125))
    done = reproduce(backend(AclNeon), beyond_int32, tmp_path)
    assert (done.returncode, done.stdout) == (1, "y[1] is 0, not 255\n")


@pytest.mark.parametrize(("adapter", "image"), [(AclNeon, (3, 3)), (AclNeon, (3, 3, 3)), (AclCl, (3, 3, 3))])
def test_declining_to_count_the_padding_of_an_8_bit_average_is_a_limit(backend, adapter, image):
    window = {"kernel_shape": (3,) * len(image), "pads": (1, 1) * len(image), "count_include_pad": 1}
    grid = np.float32(0.5), np.uint8(0)
    pool = case("QLinearAveragePool", np.zeros((1, 1, *image), np.uint8), *grid * 2, domain="com.microsoft", **window)
    trial = probe(backend(adapter), pool)
    assert failing(trial) == {}
    assert any("padding" in outcome.message for _, outcome in trial.runs)
