"""All that a run needs in order to resume, in one file so that its parts always agree."""

import json
import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from convfuzz.corpus.formats.documents import read_json, write_atomically
from convfuzz.corpus.formats.schema import from_plain, to_plain
from convfuzz.harness.errors import UsageError
from convfuzz.harness.options.machine import versions
from convfuzz.harness.options.parsing import Options
from convfuzz.harness.triage.identify.fingerprint import Fingerprint
from convfuzz.harness.triage.identify.pending import Group, PendingFailure
from convfuzz.reports.record import Results
from convfuzz.reports.results_file import read_results

from .budget import Effort
from .folder import Folder
from .messages import Forecast
from .progress import Progress
from .work import Position

_PENDING_PER_GROUP = 32


def models_of(options: Options) -> list[str]:
    return [*map(os.path.realpath, options.like), *(f"{name}={size}" for name, size in sorted(options.dims.items()))]


@dataclass
class Checkpoint:
    results: Results
    position: Position
    effort: Effort
    digest_bytes: int = 0
    known: list[Fingerprint] = field(default_factory=list)
    pending: list[PendingFailure] = field(default_factory=list)
    forecasts: dict[str, Forecast] = field(default_factory=dict)
    search: Progress = field(default_factory=Progress)
    only: str | None = None
    models: list[str] = field(default_factory=list)

    def save(self, path: Path) -> None:
        """The smallest failures of each group are kept."""
        groups: dict[Group, list[PendingFailure]] = {}
        for pending in sorted(self.pending, key=lambda each: each.size):
            groups.setdefault(pending.group, []).append(pending)
        kept = [pending for group in groups.values() for pending in group[:_PENDING_PER_GROUP]]
        write_atomically(path, json.dumps(to_plain(replace(self, pending=kept))))

    @classmethod
    def load(cls, options: Options) -> "Checkpoint":
        """That of the stopped run which these options carry on."""
        out = options.out
        if not os.path.exists(out / Folder.PROGRESS):
            raise UsageError(f"{out} holds no stopped run to resume")
        # A checkpoint has no format of its own: only the source that wrote it may read it, which the results name.
        if {session.versions.get("source") for session in read_results(out).sessions} != {versions()["source"]}:
            raise UsageError(f"another version of convfuzz began the run in {out}, so this one cannot resume it")
        checkpoint = from_plain(cls, read_json(out / Folder.PROGRESS), str(out / Folder.PROGRESS))
        results = checkpoint.results
        first = results.sessions[0]
        asked = {backend.spec for backend in options.lineup.backends} - results.unavailable.keys()
        differences = {
            "seed": first.seed != options.seed,
            "shard": (first.shard or "1/1") != f"{options.shard}/{options.shards}",
            "backends": asked != results.backends.keys(),
            "--like or --dim": checkpoint.models != models_of(options),
            "operators": results.operators != ["+".join(chain) for chain in options.chains],
            "--only": checkpoint.only != options.only,
        }
        for what, differs in differences.items():
            if differs:
                raise UsageError(f"cannot resume with a change of {what}; the run began as: {first.command}")
        return checkpoint
