"""The sentences of ONNX's specification that a failure breaks, as the installed `onnx` package has them.

The tables hold no quotation, only patterns that are searched for in `PART: sentence`. PART is the name of an
attribute, input or output, or else `text` or `types`. Where none is found, the specification has no such sentence.
"""

import re
from collections.abc import Iterator
from functools import cache

from convfuzz.harness.execution.judging import FATAL, Failure, JudgedCase
from convfuzz.oracles.model import Invalid, Rule, Valid
from convfuzz.oracles.node_view import NodeView
from convfuzz.reports.record import Quotation

_MOST = 3
_PLAIN_TYPES = ("float32", "int64")

_SIZE_FORMULA = r"^text: output_(spatial_)?shape\[i\] = (floor|stride)|^Y: The output dimensions|will have shape"
_DEFINITION = (
    r"^text: .*(consisting of computing|formula is|compute `z\[|y_scale = \(max|centered cropping window will)",
    r"^text: ",
)
"""The sentence that says how a result is computed, or else the first."""
_OF_RULE = {
    Rule.DTYPE_MATCH: r"must have (the )?same type",
    Rule.INPUT_RANK: r"^(X|x|input): .*(N x C x D1|\[N,C,H,W\]|3-dimensional|\(batch_size, channels, length\))",
    Rule.WEIGHT_RANK: r"^([Ww]|weight): .*k1 x k2|^weight: .*with shape",
    Rule.CHANNEL_MATCH: r"^[Ww]: .*X\.shape\[1\]|^([Ww]|weight): .*(has size|has shape|with shape)",
    Rule.GROUP_DIVIDES: r"W\.shape\[0\] mod G|^group: ",
    Rule.BIAS_SHAPE: r"^(B|bias): ",
    Rule.KERNEL_SHAPE_MATCH: r"^kernel_shape: .*inferred",
    Rule.PADS_NONNEGATIVE: r"^pads: .*greater than or equal to 0",
    Rule.AUTO_PAD_VALUE: r"^auto_pad: auto_pad must be",
    Rule.AUTO_PAD_WITH_PADS: r"cannot be used simultaneously",
    Rule.OUTPUT_NEGATIVE: _SIZE_FORMULA,
    Rule.OUTPUT_PADDING_RANGE: r"^output_padding: .*must be less",
    Rule.OUTPUT_SHAPE_LENGTH: r"should not include dimensions for batch",
    Rule.PAD_LENGTH: r"^pads: .*(should be a 1D tensor|rank should be double)",
    Rule.MODE_VALUE: r"^mode: ",
    Rule.PAD_VALUE_SCALAR: r"^constant_value: ",
    Rule.AXIS_RANGE: r"^ax[ei]s: .*range",
    Rule.COL2IM_CHANNELS: r"n-ary-product",
    Rule.COL2IM_BLOCKS: r"n-ary-product",
    Rule.UNPOOL_INDICES_SHAPE: r"^I: Dimensions must be",
    Rule.UNPOOL_INDEX_RANGE: r"^I: .*in the range",
    Rule.OFFSET_GROUP: r"must be divisible by offset_group",
    Rule.ACTIVATION_VALUE: r"^activation: One of",
    Rule.RESHAPE_COUNT: r"same number of elements",
    Rule.RESHAPE_ONE_INFERRED: r"At most one dimension",
    Rule.RESHAPE_ALLOWZERO: r"invalid for the specified shape",
    Rule.QUANT_PAIR_SHAPE: r"must have (the )?same shape|Shape must match",
    Rule.QUANT_PARAM_LENGTH: r"(_scale|_zero_point): .*scalar.*1-D",
}
_OF_SETTING = {
    "ceil_mode": (r"^text: output_spatial_shape\[i\] = ceil", r"Sliding windows that would start"),
    "count_include_pad": (r"^count_include_pad: Whether",),
    "output_shape": (r"^text: total_padding\[i\] =", r"^output_shape: The shape of the output"),
    "output_padding": (r"^output_padding: Additional elements",),
    "storage_order": (r"^storage_order: 0 is row major",),
    "allowzero": (r"^allowzero: allowzero=1",),
}
"""For the attributes that a smallest case still has."""
_OF_SAME_PADDING = (r"SAME_UPPER or SAME_LOWER mean", r"^text: pad_shape\[i\] =", r"^auto_pad: .*odd number")
_OF_INDICES = (r"^Indices: The values in indices", r"^Indices: The indices are computed")

