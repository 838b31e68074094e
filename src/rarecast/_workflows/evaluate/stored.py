"""Evaluating the scores that a store has logged, with its late labels, blocks and audit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec import structs

from rarecast._assessment.roles import maturity_of
from rarecast._assessment.stores import records_to_judge
from rarecast._calibration.calibration_map import CalibrationMap
from rarecast._core.column import Column
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.odds import logit
from rarecast._core.runner import Threads, silent
from rarecast._evaluation.results import Labelling
from rarecast._findings.refusals import enforce
from rarecast._roles.stores import refuse_times_at_risk
from rarecast._rows.bound import BoundTable, Rows, ScoredBatch
from rarecast._rows.labels import count_labels
from rarecast._rows.observation import observe
from rarecast._rows.targets import TargetReader, Targets
from rarecast._scan import Collector, collect
from rarecast._scoring.collectors import labelling_of
from rarecast._tables.names import listed
from rarecast._tables.store.selection import StoreRows
from rarecast._tables.table import Table
from rarecast._thresholds.rules import Rule

_SUREST = 1e-12


class JudgedRecords(NamedTuple):
    """The records that count, with their labels and weights for each column."""

    table: Table
    targets: dict[str, Targets]
    labelling: Labelling
    findings: list[Finding]


def judged_records(
    store: StoreRows,
    probability: Sequence[str],
    prediction: Sequence[str],
    weight: str | None,
    rule: Rule,
) -> JudgedRecords:
    """Read the records that have a value in every column, as for a saved model."""
    whole, runner, classes = store.table, Threads(), store.columns.layout.classes
    refuse_times_at_risk(whole.name, None, classes.others == "non-events")
    # The model in use flagged its audited records, and only the audit let them through.
    store = store.with_value(
        store.columns.names["prediction"], store.flags("audited") & store.served, classes.positive
    )
    kept, names = store.served, [*probability, *prediction]
    for name in names:
        kept = kept & store.cells(name).is_not_null().to_numpy()
    if not kept.any():
        raise DataError(
            f"The store {whole.name} has no record with a value in each of {listed(names)}. "
            "A challenger's columns are filled while the service runs with --shadow."
        )
    cause = "they came from a file, or lack one of the scores"
    table = records_to_judge(store, kept, cause, (), None, runner)
    assert table.roles is not None
    weights = Column(table.find(weight), "number") if weight else None
    roles = structs.replace(table.roles, weight=weights)
    maturity = maturity_of(roles, roles.time, table, whole, runner)
    observed = observe(table, roles, classes, maturity, runner, time=roles.time)
    roles = roles if maturity else structs.replace(roles, time=None)
    reader = TargetReader(roles, classes, (), observed.maturity, blocks=observed.blocks).judging()
    counts = count_labels(table, roles, runner, reader.maturity)
    findings = [*enforce(counts.findings, table.allow), *observed.findings]
    if not counts.rows:
        raise DataError(f"The store {whole.name} has no label for these records. Send some first.")
    bound = BoundTable(table.name, counts.parts, reader, runner, silent)
    ranked_by = dict.fromkeys(prediction, store.columns.names["probability"])
    targets = {name: _targets(bound, table.find(ranked_by.get(name, name))) for name in names}
    rows = StoreRows.of(table)
    assert rows is not None
    counted = rows.only(np.isin(np.arange(len(rows.numbers)), targets[names[0]].position))
    return JudgedRecords(counted.table, targets, labelling_of(reader, rule), findings)


def _targets(bound: BoundTable, scores: str) -> Targets:
    collector: Collector[ScoredBatch, Targets] = Collector(
        lambda rows: rows.targets, Targets.concatenate
    )
    return collect(bound.scored(_LoggedScores([Column(scores, "number")])), collector)


@dataclass(frozen=True)
class _LoggedScores:
    """A scorer that reads its probabilities from one column."""

    columns: Sequence[Column]

    def __call__(self, rows: Rows) -> ScoredBatch:
        scores = rows.batch.frame[self.columns[0].name].fill_null(0).to_numpy()
        log_odds = logit(scores.clip(_SUREST, 1 - _SUREST))
        return ScoredBatch(rows.whole, rows.start, rows.targets, log_odds, CalibrationMap(), None)
