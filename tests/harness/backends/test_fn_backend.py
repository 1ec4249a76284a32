"""A kernel author's functions as a backend. Faults are planted in wrappers of the correct ones in numpy_kernels.py."""

import os
import shutil
import subprocess
import sys
from collections import Counter
from types import ModuleType

import numpy as np
import numpy_kernels
import pytest
from faulty import convfuzz, results_in
from onnx_cases import conv, execute, ints, ramp, reproducers, running, single, trial

from convfuzz.harness.adapter import Build
from convfuzz.harness.backends.fn import adapter
from convfuzz.harness.backends.fn.calls import ROWS
from convfuzz.harness.backends.fn.worker.finding import functions_in
from convfuzz.harness.backends.fn.worker.signatures import parameters_of
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.triage.entries import Entries
from convfuzz.harness.triage.identify.pending import PendingFailure
from convfuzz.harness.triage.triager import Triager
from convfuzz.harness.worker.runtime import Unavailable
from convfuzz.oracles import Case, Node
from convfuzz.strategies.batches import draw_batch

PLANTED = """
import ctypes, os
import numpy as np

print("imported")

def conv2d(x, w, b, stride):
    import numpy_kernels

    print("called")
    fault = stride[0] if os.environ.get("FAULTS") == "on" and not os.path.exists("fixed") else 0
    y = numpy_kernels.conv2d(x, w, b, stride, (0, 0), (1, 1), 1) if stride[1] else x
    if fault == 2:
        raise NotImplementedError("no such tile")
    if fault == 3:
        return {}["tile"]
    if fault == 4:
        w *= 2
    if fault == 5:
        ctypes.string_at(x.ctypes.data + x.nbytes, 1)
    if fault == 6:
        os.abort()
    if not stride[1] and not fault:
        raise ValueError("stride must be positive")
    return {7: y + 1, 8: y[0], 9: y.astype(np.float64), 10: y.tolist(), 11: None}.get(fault, y)
"""


def functions(file, text=None, env=None, **options):
    if text is not None:
        file.write_text(text)
    return running(adapter.Functions(Build(env=env or {}, options={"module": str(file), **options})))


def results_of(backend, count):
    """Of cases that are drawn as a campaign draws them."""
    cases = draw_batch(1, 0, count, [(op,) for op in ROWS], None, [backend.limits.usual])
    trials = backend.examine(list(map(JudgedCase, cases)))
    assert Counter(each.result for each in trials)["pass"] > 0.95 * count
    assert not [(each.judged.case, each.result) for each in trials if each.failures or each.result == "harness_error"]
    return {backend.adapter.call(each.judged.case, each.judged.verdict).name for each in trials if each.is_judged}


def findings_in(backend, *cases):
    triager = Triager(backend, Entries(backend, []), [])
    for done in (trial(backend, case) for case in cases):
        triager.conclude(PendingFailure.of(backend.spec, done.judged, done.failures[0], False, ""))
    return [each.finding for each in triager.found]


def test_correct_kernels_pass_and_decline_next_to_nothing(tmp_path):
    with functions(numpy_kernels.__file__) as backend:
        assert results_of(backend, 250) == {name for name in dir(numpy_kernels) if name in backend.details}


def test_shorter_signatures_get_only_what_they_can_express(tmp_path):
    text = """
import numpy_kernels as k

def conv2d(x, w, padding=0, block=32):
    return k.conv2d(x, w, None, (1, 1), (padding + 0,) * 2, (1, 1), block // 32)

conv_transpose1d = lambda x, w, b, s: k.conv_transpose1d(x, w, b, s, (0,), (0,), 1, (1,))
max_pool2d = lambda x, size: k.max_pool2d(x, size, size, (0, 0), (1, 1), False)
avg_pool2d = lambda x, size, s, p: k.avg_pool2d(x, size, s, p, False, True)
pad = lambda *args: (lambda x, amounts: k.pad(x, amounts, "constant", 0))(*args)
"""
    with functions(tmp_path / "short.py", text, folders=[os.path.dirname(numpy_kernels.__file__)]) as backend:
        assert results_of(backend, 80) == {"conv2d", "conv_transpose1d", "max_pool2d", "avg_pool2d", "pad"}
        assert backend.details["conv2d"].endswith("padding) on NumPy arrays, with one number for all axes")
        assert backend.details["pad"] == "pad(input, pad) on NumPy arrays"


