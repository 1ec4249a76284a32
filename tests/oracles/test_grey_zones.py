"""Where the sources are silent or conflict the oracle says so, and right beside that it gives the answer."""

from dataclasses import replace

import numpy as np
import pytest
from small_cases import admits, exact, ints, line, of, ones, ramp, result, single, then

from convfuzz.oracles import Case, Floats, Node, Tensor, Unspecified, judge
from convfuzz.oracles.model.zones import Zone

X, W = ramp(1, 1, 5), line(1, 10)
DYNAMIC = "ConvTransposeWithDynamicPads"
BYTE = of(0, "uint8")

UNSPECIFIED = {
    Zone.UNKNOWN_OPERATOR: [single("Softmax", X), single("Conv", X, W, domain="torch")],
    Zone.UNKNOWN_OPSET: [single("Relu", X, opset=6), single("Relu", X, opset=999), single("Col2Im", X, opset=17)],
    Zone.WIRING: [
        Case((), {}, 22),
        Case((Node("Relu", ("nowhere",)),), {}, 22),
        single("Relu", X, outputs=("i0",)),
        single("MaxPool", X, kernel_shape=(2,), outputs=("y", "i"), opset=7),
    ],
    Zone.UNKNOWN_ATTRIBUTE: [single("AveragePool", X, kernel_shape=(2,), dilations=(9,), opset=18)],
    Zone.ATTRIBUTE_TYPE: [single("Conv", X, W, strides=1), single("Conv", X, W, strides=(2**63,))],
    Zone.FLAG_VALUE: [single("MaxPool", X, kernel_shape=(2,), ceil_mode=2)],
    Zone.UNKNOWN_TYPE: [single("QuantizeLinear", X, of(1), output_dtype=99)],
    Zone.COMPUTED_PARAMETER: [
        Case((Node("Relu", ("s",), ("t",)), Node("Reshape", ("x", "t"))), {"s": Tensor(ints(5)), "x": Tensor(X)}, 22)
    ],
    Zone.NOT_A_VECTOR: [single("Reshape", X, of(5, "int64")), single("Pad", X, ints(1, 1), None, of(0, "int64"))],
    Zone.SECOND_RUN: [
        replace(single("Conv", X, W), rerun={"i0": Tensor(ones(1, 2, 5))}),
        replace(single("Relu", X), rerun={"i0": Tensor(ones(1, 1, 5, dtype="float64"))}),
        replace(single("Relu", X), rerun={"nowhere": Tensor(X)}),
    ],
    Zone.EMPTY_AXIS: [
        single("Conv", ones(1, 0, 5), ones(1, 0, 2)),
        single("Conv", X, ones(0, 1, 2)),
        single("MaxPool", ones(1, 0, 5), kernel_shape=(2,)),
    ],
    Zone.EMPTY_OUTPUT: [single("Conv", X, ones(1, 1, 6)), single("ConvTranspose", X, W, pads=(3, 3))],
    Zone.SAME_NEGATIVE: [
        single("Conv", X, line(1), strides=(5,), auto_pad="SAME_UPPER"),
        single("MaxPool", X, kernel_shape=(1,), strides=(3,), auto_pad="SAME_UPPER"),
        single("ConvTranspose", X, W, strides=(3,), auto_pad="SAME_LOWER"),
    ],
    Zone.OUTPUT_PADDING: [
        single("ConvTranspose", X, W, dilations=(2,), output_padding=(1,)),
        single("ConvTranspose", X, W, output_padding=(1,), opset=10),
    ],
    Zone.OUTPUT_SHAPE_GROWS: [
        single("ConvTranspose", X, W, strides=(3,), output_shape=(16,)),
        single("ConvTranspose", X, W, output_shape=(7,)),
    ],
    Zone.OLD_ODD_PADDING: [single("ConvTranspose", X, W, output_shape=(5,), opset=10)],
    Zone.OLD_OUTPUT_SHAPE: [single("ConvTranspose", X, W, output_shape=(1, 1, 6), opset=10)],
    Zone.DYNAMIC_PADS_MISSING: [single(DYNAMIC, X, W)],
    Zone.DYNAMIC_PADS_AUTO: [single(DYNAMIC, X, W, ints(0, 0), auto_pad="SAME_UPPER")],
    Zone.PAD_SCALAR: [single("Pad", of(1), ints())],
    Zone.PAD_REPEATED_AXIS: [single("Pad", X, ints(1, 1, 1, 1), None, ints(2, -1))],
    Zone.PAD_NO_SOURCE: [
        single("Pad", ramp(3), ints(-3, 2), mode="wrap"),
        single("Pad", ones(0), ints(1, 0), mode="edge"),
    ],
    Zone.PAD_WIDE_REFLECT: [single("Pad", ramp(4), ints(-1, 3), mode="reflect")],
    Zone.PAD_NO_ZERO: [single("Pad", ones(2, dtype="float8_e8m0fnu"), ints(1, 1), opset=24)],
    Zone.CEIL_LAST_WINDOW: [single("MaxPool", X, kernel_shape=(1,), strides=(3,), ceil_mode=1, opset=21)],
    Zone.CEIL_OVERHANG: [
        single("AveragePool", X, kernel_shape=(2,), strides=(2,), ceil_mode=1, count_include_pad=1, opset=21)
    ],
    Zone.CEIL_VALID: [single("MaxPool", X, kernel_shape=(2,), strides=(2,), ceil_mode=1, auto_pad="VALID")],
    Zone.EMPTY_WINDOW: [
        single("MaxPool", X, kernel_shape=(2,), pads=(2, 0)),
        single("AveragePool", X, kernel_shape=(2,), pads=(0, 2)),
        single("MaxPool", X, kernel_shape=(2,), dilations=(7,), pads=(3, 3)),
    ],
    Zone.AVERAGE_AUTO_PAD: [single("AveragePool", X, kernel_shape=(3,), strides=(2,), auto_pad="SAME_UPPER", opset=11)],
    Zone.NO_SUCH_FUNCTION: [single("AdaptiveAvgPool", ones(1, 1, 2), output_size=(1,), dims=4)],
    Zone.SAMPLE_RANGE: [
        single("FractionalMaxPool", ones(1, 3, 3), ones(1, 1, 2) * sample, kernel_shape=(2, 2), output_size=(2, 2))
        for sample in (1, -0.1, float("nan"))
    ],
    Zone.RATIO_RANGE: [
        single("FractionalMaxPool", ones(1, 3, 3), ones(1, 1, 2) / 2, kernel_shape=(1, 1), output_ratio=1.0)
    ],
    Zone.NAN_NORM: [single("TorchLpPool", ones(1, 1, 2), kernel_shape=(2,), norm_type=float("nan"))],
    Zone.NO_SPATIAL_AXIS: [single("GlobalMaxPool", ones(2, 3))],
    Zone.OTHER_PLANES: [single("MaxUnpool", X, of(X, "int64"), ints(1, 2, 6), kernel_shape=(2,))],
    Zone.UNKNOWN_ACTIVATION: [single("FusedConv", X, W, activation="Softmax")],
    Zone.CROSSED_BOUNDS: [single("FusedConv", X, W, activation="Clip", activation_params=Floats((6, 0)))],
    Zone.EMPTY_RANGE: [single("DynamicQuantizeLinear", ones(0), outputs=("y", "scale", "zero_point"))],
    Zone.COL2IM_AXES: [single("Col2Im", ones(1, 2, 2), ints(3), ints(2))],
    Zone.RESHAPE_AMBIGUOUS: [single("Reshape", ones(0, 2), ints(0, -1))],
    Zone.ONE_FOR_SCALAR: [
        single("Pad", ramp(3), ints(1, 1), ones(1)),
        single("QuantizeLinear", ones(2, 3), ones(1)),
        single("QuantizeLinear", X, of(1), BYTE[None]),
    ],
    Zone.SCALAR_ZERO_POINT: [single("QuantizeLinear", ones(2, 3), ones(3), BYTE)],
    Zone.INT32_ZERO_POINT: [single("DequantizeLinear", of([1], "int32"), of(1), of(1, "int32"))],
    Zone.DIVISION_TYPE: [single("QuantizeLinear", of([7], "int32"), of(2, "int32"))],
    Zone.BLOCK_SIZE: [single("QuantizeLinear", X, of(1), block_size=2)],
    Zone.VECTOR_PER_AXIS: [single("QuantizeLinear", ones(3), ones(3), axis=0)],
    Zone.OPERAND_SHAPE: [single("Add", X, ones(2)), single("BatchNormalization", X, *[ones(2)] * 4)],
    Zone.CAST_TYPE: [single("Cast", X, to=6)],
    Zone.RESIZE_FORM: [single("Resize", of([1, 2, 3]), None, of([1.5]))],
    Zone.TRAINING: [single("BatchNormalization", X, *[ones(1)] * 4, training_mode=1)],
    Zone.VENDOR_SHAPE: [single("WeightsReshape", X)],
}

