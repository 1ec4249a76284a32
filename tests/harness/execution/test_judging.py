from dataclasses import replace

import numpy as np
import pytest
from faulty import conv, plant, started
from small_cases import ramp, single

from convfuzz.harness.adapter.base import Build, Variant
from convfuzz.harness.adapter.outcome import Outcome, Output
from convfuzz.harness.backends.onnx.adapter import OnnxReference
from convfuzz.harness.backends.ort.cpu import OrtCpu
from convfuzz.harness.backends.ort_web.adapter import OrtWebWasm
from convfuzz.harness.backends.torch.cpu import TorchCpu
from convfuzz.harness.execution.compare import mismatch
from convfuzz.harness.execution.judging import JudgedCase, Trial, assess
from convfuzz.oracles import Case, Expected, Node, Tensor, Unspecified
from convfuzz.oracles.hidden_faults import hides_another_fault
from convfuzz.oracles.model.case import gradient_name

NAN, INF = float("nan"), float("inf")


def output(values, dtype="float32"):
    data = np.array(values, dtype)
    return Output(dtype, data.shape, data)


@pytest.mark.parametrize(
    ("due", "bound", "actual", "kind"),
    [
        ([1, NAN, -0.0, INF], None, output([1, NAN, 0, INF]), None),
        ([1, 2], None, output([1, 2.0000002]), "wrong_value"),
        ([1, 2], None, output([1, NAN]), "wrong_value"),
        ([1, NAN], [1, 1], output([1, 2]), "wrong_value"),
        ([1, INF], [1, 1], output([1, -INF]), "wrong_value"),
        ([1, 2], [0.5, 0], output([1.5, 2]), None),
        ([1, 2], [0.5, 0], output([1, 2.5]), "wrong_value"),
        ([1, 2], [0, INF], output([1, NAN]), None),
        ([1, 2], None, output([[9, 9]]), "wrong_shape"),
        ([1, 2], None, output([[9, 9]], "float64"), "wrong_dtype"),
        ([1, 2], None, Output("float32", (None,)), None),
        ([1, 2], None, Output("float32", (None, None)), "wrong_shape"),
    ],
)
def test_type_then_shape_then_values(due, bound, actual, kind):
    expected = Expected("float32", (len(due),), np.array(due, float), None if bound is None else np.array(bound, float))
    assert mismatch(expected, actual) == kind


def test_large_integers_are_compared_exactly():
    expected = Expected("int64", (1,), np.array([2**63 - 1]))
    assert mismatch(expected, output([2**63 - 1], "int64")) is None
    assert mismatch(expected, output([2**63 - 2], "int64")) == "wrong_value"


@pytest.mark.parametrize(
    ("fault", "result"),
    [
        ("raise ValueError('strides must be positive')", "pass"),
        ("raise ValueError('no such luck')", "pass"),
        ("raise TypeError('unsupported data type float32 for input')", "error_class"),
        ("y = x", "accepted_invalid"),
        ("raise NotImplementedError", "unsupported"),
    ],
)
def test_an_invalid_case_must_be_rejected_with_its_rules_class(tmp_path, fault, result):
    with started(plant(tmp_path, fault, declines=False)) as backend:
        assert backend.probe(JudgedCase(conv(strides=(0,)))).result == result


@pytest.mark.parametrize(
    ("fault", "result"),
    [
        ("pass", "pass"),
        ("y = y + 1", "wrong_value"),
        ("y = y[..., 1:]", "wrong_shape"),
        ("y = y.astype('float64')", "wrong_dtype"),
        ("raise ValueError('no')", "refused_valid"),
        ("x[...] = 0", "memory"),
        ("ctypes.string_at(x.ctypes.data + x.nbytes, 4)", "memory"),
    ],
)
def test_a_valid_case_must_give_the_oracles_answer(tmp_path, fault, result):
    with started(plant(tmp_path, fault)) as backend:
        assert backend.probe(JudgedCase(conv())).result == result


def judged(case, *runs):
    adapter = OrtCpu(Build())
    adapter.started({"version": "1.32.0"})
    trial = Trial(JudgedCase(case), [(variant, Outcome("ok", outputs)) for variant, outputs in runs])
    assert isinstance(trial.judged.verdict, Unspecified)
    assess(trial, adapter)
    return trial.result


def wide_reflection():
    tensors = {"x": Tensor(np.float32([1, 2])), "pads": Tensor(np.int64([2, 0]), constant=True)}
    return Case((Node("Pad", ("x", "pads"), attrs={"mode": "reflect"}),), tensors, 19)


