"""Serve: check the models, and prepare their store, before any worker scores a record."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from rarecast._core.cloud.address import location
from rarecast._core.column import Column
from rarecast._core.errors import DataError, UsageError
from rarecast._core.finding import Finding
from rarecast._findings.history import HISTORY_SHORT
from rarecast._findings.models import option_ignored
from rarecast._findings.refusals import Allowed, enforce
from rarecast._findings.rules import SERVED_WITHOUT_RIVALS
from rarecast._history.live.entities import checked_history
from rarecast._history.live.related import related_findings
from rarecast._history.related.joins import lookup_in
from rarecast._history.related.relations import naming_the_table, related_table
from rarecast._history.scoring import naming_the_history
from rarecast._model.model import FrozenModel
from rarecast._online.deployment import Deployment, Served, checked_blocks, needs_store
from rarecast._online.filling import fill, signature
from rarecast._online.layout import (
    TableColumns,
    fitted_layout,
    names_for,
    remembered_columns,
    tables_of,
    with_columns,
)
from rarecast._online.memory import lookups_in, stored_table
from rarecast._online.records import RawRecord, Scalar
from rarecast._online.scorer import OnlineScorer
from rarecast._scoring.inputs import joined_history, unknown_tables
from rarecast._storage.archive import load_model
from rarecast._storage.pickles import model_digest
from rarecast._store.format import RECORDS, Layout
from rarecast._store.store import Store
from rarecast._tables.names import listed, quoted
from rarecast._tables.table import Table, open_table

_BATCH = 64  # enough rows for the kernels that long requests use
_FILL_SECONDS = 3600  # how long to wait at the start for another service that fills the store


@dataclass(frozen=True)
class Settings:
    """How a service was started, which is all that a reload needs. It pickles."""

    model: str
    store: str | None = field(default=None, repr=False)
    id: str | None = None
    shadow: str | None = None
    blocks: Sequence[str] = ()
    audit: float | None = None
    allow: Allowed = frozenset()
    open_related: Callable[[], Mapping[str, Table | None]] = dict


def start(settings: Settings, history: Table | None) -> tuple[Settings, Deployment, list[Finding]]:
    """Make or open the store, and add the files to it. Return the settings with its address."""
    served = _served(settings.model)
    model = served.artifact.model
    if settings.store is None and (
        needs_store(model) or settings.shadow or settings.blocks or settings.id
    ):
        settings = replace(settings, store=_beside(settings.model))
    if history and history.store:
        raise UsageError("--history is a store, whose decisions would be lost. Give it as --store.")
    deployment = _deployment(settings, served)
    given = _holder(settings.open_related(), settings.allow)
    findings = unknown_tables([artifact.model for artifact in deployment.artifacts], given)
    if model.decision.competes and SERVED_WITHOUT_RIVALS.code not in settings.allow:
        findings.append(SERVED_WITHOUT_RIVALS(rule=model.decision.rule))
    if settings.store is None:
        if history:
            findings.append(option_ignored("history", "the model has no history features"))
        return settings, replace(deployment, lookups=lookups_in(model, given)), findings
    files = {**given.related, **({RECORDS: history.allowing(settings.allow)} if history else {})}
    with closing(Store(settings.store, _FILL_SECONDS)) as store:
        store.create()
        return settings, deployment, findings + _prepare(store, deployment, files)


def reload(settings: Settings) -> Deployment:
    """Read the models again, and fit the store's layout to them."""
    deployment = _deployment(settings, _served(settings.model))
    if settings.store is not None:
        with closing(Store(settings.store)) as store:
            _prepare(store, deployment, {})
        return deployment
    if needs_store(deployment.model):
        raise UsageError("The new model needs a store, and the service has none. Restart it.")
    given = _holder(settings.open_related(), settings.allow)
    return replace(deployment, lookups=lookups_in(deployment.model, given))


def _served(path: str) -> Served:
    artifact = load_model(path)
    return Served.of(artifact, model_digest(artifact.model))


def _deployment(settings: Settings, served: Served) -> Deployment:
    blocks = checked_blocks(served.artifact.model, settings.blocks, settings.audit)
    shadow = _served(settings.shadow) if settings.shadow else None
    return Deployment(
        served, settings.allow, settings.store, settings.id, shadow, blocks, settings.audit
    )


