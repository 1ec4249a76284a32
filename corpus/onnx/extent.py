"""How much an ONNX file may grow when it is read. Two bytes make a node, and a few functions make billions."""

import os
import resource
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

import psutil
from onnx import GraphProto, ModelProto, NodeProto

from convfuzz.corpus.formats.errors import Mismatch

MAX_PARTS = 1_000_000
"""Nodes, their inputs, outputs and attributes, and declared tensors, with subgraphs and with functions inlined."""
MAX_NESTING = 64

_SPARE_MEMORY = 512 << 20
_COPIES = 3
_WORST_GROWTH = 256
"""No message takes more than twice so many bytes of memory, and none takes fewer than two in a file."""
_OUT_OF_MEMORY = 75


def process_size() -> int:
    return int(psutil.Process().memory_info().vms)


@contextmanager
def memory_cap(extra: int) -> Iterator[None]:
    """Inside, an allocation fails if it takes this process more than `extra` bytes beyond its present size."""
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    cap = process_size() + extra
    resource.setrlimit(resource.RLIMIT_AS, (cap if soft == resource.RLIM_INFINITY else min(cap, soft), hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))


def check_memory(parse: Callable[[], object], size: int) -> None:
    """Try to parse a file of `size` bytes in a fork, so that neither the cap nor the memory is this process's."""
    cap = _SPARE_MEMORY + _COPIES * size
    if size * _WORST_GROWTH <= cap:
        return
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # The fork takes no Python lock.
        child = os.fork()
    if not child:
        status = _OUT_OF_MEMORY
        try:
            with memory_cap(cap):
                parse()
            status = 0
        except Exception as error:
            status = _OUT_OF_MEMORY if lacks_memory(error) else 0
        finally:
            os._exit(status)
    with suppress(ChildProcessError):
        if os.waitpid(child, 0)[1]:
            raise Mismatch(f"is too large: parsing it takes more memory than there is, or than {cap >> 20:,} MiB")


def lacks_memory(error: Exception) -> bool:
    """Protobuf reports a failed allocation as a fault of the file."""
    return isinstance(error, MemoryError) or "alloc failed" in str(error) or "out of memory" in str(error).lower()


def check_parts(model: ModelProto) -> None:
    _Census(model).of_graph(model.graph, 0)


class _Census:
    """Counts a function's parts at each call. It stops at the limit, so that bounds its own work too."""

    def __init__(self, model: ModelProto) -> None:
        self.parts = 0
        self.add(len(model.functions) + len(model.opset_import))
        self.functions = {(each.domain, each.name, each.overload): each for each in model.functions}

    def add(self, parts: int) -> None:
        self.parts += parts
        if self.parts > MAX_PARTS:
            raise Mismatch(f"is too large: it has more than {MAX_PARTS:,} nodes, connections, attributes and tensors")

    def of_graph(self, graph: GraphProto, depth: int) -> None:
        self.add(sum(map(len, (graph.node, graph.input, graph.output, graph.initializer, graph.value_info))))
        for tensor in graph.initializer:
            self.add(len(tensor.dims) + len(tensor.external_data))
        for value in *graph.input, *graph.output, *graph.value_info:
            self.add(len(value.type.tensor_type.shape.dim))
        self.of_nodes(graph.node, depth)

    def of_nodes(self, nodes: Iterable[NodeProto], depth: int) -> None:
        if depth > MAX_NESTING:
            raise Mismatch(f"its subgraphs and functions are nested too deeply: the limit is {MAX_NESTING} levels")
        for node in nodes:
            self.add(len(node.input) + len(node.output) + len(node.attribute))
            for attribute in node.attribute:
                self.add(len(attribute.t.dims))
            for graph in subgraphs(node):
                self.of_graph(graph, depth + 1)
            if function := self.functions.get((node.domain, node.op_type, node.overload)):
                # Each call gets a copy of the function's constants.
                self.add(len(function.node) + function.ByteSize() // 1024)
                self.of_nodes(function.node, depth + 1)


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs
