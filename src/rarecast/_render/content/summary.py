"""What a report holds without its charts: in short for a terminal or a notebook, or in full."""

from rarecast._render.content import at_risk, bands, money, periods, segments, tables, validation
from rarecast._render.content.answer import answer
from rarecast._render.content.blocks import Answer, ReportTable
from rarecast._render.content.lookup import Lookup
from rarecast._render.content.monitoring import tables as monitoring_tables
from rarecast._render.content.monitoring.answer import monitoring_answer
from rarecast._render.content.monitoring.periods import MonitoredPeriods


def summary(results: Lookup) -> tuple[Answer, list[ReportTable]]:
    """Return the opening and the main tables."""
    if results.evidence.monitoring:
        return _monitoring(results, periods.MAX_IN_A_SUMMARY)
    return answer(results), [
        money.action_table(results),
        money.saving_table(results),
        tables.main_table(results),
        tables.overlap_table(results),
        *periods.period_tables(results, periods.MAX_IN_A_SUMMARY),
        tables.segment_table(results),
        segments.gap_table(results),
    ]


def in_full(results: Lookup) -> tuple[Answer, list[ReportTable]]:
    """Return the opening and every table."""
    if results.evidence.monitoring:
        return _monitoring(results, periods.MAX_ON_A_PAGE)
    is_classification = results.evidence.task == "classification"
    return answer(results), [
        *([tables.main_table(results)] if len(results.models) > 1 else []),
        tables.overlap_table(results),
        *periods.period_tables(results),
        *([tables.confusion_table(results)] if is_classification else []),
        money.action_table(results),
        money.saving_table(results),
        money.cost_table(results),
        *tables.metric_tables(results),
        tables.difference_table(results),
        bands.band_table(results),
        *at_risk.count_tables(results),
        tables.segment_table(results),
        *segments.disparity_tables(results),
        tables.origin_table(results.evidence),
        *validation.as_tables(results),
    ]


def _monitoring(results: Lookup, most: int) -> tuple[Answer, list[ReportTable]]:
    monitored = MonitoredPeriods(results.evidence)
    return monitoring_answer(monitored), [
        monitoring_tables.rates_table(monitored, most),
        monitoring_tables.counts_table(monitored, most),
        monitoring_tables.actions_table(monitored, most),
        monitoring_tables.drift_table(monitored, most),
        ReportTable("About the expected figures", (), monitoring_tables.ASSUMPTIONS),
    ]
