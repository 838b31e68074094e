"""Measuring a model's queue on the rows of its training table that it was not fitted on."""

from functools import partial

import numpy as np

from rarecast._core.finding import Finding
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.split import TEST, Split
from rarecast._dataset.targets import Targets
from rarecast._evaluation.queue import QueueTally
from rarecast._model.model import FrozenModel
from rarecast._tables.table import Batch, Table
from rarecast._thresholds.queue_columns import QueueColumns
from rarecast._thresholds.rules import Rule
from rarecast._training.out_of_fold import Scorers, log_odds_by_fold


def training_queue(table: Table, data: PreparedData, rule: Rule) -> QueueColumns | None:
    """Find a queue rule's columns in the training table; None for any other rule."""
    if not rule.is_queue:
        return None
    reader = data.table.reader
    read = [*reader.columns, *data.schema.columns]
    return QueueColumns.of(rule, reader.roles.time, table.find, read)


def tally_held_out(
    data: PreparedData, queue: QueueColumns, model: FrozenModel, fold_scorers: Scorers
) -> QueueTally:
    """Run the queue over the test rows, or if there are none over the out-of-fold scores."""
    scorers = {TEST: model.log_odds} if data.split.has_test else fold_scorers
    summarise = partial(_tally_batch, queue, model, data.split, scorers)
    columns = [*data.schema.columns, *queue.columns]
    return data.table.scan("Measuring the queue", columns, summarise, QueueTally.merge)


def sample_findings(data: PreparedData, queue: QueueColumns, tally: QueueTally) -> list[Finding]:
    """Warn where the test rows are only a share of each period's rows."""
    roles = data.table.reader.roles
    if queue.period is None or not data.split.has_test or (roles.time and not roles.group):
        return []
    message = (
        f"The queue was measured on the test rows, which are only some of each period's rows "
        f"({tally.rows / data.rows:.0%} of the table). With fewer rows to choose from, its "
        "precision looks lower and its recall higher than they will be. Set test_size=0 "
        "(--test-size 0), or evaluate the model on whole periods."
    )
    return [Finding("queue-on-sample", "warning", message)]


def _tally_batch(
    queue: QueueColumns,
    model: FrozenModel,
    split: Split,
    scorers: Scorers,
    targets: Targets,
    batch: Batch,
) -> QueueTally:
    fold_ids = split.fold_ids(targets)
    wanted = np.flatnonzero(np.isin(fold_ids, list(scorers)))
    frame, targets = batch.frame[wanted], targets.take(wanted)
    log_odds = log_odds_by_fold(scorers, model.encoder.matrix(frame), fold_ids[wanted])
    scored = targets.scored(model.calibration.apply(log_odds))
    return QueueTally.of(queue, frame, targets.position, scored)
