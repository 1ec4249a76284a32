"""What a case from outside must meet before the oracle can judge it: known operators, and names that lead somewhere."""

import re
from collections.abc import Mapping
from functools import cache

from convfuzz.oracles.model import Attribute, Case, Node
from convfuzz.oracles.operators import OPERATORS

from .errors import Mismatch, quoted
from .spelling import closest, spelled, suggestion

MAX_NODES = 64
MAX_TENSORS = 256

OPERATOR_NAMES = tuple(dict.fromkeys(name for _, name in OPERATORS))

_SURROGATE = re.compile(r"[\ud800-\udfff]")


def known_node(
    op: str, domain: str | None, inputs: tuple[str, ...], outputs: tuple[str, ...], attrs: Mapping[str, Attribute]
) -> Node:
    """The node with its names in their usual letter case. With no `domain`, ONNX's comes before any other."""
    op = spelled(op, OPERATOR_NAMES, "operator", "op")
    domains = sorted(other for other, name in OPERATORS if name == op)
    domain = domains[0] if domain is None else spelled(domain.removeprefix("ai.onnx"), domains, "domain", "domain")
    respelled = {_attribute_name(name, domain, op): value for name, value in attrs.items()}
    if len(respelled) < len(attrs):
        raise Mismatch("two names differ in letter case alone", "attrs")
    for text in *attrs, *attrs.values():
        _check_text(text, "attrs")
    return Node(op, inputs, outputs, respelled, domain)


def _attribute_name(name: str, domain: str, op: str) -> str:
    """A case may give an attribute that its operator lacks, but a near miss that no operator has is a typo."""
    own = _attributes(domain, op)
    if name in own or any(name in _attributes(*other) for other in OPERATORS):
        return name
    if closest(name, own, cutoff=0.75):
        return spelled(name, own, "attribute", "attrs")
    return name


@cache
def _attributes(domain: str, op: str) -> frozenset[str]:
    operator = OPERATORS[domain, op]
    return frozenset(name for opset in operator.opsets for name in operator.attributes(opset))


def _check_text(text: object, *steps: str | int) -> None:
    """JSON can spell half of a surrogate pair, which no model or script can hold."""
    if isinstance(text, str) and _SURROGATE.search(text):
        raise Mismatch(f"{quoted(text)} is not Unicode text", *steps)


def check_wiring(case: Case) -> None:
    if not 0 < case.opset < 2**31:
        raise Mismatch(f"there is no opset {case.opset}")
    if not 0 < len(case.nodes) <= MAX_NODES:
        raise Mismatch(f"has {len(case.nodes)} nodes, and a case has 1 to {MAX_NODES}")
    if len(case.tensors) > MAX_TENSORS:
        raise Mismatch(f"has {len(case.tensors)} tensors, and the limit is {MAX_TENSORS}")
    defined = dict.fromkeys(case.tensors)
    for position, node in enumerate(case.nodes):
        for name in filter(None, node.inputs):
            if name not in defined:
                cause = f"{quoted(name)} is neither a tensor nor an earlier node's output{suggestion(name, defined)}"
                raise Mismatch(cause, "nodes", position, "inputs")
        if not node.outputs or not node.outputs[0]:
            raise Mismatch("the first output needs a name", "nodes", position, "outputs")
        for name in filter(None, node.outputs):
            if name in defined:
                raise Mismatch(f"the name {quoted(name)} is already taken", "nodes", position, "outputs")
            defined[name] = None
    for name in defined:
        _check_text(name)
    inner = [name for node in case.nodes[:-1] for name in node.outputs if name]
    for position, name in enumerate(case.exposed):
        if name not in inner:
            cause = f"{quoted(name)} is not an output of a node before the last{suggestion(name, inner)}"
            raise Mismatch(cause, "exposed", position)
        if name in case.exposed[:position]:
            raise Mismatch(f"{quoted(name)} is listed twice", "exposed", position)
    for name in case.rerun:
        if name not in case.feeds:
            raise Mismatch(f"{quoted(name)} is not a fed tensor{suggestion(name, case.feeds)}", "rerun")
