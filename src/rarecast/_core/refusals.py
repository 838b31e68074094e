"""Refusals: findings that stop the work, because its result would be wrong.

A check returns a refusal among its findings, and `enforce` raises all of them as one error. A check
can be mistaken, so the user may overrule a refusal by its code, with ``allow``.
"""

from collections.abc import Iterable

from msgspec import structs

from rarecast._core.errors import DataError, UsageError, did_you_mean
from rarecast._core.finding import Finding

Allow = str | Iterable[str]  # as the user gives it
Allowed = frozenset[str]

# What `allow` takes. docs/findings.md describes each code.
REFUSAL_CODES = frozenset(
    {
        "auc-below-half",
        "category-codes-unknown",
        "decimal-assumed",
        "duplicate-columns",
        "duplicate-rows",
        "floor-not-supported",
        "formulas-not-calculated",
        "history-short",
        "labels-immature",
        "lake-files",
        "leakage",
        "mixed-units",
        "names-ambiguous",
        "newly-missing",
        "one-column",
        "out-of-range",
        "prevalence-dropped",
        "queue-periods-partial",
        "rare-levels",
        "rebalanced-model",
        "row-names-assumed",
        "seen-rows",
        "spellings-unknown",
        "time-missing",
        "time-zone-changed",
        "totals-row",
        "two-digit-years",
        "unlabelled-rows",
        "unreadable-value",
        "unseen-category",
        "validation-not-forward",
        "weights-absent",
    }
)


def refusal(code: str, message: str) -> Finding:
    """Return a finding that stops the work. Its message has the place, the cause and the remedy."""
    assert code in REFUSAL_CODES, code
    return Finding(code, "refusal", message)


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
    return [
        structs.replace(finding, level="info") if finding.level == "refusal" else finding
        for finding in findings
    ]


def _with_overruling(finding: Finding) -> str:
    code = finding.code
    return f'{finding.message} To go on regardless, pass allow=["{code}"] (--allow {code}).'
