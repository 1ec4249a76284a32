import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from convfuzz.corpus.formats import elements
from convfuzz.corpus.formats.case_file import case_from_plain, case_text, case_to_plain, read_case
from convfuzz.corpus.formats.errors import BadInput
from convfuzz.oracles import Case, Node, Tensor
from convfuzz.oracles.model.dtypes import DTYPES
from convfuzz.strategies.batches import draw_batch
from convfuzz.strategies.catalog import CHAINS

SAMPLE = Path(__file__).parent / "samples" / "format-1" / "case.json"


@st.composite
def tensors(draw):
    dtype = draw(st.sampled_from(list(DTYPES)))
    shape = draw(st.lists(st.integers(0, 3), max_size=3))
    width = elements.bit_width(dtype)
    sign = 2 ** (width - 1)
    patterns = st.integers(0, 2**width - 1) | st.sampled_from([1, sign - 1, sign, 2**width - 1])
    bits = draw(st.lists(patterns, min_size=math.prod(shape), max_size=math.prod(shape)))
    return Tensor(
        np.array(bits, f"u{DTYPES[dtype].itemsize}").view(DTYPES[dtype]).reshape(shape),
        constant=draw(st.booleans()),
        declared=draw(st.sampled_from(["static", "symbolic", "unknown"])),
        layout=draw(st.sampled_from(["contiguous", "channels_last", "strided", "offset"])),
    )


@st.composite
def cases(draw):
    named = draw(st.dictionaries(st.text(min_size=1).filter(lambda name: name != "y"), tensors(), max_size=3))
    integers = st.integers(-(2**64), 2**64)
    values = integers | st.floats() | st.text() | st.lists(integers, max_size=3).map(tuple)
    attrs = draw(st.dictionaries(st.sampled_from(["pads", "value", "mode"]), values))
    inputs = draw(st.lists(st.sampled_from(["", *named]), max_size=4))
    case = Case((Node("Pad", tuple(inputs), attrs=attrs),), named, draw(st.integers(1, 30)))
    rerun = {name: draw(tensors()) for name in case.feeds if draw(st.booleans())}
    return replace(case, upstream=draw(st.none() | tensors()), rerun=rerun)


def through_text(case, **options):
    return case_from_plain(json.loads(json.dumps(json.loads(case_text(case)), allow_nan=False, **options)))


def holding(data):
    return Case((Node("Flatten", ("x",)),), {"x": Tensor(data)}, 17)


@given(cases())
@settings(max_examples=150)
def test_any_case_comes_back_bit_for_bit_and_in_order_even_with_sorted_keys(case):
    again = through_text(case, sort_keys=True)
    assert again == case
    assert list(again.tensors) == list(case.tensors)


def test_generated_cases_come_back():
    for index in range(6):
        for case in draw_batch(0, index, 40, CHAINS, None):
            assert through_text(case) == case


@pytest.mark.parametrize("dtype", [name for name in DTYPES if DTYPES[name].itemsize <= 2])
def test_every_value_of_a_narrow_type_comes_back_listed_and_encoded(dtype):
    data = np.arange(2 ** elements.bit_width(dtype)).astype(f"u{DTYPES[dtype].itemsize}").view(DTYPES[dtype])
    listed = json.loads(json.dumps(elements.to_values(data), allow_nan=False))
    assert elements.from_values(listed, dtype, data.shape).tobytes() == data.tobytes()
    assert elements.from_base64(elements.to_base64(data), dtype, data.shape).tobytes() == data.tobytes()


def test_values_read_as_a_person_would_write_them():
    text = case_text(holding(np.float32([0.1, -0.0, np.nan, -np.inf, 1e-45])))
    assert '{"name": "x", "dtype": "float32", "shape": [5], "values": [0.1, -0.0, "nan", "-inf", 1e-45]}' in text


@pytest.mark.parametrize("shape", [(elements.MAX_LISTED + 1,), (0, 2**40), (1,) * elements.MAX_RANK])
def test_long_wide_and_deep_tensors_come_back(shape):
    case = holding(np.random.default_rng(0).random(shape, np.float32))
    assert through_text(case) == case


def test_the_sample_of_format_1_still_reads():
    case = read_case(SAMPLE)
    assert case == Case(
        (
            Node("Pad", ("x",), ("t",), {"pads": (0, 0, 1, 0, 0, 1), "value": 1.0, "mode": "constant"}),
            Node("Conv", ("t", "w", ""), attrs={"group": 1}),
        ),
        {
            "x": Tensor(np.float32([[[0.1, -0.0, np.inf]]]), declared="symbolic", layout="strided"),
            "w": Tensor(np.float32([[[1, 2]]]), constant=True),
            "unused": Tensor(np.uint16([0x7FC1, 0x3F80]).view(DTYPES["bfloat16"]), constant=True),
        },
        10,
        upstream=Tensor(np.float32([2])),
        rerun={"x": Tensor(np.float32([[[np.nan, 5]]]))},
    )


