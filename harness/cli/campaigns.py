"""The commands that run a campaign: from flags to a plan."""

import os
import re
import secrets
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import cast, get_args

from convfuzz.corpus.discovery import find_cases
from convfuzz.corpus.features import features
from convfuzz.corpus.formats.errors import BadInput, quoted
from convfuzz.corpus.formats.spelling import suggestion
from convfuzz.corpus.known import KINDS, SHIPPED, Defect
from convfuzz.corpus.onnx.lifting import lift
from convfuzz.harness.backends.registry import BUILT_IN
from convfuzz.harness.campaign.messages import Item
from convfuzz.harness.campaign.plan import Only, Plan, corpus_items, line_up, load_corpus, select_chains
from convfuzz.harness.errors import UsageError, spelled
from convfuzz.harness.execution.compare import disagreement
from convfuzz.harness.execution.packing import pack_case
from convfuzz.harness.options.machine import usable_cores
from convfuzz.harness.options.settings import check_number, load_settings, seconds_of
from convfuzz.oracles import Invalid, Unspecified, judge
from convfuzz.reports.record import ModelCheck
from convfuzz.reports.results_file import read_results
from convfuzz.strategies.catalog import CHAINS
from convfuzz.strategies.sweeps import SWEEPABLE, Bounds

from . import console
from .flags import Flags
from .session import Session

_MOST_DEFAULT_WORKERS = 8
_DEFAULT_BUDGET = "60s"


def run(flags: Flags, only: str | None, cases: int | None, budget: str | None, seed: int | None) -> int:
    if cases is not None and budget is not None:
        raise UsageError("give --cases or --budget, not both")
    check_number("cases", cases)
    check_number("seed", seed)
    session = _session("run", flags)
    settings, plan = session.settings, session.plan
    if cases is None and budget is None:
        cases, budget = settings.cases, None if settings.cases else settings.budget or _DEFAULT_BUDGET
    plan.cases, plan.budget = cases, None if budget is None else seconds_of(budget)
    with nullcontext() if flags.op else settings.blamed("op"):
        plan.chains, left_out = select_chains(flags.op or settings.op, plan.lineup)
    if left_out:
        console.say(f"--op leaves out these chains: {', '.join(map('+'.join, left_out))}")
    if only := only or settings.only:
        plan.only = cast(Only, spelled(only, get_args(Only), "sort of case"))
    plan.seed = next((each for each in (seed, settings.seed, session.resumed_seed) if each is not None), None)
    if plan.seed is None:
        if plan.shard != (1, 1):
            raise UsageError("shards must share a seed: give --seed")
        plan.seed = secrets.randbelow(10**9)
    if seed is None:
        plan.command += f" --seed {plan.seed}"
    items = corpus_items(plan)
    if flags.previous:
        session.previous = read_results(flags.previous)
        folders = [flags.previous / each.path for each in session.previous.findings if each.status == "new"]
        items += _items(session, [str(folder) for folder in dict.fromkeys(folders) if folder.exists()])
    plan.items = items[plan.shard[0] - 1 :: plan.shard[1]]
    return session.execute()


def replay(flags: Flags, paths: Sequence[str]) -> int:
    session = _session("replay", flags)
    for path in paths:
        if Path(os.path.realpath(path)).is_relative_to(os.path.realpath(session.out)):
            raise UsageError(f"{path} lies in the output folder {session.out}; choose another with --out")
    items = _items(session, paths)
    if (first := next(items, None)) is None:
        return 2
    session.plan.items = chain([first], items)
    return session.execute()


def sweep(flags: Flags, given: dict[str, int]) -> int:
    session = _session("sweep", flags)
    plan = session.plan
    names = [spelled(part, SWEEPABLE, "operator to sweep") for op in flags.op or SWEEPABLE for part in op.split(",")]
    plan.chains = [tuple(name.split("+")) for name in dict.fromkeys(names)]
    try:
        plan.bounds = asdict(Bounds(**given))
    except ValueError as error:
        raise UsageError(str(error)) from None
    return session.execute()


