from contextlib import closing
from dataclasses import replace

import comparator
import pytest
import torch_attribution
import witnesses_of_torch
from attribution import attribute, faults_of, started
from faulty import conv
from merged import merged_cases
from planted import FAULTS
from real_defects import DEFECTS
from spoiling import SPOILS
from witnesses import WITNESSES, exactly, single

from convfuzz.corpus.formats.case_file import case_text
from convfuzz.harness.execution import compare
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.triage.identify.describe import one_line
from convfuzz.oracles.model import DTYPES, Tensor
from convfuzz.reports.record import Finding

each_fault = pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)

SOUND = single("Conv", (1, 1, 2), (1, 1, 1))
SAME_DILATED = single("MaxPool", (1, 1, 5), kernel_shape=(2,), dilations=(3,), auto_pad="SAME_UPPER")


@pytest.fixture(scope="module")
def with_faults():
    with closing(started("planted.py")) as backend:
        yield backend


@pytest.fixture(scope="module")
def without_faults():
    with closing(started("unplanted.py")) as backend:
        yield backend


def finding(case, kind, rule=None, path=""):
    return Finding("id", "backend", kind, list(case.ops), rule, path=path, variants=["unoptimised"])


@each_fault
def test_a_witness_triggers_its_fault_alone(fault):
    assert faults_of(WITNESSES[fault.name]) == (fault.name,)


@each_fault
def test_a_witness_fails_only_with_the_faults_planted(fault, with_faults, without_faults):
    judged = JudgedCase(WITNESSES[fault.name])
    variant = "guard-end" if fault.kind == "memory" else "plain"
    assert without_faults.probe(judged, variant=variant).result == "pass"
    assert with_faults.probe(judged, variant=variant).result == fault.kind


def test_a_witness_in_torch_fails_by_its_fault_alone():
    with torch_attribution.started() as torch:
        for fault in torch_attribution.FAULTS:
            case = witnesses_of_torch.WITNESSES[fault.name]
            variant = "native+gradients" if case.upstream else "native"
            assert torch.faults_of(case, fault.kind, variant) == (fault.name,)


def test_a_fault_whose_effect_the_data_hides_is_not_triggered():
    same_bias_in_each_group = single("Conv", (1, 3, 1), (6, 1, 1), exactly([1, 2] * 3, "float32"), group=3)
    assert faults_of(same_bias_in_each_group) == ()


def test_findings_are_told_apart_as_planted_inherited_and_false(tmp_path):
    two_faults = single("Conv", (5, 1, 1), exactly([[[1]]] * 33, "float32"))
    findings = []
    for name, case, kind in [
        ("planted", two_faults, "wrong_value"),
        ("inherited", SAME_DILATED, "wrong_shape"),
        ("false", SOUND, "wrong_value"),
    ]:
        (tmp_path / name).mkdir()
        (tmp_path / name / "case.json").write_text(case_text(case), encoding="utf-8")
        findings.append(finding(case, kind, path=name))
    assert [(each.faults, each.inherited, each.is_false_alarm) for each in attribute(findings, tmp_path)] == [
        (("conv_packs_no_last_filter", "conv_skips_the_unpaired_image"), False, False),
        ((), True, False),
        ((), False, True),
    ]


def dynamic(pads):
    return single("ConvTransposeWithDynamicPads", (1, 1, 3), (1, 1, 1), exactly(pads))


@pytest.mark.parametrize(
    ("case", "kind", "rule", "titles"),
    [
        (SAME_DILATED, "wrong_shape", None, ["MaxPool: SAME with dilation"]),
        (single("MaxPool", (1, 1, 5), kernel_shape=(2,), auto_pad="SAME_UPPER"), "wrong_shape", None, []),
        (single("Pad", (3,), exactly([5, 4]), mode="wrap"), "wrong_value", None, ["Pad wrap wider than the axis"]),
        (single("Pad", (3,), exactly([3, 3]), mode="wrap"), "wrong_value", None, []),
        (single("Pad", (3,), exactly([-3, 2]), mode="wrap"), "memory", None, ["Circular pad returns unwritten memory"]),
        (dynamic([0, 0, 0]), "accepted_invalid", "dynamic-pads-shape", ["Dynamic pads: Pads of the wrong length"]),
        (dynamic([[0, 0]]), "accepted_invalid", "dynamic-pads-shape", ["Dynamic pads: Pads of the wrong rank"]),
        (dynamic([0, -1]), "accepted_invalid", "dynamic-pads-shape", ["Dynamic pads: negative Pads"]),
    ],
)
def test_a_real_defect_is_told_from_its_neighbours(case, kind, rule, titles):
    assert [defect.title for defect in DEFECTS if defect.is_shown_by(finding(case, kind, rule), case)] == titles


