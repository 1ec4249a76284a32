import signal
import subprocess
import sys

import numpy as np
import pytest

from convfuzz.harness.worker import guard
from convfuzz.harness.worker.runtime import MemoryFault


@pytest.mark.parametrize("at_end", [True, False])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3), (1024,), (1025,)])
def test_a_fenced_array_is_a_writable_copy(shape, at_end):
    array = np.random.default_rng(0).random(shape).astype(np.float32)
    copy = guard.fenced(array, at_end)
    assert (copy.dtype, copy.shape, copy.tobytes()) == (array.dtype, array.shape, array.tobytes())
    assert copy.flags.writeable


@pytest.mark.parametrize(("at_end", "inside", "outside"), [(True, 11, 12), (False, 0, -1)])
def test_the_first_byte_beyond_a_fence_faults(at_end, inside, outside):
    source = f"""
import ctypes, numpy as np
from convfuzz.harness.worker.guard import fenced
array = fenced(np.ones(3, np.float32), {at_end})
for offset in {inside}, {outside}:
    ctypes.string_at(array.ctypes.data + offset, 1)
    print(offset, flush=True)
"""
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (-signal.SIGSEGV, f"{inside}\n")


def kernel_that_writes(count):
    def run(poison):
        output = guard.poisoned((4,), np.dtype("uint8"), poison)
        output[:count] = guard.POISON
        return {"y": output}

    return run


def test_an_unwritten_element_is_a_fault_but_a_result_that_looks_like_poison_is_not():
    assert guard.fully_written(kernel_that_writes(4))["y"].tolist() == [255] * 4
    with pytest.raises(MemoryFault, match="output y"):
        guard.fully_written(kernel_that_writes(3))


def test_inputs_are_compared_bit_for_bit():
    guard.require_unchanged("x", np.array([np.nan]), np.array([np.nan]))
    with pytest.raises(MemoryFault, match="input x"):
        guard.require_unchanged("x", np.array([0.0]), np.array([-0.0]))
