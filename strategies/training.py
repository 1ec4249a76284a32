"""Cases that are drawn for their gradients.

Left to chance, a gradient, a rare type and an opset that allows the type would hardly ever meet in one case.
"""

from dataclasses import replace
from functools import cache

from convfuzz.oracles.operators import Family, operator_named

from .catalog import Chain
from .engine import Choices

_DTYPES = {"float32": 38, "bfloat16": 28, "float16": 21, "float64": 13}


@cache
def _share(chain: Chain) -> int:
    """A convolution has two backward kernels beside its forward one, and runtimes have many versions of each."""
    operators = [operator_named(op) for op in chain]
    if not all(operator.has_backward_kernel and (operator.dims or not operator.domain) for operator in operators):
        return 0
    return 36 if any(operator.family is Family.CONVOLUTION for operator in operators) else 10


@cache
def _allows(chain: Chain, opset: int, dtype: str) -> bool:
    return all(dtype in operator_named(op).dtypes(opset) for op in chain)


def for_training(c: Choices, chain: Chain) -> Choices:
    """For a share of cases, choices that are held to one float type and ask for gradients. Otherwise `c`."""
    if not _share(chain) or not c.chance(_share(chain)):
        return c
    if not c.allows("gradients") or not any(map(c.allows_dtype, _DTYPES)):
        return c
    dtype = c.dtype(_DTYPES)
    opsets = [opset for opset in c.opsets if _allows(chain, opset, dtype)]
    return replace(c, opsets=opsets, training_dtype=dtype) if opsets else c
