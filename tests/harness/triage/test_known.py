"""An accepted defect stays known, and hides no other."""

import json
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from faulty import campaign, conv, plant
from small_cases import line, single

from convfuzz.corpus.conditions import Condition, all_hold
from convfuzz.corpus.known import SHIPPED, read_corpus, read_defect, write_defect
from convfuzz.harness.backends.onnx.adapter import OnnxBackend
from convfuzz.harness.cli.accepting import accept_causes
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.triage.identify.fingerprint import Fingerprint, at_any_size
from convfuzz.harness.triage.identify.measures import Measures
from convfuzz.strategies.edits.editing import with_attribute

LAST_ELEMENT = "if max(dilations) > 1: y[(-1,) * y.ndim] += 1"
DILATED = conv(9, batch=2, dilations=(2,))
WIDE = conv(5, channels=2, axes=2)
OTHERS = [conv(12, batch=3, channels=2, axes=2, bias=True, dilations=(3, 1)), conv(9, group=2, dilations=(2,))]


def accepted(folder, fault, case, **backend):
    campaign(plant(folder, fault, **backend), folder / "first", replay=[case])
    accept_causes(folder / "first", [], folder / "corpus", "", "")
    return folder / "corpus"


def new_titles(folder, fault, corpus, cases, **backend):
    results = campaign(plant(folder, fault, **backend), folder / "out", replay=cases, corpus=corpus)
    assert results.causes
    return [cause.title for cause in results.causes if cause.status == "new"]


def rewritten(corpus, folder, **changes):
    for _, defect in read_corpus(corpus)[0]:
        write_defect(folder, replace(defect, **changes))
    return folder


def test_a_defect_of_nans_does_not_hide_one_of_negative_values(tmp_path):
    def pool(*values):
        return single("MaxPool", line(*values), kernel_shape=(1,))

    of_nans, of_negatives = (f"if {test}: y = np.full_like(y, 7)\n" for test in ("np.isnan(x).any()", "(x < 0).any()"))
    corpus = accepted(tmp_path, "y = x\n" + of_nans, pool(np.nan, 1))
    titles = new_titles(tmp_path, "y = x\n" + of_nans + of_negatives, corpus, [pool(2, np.nan), pool(-3, 2)])
    assert [title.rpartition(" with ")[2] for title in titles] == ["negative values"]


def laid_out(**layouts):
    tensors = {name: replace(tensor, layout=layouts.get(name, "contiguous")) for name, tensor in WIDE.tensors.items()}
    return replace(WIDE, tensors=tensors)


@pytest.mark.parametrize(("entry", "other"), ["xw", "wx"])
def test_a_channels_last_kernels_defect_is_known_whichever_operand_leads_there(tmp_path, monkeypatch, entry, other):
    def telling_layouts(adapter, case, verdict, request=OnnxBackend.request):
        if any(tensor.layout == "channels_last" for tensor in case.tensors.values()):
            case = with_attribute(case, 0, "auto_pad", "NOTSET")
        return request(adapter, case, verdict)

    monkeypatch.setattr(OnnxBackend, "request", telling_layouts)
    fault = "if 'auto_pad' in attrs: y = y + 1"
    corpus = accepted(tmp_path, fault, laid_out(**{entry: "channels_last"}))
    cases = [laid_out(**{other: "channels_last"}), laid_out(x="channels_last", w="channels_last")]
    assert new_titles(tmp_path, fault, corpus, cases) == []


def test_scales_along_the_wrong_axis_do_not_excuse_a_weight_with_one_scale_per_filter():
    (path,) = SHIPPED.glob("ort-cpu/*-c162dd.json")
    entry = read_defect(path)
    (by_filter,) = islice(Measures(JudgedCase(entry.case)).changed(entry.cures[0].feature, 0), 1)
    assert by_filter.nodes[1].attrs == {"axis": 0}
    assert [all_hold(entry.cures[:2], Measures(JudgedCase(case))) for case in (entry.case, by_filter)] == [True, False]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return accepted(tmp_path_factory.mktemp("accepted"), LAST_ELEMENT, DILATED)


def test_other_cases_of_an_accepted_defect_are_known(corpus, tmp_path):
    assert new_titles(tmp_path, LAST_ELEMENT, corpus, OTHERS) == []


@pytest.mark.parametrize(
    ("fault", "title"),
    [
        (
            "if max(dilations) > 1 and group > 1: y = -y\nel" + LAST_ELEMENT,
            "Conv returns negated values with dilation ≥ 2 and groups ≥ 2",
        ),
        ("if max(dilations) > 1: y = y * 0", "Conv returns zeros with dilation ≥ 2"),
        ("if max(dilations) > 1: raise RuntimeError('internal error')", "Conv refuses a valid input with dilation ≥ 2"),
    ],
)
def test_another_defect_under_the_same_conditions_is_new(corpus, tmp_path, fault, title):
    assert new_titles(tmp_path, fault, corpus, OTHERS) == [title]


