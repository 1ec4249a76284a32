"""Mutations of tensors as they reach a runtime: type, values, layout, constant or fed, and what the model declares."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, get_args

import numpy as np

from convfuzz.oracles.model import DTYPES, FLOATS, Case, Declared, Layout, Tensor
from convfuzz.oracles.node_view import NodeView
from convfuzz.oracles.operators import traits_of
from convfuzz.strategies.edits.editing import with_tensors
from convfuzz.strategies.edits.patterns import filled, pattern_of, patterns_for, resized, retyped

from .mutation import Mutation, action, amount, choice

PLAIN_DTYPES = ("float32", "float16", "float64", "bfloat16", "uint8", "int8", "int32", "int64", "int16", "uint16")
_WEIGHT_DTYPES = ("int8", "uint8")
"""Quantisers give signed weights, and some kernels take no others."""
_DECLARED: tuple[Declared, ...] = get_args(Declared)
_MOST_PIECES = 8


def delivery_mutations(case: Case, node_views: list[NodeView]) -> Iterator[Mutation]:
    roles = {name: role for view in node_views for role, name in view.inputs.items() if name in case.tensors}
    for view in node_views:
        if weight := view.origin("w"):
            roles[weight] = "w"
    controls = {name for view in node_views for name in view.controls.values()}
    main = node_views[-1].origin("x")
    data = [name for name in case.tensors if name not in controls]
    for name in data:
        yield from _values(case, name, roles.get(name, ""))
    yield from _dtypes(case, data, roles, integer_weights(node_views))
    for name in sorted(controls):
        yield choice(f"{name}'s dtype", case.tensors[name].dtype, ("int64", "int32"), partial(_cast, case, name))
    least_known = _DECLARED[max((_DECLARED.index(tensor.declared) for tensor in case.feeds.values()), default=0)]
    if main in case.feeds:
        yield choice("the declared shapes", least_known, _DECLARED, partial(_declaring, case, main))
    for name, tensor in case.tensors.items():
        sources = ("fed", "constant") if name == main else ("constant", "fed")
        source = "constant" if tensor.constant else "fed"
        yield choice(f"{name}'s source", source, sources, partial(_with_source, case, name, main, least_known))
        if not tensor.constant:
            declare = partial(with_field, case, name, "declared")
            yield Mutation(f"{name}'s declared shape", _DECLARED[: _DECLARED.index(tensor.declared)], (), declare)
        if name in data and (tensor.rank > 1 or tensor.layout != "contiguous"):
            yield choice(f"{name}'s layout", tensor.layout, get_args(Layout), partial(with_field, case, name, "layout"))
    yield from _layout_moves(case, node_views)
    if upstream := case.upstream:
        plain = filled(replace(resized(upstream, (7,)), layout="contiguous"), "counting")
        yield action("a plain upstream gradient", lambda: [replace(case, upstream=plain)])
        rearrange = partial(with_upstream_layout, case)
        yield choice("the upstream gradient's layout", upstream.layout, get_args(Layout), rearrange)
    for name, second in case.rerun.items():
        if name in data:
            yield from _second_run(case, name, second)


def _layout_moves(case: Case, node_views: list[NodeView]) -> Iterator[Mutation]:
    """Either operand's channels_last sends a convolution to the same kernel, so the smallest case has the input's."""
    for view in node_views:
        x, w = view.origin("x"), view.origin("w")
        if x and w and (case.tensors[x].layout, case.tensors[w].layout) == ("contiguous", "channels_last"):
            (plain,) = with_field(case, w, "layout", "contiguous")
            yield action(f"{w}'s layout moved to {x}", partial(with_field, plain, x, "layout", "channels_last"))


def with_upstream_layout(case: Case, layout: Layout) -> list[Case]:
    return [replace(case, upstream=replace(case.upstream, layout=layout))] if case.upstream else []


def _values(case: Case, name: str, role: str) -> Iterator[Mutation]:
    tensor = case.tensors[name]
    pattern = pattern_of(tensor)
    refill = partial(_with_values, case, name)
    patterns = patterns_for(role, tensor.dtype)
    if any(traits_of(node).exponent for node in case.nodes) and not _has_negatives(tensor):
        # A power of a negative number goes wrong in ways of its own, so a sign makes nothing simpler.
        patterns = [each for each in patterns if not _has_negatives(filled(tensor, each))]
    mutation = choice(f"{name}'s values", pattern, patterns, lambda new: refill(filled(tensor, new).data))
    # Huge or infinite values swallow an error, so passing with them would say nothing about a defect.
    yield replace(
        mutation, others=[other for other in mutation.others if other in ("counting", "negative", "fractional")]
    )
    if pattern is None:
        plain = filled(tensor, "counting").data
        odd = np.flatnonzero(tensor.data.ravel().astype(np.float64) != plain.ravel().astype(np.float64))
        if len(odd) < 2:
            return
        for pieces in 2, _MOST_PIECES:
            for index, piece in enumerate(np.array_split(odd, min(pieces, len(odd)))):
                data = tensor.data.copy()
                data.flat[piece] = plain.flat[piece]
                yield action(f"part {index + 1} of {pieces} of {name} made plain", partial(refill, data))


def _has_negatives(tensor: Tensor) -> bool:
    return bool((tensor.data.astype(np.float64) < 0).any())


def _with_values(case: Case, name: str, data: Any) -> list[Case]:
    return [with_tensors(case, {name: replace(case.tensors[name], data=data)})]


def integer_weights(node_views: list[NodeView]) -> list[str]:
    """The 8-bit weights and their zero points, whose type is free of the data's."""
    weights = {view.origin("w") for view in node_views}
    names: list[str] = []
    for view in node_views:
        for role, zero_point in ("w", "w_zero_point"), ("x", "zero_point"):
            tensor = view.tensor(role)
            if tensor and tensor.dtype in _WEIGHT_DTYPES and view.inputs[role] in weights:
                names += (view.inputs[each] for each in (role, zero_point) if view.tensor(each))
    return names


