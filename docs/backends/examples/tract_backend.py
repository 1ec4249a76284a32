"""tract behind ONNX's backend API: `convfuzz run --backend onnx:docs/backends/examples/tract_backend.py`."""

import tempfile

import tract
from onnx import TensorProto

__version__ = tract.version()

OPERATORS = {"Conv", "ConvTranspose", "MaxPool", "AveragePool", "Pad"}


class Prepared:
    def __init__(self, model):
        self.model = model

    def run(self, inputs):
        with tempfile.NamedTemporaryFile(suffix=".onnx") as file:  # tract loads only from a path.
            file.write(self.model.SerializeToString())
            file.flush()
            loaded = tract.onnx().load(file.name)
        for index, array in enumerate(inputs):  # tract optimises for shapes that it knows.
            datum = tract.Tensor.from_numpy(array).datum_type().name.lower()
            loaded.set_input_fact(index, ",".join([*map(str, array.shape), datum]))
        for index in range(loaded.output_count()):
            loaded.set_output_fact(index, None)
        return [output.to_numpy() for output in loaded.into_model().into_runnable().run(list(inputs))]


def prepare(model, device="CPU"):
    graph = model.graph
    if missing := {node.op_type for node in graph.node} - OPERATORS:
        raise NotImplementedError(f"{min(missing)} is not under test")
    types = {value.type.tensor_type.elem_type for value in graph.input} | {t.data_type for t in graph.initializer}
    if not types <= {TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64}:
        raise NotImplementedError("only float32 and integer tensors are under test")
    return Prepared(model)
