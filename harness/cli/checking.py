"""`convfuzz check`: a model as a whole, then node by node, then its verdict and its repair."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from convfuzz.corpus.onnx.lifting import Lifted, lift_model, read_network
from convfuzz.corpus.onnx.network import read_inputs
from convfuzz.harness.campaign.folder import Folder
from convfuzz.harness.campaign.inputs import Inputs
from convfuzz.harness.campaign.messages import Item
from convfuzz.harness.errors import UsageError
from convfuzz.harness.execution.packing import pack_case
from convfuzz.harness.model.fixing import Fixer, check_target
from convfuzz.harness.model.verdict import conclude, source_of
from convfuzz.harness.model.whole import run_whole
from convfuzz.harness.options.parsing import Options
from convfuzz.oracles import Case, Invalid, Unspecified, judge
from convfuzz.reports.record import ModelCheck, Results
from convfuzz.strategies.catalog import CHAINS

from . import console
from .running import execute

_REASONS_SHOWN = 5


def check_model(
    options: Options, inputs: Inputs, path: Path, files: Sequence[str], target: Path | None, *, strict: bool
) -> int:
    for each in filter(None, (path, target)):
        if Path(os.path.realpath(each)).is_relative_to(os.path.realpath(options.out)):
            raise UsageError(f"{each} lies in the output folder {options.out}; choose another with --out")
    if target:
        check_target(target)
    proto = read_network(path)
    given, sizes = read_inputs(proto, _input_files(files), options.dims)
    lifted = lift_model(proto, path, sizes, CHAINS, graphs=True)
    if not lifted.cases:
        reasons = "; ".join(list(dict.fromkeys(lifted.skipped.values()))[:_REASONS_SHOWN]) or "it has only constants"
        raise UsageError(f"{path}: none of its nodes can be checked: {reasons}")
    Folder(options.out).close()  # A folder that will not do is refused before the work.
    model = inputs.model = _outline(path, lifted, strict)

    whole = run_whole(lifted, given, options.lineup.backends, console.note)
    model.runs, model.trusted = whole.runs, whole.trusted
    cases: list[tuple[str, list[str], Case, list[str]]]
    cases = [(", ".join(names), names, case, []) for names, case in lifted.cases]
    cases += [(source_of(run), run.nodes, case, [run.backend]) for run, case in whole.cases]
    del whole  # Its reference holds a copy of every weight.
    inputs.items = (Item(source, pack_case(case), backends=only, is_layer=not only) for source, _, case, only in cases)

    def afterwards(results: Results, save: Callable[[], None]) -> None:
        conclude(model, results, {source: names for source, names, *_ in cases}, [each for _, each in inputs.defects])
        save()
        if target and results.sessions[-1].ended == "complete":
            backends = [backend for backend in options.lineup.backends if backend.spec in results.backends]
            model.fix = Fixer(lifted, given, backends, console.note).fix(model, target)
            save()

    return execute(options, inputs, afterwards)


def _outline(path: Path, lifted: Lifted, strict: bool) -> ModelCheck:
    nodes = {name for names, _ in lifted.cases for name in names}
    model = ModelCheck(path.name, lifted.nodes, len(nodes), len(lifted.cases), lifted.skipped)
    model.notes, model.verdict, model.strict = lifted.lifter.values.notes, "undecided", strict
    for names, case in sorted(lifted.cases, key=lambda entry: len(entry[1].nodes)):
        verdict = judge(case, values=False)
        # A chain says nothing new if one of its nodes has said it.
        if isinstance(verdict, Unspecified) and model.unspecified.keys().isdisjoint(names):
            model.unspecified |= dict.fromkeys(names, verdict.reason)
        elif isinstance(verdict, Invalid) and model.invalid.keys().isdisjoint(names):
            model.invalid |= dict.fromkeys(names, f"{verdict.rule}: {verdict.rule.text}")
    return model


def _input_files(entries: Sequence[str]) -> dict[str, Path]:
    pairs = [entry.partition("=") for entry in entries]
    for (name, _, file), entry in zip(pairs, entries, strict=True):
        if not (name and file):
            raise UsageError(f"--input takes NAME=FILE, with a .npy or .pb file, not {entry!r}")
    for name, times in Counter(name for name, _, _ in pairs).items():
        if times > 1:
            raise UsageError(f"--input gives {name!r} twice")
    return {name: Path(file) for name, _, file in pairs}
