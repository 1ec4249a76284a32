"""The oracle on layers at their true size, beside torch in float64, which must give the same values."""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import statistics
import sys
import time
import tracemalloc
from random import Random

import numpy as np
import torch
from torch.nn import functional

from convfuzz.oracles import judge
from convfuzz.oracles.model import gradient_name
from convfuzz.oracles.node_view import node_views
from convfuzz.strategies.networks import layer_case, network_layers

FORMS = "forward", "with gradients", "quantised"


def case_of(layer, form):
    rng = Random(f"{layer.network} {layer.name}")
    if form == "quantised":
        return layer_case(rng, layer, ("QLinearConv",)) if layer.op == "Conv" else None
    while True:
        case = layer_case(rng, layer)
        if (case.upstream is not None) == (form == "with gradients"):
            return case


def by_torch(case):
    (view,) = node_views(case, judge(case, values=False).shapes)
    given = {name: torch.from_numpy(tensor.data.astype(np.float64)) for name, tensor in case.tensors.items()}
    for tensor in given.values():
        tensor.requires_grad_(case.upstream is not None)
    rank, x = len(view.axes), given["x"] - given.get("x_zero_point", 0)
    arguments = {
        "stride": view.lists["strides"],
        "dilation": view.lists["dilations"],
        "groups": view.number("group", 1),
    }
    if view.transposed:
        arguments |= {"padding": view.lists["pads"][:rank], "output_padding": view.lists.get("output_padding", 0)}
    else:
        x = functional.pad(x, [pad for axis in reversed(view.axes) for pad in (axis.begin, axis.end)])
    convolve = getattr(functional, f"conv{'_transpose' * view.transposed}{rank}d")
    y = convolve(x, given["w"], given.get("bias"), **arguments)
    if "y_scale" in given:
        multiplier = (given["x_scale"] * given["w_scale"] / given["y_scale"]).reshape(-1, *[1] * rank)
        limits = np.iinfo(case.tensors["y_zero_point"].data.dtype)
        y = ((y * multiplier).round() + given["y_zero_point"]).clip(limits.min, limits.max)
    results = {"y": y.detach().numpy()}
    if case.upstream is not None:
        y.backward(torch.from_numpy(np.resize(case.upstream.data.astype(np.float64), y.shape)))
        results |= {gradient_name(name): tensor.grad.numpy() for name, tensor in given.items()}
    return results


def timed(compute, case):
    began = time.process_time()
    return compute(case), time.process_time() - began


def measure(layers, form):
    ours, theirs, peaks, exact = [], [], [], 0
    for case in filter(None, (case_of(layer, form) for layer in layers)):
        results, seconds = timed(by_torch, case)
        theirs.append(seconds)
        tracemalloc.start()
        verdict, seconds = timed(judge, case)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        ours.append(seconds)
        exact += all(each.bound is None for each in verdict.outputs.values())
        for name, expected in verdict.outputs.items():
            error = np.abs(expected.values.astype(np.float64) - results[name])
            assert (error <= (0 if expected.bound is None else expected.bound)).all(), (case.nodes, name)
    print(
        f"{form}: {len(ours)} layers, {exact} exact; {sum(ours) / sum(theirs):.2f} of torch's CPU time; "
        f"median {statistics.median(ours) * 1000:.0f} ms, slowest {max(ours):.1f} s; peak {max(peaks) >> 20} MiB"
    )


if __name__ == "__main__":
    convolutions = [layer for layer in network_layers() if layer.op.startswith("Conv")]
    count = min(int(sys.argv[1]) or len(convolutions), len(convolutions))
    for form in FORMS:
        measure([convolutions[at * len(convolutions) // count] for at in range(count)], form)
