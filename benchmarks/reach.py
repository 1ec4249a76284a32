"""Holds the strategies against the sweeps: is there a kind of valid case that a sweep lists and nothing draws?

A case is reduced to *facts* about each of its axes, such as "span > size", and to its *settings*, such as
"ceil_mode=1". A corner is two of those that hold at once. Each corner of a sweep's valid cases should be drawn too.
"""

import argparse
import sys
from collections.abc import Iterable, Iterator
from itertools import combinations, count, islice, product

from convfuzz.oracles import Case, Valid, judge
from convfuzz.oracles.node_view import LooseAxis, NodeView, node_views
from convfuzz.oracles.operators import Family, operator_named
from convfuzz.strategies.batches import draw_batch
from convfuzz.strategies.sweeps import SWEEPABLE, Bounds, SweepPlan, sweep_of

Facts = frozenset[str]
Corner = tuple[str, str]

_BATCH = 256


def _compared(quantities: dict[str, int], pairs: Iterable[tuple[str, str | int]]) -> Iterator[str]:
    for name, other in pairs:
        if name in quantities and (isinstance(other, int) or other in quantities):
            left, right = quantities[name], other if isinstance(other, int) else quantities[other]
            yield f"{name} {'<' if left < right else '>' if left > right else '='} {other}"


_OF_A_WINDOW: tuple[tuple[str, str | int], ...] = (
    *((name, 1) for name in ("size", "kernel", "stride", "dilation", "output")),
    *((name, 0) for name in ("begin", "end", "unread", "output_padding")),
    *((name, "size") for name in ("span", "stride", "dilation", "begin", "end", "output")),
    *((name, "span") for name in ("padded", "stride", "begin", "end")),
    *((name, "kernel") for name in ("begin", "end")),
    ("begin", "end"),
    ("output", "natural"),
)
_OF_A_MARGIN: tuple[tuple[str, str | int], ...] = (
    *((name, 0) for name in ("size", "begin", "end", "kept", "output")),
    *((name, "size") for name in ("begin", "end", "output")),
    *((name, "kept") for name in ("begin", "end")),
    ("size", 1),
)
_OF_AN_AXIS: tuple[tuple[str, str | int], ...] = (("size", 0), ("size", 1), ("output", 0), ("output", 1))
_OF_A_RESIZED_AXIS: tuple[tuple[str, str | int], ...] = (*_OF_AN_AXIS, ("output", "size"), ("odd change", 0))


def _sliding(axis: LooseAxis) -> dict[str, int]:
    return {"padded": axis.size + axis.begin + axis.end, "unread": axis.room % axis.stride}


def _axis_facts(view: NodeView) -> list[list[str]]:
    """For each axis that the operator works on, from the last."""
    shape, facts = view.shape("x"), []
    if view.axes and ("w" in view.inputs or {"kernel_shape", "block_shape"} & view.lists.keys()):
        extras = view.lists.get("output_padding") or (0,) * len(view.axes)
        has_output_axes = len(view.output) == len(shape) > len(view.axes)
        for axis, extra, output in zip(view.axes[::-1], extras[::-1], count(1), strict=False):
            held = {**axis._asdict(), "span": axis.span}
            held["output"] = view.output[-output] if has_output_axes else axis.positions
            if view.transposed:
                held |= {"output_padding": extra, "natural": (axis.size - 1) * axis.stride + axis.span + extra}
            else:
                held |= _sliding(axis)
            facts.append(list(_compared(held, _OF_A_WINDOW)))
    elif view.margins:
        for axis in view.margins[::-1]:
            held = {**axis._asdict(), "output": axis.size + axis.begin + axis.end}
            held["kept"] = axis.size + min(axis.begin, 0) + min(axis.end, 0)
            facts.append(list(_compared(held, _OF_A_MARGIN)))
    elif view.operator.family is Family.SLICES and shape:
        size = shape[view.number("axis", view.number("dim", -1))]
        axis = LooseAxis(size, view.number("size", 1), view.number("step", 1), 1, 0, 0)
        held = {"size": size, "span": axis.span, "stride": axis.stride, "output": axis.positions, **_sliding(axis)}
        facts.append(list(_compared(held, _OF_A_WINDOW)))
    else:
        pairs = _OF_A_RESIZED_AXIS if view.windowed or view.operator.family is Family.CROP else _OF_AN_AXIS
        for size, output in zip(shape[::-1], view.output[::-1], strict=False):
            facts.append(list(_compared({"size": size, "output": output, "odd change": (output - size) % 2}, pairs)))
    return facts or [[]]


