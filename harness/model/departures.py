"""Whether a backend computes a whole model correctly, and the first nodes at which it does not.

The model runs untouched first. Only if its outputs are off, or their tolerance proves little, are inner tensors made
outputs too. The reference then goes on from the backend's own values of those, so that rounding cannot pile up. An
exposed tensor cannot be fused away, so as few are exposed as will do.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import isfinite

from convfuzz.corpus.formats.errors import quoted
from convfuzz.corpus.onnx import protos
from convfuzz.corpus.onnx.evaluation import Kind
from convfuzz.harness.adapter import Outcome, Output, Variant
from convfuzz.oracles.model import NAMES, Array
from convfuzz.reports.record import Difference, ModelRun
from convfuzz.reports.text import clipped, counted

from .reference import Estimate, Reference, distance
from .runner import Runner

_LOOSE = 0.02
"""A tolerance beyond this share of the largest value calls for a closer look."""
_USELESS = 0.5
_UNCHANGED = 1e-3
_CUTS_TRIED = 8
"""So many in a row cannot all lie within one fused kernel."""
_ROUNDS = 8
_LONGEST_MESSAGE = 400
_CANNOT_RUN = {"rejected": "refused_valid", "unsupported": "", "crash": "crash", "memory": "memory"}


@dataclass(frozen=True)
class Departure:
    """The `nodes` compute a wrong tensor from `given`, which holds the backend's own values of all that was exposed."""

    difference: Difference
    nodes: list[int]
    exposed: frozenset[str]
    given: Mapping[str, Array]


@dataclass
class _Comparison:
    outcome: Outcome
    departure: Departure | None = None
    judged: int = 0
    useless: int = 0
    """The judged tensors whose tolerance would pass almost anything."""
    of_outputs: tuple[Difference, ...] = ()


