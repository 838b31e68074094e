"""How to read a timed related table, which a refit need not decide again."""

from collections.abc import Mapping, Sequence

import polars as pl

from rarecast._core.arrays import Floats
from rarecast._core.column import Column, LabelColumns
from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.runner import Runner
from rarecast._core.time.duration import DAY
from rarecast._findings.history import RELATED_ZONE_UNKNOWN
from rarecast._history.related.periods import periods_of
from rarecast._history.related.relations import Relation, naming_the_table, related_table
from rarecast._roles.labels import label_arrivals
from rarecast._roles.times import infer_time, time_sketch
from rarecast._scan import batches_of, collect
from rarecast._tables.parsing.reader import is_readable
from rarecast._tables.table import Table
from rarecast._training.features.screening import may_help

_QUANTILES = 1000


class RelatedColumns:
    """What is decided once of a related table: the kinds of its columns, and of its time."""

    def __init__(
        self,
        table: Table,
        name: str,
        relation: Relation,
        time: Column,
        ignored: Sequence[str],
        types: Mapping[str, str],
        runner: Runner,
    ) -> None:
        assert relation.time is not None
        self.name, self.relation = name, relation
        self.table = related = related_table(table, name, [relation.key, relation.time]).divided()
        with naming_the_table(name):
            key, their_time = related.find_all([relation.key, relation.time])
            self.time = _time_like(related, their_time, time, runner)
            left_out = {key, their_time, *related.index}
            left_out |= {related.find(n) for n in (relation.on, *ignored) if related.has(n)}
            names = [n for n in related.columns if n not in left_out and _may_summarise(related, n)]
            kinds = {related.find(n): kind for n, kind in types.items() if related.has(n)}
            columns, findings = related.infer(names, kinds, runner)
            sketch = collect(batches_of(related, runner), time_sketch(self.time))
        self._times = sketch.quantiles(_QUANTILES)
        self.columns = list(filter(may_help, columns))
        self.findings = [*related.findings, *findings]

    def periods(self, time: Column, ours: Floats) -> tuple[str, ...]:
        """Return the periods that the table's rows are dated by, given a sample of our times."""
        return periods_of(label_arrivals(self._times, LabelColumns(self.time), time), ours, time)

    def zone_findings(self, time: Column, ours: Floats) -> list[Finding]:
        """Refuse times of day that have a zone in one table only: which came first is unknown."""
        if time.kind != "date" or bool(time.zones) == bool(self.time.zones):
            return []
        without_zone = self._times if time.zones else ours
        if not (without_zone % DAY).any():  # bare dates are on the other table's clock
            return []
        return [RELATED_ZONE_UNKNOWN(table=self.name, has_zone=bool(self.time.zones))]


def _time_like(related: Table, name: str, ours: Column, runner: Runner) -> Column:
    """Read a related table's time as the same kind as the rows' time."""
    theirs = infer_time(related, name, None, runner)
    if theirs.kind == ours.kind:
        return theirs
    if ours.epoch:
        return infer_time(related, name, {name: "date"}, runner)
    raise DataError(
        f'column "{name}" holds {theirs.kind}s, and the rows\' time, "{ours.name}", holds '
        f"{ours.kind}s. Write both in the same way, so that it is clear which came first."
    )


def _may_summarise(table: Table, name: str) -> bool:
    dtypes = table.dtypes(name)
    return all(
        dtype is None or (is_readable(dtype) and not dtype.is_temporal()) or dtype == pl.Duration
        for dtype in dtypes
    )
