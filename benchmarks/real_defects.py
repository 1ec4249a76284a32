"""Real defects of pinned releases, each with a test that knows its finding from a neighbour's."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from convfuzz.oracles import Case, judge
from convfuzz.reports.record import Finding

OLD_ORT, ORT = "ort-cpu==1.24.4", "ort-cpu"

_DYNAMIC = "ConvTransposeWithDynamicPads"
_FUSED = "Pad+Conv Pad+MaxPool Pad+AveragePool"
_QUANTISED_TRANSPOSE = "DequantizeLinear+ConvTranspose+QuantizeLinear"
_DIES = "crash memory"
_DIES_OR_ACCEPTS = "crash memory accepted_invalid"
_HUGE = 2**30


class Evidence:
    """A finding's smallest case, read as the first node's arguments."""

    def __init__(self, finding: Finding, case: Case):
        self.finding, self.case = finding, case
        self.attrs = case.nodes[0].attrs
        self.x = self.input(0)

    def input(self, position):
        names = self.case.nodes[0].inputs
        return self.case.tensors.get(names[position]) if position < len(names) else None

    def largest(self, *attributes):
        return max((entry for name in attributes for entry in self.attrs.get(name, ())), default=0)

    def only_under(self, word):
        """Whether every failing variant has `word` in its name, and so the plain one passes."""
        return all(word in name for name in self.finding.variants)

    @property
    def needs_optimiser(self):
        return "unoptimised" not in self.finding.variants

    @property
    def pads(self):
        """Those of Pad, in either form."""
        return list(self.attrs["pads"]) if "pads" in self.attrs else self.input(1).data.ravel().tolist()

    @property
    def padded_axes(self):
        """The size, begin and end of each axis that a well-formed Pad names."""
        axes = range(self.x.rank) if self.input(3) is None else self.input(3).data.tolist()
        return [(self.x.shape[axis], self.pads[i], self.pads[i + len(axes)]) for i, axis in enumerate(axes)]

    @property
    def weight(self):
        """That of the case's convolution, wherever it lies in a chain."""
        node = next(node for node in self.case.nodes if node.op.startswith("Conv"))
        name = node.inputs[1]
        return self.case.tensors[next((each.inputs[0] for each in self.case.nodes if name in each.outputs), name)]

    @property
    def is_channels_last(self):
        return any(tensor and tensor.layout == "channels_last" for tensor in (self.x, self.weight, self.case.upstream))

    @property
    def wraps(self):
        return self.attrs.get("mode") == "wrap"


@dataclass(frozen=True)
class Defect:
    """`ops` and `kinds` list alternatives, separated by spaces. `rule` is the one broken; None where none is.

    A defect that only some processors have names its `probe` in probes.py.
    """

    backend: str
    title: str
    ops: str
    kinds: str
    rule: str | None = None
    shows: Callable[[Evidence], object] = lambda evidence: True
    probe: str = ""
    absurd: bool = False

    def is_shown_by(self, finding: Finding, case: Case) -> bool:
        return bool(
            "+".join(finding.ops) in self.ops.split()
            and finding.kind in self.kinds.split()
            and finding.rule == self.rule
            and self.shows(Evidence(finding, case))
        )

    def is_met_in(self, finding: Finding, case: Case) -> bool:
        """The same for a case that was filed under the finding, and has lost its values."""
        own = replace(finding, ops=list(case.ops))
        if finding.absurd and self.absurd:
            # One finding takes in all the overflows of a family of kernels, whichever rules they break.
            own = replace(own, rule=self.rule)
        return self.is_shown_by(own, case)


def _has_pads_of_wrong_length(e):
    pads = e.input(2)
    return pads is not None and pads.rank == 1 and pads.data.size != 2 * (e.x.rank - 2)


def _has_pads_of_wrong_rank(e):
    return e.input(2) is not None and e.input(2).rank != 1


def _has_negative_pads(e):
    pads = e.input(2)
    return pads is not None and pads.shape == (2 * (e.x.rank - 2),) and (pads.data < 0).any()


def _fusion(title, shows, rule="pad-length"):
    return Defect(
        OLD_ORT, f"PadFusion: {title}", _FUSED, _DIES_OR_ACCEPTS, rule, lambda e: e.needs_optimiser and shows(e)
    )


def _loses_its_zeros(e):
    value = e.attrs.get("value", 0) if e.input(2) is None else e.input(2).data
    is_zero_pad = e.attrs.get("mode", "constant") == "constant" and not np.any(value) and max(e.pads) > 0
    return e.needs_optimiser and is_zero_pad and (e.x.data < 0).any()


