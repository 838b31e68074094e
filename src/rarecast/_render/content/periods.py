"""The figures of each period, and a back-test's verdict on whether they hold up."""

from collections.abc import Sequence

from rarecast._assessment.corroboration import by_metric
from rarecast._core.text import plural
from rarecast._evaluation.periods.frame import period_name
from rarecast._evaluation.results import Check, Period, Timeline
from rarecast._metrics.catalogue import METRICS
from rarecast._render.content import numbers
from rarecast._render.content.blocks import Figure, Point, ReportTable, Row, Tone
from rarecast._render.content.lookup import Lookup
from rarecast._render.content.numbers import period_noun
from rarecast._thresholds.floors import Floor

MAX_ON_A_PAGE, MAX_IN_A_SUMMARY = 62, 14
_MAX_NAMED = 3
_OF_QUEUE = ("precision", "recall")
_COUNTS = ("tp", "fn", "fp")
_OF_ALERTS = ("rows", *_COUNTS, *_OF_QUEUE)
_OF_BACKTEST_ALERTS = (*_COUNTS, "precision", "trained precision", "recall", "trained recall")
_OF_BACKTEST_MONEY = ("cost", "money_saved")
_OF_BACKTEST_SCORES = (
    *("rows", "events", "roc_auc", "trained roc_auc"),
    *("mean_probability", "event_rate"),
)
_TITLES = {
    "rows": "Rows",
    "events": "Event rows",
    "tp": "Caught",
    "fn": "Missed",
    "fp": "False alarms",
    "trained precision": "Precision in training",
    "trained recall": "Recall in training",
    "trained roc_auc": "ROC AUC in training",
}
_FAULTS: dict[Check, str] = {
    "ranking": "ranking fell",
    "level": "probabilities off",
    "floor": "floor missed",
    "queue": "queue weaker",
}
# The words for each reason that a back-test's checks can give: on the whole, and one by one.
_HEADLINES = {
    "holds": "The results hold up in {tested}.",
    "in periods": "The results do not hold up in {share}{tested}.",
    "taken together": "The results do not hold up over {tested}, taken together.",
    "few events": "There are too few events in {tested} to tell whether the results hold up.",
    "like guessing": "In {tested}, the models do not clearly tell events from the rest.",
    "only on average": "The ranking holds up in {tested}, but the probabilities do so only on "
    "average.",
    "unconfirmed": "Nothing clearly fails in {tested}, but they cannot confirm every result.",
    "unconfirmed lately": "The latest of {tested} cannot confirm that the results still hold up.",
    "weaker floor": "In {tested}, only a weaker promise than was asked for could be made.",
    "empty": "In {tested}, the promise is one that flagging every case, or none, would keep.",
    "labels missing": "Too many rows lack labels to tell whether the results hold up in {tested}.",
    "outcomes hidden": "Without an audit of the blocked rows, {tested} cannot show whether the "
    "results hold up.",
}
_REPLIES = {
    "holds": "Yes. {detail}",
    "failed": "No, not {where}. {detail}",
    "few events": "Too few events to tell. {detail}",
    "like guessing": "It is not clearly better than guessing. {detail}",
    "only on average": "Only on average. {detail} Their slope is {slope}, and should be 1.",
    "weaker floor": "Only a weaker one than was asked for. {detail}",
    "unconfirmed": "These periods can neither confirm nor refute it. {detail}",
    "unconfirmed lately": "On the whole, but the latest periods alone cannot confirm it. {detail}",
    "empty": "That shows nothing here: flagging every case, or none, would keep it. {detail}",
    "labels missing": "Too many rows have no label to tell. {detail}",
    "outcomes hidden": "That cannot be known while outcomes are hidden. {detail}",
}
_TONES: dict[str, Tone] = {"holds": "good", "unconfirmed": "plain", "unconfirmed lately": "plain"}


def period_tables(results: Lookup, most: int = MAX_ON_A_PAGE) -> list[ReportTable]:
    """Return the leading model's figures in each period, or in the last ones if they are many."""
    timeline = results.evidence.timeline
    if timeline is None:
        return []
    noun, rule = period_noun(timeline.every), results.rule
    by = f'"{timeline.column.name}"' if timeline.every is None else noun
    by += f', for "{results.lead}"' if len(results.models) > 1 else ""
    counted = f'Each "{rule.one_per}" counts once. ' if rule and rule.one_per else ""
    if not results.is_backtest:
        return [_period_table(results, timeline, most, f"By {by}", _OF_ALERTS, counted)]
    trained = "A figure in training is from the report of that period's own model. "
    money = _period_table(results, timeline, most, f"Money by {by}", _OF_BACKTEST_MONEY, "")
    return [
        *([money] if rule and rule.costs else []),
        _period_table(results, timeline, most, f"Alerts by {by}", _OF_BACKTEST_ALERTS, counted),
        _period_table(results, timeline, most, f"Scores by {by}", _OF_BACKTEST_SCORES, trained),
    ]


def _period_table(
    results: Lookup, timeline: Timeline, most: int, title: str, columns: Sequence[str], note: str
) -> ReportTable:
    shown = timeline.periods[-most:]
    rows: list[Row] = [
        [_label(timeline, period), *(_figure(results, period, column) for column in columns)]
        for period in shown
    ]
    noun = period_noun(timeline.every)
    first = timeline.column.name if timeline.every is None else f"{noun.capitalize()} from"
    header = [first.replace("Day from", "Day")]
    header += [_TITLES.get(column) or METRICS[column].title for column in columns]
    if len(shown) < timeline.count:
        note += f"The last {len(shown)} of {timeline.count:,}. The JSON report has"
        note += " all." if timeline.count == len(timeline.periods) else f" {len(timeline.periods)}."
    return ReportTable(title, header, rows, note.strip())


