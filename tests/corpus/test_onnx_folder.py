import shutil
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from convfuzz.corpus.formats.errors import BadInput
from convfuzz.corpus.onnx.folder import read_test_data, write_test_data
from convfuzz.corpus.onnx.model import can_say, to_model
from convfuzz.oracles import Case, Expected, Node, Tensor, Valid, judge
from convfuzz.oracles.model.case import rerun_name
from convfuzz.strategies.batches import draw_batch
from convfuzz.strategies.catalog import CHAINS

SAMPLE = Path(__file__).parent / "samples" / "format-1" / "test-data"
X, W, BIAS = np.float32([[[1, 2, 3]]]), np.float32([[[1, 10]]]), np.float32([100])
CONV = Case(
    (Node("Conv", ("x", "w", "bias")),), {"w": Tensor(W, constant=True), "x": Tensor(X), "bias": Tensor(BIAS)}, 17
)
TWICE = replace(CONV, rerun={"x": Tensor(X[..., :2])})


def read(folder):
    return list(read_test_data(folder / "model.onnx"))


def only(folder):
    (found,) = read(folder)
    if isinstance(found, BadInput):
        raise found
    return found


def save(folder, model, *data_sets):
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    for number, inputs in enumerate(data_sets):
        (folder / f"test_data_set_{number}").mkdir()
        for position, (name, data) in enumerate(inputs):
            onnx.save_tensor(
                numpy_helper.from_array(data, name), folder / f"test_data_set_{number}" / f"input_{position}.pb"
            )


def test_a_plain_runner_passes_what_is_written(tmp_path):
    write_test_data(tmp_path, TWICE, judge(TWICE).outputs)
    onnx.checker.check_model(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for number, result in enumerate([[121, 132], [121]]):
        files = {path.stem: onnx.load_tensor(path) for path in (tmp_path / f"test_data_set_{number}").iterdir()}
        arrays = {name: numpy_helper.to_array(tensor) for name, tensor in files.items()}
        (actual,) = session.run(
            None, {value.name: arrays[f"input_{n}"] for n, value in enumerate(session.get_inputs())}
        )
        assert actual.tolist() == arrays["output_0"].tolist() == [[result]]


def test_the_sample_of_the_layout_still_reads():
    found = only(SAMPLE)
    assert found.case == TWICE
    outputs = {name: data.tolist() for name, data in found.outputs.items()}
    assert outputs == {"y": [[[121, 132]]], rerun_name("y"): [[[121]]]}


def test_generated_cases_give_the_same_model_and_feeds_again(tmp_path):
    for index in range(12):
        for case in filter(can_say, draw_batch(0, index, 15, CHAINS, None)):
            case = replace(case, rerun={})
            write_test_data(tmp_path, case, None)
            again = only(tmp_path).case
            assert to_model(again) == to_model(case)
            assert [feed.data.tobytes() for feed in again.feeds.values()] == [
                feed.data.tobytes() for feed in case.feeds.values()
            ]


def test_outputs_are_written_only_when_every_element_is_fixed(tmp_path):
    write_test_data(tmp_path, TWICE, judge(TWICE).outputs)
    for bound, written in (0.1, ["float32"]), (np.inf, []):
        expected = Expected("float32", (1, 1, 2), np.zeros((1, 1, 2)), np.full((1, 1, 2), bound))
        write_test_data(tmp_path, CONV, {"y": expected})
        assert [data.dtype for data in only(tmp_path).outputs.values()] == written
    assert not (tmp_path / "test_data_set_1").exists()


def test_the_node_tests_of_onnx_are_read_and_agree_with_the_oracle(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        from onnx.backend.test.case import node
        from onnx.backend.test.case.node import col2im, conv, pad  # noqa: F401  Importing one defines its tests.
    tests = [test for test in node._NodeTestCases if test.model.graph.node[0].op_type in ("Col2Im", "Conv", "Pad")]
    tests = [test for test in tests if len(test.model.graph.node) == 1]
    assert len(tests) > 10
    for test in tests:
        inputs, (output,) = test.data_sets[0]
        save(tmp_path / test.name, test.model, [("", np.asarray(data)) for data in inputs])
        verdict = judge(only(tmp_path / test.name).case)
        assert isinstance(verdict, Valid), test.name
        np.testing.assert_allclose(next(iter(verdict.outputs.values())).values, output, rtol=1e-5)


@pytest.mark.parametrize(
    "inputs",
    [[("bias", BIAS), ("x", X)], [("", X), ("", BIAS)], [("0", X), ("1", BIAS)], [("bias", BIAS), ("", X)]],
    ids=["by name", "unnamed", "other names", "mixed"],
)
def test_inputs_match_by_name_or_position(tmp_path, inputs):
    save(tmp_path, to_model(CONV), inputs)
    assert only(tmp_path).case == CONV


def test_the_tenth_input_follows_the_ninth(tmp_path):
    tensors = {f"x{number}": Tensor(np.float32([number])) for number in range(12)}
    case = Case((Node("Conv", tuple(tensors)),), tensors, 17)
    save(tmp_path, to_model(case), [("", tensor.data) for tensor in tensors.values()])
    assert only(tmp_path).case == case


def test_an_initializer_among_the_inputs_is_constant_unless_it_is_fed(tmp_path):
    model = to_model(CONV)
    model.graph.input.insert(0, helper.make_tensor_value_info("w", TensorProto.FLOAT, W.shape))
    save(tmp_path, model, [("", X), ("", BIAS)], [("", -W), ("", X), ("", BIAS)])
    fed = replace(CONV, tensors={**CONV.tensors, "w": Tensor(-W)})
    assert [found.case for found in read(tmp_path)] == [CONV, fed]


def test_constant_nodes_are_constants_and_need_no_data_set(tmp_path):
    nodes = [
        helper.make_node("Constant", [], ["x"], value=numpy_helper.from_array(X)),
        helper.make_node("Constant", [], ["shape"], value_ints=[3]),
        helper.make_node("Reshape", ["x", "shape"], ["y"]),
    ]
    save(tmp_path, helper.make_model(helper.make_graph(nodes, "g", [], [onnx.ValueInfoProto(name="y")])))
    assert only(tmp_path).case.tensors == {"x": Tensor(X, constant=True), "shape": Tensor(np.int64([3]), constant=True)}


@pytest.mark.parametrize(
    ("shape", "declared"), [(None, "unknown"), (["n", 1, 3], "symbolic"), ([None, -1, 3], "symbolic")]
)
def test_open_shapes_stay_open(tmp_path, shape, declared):
    model = to_model(CONV)
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", TensorProto.FLOAT, shape))
    save(tmp_path, model, [("x", X), ("bias", BIAS)])
    assert only(tmp_path).case.tensors["x"] == Tensor(X, declared=declared)


def test_every_data_set_is_read_and_an_invalid_or_broken_one_hides_no_other(tmp_path):
    inputs = [X, X[..., :2], X + 1, np.concatenate([X, X], axis=1), X + 2]
    symbolic = replace(CONV, tensors={**CONV.tensors, "x": Tensor(X, declared="symbolic")})
    save(tmp_path, to_model(symbolic), *([("x", x), ("bias", BIAS)] for x in inputs), [("x", X)])
    found = read(tmp_path)
    (problem,) = (item for item in found if isinstance(item, BadInput))
    assert "test_data_set_5: has no input_N.pb for the model's input 'bias'" in str(problem)
    cases = [item.case for item in found if item is not problem]
    runs = [[run["x"].data.tolist() for run in (case.tensors, case.rerun) if run] for case in cases]
    assert runs == [[x.tolist() for x in group] for group in (inputs[:2], inputs[2:3], inputs[3:4], inputs[4:])]


def with_external_weights(folder, location, **entries):
    model = to_model(CONV)
    weights = model.graph.initializer[0]
    weights.ClearField("raw_data")
    weights.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        weights.external_data.add(key=key, value=str(value))
    save(folder, model, [("x", X), ("bias", BIAS)])


def test_external_data_is_read_from_inside_the_folder(tmp_path):
    with_external_weights(tmp_path / "real", "data/link.bin", offset=3, length=8)
    (tmp_path / "real" / "data").mkdir()
    (tmp_path / "real" / "w.bin").write_bytes(b"abc" + W.tobytes() + b"def")
    (tmp_path / "real" / "data" / "link.bin").symlink_to("../w.bin")
    (tmp_path / "alias").symlink_to("real")
    assert only(tmp_path / "alias").case == CONV


@pytest.mark.parametrize("location", ["../w.bin", "..\\w.bin", "link.bin", "up/w.bin", "{}/w.bin", "../model2/w.bin"])
def test_external_data_outside_the_folder_is_refused(tmp_path, location):
    with_external_weights(tmp_path / "model", location.format(tmp_path))
    (tmp_path / "w.bin").write_bytes(W.tobytes())
    (tmp_path / "model2").mkdir()
    shutil.copy(tmp_path / "w.bin", tmp_path / "model2")
    (tmp_path / "model" / "link.bin").symlink_to("../w.bin")
    (tmp_path / "model" / "up").symlink_to("..")
    with pytest.raises(BadInput, match="inside the model's folder"):
        only(tmp_path / "model")


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"offset": 1}, "truncated"),
        ({"offset": -1}, "offset"),
        ({"length": 2**40}, "length"),
        ({"offset": "x"}, "malf"),
    ],
)
def test_external_data_that_does_not_fit_is_refused(tmp_path, entries, cause):
    with_external_weights(tmp_path, "w.bin", **entries)
    (tmp_path / "w.bin").write_bytes(W.tobytes())
    with pytest.raises(BadInput, match=f"tensor 'w': .*{cause}"):
        only(tmp_path)


