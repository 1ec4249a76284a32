"""One campaign from the command line: signals, progress, the reports and the exit status."""

import os
import signal
import tempfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from convfuzz.harness.campaign.campaign import Campaign
from convfuzz.harness.campaign.checkpoint import Checkpoint
from convfuzz.harness.campaign.folder import Folder
from convfuzz.harness.campaign.plan import Plan
from convfuzz.harness.campaign.pytest_controller import drive
from convfuzz.harness.errors import UsageError
from convfuzz.harness.options.machine import versions
from convfuzz.harness.options.settings import Settings
from convfuzz.reports.merge import follow
from convfuzz.reports.record import ModelCheck, Results
from convfuzz.reports.results_file import read_results

from . import BEGAN, console


@dataclass
class Session:
    plan: Plan
    settings: Settings
    out: Path
    gateways: list[str]
    resume: bool
    previous: Results | None = None
    model: ModelCheck | None = None
    warnings: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)

    def refuse(self, problem: str) -> None:
        """A bad file does not stop the others, but the run ends with exit status 2."""
        console.complain(problem)
        self.refused.append(problem)

    @cached_property
    def _checkpoint(self) -> Checkpoint | None:
        if not self.resume:
            return None
        if not os.path.exists(path := self.out / Folder.PROGRESS):
            raise UsageError(f"{self.out} holds no stopped run to resume")
        # A checkpoint has no format of its own: only the source that wrote it may read it, which the results name.
        if {session.versions.get("source") for session in read_results(self.out).sessions} != {versions()["source"]}:
            raise UsageError(f"another version of convfuzz began the run in {self.out}, so this one cannot resume it")
        return Checkpoint.load(path)

    @property
    def resumed_seed(self) -> int | None:
        return self._checkpoint.results.sessions[-1].seed if self._checkpoint else None

    def execute(self) -> int:
        self._check_resumable()
        campaign = Campaign(self.plan, Folder(self.out), began=BEGAN, resumed=self._checkpoint)
        _stop_on_signals(campaign)
        trouble: Exception | None = None
        try:
            with console.progress(campaign) as show:
                drive(campaign, self.gateways, show)
        except Exception as error:
            if not campaign.started:
                raise
            trouble, campaign.interrupted = error, True
        if not campaign.started:
            raise UsageError("the run was interrupted before its backends had started")
        try:
            if isinstance(trouble, OSError):
                raise trouble
            results = self._publish(campaign)
        except OSError as error:
            raise UsageError(
                f"cannot write {error.filename or self.out}: {error.strerror}. {self._rescue(campaign)}"
            ) from None
        console.summarise(results, self.out, self.refused)
        if trouble:
            raise trouble
        return console.exit_status(results, bool(self.refused))

    def _publish(self, campaign: Campaign) -> Results:
        for warning in *self.refused, *self.warnings:
            campaign.writer.warn(warning)
        results = campaign.finish()
        results.model = self.model
        if self.previous:
            follow(results, self.previous)
        campaign.writer.folder.save_reports(results)
        return results

    def _rescue(self, campaign: Campaign) -> str:
        try:
            spare = Path(tempfile.mkdtemp(prefix="convfuzz-results-"))
            campaign.writer.rescue(Folder(spare))
            self._publish(campaign)
        except (OSError, UsageError):
            return "What was written before is intact."
        return f"The results so far are in {spare}."

    def _check_resumable(self) -> None:
        if not self._checkpoint:
            return
        results, plan = self._checkpoint.results, self.plan
        last, (index, shards) = results.sessions[-1], plan.shard
        asked = {choice.spec for choice in plan.lineup.choices} - results.unavailable.keys()
        differences = {
            "seed": last.seed != plan.seed,
            "shard": (last.shard or "1/1") != f"{index}/{shards}",
            "backends": asked != results.backends.keys(),
            "operators": results.operators != ["+".join(chain) for chain in plan.chains],
            "--only": self._checkpoint.only != plan.only,
        }
        for what, differs in differences.items():
            if differs:
                raise UsageError(
                    f"cannot resume with a change of {what}; the run began as: {results.sessions[0].command}"
                )


def _stop_on_signals(campaign: Campaign) -> None:
    """The first signal lets the running units stop; a second does not wait for them."""

    def stop(*_: object) -> None:
        if campaign.interrupted:
            raise KeyboardInterrupt
        campaign.interrupted = True

    for signum in signal.SIGINT, signal.SIGTERM:
        signal.signal(signum, stop)
