"""Whatever a reader is given, it returns or raises BadInput; and what it returns can be judged and saved."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from convfuzz.corpus.discovery import find_cases
from convfuzz.corpus.formats.case_file import case_from_plain, case_text
from convfuzz.corpus.formats.errors import BadInput
from convfuzz.corpus.formats.schema import from_plain, to_plain
from convfuzz.corpus.known import read_corpus
from convfuzz.corpus.onnx.lifting import lift
from convfuzz.oracles import judge
from convfuzz.reports.record import BackendResults, Finding, Results
from convfuzz.strategies.catalog import CHAINS

SAMPLES = Path(__file__).parent / "samples" / "format-1"
INTEGERS = st.sampled_from([0, 1, -1, 2, 3, 7, 16, 22, 2**31 - 1, 2**62, 2**63 - 1, -(2**63)])
WORDS = st.sampled_from(["", "x", "w", "y", "t", "Pad", "MaxPool", "Constant", "Reshape", "int4", "nan", "pads", "\0"])
JSON = st.recursive(
    st.none() | st.booleans() | INTEGERS | st.floats() | WORDS | st.text(st.characters(), max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS | st.just("float"), inner, max_size=2),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzzed")


def places(plain):
    if not isinstance(plain, dict | list):
        return
    keys = list(plain) if isinstance(plain, dict) else range(len(plain))
    for key in keys:
        yield plain, key
        yield from places(plain[key])


@st.composite
def edited_json(draw, text):
    plain = json.loads(text)
    for _ in range(draw(st.integers(1, 2))):
        spots = list(places(plain))
        parent, key = spots[draw(st.integers(0, len(spots) - 1))]
        if draw(st.integers(0, 3)):
            parent[key] = draw(JSON)
        else:
            del parent[key]
    return plain


@st.composite
def edited_bytes(draw, data):
    start = draw(st.integers(0, len(data)))
    return data[:start] + draw(st.binary(max_size=2)) + data[start + draw(st.sampled_from([0, 1, 2, len(data)])) :]


def fields(message):
    for field, value in message.ListFields():
        yield message, field
        if field.message_type:
            messages = [value] if hasattr(value, "ListFields") else value
            for inner in messages:
                yield from fields(inner)


@st.composite
def edited_proto(draw, original):
    proto = type(original).FromString(original.SerializeToString())
    for _ in range(draw(st.integers(1, 2))):
        spots = list(fields(proto))
        message, field = spots[draw(st.integers(0, len(spots) - 1))]
        current = getattr(message, field.name)
        values = {field.TYPE_INT64: INTEGERS, field.TYPE_INT32: st.integers(-1, 30), field.TYPE_STRING: WORDS}
        if field.type not in values or not draw(st.integers(0, 5)):
            message.ClearField(field.name)
        elif isinstance(current, int | str):
            setattr(message, field.name, draw(values[field.type]))
        else:
            start = draw(st.integers(0, len(current)))
            current[start : start + 1] = draw(st.lists(values[field.type], max_size=2))
    return proto.SerializeToString()


def assert_usable(case):
    judge(case, values=False)
    assert json.loads(case_text(case).encode())["opset"] == case.opset


def assert_read_or_refused(path):
    for found in find_cases([path]):
        if isinstance(found, BadInput):
            assert str(found).startswith(str(path))
        else:
            assert_usable(found.case)


@given(edited_json((SAMPLES / "case.json").read_text()))
@settings(max_examples=300)
def test_edited_cases(plain):
    try:
        case = case_from_plain(plain)
    except BadInput:
        return
    assert_usable(case)
    assert case_from_plain(json.loads(case_text(case))) == case


@given(
    edited_json((SAMPLES / "entry.json").read_text()).map(lambda plain: json.dumps(plain).encode())
    | edited_bytes((SAMPLES / "entry.json").read_bytes())
    | st.binary()
)
@settings(max_examples=300)
def test_edited_entries(folder, data):
    (folder / "entry.json").write_bytes(data)
    assert_read_or_refused(folder / "entry.json")
    entries, problems = read_corpus(folder)
    assert len(entries) + len(problems) == 1
    for _, defect in entries:
        assert defect.affects("") == (not defect.versions.strip())


RESULTS = Results(backends={"a": BackendResults()}, findings=[Finding("id", "a", "crash", ["Conv"])])


@given(edited_json(json.dumps(to_plain(RESULTS))))
@settings(max_examples=150)
def test_edited_records(plain):
    try:
        results = from_plain(Results, plain, "results.json")
    except BadInput:
        return
    assert from_plain(Results, json.loads(json.dumps(to_plain(results), allow_nan=False)), "") == results


@pytest.mark.parametrize("name", ["model.onnx", "test_data_set_1/input_0.pb", "test_data_set_0/output_0.pb"])
@given(data=st.data())
@settings(max_examples=80)
def test_edited_test_data(folder, name, data):
    path = SAMPLES / "test-data" / name
    proto = onnx.load(path) if name == "model.onnx" else onnx.load_tensor(path)
    shutil.copytree(SAMPLES / "test-data", folder / "data", dirs_exist_ok=True)
    (folder / "data" / name).write_bytes(data.draw(edited_proto(proto) | edited_bytes(path.read_bytes())))
    assert_read_or_refused(folder / "data")


def small_network():
    nodes = [
        helper.make_node("Constant", [], ["half"], value_ints=[0, 0, 1]),
        helper.make_node("Concat", ["half", "half"], ["pads"], axis=0),
        helper.make_node("Pad", ["x", "pads"], ["t"]),
        helper.make_node("Conv", ["t", "w"], ["u"], strides=[2]),
        helper.make_node("Relu", ["u"], ["v"]),
        helper.make_node("LpPool", ["v"], ["p"], kernel_shape=[1], strides=[1]),
        helper.make_node("Shape", ["p"], ["shape"], start=1),
        helper.make_node("Reshape", ["p", "shape"], ["y"]),
    ]
    x, y = (helper.make_tensor_value_info(name, 1, shape) for name, shape in {"x": ["n", 1, 4], "y": None}.items())
    graph = helper.make_graph(nodes, "g", [x], [y], [numpy_helper.from_array(np.float32([[[1, 2]]]), "w")])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)])


@given(edited_proto(small_network()) | edited_bytes(small_network().SerializeToString()))
@settings(max_examples=300)
def test_edited_models(folder, data):
    (folder / "net.onnx").write_bytes(data)
    try:
        lifted = lift(folder / "net.onnx", {"n": 1}, CHAINS)
    except BadInput:
        return
    assert len({name for names, _ in lifted.cases for name in names}) + len(lifted.skipped) == lifted.nodes
    for _, case in lifted.cases:
        assert_usable(case)
