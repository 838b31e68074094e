"""One pass over a table that scores every row, and keeps a mergeable summary of each period."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add

import numpy as np
from msgspec import structs

from rarecast._core.arrays import Floats, Ints
from rarecast._core.column import Column
from rarecast._core.hashing import Hashes, draw
from rarecast._core.runner import Progress, Runner
from rarecast._drift.bins import BINS
from rarecast._drift.faults import rows_with
from rarecast._drift.input_issues import InputIssues
from rarecast._evaluation.overlap import with_counts
from rarecast._metrics.scores import Scored
from rarecast._model.model import FrozenModel
from rarecast._monitoring.expected import CostMoments, Moments
from rarecast._policies.policy import Policy, Tally
from rarecast._roles.at_risk import counts_in
from rarecast._roles.columns import times_of
from rarecast._roles.periods import PeriodSpan
from rarecast._rows.bound import BoundTable
from rarecast._rows.censoring import Censoring
from rarecast._rows.followed import CensoringPlan
from rarecast._rows.targets import TargetReader, Targets
from rarecast._rows.unreported import YoungRisks
from rarecast._scan import Collector, collect
from rarecast._scoring.at_risk import RowsAtRisk
from rarecast._scoring.collectors import ScoreAccumulator
from rarecast._scoring.scorer import EncodedBatch, ModelScorer
from rarecast._scoring.selection import LabelsByRisk
from rarecast._tables.table import Table

BUCKETS = 128  # clusters of rows are hashed into this many, enough to estimate a variance
SLICES = 16  # of a period; they are its clusters where the rows have no groups
_SAMPLE_ROWS, _SAMPLE_CELLS = 1000, 4_000_000  # the most in one period, and in all
_PART_SPACING = 2**40  # between the parts' positions, which must only be distinct and in order


@dataclass(frozen=True)
class PeriodSums:
    """Totals over all of a period's rows, with or without labels."""

    rows: int
    squared_weight: float
    everything: Moments
    flagged: Moments  # empty where rows compete, as a batch alone cannot decide
    cost: CostMoments  # where rows compete, as if none were flagged
    actions: Floats  # the weight of the rows that get each named action
    bins: Floats  # the weight in each bin of each column
    magnitudes: Floats  # for each column: the weighted count of non-zero numbers, and sum of logs
    # A sketch whose sum of squares estimates that of the clusters' sizes (Alon 1996).
    sketch: Floats
    buckets: Floats  # of the labelled rows: the weight of events, observed and expected
    labels: LabelsByRisk  # of the rows that are not blocked, up to the table's last label

    def __add__(self, other: "PeriodSums") -> "PeriodSums":
        return PeriodSums(*(value + getattr(other, name) for name, value in vars(self).items()))

    @property
    def effective_rows(self) -> float:
        """The number of independent rows that these are worth, if a group's rows move together."""
        return self.everything.weight**2 / max(
            float(self.sketch @ self.sketch), self.squared_weight
        )


@dataclass(frozen=True)
class PeriodSummary:
    """All that is kept of one period. The lists hold a piece for each batch."""

    sums: PeriodSums
    log_odds: list[Scored]  # of the labelled rows, as `evaluate` would keep them
    events: list[Hashes]
    sample: list[Floats]  # of the encoded rows, each with its time as a last column
    costs: list[dict[str, Floats]]  # of the same sample, by column; NaN where a cell is empty
    decisions: Tally | None  # where rows compete: among all the rows
    labelled_decisions: Tally | None
    positions: list[Ints]  # of the rows of `log_odds`, under a queue with costs
    at_risk: list[RowsAtRisk]  # the labelled rows, where they have times at risk


@dataclass(frozen=True)
class Summary:
    """The summaries of the periods that have rows, by their index."""

    periods: dict[int, PeriodSummary]
    issues: InputIssues
    untimed: int  # rows that have no time
    untimed_place: str | None  # where the first of those rows is, for a message


