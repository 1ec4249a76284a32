"""Which defects of torch's tuned kernels this machine can show, by their known inputs and without convfuzz's harness.

Prints the name of each probe that fails under some instruction set. Arguments choose among the probes.
"""

import multiprocessing
import os
import sys
import warnings

import torch
import torch.nn.functional as F

from convfuzz.harness.adapter.processor import levels_of, processor_flags

_WRONG = 40
_REPEATS = 30
_SECONDS = 300


def _channels_last(tensor):
    return torch.empty(tensor.shape, dtype=tensor.dtype, memory_format=torch.channels_last).copy_(tensor)


def _weight_gradient(x, w, **arguments):
    w = w.clone().requires_grad_()
    F.conv2d(x, w, **arguments).sum().backward()
    return w.grad


def quantised_transpose():
    torch.backends.quantized.engine = "onednn"
    x, w = torch.randint(0, 4, (1, 2, 8, 8)).float(), torch.arange(24.0).reshape(2, 3, 2, 2) % 7
    layer = torch.ao.nn.quantized.ConvTranspose2d(2, 3, 2, stride=2)
    layer.set_weight_bias(torch.quantize_per_tensor(w, 1.0, 0, torch.qint8), None)
    y = layer(torch.quantize_per_tensor(x, 1.0, 0, torch.quint8))
    return torch.equal(y.dequantize(), F.conv_transpose2d(x, w, stride=2))


def one_channel_forward():
    x, w = torch.arange(32.0).reshape(2, 1, 4, 4), torch.arange(9.0).reshape(1, 1, 3, 3)
    return F.conv2d(x, _channels_last(w), stride=(1, 2)).flatten().tolist() == [258, 402, 834, 978]


def pointwise_gradient():
    x, w = _channels_last(torch.ones(2, 3, 5, 64)), torch.ones(16, 3, 1, 1)
    return all((_weight_gradient(x, w, stride=(1, 2)) == 320).all() for _ in range(_REPEATS))


def depthwise_gradient():
    x = _channels_last(torch.randint(0, 4, (1, 2, 2, 29)).bfloat16())
    w, sums = torch.ones(2, 1, 1, 1).bfloat16(), x.float().sum((0, 2, 3))
    gradients = (_weight_gradient(x, w, groups=2, dilation=(2, 1)) for _ in range(_REPEATS))
    return all(torch.equal(gradient.flatten().float(), sums) for gradient in gradients)


def many_threads():
    """How many threads it takes depends on the processor."""
    x, w = _channels_last(torch.ones(100, 64, 1, 1)), _channels_last(torch.ones(1, 64, 125, 1))
    shapes = set()
    for threads in 32, 64:
        torch.set_num_threads(threads)
        shapes.add(F.conv2d(x, w, torch.ones(1), stride=2, padding=63).shape)
    return shapes == {(100, 1, 2, 64)}


PROBES = {
    probe.__name__: probe
    for probe in (quantised_transpose, one_channel_forward, pointwise_gradient, depthwise_gradient, many_threads)
}


def _run(probe, instruction_set):
    """oneDNN reads the variable when it first runs, which is after the fork."""
    os.environ["ONEDNN_MAX_CPU_ISA"] = instruction_set
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    torch.set_num_threads(1)
    sys.exit(0 if probe() else _WRONG)


def fails(probe, instruction_set):
    """Whether it gives a wrong result or dies. One that raises or hangs says nothing of the defect."""
    process = multiprocessing.get_context("fork").Process(target=_run, args=(probe, instruction_set), daemon=True)
    process.start()
    process.join(_SECONDS)
    if process.exitcode is None or 0 < process.exitcode != _WRONG:
        sys.exit(f"the probe {probe.__name__} did not run to its end under {instruction_set}")
    return process.exitcode != 0


def main():
    names = sys.argv[1:] or PROBES
    if unknown := [name for name in names if name not in PROBES]:
        sys.exit(f"there is no probe {unknown[0]}; choose from {', '.join(PROBES)}")
    levels = levels_of(processor_flags(), os.environ)
    # None of these kernels exists below AVX2, and the loops that stand in for them there take minutes.
    instruction_sets = [level.onednn for level in levels if "avx2" in level.flags]
    for name in names:
        if any(fails(PROBES[name], each) for each in instruction_sets):
            print(name, flush=True)


if __name__ == "__main__":
    main()
