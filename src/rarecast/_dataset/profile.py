"""The profile of a table: what its columns hold, a sample of its rows, and the inputs to use."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import or_

import numpy as np
import polars as pl

from rarecast._core.arrays import Bools
from rarecast._core.column import Column
from rarecast._core.finding import Finding
from rarecast._core.hashing import draw
from rarecast._core.names.identifiers import name_key
from rarecast._core.names.personal import are_personal_numbers
from rarecast._core.time.duration import DAY
from rarecast._dataset.categories.lifetimes import ends_at_events
from rarecast._dataset.categories.spellings import (
    TEXT_TYPES,
    Spellings,
    all_spellings,
    unusual_spellings,
    with_spellings,
)
from rarecast._dataset.counters import restarts_in_extracts
from rarecast._dataset.split import Split
from rarecast._features.inputs import Input, Schema, time_of_day
from rarecast._features.text.terms import MAX_CHARACTERS
from rarecast._findings.columns import (
    CONSTANT_COLUMNS,
    ENDS_AT_EVENTS,
    IDENTIFIER_COLUMNS,
    IDENTIFIERS_LEARNT,
    TOO_MANY_CATEGORIES,
    TRAINING_TEXT_CUT,
)
from rarecast._rows.bound import BoundTable, Rows
from rarecast._rows.fingerprint import Fingerprint
from rarecast._rows.targets import Targets
from rarecast._scan import Collector, collect, scan

_MAX_LEVELS = 50_000
_NON_EVENTS = 60_000
_FEW_MIDNIGHTS = 0.01

_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|key|uuid)($|[\W_])|[\W_](no|nr|nbr|number)$)|[a-z]I[Dd]$|^ID[a-z]"
)
# "savings_account" may be an amount, so most of these words must stand alone or before "number".
_PERSONAL_WORD = "(phone|mobile|cell|tel|fax|contact|card|cc|pan|account|acct)"
_OFFICIAL_ID = (
    r"ssn|passport|social[\W_]?(security|insurance)|national[\W_]?insurance|^(sin|tin|bsn)"
)
_PERSONAL_NAME = re.compile(
    rf"(?i)(phone|msisdn|iban|{_OFFICIAL_ID}|^{_PERSONAL_WORD}|"
    rf"{_PERSONAL_WORD}[\W_]?(no|nr|nbr|num|number))_?\d?$"
)
# Only the column's name tells a person's id, such as a patient's, from a shop's id.
_PERSON = "customer|client|patient|member|user|borrower|applicant|subscriber|employee|person"
_PERSON_ID = re.compile(
    rf"(?i)^({_PERSON}|mrn)$|({_PERSON}|cust|student|subject|participant|holder|policy|loan|account)"
    r"[\W_]?(id|key|no|nr|nbr|num|number|ref)$"
)
_MIN_IDENTIFIER_ROWS, _MIN_CLASS_ROWS = 50, 20
_FEW_REPEATS = 0.05  # a share of the rows
_MANY_IDS = 100
_MIN_PERSONAL_NUMBER = 10**6  # of seven digits


@dataclass(frozen=True)
class ColumnContents:
    """Whether a column has missing values in some rows, and which categories."""

    has_missing: bool
    spellings: frozenset[str] | None  # of a category; None where there are too many
    is_cut: bool = False  # whether a text is too long to be read whole

    @classmethod
    def of(cls, column: Column, values: pl.Series) -> "ColumnContents":
        """Summarise a column that has been read as its kind."""
        if column.kind == "text":
            is_cut = (values.alias("").str.len_chars() > MAX_CHARACTERS).any()
            return cls(values.has_nulls(), None, is_cut)
        texts = values.unique().drop_nulls().to_list() if values.dtype == pl.String else ()
        return cls(values.has_nulls(), _capped(frozenset(texts)))

    def __or__(self, other: "ColumnContents") -> "ColumnContents":
        left, right = self.spellings, other.spellings
        spellings = None if left is None or right is None else _capped(left | right)
        return ColumnContents(
            self.has_missing or other.has_missing, spellings, self.is_cut or other.is_cut
        )


@dataclass(frozen=True)
class DataProfile:
    """The contents of each column over all the rows, and a sample of the rows."""

    targets: Targets
    frame: pl.DataFrame
    keep_rate: float
    unstratified: Bools  # marks the rows that would have been drawn whatever their label
    contents: dict[str, ColumnContents]
    unusual: dict[str, Spellings]  # of each category
    written: pl.DataFrame  # the sample's categories, before trimming and with "NA" still as text
    ignored: pl.DataFrame  # the sample's cells in the ignored columns that may name a customer

    @property
    def all_cells(self) -> pl.DataFrame:
        """The sample's candidate inputs, and the ignored columns that may name a customer."""
        return self.frame.hstack(self.ignored.get_columns())

    def identifies_rows(self, name: str) -> bool:
        """Say whether a column names each row, in the table or in the extract that it came from."""
        values = self.frame[name]
        return is_identifier(values, self.keep_rate) or restarts_in_extracts(
            values, self.targets, self.unstratified, self.keep_rate
        )

    def with_true_labels(self) -> "DataProfile":
        """Leave out the blocked rows. Their drawn labels would hide which rows share an outcome."""
        if self.targets.drawn_from is None:
            return self
        kept = np.isnan(self.targets.drawn_from)
        frame, written, ignored = (
            cells.filter(kept) if cells.width else cells
            for cells in (self.frame, self.written, self.ignored)
        )
        targets, unstratified = self.targets.take(kept), self.unstratified[kept]
        return replace(
            self,
            targets=targets,
            frame=frame,
            unstratified=unstratified,
            written=written,
            ignored=ignored,
        )


