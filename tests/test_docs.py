import re
from importlib import import_module

import pytest
from doc_blocks import PAGES, ROOT

API = (ROOT / "docs" / "api.md").read_text()


@pytest.mark.parametrize("section", API.split("\n## ")[1:], ids=lambda section: section.partition("\n")[0])
def test_the_reference_lists_exactly_the_public_names(section):
    module = import_module(section.partition("\n")[0])
    assert sorted(re.findall(r"^\| `(\w+)", section, re.MULTILINE)) == sorted(module.__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_between_pages_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists():
            broken.append(path)
        elif anchor and anchor not in anchors_in(target):
            broken.append(anchor)
    assert not broken


def anchors_in(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
