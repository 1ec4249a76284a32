"""Each execution names the kernels that it ran."""

import tempfile
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from faulty import started
from small_cases import then
from torch_cases import case_of, counting, ints

from convfuzz.harness.adapter import Build
from convfuzz.harness.adapter.processor import processor_flags
from convfuzz.harness.backends.torch.cpu import TorchCpu
from convfuzz.harness.backends.torch.translate import translate
from convfuzz.harness.execution.isolation import Run, Worker
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.worker.kernel_log import KernelLog
from convfuzz.oracles import judge
from convfuzz.strategies.batches import draw_batch
from convfuzz.strategies.catalog import CHAINS

# torch's own worker, but for three functions that go wrong.
PLANTED = """
import os, torch
from convfuzz.harness.backends.torch.worker.cpu import preload, start

def spin(*args, **options):
    while True:
        pass

torch.nn.functional.pixel_unshuffle = lambda *args, **options: os.abort()
torch.nn.functional.pixel_shuffle = spin
torch.nn.functional.avg_pool1d = lambda x, *args, **options: x.add_(1)
"""


@pytest.fixture(scope="module")
def torch_worker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    (folder / "planted_torch.py").write_text(PLANTED)
    launch = TorchCpu(Build()).launch()
    launch = replace(launch, module="planted_torch", env={**launch.env, "PYTHONPATH": str(folder)}, shares_import=True)
    with closing(Worker(launch)) as worker:
        yield worker


def run_torch(worker, case, variant="native", deadline=60):
    (outcome,) = worker.run([Run(translate(case, judge(case)), [variant], deadline)])
    return outcome


@pytest.mark.skipif("avx2" not in processor_flags(), reason="it takes two levels")
def test_a_fork_of_the_import_runs_a_lower_instruction_set_beside_the_main_worker(torch_worker):
    assert "avx2" in run_torch(torch_worker, conv(), "onednn").paths[0]
    with closing(Worker(replace(TorchCpu(Build()).launch_worker("SSE4.1"), shares_import=True), torch_worker)) as lower:
        paths = run_torch(lower, conv(), "onednn+threads=12+guard-heap+isa=sse4.1").paths
    assert paths
    assert not any("avx" in path for path in paths)


def conv(op="Conv", size=6, layout="contiguous", dtype="float32", **attrs):
    x, w = counting(2, 4, size, size, layout=layout, dtype=dtype), counting(4, 4, 3, 3, dtype=dtype)
    return case_of(op, attrs, x=x, w=w, upstream=counting(5, dtype=dtype))


@pytest.mark.parametrize(
    ("case", "path"),
    [
        (conv(), "aten convolution Slow2d forward"),
        (conv(dilations=(2, 1)), "aten convolution SlowDilated2d forward"),
        (conv(layout="channels_last", dtype="float16"), "aten convolution Slow2d forward 16-bit channels_last"),
        (conv("ConvTranspose"), "aten convolution SlowTranspose2d forward"),
        (
            case_of("MaxPool", {"kernel_shape": (2, 2)}, x=counting(1, 3, 4, 4, layout="channels_last")),
            "aten max_pool2d forward channels_last",
        ),
        (
            case_of("Pad", {"mode": "reflect"}, x=counting(1, 2, 4), pads=ints(0, 0, 1, 0, 0, 2)),
            "aten pad reflect 1d forward",
        ),
    ],
)
def test_torchs_own_kernels_are_named_as_torch_selects_them(torch_worker, case, path):
    assert run_torch(torch_worker, case).paths == (path,)


def test_onednn_names_a_kernel_for_each_pass_whatever_ran_before(torch_worker):
    torch_worker.retire()
    first = run_torch(torch_worker, conv(), "onednn+gradients").paths
    assert [path.split()[:2] for path in first] == [["onednn", "convolution"]] * 3
    assert [path.split()[3] for path in first] == ["forward", "backward_data", "backward_weights"]
    assert run_torch(torch_worker, conv(group=3), "onednn").paths == ()
    assert run_torch(torch_worker, conv(), "onednn+gradients").paths == first
    assert run_torch(torch_worker, conv(size=7), "onednn").paths == first[:1]


def test_a_crash_a_hang_and_a_memory_fault_name_the_kernel_that_was_running(torch_worker):
    def fault(case, **options):
        outcome = run_torch(torch_worker, case, **options)
        return outcome.status, outcome.paths

    x = counting(1, 4, 2, 2)
    crash = case_of("SpaceToDepth", {"blocksize": 2}, x=x)
    assert fault(crash) == ("crash", ("aten pixel_unshuffle forward",))
    hang = case_of("DepthToSpace", {"blocksize": 2, "mode": "CRD"}, x=x)
    assert fault(hang, deadline=0.2) == ("hang", ("aten pixel_shuffle forward",))
    overwrite = case_of("AveragePool", {"kernel_shape": (2,)}, x=counting(1, 1, 4))
    assert fault(overwrite) == ("memory", ("aten avg_pool1d forward",))
    assert fault(conv()) == ("ok", ("aten convolution Slow2d forward",))


