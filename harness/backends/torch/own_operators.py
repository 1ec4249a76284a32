"""The operators that only torch has. Each is one call, spelled as its users would write it."""

from functools import partial
from typing import Any

from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.oracles.model import Rule, Shape
from convfuzz.oracles.node_view import NodeView
from convfuzz.oracles.operators import traits_of
from convfuzz.oracles.schema import dims_of
from convfuzz.strategies.edits.unpooling import least_sizes

from .program import TorchNode, Translation

_PLANE_RULES = frozenset({Rule.INPUT_RANK, Rule.ATTR_LENGTH, Rule.OUTPUT_NEGATIVE, Rule.SIZE_OVERFLOW})
_WINDOW_RULES = _PLANE_RULES | {Rule.KERNEL_POSITIVE, Rule.STRIDE_POSITIVE}
_UNPOOL_RULES = {Rule.PADS_NONNEGATIVE, Rule.UNPOOL_INDEX_RANGE, Rule.UNPOOL_INDICES_SHAPE, Rule.UNPOOL_OUTPUT_SIZE}


def _dims(node: TorchNode) -> int:
    supported = traits_of(node.source).dims
    dims = dims_of(node.attrs, len(node.shape(0)), supported)
    if dims not in supported:
        raise Unsupported("torch has no such function for this number of spatial axes")
    return dims


def _spelled(sizes: Shape, dims: int) -> int | Shape:
    """One number stands for all axes."""
    return sizes[0] if sizes == sizes[:1] * dims and sizes else sizes


def _window_list(node: TorchNode, name: str, default: Shape | None = None) -> Shape:
    sizes: Shape = node.attribute(name, tuple, default)
    if len(sizes) < 2 and len(sizes) != _dims(node):
        raise Unsupported("torch may widen a list of one entry, and read an empty one as its default")
    return sizes


def _stride(node: TorchNode, kernel: Shape) -> dict[str, Any]:
    """torch's default is the kernel."""
    dims = _dims(node)
    strides = _window_list(node, "strides", (1,) * dims)
    return {} if strides == kernel else {"stride": _spelled(strides, dims)}


def _adaptive_pool(kind: str, node: TorchNode) -> None:
    dims = _dims(node)
    output: Any = _spelled(node.attribute("output_size", tuple), dims)
    if node.valid and isinstance(output, tuple):
        kept = node.shape(0)[-dims:]
        output = tuple(None if size == own else size for size, own in zip(output, kept, strict=True))
    options = {"return_indices": True} if any(node.source.outputs[1:2]) else {}
    node.call(f"F.adaptive_{kind}_pool{dims}d", node.input(0), output, **options)
    if options:
        _add_target(node)


def _fractional_max_pool(node: TorchNode) -> None:
    dims, x, samples = _dims(node), node.input(0), node.input(1)
    kernel = _spelled(node.attribute("kernel_shape", tuple), dims)
    output = _spelled(node.attribute("output_size", tuple), dims) if "output_size" in node.attrs else None
    ratio = (node.attribute("output_ratio", float),) * dims if "output_ratio" in node.attrs else None
    node.program.frozen.add(node.name(1))
    # A step can name a tensor only among its positional arguments.
    wants_indices = any(node.source.outputs[1:2])
    node.call(f"F.fractional_max_pool{dims}d", x, kernel, output, ratio, wants_indices, samples)
    if wants_indices:
        _add_target(node)


def _add_target(node: TorchNode) -> None:
    """The last call gives indices too."""
    program = node.program
    indices = program.variables[node.source.outputs[1]] = program.fresh("indices")
    program.steps[-1] = program.steps[-1]._replace(targets=(node.target, indices))


def _max_unpool(node: TorchNode) -> None:
    dims, kernel = _dims(node), _window_list(node, "kernel_shape")
    options = _stride(node, kernel)
    pads = node.attribute("pads", tuple, (0,) * 2 * dims)
    padding = pads[: len(pads) // 2]
    if pads != padding * 2 or len(padding) < min(dims, 2):
        raise Unsupported("torch's padding is one amount for both ends of each axis")
    if any(padding) or len(padding) != dims:
        options["padding"] = _spelled(padding, dims)
    axes = NodeView(node.program.case, node.program.case.nodes.index(node.source), node.program.shapes).axes
    if "output_size" not in node.attrs and any(abs(size) >= 2**63 for size in least_sizes(axes)):
        raise Unsupported("torch works the size out in Python, and cannot pass on one beyond int64")
    if "output_size" in node.attrs:
        options["output_size"] = node.attribute("output_size", tuple)
    node.call(f"F.max_unpool{dims}d", node.input(0), node.input(1), _spelled(kernel, dims), **options)


def _lp_pool(node: TorchNode) -> None:
    dims, kernel, p = _dims(node), _window_list(node, "kernel_shape"), node.attribute("norm_type", float, 2.0)
    if len(kernel) != dims:
        raise Unsupported("torch's signature fixes the length of an Lp pool's kernel")
    options = _stride(node, kernel)
    if node.attribute("ceil_mode", int, 0):
        options["ceil_mode"] = True
    norm_type = int(p) if p.is_integer() and abs(p) < 2**31 else p
    node.call(f"F.lp_pool{dims}d", node.input(0), norm_type, _spelled(kernel, dims), **options)


def _unfold(node: TorchNode) -> None:
    node.call(".unfold", node.input(0), *(node.attribute(name, int) for name in ("axis", "size", "step")))


OWN_OPERATORS = {
    "AdaptiveAvgPool": Translation(partial(_adaptive_pool, "avg"), _PLANE_RULES),
    "AdaptiveMaxPool": Translation(partial(_adaptive_pool, "max"), _PLANE_RULES),
    "FractionalMaxPool": Translation(
        _fractional_max_pool, _WINDOW_RULES | {Rule.FRACTIONAL_FIT, Rule.SAMPLES_SHAPE, Rule.DTYPE_MATCH}
    ),
    "TorchMaxUnpool": Translation(_max_unpool, _WINDOW_RULES | _UNPOOL_RULES),
    "TorchLpPool": Translation(_lp_pool, _WINDOW_RULES | {Rule.NORM_NONZERO}),
    "TensorUnfold": Translation(_unfold, frozenset({Rule.AXIS_RANGE, Rule.SLICE_FITS, Rule.STRIDE_POSITIVE})),
}
