"""A report as one self-contained HTML file."""

from typing import Any

from msgspec import structs

from rarecast import __version__
from rarecast._assessment.checks import asked_rule
from rarecast._evaluation.curves import available_curves, curve
from rarecast._evaluation.results import Evidence
from rarecast._render.charts.decisions import threshold_axis
from rarecast._render.charts.drawing import drawing, monitoring_drawing, shape_drawings
from rarecast._render.charts.monitoring import monitored_panels
from rarecast._render.charts.style import MAX_MODELS
from rarecast._render.charts.timeline import panels_of
from rarecast._render.content import (
    at_risk,
    bands,
    money,
    numbers,
    periods,
    segments,
    tables,
    validation,
)
from rarecast._render.content.answer import answer
from rarecast._render.content.blocks import Figure, ReportTable, Row
from rarecast._render.content.lookup import Lookup
from rarecast._render.content.monitoring import strips
from rarecast._render.content.monitoring import tables as monitoring_tables
from rarecast._render.content.monitoring.answer import monitoring_answer
from rarecast._render.content.monitoring.periods import MonitoredPeriods
from rarecast._render.content.numbers import period_noun
from rarecast._render.content.rules import rule_words
from rarecast._render.html import render
from rarecast._render.offers import instructions
from rarecast._render.slider import MARKED, slider_stops


def report_page(evidence: Evidence) -> str:
    """Return the page. Its size depends on the number of models, not of rows."""
    if evidence.monitoring:
        return _monitoring_page(evidence)
    results = Lookup(evidence)
    charted = _charted(results)
    drawings = {name: drawing(charted, name) for name in _chart_names(charted)}
    urgent = [finding for finding in evidence.findings if finding.level == "warning"]
    has_slider = evidence.task == "classification" and results.has_threshold_to_move
    return render(
        "page.html",
        title=": ".join(filter(None, [_title(results), evidence.provenance.target])),
        version=__version__,
        answer=answer(results),
        warnings=urgent,
        notes=[finding for finding in evidence.findings if finding not in urgent],
        models=results.models,
        uncharted=len(results.models) - len(charted.models),
        confidence=results.confidence,
        compares_strategies=results.compares_strategies,
        charts=drawings,
        by_share=threshold_axis(charted) == "flag_rate",
        slider=_slider(charted, drawings) if has_slider else None,
        lead=results.lead,
        is_backtest=results.is_backtest,
        fixed=None if results.has_threshold_to_move else _fixed_decisions(results),
        periods=periods.period_tables(results),
        period=period_noun(evidence.timeline.every if evidence.timeline else None),
        weighted=any(scored.weight is not None for scored in evidence.curves.scored.values()),
        main=tables.main_table(results),
        decisions=tables.confusion_table(results) if evidence.task == "classification" else None,
        actions=money.action_table(results),
        savings=money.saving_table(results),
        costs=money.cost_table(results),
        bins=_bin_table(charted) if "reliability" in drawings else None,
        metrics=tables.metric_tables(results),
        overlaps=tables.overlap_table(results),
        differences=tables.difference_table(results),
        segments=tables.segment_table(charted),
        disparities=segments.disparity_tables(results),
        bands=bands.band_table(results) if "bands" in drawings else None,
        count_tables=at_risk.count_tables(results),
        validation=validation.section(results),
        explanation=evidence.explanation,
        shapes=shape_drawings(evidence.explanation),
        origin=tables.origin_table(evidence),
    )


def _monitoring_page(evidence: Evidence) -> str:
    periods, has_delays = MonitoredPeriods(evidence), "delays" in available_curves(evidence)
    delays = {"delays": drawing(Lookup(evidence), "delays")} if has_delays else {}
    return render(
        "monitoring.html",
        title=": ".join(filter(None, ["Monitoring", evidence.provenance.target])),
        version=__version__,
        confidence="95%",
        answer=monitoring_answer(periods),
        warnings=[finding for finding in evidence.findings if finding.level == "warning"],
        notes=[finding for finding in evidence.findings if finding.level == "info"],
        period=periods.noun,
        checks=strips.of_checks(periods),
        columns=strips.of_columns(periods),
        axis=strips.axis(periods),
        charts={name: monitoring_drawing(periods, name) for name in monitored_panels(periods)}
        | delays,
        rates=monitoring_tables.rates_table(periods),
        counts=monitoring_tables.counts_table(periods),
        actions=monitoring_tables.actions_table(periods),
        drift=monitoring_tables.drift_table(periods),
        assumptions=monitoring_tables.ASSUMPTIONS,
    )


