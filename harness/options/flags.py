"""The flags of the commands that run a campaign, as they were typed. Each command takes some of them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

BOUNDS = ("size", "kernel", "stride", "dilation", "pad", "axes")
SUPPORT = {
    "dtype": "dtypes",
    "rank": "ranks",
    "opset": "opsets",
    "pad_mode": "pad_modes",
    **{name: name for name in ("without", "symmetric_pads", "finite", "ordinary_sizes")},
}
"""The flags that declare support, and the key of a declaration that each gives."""

Previous = Annotated[
    Path | None, Option(metavar="DIR", help="The run before this one, to show what is new, fixed and still failing.")
]


@dataclass(frozen=True, kw_only=True)
class Flags:
    only: Annotated[
        str | None, Option(metavar="valid|adversarial", help="Generate one sort of case. Default: both.")
    ] = None
    cases: Annotated[int | None, Option(metavar="N", help="Run at least N distinct cases; repeatable exactly.")] = None
    budget: Annotated[str | None, Option(metavar="TIME", help="Run for 300s, 10m or 2h. Default: 60s.")] = None
    seed: Annotated[int | None, Option(metavar="N", help="Default: a random one, which the report shows.")] = None
    like: Annotated[
        list[Path] | None, Option(metavar="MODEL.onnx", help="Fuzz around this model's own layers; repeatable.")
    ] = None
    dim: Annotated[list[str] | None, Option(metavar="NAME=SIZE", help="A model's symbolic size; repeatable.")] = None
    size: Annotated[int | None, Option(metavar="N", help="The largest input size along an axis.")] = None
    kernel: Annotated[int | None, Option(metavar="N", help="The largest kernel.")] = None
    stride: Annotated[int | None, Option(metavar="N", help="The largest stride.")] = None
    dilation: Annotated[int | None, Option(metavar="N", help="The largest dilation.")] = None
    pad: Annotated[int | None, Option(metavar="N", help="The largest pad.")] = None
    axes: Annotated[int | None, Option(metavar="N", help="How many axes vary.")] = None
    backend: Annotated[
        list[str] | None,
        Option(
            metavar="SPEC",
            help="NAME, NAME==VERSION, fn:FILE.py or fn:MODULE for your functions, onnx:FILE.py or onnx:MODULE for "
            "your runtime, SPEC@/path/to/python, or cuda for the CUDA backends that work; repeatable. "
            "Default: ort-cpu, torch-cpu, and their CUDA siblings where they work.",
        ),
    ] = None
    op: Annotated[
        list[str] | None, Option(metavar="NAME", help="An operator, or a chain such as Pad+Conv; repeatable.")
    ] = None
    dtype: Annotated[
        list[str] | None, Option(metavar="TYPE", help="Only inputs of this type, such as float32; repeatable.")
    ] = None
    rank: Annotated[
        list[str] | None, Option(metavar="N", help="Only N spatial axes, such as 2 for conv2d; repeatable.")
    ] = None
    opset: Annotated[list[str] | None, Option(metavar="N|N-M", help="Only these ONNX opsets; repeatable.")] = None
    pad_mode: Annotated[
        list[str] | None, Option(metavar="MODE", help="Only this mode of Pad, such as constant; repeatable.")
    ] = None
    without: Annotated[
        list[str] | None,
        Option(metavar="FEATURE", help="Leave out dilation, groups, bias, auto_pad, gradients, ...; repeatable."),
    ] = None
    symmetric_pads: Annotated[
        bool, Option("--symmetric-pads", help="Only pads that are equal at both ends of an axis.")
    ] = False
    finite: Annotated[bool, Option("--finite", help="No NaN, no infinity, and not a type's largest numbers.")] = False
    ordinary_sizes: Annotated[
        bool, Option("--ordinary-sizes", help="No stride, pad or other argument of 2^24 or more.")
    ] = False
    workers: Annotated[
        int | None, Option("-n", "--workers", metavar="WORKERS", help="Local workers. Default: one per core, up to 8.")
    ] = None
    out: Annotated[Path | None, Option(metavar="DIR", help="Where the results go. Default: convfuzz-out/COMMAND.")] = (
        None
    )
    corpus: Annotated[
        list[Path] | None, Option(metavar="DIR", help="Your own known defects, beside the shipped ones; repeatable.")
    ] = None
    no_corpus: Annotated[bool, Option("--no-corpus", help="Replay no corpus, and treat no defect as known.")] = False
    fail_on: Annotated[
        str | None,
        Option(metavar="LEVEL", help="The least severity or kind of new cause that fails the run. Default: any."),
    ] = None
    baseline: Annotated[
        str | None, Option(metavar="SPEC", help="Run this build too, and fail only on what it gets right.")
    ] = None
    previous: Previous = None
    shard: Annotated[
        str | None, Option(metavar="I/N", help="Do the I-th of N equal parts; merge them with `report`.")
    ] = None
    tx: Annotated[
        list[str] | None, Option(metavar="GATEWAY", help="A pytest-xdist gateway such as 4*ssh=HOST; repeatable.")
    ] = None
    resume: Annotated[
        bool, Option("--resume", help="Carry on the stopped run in --out; give the same flags again.")
    ] = False
