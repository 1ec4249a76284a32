from dataclasses import replace

import numpy as np
import onnx
import pytest
from built_models import Builder, resnet18
from onnx import TensorProto, helper, numpy_helper

from convfuzz.corpus.formats.errors import BadInput
from convfuzz.corpus.onnx import model_values
from convfuzz.corpus.onnx.lifting import lift
from convfuzz.oracles import Invalid, Valid, judge
from convfuzz.strategies.catalog import CHAINS


def of(lifted, *ops):
    return [(names, case) for names, case in lifted.cases if case.ops == ops]


def test_a_resnet_gives_each_distinct_node_and_chain_once(tmp_path):
    net = resnet18([1, 3, 224, 224])
    lifted = lift(net.save(tmp_path), {}, CHAINS)
    convs = of(lifted, "Conv")
    assert [case.tensors["x"].shape[2] for _, case in convs] == [224, 56, 56, 28, 56, 28, 14, 28, 14, 7, 14]
    assert sum(len(names) for names, _ in convs) == 20
    assert len(of(lifted, "Conv", "BatchNormalization")) == 11
    assert not of(lifted, "Relu")
    assert all(isinstance(judge(case, values=False), Valid) for _, case in lifted.cases)

    first = convs[0][1]
    assert (first.opset, list(first.feeds)) == (19, ["x"])
    assert first.nodes[0].attrs == {"strides": (2, 2), "pads": (3, 3, 3, 3)}
    np.testing.assert_array_equal(first.tensors["w"].data, numpy_helper.to_array(net.graph.initializer[0]))
    assert 0.9 < first.tensors["x"].data.std() < 1.1

    taken = {name for names, _ in lifted.cases for name in names}
    assert sorted([*taken, *lifted.skipped]) == sorted(node.name for node in net.graph.node)
    assert lifted.nodes == len(net.graph.node)
    assert lifted.skipped[net.graph.node[-1].name] == "'Gemm' is not an operator that convfuzz checks"


def test_external_data_gives_the_same_cases_and_must_be_there(tmp_path):
    inline = lift(resnet18([1, 3, 32, 32]).save(tmp_path), {}, CHAINS)
    path = resnet18([1, 3, 32, 32]).save(tmp_path, save_as_external_data=True, location="w.bin", size_threshold=0)
    assert lift(path, {}, CHAINS) == inline
    (tmp_path / "w.bin").unlink()
    with pytest.raises(BadInput, match=r"net\.onnx: .*w\.bin: does not exist"):
        lift(path, {}, CHAINS)


def test_symbolic_sizes_are_asked_for_by_name(tmp_path):
    path = resnet18(["batch", 3, "side", None]).save(tmp_path)
    with pytest.raises(BadInput, match=r"needs a size for 'in:3', 'side'; give it with --dim"):
        lift(path, {"batch": 2}, CHAINS)
    with pytest.raises(BadInput, match="no symbolic size 'bacth'; did you mean 'batch'"):
        lift(path, {"bacth": 2}, CHAINS)
    with pytest.raises(BadInput, match="cannot be -1"):
        lift(path, {"batch": -1}, CHAINS)
    x = of(lift(path, {"batch": 2, "side": 32, "in:3": 40}, CHAINS), "MaxPool")[0][1].tensors["x"]
    assert (x.shape, x.declared) == ((2, 4, 16, 20), "symbolic")


def test_a_symbolic_batch_is_one_unless_it_is_given_and_constants_are_no_nodes(tmp_path):
    net = Builder([None, 1, 4])
    net.add("Conv", "in", net.add("Constant", value=numpy_helper.from_array(np.ones((1, 1, 2), np.float32))))
    path = net.save(tmp_path)
    assumed, given = lift(path, {}, CHAINS), lift(path, {"in:0": 3}, CHAINS)
    assert [each.cases[0][1].tensors["x"].shape[0] for each in (assumed, given)] == [1, 3]
    assert "'in:0' is taken to be a batch of 1" in assumed.lifter.values.notes[0]
    assert (given.lifter.values.notes, given.nodes, given.skipped) == ([], 1, {})
    with pytest.raises(BadInput, match="needs a size for 'side'"):
        lift(resnet18(["side", 3, "side", 8]).save(tmp_path), {}, CHAINS)


