import pytest

from convfuzz.corpus.known import SHIPPED, read_corpus
from convfuzz.harness.judging import Subject
from convfuzz.harness.registry import BUILT_IN
from convfuzz.harness.triage.causes import Cause
from convfuzz.oracles import Invalid, Valid

ENTRIES, PROBLEMS = read_corpus(SHIPPED)


def test_every_shipped_file_is_an_entry_of_a_built_in_backend_with_a_note():
    assert not PROBLEMS
    assert {"ort-cpu", "torch-cpu"} <= {defect.backend for _, defect in ENTRIES} <= BUILT_IN.keys()
    assert [defect.id for path, defect in ENTRIES if not defect.note or path.stem != defect.id] == []


@pytest.mark.parametrize("backend", sorted({defect.backend for _, defect in ENTRIES}))
def test_the_oracle_gives_each_entry_its_verdict_and_its_conditions_hold(backend):
    """A feature that is renamed or changes its meaning would silently turn stored defects into new ones."""
    for defect in (defect for _, defect in ENTRIES if defect.backend == backend):
        subject = Subject(defect.case)
        assert Cause.of(defect, backend).predicts(subject), defect.id
        assert isinstance(subject.verdict, Invalid) == bool(defect.rule), defect.id
        assert defect.kind != "refused_valid" or isinstance(subject.verdict, Valid), defect.id
