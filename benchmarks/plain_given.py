"""The baseline of speed.py: one in-process @given test of Conv. Prints distinct cases a second, imports not counted."""

import os
import sys
import tempfile
import time

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
storage = tempfile.TemporaryDirectory()
os.environ["HYPOTHESIS_STORAGE_DIRECTORY"] = storage.name

import numpy as np  # noqa: E402
import onnxruntime  # noqa: E402
import torch  # noqa: E402
from hypothesis import HealthCheck, Phase, given, seed, settings  # noqa: E402
from hypothesis import strategies as st  # noqa: E402
from onnx import TensorProto, helper  # noqa: E402
from onnx.reference import ReferenceEvaluator  # noqa: E402

torch.set_num_threads(1)
OPTIONS = onnxruntime.SessionOptions()
OPTIONS.intra_op_num_threads = 1
seen = set()


@st.composite
def convs(draw):
    axes = draw(st.integers(1, 3))
    batch, group, channels, outputs = (draw(st.integers(1, most)) for most in (2, 3, 3, 3))
    kernel, strides, dilations, pads, extra = (
        [draw(st.integers(*limits)) for _ in range(axes)] for limits in ((1, 3), (1, 3), (1, 2), (0, 2), (0, 4))
    )
    sizes = [(k - 1) * d + 1 + more for k, d, more in zip(kernel, dilations, extra, strict=True)]
    return (batch, group * channels, *sizes), (group * outputs, channels, *kernel), group, strides, dilations, pads


@seed(int(sys.argv[1]))
@settings(
    max_examples=int(sys.argv[2]),
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(convs())
def conv_agrees(conv):
    x_shape, w_shape, group, strides, dilations, pads = conv
    values = np.random.default_rng(len(seen))
    feeds = {name: values.integers(-4, 5, shape).astype(np.float32) for name, shape in (("x", x_shape), ("w", w_shape))}
    node = helper.make_node("Conv", ["x", "w"], ["y"], group=group, strides=strides, dilations=dilations, pads=pads * 2)
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, data.shape) for name, data in feeds.items()]
    graph = helper.make_graph([node], "conv", inputs, [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    (expected,) = ReferenceEvaluator(model).run(None, feeds)
    (from_ort,) = onnxruntime.InferenceSession(model.SerializeToString(), OPTIONS).run(None, feeds)
    function = getattr(torch.nn.functional, f"conv{len(strides)}d")
    from_torch = function(*map(torch.from_numpy, feeds.values()), None, strides, pads, dilations, group).numpy()
    assert np.array_equal(from_ort, expected)
    assert np.array_equal(from_torch, expected)
    seen.add((repr(conv), feeds["x"].tobytes()))


began = time.monotonic()
conv_agrees()
print(len(seen) / (time.monotonic() - began))
storage.cleanup()
