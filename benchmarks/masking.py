"""Whether an accepted defect hides a new one, and whether it stays known.

For each pair, a backend with fault A is fuzzed and its causes accepted. Then B is planted inside A, beside it, or in
its place, and the next run must fail. With A alone, runs with five other seeds must not.
"""

import argparse
import sys
import tempfile
import textwrap
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import NamedTuple

from convfuzz.harness.campaign.inline import run_inline
from convfuzz.harness.campaign.inputs import Inputs
from convfuzz.harness.campaign.messages import Setup
from convfuzz.harness.campaign.pool import BackendPool
from convfuzz.harness.cli.accepting import accept_causes
from convfuzz.harness.options.flags import Flags
from convfuzz.harness.options.parsing import parse_options
from convfuzz.harness.options.settings import Settings
from convfuzz.reports.status import failing

_BACKEND = """\
import os, random, sys
import numpy as np

sys.path.append({benchmarks!r})
from planting import Fault, assigned
from sound_cases import SoundCases


def effect(c):
    y, dilated, strided = c.y, max(c.dilations) > 1, max(c.strides) > 1
    last = np.s_[(-1,) * y.ndim]
{statements}
    return y


def prepare(model):
    return SoundCases(model, [Fault("fault", ({op!r},), "wrong_value", lambda c: True, effect)])
"""


class Accepted(NamedTuple):
    """`others` are the statements that run after A's, or for a change "in place", instead of them."""

    op: str
    statements: str
    others: dict[str, str]


_DROP_A_TAP = "y = c.again(w=assigned(c.w, np.s_[..., -1], 0))"

FAULTS = {
    "last element off by one if dilated": Accepted(
        "Conv",
        "if dilated: y = assigned(y, last, y[last] + 1)",
        {
            "inside: negated if grouped too": "if dilated and c.group > 1: y = -c.y",
            "inside: reversed if strided too": "if dilated and strided: y = c.y[..., ::-1].copy()",
            "inside: all off by one with a bias": "if dilated and c.has('bias'): y = c.y + 1",
            "beside: the same if strided": "if strided and not dilated: y = assigned(y, last, y[last] + 1)",
            "in place: all zeros": "if dilated: y = y * 0",
            "in place: an internal error": "if dilated: return RuntimeError('internal error')",
            "in place: off by two": "if dilated: y = assigned(y, last, y[last] + 2)",
        },
    ),
    "a tap dropped if grouped with a bias": Accepted(
        "Conv",
        f"if c.group > 1 and c.has('bias') and c.kernel[-1] > 1: {_DROP_A_TAP}",
        {
            "inside: doubled with a batch": "if c.group > 1 and c.has('bias') and c.batch > 1: y = c.y * 2",
            "beside: the same without a bias": f"if c.group > 1 and not c.has('bias'): {_DROP_A_TAP}",
            "in place: a column missing": "if c.group > 1 and c.has('bias') and c.kernel[-1] > 1: y = y[..., :-1]",
            "in place: NaN": "if c.group > 1 and c.has('bias') and c.kernel[-1] > 1: y = y * np.nan",
        },
    ),
    "wrong from stride 4": Accepted(
        "MaxPool",
        "if max(c.strides) >= 4: y = y + 1",
        {
            "in place: from stride 2": "if strided: y = y + 1",
            "beside: the same with ceil_mode": "if c.get('ceil_mode') and max(c.strides) < 4: y = y + 1",
            "inside: a crash with padding": "if max(c.strides) >= 4 and any(c.pads): os.abort()",
        },
    ),
    "a pointwise path is wrong": Accepted(
        "Conv",
        "if max(c.kernel) == 1 and strided: y = y + 1",
        {
            "beside: the same at kernel 3": "if max(c.kernel) == 3 and strided: y = y + 1",
            "in place: at any stride": "if max(c.kernel) == 1: y = y + 1",
        },
    ),
    "a grouped stride is refused": Accepted(
        "ConvTranspose",
        "if c.group > 1 and strided: return ValueError('no groups here')",
        {
            "in place: another error": "if c.group > 1 and strided: return RuntimeError('the workspace is exhausted')",
            "beside: the same if dilated": "if c.group > 1 and dilated: return ValueError('no groups here')",
        },
    ),
    "a crash with count_include_pad": Accepted(
        "AveragePool",
        "if c.get('count_include_pad') and any(c.pads): os.abort()",
        {
            "beside: a crash if dilated": "if dilated: os.abort()",
            "in place: a segfault": "if c.get('count_include_pad') and any(c.pads): os.kill(os.getpid(), 11)",
        },
    ),
    "wrong in three runs of ten if grouped": Accepted(
        "Conv",
        "if c.group > 1 and random.random() < 0.3: y = y + 1",
        {
            "in place: in every run": "if c.group > 1: y = y + 1",
            "beside: as often if dilated": "if dilated and c.group == 1 and random.random() < 0.3: y = y + 1",
        },
    ),
}


def campaign(folder, op, statements, seed, cases):
    """The causes that fail a run of the backend with these statements."""
    source = _BACKEND.format(
        benchmarks=str(Path(__file__).parent), statements=textwrap.indent(statements, "    "), op=op
    )
    (folder / "backend.py").write_text(source)
    flags = Flags(
        backend=[f"onnx:{folder / 'backend.py'}"],
        op=[op],
        only="valid",
        cases=cases,
        seed=seed,
        corpus=[folder / "corpus"],
        out=folder / "out",
        workers=1,
    )
    options, inputs = parse_options("run", flags, Settings(), "masking"), Inputs()
    inputs.read_corpora(options)
    inputs.select_replays(options)
    with closing(BackendPool(Setup(options, inputs.packed_defects(options)))) as pool:
        results = run_inline(options, inputs, pool, pool.start())
    if results.errors:
        sys.exit(results.errors[0])
    return failing(results)


def measure(fault, folder, cases, seeds):
    """Whether each other fault is reported, and the titles of what is new with this one alone."""
    campaign(folder, fault.op, fault.statements, 0, cases)
    with redirect_stdout(sys.stderr):
        accept_causes(folder / "out", [], folder / "corpus", "", "")
    alarms = [
        cause.title
        for seed in range(1, seeds + 1)
        for cause in campaign(folder, fault.op, fault.statements, seed, cases)
    ]
    reported = {}
    for name, statements in fault.others.items():
        if not name.startswith("in place"):
            statements = f"{fault.statements}\n{statements}"
        reported[name] = [cause.title for cause in campaign(folder, fault.op, statements, 1, cases)]
    return reported, alarms


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=300, help="of each run (default: %(default)s)")
    parser.add_argument("--seeds", type=int, default=5, help="other seeds to try with A alone (default: %(default)s)")
    parser.add_argument("--fault", action="append", choices=FAULTS, help="repeatable (default: all)")
    options = parser.parse_args()
    outcomes, false_alarms = [], 0
    print("| A | B | Reported as new |\n|---|---|---|")
    for name in options.fault or FAULTS:
        with tempfile.TemporaryDirectory() as scratch:
            reported, alarms = measure(FAULTS[name], Path(scratch), options.cases, options.seeds)
        for other, titles in *reported.items(), ("nothing", alarms):
            print(f"| {name} | {other} | {'; '.join(titles) or 'nothing'} |", flush=True)
        outcomes += map(bool, reported.values())
        false_alarms += len(alarms)
    print(f"\n{sum(outcomes)} of {len(outcomes)} reported as new. New causes with A alone: {false_alarms}.")


if __name__ == "__main__":
    main()
