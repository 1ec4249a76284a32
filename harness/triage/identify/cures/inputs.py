"""The cures that follow from an operator's inputs."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from convfuzz.harness.triage.identify import curing
from convfuzz.harness.triage.shrink import extras
from convfuzz.harness.triage.shrink.delivery import PLAIN_DTYPES, with_dtype, with_field
from convfuzz.harness.triage.shrink.structure import (
    with_optional_input,
    without_axes_input,
)
from convfuzz.oracles.model import Case
from convfuzz.oracles.node_view import NodeView
from convfuzz.oracles.operators import Operator
from convfuzz.strategies.edits.editing import with_input

from .cure import LAYOUTS, Cure

_ROLE_WORDS = {
    "x": "input",
    "w": "weight",
    "value": "fill value",
    "unpooled_shape": "output_shape",
    "crop_shape": "shape",
}


def of_inputs(operator: Operator) -> Iterator[Cure]:
    optional = {entry.role for entry in operator.takes if entry.optional}
    for role in operator.inputs:
        words = _ROLE_WORDS.get(role, role.replace("_", " "))
        if operator.minor:
            words = {"indices": "index tensor", "samples": "sample tensor"}.get(role, words)
        if role in optional and not operator.variadic:
            is_given = partial(_is_given, role)
            article = "an" if words[0] in "aeiox" else "a"
            given = f"{article} {words} input" if role in operator.controls else f"{article} {words}"
            yield Cure(f"{role} input", is_given, partial(_giving, role), 0, given, f"no {words}", grows=role == "bias")
        if role in operator.controls:
            yield Cure(
                f"{role} dtype",
                partial(_field, role, "dtype"),
                partial(_retyping, role),
                "int64",
                f"{{}} {words}",
                f"int64 {words}",
                f"Give {words} as int64.",
            )
        if role == "offset":
            phrases, sorts = ("{} offsets", "offsets of zero"), tuple(extras.OFFSETS)[1:]
            yield Cure("offsets", extras.sort_of_offsets, extras.with_offsets, "zero", *phrases, sorts=sorts)
        if role in ("x", "w") or operator.minor:
            yield Cure(
                f"{role} layout",
                partial(_field, role, "layout"),
                partial(_setting, role, "layout"),
                "contiguous",
                f"a {{}} {words}",
                f"a contiguous {words}",
                f"Make the {words} contiguous.",
                (*LAYOUTS, "transposed") if operator.minor else LAYOUTS,
            )
        if role == "x":
            yield Cure(
                "constant x",
                _is_constant,
                _feeding_input,
                0,
                "a constant input",
                "the input fed at run time",
                "Feed the input at run time.",
            )
            yield Cure(
                "dtype", curing.dtype, curing.with_data_dtype, "plain", "{} data", "float32 data", sorts=PLAIN_DTYPES
            )
        else:
            yield Cure(
                f"fed {role}",
                partial(_is_fed, role),
                partial(_feeding, role),
                0,
                f"the {words} fed at run time",
                f"constant {words}",
                f"Make the {words} a constant.",
            )


def _is_given(role: str, view: NodeView) -> int:
    return int(role in view.inputs)


def _giving(role: str, view: NodeView, wanted: int) -> Iterable[Case]:
    if wanted:
        return with_optional_input(view, role) if role not in view.inputs else ()
    if role == "axes" and {"axes", "pads"} <= view.lists.keys():
        return without_axes_input(view)
    return [with_input(view.case, view, role, None)]


def _field(role: str, field: str, view: NodeView) -> str | None:
    name = view.origin(role)
    return getattr(view.case.tensors[name], field) if name else None


def _setting(role: str, field: str, view: NodeView, value: object) -> list[Case]:
    name = view.origin(role)
    return with_field(view.case, name, field, value) if name else []


def _retyping(role: str, view: NodeView, dtype: str) -> Iterator[Case]:
    return with_dtype(view.case, [view.inputs[role]], dtype)


def _is_fed(role: str, view: NodeView) -> int | None:
    name = view.origin(role)
    return int(not view.case.tensors[name].constant) if name else None


def _is_constant(view: NodeView) -> int | None:
    is_fed = _is_fed("x", view)
    return None if is_fed is None else 1 - is_fed


def _feeding_input(view: NodeView, constant: int) -> Iterator[Case]:
    return _feeding("x", view, 1 - constant)


def _feeding(role: str, view: NodeView, fed: int) -> Iterator[Case]:
    name = view.origin(role)
    if name:
        tensors = {**view.case.tensors, name: replace(view.case.tensors[name], constant=not fed, declared="static")}
        yield replace(
            view.case, tensors=tensors, rerun={key: each for key, each in view.case.rerun.items() if key != name}
        )