def test_a_helper_with_one_of_torchs_names_is_told_how_to_stay_out(tmp_path):
    with functions(tmp_path / "mine.py", "def pad(x, width):\n    return x.reshape(width + 1)") as backend:
        (finding,) = findings_in(backend, single("Pad", x=ramp(1), pads=ints(0, 1)))
    assert (
        "not meant as torch's pad(input, pad, mode, value), list the functions to test in __all__" in finding.workaround
    )


@pytest.mark.parametrize(
    ("function", "given"),
    [
        (lambda a, b, c, d: 0, "input weight bias stride"),
        (lambda x, k, b=None, s=2, rate=0: 0, "input weight bias stride padding"),
        (lambda x, w, strides, pad, bias=None: 0, "input weight stride padding bias"),
        (lambda x, w, tile=8, stride=1, *, groups=1, out=None, **more: 0, "input weight stride= groups="),
        (lambda x, *rest: 0, "input weight bias stride padding dilation groups"),
        (lambda x: 0, "no parameter for weight"),
        (lambda x, w, *, scratch: 0, "nothing can be given for its parameter scratch"),
    ],
)
def test_a_parameter_gets_the_argument_of_its_name_or_else_of_its_place(function, given):
    if given.startswith("no"):
        with pytest.raises(Unavailable, match=given):
            parameters_of("conv2d", function)
    else:
        assert [each.argument + "=" * each.by_keyword for each in parameters_of("conv2d", function)] == given.split()


def test_what_a_module_only_imports_to_use_is_not_tested():
    def of_torch(): ...

    of_torch.__module__ = "torch.nn.functional"
    module = ModuleType("mine")
    vars(module).update(pad=np.pad, unfold=of_torch)
    assert list(functions_in(module, {})) == ["unfold"]
    vars(module).update(conv1d=numpy_kernels.conv1d, fold=numpy_kernels.fold)
    assert list(functions_in(module, {})) == ["conv1d", "fold"]
    module.__all__ = ["conv1d", "unfold"]
    assert list(functions_in(module, {})) == ["conv1d", "unfold"]


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("\nimport json; json.loads('')", {}, r"JSONDecodeError.*mine\.py, line 2"),
        ("def fast_conv2d(x, w): ...", {}, "no function to test; .* `conv2d = fast_conv2d`"),
        ("", {"arrays": "nunpy"}, "option arrays cannot be 'nunpy'; did you mean 'numpy'"),
    ],
)
def test_a_module_that_cannot_serve_says_why(tmp_path, text, options, words):
    with pytest.raises(Unavailable, match=words), functions(tmp_path / "mine.py", text, **options):
        pass


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my project")
    shutil.copy(numpy_kernels.__file__, folder)
    (folder / "my kernels.py").write_text(PLANTED)
    return folder


@pytest.fixture(scope="module")
def planted(project):
    (project / "my kernels.py").write_text(PLANTED + "SUPPORTS = {'only': ['valid', 'adversarial']}")
    with functions(project / "my kernels.py", env={"FAULTS": "on"}) as backend:
        yield backend


@pytest.mark.parametrize(
    ("strides", "kind", "words"),
    [
        ((2, 1), "unsupported", "conv2d declines: no such tile"),
        ((3, 1), "refused_valid", "KeyError: 'tile'\n(my kernels.py, line 16: return {}[\"tile\"])"),
        ((4, 1), "memory", "input w was changed"),
        ((5, 1), "memory", "SIGSEGV"),
        ((6, 1), "crash", "SIGABRT"),
        ((8, 1), "wrong_shape", ""),
        ((9, 1), "wrong_dtype", ""),
        ((10, 1), "wrong_dtype", ""),
        ((11, 1), "wrong_dtype", ""),
        ((1, 0), "accepted_invalid", ""),
    ],
)
def test_a_fault_shows_in_a_script_on_another_machine_until_it_is_fixed(planted, tmp_path, strides, kind, words):
    case, variant = conv(strides=strides), "guard-end" if words == "SIGSEGV" else "plain"
    done = trial(planted, case, variant=variant)
    assert done.result == kind
    assert words in done.runs[-1][1].message
    if kind in ("unsupported", "wrong_dtype"):
        return
    script = reproducers(planted, case, kind, variant)["repro.py"]
    assert execute(script, tmp_path).returncode not in (0, 125)
    if kind in ("refused_valid", "accepted_invalid"):
        (tmp_path / "fixed").touch()
        assert execute(script, tmp_path).returncode == 0


