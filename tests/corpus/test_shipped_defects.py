import re
import runpy
from collections import defaultdict
from pathlib import Path

import pytest

from convfuzz.corpus.known import SHIPPED, read_corpus
from convfuzz.harness.backends.registry import BUILT_IN
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.triage.identify.diagnosis import SWITCH
from convfuzz.harness.triage.identify.measures import Measures
from convfuzz.oracles import Invalid, Rule, Valid
from convfuzz.strategies.catalog import chain_of, is_graph

HERE = Path(__file__).parent
CORPORA = [read_corpus(folder) for folder in sorted(SHIPPED.iterdir())]
ENTRIES = [entry for entries, _ in CORPORA for entry in entries]
DEFECTS = [defect for _, defect in ENTRIES]


def test_every_shipped_file_is_an_entry_of_a_built_in_backend_with_a_cause_and_a_note():
    assert [problem for _, problems in CORPORA for problem in problems] == []
    assert {"ort-cpu", "torch-cpu"} <= {defect.backend for defect in DEFECTS} <= BUILT_IN.keys()
    assert [defect.id for defect in DEFECTS if not (defect.cause and defect.note)] == []
    assert [defect.id for path, defect in ENTRIES if (path.parent.name, path.stem) != (defect.backend, defect.id)] == []
    # A run picks other backends' entries by their names.
    unnamed = [each for each in DEFECTS if {op.lower() for op in chain_of(each.case)}.isdisjoint(each.id.split("-"))]
    assert [each.id for each in unnamed if not is_graph(each.case)] == []


def test_titles_are_short_and_in_the_runtimes_own_words():
    private = "|".join([*(rule.value for rule in Rule), "absurd", "not matter", "window count", "grey zone"])
    not_torchs = r"opset|auto_pad|SAME_|\b(Conv|Pad|\w+Pool|SpaceToDepth|DepthToSpace|Im2Col|Col2Im)"
    assert [defect.id for defect in DEFECTS if not 0 < len(defect.summary) <= 140] == []
    assert [defect.summary for defect in DEFECTS if re.search(private, defect.summary)] == []
    torch = [defect.summary for defect in DEFECTS if defect.backend.startswith("torch")]
    assert [title for title in torch if re.search(not_torchs, title)] == []


@pytest.mark.parametrize("backend", sorted({defect.backend for defect in DEFECTS}))
def test_the_oracle_gives_each_entry_its_verdict_and_what_it_says_of_its_case_is_true(backend):
    """A cure that is renamed or changes its meaning would silently turn stored defects into new ones."""
    for defect in (defect for defect in DEFECTS if defect.backend == backend):
        judged = JudgedCase(defect.case)
        assert isinstance(judged.verdict, Invalid) == bool(defect.rule), defect.id
        assert defect.rule is None or defect.rule in judged.rules, defect.id
        assert defect.kind != "refused_valid" or isinstance(judged.verdict, Valid), defect.id
        assert [each for each in defect.conditions if not each.holds(judged.features)] == [], defect.id
        measures = Measures(judged)
        needs = [each for each in (*(defect.cures or ()), *defect.limits) if each.feature != SWITCH]
        assert [each for each in needs if not each.holds(measures)] == [], defect.id


def test_every_released_id_still_names_an_entry():
    """Users' corpora, links and commands hold these ids. Only those of false alarms were withdrawn."""
    released = set((HERE / "samples" / "shipped-ids.txt").read_text().split())
    assert released - {defect.id for defect in DEFECTS} == set()


def test_a_cause_has_one_backend_one_note_and_one_range_of_releases():
    described = defaultdict(set)
    for defect in DEFECTS:
        described[defect.cause].add((defect.backend, defect.note, defect.versions))
    assert [cause for cause, ways in described.items() if len(ways) > 1] == []


def test_an_id_leads_to_one_cause():
    causes = defaultdict(set)
    for defect in DEFECTS:
        for name in defect.id, defect.cause, *defect.aliases:
            causes[name].add(defect.cause)
    assert [name for name, found in causes.items() if len(found) > 1] == []


def test_the_page_of_defects_shows_the_corpus_as_it_is():
    generator = runpy.run_path(str(HERE.parents[1] / "docs" / "generate_defects.py"))
    page = generator["PAGE"].read_text(encoding="utf-8")
    assert page == generator["page"](), "run `make docs`"
    assert [defect.cause for defect in DEFECTS if f"`{defect.cause}`" not in page] == []
