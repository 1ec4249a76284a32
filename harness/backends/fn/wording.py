"""A case in the terms of the author's function."""

import re

from convfuzz.harness.adapter import RuntimeCall
from convfuzz.harness.worker.wire import Typed

from .calls import MODES, Call
from .worker.arrays import KINDS
from .worker.signatures import SIGNATURES
from .worker.survey import Entry

_WORDS = {**MODES, "indices": "return_indices"}


def signature(entry: Entry) -> str:
    """Which argument each parameter gets."""
    parameters = (f"{each.name}={each.argument}" if each.by_keyword else each.argument for each in entry.parameters)
    numbers = ", with one number for all axes" if any(each.one_number for each in entry.parameters) else ""
    return f"{entry.attribute}({', '.join(parameters)}) on {KINDS[entry.kind]}{numbers}"


def written(call: Call, entry: Entry) -> RuntimeCall:
    taken = call.taken_by(entry.parameters)
    given = {each.name: taken[each.argument] for each in entry.parameters}
    arrays = {name: value for name, value in given.items() if isinstance(value, Typed)}
    arguments = (name if name in arrays else f"{name}={value!r}" for name, value in given.items())
    shapes = (f"{name}: {array.dtype}{list(array.data.shape)}" for name, array in arrays.items())
    return RuntimeCall(entry.attribute, f"{entry.attribute}({', '.join(arguments)}) with {', '.join(shapes)}")


def on_a_misfit(name: str) -> str:
    return (
        f"If it is not meant as torch's {name}({', '.join(SIGNATURES[name])}), list the functions to test in __all__."
    )


def own_words(text: str) -> str:
    text = re.sub(r"\b(ceil_mode|count_include_pad)=1", r"\1=True", text)
    return re.sub(r"\w+", lambda word: _WORDS.get(word[0], word[0]), text)
