"""Campaigns as the items of a pytest suite."""

import logging
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import pytest

from convfuzz.harness.backends.fn.calls import OPERATORS_OF
from convfuzz.harness.backends.registry import DEFAULT, BackendSpec
from convfuzz.harness.campaign.inline import run_inline
from convfuzz.harness.campaign.inputs import Inputs
from convfuzz.harness.campaign.messages import Hello, Setup
from convfuzz.harness.campaign.pool import BackendPool
from convfuzz.harness.errors import NothingSupported, UsageError
from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.options.flags import Flags
from convfuzz.harness.options.parsing import Only, Options, narrowed, parse_options
from convfuzz.harness.options.settings import load_settings
from convfuzz.harness.options.specs import Lineup
from convfuzz.reports.causes import findings_by_cause, particulars
from convfuzz.reports.left_out import commonest_reason
from convfuzz.reports.record import Results
from convfuzz.reports.status import failing, history_key
from convfuzz.reports.text import printable
from convfuzz.reports.validity import problems
from convfuzz.strategies.batches import draw_batch
from convfuzz.strategies.catalog import CHAINS, GRAPHS, Chain
from convfuzz.strategies.support import BadDeclaration, Support
from convfuzz.strategies.within import takes

from .locating import Functions, named_backends

_CASES = 200
_SAMPLE = 256


def conformance_tests(
    *backends: str | Functions,
    ops: Sequence[str] = (),
    cases: int | None = None,
    seed: int | None = None,
    corpus: str | Path | None = None,
    fail_on: str | None = None,
    like: str | Path | Sequence[str | Path] = (),
    dims: Mapping[str, int] | None = None,
    only: str | Sequence[str] | None = None,
    arrays: str | None = None,
    arithmetic: str | Sequence[str] = (),
    support: Support | Mapping[str, Any] | None = None,
    **bounds: Any,
) -> Callable[..., None]:
    """A test function with one item per backend, operator and sort of case. Assign it to a name that starts `test_`.

    A backend is a SPEC, a function with torch's arguments, a dict of such by torch's names, or their module.
    `arrays` and `arithmetic` are their options, and an `onnx:` backend takes the second too. `bounds` are keys of a
    `Support`, and `support` is a whole one. Other arguments mean what the flags of `convfuzz run` mean, but `cases`
    counts per item (200 by default), and they default to `[tool.convfuzz]`.
    """
    settings = load_settings(Path.cwd())
    specs: list[str] = []
    for given in backends:
        named = {} if isinstance(given, str) else named_backends(given, sys._getframe(1).f_globals)
        settings.backends |= named
        specs += [given] if isinstance(given, str) else named
    try:
        declared = Support(only=only, **bounds) & Support.from_plain({} if support is None else support)
    except BadDeclaration as error:
        raise UsageError(f"conformance_tests: {error}") from None
    flags = Flags(
        backend=specs if backends else list(settings.backend or DEFAULT),
        op=[ops] if isinstance(ops, str) else list(ops),
        cases=_CASES if cases is None else cases,
        seed=(settings.seed or 0) if seed is None else seed,
        corpus=[Path(corpus)] if corpus else None,
        fail_on=fail_on,
        like=[Path(like)] if isinstance(like, str | Path) else list(map(Path, like)),
        dim=[f"{name}={size}" for name, size in (dims or {}).items()],
        workers=1,
    )
    asked = narrowed(parse_options("run", flags, settings, "pytest"), declared)
    asked = _with_option(asked, "arrays", arrays, ["fn"])
    asked = _with_option(asked, "arithmetic", arithmetic, ["fn", "onnx"])
    inputs = Inputs()
    inputs.read_corpora(asked)
    if inputs.refused:
        raise UsageError(inputs.refused[0])
    asked = inputs.read_models(asked)
    pools: dict[str, tuple[BackendPool, Hello]] = {}
    items = [
        pytest.param(backend, chain, sort, id=f"{backend.spec}-{'+'.join(chain)}-{sort}")
        for backend in asked.lineup.backends
        for chain, sort in _items(backend, asked)
    ]
    if not items:
        raise UsageError("conformance_tests: no backend takes these operators and this sort of case")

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
            with pytest.MonkeyPatch.context() as patch:
                # Triage's reasons go to triage.log. Among the captured records they would bury the findings.
                patch.setattr(logging.getLogger("convfuzz.harness.triage"), "propagate", False)
                results = run_inline(options, inputs, *pools[backend.spec])
        except NothingSupported as error:
            limits = pools[backend.spec][0].backends[backend.spec].limits.strict
            if not any(takes(limits, each) for each in (*asked.chains, *CHAINS)):
                raise pytest.fail.Exception(str(error), pytrace=False) from None
            pytest.skip(f"unsupported: {error}")
        except UsageError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        _conclude(results, options.out)
        if reason := _declined(results):
            if sort == "valid" and _computes_nothing(pools[backend.spec][0].backends[backend.spec], asked.chains):
                pytest.fail(printable(f"{backend.spec} declined every valid case: {reason}"), pytrace=False)
            pytest.skip(f"unsupported: {reason}")

    return test


def _with_option(asked: Options, name: str, value: Any, takers: Sequence[str]) -> Options:
    """If it is given. `takers` are the adapters that have it."""
    if not value:
        return asked
    backends, given = asked.lineup.backends, {name: value}
    if not any(each.adapter in takers for each in backends):
        kinds = " and ".join(f"{adapter}:" for adapter in takers)
        raise UsageError(f"conformance_tests: {name} can be given only for {kinds} backends")
    backends = [replace(each, options=each.options | given) if each.adapter in takers else each for each in backends]
    return replace(asked, lineup=replace(asked.lineup, backends=backends))


def _items(backend: BackendSpec, asked: Options) -> Iterator[tuple[Chain, Only]]:
    """As far as they can be told before the backend has started."""
    sorts = backend.supports.get("only", backend.adapter_class.assumes.only or get_args(Only))
    chains = asked.chains
    if backend.adapter == "fn":
        ops = {op for name in backend.options.get("functions") or OPERATORS_OF for op in OPERATORS_OF.get(name, ())}
        chains = tuple(chain for chain in chains if len(chain) == 1 and chain[0] in ops)
    for chain in chains:
        possible = ("valid",) if asked.like or chain in GRAPHS else get_args(Only)
        yield from ((chain, sort) for sort in possible if sort in sorts)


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
        cases = draw_batch(0, 0, _SAMPLE, among, sort, [backend.limits.strict])
        return any(backend.probe(JudgedCase(case)).result == "pass" for case in cases)

    if passes_any(chains, "valid"):
        return False
    return passes_any(chains, "adversarial") or not passes_any(CHAINS, "valid")
