import subprocess
import sys

import pytest
from faulty import LIGHT, campaign, conv, plant, started

from convfuzz.corpus import read_case
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.triage import probing
from convfuzz.harness.triage.confirming import confirm

TWO_FAULTS = """
    if group > 1 and max(dilations) > 1: y = y + 1
    elif bias and x.shape[0] > 1 and max(strides) > 1: y = y + 1
"""
LARGE = {"size": 11, "batch": 3, "channels": 5, "kernel": 3, "axes": 2, "bias": True, "pads": (1, 2, 0, 1)}


def essence(finding):
    return {(each.feature, each.least) for each in finding.cures}


@pytest.fixture(scope="module")
def two_faults(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two-faults")
    return campaign(plant(folder, TWO_FAULTS), folder / "out"), folder


def test_two_defects_of_one_kind_in_one_operator_are_two_causes(two_faults):
    results, _ = two_faults
    assert sorted(cause.title for cause in results.causes) == [
        "Conv returns values that are off by 1 with dilation ≥ 2 and groups ≥ 2",
        "Conv returns values that are off by 1 with stride ≥ 2, a bias and batch ≥ 2",
    ]
    assert sum(finding.count for finding in results.findings) > 5
    assert all("It passes with" in finding.neighbour and finding.right != finding.got for finding in results.findings)


def test_ids_do_not_depend_on_the_seed_or_on_where_the_backend_lies(two_faults, tmp_path):
    other = campaign(plant(tmp_path, TWO_FAULTS), tmp_path / "out", seed=2, cases=500)
    assert {cause.id for cause in other.causes} == {cause.id for cause in two_faults[0].causes}


def test_the_log_says_why_a_failure_was_counted_towards_a_finding(two_faults):
    results, folder = two_faults
    log = (folder / "out" / "triage.log").read_text()
    for finding in results.findings:
        assert f"{finding.id} belongs to the cause {finding.cause}" in log
    assert "it has that signature, and passes without Conv dilation, Conv group" in log


def test_a_reproducer_fails_until_the_defect_is_fixed(two_faults):
    results, folder = two_faults
    script = [sys.executable, str(folder / "out" / results.findings[0].path / "repro.py")]
    assert subprocess.run(script, capture_output=True, check=False).returncode == 1
    plant(folder)
    assert subprocess.run(script, capture_output=True, check=False).returncode == 0


def test_a_case_with_both_defects_is_not_mistaken_for_one_alone(tmp_path):
    cases = [conv(group=2, dilations=(2,)), conv(**LARGE, group=2, dilations=(2, 1), strides=(1, 2))]
    assert len(campaign(plant(tmp_path, TWO_FAULTS), tmp_path / "out", replay=cases).findings) == 2


@pytest.mark.parametrize(("fault", "kind"), [("ctypes.string_at(8)", "crash"), ("time.sleep(1000)", "hang")])
def test_an_imported_crash_or_hang_is_shrunk(tmp_path, monkeypatch, fault, kind):
    monkeypatch.setattr("convfuzz.harness.backends.onnx.adapter.OnnxBackend.deadline", 0.4)
    monkeypatch.setattr("convfuzz.harness.execution.pace.FIRST_ANSWER_SECONDS", 0)
    spec = plant(tmp_path, f"if x.shape[1] >= 3 and max(strides) > 1: {fault}")
    (finding,) = campaign(spec, tmp_path / "out", replay=[conv(**LARGE, strides=(3, 2))]).findings
    case = read_case(tmp_path / "out" / finding.path / "case.json")
    assert (finding.kind, finding.flaky) == (kind, False)
    assert {name: tensor.shape for name, tensor in case.tensors.items()} == {"x": (1, 3, 1), "w": (1, 3, 1)}
    assert case.nodes[0].attrs == {"strides": (2,)}


def test_a_loop_over_an_absurd_argument_is_shrunk_to_a_case_that_still_hangs(tmp_path, monkeypatch):
    monkeypatch.setattr("convfuzz.harness.backends.onnx.adapter.OnnxBackend.deadline", 0.2)
    spec = plant(tmp_path, "time.sleep(max(strides) / 2**20)", declines=False)
    (finding,) = campaign(spec, tmp_path / "out", replay=[conv(**LARGE, strides=(2, 2**30))]).findings
    case = read_case(tmp_path / "out" / finding.path / "case.json")
    assert (finding.kind, finding.shrunk) == ("hang", True)
    assert (case.tensors["x"].data.size, case.nodes[0].attrs) == (1, {"strides": (2**30,)})


def test_an_absurd_case_that_ends_is_not_waited_for_again_as_an_ordinary_one_is(tmp_path):
    cases = conv(strides=(2**30,)), conv()
    with started(plant(tmp_path, declines=False)) as backend:
        rates = [confirm(backend, JudgedCase(case), "hang", "", lambda: False) for case in cases]
    assert [(rate.repeats, rate.attempts) for rate in rates] == [(0, 1), (0, 3)]


def test_a_crash_has_its_signal_and_native_frames(tmp_path):
    spec = plant(tmp_path, "if group > 1: np.lib.stride_tricks.as_strided(x, (2,), (1 << 44,)).sum()")
    (finding,) = campaign(spec, tmp_path / "out", replay=[conv(group=2)]).findings
    assert finding.signal == "SIGSEGV"
    assert "_multiarray_umath" in finding.backtrace[0]


def test_a_slow_case_is_no_hang_even_before_its_backend_has_been_timed(tmp_path, monkeypatch):
    monkeypatch.setattr("convfuzz.harness.backends.onnx.adapter.OnnxBackend.deadline", 0.05)
    results = campaign(plant(tmp_path, "time.sleep(0.5)"), tmp_path / "out", replay=[conv()])
    assert (results.findings, results.replays[0].result) == ([], "pass")


def test_a_failure_that_does_not_repeat_is_kept_as_flaky_with_its_rate(tmp_path):
    once = str(tmp_path / "once")
    spec = plant(tmp_path, f"if not os.path.exists({once!r}): y = y + bool(open({once!r}, 'w'))")
    (finding,) = campaign(spec, tmp_path / "out", replay=[conv()]).findings
    assert (finding.kind, finding.flaky, finding.repeats, finding.cures) == ("wrong_value", True, 0, [])


def test_no_case_is_skipped_for_a_known_crash(tmp_path):
    results = campaign(plant(tmp_path, "if group > 2 and bias: os.abort()"), tmp_path / "out", cases=600, support=LIGHT)
    (finding,) = results.findings
    (backend,) = results.backends.values()
    assert essence(finding) == {("Conv group", 3), ("Conv bias input", 1)}
    assert (backend.avoided, finding.count) == (0, backend.operators["Conv"].total.failed)


def test_cases_that_would_hang_are_mostly_skipped(tmp_path, monkeypatch):
    monkeypatch.setattr("convfuzz.harness.backends.onnx.adapter.OnnxBackend.deadline", 0.2)
    monkeypatch.setattr("convfuzz.harness.backends.onnx.adapter.OnnxBackend.has_unknown_speed", False)
    results = campaign(plant(tmp_path, "if group > 1: time.sleep(1000)"), tmp_path / "out", cases=900, support=LIGHT)
    (finding,) = results.findings
    (backend,) = results.backends.values()
    assert backend.avoided > 4 * finding.count


def test_a_defect_of_one_operator_is_not_reported_again_for_its_chains(tmp_path):
    spec = plant(tmp_path, "if group > 1 and bias: y = y + 1")
    results = campaign(spec, tmp_path / "out", chains=(("Pad", "Conv"), ("Conv",)))
    assert [finding.ops for finding in results.findings] == [["Conv"]]
    assert results.backends[spec].operators["Pad+Conv"].total.failed


def test_shrinking_does_not_slide_into_a_fast_paths_defect(tmp_path):
    spec = plant(tmp_path, "if kernel == 1 or (kernel >= 3 and max(strides) > 1): y = y + 1")
    causes = campaign(spec, tmp_path / "out", replay=[conv(kernel=1), conv(9, kernel=4, strides=(2,))]).causes
    assert sorted(cause.title.partition(" with ")[2] for cause in causes) == [
        "kernel size 1",
        "stride ≥ 2 and kernel size ≥ 3",
    ]


BY_SEEDED_CHANCE = """
    with open(__file__ + ".calls", "ab", buffering=0) as calls:
        calls.write(b".")
        chance = random.Random(calls.tell() + {seed} * 10**6).random
    if group > 1 and chance() < 0.5: y = y + chance()
"""


@pytest.mark.parametrize("seed", [1, 113])
def test_a_flaky_fault_gets_no_invented_condition(tmp_path, seed):
    """Under the second seed, the case passes by chance with other values. The first amount must not bind it then."""
    spec = plant(tmp_path, BY_SEEDED_CHANCE.format(seed=seed))
    (finding,) = campaign(
        spec, tmp_path / "out", replay=[conv(**LARGE, group=2, strides=(n, 2)) for n in range(1, 9)]
    ).findings
    assert (finding.summary, finding.varies) == ("Conv returns wrong values with groups ≥ 2 (not in every run)", True)


def test_a_failure_that_comes_and_goes_is_flaky_though_each_fork_starts_alike(tmp_path):
    spec = plant(tmp_path, "state['calls'] = state.get('calls', 0) + 1\nif state['calls'] % 5: y = y + 1")
    (finding,) = campaign(spec, tmp_path / "out", replay=[conv()]).findings
    assert finding.flaky
    assert 0 < finding.repeats < finding.attempts


def test_a_defect_at_every_odd_size_is_one_cause(tmp_path):
    spec = plant(tmp_path, "if x.shape[0] > 3 and x.shape[0] % 2 and kernel == 1: y = y + 1")
    cases = [conv(batch=batch, kernel=1) for batch in (5, 9, 17, 35)]
    assert len(campaign(spec, tmp_path / "out", replay=cases).causes) == 1


def test_a_failure_too_large_for_its_probes_to_be_remembered_gives_the_same_finding(two_faults, tmp_path, monkeypatch):
    monkeypatch.setattr(probing, "_REMEMBERED_ELEMENTS", 0)
    case = conv(**LARGE, group=2, dilations=(2, 2))
    (finding,) = campaign(plant(tmp_path, TWO_FAULTS), tmp_path / "out", replay=[case]).findings
    assert finding.id in {each.id for each in two_faults[0].findings}
