"""`judge` gives a verdict on any case, without an exception, a warning or a large allocation."""

import tracemalloc
from dataclasses import fields, replace
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small_cases import exact, ints, line, of, ones, ramp, result, single, then
from test_grey_zones import ANSWERS, UNSPECIFIED
from test_validity_rules import BROKEN, qlinear

from convfuzz.oracles import Floats, Tensor, Valid, judge
from convfuzz.oracles.model.dtypes import DTYPES
from convfuzz.oracles.model.verdict import Arithmetic
from convfuzz.oracles.operators import OPERATORS, operator_of

pytestmark = pytest.mark.filterwarnings("error")

CONV = single("Conv", ramp(2, 2, 4), ramp(2, 2, 2), ramp(2))
VALID = [
    *[case for case, _ in ANSWERS.values()],
    qlinear(),
    then(then(CONV, "BatchNormalization", *[ramp(2)] * 4), "Relu"),
    then(then(CONV, "Mul", ramp(2, 1)), "Add", of(1)),
    then(
        then(single("DequantizeLinear", ones(1, 2, 3, dtype="int8"), of(0.1)), "Conv", ramp(1, 2, 1)),
        "QuantizeLinear",
        of(3),
    ),
    then(single("QuantizeLinear", ramp(2, 3), ramp(2, 2), block_size=2), "DequantizeLinear", ramp(3)),
    then(then(single("QuantizeLinear", of(1), of(3)), "DequantizeLinear", of(0.3)), "Mul", of(0.7)),
    then(single("Im2Col", ramp(1, 2, 3, 3), kernel_shape=(2, 2)), "Col2Im", ints(3, 3), ints(2, 2)),
    then(single("SpaceToDepth", ramp(1, 1, 2, 2), blocksize=2), "Reshape", ints(0, -1)),
    single("MaxPool", ramp(1, 2, 3, 3), kernel_shape=(2, 2), outputs=("y", "i")),
    single("DeformConv", ramp(1, 2, 3), ramp(2, 1, 2), ramp(1, 2, 2) / 3, ramp(2), ramp(1, 2, 2), group=2),
    single("CausalConvWithState", ramp(1, 2, 3), ramp(2, 1, 2), None, ramp(1, 2, 1), opset=29, outputs=("y", "state")),
    single("DynamicQuantizeLinear", ramp(3), outputs=("y", "scale", "zero_point")),
    single("NhwcFusedConv", ramp(1, 3, 2), ramp(2, 2, 2), None, ramp(1, 2, 2), activation="Relu"),
    single("QLinearAveragePool", ramp(1, 3, 2, dtype="int8"), of(1), None, of(2), kernel_shape=(2,), channels_last=1),
    single("Add", of(1, "int64"), of(2, "int64")),
]
SEEDS = VALID * 4 + [case for cases in (*BROKEN.values(), *UNSPECIFIED.values()) for case in cases]
NUMBERS = (0, 1, 1, 1, 2, 2, 3, 5, -1, -2, 2**31, 2**32, 2**62, 2**63 - 1, -(2**63))
WORDS = ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "reflect", "wrap", "edge", "CRD", "Clip", "silu")
SPECIALS = (0, 1, -3, 0.3, np.nan, np.inf, -np.inf, 1e-40, 6e4, 3e38, 1e300)


def any_attribute(random, kind, length):
    return {
        tuple: tuple(random.choices(NUMBERS, k=length)),
        int: random.choice((*NUMBERS, 10, 16, 17, 22)),
        bool: random.choice((0, 1)),
        float: float(random.choice(SPECIALS)),
        str: random.choice(WORDS),
        Floats: Floats(random.choices(SPECIALS, k=length)),
    }[kind]


def any_tensor(random, shape, dtype):
    values = random.choices(NUMBERS if dtype == "int64" else SPECIALS, k=int(np.prod(shape)))
    with np.errstate(all="ignore"):
        return Tensor(of(values, dtype).reshape(shape))


def mutate(random, case):
    name = random.choice([*case.tensors, "x"])
    old = case.tensors.get(name, Tensor(ones(2)))
    match random.randrange(12):
        case 0:
            return replace(case, opset=random.randrange(5, 32))
        case 1:
            shape = random.choices(range(4), k=random.choice((old.rank, random.randrange(6))))
            return replace(case, tensors={**case.tensors, name: any_tensor(random, shape, old.dtype)})
        case 2 | 3:
            return replace(case, tensors={**case.tensors, name: any_tensor(random, old.shape, old.dtype)})
        case 4:
            dtype, everywhere = random.choice([*DTYPES]), random.random() < 0.7
            alike = [key for key, t in case.tensors.items() if t.dtype == old.dtype and (everywhere or key == name)]
            changed = {key: any_tensor(random, case.tensors[key].shape, dtype) for key in alike}
            return replace(case, tensors={**case.tensors, **changed})
        case 5:
            return replace(case, upstream=Tensor(ones(random.randrange(3), dtype=random.choice([*DTYPES]))))
        case 6:
            return replace(case, rerun={name: any_tensor(random, old.shape, old.dtype)})
    nodes = list(case.nodes)
    if nodes:
        position = random.randrange(len(nodes))
        nodes[position] = mutate_node(random, case, nodes[position])
    return replace(case, nodes=tuple(nodes))


