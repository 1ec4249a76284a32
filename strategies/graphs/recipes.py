"""Whole graphs: an input, as many blocks as fit, and the outputs."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from math import prod

from convfuzz.strategies.engine import Aspect, Choices, Draft, NoChoice
from convfuzz.strategies.near_misses import magnitude

from . import layers
from .blocks import BLOCKS, QUANTISED_BLOCKS, Block, channels_first, channels_last, layer, requantised, source
from .builder import Builder, Value
from .quantisers import paired, settled

MOST_NODES = 12
"""Beside the nodes that only prepare a constant, such as the dequantiser of a weight."""

_MOST_ELEMENTS = 6000
_ATTEMPTS = 6
_WIDE_CODES_OPSET = 21


def float_graph(c: Choices) -> Draft:
    dtype = c.either("float32", "float16", c.uses(Aspect.OTHER_TYPES, 10), c.allows_dtype)
    level = 2 * (magnitude(c) if dtype == "float32" and c.chance(50) else 1)
    g = Builder(c, Draft(c.opset(), [], {}), dtype, level, exact=not c.uses(Aspect.REAL_DATA, 20))
    return _graph(g, BLOCKS, lambda g, x: layers.activation(g, layers.conv(g, x)))


def quantised_graph(c: Choices) -> Draft:
    opset = c.opset(10)
    wide = 4 if opset >= _WIDE_CODES_OPSET else 0
    codes = c.dtype({"uint8": 58, "int8": 34, "uint16": wide, "int16": wide})
    g = Builder(c, Draft(opset, [], {}), "float32", 2 * magnitude(c), exact=False, codes=codes)
    return _graph(g, QUANTISED_BLOCKS, lambda g, x: paired(g, layers.conv(g, x)))


def _graph(g: Builder, blocks: Mapping[Block, int], filler: Block) -> Draft:
    """`filler` is a short block, for a graph that would otherwise be one of the chains."""
    c = g.c
    rank = c.rank({2: 86, 1: 9, 3: 5})
    shape = c.pick((1, 1, 2)), layers.draw_channels(g), *(c.between(1, 6 if rank < 3 else 3) for _ in range(rank))
    is_channels_last = c.chance(15) and c.allows_op("Transpose")
    if is_channels_last:
        x = channels_first(g, source(g, tuple(shape[axis] for axis in channels_last(len(shape)))))
    else:
        x = source(g, shape)
    wanted = c.between(3, MOST_NODES - 1)
    for attempt in range(_ATTEMPTS):
        if _size(g.draft) >= wanted and attempt:
            break
        x = _if_it_fits(g, layer if not attempt and c.chance(35) else c.weighted(blocks), x)
    while _is_a_chain(g):
        x = filler(g, x)
    if c.chance(70 if is_channels_last else 6):
        x = _if_it_fits(g, lambda g, x: layers.transpose(g, x, channels_last(len(x.shape))), x)
    elif g.codes and c.chance(6):
        x = _if_it_fits(g, requantised, x)
    elif c.chance(6):
        x = _if_it_fits(g, lambda g, x: settled(g, g.move("Flatten", x, (x.shape[0], prod(x.shape[1:])))), x)
    return _with_outputs(g, x)


def _if_it_fits(g: Builder, block: Callable[[Builder, Value], Value], x: Value) -> Value:
    trial = replace(g, draft=g.draft.copy())
    try:
        y = block(trial, x)
    except NoChoice:
        return x
    reads_x = any("x" in step.inputs for step in trial.draft.steps)
    if _size(trial.draft) > MOST_NODES or prod(y.shape) > _MOST_ELEMENTS or not reads_x:
        return x
    g.draft, g.dtype = trial.draft, trial.dtype
    _expose_unread(g.draft, y)
    return y


def _expose_unread(draft: Draft, y: Value) -> None:
    """A block may have started from a new input. What came before is then an output of its own."""
    read = {y.name, *draft.exposed, *(name for step in draft.steps for name in step.inputs)}
    draft.exposed += [step.outputs[0] for step in draft.steps if step.outputs[0] not in read]


def _computed(draft: Draft) -> list[str]:
    """The results that depend on an input."""
    known, results = set(draft.fed), []
    for step in draft.steps:
        if not known.isdisjoint(step.inputs):
            known.add(step.outputs[0])
            results.append(step.outputs[0])
    return results


def _size(draft: Draft) -> int:
    return len(_computed(draft))


def _is_a_chain(g: Builder) -> bool:
    """No chain has three float nodes, or two quantisers."""
    steps = g.draft.steps
    if not any(step.operator.windowed for step in steps):
        return True
    return sum(step.operator.quantises for step in steps) < 2 if g.codes else _size(g.draft) < 3


def _with_outputs(g: Builder, y: Value) -> Draft:
    """A rewrite must keep each result that is an output too, and cannot fold a parameter that is fed."""
    c, draft = g.c, g.draft
    if g.codes and draft.steps[-1].op == "DequantizeLinear" and draft.steps[-2].operator.quantises and c.chance(60):
        draft.steps.pop()
    inner = [name for name in _computed(draft)[:-1] if name not in draft.exposed]
    if inner and c.chance(28):
        draft.exposed += c.shuffled(inner)[: c.pick((1, 1, 2))]
    draft.steps[-1].outputs = ("y",)
    if c.may("fed_parameters", 12):
        draft.fed.add(c.pick(list(draft.arrays)))
    return draft
