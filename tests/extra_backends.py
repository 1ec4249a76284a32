"""What the tests of the optional backends share."""

import subprocess
import sys
from copy import copy
from dataclasses import replace

import numpy as np
import onnx_cases

from convfuzz.harness.adapter.base import Build, Symptom
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.oracles import Case, Node, Tensor


def ramp(*shape, dtype="float32", **how):
    """Small integers with no short period, so that any misplaced element shows."""
    return Tensor(np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype), **how)


def constant(values, dtype="int64"):
    return Tensor(np.array(values, dtype), constant=True)


def single(op, opset=13, attrs=None, **tensors):
    return Case((Node(op, tuple(tensors), attrs=attrs or {}),), tensors, opset)


def conv(x=(1, 2, 4, 5), w=(3, 2, 2, 2), dtype="float32", more=None, **attrs):
    return single("Conv", attrs=attrs, x=ramp(*x, dtype=dtype), w=ramp(*w, dtype=dtype), **(more or {}))


def running(adapter_class, version=None, **options):
    return onnx_cases.running(adapter_class(Build(version=version, options=options)))


def attempt(backend, case):
    return backend.probe(JudgedCase(case))


def reproduce(backend, trial, folder, kind=None):
    """Write and run the reproducer of the trial's failure; with `kind`, that of a failure which is not there."""
    variant, outcome = trial.runs[0] if kind else (trial.failures[0].variant, trial.failures[0].outcome)
    summary = 'Says </script><!-- and\n*/ "quotes"\u2028throw 1'
    symptom = Symptom(kind or trial.result, variant, outcome, summary, backend.details)
    for name, text in backend.adapter.reproducers(trial.judged.case, trial.judged.verdict, symptom).items():
        (folder / name).write_text(text, encoding="utf-8")
    return subprocess.run([sys.executable, folder / "repro.py"], capture_output=True, text=True)


def with_other_data(trial):
    """The trial with its first input reversed but its verdict kept, which a reproducer has to see as a wrong result."""
    case, other = trial.judged.case, copy(trial.judged)
    other.case = replace(case, tensors={**case.tensors, "x": Tensor(np.flip(case.tensors["x"].data))})
    return replace(trial, judged=other)
