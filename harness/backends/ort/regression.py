"""A case as a test in ONNX Runtime's own style: `OpTester`, or `TransformerTester` for a rewrite of a chain."""

import re
import textwrap
from collections.abc import Iterable

import numpy as np

from convfuzz.corpus.onnx.model import declared_input, declared_output
from convfuzz.harness.adapter.base import Symptom
from convfuzz.harness.adapter.onnx_script import expectation
from convfuzz.harness.adapter.script import comment
from convfuzz.oracles import Case, Node, Valid
from convfuzz.oracles.model.case import Attribute
from convfuzz.oracles.model.dtypes import DTYPES, INTEGERS, NAMES, Array, is_float
from convfuzz.oracles.model.verdict import Verdict

_TYPES = {
    "float32": "float",
    "float64": "double",
    "float16": "MLFloat16",
    "bfloat16": "BFloat16",
    "bool": "bool",
    "int4": "Int4x2",
    "uint4": "UInt4x2",
    "int2": "Int2x4",
    "uint2": "UInt2x4",
    **{name: f"{name}_t" for name in INTEGERS},
}
_PER_BYTE = {"int4": 2, "uint4": 2, "int2": 4, "uint2": 4}
_MOST_ELEMENTS = 5000


def regression_test(case: Case, verdict: Verdict, symptom: Symptom) -> str | None:
    """None where those classes cannot say the case: a second run, an 8-bit float, or data too long to paste."""
    arrays = [tensor.data for tensor in case.tensors.values()]
    if isinstance(verdict, Valid):
        for name in filter(None, case.outputs):
            if (values := verdict.outputs[name].values) is None:
                return None
            arrays.append(values)
    dtypes = {NAMES[array.dtype] for array in arrays}
    dtypes |= {declared_output(case, verdict, name)[0] for name in case.outputs}
    if case.rerun or not dtypes <= _TYPES.keys() or sum(array.size for array in arrays) > _MOST_ELEMENTS:
        return None

    rewritten = len(case.nodes) > 1 and symptom.variant.optimised
    if rewritten and (isinstance(verdict, Valid) or symptom.kind.startswith("wrong")) and "bool" not in dtypes:
        suite, header, body = "GraphTransformationTests", "unittest_util/graph_transform_test_builder.h", _rewrite(case)
    else:
        suite, header = f"{_identifier(case.ops[-1])}Test", "providers/provider_test_utils.h"
        body = _operator(case, verdict, symptom)
    name = _identifier("".join(case.ops) + symptom.kind.title().replace("_", ""))
    # A backslash, or the trigraph for one, would join the next line to a comment.
    heading = comment(f"{symptom.summary}\nExpected: {expectation(verdict, symptom)}".replace("\\", "/"))
    heading = re.sub(r"(?m)^#", "//", heading.replace("??/", "?? /"))
    return (
        f'#include <limits>\n\n#include "gtest/gtest.h"\n#include "test/{header}"\n\n'
        f"namespace onnxruntime {{\nnamespace test {{\n\n{heading}\n"
        f"TEST({suite}, {name}) {{\n{_indent(body)}\n}}\n\n"
        "}  // namespace test\n}  // namespace onnxruntime\n"
    )


def _operator(case: Case, verdict: Verdict, symptom: Symptom) -> list[str]:
    node = case.nodes[0]
    if len(case.nodes) > 1:
        lines = [*_chain_tester(case), f'ChainTester test("Chain", {case.opset});']
        inputs: Iterable[str] = case.tensors
    else:
        version = "1, kMSDomain" if node.domain else case.opset
        lines = [f"OpTester test({_string(node.op)}, {version});", *_attributes("test.", node)]
        inputs = node.inputs

    declaring = True
    for name in inputs:
        if (tensor := case.tensors.get(name)) is None:
            lines.append("test.AddOptionalInputEdge<float>();")
            continue
        sizes = list(tensor.shape) if tensor.constant else declared_input(case, name)
        if declaring != (sizes is not None):
            declaring = not declaring
            lines.append(f"test.AddShapeToTensorData({str(declaring).lower()});")
        rest = ", /*is_initializer=*/true" if tensor.constant else ""
        if sizes and isinstance(sizes[0], str):
            variable = f"sizes_{len(lines)}"
            lines.append(f"const std::vector<std::string> {variable}{_braces(_string(str(size)) for size in sizes)};")
            rest = f", /*is_initializer=*/false, &{variable}"
        lines.append(f"test.AddInput<{_TYPES[tensor.dtype]}>({_string(name)}, {_tensor(tensor.data)}{rest});")

    if declaring:
        lines.append("test.AddShapeToTensorData(false);  // Leave the output's shape to the runtime.")
    for name in filter(None, case.outputs):
        dtype, _ = declared_output(case, verdict, name)
        expected = verdict.outputs[name] if isinstance(verdict, Valid) else None
        values = np.zeros(1) if expected is None or expected.values is None else expected.values
        values = values.astype(DTYPES[dtype])
        lines.append(f"test.AddOutput<{_TYPES[dtype]}>({_string(name)}, {_tensor(values)});")
        if expected and expected.bound is not None:
            slack = expected.bound.max(where=np.isfinite(expected.bound), initial=0)
            lines.append(f"test.SetOutputAbsErr({_string(name)}, {slack * 2:.1e}f);")

    level = "MaxLevel" if symptom.variant.optimised else "Default"
    result = "" if isinstance(verdict, Valid) else ", OpTester::ExpectResult::kExpectFailure"
    if symptom.kind == "error_class":
        result += ', "the words of the new check"'
    return [
        *lines,
        "SessionOptions options;",
        f"options.graph_optimization_level = TransformerLevel::{level};",
        f"test.Run(options{result});",
    ]


