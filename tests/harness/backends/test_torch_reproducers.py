"""A reproducer fails on torch as it is, and passes once the call is put right."""

import multiprocessing
from dataclasses import replace

import numpy as np
import pytest
from torch_cases import DEFECTS, case_of, counting, in_style, ints

from convfuzz.harness.adapter.base import Build, Symptom, Variant
from convfuzz.harness.adapter.cache import cache_folder
from convfuzz.harness.adapter.outcome import Outcome, Output
from convfuzz.harness.backends.torch.adapter import TorchMeta
from convfuzz.harness.backends.torch.compiled import TorchCompile
from convfuzz.harness.backends.torch.cpu import TorchCpu
from convfuzz.harness.backends.torch.cuda import TorchCuda
from convfuzz.harness.backends.torch.worker.steps import placement
from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.oracles import Case, Node, Tensor

REFUSE = "def refuse(*args, **options): raise RuntimeError('kernel size should be greater than zero')\n"
FIXES = {
    "circular pad": f"{REFUSE}F.pad = refuse",
    "reflect gradient": "F.pad = lambda x, *args, **options: x[:, :0]",
    "max_pool1d": f"{REFUSE}F.max_pool1d = refuse",
    "lp_pool1d": "F.lp_pool1d = lambda *args, **options: torch.tensor([[[5**0.5, 3]]])",
    "unfold": "F.unfold = lambda *args, **options: torch.zeros(1, 2, 1)",
    "fold": f"{REFUSE}F.fold = refuse",
    "pixel_unshuffle": "F.pixel_unshuffle = lambda x, size: x.reshape(0, 4, 1, 1)",
    "oneDNN empty kernel": f"{REFUSE}F.conv2d = refuse",
    "meta output_padding": f"{REFUSE}F.conv_transpose1d = refuse",
    "compiled gradient": "torch.compile = lambda model, **options: model",
}

# The TestCase stands in for PyTorch's own, which needs packages that only its developers have.
RUNNER = """
import sys, types, unittest
import torch

class TestCase(unittest.TestCase):
    def assertEqual(self, actual, expected, **tolerance):
        if isinstance(actual, torch.Tensor):
            return torch.testing.assert_close(actual, expected, equal_nan=True, **tolerance)
        return super().assertEqual(actual, expected)

def run_tests():
    suite = unittest.defaultTestLoader.loadTestsFromTestCase(scope["TestRegression"])
    result = unittest.TextTestRunner().run(suite)
    sys.exit(not (result.testsRun and result.wasSuccessful()))

stand_in = types.SimpleNamespace(TestCase=TestCase, run_tests=run_tests)
sys.modules["torch.testing._internal.common_utils"] = stand_in
exec(patch, {"torch": torch, "F": torch.nn.functional})
scope = {"__name__": "__main__"}
exec(source, scope)
"""


