"""How bad a defect is, and how bad it must be to fail a run."""

KINDS = (
    "wrong_value",
    "wrong_shape",
    "wrong_dtype",
    "crash",
    "memory",
    "hang",
    "refused_valid",
    "accepted_invalid",
    "error_class",
)
"""The kinds of defect, from worst to least."""

SEVERITIES = {
    "wrong_result": "a wrong value, shape or type on an input of ordinary size that breaks no rule",
    "crash": "a crash, hang or memory fault on a valid input of ordinary size",
    "unsafe": "a crash, hang or memory fault on an invalid or empty input of ordinary size",
    "refused": "a valid input is refused",
    "accepted": "an invalid input is accepted",
    "message": "the wrong error class",
    "extreme": "anything that needs a size that no model has",
}
"""From worst to least."""

MINOR = ("accepted", "message", "extreme")

_AS_SEVERITY = "severity:"
THRESHOLDS = (
    *KINDS,
    *(name for name in SEVERITIES if name not in KINDS),
    *(_AS_SEVERITY + name for name in SEVERITIES),
)
"""What `--fail-on` takes. A bare `crash` is the kind, so that severity needs the prefix."""

_OF_KIND = {"refused_valid": "refused", "accepted_invalid": "accepted", "error_class": "message"}


def severity_of(kind: str, *, is_ordinary: bool, absurd: bool) -> str:
    """An ordinary input is valid and not empty."""
    if absurd:
        return "extreme"
    if kind in ("crash", "memory", "hang"):
        return "crash" if is_ordinary else "unsafe"
    return _OF_KIND.get(kind, "wrong_result")


def severity_rank(severity: str) -> int:
    return list(SEVERITIES).index(severity)


def reaches(threshold: str, kind: str, severity: str) -> bool:
    if threshold in KINDS:
        return KINDS.index(kind) <= KINDS.index(threshold)
    return severity_rank(severity) <= severity_rank(threshold.removeprefix(_AS_SEVERITY))
