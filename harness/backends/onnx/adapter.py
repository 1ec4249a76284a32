"""`onnx:MODULE` and `onnx:/path/file.py`: anything that offers ONNX's standard backend API."""

from collections.abc import Sequence
from pathlib import Path

from convfuzz.corpus.onnx.model import declared_input
from convfuzz.harness.adapter.base import Adapter, Build, Launch, Request, Symptom, Variant, check_keys
from convfuzz.harness.adapter.onnx_request import onnx_request
from convfuzz.harness.adapter.onnx_script import script
from convfuzz.harness.adapter.outcome import Outcome
from convfuzz.harness.backends.ort import limits as ort_limits
from convfuzz.harness.backends.ort import messages as ort_messages
from convfuzz.harness.worker.runtime import Unavailable
from convfuzz.oracles import Case
from convfuzz.oracles.model.rules import ErrorClass
from convfuzz.oracles.model.verdict import Verdict

from . import messages

_VARIANTS = Variant("plain"), Variant("guard-end", 0.03, guarded=True), Variant("guard-start", 0.015, guarded=True)

_IMPORT_FILE = """\
import importlib.util
import os

os.environ['ORT_DISABLE_TELEMETRY'] = '1'
path = {path!r}
sys.path.append(os.path.dirname(path))
spec = importlib.util.spec_from_file_location('_backend_under_test', path)
backend = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(backend)"""

_IMPORT_MODULE = """\
import importlib
import os

os.environ['ORT_DISABLE_TELEMETRY'] = '1'
sys.path.append(os.getcwd())
backend = importlib.import_module({name!r})"""

_LOAD = """\
def load(model):
    prepared = backend.{entry}(model{device})

    def run(feeds):
        results = prepared.run(list(feeds.values()))
        if isinstance(results, dict):
            results = [results[output.name] for output in model.graph.output]
        return [np.asarray(y) for y in (results if isinstance(results, (list, tuple)) else [results])]

    return run"""


class OnnxBackend(Adapter):
    about = "any module or file that offers ONNX's backend API, prepare(model).run(inputs)"

    def __init__(self, build: Build) -> None:
        super().__init__(build)
        self._module = str(build.options["module"])
        self._is_file = Path(self._module).is_absolute()
        self.name = f"onnx:{Path(self._module).stem if self._is_file else self._module}"
        deadline = build.options.get("deadline", self.deadline)
        if not isinstance(deadline, int | float) or not deadline > 0:
            raise Unavailable(f"option deadline must be a positive number of seconds, not {deadline!r}")
        self.deadline = deadline

    def launch(self) -> Launch:
        check_keys(self.build.options, ("module", "device", "deadline"))
        if self._is_file and not Path(self._module).is_file():
            raise Unavailable(f"there is no file {self._module}")
        return Launch(f"{__package__}.worker.backend", self.build.options, python=self.build.python, env=self.build.env)

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        return _VARIANTS

    def request(self, case: Case, verdict: Verdict) -> Request:
        return onnx_request(case, verdict)

    def limit(self, case: Case, verdict: Verdict, outcome: Outcome) -> str | None:
        unranked = any(declared_input(case, name) is None for name in case.feeds)
        if unranked and "Field 'shape' of 'type' is required" in outcome.message:
            return "onnx.checker takes no input of unknown rank"
        return ort_limits.limit(case, verdict, outcome.message) if messages.is_native(outcome.message) else None

    def classify(self, message: str) -> ErrorClass | None:
        return messages.classify(message)

    def reproducers(self, case: Case, verdict: Verdict, symptom: Symptom) -> dict[str, str]:
        imports = _IMPORT_FILE.format(path=self._module) if self._is_file else _IMPORT_MODULE.format(name=self._module)
        entry = symptom.details.get("entry", "")
        if not all(step.removesuffix("()").isidentifier() for step in entry.split(".")):
            entry = "prepare"
        device = f", {self.build.options['device']!r}" if self.build.options.get("device") else ""
        text = script(
            case,
            verdict,
            symptom,
            imports=imports,
            version=f"{self.name!r}, getattr(backend, '__version__', '')",
            load=_LOAD.format(entry=entry, device=device),
            gist=ort_messages.gist(symptom.outcome.message) or None,
        )
        return {"repro.py": text}
