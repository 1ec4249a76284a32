"""Runs a campaign in this process, for callers that are pytest items already."""

import time
from contextlib import closing

from convfuzz.harness.options.parsing import Options
from convfuzz.reports.record import Results

from .campaign import Campaign
from .folder import Folder
from .inputs import Inputs
from .messages import Hello
from .pool import BackendPool


def run_inline(options: Options, inputs: Inputs, pool: BackendPool, hello: Hello) -> Results:
    """`hello` is what starting the pool gave. The pool is left running."""
    with closing(Folder(options.out)) as folder:
        campaign = Campaign(options, inputs, folder, time.monotonic())
        campaign.greet([hello])
        while unit := campaign.next_unit():
            campaign.receive(unit, pool.perform(unit, options))
        return campaign.finish()
