"""Runs what inductor has lowered, and stops before it schedules loops or writes C++, which take nearly all of its time.

A graph of inductor's own loops is evaluated, each loop for all of its indices at once. One that also calls other
kernels is run as the graph that inductor's rewrites have left. Either way this only stands in for inductor: triage
reports no failure that a real compilation does not repeat.
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from math import prod
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch

from convfuzz.harness.worker.runtime import Unsupported

from .eager import member

_MOST_POINTS = 1 << 22
_NARROW = (torch.float16, torch.bfloat16)
_ELEMENTWISE: dict[str, Any] = {
    name: getattr(torch, name)
    for name in "abs add ceil eq exp floor ge gt isnan le logical_and logical_not logical_or lt maximum minimum mul "  # noqa: SIM905
    "ne neg pow reciprocal relu rsqrt sigmoid sign sqrt square sub tanh trunc where".split()
} | {
    "and_": operator.and_,
    "or_": operator.or_,
    "truediv": operator.truediv,
    "floordiv": operator.floordiv,
    "truncdiv": partial(torch.div, rounding_mode="trunc"),
    "mod": torch.fmod,
    "identity": lambda value: value,
}
_REDUCTIONS = {"sum": torch.sum, "max": torch.amax, "min": torch.amin, "argmax": torch.argmax, "any": torch.any}
_INDEX_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: prod(factors),
    "Pow": pow,
    "Abs": abs,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "ModularIndexing": lambda index, divisor, modulus: index // divisor % modulus,
    "Min": lambda *entries: reduce(torch.minimum, entries),
    "Max": lambda *entries: reduce(torch.maximum, entries),
    "Identity": lambda index: index,
}


@contextlib.contextmanager
def without_code_generation() -> Iterator[None]:
    with mock.patch.object(member("torch._inductor.graph.GraphLowering"), "compile_to_module", _as_module):
        yield


def _as_module(graph: Any) -> Any:
    """In place of the generated module, whose `call` takes a list of the graph's inputs."""
    graph.scheduler = SimpleNamespace(nodes=[])
    ir = member("torch._inductor.ir")
    is_loops = all(
        type(each) is ir.ComputedBuffer and not isinstance(each.layout, ir.NonOwningLayout) for each in graph.operations
    )
    return SimpleNamespace(call=partial(_evaluate, graph) if is_loops else lambda args: graph.orig_gm(*args))


def _evaluate(graph: Any, args: list[Any]) -> list[Any]:
    loops, context = _Loops(), member("torch._inductor.virtualized.V")
    try:
        with context.set_graph_handler(graph), context.set_ops_handler(loops):
            loops.feed(graph, args)
            for buffer in graph.operations:
                loops.run(buffer)
            return [loops.output(each) for each in graph.graph_outputs]
    except Exception as error:
        raise Unsupported(f"inductor's loops could not be evaluated: {type(error).__name__}: {error}"[:120]) from error


