"""Finds the functions to test in a module."""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from convfuzz.harness.worker.runtime import Unavailable

from .signatures import NAMES, SIGNATURES

_OTHER_CONVENTIONS = {"numpy", "scipy", "jax", "cupy", "dask", "skimage", "tensorflow"}
"""Their `pad` has other arguments, so a module that imports it only uses it."""


def functions_in(module: ModuleType, chosen: Mapping[str, str]) -> dict[str, str]:
    """The module's attributes, by torch's names for them. The user may have `chosen` some."""
    for attribute in chosen.values():
        if not callable(getattr(module, attribute, None)):
            raise Unavailable(f"it has no function {attribute}")
    if chosen:
        return dict(chosen)
    listed = getattr(module, "__all__", None)
    found = [name for name in SIGNATURES if callable(getattr(module, name, None))]
    if listed is not None and any(name in listed for name in found):
        return {name: name for name in found if name in listed}
    found = [name for name in found if _library(getattr(module, name)) not in _OTHER_CONVENTIONS]
    own = [name for name in found if _library(getattr(module, name)) != "torch"]
    if not found:
        raise Unavailable(f"it has no function to test{_near_misses(module)}. Those are {NAMES}")
    return {name: name for name in own or found}


def name_within(text: str) -> str | None:
    """torch's name for a function that is called, say, `fast_conv2d`."""
    names = [name for name in SIGNATURES if re.search(rf"(?:^|_){name}(?:_|$)", text.lower())]
    sized = [name for name in names if name[-2].isdigit()]
    return max(sized or names, key=len, default=None)


def _library(function: Any) -> str:
    """An extension's operator under `torch.ops`, or a compiled function, is the author's own."""
    module = str(getattr(function, "__module__", None) or "")
    if module.partition(".")[0] == "torch":
        is_functional = module in ("torch", "torch._C._nn", "torch.nn.functional")
        return "torch" if is_functional and not hasattr(function, "_torchdynamo_orig_callable") else module
    return module.partition(".")[0]


def _near_misses(module: ModuleType) -> str:
    for attribute, value in vars(module).items():
        if callable(value) and _library(value) not in _OTHER_CONVENTIONS:
            close = difflib.get_close_matches(attribute.lower(), SIGNATURES, 1, 0.75)
            if name := name_within(attribute) or next(iter(close), None):
                return f"; if {attribute} is one, add the line `{name} = {attribute}`"
    return ""
