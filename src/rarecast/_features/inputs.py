"""The columns that a model reads, and their encoding as floats."""

from collections.abc import Mapping
from hashlib import blake2b

import numpy as np
import polars as pl
from msgspec import Struct

from rarecast._core.arrays import Bools, Floats
from rarecast._core.column import Column
from rarecast._core.hashing import Hashes, hash_rows, hash_texts
from rarecast._core.names.identifiers import level_keys, name_key, with_other_mark, without_zeros
from rarecast._core.time.duration import DAY, HOUR, SECOND
from rarecast._core.time.zones import clock_of
from rarecast._features.ranges import Range
from rarecast._features.text.scorer import TextScorer

MAX_SPELLINGS, MAX_SPELLING_CHARACTERS = 50_000, 2_000_000  # limits on the total for one category
# The code of a pooled level. It scores as any NaN does; its sign shows that training saw the level.
_POOLED = float(np.copysign(np.nan, -1))


class Input(Struct, frozen=True):
    """One column as training saw it. A category's code is its index in ``levels``.

    Levels are ``name_key`` spellings, with "" for missing. An imported model may distinguish levels
    that share a key: those levels keep their spelling, and an exact match comes first.
    """

    column: Column
    levels: tuple[str, ...] = ()
    had_missing: bool = False
    scorer: TextScorer | None = None  # set for a text column
    # For exports: training's texts, untrimmed, that differ from their levels in more than the case
    # of A to Z. None where they are not known.
    spellings: tuple[str, ...] | None = None
    spellings_dropped: bool = False  # whether there were too many spellings to keep
    rare: int = 0  # how many levels are shared by few training rows; they come last
    pooled: tuple[str, ...] = ()  # the hashes of rare values that are scored as unknown ones
    salt: str = ""  # the salt of the hashes. With a salt, the rare levels are hashes too.
    # The most training rows at any one midnight. None unless the dates all seemed to have a time.
    midnight_rows: int | None = None
    range: Range | None = None  # set for a number
    # A number is rounded to this step before its row is hashed, so that a rounded copy of a
    # training row is recognised. With 0, it is not rounded.
    step: float = 0.0

    @property
    def common_levels(self) -> tuple[str, ...]:
        """The levels that a report may name. They come first."""
        return self.levels[: len(self.levels) - self.rare]

    @property
    def clear_levels(self) -> tuple[str, ...]:
        """The levels that are not hashes. They come first."""
        return self.common_levels if self.salt else self.levels


class Schema(Struct, frozen=True):
    """The inputs, in the order of the matrix."""

    inputs: tuple[Input, ...]

    @property
    def columns(self) -> tuple[Column, ...]:
        """How to read each input."""
        return tuple(input_.column for input_ in self.inputs)

    @property
    def may_be_empty(self) -> bool:
        """Whether a row with no value at all is scored: every input had gaps in training."""
        return all(input_.had_missing for input_ in self.inputs)

    def row_hashes(self, cells: Floats) -> Hashes:
        """Return a hash of each row of the first inputs, by which a training row is recognised."""
        steps = np.array([input_.step for input_ in self.inputs[: cells.shape[1]]])
        with np.errstate(over="ignore"):
            rounded = np.rint(cells / np.where(steps > 0, steps, 1))
        return hash_rows(np.where(steps > 0, rounded, cells))


class Encoder:
    """Turns typed columns into the matrix. Missing values and unseen categories become NaN."""

    def __init__(self, schema: Schema) -> None:
        self._columns, self._scorers = schema.columns, [input_.scorer for input_ in schema.inputs]
        self._coders = {
            index: _Coder(input_)
            for index, input_ in enumerate(schema.inputs)
            if input_.column.kind == "category"
        }

    def matrix(self, frame: pl.DataFrame, given: Mapping[int, Floats] = {}) -> Floats:
        """Encode a frame as rows by inputs. ``given`` holds inputs that are already encoded."""
        columns = np.empty((len(self._columns), frame.height))
        for index, column in enumerate(self._columns):
            # Drop the name, as Polars treats a name such as ^a.*$ as a pattern.
            series = frame.get_column(column.name).alias("")
            if index in given:
                columns[index] = given[index]
            elif column.kind == "text":
                scorer = self._scorers[index]
                columns[index] = scorer.scores(series.to_list()) if scorer else text_codes(series)
            elif column.kind == "category":
                columns[index] = self._coders[index].codes(series)
            elif column.kind == "number":
                columns[index] = series.to_numpy()
            else:
                unit = DAY if column.kind == "date" else 1000 * HOUR  # a time is in nanoseconds
                columns[index] = series.to_physical().to_numpy() / unit
        return columns.T

    def code(self, index: int, text: str | None) -> float:
        """Return the code of one cell of a category."""
        return self._coders[index].code(text or "")


