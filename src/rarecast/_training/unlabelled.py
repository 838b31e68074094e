"""What a new model shows of the rows that it could not learn from, as they have no outcome."""

from dataclasses import replace
from functools import partial

import numpy as np

from rarecast._core.arrays import Floats
from rarecast._core.finding import Finding
from rarecast._core.hashing import draw
from rarecast._core.text import plural
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.survey import Survey
from rarecast._findings.labels import BLOCKED_UNKNOWN, LABELS_CHOSEN, RISKIEST_UNLABELLED
from rarecast._history.extension import ANY_TIME
from rarecast._model.model import FrozenModel
from rarecast._rows.targets import TargetReader
from rarecast._scan import Collector, scan
from rarecast._scoring.scorer import EncodedBatch, ModelScorer
from rarecast._scoring.selection import MIN_UNLABELLED, LabelsByRisk

_DESCRIBED_ROWS = 5000
_MOST, _FEW = 0.9, 0.5  # a range that describes them holds most of them, and few of the others


def unlabelled_findings(survey: Survey, data: PreparedData, model: FrozenModel) -> list[Finding]:
    """Refuse a table whose labels were chosen by risk. Describe any unknown blocked rows."""
    reader, findings = data.table.reader, []
    blocks = reader.blocks if reader.blocks and reader.blocks.are_unknown else None
    if not (survey.has_gaps or blocks):
        return []
    times = survey.profile.targets.time
    until = np.inf if times is None else times.max()
    by_risk, unknown = LabelsByRisk.collector(reader, reader.roles.time, until), None
    if blocks:
        sample = partial(_unknown_rows, reader, _DESCRIBED_ROWS / blocks.unlogged)
        unknown = Collector(sample, np.concatenate)
    scorer = ModelScorer(model, tuple(model.schema.columns), frozenset(), (), ANY_TIME, ())
    every_row = replace(data.table, skips_rows=False, strict=False).scored(scorer)
    results = scan(every_row, by_risk, unknown, stage="Checking the unlabelled rows")
    if shares := results[by_risk].riskiest_unlabelled():
        place = {"table": data.table.name, "target": reader.roles.target.name}
        findings.append(RISKIEST_UNLABELLED(**place, top=shares[0], rest=shares[1]))
    elif results[by_risk].are_riskier:
        findings.append(LABELS_CHOSEN(table=data.table.name))
    if blocks and unknown:
        rows = plural(blocks.unlogged, "blocked row")
        findings.append(BLOCKED_UNKNOWN(rows=rows, trait=_trait(data, results[unknown])))
    return findings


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
