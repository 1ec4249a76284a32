"""A fault of two nodes, met in different large graphs, is one small finding."""

from dataclasses import replace
from pathlib import Path

import planted
from attribution import faults_of
from faulty import campaign
from witnesses_of_graphs import graph, mixed

from convfuzz.corpus import read_case

TENSORS = {"x": mixed(2, 4, 3, 3), "w": mixed(4, 4, 3, 3), "v": mixed(4, 4, 1, 1), "c": mixed(4, 1, 1)}
SAME, CHANNELS = {"pads": (1, 1, 1, 1)}, {"axis": 1}
RESIDUAL = graph(
    "a Conv x v; b Mul a c; d Conv b w; e Relu d; f Add e x; g Tanh f; h Conv g v; y Concat x h",
    ["d"],
    **TENSORS,
    d=SAME,
    y=CHANNELS,
)
BRANCHES = graph(
    "a MaxPool x; b Conv a u; d Relu b; e Conv x w; f Add c e; g Concat d f; y Transpose g",
    ["f", "b"],
    **TENSORS,
    u=-mixed(4, 4, 1, 1),
    a={"kernel_shape": (3, 3)},
    g=CHANNELS,
)


def test_large_graphs_shrink_to_the_nodes_at_fault_and_share_a_cause(tmp_path):
    found = []
    for case in RESIDUAL, replace(BRANCHES, opset=13):
        assert faults_of(case) == ("fused_relu_overwrites_an_output",)
        out = tmp_path / str(len(found))
        (finding,) = campaign(f"onnx:{Path(planted.__file__)}", out, replay=[case]).findings
        assert read_case(out / finding.path / "case.json").ops == ("Conv", "Relu")
        found.append(finding)
    assert found[0].cause == found[1].cause
    assert found[0].ops == ["Graph"]
    assert found[0].summary.startswith("Conv → Relu returns")
    assert "an inner result as an output" in found[0].summary
