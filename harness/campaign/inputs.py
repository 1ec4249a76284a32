"""What a run reads from files: known defects, stored cases and the previous results."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from convfuzz.corpus.discovery import find_cases
from convfuzz.corpus.features import features
from convfuzz.corpus.formats.errors import BadInput, quoted
from convfuzz.corpus.formats.spelling import suggestion
from convfuzz.corpus.known import SHIPPED, Defect, read_corpus, read_defect
from convfuzz.corpus.severity import severity_of, severity_rank
from convfuzz.harness.backends.registry import BUILT_IN, OF_A_MODULE
from convfuzz.harness.execution.compare import disagreement
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.execution.packing import pack_case
from convfuzz.harness.options.parsing import Options
from convfuzz.oracles import Valid, judge
from convfuzz.reports.history import closed_by
from convfuzz.reports.record import ModelCheck, Results
from convfuzz.reports.results_file import read_results
from convfuzz.strategies.catalog import GRAPHS, Chain, chain_of

from .messages import Item, PackedDefect
from .models import ModelLayer, read_layers


@dataclass
class Inputs:
    """`items` are the cases to replay. A bad file does not stop the others: it goes to `complain` and to `refused`."""

    complain: Callable[[str], object] = lambda problem: None
    defects: list[tuple[Path, Defect]] = field(default_factory=list)
    items: Iterable[Item] = ()
    layers: list[ModelLayer] = field(default_factory=list)
    previous: Results | None = None
    model: ModelCheck | None = None
    warnings: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)

    def read_corpora(self, options: Options) -> None:
        """The user's entries win over shipped ones with the same id. Other backends' are read only to be replayed."""
        if options.corpora is None:
            return
        self.warnings += [
            f"The corpus {each} does not exist yet." for each in options.corpora if not os.path.exists(each)
        ]
        entries: dict[str, tuple[Path, Defect]] = {}
        names = {backend.sketch().name for backend in options.lineup.backends}
        for folder in *sorted(SHIPPED.iterdir()), *options.corpora:
            if folder.parent == SHIPPED and folder.name not in names:
                defects = {path: read_defect(path) for path in _of_operators(folder, options.chains)}
                entries |= {defect.id: (path, defect) for path, defect in defects.items()}
                continue
            found, problems = read_corpus(folder)
            entries |= {defect.id: (path, defect) for path, defect in found}
            for problem in problems:
                self._refuse(problem)
        self.defects = list(entries.values())
        for path, defect in self.defects:
            if not path.is_relative_to(SHIPPED) and (typo := _typo(defect)):
                self.warnings.append(f"{path}: this entry may match nothing: {typo}")

    def read_models(self, options: Options) -> Options:
        """Returns the options, held to the operators that the models have."""
        if not options.like:
            return options
        self.layers = read_layers(options, self.warnings)
        present = {layer.chain for layer in self.layers}
        return replace(options, chains=tuple(chain for chain in options.chains if chain in present))

    def parents(self, options: Options) -> list[str]:
        """The distinct layers to fuzz around."""
        return list(dict.fromkeys(layer.parent for layer in self.layers if layer.chain in options.chains))

    def select_replays(self, options: Options) -> None:
        """What a fuzzing run replays: its share of the previous run's new findings, the corpus and the layers.

        A short budget skips the last of them, so those that would fail the run go first.
        """
        items: list[Item] = []
        if options.previous:
            self.previous = read_results(options.previous)
            closed = closed_by(self.previous)
            self.defects = [
                (path, replace(defect, fixed_in="an earlier run") if defect.id in closed else defect)
                for path, defect in self.defects
            ]
            for finding in self.previous.findings:
                folder = options.previous / finding.path
                if finding.status == "new" and folder.exists():
                    items += [replace(item, origin=finding.id) for item in self.stored_cases([str(folder)], options)]
        items += self._corpus_items(options)
        items += [Item(layer.source, pack_case(layer.case)) for layer in self.layers if layer.chain in options.chains]
        self.items = items[options.shard - 1 :: options.shards]

    def stored_cases(self, paths: Sequence[str], options: Options) -> Iterator[Item]:
        for stored in find_cases(paths, skip=options.out):
            if isinstance(stored, BadInput):
                self._refuse(stored)
                continue
            if stored.outputs and (why := disagreement(judge(stored.case), stored.outputs)):
                self.warnings.append(f"{stored.source}: its stored output disagrees with the oracle: {why}")
            yield Item(stored.source, pack_case(stored.case))

    def packed_defects(self, options: Options) -> list[PackedDefect]:
        names = {backend.sketch().name for backend in options.lineup.backends}
        return [PackedDefect.of(each) for _, each in self.defects if each.backend in names]

    def _corpus_items(self, options: Options) -> Iterator[Item]:
        """All of the user's entries, and of the shipped ones the gravest of each cause. A slow backend replays only its
        own. The others are examined when a failure resembles them.
        """
        adapters = {backend.spec: backend.sketch() for backend in options.lineup.backends}
        selected = [entry for entry in self.defects if chain_of(entry[1].case) in options.chains]
        replayed = set()
        for path, defect in sorted(selected, key=_replay_order):
            specs = [spec for spec, adapter in adapters.items() if adapter.share >= 1 or adapter.name == defect.backend]
            if not specs:
                continue
            if options.only and (options.only == "valid") != isinstance(judge(defect.case, values=False), Valid):
                continue
            is_own = not path.is_relative_to(SHIPPED)
            if not is_own:
                # Another release, or another processor, may have only a part of a cause.
                if (cause := (defect.cause or defect.id, defect.versions, defect.processor)) in replayed:
                    continue
                replayed.add(cause)
                path = Path("convfuzz/corpus/defects", path.relative_to(SHIPPED))
            yield Item(str(path), pack_case(defect.case), defect.id, specs, is_own, is_entry=True)

    def _refuse(self, problem: BadInput) -> None:
        self.complain(str(problem))
        self.refused.append(str(problem))


def _of_operators(folder: Path, chains: Sequence[Chain]) -> list[Path]:
    """A shipped entry's file is named after its first operators."""
    ops, any_may_do = {op.lower() for chain in chains for op in chain}, not set(GRAPHS).isdisjoint(chains)
    return [path for path in sorted(folder.glob("*.json")) if any_may_do or ops.intersection(path.stem.split("-"))]


def _replay_order(entry: tuple[Path, Defect]) -> tuple[bool, int, bool, bool]:
    """The user's first. Among equally grave entries, a steady one goes before a flaky one, and a hang goes last."""
    path, defect = entry
    judged = JudgedCase(defect.case)
    severity = severity_of(defect.kind, is_ordinary=judged.is_ordinary, absurd=judged.is_absurd)
    return path.is_relative_to(SHIPPED), severity_rank(severity), defect.flaky, defect.kind == "hang"


def _typo(defect: Defect) -> str:
    """A mistyped name would silently make a known defect new. It is no error: a later release may know the name."""
    if defect.backend not in BUILT_IN and defect.backend.partition(":")[0] not in OF_A_MODULE:
        return f"no backend is called {quoted(defect.backend)}{suggestion(defect.backend, BUILT_IN, most_listed=0)}"
    known = features(defect.case, judge(defect.case, values=False))
    for name in (condition.feature for condition in defect.conditions):
        if name not in known:
            return f"its case has no feature {quoted(name)}{suggestion(name, known, most_listed=0)}"
    return ""
