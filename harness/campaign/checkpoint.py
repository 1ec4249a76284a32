"""All that a run needs in order to resume, in one file so that its parts always agree."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path

from convfuzz.corpus.formats.documents import read_json, write_atomically
from convfuzz.corpus.formats.schema import from_plain, to_plain
from convfuzz.harness.triage.identify.causes import Cause, PendingFailure
from convfuzz.reports.record import Results

from .budget import Effort
from .work import Position

_SUSPECT_BYTES = 16 << 20


@dataclass
class Checkpoint:
    results: Results
    position: Position
    effort: Effort
    digest_bytes: int = 0
    causes: list[Cause] = field(default_factory=list)
    pending_failures: list[PendingFailure] = field(default_factory=list)
    only: str | None = None

    def save(self, path: Path) -> None:
        kept, room = [], _SUSPECT_BYTES
        for pending in sorted((each for each in self.pending_failures if each.case), key=lambda each: each.size):
            room -= len(pending.case) + 4000
            if room > 0:
                kept.append(pending)
        write_atomically(path, json.dumps(to_plain(replace(self, pending_failures=kept))))

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        return from_plain(cls, read_json(path), str(path))
