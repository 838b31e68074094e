"""Honest figures at a threshold that was chosen on the rows that measure it.

With few events, the threshold of best F1 sits just below a lucky run of them. So each row is judged
at the threshold that the rule chooses on the other rows. That is held near the model's own: where
the metric is nearly level, it may lie far away, and so describe other alerts.
"""

import numpy as np
from msgspec import structs

from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._core.arrays import Floats, Ints
from rarecast._core.hashing import draw
from rarecast._evaluation.flags import Flags
from rarecast._evaluation.intervals.design import renumber_groups
from rarecast._metrics.scores import Scored
from rarecast._thresholds.choose import decide
from rarecast._thresholds.rules import Rule

_FOLDS = 5
_CYCLE = 9973  # the rows in order of rank take their folds from a random sequence of this length
_MAX_EVENTS = 1000  # with more, choosing the threshold gains next to nothing from luck
_REACH = 1.5  # relative standard errors of the number of events caught


def cross_validated_flags(
    rule: Rule, log_odds: Scored, calibration: CalibrationMap
) -> Flags | None:
    """Return each row's decision; None where the model's own threshold will do."""
    if log_odds.events > _MAX_EVENTS:
        return None
    entry, folds, cases = _in_folds(log_odds)
    scored, flagged = calibration.apply_to(cases), np.empty(len(folds))
    for fold in np.unique(folds):
        in_fold, rest = folds == fold, structs.replace(scored, group=None).take(folds != fold)
        if rest.event.all() or not rest.event.any():
            return None
        decision, _ = decide(rule, rest, log_odds=cases.score[~in_fold])
        flagged[in_fold] = decision.flag(scored.score[in_fold])
    lowest, highest = _near_own_threshold(rule, scored, cases.score)
    flagged = np.where(scored.score >= highest, 1, flagged * (scored.score >= lowest))
    return Flags(cases.with_score(flagged), entry=entry)


def _near_own_threshold(rule: Rule, scored: Scored, log_odds: Floats) -> tuple[float, float]:
    """Return the thresholds whose alerts differ from the model's by a little more than chance."""
    decision, _ = decide(rule, structs.replace(scored, group=None), log_odds=log_odds)
    is_flagged = decision.flag(scored.score)
    factor = np.exp(_REACH / np.sqrt(scored.counts[is_flagged & scored.event].sum() or 1))
    shares = np.average(is_flagged, weights=scored.weights) * np.array([factor, 1 / factor])
    lowest, highest = -np.quantile(
        -scored.score, shares.clip(max=1), weights=scored.weights, method="inverted_cdf"
    )
    return lowest, highest


def _in_folds(scored: Scored) -> tuple[Ints, Ints, Scored]:
    """Deal the groups into folds, or else the rows, at random.

    An entry of pooled rows becomes a case in each fold that gets some of its rows. Return each
    case's entry and fold, and the cases.
    """
    if (group := renumber_groups(scored.group)) is not None:
        return np.arange(len(group)), group % _FOLDS, scored
    order, counts = scored.rank_order(), scored.counts
    dealt = np.empty((len(counts), _FOLDS), np.int64)
    dealt[order] = np.diff(_dealt_before(np.append(0, np.cumsum(counts[order]))), axis=0)
    entry, folds = np.nonzero(dealt)
    cases, count = scored.take(entry), dealt[entry, folds]
    if scored.count is None:
        return entry, folds, cases
    if scored.weight is not None:
        share = count / counts[entry]
        cases = structs.replace(
            cases, weight=cases.weights * share, weight_squared=cases.squared_weights * share
        )
    return entry, folds, structs.replace(cases, count=count)


def _dealt_before(ranks: Ints) -> Ints:
    """Count each fold's rows below each rank. Pooling rows does not change how they are dealt."""
    folds = (draw(0, "threshold folds", np.arange(_CYCLE)) * _FOLDS).astype(np.int64)
    counts = np.cumsum(np.append(-1, folds)[:, None] == np.arange(_FOLDS), axis=0)
    return np.asarray(ranks[:, None] // _CYCLE * counts[-1] + counts[ranks % _CYCLE])