def _settings(view: NodeView) -> Iterator[str]:
    """A number that is no flag counts by its sign alone."""
    attrs, operator = view.node.attrs, view.operator
    for name, attr in operator.attrs.items():
        value = attrs.get(name)
        if attr.kind is bool:
            yield f"{name}={value or 0}"
        elif name == "auto_pad":
            yield f"{name}={value or 'NOTSET'}"
        elif name == "mode":
            yield f"{name}={value or operator.modes[0]}"
        elif name in ("axis", "dim") and isinstance(value, int):
            yield f"{name}={'negative' if value < 0 else 'positive' if value else 0}"
        elif name in ("output_shape", "output_size", "activation", "axes") and value is not None:
            yield f"{name}=given"
    for role in {entry.role for entry in operator.takes if entry.optional} & view.inputs.keys():
        yield f"{role}=given"
    for entry in {0, -1}.intersection(view.lists.get("shape", ())):
        yield f"shape=[{entry}, ...]"
    if not (view.shape("x") and view.output):
        yield f"scalar={'input' if view.output else 'output' if view.shape('x') else 'both'}"


def facts_of(case: Case) -> list[Facts]:
    """One set for each axis, of all the nodes together. None unless the case is valid."""
    verdict = judge(case, values=False)
    if not isinstance(verdict, Valid):
        return []
    per_node = []
    for view in node_views(case, verdict.shapes):
        settings = list(_settings(view))
        label = f"{view.label}: " if len(case.nodes) > 1 else ""
        per_node.append([[label + fact for fact in (*facts, *settings)] for facts in _axis_facts(view)])
    return [frozenset(fact for facts in axis for fact in facts) for axis in zip(*per_node, strict=False)]


def _node_of(fact: str) -> str:
    return fact.rpartition(": ")[0]


def _is_setting(fact: str) -> bool:
    return " " not in fact.rpartition(": ")[2].partition("=")[0]


def corners_of(facts: Facts, *, every_pair: bool) -> set[Corner]:
    """Each fact alone and under each setting of its node, or else with every other fact too."""
    alone = {(fact, fact) for fact in facts}
    if every_pair:
        return alone | set(combinations(sorted(facts), 2))
    pairs = product(filter(_is_setting, facts), facts)
    return alone | {(setting, fact) for setting, fact in pairs if _node_of(setting) == _node_of(fact)}


def hopeful_sweep(op: str, bounds: Bounds) -> SweepPlan:
    """Without the values that break a rule whatever the others are."""
    least = dict.fromkeys(("kernel", "stride", "dilation", "step", "blocksize"), 1)
    last = operator_named(op.rpartition("+")[2])
    if last.windowed:
        may_be_empty = "+" in op or last.whole_image or last.family is Family.CAUSAL_CONVOLUTION
        least |= {"size": int(not may_be_empty), "pad": 0, "pad begin": 0, "pad end": 0, "output_padding": 0}
    return sweep_of(op, bounds).from_least(least)


def never_drawn(swept: Iterable[Case], drawn: Iterable[Case], *, every_pair: bool) -> tuple[dict[Corner, Case], int]:
    """The corners that `drawn` lacks, each with its first case, and the number that the sweep has."""
    seen: set[Facts] = set()
    wanted: dict[Corner, Case] = {}
    for case in swept:
        for facts in set(facts_of(case)) - seen:
            seen.add(facts)
            wanted = dict.fromkeys(corners_of(facts, every_pair=every_pair), case) | wanted
    total, seen = len(wanted), set()
    for case in drawn:
        for facts in set(facts_of(case)) - seen:
            seen.add(facts)
            for corner in [corner for corner in wanted if corner[0] in facts and corner[1] in facts]:
                del wanted[corner]
        if not wanted:
            break
    return wanted, total


def _campaign(op: str, seed: int) -> Iterator[Case]:
    for index in count():
        yield from draw_batch(seed, index, _BATCH, [tuple(op.split("+"))], "valid")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", metavar="OP", default=SWEEPABLE)
    parser.add_argument("--cases", type=int, default=5000, help="valid cases to draw for each operator")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--show", type=int, default=0, help="how many of the missed corners to list")
    arguments = parser.parse_args()
    missed = total = 0
    for op in arguments.ops:
        plan = hopeful_sweep(op, Bounds())
        drawn = islice(_campaign(op, arguments.seed), arguments.cases)
        lacking, corners = never_drawn(plan.cases(0, plan.total), drawn, every_pair=True)
        print(f"{op}: {corners - len(lacking)} of {corners} corners drawn", flush=True)
        for corner in sorted(lacking)[: arguments.show]:
            print("   ", " and ".join(dict.fromkeys(corner)))
        missed, total = missed + len(lacking), total + corners
    print(f"In all: {total - missed} of {total}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
