"""Each rule is broken by a case with that one fault, and the oracle names it alone."""

from dataclasses import replace

import pytest
from small_cases import ints, of, ones, single, then

from convfuzz.oracles import Invalid, Rule, Tensor, Unspecified, judge
from convfuzz.oracles.model.rules import ErrorClass

X, W = ones(1, 2, 5), ones(2, 2, 3)
BYTES, FILTERS = ones(1, 2, 5, dtype="uint8"), ones(3, 2, 3, dtype="uint8")
SCALE, ZERO = of(1), of(0, "uint8")
IMAGE = ones(1, 4, 4, 6)
DYNAMIC = "ConvTransposeWithDynamicPads"


def qlinear(**changed):
    inputs = dict(x=BYTES, xs=SCALE, xz=ZERO, w=FILTERS, ws=SCALE, wz=ZERO, ys=SCALE, yz=ZERO)  # noqa: C408
    return single("QLinearConv", *{**inputs, **changed}.values())


BROKEN = {
    Rule.DTYPE_ALLOWED: [
        single("Conv", of(X, "int32"), of(W, "int32")),
        single("Conv", of(X, "bfloat16"), of(W, "bfloat16"), opset=21),
        single("Pad", X, of([0] * 6, "int32")),
        single("QuantizeLinear", X, SCALE, output_dtype=7),
    ],
    Rule.DTYPE_MATCH: [single("Conv", X, of(W, "float16")), single("QuantizeLinear", X, SCALE, ZERO, output_dtype=3)],
    Rule.INPUT_COUNT: [
        single("Conv", X),
        single("Conv", None, W),
        single("Relu", X, X),
        single("Pad", ones(3), ints(1, 1), None, ints(0), opset=17),
    ],
    Rule.ATTR_REQUIRED: [single("MaxPool", X), single("Pad", X, opset=10), single("DepthToSpace", IMAGE)],
    Rule.INPUT_RANK: [
        single("Conv", ones(2, 5), W, strides=(1,)),
        single("MaxPool", ones(2, 5), kernel_shape=(2,)),
        single("SpaceToDepth", X, blocksize=1),
        single("Col2Im", ones(4, 1), ints(2, 2), ints(2, 2)),
        single("ConvertFullyConnectedWeights", X),
    ],
    Rule.WEIGHT_RANK: [
        single("Conv", X, ones(2, 2, 3, 3), strides=(1,), kernel_shape=(3,)),
        single(DYNAMIC, X, ones(2), ints(0, 0)),
    ],
    Rule.GROUP_POSITIVE: [single("Conv", X, W, group=0), single("ConvTranspose", X, W, ones(2), group=-1)],
    Rule.CHANNEL_MATCH: [single("Conv", X, ones(2, 3, 3)), single("ConvTranspose", X, ones(3, 2, 3))],
    Rule.GROUP_DIVIDES: [single("Conv", X, ones(3, 1, 3), group=2), single("ConvTranspose", X, W, group=3)],
    Rule.BIAS_SHAPE: [
        single("Conv", X, W, ones(1, 2)),
        single("ConvTranspose", X, W, ones(2), group=2),
        single("WeightsReshape", IMAGE, ones(2)),
    ],
    Rule.KERNEL_SHAPE_MATCH: [single("Conv", X, W, kernel_shape=(2,))],
    Rule.ATTR_LENGTH: [
        single("Conv", X, W, pads=(1,)),
        single("Conv", X, W, kernel_shape=(3, 3)),
        single("ConvTranspose", X, W, output_padding=(0, 0)),
        single("AveragePool", X, kernel_shape=()),
        single("Col2Im", ones(1, 4, 1), ints(2, 2, 1), ints(2, 2)),
        single("Im2Col", IMAGE, kernel_shape=(2,)),
    ],
    Rule.STRIDE_POSITIVE: [single("ConvTranspose", X, W, strides=(0,), output_padding=(0,))],
    Rule.DILATION_POSITIVE: [single("MaxPool", X, kernel_shape=(2,), dilations=(-1,))],
    Rule.KERNEL_POSITIVE: [
        single("Conv", X, ones(2, 2, 0)),
        single("Conv", X, W, kernel_shape=(0,)),
        single("Col2Im", ones(1, 4, 1), ints(2, 2), ints(0, 2)),
    ],
    Rule.PADS_NONNEGATIVE: [
        single("Conv", X, W, pads=(-9, 0)),
        single("Col2Im", ones(1, 4, 1), ints(2, 2), ints(2, 2), pads=(-1, 0, 0, 0)),
    ],
    Rule.AUTO_PAD_VALUE: [single("Conv", X, W, auto_pad="SAME")],
    Rule.AUTO_PAD_WITH_PADS: [single("MaxPool", X, kernel_shape=(1,), auto_pad="VALID", pads=(0, 0))],
    Rule.OUTPUT_NEGATIVE: [
        single("Conv", X, W, dilations=(3,)),
        single("MaxPool", X, kernel_shape=(5,), dilations=(2**62,)),
        single("ConvTranspose", X, W, pads=(4, 4)),
        single("Pad", ones(3), ints(-2, -2)),
    ],
    Rule.SIZE_OVERFLOW: [
        single("Pad", ones(3), ints(2**62, 2**62)),
        single("Pad", ones(1, 1), ints(2**32, 2**32, 0, 0)),
        single("ConvTranspose", X, W, strides=(2**62,)),
    ],
    Rule.OUTPUT_PADDING_RANGE: [
        single("ConvTranspose", X, W, strides=(3,), output_padding=(3,)),
        single(DYNAMIC, X, W, ints(0, 0), output_padding=(-1,), opset=10),
    ],
    Rule.OUTPUT_SHAPE_LENGTH: [single("ConvTranspose", X, W, output_shape=(1, 2, 7))],
    Rule.OUTPUT_SHAPE_NONNEGATIVE: [single("ConvTranspose", X, W, output_shape=(-1,))],
    Rule.DYNAMIC_PADS_SHAPE: [single(DYNAMIC, X, W, pads) for pads in (ints(0), ints(0, -1), ints(0, 0)[None])],
    Rule.PAD_LENGTH: [
        single("Pad", X, ints(1, 1)),
        single("Pad", ones(3), ints(1, 1)[None]),
        single("Pad", X, pads=(0,) * 7, opset=10),
        single("Pad", X, ints(*[0] * 6), None, ints(1)),
    ],
    Rule.MODE_VALUE: [
        single("Pad", ones(3), ints(1, 1), mode="wrap", opset=18),
        single("DepthToSpace", IMAGE, blocksize=2, mode="dcr"),
    ],
    Rule.PAD_VALUE_SCALAR: [single("Pad", ones(3), ints(1, 1), ones(2))],
    Rule.AXIS_RANGE: [
        single("Pad", X, ints(1, 1), None, ints(-4)),
        single("Flatten", X, axis=4),
        single("Flatten", X, axis=-1, opset=10),
        single("QuantizeLinear", X, ones(2), axis=3),
    ],
    Rule.COL2IM_CHANNELS: [single("Col2Im", ones(1, 5, 1), ints(2, 2), ints(2, 2))],
    Rule.COL2IM_BLOCKS: [
        single("Col2Im", ones(1, 4, 2), ints(2, 2), ints(2, 2)),
        single("Col2Im", ones(1, 9, 1), ints(1, 1), ints(3, 3)),
        single(
            "Col2Im", ones(1, 1), ints(3, 3), ints(1, 1), pads=(2**63 - 1,) * 4, strides=(2**62,) * 2, domain="torch"
        ),
    ],
    Rule.FRACTIONAL_FIT: [
        single("FractionalMaxPool", ones(1, 1, 4, 4), ones(1, 1, 2) / 2, kernel_shape=(2, 2), output_size=(3, 4))
    ],
    Rule.SAMPLES_SHAPE: [
        single("FractionalMaxPool", ones(2, 1, 4, 4), ones(*shape) / 2, kernel_shape=(2, 2), output_size=(3, 3))
        for shape in ((1, 1, 2), (2, 2, 2), (2, 1, 3), (2, 2), ())
    ],
    Rule.DIVISOR_NONZERO: [single("TorchAvgPool", IMAGE, kernel_shape=(1, 1), divisor_override=0, domain="torch")],
    Rule.NORM_NONZERO: [single("TorchLpPool", ones(1, 1, 2), kernel_shape=(2,), norm_type=0.0)],
    Rule.UNPOOL_INDICES_SHAPE: [single("TorchMaxUnpool", ones(1, 2), ints(0, 2), kernel_shape=(2,))],
    Rule.UNPOOL_INDEX_RANGE: [
        single("TorchMaxUnpool", ones(1, 2), ints(0, index)[None], kernel_shape=(2,)) for index in (3, -1)
    ],
    Rule.UNPOOL_OUTPUT_SIZE: [
        single("TorchMaxUnpool", ones(1, 2), ints(0, 1)[None], kernel_shape=(2,), strides=(2,), output_size=(size,))
        for size in (2, 6)
    ],
    Rule.SLICE_FITS: [single("TensorUnfold", ones(3), axis=0, size=size, step=1) for size in (4, -1)],
    Rule.IM2COL_RANK: [
        single("Im2Col", ones(4, 4), kernel_shape=(2, 2)),
        single("Col2Im", IMAGE, ints(2, 2), ints(2, 2), domain="torch"),
    ],
    Rule.IM2COL_NONEMPTY: [
        single("Im2Col", ones(1, 0, 4, 4), kernel_shape=(2, 2)),
        single("Col2Im", ones(4, 1), ints(0, 2), ints(2, 2), domain="torch"),
    ],
    Rule.IM2COL_ONE_BLOCK: [
        single("Im2Col", IMAGE, kernel_shape=(5, 1)),
        single("Col2Im", ones(4, 1), ints(1, 2), ints(2, 2), domain="torch"),
    ],
    Rule.INPUT_SHAPE: [
        single("DeformConv", X, W, ones(1, 3, 4)),
        single("DeformConv", X, W, ones(1, 3, 3), None, ones(1, 6, 3)),
        single("FusedConv", X, W, None, ones(1, 2, 1)),
        single("CausalConvWithState", X, ones(2, 1, 3), None, ones(1, 2, 3), opset=27, outputs=("y", "state")),
    ],
    Rule.OFFSET_GROUP: [single("DeformConv", X, W, ones(1, 9, 3), offset_group=count) for count in (0, 3)],
    Rule.ACTIVATION_VALUE: [
        single("FusedConv", X, W, activation="Clip"),
        single("CausalConvWithState", X, ones(2, 1, 3), activation="relu", opset=27, outputs=("y", "state")),
    ],
    Rule.TARGET_LENGTH: [
        single("CenterCropPad", X, ints(1, 2)),
        single("MaxUnpool", X, of(X, "int64"), ints(10), kernel_shape=(2,)),
    ],
    Rule.BLOCKSIZE_POSITIVE: [single("SpaceToDepth", IMAGE, blocksize=0)],
    Rule.BLOCKSIZE_DIVIDES: [
        single("DepthToSpace", IMAGE, blocksize=4),
        single("SpaceToDepth", IMAGE, blocksize=4),
        single("BatchToSpace", IMAGE, blocksize=2),
    ],
    Rule.RESHAPE_COUNT: [single("Reshape", X, ints(3, 3)), single("Reshape", X, ints(3, -1))],
    Rule.RESHAPE_ONE_INFERRED: [single("Reshape", X, ints(-1, -1))],
    Rule.RESHAPE_ALLOWZERO: [single("Reshape", ones(0, 2), ints(0, -1), allowzero=1)],
    Rule.RESHAPE_DIM_VALUE: [single("Reshape", X, ints(-2, -5)), single("Reshape", X, ints(1, 2, 5, 0))],
    Rule.QUANT_PAIR_SHAPE: [
        single("QuantizeLinear", X, ones(2), ones(3, dtype="uint8")),
        qlinear(wz=ones(3, dtype="uint8")),
    ],
    Rule.QUANT_PARAM_LENGTH: [
        single("DequantizeLinear", BYTES, ones(3)),
        single("DequantizeLinear", BYTES, ones(2), opset=12),
        single("QuantizeLinear", X, ones(1, 2, 2), axis=2, block_size=2),
        single("ConvInteger", BYTES, FILTERS, ones(2, dtype="uint8")),
        single("ConvInteger", BYTES, FILTERS, None, ones(2, dtype="uint8")),
        qlinear(ys=ones(3), yz=ones(3, dtype="uint8")),
    ],
}


