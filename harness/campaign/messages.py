"""What passes between the campaign and the processes that do its work. It is all plain data."""

import json
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from typing import Literal

from ...corpus.known import Defect, Description
from ...oracles.case import Case, Node, Tensor
from ...oracles.dtypes import DTYPES
from ...reports.record import Finding, Results
from ..registry import Choice
from ..triage.causes import Cause, Suspect
from ..workers.wire import LENGTHS, Payload, Typed, unpack


@dataclass
class PackedDefect:
    description: Description
    case: str

    def unpacked(self) -> Defect:
        return Defect(**vars(self.description), case=unpack_case(self.case))


@dataclass
class Setup:
    """What every worker needs to know once."""

    backends: list[Choice]
    baseline: str = ""
    defects: list[PackedDefect] = field(default_factory=list)


@dataclass
class Hello:
    """A worker's answer to the setup: the backends that started, and why the others did not."""

    names: dict[str, str] = field(default_factory=dict)
    details: dict[str, dict[str, str]] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)


@dataclass
class Item:
    """A stored case. `defect` is the id of the corpus entry that it comes from."""

    source: str
    case: str
    defect: str = ""
    backends: list[str] = field(default_factory=list)
    """The backends to run it on, if not all."""


@dataclass
class Order:
    """One unit of work. A fuzz unit draws `count` cases; a sweep unit takes `count` from `index` on."""

    work: Literal["fuzz", "sweep", "replay", "triage"]
    index: int = 0
    count: int = 0
    seed: int = 0
    chains: list[list[str]] = field(default_factory=list)
    only: Literal["valid", "adversarial"] | None = None
    bounds: dict[str, int] = field(default_factory=dict)
    items: list[Item] = field(default_factory=list)
    suspect: Suspect | None = None
    backends: list[str] = field(default_factory=list)
    causes: list[Cause] = field(default_factory=list)
    hanging: list[Cause] = field(default_factory=list)
    """Hangs that await triage, without conditions: cases like them are put off."""
    seconds: float | None = None


@dataclass
class Found:
    finding: Finding
    case: str
    cause: Cause | None = None


@dataclass
class Harvest:
    """What a unit gave. `counts` maps "<backend> <id>" to further failures that a finding explains."""

    results: Results = field(default_factory=Results)
    found: list[Found] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)
    suspects: list[Suspect] = field(default_factory=list)
    digests: str = ""
    """For each generated case that ran, its digest and its geometry's, in hexadecimal."""
    cut_short: bool = False
    """Time ran out, or the run was interrupted, before the unit was done."""
    steps: int = 0
    seconds: float = 0.0


def pack_case(case: Case) -> str:
    """A case as opaque text. It is many times faster to read than a case file, and is never kept past its run."""
    groups = case.tensors, case.rerun, {"": case.upstream} if case.upstream else {}
    payload = Payload()
    header = {
        "opset": case.opset,
        "nodes": [(node.op, node.inputs, node.outputs, dict(node.attrs), node.domain) for node in case.nodes],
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
    nodes = tuple(
        Node(
            op,
            tuple(inputs),
            tuple(outputs),
            {k: tuple(v) if isinstance(v, list) else v for k, v in attrs.items()},
            domain,
        )
        for op, inputs, outputs, attrs, domain in header["nodes"]
    )
    return Case(nodes, tensors, header["opset"], upstream=upstream.get(""), rerun=rerun)