def check(flags: Flags, model: Path, dims: Sequence[str]) -> int:
    session = _session("check", flags)
    sizes = {}
    for entry in dims:
        if not (found := re.fullmatch(r"(.+)=\s*(\d{1,18})", entry)):
            raise UsageError(f"--dim takes NAME=SIZE, such as batch=1, not {entry!r}")
        sizes[found[1].strip()] = int(found[2])
    lifted = lift(model, sizes, CHAINS)
    nodes = {name for names, _ in lifted.cases for name in names}
    session.model = record = ModelCheck(model.name, lifted.nodes, len(nodes), len(lifted.cases), lifted.skipped)
    if not lifted.cases:
        reasons = "; ".join(list(dict.fromkeys(lifted.skipped.values()))[:5])
        raise UsageError(f"{model}: none of its nodes can be checked: {reasons}")
    for names, case in lifted.cases:
        verdict = judge(case, values=False)
        if isinstance(verdict, Unspecified):
            record.unspecified |= dict.fromkeys(names, verdict.reason)
        elif isinstance(verdict, Invalid):
            session.warnings.append(f"{', '.join(names)} breaks {verdict.rule}: {verdict.rule.text}")
    session.plan.items = (Item(", ".join(names), pack_case(case)) for names, case in lifted.cases)
    return session.execute()


def _session(command: str, flags: Flags) -> Session:
    settings = load_settings(Path.cwd())
    hosts = [gateway for entry in flags.tx or () for gateway in _gateways(entry)]
    workers = flags.workers
    if workers is None:
        workers = 0 if hosts else settings.workers or min(usable_cores(), _MOST_DEFAULT_WORKERS)
    elif workers or not hosts:
        check_number("workers", workers)
    plan = Plan(
        line_up(flags.backend or (), flags.baseline, settings, local=workers > 0),
        shard=_shard(flags.shard),
        fail_on=spelled(flags.fail_on or settings.fail_on or KINDS[-1], KINDS, "kind"),
        workers=workers + len(hosts),
        command=shlex.join(["convfuzz", *sys.argv[1:]]),
    )
    out = flags.out or (command == "run" and settings.path(settings.out)) or Path("convfuzz-out", command)
    session = Session(plan, settings, out, ["popen"] * workers + hosts, flags.resume)
    if not flags.no_corpus:
        own = settings.path(settings.corpus)
        _add_corpus(session, flags.corpus or ([own] if own else []))
    return session


def _add_corpus(session: Session, folders: Sequence[Path]) -> None:
    session.warnings += (f"The corpus {each} does not exist yet." for each in folders if not os.path.exists(each))
    session.plan.defects, problems = load_corpus(folders)
    for problem in problems:
        session.refuse(problem)
    for path, defect in session.plan.defects:
        if not path.is_relative_to(SHIPPED) and (slip := _slip(defect)):
            session.warnings.append(f"{path}: this entry may match nothing: {slip}")


def _slip(defect: Defect) -> str:
    """A mistyped name would silently make a known defect new. It is no error: a later release may know the name."""
    if defect.backend not in BUILT_IN and not defect.backend.startswith("onnx:"):
        return f"no backend is called {quoted(defect.backend)}{suggestion(defect.backend, BUILT_IN, most_listed=0)}"
    known = features(defect.case, judge(defect.case, values=False))
    for condition in defect.conditions:
        if (name := condition.feature) not in known:
            return f"its case has no feature {quoted(name)}{suggestion(name, known, most_listed=0)}"
    return ""


def _items(session: Session, paths: Sequence[str]) -> Iterator[Item]:
    for stored in find_cases(paths, skip=session.out):
        if isinstance(stored, BadInput):
            session.refuse(str(stored))
            continue
        if stored.outputs and (why := disagreement(judge(stored.case), stored.outputs)):
            session.warnings.append(f"{stored.source}: its stored output disagrees with the oracle: {why}")
        yield Item(stored.source, pack_case(stored.case))


def _gateways(entry: str) -> list[str]:
    found = re.fullmatch(r"(?:([1-9]\d{0,3})\*)?((?:ssh=|socket=|vagrant_ssh=|popen).*)", entry)
    if not found:
        raise UsageError(f"--tx takes a gateway such as ssh=HOST or 4*ssh=HOST//python=PATH, not {entry!r}")
    return [found[2]] * int(found[1] or 1)


def _shard(text: str | None) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", (text or "1/1").strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise UsageError(f"--shard takes I/N with I from 1 to N, not {text!r}")
    return int(found[1]), int(found[2])