def profile_data(
    table: BoundTable,
    columns: Sequence[Column],
    non_events: int,
    seed: int,
    by: str | None = None,
    ignored: Sequence[Column] = (),
) -> tuple[DataProfile, Fingerprint]:
    """Summarise every candidate column, and keep every event and a sample of the non-events.

    The fingerprint covers those columns, the ones that have a role, and ``by``. The ``ignored``
    columns are only sampled.
    """
    summarise = partial(_profile_batch, columns, ignored, min(1.0, _NON_EVENTS / non_events), seed)
    is_read = by is None or by in (column.name for column in (*columns, *table.reader.columns))
    read = columns if is_read else [*columns, Column(str(by), "category")]
    fingerprint = Fingerprint.collector(table, read)
    categories = [column.name for column in columns if column.kind == "category"]
    profile = Collector(summarise, _merge, [*ignored, *read], categories)
    results = scan(table.rows, profile, fingerprint, stage="Profiling columns")
    return results[profile], results[fingerprint]


def training_contents(
    table: BoundTable, profile: DataProfile, columns: Sequence[Column], split: Split
) -> dict[str, ColumnContents]:
    """Return the columns' contents in the training rows alone, so that no test row leaks in.

    A column is read again only if the table has a level or a missing value that the sampled
    training rows lack, as it may then occur only in test rows.
    """
    if not split.has_test:
        return profile.contents
    contents = _contents_of_training_rows(columns, split, profile.targets, profile.frame)
    unsure = [c for c in columns if contents[c.name] != profile.contents[c.name]]
    if unsure and profile.keep_rate < 1:
        collector = Collector(partial(_contents_of_batch, unsure, split), _union, unsure)
        contents |= collect(table.rows, collector, "Listing the training levels")
    return contents


def _contents_of_batch(
    columns: Sequence[Column], split: Split, rows: Rows
) -> dict[str, ColumnContents]:
    return _contents_of_training_rows(columns, split, rows.targets, rows.batch.frame)


def _contents_of_training_rows(
    columns: Sequence[Column], split: Split, targets: Targets, frame: pl.DataFrame
) -> dict[str, ColumnContents]:
    training = pl.Series(split.fold_ids(targets) >= 0)
    return {
        column.name: ColumnContents.of(column, frame[column.name].filter(training))
        for column in columns
    }


