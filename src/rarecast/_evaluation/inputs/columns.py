"""The columns of one evaluation, whether they came as arrays or from a table."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rarecast._core.arrays import Ints
from rarecast._core.column import Column, Kind
from rarecast._core.errors import DataError, UsageError
from rarecast._core.finding import Finding
from rarecast._core.names.identifiers import identifiers
from rarecast._core.names.naming import Naming
from rarecast._evaluation.inputs.arrays import Vector, optional_vector
from rarecast._evaluation.segments.rows import with_one_spelling
from rarecast._findings.labels import NO_OUTCOME_LEFT_OUT
from rarecast._tables.formats.source import joined_locator
from rarecast._tables.parsing.spelling import as_text, trim

if TYPE_CHECKING:
    from rarecast._tables.table import Table


@dataclass(frozen=True)
class EvaluationColumns:
    """The true values, predictions and optional columns, all of the same length."""

    truth: Vector
    predictions: dict[str, Vector]
    weights: Vector | None = None
    groups: Vector | None = None
    by: Vector | None = None
    costs: dict[str, Vector] = field(default_factory=dict)  # by the name of their column
    segment_column: str | None = None  # the name of `by`, if it has one
    rule_cells: pl.DataFrame = field(default_factory=pl.DataFrame)  # the columns of a policy

    @classmethod
    def of_arrays(
        cls,
        y_true: object,
        argument: str,
        predicted: object,
        sample_weight: object,
        groups: object,
        by: object,
    ) -> "EvaluationColumns":
        """Take a call's arguments. ``predicted``, called ``argument``, may map names to arrays."""
        truth = Vector.of("y_true", y_true)
        if not isinstance(predicted, Mapping):
            predictions = {"model": Vector.of(argument, predicted)}
        else:
            predictions = {
                str(name): Vector.of(f"{argument}[{name!r}]", values)
                for name, values in predicted.items()
            }
            if not predictions or len(predictions) < len(predicted):
                raise UsageError(f"{argument} needs at least one model, each under its own name.")
        for vector in predictions.values():
            vector.check_length(truth)
        name = getattr(by, "name", None)
        return cls(
            truth,
            predictions,
            optional_vector(truth, "sample_weight", sample_weight),
            optional_vector(truth, "groups", groups),
            optional_vector(truth, "by", by),
            segment_column=name if isinstance(name, str) and name else None,
        )

    def labelled(self) -> tuple["EvaluationColumns", list[Finding]]:
        """Leave out the rows whose outcome is not known, with a finding that counts them."""
        is_missing = self.truth.is_missing()
        if not is_missing.any():
            return self, []
        if is_missing.all():
            raise DataError(
                f"{self.truth.name}: every row is empty. Give rows with known outcomes."
            )
        rows = np.flatnonzero(~is_missing)
        truth = self.truth.take(rows)
        known = replace(
            self,
            truth=replace(truth, values=_whole_as_integers(truth.values)),
            predictions={name: column.take(rows) for name, column in self.predictions.items()},
            weights=self.weights and self.weights.take(rows),
            groups=self.groups and self.groups.take(rows),
            by=self.by and self.by.take(rows),
            costs={name: column.take(rows) for name, column in self.costs.items()},
            rule_cells=self.rule_cells[rows] if self.rule_cells.width else self.rule_cells,
        )
        return known, [NO_OUTCOME_LEFT_OUT(place=self.truth.name, count=is_missing.sum())]

    def group_numbers(self) -> Ints | None:
        """Return a number for each row's group, which all the spellings of its name share."""
        if self.groups is None:
            return None
        codes = self.groups.codes()
        if self.groups.values.dtype.kind in "biufM":
            return codes
        names = pl.Series([trim(as_text(name) or "") for name in self.groups.levels[0]])
        keys = identifiers(names, Naming.of(Column("", "category"), names).column)
        number: dict[str, int] = {}
        return np.array([number.setdefault(key, len(number)) for key in keys]).take(codes)

    def segments(self) -> pl.Series | None:
        """Return each row's value of ``by``."""
        if self.by is None:
            return None
        distinct, codes = self.by.levels
        present = [value for value in distinct if value is not None]
        types = set(map(type, present))
        if len(types) > 1 or not types <= {str, bool, int, float, date, datetime}:
            # Intervals, periods and the like become text, in their own order where they have one.
            with suppress(TypeError):
                present = sorted(present)
            order = pl.Enum(list(dict.fromkeys(map(str, present))))
            values = pl.Series([None if v is None else str(v) for v in distinct], dtype=order)
        else:
            values = pl.Series(distinct)
        return with_one_spelling(values.gather(codes))


def read_vectors(
    table: "Table", kinds: Mapping[str, Kind | None]
) -> tuple[dict[str, Vector], list[Finding]]:
    """Read some columns, each as the given kind, or as the inferred kind where that is None."""
    from rarecast._tables.ignored import ignored_types

    table_names = {name: table.find(name) for name in kinds}
    types = {table_names[name]: kind for name, kind in kinds.items() if kind}
    columns, findings = table.infer(list(dict.fromkeys(table_names.values())), types)
    batches = [batch for part in table.parts for batch in part.batches(columns) if batch.rows]
    if not batches:
        raise DataError(f"{table.name}: there are no rows. Give at least one.")
    frame = pl.concat(batch.frame for batch in batches)
    locate = joined_locator([(batch.rows, batch.locate) for batch in batches])

    def locator(column: str) -> Callable[[int], str]:
        return lambda row: f'{locate(row)}, column "{column}"'

    vectors = {
        name: Vector(
            f'{table.name}, column "{table_name}"',
            _whole_as_integers(frame[table_name].to_numpy()),
            locator(table_name),
        )
        for name, table_name in table_names.items()
    }
    return vectors, [*ignored_types(table, columns), *table.findings, *findings]


def _whole_as_integers(values: NDArray[Any]) -> NDArray[Any]:
    """Return whole numbers as integers, so that a label reads 1 and not 1.0."""
    is_whole = (
        values.dtype.kind == "f" and ((values.round() == values) & (abs(values) < 2**53)).all()
    )
    return values.astype(np.int64) if is_whole else values
