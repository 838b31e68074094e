"""Deciding which of two labels is the event."""

import re
from collections import Counter
from collections.abc import Mapping

from rarecast._core.errors import DataError
from rarecast._core.finding import Finding
from rarecast._core.label import EVENT_KEYS, NON_EVENT_KEYS, TRUTH, Classes, Label
from rarecast._core.text import text_key
from rarecast._findings.labels import EVENT_INFERRED

_OPPOSITE = {
    "1": "0",
    "0": "1",
    "-1": "1",
    "true": "false",
    "false": "true",
    "yes": "no",
    "no": "yes",
}
_MAX_RARE_FRACTION = 0.4
_MAX_STRAY_LABELS = 5
_MAX_NUMBERED_CLASSES = 10
_NUMBER = re.compile(r"[+-]?[0-9.,]+(e[+-]?[0-9]+)?")
_FOR_A_COUNT = (
    "If this is a count of events, name the column of each row's time at risk with exposure "
    "(--exposure); a column of ones will do if all are alike."
)
_FOR_ENDS = (
    "If the labels say how each row's follow-up ended, give duration, horizon and competing "
    "(--duration, --horizon, --competing)."
)


def choose_classes(
    counts: Mapping[Label, int], pos_label: object, place: str
) -> tuple[Classes, list[Finding]]:
    """Choose the event, given each label's row count. Error messages start with ``place``."""
    rows: Counter[str] = Counter()
    spelling: dict[str, Label] = {}
    for label, count in sorted(counts.items(), key=lambda item: (-item[1], str(item[0]))):
        rows[text_key(label)] += count
        spelling.setdefault(text_key(label), label)
    rows = _with_answers_merged(rows)
    listing = ", ".join(f'"{spelling[key]}" ({count:,})' for key, count in rows.most_common(5))
    if len(rows) != 2:
        remedy = (
            too_many_labels(rows) if len(rows) > 2 else "Both events and non-events are needed."
        )
        raise DataError(
            f"{place}: expected two labels, found {len(rows):,}"
            f"{': ' if listing else ''}{listing}{' and others' if len(rows) > 5 else ''}. {remedy}"
        )

    (common, _), (rare, rare_rows) = rows.most_common()
    by_rarity = Classes(spelling[common], spelling[rare])
    reversed_ = Classes(spelling[rare], spelling[common])
    if pos_label is not None:
        is_rare = by_rarity.is_event(pos_label)
        if is_rare is None:
            raise DataError(f'{place}: pos_label "{pos_label}" is not one of the labels {listing}.')
        return (by_rarity if is_rare else reversed_), []
    if rare in EVENT_KEYS and common in NON_EVENT_KEYS:
        return by_rarity, []
    if common in EVENT_KEYS and rare in NON_EVENT_KEYS:
        return reversed_, []
    share = rare_rows / rows.total()
    if share > _MAX_RARE_FRACTION:
        raise DataError(
            f"{place}: neither of the labels {listing} is rare, so the event is unclear. "
            "Name it with pos_label (--pos-label)."
        )
    return by_rarity, [EVENT_INFERRED(label=by_rarity.positive, share=share)]


def with_unreported(
    counts: Mapping[Label, int], unreported: int, pos_label: object, place: str
) -> tuple[Mapping[Label, int], object]:
    """Return the counts and the event to choose classes by, if some non-events have no label."""
    if not unreported or not counts:
        return counts, pos_label
    if len({TRUTH.get(text_key(label), text_key(label)) for label in counts}) == 1:
        label = next(iter(counts))
        if pos_label is None and text_key(label) not in NON_EVENT_KEYS:
            pos_label = label
        classes = complete_classes(label, pos_label, place)
        others = {classes.negative: unreported} if classes.is_event(label) else {}
        return {**counts, **others}, pos_label
    is_usual = all(text_key(label) in TRUTH for label in counts)
    if pos_label is None and not is_usual and unreported > max(counts.values()):
        raise DataError(
            f"{place}: most rows have no label yet, so the rarer label need not be the event. "
            "Name the event with pos_label (--pos-label)."
        )
    return counts, pos_label


def _with_answers_merged(rows: Counter[str]) -> Counter[str]:
    """Merge the spellings of yes into one label, and those of no, if there is no other label."""
    # Among other spellings, -1 may be "pending", and a lone F "fraud".
    has_lone_letter = any(
        letter in rows and rows.keys().isdisjoint(partners)
        for letter, partners in (("t", ("true", "f")), ("f", ("false", "t")))
    )
    if "-1" in rows or has_lone_letter or not rows.keys() <= TRUTH.keys():
        return rows
    merged: Counter[str] = Counter()
    for key, count in rows.items():
        alike = [other for other in rows if TRUTH[other] == TRUTH[key]]
        merged[min(alike, key=lambda other: other not in EVENT_KEYS | NON_EVENT_KEYS)] += count
    return merged


def too_many_labels(rows: Counter[str]) -> str:
    """Return the remedy for more than two labels, which may be typos, numbers or classes."""
    counts = [count for _, count in rows.most_common()]
    if sum(counts[2:]) <= max(_MAX_STRAY_LABELS, counts[1] / 20):
        stray = "Fix the stray labels, or check that this is the outcome column."
        return f"{stray} {_FOR_A_COUNT}" if _look_like_counts(rows) else stray
    if _look_like_counts(rows):
        return f"{_FOR_A_COUNT} {_FOR_ENDS} If they name classes, add a column that marks one."
    if len(rows) > _MAX_NUMBERED_CLASSES and all(map(_NUMBER.fullmatch, rows)):
        return (
            "These are numbers, and an outcome must be yes or no. Add a column that says whether "
            "the number passes a limit, and use that as the target."
        )
    return (
        "If these are real classes, add a column that says whether a row is the one to predict, "
        "and use that as the target. To predict them all, give RareEventClassifier to "
        f"scikit-learn's OneVsRestClassifier. {_FOR_ENDS}"
    )


def _look_like_counts(rows: Counter[str]) -> bool:
    """Say whether the labels are whole numbers and include 0 and 1."""
    return all(label.isdigit() for label in rows) and rows["0"] > 0 and rows["1"] > 0


def complete_classes(label: Label, pos_label: object, place: str) -> Classes:
    """Infer both classes when every row has the same label, from that label or ``pos_label``."""
    key = text_key(label)
    absent: Label = _OPPOSITE.get(key, f"not {label}")
    if isinstance(label, bool):
        absent = not label
    elif key in _OPPOSITE and not isinstance(label, str):
        absent = type(label)(absent)
    as_event, as_non_event = Classes(absent, label), Classes(label, absent)
    if pos_label is not None:
        if as_event.is_event(pos_label):
            return as_event
        return Classes(label, pos_label if isinstance(pos_label, Label) else str(pos_label))
    if key not in _OPPOSITE:
        raise DataError(
            f'{place}: every row has the label "{label}", so the event is unclear. '
            "Name it with pos_label (--pos-label), or give rows of both classes."
        )
    return as_event if key in EVENT_KEYS else as_non_event
