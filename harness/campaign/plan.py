"""What a campaign is asked to do."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from convfuzz.corpus.known import KINDS, SHIPPED, Defect, read_corpus
from convfuzz.harness.backends.registry import DEFAULT, DEFAULT_IF_WORKING, BackendSpec, has_nvidia_driver, resolve
from convfuzz.harness.errors import UsageError, spelled
from convfuzz.harness.execution.packing import pack_case
from convfuzz.harness.options.settings import Settings
from convfuzz.oracles import Valid, judge
from convfuzz.strategies.catalog import CHAINS, VENDOR_CHAINS, chain_of

from .messages import Item, PackedDefect, Setup

Chain = tuple[str, ...]
Only = Literal["valid", "adversarial"]


@dataclass
class Lineup:
    """The backends of a run. `absent` holds default ones that cannot work on this machine, and why."""

    choices: list[BackendSpec]
    baseline: str = ""
    by_default: bool = False
    absent: dict[str, str] = field(default_factory=dict)


@dataclass
class Plan:
    """Stored `items` are replayed first. Then come a sweep if there are `bounds`, or fuzzing by `cases` or `budget`."""

    lineup: Lineup
    defects: Sequence[tuple[Path, Defect]] = ()
    items: Iterable[Item] = ()
    chains: Sequence[Chain] = ()
    only: Only | None = None
    seed: int | None = None
    cases: int | None = None
    budget: float | None = None
    bounds: dict[str, int] | None = None
    shard: tuple[int, int] = (1, 1)
    fail_on: str = KINDS[-1]
    workers: int = 1
    command: str = ""


def line_up(specs: Sequence[str], baseline: str | None, settings: Settings, *, local: bool = True) -> Lineup:
    asked = specs or settings.backend
    lineup = Lineup([], by_default=not asked)
    for spec in asked or DEFAULT:
        choice = resolve(spec, settings, local=local)
        if not any(
            spec.casefold() == each.spec.casefold() and each == replace(choice, spec=each.spec)
            for each in lineup.choices
        ):
            lineup.choices.append(choice)
    for name in () if asked else DEFAULT_IF_WORKING:
        if has_nvidia_driver() or not local:
            lineup.choices.append(BackendSpec(name, name, optional=True))
        else:
            lineup.absent[name] = "this machine has no NVIDIA driver"
    if baseline:
        if baseline in (choice.spec for choice in lineup.choices):
            raise UsageError(
                f"the baseline {baseline} is also the build under test; name the other build with --backend"
            )
        lineup.choices.append(resolve(baseline, settings, local=local))
        lineup.baseline = baseline
    return lineup


def select_chains(names: Sequence[str], lineup: Lineup) -> tuple[list[Chain], list[Chain]]:
    """The chains that `--op` selects, and those that it leaves out though they hold a selected operator."""
    if not names:
        vendor = {op for choice in lineup.choices for op in choice.adapter_class.vendor_ops}
        return [*CHAINS, *(chain for chain in VENDOR_CHAINS if chain[0] in vendor)], []
    everything = {"+".join(chain): chain for chain in (*CHAINS, *VENDOR_CHAINS)}
    known = [*everything, *(op for chain in CHAINS for op in chain)]
    parts = (part.replace(" ", "") for name in names for part in name.split(","))
    asked = [spelled(part, known, "operator") for part in parts]
    chosen = [chain for name, chain in everything.items() if name in asked or all(op in asked for op in chain)]
    left_out = [chain for chain in CHAINS if chain not in chosen and any(op in asked for op in chain)]
    if not chosen:
        raise UsageError(f"{asked[0]} is tested only in a chain: try --op {'+'.join(left_out[0])}")
    return chosen, left_out


def load_corpus(folders: Sequence[Path]) -> tuple[list[tuple[Path, Defect]], list[str]]:
    """The shipped entries and the user's, which win where ids are equal; and a message for each bad file."""
    entries: dict[str, tuple[Path, Defect]] = {}
    problems: list[str] = []
    for folder in *sorted(SHIPPED.iterdir()), *folders:
        found, bad = read_corpus(folder)
        entries |= {defect.id: (path, defect) for path, defect in found}
        problems += map(str, bad)
    return list(entries.values()), problems


def setup_of(plan: Plan) -> Setup:
    names = {choice.sketch().name for choice in plan.lineup.choices}
    defects = [PackedDefect(each, pack_case(each.case)) for _, each in plan.defects if each.backend in names]
    return Setup(plan.lineup.choices, plan.lineup.baseline, defects)


def corpus_items(plan: Plan) -> list[Item]:
    """The entries that the plan selects. A slow backend replays only its own."""
    adapters = {choice.spec: choice.sketch() for choice in plan.lineup.choices}
    items = []
    for path, defect in plan.defects:
        valid = isinstance(judge(defect.case, values=False), Valid)
        specs = [spec for spec, adapter in adapters.items() if adapter.share >= 1 or adapter.name == defect.backend]
        if specs and chain_of(defect.case) in plan.chains and plan.only in (None, "valid" if valid else "adversarial"):
            source = (
                f"convfuzz/corpus/defects/{path.relative_to(SHIPPED)}" if path.is_relative_to(SHIPPED) else str(path)
            )
            items.append(Item(source, pack_case(defect.case), defect.id, specs))
    return items