def _chain_tester(case: Case) -> list[str]:
    body = ["auto arg = [&](const char* name) { return &graph.GetOrCreateNodeArg(name, nullptr); };"]
    for position, node in enumerate(case.nodes):
        inputs, outputs = (_braces(f"arg({_string(name)})" for name in names) for names in (node.inputs, node.outputs))
        call = f'graph.AddNode("node{position}", {_string(node.op)}, "", {inputs}, {outputs});'
        body += _with_attributes(call, node, position)
    return [
        "struct ChainTester : OpTester {",
        "  using OpTester::OpTester;",
        "  void AddNodes(Graph& graph, std::vector<NodeArg*>&, std::vector<NodeArg*>&,",
        "                std::vector<std::function<void(Node&)>>&) override {",
        _indent(body, 4),
        "  }",
        "};",
    ]


def _rewrite(case: Case) -> list[str]:
    variables = {"": "builder.MakeEmptyInput()"}
    body = []
    for name, tensor in case.tensors.items():
        variables[name] = variable = f"{_identifier(name)}_{len(variables)}"
        kind = _TYPES[tensor.dtype]
        maker = "MakeInitializer" if tensor.constant else "MakeInput"
        body.append(f"auto* {variable} = builder.{maker}<{kind}>({_tensor(tensor.data, f'std::vector<{kind}>')});")
        if not tensor.constant and tensor.declared == "unknown":
            body.append(f"{variable}->ClearShape();")
        elif not tensor.constant and tensor.declared == "symbolic":
            body += [
                f"auto {variable}_shape = *{variable}->Shape();",
                f"for (auto& dim : *{variable}_shape.mutable_dim()) dim.clear_dim_value();",
                f"{variable}->SetShape({variable}_shape);",
            ]
    for position, node in enumerate(case.nodes):
        for name in filter(None, node.outputs):
            variables[name] = f"{_identifier(name)}_{len(variables)}"
            body.append(
                f"auto* {variables[name]} = builder.Make{'Output' if name in case.outputs else 'Intermediate'}();"
            )
        inputs, outputs = (
            _braces(variables.get(name, variables[""]) for name in names) for names in (node.inputs, node.outputs)
        )
        call = f"builder.AddNode({_string(node.op)}, {inputs}, {outputs}{', kMSDomain' * bool(node.domain)});"
        body += _with_attributes(call, node, position)
    return [
        "auto build_test_case = [](ModelTestBuilder& builder) {",
        _indent(body),
        "};",
        "auto check_graph = [](InferenceSessionWrapper&) {};",
        f"TransformerTester(build_test_case, check_graph, TransformerLevel::Default, TransformerLevel::MaxLevel, "
        f"{case.opset},\n                  /*per_sample_tolerance=*/1e-4, /*relative_per_sample_tolerance=*/1e-4);",
    ]


def _with_attributes(call: str, node: Node, position: int) -> list[str]:
    return [f"Node& node{position} = {call}", *_attributes(f"node{position}.", node)] if node.attrs else [call]


def _attributes(owner: str, node: Node) -> list[str]:
    return [f"{owner}AddAttribute({_string(name)}, {_attribute(value)});" for name, value in node.attrs.items()]


def _attribute(value: Attribute) -> str:
    if isinstance(value, tuple):
        return "std::vector<int64_t>" + _braces(map(_integer, value))
    if isinstance(value, str):
        return f"std::string({_string(value)})"
    return _real(value, "float") if isinstance(value, float) else f"int64_t{{{_integer(value)}}}"


def _tensor(array: Array, container: str = "") -> str:
    """The sizes and the values, as two arguments."""
    dtype, flat = NAMES[array.dtype], array.reshape(-1)
    kind = _TYPES[dtype]
    if dtype == "bool":
        items = [str(value).lower() for value in flat.tolist()]
    elif is_float(dtype):
        items = [_real(value, "double" if dtype == "float64" else "float") for value in flat.astype(float).tolist()]
        items = [f"{kind}({item})" for item in items] if array.itemsize == 2 else items
    elif count := _PER_BYTE.get(dtype):
        groups = np.pad(flat.astype(int), (0, -flat.size % count)).reshape(-1, count).tolist()
        items = [f"{kind}({', '.join(map(str, group))})" for group in groups]
    else:
        items = [_integer(value) for value in flat.tolist()]
    return f"{_braces(map(str, array.shape))}, {container}{_braces(items)}"


def _integer(value: int) -> str:
    return "std::numeric_limits<int64_t>::min()" if value == -(2**63) else f"{value}{'u' * (value >= 2**63)}"


def _real(value: float, kind: str) -> str:
    if not np.isfinite(value):
        return f"{'-' * (value < 0)}std::numeric_limits<{kind}>::{'quiet_NaN' if np.isnan(value) else 'infinity'}()"
    return repr(value) if kind == "double" else f"{np.float32(value)!s}f"


def _string(text: str) -> str:
    octets = text.encode(errors="replace")
    return '"' + "".join(chr(at) if 32 <= at < 127 and chr(at) not in '"\\?' else f"\\{at:03o}" for at in octets) + '"'


def _identifier(text: str) -> str:
    return re.sub(r"^(?![A-Za-z])", "t", re.sub(r"[^A-Za-z0-9_]", "", text))


def _braces(items: Iterable[str]) -> str:
    lines = [""]
    for item in items:
        if lines[-1] and len(lines[-1]) + len(item) > 100:
            lines.append("")
        lines[-1] += f"{item}, "
    text = "\n    ".join(line.rstrip() for line in lines).removesuffix(",")
    return f"{{\n    {text}}}" if len(lines) > 1 else f"{{{text}}}"


def _indent(lines: list[str], width: int = 2) -> str:
    return textwrap.indent("\n".join(lines), " " * width)