def _beside(model: str) -> str:
    if not (isinstance(path := location(model), Path) and path.is_file()):
        raise UsageError("The store cannot be put beside this model. Name its place with --store.")
    return str(path.with_name(f"{path.name.removesuffix('.rarecast')}.store"))


def _holder(related: Mapping[str, Table | None], allow: Allowed) -> Table:
    """Return a table that only holds related tables."""
    return open_table({"none": []}).allowing(allow).with_related(related)


def _prepare(
    store: Store, deployment: Deployment, files: Mapping[str, Table | None]
) -> list[Finding]:
    """Fit the layout and add any files, in one transaction, so that a refusal changes nothing."""
    artifacts, findings = deployment.artifacts, list[Finding]()
    tables = tables_of(artifacts[-1]) | tables_of(artifacts[0])
    with store.locked():
        layout = fitted_layout(store.layout(), artifacts, deployment.id, store.name)
        for source in (name for name in [*tables][::-1] if name in files):  # the records come last
            table = files[source] or open_table({c.name: [] for c in tables[source].read})
            if (signed := signature(table)) is None or signed != layout.filled_from.get(source):
                layout, found = _filled(store, layout, deployment, source, table, tables[source])
                findings += found
        for artifact in artifacts:
            layout = _with_remembered(store, layout, artifact.model, tables)
        names = filter(None, [layout.id, layout.time.name if layout.time else None, layout.weight])
        store.set_layout(with_columns(layout, RECORDS, names, tables[RECORDS].read))
    return findings


def _filled(
    store: Store,
    layout: Layout,
    deployment: Deployment,
    source: str,
    table: Table,
    known: TableColumns,
) -> tuple[Layout, list[Finding]]:
    """Check a file as the model in use will read it, and add it to the store."""
    model, spec, allow = deployment.model, deployment.model.history, deployment.allow
    findings, counts = list(table.findings), None
    if source != RECORDS:
        given = _holder({source: table}, allow)
        for join in (join for join in model.joins if join.name == source):
            lookup_in(given, join, model.joined_columns.get(source, ()))
        for kept in (kept for kept in (spec.kept_tables if spec else ()) if kept.name == source):
            assert spec is not None
            findings += related_findings(spec, kept, given)
    elif spec and spec.features:
        joins = [join.name for join in model.joins if join.name in layout.columns]
        given = _holder({name: stored_table(store, layout, name) for name in joins}, allow)
        counts, found = checked_history(spec, model.classes, joined_history(model, table, given))
        findings += found
    findings = enforce(findings, allow)
    with naming_the_history() if source == RECORDS else naming_the_table(source):
        return fill(store, layout, source, table.allowing(allow), known, counts), findings


def _with_remembered(
    store: Store, layout: Layout, model: FrozenModel, tables: Mapping[str, TableColumns]
) -> Layout:
    """Give the layout the columns that a model remembers. Refuse stored rows that lack them."""
    for source, columns in remembered_columns(model).items():
        if source != RECORDS and source not in layout.columns:
            related_table(_holder({}, frozenset()), source, ())
        names = list(dict.fromkeys(column.name for column in columns))
        absent = [key for key, name in names_for(layout, source, names).items() if name is None]
        if absent and store.has_rows(source):
            rows = f"rows of {quoted(source)}" if source else "records"
            raise DataError(
                f"The {rows} in the store {store.name} lack {listed(absent)}, which the model "
                "looks back on. Train it on the store, or give it a new one (--store)."
            )
        layout = with_columns(layout, source, names, [*tables[source].read, *columns])
    return layout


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
        column.name: _example(column) for column in scorer.as_sent(scorer.reader).columns
    }
    for records in (1, 2, _BATCH):
        for reasons, adverse in ((0, False), (1, False), (1, True)):
            scorer.score([record] * records, reasons, [], adverse)


def _example(column: Column) -> Scalar:
    date = "2000-01-01 12:00"
    return {"date": date, "time": "12:00", "category": "a", "text": "some words"}.get(
        column.kind, 1.25
    )
