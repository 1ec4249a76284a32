"""A campaign's results as they grow, and their way to the disk."""

import time
from dataclasses import replace
from datetime import UTC, datetime

from convfuzz.harness.execution.packing import unpack_case
from convfuzz.harness.options.machine import hardware
from convfuzz.harness.options.parsing import Options
from convfuzz.harness.triage.findings import Found
from convfuzz.reports.causes import regroup
from convfuzz.reports.history import as_fixed
from convfuzz.reports.merge import absorb, is_better
from convfuzz.reports.record import BackendResults, Results, Session
from convfuzz.reports.status import fails_the_run, gone, history_key

from .budget import Effort
from .digests import Distinct
from .folder import Folder
from .messages import Hello, UnitResult
from .sharing import Sharing


class ResultsWriter:
    def __init__(self, options: Options, folder: Folder, results: Results, began: float) -> None:
        self._options, self.folder, self.results, self._began = options, folder, results, began
        self.distinct = Distinct()
        self.digest_bytes = 0
        self._findings = {history_key(finding): finding for finding in results.findings}
        self._replays = {(replay.backend, replay.source, replay.result): replay for replay in results.replays}
        self._cases: dict[str, str] = {}
        self.session = Session(
            options.command,
            datetime.now(UTC).isoformat(timespec="seconds"),
            seed=options.seed,
            workers=len(options.gateways),
            shard=f"{options.shard}/{options.shards}" if options.shards > 1 else "",
            hardware=hardware(),
            budget=options.budget,
        )

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    def open(self, hello: Hello, specs: list[str], sharing: Sharing) -> None:
        options, results = self._options, self.results
        self.session.versions = hello.versions
        results.sessions.append(self.session)
        results.baseline, results.fail_on = options.lineup.baseline, options.fail_on
        results.operators = ["+".join(chain) for chain in options.chains if sharing.is_declared(chain)]
        results.unavailable = options.lineup.absent | hello.unavailable
        optional = {backend.spec for backend in options.lineup.backends if backend.optional}
        for spec in specs:
            details = dict(hello.details[spec])
            results.backends[spec] = replace(
                results.backends.get(spec, BackendResults()),
                name=hello.names[spec],
                version=details.pop("version", ""),
                details=details,
                may_idle=options.lineup.by_default or spec in optional,
            )
            if left_out := sharing.left_out(spec):
                absorb(results, Results(backends={spec: BackendResults(left_out=left_out)}))
            if "clash" in details:
                self.warn(f"{spec}: {details['clash']}")

    def warn(self, text: str) -> None:
        absorb(self.results, Results(warnings=[text]))

    def add(self, result: UnitResult) -> bool:
        """Returns whether it brought a finding that the run did not have yet."""
        absorb(self.results, result.results)
        for replay in self.results.replays[len(self.results.replays) - len(result.results.replays) :]:
            self._replays[replay.backend, replay.source, replay.result] = replay
        before = len(self._findings)
        for found in result.found:
            self._record(found)
        for sighting in result.sightings:
            self._findings[f"{sighting.backend} {sighting.finding}"].count += 1
            if replayed := self._replays.get((sighting.backend, sighting.source, sighting.kind)):
                replayed.finding = sighting.finding
        if result.log:
            self.folder.append_log(result.log)
        if digests := bytes.fromhex(result.digests):
            self.folder.append_digests(digests)
            self.add_digests(digests)
        return len(self._findings) > before

    @property
    def is_failing(self) -> bool:
        return any(fails_the_run(finding, self.results) for finding in self._findings.values())

    def add_digests(self, digests: bytes) -> None:
        self.digest_bytes += len(digests)
        self.distinct.add(digests)
        self.results.cases, self.results.geometries = len(self.distinct.cases), len(self.distinct.geometries)

    def _record(self, found: Found) -> None:
        """Add a finding and write its folder."""
        finding, key = found.finding, history_key(found.finding)
        if earlier := self._findings.get(key):
            if not is_better(finding, earlier):
                return
            finding.count, finding.path, finding.found_after = earlier.count, earlier.path, earlier.found_after
            self.results.findings.remove(earlier)
        else:
            namesakes = sum(each.id == finding.id for each in self._findings.values())
            finding.path = f"findings/{finding.id}-{namesakes + 1}" if namesakes else f"findings/{finding.id}"
            finding.found_after = round(self.elapsed, 1)
            if finding.backend == self.results.baseline:
                self.results.fixed.append(as_fixed(finding, self._candidate_for(finding.backend), "baseline"))
        self._findings[key], self._cases[key] = finding, found.case
        self.results.findings.append(finding)
        self.folder.save_finding(finding, unpack_case(found.case), self.results)

    def settle(self, effort: Effort) -> Results:
        """The results, in the form in which they are written."""
        results = self.results
        self.session.seconds = round(self.elapsed, 2)
        self.session.triage_seconds = round(effort.triage_seconds, 2)
        results.fixed = gone(results.fixed, results)
        regroup(results)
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
