"""The commands that run a campaign. They differ in the stored cases that they read."""

import os
import shlex
import sys
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from convfuzz.corpus.onnx.lifting import lift
from convfuzz.harness.campaign.inputs import Inputs
from convfuzz.harness.campaign.messages import Item
from convfuzz.harness.errors import UsageError
from convfuzz.harness.execution.packing import pack_case
from convfuzz.harness.options.flags import Flags
from convfuzz.harness.options.parsing import Options, chains_left_out, parse_options
from convfuzz.harness.options.settings import load_settings
from convfuzz.oracles import Invalid, Unspecified, judge
from convfuzz.reports.record import ModelCheck
from convfuzz.strategies.catalog import CHAINS

from . import console
from .running import execute


def run(flags: Flags) -> int:
    options, inputs = _prepare("run", flags)
    if left_out := chains_left_out(options.chains):
        console.say(f"--op leaves out these chains: {', '.join(map('+'.join, left_out))}")
    options = inputs.read_models(options)
    inputs.select_replays(options)
    return execute(options, inputs)


def replay(flags: Flags, paths: Sequence[str]) -> int:
    options, inputs = _prepare("replay", flags)
    for path in paths:
        if Path(os.path.realpath(path)).is_relative_to(os.path.realpath(options.out)):
            raise UsageError(f"{path} lies in the output folder {options.out}; choose another with --out")
    items = inputs.stored_cases(paths, options)
    if (first := next(items, None)) is None:
        return 2
    inputs.items = chain([first], items)
    return execute(options, inputs)


def sweep(flags: Flags) -> int:
    return execute(*_prepare("sweep", flags))


def check(flags: Flags, model: Path) -> int:
    options, inputs = _prepare("check", flags)
    lifted = lift(model, options.dims, CHAINS, graphs=True)
    if not lifted.cases:
        reasons = "; ".join(list(dict.fromkeys(lifted.skipped.values()))[:5])
        raise UsageError(f"{model}: none of its nodes can be checked: {reasons}")
    nodes = {name for names, _ in lifted.cases for name in names}
    inputs.model = ModelCheck(model.name, lifted.nodes, len(nodes), len(lifted.cases), lifted.skipped)
    for names, case in lifted.cases:
        verdict = judge(case, values=False)
        if isinstance(verdict, Unspecified):
            inputs.model.unspecified |= dict.fromkeys(names, verdict.reason)
        elif isinstance(verdict, Invalid):
            inputs.warnings.append(f"{', '.join(names)} breaks {verdict.rule}: {verdict.rule.text}")
    inputs.items = (Item(", ".join(names), pack_case(case)) for names, case in lifted.cases)
    return execute(options, inputs)


def _prepare(name: str, flags: Flags) -> tuple[Options, Inputs]:
    options = parse_options(name, flags, load_settings(Path.cwd()), shlex.join(["convfuzz", *sys.argv[1:]]))
    inputs = Inputs(console.complain)
    inputs.read_corpora(options)
    return options, inputs