def test_pads_computed_as_torch_exports_them_are_constants(tmp_path):
    net = Builder([1, 1, 5, 5])
    zeros = net.add(
        "ConstantOfShape", net.add("Constant", value_ints=[4]), value=numpy_helper.from_array(np.int64([0]))
    )
    pairs = net.add("Reshape", net.add("Concat", [1, 2, 3, 4], zeros, axis=0), [-1, 2])
    flipped = net.add("Transpose", net.add("Slice", pairs, [-1], [-(2**63) + 1], [0], [-1]), perm=[1, 0])
    pads = net.add("Cast", net.add("Reshape", flipped, [-1]), to=TensorProto.INT64)
    net.add("Conv", net.add("Pad", "in", pads, name="pad"), net.add("Identity", net.weights(1, 1, 2, 2)), name="conv")
    lifted = lift(net.save(tmp_path), {}, CHAINS)
    assert [names for names, _ in lifted.cases] == [["pad"], ["pad", "conv"], ["conv"]]
    chain = lifted.cases[1][1]
    assert (chain.tensors["pads"].data.tolist(), list(chain.feeds)) == ([0, 0, 3, 1, 0, 0, 4, 2], ["x"])
    assert lifted.cases[2][1].tensors["x"].shape == (1, 1, 12, 8)
    del net.graph.output[:]
    apart = net.save(tmp_path, save_as_external_data=True, location="data", size_threshold=0, convert_attribute=True)
    assert lift(apart, {}, CHAINS) == lifted


def test_a_shape_computed_from_an_open_size_is_fed(tmp_path):
    net = Builder(["batch", 2, 3])
    net.add("Reshape", "in", net.add("Concat", net.add("Shape", "in", end=1), [-1], axis=0))
    ((_, case),) = lift(net.save(tmp_path), {"batch": 5}, CHAINS).cases
    assert case.feeds["shape"].data.tolist() == [5, -1]


def test_quantised_weights_join_their_chain_and_are_dequantised_for_the_node_alone(tmp_path):
    net = Builder([1, 1, 4, 4])
    parameters = np.float32(0.5), np.int8(1)
    x = net.add("DequantizeLinear", net.add("QuantizeLinear", "in", *parameters), *parameters, name="x")
    w = net.add("DequantizeLinear", np.int8([[[[5, -3]]]]), *parameters, name="w")
    net.add("QuantizeLinear", net.add("Conv", x, w, name="conv"), *parameters, name="q")
    lifted = lift(net.save(tmp_path), {}, CHAINS)
    ((names, chain),) = of(lifted, "DequantizeLinear", "DequantizeLinear", "Conv", "QuantizeLinear")
    assert names == ["x", "w", "conv", "q"]
    assert isinstance(judge(chain), Valid)
    assert of(lifted, "Conv")[0][1].tensors["w"].data.tolist() == [[[[2, -2]]]]


def test_a_residual_is_fed_and_comes_second_whichever_side_it_was_on(tmp_path):
    net = Builder([1, 1, 4])
    net.add("Add", "in", net.add("Conv", net.add("Tanh", "in"), net.weights(1, 1, 1)))
    ((_, case),) = of(lift(net.save(tmp_path), {}, CHAINS), "Conv", "Add")
    assert (case.nodes[1].inputs, list(case.feeds)) == (("t", "operand"), ["x", "operand"])


def test_a_result_that_is_read_twice_is_not_fused(tmp_path):
    net = Builder([1, 1, 4])
    y = net.add("Conv", "in", net.weights(1, 1, 1))
    net.add("Sub", y, net.add("Relu", y, name="relu"))
    lifted = lift(net.save(tmp_path), {}, CHAINS)
    assert [case.ops for _, case in lifted.cases] == [("Conv",)]
    assert "only where it can be fused" in lifted.skipped["relu"]


def test_what_cannot_be_lifted_is_skipped_with_the_reason(tmp_path):
    net = Builder([1, 1, 4])
    weights = net.weights(1, 1, 1)
    net.add("Conv", net.add("Mystery", "in", name="m", domain="vendor"), weights, name="after mystery")
    net.add("Conv", net.add("Conv", "in", weights, strides=[0], name="bad"), weights, name="after bad")
    net.add("Pad", "in", net.add("Cast", "in", to=TensorProto.INT64), name="run-time pads")
    net.add("Conv", net.add("Expand", "in", [2**40, 1, 4]), weights, name="huge")
    net.add("Flatten", "in", name="flatten")
    lifted = lift(net.save(tmp_path), {}, [("Conv",), ("Pad",)])
    ((names, case),) = lifted.cases
    assert names == ["bad"]
    assert isinstance(judge(case), Invalid)
    reasons = {
        "after mystery": "depends on 'm'",
        "after bad": "stride-positive",
        "run-time pads": "computed at run time",
        "huge": "more elements than the limit",
        "flatten": "not selected",
    }
    for name, reason in reasons.items():
        assert reason in lifted.skipped[name]


