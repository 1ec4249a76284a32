"""`convfuzz check` from its command line to its last line. The campaign runs in this process."""

import json
import shlex
import sys
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from built_models import Builder

from convfuzz.harness.campaign import inputs
from convfuzz.harness.campaign.pool import BackendPool
from convfuzz.harness.cli import console, main, running
from convfuzz.harness.model.verdict import conclude
from convfuzz.reports.model import fix_sentence, model_status
from convfuzz.reports.record import BackendResults, ModelCheck, ModelFix, ModelRun, Results
from convfuzz.reports.results_file import read_results

OUT = Path("convfuzz-out/check")
BACKEND = """
import types, onnxruntime

def prepare(model):
    session = onnxruntime.InferenceSession(model.SerializeToString())

    def run(inputs):
        results = session.run(None, dict(zip([value.name for value in session.get_inputs()], inputs)))
        if model.graph.node[-1].op_type == "Softmax":
            {fault}
        return results

    return types.SimpleNamespace(run=run)
"""


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """Gives the exit status and the lines that were printed. Of the shipped corpus, only MaxPool's entries are read."""
    (shipped := tmp_path / "shipped" / "ort-cpu").mkdir(parents=True)
    for entry in inputs.SHIPPED.glob("ort-cpu/ort-cpu-maxpool-wrong-shape-*.json"):
        (shipped / entry.name).symlink_to(entry)
    monkeypatch.setattr(inputs, "SHIPPED", shipped.parent)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    campaigns = []

    def drive(campaign, setup, _):
        campaigns.append(campaign)
        with closing(BackendPool(setup)) as pool:
            campaign.greet([pool.start()])
            while unit := campaign.next_unit():
                campaign.receive(unit, pool.perform(unit, setup.options))

    monkeypatch.setattr(running, "drive", drive)
    monkeypatch.setattr(running, "_stop_on_signals", lambda campaign: None)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["convfuzz", "check", *shlex.split(line)])
        with pytest.raises(SystemExit) as ending:
            main()
        while campaigns:
            campaigns.pop().writer.folder.close()
        printed = capsys.readouterr()
        return ending.value.code, (printed.err + printed.out).splitlines()

    return run


def with_a_dilated_same_pool(shape, stride=1, **saving):
    net = Builder(shape)
    y = net.add("Conv", "in", net.kernel(2, 2, 1, 1), name="stem")
    y = net.add(
        "MaxPool", y, kernel_shape=[2, 2], dilations=[2, 2], strides=[stride] * 2, auto_pad="SAME_UPPER", name="pool"
    )
    net.add("Softmax", y, name="<soft>")
    return net.save(Path(), **saving).read_bytes()


def test_a_known_defect_is_named_fails_only_strictly_and_is_fixed(check):
    before = with_a_dilated_same_pool(["n", 2, 6, 6], save_as_external_data=True, location="w", size_threshold=0)
    status, lines = check("net.onnx --backend ort-cpu --fix fixed.onnx")
    assert (status, Path("net.onnx").read_bytes()) == (0, before)
    assert "Verifying a rewrite of node 'pool'" in lines
    assert lines[-1] == (
        "net.onnx is computed wrongly on ort-cpu, at node 'pool', by a known defect. "
        "fixed.onnx is written, means the same, and is verified."
    )
    results = read_results(OUT)
    assert [(run.variant, run.nodes) for run in results.model.runs] == [
        ("unoptimised", ["pool"]),
        ("optimised", ["pool"]),
    ]
    (failure,) = results.model.failures
    assert (failure.nodes, failure.cause) == (["pool"], results.causes[0].id)
    for page in "\n".join(lines), (OUT / "summary.md").read_text(), (OUT / "index.html").read_text():
        for words in "net.onnx is computed wrongly", failure.workaround, failure.releases, "batch of 1", "soft":
            assert words in page
    assert "<soft>" not in (OUT / "index.html").read_text()
    results.model.strict = True
    assert model_status(results) == 1

    Path("w").unlink()
    status, lines = check("fixed.onnx --backend ort-cpu --strict --dim n=2")
    assert (status, lines[-1]) == (0, "fixed.onnx is computed correctly on ort-cpu.")
    assert [node.op_type for node in onnx.load("fixed.onnx").graph.node] == ["Conv", "MaxPool", "Softmax"]


