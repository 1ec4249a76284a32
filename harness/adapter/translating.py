"""What adapters share that restate a whole case in a runtime's own operators, from its nodes and their sizes."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.oracles.model import Case, Invalid, Rule, Verdict, right_results
from convfuzz.oracles.node_view import LooseAxis, NodeView, node_views
from convfuzz.strategies.support import Support

UNSAYABLE = "the API has no way to make this mistake"
_WORKED_OUT = ("chains", "pad_axes", "output_padding")
"""What a translation turns into sizes and pads, which only a valid case has."""


def need(condition: object, reason: str) -> None:
    if not condition:
        raise Unsupported(reason)


def views_to_translate(case: Case, verdict: Verdict, sayable: Mapping[str, Collection[Rule]]) -> list[NodeView]:
    """With the sizes of one right result. An invalid node has no output, and breaks only its operator's `sayable`."""
    if isinstance(verdict, Invalid):
        can_say = len(case.nodes) == 1 and not verdict.doubtful and {*verdict.rules} <= {*sayable.get(case.ops[0], ())}
        need(can_say, UNSAYABLE)
        return node_views(case, {})
    results = right_results(verdict)
    need(results, "the case has no meaning to translate")
    return node_views(case, results[0].shapes)


def translatable(
    ops: Collection[str], sayable: Mapping[str, Collection[Rule]], forms: Mapping[str, Sequence[Mapping[str, Any]]]
) -> Support:
    """Where to draw cases that `views_to_translate` takes. An operator must keep one of its `forms`, if it has any."""
    per_op: dict[str, list[dict[str, Any]]] = {op: [] for op in ops}
    for op in ops:
        for form in forms.get(op, [{}]):
            per_op[op].append({**form, "only": "valid"})
            if op in sayable and "only" not in form:
                per_op[op].append({**form, "rules": sayable[op], "without": [*form.get("without", ()), *_WORKED_OUT]})
    return Support(ops=list(ops), per_op=per_op)


def padded_axes(view: NodeView) -> list[LooseAxis]:
    """The windows, with pads that alone give the output's size: `ceil_mode` and `output_padding` are in `end`.

    A transposed convolution's pads crop, so there `end` is negative where the output grows past the last tap.
    """
    if not view.output:
        extras = view.lists.get("output_padding", ()) + (0,) * len(view.axes)
        return [axis._replace(end=axis.end - extra) for axis, extra in zip(view.axes, extras, strict=False)]
    axes = []
    for axis, size in zip(view.axes, view.output[2:], strict=True):
        if view.transposed:
            axis = axis._replace(end=(axis.size - 1) * axis.stride + axis.span - axis.begin - size)
        elif axis.positions != size:
            axis = axis._replace(end=max((size - 1) * axis.stride + axis.span - axis.size - axis.begin, 0))
        axes.append(axis)
    return axes
