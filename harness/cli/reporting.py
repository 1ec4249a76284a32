"""`convfuzz report`: merges runs, or writes one run's report again."""

import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from convfuzz.harness.campaign.digests import Distinct
from convfuzz.harness.campaign.folder import DIGESTS, Folder
from convfuzz.harness.errors import UsageError
from convfuzz.reports.history import follow
from convfuzz.reports.merge import merge, origins
from convfuzz.reports.record import Results
from convfuzz.reports.results_file import FILE_NAME, read_results, results_path

from . import console


def merge_runs(runs: Sequence[Path], out: Path | None, previous: Path | None, partial: bool) -> int:
    given = list({os.path.realpath(file): file for file in map(results_path, runs)}.values())
    # A part that died early left no results. The others still get their report.
    files = [file for file in given if os.path.exists(file)] or given
    parts = [read_results(file) for file in files]
    before = read_results(previous) if previous else None
    alone = len(given) == 1 and files[0].name == FILE_NAME
    out = out or (files[0].parent if alone else Path("convfuzz-out", "report"))
    in_place = os.path.realpath(out) in (os.path.realpath(file.parent) for file in files)
    if in_place and not alone:
        raise UsageError(f"{out} holds one of the runs to merge; choose another folder with --out")
    results = parts[0] if in_place else merge(parts)
    results.merged, results.partial = True, partial
    results.invalid_parts |= {str(file): ["there are no results"] for file in given if file not in files}
    if before:
        follow(results, before)
    try:
        with closing(Folder(out)) as folder:
            if not in_place:
                folder.clear()
                _gather(folder, results, files, parts)
            # Otherwise the file stays as it is: a later release may have added fields that this one would drop.
            if before or not in_place:
                folder.save_results(results)
            folder.save_pages(results)
    except OSError as error:
        raise UsageError(f"cannot write {error.filename or out}: {error.strerror or error}") from None
    console.summarise(results, out)
    return console.exit_status(results)


def _gather(folder: Folder, results: Results, files: Sequence[Path], parts: Sequence[Results]) -> None:
    """Bring in the parts' findings. Machines that ran the same seed ran the same cases, and those count once."""
    folder.save_results(results)
    for path, (position, source) in origins(parts).items():
        folder.copy_finding(files[position].parent / source, path)
    if all(file.name == FILE_NAME and file.with_name(DIGESTS).is_file() for file in files):
        distinct = Distinct()
        for digests in (file.with_name(DIGESTS).read_bytes() for file in files):
            distinct.add(digests)
            folder.append_digests(digests)
        results.cases, results.geometries = len(distinct.cases), len(distinct.geometries)
