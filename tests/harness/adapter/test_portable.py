"""What a reproducer carries of a user's project. test_fn_backend.py runs such scripts."""

import ast

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from convfuzz.harness.adapter import Outcome, Symptom, Variant
from convfuzz.harness.adapter.portable import project_of
from convfuzz.harness.adapter.script import text_literal


@pytest.fixture
def project(tmp_path, monkeypatch):
    files = {
        "kernels/conv.py": "import numpy, tiles\ndef f():\n    from common.sizes import out\n",
        "kernels/tiles.py": "",
        "kernels/unused.py": "",
        "common/__init__.py": "",
        "common/sizes.py": "from . import floor\nfrom ... import beyond\n",
        "common/floor.py": "not Python!",
        "big/__init__.py": "#" * 300_000,
        "wrapper.py": "import big",
    }
    for name, text in files.items():
        (tmp_path / "my project" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "my project" / name).write_text(text)
    monkeypatch.chdir(tmp_path / "my project")
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path / "my project"


@pytest.mark.parametrize(
    ("source", "library", "carried"),
    [
        (None, "kernels/conv.py", "common/__init__ common/floor common/sizes kernels/conv kernels/tiles"),
        ("common.sizes", "common/sizes.py", "common/__init__ common/floor common/sizes"),
        (None, "wrapper.py", "wrapper"),
        ("wrapper", ".venv/lib/site-packages/wrapper.py", ""),
    ],
)
def test_it_carries_what_the_file_imports_from_the_project(project, source, library, carried):
    found = project_of(source or str(project / library), {"library": str(project / library)}, {})
    assert sorted(found.sources) == [f"{name}.py" for name in carried.split()]


def test_no_variable_or_message_keeps_an_absolute_path(project):
    env = {
        "MODE": "a/b,{x}",
        "LD_PRELOAD": "/usr/lib/x86_64-linux-gnu/libasan.so.8",
        "LD_LIBRARY_PATH": f"{project}/build:{project.parent}/lib",
        "FLAGS": "--dump=/opt/rt/logs --fast",
    }
    found = project_of(str(project / "wrapper.py"), {}, env)
    assert found.plain_env == {"MODE": "a/b,{x}", "LD_PRELOAD": "libasan.so.8"}
    assert found.placed_env == {"LD_LIBRARY_PATH": "{root}/build:{home}/lib", "FLAGS": "--dump={elsewhere}/logs --fast"}
    outcome = Outcome("rejected", message=f"Error: 1 / 2 in {project}/k.py (/opt/rt/conv.cc:7)")
    symptom = found.scrubbed(Symptom("refused_valid", Variant("plain"), outcome, "", {}))
    assert symptom.outcome.message == "Error: 1 / 2 in .../k.py (.../conv.cc:7)"


@given(st.lists(st.sampled_from([b"'", b"'''", b"\\", b"\n", b"\r", b"\0", b"\xff", "é".encode()])).map(b"".join))
@example(b"''''\\'")
def test_a_carried_file_comes_back_byte_for_byte(content):
    assert ast.literal_eval(text_literal(content)).encode(errors="surrogateescape") == content
