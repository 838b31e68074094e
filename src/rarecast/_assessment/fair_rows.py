"""Refusing labelled rows that cannot judge a model: seen, copied, or of alerts alone."""

import numpy as np
import polars as pl

from rarecast._core.arrays import Floats
from rarecast._core.column import Roles
from rarecast._core.finding import Finding
from rarecast._core.hashing import Hashes
from rarecast._core.odds import logit
from rarecast._core.text import percentage
from rarecast._dataset.checks.links import partial_hashes
from rarecast._evaluation.classification import estimate_ranking
from rarecast._evaluation.overlap import RowSketch, group_hashes
from rarecast._findings.evaluation import SEEN_GROUPS, SEEN_IN_PART, SEEN_ROWS
from rarecast._findings.labels import (
    NEW_ROWS_OVERSAMPLED,
    NEW_ROWS_REPEATED,
    ONLY_ALERTS_LABELLED,
    WEIGHTS_ABSENT,
    WEIGHTS_NEEDED,
)
from rarecast._metrics.scores import Scored
from rarecast._model.artifact import Artifact

_SEEN_BY_CHANCE = 1e-6  # the chance that new rows are refused as seen
_SAMPLED_ODDS_RATIO, _SAMPLED_LIKELIHOOD_RATIO = 2, 1000
_MANY_COPIES = 0.2  # a share of the events
_MIN_ALERTS, _MIN_COPIES = 30, 10
# Shares of the rows: flagged now, flagged in training, and taken as alerts with no threshold.
_NEARLY_ALL, _MOST_ALERTS, _TOP_SHARE = 0.97, 0.7, 0.15


def unfair_row_findings(
    artifact: Artifact,
    roles: Roles,
    rows: Scored,
    events: Hashes,
    event_cells: Floats,
    events_frame: pl.DataFrame,
) -> list[Finding]:
    """Check the rows' log-odds, and their events' hashes and cells, against the training rows."""
    texts = (events_frame[c.name] for c in artifact.model.schema.columns if c.kind == "text")
    return [
        *(
            seen_findings(artifact.record.events, events, "trained on")
            or _remembered_findings(artifact, roles, rows, partial_hashes(event_cells, texts))
        ),
        *weight_findings(artifact, roles, rows),
        *copy_findings(artifact, rows, events),
        *_alerts_only_findings(artifact, rows),
    ]


def _alerts_only_findings(artifact: Artifact, rows: Scored) -> list[Finding]:
    """Refuse rows that were labelled because the model flagged them, or ranked them high."""
    model, usual = artifact.model, artifact.held_out
    if usual is None or rows.rows < _MIN_ALERTS or rows.event.all():
        return []
    if model.decision.threshold is None:
        cut = np.quantile(usual.score, 1 - _TOP_SHARE, weights=usual.weights, method="inverted_cdf")
        are_high, were_high = (scored.score > cut for scored in (rows, usual))
    else:
        are_high, were_high = (
            model.decision.flag(model.calibration.apply(scored.score)) for scored in (rows, usual)
        )
    now = np.average(are_high, weights=rows.weights)
    before = np.average(were_high, weights=usual.weights)
    if now < _NEARLY_ALL or before > _MOST_ALERTS:
        return []
    return [ONLY_ALERTS_LABELLED(now=now, before=before)]


def seen_findings(sketch: RowSketch | None, events: Hashes, use: str) -> list[Finding]:
    """Refuse a table where many of the events are ones that the model was trained or tuned on."""
    if sketch is None or not (share := sketch.share_seen(events, _SEEN_BY_CHANCE)):
        return []
    return [SEEN_ROWS(share=share, use=use)]


def _remembered_findings(
    artifact: Artifact, roles: Roles, rows: Scored, event_parts: list[Hashes]
) -> list[Finding]:
    """Refuse edited rows and groups of training, if the model does clearly better on them."""
    record, before = artifact.record, artifact.record.roc_auc
    of_groups = 0.0
    if record.event_groups and roles.group and rows.group is not None:
        groups = group_hashes(rows.group[rows.event])
        of_groups = record.event_groups.share_seen(groups, _SEEN_BY_CHANCE)
    parts = zip(record.event_parts, event_parts, strict=False)  # older models have no sketches
    edited = any(sketch.share_seen(hashes, _SEEN_BY_CHANCE) for sketch, hashes in parts)
    if not ((of_groups or edited) and before and before.upper):
        return []
    now = estimate_ranking(rows)["roc_auc"]
    if (now.estimate or 0) <= before.upper or (now.lower or 0) <= (before.estimate or 1):
        return []
    roc_aucs = {"now": now.estimate, "before": before.estimate}
    if of_groups and roles.group:
        return [SEEN_GROUPS(group=roles.group.name, share=of_groups, **roc_aucs)]
    return [SEEN_IN_PART(**roc_aucs)]


def copy_findings(artifact: Artifact, rows: Scored, events: Hashes) -> list[Finding]:
    """Refuse events that are copies, if training's were not: over-sampled, or joined twice."""
    sketch, trained, count = artifact.record.events, artifact.held_out, len(events)
    if not (sketch and trained and count) or sketch.repeated >= _MANY_COPIES:
        return []
    share, rise = 1 - len(np.unique(events)) / count, rows.event_rate / trained.event_rate
    # In a longer table more rows are equal by chance.
    by_chance = sketch.repeated * max(count / trained.events, 1)
    are_many = share >= _MANY_COPIES + by_chance and share * count >= _MIN_COPIES
    if share < 2 * _MANY_COPIES and not are_many:
        return []
    if rise**2 * (1 - share) >= 1:
        return [NEW_ROWS_OVERSAMPLED(share=share, rise=rise)]
    # Intervals count a group once.
    if rows.group is not None or share <= by_chance or share * count < _MIN_COPIES:
        return []
    return [NEW_ROWS_REPEATED(share=share)]


def weight_findings(artifact: Artifact, roles: Roles, rows: Scored | None) -> list[Finding]:
    """Note that rows lack the weights of training. Refuse them if they look sampled too."""
    if not (artifact.roles and artifact.roles.weight) or roles.weight:
        return []
    weight, held_out = artifact.roles.weight.name, artifact.held_out
    if rows and held_out and _look_sampled(rows, sampled_rate(artifact), held_out):
        return [WEIGHTS_NEEDED(weight=weight, rate=percentage(rows.events / rows.rows))]
    return [WEIGHTS_ABSENT(weight=weight)]


def sampled_rate(artifact: Artifact) -> float | None:
    """Return the event rate of the training rows before weighting, if they had weights."""
    rows = artifact.held_out
    if artifact.record.sampled_rate or not (rows and artifact.roles and artifact.roles.weight):
        return artifact.record.sampled_rate
    return rows.events / rows.rows


def _look_sampled(rows: Scored, unweighted: float | None, training: Scored) -> bool:
    """Say whether the rows' event rate is far likelier to be training's unweighted one."""
    rates = np.array([unweighted or training.event_rate, training.event_rate])
    likelihoods = rows.events * np.log(rates) + (rows.rows - rows.events) * np.log1p(-rates)
    are_apart = abs(np.subtract(*logit(rates))) >= np.log(_SAMPLED_ODDS_RATIO)
    return bool(are_apart and np.subtract(*likelihoods) >= np.log(_SAMPLED_LIKELIHOOD_RATIO))