@dataclass(frozen=True)
class PeriodCollector:
    """Summarises scored rows by period. It pickles, to run wherever the parts are."""

    model: FrozenModel
    policy: Policy
    reader: TargetReader
    has_labels: bool
    time: Column
    spans: Sequence[PeriodSpan]
    risks: YoungRisks | None = None
    censoring: Censoring | None = None

    @cached_property
    def plan(self) -> CensoringPlan:
        """How to allow for any censoring: in each period apart."""
        rows, starts = sum(span.labelled for span in self.spans), [s.start for s in self.spans]
        return CensoringPlan(rows, self.time, period_starts=starts)

    def bound(self, table: Table, runner: Runner, progress: Progress) -> BoundTable:
        """Bind every row of a table, with or without a label."""
        parts = [(part, index * _PART_SPACING) for index, part in enumerate(table.parts)]
        return BoundTable(
            table.name, parts, self.reader, runner, progress, strict=False, skips_rows=False
        )

    def tally(
        self, table: Table, scorer: ModelScorer, runner: Runner, progress: Progress
    ) -> Summary:
        """Score and summarise every row, with or without a label."""
        bound = self.bound(table, runner, progress)
        labelled, settled = replace(bound, skips_rows=True), self
        if self.reader.delays:
            settled = replace(self, risks=labelled.young_risks(scorer))
        if self.reader.roles.follow_up and self.plan.rows:
            censoring = replace(labelled, censoring=self.plan).estimate_censoring(scorer)
            settled = replace(self, censoring=censoring)
        collector = Collector(settled._summarise, self._merge, [self.time, *self.policy.columns])
        return _with_one_scale(collect(bound.scored(scorer), collector, "Scoring"))

    def _summarise(self, rows: EncodedBatch) -> Summary:
        return _Periods(self, rows).summary()

    def accumulator(self, period: int) -> ScoreAccumulator:
        """Return what `evaluate` would collect this period's scores with."""
        return ScoreAccumulator.of(self.spans[period].labelled, self.reader, self.model)

    def _merge(self, summaries: Sequence[Summary]) -> Summary:
        """Join the summaries of consecutive runs of rows."""
        pieces = defaultdict(list)
        for summary in summaries:
            for period, piece in summary.periods.items():
                pieces[period].append(piece)
        return Summary(
            {period: _merged(parts, self.accumulator(period)) for period, parts in pieces.items()},
            reduce(add, (summary.issues for summary in summaries)),
            sum(summary.untimed for summary in summaries),
            next((summary.untimed_place for summary in summaries if summary.untimed), None),
        )


def _with_one_scale(summary: Summary) -> Summary:
    """Read each period's weights as the whole table's, since a period may have no event."""
    tallies = [period.decisions for period in summary.periods.values() if period.decisions]
    if not tallies:
        return summary
    whole = tallies[0].merge(tallies)
    periods = {
        index: replace(
            period,
            decisions=period.decisions and period.decisions.within(whole),
            labelled_decisions=period.labelled_decisions
            and period.labelled_decisions.within(whole),
        )
        for index, period in summary.periods.items()
    }
    return replace(summary, periods=periods)


def _merged(pieces: Sequence[PeriodSummary], accumulator: ScoreAccumulator) -> PeriodSummary:
    def joined(tallies: Iterator[Tally | None]) -> Tally | None:
        present = list(filter(None, tallies))
        return present[0].merge(present) if present else None

    log_odds = [scores for piece in pieces for scores in piece.log_odds]
    return PeriodSummary(
        reduce(add, (piece.sums for piece in pieces)),
        [accumulator.merge(log_odds)] if accumulator.pools and log_odds else log_odds,
        [hashes for piece in pieces for hashes in piece.events],
        [rows for piece in pieces for rows in piece.sample],
        [costs for piece in pieces for costs in piece.costs],
        joined(piece.decisions for piece in pieces),
        joined(piece.labelled_decisions for piece in pieces),
        [positions for piece in pieces for positions in piece.positions],
        [rows for piece in pieces for rows in piece.at_risk],
    )


