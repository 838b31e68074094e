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
from rarecast._model.model import FrozenModel
from rarecast._scoring.at_risk import RowsAtRisk


def with_time_at_risk(
    evidence: Evidence,
    models: Mapping[str, FrozenModel],
    rows: Mapping[str, RowsAtRisk | None],
    main: str,
) -> Evidence:
    """Add every model's figures of its counts, and the bands of the ``main`` one."""
    if (own := rows[main]) is None:
        return evidence
    if follow_up := own.roles.follow_up:
        probability = models[main].calibration.apply(own.log_odds)
        return structs.replace(evidence, at_risk=incidence_of(own.targets, probability, follow_up))
    counted = {
        name: _counted(models[name], of_model) for name, of_model in rows.items() if of_model
    }
    return with_counts(
        evidence,
        counted,
        main,
        own.roles.exposure.name if own.roles.exposure else "",
        paired=all(
            r and np.array_equal(r.targets.position, own.targets.position) for r in rows.values()
        ),
    )


def with_counts(
    evidence: Evidence, counted: Mapping[str, CountedRows], main: str, column: str, *, paired: bool
) -> Evidence:
    """Add the figures of expected counts."""
    confidence, rows = evidence.confidence_level, counted[main]
    estimates, comparisons = count_estimates(counted, confidence, paired=paired)
    rates = np.divide(
        rows.expected, rows.exposure, out=np.zeros(len(rows.exposure)), where=rows.exposure > 0
    )
    section = TimeAtRisk(
        column,
        by_rate=rows.bands(rates, rows.exposure, confidence)[::-1],
        by_exposure=rows.bands(rows.exposure, np.ones(len(rates)), confidence),
    )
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
        at_risk=section,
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


def _counted(model: FrozenModel, rows: RowsAtRisk) -> CountedRows:
    targets = rows.targets
    assert model.exposure is not None
    assert targets.count is not None
    assert targets.exposure is not None
    weight = np.ones(len(targets)) if targets.weight is None else targets.weight
    expected = rows.expected_counts(model.exposure, model.calibration)
    return CountedRows(targets.count, expected, targets.exposure, weight, targets.cluster)


def _is_off(ratio: Estimate) -> bool:
    return (
        None not in ratio.bounded
        and BASE_RATE.judge(*np.log(np.array(ratio.bounded, float))) == "no"
    )