ANSWERS = {
    "SAME with dilation": (
        single("MaxPool", X, kernel_shape=(2,), dilations=(3,), auto_pad="SAME_UPPER"),
        [3, 4, 5, 3, 4],
    ),
    "SAME_LOWER pads the start": (single("Conv", X, W, auto_pad="SAME_LOWER"), [10, 21, 32, 43, 54]),
    "SAME leaves a convolution's one spare element at the end": (
        single("Conv", ramp(1, 1, 6), line(1), strides=(2,), auto_pad="SAME_LOWER"),
        [1, 3, 5],
    ),
    "output_shape crops the start": (single("ConvTranspose", X, W, output_shape=(5,)), [12, 23, 34, 45, 50]),
    "output_shape with SAME_UPPER crops the end": (
        single("ConvTranspose", X, W, output_shape=(5,), auto_pad="SAME_UPPER"),
        [1, 12, 23, 34, 45],
    ),
    "output_shape overrides pads": (single("ConvTranspose", X, W, output_shape=(2,), pads=(1, 0)), [23, 34]),
    "output_shape grows by one": (
        single("ConvTranspose", line(1, 2), W, strides=(2,), output_shape=(5,)),
        [1, 10, 2, 20, 0],
    ),
    "SAME absorbs output_padding": (
        single("ConvTranspose", line(1, 2), W, strides=(2,), output_padding=(1,), auto_pad="SAME_LOWER"),
        [10, 2, 20, 0],
    ),
    "dynamic pads": (single(DYNAMIC, X, W, ints(1, 2), of([100])), [112, 123, 134]),
    "crop, then pad": (single("Pad", ramp(4), ints(-1, 2), mode="wrap"), [2, 3, 4, 2, 3]),
    "crop, then reflect": (single("Pad", ramp(4), ints(2, -1), mode="reflect"), [3, 2, 1, 2, 3]),
    "crop everything, then fill": (single("Pad", ramp(2), ints(-3, 3), of(7)), [7, 7]),
    "wrap repeats": (single("Pad", ramp(2), ints(3, 0), mode="wrap"), [2, 1, 2, 1, 2]),
    "int32 axes": (single("Pad", X, ints(-3, 1), None, of([-1], "int32"), mode="edge"), [4, 5, 5]),
    "pads as an attribute": (single("Pad", ramp(1), pads=(1, 0), value=2.5, opset=10), [2.5, 1]),
    "the last window is dropped": (single("MaxPool", X, kernel_shape=(1,), strides=(3,), ceil_mode=1), [1, 4]),
    "overhang is not averaged": (single("AveragePool", X, kernel_shape=(2,), strides=(2,), ceil_mode=1), [1.5, 3.5, 5]),
    "a zero Pad is not MaxPool's padding": (
        then(single("Pad", -X, ints(0, 0, 1, 0, 0, 0)), "MaxPool", kernel_shape=(2,), strides=(2,)),
        [0, -2, -4],
    ),
    "ties round to even before the zero point": (
        single("QuantizeLinear", of([0.5, 1.5, 2.5]), of(1), of(1, "uint8")),
        [1, 3, 3],
    ),
    "division is in float32": (single("QuantizeLinear", of([0.35]), of(0.1)), [4]),
    "quantisation saturates": (single("QuantizeLinear", of([4e9, np.inf, -np.inf]), of(1)), [255, 255, 0]),
    "a zero point per filter, and the input's as padding": (
        single(
            "ConvInteger",
            line(5, dtype="uint8"),
            ramp(2, 1, 2, dtype="int8"),
            of(3, "uint8"),
            of([1, -1], "int8"),
            pads=(1, 0),
        ),
        [2, 10],
    ),
}


