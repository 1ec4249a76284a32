"""The options of a run: its flags, with the settings and the defaults filled in."""

import re
import secrets
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, cast, get_args

from convfuzz.corpus.severity import KINDS, THRESHOLDS
from convfuzz.harness.adapter.processor import usable_cores
from convfuzz.harness.errors import UsageError, spelled
from convfuzz.oracles.operators import OPERATORS
from convfuzz.reports.results_file import FILE_NAME, read_results
from convfuzz.strategies.catalog import CHAINS, GRAPHS, VENDOR_CHAINS, Chain
from convfuzz.strategies.support import UNLIMITED, Support
from convfuzz.strategies.sweeps import SWEEPABLE, Bounds

from .declaring import declared_by
from .flags import BOUNDS, SUPPORT, Flags
from .settings import Settings, check_number, seconds_of, sizes_of
from .specs import Lineup, line_up

Only = Literal["valid", "adversarial"]

LOCAL = "popen"
"""pytest-xdist's gateway to a worker on this machine."""

_MOST_DEFAULT_WORKERS = 8
_DEFAULT_BUDGET = "60s"


@dataclass(frozen=True)
class Options:
    """Stored cases run first. Then comes a sweep if there are `bounds`, or else fuzzing by `cases` or `budget`."""

    lineup: Lineup
    out: Path
    chains: tuple[Chain, ...] = ()
    only: Only | None = None
    like: tuple[Path, ...] = ()
    """Models. If there are any, every generated case descends from one of their layers."""
    dims: dict[str, int] = field(default_factory=dict)
    seed: int | None = None
    cases: int | None = None
    budget: float | None = None
    bounds: Bounds | None = None
    shard: int = 1
    shards: int = 1
    fail_on: str = KINDS[-1]
    corpora: tuple[Path, ...] | None = None
    """The user's own, beside the shipped one. With None, no defect is known."""
    previous: Path | None = None
    resume: bool = False
    gateways: tuple[str, ...] = (LOCAL,)
    command: str = ""


def parse_options(name: str, flags: Flags, settings: Settings, command: str) -> Options:
    """`name` is the subcommand's, and `command` is how the results say that the run was started."""
    gateways = _gateways(flags, settings)
    shard, shards = _shard(flags.shard)
    out = flags.out
    if out is None and name == "run":
        out = settings.path(settings.out)
    options = Options(
        line_up(flags.backend or (), flags.baseline, settings, local=len(gateways) > len(_hosts(flags))),
        out or Path("convfuzz-out", name),
        dims=sizes_of(flags.dim or ()),
        shard=shard,
        shards=shards,
        fail_on=spelled(flags.fail_on or settings.fail_on or KINDS[-1], THRESHOLDS, "kind or severity"),
        corpora=_corpora(flags, settings),
        previous=flags.previous,
        resume=flags.resume,
        gateways=gateways,
        command=command,
    )
    if name == "run":
        return _with_support(_for_fuzzing(options, flags, settings), flags, settings)
    if name == "sweep":
        return _with_support(_for_sweeping(options, flags), flags, settings)
    return options


def narrowed(options: Options, support: Support) -> Options:
    """With a declaration that holds for every backend, beside its own."""
    backends = [
        replace(backend, supports=(Support.restored(backend.supports) & support).to_plain())
        for backend in options.lineup.backends
    ]
    return replace(options, lineup=replace(options.lineup, backends=backends))


def _with_support(options: Options, flags: Flags, settings: Settings) -> Options:
    # Asking for adversarial cases overrules a backend's assumption that only valid ones are wanted.
    support = Support(only=get_args(Only)) if options.only == "adversarial" else UNLIMITED
    for name in SUPPORT:
        try:
            support &= declared_by(name, getattr(flags, name) or getattr(settings, name))
        except UsageError as error:
            raise UsageError(f"--{name.replace('_', '-')}: {error}") from None
    return narrowed(options, support)


def chains_left_out(chosen: Sequence[Chain]) -> list[Chain]:
    """The chains that hold an operator which was chosen by itself, and that were not chosen."""
    return [chain for chain in CHAINS if chain not in chosen and any((op,) in chosen for op in chain)]


def _for_fuzzing(options: Options, flags: Flags, settings: Settings) -> Options:
    cases, budget = flags.cases, flags.budget
    if cases is not None and budget is not None:
        raise UsageError("give --cases or --budget, not both")
    check_number("cases", cases)
    check_number("seed", flags.seed)
    if cases is None and budget is None:
        cases, budget = settings.cases, settings.budget
    if cases is None and budget is None:
        budget = _DEFAULT_BUDGET
    with nullcontext() if flags.op else settings.blamed("op"):
        chains = _chains(flags.op or settings.op, options.lineup)
    only = flags.only or settings.only
    if only and spelled(only, get_args(Only), "sort of case") == "adversarial" and set(chains) <= set(GRAPHS):
        raise UsageError("graphs are all valid, so they do not go with --only adversarial")
    seed = _seed(options, flags, settings)
    options = replace(
        options,
        chains=tuple(chains),
        only=cast(Only, spelled(only, get_args(Only), "sort of case")) if only else None,
        seed=seed,
        cases=cases,
        budget=None if budget is None else seconds_of(budget),
        command=options.command if seed == flags.seed else f"{options.command} --seed {seed}",
    )
    return _around_models(options, flags, settings)


