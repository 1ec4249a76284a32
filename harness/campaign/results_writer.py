"""A campaign's results as they grow, and their way to the disk."""

import time
from dataclasses import replace
from datetime import UTC, datetime

from convfuzz.harness.execution.packing import unpack_case
from convfuzz.harness.options.machine import hardware
from convfuzz.harness.options.parsing import Options
from convfuzz.reports.merge import absorb
from convfuzz.reports.record import BackendResults, Finding, Fixed, Results, Session
from convfuzz.reports.status import gone, rank

from .budget import Effort
from .digests import Distinct
from .folder import Folder
from .messages import Found, Hello, UnitResult


class ResultsWriter:
    def __init__(self, options: Options, folder: Folder, results: Results, began: float) -> None:
        self._options, self.folder, self.results, self._began = options, folder, results, began
        self.distinct = Distinct()
        self.digest_bytes = 0
        self._findings = {f"{finding.backend} {finding.id}": finding for finding in results.findings}
        self._cases: dict[str, str] = {}
        self.session = Session(
            options.command,
            datetime.now(UTC).isoformat(timespec="seconds"),
            seed=options.seed,
            workers=len(options.gateways),
            shard=f"{options.shard}/{options.shards}" if options.shards > 1 else "",
            hardware=hardware(),
        )

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def open(self, hello: Hello, specs: list[str]) -> None:
        options, results = self._options, self.results
        self.session.versions = hello.versions
        results.sessions.append(self.session)
        results.baseline, results.fail_on = options.lineup.baseline, options.fail_on
        results.operators = ["+".join(chain) for chain in options.chains]
        results.unavailable = options.lineup.absent | hello.unavailable
        for spec in specs:
            details = dict(hello.details[spec])
            results.backends[spec] = replace(
                results.backends.get(spec, BackendResults()),
                name=hello.names[spec],
                version=details.pop("version", ""),
                details=details,
                may_idle=options.lineup.by_default or not options.chains,
            )
            if "clash" in details:
                self.warn(f"{spec}: {details['clash']}")

    def warn(self, text: str) -> None:
        absorb(self.results, Results(warnings=[text]))

    def add(self, result: UnitResult) -> None:
        absorb(self.results, result.results)
        for key, number in result.counts.items():
            self.count(key, number)
        if digests := bytes.fromhex(result.digests):
            self.folder.append_digests(digests)
            self.add_digests(digests)

    def add_digests(self, digests: bytes) -> None:
        self.digest_bytes += len(digests)
        self.distinct.add(digests)
        self.results.cases, self.results.geometries = len(self.distinct.cases), len(self.distinct.geometries)

    def count(self, key: str, number: int) -> None:
        if key in self._findings:
            self._findings[key].count += number

    def record(self, found: Found) -> bool:
        """Add a finding and write its folder. Returns whether the run did not have it yet."""
        finding, key = found.finding, f"{found.finding.backend} {found.finding.id}"
        earlier = self._findings.get(key)
        if earlier and _standing(finding) <= _standing(earlier):
            earlier.count += finding.count
            return False
        if earlier:
            finding.count += earlier.count
            finding.path, finding.found_after = earlier.path, earlier.found_after
            self.results.findings.remove(earlier)
        else:
            namesakes = sum(each.id == finding.id for each in self._findings.values())
            finding.path = f"findings/{finding.id}{f'-{namesakes + 1}' if namesakes else ''}"
            finding.found_after = round(self.elapsed, 1)
        self._findings[key], self._cases[key] = finding, found.case
        if finding.backend == self.results.baseline:
            candidate = self._candidate_for(finding.backend)
            self.results.fixed.append(
                Fixed(finding.id, candidate, finding.kind, finding.ops, finding.summary, since="baseline")
            )
        self.results.findings.append(finding)
        self.folder.save_finding(finding, unpack_case(found.case), self.results)
        return earlier is None

    def settle(self, effort: Effort) -> Results:
        """The results, in the form in which they are written."""
        results = self.results
        self.session.seconds = round(self.elapsed, 2)
        self.session.triage_seconds = round(effort.triage_seconds, 2)
        results.findings.sort(key=rank)
        results.fixed = gone(results.fixed, results)
        return results

    def rescue(self, folder: Folder) -> None:
        """Write everything again to another folder."""
        self.folder = folder
        for key, case in self._cases.items():
            folder.save_finding(self._findings[key], unpack_case(case), self.results)

    def _candidate_for(self, baseline: str) -> str:
        backends = self.results.backends
        others = [spec for spec in backends if spec != baseline]
        return next((spec for spec in others if backends[spec].name == backends[baseline].name), others[0])


def _standing(finding: Finding) -> tuple[bool, bool, bool]:
    """Of two sightings of one defect, the one that says more is kept."""
    return finding.shrunk, not finding.flaky, finding.status == "new"
