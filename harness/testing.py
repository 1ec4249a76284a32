"""convfuzz inside another project's pytest suite."""

import re
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from textwrap import indent
from typing import get_args

import pytest

from convfuzz.corpus.known import KINDS
from convfuzz.reports.record import Finding, Results
from convfuzz.reports.status import failing
from convfuzz.reports.text import printable

from .backends.registry import DEFAULT, BackendSpec
from .campaign.folder import Folder
from .campaign.inline import run_inline
from .campaign.messages import Hello
from .campaign.plan import Chain, Lineup, Only, Plan, corpus_items, line_up, load_corpus, select_chains, setup_of
from .campaign.pool import BackendPool
from .errors import UsageError, spelled
from .options.settings import check_number, load_settings

__all__ = ["conformance_tests"]

_CASES = 200


def conformance_tests(
    *backends: str,
    ops: Sequence[str] = (),
    cases: int | None = None,
    seed: int | None = None,
    corpus: str | Path | None = None,
    fail_on: str | None = None,
) -> Callable[..., None]:
    """A test function with one item per backend, operator and sort of case. Assign it to a name that starts `test_`.

    The arguments mean what the flags of `convfuzz run` mean, but `cases` counts per item (200 by default). The others
    default to `[tool.convfuzz]`.
    """
    check_number("cases", cases)
    check_number("seed", seed)
    settings = load_settings(Path.cwd())
    lineup = line_up(backends or settings.backend or DEFAULT, None, settings)
    chains, _ = select_chains([ops] if isinstance(ops, str) else ops or settings.op, lineup)
    own = Path(corpus) if corpus else settings.path(settings.corpus)
    defects, problems = load_corpus([own] if own else [])
    if problems:
        raise UsageError(problems[0])
    base = Plan(lineup, defects, fail_on=spelled(fail_on or settings.fail_on or KINDS[-1], KINDS, "kind"))
    pools: dict[str, tuple[BackendPool, Hello]] = {}
    items = [
        pytest.param(choice, chain, sort, id=f"{choice.spec}-{'+'.join(chain)}-{sort}")
        for choice in lineup.choices
        for chain in chains
        for sort in get_args(Only)
    ]

    @pytest.mark.parametrize(("backend", "chain", "sort"), items)
    def test(backend: BackendSpec, chain: Chain, sort: Only, request: pytest.FixtureRequest, tmp_path: Path) -> None:
        option = request.config.getoption
        seeds = option("convfuzz_seed", None), seed, settings.seed, 0
        plan = replace(
            base,
            lineup=Lineup([backend], by_default=True),
            chains=[chain],
            only=sort,
            cases=option("convfuzz_cases", None) or cases or _CASES,
            seed=next(each for each in seeds if each is not None),
            command=f"pytest {request.node.nodeid}",
        )
        plan.items = corpus_items(plan)
        if backend.spec not in pools:
            pool = BackendPool(setup_of(plan))
            request.config.add_cleanup(pool.close)
            pools[backend.spec] = pool, pool.start()
        kept = option("convfuzz_out", None)
        out = Path(kept, re.sub(r"[^\w.+-]+", "-", request.node.name).strip("-")) if kept else tmp_path / "convfuzz"
        try:
            with closing(Folder(out)) as folder:
                results = run_inline(plan, folder, pools[backend.spec])
        except UsageError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        _conclude(results, out)

    return test


def _conclude(results: Results, out: Path) -> None:
    if results.harness_errors:
        pytest.fail(f"convfuzz itself failed:\n{results.errors[0]}", pytrace=False)
    if findings := failing(results):
        pytest.fail(printable("\n\n".join(_shown(finding, out) for finding in findings)), pytrace=False)
    for backend in results.backends.values():
        if not backend.executions:
            pytest.skip(f"unsupported: {max(backend.unsupported, key=backend.unsupported.__getitem__, default='')}")


def _shown(finding: Finding, out: Path) -> str:
    parts = finding.case, f"Expected: {finding.expected}", f"Observed: {finding.observed}", finding.neighbour
    body = "\n".join([*filter(None, parts), f"Reproduce: {out / finding.path / 'repro.py'}"])
    return f"{finding.summary} [{finding.id}]\n{indent(body, '    ')}"
