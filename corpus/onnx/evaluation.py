"""The right result of a real model's node: the oracle's for its own operators, and onnx.reference's for the rest."""

import signal
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from enum import Enum, auto
from math import prod
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, ValueInfoProto, helper
from onnx.reference import ReferenceEvaluator

from convfuzz.corpus.formats.errors import Mismatch, quoted
from convfuzz.oracles import Case, Invalid, Tensor, Unspecified, Valid, judge
from convfuzz.oracles.model import DTYPES, NAMES, Array, Shape
from convfuzz.oracles.node_view import NodeView
from convfuzz.oracles.operators import Family, operator_named

from . import protos
from .extent import memory_cap, subgraphs

MAX_SECONDS = 30.0
"""The processor time that one node may take."""
MAX_MEMORY = 4 << 30
"""The bytes that a model's nodes may take together, with the results that are still held."""
MAX_RESULT = 512 << 20

_RANDOM = ("Random", "Bernoulli", "Multinomial")
_STEPS = frozenset(
    "ArgMax ArgMin Ceil Equal Floor Greater GreaterOrEqual Hardmax Less LessOrEqual Mod NonMaxSuppression NonZero "  # noqa: SIM905
    "Round Shrink Sign ThresholdedRelu TopK Unique".split()
)
_OF_ROWS = ("Softmax", "LogSoftmax", "Hardmax")
"""Before opset 13 these see their input as a matrix, which onnx.reference does not."""
_NARROW = DTYPES["float16"], DTYPES["bfloat16"]
_NAMES_ITS_TYPE = ("Cast", "CastLike", "BitCast", "EyeLike")


class Kind(Enum):
    """What a node makes of a rounding error in its input."""

    SMOOTH = auto()
    QUANTISER = auto()
    """It may move a code by one."""
    STEP = auto()
    """It may give something else altogether."""


class NoReference(Exception):
    """A node has no right result that convfuzz can compute."""


class Refused(NoReference):
    """The node, or the data that it got, is at fault."""