def _wraps_more_than_once(e):
    axes = e.padded_axes if e.wraps else []
    return any(max(begin, end) > size + min(begin, 0) + min(end, 0) > 0 for size, begin, end in axes)


def _wraps_an_axis_that_is_cropped_away(e):
    return e.wraps and any(min(pads) < 0 < max(pads) and size + min(pads) <= 0 for size, *pads in e.padded_axes)


def _is_same_and_dilated(e):
    return e.attrs.get("auto_pad", "").startswith("SAME") and e.largest("dilations") > 1


def _has_constant_int32_axes(e):
    return e.input(3) is not None and e.input(3).constant and e.input(3).dtype == "int32" and e.x.data.size


def _has_overhanging_window(e):
    """Whether ceil_mode adds a window."""
    node = e.case.nodes[0]
    floored = replace(node, attrs={**node.attrs, "ceil_mode": 0})
    output = node.outputs[0]
    return judge(Case((floored,), e.case.tensors, e.case.opset)).shapes.get(output) != judge(e.case).shapes.get(output)


def _mixes_up_channels(e):
    """oneDNN's engine has it, and x86 where it picks that."""
    on_onednn = all(name.startswith(("quantised-onednn", "quantised-x86")) for name in e.finding.variants)
    node = next(node for node in e.case.nodes if node.op == "ConvTranspose")
    return on_onednn and e.weight.shape[0] != e.weight.shape[1] * node.attrs.get("group", 1)


def _on_onednn(e, dtype, *, gradients):
    is_that_pass = e.only_under("gradients") == gradients
    return e.only_under("onednn") and is_that_pass and e.x.dtype == dtype and e.is_channels_last


def _is_one_channel_and_strided(e):
    is_strided = e.attrs.get("strides", (1,))[-1] > 1
    return _on_onednn(e, "float32", gradients=False) and e.weight.shape[1] == 1 and is_strided


def _is_strided_pointwise_gradient(e):
    return _on_onednn(e, "float32", gradients=True) and max(e.weight.shape[2:]) == 1 and e.largest("strides") > 1


def _is_dilated_gradient(e):
    """It was reported on a depthwise layer. 17 channels in one group fail from the same width on, and 16 do not."""
    has_a_tail = e.weight.shape[1] % 16 > 0 and e.x.shape[1] > 1
    has_dilated_rows = max(e.attrs.get("dilations", ())[:-1], default=1) > 1
    return _on_onednn(e, "bfloat16", gradients=True) and has_a_tail and has_dilated_rows


def _has_columns_of_padding_alone(e):
    """Those get the bias alone. The thread count only decides how the columns fall into blocks."""
    rank = e.x.rank - 2
    span = (e.weight.shape[-1] - 1) * e.attrs.get("dilations", (1,))[-1] + 1
    widest = max(e.attrs.get("pads", (0,) * 2 * rank)[rank - 1 :: rank])
    return _on_onednn(e, "float32", gradients=False) and e.input(2) is not None and widest >= span


