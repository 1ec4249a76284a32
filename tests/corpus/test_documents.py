import json
import os
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from convfuzz.corpus.formats import documents
from convfuzz.corpus.formats.documents import json_text, read_json, read_toml, write_atomically
from convfuzz.corpus.formats.errors import BadInput

DOCUMENT = {"name": "свёртка 畳み込み", "sizes": [1, 2.5, None, True], "text": 'a "[quoted]" \\'}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff", "\ufeff\ufeff"], ids=["bare", "marked", "marked twice"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"], ids=["lf", "crlf", "cr"])
def test_every_encoding_and_line_ending_reads_alike(tmp_path, encoding, mark, newline):
    text = json.dumps(DOCUMENT, indent=1, ensure_ascii=False)
    path = tmp_path / "мой файл.json"
    path.write_bytes((mark + text.replace("\n", newline)).encode(encoding))
    assert read_json(path) == DOCUMENT
    path.write_bytes(f'{mark}[table]{newline}name = "свёртка"{newline}'.encode(encoding))
    assert read_toml(path) == {"table": {"name": "свёртка"}}


REFUSALS = {
    "is empty": b" \n",
    "is truncated: Expecting": b'{"a": [1, 2',
    "is truncated: Unterminated": b'{"a": "' + b'\\"' * 200_000,
    "is not valid JSON: .* line 2, column 1": b'{"a": 1,\n]}',
    "is not valid JSON: Extra data": b"{} {}",
    "key 'a' twice": b'{"b": {"a": 1, "a": 2}}',
    "nested too deeply": b"[" * 100_000,
    "more than 40 digits": b"1" * 100_000,
    'NaN .* the string "nan"': b"[NaN]",
    "is not UTF-8 text": b'"\xff"',
    "is not UTF-16.* text": "{}".encode("utf-16")[:-1],
    "more than 4,000,000 JSON values": b"[" + b"[]," * 2_000_001,
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_bad_document_is_refused_with_its_name_and_the_cause(tmp_path, cause):
    path = tmp_path / "bad.json"
    path.write_bytes(REFUSALS[cause])
    with pytest.raises(BadInput, match=rf"bad\.json: .*{cause}"):
        read_json(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_depth_limit_is_exact_and_ignores_brackets_in_strings(tmp_path, encoding):
    path = tmp_path / "deep.json"
    # In UTF-16, one byte of the bullet is a quotation mark's.
    text = "[" * documents.MAX_DEPTH + '"•[[\\"[["' + "]" * documents.MAX_DEPTH
    path.write_text(text, encoding)
    assert read_json(path) == json.loads(text)
    path.write_text(f"[{text}]", encoding)
    with pytest.raises(BadInput, match="nested too deeply"):
        read_json(path)


def test_what_is_not_a_file_of_a_sane_size_is_refused_unread(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "loop").symlink_to("loop")
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(documents.MAX_BYTES + 1)
    causes = {"fifo": "not a regular file", "huge": "too large", "loop": "cannot be read", "absent": "does not exist"}
    for name, cause in {**causes, ".": "is a folder", os.devnull: "not a regular file"}.items():
        with pytest.raises(BadInput, match=cause):
            read_json(tmp_path / name)


def test_a_written_file_has_ordinary_permissions_and_no_companion(tmp_path):
    path = tmp_path / "new" / "file"
    write_atomically(path, "é")
    (tmp_path / "plain").touch()
    assert path.read_bytes() == "é".encode()
    assert stat.S_IMODE(path.stat().st_mode) == stat.S_IMODE((tmp_path / "plain").stat().st_mode)
    write_atomically(path, b"\0")
    assert path.read_bytes() == b"\0"
    assert list(path.parent.iterdir()) == [path]


def test_a_failed_write_names_the_file_and_leaves_everything_as_it_was(tmp_path):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / "mine").write_text("kept")
    with pytest.raises(OSError, match="taken"):
        write_atomically(tmp_path / "taken", "new")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["mine", "taken"]


def test_a_file_name_that_is_not_utf8_survives_in_a_document(tmp_path):
    document = {"source": os.fsdecode(b"caf\xe9.json")}
    write_atomically(tmp_path / "a.json", json_text(document))
    assert read_json(tmp_path / "a.json") == document


@given(
    st.recursive(
        st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
        lambda inner: st.lists(inner, max_size=40) | st.dictionaries(st.text(), inner),
    )
)
def test_laid_out_text_is_the_same_json(plain):
    assert json.loads(json_text(plain)) == plain
