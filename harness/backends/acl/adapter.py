"""The Arm Compute Library: its NEON functions, and the promise that its OpenCL functions need no padding."""

import re
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from convfuzz.harness.adapter import Outcome, finite_math
from convfuzz.harness.adapter.base import Adapter, Launch, Request, RuntimeCall, Symptom, Variant, check_keys
from convfuzz.harness.worker.runtime import Unavailable, Unsupported
from convfuzz.harness.worker.wire import Typed
from convfuzz.oracles.model import Arithmetic, Case, Invalid, Rule, Verdict
from convfuzz.oracles.operators import traits_of

from . import limits, movement, quantisation, relatives, vendor, windows
from .call import Call, Layout, need
from .messages import PATTERNS, gist
from .node import inputs
from .reproducers import Setting, reproducers
from .support import preferred
from .toolchain import DEFAULT_RELEASE, OPENCL_FLAGS, STAND_IN_FLAGS, Toolchain, toolchain

Translator = Callable[[Case, Verdict, Layout], Call]

_TRANSLATORS: dict[str, Translator] = {
    "Conv": windows.convolution,
    "ConvTranspose": windows.deconvolution,
    "MaxPool": windows.pooling,
    "AveragePool": windows.pooling,
    "Pad": movement.pad,
    "DepthToSpace": movement.blocks,
    "SpaceToDepth": movement.blocks,
    "Flatten": movement.flatten,
    "Reshape": movement.reshape,
    "QuantizeLinear": quantisation.quantize,
    "DequantizeLinear": quantisation.dequantize,
    **relatives.TRANSLATORS,
}
_WINDOW_RULES = {Rule.STRIDE_POSITIVE, Rule.OUTPUT_NEGATIVE}
_OPERAND_RULES = {Rule.DTYPE_MATCH, Rule.CHANNEL_MATCH, Rule.BIAS_SHAPE}
_BLOCK_RULES = {Rule.BLOCKSIZE_POSITIVE, Rule.BLOCKSIZE_DIVIDES}
# The other rules concern ONNX's own notation, or ranks, which a TensorShape does not keep.
_SAYABLE_RULES = {
    "Conv": _WINDOW_RULES | _OPERAND_RULES | {Rule.DILATION_POSITIVE, Rule.GROUP_POSITIVE, Rule.GROUP_DIVIDES},
    "ConvTranspose": _WINDOW_RULES | _OPERAND_RULES,
    **dict.fromkeys(("MaxPool", "AveragePool"), _WINDOW_RULES | {Rule.KERNEL_POSITIVE}),
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth", "BatchToSpace"), _BLOCK_RULES),
    "Reshape": {Rule.RESHAPE_COUNT},
    "WeightsReshape": _OPERAND_RULES,
}
_MOVES_DATA = {"PadLayer", "DepthToSpaceLayer", "SpaceToDepthLayer", "FlattenLayer", "ReshapeLayer"}
_WITHOUT_LAYOUT = {"Flatten", "Reshape", "ElementwiseUnary"}
_OPENCL_LIBRARIES = ("libOpenCL.so", "libGLES_mali.so", "libmali.so")
_FAILED_OPENCL_CALL = re.compile(r"exception: (cl[A-Z]\w+)")


class _Mode(NamedTuple):
    share: float = 1.0
    guarded: bool = False
    threads: int = 1


