"""Small cases for the tests of the ONNX backends, and a way to run them and their reproducers."""

import contextlib
import subprocess
import sys
from dataclasses import replace

import numpy as np

from convfuzz.harness.adapter.base import Symptom
from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.oracles import Case, Node, Tensor
from convfuzz.oracles.model.dtypes import DTYPES


def ramp(*shape, dtype="float32", **how):
    values = np.arange(np.prod(shape, dtype=int)) % 7 - 3
    return Tensor(values.reshape(shape).astype(DTYPES[dtype]), **how)


def ints(*values, dtype="int64", constant=True):
    return Tensor(np.array(values, dtype), constant=constant)


def single(op, opset=19, attrs=None, domain="", **tensors):
    return Case((Node(op, tuple(tensors), attrs=attrs or {}, domain=domain),), tensors, opset)


def conv(x=(1, 2, 5, 5), w=(3, 2, 2, 2), *, dtype="float32", declared="static", opset=19, **attrs):
    how = {"dtype": dtype, "declared": declared}
    return single("Conv", opset, attrs, x=ramp(*x, **how), w=ramp(*w, **how))


def rerun_conv():
    return replace(conv(declared="symbolic"), rerun={"x": ramp(2, 2, 3, 6, declared="symbolic")})


def padded_conv(*, constant_pads=True, **attrs):
    nodes = Node("Pad", ("x", "pads"), ("padded",)), Node("Conv", ("padded", "w"), attrs=attrs)
    pads = ints(0, 0, 1, 0, 0, 0, 0, 2, constant=constant_pads)
    return Case(nodes, {"x": ramp(1, 2, 3, 3), "pads": pads, "w": ramp(1, 2, 2, 2, constant=True)}, 13)


def quantise(dtype):
    zero_point = Tensor(np.ones((), DTYPES[dtype]))
    return single("QuantizeLinear", 21, x=ramp(5), scale=Tensor(np.array(1, np.float32)), zero_point=zero_point)


@contextlib.contextmanager
def running(adapter):
    backend = Backend(adapter.name, adapter)
    try:
        backend.start()
        yield backend
    finally:
        backend.close()


def trial(backend, case, **how):
    return backend.probe(JudgedCase(case), **how)


def reproducers(backend, case, kind, variant=None, summary="It fails."):
    """The files for a finding of this kind, whether or not the backend really has it."""
    done = trial(backend, case, variant=variant)
    failure = done.failure(kind)
    chosen, outcome = (failure.variant, failure.outcome) if failure else done.runs[-1 if variant else 0]
    symptom = Symptom(kind, chosen, outcome, summary, backend.details)
    return backend.adapter.reproducers(case, done.judged.verdict, symptom)


def execute(script, folder):
    path = folder / "repro.py"
    path.write_text(script, encoding="utf-8")
    return subprocess.run([sys.executable, path], cwd=folder, capture_output=True, text=True, timeout=120, check=False)
