import ast
import base64
import zlib
from dataclasses import replace

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx_cases import conv, execute, padded_conv, quantise, ramp, reproducers, rerun_conv, running, single

from convfuzz.corpus.onnx.model import can_say, to_model
from convfuzz.harness.adapter.base import Build, Symptom, Variant
from convfuzz.harness.adapter.onnx_script import model_source
from convfuzz.harness.adapter.outcome import Outcome
from convfuzz.harness.backends.ort.cpu import OrtCpu
from convfuzz.harness.backends.ort.cuda import OrtCuda
from convfuzz.oracles import Case, Node, Tensor, judge
from convfuzz.strategies.batches import draw_batch
from convfuzz.strategies.catalog import CHAINS

POOL = single("MaxPool", attrs={"kernel_shape": (2,), "dilations": (3,), "auto_pad": "SAME_UPPER"}, x=ramp(1, 1, 5))
UNWRITTEN = single("ConvInteger", x=ramp(1, 0, 2, dtype="uint8"), w=ramp(3, 0, 1, dtype="uint8"))
HOSTILE = "'\"\\\n\0 */ ??/ \u2028 import os #"


@pytest.fixture(scope="module")
def ort():
    with running(OrtCpu(Build())) as backend:
        yield backend


def plain(model):
    """The model apart from the order of its attributes, and from fields that are set to their defaults."""
    for node in model.graph.node:
        node.attribute.sort(key=lambda attribute: attribute.name)
        node.domain = node.domain
    return model


def test_the_scripts_model_is_the_one_that_was_run():
    odd = Case((Node("Pad", (HOSTILE,), attrs={"name": 1, "not a name": (), "value": -0.0}),), {HOSTILE: ramp(2)}, 7)
    for case in filter(can_say, [odd, *draw_batch(2, 0, 150, CHAINS, None)]):
        for verdict in None, judge(case, values=False):
            scope = {"np": np, "ml_dtypes": ml_dtypes, "onnx": onnx, "base64": base64, "zlib": zlib, **vars(onnx)}
            exec(model_source(case, verdict), scope)
            assert plain(scope["model"]) == plain(to_model(case, verdict))
            for name, tensor in case.feeds.items():
                assert scope["feeds"][name].dtype == tensor.data.dtype
                np.testing.assert_array_equal(scope["feeds"][name].astype(float), tensor.data.astype(float))


@pytest.mark.parametrize(
    ("case", "kind", "variant", "words"),
    [
        (POOL, "wrong_shape", None, "y has shape"),
        (conv(auto_pad="SAME_UPPER", dilations=(2, 2)), "refused_valid", None, "Dilation not supported"),
        (conv(pads=(-1, 0, 0, 0), declared="unknown"), "accepted_invalid", None, "accepted, with outputs"),
        (UNWRITTEN, "memory", "guard-end", "depends on what its buffer held"),
    ],
)
def test_the_script_of_a_real_defect_fails_and_shows_it(ort, tmp_path, case, kind, variant, words):
    result = execute(reproducers(ort, case, kind, variant)["repro.py"], tmp_path)
    assert result.returncode == 1
    assert words in result.stderr
    assert f"onnxruntime {ort.details['version']}" in result.stdout


@pytest.mark.parametrize(
    ("case", "kind", "variant"),
    [
        (rerun_conv(), "wrong_value", "threads"),
        (quantise("int4"), "wrong_value", "guard-start"),
        (padded_conv(), "memory", "guard-optimised"),
        (conv(x=(1, 0, 3, 3), w=(1, 0, 2, 2)), "wrong_value", "optimised"),
    ],
)
def test_the_script_passes_where_the_runtime_is_right(ort, tmp_path, case, kind, variant):
    result = execute(reproducers(ort, case, kind, variant)["repro.py"], tmp_path)
    assert result.returncode == 0, result.stderr


def test_the_script_checks_the_type_of_the_result(ort, tmp_path):
    source = reproducers(ort, conv(), "wrong_dtype")["repro.py"]
    widening = source.replace("session.run(None, feeds)", "[y.astype(float) for y in session.run(None, feeds)]")
    assert "y has type" in execute(widening, tmp_path).stderr


def test_a_cuda_script_does_not_pass_for_want_of_cuda(ort, tmp_path):
    case = conv(strides=(0, 1))
    symptom = Symptom("accepted_invalid", Variant("unoptimised"), Outcome("ok"), "", {})
    source = OrtCuda(Build()).reproducers(case, judge(case), symptom)["repro.py"]
    if "CUDAExecutionProvider" not in ort.details["providers"]:
        assert "lacks the provider" in execute(source, tmp_path).stderr
    assert "refused:" in execute(source.replace("CUDAExecution", "AzureExecution"), tmp_path).stdout


def test_foreign_text_stays_text(ort):
    case = Case((Node("Pad", (HOSTILE,), attrs={"mode": HOSTILE, "pads": (1, 1)}),), {HOSTILE: ramp(2)}, 7)
    files = reproducers(ort, case, "error_class", summary=HOSTILE + "\\")
    imports = [node for node in ast.walk(ast.parse(files["repro.py"])) if isinstance(node, ast.Import)]
    assert sum(alias.name == "os" for node in imports for alias in node.names) == 1
    for line in files["regression_test.cc"].splitlines():
        assert line.isascii()
        assert "??/" not in line
        assert not line.endswith("\\")
        assert line.startswith("//") or line.count('"') % 2 == 0


def test_a_single_node_becomes_an_op_tester_test(ort):
    text = reproducers(ort, POOL, "wrong_shape")["regression_test.cc"]
    assert 'OpTester test("MaxPool", 19);' in text
    assert 'test.AddAttribute("dilations", std::vector<int64_t>{3});' in text
    assert 'test.AddOutput<float>("y", {1, 1, 5}, {-1.0f, 0.0f, 1.0f, -1.0f, 0.0f});' in text
    assert "kExpectFailure" not in text


def test_an_invalid_chain_becomes_a_test_that_expects_failure(ort):
    text = reproducers(ort, padded_conv(strides=(0, 1)), "crash", "optimised")["regression_test.cc"]
    assert text.count("graph.AddNode(") == 2
    assert "kExpectFailure" in text


def test_a_wrong_rewrite_becomes_a_transformer_test(ort):
    case = padded_conv()
    case = replace(case, tensors={**case.tensors, "x": Tensor(case.tensors["x"].data, declared="unknown")})
    text = reproducers(ort, case, "wrong_value", "optimised")["regression_test.cc"]
    assert "TransformerTester(" in text
    assert "->ClearShape();" in text
    assert "regression_test.cc" not in reproducers(ort, rerun_conv(), "wrong_value")
