"""Writes docs/defects.md from the shipped corpus. `make docs` runs it."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from convfuzz.corpus.features import absurd_features
from convfuzz.corpus.known import SHIPPED, Defect, read_corpus
from convfuzz.corpus.severity import MINOR, SEVERITIES, severity_rank
from convfuzz.harness.execution.judging import JudgedCase
from convfuzz.harness.triage.findings import severity

PAGE = Path(__file__).with_name("defects.md")


@dataclass
class Cause:
    """`entry` is the one that speaks for the cause."""

    severity: str
    entry: Defect
    links: list[str]


def page() -> str:
    environment = Environment(
        loader=FileSystemLoader(PAGE.parent),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"text": _text, "thread": _thread}
    causes = {folder.name: _causes(folder) for folder in sorted(SHIPPED.iterdir())}
    template = environment.get_template(f"{PAGE.name}.jinja")
    return template.render(causes=causes, severities=SEVERITIES, minor=MINOR)


def _causes(folder: Path) -> list[Cause]:
    """Worst first, with those of earlier releases last."""
    entries, problems = read_corpus(folder)
    if problems:
        raise problems[0]
    groups = defaultdict(list)
    for _, defect in entries:
        groups[defect.cause or defect.id].append(defect)
    causes = []
    for defects in groups.values():
        first = min(defects, key=_most_telling_first)
        causes.append(Cause(_severity(first), first, sorted({each.link for each in defects} - {""})))
    return sorted(causes, key=lambda each: (bool(each.entry.versions), severity_rank(each.severity), each.entry.cause))


def _most_telling_first(defect: Defect) -> tuple[object, ...]:
    return severity_rank(_severity(defect)), len(defect.ops), len(defect.summary), defect.id


def _severity(defect: Defect) -> str:
    judged = JudgedCase(defect.case)
    return severity(judged, defect.kind, absurd=bool(absurd_features(judged.features)))


def _text(plain: str) -> str:
    return plain.translate({ord(mark): f"\\{mark}" for mark in "\\|*<`"})


def _thread(link: str) -> str:
    """A link that reads "pytorch 73190"."""
    *_, project, _, number = link.split("/")
    return f"[{project} {number}]({link})"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
