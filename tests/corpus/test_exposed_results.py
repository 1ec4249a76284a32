import json
from dataclasses import replace

import numpy as np
import pytest

from convfuzz.corpus import BadInput, case_text, to_model
from convfuzz.corpus.formats.case_file import case_from_plain
from convfuzz.corpus.onnx.folder import read_test_data, write_test_data
from convfuzz.harness.execution.packing import pack_case, unpack_case
from convfuzz.oracles import Case, Node, Tensor, Unspecified, judge

PLAIN = Case(
    (Node("Conv", ("x", "w"), ("t",)), Node("Relu", ("t",))),
    {"x": Tensor(np.float32([[[1, -2]]])), "w": Tensor(np.float32([[[3]]]), constant=True)},
    19,
)
EXPOSING = replace(PLAIN, exposed=("t",))


def test_an_exposed_result_is_an_output_in_every_form(tmp_path):
    outputs = judge(EXPOSING).outputs
    assert {name: each.values.ravel().tolist() for name, each in outputs.items()} == {"y": [3, 0], "t": [3, -6]}
    assert [output.name for output in to_model(EXPOSING).graph.output] == ["y", "t"]
    assert EXPOSING != PLAIN
    assert "exposed" not in case_text(PLAIN)
    assert case_from_plain(json.loads(case_text(EXPOSING))) == EXPOSING
    assert unpack_case(pack_case(EXPOSING)) == EXPOSING
    write_test_data(tmp_path, EXPOSING, outputs)
    assert [each.case for each in read_test_data(tmp_path / "model.onnx")] == [EXPOSING]


@pytest.mark.parametrize(
    ("names", "cause"),
    [(["x"], "'x' is not an output of a node before"), (["y"], "'y' is not an"), (["t", "t"], "'t' is listed twice")],
)
def test_only_an_earlier_nodes_result_can_be_exposed_and_only_once(names, cause):
    case = replace(PLAIN, exposed=names)
    assert isinstance(judge(case), Unspecified)
    with pytest.raises(BadInput, match=cause):
        case_from_plain(json.loads(case_text(case)))
