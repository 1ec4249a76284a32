import re
from dataclasses import replace

import numpy as np
import pytest
from extra_backends import attempt, constant, conv, ramp, reproduce, running, single

from convfuzz.harness.adapter import saturation
from convfuzz.harness.backends.openvino import limits
from convfuzz.harness.backends.openvino.adapter import OpenVino
from convfuzz.harness.worker.runtime import Unavailable
from convfuzz.oracles import Case, Node, Tensor, judge
from convfuzz.oracles.model.case import rerun_name
from convfuzz.oracles.model.dtypes import DTYPES

pytestmark = pytest.mark.extras

SCALE = constant(0.5, "float32")
RIGHT = {
    "more digits than bfloat16 has": single("Conv", x=Tensor(ramp(1, 16, 4, 4).data + 1001), w=ramp(16, 16, 2, 2)),
    "undeclared shapes": single("Conv", x=ramp(1, 2, 5, declared="unknown"), w=ramp(3, 2, 2, declared="unknown")),
    "bfloat16": single("Flatten", x=ramp(2, 3, 2, dtype=DTYPES["bfloat16"])),
    "int4 in": single("DequantizeLinear", 21, x=ramp(5, dtype=DTYPES["int4"]), scale=SCALE),
    "a fed subnormal": single("Pad", x=Tensor(np.float32([1e-40])), pads=constant([1, 1])),
    "an operator that does nothing": single("Pad", x=ramp(2, 3), pads=constant([0, 0, 0, 0])),
}


@pytest.fixture(scope="module")
def openvino():
    with running(OpenVino) as backend:
        yield backend


@pytest.mark.parametrize("name", RIGHT)
def test_values_travel_to_the_worker_and_into_the_reproducer(openvino, name, tmp_path):
    trial = attempt(openvino, RIGHT[name])
    assert trial.result == "pass"
    done = reproduce(openvino, trial, tmp_path, "wrong_value")
    assert done.returncode == 0, done.stderr


def test_a_run_names_the_kernel_of_each_layer_under_test(openvino):
    (convolution,) = attempt(openvino, conv()).paths
    assert re.fullmatch(r"openvino Convolution \w+_f32( \w+)?", convolution)
    assert "undef" not in convolution
    padded = single("Pad", x=ramp(2, 3, declared="symbolic"), pads=constant([0, 1, 0, 1]))
    assert attempt(openvino, padded).paths == ["openvino Pad ref_f32"]
    indexed = single("MaxPool", attrs={"kernel_shape": (2,)}, x=ramp(1, 2, 5))
    indexed = replace(indexed, nodes=(replace(indexed.nodes[0], outputs=("y", "indices")),))
    assert attempt(openvino, indexed).paths == ["openvino Reference MaxPool ref_f32"]


def test_a_second_run_takes_another_shape(openvino):
    trial = attempt(openvino, replace(conv(), rerun={"x": ramp(2, 2, 6, 3)}))
    assert trial.result == "pass"
    assert trial.runs[0][1].outputs[rerun_name("y")].shape == (2, 3, 5, 2)


@pytest.mark.parametrize(
    ("case", "phase", "error_class"),
    [
        (conv(w=(3, 1, 2, 2)), "load", "shape"),
        (conv(strides=(0, 1)), "load", "argument"),
        (single("Conv", x=ramp(1, 2, 5), w=ramp(3, 2, 2, dtype="float16")), "load", "type"),
        (single("DepthToSpace", attrs={"blocksize": 2}, x=ramp(1, 6, 2, 2, declared="symbolic")), "run", "shape"),
    ],
)
def test_rejections_are_classified_whenever_they_come(openvino, case, phase, error_class):
    trial = attempt(openvino, case)
    assert (trial.result, trial.runs[0][1].phase, trial.rejection[0]) == ("pass", phase, error_class)