def mutate_node(random, case, node):
    names = ["", "nowhere", *case.tensors, *[name for other in case.nodes for name in other.outputs]]
    operator = operator_of(node)
    match random.randrange(10):
        case 0:
            domain, op = random.choice([*OPERATORS])
            return replace(node, op=op, domain=domain, attrs={})
        case 1 | 2:
            inputs, position = list(node.inputs), random.randrange(len(node.inputs) + 1)
            inputs[position : position + 1] = random.choices(names, k=random.choice((0, 1, 1, 1)))
            return replace(node, inputs=tuple(inputs))
        case 3:
            return replace(node, outputs=tuple(random.choices(["y", "i", *names], k=random.randrange(3))))
    name, attr = random.choice([*operator.attrs.items()]) if operator and operator.attrs else ("group", None)
    kind = attr.kind if attr and random.random() < 0.9 else random.choice((tuple, int, float, str))
    length = random.choice((1, 1, 1, 2, 0)) * (2 if name == "pads" else 1)
    return replace(node, attrs={**node.attrs, name: any_attribute(random, kind, length)})


def check_mutant(random):
    case = random.choice(SEEDS)
    for _ in range(random.randint(1, 4)):
        case = mutate(random, case)
    flags = {each.name: random.random() < 0.2 for each in fields(Arithmetic) if each.type is bool}
    verdict, quick = judge(case, arithmetic=Arithmetic(**flags)), judge(case, values=False)
    assert (type(verdict), verdict.shapes) == (type(quick), quick.shapes)
    if not isinstance(verdict, Valid):
        assert repr(verdict) == repr(quick)
        return
    assert verdict.outputs.keys() == quick.outputs.keys()
    for name, expected in verdict.outputs.items():
        assert (quick.outputs[name].shape, quick.outputs[name].values) == (expected.shape, None)
        if expected.values is not None:
            assert expected.values.shape == expected.shape
            assert expected.values.dtype == DTYPES[expected.dtype if expected.bound is None else "float64"]
        if expected.bound is not None:
            assert expected.bound.shape == expected.shape
            assert (expected.bound >= 0).all()


@settings(max_examples=150)
@given(st.integers(0, 2**32))
def test_any_case_gets_a_well_formed_verdict(seed):
    random = Random(seed)
    for _ in range(50):
        check_mutant(random)


@pytest.fixture
def little_memory():
    tracemalloc.start()
    yield
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20


@pytest.mark.usefixtures("little_memory")
@pytest.mark.parametrize(
    ("case", "answer"),
    [
        (single("Im2Col", ones(2, 3, 3), kernel_shape=(1, 1), pads=(2**30,) * 4, strides=(2**32,) * 2), [0, 0]),
        (single("Conv", line(1, 2), line(5, 7), dilations=(2**62,), pads=(2**62, 0)), [7, 14]),
        (single("ConvTranspose", line(1, 2), line(5), strides=(2**62,), pads=(2**62 - 1, 0)), [0, 10]),
        (single("MaxPool", line(1, 3, 2), kernel_shape=(2**31,), pads=(2**31 - 1, 0)), [1, 3, 3]),
        (single("AveragePool", line(1, 3), kernel_shape=(2**63 - 1,), auto_pad="SAME_UPPER"), [2, 2]),
        (single("Pad", of([1, 2]), ints(-(2**63), 2**63 - 1), of(9)), [9]),
    ],
)
def test_huge_geometry_with_a_small_result_is_computed(case, answer):
    assert exact(case).ravel().tolist() == answer


@pytest.mark.usefixtures("little_memory")
@pytest.mark.parametrize(
    ("case", "shape"),
    [
        (single("Pad", ones(1), ints(2**40, 0)), (2**40 + 1,)),
        (single("Pad", ones(0, 1, 1), ints(0, 2**62, 2**62, 0, 0, 0)), (0, 2**62 + 1, 2**62 + 1)),
        (single("Conv", line(1), ones(1, 1, 4096), pads=(2**20, 4095)), (1, 1, 2**20 + 1)),
        (then(single("Pad", line(1), ints(0, 0, 2**40, 0, 0, 0)), "Conv", line(1), strides=(2**41,)), (1, 1, 1)),
    ],
)
def test_a_result_too_costly_to_compute_still_has_a_shape(case, shape):
    expected = result(case)
    assert (expected.shape, expected.values) == (shape, None)


def test_a_full_sized_layer_is_computed():
    y = exact(single("Conv", ones(1, 3, 224, 224), ones(64, 3, 7, 7), strides=(2, 2), pads=(3,) * 4))
    assert (y[0, 0, 0, 0], y[0, -1, 50, 50]) == (48, 147)