class _Acl(Adapter):
    patterns = PATTERNS
    gist = staticmethod(gist)
    takes_models = False
    prefix: ClassVar[str]
    translators: ClassVar[Mapping[str, Translator]]
    modes: ClassVar[Mapping[str, _Mode]] = {"": _Mode()}
    """By what follows the layout in a variant's name."""
    options: ClassVar[tuple[str, ...]] = ("root", "cpu", "compiler", "mirror")
    deadline = 2.0
    share = 0.1

    def setup(self) -> None:
        """Fetch the library and build the driver."""
        self._command(toolchain(self.build, self.name, fetch=True))

    def installed_version(self) -> str:
        self._toolchain()
        return DEFAULT_RELEASE

    def launch(self) -> Launch:
        check_keys(self.build.options, self.options)
        return Launch(command=self._command(self._toolchain()), env=self.build.env)

    def variants(self, case: Case, verdict: Verdict) -> Sequence[Variant]:
        arithmetic = self._arithmetic(case)
        return [
            Variant(layout + suffix, mode.share, guarded=mode.guarded, arithmetic=arithmetic)
            for suffix, mode in self.modes.items()
            for layout in self._layouts(case)
        ]

    def request(self, case: Case, verdict: Verdict) -> Request:
        calls = {layout: self._call(case, verdict, layout) for layout in self._layouts(case)}
        first = next(iter(calls.values()))
        if first.function not in _MOVES_DATA and any(x.dtype == "float16" for x in first.operands.values()):
            need(self.details["float16"] == "yes", "this build has no float16 kernels for this device")
        job = {
            "calls": {layout: self._job(call, case) for layout, call in calls.items()},
            "variants": {
                layout + suffix: {"layout": layout, "guarded": mode.guarded, "threads": mode.threads}
                for suffix, mode in self.modes.items()
                for layout in calls
            },
        }
        arrays = {role: Typed(x.dtype, x.data) for role, x in first.operands.items() if x.data is not None}
        return Request(job, arrays, first.emulated)

    def limit(self, case: Case, verdict: Verdict, outcome: Outcome) -> str | None:
        if isinstance(verdict, Invalid):
            if Rule.STRIDE_POSITIVE in verdict.rules and Rule.OUTPUT_NEGATIVE not in verdict.rules:
                return limits.second_fault(self._call(case, verdict, self._layouts(case)[0]))
            return None
        version = self.details["version"]
        calls = (self._call(case, verdict, layout) for layout in self._layouts(case))
        return next(filter(None, (limits.limit(call, self.prefix, version) for call in calls)), None)

    def call(self, case: Case, verdict: Verdict) -> RuntimeCall | None:
        call = self._call(case, verdict, self._layouts(case)[0])
        shapes = [f"{name}: {tensor.dtype}{list(tensor.shape)}" for name, tensor in case.tensors.items()]
        arguments = [f"{name}={value}" for name, value in call.arguments.items()]
        return RuntimeCall(
            self.prefix + call.function, f"{self.prefix}{call.function}({', '.join(shapes + arguments)})"
        )

    def reproducers(self, case: Case, verdict: Verdict, symptom: Symptom) -> dict[str, str]:
        layout = next(layout for layout in self._layouts(case) if symptom.variant.name.startswith(layout))
        call = self._call(case, verdict, layout)
        mode = self.modes[symptom.variant.name.removeprefix(layout)]
        setting = Setting(
            self.prefix, self._toolchain(), self._opencl(), self._keeps_padding(call), mode.guarded, mode.threads
        )
        return reproducers(call, case, verdict, symptom, setting)

    def _toolchain(self) -> Toolchain:
        return toolchain(self.build, self.name, fetch=self.build.version is not None)

    def _call(self, case: Case, verdict: Verdict, layout: Layout) -> Call:
        need(len(case.nodes) == 1, "the library's functions are tested one at a time")
        node = case.nodes[0]
        need(node.op in self.translators, f"there is no {node.op} function")
        if isinstance(verdict, Invalid):
            need({*verdict.rules} <= _SAYABLE_RULES.get(node.op, set()), "the API has no way to make this mistake")
        return self.translators[node.op](case, verdict, layout)

    def _layouts(self, case: Case) -> Sequence[Layout]:
        op, (x,) = case.ops[0], inputs(case, 1)
        if traits_of(case.nodes[0]).windowed and x is not None and x.rank == 5:
            return ("NDHWC",)
        alike = op in _WITHOUT_LAYOUT or (op in ("Pad", "QuantizeLinear") and x is not None and x.rank != 4)
        return ("NCHW",) if alike else ("NCHW", "NHWC")

    def _arithmetic(self, case: Case) -> Arithmetic:
        (x,) = inputs(case, 1)
        narrow = x is not None and x.dtype == "float16"
        return Arithmetic(narrow=narrow, transform=windows.may_transform(case), loose_ties=True)

    def _job(self, call: Call, case: Case) -> dict[str, Any]:
        return call.job(case.outputs[0])

    def _keeps_padding(self, call: Call) -> bool:
        return False

    def _opencl(self) -> Sequence[str] | None:
        """The folders of a real OpenCL driver's libraries, if there is one."""
        return None

    @abstractmethod
    def _command(self, tools: Toolchain) -> list[str]:
        """Build the driver, unless it is up to date, and say how to run it."""


