"""The commands and their flags."""

from collections.abc import Callable
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from convfuzz.harness.options.flags import BOUNDS, SUPPORT, Flags, Previous

_SHARED = ("backend", "workers", "out", "corpus", "no_corpus", "fail_on")

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _campaign(*names: str) -> Callable[[Callable[..., int]], None]:
    """Register a command that takes these `Flags` and returns its exit status. Typer sees each as a parameter."""
    shared = [flag for name, flag in signature(Flags).parameters.items() if name in names or name in _SHARED]

    def register(command: Callable[..., int]) -> None:
        def call(**given: Any) -> None:
            flags = Flags(**{flag.name: given.pop(flag.name) for flag in shared})
            raise typer.Exit(command(flags, **given))

        _, *own = signature(command).parameters.values()
        call.__signature__ = Signature([*own, *shared])  # type: ignore[attr-defined]
        app.command(command.__name__, help=command.__doc__)(call)

    return register


def _print_version(wanted: bool) -> None:
    if wanted:
        from convfuzz.harness.options.machine import own_version

        print(f"convfuzz {own_version()}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Differential fuzzing of convolution, padding and im2col operators.

    Exit status: 0 nothing new, 1 new causes, 2 bad usage, bad input or not a valid run, 3 the harness itself failed.
    """


@_campaign(
    *SUPPORT, "only", "cases", "budget", "seed", "like", "dim", "op", "baseline", "previous", "shard", "tx", "resume"
)
def run(flags: Flags) -> int:
    """Fuzz backends and write a conformance report."""
    from . import campaigns

    return campaigns.run(flags)


@_campaign("baseline", "tx")
def replay(
    flags: Flags,
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Cases, findings, ONNX test data, or their folders.")],
) -> int:
    """Run saved cases again, judged by the oracle."""
    from . import campaigns

    return campaigns.replay(flags, paths)


@_campaign(*BOUNDS, *SUPPORT, "op", "baseline", "shard", "tx", "resume")
def sweep(flags: Flags) -> int:
    """Try every geometry of an operator up to bounds, valid or not."""
    from . import campaigns

    return campaigns.sweep(flags)


@_campaign("dim")
def check(
    flags: Flags,
    model: Annotated[Path, Argument(metavar="MODEL.onnx", help="A whole model, without test data.")],
    strict: Annotated[
        bool, Option("--strict", help="Exit 1 if a backend computes it wrongly or cannot run it, known defect or not.")
    ] = False,
    fix: Annotated[
        Path | None,
        Option(metavar="OUT.onnx", help="Write a verified rewrite that avoids the failures, as a new file."),
    ] = None,
    files: Annotated[
        list[str] | None,
        Option("--input", metavar="NAME=FILE", help="A .npy or .pb file for an input; repeatable. Default: seeded."),
    ] = None,
) -> int:
    """Say whether backends compute a model correctly, as a whole and node by node."""
    from . import campaigns

    return campaigns.check(flags, model, files or [], fix, strict=strict)


@app.command()
def report(
    runs: Annotated[list[Path], Argument(metavar="DIR...", help="Output folders of runs or shards.")],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Default: the run's own folder, or convfuzz-out/report for several.")
    ] = None,
    previous: Previous = None,
    partial: Annotated[
        bool, Option("--partial", help="Allow parts that are missing, unfinished or not valid runs.")
    ] = False,
) -> None:
    """Merge results and write their report."""
    from .reporting import merge_runs

    raise typer.Exit(merge_runs(runs, out, previous, partial))


@app.command()
def accept(
    run: Annotated[Path, Argument(metavar="DIR", help="A run's output folder.")],
    ids: Annotated[
        list[str] | None, Argument(metavar="[ID]...", help="Causes or findings. Default: all that are new.")
    ] = None,
    corpus: Annotated[Path | None, Option(metavar="DIR", help="Default: `corpus` in [tool.convfuzz].")] = None,
    note: Annotated[str, Option(metavar="TEXT", help="What is known of the defects.")] = "",
    link: Annotated[str, Option(metavar="URL", help="Where they are tracked.")] = "",
) -> None:
    """Add a run's causes to your corpus of known defects."""
    from .accepting import accept_causes

    accept_causes(run, ids or [], corpus, note, link)


@app.command()
def bisect(
    target: Annotated[
        Path, Argument(metavar="ID|PATH", help="A cause's or finding's id, a finding's folder, an entry or a case.")
    ],
    backend: Annotated[str | None, Option(metavar="NAME", help="Default: the cause's own.")] = None,
    releases: Annotated[
        list[str] | None, Option(metavar="V,V,...", help="The releases to search. Default: all that pip offers.")
    ] = None,
    run: Annotated[
        Path | None, Option(metavar="DIR", help="The run that has the id. Default: the last run, then the corpus.")
    ] = None,
) -> None:
    """Name the releases that introduced and fixed a cause."""
    from .bisecting import bisect_cause

    bisect_cause(target, backend, [part.strip() for entry in releases or [] for part in entry.split(",")], run)


@app.command()
def backends(
    specs: Annotated[list[str] | None, Argument(metavar="[SPEC]...", help="Default: all.")] = None,
    setup: Annotated[bool, Option("--setup", help="First install what they need and can be had without root.")] = False,
) -> None:
    """List the backends, and say what each unavailable one lacks."""
    from .listing import list_backends

    raise typer.Exit(list_backends(specs or [], setup))