def test_names_may_be_in_another_letter_case():
    text = SAMPLE.read_text()
    for name in "Conv", "float32", "strided", "symbolic", "group", "nodes", "dtype", "nan":
        text = text.replace(f'"{name}"', f'"{name.upper()}"')
    assert case_from_plain(json.loads(text)) == read_case(SAMPLE)


def test_an_operator_of_one_domain_needs_none():
    plain = case_to_plain(holding(np.float32(1)))
    plain["nodes"][0]["op"] = "im2col"
    assert case_from_plain(plain).nodes[0] == Node("Im2Col", ("x",), domain="torch")


@pytest.mark.parametrize(
    ("part", "change", "cause"),
    [
        ("", {"format": 2, "nodes": None}, "is in format 2.*upgrade"),
        ("", {"format": "1"}, "format: expected 1"),
        ("", {"rerunn": []}, "did you mean 'rerun'"),
        ("", {"nodes": []}, "has 0 nodes"),
        ("", {"opset": 2**63}, "no opset"),
        ("", {"rerun": [{"name": "z", "dtype": "bool", "shape": [], "values": [1]}]}, "'z' is not a fed tensor"),
        ("nodes", {"op": "MaxPol"}, r"nodes\[0\].op: .*did you mean 'MaxPool'"),
        ("nodes", {"domain": "torch"}, "domain"),
        ("nodes", {"attrs": {"axsi": 1}}, "did you mean 'axis'"),
        ("nodes", {"attrs": {"axis": [1.5]}}, "attrs.axis: expected an integer"),
        ("nodes", {"attrs": {"axis": "\ud800"}}, "not Unicode text"),
        ("nodes", {"inputs": ["xx"]}, "did you mean 'x'"),
        ("nodes", {"outputs": ["x"]}, "already taken"),
        ("tensors", {"dtype": "flaot32"}, "did you mean 'float32'"),
        ("tensors", {"layout": "channel_last"}, "did you mean 'channels_last'"),
        ("tensors", {"shape": [2]}, "takes a flat list of 2, and there are 1"),
        ("tensors", {"shape": [-1, -1]}, "negative size"),
        ("tensors", {"shape": [2**20, 2**20]}, "more elements than the limit"),
        ("tensors", {"shape": [0, 2**62], "values": []}, "empty shape"),
        ("tensors", {"shape": [1] * 65}, "the rank is 65"),
        ("tensors", {"values": [1e39]}, r"tensors\[0\].values\[0\]: 1e\+39 does not fit float32"),
        ("tensors", {"values": [True]}, "expected a finite number"),
        ("tensors", {"values": ["0x100000000"]}, "bits of a float32"),
        ("tensors", {"dtype": "float4_e2m1fn", "values": [100]}, "does not fit"),
        ("tensors", {"dtype": "float8_e4m3fn", "values": ["inf"]}, "does not fit"),
        ("tensors", {"dtype": "int4", "values": [8]}, "holds integers -8 to 7"),
        ("tensors", {"dtype": "uint64", "values": [-1]}, "does not fit uint64"),
        ("tensors", {"dtype": "int64", "values": [2.0**60]}, "does not fit int64"),
        ("tensors", {"base64": "AAAAAA=="}, "either"),
        ("tensors", {"values": None, "base64": "AA=="}, "takes 4 bytes, and there are 1"),
        ("tensors", {"values": None, "base64": "Ag==", "dtype": "bool"}, "does not fit bool"),
    ],
)
def test_a_bad_case_is_refused_with_the_place_and_the_cause(part, change, cause):
    plain = case_to_plain(holding(np.float32([1])))
    (plain[part][0] if part else plain).update(change)
    with pytest.raises(BadInput, match=rf"^a\.json: .*{cause}"):
        case_from_plain(plain, "a.json")


def test_integers_that_a_tool_saved_with_a_point_are_still_integers(tmp_path):
    plain = json.loads(SAMPLE.read_text(), parse_int=float)
    plain["nodes"][0]["attrs"]["value"] = 1.0
    (tmp_path / "case.json").write_text(json.dumps(plain))
    assert case_text(read_case(str(tmp_path / "case.json"))) == case_text(read_case(SAMPLE))
