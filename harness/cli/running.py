"""One campaign from the command line: signals, progress, the reports and the exit status."""

import signal
import tempfile
from collections.abc import Callable
from pathlib import Path

from convfuzz.harness.campaign.campaign import Campaign
from convfuzz.harness.campaign.checkpoint import Checkpoint
from convfuzz.harness.campaign.folder import Folder
from convfuzz.harness.campaign.inputs import Inputs
from convfuzz.harness.campaign.messages import Setup
from convfuzz.harness.campaign.pytest_controller import drive
from convfuzz.harness.errors import UsageError
from convfuzz.harness.options.parsing import Options
from convfuzz.reports.record import Results

from . import BEGAN, console

Afterwards = Callable[[Results, Callable[[], None]], None]
"""Adds to the finished results, and is given the means to write them again."""


def execute(options: Options, inputs: Inputs, afterwards: Afterwards = lambda results, save: None) -> int:
    resumed = Checkpoint.load(options) if options.resume else None
    campaign = Campaign(options, inputs, Folder(options.out), BEGAN, resumed)
    _stop_on_signals(campaign)
    trouble: Exception | None = None
    try:
        with console.progress(campaign, options) as show:
            drive(campaign, Setup(options, inputs.packed_defects(options)), show)
    except Exception as error:
        if not campaign.started:
            raise
        trouble, campaign.interrupted = error, True
    if not campaign.started:
        raise UsageError("the run was interrupted before its backends had started")
    try:
        if isinstance(trouble, OSError):
            raise trouble
        results = campaign.finish()
        afterwards(results, lambda: campaign.writer.folder.save_reports(results))
    except OSError as error:
        raise UsageError(
            f"cannot write {error.filename or options.out}: {error.strerror}. {_rescue(campaign)}"
        ) from None
    console.summarise(results, options.out, inputs.refused)
    if trouble:
        raise trouble
    return console.exit_status(results, bool(inputs.refused))


def _rescue(campaign: Campaign) -> str:
    try:
        spare = Path(tempfile.mkdtemp(prefix="convfuzz-results-"))
        campaign.writer.rescue(Folder(spare))
        campaign.finish()
    except (OSError, UsageError):
        return "What was written before is intact."
    return f"The results so far are in {spare}."


def _stop_on_signals(campaign: Campaign) -> None:
    """The first signal lets the running units stop; a second does not wait for them."""

    def stop(*_: object) -> None:
        if campaign.interrupted:
            raise KeyboardInterrupt
        campaign.interrupted = True

    for signum in signal.SIGINT, signal.SIGTERM:
        signal.signal(signum, stop)
