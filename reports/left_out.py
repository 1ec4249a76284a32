"""What declarations of support kept from each backend."""

from .record import BackendResults, LeftOut, Results
from .text import counted

ABOUT = "These lie outside what a backend supports, so the run shows little or nothing about them."

_NAMED = 4


def summaries(results: Results) -> dict[str, str]:
    """One sentence for each backend that has limits."""
    texts = {spec: _summary(backend.left_out) for spec, backend in results.backends.items() if backend.left_out}
    return {spec: text for spec, text in texts.items() if text}


def _summary(left_out: LeftOut) -> str:
    parts = list(left_out.features)
    if len(left_out.operators) > _NAMED:
        parts.insert(0, f"{len(left_out.operators)} operators and chains")
    elif left_out.operators:
        parts.insert(0, ", ".join(left_out.operators))
    if len(left_out.by_operator) > 1:
        parts.append(f"some forms of {counted(len(left_out.by_operator), 'operator')}, which the report lists")
    else:
        parts += [f"of {op}, {text}" for op, text in left_out.by_operator.items()]
    return "; ".join(parts) + "." if parts else ""


def lacks(backend: BackendResults, op: str) -> bool:
    return backend.left_out is not None and op in backend.left_out.operators


def commonest_reason(backend: BackendResults) -> str:
    """For which a backend did not run a case."""
    if backend.unsupported:
        return max(backend.unsupported, key=backend.unsupported.__getitem__)
    cases = backend.left_out.cases if backend.left_out else {}
    return f"its declaration leaves out {max(cases, key=cases.__getitem__)}" if cases else ""
