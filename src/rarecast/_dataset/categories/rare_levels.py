"""What a model keeps of a category's rare levels, which may be people's names or numbers.

A category of many levels is left out unless it helps. In the other categories, the levels that few
rows share are hashed if telling them apart helps, and otherwise pooled with the unknown ones.
E-mail addresses and the like are left out or hashed, however many rows share them.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from hashlib import blake2b
from itertools import compress

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.arrays import Bools, Floats, Ints
from rarecast._core.finding import Finding
from rarecast._core.names.personal import personal_levels
from rarecast._core.privacy import MIN_ROWS, min_groups
from rarecast._dataset.categories.level_tests import levels_help
from rarecast._dataset.categories.spellings import with_spellings
from rarecast._dataset.sample import Sample
from rarecast._dataset.split import Split
from rarecast._features.encodings import level_indices
from rarecast._features.inputs import Encoder, Input, Schema, hash_level
from rarecast._findings.columns import (
    RARE_COLUMNS_LEFT_OUT,
    RARE_VALUES_HASHED,
    RARE_VALUES_IN_CLEAR,
    RARE_VALUES_POOLED,
)
from rarecast._rows.bound import BoundTable, Rows
from rarecast._rows.targets import Targets
from rarecast._scan import Collector, collect
from rarecast._tables.names import quoted

_MANY_LEVELS, _MANY_RARE_LEVELS = 100, 20
_STOCK_REMARKS = 10
_MOSTLY_PERSONAL = 0.9  # of a category's levels
_NAMED_AS_REMARKS = re.compile(
    r"(?i)((^|[\W_])(note|memo)|comment|remark|narrative|(?-i:[a-z]Note))s?"
    r"([\W_]?(te?xt|body))?_?\d?$"
)
_TWO_WORDS = re.compile(r"[^\W\d_] [^\W\d_]")
_NOTES = RARE_COLUMNS_LEFT_OUT, RARE_VALUES_POOLED, RARE_VALUES_HASHED, RARE_VALUES_IN_CLEAR


def with_rare_levels_hidden(
    table: BoundTable,
    split: Split,
    schema: Schema,
    sample: Sample,
    needed: Collection[str],
    people: Ints | None,
    in_clear: bool,
    of_people: Collection[str] = (),
) -> tuple[Schema, Sample, list[Finding]]:
    """Return the inputs to keep, and the sample of the training rows encoded for those inputs.

    The columns that are ``needed`` are never left out. ``in_clear`` changes no score.
    ``people`` are the rows' entities. Many levels that few of them share are hashed, never pooled.
    So is every level of the columns ``of_people``.
    """
    rare = {
        index: _rare_in(sample.matrix[:, index], sample.targets, category)
        for index, category in enumerate(schema.inputs)
        if category.levels
    }
    personal = {index: _personal_in(schema.inputs[index]) for index in rare}
    for index in (index for index in rare if schema.columns[index].name in of_people):
        personal[index] = np.array([level != "" for level in schema.inputs[index].levels])
    everything = np.ones(len(sample.matrix), np.bool_)
    useless = {
        index
        for index, marks in rare.items()
        if (_may_be_names(marks) or personal[index].mean() > 0.5)
        and not levels_help(sample, schema, index, everything)
    }
    left_out = {index for index in useless if schema.columns[index].name not in needed}
    left_out = left_out if len(left_out) < len(schema.inputs) else set()
    rare = {index: marks for index, marks in rare.items() if marks.any() and index not in left_out}
    if rare and sample.uniform_rate < 1:
        rare = _rare_in_table(table, split, schema, rare, _least_units(sample.targets))
    if people is not None:
        for index, marks in _levels_of_few(schema, sample, people, left_out).items():
            personal[index] |= marks
    personal = {j: marks for j, marks in personal.items() if marks.any() and j not in left_out}
    rare |= {index: marks | rare.get(index, False) for index, marks in personal.items()}
    if not left_out and not any(marks.any() for marks in rare.values()):
        return schema, sample, []

    inputs, matrix, treated = list(schema.inputs), sample.matrix.copy("F"), defaultdict(list)
    for index, marks in rare.items():
        if not marks.any():
            continue
        category, codes = inputs[index], level_indices(matrix[:, index], len(marks))
        if index in useless and marks.mean() > 0.5:  # its few common levels are names too
            marks, is_pooled = np.array([level != "" for level in category.levels]), False
        else:
            rows = np.append(marks, False)[codes]
            is_pooled = index not in personal and not levels_help(sample, schema, index, rows)
        inputs[index], new_codes = _hidden(category, marks, is_pooled, in_clear)
        matrix[:, index] = new_codes[codes]
        hidden = RARE_VALUES_IN_CLEAR if in_clear else RARE_VALUES_HASHED
        treated[RARE_VALUES_POOLED if is_pooled else hidden].append(index)
    treated[RARE_COLUMNS_LEFT_OUT] = sorted(left_out)
    findings = [
        entry(names=", ".join(quoted(inputs[index].column.name) for index in treated[entry]))
        for entry in _NOTES
        if treated[entry]
    ]
    kept = [index for index in range(len(inputs)) if index not in left_out]
    schema = Schema(tuple(inputs[index] for index in kept))
    return schema, replace(sample, matrix=matrix.take(kept, axis=1)), findings


def _personal_in(category: Input) -> Bools:
    """Mark addresses and the like; and the phrases in a column of remarks, which may name anyone.

    Remarks that repeat are read as a category. A few of them are stock answers, unless one gives
    a phone or an address among its words: then people wrote them, whatever the column's name.
    """
    marks = personal_levels(category.levels)
    are_phrases = np.array([" " in level for level in category.levels])
    is_named = _NAMED_AS_REMARKS.search(category.column.name)
    is_written = any(map(_TWO_WORDS.search, compress(category.levels, marks)))
    if is_written or (is_named and are_phrases.sum() > _STOCK_REMARKS):
        return np.asarray(marks | are_phrases)
    return marks


def _levels_of_few(
    schema: Schema, sample: Sample, people: Ints, left_out: Collection[int]
) -> dict[int, Bools]:
    """Mark the levels that few entities share, in each large category made mostly of them."""
    targets = replace(sample.targets, group=people)
    marked = {
        index: _rare_in(sample.matrix[:, index], targets, category)
        for index, category in enumerate(schema.inputs)
        if len(category.levels) > _MANY_RARE_LEVELS and index not in left_out
    }
    return {index: marks for index, marks in marked.items() if marks.mean() > _MOSTLY_PERSONAL}


def _may_be_names(rare: Bools) -> bool:
    return bool(len(rare) > _MANY_LEVELS or rare.sum() > _MANY_RARE_LEVELS or rare.all())


def _hidden(category: Input, rare: Bools, is_pooled: bool, in_clear: bool) -> tuple[Input, Floats]:
    """Return the category with its rare levels last or pooled, and the new code of each old one."""
    levels, common = category.levels, np.flatnonzero(~rare).tolist()
    # The salt differs between tables, but the same table always gives the same model.
    salt = blake2b(repr(levels).encode(), digest_size=16).hexdigest()
    hashed = [hash_level(levels[code], category.column, salt) for code in np.flatnonzero(rare)]
    # Rare levels go in the order of their hashes, as alphabetical order would hint at their texts.
    distinct, first, place = np.unique(hashed, return_index=True, return_inverse=True)
    hashes, new_codes = tuple(distinct.tolist()), np.full(len(levels) + 1, np.nan)
    new_codes[common] = np.arange(len(common))
    new_codes[:-1][rare] = np.nan if is_pooled else len(common) + place

    named = [*common, *np.flatnonzero(rare)[first]] if in_clear and not is_pooled else common
    clear = structs.replace(category, levels=tuple(levels[code] for code in named))
    if category.spellings:  # a hidden level's spellings would give it away
        clear = with_spellings(clear, category.spellings)
    if is_pooled:
        return structs.replace(clear, pooled=hashes, salt=salt), new_codes
    if in_clear:
        return structs.replace(clear, rare=len(hashes)), new_codes
    hidden = structs.replace(clear, levels=clear.levels + hashes, rare=len(hashes), salt=salt)
    return hidden, new_codes


def _least_units(targets: Targets) -> int:
    return MIN_ROWS if targets.group is None else min_groups(len(np.unique(targets.group)))


def _rare_in(codes: Floats, targets: Targets, category: Input) -> Bools:
    """Mark the levels that few of these rows, or few of their groups, share."""
    count = len(category.levels)
    indices = level_indices(codes, count)
    rare = np.bincount(indices, minlength=count + 1) < MIN_ROWS
    if targets.group is not None:
        groups, numbers = np.unique(targets.group, return_inverse=True)
        shared = np.unique(numbers * (count + 1) + indices) % (count + 1)
        rare |= np.bincount(shared, minlength=count + 1) < min_groups(len(groups))
    return np.asarray(rare[:-1] & [level != "" for level in category.levels])


def _rare_in_table(
    table: BoundTable, split: Split, schema: Schema, rare: Mapping[int, Bools], least_units: int
) -> dict[int, Bools]:
    """Count again, in all the training rows, the levels that are rare in a sample of them."""
    unsure = Schema(tuple(schema.inputs[index] for index in rare))
    summarise = partial(_rows_by_unit, split, Encoder(unsure), list(rare.values()))
    counts = (
        collect(table.rows, Collector(summarise, _merged, unsure.columns), "Counting rare levels")
        .group_by("input", "code")
        .agg(pl.col("rows").sum(), units=pl.len())
        .filter(pl.col("rows") >= MIN_ROWS, pl.col("units") >= least_units)
    )
    return {
        index: marks & ~np.isin(np.arange(len(marks)), counts.filter(input=place)["code"])
        for place, (index, marks) in enumerate(rare.items())
    }


def _rows_by_unit(
    split: Split, encoder: Encoder, rare: Sequence[Bools], batch: Rows
) -> pl.DataFrame:
    targets, frame = batch.targets, batch.batch.frame
    training, parts = split.fold_ids(targets) >= 0, []
    for place, (values, marks) in enumerate(zip(encoder.matrix(frame).T, rare, strict=True)):
        codes = level_indices(values, len(marks))
        rows = training & np.append(marks, False)[codes]
        part = pl.DataFrame({"code": codes[rows], "unit": targets.unit[rows]})
        parts.append(part.with_columns(input=place, rows=pl.lit(1, pl.Int64)))
    return _merged(parts)


def _merged(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Add up each unit's rows of each level. A level keeps only enough units to show it common."""
    by_unit = pl.concat(parts).group_by("input", "code", "unit").agg(pl.col("rows").sum())
    return by_unit.group_by("input", "code").head(MIN_ROWS)
