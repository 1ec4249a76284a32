"""Real defects that are the same on every processor, as causes."""

import numpy as np
import planted
import pytest
import witnesses
from extra_backends import ramp, single
from faulty import campaign, conv

from convfuzz.corpus.conditions import Condition
from convfuzz.harness.adapter import Switch
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.triage.identify.diagnosis import Diagnosis
from convfuzz.harness.triage.identify.fingerprint import cause_id
from convfuzz.oracles import Tensor


def same_dilated(op, size, kernel):
    attrs = {"kernel_shape": (kernel,), "dilations": (2,), "auto_pad": "SAME_UPPER"}
    return single(op, 19, attrs, x=Tensor(np.arange(1, size + 1, dtype=np.float32).reshape(1, 1, size)))


@pytest.fixture(scope="module")
def of_onnxruntime(tmp_path_factory):
    cases = [
        same_dilated("MaxPool", 6, 2),
        same_dilated("AveragePool", 1, 3),
        single("MaxPool", 19, {"kernel_shape": (1,), "pads": (0, 0), "auto_pad": "VALID"}, x=ramp(1, 1, 3)),
        single("MaxPool", 19, {"kernel_shape": (2,)}, x=ramp(1, 1, 3)),
    ]
    return campaign("ort-cpu", tmp_path_factory.mktemp("ort"), replay=cases)


def test_one_mistake_in_two_operators_is_one_cause_with_a_workaround(of_onnxruntime):
    worst, least = of_onnxruntime.causes
    findings = [finding for finding in of_onnxruntime.findings if finding.id in worst.findings]
    assert (worst.severity, least.severity) == ("wrong_result", "accepted")
    assert [(finding.ops, finding.kind) for finding in findings] == [
        (["MaxPool"], "wrong_shape"),
        (["AveragePool"], "refused_valid"),
    ]
    assert worst.title.startswith("MaxPool returns the wrong shape with SAME padding, dilation ≥ 2")
    assert findings[0].workaround == "Give the padding explicitly."
    assert least.title == "MaxPool accepts pads beside auto_pad"


def test_each_replay_names_its_cause(of_onnxruntime):
    worst, least = (cause.id for cause in of_onnxruntime.causes)
    assert [replay.cause for replay in of_onnxruntime.replays] == [worst, worst, least, None]


def test_torch_is_spoken_of_in_its_own_words(tmp_path):
    case = single("SpaceToDepth", 13, {"blocksize": 2}, x=ramp(0, 1, 4, 4))
    (finding,) = campaign("torch-cpu", tmp_path, replay=[case]).findings
    assert finding.summary.startswith("F.pixel_unshuffle returns the wrong shape with an empty input")
    assert finding.call.startswith("y = F.pixel_unshuffle(x, 2)")
    assert (finding.right, finding.got) == ("float32[0, 4, 1, 1]", "float32[0, 1, 2, 2]")


def test_the_layout_that_leads_onto_a_librarys_kernel_does_not_split_a_specific_cause():
    def ids(*mechanisms):
        needs = [Condition(f"Conv {name}", least=2) for name in mechanisms]
        ways = [Condition(f"Conv {name} layout", among=("channels_last",)) for name in "xw"]
        ways.append(Condition("Conv channels", least=16))
        switch = Switch("onednn", "native", "oneDNN", "")
        diagnoses = (
            Diagnosis("", (*needs, way, Condition("switch", among=("onednn",))), switch=switch) for way in ways
        )
        return {cause_id("torch-cpu", JudgedCase(conv()), "wrong_value", each) for each in diagnoses}

    assert (len(ids("stride", "pads")), len(ids("stride"))) == (1, 3)


def test_a_channels_last_pool_goes_by_the_plain_ones_name_only_for_a_defect_that_they_share(tmp_path):
    """With so many int8 channels both have a planted fault. Both also have onnxruntime's own, of SAME padding."""
    codes = witnesses.data(1, 2, 17, dtype="int8", start=-4).data.copy()
    codes[0, :, 0], codes[0, :, -1] = -5, (-1, 1)
    own = witnesses.single("NhwcMaxPool", Tensor(codes), kernel_shape=(2,))
    window = {"kernel_shape": (2,), "dilations": (2,), "auto_pad": "SAME_UPPER"}
    shared = witnesses.single("NhwcMaxPool", witnesses.data(1, 6, 1, dtype="int8"), **window)
    findings = campaign(f"onnx:{planted.__file__}", tmp_path, replay=[own, shared]).findings
    assert {each.kind: each.ops for each in findings} == {"wrong_value": ["NhwcMaxPool"], "wrong_shape": ["MaxPool"]}
