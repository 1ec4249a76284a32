"""A case as the source of a JAX function. The worker runs this very text, and the reproducer prints it."""

import re
from keyword import iskeyword
from typing import NamedTuple

import numpy as np

from convfuzz.harness.adapter.translating import need, views_to_translate
from convfuzz.oracles.model import Case, Tensor, Valid, Verdict, gradient_name

from .operators import EXPRESSIONS, SAYABLE

_UPSTREAM = "upstream"
_PLAIN_NAME = re.compile(rf"(?!tensor_|(?:jax|jnp|lax|np|{_UPSTREAM})$)[a-z][a-z0-9_]{{0,30}}")


class Program(NamedTuple):
    """`source` defines `model(feeds)`, which also reads `constants`, and returns the `results` in that order."""

    source: str
    statements: list[str]
    feeds: dict[str, Tensor]
    constants: dict[str, Tensor]
    results: list[str]


def has_gradients(case: Case, verdict: Verdict) -> bool:
    if case.upstream is None or len(case.outputs) > 1 or not isinstance(verdict, Valid):
        return False
    is_computed = verdict.outputs[case.outputs[0]].values is not None
    return is_computed and any(gradient_name(name) in verdict.outputs for name in case.tensors)


def translate(case: Case, verdict: Verdict, *, gradients: bool = False) -> Program:
    """No text of the case gets into the source but plain identifiers. Raises `Unsupported`."""
    for op in case.ops:
        need(op in EXPRESSIONS, f"there is no translation of {op}")
    views = views_to_translate(case, verdict, SAYABLE)
    names = [*case.tensors, *(node.outputs[0] for node in case.nodes)]
    variables = {
        name: name if _PLAIN_NAME.fullmatch(name) and not iskeyword(name) else f"tensor_{position}"
        for position, name in enumerate(names)
    }
    statements, read = [], set()
    for view in views:
        data = {role: name for role, name in view.inputs.items() if role not in view.operator.controls}
        read |= {*data.values()}
        expression = EXPRESSIONS[view.node.op](view, {role: variables[name] for role, name in data.items()})
        statements.append(f"{variables[view.node.outputs[0]]} = {expression}")
    given = {name: tensor for name, tensor in case.tensors.items() if name in read}
    feeds = {variables[name]: tensor for name, tensor in given.items() if not tensor.constant}
    constants = {variables[name]: tensor for name, tensor in given.items() if tensor.constant}
    parameters = [variables[name] for name in given]
    arguments = ", ".join(
        f"feeds[{each!a}]" if each in feeds else f"jnp.asarray(constants[{each!a}])" for each in parameters
    )
    results = [name for name in case.outputs if name]
    forward = [*statements, f"return [{', '.join(variables[name] for name in results)}]"]
    model = [f"return forward({arguments})"]
    if gradients:
        assert case.upstream is not None
        assert isinstance(verdict, Valid)
        feeds[_UPSTREAM] = Tensor(np.resize(case.upstream.data, verdict.shapes[results[0]]))
        wanted = {at: name for at, name in enumerate(map(gradient_name, given)) if name in verdict.outputs}
        model = [
            f"results, pullback = jax.vjp(forward, {arguments})",
            f"gradients = pullback([feeds[{_UPSTREAM!a}]])",
            f"return [*results, {', '.join(f'gradients[{at}]' for at in wanted)}]",
        ]
        results += wanted.values()
    source = f"{_function('forward', parameters, forward)}\n\n{_function('model', ['feeds'], model)}"
    return Program(source, statements, feeds, constants, results)


def _function(name: str, parameters: list[str], body: list[str]) -> str:
    return f"def {name}({', '.join(parameters)}):\n" + "".join(f"    {line}\n" for line in body)
