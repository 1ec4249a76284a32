from math import prod
from pathlib import Path
from random import Random

import numpy as np
import onnx
import pytest

from convfuzz.oracles import Valid, judge
from convfuzz.strategies.catalog import CHAINS, chain_of
from convfuzz.strategies.engine import Choices
from convfuzz.strategies.families.layer import cut_down
from convfuzz.strategies.networks import draw_layer, layer_case, network_layers
from convfuzz.strategies.networks.architectures import NETWORKS
from convfuzz.strategies.networks.drawing import FORMS
from convfuzz.strategies.networks.tracing import Trace


def traced(network):
    architecture, inputs = NETWORKS[network]
    trace = Trace(network)
    architecture(trace, inputs[0])
    return trace.layers


def convolutions_of_model(name):
    """ONNX ships these models without their weights."""
    path = Path(onnx.__file__).parent / "backend/test/data/light" / f"light_{name}.onnx"
    graph = onnx.shape_inference.infer_shapes(onnx.load(path), data_prop=True).graph
    values = *graph.input, *graph.value_info, *graph.output
    shapes = {each.name: tuple(dim.dim_value for dim in each.type.tensor_type.shape.dim[1:]) for each in values}
    for node in graph.node:
        if node.op_type == "Conv":
            attrs = {each.name: tuple(each.ints) for each in node.attribute}
            yield shapes[node.input[0]], shapes[node.output[0]], attrs["kernel_shape"]


@pytest.mark.parametrize(
    ("network", "model", "whole"),
    [("ResNet-50", "resnet50", True), ("SqueezeNet 1.1", "squeezenet", True), ("DenseNet-121", "densenet121", False)],
)
def test_an_architecture_has_the_layers_of_the_published_model(network, model, whole):
    ours = {(each.x, each.y, each.sizes().window.kernel) for each in traced(network) if each.op == "Conv"}
    theirs = set(convolutions_of_model(model))
    assert ours == theirs if whole else ours < theirs


@pytest.mark.parametrize(
    ("network", "name", "y"),
    [
        ("MobileNetV2", "head", (1280, 7, 7)),
        ("EfficientNet-B0", "stage 6 projection", (192, 7, 7)),
        ("ConvNeXt-T", "stage 4 depthwise", (768, 7, 7)),
        ("U-Net", "classifier", (2, 256, 256)),
        ("YOLOv5s", "P3 detection", (255, 80, 80)),
        ("ViT", "B/16 patch embedding", (768, 14, 14)),
        ("WaveNet", "gate, dilation 512", (64, 16_000)),
        ("Whisper", "base conv2", (512, 1500)),
        ("wav2vec 2.0", "features 6", (512, 49)),
        ("HiFi-GAN", "head", (1, 32 * 256)),
        ("DCGAN", "generator 4", (3, 64, 64)),
        ("R3D-18", "stage 4", (512, 2, 7, 7)),
    ],
)
def test_a_network_arrives_at_its_known_size(network, name, y):
    assert {layer.y for layer in traced(network) if layer.name == name} == {y}


def test_every_layer_is_valid_at_its_true_size_and_has_the_traced_output():
    rng = Random(0)
    for layer in network_layers()[::3]:
        verdict = judge(layer_case(rng, layer), values=False)
        assert isinstance(verdict, Valid), layer
        assert verdict.outputs["y"].shape == (1, *layer.y)


@pytest.mark.parametrize("chain", FORMS, ids="+".join)
def test_each_form_gives_valid_cases_of_its_chain(chain):
    assert chain in CHAINS
    rng = Random(0)
    for _ in range(12):
        case = draw_layer(rng, [chain])
        assert chain_of(case) == chain
        assert isinstance(judge(case, values=False), Valid)


def test_layers_come_at_true_size_and_cut_down():
    true_sizes = {(layer.x, layer.filters) for layer in network_layers()}
    rng = Random(0)
    shapes = [
        [case.tensors[name].shape for name in "xw"] for case in (draw_layer(rng, [("Conv",)]) for _ in range(200))
    ]
    whole = [prod(x) for x, w in shapes if (x[1:], w[0]) in true_sizes]
    assert 20 < len(whole) < 120
    assert max(whole) > 300_000


def test_cutting_down_keeps_the_window_and_the_tails():
    source = next(layer for layer in traced("ShuffleNetV2") if layer.name == "stage 3 1x1")
    layer = source.sizes(8)
    cut_down(Choices.of(Random(0)), layer, 15_000)
    assert layer.cost <= 15_000 < source.sizes().cost
    assert [size % 16 for size in (layer.channels, layer.filters, layer.y[-1])] == [116 % 16, 116 % 16, 28 % 16]


@pytest.mark.parametrize("seed", range(6))
def test_a_true_size_layer_is_exact_in_any_type_with_its_gradients(seed):
    layer = next(layer for layer in traced("ResNet-18") if layer.name == "stage 3")
    for expected in judge(layer_case(Random(seed), layer)).outputs.values():
        assert expected.bound is None
        assert len(np.unique(expected.values.astype(np.float32))) > 4


def test_a_chain_that_no_network_has_gives_nothing_or_a_clear_error():
    assert draw_layer(Random(0), [("Reshape",)]) is None
    with pytest.raises(ValueError, match="ResNet-18's stem is not run as MaxPool"):
        layer_case(Random(0), network_layers()[0], ("MaxPool",))
