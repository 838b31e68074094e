"""The tables of a report."""

from collections.abc import Iterable, Sequence

from rarecast._core.text import plural
from rarecast._evaluation.results import Estimate, Evidence, Segment
from rarecast._metrics.catalogue import COUNTS, METRICS
from rarecast._render.content import numbers
from rarecast._render.content.blocks import Figure, ReportTable, Row
from rarecast._render.content.lookup import Lookup, best_models
from rarecast._render.content.provenance import origin_of
from rarecast._render.content.rules import rule_words

MAX_SEGMENTS = 50

_FAMILIES: dict[str, str] = {
    "money": "Money",
    "ranking": "Ranking",
    "probability": "Probabilities",
    "counts": "Expected counts",
    "regression": "Errors",
}
_MAIN = {
    "classification": (
        *("precision", "recall", "f1", "roc_auc", "average_precision"),
        *("log_loss", "mean_probability", "event_rate"),
    ),
    "regression": ("mae", "rmse", "mape", "r2", "bias"),
}
_OF_COUNTS = ("poisson_deviance", "expected_over_observed")
_OF_ALERTS = ("precision", "recall", "f1")
_UNDIRECTED = ("mean_probability", "event_rate", "bias")  # neither more nor less is better
_BY_SEGMENT = {
    "classification": ("event_rate", "mean_probability", "precision", "recall", "roc_auc"),
    "regression": ("mae", "rmse", "r2", "bias"),
}


def main_table(results: Lookup) -> ReportTable:
    """Return the few metrics that matter most; for several models, a row each."""
    metrics = _measurable(results, _MAIN[results.evidence.task])
    metrics += [metric for metric in _OF_COUNTS if results.value(metric) is not None]
    if len(results.models) == 1:
        rows = [_metric_row(results, metric)[:-1] for metric in metrics]
        return ReportTable("", ["Metric", "Estimate", f"{results.confidence} interval"], rows)
    header = ["Model", *(METRICS[metric].title for metric in metrics)]
    columns = [_across_models(results, metric) for metric in metrics]
    if times := results.evidence.contrast.fit_seconds:
        header.append("Fit time")
        columns.append([Figure(numbers.seconds(times.get(m, 0.0))) for m in results.models])
    return ReportTable("", header, list(zip(results.models, *columns, strict=True)))


def metric_tables(results: Lookup) -> list[ReportTable]:
    """Return every metric with its interval and meaning, a table for each family."""
    single = len(results.models) == 1
    values = ["Estimate", f"{results.confidence} interval"] if single else results.models
    present = {estimate.metric for estimate in results.evidence.estimates} - set(COUNTS)
    if results.rule and results.rule.competes and results.value("tn") is None:
        # The other rates need the true negatives.
        present = {m for m in present if METRICS[m].family != "threshold"} | set(_OF_ALERTS)
    tables, words = [], rule_words(results)
    for family, title in {"threshold": words.metrics_title, **_FAMILIES}.items():
        metrics = [name for name, m in METRICS.items() if m.family == family and name in present]
        if metrics := _measurable(results, metrics):
            rows = [_metric_row(results, metric) for metric in metrics]
            note = words.note() if family == "threshold" else ""
            tables.append(ReportTable(title, ["Metric", *values, "Meaning"], rows, note))
    return tables


def confusion_table(results: Lookup) -> ReportTable:
    """Return the four counts of each model."""
    titles = {"tp": "Caught", "fn": "Missed", "fp": "False alarms", "tn": "Rightly passed"}
    if results.value("tn") is None and not results.lacks_threshold():
        del titles["tn"]
    cuts = ["Threshold"] if results.has_threshold_to_move else []
    rows: list[Row] = [
        [
            model,
            *(Figure(numbers.cut(results.threshold(model))) for _ in cuts),
            *(Figure(results.shown(metric, model)) for metric in titles),
        ]
        for model in results.models
        if not results.lacks_threshold(model)
    ]
    note = rule_words(results).note()
    return ReportTable("Decisions", ["Model", *cuts, *titles.values()], rows, note)


def difference_table(results: Lookup) -> ReportTable:
    """Return each model's metrics minus the baseline's."""
    comparisons = results.evidence.contrast.comparisons
    metrics = [
        m for m in _measurable(results, _MAIN[results.evidence.task]) if m not in _UNDIRECTED
    ]

    def cell(model: str, metric: str) -> Figure:
        c = results.comparison(metric, model)
        if c is None or c.difference is None:
            return Figure(numbers.UNDEFINED)
        text = numbers.change(metric, c.difference)
        span = numbers.interval(metric, c.lower, c.upper).replace("%", "")
        return Figure(text, span, best=results.verdict(metric, model) == "better")

    rows: list[Row] = [
        [model, *(cell(model, metric) for metric in metrics)]
        for model in dict.fromkeys(c.model for c in comparisons)
    ]
    return ReportTable(
        f'Differences from "{results.models[0]}"',
        ["Model", *(METRICS[metric].title for metric in metrics)],
        rows,
        "A difference whose interval includes 0 may be chance; clear gains are in bold.",
    )


