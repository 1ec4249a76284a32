"""Several workers, shards and hosts, and runs that are cut short."""

import errno
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import psutil
import pytest
from faulty import CONVFUZZ, LIGHT_FLAGS, convfuzz, is_gone, plant, results_in, wait_for

CASES = 800
FAULTS = """
    if group > 1 and bias: y = y + 1
    if max(strides) > 2 and x.shape[0] > 2: y = y[1:]
"""

# execnet's own server, on a port that the system chooses. It runs what it is sent, so it listens on loopback only.
SERVER = """
import socket
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
socketserver.execmodel = get_execmodel("main_thread_only")
socketserver.startserver(listener)
"""


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    spec = plant(tmp_path_factory.mktemp("backend"), FAULTS)
    return ["run", "--backend", spec, "--op", "Conv", "--only", "valid", "--seed", "5", "--no-corpus", *LIGHT_FLAGS]


@pytest.fixture(scope="module")
def alone(flags, tmp_path_factory):
    out = tmp_path_factory.mktemp("alone")
    done = convfuzz(*flags, "--cases", CASES, "-n", 1, "--out", out)
    assert (done.returncode, len(ids(out))) == (1, 2)
    named = [line.rpartition(".py: ")[2] for line in done.stderr.splitlines() if ": found on " in line]
    assert sorted(named) == sorted(finding["summary"] for finding in results_in(out)["findings"])
    return out


@pytest.fixture
def hosts(tmp_path):
    with ExitStack() as stack:
        servers = {}
        for name in "host-a", "host-b":
            (tmp_path / name).mkdir()
            server = subprocess.Popen([sys.executable, "-c", SERVER], cwd=tmp_path / name, stdout=subprocess.PIPE)
            stack.enter_context(server)
            stack.callback(server.kill)
            servers[f"--tx=socket=127.0.0.1:{int(server.stdout.readline())}"] = server
        yield servers


def ids(out):
    return sorted(finding["id"] for finding in results_in(out)["findings"])


def digests(out):
    data = (out / ".digests").read_bytes()
    return {data[start : start + 16] for start in range(0, len(data), 16)}


def launch(*arguments, **options):
    command = [CONVFUZZ, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True, **options)


def under_way(out):
    return wait_for((out / ".digests").exists)


def test_two_workers_run_the_same_cases_and_find_the_same(flags, alone, tmp_path):
    convfuzz(*flags, "--cases", CASES, "-n", 2, "--out", tmp_path)
    assert (digests(tmp_path), ids(tmp_path)) == (digests(alone), ids(alone))


def test_hosts_without_a_shared_disk_find_the_same_though_one_is_lost(flags, alone, hosts, tmp_path):
    with launch(*flags, "--cases", CASES, *hosts, "--out", tmp_path / "out") as run:
        under_way(tmp_path / "out")
        next(iter(hosts.values())).kill()
    assert run.returncode == 1
    assert (digests(tmp_path / "out"), ids(tmp_path / "out")) == (digests(alone), ids(alone))
    assert "was lost" in results_in(tmp_path / "out")["warnings"][0]
    assert not list(tmp_path.glob("host-*/**/*.json"))


def with_clock(jump, *arguments):
    """Run convfuzz with a watchdog whose clock is ahead by the Python expression `jump`."""
    script = f"""if True:
        import os, time
        from convfuzz.harness.campaign import pytest_controller
        from convfuzz.harness.cli import main
        pytest_controller.monotonic = lambda: time.monotonic() + ({jump})
        main()
    """
    return subprocess.Popen([sys.executable, "-c", script, *map(str, arguments)], stdout=subprocess.DEVNULL)


def test_a_host_is_not_dropped_while_another_takes_minutes_to_start(flags, tmp_path):
    slow = tmp_path / "python"
    slow.write_text(f'#!/bin/sh\ntouch {tmp_path}/late\nsleep 1\nexec {sys.executable} "$@"\n')
    slow.chmod(0o755)
    hosts = "-n", 1, "--tx", f"popen//python={slow}"
    with with_clock(
        f"600 * os.path.exists('{tmp_path}/late')", *flags, "--cases", 8, *hosts, "--out", tmp_path / "out"
    ):
        pass
    results = results_in(tmp_path / "out")
    assert (results["warnings"], results["sessions"][0]["ended"]) == ([], "complete")


