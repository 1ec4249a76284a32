"""Cures: the fixed, ordered steps that may make a failing case pass. Each takes one thing away from one node.

Corpora store the names, so a cure keeps its name and its measure. The specific ones come first, and the sizes last.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from convfuzz.corpus.features import DEFAULTS
from convfuzz.harness.triage.shrink import extras, graph, quantisers
from convfuzz.harness.triage.shrink import own_arguments as own
from convfuzz.harness.triage.shrink.delivery import PLAIN_DTYPES, with_dtype, with_field, with_upstream_layout
from convfuzz.harness.triage.shrink.structure import (
    default_of,
    with_explicit_pads,
    with_optional_input,
    without_axes_input,
)
from convfuzz.oracles.model import STYLES, Case
from convfuzz.oracles.node_view import NodeView
from convfuzz.oracles.operators import Family, Operator
from convfuzz.strategies.edits.channel_order import needs_turning, turned_back, upright, with_channels_first
from convfuzz.strategies.edits.editing import Impossible, in_onnx_terms, pruned, with_attribute, with_input, with_style

from . import curing

Value = int | str

_GEOMETRY = {"strides", "dilations", "pads", "group", "auto_pad", "kernel_shape", "mode", "blocksize"}
_GEOMETRY |= {"activation_params"}
_MOVING_VALUES = ("scale rank", "axis", "block_size")
_LISTS = ("strides", "dilations", "kernel_shape")
_ROLE_WORDS = {
    "x": "input",
    "w": "weight",
    "value": "fill value",
    "unpooled_shape": "output_shape",
    "crop_shape": "shape",
}
_LAYOUTS = ("channels_last", "strided", "offset")


@dataclass(frozen=True)
class Cure:
    """`measure` says how much of the thing a node has, or which sort; `apply` changes that. `plain` is none of it.

    `given` names the thing in a title, and `without` names its absence; `{}` stands for an amount or a sort.
    """

    name: str
    measure: Callable[[NodeView], Value | None]
    apply: Callable[[NodeView, Any], Iterable[Case]]
    plain: Value
    given: str
    without: str
    workaround: str = ""
    """How a user gets the same result without the thing, if that can be done."""
    sorts: Sequence[str] = ()
    """The other sorts of the thing, which are tried too."""
    grows: bool = False
    """More of it is tried too, since a fast path may need little of it."""
    is_size: bool = False
    """Most defects need some of it merely to show."""
    is_global: bool = False
    """It belongs to the case, and not to one node."""

    def keeps_values(self, value: Value | None) -> bool:
        """Whether the same values still meet in the same sums."""
        if self.name == "dtype":
            return "float" in str(value)
        return not (self.grows or self.name in _MOVING_VALUES or self.name.endswith("zero_point input"))

    def candidates(self, view: NodeView, value: Value) -> Iterator[Case]:
        try:
            if needs_turning(view) and self.name != "channels_last":
                yield from turned_back(view, self.apply(upright(view), value))
            else:
                yield from self.apply(view, value)
        except Impossible:
            return

    def applies(self, value: Value | None) -> bool:
        if isinstance(value, int) and isinstance(self.plain, int):
            return value > self.plain
        return value not in (None, self.plain)


def _window(name: str, given: str, without: str, **more: Any) -> Cure:
    return Cure(
        name.removesuffix("s"),
        lambda view: max(view.lists.get(name) or (1,)) if view.windowed else None,
        partial(curing.with_all, name),
        1,
        given,
        without,
        grows=True,
        **more,
    )


def _style(name: str, given: str, without: str, workaround: str) -> Cure:
    """A flag counts as 0 or 1, as other cures do."""
    plain = STYLES[name][0]
    measured = type(plain) if isinstance(plain, str) else int
    return Cure(
        name if name == "derivative" else f"style {name}",
        lambda view: measured(getattr(view.case.style, name)),
        lambda view, value: with_style(view.case, name, type(plain)(value)),
        measured(plain),
        given,
        without,
        workaround,
        is_global=True,
    )


def _sort_of_out(view: NodeView) -> str:
    """A kernel that ignores the strides of its result is wrong in both layouts."""
    out = view.case.style.out
    return "non-contiguous" if out in ("strided", "channels_last") else out


_OF_STYLE = (
    _style("derivative", "{} derivatives", "first-order gradients alone", ""),
    _style("gradients", "only the {} requiring grad", "a gradient for every tensor", "Let every tensor require grad."),
    _style("output_size", "output_size", "output_padding", "Give output_padding in place of output_size."),
    _style("module", "its torch.nn module", "the functional form", "Call torch.nn.functional, and pad separately."),
    _style("unbatched", "an unbatched input", "a batch axis", "Give the input a batch axis."),
    _style("short_arguments", "one integer for all axes", "a tuple per argument", "Give each argument as a tuple."),
    replace(_style("out", "{} out=", "no out=", "Leave out= out, and copy the result."), measure=_sort_of_out),
    _style("conjugate", "conjugate views", "no conjugate view", "Call resolve_conj() on the operands."),
    _style("symbolic_arguments", "symbolic arguments", "constant arguments", "Make the sizes constants of the model."),
    _style("frozen", "freezing", "no freezing", "Set torch._inductor.config.freezing = False."),
)

_FIRST = (
    *_OF_STYLE,
    Cure(
        "gradient",
        lambda view: int(view.case.upstream is not None),
        lambda view, _: [replace(view.case, upstream=None)],
        0,
        "gradients",
        "no gradient",
        is_global=True,
    ),
    Cure(
        "upstream layout",
        lambda view: view.case.upstream.layout if view.case.upstream else None,
        lambda view, layout: with_upstream_layout(view.case, layout),
        "contiguous",
        "a {} upstream gradient",
        "a contiguous upstream gradient",
        "Make the upstream gradient contiguous.",
        _LAYOUTS,
        is_global=True,
    ),
    Cure(
        "second run",
        lambda view: int(bool(view.case.rerun)),
        lambda view, _: [replace(view.case, rerun={})],
        0,
        "a second run",
        "one run",
        "Load the model again for each run.",
        is_global=True,
    ),
    Cure("empty", curing.empty_part, curing.filled_up, "none", "an empty {}", "no empty tensor"),
    Cure(
        "auto_pad",
        lambda view: str(view.node.attrs.get("auto_pad", "NOTSET")),
        curing.with_padding_mode,
        "NOTSET",
        "{} padding",
        "explicit padding",
        "Give the padding explicitly.",
        ("SAME_UPPER", "SAME_LOWER", "VALID"),
    ),
    Cure("negative pads", curing.largest_crop, curing.without_crops, 0, "negative padding", "no negative padding"),
    _window("dilations", "dilation {}", "dilation 1"),
    _window("strides", "stride {}", "stride 1"),
    Cure("pads", curing.largest_pad, curing.with_pads, 0, "padding {}", "no padding", grows=True),
    Cure("group", curing.groups, curing.with_groups, 1, "groups {}", "one group", grows=True),
    Cure(
        "unequal channels",
        curing.has_unequal_channels,
        curing.with_equal_channels,
        0,
        "input and output channel counts that differ",
        "as many output as input channels",
    ),
    Cure(
        "requantisation",
        quantisers.requantises,
        quantisers.with_the_inputs_parameters,
        0,
        "another scale or zero point for the result",
        "the input's scale and zero point for the result",
    ),
    Cure(
        "bias scale",
        quantisers.has_other_bias_scale,
        quantisers.with_the_sums_scale,
        0,
        "a bias scale other than x_scale * w_scale",
        "x_scale * w_scale as the bias's scale",
        "Quantise the bias with the input's scale times the weight's.",
    ),
    Cure(
        "unequal pair",
        lambda view: quantisers.has_unequal_pair(view.case),
        quantisers.with_equal_pairs,
        0,
        "other parameters to dequantise than to quantise",
        "the same parameters to quantise and to dequantise",
        is_global=True,
    ),
    Cure(
        "float weight",
        quantisers.has_float_weight,
        quantisers.with_float_weights_fed,
        0,
        "a float weight",
        "the weight fed at run time",
        is_global=True,
    ),
    Cure(
        "exposed",
        lambda view: int(bool(view.case.exposed)),
        lambda view, _: [pruned(replace(view.case, exposed=()))],
        0,
        "an inner result as an output",
        "no inner result as an output",
        is_global=True,
    ),
    Cure(
        "shared",
        graph.shares,
        graph.unshared,
        0,
        "a tensor that is read twice",
        "each tensor read once",
        is_global=True,
    ),
    Cure(
        "operand order",
        graph.has_swapped_operands,
        graph.with_swapped_operands,
        0,
        "the computed operand second",
        "the computed operand first",
        "Swap the operands.",
    ),
    Cure("output dtype", curing.quantised_dtype, curing.with_quantised_dtype, "uint8", "{} output", "uint8 output"),
)

OF_THE_WIRING = ("unequal pair", "float weight", "exposed")
"""The cures that say the same of a rewrite's pattern, wherever in a graph it lies."""

