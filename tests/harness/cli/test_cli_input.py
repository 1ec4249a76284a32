"""The commands in this process, as far as they go before a backend starts."""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from convfuzz.harness.cli import bisecting, campaigns, main
from convfuzz.harness.cli.app import app
from convfuzz.harness.triage.probing import Answer

TESTS = Path(__file__).parents[2]
CASE, ENTRY = (TESTS / "corpus" / "samples" / "format-1" / name for name in ("case.json", "entry.json"))
RESULTS = TESTS / "reports" / "samples" / "format-1" / "results.json"
SETTINGS = TESTS / "harness" / "samples" / "format-1" / "settings.toml"
FINDING = json.loads(RESULTS.read_text())["findings"][0]["path"]

CAMPAIGN = "--backend -n --workers --out --corpus --no-corpus --fail-on"
GENERATING = (
    f"{CAMPAIGN} --op --baseline --shard --tx --resume "
    "--dtype --rank --opset --pad-mode --symmetric-pads --finite --ordinary-sizes --without"
)
RELEASED_FLAGS = {
    "run": f"{GENERATING} --only --cases --budget --seed --previous --like --dim",
    "replay": f"{CAMPAIGN} --baseline --tx",
    "sweep": f"{GENERATING} --size --kernel --stride --dilation --pad --axes",
    "check": f"{CAMPAIGN} --dim --strict --fix --input",
    "report": "--out --previous --partial",
    "accept": "--corpus --note --link",
    "bisect": "--backend --releases --run",
    "backends": "--setup",
}


@pytest.fixture
def convfuzz(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, and gives its exit status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")

    def run(line):
        monkeypatch.setattr(sys, "argv", ["convfuzz", *shlex.split(line)])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def parsed(convfuzz, monkeypatch):
    """Gives the options and the inputs with which a command line would run."""
    runs = []
    monkeypatch.setattr(campaigns, "execute", lambda *run: runs.append(run) or 0)

    def plan(line):
        status, output = convfuzz(line)
        assert status == 0, output
        return runs.pop()

    return plan


def put(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content.read_text() if isinstance(content, Path) else content)


def files():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_the_commands_have_exactly_the_released_flags():
    flags = {
        name: {flag for each in command.params for flag in each.opts if flag.startswith("-")}
        for name, command in get_command(app).commands.items()
    }
    assert flags == {name: set(released.split()) for name, released in RELEASED_FLAGS.items()}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run --backend ort-cpi", "did you mean 'ort-cpu'?"),
        ("run --op MaxPol", "did you mean 'MaxPool'?"),
        ("run --backend ort-cpu@/no/python", "no interpreter at /no/python"),
        ("run --backend ort-cpu@~nobody-here/python", "no interpreter at ~nobody-here/python"),
        ("run --backend onnx:~nobody-here/mine.py", "no such file"),
        ("run --budget soon", "--budget takes a time"),
        ("run --cases 5 --budget 5s", "not both"),
        ("run --cases 0", "--cases must be from 1"),
        (f"run --seed {10**50}", "--seed must be from 0"),
        ("run -n 100000", "--workers must be from 1"),
        ("run --shard 3/2", "--shard takes I/N"),
        ("run --out .", "holds other files"),
        ("run --out notes.txt", "it is a file"),
        ("run --resume", "no stopped run"),
        ("run --previous note.txt", "did you mean 'notes.txt'?"),
        ("replay notes.txt", "notes.txt: is not valid JSON"),
        ("report .", "results.json: does not exist"),
        ("report notes.txt", "notes.txt: is not valid JSON"),
        ("check notes.txt", "notes.txt: is not an ONNX model"),
        (f"bisect {CASE} --backend onnx:mine --releases 1.0", "is one build"),
    ],
    ids=lambda value: value.replace(str(CASE), CASE.name),
)
def test_bad_usage_names_its_cause_and_touches_nothing(convfuzz, line, cause):
    put("notes.txt", "mine")
    status, output = convfuzz(f"{line} --no-corpus" if line.startswith("run") else line)
    assert (status, os.listdir(), files()) == (2, ["notes.txt"], {"notes.txt": b"mine"})
    assert cause in output


def test_a_backend_that_is_named_twice_runs_once(parsed):
    options, _ = parsed("run --no-corpus --backend ort-cpu --backend ORT-CPU --backend ort-cpu")
    assert [backend.spec for backend in options.lineup.backends] == ["ort-cpu"]


def test_the_sample_of_settings_in_format_1_still_reads(parsed, tmp_path):
    put("pyproject.toml", SETTINGS)
    options, inputs = parsed("run")
    mine = options.lineup.backends[1]
    assert (options.chains[:2], options.only, options.budget, options.seed) == ((("Conv",), ("Pad",)), "valid", 1200, 7)
    assert (len(options.gateways), options.fail_on, options.out) == (2, "refused_valid", tmp_path / "results")
    assert str(tmp_path / "known") in inputs.warnings[0]
    assert (mine.adapter, Path(mine.python).name) == ("ort-cpu", "python3")
    assert (mine.env, mine.options) == ({"OMP_NUM_THREADS": "1"}, {"provider": "XnnpackExecutionProvider"})


