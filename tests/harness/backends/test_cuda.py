"""What the CUDA adapters decide without a device. Their scripts run here with the CPU in its place."""

import pytest
from onnx_cases import conv, execute, ramp, running, single, trial

from convfuzz.harness.adapter import Build, Outcome, Symptom, Variant
from convfuzz.harness.backends.ort.configuration import Setup
from convfuzz.harness.backends.ort.cpu import OrtCpu
from convfuzz.harness.backends.ort.cuda import OrtCuda
from convfuzz.harness.backends.torch.cuda import TorchCuda
from convfuzz.harness.execution import deaths
from convfuzz.harness.worker.runtime import Unavailable
from convfuzz.oracles import judge

each_adapter = pytest.mark.parametrize("adapter", [TorchCuda(Build()), OrtCuda(Build())], ids=lambda each: each.name)


@each_adapter
def test_only_a_variant_that_turns_tf32_on_gets_its_bound(adapter):
    for variant in adapter.variants(conv(), judge(conv())):
        script = adapter.reproducers(conv(), judge(conv()), Symptom("wrong_value", variant, Outcome("ok"), "", {}))
        compile(script["repro.py"], "repro.py", "exec")
        is_off = "cudnn.allow_tf32 = False" in script["repro.py"] or "'use_tf32': '0'" in script["repro.py"]
        assert variant.arithmetic.tf32 != is_off, variant.name
        assert not variant.arithmetic.narrow


@each_adapter
@pytest.mark.parametrize(
    ("kernels", "transforms"),
    [(["implicit_convolve_sgemm"], False), (["nchwToNhwc", "winogradForwardData4x4"], True), ([], True)],
)
def test_a_transforms_bound_is_only_for_a_kernel_that_may_be_one(adapter, kernels, transforms):
    on_cudnn = adapter.variants(conv(), judge(conv()))[1]
    arithmetic = adapter.arithmetic(conv(), on_cudnn, Outcome("ok", paths=tuple(kernels)))
    assert (arithmetic.transform, arithmetic.large_tiles) == (transforms, False)


@each_adapter
@pytest.mark.parametrize("kernels", [("winogradForwardData9x9_5x5",), ()])
def test_winograd_for_5x5_filters_has_large_tiles(adapter, kernels):
    case = conv(x=(1, 1, 6, 6), w=(1, 1, 5, 5))
    assert adapter.arithmetic(case, adapter.variants(case, judge(case))[1], Outcome("ok", paths=kernels)).large_tiles


@each_adapter
@pytest.mark.parametrize(
    "words",
    ["CUDNN_FE failure 11: CUDNN_BACKEND_API_FAILED", "cuDNN Frontend error: HEURISTIC_QUERY_FAILED"],
)
def test_a_failure_of_cudnns_frontend_names_no_fault_of_the_input(adapter, words):
    assert adapter.classify(f"RuntimeError: {words}") == "internal"


@each_adapter
def test_the_sanitizer_starts_a_worker_where_it_is_installed(adapter, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    with pytest.raises(Unavailable, match="neither on PATH"):
        adapter.launch_worker("compute-sanitizer")
    (tmp_path / "bin").mkdir()
    (tool := tmp_path / "bin" / "compute-sanitizer").touch(0o755)
    launch = adapter.launch_worker("compute-sanitizer")
    assert (launch.prefix[0], launch.options["guards"]) == (str(tool), False)


def test_a_bad_access_is_one_crash_with_the_sanitizer_and_without():
    plain = Outcome("crash", message="CUDA error: an illegal memory access was encountered")
    report = "========= Invalid __global__ read of size 4 bytes\n=========     at kernel+0x1d0"
    sanitized = Outcome("crash", message="CUDA error: unspecified launch failure", stderr=report)
    assert deaths.signature(plain) == deaths.signature(sanitized) == deaths.BAD_ACCESS


SPOILER = """
import ctypes, onnxruntime
run = onnxruntime.InferenceSession.run
def spoil(self, names, feeds):
    results = run(self, names, feeds)
    if self.get_inputs()[0].shape == [3]:
        ctypes.memset(feeds["x"].data_ptr(), 1, 1)
    return results
onnxruntime.InferenceSession.run = spoil
"""


def test_a_change_to_an_input_that_lies_on_the_device_is_found(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SPOILER)
    adapter = OrtCpu(Build(env={"PYTHONPATH": str(tmp_path)}))
    variant = Variant("unoptimised")
    adapter.setups_by_name = {variant.name: Setup(optimise=False, inputs_on="cpu")}
    adapter.variants = lambda case, verdict: [variant]
    sound, spoilt = single("Relu", x=ramp(4)), single("Relu", x=ramp(3))
    with running(adapter) as backend:
        assert [trial(backend, case).result for case in (sound, spoilt)] == ["pass", "memory"]
    script = adapter.reproducers(spoilt, judge(spoilt), Symptom("memory", variant, Outcome("memory"), "", {}))
    assert "an input was changed" in execute(SPOILER + script["repro.py"], tmp_path).stderr
