"""The results as one offline HTML page."""

import base64
import hashlib
import re
from collections import Counter
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from convfuzz.corpus.conditions import Condition
from convfuzz.corpus.severity import KINDS, MINOR, SEVERITIES

from . import causes, coverage, kernels, left_out, links, matrix, model, status, text, timeline, validity
from .record import Replay, Results, RuleTally, Tally

MOST_REPLAYS = 500
MOST_OPEN_PATHS = 100
_STYLES = ("page.css", "findings.css", "tables.css", "kernels.css")


def html_report(results: Results) -> str:
    standings = matrix.matrix(results)
    each, overall = coverage.coverage(results)
    script = _asset("report.js")
    template = _environment().get_template("page.html")
    page = template.render(
        results=results,
        style=Markup("".join(map(_asset, _STYLES))),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        groups=status.grouped(results),
        findings_of=causes.findings_by_cause(results),
        former_findings=links.former_findings(results),
        failing=status.failing(results),
        fixed=causes.vanished(results.fixed, results),
        unseen=causes.vanished(results.unseen, results),
        standings=standings,
        covered=each,
        overall=overall,
        kernel_paths=kernels.kernel_paths(results),
        details=_details(results, standings),
        bars=timeline.bars(results),
        discovery=timeline.discovery(results),
        replay_counts=Counter((replay.backend, replay.result) for replay in results.replays),
        replays=sorted(results.replays, key=_worst_first),
    )
    # The escapes hold no markup, so that one pass over the page covers every field there is or will be.
    return text.printable(page)


@cache
def _asset(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters.update(
        address=lambda path: quote(path, errors="backslashreplace"),
        brief=_brief,
        by_circumstance=causes.by_circumstance,
        change_and_lines=text.change_and_lines,
        condition=_condition,
        counted=text.counted,
        duration=text.duration,
        moment=_moment,
        number="{:,}".format,
        percent=text.percent,
    )
    environment.tests["web_address"] = text.is_web_address
    environment.globals.update(
        causes=causes,
        coverage=coverage,
        kernels=kernels,
        left_out=left_out,
        links=links,
        matrix=matrix,
        model_words=model,
        status=status,
        validity=validity,
        timeline=timeline,
        KINDS=KINDS,
        MINOR=MINOR,
        SEVERITIES=SEVERITIES,
        MOST_OPEN_PATHS=MOST_OPEN_PATHS,
        MOST_REPLAYS=MOST_REPLAYS,
        NO_RESPONSE=RuleTally(),
    )
    return environment


def _details(results: Results, standings: dict[str, dict[str, matrix.Standing]]) -> dict[str, Any]:
    """What the script needs to break an operator down by feature. As markup it would be most of the page."""

    def entry(tally: Tally | None) -> list[int | str] | None:
        return [matrix.state_of(tally), *vars(tally).values()] if tally else None

    operators = []
    for op, row in standings.items():
        cells = [standing.cell for standing in row.values()]
        groups = coverage.feature_groups(
            feature for feature in results.features if any(feature in cell.features for cell in cells)
        )
        tables = [
            [
                text.printable(group),
                [[text.printable(value), [entry(cell.features.get(key)) for cell in cells]] for key, value in members],
            ]
            for group, members in groups.items()
        ]
        operators.append(
            {
                "name": text.printable(op),
                "totals": [[standing.state, *vars(standing.cell.total).values()] for standing in row.values()],
                "groups": tables,
                "pairs": [coverage.count_pairs(coverage.pair_masks([cell], results.features)) for cell in cells],
                "possiblePairs": coverage.count_pairs(coverage.pair_masks(cells, results.features)),
            }
        )
    return {
        "backends": list(map(text.printable, results.backends)),
        "counts": list(vars(Tally())),
        "marks": matrix.MARKS,
        "operators": operators,
    }


def _worst_first(replay: Replay) -> tuple[bool, int]:
    return replay.result == "pass", KINDS.index(replay.result) if replay.result in KINDS else len(KINDS)


def _condition(condition: Condition) -> str:
    feature, least, most = condition.feature, condition.least, condition.most
    if condition.among:
        return f"{feature} = {' or '.join(condition.among)}"
    if least is None:
        return feature if most is None else f"{feature} ≤ {most}"
    if most is None:
        return f"{feature} ≥ {least}"
    return f"{feature} = {least}" if least == most else f"{least} ≤ {feature} ≤ {most}"


def _brief(number: int) -> str:
    for unit, size in (("M", 10**6), ("k", 10**3)):
        if number >= size:
            return f"{number // size}{unit}" if number >= 10 * size else f"{number * 10 // size / 10:g}{unit}"
    return str(number)


def _moment(stamp: str) -> str:
    match = re.fullmatch(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d)[\d:.]*(?:Z|\+00:00)?", stamp)
    return f"{match[1]} {match[2]} UTC" if match else stamp
