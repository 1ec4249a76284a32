"""The failures that a run met and filed under an earlier finding, read back from its triage.log.

The log gives a case's calls and shapes. Its values come back as zeros, so no defect that rests on a value is seen here.
"""

import ast
import re

import numpy as np

from convfuzz.oracles import Case, Node, Tensor
from convfuzz.oracles.model import DTYPES, Floats

_FILED = re.compile(r"^\S+: the \w+ of (?P<calls>.+?) with (?P<tensors>.+?) is (?P<finding>[\w.-]+): ", re.MULTILINE)
_TENSOR = re.compile(r"(\w+): (\w+)(\[[\d, ]*\])")
_PADS_AS_ATTRIBUTE, _PADS_AS_INPUT = 10, 19


def merged_cases(findings, log):
    """Each such case, with the one of `findings` that took it in."""
    by_id = {finding.id: finding for finding in findings}
    for line in _FILED.finditer(log):
        if line["finding"] in by_id:
            nodes = tuple(map(_node, ast.parse(line["calls"]).body))
            tensors = {
                name: Tensor(np.zeros(ast.literal_eval(shape), DTYPES[dtype]))
                for name, dtype, shape in _TENSOR.findall(line["tensors"])
            }
            is_old = any(node.op == "Pad" and "pads" in node.attrs for node in nodes)
            yield by_id[line["finding"]], Case(nodes, tensors, _PADS_AS_ATTRIBUTE if is_old else _PADS_AS_INPUT)


def _node(assignment):
    call = assignment.value
    domain, _, op = ast.unparse(call.func).rpartition(".")
    inputs = tuple(getattr(argument, "id", "") for argument in call.args)
    attrs = {each.arg: _value(ast.unparse(each.value)) for each in call.keywords}
    return Node(op, inputs, tuple(re.findall(r"\w+", ast.unparse(assignment.targets[0]))), attrs, domain)


def _value(text):
    if text.startswith("Floats("):
        return Floats(text.removeprefix("Floats([").removesuffix("])").replace(",", " ").split())
    return float(text) if text.lstrip("-") in ("nan", "inf") else ast.literal_eval(text)
