"""Nested dataclasses to and from plain JSON types. Each type's converters are compiled once."""

import dataclasses
import math
import operator
from collections.abc import Callable, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from .errors import Mismatch, quoted
from .spelling import spelled

T = TypeVar("T")
Convert = Callable[[Any], Any]


def to_plain(obj: Any) -> Any:
    """A dataclass, or a list or dict of them, as built-in types alone: NumPy scalars and enums do not survive."""
    cls: Any = type(obj)
    if dataclasses.is_dataclass(obj):
        return _writer(cls)(obj)
    if isinstance(obj, list | tuple):
        return [to_plain(item) for item in obj]
    if isinstance(obj, dict):
        return {key: to_plain(value) for key, value in obj.items()}
    return obj


def from_plain(cls: type[T], plain: Any, where: str = "", *, strict: bool = False) -> T:
    """Build `cls`, filling in defaults. Unknown keys are ignored, or refused if `strict`."""
    try:
        built: T = _reader(cls, strict)(plain)  # type: ignore[arg-type]
    except Mismatch as mismatch:
        raise mismatch.bad_input(where) from None
    return built


def check_format(plain: Any, newest: int) -> None:
    """Call this first, since a later format may differ in everything else."""
    members = plain.items() if isinstance(plain, dict) else ()
    version = next((value for key, value in members if key.casefold() == "format"), newest)
    if type(version) in (int, float) and version > newest:
        raise Mismatch(f"is in format {version}, and this convfuzz reads format {newest}; upgrade convfuzz")
    if version != newest:
        raise Mismatch(f"expected {newest}, found {quoted(version)}", "format")


def is_whole(plain: Any) -> bool:
    """Whether a JSON value is an integer. A float from 2^53 up is not: some other tool may have rounded it."""
    return type(plain) is int or (type(plain) is float and plain.is_integer() and abs(plain) < 2**53)


def _optional(hint: Any) -> Any:
    (inner,) = (member for member in get_args(hint) if member is not NoneType)
    return inner


def _field_hints(cls: Any) -> dict[str, Any]:
    hints = get_type_hints(cls)
    return {field.name: hints[field.name] for field in dataclasses.fields(cls) if field.init}


@cache
def _writer(hint: Any) -> Convert:
    origin, args = get_origin(hint), get_args(hint)
    if dataclasses.is_dataclass(hint):
        fields = [(name, _writer(inner)) for name, inner in _field_hints(hint).items()]
        return lambda obj: {name: write(getattr(obj, name)) for name, write in fields}
    if origin in (Union, UnionType):
        write = _writer(_optional(hint))
        return lambda obj: None if obj is None else write(obj)
    if origin is tuple and ... not in args:
        members = [_writer(arg) for arg in args]
        return lambda obj: [write(item) for write, item in zip(members, obj, strict=True)]
    if origin in (list, tuple):
        write = _writer(args[0])
        return lambda obj: list(map(write, obj))
    if origin in (dict, Mapping):
        write = _writer(args[1])
        return lambda obj: {str(key): write(value) for key, value in obj.items()}
    if origin is Literal:
        return _writer(type(args[0]))  # type: ignore[arg-type]
    if hint in (str, float, bool):
        return hint  # type: ignore[no-any-return]
    if hint is int:
        return lambda obj: int(operator.index(obj))
    if hint is Any:
        return to_plain
    raise TypeError(f"{hint} has no plain form")


@cache
def _reader(hint: Any, strict: bool) -> Convert:
    origin, args = get_origin(hint), get_args(hint)
    if dataclasses.is_dataclass(hint):
        return _record_reader(hint, strict)
    if origin in (Union, UnionType):
        read = _reader(_optional(hint), strict)
        return lambda plain: None if plain is None else read(plain)
    if origin is tuple and ... not in args:
        return _tuple_reader([_reader(arg, strict) for arg in args])
    if origin in (list, tuple):
        return _list_reader(origin, _reader(args[0], strict))
    if origin in (dict, Mapping) and args[0] in (str, int):
        return _dict_reader(str if args[0] is str else _integer_key, _reader(args[1], strict))
    if origin is Literal:
        return lambda plain: plain if plain in args else spelled(_text(plain), args, "value")
    if hint in _SCALARS:
        return _SCALARS[hint]
    raise TypeError(f"{hint} has no plain form")


def _record_reader(cls: Any, strict: bool) -> Convert:
    readers = {name: _reader(hint, strict) for name, hint in _field_hints(cls).items()}
    missing = dataclasses.MISSING
    required = {f.name for f in dataclasses.fields(cls) if f.init and f.default is missing is f.default_factory}

    def read(plain: Any) -> Any:
        if type(plain) is not dict:
            raise _expected("an object", plain)
        if strict and not plain.keys() <= readers.keys():
            respelled = {spelled(str(key), readers, "key"): value for key, value in plain.items()}
            if len(respelled) < len(plain):
                raise Mismatch("two keys differ in letter case alone, or in - and _")
            plain = respelled
        if not required <= plain.keys():
            raise Mismatch(f"the key {quoted(min(required - plain.keys()))} is missing")
        values = {}
        try:
            for key, value in plain.items():
                if key in readers:
                    values[key] = readers[key](value)
        except Mismatch as mismatch:
            raise mismatch.within(key) from None
        return cls(**values)

    return read


def _list_reader(container: type, read_item: Convert) -> Convert:
    def read(plain: Any) -> Any:
        if type(plain) not in (list, tuple):
            raise _expected("a list", plain)
        items: list[Any] = []
        try:
            for item in plain:
                items.append(read_item(item))
        except Mismatch as mismatch:
            raise mismatch.within(len(items)) from None
        return container(items)

    return read


def _tuple_reader(members: list[Convert]) -> Convert:
    read_pairs = _list_reader(tuple, lambda pair: pair[0](pair[1]))

    def read(plain: Any) -> Any:
        if type(plain) not in (list, tuple) or len(plain) != len(members):
            raise _expected(f"a list of {len(members)}", plain)
        return read_pairs(list(zip(members, plain, strict=True)))

    return read


def _dict_reader(read_key: Convert, read_value: Convert) -> Convert:
    def read(plain: Any) -> Any:
        if type(plain) is not dict:
            raise _expected("an object", plain)
        members = {}
        try:
            for key, value in plain.items():
                members[read_key(key)] = read_value(value)
        except Mismatch as mismatch:
            raise mismatch.within(key) from None
        return members

    return read


def _expected(what: str, plain: Any) -> Mismatch:
    return Mismatch(f"expected {what}, found {quoted(plain)}")


def _text(plain: Any) -> str:
    if type(plain) is not str:
        raise _expected("a string", plain)
    return plain


def _integer(plain: Any) -> int:
    if not is_whole(plain):
        raise _expected("an integer", plain)
    return int(plain)


def _integer_key(key: str) -> int:
    try:
        return int(key)
    except ValueError:
        raise _expected("an integer key", key) from None


def _number(plain: Any) -> float:
    if type(plain) not in (int, float) or not math.isfinite(plain):
        raise _expected("a finite number", plain)
    return float(plain)


def _boolean(plain: Any) -> bool:
    if type(plain) is not bool:
        raise _expected("true or false", plain)
    return plain


_SCALARS: dict[Any, Convert] = {str: _text, int: _integer, float: _number, bool: _boolean, Any: lambda plain: plain}
