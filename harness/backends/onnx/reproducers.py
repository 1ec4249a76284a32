"""The reproducers of a finding in an ONNX backend, or in one of the onnx package's tools."""

from convfuzz.harness.adapter import Symptom, Templates, script_values
from convfuzz.harness.backends.ort.messages import gist
from convfuzz.oracles.model import Case, Verdict

_TEMPLATES = Templates(__package__)


def reproducers(worker: str, case: Case, verdict: Verdict, symptom: Symptom, **own: object) -> dict[str, str]:
    """Each worker has a template of its name, which may need values of its `own`."""
    values = script_values(case, verdict, symptom, gist(symptom.outcome.message), typed=worker != "inference")
    return {"repro.py": _TEMPLATES.render(f"{worker}.py", **values, **own)}
