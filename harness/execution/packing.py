"""A case as opaque text, for its way between processes."""

import json
from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Any

from convfuzz.harness.worker.wire import LENGTHS, Payload, Typed, unpack
from convfuzz.oracles.model import DTYPES, Attribute, Case, Floats, Node, Style, Tensor


def pack_case(case: Case) -> str:
    """It is many times faster to read than a case file, and is never kept past its run."""
    groups = case.tensors, case.rerun, {"": case.upstream} if case.upstream else {}
    payload = Payload()
    header = {
        "opset": case.opset,
        "exposed": case.exposed,
        "style": case.style.given,
        "nodes": [(node.op, node.inputs, node.outputs, _plain(node.attrs), node.domain) for node in case.nodes],
        "arrays": [payload.add({name: Typed(t.dtype, t.data) for name, t in group.items()}) for group in groups],
        "flags": [[(t.constant, t.declared, t.layout) for t in group.values()] for group in groups],
    }
    return b64encode(payload.frame(header)).decode()


def unpack_case(text: str) -> Case:
    frame = b64decode(text)
    middle = LENGTHS.size + LENGTHS.unpack_from(frame)[0]
    header, payload = json.loads(frame[LENGTHS.size : middle]), frame[middle:]
    tensors, rerun, upstream = (
        {
            name: Tensor(data.view(DTYPES[dtype]), constant=constant, declared=declared, layout=layout)
            for (name, (dtype, data)), (constant, declared, layout) in zip(
                unpack(listing, payload).items(), flags, strict=True
            )
        }
        for listing, flags in zip(header["arrays"], header["flags"], strict=True)
    )
    nodes = tuple(Node(op, ins, outs, _attributes(attrs), domain) for op, ins, outs, attrs, domain in header["nodes"])
    style = Style(**header["style"])
    return Case(
        nodes, tensors, header["opset"], upstream=upstream.get(""), rerun=rerun, exposed=header["exposed"], style=style
    )


def _plain(attrs: Mapping[str, Attribute]) -> dict[str, Any]:
    return {name: {"floats": held.values} if isinstance(held, Floats) else held for name, held in attrs.items()}


def _attributes(plain: Mapping[str, Any]) -> dict[str, Attribute]:
    return {name: Floats(held["floats"]) if isinstance(held, dict) else held for name, held in plain.items()}
