"""Where the specification leaves a choice, the oracle lists each defensible answer and no other."""

from dataclasses import replace

import numpy as np
import pytest
from small_cases import admits, ints, line, of, ones, ramp, result, single, then

from convfuzz.oracles import Tensor, Unspecified, judge
from convfuzz.oracles.model import Arithmetic, Convention

NAN, INF, LOWEST = np.nan, np.inf, np.finfo(np.float32).min
X, W, BYTE = ramp(1, 1, 5), line(1, 10), of(0, "uint8")
SAME = {"auto_pad": "SAME_UPPER"}

ANSWERS = {
    "a window that does not fit": (single("MaxPool", line(3), kernel_shape=(2,), strides=(2,)), [[]]),
    "a kernel that does not fit": (single("Conv", X, ones(1, 1, 6), strides=(2,)), [[]]),
    "SAME may skip or centre": (
        single("Conv", ramp(1, 1, 8), line(1), strides=(4,), **SAME),
        [[1, 5], [2, 6], [3, 7]],
    ),
    "a pool's formula may crop one element": (
        single("MaxPool", ramp(1, 1, 4), kernel_shape=(1,), strides=(2,), **SAME),
        [[1, 3], [2, 4]],
    ),
    "transposed SAME grows somewhere, or not at all": (
        single("ConvTranspose", line(1, 2), line(1), strides=(2,), **SAME),
        [[1, 0, 2, 0], [0, 1, 0, 2], [1, 0, 2]],
    ),
    "output_shape must be met": (
        single("ConvTranspose", line(1), W, output_shape=(4,)),
        [[1, 10, 0, 0], [0, 1, 10, 0]],
    ),
    "output_padding adds the bias alone": (
        single("ConvTranspose", line(1), W, of([5]), dilations=(2,), output_padding=(1,)),
        [[6, 5, 15, 5]],
    ),
    "either side loses the odd element": (
        single("ConvTranspose", line(1), W, output_shape=(1,), opset=10),
        [[10], [1]],
    ),
    "output_shape with batch and channels": (
        single("ConvTranspose", line(1), W, output_shape=(1, 1, 2), opset=10),
        [[1, 10]],
    ),
    "Pads or auto_pad": (
        single("ConvTransposeWithDynamicPads", line(1), W, ints(1, 0), auto_pad="VALID"),
        [[1, 10], [10]],
    ),
    "no channels leave the bias": (single("Conv", ones(1, 0, 3), ones(2, 0, 2), of([4, 7])), [[4, 4, 7, 7]]),
    "no elements leave the padding": (single("Conv", ones(1, 1, 0), W, of([4]), pads=(1, 2)), [[4, 4]]),
    "a global pool of nothing": (single("GlobalLpPool", ones(1, 2, 0, 3)), [[0, 0]]),
    "slices of no element": (single("UnfoldTensor", ramp(2), size=0, domain="com.microsoft"), [[]]),
    "a late window is kept or dropped": (
        single("LpPool", X, kernel_shape=(1,), strides=(3,), ceil_mode=1, p=1),
        [[1, 4, 0], [1, 4]],
    ),
    "the text of opset 22 drops late windows without ceil_mode too": (
        single("AveragePool", line(2), kernel_shape=(1,), pads=(0, 2), count_include_pad=1),
        [[2, 0, 0], [2]],
    ),
    "VALID rounds either way": (
        single("MaxPool", X, kernel_shape=(2,), strides=(2,), ceil_mode=1, auto_pad="VALID"),
        [[2, 4, 5], [2, 4]],
    ),
    "opset 11 averages three windows or two": (
        single("AveragePool", X, kernel_shape=(3,), strides=(2,), opset=11, **SAME),
        [[1.5, 3, 4.5], [2, 4]],
    ),
    "a reflection repeats": (single("Pad", ramp(3), ints(5, 0), mode="reflect"), [[2, 1, 2, 3, 2, 1, 2, 3]]),
    "a reflection before or after the crop": (
        single("Pad", ramp(3), ints(2, -1), mode="reflect"),
        [[1, 2, 1, 2], [3, 2, 1, 2]],
    ),
    "an axis that is cropped away is read first": (single("Pad", ramp(3), ints(-3, 2), mode="wrap"), [[1, 2]]),
    "a scalar stays": (single("Pad", of(7), ints()), [[7]]),
    "a fill of one element": (single("Pad", ramp(1), ints(1, 0), of([[9]])), [[9, 1]]),
    "columns of one axis": (single("Col2Im", ramp(1, 2, 2), ints(3), ints(2)), [[1, 5, 4]]),
    "no blocks leave zeros": (single("Col2Im", ones(1, 3, 0), ints(1, 2), ints(1, 3)), [[0, 0]]),
    "a scale of one element": (single("QuantizeLinear", of([[2, 4]]), of([2]), BYTE[None]), [[1, 2]]),
    "one zero point for all": (single("QuantizeLinear", of([[4, 4]]), of([2, 4]), BYTE + 3), [[5, 4]]),
    "blocks under one scale": (single("QuantizeLinear", of([[2, 4]]), of(2), block_size=2), [[1, 2]]),
    "a vector per axis": (single("QuantizeLinear", of([4, 4]), of([2, 4]), axis=0), [[2, 1]]),
    "an int32 zero point counts or not": (
        single("DequantizeLinear", of([5], "int32"), of(2), of(1, "int32")),
        [[8], [10]],
    ),
    "each node of a chain is read for itself": (
        then(single("ConvTranspose", line(1), W, output_shape=(1,), opset=10), "ConvTranspose", W, output_shape=(1,)),
        [[100], [10], [1], [10]],
    ),
    "a reading that breaks a later rule is none": (
        then(single("ConvTranspose", line(1), line(1), strides=(3,), **SAME), "Conv", ramp(1, 1, 3)),
        [[1], [2]],
    ),
}