def status_of(source, patch=""):
    """Run a script in a process of its own, forked from one that has imported torch."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "torch.fx.experimental.symbolic_shapes"])
    process = context.Process(target=exec, args=(RUNNER, {"source": source, "patch": patch}))
    process.start()
    process.join()
    return process.exitcode


@pytest.fixture(scope="module")
def backends():
    running = {}

    def get(adapter):
        if adapter not in running:
            running[adapter] = Backend(adapter.name, adapter(Build()))
            running[adapter].start()
        return running[adapter]

    yield get
    for backend in running.values():
        backend.close()


def scripts_of(backend, case, variant, kind):
    judged = JudgedCase(case)
    failure = backend.probe(judged, variant=variant).failure(kind)
    symptom = Symptom(kind, failure.variant, failure.outcome, "A summary\nof two lines", backend.details)
    return backend.adapter.reproducers(case, judged.verdict_under(failure.variant.arithmetic), symptom)


@pytest.mark.parametrize("name", [name for name, defect in DEFECTS.items() if defect.adapter in (TorchCpu, TorchMeta)])
def test_scripts_fail_until_the_defect_is_fixed(backends, name):
    adapter, variant, kind, case = DEFECTS[name]
    scripts = scripts_of(backends(adapter), case, variant, kind)
    assert scripts.keys() == {"repro.py", "regression_test.py"}
    for source in scripts.values():
        assert "convfuzz" not in source
        assert status_of(source) != 0
        assert status_of(source, FIXES[name]) == 0


@pytest.mark.extras
def test_the_compiled_gradient_defect_is_found_and_reproduced(backends, tmp_path):
    name = "compiled gradient"
    adapter, variant, kind, case = DEFECTS[name]
    source = scripts_of(backends(adapter), case, variant, kind)["repro.py"]
    cache = cache_folder("torch-compile")
    places = {"TMPDIR": str(cache), "TORCHINDUCTOR_CACHE_DIR": str(tmp_path), "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    assert status_of(source, f"import os, tempfile; os.environ.update({places}); tempfile.tempdir = None") == 1
    assert status_of(source, FIXES[name]) == 0


def claimed(adapter, case, variant, kind, status="ok"):
    """The scripts for a fault that torch does not have."""
    symptom = Symptom(kind, Variant(variant), Outcome(status), "", {})
    return adapter(Build()).reproducers(case, JudgedCase(case).verdict, symptom)


REAL = Tensor(np.random.default_rng(0).normal(size=(2, 2, 5, 4)).astype(np.float32), layout="channels_last")
CONV = case_of("Conv", {"pads": (1, 0, 2, 1)}, x=REAL, w=counting(3, 2, 2, 2, layout="strided"), upstream=counting(7))
NARROW = case_of("Pad", x=counting(2, 3, dtype="bfloat16", layout="offset"), pads=ints(0, 1, 0, 1))
EMPTY = case_of("Pad", x=counting(0, 3, layout="strided"), pads=ints(0, 1, 0, 1))
OFF_BY_ONE = "real = F.pad; F.pad = lambda *args, **options: real(*args, **options) + 1"


@pytest.mark.parametrize(
    ("case", "variant", "kind", "status", "fault"),
    [
        (CONV, "native+gradients+threads", "wrong_value", "ok", OFF_BY_ONE),
        (CONV, "onednn+guard-end", "memory", "crash", "import os; F.conv2d = lambda *args, **options: os.abort()"),
        (NARROW, "native", "wrong_dtype", "ok", "real = F.pad; F.pad = lambda *args: real(*args).float()"),
        (NARROW, "native", "memory", "memory", "real = F.pad; F.pad = lambda x, pads: (real(x, pads), x.neg_())[0]"),
        (EMPTY, "native+guard-start", "wrong_shape", "ok", "F.pad = lambda x, pads: x"),
    ],
)
def test_scripts_pass_on_sound_kernels_and_catch_a_planted_fault(case, variant, kind, status, fault):
    for source in claimed(TorchCpu, case, variant, kind, status).values():
        assert status_of(source) == 0
        assert status_of(source, fault) != 0


def test_a_script_adds_up_the_gradients_of_tied_maxima():
    case = case_of("MaxPool", {"kernel_shape": (2,)}, x=Tensor(np.zeros((1, 1, 2), np.float32)), upstream=counting(1))
    ones = {"y": np.zeros((1, 1, 1), np.float32), "gradient: x": np.ones((1, 1, 2), np.float32)}
    outcome = Outcome("ok", {name: Output("float32", values.shape, values) for name, values in ones.items()})
    symptom = Symptom("wrong_value", Variant("native+gradients"), outcome, "", {})
    for source in TorchCpu(Build()).reproducers(case, JudgedCase(case).verdict, symptom).values():
        assert status_of(source) == 0
        assert status_of(source, "F.max_pool1d = lambda x, *args, **options: x.sum(-1, keepdim=True)") != 0


@pytest.mark.parametrize(
    ("derivative", "wrong", "fault"),
    [
        (
            "forward_over_reverse",
            "second-order gradient: x",
            "f = torch.autograd.forward_ad; m = f.make_dual; f.make_dual = lambda x, t: m(x, -t)",
        ),
        (
            "second",
            "second-order gradient: w",
            "g = torch.autograd.grad\ntorch.autograd.grad = lambda *a, **o: [t + (len(a[1]) > 2) for t in g(*a, **o)]",
        ),
    ],
)
def test_a_script_checks_the_further_derivative_that_was_wrong(derivative, wrong, fault):
    case = in_style(CONV, derivative=derivative, module=True)
    verdict = JudgedCase(case).verdict
    outcome = Outcome("ok", {wrong: Output("float32", ())})
    symptom = Symptom("wrong_value", Variant("native+gradients"), outcome, "", {})
    source = TorchCpu(Build()).reproducers(case, verdict, symptom)["repro.py"]
    assert (status_of(source), status_of(source, fault)) == (0, 1)


def test_a_script_for_a_hang_gives_up():
    source = claimed(TorchCpu, NARROW, "native", "hang", "hang")["repro.py"]
    hang = "import faulthandler as f, time; real = f.dump_traceback_later\n"
    hang += "f.dump_traceback_later = lambda _, exit: real(0.1, exit=exit); F.pad = lambda *args: time.sleep(60)"
    assert (status_of(source), status_of(source, hang)) == (0, 1)


def test_a_script_for_the_decompositions_runs():
    case = replace(CONV, nodes=(replace(CONV.nodes[0], attrs={}),))
    assert status_of(claimed(TorchCompile, case, "decomposed+gradients", "wrong_value")["repro.py"]) == 0


SYMBOLIC = replace(counting(1, 2, 11, 11), declared="symbolic")
ADAPTIVE = case_of("AdaptiveAvgPool", {"output_size": (4, 4)}, domain="torch", x=counting(1, 2, 11, 11))
TWICE = replace(case_of("MaxPool", {"kernel_shape": (2, 3)}, x=SYMBOLIC), rerun={"x": counting(3, 2, 7, 9)})
WEIGHTS = {
    name: replace(counting(*shape), constant=True) for name, shape in {"w": (3, 2, 2, 2), "k": (3, 1, 1)}.items()
}
FOLDED = Case((Node("Conv", ("x", "w"), ("t",)), Node("Mul", ("t", "k"))), {"x": REAL, **WEIGHTS}, 22)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (in_style(ADAPTIVE, symbolic_arguments=True), "compiled(x, 4)"),
        (TWICE, "compiled(second_x)"),
        (in_style(FOLDED, frozen=True), "torch.nn.Parameter(k, requires_grad=False)"),
    ],
    ids=["arguments", "second run", "frozen"],
)
def test_a_compiled_script_passes_sizes_and_weights_as_its_case_says(case, words):
    source = claimed(TorchCompile, case, "inductor", "wrong_value")["repro.py"]
    assert words in source
    assert f"dynamic={not case.style.frozen}" in source
    no_inductor = "import sys, unittest.mock as m; sys.modules['torch._inductor'] = m.MagicMock()\n"
    assert status_of(source, no_inductor + FIXES["compiled gradient"]) == 0


@pytest.mark.extras
def test_lowering_alone_shows_what_a_compilation_does(backends):
    def probe(case, variant="lowered"):
        return backends(TorchCompile).probe(JudgedCase(case), variant=variant)

    assert probe(DEFECTS["compiled gradient"].case, "lowered+gradients").result == "wrong_value"
    assert (probe(ADAPTIVE).result, probe(in_style(ADAPTIVE, symbolic_arguments=True)).result) == (
        "pass",
        "refused_valid",
    )
    twice, folded = probe(TWICE), probe(in_style(FOLDED, frozen=True))
    assert (twice.result, twice.runs[-1][1].outputs["second run: y"].shape) == ("pass", (3, 2, 6, 7))
    assert (folded.result, folded.runs[-1][1].fusions["binary folding"]) == ("pass", True)


def test_a_cuda_script_tells_a_dead_context_from_a_refusal():
    invalid = case_of("Conv", {"strides": (0,)}, x=counting(1, 1, 4), w=counting(1, 1, 2))
    for source in claimed(TorchCuda, invalid, "cudnn", "crash", "crash").values():
        on_cpu = source.replace('.to("cuda")', "")
        assert status_of(on_cpu, "torch.cuda.synchronize = lambda: None") == 0
        assert status_of(on_cpu, f"{REFUSE}torch.cuda.synchronize = refuse") != 0


@pytest.mark.parametrize("layout", ["channels_last", "strided", "offset"])
@pytest.mark.parametrize("shape", [(2, 2, 1), (2, 3, 1, 1), (0, 2, 2)])
def test_a_script_lays_its_input_out_as_the_worker_does(shape, layout):
    source = claimed(TorchCpu, case_of("Relu", x=counting(*shape, layout=layout)), "native", "wrong_value")["repro.py"]
    _, strides, offset = placement(shape, layout)
    assert status_of(f"{source}\nassert (x.stride(), x.storage_offset()) == {strides, offset}") == 0


def test_a_script_for_a_misleading_error_wants_other_words():
    invalid = case_of("Conv", {"strides": (0,)}, x=counting(1, 1, 4), w=counting(1, 1, 2))
    for name, words in ("RuntimeError", "could not create a descriptor"), ("ZeroDivisionError", "division by zero"):
        symptom = Symptom("error_class", Variant("native"), Outcome("rejected", message=f"{name}: {words}"), "", {})
        source = TorchCpu(Build()).reproducers(invalid, JudgedCase(invalid).verdict, symptom)["repro.py"]
        fault = f"def refuse(*args, **options): raise {name}({words!r})\nF.conv1d = refuse"
        assert (status_of(source), status_of(source, fault)) == (0, 1)


def test_a_cuda_script_turns_tf32_off():
    source = claimed(TorchCuda, CONV, "cudnn+gradients", "wrong_value")["repro.py"]
    on_cpu = source.replace('.to("cuda")', "").replace("torch.cuda.synchronize()", "")
    precisions = "torch.backends.cudnn.conv.fp32_precision, torch.backends.cuda.matmul.fp32_precision"
    assert on_cpu != source
    assert status_of(f"{on_cpu}\nassert 'tf32' not in ({precisions})") == 0
