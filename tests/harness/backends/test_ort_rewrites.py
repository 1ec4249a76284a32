"""onnxruntime's rewrites are named as paths, can be turned off by those names, and are all reached."""

import platform
from dataclasses import replace

import numpy as np
import pytest
from faulty import started
from witnesses_of_graphs import graph, mixed

from convfuzz.harness.backends.ort.rewrites import REWRITES
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.oracles import Case, Node, Tensor
from convfuzz.strategies.batches import draw_batch
from convfuzz.strategies.catalog import GRAPHS

real, byte = np.float32, np.uint8
ROW = {"x": mixed(1, 2, 4), "w": mixed(2, 2, 1)}
GRID = {"s": real(0.5), "z": byte(0)}
CODES = {"x": byte([[[1, 2, 3]]]), **GRID}
SWAP = {"perm": (1, 0)}
GROUPED = {"x": mixed(1, 6, 1, 2), "w": mixed(6, 3, 1, 1), "b": mixed(6)}
CONV = "t Conv x w"
PAIR = "q QuantizeLinear {} s z; y DequantizeLinear q s z"
CORNERS = {f"at{n}": list(corner) for n, corner in enumerate(np.ndindex(2, 2))}
FOCUS = "; ".join(f"part{n} Slice x at{n} ends axes steps" for n in range(4)) + "; y Concat part0 part1 part2 part3"

GRAPHS_OF = {
    "NoopElimination": graph("t Tanh x; u Add t zero; y Tanh u", x=mixed(3), zero=real(0)),
    "FuseReluClip": graph("t Relu x; y Clip t low high", x=mixed(3), low=real(0), high=real(2)),
    "ConvAddFusion": graph(f"{CONV}; u Add t c; y Concat u x", **ROW, c=mixed(2, 1), y={"axis": 1}),
    "ConvMulFusion": graph(f"{CONV}; u Mul t c; y Concat u x", **ROW, c=mixed(2, 1), y={"axis": 1}),
    "ConvBNFusion": graph(f"{CONV}; u BatchNormalization t c c c c; y Tanh u", **ROW, c=real([1, 4])),
    "Pad_Fusion": graph("p Pad x pads; t Conv p w; y Tanh t", **ROW, pads=[0, 0, 1, 0, 0, 1]),
    "ClipQuantRewrite": graph(
        f"a Tanh x; t Clip a low high; {PAIR.format('t')}", x=mixed(3), low=real(0), high=real(200), **GRID
    ),
    "ReluQuantRewrite": graph(f"t Relu x; {PAIR.format('t')}", x=mixed(3), **GRID),
    "DoubleQDQPairsRemover": graph(
        f"a QuantizeLinear x one z; b DequantizeLinear a one z; {PAIR.format('b')}", x=mixed(3), one=real(1), **GRID
    ),
    "QDQFinalCleanupTransformer": graph(
        "q QuantizeLinear x s z; a DequantizeLinear q s z; y QuantizeLinear a s z", ["q"], x=mixed(3), **GRID
    ),
    "QDQPropagationTransformer": graph(
        "a DequantizeLinear x s z; t MaxPool a; y Tanh t", **CODES, t={"kernel_shape": (2,)}
    ),
    "QDQSelectorActionTransformer": graph("a DequantizeLinear x s z; t Add a a; y QuantizeLinear t s z", **CODES),
    "SliceConcatToSpaceToDepthFusion": graph(
        FOCUS, x=mixed(1, 1, 2, 2), ends=[2, 2], axes=[2, 3], steps=[2, 2], y={"axis": 1}, **CORNERS
    ),
    "QuickGeluFusion": graph("t Sigmoid x; y Mul x t", x=mixed(3)),
    "ConvActivationFusion": graph(f"{CONV}; y Tanh t", **ROW),
    "ConvAddActivationFusion": graph("a Tanh x; t Conv a w b; u Add t a; y Relu u", **GROUPED, t={"group": 2}),
    "TransposeOptimizer": graph("t Transpose x; u Tanh t; y Transpose u", x=mixed(2, 3), t=SWAP, y=SWAP),
    "CommonSubexpressionElimination": graph(f"{CONV}; u Conv x w; y Mul t u", **ROW),
    "ConstantFolding": graph("k Transpose w; y Conv x k", **ROW, k={"perm": (1, 0, 2)}),
}


@pytest.fixture(scope="module")
def ort():
    with started("ort-cpu") as backend:
        yield backend


def rewrites(trial):
    return {path.split()[1] for path in trial.paths if path.startswith("optimizer ")}


@pytest.mark.parametrize("name", GRAPHS_OF)
def test_a_rewrite_is_named_unless_it_is_turned_off(ort, name):
    judged = JudgedCase(GRAPHS_OF[name])
    trial = ort.probe(judged, variant="optimised")
    assert (trial.result, name in rewrites(trial)) == ("pass", True)
    without = ort.probe(judged, variant=f"optimised-without-{name}")
    assert (without.result, len(without.runs)) == ("pass", 2)
    assert name not in rewrites(without)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the blocked layout is x86's own")
def test_a_blocked_layout_lasts_through_a_resize_and_a_sum(ort):
    given = {"x": mixed(1, 16, 2, 2), "w": mixed(16, 16, 1, 1), "roi": real([]), "scales": real([1, 1, 2, 2])}
    case = graph(f"{CONV}; u Resize t roi scales; y Sum u u u", **given, u={"mode": "linear"})
    trial = ort.probe(JudgedCase(case), variant="optimised")
    assert trial.result == "pass"
    assert {"optimizer NchwcTransformer Upsample", "optimizer NchwcTransformer Sum"} <= set(trial.paths)


def test_a_linear_resize_of_the_planes_is_a_limit_in_either_run(ort):
    x = Tensor(mixed(1, 2, 2, 2), declared="symbolic")
    node = Node("Resize", ("x", "", "", "sizes"), attrs={"mode": "linear"})
    case = Case((node,), {"x": x, "sizes": Tensor(np.array([1, 2, 4, 4]), constant=True)}, 19)
    other = {"x": replace(x, data=mixed(2, 1, 2, 2))}
    cases = case, replace(case, rerun=other), replace(case, tensors={**case.tensors, **other})
    results = [ort.probe(JudgedCase(each), variant="unoptimised").result for each in cases]
    assert results == ["pass", "unsupported", "unsupported"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="some rewrites are x86's own")
def test_generated_graphs_reach_the_other_rewrites(ort):
    missing = set(REWRITES) - GRAPHS_OF.keys()
    for index in range(30):
        for case in draw_batch(0, index, 50, GRAPHS):
            missing -= rewrites(ort.probe(JudgedCase(case), variant="optimised"))
        if not missing:
            break
    assert not missing
