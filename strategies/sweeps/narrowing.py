"""A sweep's grids within a declaration of support.

Options that it rules out are dropped or tied to one another. Whether a geometry is valid cannot be told from one
option, so a grid for valid cases keeps some whose window does not fit. A backend is not sent those.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

from convfuzz.oracles.model import FLOATS, Case
from convfuzz.oracles.numerics import SAME
from convfuzz.oracles.operators import Family, operator_named
from convfuzz.strategies.engine import cast
from convfuzz.strategies.support import Support

from .grids import Grid, Point
from .operands import OPSET

_PLAIN = {"size": 2, "new size": 2, "output_size": 2, "kernel": 1, "stride": 1, "dilation": 1}
"""Along an axis that does not vary. Any other quantity is 0 there."""
_LEAST_VALID = {"kernel": 1, "stride": 1, "dilation": 1, "output_padding": 0, "blocksize": 1, "output_size": 1}
_NEUTRAL = {
    "stride": ("strides", 1),
    "dilation": ("dilation", 1),
    "output_padding": ("output_padding", 0),
    "ceil_mode": ("ceil_mode", 0),
}
"""By quantity, the feature that any but one value of it needs."""
_SAMPLES = 64


def narrowed(op: str, grids: Iterable[Grid], support: Support) -> Iterator[Grid]:
    ops = op.split("+")
    grids = list(grids)
    for form in _forms(support, ops):
        for grid in grids:
            within = _of_supported_rank(_with_options(grid, form, ops), form)
            if within and within.total:
                within = replace(within, build=partial(_retyped, within.build, form), notes=_notes(within, form))
                draw = Random(0).randrange
                if not all(support.outside(within.case(draw(within.total))) for _ in range(_SAMPLES)):
                    yield within


def _forms(support: Support, ops: Sequence[str]) -> list[Support]:
    forms = [support]
    for op in dict.fromkeys(ops):
        forms = [held.held_to(form, but=("rules",)) for held in forms for form in support.forms(op)]
    return list(dict.fromkeys(forms))


def _with_options(grid: Grid, form: Support, ops: Sequence[str]) -> Grid:
    pads_alone = operator_named(ops[-1]).family is Family.PAD

    def kept(options: dict[str, Sequence[Any]]) -> dict[str, Sequence[Any]]:
        return {name: [v for v in values if _allows(form, name, v, pads_alone)] for name, values in options.items()}

    per_axis, build = kept(dict(grid.per_axis)), grid.build
    ties = {}
    if form.symmetric_pads:
        ties = {name: name.removesuffix("end") + "begin" for name in per_axis if name.endswith(" end")}
    if "pool_strides" in form.without and operator_named(ops[-1]).family is Family.POOL and "stride" in per_axis:
        ties["stride"] = "kernel"
    if ties:
        per_axis = {name: values for name, values in per_axis.items() if name not in ties}
        build = partial(_tied, build, ties)
    notes = {name: f"as {other}" for name, other in ties.items()}
    return replace(grid, build=build, once=kept(dict(grid.once)), per_axis=per_axis, notes=notes)


def _allows(form: Support, name: str, value: Any, pads_alone: bool) -> bool:
    without, is_valid = form.without, form.sole_sort == "valid"
    if name in _NEUTRAL and _NEUTRAL[name][0] in without:
        return bool(value == _NEUTRAL[name][1])
    if name.endswith((" begin", " end")) or name == "pad":
        if pads_alone or name.startswith("Pad"):
            return value >= 0 or "negative_pads" not in without
        return value == 0 if "pads" in without else value >= 0 or not is_valid
    if name in ("size", "batch", "channels"):
        return value > 0 or "empty" not in without
    if name == "auto_pad":
        return name not in without and not (value in SAME and (form.symmetric_pads or "pads" in without))
    if name == "count_include_pad":
        return ("count_include_pad" if value else "count_exclude_pad") not in without
    if name.endswith("mode") and pads_alone:
        return form.pad_modes is None or value in form.pad_modes
    if name.startswith("output_shape"):
        return "output_shape" not in without
    if name.startswith("blocks beyond"):
        return not (value and is_valid)
    return not is_valid or name not in _LEAST_VALID or value >= _LEAST_VALID[name]


def _tied(build: Callable[[Point], Case], ties: dict[str, str], point: Point) -> Case:
    return build({**point, **{name: point[other] for name, other in ties.items()}})


def _of_supported_rank(grid: Grid, form: Support) -> Grid | None:
    """With further axes that do not vary, if the backend takes no input with so few."""
    if form.ranks is None or "rank" in grid.once or "varying axis" in grid.once or grid.axes in form.ranks:
        return grid
    rank = min((rank for rank in form.ranks if rank > grid.axes), default=None)
    if rank is None:
        return None
    places = range(rank - grid.axes + 1)
    notes = {**grid.notes, "other axes": f"{len(places) - 1}, of size 2 with kernel 1"}
    build = partial(_with_plain_axes, grid.build, tuple(grid.per_axis), len(places) - 1)
    return replace(grid, build=build, once={**grid.once, "first axis that varies": places}, notes=notes)


def _with_plain_axes(build: Callable[[Point], Case], names: Sequence[str], count: int, point: Point) -> Case:
    before = point["first axis that varies"]
    plain = {name: (_PLAIN.get(name, 0),) for name in names}
    return build(
        {**point, **{name: one * before + point[name] + one * (count - before) for name, one in plain.items()}}
    )


def _notes(grid: Grid, form: Support) -> dict[str, str]:
    """The fixed type and opset, under the words that they replace."""
    changed = {"float32": _dtype(form), f"opset {OPSET}": f"opset {_opset(form)}"}
    return {**grid.notes, **{usual: own for usual, own in changed.items() if own != usual}}


def _dtype(form: Support) -> str:
    """What stands in for float32."""
    return next((dtype for dtype in FLOATS if form.dtypes is None or dtype in form.dtypes), "float32")


def _opset(form: Support) -> int:
    """The supported one that is nearest to the usual."""
    return min(form.opsets or [OPSET], key=lambda opset: (abs(opset - OPSET), opset))


def _retyped(build: Callable[[Point], Case], form: Support, point: Point) -> Case:
    case, dtype = build(point), _dtype(form)
    if dtype != "float32":
        floats = {name: tensor for name, tensor in case.tensors.items() if tensor.dtype == "float32"}
        changed = {name: replace(tensor, data=cast(tensor.data, dtype)) for name, tensor in floats.items()}
        case = replace(case, tensors={**case.tensors, **changed})
    if form.domains is not None and "onnx" not in form.domains and case.ops == ("Col2Im",):
        case = replace(case, nodes=(replace(case.nodes[0], domain="torch"),))
    if "fed_parameters" in form.without:
        fed = {name: replace(tensor, constant=True) for name, tensor in case.feeds.items() if name != "x"}
        case = replace(case, tensors={**case.tensors, **fed})
    return replace(case, opset=_opset(form)) if case.opset == OPSET != _opset(form) else case
