"""What a new model shows of the rows that it could not learn from, as they have no outcome."""

from dataclasses import replace
from functools import partial

import numpy as np

from rarecast._core.arrays import Bools, Floats
from rarecast._core.finding import Finding
from rarecast._core.hashing import draw
from rarecast._core.odds import sigmoid
from rarecast._core.text import plural
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.sample import Sample
from rarecast._dataset.survey import Survey
from rarecast._findings.labels import BLOCKED_UNKNOWN, LABELS_CHOSEN, RISKIEST_UNLABELLED
from rarecast._history.extension import ANY_TIME
from rarecast._learners.base import Learner
from rarecast._model.model import FrozenModel
from rarecast._rows.targets import TargetReader
from rarecast._scan import Collector, scan
from rarecast._scoring.scorer import EncodedBatch, ModelScorer
from rarecast._scoring.selection import MIN_UNLABELLED, LabelsByRisk, audit_findings
from rarecast._training.features.selection import base_spec
from rarecast._training.pilot import fit_pilot

_DESCRIBED_ROWS = 5000
_MOST, _FEW = 0.9, 0.5  # a range that describes them holds most of them, and few of the others
_MIN_IN_EACH_HALF = 10  # of a pilot's rows: the events, and the empty labels
_ONLY_EVENTS = 0.8  # a share of some written labels


def unlabelled_findings(survey: Survey, data: PreparedData, model: FrozenModel) -> list[Finding]:
    """Refuse labels chosen by risk, and an unfair audit. Describe unknown blocked rows."""
    scorer = ModelScorer(model, tuple(model.schema.columns), frozenset(), (), ANY_TIME, ())
    reader, findings = data.table.reader, audit_findings(data.table, scorer)
    blocks = reader.blocks if reader.blocks and reader.blocks.are_unknown else None
    if not (survey.has_gaps or blocks):
        return findings
    times = survey.profile.targets.time
    until = np.inf if times is None else times.max()
    by_risk, unknown = LabelsByRisk.collector(reader, reader.roles.time, until), None
    if blocks:
        sample = partial(_unknown_rows, reader, _DESCRIBED_ROWS / blocks.unlogged)
        unknown = Collector(sample, np.concatenate)
    every_row = replace(data.table, skips_rows=False, strict=False).scored(scorer)
    results = scan(every_row, by_risk, unknown, stage="Checking the unlabelled rows")
    if survey.has_gaps and (
        shares := results[by_risk].riskiest_unlabelled() or _riskiest_empty(data)
    ):
        place = {"table": data.table.name, "target": reader.roles.target.name}
        findings.append(RISKIEST_UNLABELLED(**place, top=shares[0], rest=shares[1]))
    elif results[by_risk].are_riskier:
        findings.append(LABELS_CHOSEN(table=data.table.name))
    if blocks and unknown:
        rows = plural(blocks.unlogged, "blocked row")
        findings.append(BLOCKED_UNKNOWN(rows=rows, trait=_trait(data, results[unknown])))
    return findings


def _riskiest_empty(data: PreparedData) -> tuple[float, float] | None:
    """Return the shares of empty labels among the riskiest rows and the rest, if far apart.

    With label times an empty label is a non-event, so trees learn that such rows are safe. The
    risks therefore come from a pilot that is fitted to the written labels alone.
    """
    sample, targets = data.uniform_sample, data.uniform_sample.targets
    if targets.is_empty is None or targets.time is None:
        return None
    # A non-event may get its label only when its case is closed, so later rows show nothing.
    last = targets.time[~(targets.event | targets.is_empty)].max(initial=-np.inf)
    sample, is_empty = sample.take(targets.time <= last), targets.is_empty[targets.time <= last]
    event, rows = sample.targets.event, sample.rows_represented()
    fewest = min(np.bincount(sample.fold_ids % 2, marks, 2).min() for marks in (event, is_empty))
    if fewest < _MIN_IN_EACH_HALF or 2 * (rows @ is_empty) >= rows.sum():
        return None
    risk = _pilot_log_odds(data, sample, ~is_empty)
    by_risk = LabelsByRisk.of(risk, sigmoid(risk), np.zeros_like(is_empty), is_empty, rows)
    if (shares := by_risk.riskiest_unlabelled()) is None:
        return None
    # Where only the events are written, as by one source of several, empty does mean no event.
    relabelled = replace(sample, targets=replace(sample.targets, event=is_empty, reported=None))
    emptiness = _pilot_log_odds(data, replace(relabelled, uniform_rate=1.0), ~event)
    alike = rows * (~is_empty & (emptiness >= np.quantile(emptiness[is_empty], 1 - _MOST)))
    return None if alike @ event > _ONLY_EVENTS * alike.sum() else shares


def _pilot_log_odds(data: PreparedData, sample: Sample, fitted: Bools) -> Floats:
    """Fit a pilot to some of a sample's rows, and score all of them out of fold."""
    spec = base_spec(data, Learner.max_levels)
    pilot = fit_pilot(replace(data, uniform_sample=sample.take(fitted)), spec)
    return pilot.model.log_odds(sample.matrix, sample.fold_ids)


def _unknown_rows(reader: TargetReader, keep_rate: float, rows: EncodedBatch) -> Floats:
    cells, is_kept = reader.cells(rows.batch), draw(0, "checks", rows.targets.position) < keep_rate
    return rows.encoded.inputs[cells.blocked & np.isnan(cells.logged) & is_kept]


def _trait(data: PreparedData, unknown: Floats) -> str:
    """Name the column that best sets these rows apart. A category's values may be personal."""
    others, traits = data.mapping_rows.matrix, []
    for j, column in enumerate(data.schema.columns if len(unknown) >= MIN_UNLABELLED else ()):
        values = unknown[:, j][~np.isnan(unknown[:, j])]
        if column.kind not in ("number", "category") or len(values) < _MOST * len(unknown):
            continue
        low, high = np.quantile(values, [(1 - _MOST) / 2, (1 + _MOST) / 2], method="nearest")
        is_alike = (low <= others[:, j]) & (others[:, j] <= high)
        words = f'most have "{column.name}" from {low:,.3g} to {high:,.3g}'
        if column.kind == "category":
            is_alike = np.isin(others[:, j], values)
            words = f'they are of a few values of "{column.name}"'
        traits.append((is_alike.mean(), words))
    share, words = min(traits, default=(1.0, ""))
    return words if share < _FEW else ""
