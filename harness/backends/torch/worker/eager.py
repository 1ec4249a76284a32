"""Interprets steps with eager torch, on the CPU, on CUDA or on the meta device."""

from __future__ import annotations

import contextlib
import functools
import importlib
import re
import traceback
import warnings
from collections.abc import Mapping
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
import torch

from convfuzz.harness.worker import guard
from convfuzz.harness.worker.cuda import DEAD_CONTEXT, DEVICE_FULL
from convfuzz.harness.worker.runtime import (
    MAX_OUTPUT_BYTES,
    DeviceFault,
    Exhausted,
    Rejected,
    Reply,
    Stopped,
    Unsupported,
)
from convfuzz.harness.worker.wire import Typed, storage

from .steps import MAX_UPSTREAM_ELEMENTS, fence_side, placement, settings, traits, with_option_variables, with_variables

# Autograd imports this, and sympy with it, when it is first given a gradient. Here every level's worker shares it.
with contextlib.suppress(ImportError):
    importlib.import_module("torch.fx.experimental.symbolic_shapes")

Job = Mapping[str, Any]
Values = dict[str, Any]

_EXHAUSTED = re.compile(rf"can't allocate memory|bad_alloc|Cannot allocate memory|{DEVICE_FULL}")
_NO_KERNEL = re.compile(
    r"[\w:.]+: attempted to run this operator with Meta tensors|"
    r"not implemented for '[\w.]+'|Could not run '[\w:.]+' with arguments from the '\w+' backend"
)
_NO_FORMULA = re.compile(
    r"forward AD with [\w:.]+ that does not support it|derivative for '?[\w:.]+'? is not implemented"
)
_LACKING_IN_NUMPY = ("bfloat16", "float8_")


class _Placed(NamedTuple):
    """An input, the whole buffer that it lies in, and what that buffer must still hold afterwards."""

    tensor: Any
    buffer: Any
    before: np.ndarray[Any, Any]


class _Inputs(NamedTuple):
    arrays: Mapping[str, Typed]
    placing: tuple[bool | None, Mapping[str, str]]
    placed: dict[str, _Placed]


