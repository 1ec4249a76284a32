"""The corners of a case: the conditions on which one kernel is apt to branch within itself."""

from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.strategies.catalog import is_graph

ANY = ""
"""The corner that every case is in."""

_BLOCK = 16
_WIDE = 32


def corners_of(judged: JudgedCase) -> list[str]:
    """Those of a valid case. A graph is in none of its own, since its mutants keep their windows."""
    holds = {ANY: True}
    if is_graph(judged.case):
        return [ANY]
    if view := next((view for view in judged.node_views if view.axes), None):
        axes, x, groups = view.axes, view.shape("x"), view.number("group", 1)
        outputs = view.output[-len(axes) :]
        channels = (x[1] // groups, view.out_channels // groups) if view.out_channels else x[1:2]
        holds |= {
            "strided": any(axis.stride > 1 for axis in axes),
            "unequal strides": len({axis.stride for axis in axes}) > 1,
            "dilated": any(axis.dilation > 1 for axis in axes),
            "pads beyond the kernel": any(max(axis.begin, axis.end) >= axis.span for axis in axes),
            "pads beyond the input": any(max(axis.begin, axis.end) > axis.size for axis in axes),
            "input within a step": any(axis.size < max(axis.stride, axis.dilation) for axis in axes),
            "one column": outputs[-1] == 1,
            "wide": outputs[-1] > _WIDE,
            "large batch": x[0] >= _BLOCK,
            "grouped": groups > 1,
            "one channel": 1 in channels,
            "blocks of channels": any(count >= _BLOCK for count in channels),
        }
    return [name for name, is_so in holds.items() if is_so]