DECLARED_SHAPE = Cure(
    "declared shape",
    curing.declared_shape,
    curing.with_declared_shape,
    "static",
    "{} input shapes",
    "static shapes",
    "Declare the input shapes.",
    ("symbolic", "unknown"),
    is_global=True,
)

_LAST = (
    Cure("scale rank", curing.scale_rank, curing.with_scalar_scales, 0, "scales that are not scalars", "scalar scales"),
    DECLARED_SHAPE,
    Cure(
        "opset",
        curing.opset,
        curing.with_opset,
        str(curing.USUAL_OPSET),
        "opset {}",
        f"opset {curing.USUAL_OPSET}",
        sorts=tuple(map(str, range(7, 29))),
        is_global=True,
    ),
    Cure(
        "values",
        curing.has_special_values,
        curing.with_plain_values,
        0,
        "{} values",
        "small positive values",
        is_size=True,
        is_global=True,
    ),
    Cure("axes", curing.axis_count, curing.with_axis_count, 1, "{} axes", "fewer axes", grows=True),
    Cure("batch", curing.batch, curing.with_batch, 1, "batch {}", "batch 1", grows=True, is_size=True),
    Cure(
        "channels",
        curing.channels,
        curing.with_input_channels,
        1,
        "input channels {}",
        "one input channel",
        grows=True,
        is_size=True,
    ),
    Cure(
        "filters",
        curing.filters,
        curing.with_filters,
        1,
        "output channels {}",
        "one output channel",
        grows=True,
        is_size=True,
    ),
    Cure("kernel", curing.kernel, curing.with_kernel, 1, "kernel size {}", "kernel size 1", grows=True, is_size=True),
    Cure("extent", curing.extent, curing.with_extent, 1, "length {}", "a shorter input", grows=True, is_size=True),
)


@cache
def cures_of(operator: Operator) -> dict[str, Cure]:
    cures = [*_FIRST, *_of_attributes(operator), *_of_inputs(operator), *_LAST]
    return {cure.name: cure for cure in cures}


def _of_attributes(operator: Operator) -> Iterator[Cure]:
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
        case "axes" if operator.family is Family.CROP:
            words, workaround = ("an axes attribute", "no axes"), "Give a size for every axis."
            return Cure("axes given", partial(_has_attribute, name, True), extras.for_every_axis, 0, *words, workaround)
    return None


def _of_inputs(operator: Operator) -> Iterator[Cure]:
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
                (*_LAYOUTS, "transposed") if operator.minor else _LAYOUTS,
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