def _profile_batch(
    columns: Sequence[Column], ignored: Sequence[Column], keep_rate: float, seed: int, rows: Rows
) -> DataProfile:
    targets, batch = rows.targets, rows.batch
    frame = pl.DataFrame([batch.frame[column.name] for column in columns])
    # The purpose string seeds the draw. `draw_sample` uses the same one, to extend this sample.
    drawn = draw(seed, "survey", targets.position) < keep_rate
    kept = np.flatnonzero(targets.event | drawn)
    contents = {column.name: ColumnContents.of(column, frame[column.name]) for column in columns}
    unusual = {cells.name: unusual_spellings(cells) for cells in batch.raw}
    sample = frame[kept]
    written = pl.DataFrame(
        [
            cells.gather(kept).cast(pl.String) if cells.dtype in TEXT_TYPES else sample[cells.name]
            for cells in batch.raw
        ]
    )
    others = pl.DataFrame([batch.frame[column.name].gather(kept) for column in ignored])
    return DataProfile(
        targets.take(kept), sample, keep_rate, drawn[kept], contents, unusual, written, others
    )


def _merge(profiles: Sequence[DataProfile]) -> DataProfile:
    return DataProfile(
        Targets.concatenate([profile.targets for profile in profiles]),
        pl.concat([profile.frame for profile in profiles], rechunk=True),
        profiles[0].keep_rate,
        np.concatenate([profile.unstratified for profile in profiles]),
        _union([profile.contents for profile in profiles]),
        {name: all_spellings([p.unusual[name] for p in profiles]) for name in profiles[0].unusual},
        pl.concat([profile.written for profile in profiles], rechunk=True),
        pl.concat([profile.ignored for profile in profiles], rechunk=True),
    )


def _union(parts: Sequence[dict[str, ColumnContents]]) -> dict[str, ColumnContents]:
    return {name: reduce(or_, (part[name] for part in parts)) for name in parts[0]}


def _capped(spellings: frozenset[str]) -> frozenset[str] | None:
    return spellings if len(spellings) <= _MAX_LEVELS else None


def choose_inputs(
    profile: DataProfile,
    training: Bools,
    contents: Mapping[str, ColumnContents],
    columns: Sequence[Column],
    stated: Collection[str],
) -> tuple[Schema, list[Finding]]:
    """Drop constant and identifier columns. A column with a stated kind is never an identifier.

    ``training`` marks the training rows of the profile's sample. ``contents`` covers all the
    training rows of the table.
    """
    inputs, noted, ended = [], defaultdict(list), []
    targets = profile.targets.take(training)
    for column in columns:
        values, content = profile.frame[column.name], contents[column.name]
        if _is_constant(values.filter(training)):
            noted[CONSTANT_COLUMNS].append(f'"{column.name}"')
        elif column.kind == "text":
            inputs.append(Input(column, (), content.has_missing))
            if content.is_cut:
                noted[TRAINING_TEXT_CUT].append(f'"{column.name}"')
        elif column.kind == "date":
            midnights = _midnight_rows(values.filter(training), column, profile.keep_rate)
            inputs.append(Input(column, (), content.has_missing, midnight_rows=midnights))
        elif column.name not in stated and (
            profile.identifies_rows(column.name)
            or _is_id_repeated_in_one_class(values, profile.targets.event, profile.keep_rate)
            or _is_personal_number(values)
        ):
            noted[IDENTIFIER_COLUMNS].append(f'"{column.name}"')
        elif column.kind != "category":
            inputs.append(Input(column, (), content.has_missing))
        elif column.name not in stated and ends_at_events(
            values.filter(training),
            targets,
            profile.keep_rate,
            is_id=is_named_as_id(column.name),
            is_person=is_person_id(column),
        ):
            ended.append(f'"{column.name}"')
        else:
            # If there are too many levels, keep the levels of a uniform sample: those of the
            # event-rich sample would leak the label.
            spellings = (
                content.spellings or values.filter(profile.unstratified & training).drop_nulls()
            )
            levels = {name_key(text, column) for text in spellings}
            if content.has_missing:
                levels.add("")
            category = Input(column, tuple(sorted(levels)), content.has_missing)
            inputs.append(with_spellings(category, profile.unusual[column.name]))
            if content.spellings is None and profile.keep_rate < 1:
                noted[TOO_MANY_CATEGORIES].append(f'"{column.name}"')
    findings = [
        entry(names=", ".join(names), limit=MAX_CHARACTERS) for entry, names in noted.items()
    ]
    if ended:
        findings.append(ENDS_AT_EVENTS(names=", ".join(ended)))
    unstated = [spec.column for spec in inputs if spec.column.name not in stated]
    return Schema(tuple(inputs)), [*findings, *_learnt_identifier_findings(profile, unstated)]


