"""Where cases are drawn for ONNX Runtime: at the types and opsets for which the loaded build has registered kernels."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from convfuzz.harness.adapter.onnx_request import IN_MODELS
from convfuzz.oracles.model import DTYPES
from convfuzz.oracles.operators import OPERATORS, Family
from convfuzz.oracles.schema import NEWEST_OPSET, OLDEST_OPSET
from convfuzz.strategies.support import Support

_TYPES = {f"tensor({name.replace('_', '')})": name for name in DTYPES}
_TYPES |= {"tensor(float)": "float32", "tensor(double)": "float64"}


def preferred(registry: str) -> Support:
    """`registry` is the worker's list of kernels. An operator that it lacks may be a function, and is not limited."""
    kernels = json.loads(registry)
    newest = max((first for domain, _, first, _, _ in kernels if not domain), default=NEWEST_OPSET)
    opsets = range(OLDEST_OPSET, min(max(newest, OLDEST_OPSET), NEWEST_OPSET) + 1)
    types: dict[str, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    for domain, op, first, last, names in kernels:
        operator = OPERATORS.get((domain, op))
        if operator is None or operator.follower:
            continue
        own = {_TYPES[name] for name in names if name in _TYPES}
        if "float32" in own:
            own.add("float16")  # The runtime puts casts around the float32 kernel.
        if operator.family is Family.QUANTISATION:
            own.add("float32")
        for opset in opsets:
            if domain or first <= opset <= last:
                types[op][opset] |= own
    per_op = {op: forms for op, by_opset in types.items() if (forms := list(_forms(by_opset)))}
    return IN_MODELS & Support(opsets=opsets, per_op=per_op)


def _forms(by_opset: dict[int, set[str]]) -> Iterator[dict[str, Any]]:
    """One for each set of types."""
    opsets = defaultdict(list)
    for opset, dtypes in sorted(by_opset.items()):
        opsets[frozenset(dtypes)].append(opset)
    return ({"dtypes": dtypes, "opsets": listed} for dtypes, listed in opsets.items() if dtypes)
