"""Small ONNX models, built node by node."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


class Builder:
    """A node's name is that of its output."""

    def __init__(self, shape, opset=19, dtype=TensorProto.FLOAT):
        self.opset = opset
        self.graph = helper.make_graph([], "g", [helper.make_tensor_value_info("in", dtype, shape)], [])
        self.random = np.random.default_rng(0)

    def constant(self, data):
        self.graph.initializer.append(numpy_helper.from_array(data, f"c{len(self.graph.initializer)}"))
        return self.graph.initializer[-1].name

    def weights(self, *shape):
        return self.constant(self.random.random(shape, np.float32))

    def kernel(self, *shape, dtype=np.float32):
        """Weights of both signs, which keep the activations' size."""
        return self.constant((self.random.standard_normal(shape) * (2 / np.prod(shape[1:])) ** 0.5).astype(dtype))

    def add(self, op, *inputs, name=None, **attrs):
        name = name or f"{op}{len(self.graph.node)}"
        names = [given if isinstance(given, str) else self.constant(np.asarray(given)) for given in inputs]
        self.graph.node.append(helper.make_node(op, names, [name], name, **attrs))
        return name

    def model(self):
        self.graph.output.add(name=self.graph.node[-1].output[0])
        return helper.make_model(self.graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=9)

    def save(self, folder, **options):
        onnx.save(self.model(), folder / "net.onnx", **options)
        return folder / "net.onnx"


def resnet18(shape, width=4):
    net = Builder(shape)

    def conv(x, channels, filters, kernel, stride):
        weights = net.weights(filters, channels, kernel, kernel)
        x = net.add("Conv", x, weights, strides=[stride] * 2, pads=[kernel // 2] * 4)
        return net.add("BatchNormalization", x, *(net.weights(filters) for _ in range(4)))

    x = net.add("Relu", conv("in", 3, width, 7, 2))
    x, channels = net.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), width
    for filters in width * np.repeat([1, 2, 4, 8], 2):
        stride = int(filters // channels)
        y = conv(net.add("Relu", conv(x, channels, filters, 3, stride)), filters, filters, 3, 1)
        x = net.add("Relu", net.add("Add", y, conv(x, channels, filters, 1, 2) if stride > 1 else x))
        channels = filters
    net.add("Gemm", net.add("Flatten", net.add("GlobalAveragePool", x)), net.weights(channels, 10))
    return net
