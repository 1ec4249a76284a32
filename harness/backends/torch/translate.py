"""A case as steps for the torch workers."""

from functools import partial
from typing import Any

from convfuzz.harness.adapter import Request
from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.harness.worker.wire import Typed, storage
from convfuzz.oracles.derivatives import moving_tensors, requiring_gradients
from convfuzz.oracles.model import (
    FLOATS,
    Case,
    Invalid,
    Valid,
    Verdict,
    gradient_name,
    second_gradient_name,
    tangent_name,
)

from .links import LINKS
from .movement import MOVEMENT
from .own_operators import OWN_OPERATORS
from .program import Program, TorchNode, Translation
from .quantised import QUANTISED
from .quantised_calls import quantised_call
from .quantised_kernels import translate_call
from .relatives import RELATIVES
from .styles import restyled
from .windows import WINDOWED

TRANSLATIONS = WINDOWED | MOVEMENT | LINKS | QUANTISED | OWN_OPERATORS | RELATIVES


def translate(case: Case, verdict: Verdict) -> Request:
    """torch runs one call after another, so an invalid case ends with the node at fault."""
    program = Program(case, verdict)
    nodes, translations = case.nodes, TRANSLATIONS
    if call := quantised_call(case, verdict):
        nodes, translations = (call.node,), {call.node.op: Translation(partial(translate_call, call))}
    last = verdict.node if isinstance(verdict, Invalid) else len(nodes) - 1
    translated = []
    for position, node in enumerate(nodes[: last + 1]):
        translation = translations.get(node.op)
        if translation is None or node.domain == "acl" or not node.outputs:
            raise Unsupported("torch has no such operator")
        rules = verdict.rules if isinstance(verdict, Invalid) and position == last else ()
        for rule in rules:
            if rule not in translation.rules:
                raise Unsupported(f"torch cannot be asked to break {rule}, or has no such rule")
        valid = isinstance(verdict, Valid) or (isinstance(verdict, Invalid) and not rules)
        torch_node = TorchNode(program, node, valid=valid, rules=rules)
        first = len(program.steps)
        translation.translate(torch_node)
        translated.append((torch_node, program.steps[first:]))
        program.variables[node.outputs[0]] = torch_node.target
        program.dtypes.setdefault(node.outputs[0], torch_node.dtype(0))
    emulated = not all(step.tested for step in program.steps)
    if case.style.given and QUANTISED.keys().isdisjoint(case.ops):
        program.steps = restyled(translated)
    results = *nodes[last].outputs, *case.exposed
    outputs = {name: program.variables[name] for name in results if name in program.variables}
    job = {"steps": program.steps, "inputs": program.layouts, "outputs": outputs, "gradients": {}}
    job["variables"] = {name: variable for name, variable in program.variables.items() if name in case.tensors}
    if case.upstream is not None and has_gradients(case):
        upstream = case.upstream
        program.arrays["upstream"] = Typed(upstream.dtype, upstream.data.view(storage(upstream.dtype)))
        job |= {"upstream": upstream.layout, **_derivatives(program, verdict)}
    # Some formulas of further derivatives first import torch's compiler, which takes a second or more.
    return Request(job, program.arrays, emulated, patience=10 if "further" in job else 1)


def has_gradients(case: Case) -> bool:
    return case.upstream is not None and case.upstream.dtype in FLOATS and not QUANTISED.keys() & case.ops


def _derivatives(program: Program, verdict: Verdict) -> dict[str, Any]:
    """The variables whose gradients are asked for, by the results' names, and any further derivatives."""
    case, variables = program.case, program.variables
    leaves = _leaves(program, verdict)
    # In the order in which they are read, so that the input comes first.
    read = dict.fromkeys(name for node in case.nodes for name in node.inputs)
    differentiated = [name for name in read if gradient_name(name) in leaves]
    wanted = requiring_gradients(case, differentiated)
    job: dict[str, Any] = {"gradients": {gradient_name(name): variables[name] for name in wanted}}
    if isinstance(verdict, Valid) and (tangent := tangent_name(case.outputs[0])) in verdict.outputs:
        job["further"] = {
            "derivative": case.style.derivative,
            "moving": [variables[name] for name in moving_tensors(case, differentiated)],
            "names": [tangent, *(second_gradient_name(name) for name in wanted if case.style.derivative != "forward")],
        }
    return job


def _leaves(program: Program, verdict: Verdict) -> dict[str, str]:
    """The variable whose gradient goes under each name."""
    leaves = {
        gradient_name(name): program.variables[name]
        for name, tensor in program.case.tensors.items()
        if name in program.variables and name not in program.frozen and tensor.dtype in FLOATS
    }
    if isinstance(verdict, Valid):
        return {name: variable for name, variable in leaves.items() if name in verdict.outputs}
    return leaves
