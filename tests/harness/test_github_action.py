"""`action.yml` is played step by step, with folders for GitHub's cache and artifacts."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
import yaml
from doc_blocks import ROOT, blocks
from faulty import convfuzz, plant, results_in

from convfuzz.harness.github.carrying import carry
from convfuzz.harness.github.install import main, requirements
from convfuzz.reports.history import follow
from convfuzz.reports.record import BackendResults, Finding, Replay, Results
from convfuzz.reports.results_file import read_results, results_text

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
WORKFLOWS = {block.place: block.text for block in blocks() if block.language == "yaml"}
PUBLISHED = "OWNER/convfuzz@main"


class Repository:
    """Somebody else's project, and what GitHub keeps for it."""

    def __init__(self, home):
        self.home, self.source, self.cache, self.run_id = home, home / "source", [], 0
        self.source.mkdir()
        self.python, self.action = Path(sys.executable), ROOT

    def new_night(self):
        self.run_id += 1
        self.artifacts = self.home / f"artifacts-{self.run_id}"

    def job(self, index=0, install=False, **inputs):
        """Whether the job passed, on a fresh checkout. Its log and summary are kept."""
        workspace = self.home / f"workspace-{self.run_id}-{index}"
        shutil.copytree(self.source, workspace)
        context = {f"inputs.{name}": each["default"] for name, each in ACTION["inputs"].items()}
        context |= {f"inputs.{name}": value for name, value in inputs.items()}
        context |= {"github.run_id": str(self.run_id), "github.run_attempt": "1", "github.job": "fuzz"}
        context |= {"strategy.job-index": str(index), "steps.job.outputs.report": ""}
        self.log, self.summary, passed = "", self.home / f"summary-{self.run_id}-{index}", True

        def filled(text):
            return re.sub(r"\$\{\{ (\S+) \}\}", lambda found: context[found[1]], str(text))

        for step in ACTION["runs"]["steps"][0 if install else 1 :]:
            condition = step.get("if", "")
            tests = re.findall(r"(\S+) ([=!])= '(\w*)'", condition)
            holds = all((context[name] == value) == (sign == "=") for name, sign, value in tests)
            if not holds or not (passed or "!cancelled()" in condition):
                continue
            if "uses" in step:
                self.use(step["uses"], {key: filled(value) for key, value in step["with"].items()}, workspace)
                continue
            outputs = workspace.with_suffix(".outputs")
            outputs.write_text("")
            environment = os.environ | {name: filled(value) for name, value in step["env"].items()}
            environment |= {
                "PATH": f"{self.python.parent}{os.pathsep}{os.environ['PATH']}",
                "GITHUB_ACTION_PATH": str(self.action),
                "GITHUB_WORKSPACE": str(workspace),
                "GITHUB_RUN_ID": str(self.run_id),
                "GITHUB_OUTPUT": str(outputs),
                "GITHUB_STEP_SUMMARY": str(self.summary),
            }
            folder = workspace / filled(step.get("working-directory", "."))
            command = ["bash", "-eo", "pipefail", "-c", filled(step["run"])]
            done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)
            self.log += done.stdout + done.stderr
            passed = done.returncode == 0
            for name, value in re.findall(r"(\w+)=(.*)", outputs.read_text()):
                context[f"steps.{step['id']}.outputs.{name}"] = value
        return passed

    def use(self, action, given, workspace):
        path = workspace / given["path"]
        match action.partition("@")[0]:
            case "actions/cache/save":
                self.cache.append((given["key"], shutil.copytree(path, self.home / f"cache-{len(self.cache)}")))
            case "actions/cache/restore":
                for folder in [folder for key, folder in self.cache if key.startswith(given["restore-keys"])][-1:]:
                    shutil.copytree(folder, path)
            case "actions/upload-artifact":
                shutil.copytree(path, self.artifacts / given["name"])
            case "actions/download-artifact":
                found = list(self.artifacts.glob(given["pattern"]))
                for folder in found:
                    shutil.copytree(folder, path / folder.name if len(found) > 1 else path)
            case _:
                pytest.fail(f"this test cannot stand in for {action}")


@pytest.fixture
def repository(tmp_path):
    repository = Repository(tmp_path)
    plant(repository.source, "if group > 1: y = y + 1", name="mine")
    settings = 'backend = "onnx:mine.py"\nop = "Conv"\nonly = "valid"\ncases = 40\nworkers = 1\ncorpus = "known"\n'
    (repository.source / "pyproject.toml").write_text(f"[tool.convfuzz]\n{settings}")
    repository.new_night()
    return repository


def give_a_python_of_its_own(repository, monkeypatch):
    """It has convfuzz's dependencies, so that pip needs no index, but no convfuzz."""
    venv.create(repository.home / "python")
    repository.python = repository.home / "python/bin/python"
    (site,) = repository.home.glob("python/lib/*/site-packages")
    packages = Path(pytest.__file__).parent.parent
    for entry in packages.iterdir():
        if "convfuzz" not in entry.name:
            (site / entry.name).symlink_to(entry)
    left_out = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "node_modules", "build", "convfuzz-out")
    repository.action = shutil.copytree(ROOT, repository.home / "action", ignore=left_out)
    for name, value in {"NO_INDEX": "1", "NO_BUILD_ISOLATION": "0", "COMPILE": "0"}.items():
        monkeypatch.setenv(f"PIP_{name}", value)


