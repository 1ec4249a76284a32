import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from xml.etree import ElementTree

import pytest
from faulty import CONVFUZZ, LIGHT_FLAGS, conv, convfuzz, plant, results_in

from convfuzz.corpus.formats.case_file import case_text
from convfuzz.corpus.onnx.folder import write_test_data
from convfuzz.harness.cli import listing
from convfuzz.harness.worker.runtime import Unavailable
from convfuzz.oracles import Expected

SAVED_RUN = Path(__file__).parents[2] / "reports" / "samples" / "format-1"
GROUP_FAULT = "if group > 1 and bias: y = y + 1"
STRIDE_FAULT = "if max(strides) > 1 and x.shape[0] > 1: y = y + 1"
CONVS = ("--op", "conv", "--only", "valid", "--cases", 120, "--seed", 1, "-n", 1, *LIGHT_FLAGS)


def statuses(folder):
    return sorted(finding["status"] for finding in results_in(folder)["findings"])


def test_a_default_run_keeps_the_contract(tmp_path):
    """Which defects show depends on the processor, so there may be new ones."""
    done = convfuzz("run", "--cases", 600, "--seed", 1, "-n", 2, "--out", tmp_path / "a b ü", cwd=tmp_path)
    out = tmp_path / "a b ü"
    results = results_in(out)
    new = [finding for finding in results["findings"] if finding["status"] == "new"]
    assert done.returncode == (1 if new else 0), done.stdout + done.stderr
    assert str(out / "index.html") in done.stdout
    assert os.listdir(tmp_path) == [out.name]
    assert (results["format"], results["harness_errors"]) == (1, 0)
    assert 700 > results["cases"] >= results["geometries"] > 75
    assert results["cases"] >= 600
    for name in "ort-cpu", "torch-cpu":
        backend = results["backends"][name]
        assert backend["version"]
        assert backend["executions"] > backend["rejections"] > 10 * backend["unclassified"]
    assert {"hang", "wrong_shape"} <= {finding["kind"] for finding in results["findings"] if finding not in new}
    for finding in results["findings"]:
        assert finding["path"] == f"findings/{finding['id']}"
        assert {"case.json", "repro.py", "report.md"} <= set(os.listdir(out / finding["path"]))
    assert bool(ElementTree.parse(out / "junit.xml").findall(".//failure")) == bool(new)


def test_an_accepted_defect_is_known_then_fixed_then_a_regression(tmp_path):
    (tmp_path / "pyproject.toml").write_text(
        '[tool.convfuzz]\nbackend = "onnx:planted.py"\ncorpus = "known"\nout = "out"'
    )

    def run(fault, version):
        plant(tmp_path, fault, version=version)
        return convfuzz("run", *CONVS, cwd=tmp_path).returncode

    assert run(GROUP_FAULT, "1.0") == 1
    assert convfuzz("accept", "out", "--note", "tracked", cwd=tmp_path).returncode == 0
    assert run(f"{GROUP_FAULT}\n{STRIDE_FAULT}", "1.0") == 1
    assert statuses(tmp_path / "out") == ["known", "new"]
    assert run("pass", "1.1") == 0
    assert len(results_in(tmp_path / "out")["fixed"]) == 1
    assert not list((tmp_path / "out" / "findings").iterdir())
    assert "regression case" in convfuzz("accept", "out", cwd=tmp_path).stdout
    assert run(GROUP_FAULT, "1.2") == 1


def test_only_findings_as_bad_as_fail_on_fail_the_run(tmp_path):
    spec = plant(tmp_path, "if group > 1: raise ValueError('no')")
    (tmp_path / "case.json").write_text(case_text(conv(group=2)))
    replay = "replay", "case.json", "--backend", spec, "-n", 1, "--fail-on"
    assert [convfuzz(*replay, kind, cwd=tmp_path).returncode for kind in ("hang", "refused_valid")] == [0, 1]


