"""Which layer to try, in which form, and how large."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from random import Random

from convfuzz.oracles.model import Case
from convfuzz.strategies.catalog import Chain
from convfuzz.strategies.engine import Choices, NoChoice
from convfuzz.strategies.families.layer import Layer, cut_down
from convfuzz.strategies.support import UNLIMITED, Support
from convfuzz.strategies.within import forms_of, held_to, pick_form

from .architectures import NETWORKS
from .forms import build, draw_dtype, is_supported, suits
from .tracing import NetworkLayer, Trace

_DQ, _Q = "DequantizeLinear", "QuantizeLinear"
FORMS: Mapping[Chain, int] = {
    ("Conv",): 80,
    ("ConvTranspose",): 18,
    ("Conv", "Relu"): 5,
    ("Conv", "Add"): 5,
    ("Conv", "BatchNormalization"): 5,
    ("Pad", "Conv"): 6,
    ("Pad",): 4,
    ("MaxPool",): 6,
    ("AveragePool",): 6,
    ("Pad", "MaxPool"): 2,
    ("Pad", "AveragePool"): 1,
    ("QLinearConv",): 16,
    ("ConvInteger",): 3,
    (_DQ, "Conv", _Q): 8,
    (_DQ, "Conv", "Relu", _Q): 5,
    (_DQ, "Conv", "Add", _Q): 3,
    (_DQ, "Conv", "Add", "Relu", _Q): 3,
    (_DQ, "ConvTranspose", _Q): 6,
    (_DQ, "MaxPool", _Q): 2,
    (_DQ, "AveragePool", _Q): 2,
}
"""The chains in which layers are run, with their shares."""

_ATTEMPTS = 6
_BATCHES = {1: 50, 2: 20, 3: 4, 4: 8, 8: 8, 16: 5, 32: 5}
_BUDGETS = {15_000: 50, 50_000: 40, 150_000: 10}
_FAIR_COST = 60_000
"""A costlier layer is left at its true size only so often that this is what it costs on average."""
_MOST_COST = 4_000_000
"""Of a batch of more than one."""


@cache
def network_layers() -> tuple[NetworkLayer, ...]:
    """Each distinct layer, under the first name that it has."""
    layers: list[NetworkLayer] = []
    for network, (architecture, inputs) in NETWORKS.items():
        for x in inputs:
            trace = Trace(network)
            architecture(trace, x)
            layers += trace.layers
    return tuple(dict.fromkeys(layers))


@lru_cache(maxsize=1024)
def _by_network(chain: Chain, form: Support) -> list[list[NetworkLayer]]:
    c = held_to(Choices.of(Random(0)), form)
    suited: dict[str, list[NetworkLayer]] = {}
    for layer in network_layers():
        if suits(layer, chain) and (form.is_unlimited or is_supported(c, layer, chain)):
            suited.setdefault(layer.network, []).append(layer)
    return list(suited.values())


@lru_cache(maxsize=1024)
def _forms_with_layers(support: Support, chain: Chain) -> tuple[Support, ...]:
    if support.is_unlimited:
        return (support,)
    return tuple(form for form in forms_of(support, chain, "valid", None) if _by_network(chain, form))


def has_layers(support: Support, chain: Chain) -> bool:
    return chain in FORMS and bool(_forms_with_layers(support, chain))


def draw_layer(rng: Random, chains: Collection[Chain], support: Support = UNLIMITED) -> Case | None:
    """A valid case of one of `chains`, fixed by `rng`. None if no network has a supported layer of any of them."""
    shares = {chain: share for chain, share in FORMS.items() if chain in chains and has_layers(support, chain)}
    c = Choices.of(rng)
    for _ in range(_ATTEMPTS if shares else 0):
        chain = c.weighted(shares)
        with suppress(NoChoice):
            case = _layer(held_to(c, pick_form(c, _forms_with_layers(support, chain))), chain)
            if not support.outside(case):
                return case
    return None


def _layer(c: Choices, chain: Chain) -> Case:
    dtype = draw_dtype(c, chain)
    # A network's share grows with its layers, but so slowly that one with a single unusual layer is not lost.
    networks = _by_network(chain, c.support)
    source = c.pick(networks[c.weighted({at: 3 + len(layers) // 2 for at, layers in enumerate(networks)})])
    layer = source.sizes(c.weighted(_BATCHES))
    if c.below(_cost(layer, dtype)) >= _FAIR_COST:
        cut_down(c, layer, c.weighted(_BUDGETS))
        if source.mode == "reflect":
            for axis in layer.window.axes:
                axis.size = max(axis.size, axis.begin + 1, axis.end + 1)
    while layer.batch > 1 and _cost(layer, dtype) > _MOST_COST:
        layer.batch //= 2
    return build(c, source, layer, chain, dtype)


def _cost(layer: Layer, dtype: str) -> int:
    """Where the processor lacks 16-bit floats, runtimes multiply them in plain loops."""
    return max(layer.cost, layer.products // 32) if dtype.endswith("float16") else layer.cost


def layer_case(rng: Random, source: NetworkLayer, chain: Chain = (), batch: int = 1) -> Case:
    """`source` at its true size, alone or in `chain`. `rng` draws the type, layouts, values and any gradient."""
    chain = chain or (source.op,)
    if chain not in FORMS or not suits(source, chain):
        raise ValueError(f"{source.network}'s {source.name} is not run as {'+'.join(chain)}")
    c = Choices.of(rng)
    return build(c, source, source.sizes(batch), chain, draw_dtype(c, chain))
