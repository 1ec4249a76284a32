"""Rewrites a model's failing nodes, and keeps only the rewrites with which every backend then gets them right."""

import os
import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from convfuzz.corpus.formats.errors import Mismatch
from convfuzz.corpus.onnx import protos
from convfuzz.corpus.onnx.lifting import Lifted, lift_model
from convfuzz.corpus.onnx.rewrites import Rewrite, Rewriter
from convfuzz.harness.backends.registry import BackendSpec
from convfuzz.harness.errors import UsageError
from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.worker.runtime import Unavailable
from convfuzz.oracles.model import Array
from convfuzz.reports.model import names, run_text
from convfuzz.reports.record import ModelCheck, ModelFix, ModelRun
from convfuzz.strategies.catalog import CHAINS

from .verdict import concerns_the_model
from .whole import run_whole

_UNKNOWN = "no rewrite with the same meaning is known"
_FAILED = ("departs", "cannot_run")


def check_target(target: Path) -> None:
    if os.path.lexists(target):
        raise UsageError(f"--fix never overwrites a file, and {target} exists; remove it, or give another name")
    if not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        raise UsageError(f"--fix cannot write {target}: {target.parent} is not a folder that can be written to")


class Fixer:
    """Nodes go by their index in the user's model."""

    def __init__(
        self, lifted: Lifted, given: Mapping[str, Array], backends: Sequence[BackendSpec], say: Callable[[str], object]
    ) -> None:
        self._lifter, self._given, self._backends, self._say = lifted.lifter, given, backends, say
        self._rewriter = Rewriter(lifted.lifter)
        self._untried: dict[int, list[Rewrite]] = {}
        self._left: dict[int, str] = {}

    def fix(self, model: ModelCheck, target: Path) -> ModelFix:
        if model.verdict not in ("wrong", "cannot_run"):
            return ModelFix(complete=True, detail="no backend fails on a node, so there is nothing to rewrite")
        values, labels = self._lifter.values, self._lifter.labels
        try:
            protos.embed_external_data(values.model, values.path.parent)
        except Mismatch as mismatch:
            return ModelFix(detail=f"it cannot be verified: {mismatch}")
        groups = [failure.nodes for failure in model.failures] + [r.nodes for r in model.runs if r.result in _FAILED]
        blamed = {name for group in groups for name in group}
        failing = suspects = {index for index, label in enumerate(labels) if label in blamed}
        chosen: dict[int, Rewrite] = {}
        runs, candidate = model.runs, values.model
        while self._choose(chosen, failing) and chosen:
            self._say(f"Verifying a rewrite of {names([labels[index] for index in chosen])}")
            candidate, origins = self._rewriter.applied(chosen)
            lifted = lift_model(candidate, values.path, values.sizes, CHAINS, graphs=True)
            failing, runs = self._verify(lifted, origins, suspects)
            suspects = suspects | failing
        fix = ModelFix(left={labels[index]: self._left[index] for index in sorted(failing if chosen else suspects)})
        if not chosen:
            fix.detail = "no known rewrite cures it"
            return fix
        _write_new(target, candidate.SerializeToString())
        fix.path, fix.rewritten = str(target), {labels[index]: each.text for index, each in sorted(chosen.items())}
        failed = [run for run in runs if run.result in _FAILED]
        fix.complete = not (failing or failed)
        if failed:
            fix.detail = f"on {failed[0].backend}: {run_text(failed[0]).rstrip('.')}"
        elif doubts := [f"on {run.backend} {run.detail}" for run in runs if run.result == "inconclusive"]:
            fix.detail = f"only its nodes are verified: {doubts[0]}"
        return fix

    def _choose(self, chosen: dict[int, Rewrite], failing: set[int]) -> bool:
        """Give each failing node its next rewrite, or else its own form again. Returns whether any has changed."""
        changed = False
        for index in sorted(failing):
            if index not in self._untried:
                self._untried[index], obstacle = self._rewriter.rewrites(index)
                self._left[index] = obstacle or _UNKNOWN
            if tried := chosen.pop(index, None):
                self._left[index], changed = f"it still fails with {tried.text}", True
        offering = [index for index in sorted(failing) if self._untried[index]]
        for index in [index for index in offering if not self._untried[index][0].last_resort] or offering:
            chosen[index], changed = self._untried[index].pop(0), True
        return changed

    def _verify(self, lifted: Lifted, origins: Sequence[int], suspects: set[int]) -> tuple[set[int], list[ModelRun]]:
        """The nodes that still fail, alone or in the whole model. A case without a suspect is as it was."""
        origin = dict(zip(lifted.lifter.labels, origins, strict=True))
        runs = run_whole(lifted, self._given, self._backends, lambda _: None).runs
        failing = {origin[name] for run in runs if run.result in _FAILED for name in run.nodes}
        members = [({origin[name] for name in group}, case) for group, case in lifted.cases]
        cases = {JudgedCase(case): nodes for nodes, case in members if nodes & suspects}
        for wanted in self._backends:
            with ExitStack() as stack:
                try:
                    backend = stack.enter_context(closing(Backend(wanted.spec, wanted.make())))
                    backend.start()
                except Unavailable as error:
                    raise UsageError(f"backend {wanted.spec} cannot start again: {error}") from None
                for trial in filter(None, backend.examine(list(cases), every_variant=True)):
                    if concerns_the_model(trial.result, wanted.spec, runs):
                        failing |= cases[trial.judged] & suspects
        return failing, runs


def _write_new(target: Path, data: bytes) -> None:
    """The file appears whole or not at all, and never in place of another."""
    temporary = target.with_name(f".convfuzz-{secrets.token_hex(8)}.tmp")
    try:
        temporary.write_bytes(data)
        try:
            os.link(temporary, target)
        except OSError:  # Not every file system has links. Either way an existing file is an error.
            target.open("xb").close()
            temporary.replace(target)
    except OSError as error:
        raise UsageError(f"--fix cannot write {target}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            temporary.unlink()
