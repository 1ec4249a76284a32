"""`convfuzz report`: merges runs, or writes one run's report again."""

from collections.abc import Sequence
from pathlib import Path

from ...reports.merge import follow, merge, origins
from ...reports.results_file import read_results
from ..campaign.digests import Distinct
from ..campaign.folder import DIGESTS, Folder
from ..errors import UsageError
from . import console


def merge_runs(runs: Sequence[Path], out: Path | None, previous: Path | None) -> int:
    folders = list({(run.parent if run.is_file() else run).resolve(): None for run in runs})
    parts = [read_results(folder) for folder in folders]
    before = read_results(previous) if previous else None
    out = out or (folders[0] if len(folders) == 1 else Path("convfuzz-out", "report"))
    in_place = out.resolve() in folders
    if in_place and len(folders) > 1:
        raise UsageError(f"{out} is one of the runs to merge; choose another folder with --out")
    results = parts[0] if in_place else merge(parts)
    if before:
        follow(results, before)
    try:
        folder = Folder(out)
        if not in_place:
            folder.clear()
            folder.save_results(results)
            for path, (position, source) in origins(parts).items():
                if (folders[position] / source).is_dir():
                    folder.copy_finding(folders[position] / source, path)
            # Machines that ran the same seed ran the same cases, and those count once.
            if all((each / DIGESTS).is_file() for each in folders):
                distinct = Distinct()
                for digests in ((each / DIGESTS).read_bytes() for each in folders):
                    distinct.add(digests)
                    folder.append_digests(digests)
                results.cases, results.geometries = len(distinct.cases), len(distinct.geometries)
        folder.save_reports(results)
    except OSError as error:
        raise UsageError(f"cannot write {error.filename or out}: {error.strerror or error}") from None
    console.summarise(results, out)
    return console.exit_status(results)
