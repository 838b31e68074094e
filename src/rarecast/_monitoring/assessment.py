"""From the periods' tallies to the evidence of a monitoring report."""

from collections.abc import Sequence

import numpy as np
from msgspec import structs

from rarecast._core.duration import Duration
from rarecast._core.finding import Finding
from rarecast._evaluation.classification import evaluate_scored
from rarecast._evaluation.flags import Flags
from rarecast._evaluation.results import ChangeKind, Evidence, Monitoring, Period, Timeline
from rarecast._metrics.scores import Scored
from rarecast._model.artifact import Artifact
from rarecast._monitoring.columns import check_columns
from rarecast._monitoring.expected import Forecast, Uncertainty
from rarecast._monitoring.figures import Outcomes, empty_period, expected_period
from rarecast._monitoring.findings import Calendar, change_findings, diagnosed
from rarecast._monitoring.floor import check_floor
from rarecast._monitoring.outcomes import OutcomeSeries
from rarecast._monitoring.scores import check_scores
from rarecast._monitoring.tally import PeriodTally, Scan, Tally
from rarecast._tables.periods import PeriodSpan, period_ends

_MAX_EXACT_ROWS = 250_000  # for the figures of all the periods together
_NEARLY_ALL = 0.9  # of a period's rows
_KEPT_CODES = ("auc-below-half",)  # the periods' own tests replace the others of an evaluation
_OF_TRAINING = ("precision", "recall", "roc_auc", "event_rate")


def assess(artifact: Artifact, scan: Scan, every: Duration, tally: Tally) -> Evidence:
    """Measure and test every period. The tally gives up its labelled scores, to save memory."""
    model, starts = artifact.model, _all_starts(scan.spans, every)
    found = {span.start: (span, tally.periods.get(i)) for i, span in enumerate(scan.spans)}
    tallies = [found[start][1] if start in found else None for start in starts]
    columns, uncertainty = check_columns(model, tallies), Uncertainty.of(artifact)
    is_long = sum(span.labelled for span in scan.spans) > _MAX_EXACT_ROWS
    periods: list[Period] = []
    outcomes: dict[int, Outcomes] = {}
    for index, (start, own) in enumerate(zip(starts, tallies, strict=True)):
        if own is None:
            periods.append(empty_period(start))
            continue
        span = found[start][0]
        forecast = Forecast(uncertainty, columns.distance[index], not scan.reader.roles.weight)
        periods.append(expected_period(span, own, forecast, scan.rule))
        if own.log_odds:
            rows = Outcomes.of(own, model)
            own.log_odds.clear()
            periods.append(rows.observed_period(span, model, scan.rule))
            outcomes[index] = rows.condensed() if is_long else rows

    calendar, seen = Calendar(scan.time, starts), _seen_periods(artifact, tallies)
    unseen = {index: rows for index, rows in outcomes.items() if index >= seen}
    buckets = {index: own.sums.buckets for index, own in enumerate(tallies) if own}
    series = OutcomeSeries(artifact, len(starts), unseen, buckets)

    complete = {
        index
        for index, own in enumerate(tallies)
        if own and index in unseen and unseen[index].log_odds.rows > _NEARLY_ALL * own.sums.rows
    }
    floor = check_floor(model.decision, len(starts), {i: rows.flags for i, rows in unseen.items()})
    found_changes = [*columns.changes, *series.changes(), *floor, *check_scores(model, tallies)]
    changes = diagnosed(found_changes, complete)
    checked: list[ChangeKind] = ["column"] if columns.drift else []
    own_report = artifact.evidence.estimates if artifact.evidence else ()
    training = tuple(each for each in own_report if each.metric in _OF_TRAINING)
    evidence = _overall(artifact, list(outcomes.values()))
    return structs.replace(
        evidence,
        rows=sum(own.sums.rows for own in tallies if own),
        timeline=Timeline(scan.time, str(every), tuple(periods), len(starts)),
        monitoring=Monitoring(
            tuple(changes), columns.drift, (*checked, *series.checked), training, seen
        ),
        findings=(
            *change_findings(changes, calendar),
            *_seen_findings(calendar, seen),
            *(each for each in evidence.findings if each.code in _KEPT_CODES),
        ),
    )


def _all_starts(spans: Sequence[PeriodSpan], every: Duration) -> list[float]:
    """Return the start of every period from the first to the last, with the empty ones."""
    if not every.length:
        return [span.start for span in spans]
    starts = [spans[0].start]
    while starts[-1] < spans[-1].start:
        starts.append(period_ends(every, np.array(starts[-1:])).item())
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
        {"model": rows.with_score(model.calibration.apply(rows.score))},
        thresholds=thresholds,
        classes=model.classes,
        threshold_rule=rule,
        subject="monitoring",
        flags={"model": flags},
    )


def _seen_periods(artifact: Artifact, tallies: Sequence[PeriodTally | None]) -> int:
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
    message = (
        f"The periods up to the one from {calendar.name(seen - 1)} hold rows that the model was "
        "trained or tuned on, so it looks better there than it is. Their labels were not used to "
        "look for changes. Give only later rows."
    )
    return [Finding("seen-rows", "warning", message)]
