"""One job of a workflow: a campaign, a shard of one, or their merge. The action's inputs are in the environment."""

import os
import secrets
import shlex
import subprocess
import sys
from argparse import ArgumentParser
from pathlib import Path

from convfuzz.corpus.formats.errors import BadInput
from convfuzz.harness.errors import UsageError
from convfuzz.harness.options.settings import load_settings
from convfuzz.reports.causes import title
from convfuzz.reports.markdown import job_summary
from convfuzz.reports.record import Results
from convfuzz.reports.results_file import FILE_NAME, read_results
from convfuzz.reports.status import failing
from convfuzz.reports.text import printable
from convfuzz.reports.validity import cut_short, headline

from .carrying import carry

_MOST_ANNOTATIONS = 10
"""Of one level. GitHub shows no more for a step."""


def main() -> int:
    shard, merge = os.environ["CONVFUZZ_SHARD"].strip(), os.environ["CONVFUZZ_MERGE"].lower()
    if merge not in ("true", "false"):
        raise UsageError(f"the input merge takes true or false, not {merge!r}")
    try:
        flags = shlex.split(os.environ["CONVFUZZ_FLAGS"])
    except ValueError as error:
        raise UsageError(f"the input flags cannot be split into words: {error}") from None
    if merge == "true" and shard:
        raise UsageError("a job runs a shard or merges them: give shard or merge, not both")
    home = Path(os.environ["GITHUB_WORKSPACE"], "convfuzz-out")
    previous = home / "previous"
    words = _merging(home / "parts") if merge == "true" else _running(shard)
    if (previous / FILE_NAME).is_file():
        words += ["--previous", str(previous)]
    status, out = _convfuzz([*words, *flags])
    _write("GITHUB_OUTPUT", f"status={status}\n")
    if out is None:
        _annotate("error", "convfuzz left no results. The log says why.")
        return status if status in (2, 3) else 3
    _write("GITHUB_OUTPUT", f"report={out}\n")
    results = read_results(out)
    if status not in (0, 1, 2, 3) or (merge == "false" and cut_short(results)):
        _annotate("error", "convfuzz was stopped before its end.")
        status = 2
    if shard and status <= 1:
        return 0  # New causes fail the merge, which sees them all.
    _publish(results, status)
    if not shard:
        for finding in carry(out, previous, is_valid=status <= 1)[:_MOST_ANNOTATIONS]:
            _annotate("warning", f"Not seen this time, and not shown to be fixed: {finding.backend}: {title(finding)}")
    return status


def _running(shard: str) -> list[str]:
    """The seed is new each night, and the same in all the jobs of one."""
    settings = load_settings(Path.cwd())
    seed = os.environ["GITHUB_RUN_ID"] if settings.seed is None else str(settings.seed)
    out = settings.path(settings.out) or "convfuzz-out/run"
    return ["run", "--seed", seed, "--out", str(out), *(["--shard", shard] if shard else [])]


def _merging(parts: Path) -> list[str]:
    # An artifact that is downloaded alone gets no folder of its own.
    folders = [parts] if (parts / FILE_NAME).is_file() else sorted(parts.glob("*"))
    if not folders:
        raise UsageError("no shard left any results: the merge job needs the shards' jobs, and the same name")
    return ["report", *map(str, folders), "--out", "convfuzz-out/report"]


def _convfuzz(words: list[str]) -> tuple[int, Path | None]:
    """The exit status, and the output folder if this command wrote results there."""
    parser = ArgumentParser("convfuzz", add_help=False, allow_abbrev=False)
    parser.add_argument("--out", type=Path)
    out = parser.parse_known_args(words)[0].out.absolute()
    before = _written(out / FILE_NAME)
    # The log quotes the runtime's messages, which the runner must not take for its own commands.
    token = secrets.token_hex()
    print(f"::stop-commands::{token}", flush=True)
    status = subprocess.call([sys.executable, "-P", "-m", "convfuzz", *words], stderr=subprocess.STDOUT)
    print(f"\n::{token}::", flush=True)
    return status, None if _written(out / FILE_NAME) == before else out


def _written(file: Path) -> int | None:
    return file.stat().st_mtime_ns if os.path.isfile(file) else None


def _publish(results: Results, status: int) -> None:
    _write("GITHUB_STEP_SUMMARY", job_summary(results))
    causes = failing(results)
    if status:
        _annotate("error", headline(results)[1])
    for cause in causes[: _MOST_ANNOTATIONS - 1]:
        _annotate("error", f"[{cause.severity}] {cause.backend}: {cause.title}")
    if causes:
        advice = (
            "\nThese causes fail every run until they are fixed or accepted. To accept them, download the report, "
            "run `convfuzz accept DIR` on it, and commit your corpus.\n"
        )
        _write("GITHUB_STEP_SUMMARY", advice)


def _annotate(level: str, text: str) -> None:
    print(f"::{level} title=convfuzz::{' '.join(printable(text).split()).replace('%', '%25')}")


def _write(variable: str, text: str) -> None:
    with open(os.environ[variable], "a", encoding="utf-8") as file:
        file.write(text)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (UsageError, BadInput) as error:
        _annotate("error", str(error))
        sys.exit(2)
