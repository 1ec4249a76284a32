"""An `onnx:` backend: ONNX Runtime with every planted fault active at once. Some of them crash or hang on purpose."""

import faults_of_convolutions
import faults_of_graphs
import faults_of_movement
import faults_of_relatives
import numpy as np
import unplanted
from onnx import ModelProto, numpy_helper
from planting import Call, Declined, Fault

__version__ = unplanted.__version__

FAULTS = tuple(
    value
    for module in (faults_of_convolutions, faults_of_graphs, faults_of_movement, faults_of_relatives)
    for value in vars(module).values()
    if isinstance(value, Fault)
)

# A fault is written for a well-formed call, and a case can say any bad thing. Where it cannot be computed it is absent.
_MALFORMED = Declined, ArithmeticError, AttributeError, LookupError, TypeError, ValueError


class Planted:
    """With `harmless`, a fault that would harm the process or an input is only noted in `applied`."""

    def __init__(self, model, faults=FAULTS, harmless=False):
        self._model, self._harmless = model, harmless
        self._nodes = list(model.graph.node)
        ops = {node.op_type for node in self._nodes}
        self._faults = [fault for fault in faults if ops.issuperset(fault.ops)]
        self._inputs = [value.name for value in model.graph.input]
        self._outputs = [value.name for value in model.graph.output]
        self._inner = [name for node in self._nodes[:-1] for name in node.output if name not in ("", *self._outputs)]
        self._session = None
        self._previous = {}
        self.applied = set()

    def run(self, inputs):
        feeds = dict(zip(self._inputs, inputs, strict=True))
        try:
            results = self._run_without_faults(inputs)
        except Exception:
            if self._inner:  # The binding may be unable to return an inner tensor that the model itself can use.
                return unplanted.prepare(self._model).run(inputs)
            if outputs := self._accept_by_fault(feeds):
                return outputs
            raise
        values = self._given(feeds) | dict(zip(self._outputs + self._inner, results, strict=True))
        calls, changed = {}, False
        for node in self._nodes:
            names = [name for name in node.output if name]
            call = Call(node, self._model, values, feeds, calls, self._previous.get(names[0]))
            if changed:
                call.outputs = call.all_again()
            changed |= self._apply_faults(call, in_checks=False)
            values.update(zip(names, call.outputs, strict=True))
            calls[names[0]] = call
        self._previous = calls
        return [values[name] for name in self._outputs]

    def _run_without_faults(self, inputs):
        if self._session is None:
            model = ModelProto()
            model.CopyFrom(self._model)
            for name in self._inner:
                model.graph.output.add(name=name)
            self._session = unplanted.prepare(model)
        return self._session.run(inputs)

    def _given(self, feeds):
        return {tensor.name: numpy_helper.to_array(tensor) for tensor in self._model.graph.initializer} | feeds

    def _accept_by_fault(self, feeds):
        """The outputs of a lone node that onnxruntime rejects, if a fault lets it through."""
        call = Call(self._nodes[0], self._model, self._given(feeds), feeds)
        return call.outputs if self._apply_faults(call, in_checks=True) else None

    def _apply_faults(self, call, in_checks):
        """Let each fault that applies act on the call. Returns whether one replaced an output."""
        chains = [(call.op,)]
        if call.source:
            chains.append((call.source.op, call.op))
        changed = False
        for fault in self._faults:
            if fault.is_in_checks != in_checks or fault.ops not in chains:
                continue
            try:
                with np.errstate(all="ignore"):
                    if not (fault.applies(call) and call.is_ordinary):
                        continue
                    result = None if fault.is_harmful and self._harmless else fault.effect(call)
            except _MALFORMED:
                continue
            self.applied.add(fault)
            if isinstance(result, Exception):
                raise result
            if result is not None:
                call.outputs = result if isinstance(result, list) else [result, *call.outputs[1:]]
                changed = True
        return changed


def prepare(model):
    return Planted(model)


def triggered(model, runs):
    """The faults that, each on its own, change what `model` does when it is given each list of inputs in `runs`."""
    sound = _behaviour(Planted(model, ()), runs)
    found = []
    for fault in FAULTS:
        if {node.op_type for node in model.graph.node}.issuperset(fault.ops):
            alone = Planted(model, [fault], harmless=True)
            seen = _behaviour(alone, runs)
            if alone.applied and (fault.is_harmful or not _same(seen, sound)):
                found.append(fault)
    return found


def _behaviour(backend, runs):
    """All outputs, or the text of the error."""
    try:
        return [output for inputs in runs for output in backend.run(inputs)]
    except Exception as error:
        return repr(error)


def _same(one, other):
    if isinstance(one, str) or isinstance(other, str):
        return type(one) is type(other) and one == other
    return all(
        a.dtype == b.dtype and np.array_equal(a, b, equal_nan=a.dtype.kind == "f")
        for a, b in zip(one, other, strict=True)
    )
