"""The commands that run a campaign. They differ in the stored cases that they read."""

import os
import shlex
import sys
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from convfuzz.harness.campaign.inputs import Inputs
from convfuzz.harness.errors import UsageError
from convfuzz.harness.options.flags import Flags
from convfuzz.harness.options.parsing import Options, chains_left_out, parse_options
from convfuzz.harness.options.settings import load_settings

from . import console
from .running import execute


def run(flags: Flags) -> int:
    options, inputs = _prepare("run", flags)
    left_out = chains_left_out(options.chains)
    if left_out and any(backend.adapter_class.takes_chains for backend in options.lineup.backends):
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


def check(flags: Flags, model: Path, files: Sequence[str], fix: Path | None, *, strict: bool) -> int:
    from .checking import check_model

    return check_model(*_prepare("check", flags), model, files, fix, strict=strict)


def _prepare(name: str, flags: Flags) -> tuple[Options, Inputs]:
    options = parse_options(name, flags, load_settings(Path.cwd()), shlex.join(["convfuzz", *sys.argv[1:]]))
    inputs = Inputs(console.complain)
    inputs.read_corpora(options)
    return options, inputs
