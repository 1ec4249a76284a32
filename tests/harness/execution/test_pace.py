from faulty import conv, plant, started

from convfuzz.harness.backends.registry import BUILT_IN, BackendSpec
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.execution.pace import Pace, Timer


def test_deadlines_grow_with_a_slow_backends_times_and_a_real_hang_is_still_one(tmp_path, monkeypatch):
    """The last that passes takes over ten times the fixed deadline, and four times as long as any before it."""
    monkeypatch.setattr("convfuzz.harness.backends.onnx.adapter.OnnxBackend.deadline", 0.05)
    monkeypatch.setattr("convfuzz.harness.execution.pace._MOST_SECONDS", 3.0)
    spec = plant(tmp_path, "time.sleep(1000 if group > 1 else x.size / 10_000)")
    with started(spec) as backend:
        for size in 5, 500, 2000:
            backend.probe(JudgedCase(conv(size)), variant="plain", patience=5)
        trials = [backend.probe(JudgedCase(case), variant="plain") for case in (conv(8000), conv(group=2))]
        hopeless = backend.probe(JudgedCase(conv(100_000)), variant="plain", patience=0.25)
    assert [trial.result for trial in trials] == ["pass", "hang"]
    assert hopeless.is_too_slow


def test_a_quick_backend_and_a_loop_over_an_absurd_argument_earn_no_time():
    pace, large = Pace(), JudgedCase(conv(300, axes=2, kernel=3))
    assert Timer(pace, large, 1).deadline() > 5
    Timer(pace, large, 1).finished(0.03)
    Timer(pace, JudgedCase(conv(strides=(2**40,))), 1).finished(4)
    assert Timer(pace, large, 1).deadline() < 0.5


def test_the_built_in_backends_keep_their_fixed_deadlines_unless_the_build_is_the_users():
    assert not any(BackendSpec(name, name).sketch().has_unknown_speed for name in BUILT_IN)
    assert BackendSpec("mine", "ort-cpu", python="/debug/python").sketch().has_unknown_speed