class Eager:
    def __init__(self, device: str) -> None:
        self._device = device
        self._variant = ""
        self._settings: dict[str, str] = {}
        self._at_end: bool | None = None
        self._gradients = False
        self._inputs: _Inputs | None = None

    def describe(self) -> dict[str, str]:
        details = build()
        if self._device == "meta":
            return {**details, "device": "meta", "checks": "shapes and rejections"}
        narrow = {"bfloat16": "_is_mkldnn_bf16_supported", "float16": "_is_mkldnn_fp16_supported"}
        types = ["float32", *(name for name, probe in narrow.items() if getattr(torch.ops.mkldnn, probe, bool)())]
        return {
            **details,
            "device": f"CPU ({torch.backends.cpu.get_cpu_capability()})",
            "oneDNN types": " ".join(types) if member("torch.backends.mkldnn.is_available")() else "",
            "quantised engines": " ".join(member("torch.backends.quantized.supported_engines")),
        }

    def run(self, job: Job, arrays: Mapping[str, Typed], variant: str) -> Reply:
        if variant != self._variant:
            self._select(variant)
        # Inputs that the last run left unchanged serve the next one too.
        reusable, self._inputs = self._inputs, None
        placing = self._at_end, job["inputs"]
        placed = {}
        if reusable is not None and reusable.placing == placing:
            placed = {name: each for name, each in reusable.placed.items() if reusable.arrays[name] is arrays[name]}
        for name, layout in job["inputs"].items():
            if name not in placed:
                placed[name] = self._place(arrays[name], layout)
        inputs, leaves = _Inputs(arrays, placing, placed), {}
        values = {name: each.tensor for name, each in placed.items()}
        if self._gradients:
            for name, leaf in job["gradients"].items():
                leaves[name] = values[leaf] = values[leaf].detach().requires_grad_()
        results = self._results(job, values)
        if leaves and "upstream" in arrays:
            output = next(iter(results.values()))
            upstream = self._upstream(arrays["upstream"], output, job["upstream"])
            placed = {**placed, "upstream": upstream}
            results.update(self._derivatives(job, values, output, upstream.tensor.to(output.dtype)))
        if self._device != "meta":
            for name, (_, buffer, before) in placed.items():
                guard.require_unchanged(name, before, buffer if self._device == "cpu" else _to_numpy(buffer).data)
        self._inputs = inputs
        return self._reply(results)

    def _results(self, job: Job, values: Values) -> dict[str, Any]:
        return dict(zip(job["outputs"], self.forward(job, values)))

    def forward(self, job: Job, values: Values) -> list[Any]:
        resolved = functools.partial(_resolved, values)
        for targets, function, args, options, tested in job["steps"]:
            args = [with_variables(arg, resolved) for arg in args]
            options = with_option_variables(options, resolved)
            if tested:
                self._before_call(function, args, options)
            call = resolved(function)
            try:
                result = call(*args, **options)
                self._synchronise()
            except Exception as error:
                raise verdict_on(self._device_error() or error, tested=tested, phase="forward") from error
            values.update(zip(targets, result if len(targets) > 1 else (result,)))
        return [values[name] for name in job["outputs"].values()]

    def _before_call(self, function: str, args: list[Any], options: Mapping[str, Any]) -> None:
        """A chance to look at the arguments of a call under test."""

    def _derivatives(self, job: Job, values: Values, output: Any, upstream: Any) -> dict[str, Any]:
        """The gradients, and any further derivatives. Those are along the moving inputs, negated."""
        names, further = list(job["gradients"].values()), job.get("further")
        leaves = [values[name] for name in names]
        if not output.requires_grad:
            raise Unsupported("the result does not depend on any input, so it has no gradient")
        is_twice = bool(further and further["derivative"] == "second")
        if is_twice:
            upstream = upstream.detach().requires_grad_()
        gradients = self._backward([output], leaves, [upstream], create_graph=is_twice)
        results = dict(zip(job["gradients"], gradients))
        if not further:
            return results
        if is_twice:
            starts = [gradients[names.index(name)] for name in further["moving"]]
            if not all(start.requires_grad or start.numel() for start in starts):
                raise Unsupported("an empty gradient is made without a graph, so there is nothing to differentiate")
            found = self._backward(starts, [upstream, *leaves], [-values[name].detach() for name in further["moving"]])
        else:
            found = self._tangents(job, values, upstream)
        return {**results, **dict(zip(further["names"], found))}

    def _tangents(self, job: Job, values: Values, upstream: Any) -> list[Any]:
        """Of the result, and in forward-over-reverse mode of its gradients."""
        forward_ad, further = member("torch.autograd.forward_ad"), job["further"]
        is_over_reverse = further["derivative"] == "forward_over_reverse"
        duals = {name: values[name] if is_over_reverse else values[name].detach() for name in job["inputs"]}
        with forward_ad.dual_level() as level:
            for name in further["moving"]:
                # The public function first spends a second on scripting formulas for other operators.
                duals[name] = torch._make_dual(duals[name], -duals[name].detach(), level)
            results = self.forward(job, duals)[:1]
            if is_over_reverse:
                results += self._backward(results, [duals[name] for name in job["gradients"].values()], [upstream])
            unpacked = [forward_ad.unpack_dual(result) for result in results]
        # A tangent of zeros may be left out, or be a tensor without memory.
        return [primal.new_zeros(primal.shape) if tangent is None else tangent.clone() for primal, tangent in unpacked]

    def _backward(self, outputs: list[Any], leaves: list[Any], upstream: list[Any], create_graph: bool = False) -> Any:
        try:
            gradients = torch.autograd.grad(outputs, leaves, upstream, allow_unused=True, create_graph=create_graph)
            self._synchronise()
        except Exception as error:
            raise verdict_on(self._device_error() or error, tested=True, phase="backward") from error
        return [torch.zeros_like(leaf) if found is None else found for leaf, found in zip(leaves, gradients)]

    def _synchronise(self) -> None:
        if self._device == "cuda":
            torch.cuda.synchronize()

    def _device_error(self) -> Exception | None:
        """torch reports a kernel's fault inside cuDNN as a missing engine, and the next case would be blamed for it."""
        try:
            self._synchronise()
        except RuntimeError as error:
            return error
        return None

    def _select(self, variant: str) -> None:
        wanted, self._at_end, self._gradients = _parsed(variant, self._device)
        for control, line in wanted.items():
            if self._settings.get(control) != line:
                exec(_compiled(line), {"torch": torch})
                self._settings[control] = line
        self._variant = variant

    def _place(self, source: Typed, layout: str) -> _Placed:
        dtype, before = source
        shape, place = before.shape, None
        if layout != "contiguous" or not before.size:
            place = placement(shape, layout)
            before = guard.poisoned((place.size,), before.dtype)
            if source.data.size:
                strides = [stride * before.itemsize for stride in place.strides]
                np.ndarray(shape, before.dtype, before, place.offset * before.itemsize, strides)[...] = source.data
        after = before.copy() if self._at_end is None else guard.fenced(before, self._at_end)
        if dtype.startswith(_LACKING_IN_NUMPY):
            tensor = torch.from_numpy(after.view(f"i{after.itemsize}")).view(member(f"torch.{dtype}"))
        else:
            tensor = torch.from_numpy(after)
        if self._device != "cpu":
            tensor = tensor.to(self._device)
        view = tensor if place is None else tensor.as_strided(shape, place.strides, place.offset)
        return _Placed(view, after if self._device == "cpu" else tensor, before)

    def _upstream(self, source: Typed, output: Any, layout: str) -> _Placed:
        if not 0 <= prod(size or 1 for size in output.shape) <= MAX_UPSTREAM_ELEMENTS:
            raise Unsupported("the output is too large for an upstream gradient")
        return self._place(Typed(source.dtype, np.resize(source.data, tuple(output.shape))), layout)

    def _reply(self, results: Mapping[str, Any]) -> Reply:
        outputs, shapes = {}, {}
        for name, tensor in results.items():
            shape = tuple(tensor.shape)
            # NumPy refuses even an empty array if the product of its other sizes overflows.
            extent = tensor.numel() or prod(size or 1 for size in shape)
            if self._device == "meta" or not 0 < extent * tensor.element_size() <= MAX_OUTPUT_BYTES:
                shapes[name] = _dtype_name(tensor.dtype), shape
            else:
                outputs[name] = _to_numpy(tensor)
        return Reply(outputs, shapes)


