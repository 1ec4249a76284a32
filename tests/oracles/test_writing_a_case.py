"""A case that a user writes means what it says, or is refused with the cause."""

from dataclasses import replace

import numpy as np
import pytest

from convfuzz.oracles import Case, Node, Tensor, Valid, judge

ARRAY = np.ones((1, 1, 4), np.float32)
X = Tensor(ARRAY)
POOL = Node("MaxPool", ("x",), attrs={"kernel_shape": (2,), "ceil_mode": 1, "auto_pad": "SAME_UPPER"})
CASE = Case((POOL,), {"x": X}, 22)


@pytest.mark.parametrize(
    "attrs",
    [
        {"kernel_shape": [2]},
        {"kernel_shape": np.array([2])},
        {"kernel_shape": (np.int32(2),)},
        {"kernel_shape": range(2, 3)},
        {"ceil_mode": np.int64(1)},
        {"ceil_mode": True},
        {"ceil_mode": np.True_},
        {"auto_pad": b"SAME_UPPER"},
        {"auto_pad": np.str_("SAME_UPPER")},
    ],
    ids=repr,
)
def test_another_spelling_of_an_attribute_gives_the_same_case(attrs):
    case = replace(CASE, nodes=(replace(POOL, attrs={**POOL.attrs, **attrs}),))
    assert case == CASE
    assert isinstance(judge(case), Valid)


def test_lists_numpy_integers_and_the_long_name_of_the_domain_give_the_same_case():
    assert Case([Node("MaxPool", ["x"], ["y"], POOL.attrs, "ai.onnx")], {"x": X}, np.int64(22)) == CASE


def test_a_case_does_not_change_with_what_it_was_made_from():
    array, attrs = ARRAY.copy(), dict(POOL.attrs)
    tensors = {"x": Tensor(array)}
    case = Case((replace(POOL, attrs=attrs),), tensors, 22)
    array[...], attrs["ceil_mode"], tensors["w"] = 7, 0, X
    assert case == CASE


@pytest.mark.parametrize(
    ("write", "error", "message"),
    [
        (lambda: Tensor(np.ones(1, np.complex64)), ValueError, "complex64"),
        (lambda: Tensor(ARRAY, constant="no"), TypeError, "True or False, not 'no'"),
        (lambda: Tensor(ARRAY, declared="dynamic"), ValueError, "static, symbolic, unknown, not 'dynamic'"),
        (lambda: Tensor(ARRAY, layout="nhwc"), ValueError, "channels_last.* not 'nhwc'"),
        (lambda: Node(("x",), ("y",)), TypeError, "op must be an operator's name"),
        (lambda: Node("Relu", ("x",), attrs=None), TypeError, "attrs must map names to values"),
        (lambda: Node("Relu", "input"), TypeError, "inputs must be a sequence of str, not str"),
        (lambda: Node("Relu", ("x",), {"axis": 1}), TypeError, "outputs must be a sequence of str, not dict"),
        (lambda: Node("Conv", ("x", "w", None)), TypeError, "each of inputs must be a str, not NoneType"),
        (lambda: Node("Conv", ("x", "w"), attrs={"pads": None}), TypeError, "'pads' must be .* not None"),
        (lambda: Node("Conv", ("x", "w"), attrs={"pads": (0.5, 1)}), TypeError, "'pads' must be"),
        (lambda: Node("Conv", ("x", "w"), attrs={"pads": [[1, 1]]}), TypeError, "'pads' must be"),
        (lambda: replace(CASE, nodes=POOL), TypeError, "nodes must be a sequence of Node"),
        (lambda: replace(CASE, nodes=("Relu",)), TypeError, "each of nodes must be a Node"),
        (lambda: replace(CASE, tensors=[X]), TypeError, "tensors must map names to Tensors, and is a list"),
        (lambda: replace(CASE, tensors={"x": ARRAY}), TypeError, "tensors must .* maps 'x' to a ndarray"),
        (lambda: replace(CASE, rerun={"x": ARRAY}), TypeError, "rerun must .* maps 'x' to a ndarray"),
        (lambda: replace(CASE, upstream=ARRAY), TypeError, "upstream must be a Tensor"),
        (lambda: replace(CASE, opset="22"), TypeError, "opset must be an integer"),
        (lambda: judge("case.json"), TypeError, "only a Case can be judged"),
    ],
)
def test_what_no_model_can_hold_is_refused(write, error, message):
    with pytest.raises(error, match=message):
        write()
