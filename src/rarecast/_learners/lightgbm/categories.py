"""Inferring which columns of a LightGBM model were pandas categories.

The model stores only the lists of categories, in column order. An unordered category is recorded as
a column of codes, but so is a number that LightGBM was told to treat as categorical. An ordered
category is recorded as a column of numbers from 0.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral

from rarecast._core.errors import UsageError, did_you_mean

Categories = list[object]

_UNRECORDED = "The model does not record which of its columns were pandas categories"
_REMEDY = (
    "Name all the columns of that dtype, ordered or not, and no others: "
    'categorical_feature=list(X.select_dtypes("category")).'
)


@dataclass(frozen=True)
class _FeatureInfo:
    """One entry of LightGBM's ``feature_infos``: a column's codes, its range, or nothing."""

    coded: bool
    values: frozenset[float]

    @classmethod
    def of(cls, text: str) -> "_FeatureInfo":
        """Read "-1:0:2:1", "[0:2]" or "none". The code -1 stands for missing."""
        if text == "none":
            return cls(False, frozenset())
        values, coded = frozenset(map(float, text.strip("[]").split(":"))), text[0] != "["
        return cls(coded, values - {-1} if coded else values)

    def could_hold(self, categories: Categories) -> bool:
        return all(value.is_integer() and 0 <= value < len(categories) for value in self.values)

    def spans(self, categories: Categories) -> bool:
        return self.could_hold(categories) and {0, len(categories) - 1} <= self.values


def match_categories(
    lists: Sequence[Categories],
    names: Sequence[str],
    feature_infos: Sequence[str],
    stated: Sequence[str | int] | None,
) -> dict[int, Categories]:
    """Return each list of categories by its column's position."""
    infos = [_FeatureInfo.of(text) for text in feature_infos]
    if stated is None:
        positions = _infer_positions(lists, infos)
        _refuse_ambiguity(lists, names, infos, positions)
    else:
        positions = _stated_positions(lists, names, infos, stated)
    return dict(zip(positions, lists, strict=True))


def _stated_positions(
    lists: Sequence[Categories],
    names: Sequence[str],
    infos: Sequence[_FeatureInfo],
    stated: Sequence[str | int],
) -> Sequence[int]:
    positions = sorted({_position(column, names) for column in stated})
    if len(positions) != len(lists):
        raise UsageError(
            f"categorical_feature names {len(positions)} of the columns, and the model was trained "
            f"with {len(lists)} as pandas categories. {_REMEDY}"
        )
    for position, categories in zip(positions, lists, strict=True):
        if not infos[position].could_hold(categories):
            raise UsageError(
                f'categorical_feature: the values that "{names[position]}" had in training are not '
                f"the codes of {len(categories):,} categories. {_REMEDY}"
            )
    return positions


def _position(column: object, names: Sequence[str]) -> int:
    if isinstance(column, Integral) and 0 <= int(column) < len(names):
        return int(column)
    name = str(column).replace(" ", "_")  # as LightGBM does
    if name not in names:
        raise UsageError(
            f"categorical_feature: the model has no column {column!r}."
            + (did_you_mean(name, names) or " Give the columns' names, or positions from 0.")
        )
    return names.index(name)


def _infer_positions(lists: Sequence[Categories], infos: Sequence[_FeatureInfo]) -> Sequence[int]:
    """Match lists to columns, preferring columns of codes, and then columns that a list spans."""
    # For the first n lists: the best score, and its columns unless several choices tie.
    best: dict[int, tuple[int, tuple[int, ...] | None]] = {0: (0, ())}
    for position, column in enumerate(infos):
        for done in sorted(best.keys() - {len(lists)}, reverse=True):
            if column.could_hold(lists[done]):
                score, positions = best[done]
                score += column.coded * (len(lists) + 1) + column.spans(lists[done])
                rival = best[done + 1][0] if done + 1 in best else -1
                if score >= rival:
                    is_unique = positions is not None and score > rival
                    best[done + 1] = score, (*(positions or ()), position) if is_unique else None
    _, positions = best.get(len(lists), (0, None))
    if positions is None:
        raise UsageError(f"{_UNRECORDED}, and more than one choice fits. {_REMEDY}")
    return positions


def _refuse_ambiguity(
    lists: Sequence[Categories],
    names: Sequence[str],
    infos: Sequence[_FeatureInfo],
    positions: Sequence[int],
) -> None:
    """Raise UsageError where a list may belong to a column that was given no list."""
    # Matching the lists to the coded columns is LightGBM's default, so it takes stronger evidence
    # to reject it.
    is_default = list(positions) == [
        position for position, column in enumerate(infos) if column.coded
    ]
    earliest = _first_fits(lists, infos, range(len(infos)))
    latest = _first_fits(lists[::-1], infos, reversed(range(len(infos))))[::-1]
    for categories, position, first, last in zip(lists, positions, earliest, latest, strict=True):
        others = [
            other
            for other in range(first, last + 1)
            if other not in positions and infos[other].could_hold(categories)
        ]
        spanned = [other for other in others if infos[other].spans(categories)]
        fits_worse = bool(spanned) and not infos[position].spans(categories)
        # Text on the wrong column shows up in scoring as unseen categories. Numbers may not.
        could_hide = bool(spanned if is_default else others) and _are_recoded_numbers(categories)
        if could_hide or (fits_worse and not is_default):
            raise UsageError(
                f'{_UNRECORDED}. Those that begin with "{categories[0]}" may belong to '
                f'"{names[position]}" or to "{names[(spanned or others)[0]]}". {_REMEDY}'
            )


def _first_fits(
    lists: Sequence[Categories], infos: Sequence[_FeatureInfo], positions: Iterable[int]
) -> list[int]:
    rest = iter(positions)
    return [
        next(position for position in rest if infos[position].could_hold(categories))
        for categories in lists
    ]


def _are_recoded_numbers(categories: Categories) -> bool:
    is_text = any(isinstance(category, str) and not category.isdecimal() for category in categories)
    return not is_text and categories != list(range(len(categories)))
