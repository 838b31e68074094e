"""From the periods' summaries to the evidence of a monitoring report."""

from bisect import bisect_right
from collections.abc import Container, Mapping, Sequence
from functools import reduce
from operator import add

import numpy as np
from msgspec import structs

from rarecast._assessment.at_risk import with_time_at_risk
from rarecast._assessment.labelling import withdrawn
from rarecast._core.arrays import Floats
from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.time.duration import Duration
from rarecast._evaluation.classification import evaluate_scored
from rarecast._evaluation.findings import backwards_findings
from rarecast._evaluation.flags import Flags
from rarecast._evaluation.results import (
    ChangeKind,
    Decisions,
    Evidence,
    MeasuredPeriods,
    Monitoring,
    Period,
    Timeline,
)
from rarecast._findings.monitoring import SEEN_PERIODS
from rarecast._metrics.scores import Scored
from rarecast._model.artifact import Artifact
from rarecast._monitoring.causes import Diagnosis
from rarecast._monitoring.columns import check_columns, check_costs
from rarecast._monitoring.expected import Forecast, Uncertainty
from rarecast._monitoring.feed import check_rows
from rarecast._monitoring.figures import Outcomes, empty_period, expected_period
from rarecast._monitoring.findings import Calendar, change_findings
from rarecast._monitoring.floor import check_expected_floor, check_floor
from rarecast._monitoring.labelled import LabelledPeriods
from rarecast._monitoring.outcomes import OutcomeSeries
from rarecast._monitoring.scores import check_scores
from rarecast._monitoring.tally import BUCKETS, PeriodCollector, PeriodSummary, Summary
from rarecast._roles.periods import PeriodSpan, period_ends
from rarecast._scoring.at_risk import RowsAtRisk
from rarecast._scoring.collectors import labelling_of

_MAX_EXACT_ROWS = 250_000  # for the figures of all the periods together
_NEARLY_ALL = 0.9  # of a period's rows
_MIN_UNLABELLED = 5  # of a period's riskiest rows, unless all the periods together show the lack
_YOUNG = 3  # label delays
_UNLIKE = 1.2  # a ratio of mean probabilities
_MAX_SUSPECTS = 8  # changes of columns, with the largest effects, in whose periods "yes" must hold
_OF_TRAINING = ("precision", "recall", "roc_auc", "event_rate")


