"""Refusals: findings that stop the work, because its result would be wrong.

A check returns a refusal among its findings, and `enforce` raises all of them as one error. A check
can be mistaken, so the user may overrule a refusal by its code, with ``allow``.
"""

from collections.abc import Iterable

from msgspec import structs

from rarecast._core.errors import DataError, UsageError, did_you_mean
from rarecast._core.finding import Finding
from rarecast._findings.catalogue import REFUSAL_CODES

Allow = str | Iterable[str]  # as the user gives it
Allowed = frozenset[str]


def allowed_codes(allow: Allow | None) -> Allowed:
    """Check the argument ``allow``.

    >>> allowed_codes("leakage")
    frozenset({'leakage'})
    """
    codes = list(allow) if isinstance(allow, Iterable) and not isinstance(allow, str) else [allow]
    for code in () if allow is None else codes:
        if not isinstance(code, str) or code not in REFUSAL_CODES:
            raise UsageError(
                f"allow has {code!r}, which is not the code of a refusal."
                f"{did_you_mean(str(code), REFUSAL_CODES)} Give the code that the refusal names."
            )
    return frozenset(code for code in codes if isinstance(code, str))


def enforce(findings: Iterable[Finding], allowed: Allowed) -> list[Finding]:
    """Return the findings, with each allowed refusal as a note. Raise DataError for the others."""
    findings = list(findings)
    refusals = [finding for finding in findings if finding.level == "refusal"]
    if standing := [finding for finding in refusals if finding.code not in allowed]:
        message = "\n".join(map(_with_overruling, dict.fromkeys(standing)))
        raise DataError(message, code=standing[0].code)
    return [as_note(finding) if finding.level == "refusal" else finding for finding in findings]


def as_note(finding: Finding) -> Finding:
    """Return the finding at the level "info"."""
    return structs.replace(finding, level="info")


def reinstated(findings: Iterable[Finding], allowed: Allowed) -> list[Finding]:
    """Undo an `enforce` that allowed every code: only the ``allowed`` ones remain notes."""
    standing = REFUSAL_CODES - allowed
    return [
        structs.replace(finding, level="refusal") if finding.code in standing else finding
        for finding in findings
    ]


def unless_refused(findings: Iterable[Finding], refusals: Iterable[Finding]) -> list[Finding]:
    """Leave out the findings that one of the refusals states more strongly."""
    refused = {finding.code for finding in refusals}
    return [finding for finding in findings if finding.code not in refused]


def _with_overruling(finding: Finding) -> str:
    code = finding.code
    return f'{finding.message} To go on regardless, pass allow=["{code}"] (--allow {code}).'
