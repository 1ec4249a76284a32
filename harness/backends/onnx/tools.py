"""The onnx package's own tools: its reference evaluator, and its shape inference."""

from collections.abc import Sequence
from math import prod

from convfuzz.harness.adapter.base import Adapter, Launch, Request, Symptom, Variant, check_keys
from convfuzz.harness.adapter.onnx_request import onnx_request
from convfuzz.harness.adapter.onnx_script import inference_script, script
from convfuzz.harness.adapter.outcome import Outcome
from convfuzz.harness.backends.ort import limits as ort_limits
from convfuzz.harness.backends.ort import messages as ort_messages
from convfuzz.harness.worker.runtime import Unsupported
from convfuzz.oracles import Case, Invalid, Rule, Valid
from convfuzz.oracles.model.rules import ErrorClass
from convfuzz.oracles.model.verdict import Arithmetic, Verdict

from . import messages

_LOOPING = frozenset(("Conv", "ConvInteger", "QLinearConv", "ConvTranspose", "MaxPool", "AveragePool", "Col2Im"))
_MOST_STEPS = 100_000
"""The reference loops over windows and taps in Python. Beyond this, slowness could pass for a hang."""

_SAID_OF_SOUND_CASES = ("ceil_mode is not supported with auto_pad", "Reflect padding cannot exceed")

_NEED_NO_SHAPE = frozenset((Rule.DTYPE_ALLOWED, Rule.DTYPE_MATCH, Rule.INPUT_COUNT, Rule.ATTR_REQUIRED))
_READS_VALUES = {"Pad": (1, 3), "Reshape": (1,), "Col2Im": (1, 2)}
"""The inputs whose values decide an operator's output shape."""

_LOAD_REFERENCE = """\
def load(model):
    evaluator = ReferenceEvaluator(model)
    return lambda feeds: [np.asarray(y) for y in evaluator.run(None, feeds)]"""


class _OnnxTool(Adapter):
    package = "onnx"
    worker: str

    def launch(self) -> Launch:
        check_keys(self.build.options, ())
        return Launch(
            f"{__package__}.worker.{self.worker}", python=self.build.python, env=self.build.env, cap_address_space=True
        )


class OnnxReference(_OnnxTool):
    name = "onnx-reference"
    about = "onnx.reference, the evaluator in Python that comes with the specification"
    worker = "reference"
    deadline = 3.0
    share = 0.25

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        return (Variant("plain", arithmetic=Arithmetic(narrow=True)),)

    def request(self, case: Case, verdict: Verdict) -> Request:
        _require_standard(case)
        if _steps(case, verdict) > _MOST_STEPS:
            raise Unsupported("too large for an evaluator that loops in Python")
        return onnx_request(case)

    def classify(self, message: str) -> ErrorClass | None:
        return messages.classify(message)

    def limit(self, case: Case, verdict: Verdict, outcome: Outcome) -> str | None:
        if outcome.message.startswith("RuntimeError: No implementation for operator"):
            return "it has no implementation of this operator at this opset"
        if "Not implemented yet" in outcome.message and any(len(shape) > 5 for shape in verdict.shapes.values()):
            return "it has no strided MaxPool of more than three spatial axes"
        if isinstance(verdict, Invalid) and any(words in outcome.message for words in _SAID_OF_SOUND_CASES):
            return ort_limits.STOPS_ELSEWHERE
        return None

    def reproducers(self, case: Case, verdict: Verdict, symptom: Symptom) -> dict[str, str]:
        imports = "from onnx.reference import ReferenceEvaluator"
        text = script(case, verdict, symptom, imports=imports, version="'onnx.reference'", load=_LOAD_REFERENCE)
        return {"repro.py": text}


class OnnxShapeInference(_OnnxTool):
    name = "onnx-shape-inference"
    about = "ONNX's node checker and strict shape inference: shapes and rejections only"
    worker = "inference"

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        return (Variant("strict"),)

    def request(self, case: Case, verdict: Verdict) -> Request:
        _require_standard(case)
        return onnx_request(case, blind=_blind(case, verdict))

    def classify(self, message: str) -> ErrorClass | None:
        return ort_messages.classify(message)

    def limit(self, case: Case, verdict: Verdict, outcome: Outcome) -> str | None:
        return ort_limits.limit(case, verdict, outcome.message)

    def reproducers(self, case: Case, verdict: Verdict, symptom: Symptom) -> dict[str, str]:
        return {"repro.py": inference_script(case, verdict, symptom, ort_messages.gist(symptom.outcome.message))}


def _require_standard(case: Case) -> None:
    if any(node.domain for node in case.nodes):
        raise Unsupported("ONNX has no such operator")


def _steps(case: Case, verdict: Verdict) -> int:
    """Roughly: each element of the larger of a node's input and output, once for each tap of its kernel."""
    steps = 0
    for node in case.nodes:
        if node.op in _LOOPING and node.inputs:
            x, *others = (verdict.shapes.get(name, ()) for name in node.inputs)
            kernel = node.attrs.get("kernel_shape", others[0][2:] if others else ())
            taps = prod(kernel) if isinstance(kernel, tuple) else 1
            pads = [abs(entry) for value in node.attrs.values() if isinstance(value, tuple) for entry in value]
            outputs = prod(verdict.shapes.get(node.outputs[0], ()))
            steps += max(prod(x), outputs, *pads) * max(taps, 1)
    return steps


def _blind(case: Case, verdict: Verdict) -> str:
    """Why inference, which sees only what the model declares, cannot be blamed for accepting an invalid case."""
    if isinstance(verdict, Valid) or (isinstance(verdict, Invalid) and _NEED_NO_SHAPE.intersection(verdict.rules)):
        return ""
    feeds = case.feeds
    if case.rerun or any(tensor.declared != "static" for tensor in feeds.values()):
        return "the sizes are not declared, so inference cannot judge them"
    for node in case.nodes:
        if any(name in feeds for at, name in enumerate(node.inputs) if at in _READS_VALUES.get(node.op, ())):
            return "the shape depends on values that are fed at run time"
    return ""
