"""A timed related table in training: the features to try, and those kept."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.runner import Held
from rarecast._core.time.duration import DAY
from rarecast._core.time.span import TimeRange
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.sample import Sample
from rarecast._findings.history import KEYS_UNMATCHED, RELATED_ALL_LATER
from rarecast._findings.refusals import enforce
from rarecast._history.candidates import Summarised, related_candidates
from rarecast._history.extension import FeatureColumns
from rarecast._history.related.checks import training_findings, unreadable_findings
from rarecast._history.related.matching import hardly_match
from rarecast._history.related.outline import (
    KEY,
    KeyedReader,
    Outline,
    codes_in,
    share_found,
    their_key,
    written,
)
from rarecast._history.related.relations import naming_the_table
from rarecast._history.related.usual import RelatedRows, usual_rows
from rarecast._history.rows import TIME, HeldRows, key_of
from rarecast._history.spec import HistorySpec, RelatedSpec
from rarecast._history.statistics import HistoryFeature, Values
from rarecast._tables.names import quoted
from rarecast._tables.table import Table
from rarecast._training.features.related_columns import RelatedColumns
from rarecast._training.features.screening import Candidates, with_pro_rata

_TICKS = 8192  # in the training table's span


class RelatedHistory:
    """A related table as the history of the training rows."""

    def __init__(
        self,
        data: PreparedData,
        spec: HistorySpec,
        table: Table,
        span: TimeRange,
        related: RelatedColumns,
    ) -> None:
        self._related, self._history, self._span = related, spec, span
        self._runner, self._allow = data.table.runner, table.allow
        [on] = (key for key in data.keys if key.name == table.find(related.relation.on))
        self._reader = KeyedReader.of_rows(on, spec.time, span.length / _TICKS or 1.0)
        self._ours, self._our_outline = self._reader.read(table, self._runner)
        key = their_key(related.table, related.relation.key, on)
        ours = self._our_outline.sample[TIME].to_numpy()
        periods = related.periods(spec.time, ours)
        self._spec = RelatedSpec(related.name, on, key, related.time, periods)
        self._until, self._start = data.last_training_time, -np.inf
        self._findings = related.findings + enforce(
            related.zone_findings(spec.time, ours), table.allow
        )

    def _read(
        self, columns: Sequence[Column], until: float, keys: pl.Series | None
    ) -> tuple[HeldRows, Outline]:
        reader = replace(
            self._reader,
            sampled=(-np.inf, np.nextafter(self._until, -np.inf)),
            until=until,
            keys=keys,
        )
        with naming_the_table(self._spec.name):
            return reader.of_related(self._spec, columns).read(self._related.table, self._runner)

    def candidates(self, sample: Sample) -> Candidates:
        """Return the features to try, with their values in a sample of the training rows."""
        on, time, columns = self._spec.on, self._history.time, self._related.columns
        wanted = self._ours.at(sample.targets.position, self._runner)
        keys = wanted[key_of(on)].drop_nulls().unique()
        rows, outline = self._read(columns, np.inf, keys)
        self._check_keys(keys, rows, outline)
        if codes := codes_in(outline.sample, columns):
            self._spec = structs.replace(self._spec, codes=codes)
            rows, outline = self._read(columns, np.inf, keys)
        self._start = start = outline.first_usual(time)
        held = HeldRows.of(_untimed_until(start, Held(wanted)))

        def values(features: Sequence[HistoryFeature]) -> Values:
            group = self._history.group(features)
            return FeatureColumns.of(group, held, rows, self._runner).by_part[0].value

        longest = max(self._until - start, 0.0)
        [waits] = values([HistoryFeature.of("recency", on, 2 * longest, time)]).astype(np.float64)
        waits = waits[~np.isnan(waits)] * (DAY if time.kind == "date" else 1)
        if not len(waits):
            self._findings += enforce([RELATED_ALL_LATER(table=self._spec.name)], self._allow)
            return Candidates([], np.empty((0, wanted.height), np.float32))
        summarised = Summarised.of(columns, outline.sample)
        tried = related_candidates(self._spec, time, waits, longest, summarised)
        tried = with_pro_rata(tried, start)
        return Candidates(tried, values(tried), are_summaries=True)

    def _check_keys(self, keys: pl.Series, rows: HeldRows, outline: Outline) -> None:
        spec, runner = self._spec, self._runner
        findings = unreadable_findings(spec, outline)
        ours = share_found(keys, rows, spec.on, runner)
        if hardly_match(ours, share_found(outline.keys[KEY], self._ours, spec.on, runner)):
            examples = (
                quoted(next(iter(of.sample[written(key)]), ""))
                for of, key in ((self._our_outline, spec.on), (outline, spec.key))
            )
            names = {"table": spec.name, "on": spec.on.name, "key": spec.key.name}
            findings.append(KEYS_UNMATCHED(**names, ours=next(examples), theirs=next(examples)))
        self._findings += enforce(findings, self._allow)

    def kept(
        self, features: Sequence[HistoryFeature]
    ) -> tuple[RelatedSpec, list[FeatureColumns], list[Finding]]:
        """Return the spec of the chosen features, their values in every row, and the findings."""
        spec, time = structs.replace(self._spec, features=tuple(features)), self._history.time
        if not features:
            return structs.replace(spec, codes={}), [], self._findings
        theirs, outline = self._read(spec.columns, self._span.latest, None)
        span = replace(self._span, last=self._until)
        rows = RelatedRows(
            spec, time, span, self._ours, self._our_outline, theirs, outline, self._runner
        )
        findings = training_findings(replace(rows, span=self._span), self._start)
        spec = structs.replace(spec, usual=usual_rows(rows, self._start))
        frames = self._runner.hold(partial(_untimed_until, self._start), self._ours.frames)
        wanted, group = HeldRows(frames, self._ours.sizes), self._history.group(features)
        columns = FeatureColumns.of(group, wanted, theirs, self._runner)
        return spec, [columns], self._findings + findings


def _untimed_until(start: float, rows: Held[pl.DataFrame]) -> pl.DataFrame:
    """Give the rows from before a related table began missing features, and not counts of 0."""
    return rows.value.with_columns(pl.when(pl.col(TIME) > start).then(TIME))
