"""Refusing labelled rows that cannot judge a model: seen, copied, or of alerts alone."""

import numpy as np

from rarecast._core.column import Roles
from rarecast._core.finding import Finding
from rarecast._core.hashing import Hashes
from rarecast._core.odds import logit
from rarecast._core.refusals import refusal
from rarecast._core.text import percentage
from rarecast._evaluation.classification import estimate_ranking
from rarecast._evaluation.overlap import RowSketch, group_hashes
from rarecast._metrics.scores import Scored
from rarecast._model.artifact import Artifact

_SEEN_BY_CHANCE = 1e-6  # the chance that new rows are refused as seen
_SAMPLED_ODDS_RATIO, _SAMPLED_LIKELIHOOD_RATIO = 2, 1000
_MANY_COPIES = 0.2  # a share of the events
_MIN_ALERTS, _MIN_COPIES = 30, 10
# Shares of the rows: flagged now, flagged in training, and taken as alerts with no threshold.
_NEARLY_ALL, _MOST_ALERTS, _TOP_SHARE = 0.97, 0.7, 0.15


def unfair_row_findings(
    artifact: Artifact, roles: Roles, rows: Scored, events: Hashes
) -> list[Finding]:
    """Check the rows' log-odds, and the hashes of their events, against those of training."""
    return [
        *(
            seen_findings(artifact.record.events, events, "trained on")
            or _seen_group_findings(artifact, roles, rows)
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
        are_high, were_high = (each.score > cut for each in (rows, usual))
    else:
        are_high, were_high = (
            model.decision.flag(model.calibration.apply(each.score)) for each in (rows, usual)
        )
    now = np.average(are_high, weights=rows.weights)
    before = np.average(were_high, weights=usual.weights)
    if now < _NEARLY_ALL or before > _MOST_ALERTS:
        return []
    message = (
        f"{now:.0%} of these rows score as high as only {before:.0%} of the training rows did, as "
        "if only alerts had been labelled. They say nothing of the events that are missed, so "
        "recall and thresholds would be wrong. Give all the rows of some period, or a random "
        "sample of them."
    )
    return [refusal("unlabelled-rows", message)]


def seen_findings(sketch: RowSketch | None, events: Hashes, use: str) -> list[Finding]:
    """Refuse a table where many of the events are ones that the model was trained or tuned on."""
    if sketch is None or not (share := sketch.share_seen(events, _SEEN_BY_CHANCE)):
        return []
    message = (
        f"About {share:.0%} of these events are rows that the model was {use}, so it will look "
        "better on them than it is. Give only rows that it has not seen. Its own report has "
        "figures for the rows of training, and retune needs no data to set another rule on those."
    )
    return [refusal("seen-rows", message)]


def _seen_group_findings(artifact: Artifact, roles: Roles, rows: Scored) -> list[Finding]:
    """Refuse other rows of the groups of training, if the model does clearly better on them."""
    sketch, before = artifact.record.event_groups, artifact.record.roc_auc
    if not (sketch and before and before.upper and roles.group) or rows.group is None:
        return []
    if not (share := sketch.share_seen(group_hashes(rows.group[rows.event]), _SEEN_BY_CHANCE)):
        return []
    now = estimate_ranking(rows)["roc_auc"]
    if (
        now.estimate is None
        or now.estimate <= before.upper
        or (now.lower or 0) <= (before.estimate or 1)
    ):
        return []
    message = (
        f'Of the values of "{roles.group.name}" that have an event here, about {share:.0%} had one '
        f"in training too. The model remembers them: its ROC AUC is {now.estimate:.3f} on these "
        f"rows, against {before.estimate:.3f} on new groups. Give only rows of new groups."
    )
    return [refusal("seen-rows", message)]


def copy_findings(artifact: Artifact, rows: Scored, events: Hashes) -> list[Finding]:
    """Refuse events that are copies, unlike those of training: over-sampled, or joined twice."""
    sketch, trained, count = artifact.record.events, artifact.held_out, len(events)
    if not (sketch and trained and count) or sketch.repeated >= _MANY_COPIES:
        return []
    share, rise = 1 - len(np.unique(events)) / count, rows.event_rate / trained.event_rate
    copied = f"{share:.0%} of the events are copies of another event"
    if share < 2 * _MANY_COPIES:
        return []
    if rise**2 * (1 - share) >= 1:
        message = (
            f"{copied}, and the event rate is {rise:.1f} times that of the model. If the events "
            "were over-sampled, every figure would be wrong: give the table as it was before."
        )
        return [refusal("duplicate-rows", message)]
    # Intervals count a group once, and in a longer table more rows are equal by chance.
    by_chance = sketch.repeated * max(count / trained.events, 1)
    if rows.group is not None or share <= by_chance or share * count < _MIN_COPIES:
        return []
    message = (
        f"{copied}, unlike in training. If a join or an append has repeated the rows, intervals "
        "would be too narrow, and promises would fail. Keep one of each."
    )
    return [refusal("duplicate-rows", message)]


def weight_findings(artifact: Artifact, roles: Roles, rows: Scored | None) -> list[Finding]:
    """Note that rows lack the weights of training. Refuse them if they look sampled too."""
    if not (artifact.roles and artifact.roles.weight) or roles.weight:
        return []
    message = (
        f'The model was trained with the weights in "{artifact.roles.weight.name}", which this '
        "table lacks, so each row counts once."
    )
    if (
        rows
        and artifact.held_out
        and _look_sampled(rows, sampled_rate(artifact), artifact.held_out)
    ):
        message += (
            f" But its event rate of {percentage(rows.events / rows.rows)} is like that of the "
            "training rows before weighting, so these rows seem to be sampled too. Add the column."
        )
        return [refusal("weights-absent", message)]
    return [Finding("weights-absent", "info", f"{message} Add it if these rows were sampled too.")]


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
