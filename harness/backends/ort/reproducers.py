"""The reproducers of an ONNX Runtime finding: a script, and a test in the runtime's own style."""

from typing import Any

import numpy as np

from convfuzz.corpus.onnx.model import declared_input, declared_output
from convfuzz.harness.adapter import Symptom, Templates, script_values
from convfuzz.harness.adapter.cuda import allocator_source, sanitizer_source
from convfuzz.harness.execution.compare import missed_reading
from convfuzz.oracles.model import DTYPES, Case, Tensor, Valid, Verdict
from convfuzz.oracles.operators import traits_of

from .configuration import CUDA, Provider, Setup
from .cpp import TYPES, attribute, braces, elements, held_in, identifier, node_args, quoted
from .messages import gist

_TEMPLATES = Templates(__package__, attribute, braces, elements, held_in, identifier, node_args, quoted)
_ROUNDING = {"float64": 1e-7, "float32": 1e-4, "float16": 1e-2}
"""How far reordered sums may move a result, as a fraction of its largest element."""
_NARROW_ROUNDING = 0.03
_MOST_ELEMENTS = 5000


def reproducers(case: Case, verdict: Verdict, symptom: Symptom, provider: Provider, setup: Setup) -> dict[str, str]:
    values = script_values(case, verdict, symptom, gist(symptom.outcome.message))
    dtype, _ = declared_output(case, verdict, case.outputs[0])
    values |= {"output_dtype": dtype, "rounding": _ROUNDING.get(dtype, _NARROW_ROUNDING)}
    values["quantises"] = any(traits_of(node).quantises for node in case.nodes)
    values["sanitizer"] = sanitizer_source(symptom)
    values["allocator"] = allocator_source(symptom) if provider.name == CUDA and not setup.arena else ""
    values["provider_options"] = {**provider.options, **setup.provider_options}
    values["missed"] = missed = missed_reading(case, verdict, symptom.outcome.outputs)
    files = {"repro.py": _TEMPLATES.render("repro.py", **values, provider=provider, setup=setup)}
    if missed and symptom.kind.startswith("wrong"):
        values["verdict"] = verdict = missed  # The runtime's testers take one result.
    if test := _test_values(case, verdict, symptom):
        files["regression_test.cc"] = _TEMPLATES.render("regression_test.cc", **values, **test)
    return files


def _test_values(case: Case, verdict: Verdict, symptom: Symptom) -> dict[str, Any] | None:
    """None where the runtime's testers cannot say the case: a second run, an 8-bit float, or data too long to paste."""
    outputs = {}
    size = sum(tensor.data.size for tensor in case.tensors.values())
    for name in filter(None, case.outputs):
        values, slack = np.zeros(1), None
        if isinstance(verdict, Valid):
            expected = verdict.outputs[name]
            if expected.values is None:
                return None
            values = expected.values
            size += values.size
            if expected.bound is not None:
                slack = 2 * expected.bound.max(where=np.isfinite(expected.bound), initial=0)
        dtype, _ = declared_output(case, verdict, name)
        outputs[name] = Tensor(values.astype(DTYPES[dtype])), slack
    dtypes = {tensor.dtype for tensor in case.tensors.values()} | {output.dtype for output, _ in outputs.values()}
    if case.rerun or not dtypes <= TYPES.keys() or size > _MOST_ELEMENTS:
        return None

    is_chain = len(case.nodes) > 1
    comparable = (isinstance(verdict, Valid) or symptom.kind.startswith("wrong")) and "bool" not in dtypes
    inputs = case.tensors if is_chain else case.nodes[0].inputs
    names = [*case.tensors, *(name for node in case.nodes for name in node.outputs if name)]
    return {
        "rewritten": is_chain and symptom.variant.optimised and comparable,
        "types": TYPES,
        "nodes": list(enumerate(case.nodes)),
        "inputs": [(name, case.tensors.get(name), _declared_sizes(case, name)) for name in inputs],
        "outputs": outputs,
        "variables": {name: f"{identifier(name)}_{number}" for number, name in enumerate(names, 1)},
    }


def _declared_sizes(case: Case, name: str) -> list[int | str] | None:
    return declared_input(case, name) if name in case.feeds else []
