"""Faults are planted in a wrapper of the real onnxruntime, as a user of `onnx:MODULE` would write one."""

from dataclasses import replace

import pytest
from onnx_cases import conv, execute, ramp, reproducers, rerun_conv, running, single, trial

from convfuzz.harness.adapter.base import Build
from convfuzz.harness.backends.onnx.adapter import OnnxBackend
from convfuzz.harness.worker.runtime import Unavailable

WRAPPER = """
import collections, ctypes, os
import numpy as np, onnx.backend.base, onnxruntime

onnxruntime.set_default_logger_severity(4)


class Prepared:
    def __init__(self, model):
        self.model = model
        self.fault = 0 if os.path.exists(__file__ + ".fixed") else model.opset_import[0].version
        self.runs = 0

    def run(self, inputs):
        fault, x = self.fault, inputs[0]
        self.runs += 1
        if fault == 7:
            raise NotImplementedError("too old")
        if fault == 8:
            from onnx.backend.test.runner import BackendIsNotSupposedToImplementIt

            raise BackendIsNotSupposedToImplementIt("too odd")
        if fault == 9:
            raise [][0]
        if fault == 10:
            return [x]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(self.model.SerializeToString(), options)
        (y,) = session.run(None, {value.name: data for value, data in zip(self.model.graph.input, inputs)})
        if fault == 11 and self.runs == 2:
            y.flat[-1] += 1
        if fault == 12:
            x.flat[0] += 1
        if fault == 13:
            ctypes.string_at(x.ctypes.data + x.nbytes, 1)
        if fault == 14:
            os.abort()
        while fault == 15:
            pass
        if fault == 16:
            y = y.astype(np.float64)
        if fault == 17:
            y = y * np.float32(1 + 2**-20)
        return {20: {"y": y}, 21: collections.namedtuple("Outputs", "y")(y), 22: y}.get(fault, [y])
"""
FUNCTION = "prepare = Prepared"


def adapter(folder, text, name="my backend.py", **options):
    (folder / name).write_text(text)
    return OnnxBackend(Build(options={"module": str(folder / name), **options}))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("backend")


@pytest.fixture(scope="module")
def planted(folder):
    with running(adapter(folder, WRAPPER + FUNCTION, deadline=1)) as backend:
        yield backend


@pytest.mark.parametrize("opset", [19, 20, 21, 22])
def test_outputs_may_be_a_list_a_dict_a_named_tuple_or_bare(planted, opset):
    assert trial(planted, conv(opset=opset)).result == "pass"


@pytest.mark.parametrize(
    "case",
    [
        conv(opset=7),
        conv(opset=8),
        conv(dtype="float64"),
        single("Flatten", x=ramp(2, 2, dtype="bfloat16")),
        single("MaxPool", x=ramp(1, 1, 2, 2, 2, 2), attrs={"kernel_shape": (1,) * 4}),
    ],
)
def test_declining_and_the_wrapped_runtimes_limits_are_unsupported(planted, case):
    assert trial(planted, case).result == "unsupported"


def test_the_wrapped_runtimes_rejection_has_its_class(planted):
    done = trial(planted, conv(w=(3, 5, 2, 2)))
    assert (done.result, done.rejection[0]) == ("pass", "shape")


