"""Compares each build under test with the baseline build, if the run has one."""

from collections.abc import Mapping, Sequence

from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.judging import Failure, JudgedCase, Trial
from convfuzz.harness.triage.identify.error_patterns import fails_alike


class Pairing:
    def __init__(self, backends: Mapping[str, Backend], baseline: str) -> None:
        self.baseline, self._backends = baseline, backends
        self._trials: dict[tuple[str, JudgedCase], Trial] = {}

    def remember(self, trials: Mapping[str, Sequence[Trial]]) -> None:
        """Each backend's trials, which need not be run again for a comparison."""
        if self.baseline:
            self._trials = {(spec, trial.judged): trial for spec, done in trials.items() for trial in done}

    def peer(self, spec: str) -> Backend | None:
        """The build that this one is compared with. A baseline stands for its namesakes, or for all if it has none."""
        if (baseline := self._backends.get(self.baseline)) is None:
            return None
        others = [backend for backend in self._backends.values() if backend is not baseline]
        compared = [backend for backend in others if backend.adapter.name == baseline.adapter.name] or others
        if spec == baseline.spec:
            return next(iter(compared), None)
        return baseline if self._backends[spec] in compared else None

    def is_shared(self, spec: str, trial: Trial, failure: Failure) -> bool:
        """Whether the peer has this failure too."""
        if (peer := self.peer(spec)) is None:
            return False
        # Two builds of one runtime have the same variants, of which there can be hundreds.
        variant = failure.variant.name if peer.adapter.name == self._backends[spec].adapter.name else None
        theirs = self._trials.get((peer.spec, trial.judged)) or peer.probe(trial.judged, variant=variant)
        # What the candidate cannot run, or still gets wrong, it has not fixed.
        unfixed = spec == self.baseline and not theirs.is_clear
        return unfixed or fails_alike(failure, theirs)
