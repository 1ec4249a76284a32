from dataclasses import replace

import numpy as np
import pytest
from extra_backends import attempt, constant, conv, ramp, reproduce, running, single, with_other_data

from convfuzz.harness.backends.litert.adapter import LiteRt
from convfuzz.oracles import Case, Node, Tensor, judge
from convfuzz.oracles.model import rerun_name

pytestmark = pytest.mark.extras


def weights(*shape, dtype="float32"):
    return ramp(*shape, dtype=dtype, constant=True)


def layer(op, x, w, **attrs):
    return single(op, attrs=attrs, x=ramp(*x), w=weights(*w))


def pool(op, x=(1, 3, 5, 6), **attrs):
    return single(op, attrs={"kernel_shape": (2, 3)[: len(x) - 2], **attrs}, x=ramp(*x))


def quantised(*nodes, y_scale=0.5, **tensors):
    """The nodes lead from `real` to `t`."""
    scales = {"scale": constant(0.5, "float32"), "y_scale": constant(y_scale, "float32")}
    given = {"x": Tensor((ramp(1, 2, 4, 5).data * 9 + 100).astype("uint8")), "zero": constant(100, "uint8")}
    ends = Node("DequantizeLinear", ("x", "scale", "zero"), ("real",)), Node("QuantizeLinear", ("t", "y_scale", "zero"))
    return Case((ends[0], *nodes, ends[1]), given | scales | tensors, 19)


MAX_POOL = Node("MaxPool", ("real",), ("t",), {"kernel_shape": (2, 2)})
PER_CHANNEL = quantised(
    Node("DequantizeLinear", ("w", "w_scale"), ("real_w",), {"axis": 0}),
    Node("Conv", ("real", "real_w", "bias"), ("sums",), {"pads": (1, 0, 0, 0)}),
    Node("Relu", ("sums",), ("t",)),
    y_scale=1.7,
    w=weights(3, 2, 2, 2, dtype="int8"),
    w_scale=constant([0.1, 0.2, 0.3], "float32"),
    bias=weights(3),
)
TWO_RANKS = Case((Node("Relu", ("row",), ("t",)), *conv().nodes), {**conv().tensors, "row": ramp(1, 2)}, 13)
OPERATORS = [
    ("CONV_2D", layer("Conv", (1, 4, 5, 6), (6, 2, 2, 3), group=2, strides=(2, 1), auto_pad="SAME_UPPER")),
    ("PAD CONV_2D", layer("Conv", (1, 2, 6), (3, 2, 2), auto_pad="SAME_LOWER")),
    ("DEPTHWISE_CONV_2D", layer("Conv", (1, 3, 6, 5), (6, 1, 2, 2), group=3, dilations=(2, 1))),
    ("CONV_3D", layer("Conv", (1, 2, 3, 4, 5), (3, 2, 1, 2, 3), strides=(1, 2, 1))),
    ("TRANSPOSE_CONV", layer("ConvTranspose", (1, 2, 3, 4), (2, 3, 3, 2), strides=(2, 2), auto_pad="SAME_UPPER")),
    (
        "TRANSPOSE_CONV SLICE",
        layer("ConvTranspose", (1, 2, 4), (2, 3, 3), strides=(3,), pads=(2, 0), output_padding=(1,)),
    ),
    ("CONV_3D_TRANSPOSE", layer("ConvTranspose", (1, 2, 2, 3, 2), (2, 3, 1, 2, 3), strides=(1, 2, 2))),
    ("PADV2 MAX_POOL_2D", pool("MaxPool", pads=(1, 0, 0, 0), strides=(2, 2), ceil_mode=1)),
    ("AVERAGE_POOL_2D", pool("AveragePool", pads=(0, 1, 1, 1))),
    ("PAD AVERAGE_POOL_2D", pool("AveragePool", pads=(0, 1, 1, 1), count_include_pad=1)),
    ("L2_POOL_2D MUL", pool("LpPool", (1, 2, 5))),
    ("MEAN", single("GlobalAveragePool", x=ramp(2, 3, 4, 2))),
    ("MIRROR_PAD", single("Pad", attrs={"mode": "reflect"}, x=ramp(3, 4), pads=constant([1, 0, 2, 3]))),
    ("DEPTH_TO_SPACE", single("DepthToSpace", attrs={"blocksize": 2}, x=ramp(1, 8, 2, 3))),
    ("MAX_POOL_2D", quantised(MAX_POOL)),
    ("DEQUANTIZE MAX_POOL_2D QUANTIZE", quantised(MAX_POOL, y_scale=0.7)),
    ("QUANTIZE PAD CONV_2D QUANTIZE", PER_CHANNEL),
]


@pytest.fixture(scope="module")
def litert():
    with running(LiteRt) as backend:
        yield backend