@pytest.mark.parametrize(
    ("values", "result"), [([1, 2, 1, 2], "pass"), ([2, 2, 1, 2], "wrong_value"), ([7, 2, 1, 2], "memory")]
)
def test_unspecified_data_movement_follows_a_reading_and_returns_only_what_it_was_given(values, result):
    assert judged(wide_reflection(), (Variant("plain"), {"y": output(values)})) == result


@pytest.mark.parametrize(("values", "result"), [([1, 4], "pass"), ([2, 5], "wrong_value")])
def test_an_optimiser_must_not_change_an_unspecified_result_even_for_another_reading(values, result):
    case = single("MaxPool", ramp(1, 1, 6), kernel_shape=(1,), strides=(3,), auto_pad="SAME_UPPER")
    values, plain = [[values]], (Variant("plain"), {"y": output([[[1, 4]]])})
    assert judged(case, (Variant("plain"), {"y": output(values)})) == "pass"
    assert judged(case, plain, (Variant("fast", optimised=True), {"y": output(values)})) == result


@pytest.mark.parametrize(("gradient", "result"), [([4, 6], "pass"), ([3, 6], "wrong_value")])
def test_an_unspecified_gradient_must_be_the_adjoint_of_the_forward_pass(gradient, result):
    case = replace(wide_reflection(), upstream=Tensor(np.float32([1, 2, 3, 4])))
    outputs = {"y": output([1, 2, 1, 2]), gradient_name("x"): output(gradient)}
    assert judged(case, (Variant("plain"), outputs)) == result


@pytest.mark.parametrize(
    ("gradient", "result"),
    [
        ([[4, 0], [0, 2]], "pass"),
        ([[2, 2], [1, 1]], "pass"),
        ([[4, 4], [2, 2]], "wrong_value"),
        ([[4, 0], [0, 0]], "wrong_value"),
        ([[2, 0], [4, 0]], "wrong_value"),
        ([[4, NAN], [2, 0]], "wrong_value"),
    ],
)
def test_tied_maxima_get_their_windows_gradient_once_between_them(gradient, result):
    pool = single("MaxPool", np.float32([[[0, 0], [0, 0], [1, 2]]]), kernel_shape=(2,))
    outputs = {"y": output([[[0], [0], [2]]]), gradient_name("i0"): output([[*gradient, [0, 1]]])}
    case = replace(pool, upstream=Tensor(np.float32([4, 2, 1])))
    trial = Trial(JudgedCase(case), [(Variant("plain"), Outcome("ok", outputs))])
    assess(trial, TorchCpu(Build()))
    assert trial.result == result


@pytest.mark.parametrize(
    ("message", "result"), [("dimension mismatch", "pass"), ("list index out of range", "error_class")]
)
def test_an_absurd_argument_may_be_named_instead_of_the_rule_but_not_by_accident(tmp_path, message, result):
    error = "IndexError" if "index" in message else "ValueError"
    with started(plant(tmp_path, f"raise {error}({message!r})", declines=False)) as backend:
        assert backend.probe(JudgedCase(conv(strides=(0,)))).result == "error_class"
        assert backend.probe(JudgedCase(conv(strides=(0,), pads=(2**40, 0)))).result == result


@pytest.mark.parametrize("window", [{"strides": ()}, {"strides": (1, -1)}, {"dilations": (0, 1)}])
def test_a_lenient_runtime_may_name_a_fault_behind_a_malformed_window(tmp_path, window):
    with started(plant(tmp_path, "raise ValueError('dimension mismatch')", declines=False)) as backend:
        results = [backend.probe(JudgedCase(conv(size, kernel=4, axes=2, **window))).result for size in (5, 1)]
    assert results == ["error_class", "pass"]


def test_an_empty_kernel_axis_hides_an_oversized_one():
    case = conv(3, axes=2)
    weights = [Tensor(np.ones((1, 1, 0, size), np.float32)) for size in (3, 6)]
    assert [hides_another_fault(replace(case, tensors={**case.tensors, "w": w})) for w in weights] == [False, True]


@pytest.mark.parametrize(("pad", "result"), [(2**40, "refused_valid"), (2**62, "unsupported")])
def test_a_padded_extent_beyond_int64_may_be_refused(tmp_path, pad, result):
    with started(plant(tmp_path, "raise OverflowError('too large')", declines=False)) as backend:
        assert backend.probe(JudgedCase(conv(pads=(pad, pad), strides=(pad,)))).result == result


