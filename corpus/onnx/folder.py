"""ONNX's test-data layout: `model.onnx`, and `test_data_set_N/` with `input_N.pb` and `output_N.pb`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from onnx import TensorProto, ValueInfoProto, numpy_helper

from convfuzz.corpus.formats.documents import MAX_BYTES, visible_children, write_atomically
from convfuzz.corpus.formats.errors import BadInput, Mismatch, quoted, reading
from convfuzz.corpus.formats.wiring import MAX_NODES, MAX_TENSORS, check_wiring
from convfuzz.oracles import Case, Expected, Tensor, Valid, judge
from convfuzz.oracles.model import DTYPES, NAMES, Array, Declared, rerun_name

from . import protos
from .model import to_model
from .protos import text_of

MODEL = "model.onnx"
DATA_SET = re.compile(r"test_data_set_?([0-9]{1,9})", re.IGNORECASE)
_INPUT = re.compile(r"input_([0-9]{1,9})\.pb", re.IGNORECASE)
_OUTPUT = re.compile(r"output_([0-9]{1,9})\.pb", re.IGNORECASE)


@dataclass(frozen=True)
class DataSet:
    """A case, the name of the data set that it starts from ("" if it needs none), and the outputs stored with it."""

    name: str
    case: Case
    outputs: Mapping[str, Array]


def write_test_data(folder: Path, case: Case, expected: Mapping[str, Expected] | None) -> None:
    """The case must be one that `model.can_say`. Layouts and the upstream gradient have no place here."""
    write_atomically(folder / MODEL, to_model(case, Valid(expected) if expected else None).SerializeToString())
    written = set()
    expected = expected or {}
    runs = [case, case.second_run()] if case.rerun else [case]
    for number, run in enumerate(runs):
        results = {name: expected.get(rerun_name(name) if number else name) for name in case.outputs if name}
        inputs = {name: tensor.data for name, tensor in run.feeds.items()}
        data_set = folder / f"test_data_set_{number}"
        data_set.mkdir(exist_ok=True)
        for prefix, arrays in ("input", inputs), ("output", _fixed_values(results)):
            for position, (name, data) in enumerate(arrays.items()):
                path = data_set / f"{prefix}_{position}.pb"
                write_atomically(path, numpy_helper.from_array(data, name).SerializeToString())
                written.add(path)
    # An earlier case in this folder may have had more tensors, or a second run.
    for pattern in "input", "output":
        for stale in set(folder.glob(f"test_data_set_[01]/{pattern}_*.pb")) - written:
            stale.unlink()
    second = folder / "test_data_set_1"
    if not case.rerun and second.is_dir() and not any(second.iterdir()):
        second.rmdir()


def _fixed_values(results: Mapping[str, Expected | None]) -> dict[str, Array]:
    """All of a run's outputs or none, since runners match them by position and compare every element."""
    values = {}
    for name, result in results.items():
        if result is None or result.values is None or (result.bound is not None and np.isinf(result.bound).any()):
            return {}
        with np.errstate(over="ignore"):
            values[name] = np.asarray(result.values).astype(DTYPES[result.dtype])
    return values


def read_test_data(path: Path) -> Iterator[DataSet | BadInput]:
    """The cases of the model at `path` and the data sets beside it.

    Runners feed the data sets to one loaded model, so two in a row make one case with a second run. If either is not
    valid, each is a case of its own: the verdict on one must not hide the other.
    """
    try:
        graph = _Graph(path)
        folders = _numbered(path.parent, DATA_SET)
        if not folders:
            yield graph.data_set(None)
    except BadInput as problem:
        yield problem
        return
    waiting: DataSet | None = None
    for folder in folders:
        try:
            current = graph.data_set(folder)
        except BadInput as problem:
            yield problem
            continue
        if waiting and (both := graph.in_a_row(waiting, current)):
            yield both
            waiting = None
        else:
            if waiting:
                yield waiting
            waiting = current
    if waiting:
        yield waiting


def _numbered(folder: Path, pattern: re.Pattern[str]) -> list[Path]:
    matches = ((pattern.fullmatch(child.name), child) for child in visible_children(folder))
    return [child for _, child in sorted((int(match[1]), child) for match, child in matches if match)]


