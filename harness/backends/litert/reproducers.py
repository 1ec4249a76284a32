"""The reproducer of a LiteRT finding. It builds the model with the worker's own code."""

from collections.abc import Mapping
from importlib.resources import files

from convfuzz.harness.adapter import Symptom, Templates, translated_values
from convfuzz.oracles.model import Case, Tensor, Verdict, rerun_name

from .messages import gist
from .translate import Translation

_TEMPLATES = Templates(__package__)
_LAST_IMPORT = "import schema_py_generated as schema\n"


def reproducers(
    case: Case,
    verdict: Verdict,
    symptom: Symptom,
    translation: Translation,
    second_feeds: Mapping[str, Tensor],
    resolver: str,
) -> dict[str, str]:
    results = [name for name in case.outputs if name]
    if second_feeds:
        results += [rerun_name(name) for name in results]
    graph = translation.graph
    model = _TEMPLATES.render("model.py", graph=graph, outputs=translation.outputs, second_feeds=second_feeds)
    values = translated_values(case, verdict, symptom, gist(symptom.outcome.message), model, results)
    builder = (files(__package__) / "worker" / "flatbuffer.py").read_text(encoding="utf-8").partition(_LAST_IMPORT)[2]
    return {"repro.py": _TEMPLATES.render("repro.py", **values, builder=builder, resolver=resolver, rank=graph.rank)}
