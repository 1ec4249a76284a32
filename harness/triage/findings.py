"""A finding's record and its fingerprint, from its smallest case."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace

from convfuzz.corpus.conditions import Condition
from convfuzz.corpus.severity import severity_of
from convfuzz.harness.adapter.base import RULE
from convfuzz.harness.execution.backend import Backend
from convfuzz.harness.execution.judging import Failure, JudgedCase, Trial
from convfuzz.harness.execution.packing import pack_case
from convfuzz.reports.record import Finding
from convfuzz.strategies.catalog import chain_of, is_graph

from .identify import titles, wording
from .identify.cures import DECLARED_SHAPE, OF_THE_WIRING
from .identify.diagnosis import SWITCH, Diagnosis
from .identify.evidence import with_evidence
from .identify.fingerprint import Fingerprint, cause_id, finding_id, kernel_family, needs_non_finite
from .identify.measures import Measures
from .identify.survey import Survey

_log = logging.getLogger(__name__)


@dataclass
class Found:
    """`case` is the finding's, packed."""

    finding: Finding
    case: str
    fingerprint: Fingerprint


def new_finding(
    backend: Backend,
    judged: JudgedCase,
    failure: Failure,
    diagnosis: Diagnosis,
    aliases: Mapping[str, str],
    *,
    flaky: bool,
) -> Finding:
    """Without its evidence. `aliases` leads from the ids that triage gives causes to those that a corpus gives them."""
    adapter = backend.adapter
    key = cause_id(adapter.name, judged, failure.kind, diagnosis)
    measures, neighbour = Measures(judged), ""
    for name, passing in list(diagnosis.passing.items())[:1]:
        if found := measures.find(name):
            neighbour = wording.difference(found[0].without, judged.case, passing)
    finding = Finding(
        finding_id(adapter.name, judged, failure.kind, key, diagnosis),
        backend.spec,
        failure.kind,
        list(chain_of(judged.case)),
        next(iter(judged.rules), None),
        flaky=flaky,
        count=0,
        summary=titles.title(adapter, judged, failure, diagnosis, flaky=flaky),
        conditions=_conditions(judged, diagnosis),
        neighbour=neighbour,
        absurd=bool(diagnosis.absurd),
        signature=diagnosis.signature,
        cause=aliases.get(key, key),
        key=key,
        severity=severity(judged, failure.kind, absurd=bool(diagnosis.absurd)),
        cures=list(diagnosis.cures),
        limits=list(diagnosis.limits),
        workaround=titles.workaround(adapter, judged, diagnosis),
    )
    cures = ", ".join(cure.feature for cure in diagnosis.cures) or "none"
    _log.info("%s belongs to the cause %s; its cures: %s", finding.id, finding.cause, cures)
    return finding


def severity(judged: JudgedCase, kind: str, *, absurd: bool) -> str:
    return severity_of(kind, is_ordinary=judged.is_ordinary, absurd=absurd)


def fingerprint_of(finding: Finding, judged: JudgedCase, *, shared: bool, confined: bool = False) -> Fingerprint:
    fingerprint = Fingerprint(
        finding.id,
        finding.cause,
        finding.backend,
        finding.kind,
        judged.case.ops,
        finding.rule,
        finding.signature,
        _decisive_cures(finding),
        tuple(finding.limits),
        tuple(finding.conditions) if finding.absurd or (finding.flaky and not finding.cures) else (),
        finding.absurd,
        finding.flaky,
        shared,
        kernel_family(judged),
        confined,
    )
    if any(each.feature == SWITCH and each.among[0].startswith(RULE) for each in fingerprint.cures):
        # The nodes around a rule's pattern, and the sizes and values that show its mistake, are chance.
        cures = tuple(each for each in fingerprint.cures if each.feature in (SWITCH, *OF_THE_WIRING))
        return replace(fingerprint, ops=(), cures=cures, limits=(), any_values=True)
    # How far a wrong bias, or a wrong link of a graph, moves the results depends on nothing but their parameters.
    has_wrong_bias = any(each.feature.endswith(" bias scale") for each in fingerprint.cures)
    any_values, non_finite = has_wrong_bias or is_graph(judged.case), needs_non_finite(judged.case, fingerprint.cures)
    return replace(fingerprint, any_values=any_values, needs_non_finite=non_finite)


def _decisive_cures(finding: Finding) -> tuple[Condition, ...]:
    """An invalid input meets a missing check on one path: a switch's, or that without shape inference. Its other cures
    only say how this case came onto that path, which other cases do in other ways.
    """
    cures, undeclared = tuple(finding.cures or ()), tuple(DECLARED_SHAPE.sorts)
    paths = [each for each in cures if each.feature == SWITCH]
    paths += [replace(each, among=undeclared) for each in cures if each.feature == DECLARED_SHAPE.name]
    return tuple(paths) if finding.rule and paths else cures


def completed(finding: Finding, fingerprint: Fingerprint, backend: Backend, trial: Trial, found: Survey) -> Found:
    if fingerprint.shared:
        finding = replace(finding, status="known", note=finding.note or "The baseline build fails in the same way.")
    return Found(with_evidence(finding, backend, trial, found), pack_case(trial.judged.case), fingerprint)


def _conditions(judged: JudgedCase, diagnosis: Diagnosis) -> list[Condition]:
    """Those cures and limits that the released features can state."""
    if diagnosis.absurd:
        return list(diagnosis.absurd)
    return [each for each in (*diagnosis.cures, *diagnosis.limits) if each.holds(judged.features)]
