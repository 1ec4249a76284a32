"""Fills in the templates of reproducers. Text from a case, a user or a runtime must pass through a quoting filter."""

from collections.abc import Callable
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from convfuzz.harness.worker.onnx_job import BEYOND_NUMPY
from convfuzz.oracles.model import Invalid, Unspecified, Valid, is_float

from .script import comment, distinct, excerpt, literal, rounded_up, slash_comment, text_literal, with_standard_imports

_FILTERS = ascii, comment, distinct, excerpt, literal, rounded_up, slash_comment, text_literal, with_standard_imports
_TESTS = {
    "valid": lambda verdict: isinstance(verdict, Valid),
    "invalid": lambda verdict: isinstance(verdict, Invalid),
    "unspecified": lambda verdict: isinstance(verdict, Unspecified),
    "beyond_numpy": lambda dtype: dtype in BEYOND_NUMPY,
    "floating": is_float,
}


class Templates(Environment):
    """The `templates` folder of a backend's package, and the shared one. A filter goes by its function's name."""

    def __init__(self, package: str, *filters: Callable[..., Any]) -> None:
        super().__init__(
            loader=ChoiceLoader([PackageLoader(package), PackageLoader(__package__)]),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        self.filters |= {function.__name__.lstrip("_"): function for function in (*_FILTERS, *filters)}
        self.tests |= _TESTS

    def render(self, name: str, /, **values: Any) -> str:
        return self.get_template(f"{name}.j2").render(values)
