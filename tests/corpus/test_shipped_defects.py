import pytest

from convfuzz.corpus.known import SHIPPED, read_corpus
from convfuzz.harness.backends.registry import BUILT_IN
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.triage.identify.causes import Cause
from convfuzz.oracles import Invalid, Valid

CORPORA = [read_corpus(folder) for folder in sorted(SHIPPED.iterdir())]
ENTRIES = [entry for entries, _ in CORPORA for entry in entries]


def test_every_shipped_file_is_an_entry_of_a_built_in_backend_with_a_note():
    assert [problem for _, problems in CORPORA for problem in problems] == []
    assert {"ort-cpu", "torch-cpu"} <= {defect.backend for _, defect in ENTRIES} <= BUILT_IN.keys()
    assert [defect.id for path, defect in ENTRIES if not defect.note or path.stem != defect.id] == []
    assert [defect.id for path, defect in ENTRIES if path.parent.name != defect.backend] == []


@pytest.mark.parametrize("backend", sorted({defect.backend for _, defect in ENTRIES}))
def test_the_oracle_gives_each_entry_its_verdict_and_its_conditions_hold(backend):
    """A feature that is renamed or changes its meaning would silently turn stored defects into new ones."""
    for defect in (defect for _, defect in ENTRIES if defect.backend == backend):
        judged = JudgedCase(defect.case)
        assert Cause.of(defect, backend).predicts(judged), defect.id
        assert isinstance(judged.verdict, Invalid) == bool(defect.rule), defect.id
        assert defect.kind != "refused_valid" or isinstance(judged.verdict, Valid), defect.id