def test_a_baseline_separates_regressions_from_old_and_fixed_defects(tmp_path):
    old = plant(tmp_path / "old", f"{GROUP_FAULT}\nif max(dilations) > 1 and x.ndim > 3: y = y + 1")
    new = plant(tmp_path / "new", f"{GROUP_FAULT}\n{STRIDE_FAULT}")
    done = convfuzz("run", *CONVS, "--backend", new, "--baseline", old, "--no-corpus", "--out", tmp_path / "out")
    results = results_in(tmp_path / "out")
    mine = {finding["status"]: finding["summary"] for finding in results["findings"] if finding["backend"] == new}
    assert done.returncode == 1
    assert "stride ≥ 2" in mine["new"]
    assert "groups ≥ 2" in mine["known"]
    assert ["dilation ≥ 2" in entry["summary"] for entry in results["fixed"]] == [True]


def test_the_previous_run_shows_what_was_fixed(tmp_path):
    convfuzz("run", *CONVS, "--backend", plant(tmp_path, GROUP_FAULT), "--no-corpus", "--out", tmp_path / "monday")
    arguments = "--backend", plant(tmp_path), "--no-corpus", "--previous", tmp_path / "monday"
    assert convfuzz("run", *CONVS, *arguments, "--out", tmp_path / "tuesday").returncode == 0
    assert [entry["since"] for entry in results_in(tmp_path / "tuesday")["fixed"]] == ["previous run"]


def test_replay_goes_on_past_a_bad_file_and_doubts_stored_outputs(tmp_path):
    cases = tmp_path / "cases"
    write_test_data(cases / "onnx", conv(), {"y": Expected("float32", (1, 1, 4), conv(4).tensors["x"].data)})
    (cases / "bad.json").write_text('{"format": 1, "nodes": [')
    (cases / "good.json").write_text(case_text(conv(strides=(0,))), encoding="utf-16")
    done = convfuzz("replay", "cases", "--backend", f"ORT-CPU@{sys.executable}", "-n", 1, cwd=tmp_path)
    replays = results_in(tmp_path / "convfuzz-out" / "replay")["replays"]
    assert done.returncode == 2
    assert "bad.json" in done.stderr
    assert "stored output disagrees" in done.stdout
    assert {each["source"]: each["result"] for each in replays} == {"cases/good.json": "pass", "cases/onnx": "pass"}


def test_a_sweep_says_what_it_covered(tmp_path):
    bounds = "--size", 2, "--kernel", 2, "--stride", 1, "--dilation", 1, "--pad", 0
    spec = plant(tmp_path, "if y is not None and y.shape[-1] == 2: y = y + 1")
    done = convfuzz("sweep", "--op", "MaxPool", *bounds, "--backend", spec, "-n", 1, "--out", tmp_path / "out")
    results = results_in(tmp_path / "out")
    (sweep,) = results["sweeps"]
    assert done.returncode == 1
    assert sweep["valid"] + sweep["invalid"] + sweep["unspecified"] == sweep["total"] == results["cases"]
    assert "wrong_value" in {finding["kind"] for finding in results["findings"]}


def test_a_named_backend_gets_its_environment(tmp_path):
    plant(tmp_path, "if os.environ.get('BROKEN'): y = y + 1")
    settings = '[tool.convfuzz.backends.mine]\nspec = "onnx:planted.py"\nenv = { BROKEN = "1" }\n'
    (tmp_path / "pyproject.toml").write_text(settings, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "case.json").write_text(case_text(conv()))
    assert convfuzz("replay", "case.json", "--backend", "mine", "-n", 1, cwd=tmp_path).returncode == 1
    details = results_in(tmp_path / "convfuzz-out" / "replay")["backends"]["mine"]["details"]
    assert details["library"] == str(tmp_path / "planted.py")


