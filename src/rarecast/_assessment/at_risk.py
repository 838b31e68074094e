"""What the rows' times at risk add to the evidence: expected counts, or incidence over time."""

from collections.abc import Mapping

import numpy as np
from msgspec import structs

from rarecast._core.finding import about_model
from rarecast._evaluation.at_risk.counts import CountedRows, count_estimates
from rarecast._evaluation.at_risk.incidence import incidence_of
from rarecast._evaluation.at_risk.results import TimeAtRisk
from rarecast._evaluation.results import Estimate, Evidence
from rarecast._findings.evaluation import COUNTS_OFF
from rarecast._metrics.catalogue import OF_EXPECTED_COUNTS
from rarecast._metrics.tolerances import BASE_RATE
from rarecast._scoring.at_risk import ExpectedRows


def with_time_at_risk(
    evidence: Evidence, models: Mapping[str, ExpectedRows | None], main: str = "model"
) -> Evidence:
    """Add every model's figures of its counts, and the bands of the ``main`` one."""
    if (own := models[main]) is None:
        return evidence
    if follow_up := own.roles.follow_up:
        return structs.replace(evidence, at_risk=incidence_of(own.targets, own.expected, follow_up))
    assert own.roles.exposure is not None
    known = {name: rows for name, rows in models.items() if rows}
    counted, confidence = {name: _counted(known[name]) for name in known}, evidence.confidence_level
    positions = (rows.targets.position for rows in known.values())
    paired = all(np.array_equal(position, own.targets.position) for position in positions)
    estimates, comparisons = count_estimates(counted, confidence, paired=paired)
    findings = [
        finding
        for ratio in estimates
        if ratio.metric == "expected_over_observed" and _is_off(ratio)
        if evidence.subject != "own report" or ratio.model == main
        for finding in about_model(ratio.model, counted, [COUNTS_OFF(ratio=ratio.estimate)])
    ]
    contrast = evidence.contrast
    return structs.replace(
        evidence,
        estimates=(*evidence.estimates, *estimates),
        findings=(*evidence.findings, *findings),
        contrast=structs.replace(contrast, comparisons=(*contrast.comparisons, *comparisons)),
        at_risk=_bands(own.roles.exposure.name, counted[main], confidence),
    )


def kept_from(earlier: Evidence | None, evidence: Evidence) -> Evidence:
    """Carry over the figures of times at risk, which a new threshold leaves as they were."""
    if earlier is None or earlier.at_risk is None:
        return evidence
    of_counts = (
        estimate for estimate in earlier.estimates if estimate.metric in OF_EXPECTED_COUNTS
    )
    estimates = (*evidence.estimates, *of_counts)
    return structs.replace(evidence, estimates=estimates, at_risk=earlier.at_risk)


def _counted(rows: ExpectedRows) -> CountedRows:
    targets = rows.targets
    assert targets.count is not None
    assert targets.exposure is not None
    weight = np.ones(len(targets)) if targets.weight is None else targets.weight
    return CountedRows(targets.count, rows.expected, targets.exposure, weight, targets.cluster)


def _bands(column: str, rows: CountedRows, confidence: float) -> TimeAtRisk:
    rates = rows.expected / np.where(rows.exposure > 0, rows.exposure, np.inf)
    return TimeAtRisk(
        column,
        by_rate=rows.bands(rates, rows.exposure, confidence)[::-1],
        by_exposure=rows.bands(rows.exposure, np.ones(len(rates)), confidence),
    )


def _is_off(ratio: Estimate) -> bool:
    return (
        None not in ratio.bounded
        and BASE_RATE.judge(*np.log(np.array(ratio.bounded, float))) == "no"
    )