@pytest.mark.extras
def test_a_wrong_value_fails_every_night_until_it_is_accepted_in_the_repository(repository, monkeypatch):
    give_a_python_of_its_own(repository, monkeypatch)
    assert repository.job(0, install=True, shard="1/2"), repository.log
    assert repository.job(1, shard="2/2"), repository.log
    assert not repository.job(2, merge="true")
    assert "::error title=convfuzz::[wrong_result] onnx:mine.py: " in repository.log
    assert "### New" in repository.summary.read_text()
    first = results_in(repository.artifacts / "convfuzz")
    assert [(each["seed"], each["shard"]) for each in first["sessions"]] == [(1, "1/2"), (1, "2/2")]

    repository.new_night()  # Only its replays can fail now.
    assert not repository.job(flags="--op Pad --cases 5 --out 'two words; $(touch pwned)'")
    assert "### Still failing" in repository.summary.read_text(), repository.log
    assert not list(repository.home.glob("workspace-*/pwned"))

    assert convfuzz("accept", repository.artifacts / "convfuzz", cwd=repository.source).returncode == 0
    repository.new_night()
    assert repository.job(flags="--op Pad --cases 5"), repository.log
    assert "### Known" in repository.summary.read_text()


@pytest.mark.parametrize(
    ("inputs", "said"),
    [
        ({"merge": "true"}, "no shard left any results"),
        ({"shard": "3/2; echo $HOME"}, "--shard takes I/N with I from 1 to N, not '3/2; echo $HOME'"),
    ],
)
def test_a_job_that_does_no_work_fails_says_why_and_leaves_nothing(repository, inputs, said):
    assert not repository.job(**inputs)
    assert said in repository.log
    assert not repository.cache
    assert not repository.artifacts.exists()


def test_no_expression_is_pasted_into_a_script():
    assert [step["run"] for step in ACTION["runs"]["steps"] if "${{" in step.get("run", "")] == []


def test_only_a_runtime_that_is_wanted_and_absent_is_installed(monkeypatch):
    def runtimes(*wanted):
        return [each[:5] for each in requirements(wanted) if each.startswith(("torch", "onnxruntime"))]

    assert runtimes("onnxruntime", "torch") == []
    monkeypatch.setattr("convfuzz.harness.github.install.find_spec", lambda name: None)
    assert (runtimes("torch"), runtimes()) == (["torch"], [])
    monkeypatch.setattr("convfuzz.harness.github.install.find_spec", {"cv2": pytest.__spec__}.get)
    assert requirements(["opencv"]) == requirements([]) != requirements(["litert"])
    with pytest.raises(SystemExit, match=r"takes .*openvino.*, not '--index-url'"):
        runtimes("--index-url")


def test_too_old_a_python_is_named_before_anything_is_installed(monkeypatch):
    monkeypatch.setattr("convfuzz.harness.github.install._OLDEST_PYTHON", (99, 0))
    with pytest.raises(SystemExit, match="use actions/setup-python"):
        main()


def test_a_finding_is_carried_through_nights_that_miss_it_or_are_not_valid(tmp_path):
    previous = tmp_path / "previous"

    def night(name, found=(), passed=(), is_valid=True, processor="avx2"):
        results = Results(backends={"mine": BackendResults(details={"processor": processor})})
        results.findings = [Finding(id, "mine", "wrong_value", ["Conv"], path=f"findings/{id}") for id in found]
        results.replays = [Replay("", "mine", "pass", origin=id) for id in passed]
        if previous.exists():
            follow(results, read_results(previous))
        for id in found:
            (tmp_path / name / "findings" / id).mkdir(parents=True)
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "results.json").write_text(results_text(results))
        missed = [finding.id for finding in carry(tmp_path / name, previous, is_valid=is_valid)]
        carried = sorted(finding.id for finding in read_results(previous).findings)
        assert carried == sorted(folder.name for folder in previous.glob("findings/*"))
        return carried, missed

    assert night("broken at once", ["a"], is_valid=False) == (["a"], [])
    assert night("first", ["a", "b"]) == (["a", "b"], [])
    assert night("b is fixed", ["a"], passed=["b"], processor="avx2") == (["a"], [])
    assert night("another processor", passed=["a"], processor="avx512") == (["a"], ["a"])
    assert night("the same again", passed=["a"], processor="avx512") == (["a"], ["a"])
    assert night("broken", ["c"], is_valid=False) == (["a", "c"], [])


@pytest.mark.extras
def test_actionlint_passes_the_nightly_the_documented_workflows_and_the_steps_of_the_action(tmp_path):
    actionlint = shutil.which("actionlint", path=f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}")
    if not actionlint:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("`make setup-all` found no way to install actionlint")
    (tmp_path / ".git").mkdir()
    shutil.copy(ROOT / "action.yml", tmp_path)
    workflows = shutil.copytree(ROOT / ".github/workflows", tmp_path / ".github/workflows")
    for place, text in WORKFLOWS.items():
        assert PUBLISHED in text
        (workflows / f"{re.sub(r'[/:]', '-', place)}.yml").write_text(text.replace(PUBLISHED, "./"))
    # It does not read a composite action's steps, so they become a workflow's.
    trigger = {"workflow_call": {"inputs": {name: {"type": "string"} for name in ACTION["inputs"]}}}
    steps = {"on": trigger, "jobs": {"steps": {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}}}
    (workflows / "steps.yml").write_text(yaml.safe_dump(steps))
    done = subprocess.run([actionlint], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_documented_workflows_use_the_same_releases_as_ours():
    ours = (ROOT / ".github/workflows/nightly.yml").read_text()
    used = set(re.findall(r"actions/\S+", "\n".join(WORKFLOWS.values())))
    assert used
    assert used <= set(re.findall(r"actions/\S+", ours))