def test_a_run_that_died_inside_a_onednn_primitive_names_that_one_alone():
    tensors = "src:bf16:a:blocked:acdb::f0 dst:bf16:a:blocked:acdb::f0,,alg:convolution_direct,mb2_ic8oc8,0.1"
    lines = (
        f"onednn_verbose,v1,primitive,exec,cpu,convolution,gemm:jit,forward_training,{tensors}\n"
        f"onednn_verbose,v1,primitive,create_nested:cache_miss,cpu,convolution,ref:any,forward_training,{tensors}\n"
        f"onednn_verbose,v1,primitive,create:cache_hit,cpu,convolution,jit_1x1:avx2,backward_data,{tensors}\n"
    )
    ran = "onednn convolution gemm:jit forward bfloat16 channels_last"
    running = "onednn convolution jit_1x1:avx2 backward_data bfloat16 channels_last"
    with tempfile.TemporaryFile("a+b", buffering=0) as file:
        log = KernelLog(file.fileno())
        file.write(lines.encode())
        assert log.read(unfinished=True) == (running,)
        assert log.read() == (ran,)
        file.write(f"onednn_verbose,v1,primitive,exec,cpu,convolution,jit_1x1:avx2,backward_data,{tensors}\n".encode())
        assert log.read(unfinished=True) == (ran, running)


@pytest.fixture(scope="module")
def ort():
    with started("ort-cpu") as backend:
        yield backend


def by_variant(trial):
    return {variant.name: sorted(outcome.paths) for variant, outcome in trial.runs}


def layer(x, w, dtype="float32", **attrs):
    weight = replace(counting(*w, dtype=dtype), constant=True)
    return case_of("Conv", attrs, opset=17, x=counting(*x, dtype=dtype), w=weight)


@pytest.mark.parametrize(
    ("case", "plain", "optimised"),
    [
        (
            then(layer((1, 2, 5), (3, 2, 2)), "Relu"),
            "ai.onnx Conv 1d float32",
            "com.microsoft FusedConv fused Relu",
        ),
        (
            layer((1, 16, 4, 4), (16, 1, 3, 3), group=16),
            "ai.onnx Conv 2d depthwise float32",
            "com.microsoft.nchwc Conv 2d depthwise float32",
        ),
        (
            layer((1, 3, 4, 4), (16, 3, 1, 1)),
            "ai.onnx Conv 2d pointwise float32",
            "com.microsoft.nchwc Conv 2d unblocked float32",
        ),
        (layer((1, 2, 3, 3, 3), (1, 2, 2, 2, 2), "float16"), "ai.onnx Conv 3d float32", "ai.onnx Conv 3d float32"),
    ],
)
def test_onnxruntimes_kernels_are_those_of_its_final_graph(ort, case, plain, optimised):
    paths = by_variant(ort.probe(JudgedCase(case), variant="optimised"))
    assert paths["unoptimised"] == [plain]
    assert optimised in paths["optimised"]


def test_a_case_takes_the_same_kernels_in_a_bundle_as_alone(ort):
    # A float16 weight makes the optimiser run again, which would move the pool to another kernel.
    pool = case_of("MaxPool", {"kernel_shape": (2, 2)}, opset=17, x=counting(1, 16, 4, 4, dtype="float16"))
    drawn = [case for case in draw_batch(1, 0, 100, CHAINS, "valid") if is_modest(case)]
    judged = [JudgedCase(case) for case in (pool, layer((1, 2, 5), (3, 2, 2), "float16"), *drawn)]
    alone = [ort.examine([each])[0] for each in judged]
    bundled = ort.examine(judged)
    passed = [(one, other) for one, other in zip(alone, bundled, strict=True) if one.result == "pass"]
    assert len({path for one, _ in passed for path in one.paths}) > 15
    assert [by_variant(other) for _, other in passed] == [by_variant(one) for one, _ in passed]


def is_modest(case):
    sizes = [
        np.abs(value).max(initial=0) for node in case.nodes for value in node.attrs.values() if type(value) is tuple
    ]
    return max(sizes, default=0) < 100 and all(0 < tensor.data.size < 5000 for tensor in case.tensors.values())


@pytest.mark.parametrize(
    ("direction", "own", "called"),
    [
        ("forward_training", "forward", "backward_data"),
        ("backward_data", "backward_data", "forward"),
        ("backward_weights", "backward_weights", "backward_weights"),
    ],
)
def test_a_deconvolution_that_calls_a_convolution_counts_for_that_kernel_too(tmp_path, direction, own, called):
    line = (
        f"onednn_verbose,v1,primitive,exec,cpu,deconvolution,conv:any+jit:avx2,{direction},src:f32::blocked:acdb::f0,"
    )
    (tmp_path / "log").write_text(line)
    with open(tmp_path / "log", "rb") as file:
        assert KernelLog(file.fileno()).read() == (
            f"onednn deconvolution conv:any {own} float32",
            f"onednn convolution jit:avx2 {called} float32 channels_last",
        )