_SENTENCE_END = re.compile(r"(?<!i\.e\.)(?<!e\.g\.)(?<!\.\.\.)(?:(?<=\.) |(?<=[\w`]\.)(?=[A-Z][a-z]))")
_BLOCK_END = re.compile(r"\n\s*\n|\n(?=\s*[-*] )")


def broken_sentences(judged: JudgedCase, failure: Failure) -> list[Quotation]:
    """None for a case that the specification leaves open, nor for a death on a valid one, which needs no argument."""
    judged = failure.meaning or judged
    verdict, views = judged.verdict, judged.node_views
    wanted: list[tuple[NodeView, str]] = []
    if isinstance(verdict, Invalid):
        wanted = [(views[verdict.node], _of_rule(verdict.rule, views[verdict.node]))]
    elif isinstance(verdict, Valid) and failure.kind not in FATAL:
        wanted = [(view, pattern) for view in views for pattern in _of_result(view, failure, alone=len(views) == 1)]
    found = (quote(view.node.op, judged.case.opset, pattern) for view, pattern in wanted if not view.node.domain)
    return list({each.text: each for each in found if each}.values())[:_MOST]


def quote(op: str, opset: int, pattern: str) -> Quotation | None:
    version, sentences = _sentences(op, opset)
    for part, sentence in sentences:
        if pattern and re.search(pattern, f"{part}: {sentence}"):
            return Quotation(sentence, op, version, "" if part == "text" else part)
    return None


def _of_rule(rule: Rule, view: NodeView) -> str:
    if rule is Rule.DTYPE_ALLOWED:
        first = view.tensor(view.roles[0])
        return "^types: " if first and first.dtype not in view.operator.dtypes(view.case.opset) else ""
    if rule is Rule.ATTR_LENGTH:
        wrong = [name for name, values in view.lists.items() if view.due_length(name) not in (None, len(values))]
        return rf"^({'|'.join(wrong)}): .*(format should be|along each spatial axis(?!, it)|along each axis)"
    return _OF_RULE.get(rule, "")


def _of_result(view: NodeView, failure: Failure, *, alone: bool) -> Iterator[str]:
    """The most particular first. Of several nodes none is known to be at fault, so their definitions are left out."""
    attrs = view.node.attrs
    if failure.output and failure.output in view.node.outputs[1:]:
        yield from _OF_INDICES
    if str(attrs.get("auto_pad")).startswith("SAME"):
        yield from _OF_SAME_PADDING
    for name, patterns in _OF_SETTING.items():
        if attrs.get(name):
            yield from patterns
    if view.operator.modes and (alone or "mode" in attrs):
        mode = re.escape(str(attrs.get("mode", view.operator.modes[0])))
        yield rf"^text: (\d\) `{mode}`|In the {mode} mode)"
    if any(min(axis.begin, axis.end) < 0 for axis in view.margins):
        yield r"^pads: .*if negative"
    if alone and failure.kind == "wrong_shape":
        if not attrs.get("ceil_mode") and attrs.get("auto_pad", "NOTSET") == "NOTSET":
            yield _SIZE_FORMULA
    elif alone and failure.kind == "wrong_value":
        yield next((each for each in _DEFINITION if quote(view.node.op, view.case.opset, each)), "")
    elif alone and any(tensor.dtype not in _PLAIN_TYPES for tensor in view.case.tensors.values()):
        yield "^types: "


@cache
def _sentences(op: str, opset: int) -> tuple[int, list[tuple[str, str]]]:
    """The version of the operator that holds at this opset, and its sentences, each with its part."""
    from onnx import defs

    try:
        schema = defs.get_schema(op, opset)
    except defs.SchemaError:
        return 0, []
    parts = [("text", schema.doc or "")]
    parts += [(name, each.description) for name, each in sorted(schema.attributes.items())]
    parts += [(each.name, each.description) for each in (*schema.inputs, *schema.outputs)]
    sentences = [(part, sentence) for part, text in parts for sentence in _split(text)]
    for each in schema.type_constraints:
        if each.type_param_str == schema.inputs[0].type_str:
            sentences.append(("types", f"{each.type_param_str} in ({', '.join(each.allowed_type_strs)})"))
    return schema.since_version, sentences


def _split(text: str) -> Iterator[str]:
    """A line of a code block counts as a sentence."""
    for index, piece in enumerate(text.split("```")):
        for block in piece.splitlines() if index % 2 else _BLOCK_END.split(piece):
            yield from filter(None, _SENTENCE_END.split(" ".join(block.split())))