class _Periods:
    """One scored batch, to be summarised period by period."""

    def __init__(self, collector: PeriodCollector, rows: EncodedBatch) -> None:
        self._collector, self._start, self._model = collector, rows.start, collector.model
        self._batch = batch = rows.batch
        self._frame, self._inputs, self._issues, faults = rows.encoded
        self._log_odds, self._probability = rows.log_odds, rows.probability
        self._times = times_of(batch, collector.time)
        self._labelled = self._event = self._is_due = self._unreported = np.zeros(
            batch.rows, np.bool_
        )
        self._cells = cells = collector.reader.cells(batch)
        if collector.has_labels:
            is_judged = self._times <= max(span.last_label for span in collector.spans)
            if (unscored := rows_with(faults)) is not None:
                is_judged &= ~unscored
            for cost in collector.reader.costs:  # scoring gives no decision to a row that lacks one
                is_judged &= np.isfinite(batch.frame[cost.name].to_numpy())
            self._labelled = cells.is_labelled & is_judged
            self._is_due, self._unreported = (
                ~cells.blocked & is_judged,
                cells.unreported & is_judged,
            )
            self._event = cells.events(self._model.classes).fill_null(False).to_numpy() & is_judged

    def summary(self) -> Summary:
        collector, untimed = self._collector, np.isnan(self._times)
        placed = (collector.spans[0].first <= self._times) & (
            self._times <= collector.spans[-1].last
        )
        targets = collector.reader.targets(
            self._batch, self._start, placed, self._event, self._times
        )
        assert targets.time is not None
        period = (
            np.searchsorted([span.start for span in collector.spans], targets.time, "right") - 1
        )
        order = np.argsort(period, kind="stable")
        present, firsts = np.unique(period[order], return_index=True)
        hashes = np.zeros(self._batch.rows, np.uint64)
        cells = self._model.own_cells(self._frame, self._inputs, self._event)
        counts = None
        if collector.reader.roles.exposure:
            counts = counts_in(self._cells.written, self._model.classes)[self._event]
        hashes[self._event] = with_counts(self._model.schema.row_hashes(cells), counts)
        periods = {
            index: self._of_period(index, targets.take(rows), hashes)
            for index, rows in zip(present.tolist(), np.split(order, firsts[1:]), strict=False)
        }
        place = self._batch.locate(int(untimed.argmax())) if untimed.any() else None
        return Summary(periods, self._issues, int(untimed.sum()), place)

    def _of_period(self, index: int, targets: Targets, hashes: Hashes) -> PeriodSummary:
        collector, rows = self._collector, targets.position - self._start
        known, span = self._labelled[rows], collector.spans[index]
        size = min(_SAMPLE_ROWS, _SAMPLE_CELLS / len(collector.spans) / self._inputs.shape[1])
        sampled = draw(0, "monitoring sample", targets.position) < size / span.rows
        judged, log_odds, at_risk = targets.take(known), [], []
        if known.any():
            own = rows[known]
            scores, probability = self._log_odds[own], self._probability[own]
            blocks = collector.reader.blocks and collector.reader.blocks.within(span)
            judged = replace(collector.reader, blocks=blocks).adjusted(
                judged, self._cells, self._start
            )
            judged = replace(judged, risk=collector.risks.at(scores)) if collector.risks else judged
            if collector.censoring:
                cells = self._inputs[own], self._batch.take(own)
                followed = collector.plan.followed(judged, probability, *cells)
                judged = collector.censoring.weighted(followed)
            if collector.reader.roles.time_at_risk:
                every = RowsAtRisk(collector.reader.roles, judged, scores)
                at_risk.append(every.thinned(collector.plan.rows, probability))
            log_odds.append(collector.accumulator(index).summarise(judged, scores))
        return PeriodSummary(
            self._sums(span, targets, judged),
            log_odds,
            [hashes[rows[targets.event]]],
            [np.column_stack([self._inputs[rows[sampled]], self._times[rows[sampled]]])],
            [self._costs(rows[sampled])],
            # With weights, the labels show whether a non-event takes several places in a queue.
            self._decisions(targets, with_labels=targets.weight is not None),
            self._decisions(judged, with_labels=True),
            [judged.position] if collector.policy.rule.ranks_by_saving else [],
            at_risk,
        )

    def _costs(self, rows: Ints) -> dict[str, Floats]:
        names, columns = self._collector.policy.rule.cost_columns, self._collector.reader.costs
        return {
            name: self._batch.frame[column.name].to_numpy()[rows]
            for name, column in zip(names, columns, strict=True)
        }

    def _sums(self, span: PeriodSpan, targets: Targets, judged: Targets) -> PeriodSums:
        rows = targets.position - self._start
        scored = targets.scored(self._probability[rows])
        probability, weight = scored.score, scored.weights
        decision, action = self._model.decision, np.zeros(len(rows), np.int64)
        if not decision.is_tallied:
            action = decision.act(probability, scored.cost_cells)
        flagged, costs, names = action > 0, decision.parsed.costs, decision.parsed.actions
        by_outcome = costs.by_outcome(action, scored.cost_cells) if costs else (0 * weight,) * 2
        bucket, sign = _buckets(span, targets)
        known, labelled = self._labelled[rows], judged.scored(probability[self._labelled[rows]])
        outcomes = labelled.weights * labelled.event, labelled.weights * labelled.score
        return PeriodSums(
            len(rows),
            float(weight @ weight),
            Moments.of(weight, probability),
            Moments.of(weight[flagged], probability[flagged]),
            CostMoments.of(weight, probability, *by_outcome),
            np.array([weight @ (action == index) for index in range(len(names))]),
            *self._column_sums(rows, weight),
            np.bincount(bucket, sign * weight, BUCKETS).astype(np.float64),
            np.array([np.bincount(bucket[known], w, BUCKETS) for w in outcomes], np.float64),
            LabelsByRisk.of(
                self._log_odds[rows],
                probability,
                ~known,
                self._unreported[rows],
                self._is_due[rows],
            ),
        )

    def _column_sums(self, rows: Ints, weight: Floats) -> tuple[Floats, Floats]:
        reference = self._model.reference
        column_bins = reference.column_bins if reference else ()
        counts, magnitudes = np.zeros((len(column_bins), BINS)), np.zeros((len(column_bins), 2))
        for j, bins in enumerate(column_bins):
            values = self._inputs[rows, j]
            counts[j] = np.bincount(bins.bin_of(values), weight, BINS)
            if bins.edges:
                has_size = np.isfinite(values) & (values != 0)
                sizes, weights = np.abs(values[has_size]), weight[has_size]
                magnitudes[j] = weights.sum(), weights @ np.log(sizes)
        return counts, magnitudes

    def _decisions(self, targets: Targets, with_labels: bool) -> Tally | None:
        policy = self._collector.policy
        if not policy.rule.is_tallied or not len(targets):
            return None
        rows = targets.position - self._start
        scored = targets.scored(self._probability[rows])
        scored = structs.replace(scored, event=scored.event & with_labels)
        frame = self._batch.frame[:, [column.name for column in policy.columns]]
        frame = frame[rows] if frame.width else frame
        return policy.tally(frame, targets.position, scored, targets=targets)


def _buckets(span: PeriodSpan, targets: Targets) -> tuple[Ints, Floats]:
    """Return each row's bucket, and its group's random sign, which is 0 if there are no groups."""
    if targets.cluster is not None:
        hashed = (draw(0, "monitoring buckets", targets.cluster) * 2 * BUCKETS).astype(np.int64)
        return hashed // 2, 2.0 * (hashed % 2) - 1
    assert targets.time is not None
    share = (targets.time - span.start) / (span.end - span.start)
    offset = draw(0, "monitoring buckets", np.array([span.start]).view(np.int64)) * BUCKETS
    return (share * SLICES + np.floor(offset)).astype(np.int64) % BUCKETS, np.zeros(len(targets))
