"""The guards of the CUDA backends, on host memory and with planted faults."""

import ctypes
import random

import numpy as np
import pytest

from convfuzz.harness.worker import cuda_memory
from convfuzz.harness.worker.cuda_kernels import kernel_name
from convfuzz.harness.worker.cuda_memory import CANARY, POISON, GuardedAllocator
from convfuzz.harness.worker.cuda_watch import WatchedRuntime
from convfuzz.harness.worker.runtime import DeviceFault, Exhausted, MemoryFault, Rejected, Reply
from convfuzz.harness.worker.wire import Typed

CHUNK = 1 << 16


class HostMemory:
    def __init__(self):
        self.buffers = {}
        self.is_dead = False

    def reserve(self, size):
        buffer = np.zeros(size + CANARY, np.uint8)
        address = -(-buffer.ctypes.data // CANARY) * CANARY
        self.buffers[address] = buffer
        return address

    def release(self, address):
        del self.buffers[address]

    def fill(self, address, size):
        ctypes.memset(address, POISON, size)

    def read(self, address, size):
        return ctypes.string_at(address, size)

    def wait(self):
        if self.is_dead:
            raise RuntimeError("CUDA driver error: an illegal memory access was encountered")


@pytest.fixture
def memory(monkeypatch):
    monkeypatch.setattr(cuda_memory, "CHUNK", CHUNK)
    return HostMemory()


class Doubler:
    """Allocates through the C callbacks, as torch and ONNX Runtime do. The variant names its fault."""

    def __init__(self, memory, allocator):
        self.memory, self.launched = memory, []
        allocate, free = allocator.callbacks()
        self.allocate = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)(allocate)
        self.free = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t)(free)

    def take(self):
        launched, self.launched = self.launched, []
        return launched

    def run(self, job, arrays, variant):
        x = arrays["x"].data
        if not (address := self.allocate(x.nbytes, 0)):
            raise Rejected("a null pointer")
        around = np.ctypeslib.as_array((ctypes.c_float * (x.size + 2)).from_address(address - 4))
        y = around[1:-1]
        self.launched.append(f"{variant}_kernel")
        written = slice(-1 if variant == "lazy" else None)
        y[written] = 2 * x[written]
        if variant in ("overrun", "underrun"):
            around[-1 if variant == "overrun" else 0] = 0
        if variant == "overread":
            y[-1] += 0 * around[-1]
        result = y.copy()
        self.free(address, x.nbytes)
        self.memory.is_dead = variant.startswith("fatal")
        if variant.endswith("refusal"):
            raise Rejected("CUDNN_STATUS_EXECUTION_FAILED", replace=True)
        return Reply({"y": Typed("float32", result)})


@pytest.fixture
def run(memory):
    allocator = GuardedAllocator(memory, 4 * CHUNK)
    doubler = Doubler(memory, allocator)
    watched = WatchedRuntime(doubler, allocator, doubler.take, {})
    return lambda variant, size=5: watched.run({}, {"x": Typed("float32", np.arange(size, dtype="float32"))}, variant)


@pytest.mark.parametrize("fault", ["lazy", "overread"])
def test_the_last_runs_right_answer_cannot_pass_for_this_ones(run, fault):
    sound = run("sound")
    assert (sound.outputs["y"].data.tolist(), sound.paths) == ([0, 2, 4, 6, 8], ["sound_kernel"])
    assert np.isnan(run(fault).outputs["y"].data).tolist() == [False] * 4 + [True]


@pytest.mark.parametrize("size", [5, CANARY // 4, CHUNK // 2])
@pytest.mark.parametrize(("fault", "words"), [("overrun", "past the end"), ("underrun", "before")])
def test_a_stray_write_is_blamed_on_its_own_run_and_kernel(run, fault, words, size):
    with pytest.raises(MemoryFault, match=f"{words}.* {4 * size} bytes") as stop:
        run(fault, size)
    assert stop.value.paths == [f"{fault}_kernel"]
    assert run("sound", size).outputs["y"].data[-1] == 2 * (size - 1)


def test_a_refusal_keeps_the_worker_if_the_context_lives(run):
    with pytest.raises(Rejected) as stop:
        run("refusal")
    assert not stop.value.replace


@pytest.mark.parametrize("fault", ["fatal", "fatal refusal"])
def test_a_dead_context_is_a_crash_whatever_the_runtime_said(run, fault):
    with pytest.raises(DeviceFault, match="illegal memory access") as stop:
        run(fault)
    assert stop.value.replace


def test_a_run_beyond_the_cap_proves_nothing_and_memory_goes_back(run, memory):
    run("sound")
    with pytest.raises(Exhausted):
        run("sound", CHUNK)
    run("sound", CHUNK // 2)
    assert len(memory.buffers) == 1


def test_blocks_come_poisoned_and_live_ones_are_left_alone(memory):
    allocator, live, choose = GuardedAllocator(memory, 100 * CHUNK), {}, random.Random(1)
    for step in range(400):
        size = choose.choice([1, 7, CANARY, 3000, 20_000, CHUNK])
        address = allocator.allocate(size)
        assert address % CANARY == 0
        assert set(memory.read(address - CANARY, size + 2 * CANARY)) == {POISON}
        live[address] = size, step % POISON
        ctypes.memset(address, step % POISON, size)
        while len(live) > choose.randrange(12):
            allocator.free(gone := choose.choice(sorted(live)))
            del live[gone]
        if choose.random() < 0.3:
            assert allocator.sweep() == ""
            assert all(memory.read(start, size) == bytes([mark]) * size for start, (size, mark) in live.items())


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        (b"sm90_xmma_fprop_implicit_gemm_f16f16", "sm90_xmma_fprop_implicit_gemm_f16f16"),
        (b"_ZN2at6native13im2col_kernelIfEEvlPKT_", "im2col_kernel"),
        (b"_ZN2at6native12_GLOBAL__N_121max_pool_forward_nchwIfiEEvT0_", "max_pool_forward_nchw"),
        (b"_ZN7cutlass6KernelI21cutlass_tensorop_gemmEEvNT_6ParamsE", "cutlass_tensorop_gemm"),
    ],
)
def test_a_kernel_has_one_name_whatever_its_template_arguments(symbol, name):
    assert kernel_name(symbol) == name
