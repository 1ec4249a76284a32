import re

import numpy as np
import onnx
import pytest
from faulty import campaign, conv, plant

from convfuzz.harness.adapter import Outcome, Variant
from convfuzz.harness.execution.judging import Failure, JudgedCase
from convfuzz.harness.triage.identify import specification
from convfuzz.harness.triage.identify.specification import broken_sentences, quote
from convfuzz.oracles import Case, Node, Tensor
from convfuzz.oracles.operators import OPERATORS
from convfuzz.oracles.schema import NEWEST_OPSET

STANDARD = [each.name for each in OPERATORS.values() if not each.domain and not each.follower]
X = Tensor(np.ones((1, 1, 5), np.float32))


def pool(op="MaxPool", outputs=("y",), opset=22, **attrs):
    return Case((Node(op, ("x",), outputs, attrs={"kernel_shape": (2,), **attrs}),), {"x": X}, opset)


def pad(pads, **attrs):
    return Case((Node("Pad", ("x", "pads"), attrs=attrs),), {"x": X, "pads": Tensor(np.array(pads))}, 19)


def quoted(case, kind, output="y"):
    return broken_sentences(JudgedCase(case), Failure(kind, Variant("plain"), Outcome("ok"), output=output))


@pytest.mark.parametrize(
    ("case", "kind", "output", "words"),
    [
        (pool(auto_pad="SAME_UPPER", dilations=(2,)), "wrong_shape", "y", "pad_shape[i] = (output_spatial_shape"),
        (pool(ceil_mode=1, strides=(2,)), "wrong_shape", "y", "start in the right padded region are ignored."),
        (pool(outputs=("y", "i")), "wrong_value", "i", "the indices do not consider padding."),
        (pool("AveragePool"), "wrong_value", "y", "computing the average on all values"),
        (pad([0, 0, 1, 0, 0, 1], mode="edge"), "wrong_value", "y", "pads with the edge values"),
        (pad([0, 0, -1, 0, 0, 0]), "refused_valid", "", "add or remove (if negative)"),
        (conv(pads=(-1, 0)), "accepted_invalid", "", "any value greater than or equal to 0."),
        (conv(pads=(1,)), "crash", "", "`pads` format should be"),
        (conv(dtype="float64"), "refused_valid", "", "tensor(double)"),
    ],
)
def test_a_failure_quotes_the_sentence_that_it_breaks(case, kind, output, words):
    assert words in " ".join(each.text for each in quoted(case, kind, output))


def test_nothing_is_quoted_where_the_specification_says_nothing():
    assert quoted(conv(strides=(0,)), "accepted_invalid") == quoted(conv(), "crash") == []
    before = quoted(pool(ceil_mode=1, strides=(2,), opset=12), "wrong_shape")
    assert [(each.version, "ignored" in each.text) for each in before] == [(12, False)]


def test_every_pattern_finds_a_short_sentence_that_is_word_for_word_in_the_schema():
    settings = (pattern for patterns in specification._OF_SETTING.values() for pattern in patterns)
    patterns = *specification._OF_RULE.values(), *settings, *specification._OF_SAME_PADDING, *specification._OF_INDICES
    for pattern in *patterns, *specification._DEFINITION:
        found = list(filter(None, (quote(op, NEWEST_OPSET, pattern) for op in STANDARD)))
        assert found, pattern
        for each in found:
            schema = onnx.defs.get_schema(each.op, each.version)
            parts = {part.name: part.description for part in (*schema.attributes.values(), *schema.inputs)}
            parts |= {"": schema.doc} | {part.name: part.description for part in schema.outputs}
            assert each.text in " ".join(parts[each.part].split())
            assert len(each.text) < 400


def test_the_draft_report_credits_its_quotation(tmp_path):
    spec = plant(tmp_path, "y = y + (b'SAME' in attrs.get('auto_pad', b''))")
    (finding,) = campaign(spec, tmp_path / "out", replay=[conv(auto_pad="SAME_LOWER")]).findings
    draft = (tmp_path / "out" / finding.path / "report.md").read_text()
    assert re.search(r"specification of Conv-\d+, on `auto_pad`:\n\n> SAME_UPPER or SAME_LOWER mean pad", draft)