@pytest.mark.parametrize(
    ("case", "limit"),
    [
        (conv(dtype="float64"), "float64 in float32"),
        (single("Pad", 19, {"mode": "wrap"}, x=ramp(3), pads=constant([1, 1])), "no wrap mode"),
        (single("Flatten", x=constant([[2**40]])), "int32"),
        (single("Pad", x=ramp(3), pads=constant([1, 1]), value=constant(1e-40, "float32")), "subnormal"),
        (single("QuantizeLinear", 23, x=ramp(3), scale=SCALE, zero=constant(0, DTYPES["float4_e2m1fn"])), "4-bit"),
        (single("QuantizeLinear", 21, {"output_dtype": 18}, x=ramp(3), scale=SCALE), "lacks this element type"),
    ],
)
def test_limits_are_unsupported(openvino, case, limit):
    trial = attempt(openvino, case)
    assert trial.result == "unsupported"
    assert limit in trial.reason


def quantised_conv(x_type, x, w, y_scale=1):
    one, x_zero, zero = constant(1, "float32"), constant(0, x_type), constant(0, "int8")
    operands = {"x": Tensor(np.array([[x]], x_type)), "x_scale": one, "x_zero": x_zero}
    operands |= {"w": constant([[w]], "int8"), "w_scale": one, "w_zero": zero}
    return single("QLinearConv", **operands, y_scale=constant(y_scale, "float32"), y_zero=zero)


ODD_WEIGHT = quantised_conv("int8", [1, 2], [1, 2])
SATURATING = quantised_conv("uint8", [255, 255], [127, 127], y_scale=1000)
ODD_WEIGHT_IN_A_CHAIN = Case(
    (
        Node("DequantizeLinear", ("x", "x_scale"), ("real_x",)),
        Node("DequantizeLinear", ("w", "w_scale"), ("real_w",)),
        Node("Conv", ("real_x", "real_w"), ("t",)),
        Node("QuantizeLinear", ("t", "y_scale", "y_zero")),
    ),
    {name: ODD_WEIGHT.tensors[name] for name in ("x", "x_scale", "w", "w_scale", "y_scale", "y_zero")},
    19,
)


@pytest.mark.parametrize("case", [ODD_WEIGHT, ODD_WEIGHT_IN_A_CHAIN, SATURATING])
def test_weights_that_need_vnni_are_run_only_where_the_processor_has_it(openvino, case, monkeypatch):
    monkeypatch.setattr(limits, "lacks_vnni", lambda cap: True)
    assert "without VNNI" in attempt(openvino, case).reason
    monkeypatch.setattr(limits, "lacks_vnni", lambda cap: False)
    assert attempt(openvino, case).runs[0][1].status == "ok"


@pytest.mark.parametrize(
    ("cap", "lacks"), [("", False), ("avx2", True), ("AVX2_VNNI", True), ("AVX512_CORE_VNNI", False)]
)
def test_a_cap_on_the_instruction_set_may_take_vnni_away(cap, lacks, monkeypatch, tmp_path):
    (tmp_path / "cpuinfo").write_text("flags : avx2 avx512f avx512_vnni")
    monkeypatch.setattr(saturation, "Path", lambda name: tmp_path / "cpuinfo")
    monkeypatch.setattr(saturation.platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(limits, "lacks_vnni", limits.lacks_vnni.__wrapped__)
    assert bool(limits.of_data(ODD_WEIGHT, judge(ODD_WEIGHT), {"ONEDNN_MAX_CPU_ISA": cap})) == lacks


@pytest.mark.parametrize("case", [quantised_conv("int8", [1, 2], [2, -4]), quantised_conv("uint8", [1, 2], [1, -63])])
def test_other_int8_weights_are_held_to_the_exact_result(openvino, case):
    assert attempt(openvino, case).result == "pass"


def test_a_reproducer_shows_a_real_defect(openvino, tmp_path):
    attrs = {"auto_pad": "SAME_UPPER"}
    trial = attempt(openvino, single("ConvTranspose", 11, attrs, x=ramp(1, 1, 4, declared="symbolic"), w=ramp(1, 1, 3)))
    assert trial.result == "wrong_shape"
    done = reproduce(openvino, trial, tmp_path)
    assert done.returncode == 1
    assert "y has shape" in done.stderr


def test_an_unknown_property_is_named():
    with pytest.raises(Unavailable, match="NO_SUCH_PROPERTY"), running(OpenVino, properties={"NO_SUCH_PROPERTY": 1}):
        pass
