"""Rewrites a node's call in the style that its case asks for. A call that has no such form stays as it is."""

import re
from collections.abc import Sequence
from math import nan
from typing import Any

from convfuzz.corpus.features import ABSURD
from convfuzz.oracles.model import Shape, is_float
from convfuzz.oracles.operators import traits_of

from .program import Program, TorchNode
from .worker.steps import Step, integer_arguments, placement

_AXES = re.compile(r"F\.(\w+?)([123])d")
_BATCHED_RANKS = {"F.unfold": 4, "F.fold": 3, "F.pixel_shuffle": 4, "F.pixel_unshuffle": 4}
_MODULES = {
    "conv": "Conv",
    "conv_transpose": "ConvTranspose",
    "max_pool": "MaxPool",
    "avg_pool": "AvgPool",
    "lp_pool": "LPPool",
    "adaptive_avg_pool": "AdaptiveAvgPool",
    "adaptive_max_pool": "AdaptiveMaxPool",
    "max_unpool": "MaxUnpool",
    "F.unfold": "Unfold",
    "F.fold": "Fold",
    "F.pixel_shuffle": "PixelShuffle",
    "F.pixel_unshuffle": "PixelUnshuffle",
}
_PAD_NAMES = {"constant": "Constant", "reflect": "Reflection", "replicate": "Replication", "circular": "Circular"}
_WINDOW_DEFAULTS = {"dilation": (1, 1), "padding": (0, 0), "stride": (1, 1)}
_UNWRITTEN = 77
"""What an `out=` tensor of integers holds beforehand. One of floats holds NaN."""


def restyled(translated: Sequence[tuple[TorchNode, list[Step]]]) -> list[Step]:
    """From each node and its steps. The last goes first, since a convolution may take over the Pad before it."""
    waiting = list(translated)
    done: list[Step] = []
    while waiting:
        node, steps = waiting.pop()
        tested = [index for index, step in enumerate(steps) if step.tested]
        if len(tested) == 1 and all(step.function != ".reshape" for step in steps):
            (at,) = tested
            call = _Call(node, steps[at])
            if waiting and len(steps) == 1 and call.take_padding_mode(waiting[-1][1]):
                waiting.pop()
            call.restyle(is_final=all(node.target not in step.targets for step in steps[at + 1 :]))
            steps = [*steps[:at], *call.before, call.step, *call.after, *steps[at + 1 :]]
        done[:0] = steps
    return done


