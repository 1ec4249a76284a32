"""Runs that did not do their work, on planted backends."""

import os
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest
from faulty import campaign, conv, convfuzz, plant

from convfuzz.corpus.formats.case_file import case_text
from convfuzz.corpus.onnx.model import to_model
from convfuzz.harness.campaign.campaign import Campaign
from convfuzz.harness.campaign.checkpoint import Checkpoint
from convfuzz.harness.campaign.folder import Folder
from convfuzz.harness.campaign.inputs import Inputs
from convfuzz.harness.campaign.messages import Setup
from convfuzz.harness.campaign.pool import BackendPool
from convfuzz.harness.cli.console import exit_status
from convfuzz.harness.options.parsing import Options
from convfuzz.harness.options.settings import Settings
from convfuzz.harness.options.specs import line_up
from convfuzz.reports.results_file import read_results
from convfuzz.reports.validity import headline, problems

DECLINES_VALID = "raise ValueError('bad input') if y is None else NotImplementedError('not today')"
STARVES = "if x.size > 4: raise MemoryError"
GROUP_FAULT = "if group > 1 and bias: y = y + 1"


def assert_invalid(results, out, cause):
    assert exit_status(results) == 2
    assert cause in headline(results)[1]
    assert cause in (out / "index.html").read_text()


def test_rejecting_bad_input_does_not_make_up_for_declining_every_valid_case(tmp_path):
    spec = plant(tmp_path, DECLINES_VALID, declines=False)
    cases = [conv(size) for size in range(3, 9)] + [conv(strides=(0,))]
    results = campaign(spec, tmp_path / "out", replay=cases)
    assert results.backends[spec].executions == 1
    assert_invalid(results, tmp_path / "out", "declined all 6 valid cases (the backend declines: not today)")


def test_a_backend_that_judges_far_less_than_in_the_previous_run_fails(tmp_path):
    campaign(plant(tmp_path), tmp_path / "monday", cases=60)
    spec = plant(tmp_path, "if x.size > 6: raise NotImplementedError")
    results = campaign(spec, tmp_path / "tuesday", cases=60, previous=tmp_path / "monday")
    assert_invalid(results, tmp_path / "tuesday", "where the previous run judged")


def test_running_out_of_memory_is_a_fault_on_tiny_tensors_alone(tmp_path):
    spec = plant(tmp_path, STARVES)
    huge = [conv(4), conv(70_000), conv(5, pads=(0, 300)), conv(300, channels=300), conv(6, strides=(1000,))]
    assert exit_status(campaign(spec, tmp_path / "huge", replay=huge)) == 0
    results = campaign(spec, tmp_path / "tiny", replay=[conv(size) for size in range(4, 8)])
    assert_invalid(results, tmp_path / "tiny", "out of memory on tiny tensors, which left 3 of 4 cases of Conv")


@pytest.mark.parametrize(("command", "file"), [("replay", "case.json"), ("check", "model.onnx")])
def test_a_named_backend_that_judged_none_of_the_users_cases_fails(tmp_path, command, file):
    (tmp_path / "case.json").write_text(case_text(conv()))
    (tmp_path / "model.onnx").write_bytes(to_model(conv()).SerializeToString())
    backends = "--backend", plant(tmp_path, "raise NotImplementedError", name="idle"), "--backend", plant(tmp_path)
    done = convfuzz(command, file, *backends, "-n", 1, "--no-corpus", "--out", "out", cwd=tmp_path)
    assert done.returncode == 2
    assert "idle.py judged nothing" in done.stdout
    assert "idle.py judged nothing" in (tmp_path / "out" / "index.html").read_text()


@pytest.mark.parametrize(
    ("module", "source"),
    [("typer", "import no_such_module"), ("numpy", "def ("), ("jinja2", "raise EOFError"), ("rich", "exit(1)")],
)
def test_dying_on_import_is_a_failure_of_the_harness_and_no_new_cause(tmp_path, module, source):
    (tmp_path / f"{module}.py").write_text(source)
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    done = convfuzz("run", "--cases", 1, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path})
    assert done.returncode == 3
    assert f"{module}.py" in done.stderr
    assert "the harness itself failed" in done.stderr