class Evaluator:
    """`is_second_hand` once onnx.reference has given a result; `unspecified` says why a result was one of several."""

    def __init__(self, node: NodeProto, opsets: Mapping[str, int]) -> None:
        self._node, self._opsets = node, dict(opsets)
        self._operator = operator_named(node.op_type)
        # onnx.reference is the quicker on element-wise nodes, but takes an old BatchNormalization to be training.
        is_its_own = not self._operator.follower or node.op_type == "BatchNormalization"
        self._asks_oracle = protos.is_supported(node) and is_its_own
        self._session: ReferenceEvaluator | None = None
        self.is_second_hand = False
        self.unspecified = ""
        self.kind = Kind.SMOOTH
        casts_to = [protos.DTYPE_NAMES.get(each.i, "") for each in node.attribute if each.name == "to"]
        if self._operator.quantises or node.op_type.startswith(("QLinear", "QGemm")):
            self.kind = Kind.QUANTISER
        elif node.op_type in _STEPS or any("float" not in dtype for dtype in casts_to):
            self.kind = Kind.STEP

    @property
    def obstacle(self) -> str:
        """Why the node has no right result, if that shows without its inputs."""
        if _is_random(self._node):
            return "its result is random"
        if protos.domain_of(self._node.domain) not in ("", "ai.onnx.ml") and not self._asks_oracle:
            return f"there is no reference for {quoted(self._node.op_type)}"
        return ""

    def __call__(self, inputs: Mapping[str, Any], used: int = 0) -> dict[str, Any]:
        """`used` bytes are taken already, by earlier nodes."""
        with suppress(MemoryError, _TimeUp), _bounded(max(MAX_MEMORY - used, 0)):
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                results = self._by_oracle(inputs) if self._asks_oracle else None
                if results is None:
                    results = self._by_onnx(inputs)
            if size_of(results.values()) <= MAX_RESULT:
                return results
        raise NoReference("its reference takes too much time or memory")

    def _by_oracle(self, inputs: Mapping[str, Any]) -> dict[str, Array] | None:
        if not all(isinstance(data, np.ndarray) and data.dtype in NAMES for data in inputs.values()):
            return None
        try:
            node = protos.node_of(self._node)
        except Mismatch:
            return None
        case = Case((node,), {name: Tensor(data) for name, data in inputs.items()}, self._opsets.get("", 17))
        if node.op == "Conv" and isinstance(outline := judge(case, values=False), Valid):
            return {node.outputs[0]: convolved(NodeView(case, 0, outline.shapes))}
        verdict = judge(case)
        is_subject = self._operator.windowed or self._operator.family is Family.PAD
        if isinstance(verdict, Unspecified) and len(verdict.readings) == 1:
            verdict = verdict.readings[0]  # A runtime may refuse it, but has no other result to give.
        if isinstance(verdict, Unspecified) and is_subject:
            self.unspecified = verdict.reason
            if not verdict.readings:
                raise NoReference(verdict.reason)
            verdict = verdict.readings[0]
        if isinstance(verdict, Invalid) and is_subject:
            raise Refused(f"it breaks the rule {verdict.rule}")
        if not isinstance(verdict, Valid) or any(each.values is None for each in verdict.outputs.values()):
            return None
        return {name: np.asarray(each.values).astype(DTYPES[each.dtype]) for name, each in verdict.outputs.items()}

    def _by_onnx(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        self.is_second_hand = True
        node, shape = self._node, None
        floats = {data.dtype for data in inputs.values() if is_real(data)}
        narrow = floats.pop() if len(floats) == 1 and floats <= set(_NARROW) else None
        if node.op_type in _NAMES_ITS_TYPE or any(subgraphs(node)):
            narrow = None
        if narrow is not None:  # NumPy would keep its sums in 16 bits.
            inputs = {name: data.astype(np.float32) if is_real(data) else data for name, data in inputs.items()}
        try:
            if node.op_type in _OF_ROWS and not node.domain and self._opsets.get("", 17) < 13:
                ((name, data),) = inputs.items()
                axis = next((each.i for each in node.attribute if each.name == "axis"), 1)
                shape, inputs = data.shape, {name: data.reshape(prod(data.shape[:axis]), -1)}
                node = helper.make_node(node.op_type, node.input, node.output, axis=-1)
            self._session = self._session or self._load(node, inputs)
            results = dict(zip(self._session.output_names, self._session.run(None, dict(inputs)), strict=True))
        except (MemoryError, NoReference):
            raise
        except NotImplementedError:
            raise NoReference(f"there is no reference for this {quoted(node.op_type)}") from None
        except Exception as error:  # It passes on whatever NumPy raises.
            cause = error.__cause__ or error
            if isinstance(cause, MemoryError):
                raise cause from None
            raise Refused(f"onnx.reference fails on it with {type(cause).__name__}: {quoted(str(cause))}") from None
        for name, data in results.items():
            data = np.asarray(data) if isinstance(data, np.generic) else data
            if narrow is not None and is_real(data):
                data = data.astype(narrow)
            results[name] = data if shape is None else data.reshape(shape)
        return results

    def _load(self, node: NodeProto, inputs: Mapping[str, Any]) -> ReferenceEvaluator:
        graph = GraphProto(
            node=[node],
            input=[_declaration(name, data) for name, data in inputs.items()],
            output=[ValueInfoProto(name=name) for name in node.output if name],
        )
        graph.node[0].domain = protos.domain_of(node.domain)
        try:
            return ReferenceEvaluator(graph, opsets=self._opsets)
        except Exception:
            raise NoReference(f"there is no reference for {quoted(node.op_type)}") from None


def is_real(data: object) -> bool:
    """Whether it is a tensor of floats of at least 16 bits."""
    return isinstance(data, np.ndarray) and (data.dtype.kind == "f" or data.dtype in _NARROW) and data.itemsize > 1


def is_narrow(data: object) -> bool:
    return isinstance(data, np.ndarray) and data.dtype in _NARROW


def size_of(values: Iterable[Any]) -> int:
    """The bytes of tensors, and of sequences of them."""
    return sum(size_of(each) if isinstance(each, list) else getattr(each, "nbytes", 0) for each in values)


def convolved(view: NodeView) -> Array:
    """A valid Conv, one tap at a time. The oracle's table of windows would not fit a large image."""
    x, w, *bias = (view.case.tensors[name].data for name in view.inputs.values())
    wide, group, axes = np.float64 if x.itemsize == 8 else np.float32, view.number("group", 1), view.axes
    padded = np.pad(x.astype(wide, copy=False), [(0, 0), (0, 0), *((axis.begin, axis.end) for axis in axes)])
    shape: Shape = view.output
    filters = w.astype(wide, copy=False).reshape(group, len(w) // group, *w.shape[1:])
    y = np.zeros((len(x), group, len(w) // group, prod(shape[2:])), wide)
    for tap in np.ndindex(w.shape[2:]):
        starts = [at * axis.dilation for at, axis in zip(tap, axes, strict=True)]
        places = [
            slice(start, start + (count - 1) * axis.stride + 1, axis.stride)
            for start, count, axis in zip(starts, shape[2:], axes, strict=True)
        ]
        data = padded[slice(None), slice(None), *places].reshape(len(x), group, w.shape[1], y.shape[-1])
        weights = np.ascontiguousarray(filters[..., *tap])
        y += weights * data if w.shape[1] == 1 else weights @ data
    if bias:
        y += bias[0].astype(wide).reshape(group, -1, 1)
    return y.reshape(shape).astype(x.dtype, copy=False)


def _is_random(node: NodeProto) -> bool:
    inner = (each for graph in subgraphs(node) for each in graph.node)
    return node.op_type.startswith(_RANDOM) or any(map(_is_random, inner))


def _declaration(name: str, data: object) -> ValueInfoProto:
    """An operator that is defined as a function needs its inputs' types."""
    if isinstance(data, np.ndarray) and data.dtype in NAMES:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(data.dtype), [None] * data.ndim)
    return ValueInfoProto(name=name)


class _TimeUp(BaseException):
    """No `except Exception` on the way may swallow it."""


@contextmanager
def _bounded(memory: int) -> Iterator[None]:
    """A model can ask for any size, and loop for ever."""

    def expire(*_: object) -> None:
        raise _TimeUp

    assert threading.current_thread() is threading.main_thread()
    before = signal.signal(signal.SIGPROF, expire)
    signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)
    try:
        with memory_cap(memory):
            yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)
