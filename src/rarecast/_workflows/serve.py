"""Serve: prepare a model and its history once, to score records as they arrive."""

from collections.abc import Mapping

from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.runner import Threads, thread_count
from rarecast._findings.history import HISTORY_SHORT
from rarecast._findings.models import option_ignored
from rarecast._findings.refusals import Allowed, enforce
from rarecast._findings.rules import SERVED_WITHOUT_RIVALS
from rarecast._history.index import HistoryIndex
from rarecast._history.related.joins import lookup_in
from rarecast._history.related.scoring import RelatedIndex
from rarecast._model.model import FrozenModel
from rarecast._scoring.inputs import joined_history, unknown_tables
from rarecast._scoring.online import OnlineScorer
from rarecast._scoring.records import RawRecord, Scalar
from rarecast._tables.table import Table, open_table

_BATCH = 64  # enough rows for the kernels that long requests use


def online_scorer(
    model: FrozenModel,
    history: Table | None,
    allow: Allowed = frozenset(),
    related: Mapping[str, Table | None] | None = None,
) -> tuple[OnlineScorer, list[Finding]]:
    """Index the history and the related tables, and return the scorer with the findings."""
    spec, threads = model.history, Threads(thread_count(None))
    columns = [
        *model.given_columns,
        *((*spec.label_columns, *spec.of_earlier_rows) if spec else ()),
    ]
    empty = open_table({c.name: [] for c in columns}).allowing(allow).with_related(related or {})
    findings = unknown_tables([model], empty)
    if model.decision.competes and SERVED_WITHOUT_RIVALS.code not in allow:
        findings.append(SERVED_WITHOUT_RIVALS(rule=model.decision.rule))
    needed = model.joined_columns
    lookups = [lookup_in(empty, j, needed[j.name]) for j in model.joins if j.name in needed]
    if spec is None:
        if history:
            findings.append(option_ignored("history", "the model has no entities"))
        return OnlineScorer(model, None, False, allow, lookups), findings
    table = joined_history(model, history or empty, empty)
    index = HistoryIndex(spec, model.columns, model.classes, table, threads)
    indexes = [RelatedIndex(spec, kept, empty, threads) for kept in spec.kept_tables]
    findings += enforce([*index.findings, *(f for of in indexes for f in of.findings)], allow)
    return OnlineScorer(model, index, history is not None, allow, lookups, indexes), findings


def warm_up(scorer: OnlineScorer) -> None:
    """Score requests of every shape, so that no real one waits for a kernel to be compiled."""
    # No history covers these records, and the model does not know their values or zone.
    for code in (
        HISTORY_SHORT.code,
        "newly-missing",
        "out-of-range",
        "unseen-category",
        "time-zone-changed",
    ):
        scorer = scorer.allowing(code)
    record: RawRecord = {
        column.name: _example(column)
        for column in scorer.as_sent(scorer.reader).columns
        if not scorer.model.history or column not in scorer.model.history.label_columns
    }
    for records in (1, 2, _BATCH):
        for reasons, adverse in ((0, False), (1, False), (1, True)):
            scorer.score([record] * records, reasons, [], adverse)


def _example(column: Column) -> Scalar:
    date = "2000-01-01 12:00"
    return {"date": date, "time": "12:00", "text": "some words"}.get(column.kind, 1.25)
