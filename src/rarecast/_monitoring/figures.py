"""Each period's figures: expected for all its rows, and observed for those that have labels."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec import structs

from rarecast._core.hashing import draw
from rarecast._evaluation.classification import estimate_decisions
from rarecast._evaluation.flags import Flags
from rarecast._evaluation.results import Estimate, Period
from rarecast._metrics.catalogue import share_metric
from rarecast._metrics.scores import Scored
from rarecast._model.model import FrozenModel
from rarecast._monitoring.expected import CostMoments, Forecast, Moments
from rarecast._monitoring.tally import PeriodSummary
from rarecast._roles.periods import PeriodSpan
from rarecast._scoring.collectors import LabelledScores
from rarecast._thresholds.rules import Rule

_OBSERVED = (
    *("tp", "fp", "fn", "tn", "precision", "recall", "specificity", "roc_auc"),
    *("average_precision", "log_loss", "brier", "calibration_slope", "calibration_intercept"),
    *("mean_probability", "event_rate"),
)
_STEPS_PER_UNIT = 64  # of the log-odds, once a long table's periods are measured
_RANDOM_GROUPS = 32


def expected_period(
    span: PeriodSpan, summary: PeriodSummary, forecast: Forecast, rule: Rule
) -> Period:
    """Return the figures that need no labels."""
    sums, flagged = summary.sums, flagged_moments(summary)
    estimates = [
        Estimate("model", "rows", float(sums.rows)),
        Estimate("model", "alerts", float(flagged.weight)),
        *forecast.of_all_rows(sums.everything),
    ]
    # A row's probability does not give its entity's, as one entity's events come together.
    if not rule.one_per:
        estimates += forecast.of_decisions(sums.everything, flagged)
    if rule.costs:
        estimates.append(forecast.of_cost(_cost_moments(summary)))
    for action, weight in zip(rule.actions, sums.actions.tolist(), strict=True):
        estimates.append(
            Estimate("model", share_metric(action), weight / sums.actions.sum().item())
        )
    return Period(span.start, sums.rows, 0, tuple(estimates), "expected", span.partial)


def empty_period(start: float) -> Period:
    """Return a period that has no rows."""
    estimates = Estimate("model", "rows", 0.0), Estimate("model", "alerts", 0.0)
    return Period(start, 0, 0, estimates, "expected")


def flagged_moments(summary: PeriodSummary) -> Moments:
    """Return the moments of the rows that are flagged."""
    if summary.decisions is None:
        return summary.sums.flagged
    return Moments.of(summary.decisions.flagged["weight"], summary.decisions.flagged["probability"])


def _cost_moments(summary: PeriodSummary) -> CostMoments:
    """Return the cost of all the rows. A place in a queue trades a miss for a false alarm."""
    if summary.decisions is None:
        return summary.sums.cost
    rows = summary.decisions.flagged
    of_rows, free = (
        partial(CostMoments.of, rows["weight"], rows["probability"]),
        np.zeros(len(rows)),
    )
    return summary.sums.cost - of_rows(free, rows["cost_fn"]) + of_rows(rows["cost_fp"], free)


@dataclass(frozen=True)
class Outcomes:
    """A period's labelled rows: their log-odds before calibration, and the decisions on them."""

    log_odds: Scored
    flags: Flags

    @classmethod
    def of(cls, summary: PeriodSummary, model: FrozenModel) -> "Outcomes":
        """Join the pieces of a period that has labels."""
        rows = Scored.concatenate(summary.log_odds)
        positions = np.concatenate(summary.positions) if summary.positions else None
        scores = LabelledScores(rows, positions, tally=summary.labelled_decisions)
        return cls(rows, scores.flags(model))

    def observed_period(self, span: PeriodSpan, model: FrozenModel, rule: Rule) -> Period:
        """Return the figures that `evaluate` gives for these rows."""
        scored = model.calibration.apply_to(self.log_odds)
        ranked, cases = self.flags if model.decision.is_tallied else None, self.flags.cases
        estimates = (
            Estimate("model", "rows", float(scored.rows)),
            Estimate("model", "alerts", float(cases.weights @ cases.score)),
            *estimate_decisions(scored, _OBSERVED, model.decision.threshold, rule.costs, ranked),
        )
        return Period(span.start, scored.rows, scored.events, estimates, "observed", span.partial)

    def condensed(self) -> "Outcomes":
        """Round and pool the rows, so that all the periods of a long table fit in memory."""
        rounded = np.rint(self.log_odds.score * _STEPS_PER_UNIT) / _STEPS_PER_UNIT
        cases = _pooled(self.flags.cases)
        return Outcomes(
            _pooled(self.log_odds.with_score(rounded)), Flags(cases, self.flags.omitted)
        )


def _pooled(scored: Scored) -> Scored:
    if scored.group is not None:
        group = draw(0, "random groups", scored.group) * _RANDOM_GROUPS
        scored = structs.replace(scored, group=group.astype(np.int64))
    return scored.pooled(by_group=True)
