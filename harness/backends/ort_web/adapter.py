"""ONNX Runtime Web: its WebAssembly build under Node.js, and its WebGL and WebGPU kernels in headless Chromium."""

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from onnx import ModelProto

from convfuzz.corpus.onnx.model import to_model
from convfuzz.corpus.onnx.protos import opset_of
from convfuzz.harness.adapter import Adapter, Launch, Outcome, Request, Symptom, Variant, check_keys, finite_math
from convfuzz.harness.adapter.onnx_request import IN_MODELS, onnx_request
from convfuzz.harness.backends.ort import limits as ort_limits
from convfuzz.harness.worker.runtime import Unavailable, Unsupported
from convfuzz.oracles.model import DTYPES, Arithmetic, Case, Node, Tensor, Valid, Verdict
from convfuzz.strategies.support import Support

from . import install, limits, messages
from .reproducers import Setting, reproducers

_WORKER = Path(__file__).parent / "worker" / "worker.mjs"
_QUIET = {"logSeverityLevel": 4}
_ON_WEBGPU = {
    **_QUIET,
    "executionProviders": ["webgpu"],
    # Folding a constant is a fall-back too: WebAssembly computes it.
    "extra": {
        "session": {"disable_cpu_ep_fallback": "1"},
        "optimization": {"disable_specified_optimizers": "ConstantFolding"},
    },
}


@cache
def _probe(opset: int = 13) -> str:
    """A model that every provider runs if it works at all, in base 64."""
    case = Case((Node("Relu", ("x",)),), {"x": Tensor(np.ones(1, np.float32))}, opset)
    return base64.b64encode(to_model(case, Valid({})).SerializeToString()).decode()


class _OrtWeb(Adapter):
    settings: ClassVar[Mapping[str, Setting]]
    """For each variant, the bundle of the package that it loads and its session options."""
    in_browser: ClassVar[bool] = True
    details: Mapping[str, str] = {}
    prefers = IN_MODELS & limits.IN_WASM
    classify = staticmethod(messages.classify)
    gist = staticmethod(messages.gist)

    def setup(self) -> None:
        install.install(self.build)

    def installed_version(self) -> str:
        self.launch()
        return install.DEFAULT_VERSION

    def launch(self) -> Launch:
        browser_options = ("chromium", "gpu_flags") if self.in_browser else ()
        check_keys(self.build.options, ("package", "node", "npm", *browser_options))
        node = install.node(self.build)
        library = install.library(self.build, self.name)
        for bundle, _ in self.settings.values():
            if not (library / "dist" / bundle).is_file():
                raise Unavailable(f"{library} is not a built onnxruntime-web package: it has no dist/{bundle}")
        settings: dict[str, Any] = {
            "library": str(library),
            "variants": {name: setting._asdict() for name, setting in self.settings.items()},
            "probe": _probe(),
        }
        if self.in_browser:
            settings["chromium"] = install.chromium(self.build)
            settings["flags"] = install.browser_flags(self.build) + install.sandbox_flags()
        return Launch(command=(node, str(_WORKER), json.dumps(settings)), env=self.build.env)

    def request(self, case: Case, verdict: Verdict) -> Request:
        if reason := limits.of_javascript(case, verdict):
            raise Unsupported(reason)
        if self.in_browser and (reason := finite_math.limit(case, verdict)):
            raise Unsupported(reason)
        return onnx_request(*self._as_sent(case, verdict), probe=_probe(case.opset))

    def model_job(self, model: ModelProto) -> Mapping[str, Any]:
        return {"probe": _probe(opset_of(model))}

    def reproducers(self, case: Case, verdict: Verdict, symptom: Symptom) -> dict[str, str]:
        case, declared = self._as_sent(case, verdict)
        plainest = self.variants(case, verdict)[0]
        return reproducers(
            case,
            to_model(case, declared).SerializeToString(),
            verdict,
            symptom,
            setting=self.settings[symptom.variant.name],
            baseline=self.settings[plainest.name] if symptom.variant.optimised else None,
            flags=install.browser_flags(self.build) if self.in_browser else None,
        )

    def _as_sent(self, case: Case, verdict: Verdict) -> tuple[Case, Verdict | None]:
        """The arguments of `to_model`."""
        return case, None


