"""Every code block of the README and the docs is read from its page and tried, as a reader would try it."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from glob import glob
from pathlib import Path
from xml.etree import ElementTree

import onnx
import pytest
from doc_blocks import ROOT, blocks, run_script
from faulty import conv, results_in

from convfuzz.corpus import read_case, to_model
from convfuzz.harness.backends.registry import BUILT_IN
from convfuzz.strategies import valid_cases

BLOCKS = list(blocks())
SHELLS = "sh", "console"
MAKEFILE = (ROOT / "Makefile").read_text()
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
EXTRAS = PYPROJECT["project"]["optional-dependencies"]
(MY_BACKEND,) = (block.text for block in BLOCKS if block.text.startswith("# my_backend.py"))
(MY_KERNELS,) = (block.text for block in BLOCKS if block.text.startswith("# my_kernels.py"))
EARLIER_RUN = "convfuzz-out/run"

# Other releases, optional backends, a C++ compiler, and the benchmarks.
NEEDS_EXTRAS = re.compile(r"\w==\d|bisect|acl-|ort-web|openvino|opencv|jax-|litert|\btract|torch-compile|benchmarks/")

# An example is cut down by replacing its sizes and hosts, and then adding each of the small flags that it lacks.
CASES = "16"
SMALLER = {
    r"--budget \d+[smh]\b|--cases \d+": f"--cases {CASES}",
    r"-n \d+": "-n 1",
    r"--seeds( \d+)+": "--seeds 1",
    r"(\d+\*)?ssh=[\w.@-]+": "popen",
    r"(?<=[@=])/[\w/]+/python\b": sys.executable,
}
ON_ANY_BACKEND = re.compile(r"--(shard|tx|like|previous|resume)\b")
"""Importing torch takes longer than such an example. The others try the default backends."""
SMALL_RUN = {"--cases": CASES, "--op": "Flatten", "--only": "valid", "-n": "1"}
SMALL_FLAGS = {
    r"convfuzz run": SMALL_RUN | {"--seed": "1", "--out": "out"},
    r"convfuzz (replay|check|sweep)": {"-n": "1", "--out": "out"},
    r"python benchmarks/(detection|soak)(?!.*--score)": SMALL_RUN,
    r"python benchmarks/masking": {"--cases": "60", "--seeds": "1", "--fault": "a pointwise path is wrong"},
    r"python benchmarks/reach": {"--cases": "50"},
    r"python benchmarks/speed": {"--cases": CASES, "--rounds": "1"},
}


def example(block, text, *arguments):
    marks = [pytest.mark.extras] if NEEDS_EXTRAS.search(text) else []
    return pytest.param(*arguments, id=block.place + ("-extras" if marks else ""), marks=marks)


def written_in(language):
    return [example(block, block.text, block.text) for block in BLOCKS if block.language == language]


def shell_sessions():
    """A block's commands run in order in one folder; those that need extras do so in a test of their own."""
    for block in BLOCKS:
        if block.language in SHELLS:
            extra = [command for command in block.commands if NEEDS_EXTRAS.search(command[0])]
            plain = [command for command in block.commands if command not in extra]
            for commands in filter(None, (plain, extra)):
                yield example(block, commands[0][0], commands)


@pytest.fixture
def folder(tmp_path):
    """A checkout that also holds what the examples suppose their reader has."""
    folder = tmp_path / "checkout"
    folder.mkdir()
    for name in "benchmarks", "corpus", "docs":
        (folder / name).symlink_to(ROOT / name)
    (folder / "my_backend.py").write_text(MY_BACKEND)
    (folder / "my_kernels.py").write_text(MY_KERNELS)
    (folder / "pyproject.toml").write_text('[tool.convfuzz.backends.mine]\nspec = "ort-cpu"\n')
    return folder