class _Graph:
    def __init__(self, path: Path) -> None:
        self.path = path
        model = protos.read_model(path)
        graph = model.graph
        with reading(path):
            if len(graph.node) + len(graph.initializer) > MAX_NODES + MAX_TENSORS:
                limits = f"the limit is {MAX_NODES} nodes and {MAX_TENSORS} tensors"
                raise Mismatch(f"is too large for a case: {limits}; `convfuzz check` takes a whole model")
            if graph.sparse_initializer:
                raise Mismatch("has a sparse initializer, which a case cannot say")
            self.nodes = tuple(protos.node_of(node) for node in graph.node if not protos.is_constant(node))
            self.opset = protos.opset_of(model)
            stored = [(tensor.name, tensor) for tensor in graph.initializer]
            for node in filter(protos.is_constant, graph.node):
                tensor = protos.constant_of(node)
                stored.append((node.output[0], tensor))
            self.constants = _constants(stored, path.parent)
            self.inputs = {text_of(value.name): value for value in graph.input}
            self.outputs = [text_of(value.name) for value in graph.output]
            if len(self.constants) < len(stored) or len(self.inputs) < len(graph.input):
                raise Mismatch("defines an input or a constant twice, which a case cannot say")
            self._check_outputs()

    def _check_outputs(self) -> None:
        if not self.outputs or not self.nodes:
            raise Mismatch("has no outputs, or no nodes but constants")
        computed = {name for node in self.nodes for name in node.outputs}
        for name in self.outputs:
            if name not in computed:
                cause = f"the graph's output {quoted(name)} is not computed by a node, which a case cannot say"
                raise Mismatch(f"{cause}; `convfuzz check` takes a whole model")

    def data_set(self, folder: Path | None) -> DataSet:
        needed = [name for name in self.inputs if name not in self.constants]
        if folder is None and needed:
            cause = f"there is no test_data_set_0 beside it to feed {quoted(needed[0])}"
            raise BadInput(f"{self.path}: {cause}; `convfuzz check` takes a model without data")
        feeds = self._arrays(folder, _INPUT, needed, list(self.inputs)) if folder else {}
        outputs = self._arrays(folder, _OUTPUT, self.outputs, self.outputs) if folder else {}
        with reading(folder):
            if missing := [name for name in needed if name not in feeds]:
                raise Mismatch(f"has no input_N.pb for the model's input {quoted(missing[0])}")
            tensors = {
                name: Tensor(feeds[name], declared=_declared(value, feeds[name]))
                for name, value in self.inputs.items()
                if name in feeds
            }
        constants = {name: tensor for name, tensor in self.constants.items() if name not in feeds}
        exposed = tuple(name for name in dict.fromkeys(self.outputs) if name not in self.nodes[-1].outputs)
        case = Case(self.nodes, tensors | constants, self.opset, exposed=exposed)
        with reading(self.path):
            check_wiring(case)
        return DataSet(folder.name if folder else "", case, outputs)

    def _arrays(
        self, folder: Path, pattern: re.Pattern[str], by_position: Sequence[str], by_name: Sequence[str]
    ) -> dict[str, Array]:
        """A file that names a tensor is that tensor. The others take the remaining ones in order."""
        files = _numbered(folder, pattern)
        if len(files) > len(by_name):
            raise BadInput(f"{files[-1]}: is one of {len(files)} such files, and the model has {len(by_name)}")
        named, others = {}, []
        for file in files:
            name, data = protos.read_tensor(file, self.path.parent)
            if name in by_name and name not in named:
                named[name] = data
            else:
                others.append(data)
        free = [name for name in by_position if name not in named]
        if len(others) > len(free):
            # Old exporters list the initializers among the inputs, and some store a file for each.
            free = [name for name in by_name if name not in named]
        return named | dict(zip(free, others, strict=False))

    def in_a_row(self, first: DataSet, second: DataSet) -> DataSet | None:
        before, after = first.case.feeds, second.case.feeds
        if before.keys() != after.keys():
            return None
        if not all(isinstance(judge(run.case, values=False), Valid) for run in (first, second)):
            return None
        tensors, rerun = dict(first.case.tensors), {}
        for name in before:
            if before[name] != after[name]:
                declared = _declared(self.inputs[name], before[name].data, after[name].data)
                tensors[name] = replace(before[name], declared=declared)
                rerun[name] = replace(after[name], declared=declared)
        if not rerun:
            return None
        outputs = {**first.outputs, **{rerun_name(name): data for name, data in second.outputs.items()}}
        return DataSet(first.name, replace(first.case, tensors=tensors, rerun=rerun), outputs)


def _constants(stored: list[tuple[str, TensorProto]], folder: Path) -> dict[str, Tensor]:
    """External data lets a small model name the same bytes many times, so the total has a limit of its own."""
    constants, size = {}, 0
    for name, proto in stored:
        data = protos.array_of(proto, folder)
        size += data.nbytes
        if size > MAX_BYTES:
            raise Mismatch(f"its constants are too large: the limit is {MAX_BYTES:,} bytes")
        constants[text_of(name)] = Tensor(data, constant=True)
    return constants


def _declared(value: ValueInfoProto, data: Array, again: Array | None = None) -> Declared:
    """What the model says of an input. An axis that changes between two runs is open even in a static tensor."""
    code, sizes = value.type.tensor_type.elem_type, protos.declared_sizes(value)
    if (dtype := protos.dtype_of(code)) != NAMES[data.dtype]:
        raise Mismatch(f"the model declares {quoted(value.name)} as {dtype}, and the data is {NAMES[data.dtype]}")
    if sizes is None:
        return "unknown"
    if len(sizes) != data.ndim or any(
        isinstance(size, int) and size != actual for size, actual in zip(sizes, data.shape, strict=True)
    ):
        raise Mismatch(f"the model declares {quoted(value.name)} as {sizes}, and the data is {list(data.shape)}")
    later = data.shape if again is None else again.shape
    unchanged = [size for size, one, other in zip(sizes, data.shape, later, strict=True) if one == other]
    return "symbolic" if any(isinstance(size, str) for size in unchanged or sizes) else "static"
