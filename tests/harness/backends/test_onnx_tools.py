import pytest
from onnx_cases import conv, execute, ints, quantise, ramp, reproducers, rerun_conv, running, single, trial

from convfuzz.harness.adapter.base import Build
from convfuzz.harness.backends.onnx.adapter import OnnxReference, OnnxShapeInference

# Inference adds output_padding to a size that SAME_* has already fixed.
MISINFERRED = single(
    "ConvTranspose",
    attrs={"auto_pad": "SAME_UPPER", "strides": (2,), "output_padding": (1,)},
    x=ramp(1, 1, 3),
    w=ramp(1, 1, 3),
)
# The reference slices a grouped weight by output channels.
MISCOMPUTED = single("ConvTranspose", attrs={"group": 2}, x=ramp(1, 2, 3), w=ramp(2, 1, 2), bias=ramp(2))


@pytest.fixture(scope="module")
def reference():
    with running(OnnxReference(Build())) as backend:
        yield backend


@pytest.fixture(scope="module")
def inference():
    with running(OnnxShapeInference(Build())) as backend:
        yield backend


@pytest.mark.parametrize(
    ("case", "result"),
    [
        (conv(dtype="float64"), "pass"),
        (rerun_conv(), "pass"),
        (quantise("int4"), "pass"),
        (MISCOMPUTED, "wrong_value"),
        (conv(x=(1, 2, 300, 300)), "unsupported"),
        (single("DequantizeLinear", 13, x=ramp(2, dtype="int8"), scale=ramp()), "unsupported"),
    ],
)
def test_the_reference_is_judged_like_any_backend(reference, case, result):
    assert trial(reference, case).result == result


@pytest.mark.parametrize(
    ("case", "result"),
    [
        (conv(), "pass"),
        (conv(strides=(0, 1)), "pass"),
        (single("Conv", x=ramp(1, 1, 2, declared="unknown")), "pass"),
        (MISINFERRED, "wrong_shape"),
        (conv(w=(3, 5, 2, 2)), "accepted_invalid"),
        (conv(w=(3, 5, 2, 2), declared="symbolic"), "unsupported"),
        (single("Pad", x=ramp(2), pads=ints(-5, 0, constant=False)), "unsupported"),
    ],
)
def test_inference_is_blamed_only_for_what_it_can_see(inference, case, result):
    assert trial(inference, case).result == result


@pytest.mark.parametrize(("declared", "shape"), [("symbolic", (None,) * 4), ("unknown", None)])
def test_inference_gives_no_values_and_leaves_open_sizes_open(inference, declared, shape):
    output = trial(inference, conv(declared=declared, kernel_shape=(2, 2))).runs[0][1].outputs["y"]
    assert (output.dtype, output.shape, output.values) == ("float32", shape, None)
    assert "shapes and rejections" in inference.details["checks"]


@pytest.mark.parametrize(
    ("tool", "case", "kind", "status"),
    [
        ("inference", MISINFERRED, "wrong_shape", 1),
        ("inference", conv(), "wrong_shape", 0),
        ("inference", conv(w=(3, 5, 2, 2)), "accepted_invalid", 1),
        ("reference", MISCOMPUTED, "wrong_value", 1),
    ],
)
def test_reproducers_fail_only_where_the_defect_is(request, tmp_path, tool, case, kind, status):
    result = execute(reproducers(request.getfixturevalue(tool), case, kind)["repro.py"], tmp_path)
    assert result.returncode == status
    assert not status or "AssertionError" in result.stderr or result.stderr.startswith("accepted")
