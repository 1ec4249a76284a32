"""The reproducer of a JAX finding."""

from collections.abc import Mapping

from convfuzz.harness.adapter import Symptom, Templates, translated_values
from convfuzz.oracles.model import Case, Verdict

from .messages import gist
from .program import Program

_TEMPLATES = Templates(__package__)


def reproducers(
    case: Case,
    verdict: Verdict,
    symptom: Symptom,
    program: Program,
    settings: Mapping[str, object],
    variables: Mapping[str, str],
) -> dict[str, str]:
    model = _TEMPLATES.render("model.py", program=program, settings=settings)
    values = translated_values(case, verdict, symptom, gist(symptom.outcome.message), model, program.results)
    return {"repro.py": _TEMPLATES.render("repro.py", **values, variables=variables)}
