"""Fuzzing around a user's model."""

import re
from pathlib import Path

import onnx
import pytest
from faulty import campaign, conv, options_of, plant

from convfuzz.corpus import BadInput, to_model
from convfuzz.harness.campaign.inputs import Inputs
from convfuzz.harness.errors import UsageError
from convfuzz.harness.options.settings import load_settings
from convfuzz.harness.testing import conformance_tests
from convfuzz.oracles import Case, Node


def saved(case, path="model.onnx", symbolic=None):
    model = to_model(case)
    if symbolic:
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = symbolic
    Path(path).write_bytes(model.SerializeToString())
    return Path(path)


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_like_finds_a_fault_beside_a_models_layer(here):
    saved(conv(12, group=19, kernel=6), symbolic="batch")
    spec = plant(here, "if group == 19 and kernel == 6 and max(strides) > 1: y = y + 1")
    results = campaign(spec, "out", like=(Path("model.onnx"),), dims={"batch": 1}, cases=100)
    assert [replay.result for replay in results.replays if "model.onnx" in replay.source] == ["pass"]
    assert {each.kind for each in results.findings} == {"wrong_value"}


def layers_of(settings=None, **flags):
    inputs = Inputs()
    inputs.read_models(options_of(settings, **flags))
    return inputs.layers


def test_like_is_a_setting_and_each_model_takes_its_own_sizes(here):
    saved(conv(5), "a.onnx", "batch")
    saved(conv(6), "b.onnx")
    Path("pyproject.toml").write_text('[tool.convfuzz]\nlike = ["a.onnx", "b.onnx"]\ndim = "batch=3"')
    assert [layer.case.tensors["x"].shape for layer in layers_of(load_settings(here))] == [(3, 1, 5), (1, 1, 6)]
    assert len(layers_of(load_settings(here), like=[Path("b.onnx")])) == 1


def test_like_names_the_layers_that_it_leaves_out(here):
    model = to_model(conv())
    for name, size in ("huge", 2**30), ("open", "width"):
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 1, size]))
        model.graph.node.append(onnx.helper.make_node("Conv", [name, "w"], [f"{name}_y"], name))
    onnx.save(model, "model.onnx")
    inputs = Inputs()
    inputs.read_models(options_of(like=[Path("model.onnx")]))
    (warning,) = inputs.warnings
    assert len(inputs.layers) == 1
    assert re.search("left out 2 layers: .huge.: .* more elements than the limit.*; .open.: .*--dim", warning)


def test_a_pytest_suite_gets_the_valid_items_of_a_models_operators(here):
    (mark,) = conformance_tests("ort-cpu", like=saved(conv(), symbolic="n"), dims={"n": 2}).pytestmark
    assert [item.id for item in mark.args[1]] == ["ort-cpu-Conv-valid"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"like": ["absent.onnx"]}, "absent.onnx"),
        ({"like": ["text.onnx"]}, "text.onnx"),
        ({"like": ["apart.onnx"]}, "its external data: .*weights.bin: does not exist"),
        (
            {"like": ["open.onnx"], "dim": ["batch=99999999"]},
            "no layer to fuzz around: .* more elements than the limit",
        ),
        ({"like": ["relu.onnx"]}, "relu.onnx: it has no layer to fuzz around: Relu is checked only"),
        ({"like": ["invalid.onnx"]}, "no layer to fuzz around: .* breaks the rule stride-positive"),
        ({"like": ["wide.onnx"]}, "needs a size for .width.; give it with --dim"),
        ({"like": ["open.onnx", "model.onnx"], "dim": ["bach=1"]}, "none of the models has a symbolic size .bach."),
        ({"like": ["model.onnx"], "op": ["Pad"]}, "--op selects none of its layers, which are Conv"),
        ({"like": ["model.onnx"], "only": "adversarial"}, "does not go with --only adversarial"),
        ({"like": [], "dim": ["batch=1"]}, "name one with --like"),
    ],
)
def test_like_says_what_is_wrong(here, flags, message):
    saved(conv())
    saved(conv(), "open.onnx", "batch")
    wide = to_model(conv())
    wide.graph.input[0].type.tensor_type.shape.dim[2].dim_param = "width"
    onnx.save(wide, "wide.onnx")
    saved(conv(strides=(0,)), "invalid.onnx")
    saved(Case((Node("Relu", ("x",)),), {"x": conv().tensors["x"]}, 17), "relu.onnx")
    onnx.save(to_model(conv()), "apart.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    Path("weights.bin").unlink()
    Path("text.onnx").write_text("not a model")
    with pytest.raises((UsageError, BadInput), match=message):
        layers_of(**flags | {"like": list(map(Path, flags["like"]))})
