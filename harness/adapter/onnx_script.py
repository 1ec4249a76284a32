"""The text of `repro.py` for a backend that runs ONNX models, written around the backend's own `load`."""

import math
import re
import textwrap
from collections.abc import Mapping
from dataclasses import replace
from keyword import iskeyword

from onnx import TensorProto

from convfuzz.corpus.onnx.model import ELEMENT_TYPES, declared_input, declared_output, ir_version
from convfuzz.harness.worker.onnx_job import BEYOND_NUMPY
from convfuzz.oracles import Case, Expected, Invalid, Node, Tensor, Unspecified, Valid
from convfuzz.oracles.model.case import Attribute, rerun_name
from convfuzz.oracles.model.dtypes import is_float
from convfuzz.oracles.model.verdict import Verdict

from .base import Symptom
from .script import FENCE, SHOWN_CHARACTERS, check, check_palette, comment, literal, number, standard_imports, watchdog

_BEYOND_NUMPY_CODES = frozenset(ELEMENT_TYPES[name] for name in BEYOND_NUMPY)
_PARAMETERS = ("op_type", "inputs", "outputs", "name", "doc_string", "domain", "overload")
_ROUNDING = {"float64": 1e-7, "float32": 1e-4, "float16": 1e-2}
"""How far reordered sums may move a result, as a fraction of its largest element."""

_AGREEMENT = """\
y, plain = results[0], unoptimised[0]
print('optimised:', y.dtype, y.shape, y, 'unoptimised:', plain.dtype, plain.shape, plain, sep='\\n')
assert (y.dtype, y.shape) == (plain.dtype, plain.shape)
y, plain = y.astype(np.float64), plain.astype(np.float64)
ordinary = abs(plain) < 2.0**100  # NaN, infinity and the lowest number all stand for an empty window.
np.testing.assert_allclose(y[ordinary], plain[ordinary], rtol=0, atol={slack})"""

_LOAD_INFERENCE = """
def load(model):
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = model.ir_version, {'': model.opset_import[0].version}
    for node in model.graph.node:
        onnx.checker.check_node(node, context)
    graph = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True).graph
    declared = {value.name: value.type.tensor_type for value in [*graph.output, *graph.value_info]}
    results = []
    for tensor in (declared[output.name] for output in graph.output):
        sizes = [size.dim_value if size.HasField('dim_value') else None for size in tensor.shape.dim]
        results.append(types.SimpleNamespace(type=tensor.elem_type, shape=sizes if tensor.HasField('shape') else None))
    return lambda feeds: results
"""

_CHECK_INFERRED = """\
for y, (dtype, shape) in zip(results, expected):
    inferred = helper.tensor_dtype_to_np_dtype(y.type).name
    print('inferred:', inferred, y.shape, 'expected:', dtype, shape)
    assert inferred == dtype
    if y.shape is not None:
        assert len(y.shape) == len(shape) and all(size in (None, right) for size, right in zip(y.shape, shape))"""


def fits_numpy(case: Case) -> bool:
    """Whether NumPy itself has the type of every input and output."""
    for tensor in case.tensors.values():
        if tensor.dtype in BEYOND_NUMPY:
            return False
    return not any(node.attrs.get("output_dtype") in _BEYOND_NUMPY_CODES for node in case.nodes)


def script(
    case: Case,
    verdict: Verdict,
    symptom: Symptom,
    *,
    imports: str,
    version: str,
    load: str,
    declare_outputs: bool = True,
    baseline: str | None = None,
    gist: str | None = None,
    fences: bool = False,
) -> str:
    """A script that exits with 0 only once the symptom is gone.

    `load` is the source of a function `load(model)`. That returns a function from a dict of inputs, in the graph's
    order, to a list of NumPy arrays. `imports` are its statements, and `version` is the arguments of a `print` that
    names the runtime. `baseline` is an expression like `load(model)` for the run that an optimised one must agree
    with. `gist` is the runtime's message without boilerplate. With `fences`, `load` sees to the fences and the memory
    checks itself, and may call `fenced`.
    """
    guarded = symptom.variant.guarded
    parts = [
        _imports(case, imports),
        f"print({version}, '| onnx', onnx.__version__, '| NumPy', np.__version__, flush=True)",
        model_source(case, verdict if declare_outputs else None),
        f"\n{FENCE}\n\n{load.strip()}\n" if guarded else f"\n{load.strip()}\n",
    ]
    if symptom.kind == "hang":
        parts.append(watchdog())
    if not fences and (guarded or symptom.kind == "memory"):
        parts.append(_guarded_inputs(case, symptom))
    parts.append(_demonstration(case, verdict, symptom, baseline, gist or symptom.outcome.message, not fences))
    return _file(_heading(verdict, symptom), parts)


