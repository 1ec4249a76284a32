"""The commands and their flags."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from .flags import Flags

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

Backends = Annotated[
    list[str] | None,
    Option(
        "--backend",
        metavar="SPEC",
        help="NAME, NAME==VERSION, NAME@/path/to/python or onnx:MODULE; repeatable. "
        "Default: ort-cpu, torch-cpu, and their CUDA siblings where they work.",
    ),
]
Ops = Annotated[
    list[str] | None, Option("--op", metavar="NAME", help="An operator, or a chain such as Pad+Conv; repeatable.")
]
Baseline = Annotated[
    str | None, Option(metavar="SPEC", help="Run this build too, and fail only on what it does not get wrong as well.")
]
Workers = Annotated[
    int | None, Option("-n", "--workers", metavar="WORKERS", help="Local workers. Default: one per core, up to 8.")
]
Hosts = Annotated[
    list[str] | None, Option("--tx", metavar="GATEWAY", help="A pytest-xdist gateway such as 4*ssh=HOST; repeatable.")
]
Corpora = Annotated[
    list[Path] | None, Option("--corpus", metavar="DIR", help="Your own known defects, beside the shipped ones.")
]
NoCorpus = Annotated[bool, Option("--no-corpus", help="Replay no corpus, and treat no defect as known.")]
FailOn = Annotated[
    str | None, Option(metavar="KIND", help="The least kind of new finding that fails the run. Default: any.")
]
Out = Annotated[Path | None, Option(metavar="DIR", help="Where the results go. Default: convfuzz-out/COMMAND.")]
Shard = Annotated[str | None, Option(metavar="I/N", help="Do the I-th of N equal parts; merge them with `report`.")]
Resume = Annotated[bool, Option("--resume", help="Carry on the stopped run in --out; give the same flags again.")]
Previous = Annotated[
    Path | None, Option(metavar="DIR", help="The run before this one, to show what is new, fixed and still failing.")
]


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"convfuzz {version('convfuzz')}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Differential fuzzing of convolution, padding and im2col operators.

    Exit status: 0 nothing new, 1 new findings, 2 bad usage or input, 3 the harness itself failed.
    """


@app.command()
def run(
    backend: Backends = None,
    op: Ops = None,
    only: Annotated[str | None, Option(metavar="valid|adversarial", help="Generate one sort of case.")] = None,
    cases: Annotated[int | None, Option(metavar="N", help="Run at least N distinct cases; repeatable exactly.")] = None,
    budget: Annotated[str | None, Option(metavar="TIME", help="Run for 300s, 10m or 2h. Default: 60s.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Default: a random one, which the report shows.")] = None,
    workers: Workers = None,
    out: Out = None,
    corpus: Corpora = None,
    no_corpus: NoCorpus = False,
    fail_on: FailOn = None,
    baseline: Baseline = None,
    previous: Previous = None,
    shard: Shard = None,
    tx: Hosts = None,
    resume: Resume = False,
) -> None:
    """Fuzz backends and write a conformance report."""
    from . import campaigns

    flags = Flags(backend, workers, out, corpus, no_corpus, fail_on, baseline, tx, op, shard, resume, previous)
    raise typer.Exit(campaigns.run(flags, only, cases, budget, seed))


@app.command()
def replay(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Cases, findings, ONNX test data, or their folders.")],
    backend: Backends = None,
    workers: Workers = None,
    out: Out = None,
    corpus: Corpora = None,
    no_corpus: NoCorpus = False,
    fail_on: FailOn = None,
    baseline: Baseline = None,
    tx: Hosts = None,
) -> None:
    """Run saved cases again, judged by the oracle."""
    from . import campaigns

    raise typer.Exit(campaigns.replay(Flags(backend, workers, out, corpus, no_corpus, fail_on, baseline, tx), paths))


