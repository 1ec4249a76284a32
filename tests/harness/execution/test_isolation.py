import os
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest
from faulty import conv, is_gone, plant, started, wait_for

from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.worker.runtime import Unavailable
from convfuzz.oracles import Case, Node, Tensor

SIZES = range(3, 12)


def results_by_size(backend):
    trials = backend.examine([JudgedCase(conv(size)) for size in SIZES])
    return dict(zip(SIZES, trials, strict=True))


@pytest.mark.parametrize(
    ("fault", "result", "ending"),
    [
        ("ctypes.string_at(8)", "crash", "SIGSEGV"),
        ("os.abort()", "crash", "SIGABRT"),
        ("os._exit(7)", "crash", "exit status 7"),
        ("raise SystemExit(7)", "crash", "exit status 7"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "crash", "SIGKILL"),
        ("time.sleep(0.3), os.kill(os.getpid(), signal.SIGKILL)", "inconclusive", ""),
        ("sum(iter(lambda: 1, 0))", "hang", ""),
        ("time.sleep(1000)", "hang", ""),
        ("[np.ones(1 << 24) for _ in range(64)], time.sleep(1000)", "inconclusive", ""),
    ],
)
def test_a_death_costs_one_case_and_is_blamed_on_it(tmp_path, fault, result, ending):
    with started(plant(tmp_path, f"if x.shape[-1] == 7: {fault}")) as backend:
        backend.adapter.deadline = 0.5 if result == "hang" else 60
        trials = results_by_size(backend)
    assert {size: trial.result for size, trial in trials.items()} == dict.fromkeys(SIZES, "pass") | {7: result}
    assert trials[7].runs[0][1].signal == ending


@pytest.mark.parametrize("size", [3, 2**62])
def test_an_empty_result_is_judged_however_vast_its_other_sizes(tmp_path, size):
    """Edge padding of an empty axis is unspecified, and its result is held to the values that were given."""
    tensors = {"x": Tensor(np.zeros((1, 0), np.int8)), "pads": Tensor(np.array([0, 1, 0, 0]), constant=True)}
    case = Case((Node("Pad", ("x", "pads"), attrs={"mode": "edge"}),), tensors, 19)
    with started(plant(tmp_path, f"y = np.empty((0, {size}), np.int8)", declines=False)) as backend:
        trial = backend.probe(JudgedCase(case))
    assert (trial.is_judged, trial.runs[0][1].outputs["y"].shape) == (True, (0, size))


def test_a_crash_keeps_what_the_worker_printed(tmp_path):
    fault = """if x.shape[-1] == 7: os.write(2, b"conv.cc:12: Assertion `n < 7' failed.\\n"), os.abort()"""
    with started(plant(tmp_path, fault)) as backend:
        (failure,) = results_by_size(backend)[7].failures
    assert "conv.cc:12" in failure.outcome.stderr
    assert failure.signature == "n < 7"


def test_damage_that_kills_a_later_case_is_blamed_on_its_source(tmp_path):
    fault = """
        if x.shape[-1] == 5: state.setdefault("fuse", 3)
        if "fuse" in state: state["fuse"] -= 1
        if state.get("fuse") == 0: os.abort()
    """
    with started(plant(tmp_path, fault)) as backend:
        trials = results_by_size(backend)
    assert [size for size, trial in trials.items() if trial.result != "pass"] == [5]


def test_damage_that_is_seldom_fatal_is_traced_by_repeating_the_earlier_cases(tmp_path):
    once = str(tmp_path / "once")
    fault = f"""
        if x.shape[-1] == 5: state["overflows"] = state.get("overflows", 0) + 1
        unlucky = x.shape[-1] == 9 and not os.path.exists({once!r}) and open({once!r}, "w")
        if unlucky or state.get("overflows", 0) > 3: os.abort()
    """
    with started(plant(tmp_path, fault)) as backend:
        trials = results_by_size(backend)
    assert [size for size, trial in trials.items() if trial.result != "pass"] == [5]


@pytest.mark.parametrize("victim", [6, 9])
def test_a_case_that_only_arranges_the_heap_is_not_blamed_for_the_damage(tmp_path, victim):
    fault = f"""
        state[x.shape[-1]] = state.get(x.shape[-1], 0) + 1
        if (x.shape[-1] == {victim} and 4 in state and 6 in state) or state.get(6, 0) > 3: os.abort()
    """
    with started(plant(tmp_path, fault)) as backend:
        trials = results_by_size(backend)
    assert [size for size, trial in trials.items() if trial.result != "pass"] == [6]


def test_a_worker_killed_from_outside_blames_no_case(tmp_path):
    fault = f"""
        if x.shape[-1] == 7 and not os.path.exists({str(tmp_path / "once")!r}):
            open({str(tmp_path / "once")!r}, "w").close()
            os.kill(os.getppid(), signal.SIGKILL), os.kill(os.getpid(), signal.SIGKILL)
    """
    with started(plant(tmp_path, fault)) as backend:
        assert {trial.result for trial in results_by_size(backend).values()} == {"pass"}
        assert backend.take_lost_workers() == 1


def test_a_hung_worker_does_not_outlive_a_killed_harness(tmp_path):
    spec = plant(tmp_path, f"open({str(tmp_path / 'hung')!r}, 'w').close(), time.sleep(1000)")
    script = f"""if True:
        from faulty import conv, started
        from convfuzz.harness.execution.judging import JudgedCase
        with started({spec!r}) as backend:
            backend.probe(JudgedCase(conv()), patience=1000)
    """
    with subprocess.Popen(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    ) as run:
        wait_for((tmp_path / "hung").exists)
        family = psutil.Process(run.pid).children(recursive=True)
        run.send_signal(signal.SIGKILL)
    assert len(family) == 2
    wait_for(lambda: all(map(is_gone, family)))


@pytest.mark.parametrize(
    ("source", "cause"), [("import no_such_runtime", "no_such_runtime"), ("import os; os.abort()", "SIGABRT")]
)
def test_a_backend_that_cannot_start_says_why(tmp_path, source, cause):
    (tmp_path / "broken.py").write_text(source)
    with pytest.raises(Unavailable, match=cause):
        started(f"onnx:{tmp_path / 'broken.py'}")


def test_a_flaky_crash_stays_a_crash_of_its_own_case(tmp_path):
    counter = str(tmp_path / "calls")
    fault = f"""
        if x.shape[-1] == 7:
            with open({counter!r}, "a") as calls: calls.write("x")
            if os.path.getsize({counter!r}) % 4 == 2: os.abort()
    """
    with started(plant(tmp_path, fault)) as backend:
        trials = backend.examine([JudgedCase(conv(size)) for size in SIZES], every_variant=True)
    assert {size: trial.result for size, trial in zip(SIZES, trials, strict=True) if trial.failures} == {7: "crash"}
