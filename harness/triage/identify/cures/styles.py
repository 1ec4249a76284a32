"""The cures of the way in which a call is written for torch."""

from dataclasses import replace

from convfuzz.oracles.model import STYLES
from convfuzz.oracles.node_view import NodeView
from convfuzz.strategies.edits.editing import with_style

from .cure import Cure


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


OF_STYLE = (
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
