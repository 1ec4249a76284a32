"""A variant's name is its traits, joined by "+". These mean the same for every runtime on the CPU."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

GUARD_HEAP = "guard-heap"
VALUE_SETS = "value-sets"
_INSTRUCTION_SET = "isa="
_THREADS = "threads"
FEW_THREADS = 3
"""What the trait "threads" means without a number."""


class Traits(NamedTuple):
    """`for_runtime` is the name without what the worker's process sees to: the instruction set, the heap, value sets.

    `plain` is without the threads too.
    """

    plain: str
    for_runtime: str
    threads: int
    guards_heap: bool
    value_sets: bool


@cache
def read(variant: str) -> Traits:
    traits, threads = variant.split("+"), 1
    for trait in traits:
        name, _, count = trait.partition("=")
        if name == _THREADS:
            threads = int(count or FEW_THREADS)
    left = [
        trait for trait in traits if trait not in (GUARD_HEAP, VALUE_SETS) and not trait.startswith(_INSTRUCTION_SET)
    ]
    plain = [trait for trait in left if trait.partition("=")[0] != _THREADS]
    return Traits("+".join(plain) or variant, "+".join(left), threads, GUARD_HEAP in traits, VALUE_SETS in traits)


def extended(variant: str, threads: int = 1, guards_heap: bool = False, instruction_set: str = "") -> str:
    traits = [variant]
    if threads > 1:
        traits.append(_THREADS if threads == FEW_THREADS else f"{_THREADS}={threads}")
    if guards_heap:
        traits.append(GUARD_HEAP)
    if instruction_set:
        traits.append(_INSTRUCTION_SET + instruction_set)
    return "+".join(traits)
