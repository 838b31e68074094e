"""A queue rule in training: giving it to a fitted model, and measuring it on held-out rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs

from rarecast._core.column import Column
from rarecast._core.errors import UsageError
from rarecast._core.time.duration import Duration
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.split import TEST
from rarecast._dataset.targets import Targets
from rarecast._dataset.text import TrainingEncoder
from rarecast._evaluation.queue import QueueTally
from rarecast._model.model import FrozenModel
from rarecast._roles.names import settled_queue
from rarecast._roles.periods import PeriodSpan
from rarecast._tables.table import Batch, Table
from rarecast._thresholds.queue_columns import QueueColumns
from rarecast._thresholds.rules import Rule
from rarecast._training.config import TrainConfig
from rarecast._training.fitting import CalibratedFit
from rarecast._training.out_of_fold import Scorers, log_odds_by_fold


def training_queue(table: Table, data: PreparedData, rule: Rule) -> QueueColumns | None:
    """Find a queue rule's columns in the training table; None for any other rule."""
    if not rule.is_queue:
        return None
    reader = data.table.reader
    read = [*reader.columns, *data.schema.columns]
    queue = QueueColumns.of(rule, reader.roles.time, table.find, read)
    if reader.roles.target in queue.columns:
        raise UsageError(
            f"threshold rule {rule}: the target is not known when a row is scored, so it cannot "
            "order a queue. Name another column."
        )
    return settled_queue(queue, table, data.name_columns)


def has_whole_queues(rule: Rule, spans: Sequence[PeriodSpan], time: Column) -> bool:
    """Say whether each period starts and ends where a queue does."""
    if not isinstance(rule.per, Duration) or not rule.per.length:
        return True
    edges = np.array([(span.start, span.end) for span in spans]).ravel()
    return bool((rule.per.period_start(edges, time) == edges).all())


def check_whole_queues(
    rule: Rule, every: Duration, spans: Sequence[PeriodSpan], time: Column
) -> None:
    """Refuse a queue that the periods would cut in two, since each half would be filled."""
    if rule.per != every and not has_whole_queues(rule, spans, time):
        raise UsageError(
            f"threshold rule {rule}: periods of every={every} do not hold whole queues of "
            f"per={rule.per}. Give every (--every) a multiple of per."
        )


def for_fitting(config: TrainConfig) -> TrainConfig:
    """Replace a queue rule by a fixed threshold, as neither has anything to fit."""
    return replace(config, rule=Rule("fixed", 0.5)) if config.rule.is_queue else config


def with_queue(model: FrozenModel, queue: QueueColumns | None) -> FrozenModel:
    """Give a fitted model its queue. The share that it flags is then no sign of drift."""
    if queue is None:
        return model
    decision = structs.replace(
        model.decision, rule=str(queue.rule), threshold=None, time=queue.time
    )
    if reference := model.reference:
        scores = tuple(structs.replace(each, flag_rate=None) for each in reference.scores)
        reference = structs.replace(reference, scores=scores)
    return structs.replace(model, decision=decision, reference=reference)


def tally_held_out(data: PreparedData, queue: QueueColumns, fit: CalibratedFit) -> QueueTally:
    """Run the queue over the test rows, or if there are none over the out-of-fold scores."""
    scorers = {TEST: fit.model.log_odds} if data.split.has_test else fit.fold_scorers
    summarise = partial(_tally_batch, queue, fit.model, data.encoder, scorers)
    columns = [*data.schema.columns, *queue.columns]
    return data.table.scan("Measuring the queue", columns, summarise, QueueTally.merge)


def _tally_batch(
    queue: QueueColumns,
    model: FrozenModel,
    encoder: TrainingEncoder,
    scorers: Scorers,
    targets: Targets,
    batch: Batch,
) -> QueueTally:
    rows = encoder.rows(batch.frame, targets)
    wanted = np.isin(rows.fold_ids, list(scorers))
    frame, targets = batch.frame.filter(wanted), targets.take(wanted)
    log_odds = log_odds_by_fold(scorers, rows.matrix, rows.fold_ids)[wanted]
    scored = targets.scored(model.calibration.apply(log_odds))
    others = batch.frame.filter(~wanted) if queue.period else None
    return QueueTally.of(queue, frame, targets.position, scored, others)