@pytest.mark.parametrize("zone", Zone, ids=lambda zone: zone.name)
def test_zone_is_unspecified(zone):
    for case in UNSPECIFIED[zone]:
        verdict = judge(case)
        assert isinstance(verdict, Unspecified), (case, verdict)
        assert verdict.reason == zone.value


@pytest.mark.parametrize("name", ANSWERS)
def test_disputed_case_has_its_answer(name):
    case, answer = ANSWERS[name]
    assert exact(case).ravel().tolist() == answer


@pytest.mark.parametrize(
    ("case", "shape"),
    [
        (single("Conv", ones(0, 1, 5), W), (0, 1, 4)),
        (single("Pad", ones(0, 3), ints(0, 1, 0, 1), mode="wrap"), (0, 5)),
        (single("SpaceToDepth", ones(0, 1, 2, 4), blocksize=2), (0, 4, 1, 2)),
        (single("Flatten", ones(2, 0, 3)), (2, 0)),
    ],
)
def test_an_empty_batch_or_empty_data_movement_is_valid(case, shape):
    assert exact(case).shape == shape


def test_an_overhanging_average_may_count_the_overhang_or_not():
    expected = result(single("AveragePool", X, kernel_shape=(2,), strides=(2,), ceil_mode=1, count_include_pad=1))
    assert admits(expected, line(1.5, 3.5, 5)).all()
    assert admits(expected, line(1.5, 3.5, 2.5)).all()
    assert not admits(expected, line(1.51, 3.49, 5.01)).any()
    assert admits(expected, line(1.5, 3.5, 4)).ravel().tolist() == [True, True, False]


def test_unspecified_data_movement_has_a_palette():
    wide = single("Pad", of([3, 1, 3]), ints(3, 0), mode="reflect")
    assert sorted(judge(wide).palette) == [1, 3]
    assert sorted(judge(then(wide, "Pad", ints(1, 1), of(7))).palette) == [1, 3, 7]
    assert judge(then(wide, "Relu")).palette is None
