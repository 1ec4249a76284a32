"""What a case from outside must meet before the oracle can judge it: known operators, and names that lead somewhere."""

from collections.abc import Mapping

from ..oracles.case import Attribute, Case, Node
from .documents import quoted, suggestion
from .schema import Mismatch, spelled

MAX_NODES = 64
MAX_TENSORS = 256


def known_node(
    op: str, domain: str | None, inputs: tuple[str, ...], outputs: tuple[str, ...], attrs: Mapping[str, Attribute]
) -> Node:
    return Node(op, inputs, outputs, attrs, domain or "")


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
    for name in case.rerun:
        if name not in case.feeds:
            raise Mismatch(f"{quoted(name)} is not a fed tensor{suggestion(name, case.feeds)}", "rerun")