def assess_periods(
    artifact: Artifact, collector: PeriodCollector, every: Duration, summary: Summary
) -> Evidence:
    """Measure and test every period. This clears the summary's labelled scores, to save memory."""
    model, starts = artifact.model, _all_starts(collector.spans, every, collector.time)
    spans = {span.start: span for span in collector.spans}
    by_start = {
        collector.spans[index].start: period_summary
        for index, period_summary in summary.periods.items()
    }
    summaries = [by_start.get(start) for start in starts]
    columns, uncertainty = check_columns(model, collector.time, summaries), Uncertainty.of(artifact)
    is_long = sum(span.labelled for span in collector.spans) > _MAX_EXACT_ROWS
    expected, observed, outcomes = list(map(empty_period, starts)), {}, {}
    for index, (start, period_summary) in enumerate(zip(starts, summaries, strict=True)):
        if period_summary:
            forecast = Forecast(
                uncertainty, columns.distance[index], not collector.reader.roles.weight
            )
            expected[index] = expected_period(
                spans[start], period_summary, forecast, collector.policy.rule
            )
        if period_summary and period_summary.log_odds:
            rows = Outcomes.of(period_summary, model)
            period_summary.log_odds.clear()
            if not rows.log_odds.weights.any():
                continue  # its rows have been followed too briefly
            if rows.log_odds.event.all() and rows.log_odds.rows < period_summary.sums.rows:
                continue  # the events alone would give a precision of 1
            observed[index] = rows.observed_period(spans[start], model, collector.policy.rule)
            outcomes[index] = rows.condensed() if is_long else rows

    complete = {i for i, period in observed.items() if period.rows > _NEARLY_ALL * expected[i].rows}
    has_audit = not labelling_of(collector.reader, collector.policy.rule).hidden_share
    labels = {i: summary.sums.labels for i, summary in enumerate(summaries) if summary}
    least = 1 if reduce(add, labels.values()).riskiest_unlabelled() else _MIN_UNLABELLED
    hidden = {i for i in observed if labels[i].riskiest_unlabelled(least)}
    # Where empty labels pass for non-events, even the labelled rows cannot judge the model.
    mislabelled = {i for i in hidden if labels[i].unreported}
    hidden |= {
        i
        for i in observed
        if spans[starts[i]].blocked and not (has_audit and spans[starts[i]].audited)
    }
    partial = (i for i in observed.keys() - complete if not spans[starts[i]].blocked)
    selected = hidden | {i for i in partial if _is_selected(expected[i], observed[i])}
    observed |= {
        i: structs.replace(observed[i], estimates=withdrawn(observed[i].estimates)) for i in hidden
    }
    lacking = [labels[i].unlabelled if i in labels else 0 for i in range(len(starts))]
    seen = _seen_periods(artifact, summaries)
    unseen = {i: rows for i, rows in outcomes.items() if i >= seen and i not in mislabelled}
    labelled = LabelledPeriods(
        artifact,
        unseen,
        _buckets(summaries, unseen),
        selected,
        hidden,
        lacking,
        _first_young(collector, starts),
    )
    weights = [summary.sums.everything.weight if summary else 0.0 for summary in summaries]
    of_inputs = [*columns.changes, *check_rows(expected, weights, collector.time, every.length)]
    of_costs = check_costs(model, summaries)
    of_inputs += [cause.change for cause in of_costs]
    diagnosis = Diagnosis(complete, of_inputs, [*columns.causes, *of_costs])
    checked, measured = _check_labels(labelled, observed, diagnosis) if unseen else ([], ())
    unknown = {i for i, period in enumerate(expected) if period.rows} - labelled.flags.keys()
    check_expected_floor(model.decision, expected, unknown, diagnosis)
    check_scores(model, summaries, diagnosis)
    changes = diagnosis.by_urgency()
    checked += ["column"] if columns.are_steady else []

    own_report = artifact.evidence.estimates if artifact.evidence else ()
    training = tuple(estimate for estimate in own_report if estimate.metric in _OF_TRAINING)
    periods = (
        period
        for i, forecast_period in enumerate(expected)
        for period in (forecast_period, observed.get(i))
    )
    evidence, calendar = (
        _overall(artifact, list(outcomes.values())),
        Calendar(collector.time, starts),
    )
    if len(hidden) > (1 - _NEARLY_ALL) * len(observed):
        evidence = structs.replace(evidence, estimates=withdrawn(evidence.estimates))
    evidence = structs.replace(
        evidence,
        rows=sum(period.rows for period in expected),
        timeline=Timeline(collector.time, str(every), tuple(filter(None, periods)), len(starts)),
        monitoring=Monitoring(
            tuple(changes),
            columns.drift,
            tuple(checked),
            training,
            seen,
            tuple(sorted(selected)),
            tuple(diagnosis.symptoms),
            measured,
        ),
        findings=(
            *change_findings(changes, calendar),
            *_seen_findings(calendar, seen),
            # The tests of the periods replace the other findings of an evaluation.
            *backwards_findings(evidence.find("roc_auc"), evidence.classes, is_ours=True),
        ),
    )
    judged = [summaries[index] for index in unseen if index not in selected]
    at_risk = [rows for period in judged if period for rows in period.at_risk]
    expected_rows = RowsAtRisk.concatenate(at_risk).expected_by(model) if at_risk else None
    return with_time_at_risk(evidence, {"model": expected_rows})