def test_a_backend_can_be_registered_by_entry_point(tmp_path):
    plant(tmp_path, name="acme_runtime", version="7.7")
    (metadata := tmp_path / "acme-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[convfuzz.backends]\nacme = acme_runtime\n")
    done = convfuzz("backends", "acme", env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert done.stdout.splitlines()[1].split()[:3] == ["acme", "ready", "7.7"]


def test_the_list_of_all_backends_starts_only_those_that_a_glance_cannot_judge(monkeypatch, capsys):
    started = []

    def start(spec, adapter):
        started.append(spec)
        raise Unavailable("it was started")

    monkeypatch.setattr(listing, "Backend", start)
    monkeypatch.setattr(listing, "has_nvidia_driver", lambda: False)
    assert listing.list_backends([], setup=False) == 0
    rows = {name: rest for name, *rest in map(str.split, capsys.readouterr().out.splitlines())}
    assert rows["torch-meta"][:2] == ["installed", version("torch")]
    assert rows["torch-cuda"][:3] == ["unavailable", "no", "NVIDIA"]
    assert {"ort-cpu", "torch-cpu"} <= set(started)
    assert not [spec for spec in started if spec.startswith(("ort-web", "acl", "onnx", "torch-meta")) or "cuda" in spec]


def test_a_requested_backend_that_judged_nothing_is_not_green(tmp_path):
    done = convfuzz("run", "--op", "Im2Col", "--backend", "ort-cpu", "--cases", 20, "-n", 1, cwd=tmp_path)
    assert done.returncode == 2
    assert "ort-cpu judged nothing" in done.stdout


@pytest.mark.skipif(os.path.exists("/dev/nvidiactl"), reason="this machine has a GPU")
def test_without_a_gpu_a_cuda_backend_says_why_and_never_runs(tmp_path):
    assert "no NVIDIA driver" in convfuzz("backends", "ort-cuda").stdout
    done = convfuzz("run", "--backend", "ort-cuda", "-n", 1, "--out", tmp_path)
    assert (done.returncode, os.listdir(tmp_path)) == (2, [])
    assert "ort-cuda cannot start" in done.stderr
    done = convfuzz("run", "--backend", "cuda", "-n", 1, "--out", tmp_path)
    assert (done.returncode, os.listdir(tmp_path)) == (2, [])
    assert "backend can start" in done.stderr


def test_a_backends_words_stay_text_in_the_terminal(tmp_path):
    (tmp_path / "loud.py").write_text(f"raise RuntimeError({json.dumps(chr(27) + '[2J[bold]x[/red]')})")
    done = convfuzz("backends", "onnx:loud.py", cwd=tmp_path)
    assert "[bold]x[/red]" in done.stdout
    assert chr(27) not in done.stdout


def test_a_terminal_without_unicode_gets_escapes(tmp_path):
    done = convfuzz("report", SAVED_RUN, "--out", tmp_path, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (1, "")
    assert r"\u2265" in done.stdout


def redirected(redirection, *arguments):
    """Its standard output is a pipe without a reader, unless the redirection says otherwise."""
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        command = ["bash", "-c", f'exec "$@" {redirection}', "bash", CONVFUZZ, *arguments]
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, text=True, check=False)
    return done.returncode, done.stderr


def test_lost_output_is_explained_and_leaves_the_results_and_the_exit_status(tmp_path):
    (tmp_path / "results.json").write_text(json.dumps(results_in(SAVED_RUN) | {"findings": []}))
    said = "convfuzz: cannot write to standard output: No space left on device."
    assert redirected(">/dev/full", "report", tmp_path) == (0, f"{said} The results are saved in {tmp_path}.\n")
    assert (tmp_path / "index.html").is_file()


def test_an_answer_that_is_saved_nowhere_goes_to_standard_error_unless_its_reader_has_left():
    said = "convfuzz: cannot write to standard output:"
    assert redirected("", "--help") == (0, f"{said} its reader has gone.\n")
    status, errors = redirected(">&-", "--help")
    assert status == 2
    assert errors.startswith(f"{said} it is closed. It would have held:\nUsage: convfuzz")
    assert redirected(">/dev/full 2>&1", "--help") == redirected("<&- >&- 2>&-", "no-such-command") == (2, "")


def test_help_imports_nothing_heavy():
    done = convfuzz("run", "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--backend" in done.stdout
    assert imported & {"typer", "numpy", "onnx", "hypothesis", "pytest", "jinja2"} == {"typer"}