def write_model(command, folder):
    """A Conv with the symbolic sizes that the command gives."""
    model = to_model(conv())
    for axis, name in enumerate(re.findall(r"--dim (\w+)=", command)):
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = name
    onnx.save(model, folder / "model.onnx")


@pytest.fixture(scope="module")
def earlier_run(tmp_path_factory):
    """A run with one new finding, which is in a check of onnxruntime's and so the same on any processor."""
    out = tmp_path_factory.mktemp("earlier")
    (entry,) = ROOT.glob("corpus/defects/ort-cpu/ort-cpu-flatten-accepted-invalid-*.json")
    words = ["convfuzz", "replay", str(entry), "--backend", "ort-cpu", "--no-corpus", "-n", "1", "--out", "run"]
    status, output = run_script(words, out)
    assert status == 1, output
    return out / "run"


def cut_down(line):
    """Triage would cost the most, so Flatten, which runtimes get right, stands in for the operators that are named.

    A reader's own backend may lack it. That keeps its operators, and is spared other runtimes' defects instead.
    """
    valid_cases(*re.findall(r"--op (\S+)", line))  # Refuses an unknown name.
    line = re.sub(r"--backend (onnx|fn):\S+", r"\g<0> --no-corpus", line)
    if "--backend fn:" in line and "--op" not in line:
        line = line.replace("--no-corpus", "--no-corpus --op Conv")
    if not re.search("(onnx|fn):", line):
        line = re.sub(r"--op \S+", "--op Flatten", line)
    for pattern, replacement in SMALLER.items():
        line = re.sub(pattern, replacement, line)
    words = shlex.split(line, comments=True)
    if ON_ANY_BACKEND.search(line) and "--backend" not in words:
        words += ["--backend", "ort-cpu"]
    if "--like" in words:
        words += ["--op", "Conv", "--no-corpus"]  # The model has no Flatten.
    for pattern, flags in SMALL_FLAGS.items():
        for flag, value in flags.items():
            if re.match(pattern, line) and flag not in words:
                words += [flag, value]
    assert not re.search("(ssh|socket)=", line), "no test may contact another host"
    return words


def expanded(words, folder):
    for word in words:
        if "*" in word:
            paths = sorted(glob(word, root_dir=folder))
            assert paths, f"{word} matches nothing"
            yield from paths
        else:
            yield word


def try_command(words, folder):
    """Run a command, or check what can be checked of one that would change this machine. Returns its output."""
    match words:
        case ["make", target]:
            assert re.search(rf"^{target}:", MAKEFILE, re.MULTILINE)
        case ["pip", "install", "../convfuzz"] | ["uv", "add", "--dev", "../convfuzz"]:
            assert PYPROJECT["project"]["name"] == "convfuzz"  # test_install.py installs it.
        case ["pip", "install", requirement]:
            assert requirement in (f".[{extra}]" for extra in EXTRAS)
        case ["sudo", "apt" | "apt-get", "install", *packages]:
            assert set(packages) <= set(re.findall(r"[\w+-]+", MAKEFILE)), "`make setup-all` installs other packages"
        case ["python", "-m", "convfuzz", *arguments]:
            return try_convfuzz(["convfuzz", *arguments], folder)
        case ["python", *arguments]:
            done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True, timeout=600)
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout
        case ["convfuzz", *_]:
            return try_convfuzz(words, folder)
        case _:
            pytest.fail(f"this test does not know how to try `{shlex.join(words)}`")
    return ""


def try_convfuzz(words, folder):
    on_a_gpu = re.findall(r"[\w-]*cuda", " ".join(words))
    if on_a_gpu:
        assert set(on_a_gpu) <= {"cuda", *BUILT_IN}
        words = [*words, "--help"]  # The other flags are parsed first.
    status, output = run_script(words, folder)
    if "--out" in words and not on_a_gpu:
        # Which defects a runtime has differs by processor.
        assert status in ((0,) if "fn:my_kernels.py" in words else (0, 1)), output
        results = results_in(folder / words[words.index("--out") + 1])
        assert any(backend["executions"] for backend in results["backends"].values()), output
    else:
        assert status == 0, output
    return output