def test_a_fix_that_fails_at_no_node_says_why():
    fix = ModelFix("fixed.onnx", rewritten={"pool": ""}, detail="on mine: no shape")
    assert fix_sentence(fix).endswith("cured, but still fails on mine: no shape.")


def test_a_backend_that_did_not_start_is_not_called_correct():
    runs = [ModelRun("ort-cpu"), ModelRun("torch-cuda", result="not_taken")]
    model = ModelCheck("net.onnx", runs=runs)
    conclude(model, Results(backends={"ort-cpu": BackendResults(), "openvino": BackendResults()}), {}, [])
    assert [(run.backend, run.result) for run in model.runs] == [("ort-cpu", "agrees"), ("openvino", "inconclusive")]
    assert model.verdict == "undecided"


def test_the_check_of_an_earlier_release_is_given_no_verdict(capsys):
    console.summarise(Results(model=ModelCheck("net.onnx", 3, 2, 2)), OUT)
    printed = capsys.readouterr().out
    assert ("net.onnx: 2 of 3 nodes" in printed, "correctly" in printed) == (True, False)


def test_no_file_is_written_where_no_rewrite_holds_for_every_size(check):
    with_a_dilated_same_pool([1, 2, "h", 7], stride=2)
    np.save("in.npy", np.ones((1, 2, 7, 7), np.float32))
    status, lines = check("net.onnx --backend ort-cpu --fix fixed.onnx --input in=in.npy")
    assert (status, Path("fixed.onnx").exists()) == (1, False)
    assert "--fix wrote nothing" in lines[-1]
    assert "some sizes only" in read_results(OUT).model.fix.left["pool"]


@pytest.mark.parametrize(
    ("fault", "flag", "words"),
    [
        ("results[0] *= 2", "", "is computed wrongly on"),
        ("raise NotImplementedError", "--strict", "cannot be run on"),
    ],
)
def test_a_fault_outside_every_lifted_node_fails_the_check(check, fault, flag, words):
    net = Builder([1, 1, 4])
    net.add("Softmax", net.add("Conv", "in", net.kernel(1, 1, 2)), name="soft")
    net.save(Path())
    Path("mine.py").write_text(BACKEND.format(fault=fault))
    spec = "onnx:mine.py"
    status, lines = check(f"net.onnx --backend {spec} {flag}")
    assert (status, lines[-1]) == (1, f"net.onnx {words} {spec}, at node 'soft'.")
    assert {replay["result"] for replay in json.loads((OUT / "results.json").read_text())["replays"]} == {"pass"}
    assert words in ElementTree.parse(OUT / "junit.xml").find(".//failure").get("message")
    results = read_results(OUT)
    results.model.strict = False
    assert model_status(results) == (0 if flag else 1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--fix net.onnx", "never overwrites a file"),
        ("--fix link.onnx", "never overwrites a file"),
        ("--fix absent/fixed.onnx", "is not a folder that can be written to"),
        ("--out .", "net.onnx lies in the output folder"),
        ("--input in", "--input takes NAME=FILE"),
        ("--input im=wide.npy", "has no input 'im'; choose from 'in'"),
        ("--input in=wide.npy", "holds float64, and the model's input 'in' is float32"),
        ("--input in=short.npy", "has the shape [2], and the model's input 'in' has [2, 2, 6, 6]"),
        ("--input in=objects.npy", "is not a NumPy array of numbers"),
    ],
)
def test_bad_usage_is_refused_before_any_work(check, flags, message):
    before = with_a_dilated_same_pool(["n", 2, 6, 6])
    Path("link.onnx").symlink_to("nowhere")
    for name, dtype in {"wide": float, "short": np.float32, "objects": object}.items():
        np.save(name, np.ones(2, dtype))
    status, (line,) = check(f"net.onnx {flags}")
    assert (status, message in line, Path("net.onnx").read_bytes()) == (2, True, before), line