def test_a_declared_shape_carries_on_past_an_unknown_operator(tmp_path):
    net = Builder(["n", 1, 4])
    net.add("Flatten", net.add("Mystery", "in", name="m", domain="vendor"))
    net.graph.value_info.append(helper.make_tensor_value_info("m", TensorProto.FLOAT, ["n", 9]))
    assert lift(net.save(tmp_path), {"n": 3}, CHAINS).cases[0][1].tensors["x"].shape == (3, 9)


def test_nodes_in_local_functions_and_without_names_are_lifted(tmp_path):
    net = Builder([1, 2, 3])
    net.add("Block", net.add("Block", "in", domain="local"), domain="local")
    model = net.model()
    body = [helper.make_node("Flatten", ["a"], ["b"])]
    model.functions.append(helper.make_function("local", "Block", ["a"], ["b"], body, model.opset_import))
    model.opset_import.add(domain="local", version=1)
    onnx.save(model, tmp_path / "net.onnx")
    assert [names for names, _ in lift(tmp_path / "net.onnx", {}, CHAINS).cases] == [["Flatten #0"], ["Flatten #1"]]


def test_a_model_is_lifted_only_as_far_as_memory_allows(tmp_path, monkeypatch):
    monkeypatch.setattr(model_values, "MAX_HELD", 20_000)
    lifted = lift(resnet18([1, 3, 32, 32]).save(tmp_path), {}, CHAINS)
    assert lifted.cases
    assert any("more than the limit of 20,000 bytes" in reason for reason in lifted.skipped.values())


def quantised_layer(net, x, weights, bias, bias_scale, y_scale):
    one, zero = np.float32(1), np.uint8(0)
    w = net.add("DequantizeLinear", np.int8(weights), one)
    b = net.add("DequantizeLinear", np.int32(bias), np.float32(bias_scale))
    return net.add("QuantizeLinear", net.add("Conv", x, w, b), np.float32(y_scale), zero)


@pytest.mark.parametrize(
    ("weights", "bias", "y_scale"),
    [([[[[-50]]]], [10_000], 1), (np.random.default_rng(0).integers(-60, 60, (8, 8, 3, 3)), [9_000] * 8, 40)],
)
def test_a_quantised_layer_gets_inputs_under_which_its_bias_scale_shows(tmp_path, weights, bias, y_scale):
    net = Builder([1, *np.shape(weights)[1:]])
    x = net.add("DequantizeLinear", net.add("QuantizeLinear", "in", np.float32(1)), np.float32(1))
    for bias_scale in 1, 1.009:
        quantised_layer(net, x, weights, bias, bias_scale, y_scale)
    lifted = lift(net.save(tmp_path), {}, CHAINS)
    sound, near = (case for _, case in lifted.cases if case.ops[-2:] == ("Conv", "QuantizeLinear"))
    fused = judge(replace(sound, tensors={**sound.tensors, "x": near.tensors["x"]})).outputs["y"].values
    assert (np.abs(judge(near).outputs["y"].values.astype(int) - fused) > 1).mean() > 0.5


def test_a_convolution_also_comes_with_all_that_may_be_folded_into_it(tmp_path):
    path = resnet18([1, 3, 32, 32]).save(tmp_path)
    chains, graphs = ({case.ops for _, case in lift(path, {}, CHAINS, graphs=on).cases} for on in (False, True))
    assert graphs - chains == {("Conv", "BatchNormalization", "Relu"), ("Conv", "BatchNormalization", "Add", "Relu")}


def test_an_optimised_model_gives_its_fused_nhwc_and_many_output_nodes(tmp_path):
    net = Builder([1, 2, 4, 6])

    def contrib(op, *inputs, **attrs):
        return net.add(op, *inputs, domain="com.microsoft", **attrs)

    x = contrib("FusedConv", "in", net.weights(3, 2, 1, 1), activation="Clip", activation_params=[0.0, 6.0])
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    x = net.add("MaxPool", x, **window)
    net.graph.node[-1].output.append("places")
    x = net.add("DynamicQuantizeLinear", net.add("MaxUnpool", x, "places", **window))
    net.graph.node[-1].output.extend(["scale", "zero"])
    x = contrib("NhwcMaxPool", x, kernel_shape=[3, 1])
    contrib("QLinearGlobalAveragePool", x, "scale", "zero", np.float32(0.5), np.uint8(3), channels_last=1)
    lifted = lift(net.save(tmp_path), {}, CHAINS)
    results = {case.ops[0]: judge(case).outputs["y"] for _, case in lifted.cases}
    assert (lifted.skipped, results["QLinearGlobalAveragePool"].shape) == ({}, (1, 1, 1, 6))
    assert results["FusedConv"].values.min() == 0
    # The made-up indices name each place once, and stay in their own planes.
    assert np.count_nonzero(results["MaxUnpool"].values, axis=(0, 2, 3)).tolist() == [6, 6, 6]