class Examiner:
    """One model under one variant of a backend. `witness` gives onnxruntime's examiner, for a second opinion."""

    def __init__(
        self,
        reference: Reference,
        runner: Runner,
        variant: Variant,
        witness: "Callable[[], Examiner | None]" = lambda: None,
    ) -> None:
        self._reference, self._network = reference, reference.network
        self._runner, self._variant, self._witness = runner, variant, witness

    def examine(self, spec: str) -> tuple[ModelRun, Departure | None]:
        run = ModelRun(spec, self._variant.name)
        outcome = self._run(())
        if outcome.status != "ok":
            self._explain_failure(run, outcome)
            return run, None
        for _ in range(_ROUNDS):
            run = ModelRun(spec, self._variant.name)
            departure = self._judge(run, outcome)
            if departure is None:
                return run, None
            departure = self._narrowed(departure)
            if not self._is_disputed(departure):
                run.result, run.kind, run.departure, run.detail = "departs", _kind(departure), departure.difference, ""
                self._name(run, departure.nodes)
                return run, departure
        run.result, run.detail = "inconclusive", "onnx.reference and onnxruntime disagree on too many of its nodes"
        return run, None

    def _judge(self, run: ModelRun, outcome: Outcome) -> Departure | None:
        """Fill in the run, unless there is a departure."""
        estimates = self._reference.outputs(self._variant.arithmetic)
        differences = [difference(name, estimate, outcome.outputs.get(name)) for name, estimate in estimates.items()]
        run.result, run.output = "agrees", _worst(differences)
        wrong = next(filter(_is_wrong, differences), None)
        suspect = Departure(wrong, self._since(wrong.tensor, {}), frozenset(), {}) if wrong else None
        if too_large := [name for name, output in outcome.outputs.items() if output.values is None and not wrong]:
            run.result, run.detail = "inconclusive", f"its output {quoted(too_large[0])} is too large to compare"
            return None
        is_whole = estimates.keys() >= set(self._network.outputs) - self._network.feeds.keys()
        is_loose = any(estimate.is_looser_than(_LOOSE) for estimate in estimates.values())
        if not wrong and is_whole and not is_loose:
            return None
        if not (closer := self._at_the_joints(forks=is_loose)):
            if not (wrong or is_whole) or (
                not wrong and all(each.is_looser_than(_USELESS) for each in estimates.values())
            ):
                run.result, run.detail = "inconclusive", self._why_blind()
            return suspect
        is_faithful = closer.outcome.status == "ok" and self._is_unchanged(outcome, closer.outcome)
        if closer.departure and (wrong or is_faithful or not is_whole):
            return closer.departure
        if closer.outcome.status != "ok" or closer.departure:
            if wrong or not is_whole or all(each.is_looser_than(_USELESS) for each in estimates.values()):
                run.result = "inconclusive"
                run.detail = (
                    f"its outputs alone prove nothing, and with inner tensors exposed {_failure(closer.outcome)}"
                )
            return None
        if wrong and not is_faithful and self._changes(wrong.tensor, estimates[wrong.tensor], outcome, closer.outcome):
            return suspect  # Exposing a tensor has cured it.
        self._conclude(run, closer, is_off=wrong is not None)
        return None

    def _conclude(self, run: ModelRun, closer: _Comparison, *, is_off: bool) -> None:
        """No exposed tensor was wrong."""
        reference = self._reference
        run.output = run.output or _worst(closer.of_outputs)
        open_nodes = [index for index in reference.live if reference.evaluators[index].unspecified]
        if reference.first_nan or 2 * closer.useless >= closer.judged:
            run.result, run.detail = "inconclusive", self._why_blind()
        elif is_off and open_nodes:
            run.result, run.detail = "unspecified", reference.evaluators[open_nodes[0]].unspecified
            self._name(run, open_nodes[:1])
        else:
            run.detail = f"no error in {counted(closer.judged, 'tensor')}, each judged from the ones before it"

    def _why_blind(self) -> str:
        if name := self._reference.first_nan:
            return f"with these inputs {quoted(name)} holds NaN; give others with --input"
        if self._reference.trusted:
            index, reason = next(iter(self._reference.trusted.items()))
            return f"at {quoted(self._network.labels[index])}, {reason}"
        return "rounding alone could change its results beyond recognition; try real data, with --input"

    def _at_the_joints(self, *, forks: bool) -> _Comparison | None:
        """None if there are none. A node may turn out to lack a reference only once its inputs are known."""
        exposed: frozenset[str] = frozenset()
        comparison = None
        for _ in range(_ROUNDS):
            if (joints := self._joints(forks=forks)) == exposed:
                break
            exposed, comparison = joints, self._compare(joints, self._reference.live)
            if comparison.departure or comparison.outcome.status != "ok":
                break
        return comparison

    def _joints(self, *, forks: bool) -> frozenset[str]:
        """Where rounding is magnified or the reference is blind. Optimisers keep most of these, and forks, anyway."""
        reference, network = self._reference, self._network
        joints: set[str] = set()
        for index in reference.live:
            evaluator, outputs = reference.evaluators[index], set(network.nodes[index].output) - {""}
            if index in reference.trusted or evaluator.unspecified:
                joints |= outputs
            elif evaluator.kind is not Kind.SMOOTH and outputs <= reference.data:
                joints |= outputs
                forks = forks and evaluator.kind is Kind.STEP
                if evaluator.kind is Kind.STEP:
                    joints |= reference.data.intersection(network.reads[index])
        if forks:
            readers = Counter(name for index in reference.live for name in network.reads[index])
            joints |= {name for name, count in readers.items() if count > 1 and name in reference.data}
        return frozenset(joints - network.feeds.keys() - reference.containers)

    def _compare(self, exposed: frozenset[str], nodes: Sequence[int]) -> _Comparison:
        """Hold the results of `nodes` to the reference, as far as they are exposed."""
        outputs = self._network.outputs
        comparison = _Comparison(outcome := self._run(exposed))
        if outcome.status != "ok":
            return comparison
        given = {name: output.values for name, output in outcome.outputs.items() if output.values is not None}
        for name, estimate in self._reference.follow(nodes, {*exposed, *outputs}, given, self._variant.arithmetic):
            found = difference(name, estimate, outcome.outputs.get(name))
            if _is_wrong(found):
                comparison.departure = Departure(found, self._since(name, given), exposed, given)
                break
            comparison.judged += 1
            comparison.useless += estimate.is_looser_than(_USELESS) or name not in given
            if name in outputs:
                comparison.of_outputs += (found,)
        return comparison

    def _narrowed(self, departure: Departure) -> Departure:
        """Cut the nodes in two while that keeps the departure. What is left is one node, or one fused kernel."""
        network = self._network
        while len(nodes := departure.nodes) > 1:
            for cut in sorted(range(1, len(nodes)), key=lambda at: abs(2 * at - len(nodes)))[:_CUTS_TRIED]:
                made = {name for index in nodes[:cut] for name in network.nodes[index].output}
                crossing = made.intersection(name for index in nodes[cut:] for name in network.reads[index])
                found = self._compare(departure.exposed | (crossing - self._reference.containers), nodes).departure
                if found and len(found.nodes) < len(nodes):
                    departure = found
                    break
            else:
                break
        return departure

    def _is_disputed(self, departure: Departure) -> bool:
        """onnx.reference has defects of its own, so a node that rests on it is judged only if onnxruntime agrees."""
        reference = self._reference
        if not any(reference.evaluators[index].is_second_hand for index in departure.nodes):
            return False
        if (witness := self._witness()) is None:
            return False
        shared = witness._compare(departure.exposed | {departure.difference.tensor}, departure.nodes).departure
        nodes = witness._narrowed(shared).nodes if shared else []
        if not nodes or not reference.evaluators[nodes[-1]].is_second_hand:
            return False
        reference.trust(nodes[-1], "onnx.reference and onnxruntime disagree on it, and convfuzz has no oracle for it")
        return True

    def _since(self, tensor: str, given: Mapping[str, Array]) -> list[int]:
        """The nodes that lead to a tensor from given ones."""
        needed, nodes = {tensor}, []
        for index in reversed(self._reference.live):
            if not needed.isdisjoint(self._network.nodes[index].output):
                nodes.append(index)
                needed.update(name for name in self._network.reads[index] if name not in given)
        return nodes[::-1] or [index for index in [self._network.producers.get(tensor)] if index is not None]

    def _is_unchanged(self, plain: Outcome, exposing: Outcome) -> bool:
        for name, output in plain.outputs.items():
            if output.values is not None:
                scale = distance(output.values, output.values * 0)
                if self._changes(name, Estimate(output.values, _UNCHANGED * scale, scale), plain, exposing):
                    return False
        return True

    def _changes(self, name: str, estimate: Estimate, plain: Outcome, exposing: Outcome) -> bool:
        if name not in plain.outputs or (values := plain.outputs[name].values) is None:
            return True
        return _is_wrong(difference(name, estimate._replace(values=values), exposing.outputs.get(name)))

    def _explain_failure(self, run: ModelRun, outcome: Outcome) -> None:
        """Find the first node that the backend cannot get past."""
        reference, network = self._reference, self._network
        run.result, run.detail = "inconclusive", _failure(outcome)
        if outcome.status not in _CANNOT_RUN:
            return

        def fails(last: int) -> bool:
            return self._runner.run(network.up_to(last), network.feeds, self._variant).status == outcome.status

        run.result, run.kind = "cannot_run", _CANNOT_RUN[outcome.status]
        live = [index for index in reference.live if any(network.nodes[index].output)]
        place = bisect_left(live, True, key=fails)
        if place < len(live):
            self._name(run, [live[place]])
        reference.outputs(self._variant.arithmetic)
        undefined = [name for reads in network.reads for name in reads if not reference.is_defined(name)]
        if reference.refused or undefined:
            index = min(reference.refused, default=0)
            why = f"no node gives {quoted(undefined[0])}" if undefined else reference.trusted[index]
            if outcome.status == "rejected" and (undefined or place >= len(live) or live[place] >= index):
                run.result = "inconclusive"
                run.detail += f". The model or its inputs may be at fault, since {why}"

    def _name(self, run: ModelRun, nodes: Sequence[int]) -> None:
        run.nodes = [self._network.labels[index] for index in nodes]
        run.ops = [protos.text_of(self._network.nodes[index].op_type) for index in nodes]

    def _run(self, exposed: Iterable[str]) -> Outcome:
        return self._runner.run(self._network.exposing(sorted(exposed)), self._network.feeds, self._variant)


