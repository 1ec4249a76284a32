"""A function with torch's arguments, called in this process on the cases that Hypothesis draws."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from hypothesis import currently_in_test_context, note, reject
from hypothesis.strategies import SearchStrategy

from convfuzz.harness.adapter.cuda import has_nvidia_driver
from convfuzz.harness.backends.fn import limits, wording
from convfuzz.harness.backends.fn.calls import call_of
from convfuzz.harness.backends.fn.options import Options
from convfuzz.harness.backends.fn.worker.arrays import as_typed
from convfuzz.harness.backends.fn.worker.calling import Function, counted_across_planes
from convfuzz.harness.backends.fn.worker.finding import name_within
from convfuzz.harness.backends.fn.worker.first_calls import best_way, first_call, kinds_to_try
from convfuzz.harness.backends.fn.worker.signatures import parameters_of
from convfuzz.harness.backends.fn.worker.survey import Entry
from convfuzz.harness.worker.loading import declined
from convfuzz.harness.worker.runtime import MemoryFault, Unavailable, Unsupported
from convfuzz.oracles import Case, judge
from convfuzz.strategies import Support, valid_cases

from .locating import torch_name

_ways: dict[tuple[int, str, str | None], Function] = {}
"""By the function's id, which is not reused while the value holds it."""


def function_cases(
    function: Callable[..., Any], name: str | None = None, *, arrays: str | None = None, **declared: Any
) -> SearchStrategy[Case]:
    """Valid cases that the function's signature can express. `name` is torch's for it, if its own does not say.

    Unless the keywords of a `Support` say otherwise, they are float32, finite and of ordinary size.
    """
    name = torch_name(function, name)
    way = _way(function, name, arrays)
    support = (limits.support_of({name: way.parameters}) & Support(**declared)).or_else(limits.ASSUMED)

    def is_expressible(case: Case) -> bool:
        try:
            call_of(case, judge(case, values=False)).taken_by(way.parameters)
        except Unsupported:
            return False
        return True

    return valid_cases(support=support).filter(is_expressible)


def call_function(function: Callable[..., Any], case: Case, *, arrays: str | None = None) -> Any:
    """Call a function that takes torch's arguments on a case, and return what `assert_conforms` takes.

    Under `@given`, a case that it cannot express or that it declines is rejected. Elsewhere that is a `ValueError`.
    """
    __tracebackhide__ = True
    if not isinstance(case, Case):
        raise TypeError(f"the second argument must be a Case, not {type(case).__name__}")
    own_name = getattr(function, "__name__", "the function")
    try:
        call = call_of(case, judge(case, values=False))
        if not _is_meant_as(function, call.name):
            raise Unsupported(f"it needs {call.name}")
        way = _way(function, call.name, arrays)
        arguments = call.taken_by(way.parameters)
        if currently_in_test_context():
            note(wording.written(call, Entry(own_name, list(way.parameters), way.kind)).text)
        result = way.call(arguments)
    except Unsupported as reason:
        _leave_out(own_name, str(reason))
    except MemoryFault as fault:
        raise AssertionError(f"{own_name} changes its input: {fault}") from None
    except Exception as error:
        if not declined(error) or not currently_in_test_context():
            raise
        reject()
    if call.arguments.get("return_indices"):
        if not isinstance(result, tuple | list) or len(result) < 2:
            _leave_out(own_name, "it returns no indices")
        if call.plane and (indices := as_typed(result[1])):
            return result[0], counted_across_planes(indices, call.plane).data
    return result


def _is_meant_as(function: Callable[..., Any], name: str) -> bool:
    """Unless its own name says otherwise. Its module, or a call of `function_cases`, may give it further names."""
    if name_within(getattr(function, "__name__", "")) in (None, name):
        return True
    is_alias = getattr(inspect.getmodule(function), name, None) is function
    return is_alias or any(key[:2] == (id(function), name) for key in _ways)


def _leave_out(name: str, reason: str) -> NoReturn:
    if currently_in_test_context():
        reject()
    raise ValueError(f"{name} cannot take this case: {reason}") from None


def _way(function: Callable[..., Any], name: str, arrays: str | None) -> Function:
    key = id(function), name, arrays
    if key not in _ways:
        kinds = kinds_to_try(Options.read({"arrays": arrays}).arrays, has_nvidia_driver())
        try:
            _ways[key], _ = best_way(function, parameters_of(name, function), kinds, partial(first_call, name))
        except Unavailable as error:
            raise TypeError(str(error)) from None
    return _ways[key]