def test_a_suite_fails_on_a_backend_that_does_no_work_and_skips_an_operator_that_it_lacks(tmp_path):
    plant(tmp_path, DECLINES_VALID, name="declines", declines=False)
    plant(tmp_path, STARVES, name="starves")
    (tmp_path / "test_runtime.py").write_text(
        "from convfuzz.harness.testing import conformance_tests\n"
        "test_idle = conformance_tests('onnx:declines.py', 'onnx:starves.py', ops=['Flatten'], cases=12)\n"
        "test_lacking = conformance_tests('ort-cpu', ops=['Im2Col'], cases=4)\n"
    )
    command = [sys.executable, "-m", "pytest", "-k", "valid"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False).stdout
    assert "2 failed, 1 skipped" in output
    assert "declines.py declined every valid case" in output
    assert "starves.py ran out of memory on tiny tensors" in output


class Driver:
    """Runs campaigns of valid Convs a unit at a time, so that a test can stop one or move its clock."""

    def __init__(self, spec, out, **asked):
        self.options = Options(line_up([spec], None, Settings()), Path(out), (("Conv",),), "valid", seed=1, **asked)
        self.stop_in_triage = lambda: False

    def run(self, *, began=None, on_unit=lambda unit: None):
        options, unit = self.options, None

        def interrupted():
            running.interrupted |= unit.work == "triage" and self.stop_in_triage()
            return running.interrupted

        resumed = Checkpoint.load(options) if options.resume else None
        with closing(Folder(options.out)) as folder, closing(BackendPool(Setup(options, []), interrupted)) as pool:
            running = Campaign(options, Inputs(), folder, began or time.monotonic(), resumed)
            running.greet([pool.start()])
            while unit := running.next_unit():
                running.receive(unit, pool.perform(unit, options))
                on_unit(unit)
            return running.finish()


def test_a_run_stopped_in_mid_triage_and_resumed_has_one_shrunk_finding(tmp_path):
    driver = Driver(plant(tmp_path, GROUP_FAULT), tmp_path / "out", cases=60)
    calls = count()
    driver.stop_in_triage = lambda: next(calls) >= 60
    stopped = driver.run()
    assert (stopped.sessions[0].ended, stopped.findings, exit_status(stopped)) == ("interrupted", [], 2)
    driver.options, driver.stop_in_triage = replace(driver.options, resume=True), lambda: False
    results = driver.run()
    assert [finding.shrunk for finding in results.findings] == [True]
    assert (len(os.listdir(tmp_path / "out" / "findings")), problems(results)) == (1, [])


def test_a_start_that_outlasts_the_budget_still_leaves_time_to_work(tmp_path):
    driver = Driver(plant(tmp_path), tmp_path / "out", budget=6.0)
    results = driver.run(began=time.monotonic() - 60)
    assert results.cases
    assert not problems(results)


def test_a_budget_too_short_for_one_case_is_named_and_the_backend_is_not(tmp_path):
    results = Driver(plant(tmp_path), tmp_path / "out", budget=1e-6).run()
    assert problems(results) == ["the budget ended before any case was generated"]
    assert_invalid(read_results(tmp_path / "out"), tmp_path / "out", "the budget ended")


def test_a_failure_that_the_budget_left_untriaged_fails_the_run(tmp_path, monkeypatch):
    clock = time.monotonic
    driver = Driver(plant(tmp_path, GROUP_FAULT), tmp_path / "out", budget=600.0)
    results = driver.run(on_unit=lambda _: monkeypatch.setattr(time, "monotonic", lambda: clock() + 3600))
    assert_invalid(results, tmp_path / "out", "unexplained failures untriaged")
    assert os.listdir(tmp_path / "out" / "untriaged")
