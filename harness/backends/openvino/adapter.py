"""OpenVINO's CPU plugin, through its ONNX front end."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from convfuzz.harness.adapter.base import Adapter, Launch, Request, Symptom, Variant, check_keys
from convfuzz.harness.adapter.onnx_request import onnx_request
from convfuzz.harness.adapter.onnx_script import script
from convfuzz.harness.adapter.outcome import Outcome
from convfuzz.harness.worker.runtime import Unavailable, Unsupported
from convfuzz.oracles import Case, Tensor
from convfuzz.oracles.model.rules import ErrorClass
from convfuzz.oracles.model.verdict import Arithmetic, Verdict

from . import limits, messages

# Left alone, the plugin trades accuracy for speed: it computes in bfloat16 wherever the processor has it, and may
# quantise the data that meets compressed weights.
_PROPERTIES = {
    "EXECUTION_MODE_HINT": "ACCURACY",
    "INFERENCE_PRECISION_HINT": "f32",
    "INFERENCE_NUM_THREADS": 1,
    "ENABLE_CPU_PINNING": False,
}
_VARIANTS = (Variant("cpu", arithmetic=Arithmetic(loose_ties=True)),)

_IMPORTS = """\
sys.modules['openvino_telemetry'] = None  # Or the import sends telemetry.
import openvino as ov"""

_LOAD = """\
def load(model):
    core = ov.Core()
    compiled = core.compile_model(core.read_model(model.SerializeToString()), 'CPU', {properties})
    request = compiled.create_infer_request()

    def run(feeds):
        for port in compiled.inputs:
            array = feeds[min(port.names & feeds.keys())]
            tensor = ov.Tensor(port.element_type, list(array.shape))
            tensor.data.reshape(-1).view(np.uint8)[:] = list(numpy_helper.from_array(array).raw_data)
            request.set_tensor(port, tensor)
        request.start_async()
        request.wait()
        return [to_array(tensor) for tensor in request.output_tensors]

    return run


def to_array(tensor):
    narrow = dict(bf16='BFLOAT16', i4='INT4', u4='UINT4', u2='UINT2')
    narrow.update(f8e4m3='FLOAT8E4M3FN', f8e5m2='FLOAT8E5M2', f8e8m0='FLOAT8E8M0', f4e2m1='FLOAT4E2M1')
    if name := narrow.get(tensor.element_type.get_type_name()):
        proto = TensorProto(data_type=getattr(TensorProto, name), dims=tensor.shape, raw_data=tensor.data.tobytes())
        return numpy_helper.to_array(proto)
    return tensor.data.copy()"""


class OpenVino(Adapter):
    name = "openvino"
    about = "OpenVINO's CPU plugin, in float32 on one thread"
    package = "openvino"
    deadline = 3.0
    share = 0.02

    def launch(self) -> Launch:
        options = {"properties": self._properties()}
        return Launch(f"{__package__}.worker.cpu", options, python=self.build.python, env=self.build.env)

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        return _VARIANTS

    def request(self, case: Case, verdict: Verdict) -> Request:
        if reason := limits.of_data(case, verdict):
            raise Unsupported(reason)
        return onnx_request(_as_sent(case))

    def limit(self, case: Case, verdict: Verdict, outcome: Outcome) -> str | None:
        return limits.of_refusal(_as_sent(case), outcome.message)

    def classify(self, message: str) -> ErrorClass | None:
        return messages.classify(message)

    def reproducers(self, case: Case, verdict: Verdict, symptom: Symptom) -> dict[str, str]:
        text = script(
            _as_sent(case),
            verdict,
            symptom,
            imports=_IMPORTS,
            version="'openvino', ov.get_version()",
            load=_LOAD.format(properties=ascii(self._properties())),
            declare_outputs=False,
            gist=messages.gist(symptom.outcome.message) or None,
        )
        return {"repro.py": text}

    def _properties(self) -> dict[str, Any]:
        check_keys(self.build.options, ("properties",))
        given = self.build.options.get("properties", {})
        if not isinstance(given, Mapping):
            raise Unavailable(f"option properties must be a table of names and values, not {given!r}")
        return {**_PROPERTIES, **given}


def _as_sent(case: Case) -> Case:
    """The CPU plugin needs every rank, and every size of the inputs after the first, so the model declares them."""
    data = case.nodes[0].inputs[:1]

    def declared(name: str, tensor: Tensor) -> Tensor:
        return replace(tensor, declared="symbolic" if name in data and tensor.declared != "static" else "static")

    def fits(name: str, again: Tensor) -> bool:
        return again.rank == case.tensors[name].rank if name in data else again.shape == case.tensors[name].shape

    tensors = {name: declared(name, tensor) for name, tensor in case.tensors.items()}
    can_rerun = all(fits(name, again) for name, again in case.rerun.items())
    return replace(case, tensors=tensors, rerun=case.rerun if can_rerun else {})
