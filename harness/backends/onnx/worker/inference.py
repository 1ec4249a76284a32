"""ONNX's node checker and strict shape inference. A job's `blind` says why an acceptance would prove nothing."""

from collections.abc import Mapping
from typing import Any

import onnx

from convfuzz.harness.worker.onnx_job import dtype_named, model_of
from convfuzz.harness.worker.runtime import Reply, Unsupported
from convfuzz.harness.worker.wire import Typed

from .backend import library_call


class ShapeInference:
    def describe(self) -> dict[str, str]:
        return {"version": onnx.__version__, "library": onnx.__path__[0], "checks": "shapes and rejections only"}

    def run(self, job: Mapping[str, Any], arrays: Mapping[str, Typed], variant: str) -> Reply:
        serialised = model_of(arrays)
        model = onnx.ModelProto.FromString(serialised)
        opset = model.opset_import[0].version
        if opset > onnx.defs.onnx_opset_version():
            raise Unsupported("the opset is newer than this release")
        # `check_model` would refuse every input of unknown rank, and every output that inference has yet to type.
        context = onnx.checker.C.CheckerContext()
        context.ir_version, context.opset_imports = model.ir_version, {"": opset}
        with library_call("check"):
            for node in model.graph.node:
                onnx.checker.check_node(node, context)
        with library_call("infer"):
            graph = onnx.shape_inference.infer_shapes(serialised, check_type=True, strict_mode=True).graph
        if job["blind"]:
            raise Unsupported(job["blind"])
        types = {value.name: value.type.tensor_type for value in (*graph.output, *graph.value_info)}
        if not all(types[name].elem_type for name in job["outputs"]):
            raise Unsupported("inference gives the output no type")
        return Reply({}, {name: _inferred(types[name]) for name in job["outputs"]})


def _inferred(tensor: onnx.TypeProto.Tensor) -> tuple[str, Any]:
    # Older releases' own table of NumPy types gives float32 for bfloat16.
    dtype = dtype_named(onnx.TensorProto.DataType.Name(tensor.elem_type))
    if not tensor.HasField("shape"):
        return dtype, None
    return dtype, [size.dim_value if size.HasField("dim_value") else None for size in tensor.shape.dim]


def preload(options: Mapping[str, Any]) -> None:
    onnx.defs.has("Conv")  # The first call registers every schema.


def start(options: Mapping[str, Any]) -> ShapeInference:
    return ShapeInference()