@pytest.mark.parametrize(("scale", "result"), [(0.5, "refused_valid"), (0, "unsupported"), (INF, "unsupported")])
def test_a_scale_that_fixes_no_value_may_be_refused(scale, result):
    tensors = {"x": Tensor(np.ones(2, np.float32)), "scale": Tensor(np.float32(scale))}
    trial = Trial(JudgedCase(Case([Node("QuantizeLinear", ("x", "scale"))], tensors, 19)))
    trial.runs.append((Variant("plain"), Outcome("rejected", message="the scale is out of range")))
    assess(trial, OrtCpu(Build()))
    assert trial.result == result


NEGATIVE_DIMENSION = "RuntimeError: Trying to create tensor with negative dimension -1: [-1]"


def padded(*pads, dtype="float32", mode="constant"):
    tensors = {"x": Tensor(np.ones(4, dtype)), "pads": Tensor(np.int64(pads), constant=True)}
    return Case((Node("Pad", ("x", "pads"), attrs={"mode": mode}),), tensors, 19)


def assessed(adapter, case, outcome):
    trial = Trial(JudgedCase(case), [(Variant("plain"), outcome)])
    assess(trial, adapter(Build()))
    return trial


@pytest.mark.parametrize(
    ("adapter", "case", "message", "error_class"),
    [
        (TorchCpu, padded(-5, 0), NEGATIVE_DIMENSION, "shape"),
        (TorchCpu, padded(2**62, 2**62), NEGATIVE_DIMENSION, "internal"),
        (TorchCpu, conv(strides=(-1,)), NEGATIVE_DIMENSION, "internal"),
        (TorchCpu, padded(-5, 0), "RuntimeError: could not construct a memory descriptor", "internal"),
        (OnnxReference, padded(-5, 0), "ValueError: negative dimensions are not allowed", "shape"),
        (OnnxReference, padded(2**62, 2**62), "OverflowError: Python int too large to convert to C long", "shape"),
        (OrtWebWasm, padded(-5, 0), "RangeError: Invalid typed array length: -1", "shape"),
    ],
)
def test_a_complaint_about_a_size_is_internal_unless_that_is_the_fault(adapter, case, message, error_class):
    trial = assessed(adapter, case, Outcome("rejected", message=message))
    assert (trial.rejection[0], trial.result) == (error_class, "pass" if error_class == "shape" else "error_class")


def filled(dtype, byte=0x5A):
    return np.full(np.dtype(dtype).itemsize, byte, np.uint8).view(dtype)[0]


@pytest.mark.parametrize(
    ("dtype", "values", "result"),
    [
        ("float32", [1, 1, 7, filled("float32")], "memory"),
        ("float64", [1, 1, 1, filled("float64", 0xA5)], "memory"),
        ("float16", [1, 1, 1, filled("float16")], "memory"),
        ("float16", [1, 1, 7, filled("float16")], "wrong_value"),
        ("uint8", [0x5A] * 4, "memory"),
        ("uint8", [1, 1, 1, 0x5A], "wrong_value"),
    ],
)
def test_the_allocators_fill_pattern_is_a_memory_fault_unless_it_may_be_chance(dtype, values, result):
    trial = assessed(TorchCpu, padded(0, 0, dtype=dtype), Outcome("ok", {"y": output(values, dtype)}))
    assert [(failure.kind, failure.output) for failure in trial.failures] == [(result, "y")]


@pytest.mark.parametrize(("mode", "result"), [("constant", "pass"), ("reflect", "pass")])
def test_the_fill_pattern_is_no_fault_where_the_input_holds_it(mode, result):
    case, values = padded(-3, 1, mode=mode), [filled("float32"), 0 if mode == "constant" else filled("float32")]
    case = replace(case, tensors={**case.tensors, "x": Tensor(np.full(4, filled("float32")))})
    assert assessed(TorchCpu, case, Outcome("ok", {"y": output(values)})).result == result


@pytest.mark.parametrize("mode", ["constant", "reflect"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_gradient_that_was_never_written_is_a_memory_fault(mode, dtype):
    case = replace(padded(-4, 0, dtype=dtype, mode=mode), upstream=Tensor(np.ones(1, dtype)))
    outputs = {"y": output([], dtype), gradient_name("x"): output([filled(dtype)] * 4, dtype)}
    trial = assessed(TorchCpu, case, Outcome("ok", outputs))
    assert [(failure.kind, failure.output) for failure in trial.failures] == [("memory", gradient_name("x"))]
