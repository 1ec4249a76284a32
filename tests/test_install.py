import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from faulty import convfuzz, results_in

ROOT = Path(__file__).parent.parent
LAYERS = ("oracles", "strategies", "corpus", "reports", "harness")
PIP = (sys.executable, "-m", "pip", "--quiet")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository of the working tree's package files."""
    folder = tmp_path_factory.mktemp("source")
    for layer in LAYERS:
        shutil.copytree(ROOT / layer, folder / layer, ignore=shutil.ignore_patterns("__pycache__", "node_modules"))
    for name in "__init__.py", "py.typed", "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, folder)
    for command in "init -q", "add .", "-c user.name=test -c user.email=test@example.invalid commit -qm test":
        subprocess.run(["git", *command.split()], cwd=folder, check=True)
    return folder


def test_a_wheel_built_from_a_git_url_holds_every_file_and_runs_the_same_cases(source, tmp_path):
    subprocess.run(
        [*PIP, "wheel", "--no-deps", "--no-build-isolation", f"git+{source.as_uri()}"], cwd=tmp_path, check=True
    )
    (wheel,) = tmp_path.glob("*.whl")
    files = {
        f"convfuzz/{path.relative_to(source)}"
        for layer in LAYERS
        for path in (source / layer).rglob("*")
        if path.is_file()
    }
    assert files <= set(zipfile.ZipFile(wheel).namelist())

    subprocess.run([*PIP, "install", "--no-deps", "--target", "site", wheel], cwd=tmp_path, check=True)
    installed = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    where = subprocess.check_output(
        [sys.executable, "-c", "import convfuzz; print(convfuzz.__file__)"], env=installed, cwd=tmp_path
    )
    assert where.decode().startswith(str(tmp_path))
    flags = (
        "run",
        "--backend",
        "ort-cpu",
        "--op",
        "Flatten",
        "--op",
        "Conv",
        "--only",
        "valid",
        "--cases",
        100,
        "--seed",
        3,
        "-n",
        1,
    )
    assert convfuzz(*flags, "--out", "wheel", cwd=tmp_path, env=installed).returncode == 0
    convfuzz(*flags, "--out", "checkout", cwd=tmp_path)
    assert (tmp_path / "wheel" / ".digests").read_bytes() == (tmp_path / "checkout" / ".digests").read_bytes()
    assert results_in(tmp_path / "wheel")["replays"]
