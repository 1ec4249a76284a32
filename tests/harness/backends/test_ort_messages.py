import pytest
from onnx_cases import conv, ints, ramp, running, single, trial

from convfuzz.harness.adapter.base import Build
from convfuzz.harness.backends.onnx import messages as onnx_messages
from convfuzz.harness.backends.ort import limits as ort_limits
from convfuzz.harness.backends.ort import messages as ort_messages
from convfuzz.harness.backends.ort.cpu import OrtCpu
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.worker.ort_errors import meaning
from convfuzz.oracles import Rule, judge
from convfuzz.strategies.batches import draw_batch
from convfuzz.strategies.catalog import CHAINS


@pytest.fixture(scope="module")
def ort():
    with running(OrtCpu(Build())) as backend:
        yield backend


def test_nine_in_ten_real_rejections_get_a_class_and_only_accidents_get_the_wrong_one(ort):
    judged_cases = [JudgedCase(case) for index in range(4) for case in draw_batch(1, index, 100, CHAINS, "adversarial")]
    # A kernel of size 0 hangs, which takes time and gives no message.
    trials = ort.examine([judged for judged in judged_cases if Rule.KERNEL_POSITIVE not in judged.rules])
    classes = [done.rejection[0] for done in trials if done.rejection]
    assert len(classes) > 200
    assert classes.count(None) < len(classes) / 10
    assert {done.failure("error_class").signature for done in trials if done.failure("error_class")} <= {"internal"}


@pytest.mark.parametrize(
    ("case", "error_class"),
    [
        (conv(w=(3, 5, 2, 2)), "shape"),
        (conv(strides=(0, 1)), "argument"),
        (conv(strides=(0, 1), declared="unknown"), "argument"),
        (conv(group=0), "argument"),
        (conv(dtype="int32"), "type"),
        (single("Conv", x=ramp(1, 1, 2)), "argument"),
        (single("Pad", x=ramp(4), pads=ints(1, 1), value=ramp(2)), "shape"),
        (single("Reshape", x=ramp(4), shape=ints(3, constant=False)), "shape"),
        (single("Reshape", x=ramp(4), shape=ints(-2, constant=False)), "argument"),
    ],
)
def test_a_rejection_has_the_same_class_in_every_variant(ort, case, error_class):
    assert {ort.adapter.classify(outcome.message) for _, outcome in trial(ort, case).runs} == {error_class}


def test_a_refusal_that_valid_cases_get_too_proves_nothing_about_a_rule(ort):
    attrs = {"auto_pad": "SAME_UPPER", "dilations": (2, 2), "strides": (1, 1, 1)}
    case = conv(declared="unknown", **attrs)
    assert trial(ort, case).result == "unsupported"
    assert trial(ort, conv(**attrs | {"strides": (1, 1)})).result == "refused_valid"


@pytest.mark.parametrize(
    "words",
    [
        "Dilation not supported for AutoPadType::SAME_UPPER",
        "Pad should be smaller than kernel",
        "ParseData type mismatch for tensor",
        "Non per-tensor quantization is not supported now",
        "Cannot use 'reflect' mode to pad dimension",
        "Node () Op (Pad) strides must be positive",
    ],
)
def test_words_that_are_not_true_of_the_case_excuse_nothing(words):
    case = conv(w=(3, 5, 2, 2))
    assert ort_limits.limit(case, judge(case), f"Fail: [ONNXRuntimeError] : 1 : FAIL : {words}") is None


def test_a_refusal_by_cudnn_is_internal_and_is_excused_only_by_its_limits():
    message = "Fail: CUDNN failure 3002: CUDNN_STATUS_NOT_SUPPORTED_SHAPE ; GPU=0"
    cases = conv(), conv(strides=(2**32, 1)), conv(x=(1, 1, 2, 2, 2, 2), w=(1, 1, 1, 1, 1, 1))
    assert ort_messages.classify(message) == "internal"
    assert [bool(ort_limits.limit(case, judge(case), message)) for case in cases] == [False, True, True]


def test_words_in_paths_and_signatures_give_no_class():
    message = (
        "Fail: [ONNXRuntimeError] : 1 : FAIL : Non-zero status code returned while running Pad node. Name:'' "
        "Status Message: /src/tensor_shape.cc:12 void onnxruntime::Pads(const TensorShape&, Mode) const "
        "[with T = std::vector<long>] n != 4 was false. "
    )
    assert ort_messages.gist(message) == "n != 4 was false."
    assert ort_messages.classify(message) is None


@pytest.mark.parametrize(
    ("message", "status", "replace"),
    [
        ("Fail: CUDA failure 700: an illegal memory access was encountered ; GPU=0", "crash", True),
        ("Fail: CUDA failure 717: operation not supported on global/shared address space ; GPU=0", "crash", True),
        ("Fail: CUDA error cudaErrorInvalidConfiguration:invalid configuration argument", "rejected", True),
        ("Fail: CUDNN failure 5000: CUDNN_STATUS_EXECUTION_FAILED ; GPU=0", "rejected", True),
        ("Fail: CUDNN failure 2000: CUDNN_STATUS_BAD_PARAM ; GPU=0", "rejected", False),
        ("Fail: CUDNN_FE failure 11: CUDNN_BACKEND_API_FAILED ; GPU=0", "rejected", False),
        ("Fail: CUDA failure 2: out of memory ; GPU=0", "resource", True),
        ("RuntimeError: CUBLAS failure 3: the resource allocation failed ; GPU=0", "resource", False),
        ("RuntimeError: CUDNN failure 4000: CUDNN_STATUS_INTERNAL_ERROR ; expr=cudnnCreate(&h); ", "resource", False),
        ("RuntimeException: Failed to allocate memory for requested buffer of size 4096", "resource", False),
    ],
)
def test_only_an_error_that_may_poison_the_context_costs_the_worker(message, status, replace):
    stop = meaning(message, "run")
    assert (stop.status, stop.replace) == (status, replace)


def test_an_element_type_that_a_release_lacks_is_unsupported():
    said = "Fail: Exception during loading: MLDataType for: tensor(float8e8m0) is not currently registered or supported"
    assert meaning(said, "load").status == "unsupported"


@pytest.mark.parametrize(
    ("message", "error_class"),
    [
        ("ValueError: strides must be positive", "argument"),
        ("AssertionError: group must be at least 1", "argument"),
        ("IndexError: axis 5 is out of range for rank 2", "argument"),
        ("ValueError: unknown auto_pad type", "argument"),
        ("ValueError: input channels do not match the weight for this group", "shape"),
        ("ValueError: bias has the wrong shape", "shape"),
        ("ValueError: padding gives a negative output size", "shape"),
        ("TypeError: unsupported dtype int32", "type"),
        ("IndexError: tuple index out of range", "internal"),
        ("IndexError: index 3 is out of bounds for axis 0 with size 3", "internal"),
        ("ZeroDivisionError: integer division or modulo by zero", "internal"),
        ("AssertionError: ", "internal"),
        ("ValueError: operands could not be broadcast together with shapes (2,) (3,)", "internal"),
        ("RuntimeError: [ONNXRuntimeError] : 1 : FAIL : Attribute pads has incorrect size", "argument"),
        ("ValueError: pads has the wrong size", None),
        ("ValueError: cannot reshape array of size 4 into shape (3,)", None),
        ("RuntimeError: no", None),
    ],
)
def test_an_unknown_backends_message_gets_a_class_only_where_it_is_plain(message, error_class):
    assert onnx_messages.classify(message) == error_class
