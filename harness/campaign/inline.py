"""Runs a campaign in this process, for callers that are pytest items already."""

from contextlib import closing

from ...reports.record import Results
from .bench import Bench
from .campaign import Campaign
from .folder import Folder
from .messages import Hello
from .plan import Plan, setup_of


def run_inline(plan: Plan, folder: Folder, started: tuple[Bench, Hello] | None = None) -> Results:
    """`started` is a bench for the same backends and defects, which is left running."""
    if started is None:
        with closing(Bench(setup_of(plan))) as bench:
            return run_inline(plan, folder, (bench, bench.start()))
    bench, hello = started
    campaign = Campaign(plan, folder)
    campaign.greet([hello])
    while unit := campaign.next_unit():
        campaign.receive(unit, bench.perform(unit.order))
    results = campaign.finish()
    folder.save_reports(results)
    return results
