"""What OpenVINO's CPU plugin declines by design."""

from ...oracles.case import Case
from ...oracles.verdict import Invalid, Verdict


def of_data(case: Case, verdict: Verdict) -> str | None:
    return None

def of_refusal(case: Case, message: str) -> str | None:
    return None