class _Call:
    """The call under test, and the steps that its style puts around it. `stem` is its name without the axes."""

    def __init__(self, node: TorchNode, step: Step) -> None:
        self.node, self.step = node, step
        self.program: Program = node.program
        named = _AXES.fullmatch(step.function)
        self.stem, self.axes = (named[1], int(named[2])) if named else (step.function, 0)
        self.before: list[Step] = []
        self.after: list[Step] = []
        self._is_unbatched = False
        self._is_ordinary = node.valid and max(map(abs, integer_arguments([step])), default=0) < ABSURD

    def restyle(self, *, is_final: bool) -> None:
        """`is_final` says that the call's result is the node's. Bad input only ever loses its batch axis."""
        case = self.program.case
        style = case.style
        if style.unbatched:
            self._unbatch()
        if not self._is_ordinary:
            return
        # Autograd does not take `out=`.
        if style.out != "none" and is_final and case.upstream is None and self._write_to(style.out):
            return
        if style.short_arguments:
            self._shorten()
        if style.module or (style.output_size != "none" and self.stem == "conv_transpose"):
            self._through_module(style.output_size)

    def _prepared(self, into: str, function: str, *args: Any, tested: bool = False, **options: Any) -> str:
        target = self.program.fresh(into)
        self.before.append(Step((target,), function, args, options, tested))
        return target

    def take_padding_mode(self, earlier: Sequence[Step]) -> bool:
        """Take over the steps of the node before, if that is a Pad which a convolution's module could make itself."""
        x, *parameters = self.step.args
        case, options = self.program.case, self.step.options
        if not (case.style.module and self.stem == "conv" and self._is_ordinary):
            return False
        if [(step.function, step.targets) for step in earlier] != [("F.pad", (x,))]:
            return False
        pad, name = earlier[0], self.node.name(0)
        is_shared = name in case.outputs or sum(node.inputs.count(name) for node in case.nodes) > 1
        source, pairs = pad.args
        begins, ends = pairs[-2::-2], pairs[::-2]
        if is_shared or "mode" not in pad.options or len(begins) != self.axes or min(pairs) < 0:
            return False
        if options.get("padding", "valid") != "valid":
            return False
        dilations = options.get("dilation", (1,) * self.axes)
        spans = [(size - 1) * step for size, step in zip(self.node.shape(1)[2:], dilations, strict=True)]
        same = tuple(span // 2 for span in spans), tuple(span - span // 2 for span in spans)
        is_same = (begins, ends) == same and set(options.get("stride", (1,))) == {1}
        if not is_same and begins != ends:
            return False
        padding = {"padding": "same" if is_same else begins, "padding_mode": pad.options["mode"]}
        self.step = self.step._replace(args=(source, *parameters), options={**options, **padding})
        return True

    def _unbatch(self) -> None:
        step, shape = self.step, self.node.shape(0)
        rank = self.axes + 2 if self.axes else _BATCHED_RANKS.get(step.function)
        if step.function == "F.pad" and "mode" in step.options:
            rank = len(step.args[1]) // 2 + 2
        if len(shape) != rank or shape[0] != 1:
            return
        batched = 2 if self.stem == "max_unpool" else 1
        samples = [self._prepared("sample", ".squeeze", arg, 0) for arg in step.args[:batched]]
        options = dict(step.options)
        if self.stem == "max_unpool" and "output_size" in options:
            options["output_size"] = options["output_size"][-self.axes :]
        self.step = step._replace(args=(*samples, *step.args[batched:]), options=options)
        self.after += (Step((target,), ".unsqueeze", (target, 0), {}, False) for target in step.targets)
        self._is_unbatched = True

    def _shorten(self) -> None:
        step = self.step
        if not self.axes and step.function not in ("F.unfold", "F.fold"):
            return
        options = dict(step.options)
        if "pool" in self.stem and options.get("stride") == step.args[-1]:
            del options["stride"]
        listed = ("output_size",) if self.stem == "max_unpool" else ()
        options = {name: value if name in listed else _shortened(value) for name, value in options.items()}
        self.step = step._replace(args=tuple(map(_shortened, step.args)), options=options)

    def _write_to(self, layout: str) -> bool:
        """Returns whether the call has a form that takes `out=`."""
        form = self._out_form()
        if form is None:
            return False
        x, shape = self.step.args[0], self.node.output_shape[self._is_unbatched :]
        outs = [self._out_tensor("out", x, shape, layout, nan if is_float(self.node.dtype(0)) else _UNWRITTEN)]
        targets = list(form.targets)
        if "max_pool" in self.stem:
            like = self._prepared("long", ".long", x)
            outs.append(self._out_tensor("out_indices", like, shape, layout, _UNWRITTEN))
            targets += [] if len(targets) > 1 else [self.program.fresh("indices")]
        options = {**form.options, "out": outs[0] if len(outs) == 1 else tuple(outs)}
        self.step = form._replace(targets=tuple(targets), options=options)
        return True

    def _out_form(self) -> Step | None:
        """Most functions of `torch.nn.functional` do not pass `out=` on to the binding that they call."""
        step, stem = self.step, self.stem
        args, sizes = step.args, self.node.output_shape[-self.axes :]
        options = {name: value for name, value in step.options.items() if name != "return_indices"}
        if step.function == "F.pad" and options.get("mode") in ("reflect", "replicate"):
            name, options = f"{_PAD_NAMES[options['mode']].lower()}_pad{len(step.args[1]) // 2}d", {}
        elif step.function in ("F.unfold", "F.fold"):
            name, options = "im2col" if step.function == "F.unfold" else "col2im", _WINDOW_DEFAULTS | options
        elif step.function == ".unfold":
            return step._replace(function="torch.unfold_copy")
        elif self.axes < 2:
            return None
        elif stem == "avg_pool":
            return step
        elif stem == "max_pool":
            name = f"max_pool{self.axes}d_with_indices"
        elif stem in ("adaptive_avg_pool", "adaptive_max_pool") and traits_of(self.node.source).dims:
            # A global pool is the very same call, and would repeat its findings.
            name, args = f"{stem}{self.axes}d", (args[0], sizes)
        elif stem == "fractional_max_pool":
            kernel = args[1] if isinstance(args[1], tuple) else (args[1],) * self.axes
            name, args = f"{stem}{self.axes}d", (args[0], kernel, sizes, args[-1])
        elif stem == "max_unpool":
            window = (options.get("stride", args[2]), options.get("padding", 0)) if self.axes == 3 else ()
            name, args, options = f"{stem}{self.axes}d", (*args[:2], sizes, *window), {}
        else:
            return None
        return step._replace(function=f"torch._C._nn.{name}", args=args, options=options)

    def _out_tensor(self, hint: str, like: str, shape: Shape, layout: str, fill: float) -> str:
        if layout in ("contiguous", "empty"):
            return self._prepared(hint, ".new_full", like, shape if layout == "contiguous" else (0,), fill)
        size, strides, offset = placement(shape, layout)
        memory = self._prepared(hint, ".new_full", like, (size,), fill)
        self.before.append(Step((memory,), ".as_strided", (memory, shape, strides, offset), {}, False))
        return memory

    def _through_module(self, output_size: str) -> None:
        step, name = self.step, _MODULES.get(self.stem)
        x, *rest = step.args
        if step.function == "F.pad":
            self._through_pad_module()
        elif name is None:
            return
        elif self.stem.startswith("conv"):
            self._through_convolution_module(f"torch.nn.{name}{self.axes}d", output_size)
        else:
            operands, options, later = [x], dict(step.options), {}
            if self.stem == "max_unpool":
                operands.append(rest.pop(0))
                later = {"output_size": options.pop("output_size")} if "output_size" in options else {}
            axes = f"{self.axes}d" if self.axes else ""
            module = self._prepared("layer", f"torch.nn.{name}{axes}", *rest, tested=True, **options)
            self.step = Step(step.targets, module, operands, later, True)

    def _through_pad_module(self) -> None:
        (x, pairs), options = self.step.args, self.step.options
        mode, axes = options.get("mode", "constant"), len(pairs) // 2
        if not 1 <= axes <= 3:
            return
        name, fill = _PAD_NAMES[mode], [options["value"]] if "value" in options else []
        if mode == "constant" and not fill:
            name = "Zero"
        padding = _shortened(pairs) if self.program.case.style.short_arguments else pairs
        module = self._prepared("layer", f"torch.nn.{name}Pad{axes}d", padding, *fill, tested=True)
        self.step = Step(self.step.targets, module, (x,), {}, True)

    def _through_convolution_module(self, constructor: str, output_size: str) -> None:
        (x, *parameters), options, later = self.step.args, dict(self.step.options), {}
        weight, groups = self.node.shape(1), options.get("groups", 1)
        channels = (weight[1] * groups, weight[0])
        if self.stem == "conv_transpose":
            channels = channels[::-1]
            if output_size != "none":
                sizes = self._transposed_sizes(options)
                options.pop("output_padding", None)
                lead = (self.node.shape(0)[0], channels[1])[self._is_unbatched :] if output_size == "full" else ()
                later = {"kwargs": {"output_size": (*lead, *sizes)}}
        kernel = _shortened(weight[2:]) if self.program.case.style.short_arguments else weight[2:]
        has_bias = len(parameters) > 1
        module = self._prepared("layer", constructor, *channels, kernel, tested=True, **options, bias=has_bias)
        given = dict(zip(("weight", "bias"), parameters, strict=False))
        self.step = Step(self.step.targets, "torch.func.functional_call", (module, given, x), later, True)

    def _transposed_sizes(self, options: dict[str, Any]) -> list[int]:
        """Of the call's own result, before any crop."""

        def each(name: str, default: int) -> Sequence[int]:
            value = options.get(name, default)
            return (value,) * self.axes if isinstance(value, int) else value

        window = each("stride", 1), each("dilation", 1), each("padding", 0), each("output_padding", 0)
        axes = zip(self.node.shape(0)[2:], self.node.shape(1)[2:], *window, strict=True)
        return [(n - 1) * s + (k - 1) * d + 1 - 2 * pad + more for n, k, s, d, pad, more in axes]


def _shortened(value: Any) -> Any:
    is_one_number = isinstance(value, tuple) and len(set(value)) == 1 and type(value[0]) in (int, float)
    return value[0] if is_one_number else value
