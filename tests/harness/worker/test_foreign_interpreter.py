"""A worker needs nothing in its interpreter but NumPy and its runtime."""

import subprocess
import sysconfig
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from onnx_cases import conv, quantise, running, trial

from convfuzz.harness.adapter.base import Build
from convfuzz.harness.backends.ort.cpu import OrtCpu


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    for installed in map(distribution, ("numpy", "onnxruntime")):
        for name in {file.parts[0] for file in installed.files} - {".."}:
            (packages / name).symlink_to(installed.locate_file(name))
    return str(folder / "bin" / "python")


@pytest.mark.parametrize("module", ["convfuzz", "pydantic", "ml_dtypes", "onnx"])
def test_the_bare_interpreter_lacks_what_the_harness_needs(bare_python, module):
    done = subprocess.run([bare_python, "-I", "-c", f"import {module}"], capture_output=True, text=True)
    assert "ModuleNotFoundError" in done.stderr


def test_a_worker_runs_every_variant_in_a_bare_interpreter(bare_python):
    with running(OrtCpu(Build(python=bare_python, env={"PYTHONPATH": ""}))) as backend:
        assert backend.details["library"].startswith(str(Path(bare_python).parents[1]))
        assert trial(backend, conv()).result == "pass"
        assert trial(backend, quantise("int4")).result == "pass"
