"""Dataclasses to and from plain JSON types, through pydantic, and the field types of the stored formats."""

from dataclasses import fields
from functools import cache, partial
from typing import Annotated, Any, TypeVar, get_args

import numpy as np
from pydantic import (
    BeforeValidator,
    Field,
    GetCoreSchemaHandler,
    GetPydanticSchema,
    PlainSerializer,
    Strict,
    TypeAdapter,
    ValidationError,
)

from .errors import Mismatch, quoted
from .spelling import spelled

T = TypeVar("T")

# pydantic's messages speak of Python's types, and a file's author knows JSON's.
_EXPECTED = {
    "bool_type": "true or false",
    "dataclass_type": "an object",
    "dict_type": "an object",
    "finite_number": "a finite number",
    "float_type": "a finite number",
    "list_type": "a list",
    "string_type": "a string",
    "string_unicode": "Unicode text",
    "tuple_type": "a list",
}


def to_plain(record: Any) -> Any:
    """A dataclass as `json.dumps` takes it."""
    # pydantic's own JSON mode would mangle a key that holds a file name which is not UTF-8.
    return _adapter(record.__class__).dump_python(record, fallback=np.generic.item, warnings=False)


def from_plain(cls: type[T], plain: Any, where: str = "") -> T:
    """Build `cls`, filling in defaults. Unknown keys are ignored, except in a `Closed` record."""
    adapter: TypeAdapter[T] = _adapter(cls)  # type: ignore[arg-type]
    try:
        return adapter.validate_python(plain)
    except ValidationError as error:
        raise _first_mismatch(error).bad_input(where) from None


def check_format(plain: Any, newest: int) -> None:
    """Call this first, since a later format may differ in everything else."""
    if not isinstance(plain, dict):
        return
    version = next((value for key, value in plain.items() if key.casefold() == "format"), newest)
    if type(version) in (int, float) and version > newest:
        raise Mismatch(f"is in format {version}, and this convfuzz reads format {newest}; upgrade convfuzz")
    if version != newest:
        raise Mismatch(f"expected {newest}, found {quoted(version)}", "format")


def is_whole(plain: Any) -> bool:
    """Whether a JSON value is an integer. A float from 2^53 up is not: some other tool may have rounded it."""
    return type(plain) is int or (type(plain) is float and plain.is_integer() and abs(plain) < 2**53)


@cache
def _adapter(cls: Any) -> TypeAdapter[Any]:
    return TypeAdapter(cls)


def _first_mismatch(error: ValidationError) -> Mismatch:
    first = error.errors(include_url=False)[0]
    kind, steps = first["type"], first["loc"]
    if kind == "missing":
        return Mismatch(f"the key {quoted(steps[-1])} is missing", *steps[:-1])
    if kind == "value_error":
        return Mismatch(str(first["ctx"]["error"]), *steps)
    cause = f"expected {_EXPECTED[kind]}" if kind in _EXPECTED else first["msg"]
    return Mismatch(f"{cause}, found {quoted(first['input'])}", *steps)


def _whole(plain: Any) -> Any:
    if not is_whole(plain):
        raise Mismatch(f"expected an integer, found {quoted(plain)}")
    return plain


def _respell_value(literal: Any, plain: Any) -> str:
    if not isinstance(plain, str):
        raise Mismatch(f"expected a string, found {quoted(plain)}")
    return spelled(plain, get_args(literal), "value")


def _respell_keys(record: Any, plain: Any) -> Any:
    if not isinstance(plain, dict):
        return plain
    names = [field.name for field in fields(record) if field.init]
    respelled = {spelled(key, names, "key"): value for key, value in plain.items()}
    if len(respelled) < len(plain):
        raise Mismatch("two keys differ in letter case alone, or in - and _")
    return respelled


def _before(respell: Any) -> GetPydanticSchema:
    """Like `BeforeValidator`, but the function is also given the annotated type."""

    def schema(hint: Any, handler: GetCoreSchemaHandler) -> Any:
        return handler.generate_schema(Annotated[hint, BeforeValidator(partial(respell, hint))])

    return GetPydanticSchema(schema)


# For a bare `int`, `float` or `bool`, pydantic would also take true for 1, "2" for 2 and "no" for false.
Integer = Annotated[int, BeforeValidator(_whole), PlainSerializer(int)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False), PlainSerializer(float)]
Boolean = Annotated[bool, Strict()]

# These stop at the first bad item: a file may hold millions. `FailFast` refuses a dict before pydantic 2.14.
ListOf = Annotated[list[T], Field(fail_fast=True)]
TupleOf = Annotated[tuple[T, ...], Field(fail_fast=True)]
DictOf = Annotated[dict[str, T], GetPydanticSchema(lambda hint, handler: handler(hint) | {"fail_fast": True})]

IfPresent = Annotated[T, Field(exclude_if=lambda value: value is None)]
"""A field that is not written while it is None."""

AnyCase = Annotated[T, _before(_respell_value)]
"""A `Literal` whose values may be in any letter case."""
Closed = Annotated[T, _before(_respell_keys)]
"""A record that people write. Its keys may be in any letter case, and an unknown one is refused."""