def _dtypes(case: Case, data: list[str], roles: dict[str, str], weights: list[str]) -> Iterator[Mutation]:
    """Tensors of one type change together; so does a quantised tensor with its zero point."""
    if weights:
        held = case.tensors[weights[0]].dtype
        yield choice(f"the dtype of {' and '.join(weights)}", held, _WEIGHT_DTYPES, partial(with_dtype, case, weights))
        data = [name for name in data if name not in weights]
    for dtype in dict.fromkeys(case.tensors[name].dtype for name in data):
        names = [name for name in data if case.tensors[name].dtype == dtype]
        groups = [names]
        if dtype not in FLOATS:
            groups.append([name for name in names if roles.get(name, "").startswith("y")])
        for group in dict.fromkeys(map(tuple, filter(None, groups))):
            yield choice(f"the dtype of {' and '.join(group)}", dtype, PLAIN_DTYPES, partial(with_dtype, case, group))


def with_dtype(case: Case, names: Iterable[str], dtype: str) -> Iterator[Case]:
    old = {case.tensors[name].dtype for name in names}
    yield replace(
        case,
        tensors={name: retyped(each, dtype) if name in names else each for name, each in case.tensors.items()},
        rerun={name: retyped(each, dtype) if name in names else each for name, each in case.rerun.items()},
        upstream=retyped(case.upstream, dtype) if case.upstream and case.upstream.dtype in old else case.upstream,
    )


def _cast(case: Case, name: str, dtype: str) -> list[Case]:
    with np.errstate(all="ignore"):
        return _with_values(case, name, case.tensors[name].data.astype(DTYPES[dtype]))


def with_field(case: Case, name: str, field: str, value: Any) -> list[Case]:
    return [with_tensors(case, {name: replace(case.tensors[name], **{field: value})})]


def _declaring(case: Case, main: str | None, level: Declared) -> list[Case]:
    changed = {
        name: replace(tensor, declared=level)
        for name, tensor in case.feeds.items()
        if name == main or tensor.declared != "static"
    }
    return [with_tensors(case, changed)]


def _with_source(case: Case, name: str, main: str | None, least_known: Declared, source: str) -> Iterator[Case]:
    """A constant's shape is known, so the first input may have to take over what this one kept from the runtime."""
    changed = with_tensors(case, {name: replace(case.tensors[name], constant=source == "constant", declared="static")})
    yield changed
    if main and main != name and source == "constant":
        for level in dict.fromkeys((least_known, "unknown")):
            yield with_tensors(changed, {main: replace(changed.tensors[main], constant=False, declared=level)})


def _second_run(case: Case, name: str, second: Tensor) -> Iterator[Mutation]:
    def resize(axis: int, size: int) -> list[Case]:
        shape = (*second.shape[:axis], max(size, 0), *second.shape[axis + 1 :])
        return [replace(case, rerun={**case.rerun, name: resized(second, shape)})]

    yield action(f"no second {name}", lambda: [replace(case, rerun={k: v for k, v in case.rerun.items() if k != name})])
    if pattern_of(second) is None:
        yield action(
            f"a plain second {name}", lambda: [replace(case, rerun={**case.rerun, name: filled(second, "mixed")})]
        )
    if case.tensors[name].declared == "static":
        return
    for axis, size in enumerate(second.shape):
        yield amount(f"the size of the second {name}'s axis {axis}", size, 1, partial(resize, axis))