def inference_script(case: Case, verdict: Verdict, symptom: Symptom, gist: str) -> str:
    """Like `script`, for ONNX's shape inference, whose results are types and not arrays."""
    parts = [_imports(case, "").strip(), "print('onnx', onnx.__version__, flush=True)"]
    parts += model_source(case), _LOAD_INFERENCE
    if symptom.kind == "hang":
        parts.append(watchdog())
    if not isinstance(verdict, Valid) or not symptom.kind.startswith("wrong"):
        parts.append(_demonstration(replace(case, rerun={}), verdict, symptom, None, gist, False))
    else:
        expected = [(verdict.outputs[name].dtype, verdict.outputs[name].shape) for name in case.outputs if name]
        parts.append(f"results, expected = load(model)(feeds), {expected}\n{_CHECK_INFERRED}")
    return _file(_heading(verdict, symptom), parts)


def model_source(case: Case, verdict: Verdict | None = None) -> str:
    """Statements that define `model` as `to_model` gives it, `feeds`, and for a second run `second_feeds`.

    They assume what `_imports` and `standard_imports` give.
    """
    constants = {name: tensor for name, tensor in case.tensors.items() if tensor.constant}
    inputs = [_value_info(name, tensor.dtype, declared_input(case, name)) for name, tensor in case.feeds.items()]
    outputs = [
        _value_info(name, *declared_output(case, verdict, name))
        if verdict
        else f"helper.make_empty_tensor_value_info({name!r})"
        for name in filter(None, case.outputs)
    ]
    domains = {"": case.opset} | {node.domain: 1 for node in case.nodes if node.domain}
    opsets = ", ".join(f"helper.make_opsetid({domain!r}, {version})" for domain, version in domains.items())
    lines = [f"feeds = {_arrays(case.feeds)}"]
    if case.rerun:
        lines.append(f"second_feeds = feeds | {_arrays(case.rerun)}")
    if constants:
        lines.append(f"constants = {_arrays(constants)}")
    lines.append(f"nodes = {_display('[', [_node(node) for node in case.nodes], ']')}")
    for position, node in enumerate(case.nodes):
        for name, value in node.attrs.items():
            if not _is_keyword(name, value):
                typed = ", attr_type=onnx.AttributeProto.INTS" * (value == ())
                lines.append(
                    f"nodes[{position}].attribute.append(helper.make_attribute({name!r}, {_attribute(value)}{typed}))"
                )
    lines += [f"inputs = {_display('[', inputs, ']')}", f"outputs = {_display('[', outputs, ']')}"]
    if constants:
        lines.append("initializers = [numpy_helper.from_array(data, name) for name, data in constants.items()]")
    lines += [
        f"graph = helper.make_graph(nodes, 'case', inputs, outputs{', initializers' if constants else ''})",
        f"model = helper.make_model(graph, opset_imports=[{opsets}], ir_version={ir_version(case.opset)})",
    ]
    return "\n".join(lines)


def expectation(verdict: Verdict, symptom: Symptom) -> str:
    """What should have happened, in a sentence."""
    if isinstance(verdict, Invalid):
        return f"an error that names the fault. The model breaks this rule: {verdict.rule.text}."
    if isinstance(verdict, Valid):
        return "the result that the operator's specification defines."
    if symptom.kind == "accepted_invalid":
        return "an error, as the runtime's own checks give for like input."
    return f"an error, or one consistent result. The specification fixes none: {verdict.reason}"


def _file(heading: str, parts: list[str]) -> str:
    body = "\n\n".join(parts)
    return "\n\n".join(filter(None, (heading, standard_imports(body), body))) + "\n"


def _heading(verdict: Verdict, symptom: Symptom) -> str:
    lines = [symptom.summary, "", f"Expected: {expectation(verdict, symptom)}"]
    if message := symptom.outcome.message:
        lines.append(f"Observed: {message[:SHOWN_CHARACTERS].strip()}")
    build = ", ".join(f"{key} {symptom.details[key]}" for key in ("version", "commit") if key in symptom.details)
    lines += [
        f"Seen with {build or 'this build'} ({symptom.variant.name}).",
        "The exit status is 0 once this is fixed.",
    ]
    return comment("\n".join(lines))


def _imports(case: Case, own: str) -> str:
    narrow = "" if fits_numpy(case) else "import ml_dtypes\n"
    return (
        f"{narrow}import numpy as np\nimport onnx\nfrom onnx import TensorProto, helper, numpy_helper\n\n{own.strip()}"
    )


def _guarded_inputs(case: Case, symptom: Symptom) -> str:
    lines = []
    for feeds in _feeds(case):
        if symptom.variant.guarded:
            at_end = "start" not in symptom.variant.name
            lines.append(f"{feeds} = {{name: fenced(data, at_end={at_end}) for name, data in {feeds}.items()}}")
    given = " + ".join(f"list({feeds}.items())" for feeds in _feeds(case))
    return "\n".join([*lines, f"before = [(name, data, data.tobytes()) for name, data in {given}]"])


def _feeds(case: Case) -> list[str]:
    return ["feeds", "second_feeds"] if case.rerun else ["feeds"]


def _runs(case: Case, load: str, results: str = "results") -> str:
    if not case.rerun:
        return f"{results} = {load}(feeds)"
    return f"run = {load}\n{results} = [np.array(y) for y in run(feeds)] + run(second_feeds)"