def is_unseen(codes: Floats | float) -> Bools:
    """Mark the codes of the categories that training did not see, which may be missing ones."""
    return np.asarray(np.isnan(codes) & ~np.signbit(codes))


def time_of_day(days: Floats, column: Column) -> Floats:
    """Return the whole seconds since local midnight, for encoded dates."""
    seconds = np.rint(clock_of(column.zones).reading(days * DAY) / SECOND)
    return np.asarray(seconds % (DAY / SECOND))


def hash_level(level: str, column: Column, salt: str) -> str:
    """Return what stands for a rare level in a model. Saved models depend on every detail."""
    key = without_zeros(level) if column.zeros == "ignored" else level
    return blake2b((salt + key).encode(errors="replace"), digest_size=8).hexdigest()


def text_codes(texts: pl.Series) -> Floats:
    """Return a number that tells texts apart, and survives single precision."""
    return (hash_texts(texts) % (2**24 - 3)).astype(np.float64)


class _Coder:
    """Maps one category's texts to codes, and caches the result for each spelling."""

    def __init__(self, category: Input) -> None:
        self._column, self._salt, clear = category.column, category.salt, category.clear_levels
        self._by_level = {level: float(code) for code, level in enumerate(clear)}
        self._by_hash = dict.fromkeys(category.pooled, _POOLED)
        for code in range(len(clear), len(category.levels)):
            self._by_hash[category.levels[code]] = float(code)
        self._by_spelling: dict[str, float] = {}
        self._cache_size = 4 * (len(category.levels) + len(category.pooled)) + 1000
        # Replaced as one tuple, so that threads always see a consistent pair.
        self._cached = pl.Enum([]), np.array([self.code("")])

    def code(self, text: str) -> float:
        code = self._by_spelling.get(text)
        if code is None:
            code = self._find(text)
            if len(self._by_spelling) < self._cache_size:
                self._by_spelling[text] = code
        return code

    def _find(self, text: str) -> float:
        for key in level_keys(text, self._column):
            if key in self._by_level:
                return self._by_level[key]
        if not self._by_hash:
            return np.nan
        keys = (key := name_key(text, self._column)), with_other_mark(key)
        hashes = (hash_level(key, self._column, self._salt) for key in dict.fromkeys(keys))
        return next((self._by_hash[each] for each in hashes if each in self._by_hash), np.nan)

    def codes(self, texts: pl.Series) -> Floats:
        spellings, codes = self._cached  # the last code is for a missing value
        # A cast takes time for each cached spelling, so a far shorter batch ignores the cache.
        uses_cache = len(codes) <= 4 * len(texts) + 1000
        if not uses_cache:
            spellings, codes = pl.Enum([]), codes[-1:]
        indices = texts.cast(spellings, strict=False)
        if indices.null_count() > texts.null_count():
            new = texts.filter(indices.is_null()).drop_nulls().unique()
            spellings = pl.Enum(pl.concat([spellings.categories, new]))
            codes = np.insert(codes, -1, [self.code(text) for text in new.to_list()])
            if uses_cache and len(codes) < self._cache_size:
                self._cached = spellings, codes
            indices = texts.cast(spellings)
        indices = indices.to_physical()
        if indices.has_nulls():
            indices = indices.cast(pl.Int64).fill_null(-1)
        return codes.take(indices.to_numpy())