class AclNeon(_Acl):
    name = "acl-neon"
    about = "The Arm Compute Library's CPU functions, NCHW and NHWC; under qemu unless this is an Arm machine"
    prefix = "NE"
    translators = _TRANSLATORS
    prefers = preferred(translators, _SAYABLE_RULES, groups=False)
    modes: ClassVar = {"": _Mode(), ", guard pages": _Mode(0.25, guarded=True), ", 3 threads": _Mode(0.1, threads=3)}

    def _command(self, tools: Toolchain) -> list[str]:
        return tools.command(tools.compiled("neon.cpp", "driver"))

    def _call(self, case: Case, verdict: Verdict, layout: Layout) -> Call:
        call = super()._call(case, verdict, layout)
        need(call.arguments.get("groups", 1) <= 1, "NEON convolution has no groups, other than depthwise")
        return call


class AclCl(_Acl):
    name = "acl-cl"
    about = "The Arm Compute Library's OpenCL functions: tensor padding and rejections, and values on a real driver"
    prefix = "CL"
    translators = _TRANSLATORS | vendor.TRANSLATORS
    prefers = preferred(translators, _SAYABLE_RULES, groups=True)
    vendor_ops: ClassVar[tuple[str, ...]] = tuple(vendor.TRANSLATORS)
    options = (*_Acl.options, "opencl")

    def launch(self) -> Launch:
        if self._opencl() is not None:
            self.deadline = 60.0  # Each case compiles its own kernels.
        return super().launch()

    def request(self, case: Case, verdict: Verdict) -> Request:
        # The library builds kernels with -cl-fast-relaxed-math.
        if self._opencl() is not None and (reason := finite_math.limit(case, verdict)):
            raise Unsupported(reason)
        return super().request(case, verdict)

    def limit(self, case: Case, verdict: Verdict, outcome: Outcome) -> str | None:
        if self._opencl() is None and (failed := _FAILED_OPENCL_CALL.fullmatch(outcome.message)):
            return f"the stand-in driver cannot serve {failed[1]}"
        return super().limit(case, verdict, outcome)

    def _command(self, tools: Toolchain) -> list[str]:
        folders = self._opencl()
        if folders is None:
            folders = [str(tools.compiled("stand_in_opencl.cpp", "libOpenCL.so", STAND_IN_FLAGS).parent)]
        return tools.command(tools.compiled("opencl.cpp", "driver", OPENCL_FLAGS), folders)

    def _opencl(self) -> Sequence[str] | None:
        if not (given := self.build.options.get("opencl")):
            return None
        folders = [Path(folder).expanduser().absolute() for folder in str(given).split(":")]
        if not any((folder / name).exists() for folder in folders for name in _OPENCL_LIBRARIES):
            raise Unavailable(f"the option `opencl` names no folder with {' or '.join(_OPENCL_LIBRARIES)}: {given}")
        return [str(folder) for folder in folders]

    def _layouts(self, case: Case) -> Sequence[Layout]:
        grouped = case.nodes[0].attrs.get("group", 1) not in (0, 1) and not windows.is_depthwise(case)
        layouts = super()._layouts(case)
        return layouts[:1] if grouped else layouts  # Groups are for NCHW alone.

    def _arithmetic(self, case: Case) -> Arithmetic:
        return super()._arithmetic(case) if self._opencl() is not None else Arithmetic()

    def _job(self, call: Call, case: Case) -> dict[str, Any]:
        checks = {"keeps_padding": self._keeps_padding(call), "has_values": case.ops[0] not in self.vendor_ops}
        return super()._job(call, case) | checks

    def _keeps_padding(self, call: Call) -> bool:
        """The library makes no promise for its NCHW im2col and Winograd kernels."""
        if call.layout == "NCHW" and call.function == "DeconvolutionLayer":
            return (call.operands["x"].shape or ())[1] < windows.WINOGRAD_CHANNELS
        return call.layout != "NCHW" or call.function != "ConvolutionLayer"
