"""What the terminal shows. Foreign text is never read as markup or as control codes."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from convfuzz.corpus.severity import MINOR
from convfuzz.reports import kernels, left_out
from convfuzz.reports import model as model_words
from convfuzz.reports.causes import findings_by_cause, particulars, vanished
from convfuzz.reports.record import ModelCheck, Results
from convfuzz.reports.status import failing, history_key
from convfuzz.reports.text import counted, duration, printable
from convfuzz.reports.validity import cut_short, headline, problems, run_headline, too_loose_share

from . import streams

if TYPE_CHECKING:
    from convfuzz.harness.campaign.campaign import Campaign
    from convfuzz.harness.options.parsing import Options

_LISTED = 12
_NEW_IN_FULL = 8
_KNOWN_IN_FULL = 5
_SINCE = {"corpus": "in your corpus", "baseline": "the baseline has it", "previous run": "the previous run had it"}
_LOG_SECONDS = 10.0
_STYLES = {"broken": "bold red", "failed": "bold red", "partial": "bold yellow", "passed": "bold green"}

_out = Console(highlight=False, soft_wrap=True)
_err = Console(stderr=True, highlight=False, soft_wrap=True)


def say(text: str, style: str = "") -> None:
    _out.print(Text(printable(text), style))


def note(text: str) -> None:
    """Progress, which is no part of the results."""
    _err.print(Text(printable(text), "dim"))


def complain(text: str) -> None:
    _err.print(Text(f"convfuzz: {printable(text)}"))


def table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    grid = Table(box=None, pad_edge=False, header_style="dim")
    for index, heading in enumerate(headings):
        numeric = bool(rows) and isinstance(rows[0][index], int)
        grid.add_column(heading, justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(f"{cell:,}" if isinstance(cell, int) else printable(str(cell))) for cell in row))
    if _out.is_terminal:
        _out.print(grid, soft_wrap=False)
        return
    # A log keeps each row on one line, and needs no padding at its end.
    with (wide := Console(width=400)).capture() as captured:
        wide.print(grid)
    say("\n".join(line.rstrip() for line in captured.get().splitlines()))


@contextmanager
def progress(campaign: "Campaign", options: "Options") -> Iterator[Callable[[], None]]:
    """A live line on a terminal, and a line every few seconds in a log.

    A fuzzing run names new causes as they are found: the first few, and after those all but the minor ones.
    """
    columns = SpinnerColumn(), BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=_err, transient=True, refresh_per_second=4, disable=not _err.is_terminal)
    task = bar.add_task("starting backends", total=None)
    next_line = time.monotonic() + _LOG_SECONDS
    named: set[tuple[str, str]] = set()

    def name_causes() -> None:
        for finding in campaign.writer.results.findings:
            if (key := (finding.backend, finding.cause)) in named or finding.backend == options.lineup.baseline:
                continue
            if finding.status == "new" and (len(named) < _NEW_IN_FULL or finding.severity not in MINOR):
                named.add(key)
                note(f"{duration(campaign.writer.elapsed)}: found on {finding.backend}: {finding.summary}")

    def show() -> None:
        nonlocal next_line
        if not campaign.started:
            return
        if options.chains:
            name_causes()
        results, budget = campaign.writer.results, options.budget
        causes = {(finding.backend, finding.cause) for finding in results.findings}
        new = {(finding.backend, finding.cause) for finding in results.findings if finding.status == "new"}
        done = counted(results.cases, "case") if options.chains else counted(len(results.replays), "replay")
        text = f"{done}, {counted(len(new), 'new cause')}, {len(causes - new)} known"
        completed = campaign.writer.elapsed if budget else results.cases
        bar.update(task, description=text, total=budget or campaign.work.wanted, completed=completed)
        if not _err.is_terminal and time.monotonic() >= next_line:
            next_line = time.monotonic() + max(_LOG_SECONDS, campaign.writer.elapsed / 10)
            _err.print(Text(f"{duration(campaign.writer.elapsed)}: {text}"))

    with bar:
        yield show


def summarise(results: Results, out: Path, already_said: Sequence[str] = ()) -> None:
    streams.note_saved(out)
    found = Counter((cause.backend, cause.status) for cause in results.causes)
    fixed = Counter(entry.backend for entry in vanished(results.fixed, results))
    rows = [
        (
            spec,
            each.version,
            each.executions,
            sum(each.unsupported.values()),
            found[spec, "new"],
            found[spec, "known"],
            fixed[spec],
        )
        for spec, each in results.backends.items()
    ]
    table(("backend", "version", "judged", "unsupported", "new", "known", "fixed"), rows)
    _details(results)
    _causes(results, out)
    if results.model:
        _model(results.model)
    say("")
    warnings = [warning for warning in results.warnings if warning not in already_said]
    for line in *warnings[:_LISTED], *filter(None, [cut_short(results)]):
        say(f"warning: {line}", "yellow")
    for error in results.errors[:1]:
        say(f"harness error: {error}", "red")
    state, text = run_headline(results)
    done = counted(results.cases, "case") if results.cases else counted(len(results.replays), "replay")
    if results.value_sets:
        done += f" and {counted(results.value_sets, 'further value set')}"
    say(f"{text}. {done} in {duration(sum(session.seconds for session in results.sessions))}.", _STYLES[state])
    say(f"Report: {(out / 'index.html').absolute()}")
    if results.model and results.model.verdict:  # Earlier releases gave none.
        say(" ".join(model_words.last_line(results.model).split()), _STYLES[headline(results)[0]])


def _model(model: ModelCheck) -> None:
    say(f"\n{model.model}: {model_words.extent(model)}", "bold")
    for line in model.notes:
        say(f"note: {line}")
    for title, by_reason, is_notable in model_words.node_lists(model):
        say(f"{title}:", "yellow" if is_notable else "")
        for reason, nodes in list(by_reason.items())[:_LISTED]:
            say(f"    {model_words.names(nodes)}: {reason}")
        if rest := sum(map(len, list(by_reason.values())[_LISTED:])):
            say(f"    and {rest:,} more, which the report lists")
    if model.runs:
        say("\nThe whole model:", "bold")
    for run in model.runs:
        say(f"    {model_words.run_name(run)} {model_words.RESULT_WORDS[run.result]}: {model_words.run_text(run)}")
    for failure in model.failures[:_LISTED]:
        say(f"\nFailing on {failure.backend}: {model_words.names(failure.nodes)}", "bold")
        for name, text in model_words.failure_facts(failure).items():
            say(f"    {name + ':':<12}{text}")


def _causes(results: Results, out: Path) -> None:
    """The new causes. A run with nothing to compare with also names the worst known ones."""
    own = [cause for cause in results.causes if cause.backend != results.baseline]
    failures = failing(results)
    new = sorted((cause for cause in own if cause.status == "new"), key=lambda cause: cause not in failures)
    known = [cause for cause in own if cause.status == "known"]
    if results.history or results.baseline:
        known = []
    findings = findings_by_cause(results)
    for heading, causes, most in ("New", new, _NEW_IN_FULL), ("Known", known, _KNOWN_IN_FULL):
        major = [cause for cause in causes if cause.severity not in MINOR]
        shown = (major or causes)[:most] if len(causes) > most else causes
        if shown:
            say(f"\n{heading} causes, worst first:", "bold")
        for cause in shown:
            say(f"\n[{cause.severity}] {cause.backend}: {cause.title}", "bold")
            for line in particulars(findings[history_key(cause)], out):
                say(f"    {line}")
        if rest := Counter(cause.severity for cause in causes if cause not in shown):
            say(f"\nIn the report: {', '.join(f'{count} more {severity}' for severity, count in rest.items())}.")


def _details(results: Results) -> None:
    """What only some runs have to say."""
    if loose := [f"{spec} {too_loose_share(each)}" for spec, each in results.backends.items() if each.too_loose]:
        say(f"Valid cases inconclusive, since their tolerance would also pass a wrong result: {', '.join(loose)}")
    for spec, text in left_out.summaries(results).items():
        say(f"Left out on {spec}: {text}")
    if results.cases and (reached := kernels.summary(results)):
        say(reached)
    for sweep in results.sweeps:
        ran = sweep.valid + sweep.invalid + sweep.unspecified
        bounds = "; ".join(f"{name} {bound}" for name, bound in sweep.bounds.items())
        say(f"{sweep.op}: {ran:,} of {sweep.total:,} geometries ({bounds})")
    for entry in vanished(results.fixed, results)[:_LISTED]:
        say(f"fixed on {entry.backend} ({_SINCE[entry.since]}): {entry.summary}", "green")
    if results.replays and not results.operators:
        notable = [each for each in results.replays if each.result != "pass" or len(results.replays) <= _LISTED]
        if results.model and results.model.verdict:  # Its own section has the failures.
            notable = [each for each in notable if each.result != "pass" and not each.cause]
        if notable:
            say("")
            rows = [(each.source, each.backend, each.result, each.detail) for each in notable[: 2 * _LISTED]]
            table(("case", "backend", "result", ""), rows)


def exit_status(results: Results, bad_input: bool = False) -> int:
    if results.harness_errors:
        return 3
    if bad_input:
        return 2
    if failing(results):
        return 1
    return model_words.model_status(results) or (2 if problems(results) else 0)
