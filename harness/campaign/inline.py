"""Runs a campaign in this process, for callers that are pytest items already."""

from contextlib import closing

from convfuzz.reports.record import Results

from .campaign import Campaign
from .folder import Folder
from .messages import Hello
from .plan import Plan, setup_of
from .pool import BackendPool


def run_inline(plan: Plan, folder: Folder, started: tuple[BackendPool, Hello] | None = None) -> Results:
    """`started` is a bench for the same backends and defects, which is left running."""
    if started is None:
        with closing(BackendPool(setup_of(plan))) as pool:
            return run_inline(plan, folder, (pool, pool.start()))
    pool, hello = started
    campaign = Campaign(plan, folder)
    campaign.greet([hello])
    while unit := campaign.next_unit():
        campaign.receive(unit, pool.perform(unit.order))
    results = campaign.finish()
    folder.save_reports(results)
    return results