class _Loops:
    """The handler of the operations in a loop's body. A value is a tensor with an axis for each loop variable."""

    def __init__(self) -> None:
        self._memory: dict[str, Any] = {}
        self._sizes: dict[Any, Any] = {}
        self._variables: dict[Any, Any] = {}
        self._kept: list[int] = []
        self._reduced: list[int] = []

    def feed(self, graph: Any, args: Sequence[Any]) -> None:
        tensors = dict(graph.constants)
        for name, given in zip(graph.graph_input_names, args):
            declared = graph.graph_inputs[name]
            pairs = [(declared, given)]
            if isinstance(given, torch.Tensor):
                pairs = list(zip([*declared.get_size(), *declared.get_stride()], [*given.shape, *given.stride()]))
            for symbol, size in pairs:
                if getattr(symbol, "is_Symbol", False):
                    self._sizes.setdefault(symbol, size)
        for name, given in zip(graph.graph_input_names, args):
            if isinstance(given, torch.Tensor):
                # The graph before may have been run eagerly, and have left other strides than inductor would.
                self._allocate(name, graph.graph_inputs_original[name].get_layout()).copy_(given)
        for name, tensor in tensors.items():
            self._memory[name] = tensor.as_strided([tensor.untyped_storage().nbytes() // tensor.itemsize], [1], 0)

    def _allocate(self, name: str, layout: Any) -> Any:
        self._memory[name] = torch.zeros(max(self._size(layout.storage_size()), 1), dtype=layout.dtype)
        return self._view(name, layout)

    def _view(self, name: str, layout: Any) -> Any:
        sizes, strides = ([self._size(each) for each in part] for part in (layout.size, layout.stride))
        return self._memory[name].as_strided(sizes, strides, self._size(layout.offset))

    def run(self, buffer: Any) -> None:
        if hasattr(buffer.layout, "get_buffer"):  # It writes into an earlier one.
            self._memory[buffer.get_name()] = self._memory[buffer.layout.get_buffer().get_name()]
        else:
            self._allocate(buffer.get_name(), buffer.layout)
        self._kept = [self._size(each) for each in buffer.get_pointwise_size()]
        self._reduced = [self._size(each) for each in buffer.get_reduction_size()]
        ranges = self._kept + self._reduced
        if prod(ranges) > _MOST_POINTS:
            raise ValueError("a loop is too long")
        if 0 in self._kept:
            return
        self._variables = {}
        index = [
            self._variable(torch.arange(size).reshape([-1] + [1] * (len(ranges) - axis - 1)))
            for axis, size in enumerate(ranges)
        ]
        kept = len(self._kept)
        buffer.get_store_function()(*([index[:kept], index[kept:]] if buffer.get_reduction_type() else [index]))

    def output(self, node: Any) -> Any:
        if node.has_tensor_output():
            return self._view(node.get_name(), node.get_layout())
        return self._size(node.expr) if hasattr(node, "expr") else None

    def _variable(self, values: Any) -> Any:
        symbol = member("torch._inductor.utils.sympy_index_symbol")(f"i{len(self._variables)}")
        self._variables[symbol] = values
        return symbol

    def _size(self, size: Any) -> int:
        return int(size if isinstance(size, int) else size.xreplace(self._sizes))

    def _index(self, index: Any) -> Any:
        if isinstance(index, int):
            return torch.tensor(index)
        if index in self._variables:
            return self._variables[index]
        if self._variables.keys().isdisjoint(index.free_symbols):
            number = index.xreplace(self._sizes)
            return (
                torch.tensor(int(number)) if number == int(number) else torch.tensor(float(number), dtype=torch.double)
            )
        return _INDEX_FUNCTIONS[type(index).__name__](*map(self._index, index.args))

    def __getattr__(self, name: str) -> Any:
        if name not in _ELEMENTWISE:
            raise AttributeError(name)
        return _ELEMENTWISE[name]

    def constant(self, value: Any, dtype: Any) -> Any:
        return torch.tensor(value, dtype=_widened(dtype))

    def index_expr(self, index: Any, dtype: Any) -> Any:
        return self._index(index).to(_widened(dtype))

    value_expr = index_expr

    def to_dtype(self, value: Any, dtype: Any, *args: Any, **options: Any) -> Any:
        return value.to(_widened(dtype))

    def indirect_indexing(self, value: Any, size: Any, check: bool = True, wrap_neg: bool = True) -> Any:
        value = value.long()
        return self._variable(torch.where(value < 0, value + self._size(size), value) if wrap_neg else value)

    def check_bounds(self, *args: Any, **options: Any) -> None:
        """An index that is out of bounds gives a wrong value here."""

    def masked(self, mask: Any, body: Callable[[], Any], other: Any) -> Any:
        value = body()
        value = getattr(value, "value", value)
        return torch.where(mask.bool(), value, torch.tensor(other, dtype=value.dtype))

    def load(self, name: str, index: Any) -> Any:
        """Under a mask an index may lie anywhere."""
        memory = self._memory[name]
        return memory.take(self._index(index).clamp(0, len(memory) - 1)).to(_widened(memory.dtype))

    def store(self, name: str, index: Any, value: Any, mode: str | None = None) -> None:
        memory, shape = self._memory[name], self._kept + [1] * len(self._reduced)
        places, values = (each.expand(shape).flatten() for each in (self._index(index), value.to(memory.dtype)))
        memory.index_put_([places], values, accumulate=mode == "atomic_add")

    store_reduction = store

    def reduction(self, dtype: Any, source_dtype: Any, kind: str, value: Any) -> Any:
        rows = value.expand(self._kept + self._reduced).reshape([*self._kept, prod(self._reduced)])
        reduce_rows: Any = _REDUCTIONS[kind]
        return reduce_rows(rows, -1).reshape(self._kept + [1] * len(self._reduced))


def _widened(dtype: Any) -> Any:
    """Generated code computes in float32 what it holds in 16 bits."""
    return torch.float32 if dtype in _NARROW else dtype
