import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx_cases import conv, padded_conv, quantise, ramp, rerun_conv, running, single, trial

from convfuzz.corpus.onnx.model import to_model
from convfuzz.harness.adapter.base import Build
from convfuzz.harness.backends.ort.cpu import OrtCpu
from convfuzz.harness.backends.ort.cuda import OrtCuda
from convfuzz.harness.backends.ort.worker.binding import run_bound
from convfuzz.harness.execution.compare import mismatch
from convfuzz.harness.execution.isolation import Run, Worker
from convfuzz.harness.worker.runtime import MemoryFault, Unavailable
from convfuzz.harness.worker.wire import Typed
from convfuzz.oracles import Case, Node, judge
from convfuzz.oracles.model.case import rerun_name


@pytest.fixture(scope="module")
def ort():
    with running(OrtCpu(Build())) as backend:
        yield backend


def run(adapter, request, variant):
    with closing(Worker(adapter.launch())) as worker:
        (outcome,) = worker.run([Run(request, [variant], 10)])
    return outcome


def test_it_says_which_library_was_loaded(ort):
    assert Path(ort.details["library"]).is_file()
    assert ort.details["version"][0].isdigit()
    assert ort.details["provider"] == "CPUExecutionProvider"


@pytest.mark.parametrize(
    "case",
    [
        conv(),
        conv(x=(0, 2, 5, 5)),
        conv(dtype="float16", declared="unknown"),
        padded_conv(),
        quantise("int4"),
        quantise("uint4"),
        single("Flatten", x=ramp(2, 3, dtype="bfloat16")),
        single("Flatten", x=ramp(dtype="bool"), attrs={"axis": 0}),
    ],
)
def test_every_variant_gives_the_right_answer(ort, case):
    done = trial(ort, case)
    assert done.result == "pass"
    assert {outcome.status for _, outcome in done.runs} == {"ok"}
    assert {"unoptimised", "optimised", "threads", "optimised+guard-heap"} <= {each.name for each, _ in done.runs}


def test_a_second_run_has_outputs_of_its_own(ort):
    done = trial(ort, rerun_conv())
    assert done.result == "pass"
    assert {outcome.outputs[rerun_name("y")].shape for _, outcome in done.runs} == {(2, 3, 2, 5)}


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (conv(dtype="float64"), "no Conv kernel"),
        (conv(opset=500), "opset is newer"),
        (single("Im2Col", domain="torch", x=ramp(1, 1, 2, 2), attrs={"kernel_shape": (1, 1)}), "no such operator"),
        (single("MaxPool", x=ramp(1, 1, 2, 2, 2, 2), attrs={"kernel_shape": (1,) * 4}), "three spatial axes"),
        (single("LpPool", x=ramp(1, 1, 2, 2, 2, 2), attrs={"kernel_shape": (1,) * 4}), "three spatial axes"),
    ],
)
def test_a_limit_is_unsupported_every_time(ort, case, reason):
    for _ in range(2):
        done = trial(ort, case)
        assert done.result == "unsupported"
        assert reason in done.reason


def test_an_output_too_large_for_memory_proves_nothing(ort):
    done = trial(ort, conv(pads=(2**20,) * 4))
    assert {outcome.status for _, outcome in done.runs} == {"resource"}


@pytest.mark.parametrize("constant_pads", [True, False])
def test_the_optimised_graph_shows_whether_a_fusion_fired(ort, constant_pads):
    case = padded_conv(constant_pads=constant_pads)
    outcome = run(ort.adapter, ort.adapter.request(case, judge(case)), "fusions")
    assert outcome.fusions == {"Pad+Conv": constant_pads}


@pytest.mark.parametrize(
    "cases",
    [
        [*(padded_conv(strides=(1, stride)) for stride in (1, 2, 3)), conv(opset=13, declared="symbolic")],
        [rerun_conv(), replace(conv(), rerun={"w": ramp(1, 2, 1, 3)})],
    ],
)
def test_bundled_cases_keep_their_own_results(ort, cases):
    assert len({ort.adapter.bundle_key(case)[0] for case in cases}) == 1
    outcome = run(ort.adapter, ort.adapter.bundle(cases), "optimised")
    for index, case in enumerate(cases):
        for name, expected in judge(case).outputs.items():
            assert mismatch(expected, outcome.outputs[f"{index}/{name}"]) is None