def channels_last(case, dtype="float32"):
    tensors = {name: Tensor(t.data.astype(DTYPES[dtype]), layout="channels_last") for name, t in case.tensors.items()}
    return replace(case, tensors=tensors)


ONE_CHANNEL = single("Conv", (2, 1, 4, 4), (1, 1, 3, 3), strides=(1, 2))
POINTWISE = single("Conv", (2, 3, 5, 64), (16, 3, 1, 1), strides=(1, 2))
DEPTHWISE = single("Conv", (1, 2, 2, 29), (2, 1, 1, 1), group=2, dilations=(2, 1))


def dilated(channels):
    return single("Conv", (1, channels, 2, 30), (1, channels, 1, 2), dilations=(2, 1))


FAR_PADDED = single("Conv", (2, 3, 1, 1), (1, 3, 3, 1), (1,), strides=(2, 2), pads=(1, 63, 1, 63))


@pytest.mark.parametrize(
    ("case", "kind", "variant", "probes"),
    [
        (channels_last(ONE_CHANNEL), "wrong_value", "onednn", ["one_channel_forward"]),
        (channels_last(ONE_CHANNEL), "wrong_value", "onednn+gradients", []),
        (ONE_CHANNEL, "wrong_value", "onednn", []),
        (channels_last(POINTWISE), "crash", "onednn+gradients+isa=avx2", ["pointwise_gradient"]),
        (channels_last(POINTWISE), "crash", "native+gradients", []),
        (channels_last(DEPTHWISE, "bfloat16"), "wrong_value", "onednn+gradients", ["depthwise_gradient"]),
        (channels_last(DEPTHWISE), "wrong_value", "onednn+gradients", []),
        (channels_last(dilated(17), "bfloat16"), "wrong_value", "onednn+gradients", ["depthwise_gradient"]),
        (channels_last(dilated(16), "bfloat16"), "wrong_value", "onednn+gradients", []),
        (channels_last(FAR_PADDED), "crash", "onednn+threads=32", ["many_threads"]),
        (channels_last(POINTWISE), "crash", "onednn+threads=32", []),
    ],
)
def test_a_defect_of_a_tuned_kernel_is_told_from_its_neighbours(case, kind, variant, probes):
    found = replace(finding(case, kind), variants=[variant])
    assert [defect.probe for defect in DEFECTS if defect.is_shown_by(found, case)] == probes


def test_the_comparator_catches_spoiled_answers_under_every_backends_arithmetic():
    backends = comparator.adapters()
    rows = comparator.measure(comparator.generated(1, 64), backends)
    for name in backends:
        score = comparator.Score.of(rows, backend=name)
        assert score.false_alarms == 0
        assert score.caught >= comparator.TARGET * score.spoiled > 0, name
    assert {row.spoil for row in rows} == {"", *SPOILS}


def test_a_comparator_that_passes_loose_tolerances_misses_spoiled_answers(monkeypatch):
    backends = {"ort-cuda": comparator.adapters()["ort-cuda"]}
    cases = [replace(conv(6, channels=16, kernel=3, axes=2, dtype="bfloat16"), opset=22)]
    score = comparator.Score.of(comparator.measure(cases, backends), data="dense")
    assert score.inconclusive > 0
    assert score.caught == score.spoiled > 0
    monkeypatch.setattr(compare, "loose_results", lambda *_: [])
    score = comparator.Score.of(comparator.measure(cases, backends), data="dense")
    assert score.caught < comparator.TARGET * score.spoiled


def test_a_defect_that_was_filed_under_a_siblings_finding_is_read_from_the_log():
    case = dynamic([0, 0, 0])
    sibling = finding(case, "accepted_invalid", "dynamic-pads-shape")
    log = "".join(
        f"backend: the accepted_invalid of {one_line(case)} is {said}: so\n" for said in ("id", "not id", "other")
    )
    (filed,) = merged_cases([sibling], log)
    assert [each.title for each in DEFECTS if each.is_met_in(*filed)] == ["Dynamic pads: Pads of the wrong length"]
