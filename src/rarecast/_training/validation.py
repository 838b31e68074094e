"""Scoring the rows that a new model is judged on: its test rows, or else the folds."""

from dataclasses import replace

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.split import TEST, Split
from rarecast._metrics.scores import Scored
from rarecast._metrics.tolerances import LATEST_EVENTS
from rarecast._model.model import FrozenModel
from rarecast._policies.policy import Policy, Setting
from rarecast._policies.registry import policy_for
from rarecast._scan import collect, scan
from rarecast._scoring.at_risk import RowsAtRisk
from rarecast._scoring.collectors import (
    LabelledScores,
    LatestScores,
    ScoreAccumulator,
    labelling_of,
    single_rows,
    timed_rows,
)
from rarecast._tables.table import Table
from rarecast._thresholds.refit_map import RefitMap
from rarecast._thresholds.rules import Rule
from rarecast._training.fitting import CalibratedFit
from rarecast._training.out_of_fold import FoldScorer, log_odds_by_fold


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
    model, test, timed, at_risk, scorers = fit.model, None, None, None, fit.fold_scorers
    table = data.table.judging()
    time, labelling = table.reader.roles.time, labelling_of(table.reader, policy.rule)
    if data.split.has_test:
        test_rows = data.rows - data.uniform_sample.rows_represented().sum()
        test = ScoreAccumulator.of(test_rows, data.table.reader, model).collector()
        timed = timed_rows(time, test_rows) if time and not table.censoring else None
        at_risk = RowsAtRisk.collector(table.reader.roles, test_rows)
        scorers = {TEST: model.log_odds}
    latest = None if test else _latest_out_of_fold(data, fit)
    segments = single_rows(by) if by or policy.rule.ranks_by_saving else None
    tally = policy.collector()
    if not (test or segments or tally):
        scores = LabelledScores(fit.judged, latest=latest, labelling=labelling, at_risk=fit.at_risk)
        return scores, None
    batches = table.scored(FoldScorer(data.encoder, scorers, model.calibration))
    results = scan(batches, test, segments, tally, timed, at_risk, stage="Testing")
    latest = LatestScores.of(*results[timed]) if timed else latest
    scores = results.get(segments) or LabelledScores(results.get(test) or fit.judged)
    if segments and not test and fit.is_base_rate_moved:
        factors = _weight_factors(scores.log_odds, fit.judged)
        scores = replace(scores, log_odds=scores.log_odds.reweighted(factors))
    scores = replace(scores, tally=results.get(tally), latest=latest, labelling=labelling)
    return replace(scores, at_risk=results.get(at_risk) or fit.at_risk), results.get(test)


def _latest_out_of_fold(data: PreparedData, fit: CalibratedFit) -> LatestScores | None:
    """Score the sample that is in memory, as the held-out scores do not keep their times."""
    sample, time = data.uniform_sample, data.table.reader.roles.time
    # The sample's blocked rows have drawn labels, on which no figure may rest.
    if time is None or fit.held_out.events <= LATEST_EVENTS or data.table.reader.blocks:
        return None
    if data.table.censoring:  # nor has the sample the weights that allow for censoring
        return None
    sample = sample.take(np.isin(sample.fold_ids, list(fit.fold_scorers)))
    assert sample.targets.time is not None
    log_odds = log_odds_by_fold(fit.fold_scorers, sample.matrix, sample.fold_ids)
    scored = sample.targets.scored(log_odds).reweighted(sample.rows_represented())
    return LatestScores.of(scored, sample.targets.time, sample.targets.position, time)


def match_refit(
    data: PreparedData, saved: FrozenModel, first_split: Split, tested: Scored
) -> RefitMap:
    """Score the test rows with the refitted model, and match it to the tested probabilities."""
    scorer = FoldScorer(data.encoder, {TEST: saved.log_odds}, split=first_split)
    collector = ScoreAccumulator(pools=tested.count is not None).collector()
    log_odds = collect(data.table.judging().scored(scorer), collector, "Matching the thresholds")
    return RefitMap.of(tested, saved.calibration.apply_to(log_odds))


def _weight_factors(rows: Scored, held_out: Scored) -> Floats:
    """Return the factors that weight the rows to the latest base rate, as ``held_out`` has been.

    ``held_out`` has the same rows, perhaps pooled at scores that were rounded down.
    """
    factors, pooled = np.empty(len(rows.score)), held_out.pooled()
    for event in (False, True):
        in_class, entries = rows.event == event, pooled.take(pooled.event == event)
        entry = (entries.score.searchsorted(rows.score[in_class], "right") - 1).clip(0)
        totals = np.bincount(entry, rows.weights[in_class]).clip(1e-300)
        factors[in_class] = entries.weights[entry] / totals[entry]
    return factors