def test_every_block_is_in_a_language_that_is_tried_or_says_that_it_is_text():
    known = *SHELLS, "python", "toml", "json", "yaml", "text"  # test_github_action.py has the workflows.
    assert [block.place for block in BLOCKS if block.language not in known] == []


@pytest.mark.parametrize("commands", list(shell_sessions()))
def test_commands_run(commands, folder, request):
    placeholders = {"DIR": EARLIER_RUN, "URL": "https://example.invalid/issues/1"}
    if any(EARLIER_RUN in line or "DIR" in line for line, _ in commands):
        shutil.copytree(request.getfixturevalue("earlier_run"), folder / EARLIER_RUN)
        placeholders["ID"] = results_in(folder / EARLIER_RUN)["findings"][0]["id"]
    for line, shown in commands:
        write_model(line, folder)
        words = [placeholders.get(word, word) for word in expanded(cut_down(line), folder)]
        output = try_command(words, folder)
        assert [text for text in shown if text != "..." and text not in output] == [], output


@pytest.mark.parametrize("source", written_in("python"))
def test_python_runs_and_its_tests_pass_or_report_findings(source, folder):
    (folder / "example.py").write_text(source)
    status, output = run_script(["pytest", "example.py", "--junit-xml=junit.xml", "--convfuzz-cases", CASES], folder)
    if not re.search(r"\btest_", source):
        assert status == pytest.ExitCode.NO_TESTS_COLLECTED, output
        return
    assert status in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED), output
    for outcome in ElementTree.parse(folder / "junit.xml").iterfind(".//testcase/*"):
        assert "repro.py" in outcome.text, output


@pytest.mark.parametrize("text", written_in("json"))
def test_json_is_read_as_a_case(text, folder):
    (folder / "case.json").write_text(text)
    onnx.shape_inference.infer_shapes(to_model(read_case(folder / "case.json")), check_type=True, strict_mode=True)


@pytest.mark.parametrize("text", written_in("toml"))
def test_toml_is_used_as_a_pyproject(text, folder):
    (folder / "pyproject.toml").write_text(text)
    match tomllib.loads(text):
        case {"project": {"entry-points": groups}}:
            try_convfuzz(["convfuzz", "backends", *install(groups, folder)], folder)
        case {"tool": {"convfuzz": {"backends": named}}}:
            for name, table in named.items():
                try_named_backend(name, table, folder)
        case {"tool": {"convfuzz": settings}}:
            valid_cases(*settings.get("op", []))
            try_convfuzz(cut_down("convfuzz run"), folder)
        case _:
            pytest.fail("this test does not know how to use these tables")


def install(groups, folder):
    """Make a package with these entry points, each of which leads to `my_backend.py`. Returns their names."""
    ((group, modules),) = groups.items()
    package = folder / "site" / "example-1.0.dist-info"
    package.mkdir(parents=True)
    lines = [f"[{group}]", *(f"{name} = {module}" for name, module in modules.items())]
    (package / "entry_points.txt").write_text("\n".join(lines))
    for module in modules.values():
        path = folder.joinpath(*module.split(".")).with_suffix(".py")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(MY_BACKEND)
    return list(modules)


def try_named_backend(name, table, folder):
    """It starts, or else lacks only the reader's own build: the reason then names the value of an option."""
    if "python" in table:
        python = (folder / table["python"]).resolve()
        assert python.is_relative_to(folder.parent), "give a relative path, so that the test can put a Python there"
        python.parent.mkdir(parents=True)
        python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
        python.chmod(0o755)
    status, output = run_script(["convfuzz", "backends", name], folder)
    if status != 0:
        values = [value for value in table.get("options", {}).values() if isinstance(value, str)]
        assert status == 2, output
        assert any(str(Path(value).expanduser()) in output for value in values), output