def _attempt(statements: str, on_error: str) -> str:
    body, handler = textwrap.indent(statements, "    "), textwrap.indent(on_error, "    ")
    return f"try:\n{body}\nexcept Exception as error:\n{handler}"


def _demonstration(
    case: Case, verdict: Verdict, symptom: Symptom, baseline: str | None, gist: str, check_inputs: bool
) -> str:
    kind, runs = symptom.kind, _runs(case, "load(model)")
    refused = "print('refused:', error)\nsys.exit(0)"
    shapes = "[y.shape for y in results]"
    if kind == "error_class" or (kind == "crash" and not symptom.outcome.signal):
        refused = (
            f"print('refused:', error)\nsymptom = {_longest_phrase(gist)!r}\n"
            "sys.exit(1 if symptom in f'{type(error).__name__}: {error}' else 0)"
        )
    if kind in ("accepted_invalid", "error_class"):
        return f"{_attempt(runs, refused)}\nsys.exit(f'accepted, with outputs of shape {{{shapes}}}')"
    if kind in ("crash", "hang", "memory"):
        lines = [_attempt(runs, refused)]
        if kind == "memory" and check_inputs:
            lines.append("for name, data, bits in before:\n    assert data.tobytes() == bits, f'{name} was changed'")
        if kind == "memory":
            lines += _palette(verdict)
        return "\n".join([*lines, f"print('finished, with outputs of shape', {shapes})"])
    if isinstance(verdict, Valid):
        if kind == "refused_valid":
            return f"{runs}\nprint('accepted, with outputs of shape', {shapes})"
        names = [name for name in case.outputs if name]
        names += [rerun_name(name) for name in names if case.rerun]
        checks = [_check(at, name, verdict.outputs[name]) for at, name in enumerate(names) if name in verdict.outputs]
        return "\n\n".join([runs, *checks])
    lines = [_attempt(runs, refused)]
    if baseline:
        lines.insert(0, _attempt(_runs(case, baseline, "unoptimised"), refused))
        dtype, _ = declared_output(case, verdict, case.outputs[0])
        rounding = f"{_ROUNDING.get(dtype, 2**-5):.1g} * abs(plain[ordinary]).max(initial=1)"
        lines.append(_AGREEMENT.format(slack=rounding if is_float(dtype) else int("QuantizeLinear" in case.ops)))
    return "\n".join(lines)


def _palette(verdict: Verdict) -> list[str]:
    if not isinstance(verdict, Unspecified) or verdict.palette is None:
        return []
    widen = ".astype(np.float32)" * (verdict.palette.dtype.name in BEYOND_NUMPY)
    return [f"y = results[0]{widen}", check_palette("y", verdict.palette)]


def _check(position: int, name: str, expected: Expected) -> str:
    lines = [f"y = results[{position}]", f"print({f'observed {name}:'!r}, y.dtype, y.shape, y, sep='\\n')"]
    if expected.dtype not in BEYOND_NUMPY:
        return "\n".join([*lines, check("y", expected, dtype="y.dtype.name", label=name)])
    lines.append(f"wide = y.astype(np.{'float32' if is_float(expected.dtype) else 'int8'})")
    return "\n".join([*lines, check("wide", expected, dtype="y.dtype.name", label=name)])


def _longest_phrase(message: str) -> str:
    """The part of a message that is likeliest to stay the same on another machine and release."""
    return max(re.split(r"[\d\n]+|\S*/\S*", message), key=len).strip()[:120]


def _display(opening: str, items: list[str], closing: str) -> str:
    if len(items) < 2 and "\n" not in (line := "".join(items)) and len(line) < 100:
        return opening + line + closing
    return opening + "\n" + textwrap.indent("".join(f"{item},\n" for item in items), "    ") + closing


def _arrays(tensors: Mapping[str, Tensor]) -> str:
    items = [
        f"{name!r}: {literal(tensor.data)}" + f".astype(ml_dtypes.{tensor.dtype})" * (tensor.dtype in BEYOND_NUMPY)
        for name, tensor in tensors.items()
    ]
    return _display("{", items, "}")


def _value_info(name: str, dtype: str, sizes: list[int | str] | None) -> str:
    element = TensorProto.DataType.Name(ELEMENT_TYPES[dtype])
    return f"helper.make_tensor_value_info({name!r}, TensorProto.{element}, {sizes!r})"


def _node(node: Node) -> str:
    arguments = [repr(node.op), repr(list(node.inputs)), repr(list(node.outputs))]
    if node.domain:
        arguments.append(f"domain={node.domain!r}")
    arguments += [f"{name}={_attribute(value)}" for name, value in node.attrs.items() if _is_keyword(name, value)]
    return f"helper.make_node({', '.join(arguments)})"


def _is_keyword(name: str, value: Attribute) -> bool:
    """Whether `make_node` can take it: that cannot tell the type of an empty list."""
    return value != () and name.isascii() and name.isidentifier() and not iskeyword(name) and name not in _PARAMETERS


def _attribute(value: Attribute) -> str:
    if isinstance(value, float):
        return repr(value) if math.isfinite(value) else number(value)
    return repr(list(value) if isinstance(value, tuple) else value)
