"""Builds a .tflite model from plain data, with the schema that LiteRT ships. A reproducer carries this text."""

from __future__ import annotations

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


def build(model: dict[str, Any], constants: dict[str, Any]) -> bytes:
    index = {name: position for position, name in enumerate(model["tensors"])}
    graph, built = schema.SubGraphT(), schema.ModelT()
    graph.tensors, graph.operators = [], []
    graph.inputs, graph.outputs = ([index[name] for name in model[side]] for side in ("inputs", "outputs"))
    built.version, built.subgraphs, built.buffers, built.operatorCodes = 3, [graph], [schema.BufferT()], []
    for name, given in model["tensors"].items():
        dtype = getattr(schema.TensorType, given["type"].upper())
        tensor = filled(schema.TensorT, name=name, type=dtype, shape=given["shape"], hasRank=True)
        if "quantization" in given:
            tensor.quantization = filled(schema.QuantizationParametersT, **given["quantization"])
        if name in constants:
            tensor.buffer = len(built.buffers)
            built.buffers.append(filled(schema.BufferT, data=np.frombuffer(constants[name].tobytes(), np.uint8)))
        graph.tensors.append(tensor)
    for given in model["operators"]:
        code = getattr(schema.BuiltinOperator, given["code"])
        operator = filled(schema.OperatorT, opcodeIndex=len(built.operatorCodes))
        operator.inputs, operator.outputs = [index[name] for name in given["inputs"]], [index[given["output"]]]
        for kind, fields in given.get("options", {}).items():
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
            operator.builtinOptions = filled(getattr(schema, f"{kind}T"), **fields)
        built.operatorCodes.append(filled(schema.OperatorCodeT, builtinCode=code, deprecatedBuiltinCode=min(code, 127)))
        graph.operators.append(operator)
    builder = flatbuffers.Builder()
    builder.Finish(built.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def filled(table: Any, **fields: Any) -> Any:
    """A field may hold the name of one of the schema's constants, such as "Padding.SAME"."""
    made = table()
    for field, value in fields.items():
        getattr(made, field)  # The schema's classes would take a misspelt field without a word.
        if isinstance(value, str) and field != "name":
            enumeration, member = value.split(".")
            value = getattr(getattr(schema, enumeration), member)
        setattr(made, field, value)
    return made


def channels_first(image: Any, rank: int) -> Any:
    """A result as the case has it, with `rank` axes. A signal has run as an image of one row."""
    if rank and image.ndim > 2:
        image = np.moveaxis(image, -1, 1)
    return image[:, :, 0] if rank == 3 and image.ndim == 4 and image.shape[2] == 1 else image
