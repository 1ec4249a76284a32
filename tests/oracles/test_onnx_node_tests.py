"""The oracle gives the answer of every official node test of its operators."""

import re
import warnings
from importlib import import_module

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node as registry

from convfuzz.oracles import Case, Node, Tensor, Unspecified, Valid, judge
from convfuzz.oracles.model.dtypes import FLOATS, NAMES
from convfuzz.oracles.operators import OPERATORS

ONNX_OPERATORS = [name for domain, name in OPERATORS if not domain]
MODULES = {
    "BatchNormalization": "batch_normalization",
    "CenterCropPad": "center_crop_pad",
    "CausalConvWithState": "causal_conv_with_state",
}
OTHER_RESIZES = re.compile("resize.*(cubic|antialias|crop|pixel_symmetric|not_larger|not_smaller|downsample_scales)")


def official_tests(op):
    # Importing a module builds its tests. `collect_testcases` would build those of all 200 operators.
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        import_module(f"{registry.__name__}.{MODULES.get(op, op.lower())}")
    return [
        test
        for test in registry._NodeTestCases
        if [node.op_type for node in test.model.graph.node] == [op] and "_expanded" not in test.name
    ]


def array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def attribute(proto):
    value = onnx.helper.get_attribute_value(proto)
    if isinstance(value, bytes):
        return value.decode()
    return tuple(value) if isinstance(value, list) else value


def to_case(model, inputs):
    (proto,) = model.graph.node
    node = Node(proto.op_type, tuple(proto.input), tuple(proto.output), {a.name: attribute(a) for a in proto.attribute})
    tensors = {info.name: Tensor(value) for info, value in zip(model.graph.input, inputs, strict=True)}
    return Case((node,), tensors, model.opset_import[0].version)


def check(test):
    inputs, outputs = ([array(value) for value in side] for side in test.data_sets[0])
    if any(value.dtype not in NAMES for value in inputs + outputs):
        assert any("float6" in value.dtype.name for value in inputs + outputs), "only float6 is outside a Case"
        return
    case = to_case(test.model, inputs)
    verdict = judge(case)
    casts_other_types = case.ops == ("Cast",) and not {NAMES[each.dtype] for each in inputs + outputs} <= set(FLOATS)
    if case.nodes[0].attrs.get("training_mode") or casts_other_types or OTHER_RESIZES.search(test.name):
        assert isinstance(verdict, Unspecified)
        return
    assert isinstance(verdict, Valid), verdict
    for name, official in zip(case.outputs, outputs, strict=True):
        expected = verdict.outputs[name]
        assert (expected.dtype, expected.shape) == (NAMES[official.dtype], official.shape)
        values, official = expected.values.astype(np.float64), official.astype(np.float64)
        bound = np.zeros(()) if expected.bound is None else expected.bound
        assert np.isfinite(bound).all()
        # Some official answers are written down to four decimals, and carry their own tolerance.
        slack = test.rtol * np.abs(official) + test.atol if case.ops == ("AveragePool",) else 0
        with np.errstate(invalid="ignore"):
            same = (values == official) | (np.isnan(values) & np.isnan(official))
            assert (same | (np.abs(values - official) <= bound + slack)).all()


@pytest.mark.parametrize("op", ONNX_OPERATORS)
def test_official_node_tests_pass(op):
    tests = official_tests(op)
    assert tests
    failures = {}
    for test in tests:
        try:
            check(test)
        except AssertionError as error:
            failures[test.name] = str(error).splitlines()[0][:200]
    assert not failures
