"""The right values of a model's tensors, and how far rounding may take a runtime from them.

No useful bound survives a deep network, so the tolerance is measured. The model is computed three times: once as it
stands, and twice with each node's inputs disturbed by more than a runtime's rounding would. A tensor's tolerance is a
multiple of the largest change. Where a runtime's own value of a tensor is given, all three go on from that one, so that
only the nodes since then count.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np
from onnx import numpy_helper

from convfuzz.corpus.formats.errors import Mismatch, quoted
from convfuzz.corpus.onnx.evaluation import Evaluator, Kind, NoReference, Refused, is_narrow, is_real
from convfuzz.corpus.onnx.extent import process_size
from convfuzz.corpus.onnx.network import Network
from convfuzz.oracles.model import NAMES, Arithmetic, Array

MARGIN = 16
"""A tolerance is so many times the change that the disturbance makes."""

_NOISE = 2.0**-18
"""64 roundings of float32. It covers long sums and Winograd's transforms."""
_NARROW_NOISE = {"float16": 2.0**-10, "bfloat16": 2.0**-7}
_TIE_NOISE = 2.0**-12
"""At a quantiser: whatever a runtime may round the other way does go the other way in one of the two runs."""
_APPROXIMATED = ("Sigmoid", "Tanh", "Erf", "Gelu", "Softplus", "Mish", "Elu", "Selu", "Celu", "Sin", "Cos", "Log")
"""Runtimes compute these to an absolute error, however small the result."""
_OF_SHAPES = ("Shape", "Size")


class Estimate(NamedTuple):
    """`scale` is the largest finite magnitude among the `values`."""

    values: Array
    tolerance: float
    scale: float

    def is_looser_than(self, share: float) -> bool:
        is_one_code = self.tolerance == 1 and not is_real(self.values)
        return self.tolerance > share * self.scale and not is_one_code


class _Runs(NamedTuple):
    """A tensor in the plain run and in the two disturbed ones. `quantisers` counts those that it has come through."""

    values: tuple[Any, ...]
    quantisers: int = 0

    @classmethod
    def exactly(cls, value: Any) -> "_Runs":
        return cls((value,) * 3)