def overlap_table(results: Lookup) -> ReportTable:
    """Return the events that each model and the baseline catch, together and alone."""
    overlaps = results.evidence.contrast.overlaps
    rows: list[Row] = [
        [
            o.model,
            *(Figure(numbers.count(n)) for n in (o.both, o.only_model, o.only_baseline, o.neither)),
        ]
        for o in overlaps
    ]
    baseline = overlaps[0].baseline if overlaps else ""
    header = ["Challenger", "Both", "Only the challenger", "Only the model in use", "Neither"]
    return ReportTable(f'Events caught, beside "{baseline}"', header, rows)


def shown_segments(results: Lookup) -> list[Segment]:
    """Return the largest segments, and those at the ends of the lead's widest gaps, in order."""
    breakdown = results.evidence.breakdown
    by_size = sorted(breakdown.segments, key=lambda segment: -segment.rows)
    shown = {segment.segment for segment in by_size[:MAX_SEGMENTS]}
    for gap in breakdown.disparities:
        if (gap.scope, gap.model) == ("extremes", results.lead):
            shown |= {gap.segment, gap.reference}
    return [segment for segment in breakdown.segments if segment.segment in shown]


def segment_table(results: Lookup) -> ReportTable:
    """Return the main metrics of the largest segments; for several models, a group of rows each."""
    evidence, segments = results.evidence, shown_segments(results)
    column, count = evidence.breakdown.column, len(evidence.breakdown.segments)
    title = f'Segments by "{column}"' if column else "Segments"
    note = ""
    if count > len(segments):
        extremes = ", and those with the widest gaps" if len(segments) > MAX_SEGMENTS else ""
        note = (
            f"The largest {MAX_SEGMENTS} of {count:,} segments{extremes}. The JSON report has all."
        )
    metrics = _measurable(results, _BY_SEGMENT[evidence.task])
    if len(results.models) > 1:
        return _models_by_segment(results, segments, metrics, title, note)
    rows: list[Row] = [
        [
            segment.segment,
            *(Figure(f"{n:,}") for n in (segment.rows, segment.events) if n is not None),
            *(_in_segment(results, segment, metric)[0] for metric in metrics),
        ]
        for segment in segments
    ]
    counted = ["Rows"] if evidence.events is None else ["Rows", "Events"]
    header = [column or "Segment", *counted, *(METRICS[metric].title for metric in metrics)]
    return ReportTable(title, header, rows, note)


def _models_by_segment(
    results: Lookup, segments: Sequence[Segment], metrics: Sequence[str], title: str, note: str
) -> ReportTable:
    """Put what the models share in each segment's heading, and the deciding metric first."""
    metrics = [m for m in dict.fromkeys([results.deciding_metric, *metrics]) if m != "event_rate"]
    rows: list[Row] = []
    headings = {}
    for segment in segments:
        heading = f"{segment.segment}: {plural(segment.rows, 'row')}"
        if segment.events is not None:
            rate = _in_segment(results, segment, "event_rate")[0]
            heading += f", {plural(segment.events, 'event')} (event rate {rate})"
        headings[len(rows)] = heading
        columns = (_in_segment(results, segment, metric) for metric in metrics)
        rows += zip(results.models, *columns, strict=True)
    header = ["Model", *(METRICS[metric].title for metric in metrics)]
    return ReportTable(title, header, rows, note, headings)


def _in_segment(results: Lookup, segment: Segment, metric: str) -> list[Figure]:
    """Return each model's figure for a segment, with the best marked."""
    known = {e.model: e for e in segment.estimates if e.metric == metric}
    estimates = [known.get(model, Estimate(model, metric, None)) for model in results.models]
    best = best_models(estimates)
    return [_figure(estimate, estimate.model in best) for estimate in estimates]


def _measurable(results: Lookup, metrics: Iterable[str]) -> list[str]:
    """Leave out the metrics at the threshold if no model has a threshold."""
    has_threshold = not all(map(results.lacks_threshold, results.models))
    return [m for m in metrics if has_threshold or METRICS[m].family != "threshold"]


def origin_table(evidence: Evidence) -> ReportTable:
    """Return the record of how the model was made."""
    rows = [
        (key.replace("_", " ").capitalize(), value) for key, value in origin_of(evidence).items()
    ]
    made = "the latest period's model" if evidence.subject == "backtest" else "it"
    return ReportTable(f"How {made} was made", (), rows)


def _metric_row(results: Lookup, metric: str) -> list[str | Figure]:
    about, first = METRICS[metric], results.estimate(metric, results.models[0])
    reasons = dict.fromkeys(results.estimate(metric, model).reason for model in results.models)
    meaning = " ".join([about.meaning, *(f"Undefined: {reason}." for reason in reasons if reason)])
    if len(results.models) > 1:
        return [about.title, *_across_models(results, metric), meaning]
    figure = _figure(first)
    return [about.title, Figure(figure.text), Figure(figure.detail), meaning]


def _across_models(results: Lookup, metric: str) -> list[Figure]:
    best = results.best(metric)
    return [_figure(results.estimate(metric, model), model in best) for model in results.models]


def _figure(estimate: Estimate, best: bool = False) -> Figure:
    return Figure(
        numbers.metric_value(estimate.metric, estimate.estimate),
        numbers.interval(estimate.metric, estimate.lower, estimate.upper),
        best,
    )
