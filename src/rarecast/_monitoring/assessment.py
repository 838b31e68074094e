"""From the periods' tallies to the evidence of a monitoring report."""

from collections.abc import Mapping, Sequence, Set

import numpy as np
from msgspec import structs

from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.time.duration import Duration
from rarecast._evaluation.classification import evaluate_scored
from rarecast._evaluation.findings import backwards_findings
from rarecast._evaluation.flags import Flags
from rarecast._evaluation.results import (
    ChangeKind,
    DetectedChange,
    Evidence,
    Monitoring,
    Period,
    Timeline,
)
from rarecast._findings.monitoring import SEEN_PERIODS
from rarecast._metrics.scores import Scored
from rarecast._model.artifact import Artifact
from rarecast._monitoring.columns import check_columns
from rarecast._monitoring.expected import Forecast, Uncertainty
from rarecast._monitoring.feed import check_rows
from rarecast._monitoring.figures import Outcomes, empty_period, expected_period
from rarecast._monitoring.findings import Calendar, change_findings, diagnosed
from rarecast._monitoring.floor import check_expected_floor, check_floor
from rarecast._monitoring.outcomes import OutcomeSeries
from rarecast._monitoring.scores import check_scores
from rarecast._monitoring.tally import PeriodCollector, PeriodSummary, Summary
from rarecast._roles.periods import PeriodSpan, period_ends

_MAX_EXACT_ROWS = 250_000  # for the figures of all the periods together
_NEARLY_ALL = 0.9  # of a period's rows
_UNLIKE = 1.2  # a ratio of mean probabilities
_OF_TRAINING = ("precision", "recall", "roc_auc", "event_rate")


def assess_periods(
    artifact: Artifact, scan: PeriodCollector, every: Duration, tally: Summary
) -> Evidence:
    """Measure and test every period. This clears the tally's labelled scores, to save memory."""
    model, starts = artifact.model, _all_starts(scan.spans, every, scan.time)
    spans = {span.start: span for span in scan.spans}
    by_start = {scan.spans[index].start: own for index, own in tally.periods.items()}
    tallies = [by_start.get(start) for start in starts]
    columns, uncertainty = check_columns(model, scan.time, tallies), Uncertainty.of(artifact)
    is_long = sum(span.labelled for span in scan.spans) > _MAX_EXACT_ROWS
    expected, observed, outcomes = list(map(empty_period, starts)), {}, {}
    for index, (start, own) in enumerate(zip(starts, tallies, strict=True)):
        if own:
            forecast = Forecast(uncertainty, columns.distance[index], not scan.reader.roles.weight)
            expected[index] = expected_period(spans[start], own, forecast, scan.policy.rule)
        if own and own.log_odds:
            rows = Outcomes.of(own, model)
            own.log_odds.clear()
            if rows.log_odds.event.all() and rows.log_odds.rows < own.sums.rows:
                continue  # the events alone would give a precision of 1
            observed[index] = rows.observed_period(spans[start], model, scan.policy.rule)
            outcomes[index] = rows.condensed() if is_long else rows

    complete = {i for i, period in observed.items() if period.rows > _NEARLY_ALL * expected[i].rows}
    selected = {i for i in observed.keys() - complete if _is_selected(expected[i], observed[i])}
    seen = _seen_periods(artifact, tallies)
    unseen = {index: rows for index, rows in outcomes.items() if index >= seen}
    of_labels, checked = _check_labels(artifact, tallies, expected, unseen, selected)
    found = [*columns.changes, *check_rows(expected, scan.time, every.length), *of_labels]
    changes = diagnosed([*found, *check_scores(model, tallies)], complete)

    own_report = artifact.evidence.estimates if artifact.evidence else ()
    training = tuple(each for each in own_report if each.metric in _OF_TRAINING)
    periods = (period for i, each in enumerate(expected) for period in (each, observed.get(i)))
    evidence, calendar = _overall(artifact, list(outcomes.values())), Calendar(scan.time, starts)
    return structs.replace(
        evidence,
        rows=sum(period.rows for period in expected),
        timeline=Timeline(scan.time, str(every), tuple(filter(None, periods)), len(starts)),
        monitoring=Monitoring(
            tuple(changes), columns.drift, tuple(checked), training, seen, tuple(sorted(selected))
        ),
        findings=(
            *change_findings(changes, calendar),
            *_seen_findings(calendar, seen),
            # The tests of the periods replace the other findings of an evaluation.
            *backwards_findings(evidence.find("roc_auc"), evidence.classes, is_ours=True),
        ),
    )


