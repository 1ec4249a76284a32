"""The values that the shared templates of an ONNX model and of its `repro.py` need."""

import math
from collections.abc import Sequence
from keyword import iskeyword
from typing import Any

from onnx import TensorProto

from convfuzz.corpus.onnx.model import ELEMENT_TYPES, declared_input, declared_output, ir_version
from convfuzz.oracles.model import Attribute, Case, Floats, Invalid, Node, Valid, Verdict, rerun_name

from .base import Symptom
from .onnx_request import fits_numpy
from .script import longest_phrase, number
from .templating import Templates

_PARAMETERS = ("op_type", "inputs", "outputs", "name", "doc_string", "domain", "overload")


def script_values(case: Case, verdict: Verdict, symptom: Symptom, gist: str, *, typed: bool = False) -> dict[str, Any]:
    """For `onnx_repro.py.j2`. `gist` is the message without boilerplate. A `typed` model declares its outputs."""
    results = [name for name in case.outputs if name]
    if case.rerun:
        results += [rerun_name(name) for name in results]
    model = model_source(case, verdict if typed else None)
    return translated_values(case, verdict, symptom, gist, model, results) | {"reads_onnx": True}


def translated_values(
    case: Case, verdict: Verdict, symptom: Symptom, gist: str, model: str, results: Sequence[str]
) -> dict[str, Any]:
    """The same for a runtime with models of its own. `model` is source like `model_source`'s, and gives `results`."""
    return {
        "reads_onnx": False,
        "case": case,
        "verdict": verdict,
        "symptom": symptom,
        "expectation": _expectation(verdict, symptom),
        "build": ", ".join(f"{key} {symptom.details[key]}" for key in ("version", "commit") if key in symptom.details),
        "fits_numpy": fits_numpy(case),
        "model": model,
        "reruns": any(rerun_name(name) in results for name in case.outputs),
        "results": list(enumerate(results)),
        "phrase": longest_phrase(gist or symptom.outcome.message),
    }


def model_source(case: Case, verdict: Verdict | None = None) -> str:
    """Statements that define `model` as `to_model` gives it, `feeds`, and for a second run `second_feeds`."""
    outputs = filter(None, case.outputs)
    return _TEMPLATES.render(
        "onnx_model.py",
        case=case,
        constants={name: tensor for name, tensor in case.tensors.items() if tensor.constant},
        inputs=[(name, tensor.dtype, declared_input(case, name)) for name, tensor in case.feeds.items()],
        outputs=[(name, *declared_output(case, verdict, name)) if verdict else (name, "", None) for name in outputs],
        opsets={"": case.opset} | {node.domain: 1 for node in case.nodes if node.domain},
        ir_version=ir_version(case.opset),
    )


def _expectation(verdict: Verdict, symptom: Symptom) -> str:
    if isinstance(verdict, Invalid):
        return f"an error that names the fault. The model breaks this rule: {verdict.rule.text}."
    if isinstance(verdict, Valid):
        return "the result that the operator's specification defines."
    if symptom.kind == "accepted_invalid":
        return "an error, as the runtime's own checks give for like input."
    if verdict.readings and symptom.kind.startswith("wrong"):
        return f"an error, or a result that the specification can be read to give where {verdict.reason}."
    return f"an error, or one consistent result. The specification fixes none: {verdict.reason}"


def _element_type(dtype: str) -> str:
    return str(TensorProto.DataType.Name(ELEMENT_TYPES[dtype]))


def _arguments(node: Node) -> list[str]:
    arguments = [ascii(node.op), ascii(list(node.inputs)), ascii(list(node.outputs))]
    if node.domain:
        arguments.append(f"domain={node.domain!a}")
    arguments += [f"{name}={_attribute(value)}" for name, value in node.attrs.items() if _fits_make_node(name, value)]
    return arguments


def _fits_make_node(name: str, value: Attribute) -> bool:
    """It takes attributes as keyword arguments, and cannot tell the type of an empty list."""
    return (
        value not in ((), Floats(()))
        and name.isascii()
        and name.isidentifier()
        and not iskeyword(name)
        and name not in _PARAMETERS
    )


def _attribute(value: Attribute) -> str:
    if isinstance(value, Floats):
        return f"[{', '.join(map(_attribute, value.values))}]"
    if isinstance(value, float) and not math.isfinite(value):
        return number(value)
    return ascii(list(value) if isinstance(value, tuple) else value)


_TEMPLATES = Templates(__package__, _arguments, _attribute, _element_type, _fits_make_node)
