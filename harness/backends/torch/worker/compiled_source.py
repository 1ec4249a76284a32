"""A job as the source of a compiled model, for the worker to execute and a reproducer to print. It imports no torch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .steps import Step, Variable, builds_a_module, spelled, statement

DECOMPOSED = '''\
from torch._inductor.decomposition import select_decomp_table
from torch.utils._python_dispatch import TorchDispatchMode


class Decomposed(TorchDispatchMode):
    """Applies inductor's decompositions, the first stage of torch.compile, to real tensors."""

    table = select_decomp_table()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function in self.table:
            with self:
                result = self.table[function](*args, **(kwargs or {}))
            if result is not NotImplemented:
                return result
        return function(*args, **(kwargs or {}))
'''


class Source(NamedTuple):
    """`definition` defines `model`, which takes the tensors in `feeds` and then the literals in `arguments`."""

    definition: str
    feeds: Sequence[str]
    arguments: Sequence[str]

    def call(self, function: str, replaced: Mapping[str, str] | None = None) -> str:
        feeds = [(replaced or {}).get(name, name) for name in self.feeds]
        return f"{function}({', '.join([*feeds, *self.arguments])})"


def is_compiled(has: Sequence[str]) -> bool:
    return "inductor" in has or "lowered" in has


def is_frozen(job: Mapping[str, Any], has: Sequence[str]) -> bool:
    """Freezing is for inference, and is inductor's doing."""
    return bool(job["parameters"]) and is_compiled(has) and "gradients" not in has


def source_of(job: Mapping[str, Any], has: Sequence[str]) -> Source:
    steps = [Step(*step) for step in job["steps"]]
    modules = [statement(step) for step in steps if builds_a_module(step)]
    steps = [step for step in steps if not builds_a_module(step)]
    arguments: dict[str, str] = {}
    if job["symbolic arguments"]:
        steps = [_with_arguments(step, arguments) if step.tested else step for step in steps]
    parameters = job["parameters"] if is_frozen(job, has) else []
    feeds = [name for name in job["inputs"] if name not in (*parameters, *job["second inputs"].values())]
    signature = ", ".join([*feeds, *arguments])
    body = [*map(statement, steps), f"return [{', '.join(job['outputs'].values())}]"]
    if parameters:
        lines = [
            "class Model(torch.nn.Module):",
            f"    def forward(self, {signature}):",
            *(f"        {name} = self.{_attribute(name)}" for name in parameters),
            *(f"        {line}" for line in body),
            "",
            "model = Model()",
            *(f"model.{_attribute(name)} = torch.nn.Parameter({name}, requires_grad=False)" for name in parameters),
        ]
    else:
        lines = [f"def model({signature}):", *(f"    {line}" for line in body)]
    return Source("\n".join([*modules, *lines, ""]), feeds, list(arguments.values()))


def _attribute(variable: str) -> str:
    """A variable may have the name of one of a module's own attributes, such as `training`."""
    return f"constant_{variable}"


def _with_arguments(step: Step, arguments: dict[str, str]) -> Step:
    """Each size, or list of sizes, becomes a parameter of the model. `arguments` gains its literal."""

    def hoisted(value: Any, hint: str) -> Any:
        entries = value if isinstance(value, (list, tuple)) else [value]
        if hint in ("groups", "value") or not entries or any(type(entry) is not int for entry in entries):
            return value
        name = f"arg_{hint}"
        while name in arguments:
            name += "_"
        arguments[name] = spelled(value)
        return Variable(name)

    args = [hoisted(arg, "size") for arg in step.args]
    return step._replace(args=args, options={name: hoisted(value, name) for name, value in step.options.items()})
