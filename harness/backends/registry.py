"""The built-in backends, and how a resolved SPEC becomes an adapter."""

from dataclasses import dataclass, field, replace
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any

from convfuzz.harness.adapter import Adapter, Build
from convfuzz.harness.adapter.environments import interpreter_for

BUILT_IN = {
    "ort-cpu": "ort.cpu:OrtCpu",
    "ort-cuda": "ort.cuda:OrtCuda",
    "torch-cpu": "torch.cpu:TorchCpu",
    "torch-cuda": "torch.cuda:TorchCuda",
    "torch-meta": "torch.adapter:TorchMeta",
    "torch-compile": "torch.compiled:TorchCompile",
    "ort-web-wasm": "ort_web.adapter:OrtWebWasm",
    "ort-web-webgl": "ort_web.adapter:OrtWebWebgl",
    "ort-web-webgpu": "ort_web.adapter:OrtWebWebgpu",
    "acl-neon": "acl.adapter:AclNeon",
    "acl-cl": "acl.adapter:AclCl",
    "openvino": "openvino.adapter:OpenVino",
    "opencv": "opencv.adapter:OpenCv",
    "jax-cpu": "jax.adapter:JaxCpu",
    "jax-cuda": "jax.adapter:JaxCuda",
    "litert": "litert.adapter:LiteRt",
    "onnx-reference": "onnx.adapter:OnnxReference",
    "onnx-shape-inference": "onnx.adapter:OnnxShapeInference",
}
OF_A_MODULE = {"onnx": "onnx.adapter:OnnxBackend", "fn": "fn.adapter:Functions"}
"""By the prefix of a SPEC that names the user's own module or file."""
FORMS = {
    "fn:FILE.py": "your own functions with torch.nn.functional's names; or fn:MODULE",
    "onnx:FILE.py": "your own runtime behind ONNX's backend API; or onnx:MODULE",
    "SPEC@PYTHON": "any backend under another interpreter, such as ort-cpu@/path/to/python",
    "NAME==VERSION": "another release, installed for you",
}
"""What a SPEC can be, beside a name."""
DEFAULT = ("ort-cpu", "torch-cpu")
DEFAULT_IF_WORKING = ("ort-cuda", "torch-cuda")

_ENTRY_POINTS = "convfuzz.backends"


@dataclass(frozen=True)
class BackendSpec:
    """A resolved SPEC, as plain data that another host can act on. An `optional` one may fail to start."""

    spec: str
    adapter: str
    python: str | None = None
    version: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    optional: bool = False
    supports: dict[str, Any] = field(default_factory=dict)
    """What the user's settings, flags or keywords declare, as `Support.to_plain` gives it."""

    @property
    def adapter_class(self) -> type[Adapter]:
        module, name = (BUILT_IN | OF_A_MODULE).get(self.adapter, OF_A_MODULE["onnx"]).split(":")
        found: type[Adapter] = getattr(import_module(f".{module}", __package__), name)
        return found

    def sketch(self) -> Adapter:
        """An adapter to ask questions of. Unlike `make`, it builds no environment."""
        return self.adapter_class(Build(self.python, self.version, self.env, self.options))

    def make(self) -> Adapter:
        if self.version and (package := self.adapter_class.package):
            return replace(self, python=interpreter_for(package, self.version)).sketch()
        return self.sketch()


def registered() -> dict[str, str]:
    """The ONNX backend modules that installed packages offer, by name."""
    return {entry.name: entry.value for entry in entry_points(group=_ENTRY_POINTS)}
