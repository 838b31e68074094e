"""Whether the rows that have labels were chosen by their risk, as alerts and blocked cases are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools, Floats
from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._findings.labels import AUDIT_PARTIAL, AUDITED_TOO_SAFE
from rarecast._roles.columns import times_of
from rarecast._rows.bound import BoundTable, ScoredBatch, Scorer
from rarecast._rows.targets import TargetReader
from rarecast._scan import Collector, scan

MIN_UNLABELLED = 20
_EDGES = np.arange(-12, 8, 0.1)  # of the bins of log-odds
# The riskiest rows lack their labels if this share of them do, this many times the share of the
# rest, and the unlabelled ones among them hold this share of all the expected events.
_MANY, _FAR_MORE, _WORTH = 0.25, 4, 0.03
# The unlabelled rows were passed over if they are this share of the rows, and the labelled ones
# have this many times their mean probability.
_SOME, _RISKIER = 0.1, 1.5
# An audit is not of the rows to block if over a third of its rows are below this quantile of the
# blocked rows' risks, and a fair audit would have as many there with less than this chance.
_SAFEST, _TOO_MANY, _BY_CHANCE = 0.05, 1 / 3, 1e-4
_MOSTLY_LOGGED = 0.9
_UNREACHED = 0.1  # of the blocked rows
_Marked = tuple[Floats, pl.DataFrame]  # the blocked and the audited rows: their risks, and cells


@dataclass(frozen=True)
class LabelsByRisk:
    """By bin of log-odds, riskiest first: the labelled rows, the unlabelled, and the unreported.

    An unreported row has an empty label, which with label times counts as a non-event.
    """

    rows: Floats
    expected: Floats  # the sum of their probabilities

    @classmethod
    def collector(
        cls, reader: TargetReader, time: Column | None, until: float
    ) -> "Collector[ScoredBatch, LabelsByRisk]":
        """Count every row that is not blocked, up to the time of the last label that counts."""
        summarise = partial(cls._of_batch, reader, time, until)
        return Collector(summarise, partial(reduce, add), [time] if time else [])

    @classmethod
    def _of_batch(
        cls, reader: TargetReader, time: Column | None, until: float, rows: ScoredBatch
    ) -> "LabelsByRisk":
        cells = reader.cells(rows.batch)
        is_due = ~cells.blocked & (times_of(rows.batch, time) <= until if time else True)
        return cls.of(rows.log_odds, rows.probability, ~cells.is_labelled, cells.unreported, is_due)

    @classmethod
    def of(
        cls,
        log_odds: Floats,
        probability: Floats,
        unlabelled: Bools,
        unreported: Bools,
        weight: Floats | Bools,
    ) -> "LabelsByRisk":
        """Count some rows, each as many times as its weight."""
        count = len(_EDGES) + 1
        place = count * (unlabelled + 2 * unreported) + len(_EDGES) - _EDGES.searchsorted(log_odds)
        sums = [np.bincount(place, weight * x, 3 * count) for x in (1.0, probability)]
        return cls(*np.array(sums, np.float64).reshape(2, 3, count))

    def __add__(self, other: "LabelsByRisk") -> "LabelsByRisk":
        return LabelsByRisk(self.rows + other.rows, self.expected + other.expected)

    @property
    def unlabelled(self) -> int:
        """The number of rows that should have had a label."""
        return int(self.rows[1].sum())

    @property
    def unreported(self) -> int:
        """The number of empty labels that count as non-events."""
        return int(self.rows[2].sum())

    def riskiest_unlabelled(self, least: int = MIN_UNLABELLED) -> tuple[float, float] | None:
        """Return the unlabelled shares of the riskiest rows and of the rest, if far apart.

        At ``least`` this many of the riskiest rows must lack their labels.
        """
        lacking, rows = np.cumsum(self.rows[1:].sum(axis=0)), np.cumsum(self.rows.sum(axis=0))
        top, rest = lacking / rows.clip(1), (lacking[-1] - lacking) / (rows[-1] - rows).clip(1)
        matters = np.cumsum(self.expected[1:].sum(axis=0)) > _WORTH * self.expected.sum()
        is_cut = matters & (lacking >= least) & (2 * rows < rows[-1])
        is_cut &= top >= np.maximum(_MANY, _FAR_MORE * rest)
        best = int(np.argmax(is_cut * (top - rest)))
        return (float(top[best]), float(rest[best])) if is_cut.any() else None

    @property
    def are_riskier(self) -> bool:
        """Whether the labelled rows were picked for their risk, as alerts are."""
        rows, expected = self.rows.sum(axis=1), self.expected.sum(axis=1)
        are_many = rows[1] >= max(MIN_UNLABELLED, _SOME * rows.sum())
        return bool(
            are_many and expected[::2].sum() * rows[1] > _RISKIER * expected[1] * rows[::2].sum()
        )

    @property
    def are_chosen(self) -> bool:
        """Whether the labelled rows are too unlike the others to stand for all."""
        return self.are_riskier or self.riskiest_unlabelled() is not None


def audit_findings(table: BoundTable, scorer: Scorer[ScoredBatch]) -> list[Finding]:
    """Refuse audited rows that cannot stand for the blocked rows."""
    reader = table.reader
    if not (reader.blocks and reader.blocks.audited and (column := reader.roles.labels.audited)):
        return []
    # A stretch of time with no audit hides outcomes, and is no fault of the audit.
    times = reader.roles.time, reader.maturity and reader.maturity.time
    read = [c for c in (*scorer.columns, *reader.costs) if c not in times]
    names = list(dict.fromkeys(c.name for c in read if c.kind in ("number", "category")))
    collector = Collector(partial(_blocked_and_audited, reader, names), _joined)
    every_row = replace(table, skips_rows=False, strict=False).scored(scorer)
    risks, cells = scan(every_row, collector, stage="Checking the audit")[collector]
    if findings := _too_safe_findings(table.name, column, risks):
        return findings
    for values in cells:
        if share := _share_never_audited(values, risks[:, 0] == 1, _BY_CHANCE / cells.width):
            return [AUDIT_PARTIAL(table=table.name, column=values.name, share=share)]
    return []


def _share_never_audited(values: pl.Series, audited: Bools, by_chance: float) -> float:
    """Return the largest share of the blocked rows at an end or a level that no audit reached.

    It is 0 if the share is small, or if a fair audit might have missed as many.
    """
    of_audited, of_blocked = (values.alias("value").filter(rows) for rows in (audited, ~audited))
    counts = [0 if of_audited.null_count() else of_blocked.null_count()]
    known, others = of_audited.drop_nulls(), of_blocked.drop_nulls()
    if values.dtype.is_numeric() and len(known):
        counts += [int((others < known.min()).sum()), int((others > known.max()).sum())]
    else:
        counts += others.filter(~others.is_in(known.implode())).unique_counts().to_list()
    share = max(counts) / max(len(of_blocked), 1)
    chance = (1 - max(counts) / len(values)) ** len(of_audited)
    return share if share > _UNREACHED and chance < by_chance else 0.0


def _too_safe_findings(table: str, column: Column, risks: Floats) -> list[Finding]:
    """Refuse audited rows that are far safer than the blocked rows.

    A row's risk is its logged probability or, if those are lacking, the model's.
    """
    audited, logged, probability = risks.T
    kinds = audited == 0, audited == 1
    has_logs = all(np.isfinite(logged[kind]).sum() >= _MOSTLY_LOGGED * kind.sum() for kind in kinds)
    risk = logged if has_logs else probability
    of_blocked, of_audited = (np.sort(risk[kind & np.isfinite(risk)]) for kind in kinds)
    if not len(of_blocked):
        return []
    rank = int(_SAFEST * len(of_blocked))
    safer = int(of_audited.searchsorted(of_blocked[rank]))
    if safer <= _TOO_MANY * len(of_audited):
        return []
    from scipy.stats import hypergeom

    # Fisher's exact test, on the rows of both kinds that are below that blocked row.
    rows = len(of_blocked) + len(of_audited)
    if hypergeom.sf(safer - 1, rows, len(of_audited), safer + rank) > _BY_CHANCE:
        return []
    return [AUDITED_TOO_SAFE(table=table, column=column.name, share=safer / len(of_audited))]


def _blocked_and_audited(reader: TargetReader, names: list[str], rows: ScoredBatch) -> _Marked:
    cells = reader.cells(rows.batch)
    columns = cells.audited.astype(np.float64), cells.logged, rows.probability
    marked = cells.blocked | cells.audited
    frame = pl.DataFrame([rows.batch.frame[name].filter(marked) for name in names])
    return np.column_stack(columns)[marked], frame


def _joined(parts: Sequence[_Marked]) -> _Marked:
    risks, frames = zip(*parts, strict=True)
    return np.concatenate(risks), pl.concat(frames)
