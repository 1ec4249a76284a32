"""A node in its case, read leniently: it answers for malformed nodes too, where the oracle only names the rule."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from .model import Case, Shape, Tensor
from .model.layouts import channels_first
from .numerics import split
from .operators import Family, traits_of
from .schema import dims_of

_PER_AXIS = {"strides": 1, "dilations": 1, "kernel_shape": 1, "pads": 2, "output_padding": 1, "output_shape": 1}


class LooseAxis(NamedTuple):
    """A window along one axis, whose numbers, unlike those of `windows.Axis`, may be anything.

    `begin` and `end` are the pads in effect, however they were given.
    """

    size: int
    kernel: int
    stride: int
    dilation: int
    begin: int
    end: int

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def room(self) -> int:
        """How far the window can slide."""
        return self.size + self.begin + self.end - self.span

    @property
    def positions(self) -> int:
        return self.room // max(self.stride, 1) + 1


class NodeView:
    """`inputs` names each input that is present, by its role. `controls` are the given ones that say what to do, as
    attributes would, rather than carry data. `lists` holds every list of integers, be it an attribute or an input.
    Shapes are given with the channels first, also for the inputs in `last_channels`.
    """

    def __init__(self, case: Case, position: int, shapes: Mapping[str, Shape]) -> None:
        self.case, self.position, self.shapes = case, position, shapes
        self.node = node = case.nodes[position]
        self.operator = operator = traits_of(node)
        self.roles, self.windowed, self.transposed = operator.inputs, operator.windowed, operator.transposed
        self.inputs = {role: name for role, name in zip(self.roles, node.inputs, strict=False) if name}
        self.last_channels = operator.last_channels(node.attrs)
        self.controls = {role: self.inputs[role] for role in operator.controls if self.tensor(role)}
        self.lists = {name: value for name, value in node.attrs.items() if isinstance(value, tuple)}
        for role, name in self.controls.items():
            if (data := case.tensors[name].data).dtype.kind in "iu":
                self.lists[role] = tuple(data.ravel().tolist())

    @property
    def label(self) -> str:
        """The operator's name, numbered from its second use in the case."""
        earlier = self.case.ops[: self.position].count(self.node.op)
        return f"{self.node.op}#{earlier + 1}" if earlier else self.node.op

    @property
    def attributes(self) -> frozenset[str]:
        """The attributes that the operator has at the case's opset."""
        return frozenset(self.operator.attributes(self.case.opset))

    def tensor(self, role: str) -> Tensor | None:
        return self.case.tensors.get(self.inputs.get(role, ""))

    def shape(self, role: str) -> Shape:
        name = self.inputs.get(role, "")
        given = self.case.tensors.get(name)
        shape = given.data.shape if given else self.shapes.get(name, ())
        return channels_first(shape) if role in self.last_channels else shape

    def source(self, role: str) -> "NodeView | None":
        """The node that computes an input."""
        name = self.inputs.get(role)
        earlier = (at for at in range(self.position) if name in self.case.nodes[at].outputs)
        return next((NodeView(self.case, at, self.shapes) for at in earlier), None)

    def origin(self, role: str) -> str | None:
        """The given tensor from which an input descends, through first inputs."""
        name = self.inputs.get(role, "")
        for node in reversed(self.case.nodes[: self.position]):
            if name in node.outputs and node.inputs:
                name = node.inputs[0]
        return name if name in self.case.tensors else None

    def number(self, attribute: str, default: int) -> int:
        value = self.node.attrs.get(attribute, default)
        return value if isinstance(value, int) else default

    @property
    def output(self) -> Shape:
        shape = self.shapes.get(self.node.outputs[0], ()) if self.node.outputs else ()
        return channels_first(shape) if self.last_channels else shape

    @property
    def slides(self) -> bool:
        """Whether a window takes several places on the input, and so decides how long the output is."""
        return self.windowed and not (self.transposed or self.operator.whole_image)

    @property
    def spatial_rank(self) -> int | None:
        """The number of spatial axes, where the batch axis may be absent."""
        if self.operator.dims:
            return max(dims_of(self.node.attrs, len(self.shape("x")), self.operator.dims), 1)
        return self.operator.spatial_rank

    @property
    def spatial(self) -> Shape:
        """The sizes that the window slides over, or spreads from."""
        if "image_shape" in self.roles:
            return self.lists.get("image_shape", ())
        if rank := self.spatial_rank:
            return self.shape("x")[-rank:]
        return self.shape("x")[2:]

    @property
    def out_channels(self) -> int | None:
        weight = self.shape("w")
        if len(weight) < 2:
            return None
        return weight[1] * self.number("group", 1) if self.transposed else weight[0]

    def due_length(self, name: str) -> int | None:
        """How many entries the list called `name` should have."""
        if self.windowed and (name in _PER_AXIS or name in ("block_shape", "output_size")):
            return _PER_AXIS.get(name, 1) * len(self.spatial)
        if name == "pads":
            return 2 * len(self.lists.get("axes", self.shape("x")))
        return None

    @cached_property
    def axes(self) -> list[LooseAxis]:
        """The window along each spatial axis. A missing entry counts as its default."""
        if not self.windowed:
            return []
        lists, spatial = self.lists, self.spatial
        count = len(spatial)
        if self.operator.whole_image:
            return [LooseAxis(size, size, 1, 1, 0, 0) for size in spatial]
        if self.operator.family is Family.CAUSAL_CONVOLUTION:
            dilation, pairs = self.number("dilation", 1), zip(spatial, self.shape("w")[2:], strict=False)
            return [LooseAxis(size, taps, 1, dilation, (taps - 1) * dilation, 0) for size, taps in pairs]
        kernel = self.shape("w")[2:] or lists.get("kernel_shape") or lists.get("block_shape", ())
        ones, pads = (1,) * count, lists.get("pads", ()) + (0,) * 2 * count
        windows = kernel + ones, lists.get("strides", ()) + ones, lists.get("dilations", ()) + ones
        axes = list(map(LooseAxis, spatial, *windows, pads, pads[count:]))
        auto_pad = str(self.node.attrs.get("auto_pad", ""))
        if (auto_pad.startswith("SAME") or "output_shape" in lists) and len(self.output) == count + 2:
            extras = lists.get("output_padding", ()) + (0,) * count
            for index, (axis, out) in enumerate(zip(axes, self.output[2:], strict=True)):
                if self.transposed:
                    total = (axis.size - 1) * axis.stride + axis.span + extras[index] - out
                else:
                    total = (out - 1) * axis.stride + axis.span - axis.size
                axes[index] = LooseAxis(*axis[:4], *split(max(total, 0), auto_pad))
        return axes

    @cached_property
    def margins(self) -> list[LooseAxis]:
        """Pad's amounts along each axis of its input, as windows of one element."""
        if self.operator.family is not Family.PAD:
            return []
        shape, pads = self.shape("x"), self.lists.get("pads", ())
        chosen = [axis + len(shape) if axis < 0 else axis for axis in self.lists.get("axes", range(len(shape)))]
        amounts = dict(zip(chosen, zip(pads, pads[len(pads) // 2 :], strict=False), strict=False))
        return [LooseAxis(size, 1, 1, 1, *amounts.get(axis, (0, 0))) for axis, size in enumerate(shape)]


def node_views(case: Case, shapes: Mapping[str, Shape]) -> list[NodeView]:
    return [NodeView(case, position, shapes) for position in range(len(case.nodes))]