def _around_models(options: Options, flags: Flags, settings: Settings) -> Options:
    """The setting `dim` belongs to the models of the setting `like`."""
    models, dims = flags.like, options.dims
    if not models:
        models = [model for model in map(settings.path, settings.like) if model]
        dims = sizes_of(settings.dim) | dims
    if not models:
        if options.dims:
            raise UsageError("--dim gives a size of a model: name one with --like")
        return options
    if options.only == "adversarial":
        raise UsageError("--like gives valid cases, so it does not go with --only adversarial")
    return replace(options, like=tuple(dict.fromkeys(models)), dims=dims, only="valid")


def _for_sweeping(options: Options, flags: Flags) -> Options:
    names = [spelled(part, SWEEPABLE, "operator to sweep") for op in flags.op or SWEEPABLE for part in op.split(",")]
    given = {name: getattr(flags, name) for name in BOUNDS if getattr(flags, name) is not None}
    try:
        bounds = Bounds(**given)
    except ValueError as error:
        raise UsageError(str(error)) from None
    return replace(options, chains=tuple(tuple(name.split("+")) for name in dict.fromkeys(names)), bounds=bounds)


def _chains(names: Sequence[str], lineup: Lineup) -> list[Chain]:
    """Operators also select the chains that are made of them alone."""
    if not names:
        vendor = {op for backend in lineup.backends for op in backend.adapter_class.vendor_ops}
        return [*CHAINS, *(chain for chain in VENDOR_CHAINS if chain[0] in vendor)]
    everything = {"+".join(chain): chain for chain in (*CHAINS, *VENDOR_CHAINS)}
    links = [operator.name for operator in OPERATORS.values() if operator.follower]
    known = [*everything, *(op for chain in CHAINS for op in chain), *links]
    parts = (part.replace(" ", "") for name in names for part in name.split(","))
    synonyms = {name: ops for each in lineup.backends for name, ops in each.adapter_class.op_synonyms.items()}
    asked = [op for part in parts for op in synonyms.get(part) or [spelled(part, known, "operator")]]
    for op in asked:
        if op in links and not any(op in chain for chain in CHAINS):
            raise UsageError(f"{op} is tested only in a graph: try --op {GRAPHS[0][0]}")
    chosen = [chain for name, chain in everything.items() if name in asked or all(op in asked for op in chain)]
    if not chosen:
        example = next(chain for chain in CHAINS if asked[0] in chain)
        raise UsageError(f"{asked[0]} is tested only in a chain: try --op {'+'.join(example)}")
    return chosen


def _seed(options: Options, flags: Flags, settings: Settings) -> int | None:
    if flags.seed is not None:
        return flags.seed
    if settings.seed is not None:
        return settings.seed
    if options.resume and (options.out / FILE_NAME).is_file():
        return next((session.seed for session in read_results(options.out).sessions), None)
    if options.shards > 1:
        raise UsageError("shards must share a seed: give --seed")
    return secrets.randbelow(10**9)


def _corpora(flags: Flags, settings: Settings) -> tuple[Path, ...] | None:
    if flags.no_corpus:
        return None
    if flags.corpus:
        return tuple(flags.corpus)
    own = settings.path(settings.corpus)
    return (own,) if own else ()


def _gateways(flags: Flags, settings: Settings) -> tuple[str, ...]:
    hosts, workers = _hosts(flags), flags.workers
    if hosts and not workers:
        return hosts
    check_number("workers", workers)
    workers = workers or settings.workers or min(usable_cores(), _MOST_DEFAULT_WORKERS)
    return (LOCAL,) * workers + hosts


def _hosts(flags: Flags) -> tuple[str, ...]:
    hosts: list[str] = []
    for entry in flags.tx or ():
        found = re.fullmatch(r"(?:([1-9]\d{0,3})\*)?((?:ssh=|socket=|vagrant_ssh=|popen).*)", entry)
        if not found:
            raise UsageError(f"--tx takes a gateway such as ssh=HOST or 4*ssh=HOST//python=PATH, not {entry!r}")
        hosts += [found[2]] * int(found[1] or 1)
    return tuple(hosts)


def _shard(text: str | None) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", (text or "1/1").strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise UsageError(f"--shard takes I/N with I from 1 to N, not {text!r}")
    return int(found[1]), int(found[2])
