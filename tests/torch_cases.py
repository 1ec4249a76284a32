"""Small cases for the tests of the torch backends, among them one for each defect of torch 2.13."""

from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from convfuzz.harness.backends.torch.adapter import TorchMeta
from convfuzz.harness.backends.torch.compiled import TorchCompile
from convfuzz.harness.backends.torch.cpu import TorchCpu
from convfuzz.oracles import Case, Node, Style, Tensor
from convfuzz.oracles.model.dtypes import DTYPES


def counting(*shape, dtype="float32", layout="contiguous"):
    return Tensor((np.arange(prod(shape)) % 13 + 1).reshape(shape).astype(DTYPES[dtype]), layout=layout)


def ints(*values):
    return Tensor(np.array(values, np.int64))


def case_of(op, attrs=None, *, domain="", opset=22, upstream=None, **tensors):
    return Case((Node(op, tuple(tensors), attrs=attrs or {}, domain=domain),), tensors, opset, upstream=upstream)


def in_style(case, **style):
    return replace(case, style=Style(**style))


def behind_a_pad(case, mode, *pads):
    (node,) = case.nodes
    nodes = Node("Pad", ("x", "pads"), ("t",), {"mode": mode}), replace(node, inputs=("t", *node.inputs[1:]))
    return replace(case, nodes=nodes, tensors={**case.tensors, "pads": ints(*pads)})


class Defect(NamedTuple):
    adapter: type
    variant: str
    kind: str
    case: Case


def overhanging_pool(opset):
    window = {"kernel_shape": (2, 4), "strides": (2, 2), "ceil_mode": 1, "count_include_pad": 1}
    return case_of("AveragePool", window, opset=opset, x=counting(1, 1, 4, 7), upstream=counting(5))


_FOLD = {"pads": (2**63 - 1,) * 4, "strides": (2**62,) * 2}
_UNFOLD = {"kernel_shape": (1, 1), "pads": (2**30,) * 4, "strides": (2**32,) * 2}

DEFECTS = {
    "circular pad": Defect(
        TorchCpu,
        "native",
        "memory",
        case_of("Pad", {"mode": "wrap"}, x=counting(1, 2, 3), pads=ints(0, 0, -3, 0, 0, 2)),
    ),
    "reflect gradient": Defect(
        TorchCpu,
        "native+gradients",
        "memory",
        case_of(
            "Pad", {"mode": "reflect"}, x=counting(1, 2, 2, 2), pads=ints(0, 0, 0, 0, 0, -2, 0, 0), upstream=counting(1)
        ),
    ),
    "max_pool1d": Defect(
        TorchCpu,
        "native",
        "accepted_invalid",  # With a dilation of exactly 2**62 it crashes, but not under every instruction set.
        case_of("MaxPool", {"kernel_shape": (4,), "dilations": (3 * 2**61,)}, x=counting(1, 1, 4)),
    ),
    "lp_pool1d": Defect(
        TorchCpu,
        "native",
        "wrong_value",
        case_of("LpPool", {"kernel_shape": (2,), "strides": (2,), "ceil_mode": 1}, x=counting(1, 1, 3)),
    ),
    "unfold": Defect(
        TorchCpu, "native", "refused_valid", case_of("Im2Col", _UNFOLD, domain="torch", x=counting(1, 2, 3, 3))
    ),
    "fold": Defect(
        TorchCpu,
        "native",
        "accepted_invalid",
        case_of("Col2Im", _FOLD, domain="torch", x=counting(1, 1, 1), image=ints(7, 7), block=ints(1, 1)),
    ),
    "pixel_unshuffle": Defect(
        TorchCpu, "native", "wrong_shape", case_of("SpaceToDepth", {"blocksize": 2}, x=counting(0, 1, 2, 2))
    ),
    "oneDNN empty kernel": Defect(
        TorchCpu, "onednn", "error_class", case_of("Conv", x=counting(2, 1, 4, 4), w=counting(1, 1, 0, 2))
    ),
    "meta output_padding": Defect(
        TorchMeta,
        "meta",
        "accepted_invalid",
        case_of("ConvTranspose", {"strides": (3,), "output_padding": (3,)}, x=counting(1, 1, 2), w=counting(1, 1, 2)),
    ),
    "compiled gradient": Defect(TorchCompile, "inductor+gradients", "wrong_value", overhanging_pool(19)),
}