DEFECTS = (
    Defect(OLD_ORT, "Dynamic pads: crash on a weight of rank below 2", _DYNAMIC, _DIES, "weight-rank",
           lambda e: e.input(1).rank < 2),
    Defect(OLD_ORT, "Dynamic pads: crash on group 0", _DYNAMIC, _DIES, "group-positive",
           lambda e: e.attrs["group"] == 0),
    Defect(OLD_ORT, "Dynamic pads: Pads of the wrong length", _DYNAMIC, "accepted_invalid", "dynamic-pads-shape",
           _has_pads_of_wrong_length),
    Defect(OLD_ORT, "Dynamic pads: Pads of the wrong rank", _DYNAMIC, "accepted_invalid", "dynamic-pads-shape",
           _has_pads_of_wrong_rank),
    Defect(OLD_ORT, "Dynamic pads: negative Pads", _DYNAMIC, "accepted_invalid", "dynamic-pads-shape",
           _has_negative_pads),
    Defect(OLD_ORT, "Dynamic pads: output_padding too large", _DYNAMIC, "accepted_invalid", "output-padding-range",
           lambda e: e.largest("output_padding") > 0),
    _fusion("short pads", lambda e: e.case.opset >= 11 and len(e.pads) <= 4 and len(e.pads) % 2 == 0),
    _fusion("pads of odd length", lambda e: e.case.opset >= 11 and len(e.pads) % 2),
    _fusion("pads of another rank", lambda e: e.case.opset >= 11 and len(e.pads) > 4 and len(e.pads) % 2 == 0),
    _fusion("the consumer's pads of another rank", lambda e: "pads" in e.case.nodes[1].attrs, "attr-length"),
    _fusion("the attribute form", lambda e: e.case.opset < 11),
    Defect(OLD_ORT, "A zero Pad folded into MaxPool", "Pad+MaxPool", "wrong_value", None, _loses_its_zeros),
    Defect(OLD_ORT, "Pad wrap wider than the axis", "Pad", "wrong_value memory", None, _wraps_more_than_once),
    # The later release still gets dilated blocks wrong in 3-D, which is another defect.
    Defect(OLD_ORT, "Col2Im in 3-D", "Col2Im", "wrong_value", None,
           lambda e: e.input(1).data.size >= 3 and e.largest("dilations") <= 1),
    Defect(OLD_ORT, "Conv: crash on stride 0", "Conv", "crash", "stride-positive", lambda e: 0 in e.attrs["strides"]),
    Defect(OLD_ORT, "Conv: a bias of the wrong length", "Conv", "accepted_invalid", "bias-shape",
           lambda e: e.input(2).data.size != e.input(1).shape[0]),
    Defect(ORT, "MaxPool: SAME with dilation", "MaxPool", "wrong_shape", None, _is_same_and_dilated),
    Defect(ORT, "AveragePool: SAME with dilation", "AveragePool", "wrong_shape", None, _is_same_and_dilated),
    Defect(ORT, "Conv: hang on a kernel of size 0", "Conv", "hang", "kernel-positive",
           lambda e: 0 in e.input(1).shape[2:]),
    Defect(ORT, "Conv: negative pads", "Conv", "accepted_invalid", "pads-nonnegative"),
    Defect(ORT, "ConvTranspose: negative pads", "ConvTranspose", "accepted_invalid", "pads-nonnegative"),
    Defect(ORT, "Col2Im: negative pads", "Col2Im", "accepted_invalid", "pads-nonnegative"),
    Defect(ORT, "Pad wrap on an empty batch", "Pad", "refused_valid", None, lambda e: e.wraps and 0 in e.x.shape),
    Defect(ORT, "Pad with constant int32 axes", "Pad", "refused_valid", None, _has_constant_int32_axes),
    Defect("torch-cpu", "Circular pad returns unwritten memory", "Pad", "memory wrong_value", None,
           _wraps_an_axis_that_is_cropped_away),
    Defect("torch-cpu", "max_pool1d: crash on a huge dilation", "MaxPool", _DIES, "output-negative",
           lambda e: e.x.rank == 3 and e.largest("dilations") >= _HUGE, absurd=True),
    Defect("torch-cpu", "unfold refuses a huge stride", "Im2Col", "refused_valid", None,
           lambda e: e.largest("pads") >= _HUGE and e.largest("strides") > 1, absurd=True),
    Defect("torch-cpu", "fold accepts a wrong block count", "Col2Im", "accepted_invalid", "col2im-blocks",
           lambda e: e.largest("pads") >= _HUGE, absurd=True),
    Defect("torch-cpu", "pixel_unshuffle keeps an empty input's shape", "SpaceToDepth", "wrong_shape", None,
           lambda e: 0 in e.x.shape),
    Defect("torch-cpu", "Quantised ConvTranspose mixes up its channels", _QUANTISED_TRANSPOSE, "wrong_value", None,
           _mixes_up_channels, "quantised_transpose"),
    Defect("torch-cpu", "conv2d: one channel, channels_last and strided", "Conv", "wrong_value", None,
           _is_one_channel_and_strided, "one_channel_forward"),
    Defect("torch-cpu", "conv2d: crash in a strided 1x1 weight gradient", "Conv", _DIES, None,
           _is_strided_pointwise_gradient, "pointwise_gradient"),
    Defect("torch-cpu", "conv2d: bfloat16 weight gradient, with dilated rows", "Conv", "wrong_value memory", None,
           _is_dilated_gradient, "depthwise_gradient"),
    Defect("torch-cpu", "conv2d: crash with a bias and pads beyond the kernel", "Conv", _DIES, None,
           _has_columns_of_padding_alone, "many_threads"),
    Defect("torch-meta", "conv_transpose accepts output_padding = stride", f"ConvTranspose {_DYNAMIC}",
           "accepted_invalid", "output-padding-range", lambda e: e.largest("output_padding") > 0),
    Defect("torch-compile", "avg_pool2d: wrong gradient with ceil_mode", "AveragePool", "wrong_value", None,
           lambda e: e.only_under("gradients") and _has_overhanging_window(e)),
)  # fmt: skip