def _label(timeline: Timeline, period: Period) -> str:
    marks = ["partial"] if period.partial else []
    marks += [_FAULTS[check] for check in period.faults]
    if not period.estimates:
        marks.append("skipped" if period.rows else "empty")
    return period_name(timeline, period) + (f" ({', '.join(marks)})" if marks else "")


def _figure(results: Lookup, period: Period, column: str) -> Figure:
    if column == "rows":
        return Figure(f"{period.rows:,}")
    if column == "events":
        return Figure(numbers.UNDEFINED if period.is_skipped else f"{period.events:,}")
    metric = column.removeprefix("trained ")
    if metric != column:
        trained = next((e.estimate for e in period.trained if e.metric == metric), None)
        return Figure(numbers.metric_value(metric, trained))
    estimate = results.in_period(period, metric)
    if metric in ("tp", "fp", "fn", "mean_probability"):  # their intervals would only add clutter
        return Figure(numbers.metric_value(metric, estimate.estimate))
    span = numbers.interval(metric, estimate.lower, estimate.upper)
    return Figure(numbers.metric_value(metric, estimate.estimate), span)


def variation_point(results: Lookup) -> Point | None:
    """Say how far a queue's precision and recall vary between periods."""
    timeline = results.evidence.timeline
    if timeline is None or len(timeline.periods) < 2:
        return None
    spans = ((metric, _span(results, timeline, metric)) for metric in _OF_QUEUE)
    text = ", and ".join(f"{metric} is {span}" for metric, span in spans if span)
    if not text:
        return None
    by = f'"{timeline.column.name}"' if timeline.every is None else period_noun(timeline.every)
    return Point(f"How does it vary by {by}?", f"{text.capitalize()}.")


def backtest_subject(timeline: Timeline) -> str:
    """Say which periods a back-test measured, and how."""
    judged, noun = _judged(timeline), period_noun(timeline.every)
    length = f" of {timeline.every}" if noun == "period" and timeline.every != "0" else ""
    which = "which was" if len(judged) == 1 else "each"
    return (
        f"They cover {plural(len(judged), noun)}{length} from {period_name(timeline, judged[0])}, "
        f"{which} scored by a model trained on what was known before it."
    )


def backtest_headline(results: Lookup, timeline: Timeline) -> str:
    """Give the verdict."""
    judged, noun = _judged(timeline), period_noun(timeline.every)
    tested = f"the one {noun} tested" if len(judged) == 1 else f"the {len(judged)} {noun}s tested"
    check = results.checks["backtest"]
    failed = check.figures.get("failed")
    share = (
        ""
        if len(judged) == 1
        else f"{'either' if failed == 2 else 'any'} of "
        if failed == len(judged)
        else f"{failed} of "
    )
    return _HEADLINES[check.reason].format(tested=tested, share=share)


def backtest_points(results: Lookup, timeline: Timeline) -> list[Point]:
    """Answer for the ranking, the base rate, and any floor or queue."""

    def figures(title: str, metric: str) -> str:
        if results.value(metric) is None:
            return ""
        span = _span(results, timeline, metric) if len(_judged(timeline)) > 1 else ""
        by_period = f" in all, and {span} by {period_noun(timeline.every)}" if span else ""
        trained = by_metric(results.evidence.corroboration.trained, results.lead).get(metric)
        before = trained and numbers.metric_value(metric, trained.estimate)
        against = f", against {before} in training" if before else ""
        return f"{title} is {results.shown(metric)}{by_period}{against}."

    def verdict(check: Check, question: str, detail: str, *metrics: str) -> Point:
        result = results.checks[f"{check} by period"]
        detail += results.lately(result, *metrics)
        reply = _REPLIES[result.reason].format(
            detail=detail, where=_where(timeline, check), slope=results.shown("calibration_slope")
        )
        reply = reply.strip() if result.reason == "few events" else reply
        return Point(question, reply, _TONES.get(result.reason, "caution"))

    base_rate = results.base_rate_sentence()
    points = [
        verdict("ranking", "Does the ranking hold up?", figures("ROC AUC", "roc_auc"), "roc_auc"),
        verdict(
            "level", "Do the probabilities hold up?", base_rate, "mean_probability", "event_rate"
        ),
    ]
    rule = results.rule
    if rule and rule.competes:
        rates = f"{figures('Precision', 'precision')} {figures('Recall', 'recall')}"
        points.append(verdict("queue", "Does the queue hold up?", rates.strip(), *_OF_QUEUE))
    elif rule and rule.is_floor:
        metric = Floor.of(rule).metric
        detail = figures(METRICS[metric].title, metric)
        points.append(verdict("floor", "Is the promise kept?", detail, metric))
    return points


def _judged(timeline: Timeline) -> list[Period]:
    return [period for period in timeline.periods if period.estimates]


def _where(timeline: Timeline, check: Check) -> str:
    names = [period_name(timeline, period) for period in timeline.periods if check in period.faults]
    noun = period_noun(timeline.every)
    if not names:
        return f"over all the {noun}s together" if check in timeline.faults else ""
    if len(names) > _MAX_NAMED:
        return f"in {len(names)} {noun}s, the first from {names[0]}"
    listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    return f"in the {noun}{'s' if len(names) > 1 else ''} from {listed}"


def _span(results: Lookup, timeline: Timeline, metric: str) -> str:
    estimates = (results.in_period(period, metric).estimate for period in timeline.periods)
    values = [value for value in estimates if value is not None]
    if not values:
        return ""
    lowest, highest = (numbers.metric_value(metric, pick(values)) for pick in (min, max))
    return f"always {lowest}" if lowest == highest else f"from {lowest} to {highest}"