def test_a_frozen_worker_is_replaced(flags, alone, tmp_path):
    out, late = tmp_path / "out", tmp_path / "late"
    with with_clock(f"600 * os.path.exists('{late}')", *flags, "--cases", CASES, "-n", 1, "--out", out) as run:
        under_way(out)
        (worker,) = psutil.Process(run.pid).children()
        worker.suspend()
        time.sleep(1)  # For what it had sent to arrive.
        late.touch()
    assert "it was silent" in results_in(out)["warnings"][0]
    assert (digests(out), ids(out)) == (digests(alone), ids(alone))


def test_shards_are_disjoint_and_merge(flags, alone, tmp_path):
    shards = [tmp_path / "1", tmp_path / "2"]
    for out in shards:
        convfuzz(*flags, "--cases", 600, "-n", 1, "--shard", f"{out.name}/2", "--out", out)
    assert convfuzz("report", *shards, "--out", tmp_path / "all").returncode == 1
    merged = results_in(tmp_path / "all")
    assert merged["cases"] == sum(results_in(out)["cases"] for out in shards) >= 600
    assert ids(tmp_path / "all") == ids(alone)
    assert all((tmp_path / "all" / finding["path"] / "repro.py").exists() for finding in merged["findings"])


@pytest.mark.parametrize("signum", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_with_a_complete_report(flags, tmp_path, signum):
    with launch(*flags, "--budget", "1h", "-n", 2, "--out", tmp_path) as run:
        wait_for(lambda: list(tmp_path.glob("findings/*/case.json")))
        family = psutil.Process(run.pid).children(recursive=True)
        os.killpg(run.pid, signum)
    results = results_in(tmp_path)
    assert (run.returncode, results["sessions"][0]["ended"]) == (1, "interrupted")
    assert results["findings"][0]["id"] in (tmp_path / "index.html").read_text()
    wait_for(lambda: all(map(is_gone, family)))


def test_a_killed_run_still_opens_and_resumes(flags, alone, tmp_path):
    arguments = *flags, "--cases", CASES, "-n", 1, "--out", tmp_path
    with launch(*arguments) as run:
        wait_for(lambda: list(tmp_path.glob("findings/*/case.json")))
        family = psutil.Process(run.pid).children(recursive=True)
        run.kill()
    wait_for(lambda: all(map(is_gone, family)))
    assert results_in(tmp_path)["sessions"][0]["ended"] == "unfinished"
    assert "a change of --only" in convfuzz(*arguments, "--only", "adversarial", "--resume").stderr
    assert convfuzz(*arguments, "--resume").returncode == 1
    assert ids(tmp_path) == ids(alone)
    assert results_in(tmp_path)["cases"] >= CASES


def test_killing_workers_at_random_loses_nothing_and_blames_no_one(flags, alone, tmp_path):
    """The short form of benchmarks/soak.py."""
    (tmp_path / "tmp").mkdir()
    chance, seen = random.Random(0), set()
    environment = os.environ | {"TMPDIR": str(tmp_path / "tmp")}
    with launch(*flags, "--cases", CASES, "-n", 2, "--out", tmp_path / "out", env=environment) as run:
        under_way(tmp_path / "out")
        while run.poll() is None:
            with suppress(psutil.Error, IndexError, subprocess.TimeoutExpired):
                seen.update(family := psutil.Process(run.pid).children(recursive=True))
                chance.choice([each for each in family if each.parents()[2].pid == run.pid]).kill()
                run.wait(0.25)
    results = results_in(tmp_path / "out")
    assert (ids(tmp_path / "out"), results["harness_errors"]) == (ids(alone), 0)
    assert sum(backend["lost_workers"] for backend in results["backends"].values()) > 0
    wait_for(lambda: all(map(is_gone, seen)))
    assert not os.listdir(tmp_path / "tmp")


def test_a_full_disk_gives_a_clear_error_and_the_results_go_elsewhere(flags, tmp_path):
    script = f"""if True:
        import os
        from convfuzz.harness.cli import main
        replace = os.replace
        def full(source, target):
            if {str(tmp_path / "out" / "findings")!r} in str(target):
                raise OSError({errno.ENOSPC}, os.strerror({errno.ENOSPC}))
            replace(source, target)
        os.replace = full
        main()
    """
    command = [sys.executable, "-c", script, *flags, "--cases", "200", "-n", "1", "--out", str(tmp_path / "out")]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"TMPDIR": str(tmp_path)}, check=False
    )
    (spare,) = tmp_path.glob("convfuzz-results-*")
    assert done.returncode == 2
    assert f"No space left on device. The results so far are in {spare}." in done.stderr
    assert (spare / results_in(spare)["findings"][0]["path"] / "case.json").exists()
