"""The cures that follow from an operator's attributes."""

from collections.abc import Iterator, Sequence
from functools import partial

from convfuzz.corpus.features import DEFAULTS
from convfuzz.harness.triage.identify import curing
from convfuzz.harness.triage.shrink import extras
from convfuzz.harness.triage.shrink import own_arguments as own
from convfuzz.harness.triage.shrink.structure import (
    default_of,
    with_explicit_pads,
)
from convfuzz.oracles.model import Case
from convfuzz.oracles.node_view import NodeView
from convfuzz.oracles.operators import Family, Operator
from convfuzz.strategies.edits.channel_order import with_channels_first
from convfuzz.strategies.edits.editing import in_onnx_terms, with_attribute

from .cure import Cure

_GEOMETRY = {"strides", "dilations", "pads", "group", "auto_pad", "kernel_shape", "mode", "blocksize"}
_GEOMETRY |= {"activation_params"}
_LISTS = ("strides", "dilations", "kernel_shape")


def of_attributes(operator: Operator) -> Iterator[Cure]:
    if operator.complex:
        yield Cure(
            "complex", lambda view: 1, lambda view, _: [in_onnx_terms(view.case)], 0, "complex data", "real data"
        )
    if modes := operator.modes:
        yield Cure(
            "mode",
            lambda view: str(view.node.attrs.get("mode", modes[0])),
            partial(curing.with_attribute_refitted, "mode"),
            modes[0],
            "mode {}",
            f"mode {modes[0]}",
            sorts=modes[1:],
        )
    for name in operator.attrs:
        if (operator.domain == "torch" or operator.family is Family.SLICES) and (cures := _own_cures(operator, name)):
            yield from cures
        elif cure := _extra_cure(operator, name):
            yield cure
        elif name == "output_shape":
            workaround = "Give the padding explicitly."
            apply = lambda view, _: with_explicit_pads(view)  # noqa: E731
            yield Cure(name, partial(_is_set, name), apply, 0, name, "explicit padding", workaround)
        elif name not in _GEOMETRY and not (name == "output_dtype" and operator.quantises):
            yield Cure(name, partial(_is_set, name), partial(_without_attribute, name), 0, name, f"no {name}")
        if name in _LISTS:
            spell_out = partial(_spelling_out, name)
            yield Cure(
                f"{name} given",
                partial(_has_attribute, name, True),
                spell_out,
                0,
                f"a {name} attribute",
                f"no {name} attribute",
                f"Leave {name} out.",
            )
            yield Cure(
                f"{name} omitted",
                partial(_has_attribute, name, False),
                spell_out,
                0,
                f"no {name} attribute",
                f"{name} spelled out",
                f"Give {name} explicitly.",
            )
    if operator.indices_since:
        yield Cure(
            "indices", lambda view: len(view.node.outputs) - 1, curing.with_one_output, 0, "indices", "no indices"
        )


_NORM_CURES = (
    Cure(
        "norm_type", own.sort_of_norm, own.with_sort_of_norm, "2", "norm_type {}", "norm_type 2", sorts=[*own.NORMS][1:]
    ),
    Cure("negative x", own.has_negative_input, own.with_magnitudes, 0, "negative values", "no negative value"),
)
_OUTPUT_SIZE = Cure(
    "output_size",
    own.largest_output,
    own.with_output_size,
    1,
    "output_size {}",
    "output_size 1",
    grows=True,
    is_size=True,
)
_OUTPUT_SIZE_CURES = {
    Family.ADAPTIVE_POOL: (
        Cure(
            "enlarging", own.enlarges, own.without_enlarging, 0, "an output larger than the input", "no larger output"
        ),
        Cure("uneven windows", own.has_uneven_windows, own.with_even_windows, 0, "uneven windows", "even windows"),
        _OUTPUT_SIZE,
    ),
    Family.FRACTIONAL_POOL: (
        Cure(
            "most windows", own.has_most_windows, own.with_room_to_spare, 0, "as many windows as fit", "fewer windows"
        ),
        _OUTPUT_SIZE,
    ),
}


def _own_cures(operator: Operator, name: str) -> Sequence[Cure]:
    """For an argument that only torch's own operators have."""
    match name:
        case "dims":
            words = "an unbatched input", "a batch axis", "Add a batch axis."
            return [Cure("unbatched", own.is_unbatched, own.with_batch_axis, 0, *words)]
        case "output_ratio":
            words = name, "output_size", "Give output_size instead."
            return [Cure(name, partial(_is_set, name), own.with_spelled_output, 0, *words)]
        case "norm_type":
            return _NORM_CURES
        case "output_size":
            return _OUTPUT_SIZE_CURES.get(operator.family, ())
        case "size" | "step":
            setter, amounts = partial(curing.with_attribute_refitted, name), (f"{name} {{}}", f"{name} 1")
            measure = partial(NodeView.number, attribute=name, default=1)
            return [Cure(name, measure, setter, 1, *amounts, grows=True, is_size=name == "size")]
    return []


def _extra_cure(operator: Operator, name: str) -> Cure | None:
    """For an attribute that must not simply be left out, or that has amounts or sorts."""
    match name:
        case "activation":
            words, sorts = ("activation {}", "no activation"), tuple(extras.ACTIVATIONS)[1:]
            workaround = "Apply the activation in a node of its own."
            return Cure(name, extras.activation, extras.with_activation, "none", *words, workaround, sorts)
        case "dilation" | "offset_group":
            setter, words = partial(curing.with_attribute_refitted, name), (f"{name} {{}}", f"{name} 1")
            return Cure(name, lambda view: view.number(name, 1), setter, 1, *words, grows=True)
        case "channels_last":
            words, workaround = (name, "the channels first"), "Transpose the input to have its channels first."
            return Cure(name, partial(_is_set, name), with_channels_first, 0, *words, workaround)
        case "axes" if operator.family is Family.CROP or "scales" in operator.inputs:
            words, workaround = ("an axes attribute", "no axes"), "Give a size for every axis."
            return Cure("axes given", partial(_has_attribute, name, True), extras.for_every_axis, 0, *words, workaround)
    return None


def _is_set(name: str, view: NodeView) -> int:
    value = view.node.attrs.get(name)
    if name == "output_padding" and isinstance(value, tuple):
        return int(any(value))
    return int(value is not None and value != DEFAULTS.get(name))


def _has_attribute(name: str, wanted: bool, view: NodeView) -> int:
    return int((name in view.node.attrs) == wanted)


def _spelling_out(name: str, view: NodeView, _: int) -> Iterator[Case]:
    """Leave out an attribute that holds its default, or give one that is left out."""
    default = default_of(view, name)
    if name not in view.node.attrs:
        yield with_attribute(view.case, view.position, name, default)
    elif view.node.attrs[name] == default:
        yield with_attribute(view.case, view.position, name, None)


def _without_attribute(name: str, view: NodeView, _: int) -> Iterator[Case]:
    return curing.with_attribute_refitted(name, view, None)
