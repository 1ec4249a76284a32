from dataclasses import replace

import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_cases import conv, padded_conv, quantise, ramp, single

from convfuzz.corpus.onnx.model import can_say, to_bundle, to_model
from convfuzz.oracles import Case, Node, judge
from convfuzz.oracles.model.dtypes import DTYPES


def sizes(value):
    tensor = value.type.tensor_type
    return [size.dim_param or size.dim_value for size in tensor.shape.dim] if tensor.HasField("shape") else None


def test_bad_input_reaches_the_model_untouched():
    attrs = {"pads": (), "strides": (0, -(2**63)), "group": 2**63 - 1, "auto_pad": "nonsense", "value": 0.5}
    case = Case((Node("Conv", ("x", "", "x", "x"), attrs=attrs),), {"x": ramp(0)}, 11)
    (node,) = to_model(case).graph.node
    assert list(node.input) == ["x", "", "x", "x"]
    assert {each.name: helper.get_attribute_value(each) for each in node.attribute} == {
        "pads": [],
        "strides": [0, -(2**63)],
        "group": 2**63 - 1,
        "auto_pad": b"nonsense",
        "value": 0.5,
    }


@pytest.mark.parametrize(("opset", "version"), [(7, 4), (10, 5), (13, 7), (19, 9), (21, 10)])
def test_the_ir_version_is_the_lowest_that_keeps_constants_constant(opset, version):
    assert to_model(conv(opset=opset)).ir_version == version


def test_inputs_are_the_feeds_in_order_and_declared_as_asked():
    tensors = {
        "z": ramp(2, 0),
        "kept": ramp(1, constant=True),
        "m": ramp(2, 2, declared="symbolic"),
        "a": ramp(2, declared="unknown"),
        "scalar": ramp(),
    }
    graph = to_model(single("Conv", **tensors)).graph
    declared = [(value.name, sizes(value)) for value in graph.input]
    assert declared == [("z", [2, 0]), ("m", ["m_0", "m_1"]), ("a", None), ("scalar", [])]


def test_a_size_that_the_second_run_changes_is_not_declared():
    case = replace(conv(), rerun={"x": ramp(1, 2, 5, 9)})
    assert sizes(to_model(case).graph.input[0]) == [1, 2, 5, "x_3"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_constants_of_every_type_come_back(dtype):
    tensor = ramp(1, 5, dtype=dtype, constant=True)
    back = numpy_helper.to_array(to_model(single("Flatten", x=tensor)).graph.initializer[0])
    assert (back.dtype, back.shape) == (tensor.data.dtype, tensor.shape)
    assert back.astype(float).tobytes() == tensor.data.astype(float).tobytes()


def test_outputs_are_undeclared_unless_a_verdict_is_given():
    assert not to_model(conv()).graph.output[0].HasField("type")


@pytest.mark.parametrize("case", [conv(), padded_conv(), quantise("int4"), conv(w=(3, 5, 2, 2)), conv(x=(1, 2, 1, 1))])
def test_declared_outputs_satisfy_the_checker_without_giving_a_size(case):
    model = to_model(case, judge(case))
    onnx.checker.check_model(model, full_check=True)
    assert all(isinstance(size, str) for size in sizes(model.graph.output[0]))


def test_bundled_cases_share_no_name():
    graph = to_bundle([conv(declared="symbolic")] * 2).graph
    assert [value.name for value in (*graph.input, *graph.output)] == ["0/x", "0/w", "1/x", "1/w", "0/y", "1/y"]
    assert not set(sizes(graph.input[0])) & set(sizes(graph.input[2]))


def test_onnx_cannot_say_other_domains_or_wider_integers():
    assert can_say(single("ConvTransposeWithDynamicPads", domain="com.microsoft"))
    assert not can_say(single("Im2Col", domain="torch"))
    assert not can_say(conv(pads=(2**63, 0, 0, 0)))
