"""What ONNX Runtime takes on purpose is no defect, and hides none."""

import numpy as np
import pytest
from onnx_cases import conv, ints, ramp, running, single, trial

from convfuzz.harness.adapter.base import Build, Variant
from convfuzz.harness.adapter.outcome import Outcome, Output
from convfuzz.harness.backends.onnx.adapter import OnnxBackend, OnnxReference
from convfuzz.harness.backends.ort.cpu import OrtCpu
from convfuzz.harness.backends.ort.cuda import OrtCuda
from convfuzz.harness.backends.ort_web.adapter import OrtWebWasm
from convfuzz.harness.campaign.tally import tally
from convfuzz.harness.execution.judging import JudgedCase, Trial, assess
from convfuzz.oracles import Tensor
from convfuzz.reports.record import Results


def undeclared(*shape):
    """With a declared shape, ONNX's inference refuses the model before the runtime's kernel sees it."""
    return ramp(*shape, declared="unknown")


def pool(op, **attrs):
    return single(op, attrs={"kernel_shape": (2,), **attrs}, x=undeclared(1, 2, 4))


def transposed(**attrs):
    return single("ConvTranspose", attrs=attrs, x=undeclared(2, 1, 3), w=ramp(1, 3, 2))


def pad(pads):
    return single("Pad", x=undeclared(2), pads=Tensor(np.int64(pads), constant=True))


EXTENDED = [
    conv(declared="unknown", dilations=(), strides=(2, 1)),
    pool("MaxPool", strides=()),
    pool("AveragePool", pads=()),
    pool("LpPool", dilations=()),
    single("Col2Im", attrs={"strides": ()}, x=undeclared(1, 2, 4), image=ints(2, 3), block=ints(1, 2)),
    transposed(output_padding=()),
    transposed(output_shape=(2, 3, 3)),
    pad([[1, 2]]),
]


@pytest.fixture(scope="module")
def ort():
    with running(OrtCpu(Build())) as backend:
        yield backend


def assessed(adapter, case, outcome):
    done = Trial(JudgedCase(case), [(Variant("plain"), outcome)])
    assess(done, adapter)
    return done


def returning(*values):
    return Outcome("ok", {"y": Output("float32", (len(values),), np.float32(values))})


@pytest.mark.parametrize("case", EXTENDED)
def test_an_extension_passes_with_the_result_of_the_case_that_it_means(ort, case):
    done = trial(ort, case)
    assert done.judged.rules
    assert (done.result, len(done.extensions)) == ("pass", 1)


def test_extensions_are_counted_with_their_evidence_when_they_are_taken(ort):
    refused = conv(strides=())
    results = Results()
    tally(results, {"ort-cpu": [trial(ort, case) for case in (*EXTENDED, refused)]})
    counted = results.backends["ort-cpu"].extensions.values()
    assert [extension.count for extension in counted] == [6, 1, 1]
    assert "[1, 2 * num_axes]" in list(counted)[-1].evidence


@pytest.mark.parametrize(
    "case",
    [
        pool("MaxPool", strides=(), pads=(-1, 0)),
        pool("MaxPool", kernel_shape=()),
        transposed(output_shape=(5, 3, 3)),
        transposed(output_shape=(2, 5, 3)),
        pad([[1], [2]]),
        pad([[1, 2, 0]]),
    ],
)
def test_a_case_with_any_other_fault_is_still_invalid(case):
    done = assessed(OrtCpu(Build()), case, returning(0))
    assert (done.result, done.extensions) == ("accepted_invalid", ())


@pytest.mark.parametrize(
    ("outcome", "result"),
    [
        (returning(-3, -2, 0), "wrong_value"),
        (returning(-3, -2), "wrong_shape"),
        (Outcome("crash", signal="SIGSEGV"), "crash"),
    ],
)
def test_an_extension_excuses_neither_a_wrong_result_nor_a_crash(outcome, result):
    assert assessed(OrtCpu(Build()), pad([[1, 0]]), outcome).result == result


@pytest.mark.parametrize(
    ("adapter", "result"),
    [
        (OrtCuda(Build()), "pass"),
        (OrtWebWasm(Build()), "pass"),
        (OnnxBackend(Build(options={"module": "onnxruntime.backend"})), "pass"),
        (OnnxBackend(Build(options={"module": "another.backend"})), "accepted_invalid"),
        (OnnxReference(Build()), "accepted_invalid"),
    ],
)
def test_only_the_runtime_that_states_an_extension_has_it(adapter, result):
    assert assessed(adapter, pad([[1, 0]]), returning(0, -3, -2)).result == result
