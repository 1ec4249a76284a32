"""The layers of a user's own models, which `--like` fuzzes around."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from convfuzz.corpus.formats.errors import quoted
from convfuzz.corpus.onnx.lifting import lift, symbolic_sizes
from convfuzz.harness.errors import UsageError
from convfuzz.harness.options.parsing import Options
from convfuzz.oracles import Case, Invalid, Unspecified, judge
from convfuzz.reports.text import counted
from convfuzz.strategies.catalog import CHAINS, Chain, chain_of

from .parents import pack_parent

_REASONS_SHOWN = 5


@dataclass(frozen=True)
class ModelLayer:
    """`source` names the model and the nodes that `case` stands for."""

    source: str
    case: Case
    chain: Chain
    parent: str


def read_layers(options: Options, warnings: list[str]) -> list[ModelLayer]:
    """Each model must have a valid layer among the run's operators."""
    sizes = _sizes_by_model(options)
    return [layer for model in options.like for layer in _layers(model, sizes[model], options, warnings)]


def _sizes_by_model(options: Options) -> dict[Path, Mapping[str, int]]:
    """A size goes to the models that have it."""
    if len(options.like) == 1 or not options.dims:
        return dict.fromkeys(options.like, options.dims)
    names = {model: symbolic_sizes(model) for model in options.like}
    for name in options.dims:
        if not any(name in own for own in names.values()):
            raise UsageError(f"none of the models has a symbolic size {quoted(name)}")
    return {model: {name: size for name, size in options.dims.items() if name in own} for model, own in names.items()}


def _layers(model: Path, sizes: Mapping[str, int], options: Options, warnings: list[str]) -> Iterator[ModelLayer]:
    lifted = lift(model, sizes, CHAINS)
    warnings += [f"{model}: {note}" for note in lifted.lifter.values.notes]
    valid = []
    left_out = {name: f"{quoted(name)}: {lifted.skipped[name]}" for name in lifted.unliftable}
    for names, case in lifted.cases:
        verdict = judge(case, values=False)
        if isinstance(verdict, Invalid):
            left_out[names[0]] = f"{quoted(names[0])} breaks the rule {verdict.rule}"
        elif isinstance(verdict, Unspecified):
            left_out[names[0]] = f"the result of {quoted(names[0])} is unspecified: {verdict.reason}"
        else:
            valid.append((names, case))
    if not valid:
        reasons = list(dict.fromkeys((left_out or lifted.skipped).values())) or ["it has no nodes"]
        raise UsageError(f"{model}: it has no layer to fuzz around: {'; '.join(reasons[:_REASONS_SHOWN])}")
    chosen = [(names, case) for names, case in valid if chain_of(case) in options.chains]
    if not chosen:
        present = dict.fromkeys("+".join(chain_of(case)) for _, case in valid)
        raise UsageError(f"{model}: --op selects none of its layers, which are {', '.join(present)}")
    if left_out:
        reasons = list(left_out.values())[:_REASONS_SHOWN]
        warnings.append(f"{model}: left out {counted(len(left_out), 'layer')}: {'; '.join(reasons)}")
    for names, case in chosen:
        yield ModelLayer(f"{model}: {', '.join(names)}", case, chain_of(case), pack_parent(case))