def _title(results: Lookup) -> str:
    if results.is_backtest:
        return "Back-test"
    if results.compares_strategies:
        return "Strategies compared"
    if len(results.models) > 1:
        return "Models compared"
    if results.evidence.task == "regression":
        return "Regression report"
    return "Evaluation report" if results.evidence.basis == "given" else "Model report"


def _charted(results: Lookup) -> Lookup:
    """Keep only as many models as there are distinct colours, including the leading one."""
    kept = list(dict.fromkeys([results.lead, *results.models]))[:MAX_MODELS]
    evidence, curves = results.evidence, results.evidence.curves
    curves = structs.replace(
        curves,
        scored={model: scored for model, scored in curves.scored.items() if model in kept},
        pairs={model: pairs for model, pairs in curves.pairs.items() if model in kept},
    )
    estimates = tuple(estimate for estimate in evidence.estimates if estimate.model in kept)
    return Lookup(structs.replace(evidence, estimates=estimates, curves=curves))


def _chart_names(results: Lookup) -> list[str]:
    names = list(available_curves(results.evidence))
    if results.evidence.task == "regression":
        return names
    if all(results.value("roc_auc", model) is None for model in results.models):
        names = [name for name in names if name == "importance"]  # labels, or a single class
    if not results.has_threshold_to_move:
        names = [name for name in names if name not in ("thresholds", "net_benefit", "roc")]
    names = [name for name in names if name != "histogram" or "reliability" not in names]
    return names + panels_of(results)


def _fixed_decisions(results: Lookup) -> dict[str, Any]:
    """Return what the page shows in place of the slider."""
    known = [m for m in ("tp", "fp", "fn", "tn") if results.value(m) is not None]
    return {
        "counts": {metric: results.shown(metric) for metric in known},
        "rates": {metric: results.shown(metric) for metric in ("precision", "recall")},
        "noun": rule_words(results).noun if len(results.models) == 1 else "rule",
        "alerts": numbers.count(sum(results.counts()[:2])),
        "note": rule_words(results).note(),
    }


def _slider(results: Lookup, drawings: dict[str, Any]) -> dict[str, Any]:
    models = slider_stops(results, drawings)
    lead = [model["name"] for model in models].index(results.lead)
    rule = asked_rule(results.evidence, next(iter(results.evidence.decisions.thresholds)))
    costs = rule.costs.errors if rule and rule.costs else ()
    cost = models[lead]["homeCost"]
    return {
        "data": {"models": models, "lead": lead},
        "movable": bool(drawings.keys() & MARKED),
        "now": models[lead]["text"][models[lead]["home"]],
        "cost": numbers.UNDEFINED if cost is None else numbers.amount(cost),
        "offers": [instructions(results, model["name"]) for model in models],
        "by_row": [bool(c.terms) for c in costs] or [False, False],
        "prices": ["" if c.terms or c.constant < 0 else f"{c.constant:.15g}" for c in costs]
        or ["", ""],
    }


def _bin_table(results: Lookup) -> ReportTable:
    bins = curve(results.evidence, "reliability").filter(kind="bin", model=results.lead)
    rows: list[Row] = [
        [
            numbers.percent(row["predicted"]),
            Figure(numbers.percent(row["observed"])),
            Figure(numbers.interval("event_rate", row["lower"], row["upper"])),
            Figure(f"{row['rows']:,}"),
            Figure(f"{row['events']:,}"),
        ]
        for row in bins.iter_rows(named=True)
    ]
    return ReportTable("", ["Predicted", "Observed", "Interval", "Rows", "Events"], rows)
