"""Which of torch's quantised engines a case runs on."""

from collections.abc import Mapping

from convfuzz.harness.adapter.saturation import factors_of
from convfuzz.oracles.model import Case, Valid, Verdict

from .limits import declining_engines
from .quantised_calls import QuantisedCall, call_of_qlinear_conv, quantised_call

_SHARES = {"fbgemm": 1.0, "qnnpack": 1.0, "onednn": 1.0, "x86": 0.25}
"""x86 has no kernels of its own: it hands each convolution to fbgemm or to oneDNN."""
_POOL_ENGINES = ("x86", "qnnpack")
"""All but qnnpack share their pools."""


def engines_for(case: Case, verdict: Verdict, details: Mapping[str, str], *, vnni: bool) -> dict[str, float] | None:
    """Each engine that takes the case and is exact on it, with its share. None if no engine has a part in the case."""
    calls = _calls(case, verdict)
    if not calls:
        return None
    engines = dict(_SHARES) if calls[0].w else dict.fromkeys(_POOL_ENGINES, 1.0)
    taking = set(details["quantised engines"].split()).difference(*(declining_engines(case, call) for call in calls))
    if any(factors.may_saturate for factors in factors_of(case)):
        # torch asks for `reduce_range` with fbgemm and x86 on any processor, and with onednn where VNNI is lacking.
        taking &= {"qnnpack", "onednn"} if vnni else {"qnnpack"}
    return {name: share for name, share in engines.items() if name in taking}


def _calls(case: Case, verdict: Verdict) -> list[QuantisedCall]:
    if call := quantised_call(case, verdict):
        return [] if call.node.op == "Pad" else [call]
    if not isinstance(verdict, Valid):
        return []
    return list(filter(None, (call_of_qlinear_conv(case, node) for node in case.nodes if node.op == "QLinearConv")))