def test_a_campaign_needs_no_runtime_and_speaks_of_the_function(project, tmp_path):
    for runtime in "torch", "onnxruntime":
        (tmp_path / f"{runtime}.py").write_text("open(__file__ + '.imported', 'w'); raise ImportError")
    here = shutil.copytree(project, tmp_path / "a project")
    (here / "lib").mkdir()
    (here / "my kernels.py").write_text(PLANTED.replace("fault = stride[0]", "fault = 7 * (stride[0] > 1)"))
    (here / "pyproject.toml").write_text(
        f"[tool.convfuzz.backends.mine]\nspec = 'fn:my kernels.py'\nenv = {{FAULTS = 'on', LIB = '{here}/lib'}}"
    )
    flags = "--backend", "mine", "--op", "conv2d", "--cases", 12, "--seed", 1, "-n", 1, "--out", "out"
    done = convfuzz("run", *flags, cwd=here, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert done.returncode == 1, done.stderr
    assert not list(tmp_path.glob("*.imported"))
    assert "--op leaves out" not in done.stdout
    assert "conv2d returns values that are off by 1 with stride ≥ 2\n" in done.stdout
    assert "conv2d(x, w, b=None, stride=(2, 1)) with x: float32[1, 1, 1, 1]" in done.stdout

    (finding,) = results_in(here / "out")["findings"]
    in_place, elsewhere = here / "out" / finding["path"] / "repro.py", tmp_path / "elsewhere"
    assert str(tmp_path) not in in_place.read_text()
    elsewhere.mkdir()

    def run(script, **env):
        command = [sys.executable, script]
        return subprocess.run(command, cwd=elsewhere, env=os.environ | env, capture_output=True, text=True)

    copy = shutil.copy(in_place, elsewhere)
    lacking = run(copy)
    assert (lacking.returncode, "set LIB for this machine" in lacking.stderr) == (125, True)
    assert run(copy, LIB="mine").returncode == 1
    (here / "numpy_kernels.py").write_text("import not_installed")
    assert run(in_place).returncode == 125
    shutil.copy(numpy_kernels.__file__, here)
    (here / "fixed").touch()
    assert run(in_place).returncode == 0


def test_a_transforms_rounding_is_one_cause_that_names_the_option_and_hides_no_other(tmp_path):
    text = "def conv2d(x, w, b):\n    return (x * w * (1 + 2**-20) + (0 if b is None else 2 * b)).astype(x.dtype)"
    rounds, other = (conv((1, 1, size, size), (1, 1, 1, 1)) for size in (2, 3))
    biased = single("Conv", **other.tensors, bias=ramp(1))
    with functions(tmp_path / "mine.py", text) as backend:
        rounding, wrong = findings_in(backend, rounds, other, biased)
    assert rounding.summary == "conv2d rounds more than a direct sum may"
    assert "set the option arithmetic" in rounding.workaround
    assert wrong.summary.endswith("with a bias")
    with functions(tmp_path / "mine.py", arithmetic="transform") as backend:
        assert [trial(backend, case).result for case in (rounds, biased)] == ["pass", "wrong_value"]


def test_beside_a_gpu_each_worker_imports_the_module_itself(tmp_path, monkeypatch):
    """An import may start CUDA, which a fork cannot use."""
    monkeypatch.setattr(adapter, "has_nvidia_driver", lambda: True)
    text = "import os\nIMPORTER = os.getpid()\ndef conv2d(x, w):\n    return x * w + (os.getpid() != IMPORTER)"
    with functions(tmp_path / "mine.py", text) as backend:
        assert trial(backend, conv((1, 1, 2, 2), (1, 1, 1, 1))).result == "pass"


def test_a_function_that_fails_on_arrays_gets_tensors(tmp_path):
    text = "from torch.nn.functional import max_pool2d\nSUPPORTS = {'dtypes': ['bfloat16']}"
    with functions(tmp_path / "mine.py", text, env={"CUDA_VISIBLE_DEVICES": ""}) as backend:
        assert backend.details["max_pool2d"].endswith("on torch tensors")
        pool = Node("MaxPool", ("x",), ("y", "indices"), {"kernel_shape": (2, 2)})
        assert trial(backend, Case((pool,), {"x": ramp(2, 2, 3, 3, dtype="bfloat16")}, 22)).result == "pass"
