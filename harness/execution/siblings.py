"""Variants that run the same kernels under other circumstances."""

from typing import Any

from convfuzz.harness.adapter import Adapter, Variant

from .judging import JudgedCase


def siblings(adapter: Adapter, judged: JudgedCase, variant: Variant, aspect: str) -> list[Variant]:
    """Those that differ from `variant` in no other field of its circumstances: itself too, and the plainest first."""
    own = variant.circumstances
    if own is None:
        return []
    same = {aspect: getattr(own, aspect)}
    offered = adapter.variants(judged.case, judged.verdict)
    return [each for each in offered if each.circumstances and each.circumstances._replace(**same) == own]


def sibling(adapter: Adapter, judged: JudgedCase, variant: Variant, **changes: Any) -> Variant | None:
    """The one with these changes, if it is offered and is another."""
    if variant.circumstances is None or (wanted := variant.circumstances._replace(**changes)) == variant.circumstances:
        return None
    return next((each for each in adapter.variants(judged.case, judged.verdict) if each.circumstances == wanted), None)


def with_heap_guarded(adapter: Adapter, judged: JudgedCase, variant: Variant) -> list[Variant]:
    """The same kernels with guard pages on the heap, in place of any on the inputs: on one thread, then on its own.

    Threads divide one block of scratch memory among them, so only with one must an overrun reach the block's end.
    """
    offered = adapter.variants(judged.case, judged.verdict)
    if variant.guarded:
        unfenced = variant.name.rpartition("+")[0]
        variant = next((each for each in offered if each.name == unfenced), offered[0])
    if (own := variant.circumstances) is None:
        return []
    wanted = own._replace(guards_heap=True, threads=1), own._replace(guards_heap=True)
    return [each for each in offered if each.circumstances in wanted]


def in_like_circumstances(adapter: Adapter, judged: JudgedCase, name: str, model: Variant) -> str:
    """The variant with the kernels of `name` and the instruction set, threads and heap of `model`, or else `name`."""
    named = next((each for each in adapter.variants(judged.case, judged.verdict) if each.name == name), None)
    if named is None or (like := model.circumstances) is None:
        return name
    changes = {"instruction_set": like.instruction_set, "threads": like.threads, "guards_heap": like.guards_heap}
    return (sibling(adapter, judged, named, **changes) or named).name
