"""The reproducer of an OpenCV finding."""

from convfuzz.harness.adapter import Symptom, Templates, script_values
from convfuzz.oracles.model import Case, Verdict

from .messages import gist

_TEMPLATES = Templates(__package__)


def reproducers(case: Case, verdict: Verdict, symptom: Symptom) -> dict[str, str]:
    values = script_values(case, verdict, symptom, gist(symptom.outcome.message), typed=True)
    return {"repro.py": _TEMPLATES.render("repro.py", **values)}
