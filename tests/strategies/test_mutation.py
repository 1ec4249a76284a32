from collections import Counter
from dataclasses import replace
from itertools import combinations, islice
from math import prod
from random import Random

import numpy as np
import pytest

from convfuzz.oracles import Case, Node, Tensor, Valid, judge
from convfuzz.oracles.node_view import node_views
from convfuzz.strategies.batches import draw_batch
from convfuzz.strategies.catalog import CHAINS, chain_of
from convfuzz.strategies.mutation import mutants_of, mutated
from convfuzz.strategies.mutation.corners import CORNERS, corners_of
from convfuzz.strategies.networks import layer_case, network_layers

DQ, Q = "DequantizeLinear", "QuantizeLinear"


def network_layer(network, name):
    return next(layer for layer in network_layers() if (layer.network, layer.name) == (network, name))


def traits(case):
    """What a kernel may branch on."""
    view = next(view for view in node_views(case, judge(case, values=False).shapes) if view.windowed)
    x, axes, tensors = view.shape("x"), view.axes, case.tensors
    width = (x if view.transposed else view.output)[-1]
    channels = x[1] // view.number("group", 1)
    found = {
        "a width just below an unroll": width in (15, 23, 27, 31, 47, 63),
        "a width just above an unroll": width in (17, 25, 29, 33, 49, 65),
        "whole blocks of channels": channels % 16 == 0,
        "a tail of channels": channels > 8 and channels % 8 in (1, 7),
        "an output extent of 1": 1 in view.output[2:],
        "unequal strides": len({axis.stride for axis in axes}) > 1,
        "dilation": any(axis.dilation > 1 for axis in axes),
        "pads beyond half the kernel": any(axis.begin > axis.span // 2 for axis in axes),
        "pads beyond the kernel": any(axis.begin >= axis.span for axis in axes),
        "a large batch": x[0] > 8,
        "depthwise": channels == 1 < x[1],
        "output_padding": any(view.lists.get("output_padding", ())),
        "ceil_mode": view.number("ceil_mode", 0),
        "gradients": case.upstream is not None,
        "a bias": "bias" in view.inputs,
        "a symbolic shape": tensors["x"].declared == "symbolic",
        tensors["x"].dtype: True,
        f"x is {tensors['x'].layout}": True,
    }
    if "w" in tensors:
        found["only w is channels_last"] = (tensors["x"].layout, tensors["w"].layout) == ("contiguous", "channels_last")
        found["fed weights"] = not tensors["w"].constant
    if "w_scale" in tensors:
        found["a scale per channel"] = tensors["w_scale"].rank == 1
    if "x_zero_point" in tensors:
        found["a zero point of 0"] = not tensors["x_zero_point"].data.any()
    return {name for name, holds in found.items() if holds}


ANY = {
    "a width just below an unroll",
    "a width just above an unroll",
    "whole blocks of channels",
    "a tail of channels",
    "an output extent of 1",
    "unequal strides",
    "dilation",
    "pads beyond half the kernel",
    "a large batch",
    "a symbolic shape",
    "x is channels_last",
}
WEIGHTS = {"pads beyond the kernel", "depthwise", "a bias", "only w is channels_last", "fed weights"}
FLOAT = {"gradients", "bfloat16", "float16"}
CODES = {"int8", "a zero point of 0"}


def plain(chain):
    """A small case that has none of the traits."""
    op = chain[len(chain) // 2]
    arrays = {"x": np.ones((1, 5, 10, 10), np.float32)}
    if "Conv" in op:
        arrays["w"] = np.ones((5, 5, 3, 3), np.float32)
    inputs, nodes = list(arrays), []
    if chain[0] in (DQ, "QLinearConv"):
        for name in *inputs, "y":
            dtype = "int8" if name == "w" else "uint8"
            if name in arrays:
                arrays[name] = arrays[name].astype(dtype)
            arrays |= {f"{name}_scale": np.array(1, np.float32), f"{name}_zero_point": np.array(name != "w", dtype)}
    attrs = {"kernel_shape": (3, 3)}
    if chain[0] == DQ:
        nodes = [Node(DQ, (name, f"{name}_scale", f"{name}_zero_point"), (f"real_{name}",)) for name in inputs]
        nodes += Node(op, [node.outputs[0] for node in nodes], ("t",), attrs), Node(Q, ("t", "y_scale", "y_zero_point"))
    else:
        if op == "QLinearConv":
            inputs = [name + part for name in "xwy" for part in ("", "_scale", "_zero_point") if name + part != "y"]
        nodes = [Node(op, inputs, attrs=attrs)]
    return Case(tuple(nodes), {name: Tensor(data, constant=name != "x") for name, data in arrays.items()}, 19)


@pytest.mark.parametrize(
    ("chain", "wanted"),
    [
        (("Conv",), ANY | WEIGHTS | FLOAT),
        (("ConvTranspose",), ANY | WEIGHTS | FLOAT | {"output_padding"}),
        (("QLinearConv",), ANY | WEIGHTS | CODES | {"a scale per channel"}),
        ((DQ, "ConvTranspose", Q), ANY | WEIGHTS | CODES | {"a scale per channel", "output_padding"}),
        (("AveragePool",), ANY | FLOAT | {"ceil_mode"}),
        ((DQ, "MaxPool", Q), ANY | CODES | {"ceil_mode"}),
    ],
)
def test_one_step_reaches_all_that_kernels_branch_on(chain, wanted):
    parent, rng = plain(chain), Random(0)
    assert not traits(parent) & wanted
    for _ in range(1500):
        wanted = wanted - traits(mutated(parent, rng))
        if not wanted:
            break
    assert not wanted


def test_lines_of_mutants_stay_valid_small_and_of_their_chain():
    rng, lost = Random(0), 0
    parents = draw_batch(0, 0, 100, CHAINS, "valid")
    for parent in parents:
        case = parent
        for _ in range(3):
            child = mutated(case, rng)
            if child is None:
                lost += 1
                break
            verdict = judge(child, values=False)
            assert isinstance(verdict, Valid)
            assert chain_of(child) == chain_of(parent)
            assert child != case
            assert max(map(prod, verdict.shapes.values())) <= 600_000
            case = child
    assert lost <= len(parents) // 20


def test_the_generator_fixes_the_mutant():
    parent = plain(("Conv",))
    assert mutated(parent, Random(1)) == mutated(parent, Random(1)) != mutated(parent, Random(2))


def test_an_invalid_case_has_no_mutant():
    parent = plain(("Conv",))
    assert mutated(replace(parent, nodes=(Node("Conv", ("x", "w"), attrs={"group": 2}),)), Random(0)) is None


def test_a_vast_pad_and_stride_never_give_a_vast_input():
    attrs = {"pads": (2**40, 0, 2**40, 0), "strides": (2**41, 1), "dilations": (2**39, 1)}
    parent, rng = replace(plain(("Conv",)), nodes=(Node("Conv", ("x", "w"), attrs=attrs),)), Random(0)
    children = [child for _ in range(100) if (child := mutated(parent, rng))]
    assert 0 < max(child.tensors["x"].data.size for child in children) <= 600_000


def test_most_mutants_of_a_true_size_layer_are_cut_down():
    rng = Random(0)
    parent = layer_case(rng, network_layer("U-Net", "encoder 2"))
    sizes = sorted(mutated(parent, rng).tensors["x"].data.size for _ in range(20))
    assert sizes[15] <= 150_000 < parent.tensors["x"].data.size


def test_quantised_mutants_neither_saturate_nor_collapse():
    rng = Random(0)
    parent = layer_case(rng, network_layer("MobileNetV2", "stage 6 depthwise"), (DQ, "Conv", "Add", Q))
    results = [judge(mutated(parent, rng)).outputs["y"].values for _ in range(30)]
    assert sum(len(np.unique(y)) > 20 for y in results) >= 27


def corners_of_mutants(corners, count, kept=()):
    ones = {"x": np.ones((2, 4, 6, 6), np.float32), "w": np.ones((4, 4, 3, 3), np.float32)}
    parent, rng = Case((Node("Conv", ("x", "w")),), {name: Tensor(data) for name, data in ones.items()}, 17), Random(1)
    mutants = filter(None, islice(mutants_of(parent, rng, corners=corners, kept=kept), count))
    return [set(corners_of(node_views(case, judge(case, values=False).shapes))) for case in mutants]


def test_aimed_mutants_meet_in_every_pair_of_corners_that_can_hold_together():
    met = {pair for found in corners_of_mutants(CORNERS, 1000) for pair in combinations(sorted(found), 2)}
    assert set(combinations(sorted(CORNERS), 2)) - met == {("one column", "wide")}


def test_aimed_mutants_keep_mostly_to_the_corners_that_they_are_given():
    counts = Counter(corner for found in corners_of_mutants(["dilated"], 300) for corner in found)
    assert counts["dilated"] > 3 * max(counts["strided"], counts["pointwise"])


def test_mutants_stay_in_and_out_of_the_corners_that_they_keep():
    found = corners_of_mutants(CORNERS, 200, kept=["strided", "tail of channels"])
    assert all("strided" not in each and "tail of channels" in each for each in found)
    assert sum("dilated" in each for each in found) > 20