def _is_selected(expected: Period, observed: Period) -> bool:
    """Say whether the labelled rows are riskier or safer than the rest, as alerts are."""
    of_all, of_labelled = (
        next(each.estimate or 0 for each in period.estimates if each.metric == "mean_probability")
        for period in (expected, observed)
    )
    return max(of_all, of_labelled) > _UNLIKE * min(of_all, of_labelled)


def _check_labels(
    artifact: Artifact,
    tallies: Sequence[PeriodSummary | None],
    expected: Sequence[Period],
    outcomes: Mapping[int, Outcomes],
    selected: Set[int],
) -> tuple[list[DetectedChange], list[ChangeKind]]:
    """Return the changes that labels show, or are expected to; and what there were labels for."""
    decision = artifact.model.decision
    buckets = {index: own.sums.buckets for index, own in enumerate(tallies) if own}
    series = OutcomeSeries(artifact, len(tallies), outcomes, buckets, selected)
    # Of the floors, only precision can be measured on the alerts alone.
    needs_all = decision.promise and decision.promise.name != "min_precision"
    flags = {i: rows.flags for i, rows in outcomes.items() if not (needs_all and i in selected)}
    changes = [
        *series.changes(),
        *check_floor(decision, len(tallies), flags),
        *check_expected_floor(decision, expected, buckets.keys() - flags.keys()),
    ]
    has_floor = decision.promise and any(each.cases.events for each in flags.values())
    return changes, [*series.checked, "floor"] if has_floor else series.checked


def _all_starts(spans: Sequence[PeriodSpan], every: Duration, time: Column) -> list[float]:
    """Return the start of every period from the first to the last, with the empty ones."""
    if not every.length:
        return [span.start for span in spans]
    starts = [spans[0].start]
    while starts[-1] < spans[-1].start:
        starts.append(period_ends(every, np.array(starts[-1:]), time).item())
    return starts


def _overall(artifact: Artifact, outcomes: Sequence[Outcomes]) -> Evidence:
    """Return the figures of all the labelled rows together; none if there are none."""
    model = artifact.model
    thresholds, rule = {"model": model.decision.threshold}, model.decision.rule
    if not outcomes:
        return Evidence(
            task="classification",
            subject="monitoring",
            rows=0,
            classes=model.classes,
            threshold_rule=rule,
            thresholds=thresholds,
        )
    rows = Scored.concatenate([each.log_odds for each in outcomes])
    rows = structs.replace(rows, cost_fp=None, cost_fn=None)
    flags = Flags.concatenate([each.flags for each in outcomes])
    if rows.count is not None:
        rows = rows.pooled(by_group=True)
    return evaluate_scored(
        {"model": model.calibration.apply_to(rows)},
        thresholds=thresholds,
        classes=model.classes,
        threshold_rule=rule,
        subject="monitoring",
        flags={"model": flags},
    )


def _seen_periods(artifact: Artifact, tallies: Sequence[PeriodSummary | None]) -> int:
    """Count the periods up to the last that holds events that the model was trained or tuned on."""
    events = {i: np.concatenate(own.events) for i, own in enumerate(tallies) if own}
    seen = 0
    tuned_on = artifact.tuning.events if artifact.tuning else None
    for sketch in filter(None, (artifact.record.events, tuned_on)):
        if sketch.share_seen(np.concatenate(list(events.values()))):
            found = [i + 1 for i, hashes in events.items() if sketch.share_seen(hashes)]
            seen = max(seen, max(found, default=len(tallies)))
    return seen


def _seen_findings(calendar: Calendar, seen: int) -> list[Finding]:
    if not seen:
        return []
    return [SEEN_PERIODS(last=calendar.name(seen - 1))]
