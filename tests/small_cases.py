"""Short ways to write a case in the oracle's tests."""

import numpy as np

from convfuzz.harness.execution.compare import outside
from convfuzz.oracles import Case, Node, Tensor, Valid, judge
from convfuzz.oracles.model.dtypes import DTYPES

DOMAINS = {
    "ConvTransposeWithDynamicPads": "com.microsoft",
    **dict.fromkeys(("FusedConv", "NhwcFusedConv", "NhwcConv", "NhwcMaxPool", "UnfoldTensor"), "com.microsoft"),
    **dict.fromkeys(("QLinearAveragePool", "QLinearGlobalAveragePool"), "com.microsoft"),
    "Im2Col": "torch",
    **dict.fromkeys(("AdaptiveAvgPool", "AdaptiveMaxPool", "FractionalMaxPool", "TorchLpPool"), "torch"),
    **dict.fromkeys(("TorchMaxUnpool", "TensorUnfold"), "torch"),
    **dict.fromkeys(("WeightsReshape", "ConvertFullyConnectedWeights", "BatchToSpace", "ElementwiseUnary"), "acl"),
}


def of(values, dtype="float32"):
    return np.asarray(values).astype(DTYPES[dtype])


def ints(*values):
    return np.array(values, np.int64)


def ones(*shape, dtype="float32"):
    return np.ones(shape, DTYPES[dtype])


def ramp(*shape, dtype="float32"):
    return of(np.arange(1, np.prod(shape) + 1).reshape(shape), dtype)


def line(*values, dtype="float32"):
    """One channel of one spatial axis."""
    return of([[values]], dtype)


def single(op, *inputs, opset=22, domain=None, outputs=("y",), **attrs):
    """One node, whose inputs are named i0, i1 and so on. None is an omitted input."""
    names = tuple("" if value is None else f"i{position}" for position, value in enumerate(inputs))
    tensors = {name: Tensor(value) for name, value in zip(names, inputs, strict=True) if name}
    return Case((Node(op, names, outputs, attrs, DOMAINS.get(op, "") if domain is None else domain),), tensors, opset)


def then(case, op, *inputs, **attrs):
    """Feed the case's result into one more node."""
    number = len(case.nodes)
    tensors = {f"n{number}i{position}": Tensor(value) for position, value in enumerate(inputs, 1)}
    node = Node(op, (case.outputs[0], *tensors), (f"y{number}",), attrs, DOMAINS.get(op, ""))
    return Case((*case.nodes, node), {**case.tensors, **tensors}, case.opset)


def result(case, name=None, **options):
    verdict = judge(case, **options)
    assert isinstance(verdict, Valid), verdict
    return verdict.outputs[name or case.outputs[0]]


def exact(case, name=None):
    expected = result(case, name)
    assert expected.bound is None
    assert expected.values.dtype == DTYPES[expected.dtype]
    assert expected.values.shape == expected.shape
    return expected.values


def admits(expected, actual):
    """Which elements of `actual` the oracle accepts."""
    actual = np.asarray(actual).astype(np.float64)
    assert expected.values.shape == actual.shape
    return ~outside(expected, actual)


def free(expected):
    return np.isinf(expected.bound).ravel().tolist()