def _midnight_rows(dates: pl.Series, column: Column, keep_rate: float) -> int | None:
    """Return the most rows at one midnight, or None if midnight stands in for unknown times."""
    days = dates.drop_nulls().to_physical().to_numpy() / DAY
    clock = time_of_day(days, column)
    at_midnight, at_others = (
        np.unique(values, return_counts=True)[1] for values in (days[clock == 0], clock[clock > 0])
    )
    if at_midnight.sum() > max(_FEW_MIDNIGHTS * len(days), 2 * at_others.max(initial=0)):
        return None
    return round(int(at_midnight.max(initial=0)) / keep_rate)


def _is_constant(values: pl.Series) -> bool:
    return values.head(100).n_unique() == 1 and values.n_unique() == 1


def is_identifier(values: pl.Series, keep_rate: float) -> bool:
    """Say whether nearly every row has its own code; or most rows, if a number is named as one."""
    present = values.drop_nulls()
    if present.dtype != pl.String and not _are_whole_numbers(present):
        return False
    is_named_number = present.dtype != pl.String and is_named_as_id(values.name)
    # A value that repeats in the table seldom repeats in a small sample, so allow fewer repeats.
    repeats_allowed = (0.5 if is_named_number else _FEW_REPEATS) * keep_rate * len(present)
    if len(present) < _MIN_IDENTIFIER_ROWS or len(present) - present.n_unique() > repeats_allowed:
        return False
    if present.dtype == pl.String or is_named_number:
        return True
    numbers = present.to_numpy()
    return float(numbers.max()) - float(numbers.min()) < 2 * len(numbers) / keep_rate  # row numbers


def _is_id_repeated_in_one_class(values: pl.Series, event: Bools, keep_rate: float) -> bool:
    """Say whether an id repeats in one class alone, so that its count would give the label away."""
    if not is_identifier(values.unique(), keep_rate):
        return False
    event, values = event[values.is_not_null().to_numpy()], values.drop_nulls()
    if values.filter(~event).n_unique() < keep_rate * values.filter(event).n_unique():
        return False  # a few usual values among many odd ones, which is a true sign of an event
    is_shared = values.is_duplicated().to_numpy()
    return any(
        rows.sum() >= _MIN_CLASS_ROWS and is_shared[rows].mean() <= _FEW_REPEATS * keep_rate
        for rows in (event, ~event)
    )


def _learnt_identifier_findings(profile: DataProfile, inputs: Sequence[Column]) -> list[Finding]:
    """Note the inputs that are named as ids, and hold many whole numbers."""
    named = (profile.frame[c.name] for c in inputs if is_named_as_id(c.name) or is_person_id(c))
    names = [
        f'"{values.name}"'
        for values in named
        if _are_whole_numbers(values.drop_nulls()) and values.n_unique() > _MANY_IDS
    ]
    return [IDENTIFIERS_LEARNT(names=", ".join(names))] if names else []


def is_person_id(column: Column) -> bool:
    """Say whether a column is named as the id of a person, or of their loan or account."""
    return column.kind in ("category", "number") and bool(_PERSON_ID.search(column.name))


def is_named_as_id(name: str) -> bool:
    """Say whether a name ends in a word such as "id" or "number"."""
    return bool(_IDENTIFIER_NAME.search(name))


def _is_personal_number(values: pl.Series) -> bool:
    """Say whether a column holds long ids, or phone or card numbers, by its name or its values."""
    if not _are_whole_numbers(values.drop_nulls()):
        return False
    numbers = values.drop_nulls().to_numpy()
    if numbers.max(initial=0) < _MIN_PERSONAL_NUMBER:
        return False
    is_id = is_named_as_id(values.name) and values.n_unique() > _MANY_IDS
    is_named = is_id or _PERSONAL_NAME.search(values.name)
    if is_named and np.median(numbers) >= _MIN_PERSONAL_NUMBER:
        return True
    return are_personal_numbers(numbers)


def _are_whole_numbers(values: pl.Series) -> bool:
    return values.dtype == pl.Float64 and np.array_equal(x := values.to_numpy(), np.floor(x))
