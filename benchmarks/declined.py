"""The share of generated cases that each backend declines when it runs alone.

    python benchmarks/declined.py --run ort-cpu --run torch-cpu acl-neon openvino

A backend named with `--run` is started, so its runtime's refusals count. Of any other, only the adapter is asked.
"""

import argparse
from collections import Counter
from contextlib import closing
from pathlib import Path

from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.options.settings import load_settings
from convfuzz.harness.options.specs import resolve
from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.oracles import judge
from convfuzz.strategies.batches import draw_batch
from convfuzz.strategies.catalog import CHAINS, VENDOR_CHAINS, chain_of
from convfuzz.strategies.support import UNLIMITED

_BATCH = 256
_DETAILS = {"float16": "yes", "quantised engines": "fbgemm onednn qnnpack x86", "version": ""}
"""What an adapter that is not started would have learnt from a full build."""


def by_runtime(backend, cases):
    """Lower instruction sets and the other further workers decline nothing of their own, so they are not started."""
    only = dict.fromkeys(map(JudgedCase, cases), lambda variant: not variant.worker)
    trials = backend.examine(list(only), only=only)
    return [(trial.judged.case, trial.reason) for trial in trials if trial and trial.result == "unsupported"]


def by_adapter(adapter, cases):
    declined = []
    for case in cases:
        try:
            adapter.request(case, judge(case, values=False))
        except Unsupported as unsupported:
            declined.append((case, str(unsupported)))
    return declined


def measure(adapter, decline, arguments):
    """Batches as a campaign draws them for this backend alone."""
    chains = [*CHAINS, *(chain for chain in VENDOR_CHAINS if chain[0] in adapter.vendor_ops)]
    strict = adapter.supports.or_else(adapter.assumes)
    ways = {"without": ([UNLIMITED], None)} if arguments.without else {}
    ways["within"] = [strict & adapter.prefers], strict
    for way, (supports, beyond) in ways.items():
        batches = [
            draw_batch(arguments.seed, at, _BATCH, chains, None, supports, beyond) for at in range(arguments.batches)
        ]
        declined = [entry for batch in batches for entry in decline(batch)]
        total = sum(map(len, batches))
        print(
            f"{adapter.name:22}{way:8} its limits: {len(declined):5} of {total}, {len(declined) / total:.1%}",
            flush=True,
        )
        reasons = Counter(reason for _, reason in declined)
        for reason, count in reasons.most_common(arguments.why):
            ops = Counter("+".join(chain_of(case)) for case, own in declined if own == reason)
            print(f"    {count:4} {reason}: {', '.join(f'{op} {n}' for op, n in ops.most_common(4))}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("asked", nargs="*", metavar="BACKEND")
    parser.add_argument("--run", action="append", default=[], metavar="BACKEND")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--batches", type=int, default=8)
    parser.add_argument("--without", action="store_true", help="also draw cases without the backend's limits")
    parser.add_argument("--why", type=int, default=0, metavar="N", help="list the N commonest reasons that are left")
    arguments = parser.parse_args()
    settings = load_settings(Path.cwd())
    for spec in arguments.run:
        with closing(Backend(spec, resolve(spec, settings).make())) as backend:
            backend.start()
            measure(backend.adapter, lambda cases, backend=backend: by_runtime(backend, cases), arguments)
    for spec in arguments.asked:
        adapter = resolve(spec, settings).sketch()
        adapter.details = _DETAILS
        measure(adapter, lambda cases, adapter=adapter: by_adapter(adapter, cases), arguments)


if __name__ == "__main__":
    main()
