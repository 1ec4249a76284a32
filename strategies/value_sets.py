"""Further values for a case's input, of the kinds on which kernels are known to differ.

A fresh case has each kind one time in ten or so. Preparing a kernel costs far more than running it, so a small case
takes them all.
"""

import numpy as np

from convfuzz.oracles.model import FLOATS, Array, Case
from convfuzz.oracles.operators import traits_of

from .catalog import is_graph
from .engine.values import special_values

_MARKED = 2
"""So many elements become NaN, or an infinity. More would leave no result that they must not reach."""
_KEPT_OF_256 = 32
_EXTREMES = 3


def varied_input(case: Case) -> str:
    """The name of the input that may take further values, if the case has one.

    Where a node quantises, the input's range decides which kernels are exact, and so how the case is run.
    """
    name = next(iter(case.nodes[0].inputs), "")
    if name not in case.tensors or case.tensors[name].dtype not in FLOATS or is_graph(case):
        return ""
    is_shared = sum(node.inputs.count(name) for node in case.nodes) > 1
    quantises = any(traits.quantises or traits.dequantises for traits in map(traits_of, case.nodes))
    return "" if is_shared or quantises else name


def value_sets(case: Case, name: str, *, finite: bool = False) -> Array:
    """Distinct other values for that input, along a new first axis. With `finite`, none is special.

    They are: all negative, mostly zero, tied, fractional, and with a few NaNs, infinities or extreme numbers. Apart
    from those few, no magnitude grows, so sums that were exact mostly stay so.
    """
    tensor = case.tensors[name]
    own, size = tensor.data.ravel(), tensor.data.size
    bits = np.random.PCG64(int.from_bytes(case.digest, "little")).random_raw(size // 8 + 16)
    noise, places = bits.astype("<u8", copy=False).view(np.uint8)[-size:], (bits[:9] % size).astype(np.intp)
    with np.errstate(all="ignore"):
        plain = own.astype(np.float64)
        plain[~(np.abs(plain) < 2**15)] = 1
        sizes = np.abs(plain)
        sets = np.empty((4 if finite else 7, size))
        sets[0] = np.where(sizes, -sizes, -1)
        sets[1] = np.where(noise < _KEPT_OF_256, sizes, 0)
        sets[2] = np.sign(plain)
        sets[3] = plain * ((noise + 0.5) / 257)
        if not finite:
            extremes = special_values(tensor.dtype, finite=True)
            sets[4:] = plain
            sets[4, places[:_MARKED]] = np.nan
            sets[5, places[_MARKED : 2 * _MARKED]] = np.inf, -np.inf
            sets[6, places[-_EXTREMES:]] = extremes[(bits[9 : 9 + _EXTREMES] % len(extremes)).astype(np.intp)]
        sets = sets.astype(own.dtype)
    distinct = {row.tobytes(): at for at, row in enumerate(sets)}
    distinct.pop(own.tobytes(), None)
    chosen = sets if len(distinct) == len(sets) else sets[list(distinct.values())]
    chosen.flags.writeable = False
    return chosen.reshape(-1, *tensor.shape)
