"""Stored corpora name features and their values, so what is listed here may be added to but never changed."""

from dataclasses import replace

import numpy as np
import pytest
from small_cases import ints, line, of, ones, ramp, single, then

from convfuzz.corpus.features import features
from convfuzz.oracles import Tensor, judge
from convfuzz.oracles.operators import OPERATORS

CONV = single("Conv", ramp(2, 4, 6, 8), ramp(6, 2, 3, 2), ramp(6), group=2, strides=(2, 3), pads=(1, 0, 3, 2))
OF_CONV = {
    "rank": 4,
    "batch": 2,
    "channels": 4,
    "output channels": 6,
    "group": 2,
    "channels per group": 2,
    "output channels per group": 3,
    "output channel alignment": 2,
    "w rank": 4,
    "channel alignment": 4,
    "batch alignment": 2,
    "size": 8,
    "smallest size": 6,
    "size across axes": "unequal",
    "width": 8,
    "width alignment": 8,
    "element count": 384,
    "kernel": 3,
    "smallest kernel": 2,
    "kernel across axes": "unequal",
    "stride": 3,
    "smallest stride": 2,
    "stride across axes": "unequal",
    "dilation": 1,
    "smallest dilation": 1,
    "dilation across axes": "equal",
    "pad": 3,
    "negative pad": 0,
    "padding": "asymmetric",
    "begin pad": 1,
    "end pad": 3,
    "pad beyond the size": 0,
    "padding across axes": "unequal",
    "stride beyond the kernel": 1,
    "pad beyond the kernel's reach": 1,
    "kernel beyond the size": 0,
    "size beyond the kernel": 6,
    "kernel parity": "even",
    "tap count": 6,
    "remainder after the last stride": 2,
    "window count": 4,
    "smallest window count": 3,
    "reduction depth": 12,
    "auto_pad": "NOTSET",
    "auto_pad attribute": "omitted",
    "dilations attribute": "omitted",
    "group attribute": "given",
    "kernel_shape attribute": "omitted",
    "pads attribute": "given",
    "strides attribute": "given",
    "list of the wrong length": "none",
    "list length": "right",
    "largest argument": 3,
    "output count": 1,
    "dtype": "float32",
    "x source": "fed",
    "x layout": "contiguous",
    "x data": "positive",
    "w": "given",
    "w dtype": "usual",
    "w source": "fed",
    "w layout": "contiguous",
    "w data": "positive",
    "bias": "given",
    "bias dtype": "usual",
    "bias rank": 1,
    "bias source": "fed",
    "bias layout": "contiguous",
    "bias data": "positive",
    "extra input count": 0,
}
X, W = line(1, 2, 3), line(1)
OTHERS = [
    (
        single("Pad", ramp(2, 3, 4), ints(-1, 5), None, ints(-2)),
        {
            "Pad first size": 2,
            "Pad mode": "constant",
            "Pad pad beyond the last element": 3,
            "Pad padded axis count": 1,
            "Pad padded depth": 2,
            "Pad smallest cropped size": 2,
            "Pad smallest axes entry": -2,
            "Pad pads input": "given",
            "Pad pads dtype": "int64",
            "Pad axes input": "given",
            "Pad value input": "absent",
        },
    ),
    (single("Pad", X, pads=(0,) * 6, value=2.0, opset=10), {"Pad value": "non-zero"}),
    (single("Pad", X, pads=(0,) * 6, value=0.0, opset=10), {"Pad value": "zero"}),
    (
        single("ConvTranspose", X, W, strides=(3,), output_padding=(2,)),
        {
            "ConvTranspose output_padding": 2,
            "ConvTranspose smallest output_padding": 2,
            "ConvTranspose padding": "symmetric",
            "ConvTranspose padding across axes": "equal",
            "ConvTranspose kernel parity": "odd",
        },
    ),
    (single("MaxPool", X, kernel_shape=(1,)), {"MaxPool ceil_mode": 0, "MaxPool storage_order": 0}),
    (single("AveragePool", X, kernel_shape=(1,)), {"AveragePool count_include_pad": 0}),
    (single("Reshape", X, ints(-1)), {"Reshape smallest shape entry": -1, "Reshape allowzero": 0}),
    (single("DepthToSpace", ones(1, 4, 1, 1), blocksize=2), {"DepthToSpace blocksize": 2, "DepthToSpace mode": "DCR"}),
    (single("QuantizeLinear", ramp(1, 3), ramp(3)), {"QuantizeLinear scale element count": 3}),
    (
        single("Conv", X, W, strides=(1, 1), pads=(0,) * 4),
        {"Conv list of the wrong length": "pads and strides", "Conv list length": "long"},
    ),
    (single("Conv", X, W, pads=(0,)), {"Conv list length": "short"}),
    (single("Conv", X, W, pads=()), {"Conv list length": "empty"}),
    (single("Conv", X, ones(1, 1, 4)), {"result": "unspecified"}),
    (single("Relu", ones(0)), {"Relu x data": "empty"}),
    (single("Relu", of(np.nan)), {"Relu x data": "non-finite"}),
    (single("Relu", of(2**25)), {"Relu x data": "huge"}),
    (single("Relu", of(0.5)), {"Relu x data": "fractional"}),
    (single("Relu", of(-1)), {"Relu x data": "negative"}),
    (single("Relu", of(0)), {"Relu x data": "zero"}),
    (then(single("Relu", X), "Relu"), {"Relu#2 rank": 3}),
    (replace(single("Relu", X), tensors={"i0": Tensor(X, constant=True)}), {"Relu x source": "constant"}),
    (replace(CONV, upstream=Tensor(X), rerun=CONV.tensors), {"gradient": "taken", "second run": "made"}),
]


