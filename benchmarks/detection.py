"""How soon convfuzz finds real defects (`real`) and planted faults (`planted`, `planted-torch`), starting from nothing.

Each campaign is the real command, with `--no-corpus` and any further flags, such as `--budget 300s`.
Tables go to stdout as Markdown.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import mean

import attribution
import planted
import torch_attribution
from merged import merged_cases
from real_defects import DEFECTS

from convfuzz.corpus.formats.case_file import read_case
from convfuzz.corpus.formats.errors import BadInput
from convfuzz.reports.results_file import FILE_NAME, read_results

PLANTED = f"onnx:{Path(__file__).resolve().with_name('planted.py')}"
REAL_BACKENDS = tuple(dict.fromkeys(defect.backend for defect in DEFECTS))

_ENOUGH = 100
_MERGED = "merged into another finding"
CONVFUZZ = sys.executable, "-c", "from convfuzz.harness.cli import main; main()"


def campaign(spec, seed, run_flags, root):
    name = "planted" if spec == PLANTED else spec.replace("==", "-")
    folder = root.absolute() / f"{name}-seed-{seed}"
    flags = ["--backend", spec, "--seed", str(seed), "--out", str(folder), *run_flags]
    print("convfuzz run --no-corpus", *flags, file=sys.stderr)
    with tempfile.TemporaryDirectory() as project:
        Path(project, "pyproject.toml").write_text(torch_attribution.SETTINGS, encoding="utf-8")
        where = project if spec == torch_attribution.NAME else None
        command = *CONVFUZZ, "run", "--no-corpus", *flags
        status = subprocess.run(command, stdout=subprocess.DEVNULL, cwd=where).returncode
    if status == 3 and (folder / FILE_NAME).exists():
        print("That run had harness errors; what it found is scored all the same.", file=sys.stderr)
    elif status not in (0, 1):
        sys.exit(f"convfuzz ended with status {status}")
    return folder


def real_tables(spec, folders, *, probing):
    defects = [defect for defect in DEFECTS if defect.backend == spec]
    runs = [read_results(folder) for folder in folders]
    columns = [times_found(defects, findings_of(run, spec), folder) for run, folder in zip(runs, folders, strict=True)]
    times = dict(zip(defects, zip(*columns, strict=True), strict=True))
    never_found = [defect for defect in defects if defect.probe and set(times[defect]) == {None}]
    absent = _absent(never_found) if probing else []
    merged = [_merged(defects, findings_of(run, spec), folder) for run, folder in zip(runs, folders, strict=True)]
    rows = []
    for defect, row in times.items():
        cells = (
            _MERGED if time is None and defect in met else seconds(time) for time, met in zip(row, merged, strict=True)
        )
        rows.append([defect.title, *(["cannot show on this machine"] * len(row) if defect in absent else cells)])
    possible = len(defects) - len(absent)
    rows.append(["**Found**", *(_share(sum(each is not None for each in column), possible) for column in columns)])
    rows.append(["Merged besides", *(sum(row[at] == _MERGED for row in rows) for at in range(1, len(runs) + 1))])
    rows.append([f"Kernel paths with {_ENOUGH} cases or more", *(_covered(run.backends[spec].paths) for run in runs)])
    yield table([f"`{spec}`", *map(_label, runs)], rows + _effort(runs, spec))


def _merged(defects, findings, folder):
    """Those that some case showed which was filed under a finding. A tuned kernel's needs a finding of its own."""
    log = folder / "triage.log"
    cases = list(merged_cases(findings, log.read_text(encoding="utf-8"))) if log.exists() else []
    return {defect for defect in defects if not defect.probe and any(defect.is_met_in(*each) for each in cases)}


def _absent(defects):
    """Those whose known input gives the right result on this machine."""
    if not defects:
        return []
    command = sys.executable, str(Path(__file__).resolve().with_name("probes.py")), *(each.probe for each in defects)
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "OMP_WAIT_POLICY": "PASSIVE"})
    if done.returncode:
        sys.exit(f"the probes failed:\n{done.stderr}")
    return [defect for defect in defects if defect.probe not in done.stdout.split()]


def _covered(paths):
    return _share(sum(count >= _ENOUGH for count in paths.values()), len(paths)) if paths else "none is named"


def planted_tables(faults, attribute, spec, folders):
    runs = [read_results(folder) for folder in folders]
    scored = [list(attribute(findings_of(run, spec), folder)) for run, folder in zip(runs, folders, strict=True)]
    labels = [_label(run) for run in runs]
    summaries = [_summary(attributions, len(faults)) for attributions in scored]
    rows = [[name, *(summary[name] for summary in summaries)] for name in summaries[0]]
    yield table(["Planted faults", *labels], rows + _effort(runs, spec))
    yield table(
        ["Fault", "Operators", "Kind", *labels],
        [
            [fault.name.replace("_", " "), "+".join(fault.ops), fault.kind, *(_cell(fault, each) for each in scored)]
            for fault in faults
        ],
    )
    alarms = [
        [label, each.finding.path, each.finding.summary]
        for label, attributions in zip(labels, scored, strict=True)
        for each in attributions
        if each.is_false_alarm
    ]
    if alarms:
        yield table(["False alarm in", "Folder", "Summary"], alarms)


