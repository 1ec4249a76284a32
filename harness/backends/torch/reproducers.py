"""The reproducers of a torch finding. They print the very steps that the worker ran."""

import re
import textwrap
from collections.abc import Iterator, Mapping
from functools import cached_property
from math import prod

import numpy as np

from convfuzz.harness.adapter import script
from convfuzz.harness.adapter.base import Symptom
from convfuzz.harness.execution import compare
from convfuzz.oracles import Case, Expected, Invalid, Unspecified, Valid
from convfuzz.oracles.model.case import gradient_name
from convfuzz.oracles.model.dtypes import DTYPES, Array, is_float
from convfuzz.oracles.model.verdict import Verdict

from .messages import PATTERNS
from .translate import translate
from .worker import steps as torch_steps

_IMPORTS = "import numpy as np\nimport torch\nimport torch.nn.functional as F"
_PERTURB = f"ctypes.CDLL(None).mallopt(-6, {torch_steps.PERTURB})  # glibc's M_PERTURB, so that unwritten memory shows."
_DEFAULT_SETTINGS = ("torch.backends.mkldnn.enabled = True", "torch._C._set_nnpack_enabled(True)")
_SYNCHRONISE = "torch.cuda.synchronize()"
_HANG_SECONDS = {"eager": 10, "compiled": 600}


def reproducers(case: Case, verdict: Verdict, symptom: Symptom, device: str) -> dict[str, str]:
    writer = _Writer(case, verdict, symptom, device)
    return {"repro.py": writer.repro(), "regression_test.py": writer.regression_test()}