@app.command()
def sweep(
    backend: Backends = None,
    op: Ops = None,
    size: Annotated[int | None, Option(metavar="N", help="The largest input size along an axis.")] = None,
    kernel: Annotated[int | None, Option(metavar="N", help="The largest kernel.")] = None,
    stride: Annotated[int | None, Option(metavar="N", help="The largest stride.")] = None,
    dilation: Annotated[int | None, Option(metavar="N", help="The largest dilation.")] = None,
    pad: Annotated[int | None, Option(metavar="N", help="The largest pad.")] = None,
    axes: Annotated[int | None, Option(metavar="N", help="How many axes vary.")] = None,
    workers: Workers = None,
    out: Out = None,
    corpus: Corpora = None,
    no_corpus: NoCorpus = False,
    fail_on: FailOn = None,
    baseline: Baseline = None,
    shard: Shard = None,
    tx: Hosts = None,
    resume: Resume = False,
) -> None:
    """Try every geometry of an operator up to bounds, valid or not."""
    from . import campaigns

    flags = Flags(backend, workers, out, corpus, no_corpus, fail_on, baseline, tx, op, shard, resume)
    bounds = {"size": size, "kernel": kernel, "stride": stride, "dilation": dilation, "pad": pad, "axes": axes}
    raise typer.Exit(campaigns.sweep(flags, {name: bound for name, bound in bounds.items() if bound is not None}))


@app.command()
def check(
    model: Annotated[Path, Argument(metavar="MODEL.onnx")],
    backend: Backends = None,
    dim: Annotated[list[str] | None, Option(metavar="NAME=SIZE", help="A symbolic size; repeatable.")] = None,
    workers: Workers = None,
    out: Out = None,
    corpus: Corpora = None,
    no_corpus: NoCorpus = False,
    fail_on: FailOn = None,
) -> None:
    """See whether backends compute a model's convolutions, pads and pools correctly."""
    from . import campaigns

    raise typer.Exit(campaigns.check(Flags(backend, workers, out, corpus, no_corpus, fail_on), model, dim or []))


@app.command()
def report(
    runs: Annotated[list[Path], Argument(metavar="DIR...", help="Output folders of runs or shards.")],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Default: the run's own folder, or convfuzz-out/report for several.")
    ] = None,
    previous: Previous = None,
) -> None:
    """Merge results and write their report."""
    from .reporting import merge_runs

    raise typer.Exit(merge_runs(runs, out, previous))


@app.command()
def accept(
    run: Annotated[Path, Argument(metavar="DIR", help="A run's output folder.")],
    ids: Annotated[list[str] | None, Argument(metavar="[ID]...", help="Default: all its new findings.")] = None,
    corpus: Annotated[Path | None, Option(metavar="DIR", help="Default: `corpus` in [tool.convfuzz].")] = None,
    note: Annotated[str, Option(metavar="TEXT", help="What is known of the defects.")] = "",
    link: Annotated[str, Option(metavar="URL", help="Where they are tracked.")] = "",
) -> None:
    """Add a run's findings to your corpus, so that they no longer fail a run."""
    from .accepting import accept_findings

    accept_findings(run, ids or [], corpus, note, link)


@app.command()
def bisect(
    finding: Annotated[Path, Argument(metavar="PATH", help="A finding's folder, a corpus entry or a case.")],
    backend: Annotated[str | None, Option(metavar="NAME", help="Default: the finding's own.")] = None,
    releases: Annotated[
        list[str] | None, Option(metavar="V,V,...", help="The releases to search. Default: all that pip offers.")
    ] = None,
) -> None:
    """Name the releases that introduced and fixed a finding."""
    from .bisecting import bisect_finding

    bisect_finding(finding, backend, [part.strip() for entry in releases or [] for part in entry.split(",")])


@app.command()
def backends(
    specs: Annotated[list[str] | None, Argument(metavar="[SPEC]...", help="Default: all.")] = None,
    setup: Annotated[bool, Option("--setup", help="First install what they need and can be had without root.")] = False,
) -> None:
    """List the backends, and say what each unavailable one lacks."""
    from .listing import list_backends

    raise typer.Exit(list_backends(specs or [], setup))