def build() -> dict[str, str]:
    return {"version": str(torch.__version__), "library": torch._C.__file__, "commit": torch.version.git_version}


def _resolved(values: Values, name: str) -> Any:
    return values[name] if name in values else member(name)


def verdict_on(error: Exception, *, tested: bool, phase: str) -> Exception:
    """What an exception from torch amounts to. Only the call under test can reject a case."""
    if isinstance(error, Stopped):
        return error
    message = f"{type(error).__name__}: {error}".partition("\nException raised from")[0]
    if DEAD_CONTEXT.search(message):
        return DeviceFault(message, phase=phase, replace=True)
    if isinstance(error, MemoryError) or _EXHAUSTED.search(message):
        return Exhausted(message, phase=phase)
    if missing := _NO_KERNEL.search(message):
        return Unsupported(f"torch has no kernel: {missing.group()}")
    if missing := _NO_FORMULA.search(message):
        return Unsupported(f"torch has no formula: {missing.group()}")
    if not tested or (isinstance(error, TypeError) and _raised_at_the_call(error)):
        return Stopped(f"the adapter made a call that torch refused: {message}")
    return Rejected(message, phase=phase)


def _raised_at_the_call(error: Exception) -> bool:
    """As opposed to inside one of the kernels that torch writes in Python."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    module = frame.f_globals.get("__name__")
    # What `functional` passes on to a binding is refused in that binding's name. Any other error there is its own.
    return bool(module == __name__ or (module == "torch.nn.functional" and re.match(r"\w+\(\)", str(error))))


@functools.cache
def member(name: str) -> Any:
    """What a step means by "F.pad", "torch.quint8" or ".narrow"."""
    root, *path = name.split(".")
    found: Any = {"F": torch.nn.functional, "torch": torch, "": torch.Tensor}[root]
    for attribute in path:
        if not hasattr(found, attribute):
            raise Unsupported(f"this release has no {name}")
        found = getattr(found, attribute)
    return found


@functools.cache
def _parsed(variant: str, device: str) -> tuple[dict[str, str], bool | None, bool]:
    return settings(variant, device), fence_side(variant), "gradients" in traits(variant)


@functools.cache
def _compiled(line: str) -> Any:
    return compile(line, "<setting>", "exec")


@functools.cache
def _dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def _to_numpy(tensor: Any) -> Typed:
    name = _dtype_name(tensor.dtype)
    if name.startswith(_LACKING_IN_NUMPY):
        bits = tensor.detach().view(torch.int16 if name == "bfloat16" else torch.int8)
        return Typed(name, bits.numpy(force=True).view(storage(name)))
    return Typed(name, tensor.numpy(force=True))


def preload(options: Mapping[str, Any]) -> None:
    """Pay for first calls once, with nothing that a fork would break: no thread pool, no CUDA and no backward pass."""
    warnings.simplefilter("ignore")
    if options["device"] != "cuda":
        functional = torch.nn.functional
        x = torch.ones(2, 2, 4, 4, device=options["device"])
        functional.conv2d(x, x)
        functional.conv_transpose2d(x, x)
        functional.unfold(functional.max_pool2d(functional.pad(x, (1, 1)), 2), 2)
        # These make oneDNN generate its matrix kernels, which would cost every new worker 50 ms. Which width of group
        # takes them depends on the instruction set.
        for dtype, width in product((torch.float32, torch.bfloat16), (1, 2)):
            x, w = (torch.ones(size, dtype=dtype, device=x.device) for size in [(2, 2 * width, 4, 4), (4, width, 2, 2)])
            y = functional.conv2d(x, w, groups=2)
            torch.ops.aten.convolution_backward(y, x, w, [4], [1, 1], [0, 0], [1, 1], False, [0, 0], 2, [True] * 3)


def start(options: Mapping[str, Any]) -> Eager:
    return Eager(options["device"])