class _Writer:
    def __init__(self, case: Case, verdict: Verdict, symptom: Symptom, device: str) -> None:
        self.case, self.verdict, self.symptom, self.device = case, verdict, symptom, device
        request = translate(case, verdict)
        self.job, self.arrays = request.job, request.arrays
        self.traits = torch_steps.traits(symptom.variant.name)
        self.at_end = torch_steps.fence_side(symptom.variant.name)
        self.leaves: Mapping[str, str] = self.job["gradients"] if "gradients" in self.traits else {}
        self.results = {**self.job["outputs"], **{name: f"grad_{leaf}" for name, leaf in self.leaves.items()}}
        self.output = next(iter(self.job["outputs"].values()))
        self.inputs = ", ".join(self.job["inputs"])
        self.changes_input = symptom.outcome.status == "memory"

    def repro(self) -> str:
        details, message = self.symptom.details, self.symptom.outcome.message
        heading = [
            self.symptom.summary,
            f"Observed: {message[: script.SHOWN_CHARACTERS].strip()}" if message else "",
            f"Seen with torch {details.get('version', '')} on {details.get('device', self.device)}.",
            "The exit status is 0 once this is fixed.",
        ]
        return self._file(
            "\n".join(filter(None, heading)),
            _IMPORTS,
            'print("torch", torch.__version__, flush=True)',
            self._settings(),
            self._inputs(),
            *self._body(in_test=False),
        )

    def regression_test(self) -> str:
        tested = [step.function.rpartition(".")[2] for step in self.job["steps"] if step.tested]
        name = "_".join([*dict.fromkeys(tested), self.symptom.kind])
        settings = torch_steps.settings(self.symptom.variant.name, self.device)
        setup = [line for control, line in settings.items() if control == "engine" or control in self.traits[1:]]
        setup += [_PERTURB] * self._needs_perturbed_memory
        body = _paragraphs("\n".join(setup), self._inputs(), *self._body(in_test=True))
        imports = f"{_IMPORTS}\nfrom torch.testing._internal.common_utils import run_tests, TestCase"
        return self._file(
            "For PyTorch's own suite: paste the method into the operator's test class.",
            imports,
            f"\nclass TestRegression(TestCase):\n{self._test_decorators()}    def test_{name}(self):\n"
            + textwrap.indent(f"{script.comment(self.symptom.summary)}\n{body}", " " * 8),
            'if __name__ == "__main__":\n    run_tests()',
        )

    def _file(self, heading: str, imports: str, *parts: str) -> str:
        body = _paragraphs(
            imports,
            torch_steps.DECOMPOSED if "decomposed" in self.traits else "",
            f"\n{script.FENCE}" if self.at_end is not None else "",
            *parts,
        )
        return _paragraphs(script.comment(heading), script.standard_imports(body), body.rstrip())

    @cached_property
    def _needs_perturbed_memory(self) -> bool:
        outputs = self.symptom.outcome.outputs.values()
        fill = bytes([torch_steps.PERTURB ^ 0xFF])
        shows = any(out.values is not None and fill * 4 in out.values.tobytes() for out in outputs)
        return self.device == "cpu" and (shows or (self.symptom.kind == "memory" and bool(outputs)))

    def _settings(self) -> str:
        """Those that differ from torch's defaults and can matter to these steps."""
        lines = [
            line
            for control, line in torch_steps.settings(self.symptom.variant.name, self.device).items()
            if line not in _DEFAULT_SETTINGS and (self._convolves or control == "threads")
        ]
        if self._needs_perturbed_memory:
            lines.append(_PERTURB)
        if self.symptom.kind == "hang":
            lines.append(script.watchdog(_HANG_SECONDS["compiled" if "inductor" in self.traits else "eager"]))
        return "\n".join(lines)

    def _test_decorators(self) -> str:
        """The same settings, in the forms that undo themselves."""
        flags = [f"torch.backends.nnpack.flags(enabled={'nnpack' in self.traits})"]
        if self.device == "cuda":
            flags = [f"torch.backends.cudnn.flags(enabled={'cudnn' in self.traits}, allow_tf32=False)"]
        elif self.traits[0] in ("native", "nnpack"):
            flags.append("torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)")
        return "".join(f"    @{flag}\n" for flag in flags if self._convolves and self.device != "meta")

    @property
    def _convolves(self) -> bool:
        return any("conv" in step.function for step in self.job["steps"])

    def _inputs(self) -> str:
        lines: list[str] = []
        for name, layout in self.job["inputs"].items():
            dtype, bits = self.arrays[name]
            lines += self._input(name, bits.view(DTYPES[dtype]), layout)
            if name in self.leaves.values():
                lines.append(f"{name}.requires_grad_()")
        if self.changes_input:
            lines.append(f"before = [tensor.detach().clone() for tensor in [{self.inputs}]]")
        return "\n".join(lines)

    def _input(self, name: str, data: Array, layout: str) -> Iterator[str]:
        place = torch_steps.placement(data.shape, layout)
        dtype = f"torch.{data.dtype.name}"
        if self.device == "meta" and layout == "contiguous":
            yield f'{name} = torch.empty({data.shape}, dtype={dtype}, device="meta")'
            return
        yield f"{name} = {self._tensor(data)}"
        if self.at_end is None and layout == "contiguous":
            return
        if self.at_end is None and layout == "channels_last" and data.size and data.ndim in (4, 5):
            yield f"{name} = {name}.clone(memory_format=torch.channels_last{'_3d' * (data.ndim == 5)})"
        elif not place.size or (self.at_end is None and layout == "channels_last"):
            yield f"{name} = {name}.new_empty_strided({data.shape}, {place.strides}).copy_({name})  # {layout}"
        else:
            # 0xFF in every byte is NaN, which shows if the kernel reads between or beside the elements.
            memory = f"np.full({place.size * data.itemsize}, 0xFF, np.uint8)"
            if self.at_end is not None:
                memory = f"fenced({memory}, at_end={self.at_end})"
            geometry = f"{data.shape}, {place.strides}" + (f", {place.offset}" if place.offset else "")
            yield f"memory = torch.from_numpy({memory}){self._to_device}.view({dtype})"
            yield f"{name} = memory.as_strided({geometry}).copy_({name})  # {layout}"

    @property
    def _to_device(self) -> str:
        return "" if self.device == "cpu" else f'.to("{self.device}")'

    def _tensor(self, data: Array) -> str:
        narrowed = "" if script.widened(data) is data else f".to(torch.{data.dtype.name})"
        return f"torch.tensor({script.literal(data)}){narrowed}{self._to_device}"

    def _computation(self) -> str:
        if "inductor" in self.traits:
            call = f"torch.compile(model, dynamic={'dynamic' in self.traits})({self.inputs})"
            lines = [torch_steps.definition(self.job), f"[{', '.join(self.job['outputs'].values())}] = {call}"]
        else:
            lines = list(map(torch_steps.statement, self.job["steps"]))
        if self.leaves:
            lines += self._backward()
        if self.device == "cuda":
            lines.append(_SYNCHRONISE)
        text = "\n".join(lines)
        return f"with Decomposed():\n{_indented(text)}" if "decomposed" in self.traits else text

    def _backward(self) -> Iterator[str]:
        assert self.case.upstream is not None
        data, layout, y = self.case.upstream.data, self.case.upstream.layout, self.output
        seen = self.symptom.outcome.outputs.get(self.case.outputs[0])
        shape = self.verdict.shapes.get(self.case.outputs[0])
        if seen is not None and seen.values is not None:
            shape = seen.values.shape
        # A fix may change the output's shape, and the upstream gradient must then follow it.
        settled = self.symptom.kind not in ("wrong_shape", "accepted_invalid")
        if shape is not None and settled and prod(size or 1 for size in shape) <= torch_steps.MAX_UPSTREAM_ELEMENTS:
            yield from self._input("upstream", np.resize(data, shape), layout)
        else:
            narrowed = f".to({y}.dtype){self._to_device}"
            yield f"upstream = torch.tensor(np.resize({script.literal(data)}, {y}.shape)){narrowed}"
        leaves = ", ".join(self.leaves.values())
        gradients = ", ".join(self.results[name] for name in self.leaves)
        yield f"[{gradients}] = torch.autograd.grad({y}, [{leaves}], upstream, materialize_grads=True)"

    def _body(self, *, in_test: bool) -> list[str]:
        body = self._demonstration(in_test)
        if self.device == "cuda" and self.symptom.kind == "crash" and not isinstance(self.verdict, Valid):
            body.append(f"{_SYNCHRONISE}  # A kernel's fault looks like a refusal, but fails every later call too.")
        return body

    def _demonstration(self, in_test: bool) -> list[str]:
        computation, kind = self._computation(), self.symptom.kind
        if kind == "accepted_invalid" or (isinstance(self.verdict, Invalid) and kind != "error_class" and in_test):
            if in_test:
                return [f"with self.assertRaises((RuntimeError, ValueError, IndexError)):\n{_indented(computation)}"]
            accepted = f'raise SystemExit(f"accepted, with a result of shape {{tuple({self.output}.shape)}}")'
            return [f"{_refusable(computation)}\nelse:\n    {accepted}"]
        if kind == "error_class":
            message = self.symptom.outcome.message
            words = next(found[0] for pattern, _ in PATTERNS if (found := re.search(pattern, message)))
            said = "type(error).__name__" if message.startswith(words) else "str(error)"
            check = f'assert {words!r} not in {said}, "the message does not name the fault"'
            return [f'{_refusable(computation)}\n    {check}\nelse:\n    raise AssertionError("accepted")']
        checks = list(self._checks(in_test))
        if isinstance(self.verdict, Valid):
            return [computation, *checks]
        return [_refusable(computation) + (f"\nelse:\n{_indented(_paragraphs(*checks))}" if checks else "")]

    def _checks(self, in_test: bool) -> Iterator[str]:
        verdict, seen = self.verdict, self.symptom.outcome.outputs
        if self.changes_input:
            yield f"torch.testing.assert_close([{self.inputs}], before, rtol=0, atol=0, equal_nan=True)"
        if isinstance(verdict, Valid):
            given = {name: due for name, due in verdict.outputs.items() if name in self.results}
            wrong = [name for name, due in given.items() if name in seen and compare.mismatch(due, seen[name])]
            if not wrong and compare.breaks_adjointness(self.case, seen):
                yield self._adjoint_check()
            else:
                name = (wrong or [*given])[0]
                yield self._check(self.results[name], given[name], in_test)
        elif isinstance(verdict, Unspecified) and seen:
            if self.symptom.kind == "memory" and verdict.palette is not None:
                actual = self._as_numpy(self.output, seen[self.case.outputs[0]].dtype)
                yield f"{actual}\n{script.check_palette('actual', verdict.palette)}"
            elif compare.breaks_adjointness(self.case, seen):
                yield self._adjoint_check()
            elif "inductor" in self.traits:
                yield self._eager_check()

    def _check(self, variable: str, due: Expected, in_test: bool) -> str:
        values = None if self.device == "meta" else due.values
        if in_test and (values is None or due.bound is None or np.isfinite(due.bound).all()):
            lines = [f"self.assertEqual({variable}.dtype, torch.{due.dtype})"]
            lines.append(f"self.assertEqual({variable}.shape, {due.shape})")
            if values is not None:
                slack = 0 if due.bound is None else float(f"{due.bound.max(initial=0) * 1.01:.3g}")
                lines.append(f"expected = torch.tensor({script.literal(values)})")
                lines.append(f"self.assertEqual({variable}.to(expected), expected, atol={slack}, rtol=0)")
            return "\n".join(lines)
        lines = [f"assert {variable}.dtype == torch.{due.dtype}, {variable}.dtype"]
        if values is None:
            return "\n".join([*lines, f"assert {variable}.shape == {due.shape}, {variable}.shape"])
        return "\n".join([*lines, self._as_numpy(variable, due.dtype), script.check("actual", due, label=variable)])

    def _as_numpy(self, variable: str, dtype: str) -> str:
        widen = ".float()" if is_float(dtype) and not re.fullmatch(r"float\d+", dtype) else ""
        return f"actual = {variable}{widen}.numpy(force=True)"

    def _adjoint_check(self) -> str:
        name = self.case.nodes[0].inputs[0]
        x, gradient = self.leaves[gradient_name(name)], self.results[gradient_name(name)]
        return (
            f"# The operator is linear in {x}, so <{self.output}, upstream> must equal <{x}, {gradient}>.\n"
            f"actual, expected = {x}.double() * {gradient}, {self.output}.double() * upstream\n"
            f"bound = 16 * torch.finfo({x}.dtype).eps * (actual.abs().sum() + expected.abs().sum() + 1)\n"
            "assert abs(actual.sum() - expected.sum()) <= bound, (actual.sum().item(), expected.sum().item())"
        )

    def _eager_check(self) -> str:
        y = self.output
        floats = is_float(self.symptom.outcome.outputs[self.case.outputs[0]].dtype)
        slack = f"16 * torch.finfo({y}.dtype).eps" if floats else "0"
        return (
            f"expected = model({self.inputs})[0]\n"
            f"assert ({y}.dtype, {y}.shape) == (expected.dtype, expected.shape), ({y}.dtype, {y}.shape)\n"
            "allowed = expected.double().abs() < 2.0**100  # An empty window may give anything.\n"
            f"bound = {slack}\n"
            f"torch.testing.assert_close({y}[allowed], expected[allowed], rtol=bound, atol=bound)"
        )


def _refusable(computation: str) -> str:
    return f'try:\n{_indented(computation)}\nexcept Exception as error:\n    print("refused:", error)'


def _indented(text: str) -> str:
    return textwrap.indent(text.rstrip(), "    ")


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part) + "\n"
