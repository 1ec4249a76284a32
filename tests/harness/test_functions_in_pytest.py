"""The public ways to test a function from one's own suite."""

from pathlib import Path

import numpy as np
import numpy_kernels
import pytest
from doc_blocks import run_script
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from onnx_cases import conv, ramp, single

from convfuzz.harness.backends.fn.worker.signatures import SIGNATURES
from convfuzz.harness.errors import UsageError
from convfuzz.harness.testing import assert_conforms, call_function, conformance_tests, function_cases
from convfuzz.oracles import judge


def items_of(test):
    return [each.id.partition("-")[2] for each in test.pytestmark[0].args[1]]


def test_a_suite_has_items_for_its_functions_and_fails_in_their_terms(tmp_path):
    fault = "def my_unfold(x, kernel):\n    return unfold(x, kernel, (1, 1), (0, 0), (1, 1)) + (x.dtype == 'float64')\n"
    (tmp_path / "mine.py").write_text(Path(numpy_kernels.__file__).read_text() + fault)
    (tmp_path / "test_mine.py").write_text(
        "from convfuzz.harness.testing import conformance_tests\n"
        "import mine\n"
        "test_wrong = conformance_tests(mine.my_unfold, cases=8, dtypes='float64')\n"
        "test_none = conformance_tests(mine.conv_transpose2d, ranks=[3])\n"
    )
    _, output = run_script(["pytest", "-p", "no:cacheprovider"], tmp_path)
    assert "my_unfold returns values that are off by 1" in output
    assert "can be given no valid case of ConvTranspose" in output
    assert "= 2 failed" in output
    assert "Captured log" not in output


def test_only_chooses_the_items_and_bad_arguments_are_named():
    assert items_of(conformance_tests(numpy_kernels.conv2d, only="adversarial")) == ["Conv-adversarial"]
    with pytest.raises(UsageError, match="did you mean 'dtypes'"):
        conformance_tests(numpy_kernels.conv2d, dtipes=["float32"])
    with pytest.raises(UsageError, match="only for fn: and onnx: backends"):
        conformance_tests("ort-cpu", arithmetic="tf32")
    wrapped = conformance_tests("onnx:onnxruntime.backend", ops=["Pad"], arithmetic="tf32").pytestmark[0].args[1]
    assert wrapped[0].values[0].options["arithmetic"] == "tf32"
    with pytest.raises(ValueError, match="top level of a module"):
        conformance_tests({"conv2d": lambda x, w: x})
    with pytest.raises(ValueError, match="does not say which function"):
        conformance_tests(items_of)


@pytest.mark.parametrize("name", sorted(set(SIGNATURES) - {"fractional_max_pool3d"}))
@settings(max_examples=3)
@given(st.data())
def test_torchs_own_functions_take_the_calls_and_conform(name, data):
    """Less the calls on which the corpus knows torch to be wrong."""
    function = getattr(pytest.importorskip("torch").nn.functional, name)
    case = data.draw(function_cases(function, name, without=["ceil_mode"] if "lp" in name else []))
    assert_conforms(case, call_function(function, case))


def test_hypothesis_shrinks_a_failure_and_shows_the_call():
    def conv1d(x, w, bias, stride):
        return numpy_kernels.conv1d(x, w, None, stride, (0,), (1,), 1)

    @settings(phases=[Phase.generate, Phase.shrink])
    @given(function_cases(conv1d))
    def check(case):
        assert_conforms(case, call_function(conv1d, case))

    with pytest.raises(AssertionError, match="y is wrong in 1 of 1 elements") as failure:
        check()
    assert "conv1d(x, w, bias, stride=(1,)) with x: float32[1, 1, 1]" in "".join(failure.value.__notes__)


def test_a_function_is_not_called_on_the_case_of_another():
    def conv2d(x, w):
        return x * w

    signal = conv((1, 1, 3), (1, 1, 1))
    with pytest.raises(ValueError, match="conv2d cannot take this case: it needs conv1d"):
        call_function(conv2d, signal)
    assert_conforms(signal, call_function(numpy_kernels.conv1d, signal))  # Another name of its conv2d.
    function_cases(conv2d, "conv1d")
    assert_conforms(signal, call_function(conv2d, signal))


def test_the_assertion_allows_rounding_and_names_anything_else():
    case = single("AveragePool", attrs={"kernel_shape": (3,)}, x=ramp(1, 1, 9))
    right = judge(case).outputs["y"].values.astype(np.float32)
    for output in right, [np.nextafter(right, 9 * right)], {"y": right}:
        assert_conforms(case, output)
    wrong = {
        r"y\[0, 0, 0\] is -2.002\d*, and should be -2 ± ": right * 1.001,
        "type float64": right.astype(float),
        "type list": right.tolist(),
        r"shape \(1, 7\)": right[0],
        "y is missing": [],
        "2 outputs": (right, right),
    }
    for words, output in wrong.items():
        with pytest.raises(AssertionError, match=words):
            assert_conforms(case, output)
    with pytest.raises(AssertionError, match="should be refused"):
        assert_conforms(conv(strides=(0, 1)), right)


def test_a_transform_may_round_where_a_direct_sum_is_exact():
    output = call_function(numpy_kernels.conv2d, conv()) + np.float32(1e-6)
    assert_conforms(conv(), output, arithmetic="transform")
    with pytest.raises(AssertionError, match="set the option arithmetic"):
        assert_conforms(conv(), output)
    with pytest.raises(AssertionError) as failure:
        assert_conforms(conv(), output + 1)
    assert "arithmetic" not in str(failure.value)
    with pytest.raises(ValueError, match="one amount for both ends"):
        call_function(numpy_kernels.conv2d, conv(pads=(1, 0, 0, 0)))
