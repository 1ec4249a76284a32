"""How soon this checkout and an earlier commit find each real defect and planted fault, side by side.

Each gets one worker on a core of its own, at the same moment, so that both meet the same noise. Both are scored by
this checkout's definitions. It needs git and two cores.
"""

import argparse
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from statistics import median

import attribution
import planted
from detection import CONVFUZZ, PLANTED, REAL_BACKENDS, findings_of, first_found, seconds, table, times_found
from real_defects import DEFECTS

from convfuzz.reports.results_file import read_results

ROOT = Path(__file__).resolve().parents[1]


def export(commit, folder):
    """The repository's root is the package, so `folder` goes on the import path."""
    archive = folder / "source.tar"
    subprocess.run(["git", "-C", ROOT, "archive", "--prefix=convfuzz/", "--output", archive, commit], check=True)
    with tarfile.open(archive) as source:
        source.extractall(folder, filter="data")


def race(spec, flags, earlier, folders):
    environments = os.environ | {"PYTHONPATH": str(earlier)}, os.environ
    runs = []
    for core, environment, folder in zip(sorted(os.sched_getaffinity(0)), environments, folders, strict=False):
        command = *CONVFUZZ, "run", "--no-corpus", "--backend", spec, "-n", "1", "--out", folder, *flags
        pinned = "taskset", "--cpu-list", str(core), *command
        runs.append(subprocess.Popen(pinned, stdout=subprocess.DEVNULL, cwd=folder.parent, env=environment))
    if failed := {run.wait() for run in runs} - {0, 1, 3}:
        sys.exit(f"convfuzz ended with status {failed.pop()}")


def times(spec, folder):
    """By defect or fault, when it was first reported."""
    findings = findings_of(read_results(folder), spec)
    if spec != PLANTED:
        defects = [each for each in DEFECTS if each.backend == spec]
        return dict(zip([each.title for each in defects], times_found(defects, findings, folder), strict=True))
    scored = list(attribution.attribute(findings, folder))
    return {
        fault.name.replace("_", " "): first_found(each.finding for each in scored if fault.name in each.faults)
        for fault in planted.FAULTS
    }


def compared(name, commit, before, after):
    rows = [[title, seconds(before[title]), seconds(after[title])] for title in before]
    both = [title for title in before if None not in (before[title], after[title])]
    rows.append(["**Found**", *(sum(time is not None for time in each.values()) for each in (before, after))])
    for label, summary in ("Median", median), ("Slowest", max):
        if both:
            old, new = (summary(each[title] for title in both) for each in (before, after))
            rows.append([f"**{label}** of the {len(both)} that both found", seconds(old), seconds(new)])
    orders = [sorted(time for time in each.values() if time is not None) for each in (before, after)]
    if count := min(map(len, orders)):
        rows.append([f"**Any {count}**", *(seconds(each[count - 1]) for each in orders)])
    return table([name, commit, "this checkout"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("backends", nargs="+", choices=[*REAL_BACKENDS, "planted"])
    parser.add_argument("--against", default="e423369", metavar="COMMIT", help="(default: %(default)s)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep each campaign's output in a folder here")
    options, flags = parser.parse_known_args()
    if len(os.sched_getaffinity(0)) < 2:
        parser.error("it needs two cores")
    with tempfile.TemporaryDirectory() as scratch:
        export(options.against, Path(scratch))
        root = (options.keep or Path(scratch, "runs")).absolute()
        root.mkdir(parents=True, exist_ok=True)
        for name in options.backends:
            spec = PLANTED if name == "planted" else name
            folders = [root / f"{name}-{side}" for side in ("before", "after")]
            race(spec, flags, scratch, folders)
            print(compared(name, options.against, *(times(spec, each) for each in folders)), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
