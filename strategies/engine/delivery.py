"""From a draft to a case: what is constant, what the model declares, memory layouts, gradients and second runs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from convfuzz.oracles.model import FLOATS, NAMES, Array, Case, Declared, Layout, Tensor
from convfuzz.oracles.model.layouts import channels_last

from .choices import Aspect, Choices
from .draft import Draft
from .upstream import upstream_for

_DECLARATIONS: tuple[Declared, ...] = ("static", "symbolic", "unknown")
_DATA = ("x", "w", "bias", "operand", "addend", "offset", "mask", "past_state")


def _frozen(data: Array) -> Array:
    """Saves the copy that a Tensor makes of a writeable array."""
    data = np.asarray(data)
    data.setflags(write=False)
    return data


def _declaration(c: Choices, hostile: bool, fuses: bool) -> Declared | None:
    """What all feeds declare, or None if each decides for itself."""
    if hostile and c.allows("dynamic_shapes"):
        # Shape inference hides the checks that a kernel lacks, and runs before every fusion.
        weights: dict[Declared | None, int] = {"static": 3, "symbolic": 1, "unknown": 20 if fuses else 5, None: 1}
        return c.weighted(weights)
    return c.pick((*_DECLARATIONS[1:], None)) if c.uses(Aspect.DYNAMIC_SHAPES, 42) else "static"


def _layout(c: Choices, name: str, rank: int) -> Layout:
    layouts: list[Layout] = ["strided", "offset"] if name == "x" else ["contiguous", "strided", "offset"]
    if rank > 2:
        layouts += ["channels_last"] * 3
    return c.pick(layouts)


def _asks_for_gradients(c: Choices, draft: Draft) -> bool:
    if draft.fed or not c.allows("gradients"):
        return False
    return bool(c.training_dtype or c.chance(18)) and all(step.operator.has_backward_kernel for step in draft.steps)


def in_their_order(draft: Draft) -> dict[str, Array]:
    """Recipes and faults put the channels first, whatever the operator wants."""
    arrays = dict(draft.arrays)
    for step in draft.steps:
        for role in step.operator.last_channels(step.attrs):
            if (name := step.input(step.operator.inputs.index(role))) in arrays:
                arrays[name] = arrays[name].transpose(channels_last(range(arrays[name].ndim)))
    return arrays


def deliver(c: Choices, draft: Draft, *, hostile: bool = False) -> Case:
    read = {name for step in draft.steps for name in step.inputs}
    # The percentage of parameters that are fed. A fusion needs them constant.
    # Shape inference reads a constant one, and so hides the checks that a kernel lacks.
    alone = {0: 30, 50: 20, 100: 50} if hostile else {0: 45, 50: 25, 100: 30}
    feeding = c.weighted({0: 78, 25: 16, 100: 6} if len(draft.steps) > 1 else alone)
    feeding *= c.allows("fed_parameters")
    declared = _declaration(c, hostile, len(draft.steps) > 1)
    rearranged = c.uses(Aspect.LAYOUTS, 10 if hostile else 42)
    tensors = {}
    for name, data in in_their_order(draft).items():
        if name not in read:
            continue
        constant = c.chance(5) if name == "x" else feeding == 0 or not c.chance(feeding)
        constant = constant and name not in draft.fed
        layout: Layout = "contiguous"
        if rearranged and data.ndim and name in (*_DATA, "indices", "samples"):
            layout = _layout(c, name, data.ndim)
            # These kernels take a tensor's strides as they come, where a convolution's first copy it.
            if any(step.operator.minor for step in draft.steps) and c.chance(25):
                layout = "transposed"
        own = "static" if constant else declared
        tensors[name] = Tensor(_frozen(data), constant=constant, declared=own or c.pick(_DECLARATIONS), layout=layout)
    case = Case(tuple([step.node() for step in draft.steps]), tensors, draft.opset, exposed=tuple(draft.exposed))
    dtype = NAMES[draft.arrays["x"].dtype]
    if _asks_for_gradients(c, draft) and dtype in FLOATS:
        layout = _layout(c, "upstream", draft.arrays["x"].ndim) if rearranged else "contiguous"
        return replace(case, upstream=Tensor(_frozen(upstream_for(c, case, dtype)), layout=layout))
    return case


def _other_values(name: str, data: Array) -> Array | None:
    if name.startswith("pads"):
        return np.roll(data, len(data) // 2) if data.ndim == 1 else None
    return np.roll(np.flip(data), 1) if name in _DATA and data.size else None


def second_runs(c: Choices, case: Case) -> Iterator[Case]:
    """The case with a second run, the boldest change first. The oracle must pick one that is still valid."""
    feeds = case.feeds
    if "x" not in feeds:
        return
    x = feeds["x"]
    others = {}
    for name, tensor in feeds.items():
        if name == "x" or c.chance(70):
            data = _other_values(name, tensor.data)
            if data is not None:
                others[name] = replace(tensor, data=data)
    if (pads := others.get("pads")) is not None and pads.data.size and c.chance(60) and not c.support.symmetric_pads:
        wider = pads.data.copy()
        wider[-1:] += 1
        others["pads"] = replace(pads, data=wider)
    if x.rank and x.data.size < 20_000 and c.allows("dynamic_shapes"):
        loose = replace(x, declared=x.declared if x.declared != "static" else "symbolic")
        image = tuple(max(1, size + c.pick((1, 2, 3, 0, -1, -2))) for size in x.shape[2:])
        batch = c.pick([size for size in (1, 2, 3) if size != x.shape[0]])
        shapes = [(batch, *x.shape[1:2], *image), (batch, *x.shape[1:])]
        if image and c.chance(50):
            shapes.insert(0, (*x.shape[:2], *image))
        if not c.chance(80):
            shapes.clear()
        for shape in shapes:
            data = np.resize(np.flip(x.data), shape) if x.data.size else np.ones(shape, x.data.dtype)
            rerun = {**others, "x": replace(loose, data=data)}
            yield replace(case, tensors={**case.tensors, "x": loose}, rerun=rerun)
    if others:
        yield replace(case, rerun=others)
