"""convfuzz inside another project's pytest suite."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

import pytest

from convfuzz.reports.causes import findings_by_cause, particulars
from convfuzz.reports.left_out import commonest_reason
from convfuzz.reports.record import Results
from convfuzz.reports.status import failing, history_key
from convfuzz.reports.text import printable
from convfuzz.reports.validity import problems
from convfuzz.strategies.batches import draw_batch
from convfuzz.strategies.catalog import CHAINS, GRAPHS, Chain

from .backends.registry import DEFAULT, BackendSpec
from .campaign.inline import run_inline
from .campaign.inputs import Inputs
from .campaign.messages import Hello, Setup
from .campaign.pool import BackendPool
from .errors import NothingSupported, UsageError
from .execution.backend import Backend
from .execution.judging import JudgedCase
from .options.flags import Flags
from .options.parsing import Only, parse_options
from .options.settings import load_settings
from .options.specs import Lineup

__all__ = ["conformance_tests"]

_CASES = 200
_SAMPLE = 256


def conformance_tests(
    *backends: str,
    ops: Sequence[str] = (),
    cases: int | None = None,
    seed: int | None = None,
    corpus: str | Path | None = None,
    fail_on: str | None = None,
    like: str | Path | Sequence[str | Path] = (),
    dims: Mapping[str, int] | None = None,
) -> Callable[..., None]:
    """A test function with one item per backend, operator and sort of case. Assign it to a name that starts `test_`.

    The arguments mean what the flags of `convfuzz run` mean, but `cases` counts per item (200 by default). The others
    default to `[tool.convfuzz]`.
    """
    settings = load_settings(Path.cwd())
    flags = Flags(
        backend=list(backends or settings.backend or DEFAULT),
        op=[ops] if isinstance(ops, str) else list(ops),
        cases=_CASES if cases is None else cases,
        seed=(settings.seed or 0) if seed is None else seed,
        corpus=[Path(corpus)] if corpus else None,
        fail_on=fail_on,
        like=[Path(like)] if isinstance(like, str | Path) else list(map(Path, like)),
        dim=[f"{name}={size}" for name, size in (dims or {}).items()],
        workers=1,
    )
    asked = parse_options("run", flags, settings, "pytest")
    inputs = Inputs()
    inputs.read_corpora(asked)
    if inputs.refused:
        raise UsageError(inputs.refused[0])
    asked = inputs.read_models(asked)
    pools: dict[str, tuple[BackendPool, Hello]] = {}
    items = [
        pytest.param(backend, chain, sort, id=f"{backend.spec}-{'+'.join(chain)}-{sort}")
        for backend in asked.lineup.backends
        for chain in asked.chains
        for sort in (("valid",) if asked.like or chain in GRAPHS else get_args(Only))
    ]

    @pytest.mark.parametrize(("backend", "chain", "sort"), items)
    def test(backend: BackendSpec, chain: Chain, sort: Only, request: pytest.FixtureRequest, tmp_path: Path) -> None:
        option = request.config.getoption
        kept, given_seed = option("convfuzz_out", None), option("convfuzz_seed", None)
        options = replace(
            asked,
            lineup=Lineup([backend], by_default=True),
            out=Path(kept, re.sub(r"[^\w.+-]+", "-", request.node.name).strip("-")) if kept else tmp_path / "convfuzz",
            chains=(chain,),
            only=sort,
            cases=option("convfuzz_cases", None) or asked.cases,
            seed=asked.seed if given_seed is None else given_seed,
            command=f"pytest {request.node.nodeid}",
        )
        inputs.select_replays(options)
        if backend.spec not in pools:
            pool = BackendPool(Setup(options, inputs.packed_defects(options)))
            request.config.add_cleanup(pool.close)
            pools[backend.spec] = pool, pool.start()
        try:
            results = run_inline(options, inputs, *pools[backend.spec])
        except NothingSupported as error:
            pytest.skip(f"unsupported: {error}")
        except UsageError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        _conclude(results, options.out)
        if reason := _declined(results):
            if sort == "valid" and _computes_nothing(pools[backend.spec][0].backends[backend.spec], asked.chains):
                pytest.fail(printable(f"{backend.spec} declined every valid case: {reason}"), pytrace=False)
            pytest.skip(f"unsupported: {reason}")

    return test


def _conclude(results: Results, out: Path) -> None:
    if results.harness_errors:
        pytest.fail(f"convfuzz itself failed:\n{results.errors[0]}", pytrace=False)
    findings = findings_by_cause(results)
    texts = [
        "\n    ".join([f"[{cause.severity}] {cause.title}", *particulars(findings[history_key(cause)], out)])
        for cause in failing(results)
    ]
    if not _declined(results):
        texts += [f"Not a valid run: {problem}" for problem in problems(results)]
    if texts:
        pytest.fail(printable("\n\n".join(texts)), pytrace=False)


def _declined(results: Results) -> str:
    """The commonest reason, if the item's backend supports none of its cases."""
    (backend,) = results.backends.values()
    if backend.executions or any(cell.starved for cell in backend.operators.values()):
        return ""
    return commonest_reason(backend)


def _computes_nothing(backend: Backend, chains: Sequence[Chain]) -> bool:
    """Whether it computes no valid case of the whole suite, unless it just lacks those operators and has others.

    No item sees the others' results, since they may run in other processes. So this takes a sample of its own.
    """

    def passes_any(among: Sequence[Chain], sort: Only) -> bool:
        cases = draw_batch(0, 0, _SAMPLE, among, sort)
        return any(backend.probe(JudgedCase(case)).result == "pass" for case in cases)

    if passes_any(chains, "valid"):
        return False
    return passes_any(chains, "adversarial") or not passes_any(CHAINS, "valid")