@pytest.mark.parametrize(
    ("case", "kind"),
    [
        (conv(opset=9), "refused_valid"),
        (conv(opset=9, w=(3, 5, 2, 2)), "error_class"),
        (conv(opset=10), "wrong_shape"),
        (conv(opset=10, w=(3, 5, 2, 2)), "accepted_invalid"),
        (replace(rerun_conv(), opset=11), "wrong_value"),
        (conv(opset=12), "memory"),
        (conv(opset=13), "memory"),
        (conv(opset=14), "crash"),
        (conv(opset=15), "hang"),
        (conv(opset=16), "wrong_dtype"),
    ],
)
def test_a_planted_fault_is_found_and_its_reproducer_fails_until_it_is_fixed(planted, folder, tmp_path, case, kind):
    variant = "guard-end" if kind == "memory" else "plain"
    assert trial(planted, case, variant=variant).result == kind
    script = reproducers(planted, case, kind, variant)["repro.py"]
    assert str(folder) not in script
    assert execute(script.replace("_later(10,", "_later(0.2,"), tmp_path).returncode not in (0, 125)
    fixed = folder / "my backend.py.fixed"
    fixed.touch()
    try:
        result = execute(script, folder)
    finally:
        fixed.unlink()
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "entry",
    [
        "class Mine(onnx.backend.base.Backend):\n    prepare = classmethod(lambda cls, model: Prepared(model))",
        "class Backend:\n    def prepare(self, model):\n        return Prepared(model)",
    ],
)
def test_prepare_may_belong_to_a_class_in_a_file_that_has_a_librarys_name(tmp_path, entry):
    with running(adapter(tmp_path, WRAPPER + entry, "onnxruntime.py")) as backend:
        assert backend.adapter.name == "onnx:onnxruntime"
        assert trial(backend, conv()).result == "pass"


ON_CUDA = """
class Backend(onnx.backend.base.Backend):
    supports_device = classmethod(lambda cls, device: device.startswith("CUDA"))

    @classmethod
    def is_compatible(cls, model, device="CPU"):
        return device.startswith("CUDA") and model.opset_import[0].version != 14

    @classmethod
    def prepare(cls, model, device="CPU"):
        assert device.startswith("CUDA")
        return Prepared(model)
"""


@pytest.mark.parametrize(("options", "device"), [({}, "CUDA"), ({"device": "CUDA:1"}, "CUDA:1")])
def test_a_backend_is_asked_about_the_device_and_the_model_and_is_told_the_device(tmp_path, options, device):
    with running(adapter(tmp_path, WRAPPER + ON_CUDA, **options)) as backend:
        assert backend.details["device"] == device
        assert trial(backend, conv()).result == "pass"
        assert "is_compatible" in trial(backend, conv(opset=14)).reason
        assert f"{device!r})" in reproducers(backend, conv(), "wrong_value", "plain")["repro.py"]


def test_a_backend_that_denies_the_wanted_device_is_unavailable(tmp_path):
    denying = adapter(tmp_path, WRAPPER + ON_CUDA, device="CPU")
    with pytest.raises(Unavailable, match="supports_device is false for 'CPU'"), running(denying):
        pass


def test_a_transforms_rounding_is_right_once_it_is_declared(planted, tmp_path):
    rounding, wrong = conv(opset=17), replace(rerun_conv(), opset=11)
    assert trial(planted, rounding).result == "wrong_value"
    with running(adapter(tmp_path, WRAPPER + FUNCTION, arithmetic="transform")) as backend:
        assert [trial(backend, case).result for case in (rounding, wrong)] == ["pass", "wrong_value"]


@pytest.mark.parametrize(
    ("options", "words"),
    [({"deadline": 0}, "option deadline must be a positive"), ({"arithmetic": "tf23"}, "did you mean 'tf32'")],
)
def test_a_bad_option_is_named_at_the_launch_where_a_command_expects_it(tmp_path, options, words):
    sketch = adapter(tmp_path, "", **options)
    with pytest.raises(Unavailable, match=words):
        sketch.launch()


def test_an_installed_module_comes_before_one_in_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "onnxruntime.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    with running(OnnxBackend(Build(options={"module": "onnxruntime.backend"}))) as backend:
        assert trial(backend, conv()).result == "pass"
        assert "unknown rank" in trial(backend, conv(declared="unknown")).reason


@pytest.mark.parametrize(
    ("text", "words"),
    [(None, "has no module mine"), ("", "needs a function prepare"), ("\n1 / 0", r"ZeroDivisionError.*line 2")],
)
def test_a_module_that_cannot_serve_says_why(tmp_path, monkeypatch, text, words):
    if text is not None:
        (tmp_path / "mine.py").write_text(text)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Unavailable, match=words), running(OnnxBackend(Build(options={"module": "mine"}))):
        pass
