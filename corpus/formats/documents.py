"""Files as people save them: read within limits, and written whole or not at all."""

import io
import json
import os
import re
import secrets
import stat
import tomllib
from collections import Counter
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any, NoReturn

from .errors import BadInput, quoted
from .spelling import suggestion

MAX_BYTES = 256 << 20
MAX_VALUES = 4_000_000
MAX_DEPTH = 64
MAX_DIGITS = 40
LINE_WIDTH = 120

# Decoding drops one, and a tool that saves a file again may have added another.
_BYTE_ORDER_MARK = "\ufeff"
# The closing quote is optional so that an unterminated string is scanned once.
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')
_NOT_BRACKET = bytes(set(range(256)) - set(b"[]{}"))


def file_size(path: Path) -> int:
    """The size of a regular file. Anything else is refused unopened: a FIFO would block, and a device never ends."""
    try:
        status = os.stat(path)
    except (OSError, ValueError) as error:
        raise unreadable(path, error) from None
    if stat.S_ISDIR(status.st_mode):
        raise BadInput(f"{path}: is a folder, not a file")
    if not stat.S_ISREG(status.st_mode):
        raise BadInput(f"{path}: is not a regular file")
    return status.st_size


def unreadable(path: Path, error: Exception) -> BadInput:
    if not isinstance(error, FileNotFoundError | NotADirectoryError) or os.path.lexists(path):
        return BadInput(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}")
    siblings = []
    with suppress(OSError):
        siblings = os.listdir(path.parent)
    return BadInput(f"{path}: does not exist{suggestion(path.name, siblings, most_listed=0)}")


def visible_children(folder: Path, *, missing_ok: bool = False) -> list[Path]:
    """A folder's entries in order of name, without the hidden ones that editors and operating systems leave."""
    try:
        names = os.listdir(folder)
    except (OSError, ValueError) as error:
        if missing_ok and isinstance(error, FileNotFoundError):
            return []
        raise unreadable(folder, error) from None
    return [folder / name for name in sorted(names) if not name.startswith(".")]


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    size = file_size(path)
    if size > limit:
        raise BadInput(f"{path}: is too large: {size:,} bytes, and the limit is {limit:,}")
    try:
        with open(path, "rb") as file:
            return file.read(size)
    except OSError as error:
        raise unreadable(path, error) from None
    except MemoryError:
        raise BadInput(f"{path}: is too large for the memory that this process may use") from None


def read_toml(path: Path) -> dict[str, Any]:
    data = read_bytes(path)
    try:
        # tomllib takes bare UTF-8 alone, and settings may be saved in any way that a JSON file may.
        text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
        return tomllib.loads(text.lstrip(_BYTE_ORDER_MARK))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path}: is not valid TOML: {error}") from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path), cls=_LimitedDecoder)
    except UnicodeDecodeError as error:
        raise BadInput(f"{path}: is not {error.encoding.upper()} text: {error.reason} at byte {error.start}") from None
    except json.JSONDecodeError as error:
        cut = error.msg.startswith("Unterminated") or error.pos >= len(error.doc.rstrip())
        cause = "is truncated" if cut else "is not valid JSON"
        place = f"at line {error.lineno}, column {error.colno}"
        raise BadInput(f"{path}: {cause}: {error.msg.removesuffix(' at')} {place}") from None
    except ValueError as error:
        raise BadInput(f"{path}: {error}") from None
    except MemoryError:
        raise BadInput(f"{path}: is too large for the memory that this process may use") from None


class _LimitedDecoder(json.JSONDecoder):
    def __init__(self) -> None:
        super().__init__(object_pairs_hook=_object, parse_int=_integer, parse_constant=_constant)

    def decode(self, text: str) -> Any:  # type: ignore[override]
        text = text.lstrip(_BYTE_ORDER_MARK)
        if not text or text.isspace():
            raise ValueError("is empty")
        _check_extent(text)
        return super().decode(text)


def _check_extent(text: str) -> None:
    """Bound what the parser will allocate, before it starts."""
    skeleton, strings = _STRING.subn("", text, count=MAX_VALUES + 1)
    if max(strings, sum(map(skeleton.count, ",[{"))) > MAX_VALUES:
        raise ValueError(f"is too large: it holds more than {MAX_VALUES:,} JSON values")
    brackets = skeleton.encode("ascii", "ignore").translate(None, _NOT_BRACKET)[: 2 * MAX_VALUES]
    depths = accumulate(1 if bracket in b"[{" else -1 for bracket in brackets)
    if any(depth > MAX_DEPTH for depth in depths):
        raise ValueError(f"is nested too deeply: the limit is {MAX_DEPTH} levels")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise ValueError(f"has the key {quoted(key)} twice in one object")
    return members


def _integer(literal: str) -> int:
    if len(literal.lstrip("-")) > MAX_DIGITS:
        raise ValueError(f"holds an integer of more than {MAX_DIGITS} digits")
    return int(literal)


def _constant(literal: str) -> NoReturn:
    raise ValueError(f'is not valid JSON: {literal} is not a JSON number; write it as the string "{float(literal)}"')


def json_text(plain: Any) -> str:
    """Strict JSON for people to read: what fits on a line stays on one, and long lists of numbers are wrapped."""
    return _laid_out(plain, "", LINE_WIDTH) + "\n"


def _laid_out(plain: Any, indent: str, room: int) -> str:
    flat = json.dumps(plain, ensure_ascii=False, allow_nan=False)
    if (len(flat) < room and indent) or not isinstance(plain, dict | list | tuple) or not plain:
        return flat
    inner = indent + "  "
    room = LINE_WIDTH - len(inner)
    if isinstance(plain, dict):
        labelled = ((json.dumps(key, ensure_ascii=False) + ": ", value) for key, value in plain.items())
        lines = [label + _laid_out(value, inner, room - len(label)) for label, value in labelled]
    elif any(isinstance(item, dict | list | tuple) for item in plain):
        lines = [_laid_out(item, inner, room) for item in plain]
    else:
        items = [json.dumps(item, ensure_ascii=False) for item in plain]
        per_line = max(1, room // (max(map(len, items)) + 2))
        lines = [", ".join(items[start : start + per_line]) for start in range(0, len(items), per_line)]
    return f"{flat[0]}\n{inner}" + f",\n{inner}".join(lines) + f"\n{indent}{flat[-1]}"


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace `path` in one step, creating its folder. A failure raises OSError and leaves the old file as it was."""
    # A lone surrogate, as in a file name that is not UTF-8, becomes the escape that JSON has for it.
    data = content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".convfuzz-{secrets.token_hex(8)}.tmp")
    try:
        with open(temporary, "xb") as file:
            file.write(data)
        os.replace(temporary, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            temporary.unlink()