class Reference:
    """`trusted` has the nodes without a right result, each with the reason. Their results are taken from the runtime.

    `live` are the nodes that do more than compute constants, and `data` the tensors that the inputs' values reach.
    `containers` are sequences and optional values, which no runtime is asked for.
    """

    def __init__(self, network: Network) -> None:
        self.network = network
        self.evaluators = [Evaluator(node, network.opsets) for node in network.nodes]
        self.trusted: dict[int, str] = {}
        self.refused: set[int] = set()
        self.first_nan = ""
        self._outputs: dict[tuple[bool, bool], dict[str, Estimate]] = {}
        self.live: list[int] = []
        self.data = set(network.feeds)
        self.containers: set[str] = set()
        self._constants: dict[str, Any] = {}
        for tensor in network.model.graph.initializer:
            try:
                self._constants[tensor.name] = numpy_helper.to_array(tensor)
            except Exception:  # NumPy's and ONNX's, of several types.
                raise Mismatch(f"its constant {quoted(tensor.name)} is malformed") from None
        self._size_at_start = process_size()
        for index, node in enumerate(network.nodes):
            if reason := self.evaluators[index].obstacle:
                self.trusted[index] = reason
            elif all(name in self._constants for name in network.reads[index]):
                results = self._evaluate(index, {name: self._constants[name] for name in network.reads[index]})
                if results is not None and not self.evaluators[index].unspecified:
                    self._constants |= results
                    continue
            self.live.append(index)
            reads_data = not self.data.isdisjoint(network.reads[index]) and node.op_type not in _OF_SHAPES
            if reads_data or index in self.trusted:
                self.data.update(filter(None, node.output))

    def outputs(self, arithmetic: Arithmetic) -> dict[str, Estimate]:
        """Those of the model's outputs that can be computed from its inputs alone, in the order of their nodes."""
        key = arithmetic.tf32, arithmetic.narrow
        if key not in self._outputs:
            found = dict(self.follow(self.live, self.network.outputs, {}, arithmetic))
            self._outputs[key] = found
        return self._outputs[key]

    def follow(
        self, nodes: Sequence[int], wanted: Collection[str], given: Mapping[str, Array], arithmetic: Arithmetic
    ) -> Iterator[tuple[str, Estimate]]:
        """Compute `nodes`, and give an estimate of each wanted tensor that has one."""
        network = self.network
        held = {name: _Runs.exactly(value) for name, value in {**self._constants, **network.feeds, **given}.items()}
        yield from ((name, _estimate(held[name], 0)) for name in wanted if is_tensor(self._constants.get(name)))
        readers = Counter(name for index in nodes for name in network.reads[index])
        for index in nodes:
            reads = network.reads[index]
            inputs = {name: held[name] for name in reads if name in held}
            results = self._three_times(index, inputs, arithmetic) if len(inputs) == len(reads) else {}
            is_open = bool(given and self.evaluators[index].unspecified)
            for name, runs in results.items():
                if name in wanted and is_tensor(runs.values[0]) and not is_open:
                    is_code = self.evaluators[index].kind is Kind.QUANTISER
                    yield name, _estimate(runs, _noise(runs.values[0], arithmetic), is_code=is_code)
                if readers[name]:
                    held.setdefault(name, runs)
            readers.subtract(reads)
            for name in reads:
                if not readers[name]:
                    held.pop(name, None)

    def is_defined(self, name: str) -> bool:
        return name in self._constants or name in self.network.feeds or name in self.network.producers

    def trust(self, index: int, reason: str) -> None:
        self.trusted[index] = reason
        self._outputs.clear()

    def _used(self) -> int:
        return max(process_size() - self._size_at_start, 0)

    def _evaluate(self, index: int, inputs: Mapping[str, Any]) -> dict[str, Any] | None:
        try:
            return self.evaluators[index](inputs, self._used())
        except NoReference as lack:
            self.trust(index, str(lack))
            if isinstance(lack, Refused):
                self.refused.add(index)
            return None

    def _three_times(self, index: int, inputs: Mapping[str, _Runs], arithmetic: Arithmetic) -> dict[str, _Runs]:
        evaluator, node = self.evaluators[index], self.network.nodes[index]
        plain = {name: runs.values[0] for name, runs in inputs.items()}
        moving = [name for name in inputs if name in self.data and is_real(plain[name])]
        if node.op_type in _OF_SHAPES:
            moving = []
        if evaluator.kind is Kind.STEP and any(is_narrow(plain[name]) for name in moving):
            self.trust(index, "a runtime may settle its ties with more than 16 bits")
        if index in self.trusted:
            return {}
        if with_nan := [name for name in moving if np.isnan(plain[name]).any()]:
            self.first_nan = self.first_nan or with_nan[0]
            return {}
        if (results := self._evaluate(index, plain)) is None:
            return {}
        self.containers.update(name for name, value in results.items() if not is_tensor(value))
        quantisers = max((runs.quantisers for runs in inputs.values()), default=0)
        if self.data.isdisjoint(results) and all(runs.values[1] is runs.values[0] for runs in inputs.values()):
            return {name: _Runs.exactly(value) for name, value in results.items()}
        others = [self._disturbed(index, inputs, moving, run, arithmetic) for run in (1, 2)]
        runs = {}
        for name, value in results.items():
            values: list[Any] = [each.get(name) for each in others]
            if evaluator.kind is Kind.QUANTISER and name == node.output[0]:
                values[0] = _with_a_moved_code(values[0], value)
            elif node.op_type in _APPROXIMATED and is_real(values[0]) and not is_narrow(value):
                values[0] = values[0] + _NOISE / MARGIN
            runs[name] = _Runs((value, *values), quantisers + (evaluator.kind is Kind.QUANTISER))
        return runs

    def _disturbed(
        self, index: int, inputs: Mapping[str, _Runs], moving: Sequence[str], run: int, arithmetic: Arithmetic
    ) -> dict[str, Any]:
        """Nothing if the disturbance has led somewhere that the model cannot go on from."""
        evaluator = self.evaluators[index]
        values = {name: runs.values[run] for name, runs in inputs.items()}
        if any(value is None for value in values.values()):
            return {}
        with np.errstate(all="ignore"):
            if evaluator.kind is Kind.QUANTISER:
                # Its data, or else its input's scale. The second run undoes the signs of the first.
                for name in [name for name in values if is_real(values[name])][:1]:
                    signs = np.random.default_rng(index).choice(np.array([-1, 1], np.float32), values[name].shape)
                    size = max(_TIE_NOISE, _noise(values[name], arithmetic)) * (-1) ** run
                    values[name] = np.asarray(values[name] * (1 + size * signs), values[name].dtype)
            elif evaluator.kind is Kind.SMOOTH:
                random = np.random.default_rng([index, run])
                for name in moving:
                    values[name] = _shaken(values[name], _noise(values[name], arithmetic), random)
        try:
            return evaluator(values, self._used())
        except NoReference:
            return {}


def is_tensor(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype in NAMES


def distance(right: Array, other: Array) -> float:
    """The largest difference, wherever the right value is finite."""
    with np.errstate(all="ignore"):
        wide = np.float32 if is_real(right) and right.itemsize < 8 else np.float64
        right, other = right.astype(wide, copy=False), other.astype(wide, copy=False)
        largest = float(np.abs(other - right).max(where=np.isfinite(right), initial=0))
    return largest if largest == largest else inf


def _noise(values: Array, arithmetic: Arithmetic) -> float:
    if is_narrow(values):
        return _NARROW_NOISE[values.dtype.name] * (4 if arithmetic.narrow else 1)
    if not is_real(values):
        return 0
    return _NARROW_NOISE["float16"] if arithmetic.tf32 else _NOISE


def _shaken(values: Array, noise: float, random: np.random.Generator) -> Array:
    """Ones stay, as zeros do: they are masks, and a model may multiply one minus a mask by 1e38."""
    change = (random.random(values.shape, np.float32) - 0.5) * (4 * noise)
    return np.where(np.abs(values) == 1, values, values + values * change).astype(values.dtype, copy=False)


def _with_a_moved_code(codes: Array | None, plain: Array) -> Array | None:
    """Any code may be off by one, so the nodes behind it must feel that even where nothing lies near a tie."""
    if codes is None or codes.dtype.kind not in "iu" or codes.size < 1 or not np.array_equal(codes, plain):
        return codes
    codes = codes.copy()
    codes.flat[codes.size // 2] ^= 1
    return codes


def _estimate(runs: _Runs, noise: float, *, is_code: bool = False) -> Estimate:
    right, *others = runs.values
    scale = distance(right, np.zeros_like(right))
    if not all(is_tensor(other) and other.shape == right.shape for other in others):
        return Estimate(right, inf, scale)
    change = max(distance(right, other) for other in others)
    if is_code and not is_real(right) and runs.quantisers == 1 and change <= 1:
        return Estimate(right, 1, scale)
    return Estimate(right, MARGIN * max(change, noise * scale), scale)
