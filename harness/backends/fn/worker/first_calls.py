"""Small calls of a function, to learn which arrays it takes, whether it takes tuples, and how many arguments."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from convfuzz.harness.worker.runtime import MemoryFault
from convfuzz.harness.worker.wire import Typed

from .arrays import is_tensor
from .calling import Function
from .signatures import PER_AXIS, SIGNATURES, Parameter

_CHANNELS = 16
"""A tiled kernel may take no fewer."""


class Fit(IntEnum):
    """What a call says of the kind of arrays that it was given."""

    WRONG_TYPE = 0
    WANTS_TENSORS = 1
    """NumPy's are the wrong type, and torch is imported or a method of the array is missed."""
    FAILS = 2
    CONVERTS = 3
    """It returned the other kind."""
    WORKS = 4


def first_call(name: str, function: Function) -> Fit:
    arguments = _arguments(name)
    arguments |= {each.argument: arguments[each.argument][0] for each in function.parameters if each.one_number}
    try:
        result = function.call(arguments)
    except MemoryFault:
        return Fit.WORKS
    except (TypeError, AttributeError) as error:
        is_numpy = function.kind == "numpy"
        wants_tensors = "torch" in sys.modules or "'numpy.ndarray' object has no attribute" in str(error)
        return Fit.WANTS_TENSORS if is_numpy and wants_tensors else Fit.WRONG_TYPE
    except Exception as error:
        # The words of torch's dispatcher, for an operator that is given an array.
        is_misfit = function.kind == "numpy" and "found type 'ndarray'" in str(error)
        return Fit.WANTS_TENSORS if is_misfit else Fit.FAILS
    return Fit.CONVERTS if is_tensor(result) == (function.kind == "numpy") else Fit.WORKS


def kinds_to_try(chosen: str | None, has_gpu: bool) -> list[str]:
    """CUDA comes before the CPU, on which a function may only fall back to torch's own kernel."""
    return [chosen] if chosen else ["numpy", *["cuda"] * has_gpu, "torch"]


def best_way(
    function: Callable[..., Any],
    parameters: Sequence[Parameter],
    kinds: Sequence[str],
    fit_of: Callable[[Function], Fit],
) -> tuple[Function, bool]:
    """The first way that works, or else the likeliest; and whether it works. `kinds` are tried in their order."""
    annotations = " ".join(map(str, getattr(function, "__annotations__", {}).values())).lower()
    if "tensor" in annotations and "ndarray" not in annotations:
        kinds = [kind for kind in kinds if kind != "numpy"] or kinds
    failed = []
    for form in _forms(list(parameters)):
        fit, way = _best_kind(Function(function, form, ""), kinds, fit_of)
        if fit >= Fit.CONVERTS:
            return way, True
        failed.append(way)
    return failed[0], False


def _forms(parameters: list[Parameter]) -> Iterator[list[Parameter]]:
    """Tuples before single numbers, and more arguments before fewer."""
    yield parameters
    numbers = [each._replace(one_number=each.argument in PER_AXIS) for each in parameters]
    if numbers != parameters:
        yield numbers
    positional = [each for each in parameters if not each.by_keyword]
    if positional and positional[-1].guessed:
        yield from _forms([each for each in parameters if each is not positional[-1]])


def _best_kind(function: Function, kinds: Sequence[str], fit_of: Callable[[Function], Fit]) -> tuple[Fit, Function]:
    tried = []
    for kind in kinds:
        fit = fit_of(function._replace(kind=kind))
        tried.append((fit, function._replace(kind=kind)))
        needs_no_torch = fit is Fit.WRONG_TYPE or (fit is Fit.FAILS and "torch" not in sys.modules)
        if fit is Fit.WORKS or (kind == "numpy" and needs_no_torch):
            break
    return max(tried, key=lambda each: each[0])


def _arguments(name: str) -> dict[str, Any]:
    axes = int(name[-2]) if name[-2].isdigit() else 2

    def ones(*shape: int) -> Typed:
        return Typed("float32", np.ones(shape, np.float32))

    image = (1, _CHANNELS, *[4] * axes)
    values = {
        "input": ones(1, 4 * _CHANNELS, 9) if name == "fold" else ones(*image),
        "weight": ones(_CHANNELS, _CHANNELS, *[3 if axes < 3 else 1] * axes),
        "indices": Typed("int64", np.zeros(image, np.int64)),
        "_random_samples": Typed("float32", np.zeros((1, _CHANNELS, axes), np.float32)),
        "kernel_size": (2,) * axes,
        "stride": (2 if "pool" in name else 1,) * axes,
        "dilation": (1,) * axes,
        "padding": (0,) * axes,
        "output_padding": (0,) * axes,
        "output_size": None if "unpool" in name else (4 if name == "fold" else 2,) * axes,
        "norm_type": 2,
        "pad": (1, 1),
        "value": 0.0,
    }
    return {parameter: values.get(parameter, default) for parameter, default in SIGNATURES[name].items()}
