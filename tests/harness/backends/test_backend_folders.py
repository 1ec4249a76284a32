from pathlib import Path

import pytest

from convfuzz.harness import backends

FOLDERS = sorted(path.parent for path in Path(backends.__file__).parent.glob("*/__init__.py"))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_backend_has_the_parts_that_the_manual_lists(folder):
    parts = {"adapter.py", "limits.py", "messages.py", "reproducers.py", "templates", "worker"}
    assert parts <= {path.name for path in folder.iterdir()}
