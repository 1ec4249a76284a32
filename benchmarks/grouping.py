"""How well triage groups real defects into causes, without the corpus.

`labels FILE` replays labelled cases and scores the pairs that share a cause. The file is a JSON list of groups, each
with a `backend` and its `cases` in the case format. Without a file, the groups are the shipped corpus's causes.
`seeds RUN RUN` says how many of the causes that two runs both found have the same id in both.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import closing
from itertools import combinations
from pathlib import Path

from convfuzz.corpus import case_text, read_case
from convfuzz.corpus.known import SHIPPED, read_corpus
from convfuzz.harness.backends.registry import DEFAULT
from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.options.settings import Settings
from convfuzz.harness.options.specs import resolve
from convfuzz.harness.triage.entries import Entries
from convfuzz.harness.triage.identify.fingerprint import Fingerprint
from convfuzz.harness.triage.triager import Triager
from convfuzz.reports.results_file import read_results

_CONVFUZZ = sys.executable, "-c", "from convfuzz.harness.cli import main; main()"


def _convfuzz(*arguments):
    status = subprocess.run([*_CONVFUZZ, *map(str, arguments)], stdout=subprocess.DEVNULL, check=False).returncode
    if status not in (0, 1):
        sys.exit(f"convfuzz {arguments[0]} ended with status {status}")


def _shipped_groups():
    groups = defaultdict(list)
    for backend in DEFAULT:
        for _, defect in read_corpus(SHIPPED / backend)[0]:
            groups[backend, defect.cause].append(json.loads(case_text(defect.case)))
    return [{"backend": backend, "cases": cases} for (backend, _), cases in groups.items()]


def labels(file, scratch):
    groups = json.loads(file.read_bytes()) if file else _shipped_groups()
    for label, group in enumerate(groups):
        (scratch / group["backend"]).mkdir(exist_ok=True)
        for index, case in enumerate(group["cases"]):
            (scratch / group["backend"] / f"{label}-{index}.json").write_text(json.dumps(case))
    causes = {}
    for backend in dict.fromkeys(group["backend"] for group in groups):
        _convfuzz("replay", scratch / backend, "--backend", backend, "--no-corpus", "--out", scratch / "out")
        causes |= {Path(replay.source).stem: replay.cause for replay in read_results(scratch / "out").replays}
    failing = [name for name, cause in causes.items() if cause]
    labelled = {(a, b) for a, b in combinations(failing, 2) if a.split("-")[0] == b.split("-")[0]}
    grouped = {(a, b) for a, b in combinations(failing, 2) if causes[a] == causes[b]}
    right = len(labelled & grouped)
    print(f"{len(failing)} of {len(causes)} cases fail, in {len({name.split('-')[0] for name in failing})} groups")
    print(f"Triage gives them {len(set(filter(None, causes.values())))} causes")
    print(f"Pairwise precision: {right} of {len(grouped)} ({right / max(len(grouped), 1):.2f})")
    print(f"Pairwise recall: {right} of {len(labelled)} ({right / max(len(labelled), 1):.2f})")


def seeds(first, second, scratch):
    """Both found a cause if the first run's findings, as a corpus, explain a finding of the second, or the reverse.

    That takes no id into account, so a cause whose id changed is counted, and counted against.
    """
    runs = {run: read_results(run) for run in (first, second)}
    ids = [{cause.id for cause in results.causes} for results in runs.values()]
    renamed = set()
    for known, other in (first, second), (second, first):
        corpus = scratch / f"corpus-{len(list(scratch.iterdir()))}"
        _convfuzz("accept", known, "--corpus", corpus)
        for backend in runs[other].backends:
            unshared = [
                each for each in runs[other].findings if each.backend == backend and each.cause not in ids[0] & ids[1]
            ]
            renamed |= _explained(unshared, other, backend, corpus)
    same = len(ids[0] & ids[1])
    pairs = {tuple(sorted(pair)) for pair in renamed}
    changed = len(pairs)
    print(f"Causes: {len(ids[0])} and {len(ids[1])}")
    print(f"Found by both: {same + changed}, of which {same} have the same id ({same / (same + changed):.0%})")
    for pair in sorted(pairs):
        print(f"- {pair[0]} and {pair[1]}")


def _explained(findings, run, backend, corpus):
    """Pairs of ids: a finding's own cause, and the one that the corpus gives it. The shipped entries stay out."""
    spec = resolve(backend, Settings())
    defects = [defect for _, defect in read_corpus(corpus)[0]]
    pairs = set()
    with closing(Backend(backend, spec.make())) as running:
        running.start()
        triager = Triager(running, Entries(running, defects), [])
        for finding in findings:
            trial = running.probe(JudgedCase(read_case(run / finding.path / "case.json")))
            if failure := trial.failure(finding.kind):
                known = triager.recognise(trial.judged, failure, False, "")
                if isinstance(known, Fingerprint):
                    pairs.add((finding.cause, known.cause))
    return pairs


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parts = parser.add_subparsers(dest="part", required=True)
    parts.add_parser("labels").add_argument("file", type=Path, nargs="?")
    parts.add_parser("seeds").add_argument("runs", type=Path, nargs=2, help="of `convfuzz run --no-corpus`")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.part == "labels":
            labels(options.file, Path(scratch))
        else:
            seeds(*options.runs, Path(scratch))


if __name__ == "__main__":
    main()