def times_found(defects, findings, folder):
    cases = [(finding, read_case(folder / finding.path / "case.json")) for finding in findings]
    return [first_found(finding for finding, case in cases if defect.is_shown_by(finding, case)) for defect in defects]


def _summary(attributions, total):
    found = {name for each in attributions for name in each.faults}
    isolated = {each.faults[0] for each in attributions if len(each.faults) == 1}
    counts = [sum(name in each.faults for each in attributions) for name in found]
    causes = [len({each.finding.cause for each in attributions if each.faults == (name,)}) for name in isolated]
    faults = defaultdict(set)
    for each in attributions:
        if len(each.faults) == 1:
            faults[each.finding.cause].add(each.faults[0])
    return {
        "Found": _share(len(found), total),
        "Isolated in a finding of its own": _share(len(isolated), total),
        "Findings per fault found": f"{mean(counts):.2f}, at most {max(counts)}" if counts else "none",
        "Causes per fault isolated": f"{mean(causes):.2f}, at most {max(causes)}" if causes else "none",
        "Causes that merge two faults": sum(len(names) > 1 for names in faults.values()),
        "Causes whose cases all need two faults": len(
            {each.finding.cause for each in attributions if each.faults} - faults.keys()
        ),
        "Findings that are the runtime's own": sum(each.inherited for each in attributions),
        "False alarms": sum(each.is_false_alarm for each in attributions),
    }


def _cell(fault, attributions):
    showing = [each for each in attributions if fault.name in each.faults]
    parts = [seconds(first_found(each.finding for each in showing))]
    if len(causes := {each.finding.cause for each in showing}) > 1:
        parts.append(f"{len(causes)} causes")
    if showing and all(len(each.faults) > 1 for each in showing):
        parts.append("not isolated")
    return ", ".join(parts)


def findings_of(results, spec):
    return [finding for finding in results.findings if finding.backend == spec]


def first_found(findings):
    return min((finding.found_after for finding in findings), default=None)


def _effort(runs, spec):
    return [
        ["Seconds run", *(round(sum(session.seconds for session in run.sessions)) for run in runs)],
        ["Cases judged", *(f"{run.backends[spec].executions:,}" for run in runs)],
        ["Failures left untriaged", *(run.untriaged for run in runs)],
    ]


def _label(results):
    return f"seed {results.sessions[0].seed}"


def seconds(time):
    return "missed" if time is None else f"{time:.0f} s"


def _share(part, whole):
    return f"{part} of {whole} ({part / whole:.0%})"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(str(cell).replace("|", r"\|") for cell in line) + " |" for line in lines)


def _runs_by_backend(folders, specs):
    """For each of `specs` that ran, its folders. The planted backend is known by its file's name, wherever it lay."""
    runs = {}
    for folder in folders:
        backends = read_results(folder).backends
        if specs == [PLANTED]:
            matching = [name for name in backends if Path(name.removeprefix("onnx:")).stem == "planted"]
        else:
            matching = [name for name in backends if name in specs]
        if not matching:
            raise BadInput(f"{folder}: ran {', '.join(backends)}, not {' or '.join(specs)}")
        for spec in matching:
            runs.setdefault(spec, []).append(folder)
    return runs


def _show(tables):
    for text in tables:
        print(text, end="\n\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("part", choices=["real", "planted", torch_attribution.NAME])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3], metavar="N")
    parser.add_argument("--backend", action="append", choices=REAL_BACKENDS, help="for real; repeatable (default: all)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep each campaign's output in a folder here")
    parser.add_argument("--score", type=Path, nargs="+", metavar="DIR", help="score these outputs, and run nothing")
    parser.add_argument("--no-probes", action="store_true", help="for outputs that come from another machine")
    options, run_flags = parser.parse_known_args()
    if options.score and run_flags:
        parser.error(f"--score runs nothing, so it takes no {run_flags[0]}")
    if options.part == "real":
        specs, tables = options.backend or REAL_BACKENDS, partial(real_tables, probing=not options.no_probes)
    elif options.backend:
        parser.error("--backend is for real: the planted faults have a backend of their own")
    elif options.part == "planted":
        specs, tables = [PLANTED], partial(planted_tables, planted.FAULTS, attribution.attribute)
    else:
        specs, tables = [options.part], partial(planted_tables, torch_attribution.FAULTS, torch_attribution.attribute)
    if options.score:
        try:
            for spec, folders in _runs_by_backend(options.score, specs).items():
                _show(tables(spec, folders))
        except BadInput as error:
            parser.error(str(error))
        return
    with tempfile.TemporaryDirectory() as scratch:
        for spec in specs:
            folders = [campaign(spec, seed, run_flags, options.keep or Path(scratch)) for seed in options.seeds]
            _show(tables(spec, folders))


if __name__ == "__main__":
    main()
