"""The functions of torch.nn.functional that can be tested, and which of their arguments an author's function takes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from convfuzz.harness.worker.runtime import Unavailable

REQUIRED = inspect.Parameter.empty


def _takes(*required: str, **defaults: Any) -> dict[str, Any]:
    return {**dict.fromkeys(("input", *required), REQUIRED), **defaults}


_WINDOW = {"stride": None, "padding": 0}
_BY_AXES = {
    "conv": _takes("weight", bias=None, stride=1, padding=0, dilation=1, groups=1),
    "conv_transpose": _takes("weight", bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1),
    "max_pool": _takes("kernel_size", **_WINDOW, dilation=1, ceil_mode=False, return_indices=False),
    "avg_pool": _takes("kernel_size", **_WINDOW, ceil_mode=False, count_include_pad=True, divisor_override=None),
    "lp_pool": _takes("norm_type", "kernel_size", stride=None, ceil_mode=False),
    "adaptive_avg_pool": _takes("output_size"),
    "adaptive_max_pool": _takes("output_size", return_indices=False),
    "max_unpool": _takes("indices", "kernel_size", **_WINDOW, output_size=None),
    "fractional_max_pool": {
        **_takes("kernel_size", "output_size", output_ratio=None, return_indices=False),
        "_random_samples": REQUIRED,
    },
}
SIGNATURES = {f"{stem}{axes}d": dict(takes) for stem, takes in _BY_AXES.items() for axes in (1, 2, 3)}
"""By function, its parameters in order, with their defaults."""
SIGNATURES["pad"] = _takes("pad", mode="constant", value=None)
SIGNATURES["unfold"] = _takes("kernel_size", dilation=1, padding=0, stride=1)
SIGNATURES["fold"] = _takes("output_size", "kernel_size", dilation=1, padding=0, stride=1)
del SIGNATURES["fractional_max_pool1d"], SIGNATURES["avg_pool1d"]["divisor_override"]

NAMES = f"{', '.join(f'{stem}Nd' for stem in _BY_AXES)}, pad, unfold and fold, where N is 1, 2 or 3"

PER_AXIS = ("kernel_size", "stride", "padding", "dilation", "output_padding")

_SYNONYMS = {"pad": "padding", "padding": "pad", "group": "groups", "kernel": "kernel_size", "ksize": "kernel_size"}


class Parameter(NamedTuple):
    """One of the author's, and torch's name for the `argument` that it gets. It may take `one_number` for all axes.

    One that is `guessed` goes into `*args`, so only a call can tell whether the function takes it.
    """

    name: str
    argument: str
    by_keyword: bool = False
    one_number: bool = False
    guessed: bool = False


def parameters_of(name: str, function: Callable[..., Any]) -> list[Parameter]:
    """One with a name of torch's gets that argument, and any other the argument of its position."""
    takes = SIGNATURES[name]
    order = list(takes)
    try:
        own = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # A function of an extension module may have no signature.
        own = [inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)]
    plain = [each for each in own if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    named = {each.name: argument for each in plain if (argument := _meaning(each.name, takes))}
    free = [argument for argument in order if argument not in named.values()]
    parameters: list[Parameter] = []
    for position, each in enumerate(own):
        is_in_turn = len(parameters) == position and each.kind is not each.KEYWORD_ONLY
        if each.kind is each.VAR_POSITIONAL and is_in_turn:
            rest = [argument for argument in order[position:] if argument in free]
            parameters += [Parameter(argument, argument, guessed=takes[argument] is not REQUIRED) for argument in rest]
        if each not in plain:
            continue
        argument = named.get(each.name)
        if argument is None and each.kind is not each.KEYWORD_ONLY and position < len(order):
            due = order[position]
            argument = due if due in free and _may_stand_for(each, due, takes[due]) else None
        if argument is not None:
            parameters.append(Parameter(each.name, argument, not is_in_turn))
        elif each.default is REQUIRED:
            raise _misfit(name, f"nothing can be given for its parameter {each.name}")
    given = [each.argument for each in parameters]
    for argument, default in takes.items():
        if default is REQUIRED and argument not in given:
            raise _misfit(name, f"it has no parameter for {argument}")
    return parameters


def _meaning(name: str, takes: Mapping[str, Any]) -> str | None:
    singular = name.removesuffix("s")
    spellings = name, singular, _SYNONYMS.get(singular, "")
    return next((spelling for spelling in spellings if spelling in takes), None)


def _may_stand_for(parameter: inspect.Parameter, argument: str, default: Any) -> bool:
    """An option of the author's own, such as `block=32`, neither shortens torch's name nor has torch's default."""
    if REQUIRED is parameter.default or REQUIRED is default:
        return True
    letters = iter(argument)
    if all(letter in letters for letter in parameter.name.lower().strip("_")):
        return True
    own = parameter.default[0] if isinstance(parameter.default, tuple) and parameter.default else parameter.default
    if argument == "value" and isinstance(own, (int, float)):
        return True
    return type(own) is type(default) and own == default


def _misfit(name: str, why: str) -> Unavailable:
    return Unavailable(
        f"{name} must take the arguments of torch's {name}({', '.join(SIGNATURES[name])}), or the first of them, but "
        f"{why}. If it is not to be tested, list the other functions in __all__"
    )
