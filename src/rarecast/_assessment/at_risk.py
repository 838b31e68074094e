"""What the rows' times at risk add to the evidence: expected counts, or incidence over time."""

from collections.abc import Mapping

import numpy as np
from msgspec import structs

from rarecast._assessment.corroboration import by_metric
from rarecast._core.finding import about_model
from rarecast._evaluation.at_risk.counts import CountedRows, count_estimates
from rarecast._evaluation.at_risk.incidence import incidence_of
from rarecast._evaluation.at_risk.results import TimeAtRisk
from rarecast._evaluation.model_checks import judge_ranking
from rarecast._evaluation.results import Estimate, Evidence
from rarecast._findings.evaluation import COUNTS_OFF, RANKING_DECAYED
from rarecast._metrics.catalogue import OF_EXPECTED_COUNTS
from rarecast._metrics.ranking import RankBins, roc_auc
from rarecast._metrics.scores import Scored
from rarecast._metrics.tolerances import BASE_RATE
from rarecast._scoring.at_risk import ExpectedRows


def with_time_at_risk(
    evidence: Evidence, models: Mapping[str, ExpectedRows | None], main: str = "model"
) -> Evidence:
    """Add every model's figures of its counts, and the bands of the ``main`` one."""
    if (own := models[main]) is None:
        return evidence
    if follow_up := own.roles.follow_up:
        return structs.replace(
            evidence, at_risk=incidence_of(own.targets, own.probability, follow_up)
        )
    assert own.roles.exposure is not None
    evidence = _at_these_exposures(evidence, own, main) if len(models) == 1 else evidence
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


def _at_these_exposures(evidence: Evidence, rows: ExpectedRows, name: str) -> Evidence:
    """Lower the earlier ROC AUC to what the model expects of these rows, and judge it again.

    Unequal exposures rank rows too, so rows with like exposures have a lower AUC at the same rates.
    """
    trained = evidence.corroboration.trained
    before = by_metric(trained, name).get("roc_auc")
    if before is None or None in before.bounded:
        return evidence
    risk, weight = rows.probability, rows.targets.scored(rows.probability).weights
    outcomes = np.repeat([True, False], len(risk)), np.append(weight * risk, weight * (1 - risk))
    expected = roc_auc(RankBins(Scored(np.tile(risk, 2), *outcomes).ranked())).value
    bounded = np.array(before.bounded, float)
    estimate, lower, upper = (bounded - max(bounded[0] - expected, 0)).tolist()
    lowered = structs.replace(before, estimate=estimate, lower=lower, upper=upper)
    findings = evidence.findings
    if judge_ranking(lowered, by_metric(evidence.estimates, name).get("roc_auc")) != "no":
        findings = tuple(finding for finding in findings if finding.code != RANKING_DECAYED.code)
    trained = tuple(lowered if other is before else other for other in trained)
    corroboration = structs.replace(evidence.corroboration, trained=trained)
    return structs.replace(evidence, findings=findings, corroboration=corroboration)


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
