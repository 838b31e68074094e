"""Which columns of a LightGBM model were pandas categories: it keeps only their lists, in order.

An unordered category is a column of codes, but so is a number that LightGBM was told to treat as
one. An ordered category is a column of numbers from 0.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral

from rarecast._core.errors import UsageError, did_you_mean
from rarecast._core.finding import Finding

Categories = list[object]

_UNRECORDED = "The model does not record which of its columns were pandas categories"
_REMEDY = (
    "Name all the columns of that dtype, ordered or not, and no others: "
    'categorical_feature=list(X.select_dtypes("category")).'
)


@dataclass(frozen=True)
class _Seen:
    """What training saw of a column: its codes, its two ends as a number, or nothing of use."""

    coded: bool
    values: frozenset[float]

    @classmethod
    def of(cls, text: str) -> "_Seen":
        """Read "-1:0:2:1", "[0:2]" or "none". The code -1 stands for missing."""
        if text == "none":
            return cls(False, frozenset())
        values, coded = frozenset(map(float, text.strip("[]").split(":"))), text[0] != "["
        return cls(coded, values - {-1} if coded else values)

    def could_hold(self, categories: Categories) -> bool:
        return all(value.is_integer() and 0 <= value < len(categories) for value in self.values)

    def spans(self, categories: Categories) -> bool:
        return self.could_hold(categories) and {0, len(categories) - 1} <= self.values


def place_categories(
    lists: Sequence[Categories],
    names: Sequence[str],
    feature_infos: Sequence[str],
    stated: Sequence[str | int] | None,
) -> tuple[dict[int, Categories], list[Finding]]:
    """Return each list under its column's position, and any doubt about that."""
    seen = [_Seen.of(text) for text in feature_infos]
    if stated is None:
        places = _likeliest(lists, seen)
        doubts = _doubts(lists, names, seen, places)
    else:
        places, doubts = _checked(lists, names, seen, stated), []
    return dict(zip(places, lists, strict=True)), doubts


def _checked(
    lists: Sequence[Categories],
    names: Sequence[str],
    seen: Sequence[_Seen],
    stated: Sequence[str | int],
) -> Sequence[int]:
    places = sorted({_position(column, names) for column in stated})
    if len(places) != len(lists):
        raise UsageError(
            f"categorical_feature names {len(places)} of the columns, and the model was trained "
            f"with {len(lists)} as pandas categories. {_REMEDY}"
        )
    for place, categories in zip(places, lists, strict=True):
        if not seen[place].could_hold(categories):
            raise UsageError(
                f'categorical_feature: the values that "{names[place]}" had in training are not '
                f"the codes of {len(categories):,} categories. {_REMEDY}"
            )
    return places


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


def _likeliest(lists: Sequence[Categories], seen: Sequence[_Seen]) -> Sequence[int]:
    """Place the most lists on columns of codes, and then the most on columns that they span."""
    # For the first so many lists: the best score, and its placement unless there are several.
    best: dict[int, tuple[int, tuple[int, ...] | None]] = {0: (0, ())}
    for place, column in enumerate(seen):
        for done in sorted(best.keys() - {len(lists)}, reverse=True):
            if column.could_hold(lists[done]):
                score, places = best[done]
                score += column.coded * (len(lists) + 1) + column.spans(lists[done])
                rival = best[done + 1][0] if done + 1 in best else -1
                if score >= rival:
                    is_alone = places is not None and score > rival
                    best[done + 1] = score, (*(places or ()), place) if is_alone else None
    _, places = best.get(len(lists), (0, None))
    if places is None:
        raise UsageError(f"{_UNRECORDED}, and more than one choice fits. {_REMEDY}")
    return places


def _doubts(
    lists: Sequence[Categories], names: Sequence[str], seen: Sequence[_Seen], places: Sequence[int]
) -> list[Finding]:
    """Warn or refuse where a list may belong to a column that was given none."""
    # This is what LightGBM does unless told otherwise, so it takes more to overturn it.
    is_default = list(places) == [place for place, column in enumerate(seen) if column.coded]
    earliest = _first_fits(lists, seen, range(len(seen)))
    latest = _first_fits(lists[::-1], seen, reversed(range(len(seen))))[::-1]
    findings = []
    for categories, place, first, last in zip(lists, places, earliest, latest, strict=True):
        others = [
            other
            for other in range(first, last + 1)
            if other not in places and seen[other].could_hold(categories)
        ]
        spanned = [other for other in others if seen[other].spans(categories)]
        fits_worse = bool(spanned) and not seen[place].spans(categories)
        # Text on the wrong column shows up in scoring as unseen categories. Numbers may not.
        could_hide = bool(spanned if is_default else others) and _are_recoded_numbers(categories)
        if not (fits_worse or could_hide):
            continue
        doubt = (
            f'{_UNRECORDED}. Those that begin with "{categories[0]}" may belong to '
            f'"{names[place]}" or to "{names[(spanned or others)[0]]}"'
        )
        if not is_default or (fits_worse and could_hide):
            raise UsageError(f"{doubt}. {_REMEDY}")
        message = f"{doubt}, and were given to the former. {_REMEDY}"
        findings.append(Finding("categories-inferred", "warning", message))
    return findings


def _first_fits(
    lists: Sequence[Categories], seen: Sequence[_Seen], places: Iterable[int]
) -> list[int]:
    rest = iter(places)
    return [next(place for place in rest if seen[place].could_hold(each)) for each in lists]


def _are_recoded_numbers(categories: Categories) -> bool:
    is_text = any(isinstance(each, str) and not each.isdecimal() for each in categories)
    return not is_text and categories != list(range(len(categories)))
