"""The reproducers of a torch finding. They print the very steps that the worker ran."""

from collections.abc import Mapping
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from convfuzz.harness.adapter import Request, Symptom, Templates
from convfuzz.harness.adapter.cuda import DEVICE_FILL, allocator_source, sanitizer_source
from convfuzz.harness.execution import compare
from convfuzz.harness.worker import heap
from convfuzz.oracles.model import DTYPES, Array, Case, Expected, Unspecified, Valid, Verdict, gradient_name
from convfuzz.oracles.node_view import NodeView

from .messages import telling_words
from .wording import named_steps
from .worker import compiled_source, steps
from .worker.cuda_settings import cuda_settings, laid_out

_TEMPLATES = Templates(__package__, steps.placement, steps.statement, telling_words)
_TEMPLATES.globals |= {
    "DECOMPOSED": compiled_source.DECOMPOSED,
    "DEFAULT_SETTINGS": (
        "torch.backends.mkldnn.enabled = True",
        "torch._C._set_nnpack_enabled(True)",
        *(cuda_settings(["cudnn", "tf32"])[name] for name in ("cudnn", "tf32", "benchmark", "deterministic")),
    ),
    "PERTURB": heap.PERTURB,
}


def reproducers(case: Case, verdict: Verdict, symptom: Symptom, request: Request, device: str) -> dict[str, str]:
    variant = symptom.variant.name
    has = steps.traits(variant)
    job = laid_out(request.job, has)
    leaves = job["gradients"] if "gradients" in has else {}
    values = {
        "case": case,
        "verdict": verdict,
        "symptom": symptom,
        "device": device,
        "job": job,
        "arrays": {name: bits.view(DTYPES[dtype]) for name, (dtype, bits) in request.arrays.items()},
        "traits": has,
        "settings": steps.settings(variant, device),
        "at_end": steps.fence_side(variant),
        "leaves": list(leaves.values()),
        "further": job.get("further") if leaves else None,
        "compiled": compiled_source.source_of(job, has) if "dynamic" in job else None,
        "frozen": "dynamic" in job and compiled_source.is_frozen(job, has),
        "upstream": _upstream(case, verdict, symptom),
        "tested": [step.function.rpartition(".")[2] for step in named_steps(job)],
        "convolves": any("conv" in step.function.lower() for step in job["steps"]),
        "sanitizer": sanitizer_source(symptom),
        "allocator": allocator_source(symptom) if device == "cuda" else "",
        "perturbs": device == "cpu" and _needs_perturbed_memory(symptom),
        **_evidence(case, verdict, symptom, job, leaves, device),
    }
    return {
        "repro.py": _TEMPLATES.render("repro.py", **values, in_test=False),
        "regression_test.py": _TEMPLATES.render("regression_test.py", **values, in_test=True),
    }


def _needs_perturbed_memory(symptom: Symptom) -> bool:
    """A wrong value may come from scratch memory that was never written, and is then right on a lucky heap."""
    outputs = symptom.outcome.outputs.values()
    fill = bytes([heap.PERTURB ^ 0xFF]) * 4
    shows = any(output.values is not None and fill in output.values.tobytes() for output in outputs)
    return shows or (symptom.kind in ("memory", "wrong_value") and bool(outputs))


def _upstream(case: Case, verdict: Verdict, symptom: Symptom) -> Array | None:
    """The upstream gradient in the output's shape, unless that is unknown or huge, or a fix may change it."""
    seen = symptom.outcome.outputs.get(case.outputs[0])
    shape = verdict.shapes.get(case.outputs[0])
    if seen is not None and seen.values is not None:
        shape = seen.values.shape
    if case.upstream is None or shape is None or symptom.kind in ("wrong_shape", "accepted_invalid"):
        return None
    if prod(size or 1 for size in shape) > steps.MAX_UPSTREAM_ELEMENTS:
        return None
    return np.resize(case.upstream.data, shape)


def _evidence(
    case: Case, verdict: Verdict, symptom: Symptom, job: Mapping[str, Any], leaves: Mapping[str, str], device: str
) -> dict[str, Any]:
    """What the script holds the result against, and the values that this check needs."""
    seen = symptom.outcome.outputs
    variables = {**job["outputs"], **{name: f"grad_{leaf}" for name, leaf in leaves.items()}}
    if leaves and (further := job.get("further")):
        variables.update(
            zip(further["names"], ["tangent", *(f"second_grad_{leaf}" for leaf in leaves.values())], strict=False)
        )
    for name, variable in zip(job.get("second outputs", ()), job["outputs"].values(), strict=False):
        variables[name] = f"second_{variable}"
    adjoint: dict[str, Any] | None = None
    if compare.breaks_adjointness(case, seen):
        adjoint = {"evidence": "adjoint", "x": leaves[gradient_name(case.nodes[0].inputs[0])]}
    elif isinstance(verdict, Valid) and compare.loses_gradient(case, seen):
        axes = tuple(range(-len(NodeView(case, 0, {}).spatial), 0))
        adjoint = {"evidence": "sums", "x": leaves[gradient_name(case.nodes[0].inputs[0])], "axes": axes}
    fill = DEVICE_FILL if device == "cuda" else heap.HEAP_FILL
    filled = compare.first_filled(case, verdict, seen, fill) if symptom.kind == "memory" else None
    if filled and not (isinstance(verdict, Valid) and compare.first_mismatch(case, verdict, seen)):
        return {"evidence": "fill", "variable": variables[filled[0]], "fill": filled[1]}
    if isinstance(verdict, Valid):
        given = [name for name in verdict.outputs if name in variables]
        wrong = [name for name in given if name in seen and compare.mismatch(verdict.outputs[name], seen[name])]
        if adjoint and not wrong:
            return adjoint
        name = (wrong or given)[0]
        expected = verdict.outputs[name]
        if device == "meta":
            expected = replace(expected, values=None)
        return {"evidence": "expected", "variable": variables[name], "expected": expected, "slack": _slack(expected)}
    if not isinstance(verdict, Unspecified) or not seen:
        return {"evidence": None}
    if symptom.kind == "memory" and verdict.palette is not None:
        return {"evidence": "palette"}
    if missed := compare.missed_reading(case, verdict, seen):
        name = next(name for name, due in missed.outputs.items() if name in seen and compare.mismatch(due, seen[name]))
        return {"evidence": "readings", "variable": variables[name], "result": name}
    return adjoint or {"evidence": "eager" if "inductor" in steps.traits(symptom.variant.name) else None}


def _slack(expected: Expected) -> float | None:
    """One tolerance for all elements, as torch's own tests take it, if there is one."""
    if expected.values is None or expected.bound is None:
        return 0
    if expected.alternatives:
        return None
    return float(f"{expected.bound.max(initial=0) * 1.01:.3g}") if np.isfinite(expected.bound).all() else None
