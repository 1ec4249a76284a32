"""What the torch workers and their reproducers share: steps, settings and layouts. It does not import torch."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from convfuzz.harness.worker.traits import read

from .cuda_settings import cuda_settings

MAX_UPSTREAM_ELEMENTS = 1 << 22


class Step(NamedTuple):
    """`targets = function(*args, **options)`.

    `function` starts with "F." or "torch.", or with "." for a method of the first argument. A string among `args` names
    a variable or a member of torch. A step that is not `tested` only emulates ONNX around the call that is.
    """

    targets: Sequence[str]
    function: str
    args: Sequence[Any]
    options: Mapping[str, Any]
    tested: bool


def statement(step: Step) -> str:
    targets, function, args, options, _ = step
    words = [_argument(arg) for arg in args]
    words += (f"{name}={_spelled(value)}" for name, value in options.items())
    if function.startswith("."):
        function = words.pop(0) + function
    return f"{', '.join(targets)} = {function}({', '.join(words)})"


def lists_variables(arg: Any) -> bool:
    """A list of strings among a step's `args` is a list of tensors."""
    return isinstance(arg, (list, tuple)) and bool(arg) and isinstance(arg[0], str)


def _argument(arg: Any) -> str:
    if lists_variables(arg):
        return f"[{', '.join(arg)}]"
    return arg if isinstance(arg, str) else _spelled(arg)


def definition(job: Mapping[str, Any]) -> str:
    """The job as the source of a function `model`, from its inputs to a list of its outputs."""
    body = [*map(statement, job["steps"]), f"return [{', '.join(job['outputs'].values())}]"]
    return f"def model({', '.join(job['inputs'])}):\n" + "".join(f"    {line}\n" for line in body)


def _spelled(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        entries = ", ".join(map(_spelled, value))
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


DECOMPOSED = '''\
from torch._inductor.decomposition import select_decomp_table
from torch.utils._python_dispatch import TorchDispatchMode


class Decomposed(TorchDispatchMode):
    """Applies inductor's decompositions, the first stage of torch.compile, to real tensors."""

    table = select_decomp_table()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function in self.table:
            with self:
                result = self.table[function](*args, **(kwargs or {}))
            if result is not NotImplemented:
                return result
        return function(*args, **(kwargs or {}))
'''
"""Source that the worker executes and a reproducer prints."""