@pytest.mark.parametrize("name", ANSWERS)
def test_an_unspecified_case_has_just_these_answers(name):
    case, answers = ANSWERS[name]
    verdict = judge(case)
    assert isinstance(verdict, Unspecified)
    found = [reading.outputs[case.outputs[0]].values.ravel().round(4).tolist() for reading in verdict.readings]
    assert sorted(found) == sorted(answers)


def test_a_pool_whose_window_does_not_fit_has_an_empty_axis():
    (reading,) = judge(single("MaxPool", ramp(1, 1, 4, 1), kernel_shape=(2, 2), strides=(2, 2))).readings
    assert reading.outputs["y"].shape == (1, 1, 2, 0)


@pytest.mark.parametrize(
    "case",
    [
        single("MaxPool", X, kernel_shape=(2,), ceil_mode=2),
        single("Pad", ones(0), ints(1, 0), mode="edge"),
        single("ConvTranspose", ones(1, 1, 0), W),
        single("ConvTranspose", X, W, output_shape=(7, 7, 6), opset=10),
        then(single("MaxPool", X, kernel_shape=(2,), pads=(2, 0)), "Softmax"),
    ],
)
def test_one_open_question_leaves_the_whole_case_open(case):
    assert judge(case).readings == ()


def test_each_reading_has_its_own_gradient():
    case = single("MaxPool", ramp(1, 1, 4), kernel_shape=(1,), strides=(2,), **SAME)
    readings = judge(replace(case, upstream=Tensor(of([5, 7])))).readings
    assert [each.outputs["gradient: i0"].values.ravel().tolist() for each in readings] == [[5, 0, 7, 0], [0, 5, 0, 7]]


def accepted(expected, *candidates):
    """For each element, those of the candidates that it may be."""
    masks = [admits(expected, np.full(expected.shape, each)).ravel() for each in candidates]
    return [
        [str(each) for each, mask in zip(candidates, masks, strict=True) if mask[at]] for at in range(len(masks[0]))
    ]


def test_a_maximum_is_an_element_of_its_window():
    x = line(NAN, NAN, NAN, 3, NAN, 1, -INF, -INF, -INF, -INF, NAN, -INF)
    pool = single("MaxPool", x, kernel_shape=(3,), strides=(3,), outputs=("y", "i"))
    maxima = accepted(result(pool), NAN, -INF, LOWEST, 0, 1, 3)
    assert maxima == [["nan"], ["nan", "3"], ["-inf"], ["nan", "-inf"]]
    assert accepted(result(pool, "i"), *range(-1, 9))[:3] == [["0", "1", "2"], ["3", "4"], ["6", "7", "8"]]
    assert not result(pool).too_loose


def test_the_index_of_a_tie_is_that_of_any_maximum():
    pool = single("MaxPool", line(5, 1, 5, 2, 7, 2), kernel_shape=(3,), strides=(3,), outputs=("y", "i"))
    assert accepted(result(pool, "i"), *range(6)) == [["0", "2"], ["4"]]


def test_relu_keeps_a_nan_or_gives_zero():
    assert accepted(result(single("Relu", of([NAN]))), NAN, 0, 1, INF) == [["nan", "0"]]


@pytest.mark.parametrize(
    ("op", "attrs", "nothing"),
    [
        ("MaxPool", {}, ["nan", "-inf", str(LOWEST), "0"]),
        ("AveragePool", {}, ["nan", "0"]),
        ("AveragePool", {"count_include_pad": 1}, ["0"]),
        ("LpPool", {}, ["0"]),
    ],
)
def test_a_window_of_padding_stands_for_nothing_and_the_others_keep_their_values(op, attrs, nothing):
    (reading,) = judge(single(op, line(3), kernel_shape=(1,), pads=(1, 0), **attrs)).readings
    assert accepted(reading.outputs["y"], NAN, -INF, LOWEST, 0, 3) == [nothing, ["3"]]


def test_a_documented_convention_leaves_one_answer():
    late = single("MaxPool", X, kernel_shape=(1,), strides=(3,), ceil_mode=1, pads=(1, 1), opset=12)
    conventions = frozenset({Convention.DROPS_LAST_WINDOW, Convention.PADS_WITH_NEGATIVE_INFINITY})
    assert len(judge(late).readings) == 2
    (reading,) = judge(late, arithmetic=Arithmetic(conventions=conventions)).readings
    assert accepted(reading.outputs["y"], NAN, -INF, LOWEST, 0, 3) == [["-inf"], ["3"]]