@pytest.mark.parametrize(("codes", "case"), OPERATORS, ids=[codes for codes, _ in OPERATORS])
def test_a_case_runs_as_litert_s_own_operators_and_means_the_same(litert, codes, case):
    trial = attempt(litert, case)
    assert trial.result == "pass"
    assert litert.adapter.call(case, trial.judged.verdict).name.split(" → ") == list(dict.fromkeys(codes.split()))
    assert not (litert.adapter.supports & litert.adapter.prefers).outside(case)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (pool("AveragePool", pads=(1, 0, 0, 0)), "averages that omit their pads"),
        (pool("AveragePool", strides=(2, 2), ceil_mode=1, pads=(1, 0, 0, 0)), "averages that omit their pads"),
        (pool("LpPool", p=3), "p is not 2"),
        (pool("MaxPool", dilations=(2, 1)), "dilation"),
    ],
)
def test_pools_that_litert_lacks_are_declared(litert, case, words):
    assert words in litert.adapter.supports.outside(case)


def test_paths_tell_which_operators_xnnpack_took(litert):
    runs = {variant.name: outcome.paths for variant, outcome in attempt(litert, PER_CHANNEL).runs}
    for name in "builtin", "xnnpack", "reference":
        assert f"{name} CONV_2D per-channel int8" in runs[name]
    fed = {variant.name: outcome.paths for variant, outcome in attempt(litert, OPERATORS[3][1]).runs}
    assert fed["xnnpack"] == ("builtin CONV_3D float32",)


def test_only_litert_s_own_integer_kernels_may_round_twice(litert):
    runs = {variant.name: (variant, outcome) for variant, outcome in attempt(litert, PER_CHANNEL).runs}
    own, delegated = (litert.adapter.arithmetic(PER_CHANNEL, *runs[name]) for name in ("builtin", "xnnpack"))
    assert (own.rescaling, delegated.rescaling) == (pytest.approx(0.5 * 0.3 / 1.7), 0)
    loose, tight = (judge(PER_CHANNEL, arithmetic=each).outputs["y"].bound for each in (own, delegated))
    assert 0 < (loose > tight).mean() < 0.25


def test_an_8_bit_mean_may_round_twice(litert):
    """7/3 is rounded to 2.5, and that to 3."""
    codes = Tensor(np.array([[[101, 101, 105]] * 16], "uint8"))
    trial = attempt(litert, quantised(Node("GlobalAveragePool", ("real",), ("t",)), x=codes))
    assert trial.result == "pass"
    assert litert.adapter.arithmetic(trial.judged.case, *trial.runs[0]).rescaling == 0.25


def test_a_second_run_resizes_the_model_unless_it_would_need_other_pads(litert, tmp_path):
    again = {"x": ramp(2, 2, 6, 3)}
    trial = attempt(litert, replace(conv(), rerun=again))
    assert trial.result == "pass"
    assert trial.runs[0][1].outputs[rerun_name("y")].shape == (2, 3, 5, 2)
    done = reproduce(litert, trial, tmp_path, "wrong_value")
    assert done.returncode == 0, done.stderr
    assert "Mismatched" in reproduce(litert, with_other_data(trial), tmp_path, "wrong_value").stderr
    lower = attempt(litert, replace(conv(strides=(2, 2), auto_pad="SAME_LOWER"), rerun={"x": ramp(1, 2, 5, 4)}))
    assert (lower.result, [*lower.runs[0][1].outputs]) == ("pass", ["y"])


@pytest.mark.parametrize(
    ("case", "error_class"),
    [
        (conv(x=(1, 3, 4, 5)), "shape"),
        (conv(strides=(0, 1)), "argument"),
        (conv(more={"bias": ramp(3, dtype="float16")}), "type"),
    ],
)
def test_rejections_are_classified(litert, case, error_class):
    trial = attempt(litert, case)
    assert (trial.result, trial.rejection[0]) == ("pass", error_class)


@pytest.mark.parametrize(
    ("case", "limit"),
    [
        (conv(w=(4, 1, 2, 2)), "no way to make this mistake"),
        (single("Conv", x=ramp(1, 2, 5), w=weights(3, 2, 2, dtype="float16")), "no way to make this mistake"),
        (TWO_RANKS, "one rank"),
        (conv(strides=(2**31, 1)), "32 bits"),
        (pool("MaxPool", dilations=(2, 1)), "no dilation"),
        (pool("AveragePool", pads=(1, 0, 0, 0)), "only the pads of SAME"),
        (single("Pad", x=Tensor(np.ones(3, "float32")), pads=constant([-1, 0])), "not negative"),
    ],
)
def test_what_litert_cannot_say_is_unsupported(litert, case, limit):
    trial = attempt(litert, case)
    assert trial.result == "unsupported"
    assert limit in trial.reason
