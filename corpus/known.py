"""Known defects. An entry is a case file that also says which finding its case shows, and of which cause."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from convfuzz.oracles import Case, Rule

from .conditions import Condition
from .formats.case_file import case_from_plain, case_to_plain
from .formats.documents import json_text, read_json, visible_children, write_atomically
from .formats.errors import BadInput, Mismatch, quoted
from .formats.schema import Boolean, Closed, TupleOf, from_plain, to_plain
from .formats.spelling import spelled
from .formats.wiring import OPERATOR_NAMES
from .severity import KINDS

SHIPPED = Path(__file__).parent / "defects"
"""It holds a corpus for each backend, in a folder of that name."""

_OPTIONAL = ("cause", "aliases", "cures", "limits", "workaround", "processor", "variant", "fixed_in")
_SAFE_ID = re.compile(r"\w[\w.+-]{0,199}", re.ASCII)


@dataclass(frozen=True)
class Description:
    id: str
    backend: str
    kind: str
    ops: TupleOf[str]
    rule: str | None = None
    conditions: TupleOf[Closed[Condition]] = ()
    versions: str = ""
    summary: str = ""
    note: str = ""
    link: str = ""
    signature: str = ""
    flaky: Boolean = False
    neighbour: str = ""
    cause: str = ""
    """Entries with the same cause are one defect. Without it, triage works the cause out."""
    aliases: TupleOf[str] = ()
    """The ids that triage gives this entry's cause, where they differ from `cause`."""
    cures: TupleOf[Closed[Condition]] | None = None
    """Without them, they and the signature are worked out from the case."""
    limits: TupleOf[Closed[Condition]] = ()
    workaround: str = ""
    processor: str = ""
    """The vector instructions of the machine that showed it, if they may matter."""
    variant: str = ""
    """The variant that showed it, if not every machine of that processor can run it."""
    fixed_in: str = ""
    """A build that `versions` cannot name, and that no longer had the defect. No build is affected then."""


@dataclass(frozen=True)
class Defect(Description):
    """`backend` is an adapter's name. `versions` is a PEP 440 specifier of the affected releases, or "" for all."""

    case: Case = field(kw_only=True)

    def affects(self, version: str) -> bool:
        """A local, development or candidate build counts as the release that it leads to, unless named exactly."""
        if self.fixed_in:
            return False
        if not self.versions.strip():
            return True
        try:
            build = Version(version)
        except InvalidVersion:
            return False
        affected = SpecifierSet(self.versions)
        exact = any(clause.prereleases or "+" in clause.version for clause in affected)
        return affected.contains(build if exact else build.base_version, prereleases=True)


@dataclass
class _Entry:
    defect: Closed[Description]


def read_defect(path: Path) -> Defect:
    plain = read_json(path)
    case = case_from_plain(plain, str(path))
    plain = {key.casefold(): value for key, value in plain.items()}
    if "defect" not in plain:
        raise BadInput(f"{path}: is a case but not a corpus entry: the key 'defect' is missing")
    description = from_plain(_Entry, {"defect": plain["defect"]}, str(path)).defect
    return _checked(Defect(**vars(description), case=case), path)


def write_defect(folder: Path, defect: Defect) -> Path:
    defect = _checked(defect, folder)
    description = to_plain(_Entry(defect))["defect"]
    for key in "conditions", "cures", "limits":
        if description[key]:
            description[key] = [_without_blanks(condition) for condition in description[key]]
    for key in _OPTIONAL:
        if description[key] == getattr(Description, key):
            del description[key]
    case = case_to_plain(defect.case)
    path = folder / f"{defect.id}.json"
    write_atomically(path, json_text({"format": case["format"], "defect": description} | case))
    return path


def read_corpus(folder: Path) -> tuple[list[tuple[Path, Defect]], list[BadInput]]:
    """The entries directly in `folder`, by file name, and the files that are not entries. No folder, no entries."""
    entries: dict[str, tuple[Path, Defect]] = {}
    problems: list[BadInput] = []
    try:
        children = visible_children(folder, missing_ok=True)
    except BadInput as problem:
        return [], [problem]
    for path in children:
        if path.suffix.lower() == ".json":
            try:
                defect = read_defect(path)
            except BadInput as problem:
                problems.append(problem)
                continue
            first, _ = entries.setdefault(defect.id, (path, defect))
            if first != path:
                problems.append(BadInput(f"{path}: repeats the id {quoted(defect.id)} of {first}"))
    return list(entries.values()), problems


def _without_blanks(condition: dict[str, object]) -> dict[str, object]:
    return {key: value for key, value in condition.items() if value not in (None, ())}


def _checked(defect: Defect, where: Path) -> Defect:
    """The defect with its names in their usual letter case."""
    try:
        if not _SAFE_ID.fullmatch(defect.id):
            raise Mismatch(f"{quoted(defect.id)} is not a safe file name: use letters, digits and . _ + -", "id")
        try:
            SpecifierSet(defect.versions)
        except InvalidSpecifier:
            cause = f"{quoted(defect.versions)} is not a version specifier, such as '>=1.20,<1.28' or '==1.32.0'"
            raise Mismatch(cause, "versions") from None
        kind = spelled(defect.kind, KINDS, "kind", "kind")
        rule = None
        if defect.rule is not None:
            rule = spelled(defect.rule, [each.value for each in Rule], "rule", "rule")
        ops = tuple(spelled(op, OPERATOR_NAMES, "operator", "ops", at) for at, op in enumerate(defect.ops))
    except Mismatch as mismatch:
        raise mismatch.within("defect").bad_input(str(where)) from None
    # The module of an `onnx:` backend keeps its letter case.
    backend = defect.backend if ":" in defect.backend else defect.backend.lower()
    return replace(defect, kind=kind, rule=rule, ops=ops, backend=backend)
