"""Backends with planted faults, and ways to run convfuzz on them."""

import json
import subprocess
import sys
import textwrap
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

from convfuzz.harness.campaign.inline import run_inline
from convfuzz.harness.campaign.inputs import Inputs
from convfuzz.harness.campaign.messages import Item, Setup
from convfuzz.harness.campaign.pool import BackendPool
from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.packing import pack_case
from convfuzz.harness.options.flags import Flags
from convfuzz.harness.options.parsing import Options, narrowed, parse_options
from convfuzz.harness.options.settings import Settings
from convfuzz.harness.options.specs import line_up, resolve
from convfuzz.oracles import Case, Node, Tensor
from convfuzz.strategies.support import Support

CONVFUZZ = str(Path(sys.executable).with_name("convfuzz"))
LIGHT = Support(without=("gradients", "heavy_windows"))
LIGHT_FLAGS = "--without", "gradients,heavy_windows"
"""For tests of the campaign itself, which large layers would only slow down."""

# It wraps onnxruntime, and declines what that refuses or overflows on, so that only planted faults show.
_WRAPPER = """
import ctypes, os, random, signal, time
import numpy as np, onnx, onnxruntime

__version__ = {version!r}
state = {{}}


def fault(y, x, attrs, group, strides, dilations, pads, bias, kernel):
{fault}
    return y


class Prepared:
    def __init__(self, model):
        self.model = model

    def run(self, inputs):
        graph = state["graph"] = self.model.graph
        feeds = dict(zip((value.name for value in graph.input), inputs))
        node = graph.node[-1]
        attrs = {{each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}}
        x = {{each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}} | feeds
        kernel = max(x[node.input[1]].shape[2:], default=0) if node.op_type == "Conv" and node.input[1] in x else 0
        x = x[graph.node[0].input[0]]
        sizes = [size for name in ("strides", "dilations", "pads") for size in attrs.get(name, ())]
        if {declines} and max(sizes, default=0) >= 1 << 24:
            raise NotImplementedError
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            y = onnxruntime.InferenceSession(self.model.SerializeToString(), options).run(None, feeds)[0]
        except Exception:
            if {declines}:
                raise NotImplementedError from None
            y = None
        lists = [attrs.get(name) or [plain] for name, plain in (("strides", 1), ("dilations", 1), ("pads", 0))]
        return [fault(y, x, attrs, attrs.get("group", 1), *lists, len(node.input) > 2 and node.input[2] != "", kernel)]


def prepare(model):
    return Prepared(model)


# The first session registers every kernel. Here that is done once, and not in each fork.
_first = onnxruntime.SessionOptions()
_first.intra_op_num_threads = 1
_header = '<ir_version: 8, opset_import: ["": 17]> '
_text = _header + "g (float[1] x) => (float[1] y) {{ y = Relu(x) }}"
onnxruntime.InferenceSession(onnx.parser.parse_model(_text).SerializeToString(), _first)
"""


def plant(folder, fault="pass", *, name="planted", version="1.0", declines=True):
    """Write a backend that passes each result through the statements of `fault`, and return its SPEC."""
    path = Path(folder, f"{name}.py")
    path.parent.mkdir(parents=True, exist_ok=True)
    body = textwrap.indent(textwrap.dedent(fault), "    ")
    path.write_text(_WRAPPER.format(fault=body, version=version, declines=declines))
    return f"onnx:{path}"


def conv(size=5, *, batch=1, channels=1, kernel=2, axes=1, bias=False, dtype="float32", **attrs):
    group = max(attrs.get("group", 1), 1)
    shapes = {"x": (batch, channels * group, *[size] * axes), "w": (group, channels, *[kernel] * axes)}
    shapes |= {"b": (group,)} if bias else {}
    values = np.random.default_rng(size)
    tensors = {
        name: Tensor(values.integers(1, 5, shape).astype(dtype), constant=name != "x") for name, shape in shapes.items()
    }
    return Case((Node("Conv", tuple(tensors), attrs=attrs),), tensors, 17)


def started(spec):
    backend = Backend(spec, resolve(spec, Settings()).make())
    backend.start()
    return closing(backend)


def options_of(settings=None, **flags):
    return parse_options("run", Flags(backend=["ort-cpu"], seed=1, **flags), settings or Settings(), "")


def campaign(spec, out, *, replay=(), baseline=None, corpus=None, support=None, **asked):
    """Fuzz valid Convs in this process, or else replay cases."""
    asked = asked if replay else {"chains": (("Conv",),), "only": "valid", "seed": 1, "cases": 250} | asked
    options = Options(line_up([spec], baseline, Settings()), Path(out), corpora=corpus and (corpus,), **asked)
    options = narrowed(options, support) if support else options
    inputs = Inputs(items=[Item(str(index), pack_case(case)) for index, case in enumerate(replay)])
    inputs.read_corpora(options)
    if not replay:
        options = inputs.read_models(options)
        inputs.select_replays(options)
    with closing(BackendPool(Setup(options, inputs.packed_defects(options)))) as pool:
        results = run_inline(options, inputs, pool, pool.start())
    assert not results.errors, results.errors[0]
    return results


def convfuzz(*arguments, cwd=None, env=None):
    command = [CONVFUZZ, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env, timeout=600, check=False)


def results_in(folder):
    return json.loads(Path(folder, "results.json").read_text())


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
