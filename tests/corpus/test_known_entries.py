from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from convfuzz.corpus.conditions import Condition
from convfuzz.corpus.formats.case_file import case_text, read_case
from convfuzz.corpus.formats.errors import BadInput
from convfuzz.corpus.known import Defect, read_corpus, read_defect, write_defect
from convfuzz.oracles import Case, Node, Tensor

SAMPLE = Path(__file__).parent / "samples" / "format-1" / "entry.json"
DEFECT = Defect(
    id="ort-cpu-maxpool-accepted-invalid-1a2b3c",
    backend="ort-cpu",
    kind="accepted_invalid",
    ops=("MaxPool",),
    rule="stride-positive",
    conditions=(Condition("stride", least=0, most=0), Condition("dtype", among=("float32",))),
    versions=">=1.20,<1.28",
    summary="A sample of the format, not a real defect.",
    note="A note.",
    link="https://example.com/1",
    signature="SIGFPE",
    flaky=True,
    case=Case(
        (Node("MaxPool", ("x",), attrs={"kernel_shape": (1,), "strides": (0,)}),),
        {"x": Tensor(np.float32([[[1]]]))},
        17,
    ),
)


def test_the_sample_of_format_1_still_reads():
    assert read_defect(SAMPLE) == DEFECT


def test_an_entry_comes_back_and_is_a_case_file_too(tmp_path):
    path = write_defect(tmp_path / "defects", DEFECT)
    assert path == tmp_path / "defects" / f"{DEFECT.id}.json"
    assert read_corpus(path.parent) == ([(path, DEFECT)], [])
    assert read_case(path) == DEFECT.case


@pytest.mark.parametrize(
    ("versions", "version", "affected"),
    [
        ("", "", True),
        ("", "a nightly", True),
        (">=1", "", False),
        (">=1", "a nightly", False),
        ("==2.13.0", "2.13.0+cpu", True),
        ("<=2.13.0", "2.13.0+cpu", True),
        ("==2.13.0+cpu", "2.13.0+cu128", False),
        ("==2.13.0+cpu", "2.13.0+cpu", True),
        (">=2.13", "2.13.0a0+git1234567", True),
        ("<1.28", "1.28.0.dev20260101", False),
        ("<1.28.0.dev20260201", "1.28.0.dev20260101", True),
        (">=1.20,<1.28", "1.9.0", False),
        ("==20.08", "20.8", True),
    ],
)
def test_which_builds_are_affected(versions, version, affected):
    assert replace(DEFECT, versions=versions).affects(version) is affected


@pytest.mark.parametrize("name", ["", "../up", "a/b", ".hidden", "-flag", "a\n", "x" * 300])
def test_an_unsafe_id_writes_nothing(tmp_path, name):
    with pytest.raises(BadInput, match="not a safe file name"):
        write_defect(tmp_path / "defects", replace(DEFECT, id=name))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('">=1.20,<1.28"', '"1.20 to 1.27"', "defect.versions: .* not a version specifier"),
        ('"accepted_invalid"', '"accepts_invalid"', "did you mean 'accepted_invalid'"),
        ('"stride-positive"', '"strides-positive"', "did you mean 'stride-positive'"),
        ('["MaxPool"]', '["MaxPol"]', "did you mean 'MaxPool'"),
        ('"conditions"', '"condition"', "did you mean 'conditions'"),
        ('"least"', '"lest"', r"defect.conditions\[0\]: .*did you mean 'least'"),
    ],
)
def test_a_typo_that_would_change_what_is_known_is_refused(tmp_path, old, new, cause):
    (tmp_path / "a.json").write_text(SAMPLE.read_text().replace(old, new))
    with pytest.raises(BadInput, match=cause):
        read_defect(tmp_path / "a.json")


def test_names_may_be_in_another_letter_case(tmp_path):
    text = SAMPLE.read_text()
    for name in "ort-cpu", "accepted_invalid", "MaxPool", "stride-positive", "defect":
        text = text.replace(f'"{name}"', f'"{name.upper()}"')
    (tmp_path / "A.JSON").write_text(text, "utf-16")
    assert read_corpus(tmp_path) == ([(tmp_path / "A.JSON", DEFECT)], [])


def test_bad_files_are_reported_beside_the_good_ones(tmp_path):
    good = write_defect(tmp_path, DEFECT)
    for name, text in {"a.json": "{", "b.json": case_text(DEFECT.case), "z.json": good.read_text()}.items():
        (tmp_path / name).write_text(text)
    for name in "README.md", "._a.json":
        (tmp_path / name).write_text("not an entry")
    entries, problems = read_corpus(tmp_path)
    assert entries == [(good, DEFECT)]
    for problem, cause in zip(problems, ["is truncated", "not a corpus entry", "repeats the id"], strict=True):
        assert cause in str(problem)


def test_an_absent_folder_is_an_empty_corpus_but_a_file_is_not(tmp_path):
    assert read_corpus(tmp_path / "defects") == ([], [])
    assert "Not a directory" in str(read_corpus(SAMPLE)[1][0])