def features_of(case):
    return features(case, judge(case, values=False))


def test_the_features_of_a_convolution_keep_their_names_and_meanings():
    whole = {"declared shape": "static", "gradient": "none", "second run": "none", "opset": 22, "result": "specified"}
    assert features_of(CONV) == {f"Conv {name}": value for name, value in OF_CONV.items()} | whole


@pytest.mark.parametrize(("case", "released"), OTHERS)
def test_the_other_features_keep_their_names_and_meanings(case, released):
    found = features_of(case)
    assert {name: found.get(name) for name in released} == released


def test_the_roles_after_which_features_are_named_keep_their_names():
    assert {operator.name: " ".join(operator.inputs) for operator in OPERATORS.values() if operator.inputs[1:]} == {
        "Conv": "x w bias",
        "ConvTranspose": "x w bias",
        "ConvTransposeWithDynamicPads": "x w pads bias",
        "ConvInteger": "x w x_zero_point w_zero_point",
        "QLinearConv": "x x_scale x_zero_point w w_scale w_zero_point y_scale y_zero_point bias",
        "Pad": "x pads value axes",
        "Col2Im": "x image_shape block_shape",
        "ComplexConv": "x w bias imaginary_x imaginary_w imaginary_bias",
        "ComplexConvTranspose": "x w bias imaginary_x imaginary_w imaginary_bias",
        "FractionalMaxPool": "x samples",
        "TorchMaxUnpool": "x indices",
        "MaxUnpool": "x indices unpooled_shape",
        "DeformConv": "x w offset bias mask",
        "CausalConvWithState": "x w bias past_state",
        "CenterCropPad": "x crop_shape",
        **dict.fromkeys(("FusedConv", "NhwcFusedConv"), "x w bias addend"),
        "NhwcConv": "x w bias",
        **dict.fromkeys(
            ("QLinearAveragePool", "QLinearGlobalAveragePool"), "x x_scale x_zero_point y_scale y_zero_point"
        ),
        "QuantizeLinear": "x scale zero_point",
        "DequantizeLinear": "x scale zero_point",
        "Reshape": "x shape",
        "Add": "x operand",
        "Mul": "x operand",
        "Clip": "x min max",
        **dict.fromkeys(("Concat", "Sum"), "x part_2 part_3 part_4 part_5 part_6 part_7 part_8"),
        "Resize": "x roi scales sizes",
        "Slice": "x starts ends axes steps",
        "BatchNormalization": "x scale bias mean variance",
        "WeightsReshape": "x bias",
    }
