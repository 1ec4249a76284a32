"""The reproducer of a finding in an author's function."""

from typing import Any

from convfuzz.harness.adapter import Symptom, Templates
from convfuzz.harness.adapter.portable import Project
from convfuzz.harness.adapter.script import longest_phrase, number
from convfuzz.harness.worker.wire import Typed
from convfuzz.oracles.model import DTYPES, Array, Case, Verdict, right_results

from . import wording
from .calls import Call
from .worker.survey import Entry


def reproducers(
    case: Case, verdict: Verdict, symptom: Symptom, call: Call, entry: Entry, project: Project
) -> dict[str, str]:
    arguments = call.taken_by(entry.parameters)
    script = _TEMPLATES.render(
        "repro.py",
        verdict=verdict,
        readings=right_results(verdict),
        symptom=project.scrubbed(symptom),
        project=project,
        entry=entry,
        text=wording.written(call, entry).text,
        arguments=arguments,
        arrays={name: value for name, value in arguments.items() if isinstance(value, Typed)},
        outputs=[name for name in case.outputs if name],
        phrase=longest_phrase(symptom.outcome.message.partition("\n")[0]),
        plane=call.plane,
    )
    return {"repro.py": script}


def _values(array: Typed) -> Array:
    return array.data.view(DTYPES[array.dtype])


def _source(value: Any) -> str:
    return number(value) if isinstance(value, float) and not abs(value) < float("inf") else ascii(value)


_TEMPLATES = Templates(__package__, _values, _source)
