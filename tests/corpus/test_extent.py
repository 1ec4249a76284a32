import os
import resource

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from convfuzz.corpus.formats.errors import BadInput
from convfuzz.corpus.onnx import extent, protos
from convfuzz.corpus.onnx.folder import read_test_data
from convfuzz.corpus.onnx.lifting import lift
from convfuzz.strategies.catalog import CHAINS

EMPTY_NODE, EMPTY_ENTRY = b"\x0a\0", b"\x6a\0"


def field(number, content):
    """A length-delimited field, with its length in five bytes."""
    length = [len(content) >> shift & 127 | 128 * (shift < 28) for shift in range(0, 35, 7)]
    return bytes([number << 3 | 2, *length]) + content


def model_of(nodes, **more):
    graph = helper.make_graph(nodes, "g", [helper.make_tensor_value_info("x", 1, [1, 1, 2])], [])
    graph.output.add(name="y")
    return helper.make_model(graph, opset_imports=[helper.make_opsetid(name, 17) for name in ("", "own")], **more)


def test_a_file_that_would_outgrow_the_cap_is_refused_and_an_honest_one_of_its_size_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(extent, "_SPARE_MEMORY", 8 << 20)
    limit = resource.getrlimit(resource.RLIMIT_AS)
    (tmp_path / "model.onnx").write_bytes(field(7, EMPTY_NODE * 4_000_000))
    with pytest.raises(BadInput, match=r"model\.onnx: is too large: parsing it takes more memory"):
        lift(tmp_path / "model.onnx", {}, CHAINS)
    (problem,) = read_test_data(tmp_path / "model.onnx")
    assert "parsing it takes more memory" in str(problem)

    (tmp_path / "input_0.pb").write_bytes(EMPTY_ENTRY * 4_000_000)
    with pytest.raises(BadInput, match=r"input_0\.pb: is too large: parsing it takes more memory"):
        protos.read_tensor(tmp_path / "input_0.pb", tmp_path)
    onnx.save_tensor(numpy_helper.from_array(np.ones(2_000_000, np.float32)), tmp_path / "input_0.pb")
    assert protos.read_tensor(tmp_path / "input_0.pb", tmp_path)[1].sum() == 2_000_000
    os.truncate(tmp_path / "input_0.pb", 7_000_000)
    with pytest.raises(BadInput, match="truncated"):
        protos.read_tensor(tmp_path / "input_0.pb", tmp_path)
    assert resource.getrlimit(resource.RLIMIT_AS) == limit


@pytest.mark.parametrize(("callee", "message"), [(1, "more than 2,000 nodes"), (0, "nested too deeply")])
def test_functions_that_double_or_recur_are_refused_before_they_are_inlined(tmp_path, monkeypatch, callee, message):
    monkeypatch.setattr(extent, "MAX_PARTS", 2000)

    def calls(level):
        return [helper.make_node(f"F{level}", [a], [b], domain="own") for a, b in ("xt", "ty")]

    functions = [helper.make_function("own", f"F{at}", ["x"], ["y"], calls(at + callee), []) for at in range(40)]
    onnx.save(model_of(calls(0), functions=functions), tmp_path / "model.onnx")
    with pytest.raises(BadInput, match=message):
        lift(tmp_path / "model.onnx", {}, CHAINS)


def test_an_endless_attribute_is_refused(tmp_path):
    pool = helper.make_node("MaxPool", ["x"], ["y"], kernel_shape=[1] * (protos.MAX_LIST + 1))
    onnx.save(model_of([pool]), tmp_path / "model.onnx")
    (problem,) = read_test_data(tmp_path / "model.onnx")
    assert "'kernel_shape' has more entries than the limit of 65,536" in str(problem)
