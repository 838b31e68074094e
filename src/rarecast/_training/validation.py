"""Scoring the rows that a new model is judged on: its test rows, or else the folds."""

from dataclasses import replace

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.split import TEST
from rarecast._metrics.scores import Scored
from rarecast._policies.policy import Policy, Setting
from rarecast._policies.registry import policy_for
from rarecast._scan import scan
from rarecast._scoring.collectors import LabelledScores, ScoreAccumulator, single_rows
from rarecast._tables.table import Table
from rarecast._thresholds.rules import Rule
from rarecast._training.fitting import CalibratedFit
from rarecast._training.out_of_fold import FoldScorer


def training_policy(table: Table, data: PreparedData, rule: Rule) -> Policy:
    """Match a rule to the training table."""
    reader = data.table.reader
    read = [*reader.columns, *data.schema.columns]
    return policy_for(rule, Setting(table, read, reader.roles.time, data.name_columns))


def validate(
    data: PreparedData, fit: CalibratedFit, policy: Policy, by: str | None
) -> tuple[LabelledScores, Scored | None]:
    """Return the scores to judge, and the scores of any test rows as the model will keep them.

    The scores that a model keeps may be pooled, so segments have a collector of their own.
    """
    model, test, scorers = fit.model, None, fit.fold_scorers
    if data.split.has_test:
        test_rows = data.rows - data.uniform_sample.rows_represented().sum()
        test = ScoreAccumulator.of(test_rows, data.table.reader, model).collector()
        scorers = {TEST: model.log_odds}
    segments, tally = single_rows(by) if by else None, policy.collector()
    if not (test or segments or tally):
        return LabelledScores(fit.held_out), None
    batches = data.table.scored(FoldScorer(data.encoder, scorers, model.calibration))
    results = scan(batches, test, segments, tally, stage="Testing")
    scores = results.get(segments) or LabelledScores(results.get(test) or fit.held_out)
    if segments and not test and fit.is_base_rate_moved:
        factors = _weight_factors(scores.log_odds, fit.held_out)
        scores = replace(scores, log_odds=scores.log_odds.reweighted(factors))
    return replace(scores, tally=results.get(tally)), results.get(test)


def _weight_factors(rows: Scored, held_out: Scored) -> Floats:
    """Return the factors that weight the rows to the latest base rate, as ``held_out`` has been.

    ``held_out`` has the same rows, perhaps pooled at scores that were rounded down.
    """
    factors, pooled = np.empty(len(rows.score)), held_out.pooled()
    for event in (False, True):
        in_class, entries = rows.event == event, pooled.take(pooled.event == event)
        entry = (entries.score.searchsorted(rows.score[in_class], "right") - 1).clip(0)
        factors[in_class] = (
            entries.weights[entry] / np.bincount(entry, rows.weights[in_class])[entry]
        )
    return factors