class OrtWebWasm(_OrtWeb):
    name = "ort-web-wasm"
    about = "ONNX Runtime Web's WebAssembly build under Node.js, optimiser off and on"
    in_browser = False
    deadline = 2.0
    share = 0.1
    promise = staticmethod(ort_limits.promise)
    extensions = ort_limits.EXTENSIONS
    settings: ClassVar = {
        "unoptimised": Setting("ort.node.min.mjs", {**_QUIET, "graphOptimizationLevel": "disabled"}),
        "optimised": Setting("ort.node.min.mjs", {**_QUIET, "graphOptimizationLevel": "all"}),
    }

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        return Variant("unoptimised"), Variant("optimised", optimised=True)

    def limit(self, case: Case, verdict: Verdict, outcome: Outcome) -> str | None:
        return ort_limits.limit(case, verdict, messages.unwrapped(outcome.message))


class OrtWebWebgl(_OrtWeb):
    name = "ort-web-webgl"
    about = "ONNX Runtime Web's WebGL kernels in headless Chromium"
    deadline = 5.0
    share = 0.02
    prefers = IN_MODELS & limits.IN_WEBGL & finite_math.PREFERRED
    settings: ClassVar = {"default": Setting("ort.webgl.min.mjs", {"executionProviders": ["webgl"]})}

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        return (Variant("default"),)

    def request(self, case: Case, verdict: Verdict) -> Request:
        if reason := limits.of_webgl(case, verdict):
            raise Unsupported(reason)
        return super().request(case, verdict)

    def limit(self, case: Case, verdict: Verdict, outcome: Outcome) -> str | None:
        return limits.of_webgl_refusal(case, verdict, outcome.message)

    def _as_sent(self, case: Case, verdict: Verdict) -> tuple[Case, Verdict | None]:
        """WebGL runs only models whose input sizes are all declared. It infers nothing, so that hides no check."""
        tensors = {name: replace(tensor, declared="static") for name, tensor in case.tensors.items()}
        same_shapes = all(again.shape == case.tensors[name].shape for name, again in case.rerun.items())
        return replace(case, tensors=tensors, rerun=case.rerun if same_shapes else {}), verdict


class OrtWebWebgpu(_OrtWeb):
    name = "ort-web-webgpu"
    about = "ONNX Runtime Web's TypeScript and native WebGPU kernels in headless Chromium"
    deadline = 8.0
    share = 0.003
    prefers = IN_MODELS & limits.IN_WEBGPU & finite_math.PREFERRED
    settings: ClassVar = {
        "typescript": Setting("ort.all.min.mjs", _ON_WEBGPU),
        "native": Setting("ort.webgpu.min.mjs", _ON_WEBGPU),
    }
    _has_native_kernels = True

    def started(self, details: Mapping[str, str]) -> None:
        super().started(details)
        if details.get("float16") == "no":
            self.prefers &= Support(dtypes=DTYPES.keys() - {"float16"})
        # In older releases this bundle, too, loads the TypeScript kernels, which the library calls JSEP.
        bundle = Path(details["library"], "dist", self.settings["native"].bundle)
        self._has_native_kernels = b"ort-wasm-simd-threaded.jsep" not in bundle.read_bytes()

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        # The shaders keep float16 sums in float16.
        narrow = Arithmetic(narrow=True, loose_ties=True)
        typescript, native = Variant("typescript", arithmetic=narrow), Variant("native", share=0.5, arithmetic=narrow)
        return (typescript, native) if self._has_native_kernels else (typescript,)

    def request(self, case: Case, verdict: Verdict) -> Request:
        if self.details.get("float16") == "no" and "float16" in limits.dtypes(case, verdict):
            raise Unsupported("this WebGPU device has no float16 shaders")
        return super().request(case, verdict)

    def limit(self, case: Case, verdict: Verdict, outcome: Outcome) -> str | None:
        own = limits.of_webgpu(case, verdict, outcome.message)
        return own or ort_limits.limit(case, verdict, messages.unwrapped(outcome.message))