CHANGES = {
    "'Softmax' is not an operator": lambda graph: setattr(graph.node[0], "op_type", "Softmax"),
    "'torch.Conv' is not an operator": lambda graph: setattr(graph.node[0], "domain", "torch"),
    "'pads' is of kind STRINGS": lambda graph: graph.node[0].attribute.append(helper.make_attribute("pads", ["1"])),
    "an attribute twice": lambda graph: graph.node[0].attribute.extend([helper.make_attribute("group", 1)] * 2),
    "output 'x' is not computed by a node": lambda graph: graph.output.add(name="x"),
    "'z' is neither a tensor": lambda graph: graph.node[0].input.append("z"),
    "STRING is not one": lambda graph: setattr(graph.initializer[0], "data_type", TensorProto.STRING),
    "more elements than the limit": lambda graph: graph.initializer[0].dims.append(2**40),
    "takes 16 bytes, and there are 8": lambda graph: graph.initializer[0].dims.append(2),
    "declares 'x' as int8": lambda graph: setattr(graph.input[0].type.tensor_type, "elem_type", TensorProto.INT8),
    r"declares 'x' as \[1, 1, 3, 7\]": lambda graph: graph.input[0].type.tensor_type.shape.dim.add(dim_value=7),
    "one of 2 such files, and the model has 1": lambda graph: graph.input.pop(),
}


@pytest.mark.parametrize("cause", CHANGES)
def test_what_a_case_cannot_say_is_refused_with_the_cause(tmp_path, cause):
    model = to_model(CONV)
    CHANGES[cause](model.graph)
    save(tmp_path, model, [("x", X), ("bias", BIAS)])
    with pytest.raises(BadInput, match=cause):
        only(tmp_path)