def difference(name: str, estimate: Estimate, output: Output | None) -> Difference:
    right = estimate.values
    found = Difference(name, 0.0, estimate.scale, estimate.tolerance if isfinite(estimate.tolerance) else None)
    if output is None:
        found.mismatch = "is missing"
    elif output.dtype != NAMES[right.dtype]:
        found.mismatch = f"has the type {output.dtype}, not {NAMES[right.dtype]}"
    elif output.shape != right.shape:
        if found.tolerance is not None:  # Otherwise rounding decides the shape.
            found.mismatch = f"has the shape {list(output.shape or ())}, not {list(right.shape)}"
    elif output.values is not None:
        largest = distance(right, output.values)
        if isfinite(largest):
            found.largest = largest
        elif found.tolerance is not None:
            found.mismatch = "holds NaN or infinity where the right value is finite"
    return found


def _is_wrong(found: Difference) -> bool:
    return bool(found.mismatch) or (found.tolerance is not None and found.largest > found.tolerance)


def _worst(differences: Sequence[Difference]) -> Difference | None:
    return max(differences, key=lambda each: (_is_wrong(each), each.largest / (each.scale or 1)), default=None)


def _kind(departure: Departure) -> str:
    mismatch = departure.difference.mismatch
    if mismatch.startswith("has the type"):
        return "wrong_dtype"
    return "wrong_shape" if mismatch.startswith(("has the shape", "is missing")) else "wrong_value"


def _failure(outcome: Outcome) -> str:
    if outcome.status == "ok":
        return "it gives other results"
    if outcome.status == "resource":
        return "it runs out of memory"
    lines = outcome.message.strip().splitlines() or [outcome.status]
    text = f"its worker failed: {lines[-1]}" if outcome.status == "harness_error" else " ".join(" ".join(lines).split())
    return clipped(text, _LONGEST_MESSAGE)