def test_a_defect_at_absurd_sizes_does_not_excuse_one_at_ordinary_sizes(tmp_path):
    absurd = conv(kernel=1, dilations=(2**30,))
    corpus = accepted(tmp_path, "if max(dilations) >= 2**24: y = y + 1", absurd, declines=False)
    titles = new_titles(tmp_path, "if max(dilations) > 1: y = y + 1", corpus, [absurd, DILATED], declines=False)
    assert titles == ["Conv returns values that are off by 1 with dilation ≥ 2"]


def test_an_entry_of_the_first_release_still_makes_its_defect_known(corpus, tmp_path):
    ((path, _),), _ = read_corpus(corpus)
    entry = json.loads(path.read_text())
    entry["defect"] = {
        "id": "onnx-planted-conv-wrong-value-0a1b2c",
        "backend": "onnx:planted",
        "kind": "wrong_value",
        "ops": ["Conv"],
        "conditions": [{"feature": "Conv dilation", "least": 2}],
        "summary": "Conv gives wrong values when dilation ≥ 2.",
    }
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "entry.json").write_text(json.dumps(entry))
    results = campaign(plant(tmp_path, LAST_ELEMENT), tmp_path / "out", replay=OTHERS, corpus=tmp_path / "old")
    assert [(cause.status, cause.findings) for cause in results.causes] == [("known", [entry["defect"]["id"]])]


def test_a_corpus_can_name_a_cause_and_further_findings_join_it(corpus, tmp_path):
    ((_, defect),), _ = read_corpus(corpus)
    named = rewritten(corpus, tmp_path / "named", cause="ticket-17", aliases=(defect.cause,))
    spec = plant(tmp_path, "if max(dilations) > 1: y = y + 1")
    (cause,) = campaign(spec, tmp_path / "out", replay=[DILATED], corpus=named).causes
    assert (cause.id, cause.status, cause.aliases) == ("ticket-17", "new", [defect.cause])


@pytest.mark.parametrize("version", ["", "0a1b2c3", "1234567"])
def test_a_fixed_defect_that_returns_is_new_whatever_the_builds_are_called(tmp_path, version):
    corpus = accepted(tmp_path, LAST_ELEMENT, DILATED, version=version)
    fixed = campaign(plant(tmp_path, version=version), tmp_path / "fixed", corpus=corpus, cases=8)
    accept_causes(tmp_path / "fixed", [], corpus, "", "")
    assert len(fixed.fixed) == 1
    assert new_titles(tmp_path, LAST_ELEMENT, corpus, [DILATED], version=version and "0000001")


def test_an_entry_from_another_processor_is_neither_fixed_nor_new(tmp_path):
    corpus = accepted(tmp_path, "if x.shape[1] > 8: y = y + 1", conv(channels=12))
    elsewhere = rewritten(corpus, tmp_path / "elsewhere", processor="x86_64 of another kind")
    assert campaign(plant(tmp_path), tmp_path / "sound", corpus=elsewhere, cases=8).fixed == []
    assert new_titles(tmp_path, "if 4 < x.shape[1] < 9: y = y + 1", elsewhere, [conv(channels=6)]) == []


def test_a_flaky_defect_stays_known_but_does_not_excuse_a_steady_one(tmp_path):
    flaky = "state['calls'] = state.get('calls', 0) + 1\nif group > 1 and state['calls'] % 3: y = y + 1"
    corpus = accepted(tmp_path, flaky, conv(group=2))
    cases = [conv(size, group=3, bias=True) for size in range(4, 8)]
    assert new_titles(tmp_path, flaky, corpus, cases) == []
    assert new_titles(tmp_path, "if group > 1: y = y + 1", corpus, cases)


def test_two_accepted_defects_in_one_result_are_known(tmp_path):
    faults = "if group > 1: y = y + 1\nif max(dilations) > 1: y = y + 1"
    campaign(plant(tmp_path, faults), tmp_path / "first", replay=[conv(9, group=2), DILATED])
    accept_causes(tmp_path / "first", [], tmp_path / "corpus", "", "")
    both = [conv(9, group=2, dilations=(2,))]
    assert new_titles(tmp_path, faults, tmp_path / "corpus", both) == []


def test_another_processor_loosens_the_sizes_that_a_defect_needs_and_nothing_else():
    cures = Condition("ConvTranspose unequal channels", least=1), Condition("ConvTranspose channels", least=16)
    known = Fingerprint("", "", "", "wrong_value", ("ConvTranspose",), cures=cures)
    assert [cure.least for cure in at_any_size(known).cures] == [1, 2]