class Careless:
    """A real session, after which one bound buffer is tampered with. No release is known to do this itself."""

    def __init__(self, tampered):
        self.session = onnxruntime.InferenceSession(to_model(single("Relu", x=ramp(4))).SerializeToString())
        self.tampered, self.addresses = tampered, {}

    def io_binding(self):
        binding = self.session.io_binding()
        for method in "bind_input", "bind_output":
            setattr(binding, method, self.recording(getattr(binding, method)))
        return binding

    def recording(self, bind):
        def record(name, *arguments):
            if len(arguments) > 1:
                self.addresses[name] = arguments[-1]
            bind(name, *arguments)

        return record

    def run_with_iobinding(self, binding):
        address = self.addresses.get(self.tampered)
        cell = np.ctypeslib.as_ctypes_type(np.uint32).from_address(address) if address else None
        before = cell and cell.value
        self.session.run_with_iobinding(binding)
        if address:
            cell.value = before if self.tampered == "y" else 7


@pytest.mark.parametrize(("tampered", "words"), [("x", "x was changed"), ("y", "never written")])
def test_guards_notice_a_changed_input_and_an_unwritten_output(tampered, words):
    with pytest.raises(MemoryFault, match=words):
        run_bound(Careless(tampered), {"x": Typed("float32", ramp(4).data)}, ["y"], at_end=True)


def test_session_entries_reach_the_runtime():
    options = {"provider": "CPU", "session": {"optimization": {"disable_specified_optimizers": "Pad_Fusion"}}}
    adapter, case = OrtCpu(Build(options=options)), padded_conv()
    outcome = run(adapter, adapter.request(case, judge(case)), "fusions")
    assert outcome.fusions == {"Pad+Conv": False}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"providers": "CUDA"}, "did you mean 'provider'"),
        ({"session": 3}, "must be a table"),
        ({"provider": "Imaginary"}, "has no ImaginaryExecutionProvider"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(Unavailable, match=words), running(OrtCpu(Build(options=options))):
        pass


def test_a_node_that_the_provider_leaves_to_the_cpu_never_passes():
    with (
        pytest.raises(Unavailable, match="does not take this node"),
        running(OrtCpu(Build(options={"provider": "Azure"}))),
    ):
        pass


def test_cuda_runs_without_tf32_or_fallback_or_says_why_not(ort):
    launch = OrtCuda(Build()).launch()
    assert launch.options["provider_options"] == {"use_tf32": "0", "gpu_mem_limit": "4294967296"}
    assert launch.options["session"] == {"session.disable_cpu_ep_fallback": "1"}
    assert not launch.cap_address_space
    if "CUDAExecutionProvider" not in ort.details["providers"]:
        with pytest.raises(Unavailable, match="onnxruntime-gpu"), running(OrtCuda(Build())):
            pass


def test_a_device_runtime_is_imported_only_after_the_fork(tmp_path):
    (tmp_path / "onnxruntime.py").write_text("import os\nraise ImportError(f'child of {os.getppid()}.')")
    with (
        pytest.raises(Unavailable, match="child of") as stop,
        running(OrtCuda(Build(env={"PYTHONPATH": str(tmp_path)}))),
    ):
        pass
    assert f"child of {os.getpid()}." not in str(stop.value)


def test_a_device_gets_no_credit_for_what_the_cpu_folds():
    case = single("Conv", x=ramp(1, 1, 2, constant=True), w=ramp(1, 1, 1, constant=True))
    adapter = OrtCuda(Build())
    assert {variant.optimised for variant in adapter.variants(case, judge(case))} == {False}
    assert [variant.name for variant in adapter.variants(conv(), judge(conv()))][:2] == ["unoptimised", "optimised"]


def test_transposed_convolutions_promise_rejections_that_the_specification_does_not(ort):
    tensors = {"x": ramp(1, 1, 2, 2), "w": ramp(1, 1, 2, 2)}
    no_pads = Case((Node("ConvTransposeWithDynamicPads", ("x", "w"), domain="com.microsoft"),), tensors, 13)
    empty = single("ConvTranspose", x=ramp(1, 1, 0), w=ramp(1, 1, 2), attrs={"output_shape": (2,)})
    for case in no_pads, empty:
        assert ort.adapter.promise(case, judge(case))
        assert trial(ort, case).runs[0][1].status == "rejected"
