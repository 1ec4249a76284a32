import os
import shutil
from pathlib import Path

import pytest

from convfuzz.corpus.discovery import find_cases
from convfuzz.corpus.formats.case_file import read_case
from convfuzz.corpus.formats.errors import BadInput

SAMPLES = Path(__file__).parent / "samples" / "format-1"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(sample, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (shutil.copytree if (SAMPLES / sample).is_dir() else shutil.copy)(SAMPLES / sample, path)


def sources(*paths):
    return [f"! {found}" if isinstance(found, BadInput) else found.source for found in find_cases(paths)]


def test_every_kind_is_found_in_order_and_spelled_as_given():
    put("entry.json", "мои cases/b.JSON")
    put("test-data", "мои cases/a/deep")
    put("case.json", "мои cases/c/case.json")
    put("case.json", "мои cases/c/other.json")
    inside = ["a/deep", "b.JSON", "c", "c/other.json"]
    assert sources("./мои cases/") == [f"./мои cases/{name}" for name in inside]
    direct = ["мои cases/c/case.json", "мои cases/a/deep/", "мои cases/a/deep/model.onnx"]
    assert sources(*direct) == direct
    assert sources(Path("мои cases/a")) == ["мои cases/a/deep"]


def test_an_output_folder_gives_one_case_per_finding():
    put("test-data", "out/findings/one")
    put("case.json", "out/findings/one/case.json")
    put("case.json", "out/.state/case.json")
    for name in "results.json", "index.html", "._a.json", "findings/one/report.md", "findings/one/package.json":
        Path("out", name).write_text("{}")
    (found,) = find_cases(["out"])
    assert (found.source, found.case) == ("out/findings/one", read_case(SAMPLES / "case.json"))


def test_test_data_brings_its_outputs_and_may_have_a_model_of_another_name():
    put("test-data", "zoo")
    os.rename("zoo/model.onnx", "zoo/Conv-7.ONNX")
    Path("zoo/data.json").write_text('{"rtol": 0.001}')
    (found,) = find_cases(["zoo"])
    assert (found.source, found.outputs["y"].tolist()) == ("zoo", [[[121, 132]]])


def test_later_data_sets_go_by_their_own_folder():
    put("test-data", "three")
    put("test-data/test_data_set_0", "three/test_data_set_2")
    assert sources("three") == ["three", "three/test_data_set_2"]


def test_a_bad_file_does_not_stop_the_others():
    put("case.json", "all/z.json")
    put("test-data/test_data_set_0", "all/d/test_data_set_0")
    put("test-data/model.onnx", "all/e/model.onnx")
    Path("all/a.json").write_text("[")
    os.mkfifo("all/b.json")
    Path("all/c.onnx").write_bytes(b"\xff\xff")
    starts = ["a.json: is truncated", "b.json: is not a regular", "c.onnx: is not an ONNX model", "d: has test data"]
    *problems, last = sources("all")
    for problem, start in zip(problems, [*starts, "e/model.onnx: there is no test_data_set_0"], strict=True):
        assert problem.startswith(f"! all/{start}")
    assert last == "all/z.json"


def test_a_path_without_cases_is_an_error():
    Path("empty/inner").mkdir(parents=True)
    Path("results.json").write_text("{}")
    missing, empty, results = sources("emtpy", "empty", "results.json")
    assert missing == "! emtpy: does not exist; did you mean 'empty'?"
    assert empty.startswith("! empty: holds no case")
    assert "name its folder" in results


def test_links_that_loop_end():
    put("case.json", "top/inner/a.json")
    for name, target in {"up": "..", "here": ".", "self": "self"}.items():
        Path("top/inner", name).symlink_to(target)
    assert sources("top") == ["top/inner/a.json"]


def test_a_file_is_read_only_when_its_case_is_asked_for():
    put("case.json", "top/a.json")
    Path("top/b.json").write_text("unfinished")
    found = find_cases(["top"])
    next(found)
    put("case.json", "top/b.json")
    assert next(found).source == "top/b.json"