@pytest.mark.parametrize("rule", Rule)
def test_one_fault_is_named_alone(rule):
    for case in BROKEN[rule]:
        verdict = judge(case)
        assert isinstance(verdict, Invalid), (case, verdict)
        assert verdict.rules == (rule,), case


def test_several_faults_are_all_listed_with_the_most_basic_first():
    verdict = judge(single("Conv", X, ones(2, 3, 3, dtype="float16"), ones(5), strides=(0,)))
    assert verdict.rules == (Rule.DTYPE_MATCH, Rule.CHANNEL_MATCH, Rule.BIAS_SHAPE, Rule.STRIDE_POSITIVE)


def test_a_rejection_may_name_what_the_fault_breaks_in_passing():
    assert judge(single("Conv", X, W, group=0)).classes == {ErrorClass.ARGUMENT, ErrorClass.SHAPE}
    assert judge(single("Conv", X, W, strides=(0,))).classes == {ErrorClass.ARGUMENT}


def test_a_later_node_keeps_its_own_faults():
    verdict = judge(then(single("Pad", X, ints(1, 1)), "Conv", W, ones(7), dilations=(0,)))
    assert (verdict.node, verdict.rules) == (0, (Rule.PAD_LENGTH, Rule.BIAS_SHAPE, Rule.DILATION_POSITIVE))


def test_a_fault_outranks_an_unspecified_result_unless_it_rests_on_it():
    wide = single("Pad", X, ints(0, 0, 5, 0, 0, 0), mode="reflect")
    verdict = judge(then(wide, "Conv", W, strides=(0,)))
    assert (verdict.node, verdict.rules) == (1, (Rule.STRIDE_POSITIVE,))
    assert isinstance(judge(then(wide, "Conv", W, dilations=(9,))), Unspecified)


def test_shapes_reach_as_far_as_the_oracle_got():
    verdict = judge(then(single("Pad", X, ints(0, 1, 0, 0, 0, 2)), "Conv", W))
    assert verdict.rules == (Rule.CHANNEL_MATCH,)
    assert verdict.shapes["y"] == (1, 3, 7)


def test_an_invalid_first_run_stays_invalid():
    case = replace(single("Conv", X, ones(2, 3, 3)), rerun={"i0": Tensor(ones(1, 3, 5))})
    assert judge(case).rules == (Rule.CHANNEL_MATCH,)