def test_settings_may_be_in_any_letter_case_and_their_paths_start_from_their_file(parsed, tmp_path):
    put("pyproject.toml", '[tool.ConvFuzz]\nBackend = "onnx:mine.py"\nBudget = 90\nFail_On = "Wrong-Shape"')
    put("mine.py", "")
    put("inner/notes.txt", "")
    os.chdir("inner")
    options, _ = parsed("run --no-corpus")
    assert (options.budget, options.fail_on) == (90, "wrong_shape")
    assert options.lineup.backends[0].options["module"] == str(tmp_path / "mine.py")


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("budgit = '5s'", "did you mean 'budget'?"),
        ("format = 2\nnovelty = 1", "upgrade convfuzz"),
        ("file = 'elsewhere'", "unknown key 'file'"),
        ("cases = 5\nbudget = '5s'", "not both"),
        ("fail-on = 'crash'\nfail_on = 'hang'", "two keys"),
        ("workers = 0", "must be from 1"),
        ("budget = inf", "takes a time"),
        ("only = 'vaild'", "did you mean 'valid'?"),
        ("fail-on = 'crush'", "did you mean 'crash'?"),
        ("op = 'Convv'", "did you mean 'Conv'?"),
        ("backend = 'ort-cpi'", "did you mean 'ort-cpu'?"),
        ("backend = 'mine'\nbackends.mine = { spec = 'ort-cpu', python = 'no/python' }", "no interpreter"),
        ("backends.mine.options.built = 2026-01-01", "must be in quotes"),
    ],
)
def test_a_bad_setting_names_its_file_and_the_cause(convfuzz, tmp_path, lines, cause):
    put("pyproject.toml", f"[tool.convfuzz]\n{lines}")
    status, output = convfuzz("run --no-corpus")
    assert status == 2
    assert output.startswith(f"convfuzz: {tmp_path / 'pyproject.toml'}: [tool.convfuzz]: ")
    assert cause in output


def test_a_corpus_entry_that_a_typo_keeps_from_matching_gets_a_warning(parsed):
    good = ENTRY.read_text().replace('"feature": "', '"feature": "MaxPool ')
    put("known/a.json", good.replace("1a2b3c", "a"))
    put("known/b.json", good.replace("1a2b3c", "b").replace('"ort-cpu"', '"ort-cpu==1.24.4"'))
    put("known/c.json", good.replace("1a2b3c", "c").replace("MaxPool stride", "MaxPool strde"))
    backend, feature = parsed("run --op Flatten --corpus known")[1].warnings
    assert backend.startswith("known/b.json")
    assert backend.endswith("did you mean 'ort-cpu'?")
    assert feature.endswith("did you mean 'MaxPool stride'?")


def test_replay_never_reads_the_folder_that_it_is_about_to_replace(parsed):
    put("case.json", CASE)
    put("convfuzz-out/replay/findings/earlier/case.json", CASE)
    put("convfuzz-out/run/findings/one/case.json", CASE)
    items = parsed("replay convfuzz-out --no-corpus")[1].items
    assert [item.source for item in items] == ["convfuzz-out/run/findings/one"]


def test_report_reads_the_file_that_it_is_given_and_leaves_its_neighbour_alone(convfuzz):
    put("run/monday.json", RESULTS)
    put("run/results.json", RESULTS.read_text().replace('"cases": 9316', '"cases": 5'))
    before = Path("run/results.json").read_text()
    assert "9,316 cases" in convfuzz("report run/monday.json")[1]
    assert Path("run/results.json").read_text() == before


def test_writing_a_report_again_keeps_fields_that_a_later_release_added(convfuzz):
    put("run/results.json", json.dumps(json.loads(RESULTS.read_text()) | {"novelty": 1}))
    assert [convfuzz("report run")[0] for _ in range(2)] == [1, 1]
    assert json.loads(Path("run/results.json").read_text())["novelty"] == 1


def test_a_page_that_someone_else_wrote_beside_results_is_not_replaced(convfuzz):
    put("results.json", RESULTS)
    put("index.html", "<h1>Our site</h1>")
    before = files()
    status, output = convfuzz("report .")
    assert (status, files()) == (2, before)
    assert "holds other files (index.html)" in output


def test_merging_and_clearing_follow_no_link_and_copy_no_permission(convfuzz):
    put("part/results.json", RESULTS)
    put(f"part/{FINDING}/case.json", CASE)
    put("private/case.json", "mine")
    Path("part", FINDING, "repro.py").symlink_to(Path("private/case.json").absolute())
    Path("part", FINDING).chmod(0o555)
    convfuzz("report part --out merged")
    Path("part", FINDING).chmod(0o755)
    merged = Path("merged", FINDING)
    assert (sorted(os.listdir(merged)), merged.stat().st_mode & 0o200) == (["case.json", "report.md"], 0o200)
    shutil.rmtree(merged)
    merged.symlink_to(Path("private").absolute())
    assert convfuzz("report part --out merged")[0] == 1
    assert (os.listdir("private"), Path("private/case.json").read_text()) == (["case.json"], "mine")


def test_a_checkpoint_of_another_version_is_refused_unread(convfuzz):
    put("run/results.json", RESULTS)
    put("run/.progress.json", '{"in": "a form of its own"}')
    status, output = convfuzz("run --resume --no-corpus --out run")
    assert status == 2
    assert "another version of convfuzz" in output


@pytest.mark.parametrize(
    ("answers", "status", "conclusion"),
    [((Answer.SILENT, Answer.SILENT), 2, "could be judged"), ((Answer.SILENT, Answer.PASSES), 0, "1 of 2")],
)
def test_bisect_clears_only_the_releases_that_it_could_judge(convfuzz, monkeypatch, answers, status, conclusion):
    monkeypatch.setattr(bisecting, "_test", lambda choice, *_: answers[int(choice.version)])
    ending, output = convfuzz(f"bisect {CASE} --releases 0,1")
    assert ending == status
    assert conclusion in output
