"""Styles for finished cases: the ways in which users of torch write the same call.

A style takes the place of the plain call, so it costs no further run. Its choices come from a generator of their own,
and leave the cases as they would be without.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import Any

from convfuzz.oracles.model import Case, Style
from convfuzz.oracles.operators import Family, traits_of

from .engine import Choices

_OUTS = {"strided": 4, "channels_last": 3, "contiguous": 1, "offset": 1, "empty": 1}
_TAKE_NO_OUT = (Family.CONVOLUTION, Family.REARRANGE, Family.ELEMENTWISE)
_MOST_ELEMENTS_TO_DERIVE = 20_000
"""A second-order weight gradient is a convolution whose kernel is as large as the output."""


def styled(cases: Sequence[Case], seed: str) -> list[Case]:
    c = Choices.of(Random(f"{seed} styles"))
    return [with_a_style(c, case) for case in cases]


def with_a_style(c: Choices, case: Case) -> Case:
    given = dict(_fields(c, case))
    return replace(case, style=Style(**given)) if given else case


def _fields(c: Choices, case: Case) -> Iterator[tuple[str, Any]]:
    operators = [traits_of(node) for node in case.nodes]
    families = {operator.family for operator in operators}
    x = case.tensors.get("x")
    if x is None or Family.QUANTISATION in families or any(operator.quantises for operator in operators):
        return
    convolves = Family.CONVOLUTION in families
    has_padding_mode = convolves and case.nodes[0].attrs.get("mode", "constant") != "constant"
    # torch's own pools have an unbatched form of their own.
    if x.shape[:1] == (1,) and not operators[0].dims and c.chance(20):
        yield "unbatched", True
    if c.chance(10):
        yield "short_arguments", True
    if operators[-1].transposed and convolves and c.chance(12):
        yield "output_size", c.pick(("spatial", "full"))
    elif case.upstream is None and operators[-1].family not in _TAKE_NO_OUT and c.chance(20):
        yield "out", c.weighted(_OUTS)
    elif c.chance(70 if has_padding_mode else 6):
        yield "module", True
    if any(operator.complex for operator in operators) and c.chance(30):
        yield "conjugate", True
    is_small = all(tensor.data.size <= _MOST_ELEMENTS_TO_DERIVE for tensor in case.tensors.values())
    if case.upstream is not None and is_small and c.chance(16 if convolves else 40):
        yield "derivative", c.pick(("forward", "second", "second", "forward_over_reverse"))
    if case.upstream is not None and convolves and c.chance(14):
        yield "gradients", c.pick(("input", "parameters"))
    if convolves and not case.tensors.get("w", x).constant:
        return
    if convolves and c.chance(70 if len(operators) > 1 else 25):
        yield "frozen", True
    elif c.chance(5 if convolves else 25):
        yield "symbolic_arguments", True
