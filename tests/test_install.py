import ast
import os
import py_compile
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from faulty import results_in
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
LAYERS = ("oracles", "strategies", "corpus", "reports", "harness")
TOP_LEVEL = ("__init__.py", "__main__.py", "convfuzz.py", "py.typed")
PIP = (sys.executable, "-m", "pip", "--quiet")
PACKAGES = sysconfig.get_path("purelib")
OFFLINE = ("--no-deps", "--no-build-isolation", "--no-index")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository of the working tree, in which Python has left some bytecode."""
    folder = tmp_path_factory.mktemp("source")
    for name in *LAYERS, "tests", "benchmarks", "docs":
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", "node_modules"))
    for name in *TOP_LEVEL, "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, folder)
    for command in "init -q", "add .", "-c user.name=test -c user.email=test@example.invalid commit -qm test":
        subprocess.run(["git", *command.split()], cwd=folder, check=True)
    for layer in LAYERS:
        py_compile.compile(folder / layer / "__init__.py", folder / layer / "__pycache__" / "__init__.cpython-311.pyc")
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([*PIP, "wheel", *OFFLINE, source], cwd=folder, check=True)
    (wheel,) = folder.glob("*.whl")
    return wheel


def test_the_wheel_holds_every_file_of_the_package_and_no_other(source, wheel):
    tracked = subprocess.check_output(["git", "ls-files", *TOP_LEVEL, *LAYERS], cwd=source, text=True)
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packed == {f"convfuzz/{name}" for name in tracked.splitlines()}


def campaign_from(requirement, folder):
    site = folder / "site"
    subprocess.run([*PIP, "install", *OFFLINE, "--no-compile", "--target", site, requirement], check=True)
    there = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(site)}, "text": True}
    where = subprocess.check_output([sys.executable, "-c", "import convfuzz; print(convfuzz.__file__)"], **there)
    assert where.startswith(str(site))
    flags = "--backend ort-cpu --op Flatten --cases 50 --seed 3 -n 1 --out out"
    done = subprocess.run([site / "bin" / "convfuzz", "run", *flags.split()], capture_output=True, **there)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return results_in(folder / "out")


def test_a_bare_checkout_runs_on_what_is_there_and_names_what_is_not(source, tmp_path):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": PACKAGES}
    # Without `site`, the editable install of this checkout is out of sight.
    command = "-S -m convfuzz run --backend cuda --backend ort-cpu --op Flatten --cases 20 --no-corpus -n 1 --out"
    done = subprocess.run(
        [sys.executable, *command.split(), tmp_path], cwd=source, env=environment, capture_output=True, text=True
    )
    assert done.returncode in (0, 1), done.stdout + done.stderr
    assert set(results_in(tmp_path)["unavailable"]) == {"ort-cuda", "torch-cuda"}
    assert (tmp_path / "index.html").is_file()


def test_a_wheel_and_a_git_install_run_the_same_campaign(source, wheel, tmp_path):
    from_wheel = campaign_from(wheel, tmp_path / "wheel")
    from_git = campaign_from(f"git+{source.as_uri()}", tmp_path / "git")
    assert from_wheel["cases"] == from_git["cases"] >= 50
    assert from_wheel["replays"] == from_git["replays"] != []
    assert from_wheel["backends"]["ort-cpu"]["operators"] == from_git["backends"]["ort-cpu"]["operators"]


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_package_that_the_source_imports_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [each for name, extra in project["optional-dependencies"].items() if name != "dev" for each in extra]
    requirements = *project["dependencies"], *extras
    declared = {canonicalize_name(Requirement(each).name) for each in requirements}
    imported = {name for layer in LAYERS for path in (ROOT / layer).rglob("*.py") for name in imported_packages(path)}
    providers = packages_distributions()
    undeclared = [
        name
        for name in imported - sys.stdlib_module_names - {"convfuzz"}
        if declared.isdisjoint(map(canonicalize_name, providers.get(name, [name])))
    ]
    assert undeclared == []