def _is_selected(expected: Period, observed: Period) -> bool:
    """Say whether the labelled rows are riskier or safer than the rest, as alerts are."""
    of_all, of_labelled = (_figure(p, "mean_probability") or 0 for p in (expected, observed))
    return max(of_all, of_labelled) > _UNLIKE * min(of_all, of_labelled)


def _first_young(collector: PeriodCollector, starts: Sequence[float]) -> int:
    """Return the first period whose labels may still come, if the label delay is too short."""
    maturity = collector.reader.maturity
    if maturity is None or maturity.delays:
        return len(starts)
    return max(bisect_right(starts, maturity.today - _YOUNG * maturity.delay.length) - 1, 0)


def _figure(period: Period, metric: str) -> float | None:
    return next(estimate.estimate for estimate in period.estimates if estimate.metric == metric)


def _buckets(summaries: Sequence[PeriodSummary | None], judged: Container[int]) -> Floats:
    buckets = np.zeros((len(summaries), 2 * BUCKETS))
    for index, summary in enumerate(summaries):
        if summary and index in judged:
            buckets[index] = summary.sums.buckets.ravel()
    return buckets


def _check_labels(
    labelled: LabelledPeriods, observed: Mapping[int, Period], diagnosis: Diagnosis
) -> tuple[list[ChangeKind], tuple[MeasuredPeriods, ...]]:
    """Add the changes that labels show. Return the kinds tested, and the evidence for a "yes"."""
    roc_aucs = {
        index: roc_auc
        for index in sorted(labelled.outcomes.keys() - labelled.selected)
        if (roc_auc := _figure(observed[index], "roc_auc")) is not None
    }
    decision, series = labelled.artifact.model.decision, OutcomeSeries(labelled, roc_aucs)
    series.check(diagnosis)
    check_floor(decision, len(labelled.buckets), labelled.flags, diagnosis)
    has_floor = decision.promise and any(flags.cases.events for flags in labelled.flags.values())
    moves = [cause.change for cause in diagnosis.causes if cause.change.column][:_MAX_SUSPECTS]
    # Where events have vanished, the latest stretch has its events from before they did.
    moves += [c for c in diagnosis.changes if c.ongoing and c.remedy == "check the labels"]
    return (
        [*series.checked, "floor"] if has_floor else series.checked,
        labelled.measured(range(move.first, move.last + 1) for move in moves),
    )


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
    decision, fallback = model.decision, model.decision.fallback_rule
    decisions = Decisions(
        decision.rule,
        {"model": decision.threshold},
        fallback_rules={"model": fallback} if fallback else {},
    )
    if not outcomes:
        return Evidence(
            task="classification",
            subject="monitoring",
            rows=0,
            classes=model.classes,
            decisions=decisions,
        )
    rows = Scored.concatenate([period.log_odds for period in outcomes])
    rows = structs.replace(rows, cost_cells=None)
    flags = Flags.concatenate([period.flags for period in outcomes])
    if rows.count is not None:
        rows = rows.pooled(by_group=True)
    return evaluate_scored(
        {"model": model.calibration.apply_to(rows)},
        decisions=decisions,
        classes=model.classes,
        subject="monitoring",
        flags={"model": flags},
    )


def _seen_periods(artifact: Artifact, summaries: Sequence[PeriodSummary | None]) -> int:
    """Count the periods up to the last that holds events that the model was trained or tuned on."""
    events = {i: np.concatenate(summary.events) for i, summary in enumerate(summaries) if summary}
    seen = 0
    tuned_on = artifact.tuning.events if artifact.tuning else None
    for sketch in filter(None, (artifact.record.events, tuned_on)):
        if sketch.share_seen(np.concatenate(list(events.values()))):
            ends = [i + 1 for i, hashes in events.items() if sketch.share_seen(hashes)]
            seen = max(seen, max(ends, default=len(summaries)))
    return seen


def _seen_findings(calendar: Calendar, seen: int) -> list[Finding]:
    if not seen:
        return []
    return [SEEN_PERIODS(last=calendar.name(seen - 1))]
