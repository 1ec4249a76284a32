"""A malformed list stops the oracle before it can check the sizes. A runtime that ignores the list may get that far."""

from dataclasses import replace

from .case import Case
from .evaluate import judge
from .site import sites
from .verdict import Valid


def hides_another_fault(case: Case) -> bool:
    """Whether the case has lists that a lenient runtime could ignore, and is not valid without them either."""
    nodes = []
    for site in sites(case, judge(case, values=False).shapes):
        attrs = dict(site.node.attrs)
        for name, values in site.lists.items():
            due = site.due_length(name)
            if name == "output_shape" and due and len(values) == due + 2:
                attrs[name] = values[2:]
            elif site.windowed and name != "kernel_shape" and due not in (None, len(values)):
                attrs.pop(name, None)
        if attrs.get("auto_pad", "NOTSET") != "NOTSET":
            attrs.pop("pads", None)
        nodes.append(replace(site.node, attrs=attrs))
    twin = replace(case, nodes=tuple(nodes))
    return twin != case and not isinstance(judge(twin, values=False), Valid)
