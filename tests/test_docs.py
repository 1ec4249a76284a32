import re
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
API = (ROOT / "docs" / "api.md").read_text()


@pytest.mark.parametrize("section", API.split("\n## ")[1:], ids=lambda section: section.partition("\n")[0])
def test_the_reference_lists_exactly_the_public_names(section):
    module = import_module(section.partition("\n")[0])
    assert sorted(re.findall(r"^\| `(\w+)", section, re.MULTILINE)) == sorted(module.__all__)


def test_the_references_example_runs():
    scope = {}
    exec(re.search(r"```python\n(.*?)```", API, re.DOTALL)[1], scope)
    assert scope["verdict"].outputs["y"].shape == (1, 1, 2)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_between_pages_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists():
            broken.append(path)
        elif anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            broken += [anchor] * (
                anchor not in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            )
    assert not broken
