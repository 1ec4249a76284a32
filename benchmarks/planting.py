"""What a planted fault is, and what it sees: one call of a kernel, which it may make again with other arguments."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import unplanted
from onnx import helper

_ROLES = {
    "Conv": "x w bias",
    "ConvTranspose": "x w bias",
    "ConvTransposeWithDynamicPads": "x w pads bias",
    "ConvInteger": "x w x_zero_point w_zero_point",
    "QLinearConv": "x x_scale x_zero_point w w_scale w_zero_point y_scale y_zero_point bias",
    "Pad": "x pads value axes",
    "Col2Im": "x image_shape block_shape",
    "QuantizeLinear": "x scale zero_point",
    "DequantizeLinear": "x scale zero_point",
    "Reshape": "x shape",
    "MaxUnpool": "x indices unpooled_shape",
    "DeformConv": "x w offset bias mask",
    "CausalConvWithState": "x w bias past_state",
    "CenterCropPad": "x crop_shape",
    "FusedConv": "x w bias addend",
    **dict.fromkeys(("QLinearAveragePool", "QLinearGlobalAveragePool"), "x x_scale x_zero_point y_scale y_zero_point"),
    "Add": "x operand",
    "Mul": "x operand",
    "Clip": "x min max",
    **dict.fromkeys(("Concat", "Sum"), "x second third fourth"),
    "Resize": "x roi scales sizes",
    "Slice": "x starts ends axes steps",
    "BatchNormalization": "x scale bias mean variance",
}
_MODEST = 256


@dataclass(frozen=True)
class Fault:
    """`effect` returns the call's first output, a list of all its outputs, or an exception to raise.

    `ops` ends with the operator whose call is at fault, and starts with any that must feed it.
    """

    name: str
    ops: tuple[str, ...]
    kind: str
    applies: Callable
    effect: Callable

    @property
    def is_harmful(self):
        """Whether the effect is on the process or its memory, so that it returns nothing."""
        return self.kind in ("crash", "hang", "memory")

    @property
    def is_in_checks(self):
        """Whether it is on the path of a call that onnxruntime rejects."""
        return self.kind in ("accepted_invalid", "error_class")


def fault(ops, kind, applies):
    return lambda effect: Fault(effect.__name__, tuple(ops.split("+")), kind, applies, effect)


class Declined(Exception):
    """onnxruntime refuses the altered call with which a fault computes its result."""


class Call:
    """`source` is the call that made `x`, and `previous` is the same node's call in the run before.

    `earlier` has this run's calls so far, by their results, and `sources` those that made an input, by its role.
    """

    def __init__(self, node, model, values, feeds, earlier=None, previous=None):
        self.op, self.opset = node.op_type, model.opset_import[0].version
        self.previous, self._earlier = previous, dict(earlier or {})
        self._node, self._model = node, model
        self._roles = ["x"] if self.op in ("Pad", "Clip") and self.opset < 11 else _ROLES.get(self.op, "x").split()
        names = {role: name for role, name in zip(self._roles, node.input, strict=False) if name}
        self._names = names
        self.sources = {role: self._earlier[name] for role, name in names.items() if name in self._earlier}
        self.source = self.sources.get("x")
        self.is_output = any(output.name in node.output for output in model.graph.output)
        self.fed = {role for role, name in names.items() if name in feeds}
        self.given = {entry.name: _attribute(entry) for entry in node.attribute}
        self.given |= {role: values[name] for role, name in names.items()}
        self.outputs = [values.get(name) for name in node.output if name]
        self.x, self.w, self.bias = (self.given.get(role) for role in ("x", "w", "bias"))
        self.group, self.auto_pad = self.get("group", 1), self.get("auto_pad", "NOTSET")
        self.mode = self.get("mode", "constant" if self.op == "Pad" else "DCR")

    def get(self, name, default=None):
        """An attribute, or an input by its role."""
        return self.given.get(name, default)

    def has(self, name):
        return name in self.given

    def sharing(self, role):
        """The earlier calls that read the same tensor in the same role."""
        return [call for call in self._earlier.values() if call._names.get(role) == self._names[role]]

    def ints(self, name, default=()):
        return [int(entry) for entry in self.get(name, default)]

    y = property(lambda self: self.outputs[0])
    batch = property(lambda self: self.x.shape[0])
    channels = property(lambda self: self.x.shape[1])
    filters = property(lambda self: self.y.shape[1])
    spatial = property(lambda self: self.x.ndim - 2)
    kernel = property(lambda self: self.ints("kernel_shape") if self.w is None else list(self.w.shape[2:]))
    strides = property(lambda self: self.ints("strides", [1] * self.spatial))
    dilations = property(lambda self: self.ints("dilations", [1] * self.spatial))
    pads = property(lambda self: self.ints("pads", [0, 0] * self.spatial))
    begins = property(lambda self: self.pads[: len(self.pads) // 2])
    ends = property(lambda self: self.pads[len(self.pads) // 2 :])
    fill = property(lambda self: np.asarray(self.get("value", 0)).item())

    @property
    def margins(self):
        """Pad's begin and end for every axis."""
        margins = [(0, 0)] * self.x.ndim
        for axis, begin, end in zip(self.ints("axes", range(self.x.ndim)), self.begins, self.ends, strict=True):
            margins[axis] = begin, end
        return margins

    @property
    def is_ordinary(self):
        """Empty tensors and absurd windows are left alone, so that an effect is cheap and safe to compute."""
        window = [entry for name in ("pads", "strides", "dilations") for entry in self.ints(name)]
        tensors = [value for value in (self.x, self.w, *self.outputs) if value is not None]
        least = -_MODEST if self.op == "Pad" else 0
        return all(least <= entry <= _MODEST for entry in window) and all(tensor.size for tensor in tensors)

    def again(self, **changes):
        """The first output with some inputs or attributes changed. None takes one away."""
        return self.all_again(**changes)[0]

    def all_again(self, **changes):
        given = {name: value for name, value in (self.given | changes).items() if value is not None}
        inputs = {role: np.asarray(given.pop(role), order="C") for role in self._roles if role in given}
        names = [role if role in inputs else "" for role in self._roles]
        while not names[-1]:
            names.pop()
        outputs = [f"output{index}" for index in range(len(self.outputs))]
        try:
            graph = helper.make_graph(
                [helper.make_node(self.op, names, outputs, domain=self._node.domain, **given)],
                "call",
                [
                    helper.make_tensor_value_info(role, helper.np_dtype_to_tensor_dtype(data.dtype), data.shape)
                    for role, data in inputs.items()
                ],
                [helper.make_empty_tensor_value_info(name) for name in outputs],
            )
            model = helper.make_model(graph, opset_imports=self._model.opset_import, ir_version=self._model.ir_version)
            return unplanted.prepare(model).run(inputs.values())
        except Exception as error:  # onnxruntime's exceptions have no base class of their own.
            raise Declined(str(error)) from error


def _attribute(proto):
    value = helper.get_attribute_value(proto)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def assigned(array, index, value):
    """A copy of `array` with `value` at `index`."""
    array = array.copy()
    array[index] = value
    return array


def per_channel(vector, like):
    """`vector` shaped to broadcast along axis 1 of `like`."""
    return vector.reshape(-1, *[1] * (like.ndim - 2))
