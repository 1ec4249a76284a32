"""What the torch workers and their reproducers share: steps, settings and layouts. It does not import torch."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from convfuzz.harness.worker.traits import read

from .cuda_settings import cuda_settings

MAX_UPSTREAM_ELEMENTS = 1 << 22


class Step(NamedTuple):
    """`targets = function(*args, **options)`.

    `function` starts with "F." or "torch.", or with "." for a method of the first argument, or is a variable that holds
    a module. A string among `args` names a variable or a member of torch, and so do those in a list or a mapping
    there, and the option `out`. A step that is not `tested` only emulates ONNX around the call that is.
    """

    targets: Sequence[str]
    function: str
    args: Sequence[Any]
    options: Mapping[str, Any]
    tested: bool


class Variable(str):
    """A name that a printed step gives without quotes."""


def statement(step: Step) -> str:
    targets, function, args, options, _ = step
    words = [spelled(with_variables(arg, Variable)) for arg in args]
    words += (f"{name}={spelled(value)}" for name, value in with_option_variables(options, Variable).items())
    if function.startswith("."):
        function = words.pop(0) + function
    return f"{', '.join(targets)} = {function}({', '.join(words)})"


def with_variables(arg: Any, value_of: Callable[[str], Any]) -> Any:
    if type(arg) is dict:
        return {key: value_of(name) for key, name in arg.items()}
    if isinstance(arg, (list, tuple)) and arg and type(arg[0]) is str:
        return [value_of(name) for name in arg]
    return value_of(arg) if type(arg) is str else arg


def with_option_variables(options: Mapping[str, Any], value_of: Callable[[str], Any]) -> Mapping[str, Any]:
    if (out := options.get("out")) is None:
        return options
    return {**options, "out": value_of(out) if isinstance(out, str) else tuple(map(value_of, out))}


def builds_a_module(step: Step) -> bool:
    return step.function.startswith("torch.nn.")


def integer_arguments(steps: Iterable[Step]) -> list[int]:
    """The sizes, strides, pads and counts that the calls under test are given. A fill value is data."""
    sizes: list[int] = []
    for step in steps:
        if step.tested:
            options = [value for name, value in step.options.items() if name != "value"]
            for value in *step.args, *options:
                entries = value if isinstance(value, tuple) else (value,)
                sizes += [entry for entry in entries if isinstance(entry, int)]
    return sizes


def spelled(value: Any) -> str:
    if isinstance(value, Variable):
        return str(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!a}: {spelled(each)}" for key, each in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        entries = ", ".join(map(spelled, value))
        return f"({entries},)" if len(value) == 1 else f"({entries})"
    if isinstance(value, int) and abs(value) > 1 << 20:
        power = round(math.log2(abs(value)))
        sign = 1 if value > 0 else -1
        rest = value - sign * 2**power
        if abs(rest) < 100:
            base = f"{sign * 2}**{power}"
            operator = "+" if rest > 0 else "-"
            return f"{base} {operator} {abs(rest)}" if rest else base
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return ascii(value)


def traits(variant: str) -> list[str]:
    """A variant's name is its traits, joined by "+"."""
    return variant.split("+")


def settings(variant: str, device: str) -> dict[str, str]:
    """The statements that set torch up for a variant, by what each one controls. Workers execute these very lines."""
    has = traits(variant)
    if device == "meta":
        return {}
    if device == "cuda":
        return cuda_settings(has)
    chosen = {
        "threads": f"torch.set_num_threads({read(variant).threads})",
        "onednn": f"torch.backends.mkldnn.enabled = {'native' not in has and 'nnpack' not in has}",
        "nnpack": f"torch._C._set_nnpack_enabled({'nnpack' in has})",
    }
    if has[0].startswith("quantised-"):
        chosen["engine"] = f'torch.backends.quantized.engine = "{has[0].partition("-")[2]}"'
    return chosen


def fence_side(variant: str) -> bool | None:
    """`at_end` for `guard.fenced`, or None if the variant has no guard pages."""
    has = traits(variant)
    if "guard-end" in has:
        return True
    return False if "guard-start" in has else None


class Placement(NamedTuple):
    """Where a tensor lies in a buffer of `size` elements, as `as_strided` takes it."""

    size: int
    strides: tuple[int, ...]
    offset: int


def placement(shape: Sequence[int], layout: str) -> Placement:
    order = list(range(len(shape)))
    if layout == "channels_last" and len(shape) > 2:
        order.append(order.pop(1))
    if layout == "transposed":
        order[-2:] = reversed(order[-2:])
    strides = [0] * len(shape)
    stride = 2 if layout == "strided" else 1
    for axis in reversed(order):
        strides[axis] = stride
        stride *= max(shape[axis], 1)
    offset = 1 if layout == "offset" else 0
    span = 1 + sum((size - 1) * step for size, step in zip(shape, strides)) if all(shape) else 0
    return Placement(offset + span, tuple(strides), offset)
